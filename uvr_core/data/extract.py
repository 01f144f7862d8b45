"""Makes an extract (see `logs`) from a country's exports."""

import shutil
import time
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from uvr_core.clock import SECOND, Clock
from uvr_core.config import Config, check_country_code
from uvr_core.data import activity
from uvr_core.data.activity import CONTEXT
from uvr_core.data.audit import SET_ASIDE, Audit
from uvr_core.data.catalogue import as_known_at, clean_stores, latest_states
from uvr_core.data.digest import Digest
from uvr_core.data.files import CountryFolder
from uvr_core.data.logs import Logs, Manifest
from uvr_core.data.named_columns import configured_tables, require_named, store_columns
from uvr_core.data.reader import TableReader
from uvr_core.data.slates import SlateTotals, SlateWriter
from uvr_core.data.tables import STORES
from uvr_core.errors import DataError
from uvr_core.terms import DOMAINS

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


def _day_after_last(times: pl.Series, clock: Clock) -> date:
    """Future and placeholder times are wrong, and do not move the date."""
    last = times.filter(times.is_between(0, int(time.time()) * SECOND)).max()
    return min(clock.day_of(last) + timedelta(days=1), clock.today()) if isinstance(last, int) else clock.today()


class _Extraction:
    """Goes as far as the data allows before it refuses, so that one run finds every problem."""

    def __init__(self, folder: CountryFolder, config: Config, audit: Audit, out: Path) -> None:
        self.folder, self.config, self.audit, self.out = folder, config, audit, out
        tables = configured_tables(config, audit)
        self.readers = {table.name: TableReader(table, folder, config, audit) for table in tables}

    def run(self, as_of: date | None) -> Manifest:
        config, audit = self.config, self.audit
        orders = self.readers["orders"].read()
        as_of = as_of or _day_after_last(orders["ordered_at"], config.clock)
        cut = config.clock.midnight(as_of)
        orders = self._valid_activity("orders", self.readers["orders"].before(orders, cut))
        stores, numeric_columns = self._valid_stores(cut)
        sessions, later, earlier = self._valid_sessions(cut)
        self._require_tables(as_of, has_sessions=len(earlier) > 0)

        stores = clean_stores(stores, orders, audit)
        if stores.is_empty() or not (self.readers["stores"].usable and self.readers["sessions"].usable):
            self._refuse_without_comparing()
        orders = activity.clean_orders(orders, stores, audit)
        sessions = activity.clean_sessions(sessions, as_known_at(stores, cut), audit)
        of_bots = pl.col("user_id").is_in(activity.bots(orders, config).implode())
        why = f"users with over {config.data.max_daily_orders} orders in a day (`data.max_daily_orders`)"
        orders = audit.leave_out("orders", orders, of_bots, why)
        sessions = audit.leave_out("sessions", sessions, of_bots, why)

        digest = Digest(self.folder.country, config.timezone, as_of)
        sessions = activity.with_context(sessions.sort("time", "session_id"), config.clock)
        sessions = sessions.with_columns(session=pl.int_range(pl.len(), dtype=pl.Int32))
        orders = orders.join(sessions.select("session_id", "session"), on="session_id", how="left")
        slates = self._write_slates(
            SlateWriter(self.readers["slates"], stores, sessions, orders, audit), later, earlier, digest
        )
        if orders.is_empty() and audit.judged["orders"] and self.readers["orders"].usable:
            audit.refuse(f"{self.readers['orders'].source}: no order is left to train on.")
        audit.conclude(self.folder.name)

        if slates:
            orders = activity.not_before_sessions(orders, sessions, slates.purchases, audit)
        orders = activity.with_context(orders.sort("time", "order_id"), config.clock)
        self._note_gaps(stores, orders, sessions if slates else None, as_of)
        tables = self._numbered(orders, sessions, slates)
        fixed = [name for name in STORES.columns if name not in ("rating", "price_level", "assortment_size")]
        tables["stores"] = stores.select("store", *dict.fromkeys((*fixed, *numeric_columns)))
        for name, rows in tables.items():
            rows.write_parquet(self.out / f"{name}.parquet")
        _digest_tables(tables, cut, digest)
        return Manifest(
            country=self.folder.country,
            timezone=config.timezone,
            as_of=as_of,
            digest=str(digest),
            has_slates=slates is not None,
            has_dated_stores=stores["valid_from"].null_count() < len(stores),
            store_columns=numeric_columns,
            slate_columns=slates.columns if slates else [],
            rows={name: len(tables[name]) for name in ("users", "stores", "orders", "sessions") if name in tables}
            | ({"slates": slates.rows} if slates else {}),
            notices=audit.notices(),
            ignored_columns={name: sorted(reader.ignored) for name, reader in self.readers.items() if reader.ignored},
        )

    def _valid_activity(self, table: str, rows: pl.DataFrame) -> pl.DataFrame:
        reader = self.readers[table]
        rows = reader.valid(activity.without_anonymous(table, rows, self.config, self.audit))
        return rows if reader.usable else rows.clear()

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
        later = everything.filter(pl.col("started_at") >= cut)["session_id"]
        return self._valid_activity("sessions", earlier), later, earlier["session_id"]

    def _require_tables(self, as_of: date, has_sessions: bool) -> None:
        for name in ("stores", "orders", "sessions"):
            reader = self.readers[name]
            if reader.usable and not reader.files and (name != "sessions" or self.readers["slates"].files):
                self.audit.refuse(
                    f"{name} is missing. Add {name}.parquet, {name}.csv or a folder {name}/ of such files."
                )
            elif reader.usable and name != "sessions" and not self.audit.judged[name]:
                self.audit.refuse(f"{reader.source} is empty, or has no usable rows before as_of {as_of}.")
        if self.config.slate_features and not has_sessions and self.readers["sessions"].usable:
            self.audit.refuse("`slate_features` names columns, but there are no slates. Remove the setting.")

    def _refuse_without_comparing(self) -> None:
        """With a table missing, each row of the others would fail against it. Only their values are checked."""
        for rows in self.readers["slates"].chunks():
            self.readers["slates"].valid(rows)
        self.audit.conclude(self.folder.name)

    def _write_slates(
        self, writer: SlateWriter, later: pl.Series, earlier: pl.Series, digest: Digest
    ) -> SlateTotals | None:
        reader = writer.reader
        if not reader.files:
            return None
        slates = writer.write(later, earlier, digest, self.out / "slates")
        require_named(reader, self.config, self.audit, "slate_features")
        if slates:
            for name in (name for name in self.config.slate_features if name in reader.present - set(slates.columns)):
                self.audit.refuse(f"{reader.source}: {name} holds no numbers, but `slate_features` names it.")
        elif len(earlier) and reader.usable:
            self.audit.refuse(
                f"{reader.source} is empty, or has no usable row for any session. "
                "Export it again, or remove sessions and slates to train on orders alone."
            )
        else:
            self.audit.note("sessions", "table without a row before as_of, so orders alone are used", 1)
        return slates

    def _note_gaps(
        self, stores: pl.DataFrame, orders: pl.DataFrame, sessions: pl.DataFrame | None, as_of: date
    ) -> None:
        activity.note_missing_days("orders", orders, as_of, self.audit)
        if sessions is not None:
            activity.note_missing_days("sessions", sessions, as_of, self.audit)
        domains = latest_states(stores)["domain"]
        table, active = (
            ("orders", domains.gather(orders["store"])) if sessions is None else ("sessions", sessions["domain"])
        )
        for domain in sorted(set(domains.unique()) - set(active.unique())):
            self.audit.note("stores", f"in {DOMAINS[domain]}, which has no {table}", (domains == domain).sum())

    def _numbered(
        self, orders: pl.DataFrame, sessions: pl.DataFrame, slates: SlateTotals | None
    ) -> dict[str, pl.DataFrame]:
        users = pl.concat([orders["user_id"], sessions["user_id"]]).unique().sort().to_frame()
        numbers = users.with_columns(user=pl.int_range(pl.len(), dtype=pl.Int32))
        orders, sessions = (rows.join(numbers, on="user_id", maintain_order="left") for rows in (orders, sessions))
        tables = {"users": users, "orders": orders.select("order_id", "user", "store", "basket_value", *CONTEXT)}
        if not slates:
            return tables
        kept = slates.purchases.sort("production_rank", "store", nulls_last=True).unique("session", keep="first")
        self.audit.note(
            "slates", "further purchases of a session; the best-ranked is its target", len(slates.purchases) - len(kept)
        )
        sessions = sessions.join(kept, on="session", how="left", maintain_order="left")
        purchased = pl.col("store").fill_null(-1).alias("purchased")
        clicks = slates.clicks.join(sessions.select("session", "user", "time"), on="session")
        return tables | {
            "sessions": sessions.select("session_id", "user", "domain", "tag", purchased, *CONTEXT),
            "clicks": clicks.select("user", "store", "time").sort("time", "store", "user"),
            "funnel": slates.funnel,
        }


def _digest_tables(tables: dict[str, pl.DataFrame], cut: int, digest: Digest) -> None:
    """Stores count by id, since those that open later shift the numbers. Clicks and the funnel follow from the rest."""
    store_ids = latest_states(tables["stores"])["store_id"]
    digest.add(as_known_at(tables["stores"], cut).drop("store"))
    digest.add(tables["users"])
    digest.add(tables["orders"].with_columns(store=store_ids.gather(tables["orders"]["store"])))
    if "sessions" in tables:
        digest.add(tables["sessions"].drop("purchased"))
