"""Makes an extract (see `logs`) from a country's exports."""

import shutil
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from uvr_core.clock import SECOND
from uvr_core.config import Config, check_country_code
from uvr_core.data import activity
from uvr_core.data.audit import SET_ASIDE, Audit
from uvr_core.data.catalogue import as_known_at, clean_stores
from uvr_core.data.digest import Digest
from uvr_core.data.files import CountryFolder
from uvr_core.data.gaps import note_gaps
from uvr_core.data.indexing import digest_tables, extract_tables
from uvr_core.data.logs import Logs, Manifest
from uvr_core.data.named_columns import configured_tables, require_named, store_columns, without_undated_values
from uvr_core.data.reader import TableReader
from uvr_core.data.slates import SlateWriter, feature_columns
from uvr_core.errors import DataError

_TABLES = ("users", "stores", "orders", "sessions", "clicks", "funnel")


def extract_logs(data: str, country: str, as_of: date | None, config: Config, out: Path) -> Logs:
    """Reads `data/country`, and writes to `out` what happened before `as_of` began.

    Raises a DataError that lists every problem. The manifest is written last, so a broken-off extract never opens.
    """
    check_country_code(country)
    if as_of and as_of > config.clock.today():
        raise DataError(f"as_of {as_of} is later than today, {config.clock.today()} in {config.timezone}.")
    folder = CountryFolder(data, country)
    _clear(out)
    with closing(Audit(out, config.data.max_bad_share)) as audit:
        manifest = _Extraction(folder, config, audit, out).run(as_of)
    (out / "manifest.json").write_text(manifest.model_dump_json(indent=2), encoding="utf-8")
    return Logs(out)


def _clear(out: Path) -> None:
    """Removes an earlier extract, and nothing else: exports have the same file names."""
    names = ("manifest.json", SET_ASIDE, "slates", *(f"{table}.parquet" for table in _TABLES))
    earlier = [out / name for name in names if (out / name).exists()]
    marker = out / ".extract"
    if earlier and not marker.exists():
        raise DataError(f"{out} holds {earlier[0].name}, which an extract would replace. Choose another folder.")
    for path in earlier:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    out.mkdir(parents=True, exist_ok=True)
    marker.touch()


class _Extraction:
    """Goes as far as the data allows before it refuses, so that one run finds every problem."""

    def __init__(self, folder: CountryFolder, config: Config, audit: Audit, out: Path) -> None:
        self.folder, self.config, self.audit, self.out = folder, config, audit, out
        tables = configured_tables(config, audit)
        self.readers: dict[str, TableReader] = {t.name: TableReader(t, folder, config, audit) for t in tables}

    def run(self, as_of: date | None) -> Manifest:
        config, audit = self.config, self.audit
        orders, as_of = self._valid_orders(as_of)
        cut = config.clock.midnight(as_of)
        stores, numeric_columns = self._valid_stores(cut)
        sessions, later_ids, earlier_ids = self._valid_sessions(cut)
        self._require_tables(as_of)

        stores = clean_stores(stores, orders, audit)
        if stores.is_empty():
            self._refuse_without("stores")
        stores = without_undated_values(stores, numeric_columns, config, audit)
        orders = activity.clean_orders(orders, stores, audit)
        if not self.readers["sessions"].usable:
            self._refuse_without("sessions")
        sessions = activity.clean_sessions(sessions, as_known_at(stores, cut), audit)
        orders, sessions = activity.without_bots(orders, sessions, config, audit)
        self._require_rows("orders", orders)

        sessions = activity.with_context(sessions.sort("time", "session_id"), config.clock)
        sessions = sessions.with_columns(session=pl.int_range(pl.len(), dtype=pl.Int32))
        orders = orders.join(sessions.select("session_id", "session"), on="session_id", how="left")
        digest = Digest(self.folder.country, config.timezone, as_of)
        slates, slate_reader = None, self.readers["slates"]
        if slate_reader.files:
            writer = SlateWriter(slate_reader, stores, sessions, orders, audit)
            slates = writer.write(later_ids, earlier_ids, digest, self.out / "slates")
        self._require_slates(has_sessions=len(earlier_ids) > 0)
        audit.conclude(self.folder.name)

        if slates:
            orders = activity.not_before_sessions(orders, sessions, slates.purchases, audit)
        orders = activity.with_context(orders.sort("time", "order_id"), config.clock)
        note_gaps(stores, orders, sessions, as_of, audit)
        tables = extract_tables(stores, numeric_columns, orders, sessions, slates, audit)
        for name, rows in tables.items():
            rows.write_parquet(self.out / f"{name}.parquet")
        digest_tables(tables, cut, digest)
        kept = {name: len(rows) for name, rows in tables.items() if name == "users" or name in self.readers}
        return Manifest(
            country=self.folder.country,
            timezone=config.timezone,
            as_of=as_of,
            digest=str(digest),
            has_slates=slates is not None,
            has_dated_stores=stores["valid_from"].null_count() < len(stores),
            store_columns=numeric_columns,
            slate_columns=[name for name in feature_columns(slate_reader) if name in slate_reader.numeric],
            rows=kept | ({"slates": slates.rows} if slates else {}),
            notices=audit.notices(),
            set_aside=audit.faults(),
            ignored_columns={name: sorted(reader.ignored) for name, reader in self.readers.items() if reader.ignored},
        )

    def _valid_orders(self, as_of: date | None) -> tuple[pl.DataFrame, date]:
        reader, clock = self.readers["orders"], self.config.clock
        orders = reader.read()
        # A wrong time, in the future or at the epoch, must not move as_of.
        orders = self.audit.leave_out("orders", orders, pl.col("ordered_at") > time.time() * SECOND, "in the future")
        last, today = orders["ordered_at"].max(), clock.today()
        if not as_of:
            as_of = min(clock.day_of(last) + timedelta(1), today) if isinstance(last, int) and last > 0 else today
        return self._valid_activity(reader, reader.before(orders, clock.midnight(as_of))), as_of

    def _valid_stores(self, cut: int) -> tuple[pl.DataFrame, list[str]]:
        reader = self.readers["stores"]
        stores = reader.before(reader.read(), cut)
        columns = store_columns(reader, stores, self.config, self.audit)
        stores = reader.valid(stores)
        return stores if reader.usable else stores.clear(), columns

    def _valid_sessions(self, cut: int) -> tuple[pl.DataFrame, pl.Series, pl.Series]:
        """The valid sessions, and the ids of all sessions from the cut on and before it."""
        reader = self.readers["sessions"]
        if reader.files and self.readers["slates"].usable and not self.readers["slates"].files:
            self.audit.note("sessions", "files unused, since there is no slates table", len(reader.files))
            reader.files = []
        everything = reader.read()
        earlier = reader.before(everything, cut)
        later = everything.filter(pl.col("started_at") >= cut)
        return self._valid_activity(reader, earlier), later["session_id"], earlier["session_id"]

    def _valid_activity(self, reader: TableReader, rows: pl.DataFrame) -> pl.DataFrame:
        rows = reader.valid(activity.without_anonymous(reader.table.name, rows, self.config, self.audit))
        return rows if reader.usable else rows.clear()

    def _require_tables(self, as_of: date) -> None:
        for name in ("stores", "orders", "sessions") if self.readers["slates"].files else ("stores", "orders"):
            reader = self.readers[name]
            if reader.usable and not reader.files:
                reader.give_up(f"{name} is missing. Add {name}.parquet, {name}.csv or a folder {name}/ of such files.")
            elif reader.usable and name != "sessions" and not self.audit.judged[name]:
                reader.give_up(f"{reader.source} is empty, or has no usable row before as_of {as_of}.")

    def _require_rows(self, table: str, rows: pl.DataFrame) -> None:
        if rows.is_empty() and self.readers[table].usable:
            self.audit.refuse(f"{self.readers[table].source}: no row is left once bad rows and bots are taken out.")

    def _require_slates(self, has_sessions: bool) -> None:
        reader, named = self.readers["slates"], self.config.slate_features
        if not reader.usable:
            return
        if self.audit.judged["slates"] and not has_sessions:
            self.audit.refuse(f"{self.readers['sessions'].source} is empty before as_of, but {reader.source} is not.")
        elif self.audit.judged["slates"]:
            require_named(reader, self.config, self.audit, "slate_features")
            for name in sorted(set(named) & reader.present - reader.numeric):
                self.audit.refuse(f"{reader.source}: {name} is not numeric, but `slate_features` names it.")
        elif has_sessions:
            self.audit.refuse(
                f"{reader.source} is empty, or has no usable row for any session. "
                "Export it again, or remove sessions and slates to train on orders alone."
            )
        elif named:
            self.audit.refuse(
                f"`slate_features` names {', '.join(named)}, but there are no slates. Remove the setting."
            )
        elif reader.files:
            self.audit.note("sessions", "table without a row before as_of, so orders alone are used", 1)

    def _refuse_without(self, table: str) -> None:
        """Every row of the slates would fail against a table that is unusable, so only their values are checked."""
        self._require_rows(table, pl.DataFrame())
        for rows in self.readers["slates"].chunks():
            self.readers["slates"].valid(rows)
        self.audit.conclude(self.folder.name)
