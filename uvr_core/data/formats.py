"""Reads Parquet and CSV files in chunks, with values as they are stored."""

import glob
import itertools
import re
from collections.abc import Collection, Iterator
from pathlib import Path

import duckdb
import polars as pl
import pyarrow
import pyarrow.parquet

from uvr_core.errors import DataError

CHUNK_ROWS = 1_000_000
ROW = "_row"  # from 1; in CSV, the header and what stands above it count too
OVERFLOW = "_overflow"  # whether a CSV row has more fields than the header


def normal(header: str) -> str:
    """`User ID` and ` user_id ` name the same column."""
    return re.sub(r"[\s-]+", "_", header.strip("\ufeff \t\u00a0").lower())


def read_chunks(path: Path, wanted: Collection[str], encoding: str) -> Iterator[tuple[list[str], pl.DataFrame]]:
    """Yields, at least once, all of the file's normal headers and some rows of the `wanted` columns."""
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
    raise DataError("is CSV, which is not read yet.")
