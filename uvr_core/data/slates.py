"""Cleans the slates in bounded memory, and gathers what the other tables need from them.

A session's rows may lie anywhere in the export. A first pass therefore validates each chunk and spills it by
block of sessions, and a second takes one whole block at a time.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from uvr_core.data.audit import Audit, Fault
from uvr_core.data.catalogue import latest_states, with_store_numbers
from uvr_core.data.digest import Digest, stable_key
from uvr_core.data.reader import TableReader
from uvr_core.progress import progress_bar

BLOCK_SESSIONS = 8192
_KEY = ["session", "store"]
_FLAGS = ["impressed", "clicked", "added_to_basket", "purchased"]
_NO_SESSION = Fault(
    "session_id", "is not in sessions", "Export both tables for the same period, with ids written alike."
)
_OTHER_DOMAIN = Fault("store_id", "is not of its session's domain", "Log a session for each domain that is ranked.")


@dataclass(frozen=True)
class SlateTotals:
    rows: int
    columns: list[str]  # the features that have values
    purchases: pl.DataFrame  # session, store and production_rank of every purchased row
    clicks: pl.DataFrame  # session, store
    funnel: pl.DataFrame


@dataclass(frozen=True)
class SlateWriter:
    """`sessions` are the kept ones, at the positions of their numbers. `orders` have `session` and `store`."""

    reader: TableReader
    stores: pl.DataFrame
    sessions: pl.DataFrame
    orders: pl.DataFrame
    audit: Audit

    @property
    def _features(self) -> list[str]:
        fixed = ("session_id", "store_id", "production_rank", *_FLAGS)
        return [name for name in self.reader.table.columns if name not in fixed]

    def write(self, later: pl.Series, dropped: pl.Series, digest: Digest, out: Path) -> SlateTotals | None:
        """Writes `out/<date>/`. `later` and `dropped` are the ids of the sessions that were cut, and not kept."""
        out.mkdir()
        with tempfile.TemporaryDirectory(dir=out) as spill:
            self._spill(later, dropped, Path(spill))
            blocks = sorted(Path(spill).iterdir())
            totals = []
            with progress_bar("Writing slates", len(blocks)) as advance:
                for block in blocks:
                    rows = self._repaired(pl.read_parquet(sorted(block.iterdir()), glob=False))
                    digest.add(self._by_store_id(rows))
                    totals.append(self._write_block(rows, block.name, out))
                    advance(1)
        if not totals:
            return None
        self._write_empty_days(rows.clear(), out)
        funnel = pl.concat(total.funnel for total in totals).group_by("day", "store").sum()
        return SlateTotals(
            sum(total.rows for total in totals),
            [name for name in self._features if any(name in total.columns for total in totals)],
            pl.concat(total.purchases for total in totals),
            pl.concat(total.clicks for total in totals),
            funnel.cast(pl.Int32).sort("day", "store"),
        )

    def _spill(self, later: pl.Series, dropped: pl.Series, spill: Path) -> None:
        for number, rows in enumerate(self._valid_chunks(later, dropped)):
            numbers = pl.col("production_rank", *self._features).cast(pl.Float32)
            rows = rows.select(*_KEY, numbers, *_FLAGS, block=pl.col("session") // BLOCK_SESSIONS)
            for (block,), part in rows.partition_by("block", as_dict=True, include_key=False).items():
                path = spill / f"{block:06}" / f"{number}.parquet"
                part.write_parquet(path, compression="lz4", statistics=False, mkdir=True)

    def _valid_chunks(self, later: pl.Series, dropped: pl.Series) -> Iterator[pl.DataFrame]:
        cut, not_kept = -1, -2
        known = pl.concat(
            [
                self.sessions.select("session_id", "session"),
                dropped.to_frame("session_id").with_columns(session=pl.lit(not_kept, pl.Int32)),
                later.to_frame("session_id").with_columns(session=pl.lit(cut, pl.Int32)),
            ]
        ).unique("session_id", keep="first")
        store_domains = latest_states(self.stores)["domain"]
        audit, session = self.audit, pl.col("session")
        for rows in self.reader.chunks():
            rows = rows.join(known, on="session_id", how="left", maintain_order="left")
            rows = audit.leave_out("slates", rows, session == cut, "at or after as_of")
            rows = audit.leave_out("slates", rows, session == not_kept, "their session was not kept")
            rows = self.reader.valid(rows, "session")
            rows = audit.set_aside("slates", rows, {_NO_SESSION: rows["session"].is_null()})
            rows = with_store_numbers("slates", rows, self.stores, audit)
            strays = store_domains.gather(rows["store"]) != self.sessions["domain"].gather(rows["session"])
            yield audit.set_aside("slates", rows, {_OTHER_DOMAIN: strays})

    def _repaired(self, rows: pl.DataFrame) -> pl.DataFrame:
        """By session and then store, a row for each, and with every step of the funnel implying the earlier ones."""
        key = pl.col("session").cast(pl.Int64) * 2**31 + pl.col("store")
        rows = rows.sort(key)
        if repeats := rows.select((key.diff() == 0).sum()).item():
            self.audit.note("slates", "repeats of a store in a slate, merged into its best-ranked row", repeats)
            rows = (
                rows.sort(*_KEY, "production_rank", *self._features, nulls_last=True)
                .group_by(_KEY, maintain_order=True)
                .agg(pl.col("production_rank", *self._features).first(), pl.col(_FLAGS).max())
            )
        clicked = pl.col("clicked") | pl.col("purchased")
        impressed = pl.col("impressed") | clicked
        unseen = rows.select(((clicked != pl.col("clicked")) | (impressed != pl.col("impressed"))).sum()).item()
        self.audit.note("slates", "purchased or clicked without the steps before, which were filled in", unseen)
        rows = rows.with_columns(clicked=clicked, impressed=impressed)
        return rows.select(*_KEY, "production_rank", *_FLAGS, *self._features)

    def _by_store_id(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Stores that open later shift the numbers of the others, which the digest must not see."""
        keys = pl.Series([stable_key(store_id) for store_id in latest_states(self.stores)["store_id"]], dtype=pl.UInt64)
        return rows.with_columns(store=keys.gather(rows["store"]))

    def _write_block(self, rows: pl.DataFrame, name: str, out: Path) -> SlateTotals:
        self._note_purchases_outside(rows)
        rows = rows.with_columns(day=self.sessions["day"].gather(rows["session"]))
        for (day,), part in rows.partition_by("day", as_dict=True, include_key=False).items():
            part.write_parquet(out / str(date.fromordinal(day)) / f"{name}.parquet", compression="lz4", mkdir=True)
        counts = {"impressions": pl.len(), "clicks": pl.sum("clicked"), "purchases": pl.sum("purchased")}
        return SlateTotals(
            len(rows),
            [name for name in self._features if rows[name].null_count() < len(rows)],
            rows.filter("purchased").select(*_KEY, "production_rank"),
            rows.filter("clicked").select(_KEY),
            rows.filter("impressed").group_by("day", "store").agg(**counts),
        )

    def _note_purchases_outside(self, rows: pl.DataFrame) -> None:
        logged = rows["session"].unique()
        ordered = self.orders.select(_KEY).filter(pl.col("session").is_in(logged.implode()))
        marked = ordered.join(rows.select(*_KEY, "purchased"), on=_KEY, how="left")["purchased"]
        self.audit.note("orders", "purchases outside their session's slate, kept as history only", marked.null_count())
        self.audit.note("orders", "not marked as purchased in their slate, kept as history only", (~marked).sum())

    def _write_empty_days(self, no_rows: pl.DataFrame, out: Path) -> None:
        for day in self.sessions["day"].unique():
            if not (folder := out / str(date.fromordinal(day))).exists():
                no_rows.write_parquet(folder / "empty.parquet", mkdir=True)
                self.audit.note("slates", "days with sessions but no slates", 1)
