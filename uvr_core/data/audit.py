"""Accounts for every row that is not kept as it came, and decides whether a run may go on."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import SupportsInt

import pandera.polars as pa
import polars as pl
import pyarrow.parquet
from pandera.errors import SchemaErrorReason, SchemaErrors

from uvr_core.data.formats import ROW
from uvr_core.data.logs import Notice
from uvr_core.errors import DataError

FILE = "_file"
SET_ASIDE = "set_aside.parquet"
EXAMPLES = 3


def raw_of(column: str) -> str:
    """The column that holds the exported text of those values of `column` that could not be read."""
    return f"_raw_{column}"


def masked(text: str) -> str:
    """Hides what may be a coordinate, which a broken row can put in any column."""
    return re.sub(r"(?<![\d:.])\d{1,3}[.,]\d{2,}(?![.\d]*\.\d)", lambda match: re.sub(r"\d", "#", match[0]), text)


@dataclass(frozen=True)
class Fault:
    """One thing that is wrong with some rows."""

    column: str
    what: str
    remedy: str


@dataclass
class _Tally:
    files: Counter[str] = field(default_factory=Counter)
    examples: list[str] = field(default_factory=list)


class Audit:
    """Collects problems, so that all of them can be told at once. Rows carry their FILE and ROW."""

    def __init__(self, out: Path, max_bad_share: float) -> None:
        self._path = out / SET_ASIDE
        self._max_bad_share = max_bad_share
        self._writer: pyarrow.parquet.ParquetWriter | None = None
        self._refusals: dict[str, None] = {}
        self._notes: Counter[tuple[str, str]] = Counter()
        self._tallies: dict[tuple[str, Fault], _Tally] = {}
        self._bad: Counter[str] = Counter()
        self.judged: Counter[str] = Counter()  # by table, the rows of which the bad ones are a share

    def refuse(self, problem: str) -> None:
        self._refusals[problem] = None

    @contextmanager
    def refusing(self, prefix: str = "") -> Iterator[None]:
        """Records a DataError of the block, and goes on."""
        try:
            yield
        except DataError as error:
            self.refuse(f"{prefix}{error}")

    def refuse_rows(self, table: str, rows: pl.DataFrame, fault: Fault) -> None:
        if len(rows):
            self.refuse(_describe(fault, _tally(_Tally(), table, rows, fault)))

    def note(self, table: str, message: str, count: SupportsInt) -> None:
        if count:
            self._notes[table, message] += int(count)

    def leave_out(self, table: str, rows: pl.DataFrame, unwanted: pl.Expr | pl.Series, why: str) -> pl.DataFrame:
        """Drops rows that are sound but of no use. They are counted, but not as bad."""
        mask = rows.select(unwanted).to_series().fill_null(False)
        self.note(table, f"left out: {why}", mask.sum())
        return rows.filter(~mask) if mask.any() else rows

    def set_aside(self, table: str, rows: pl.DataFrame, faults: dict[Fault, pl.Series]) -> pl.DataFrame:
        """Returns the rows that have none of the faults."""
        faults = {fault: mask.fill_null(False) for fault, mask in faults.items() if mask.any()}
        if not faults:
            return rows
        for fault, mask in faults.items():
            faulty = rows.filter(mask)
            _tally(self._tallies.setdefault((table, fault), _Tally()), table, faulty, fault)
            self._write(table, faulty, fault)
        kept = rows.filter(~pl.any_horizontal(*faults.values()))
        self._bad[table] += len(rows) - len(kept)
        return kept

    def notices(self) -> list[Notice]:
        notes = [Notice(table=table, message=message, count=count) for (table, message), count in self._notes.items()]
        return notes + [
            Notice(table=table, message=f"set aside: {fault.column} {fault.what}", count=tally.files.total())
            for (table, fault), tally in self._tallies.items()
        ]

    def faults(self) -> list[str]:
        """Each fault of the rows that were set aside, with its file, count, remedy and examples."""
        return [_describe(fault, tally) for (_, fault), tally in self._tallies.items()]

    def conclude(self, source: str) -> None:
        """Raises a DataError with every problem, if any of them rules out training."""
        shares = [
            f"{table}: {bad:,} of {self.judged[table]:,} rows are bad ({bad / self.judged[table]:.1%}), and "
            f"`data.max_bad_share` allows {self._max_bad_share:.1%}. Their faults follow."
            for table, bad in self._bad.items()
            if bad > self._max_bad_share * self.judged[table]
        ]
        if self._refusals or shares:
            problems = "".join(f"\n- {problem}" for problem in (*self._refusals, *shares, *self.faults()))
            raise DataError(f"{source} cannot be used:{problems}")

    def close(self) -> None:
        if self._writer:
            self._writer.close()

    def _write(self, table: str, rows: pl.DataFrame, fault: Fault) -> None:
        records = rows.select(
            table=pl.lit(table),
            file=pl.col(FILE).cast(pl.String),
            row=pl.col(ROW).cast(pl.Int64),
            fault=pl.lit(f"{fault.column} {fault.what}"),
            record=pl.struct(pl.exclude(FILE, ROW)).struct.json_encode(),
        ).to_arrow()
        self._writer = self._writer or pyarrow.parquet.ParquetWriter(self._path, records.schema)
        self._writer.write_table(records)


def failures(schema: pa.DataFrameSchema, rows: pl.DataFrame) -> dict[Fault, pl.Series]:
    """Which rows fail each check of the schema."""
    try:
        schema.validate(rows, lazy=True)
    except SchemaErrors as errors:
        faults = {}
        for error in errors.schema_errors:
            column = error.schema.name
            if error.reason_code == SchemaErrorReason.SERIES_CONTAINS_NULLS:
                faults[Fault(column, "is empty", "Fill it in, or drop these rows.")] = rows[column].is_null()
            elif error.reason_code == SchemaErrorReason.DATAFRAME_CHECK:
                passed = error.check_output.lazy().collect().to_series()
                faults[Fault(column, error.check.name, error.check.description)] = ~passed
            else:
                raise  # a wrong type is a fault of the parser, not of the data
        return faults
    return {}


def _tally(tally: _Tally, table: str, rows: pl.DataFrame, fault: Fault) -> _Tally:
    tally.files.update(dict(rows[FILE].value_counts().iter_rows()))
    tally.examples += [_example(table, row, fault) for row in rows.head(EXAMPLES - len(tally.examples)).to_dicts()]
    return tally


def _example(table: str, row: dict[str, object], fault: Fault) -> str:
    """Names the row by its ids, other than the user's, and shows the value unless it locates a delivery."""
    shown = []
    for column in dict.fromkeys(("order_id", "session_id", "store_id", *fault.column.split(", "))):
        value = row.get(raw_of(column)) or row.get(column)
        if value is None:
            continue
        text = repr(value[:60] if isinstance(value, str) else value)
        if table in ("orders", "sessions"):
            text = re.sub(r"[1-9]", "#", masked(text)) if column in ("lat", "lon") else masked(text)
        shown.append(f"{column}={text}")
    return f"{row[FILE]} row {row[ROW]}: {', '.join(shown)}".rstrip(": ")


def _describe(fault: Fault, tally: _Tally) -> str:
    files = min(tally.files) + (f" and {len(tally.files) - 1:,} more file(s)" if len(tally.files) > 1 else "")
    examples = "".join(f"\n    {example}" for example in tally.examples)
    return f"{files}: {fault.column} {fault.what} in {tally.files.total():,} row(s). {fault.remedy}{examples}"
