"""Reads one input table: its files, under the team's column names, into typed and validated rows."""

import re
from collections.abc import Iterator

import polars as pl

from uvr_core.config import Config
from uvr_core.data import values
from uvr_core.data.audit import FILE, Audit, Fault, failures, masked, raw_of
from uvr_core.data.files import CountryFolder, File
from uvr_core.data.formats import CHUNK_ROWS, OVERFLOW, ROW, normal, read_chunks
from uvr_core.data.tables import DTYPES, UNREADABLE, Table
from uvr_core.data.times import read_times
from uvr_core.errors import DataError

_SHIFTED = "_shifted"
_OVERFLOWING = Fault("the row", "has more fields than the header", "Quote values that hold the delimiter.")


class TableReader:
    """Problems go to the audit. `usable` turns false when one of them leaves the table incomplete."""

    def __init__(self, table: Table, folder: CountryFolder, config: Config, audit: Audit) -> None:
        self.table = table
        self.files: list[File] = []
        self.usable = False
        self.present: set[str] = set()  # the table's columns that some file has
        self.numeric: set[str] = set()  # those in which a judged row has a number
        self.ignored: set[str] = set()
        self._config, self._audit = config, audit
        own = config.data.columns.get(table.name, {})
        self._names = {normal(name): name for name in table.columns if name not in own}
        self._names |= {normal(header): name for name, header in own.items() if name in table.columns}
        with audit.refusing():
            self.files = folder.files(table.name)
            self.usable = True

    @property
    def source(self) -> str:
        """The table's file or folder, for messages."""
        return "/".join(self.files[0].name.split("/")[:2]) if self.files else self.table.name

    def chunks(self, *, whole: bool = False) -> Iterator[pl.DataFrame]:
        """Typed rows, a chunk at a time. Small files of one layout are parsed together."""
        waiting: dict[str, list[pl.DataFrame]] = {}
        count = 0
        for chunk in self._stored_chunks():
            waiting.setdefault(str(chunk.schema), []).append(chunk)
            count += len(chunk)
            if count >= CHUNK_ROWS and not whole:
                yield from (self._parse(pl.concat(alike)) for alike in waiting.values())
                waiting, count = {}, 0
        yield from (self._parse(pl.concat(alike)) for alike in waiting.values())

    def read(self) -> pl.DataFrame:
        """The whole table, so that all of a column can show how its dates and numbers are written."""
        chunks = list(self.chunks(whole=True))
        return pl.concat(chunks, how="diagonal") if chunks else self._parse(self._no_rows())

    def before(self, rows: pl.DataFrame, cut: int) -> pl.DataFrame:
        assert self.table.time
        return self._audit.leave_out(self.table.name, rows, pl.col(self.table.time) >= cut, "at or after as_of")

    def valid(self, rows: pl.DataFrame, *keep: str) -> pl.DataFrame:
        """Sets aside the rows that cannot be read or that fail the table's schema."""
        name = self.table.name
        self._audit.judged[name] += len(rows)
        self.numeric |= {column.name for column in rows if column.dtype.is_float() and column.count()}
        if OVERFLOW in rows.columns:
            rows = self._audit.set_aside(name, rows, {_OVERFLOWING: rows[OVERFLOW]})
        faults = failures(self.table.schema(), rows.select(sorted(self.present)))
        for column in self.table.columns:
            if raw_of(column) in rows.columns:
                unreadable = rows[raw_of(column)].is_not_null()
                faults = {
                    fault: mask & ~unreadable if fault.column == column else mask for fault, mask in faults.items()
                }
                faults[Fault(column, *UNREADABLE[self.table.columns[column].kind])] = unreadable
        rows = self._audit.set_aside(name, rows, faults)
        if _SHIFTED in rows.columns:
            message = "local times that a clock change skips or repeats, read with the offset from before it"
            self._audit.note(name, message, rows[_SHIFTED].sum())
        return rows.select(*self.table.columns, *keep, FILE, ROW)

    def forget(self, column: str) -> None:
        """Neither validates nor keeps `column`."""
        self.table = self.table.without({column})
        self.present.discard(column)

    def _no_rows(self) -> pl.DataFrame:
        return pl.DataFrame(schema={FILE: pl.Categorical, ROW: pl.UInt32})

    def _stored_chunks(self) -> Iterator[pl.DataFrame]:
        for file in self.files:
            try:
                yield from self._chunks_of(file)
            except DataError as error:
                self.give_up(f"{file.name} {error}")

    def _chunks_of(self, file: File) -> Iterator[pl.DataFrame]:
        partition = {normal(key): value for key, value in file.partition.items()}
        with file.on_disk() as path:
            for headers, chunk in read_chunks(path, self._names, self._config.data.encoding):
                from_folders = {
                    key: pl.lit(value, pl.String)
                    for key, value in partition.items()
                    if key in self._names and key not in headers
                }
                chunk = chunk.with_columns(**from_folders).rename(self._names, strict=False)
                self.present |= self.table.columns.keys() & set(chunk.columns)
                self.ignored |= {masked(header) for header in headers if header and header not in self._names}
                self._require_columns(file, chunk, headers)
                yield chunk.with_columns(pl.lit(file.name, pl.Categorical).alias(FILE))

    def _require_columns(self, file: File, chunk: pl.DataFrame, headers: list[str]) -> None:
        missing = [name for name, column in self.table.columns.items() if column.required and name not in chunk.columns]
        # A column that the config maps must be there, or a typing error would drop it unnoticed.
        own = self._config.data.columns.get(self.table.name, {})
        missing += [name for name in own if name in self.table.columns and name not in (*chunk.columns, *missing)]
        if missing:
            names = ", ".join(f"{own[name]} (for {name})" if name in own else name for name in missing)
            is_data = any(re.fullmatch(r"[-\d.,_]+", header) for header in headers)
            has = "Its header was not found." if is_data else f"It has: {masked(', '.join(headers)[:300])}."
            self.give_up(
                f"{file.name} has no column {names}. {has} "
                f"Add what is missing, or map your own names under `data.columns.{self.table.name}`."
            )

    def _parse(self, chunk: pl.DataFrame) -> pl.DataFrame:
        parsed = chunk.select(name for name in (FILE, ROW, OVERFLOW) if name in chunk.columns)
        in_text = chunk.schema.get("lat") == pl.String
        usual_mark = "," if in_text and chunk["lat"].str.contains(",").sum() > len(chunk) / 2 else "."
        for name, column in self.table.columns.items():
            typed = [pl.Series(name, dtype=DTYPES[column.kind]).extend_constant(None, len(chunk))]
            if name in chunk.columns:
                try:
                    typed = self._parse_column(chunk[name], usual_mark)
                except DataError as error:
                    self.give_up(f"{self.source}: {name} {error}", name)
                except pl.exceptions.PolarsError:
                    fault, remedy = UNREADABLE[column.kind]
                    self.give_up(f"{self.source}: {name} {fault}, but {chunk[name].dtype}. {remedy}", name)
            parsed = parsed.with_columns(typed)
        return parsed

    def _parse_column(self, stored: pl.Series, usual_mark: str) -> list[pl.Series]:
        """The typed values, and beside them any that could not be read."""
        name, settings = stored.name, self._config.data
        kind = self.table.columns[name].kind
        raw = values.trimmed(stored, textual=kind in ("id", "text", "tags"))
        beside = []
        match kind:
            case "id":
                typed = values.ids(raw)
            case "text":
                typed = raw.cast(pl.String).str.normalize("NFC")
            case "tags":
                typed = values.tags(raw)
            case "domain":
                typed = values.domains(raw, settings)
            case "flag":
                typed = values.flags(raw)
            case "number" if name in ("lat", "lon") and raw.dtype == pl.String:
                typed = values.numbers(raw.str.replace(",", ".", literal=True), ".")  # degrees have no thousands
            case "number":
                typed = values.numbers(raw, settings.decimal_mark, usual_mark)
            case "time":
                typed, shifted = read_times(raw, self._config.timezone, settings.date_format)
                beside += [shifted.alias(_SHIFTED)] if name == self.table.time else []
        if typed.null_count() > raw.null_count():
            beside.append(raw.cast(pl.String).set(typed.is_not_null(), None).alias(raw_of(name)))
        return [typed.alias(name), *beside]

    def give_up(self, problem: str, column: str | None = None) -> None:
        self._audit.refuse(problem)
        self.usable = False
        self.present.discard(column or "")
