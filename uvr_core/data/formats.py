"""Reads Parquet and CSV files in chunks, with values as they are stored."""

import glob
import re
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path

import duckdb
import polars as pl
import pyarrow
import pyarrow.parquet

from uvr_core.errors import DataError

CHUNK_ROWS = 1_000_000
ROW = "_row"  # from 1, at the first row of data
OVERFLOW = "_overflow"  # whether a CSV row has more fields than the header
_DELIMITERS = ",;\t|"
_HEADER_WITHIN_ROWS = 20
_CSV_WIDTHS = (24, 256, 2048)  # tried in turn, since each column of a query has a cost


def normal(header: str) -> str:
    """`User ID` and ` user_id ` name the same column."""
    return re.sub(r"[\s-]+", "_", header.strip("\ufeff \t\u00a0").lower())


def read_chunks(path: Path, wanted: Collection[str], encoding: str) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Yields all the normal headers with some rows of the `wanted` columns: at least once, unless the file is blank."""
    try:
        if path.suffix.lower() == ".parquet":
            yield from _parquet(path, wanted)
        else:
            yield from _csv(path, wanted, encoding)
    except (OSError, pyarrow.ArrowException, duckdb.Error, pl.exceptions.PolarsError) as error:
        cause = str(error).partition("\n")[0]  # later lines quote rows
        if "unicode" in str(error).lower() or "encod" in cause.lower():
            raise DataError(f"is not {encoding} text. Save it as UTF-8, or set `data.encoding`.") from None
        raise DataError(f"is damaged or cut short. Export it again. ({cause})") from None


def _positions(headers: list[str], wanted: Collection[str]) -> dict[str, int]:
    repeated = sorted({header for header in headers if header in wanted and headers.count(header) > 1})
    if repeated:
        raise DataError(f"has more than one column {', '.join(repeated)}. Keep one.")
    return {header: position for position, header in enumerate(headers) if header in wanted}


def _parquet(path: Path, wanted: Collection[str]) -> Iterator[tuple[list[str], pl.DataFrame]]:
    with pyarrow.parquet.ParquetFile(path) as file:
        stored, rows = file.schema_arrow.names, file.metadata.num_rows
    headers = [normal(name) for name in stored]
    columns = [pl.nth(position).alias(header) for header, position in _positions(headers, wanted).items()]
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False).select(columns)
    for start in range(0, max(rows, 1), CHUNK_ROWS):
        yield headers, scan.slice(start, CHUNK_ROWS).collect().with_row_index(ROW, start + 1)


def _csv(path: Path, wanted: Collection[str], encoding: str) -> Iterator[tuple[list[str], pl.DataFrame]]:
    with _database().cursor() as cursor:
        delimiter, above, headers = _header(cursor, path, wanted, encoding)
        if not headers:
            return
        width = len(headers)
        columns = [pl.nth(position).alias(header) for header, position in _positions(headers, wanted).items()]
        overflow = pl.any_horizontal(pl.nth(width, width + 1).str.strip_chars() != "").fill_null(False)
        blank = pl.all_horizontal(pl.all().str.strip_chars().fill_null("") == "")
        query = _fields(cursor, path, delimiter, width + 2, encoding)
        start, skip = 1, above + 1
        for batch in query.to_arrow_reader(CHUNK_ROWS):
            fields = pl.DataFrame(batch).slice(skip).filter(~blank)
            _refuse_open_quote(fields, delimiter, width, start)
            yield headers, fields.select(*columns, overflow.alias(OVERFLOW)).with_row_index(ROW, start)
            start, skip = start + len(fields), max(skip - len(batch), 0)


def _header(
    cursor: duckdb.DuckDBPyConnection, path: Path, wanted: Collection[str], encoding: str
) -> tuple[str, int, list[str]]:
    """The delimiter, the rows above the header, and the header: whichever reading names most `wanted` columns.

    DuckDB's sniffer knows no names. One ragged row makes it read a file as one column, or skip rows unannounced.
    """
    readings = []
    for delimiter in _DELIMITERS:
        for above, row in enumerate(_top_rows(cursor, path, delimiter, encoding)):
            width = max((position + 1 for position, name in enumerate(row) if name), default=0)
            readings.append((delimiter, above, [normal(name or "") for name in row[:width]]))
        if any(len(set(wanted) & set(headers)) > 2 for *_, headers in readings):
            break
    return max(readings, key=lambda r: (len(set(wanted) & set(r[2])), len(r[2])), default=(",", 0, []))


def _top_rows(
    cursor: duckdb.DuckDBPyConnection, path: Path, delimiter: str, encoding: str
) -> list[tuple[str | None, ...]]:
    for width in _CSV_WIDTHS:
        rows = _fields(cursor, path, delimiter, width, encoding).limit(_HEADER_WITHIN_ROWS).fetchall()
        if not any(any(row[-4:]) for row in rows):
            return rows
    raise DataError("has over 2,000 columns. Export fewer, or use Parquet.")


def _fields(
    cursor: duckdb.DuckDBPyConnection, path: Path, delimiter: str, width: int, encoding: str
) -> duckdb.DuckDBPyRelation:
    """The first `width` fields of each row, as text."""
    literal = duckdb.ConstantExpression  # prints as quoted SQL
    columns = ", ".join(f"field_{position}: 'VARCHAR'" for position in range(width))
    # Padding short rows rules out the parallel reader, where values may hold line breaks.
    return cursor.sql(f"""
        FROM read_csv(
            {literal(glob.escape(str(path.absolute())))}, columns = {{{columns}}},
            compression = '{"gzip" if path.suffix.lower() == ".gz" else "none"}', encoding = {literal(encoding)},
            delim = {literal(delimiter)}, quote = '"', escape = '"', auto_detect = false, header = false,
            hive_partitioning = false, null_padding = true, strict_mode = false, parallel = false
        )""")


def _refuse_open_quote(fields: pl.DataFrame, delimiter: str, width: int, start: int) -> None:
    """A quote that is never closed swallows the rows after it, which would be lost without a count."""
    mark = f"[{delimiter}]"
    whole_row = rf"\n[^\n{delimiter}]*(?:{mark}(?:[^ \n{delimiter}][^\n{delimiter}]*)?){{{max(width - 1, 3)}}}"
    broken = fields.with_row_index(ROW, start).filter(
        pl.any_horizontal(pl.exclude(ROW).str.contains("\n", literal=True))
    )
    broken = broken.filter(pl.any_horizontal(pl.exclude(ROW).str.contains(whole_row)))
    if len(broken):
        raise DataError(
            f'has a quote in row {broken[ROW][0]} that is never closed. Write a quote inside a value as "".'
        )


@cache
def _database() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"autoinstall_known_extensions": False, "autoload_known_extensions": False})
