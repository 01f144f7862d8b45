"""Cleans the slates in bounded memory, and gathers what the other tables need from them.

A session's rows may lie anywhere in the export. A first pass therefore validates each chunk and spills it by
block of sessions, and a second takes one whole block at a time.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

import polars as pl

from uvr_core.data.audit import Audit, Fault
from uvr_core.data.catalogue import latest_states, with_store_numbers
from uvr_core.data.digest import Digest, stable_key
from uvr_core.data.reader import TableReader
from uvr_core.data.tables import OUTCOMES
from uvr_core.progress import progress_bar

BLOCK_SESSIONS = 8192
_KEY = ["session", "store"]
_FLAGS = ["impressed", "clicked", "added_to_basket", "purchased"]
_NO_SESSION = Fault(
    "session_id", "is not in sessions", "Export both tables for the same period, with ids written alike."
)
_OTHER_DOMAIN = Fault("store_id", "is not of its session's domain", "Log a session for each domain that is ranked.")


def feature_columns(reader: TableReader) -> list[str]:
    """delivery_price, and the columns of the slates that the config names."""
    return [name for name in reader.table.columns if name not in ("session_id", "store_id", *OUTCOMES)]


@dataclass(frozen=True)
class SlateTotals:
    rows: int
    sessions: int  # those with a slate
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
        return feature_columns(self.reader)

    @cached_property
    def _ordered(self) -> pl.DataFrame:
        return self.orders.select(_KEY).drop_nulls().sort("session")

    @cached_property
    def _store_keys(self) -> pl.Series:
        """Stores that open later shift the numbers of the others, so the digest sees these instead."""
        return pl.Series([stable_key(store_id) for store_id in latest_states(self.stores)["store_id"]], dtype=pl.UInt64)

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
                    digest.add(rows.with_columns(store=self._store_keys.gather(rows["store"])))
                    totals.append(self._write_block(rows, block.name, out))
                    advance(1)
        if not totals:
            return None
        self._write_empty_days(rows.clear(), out)
        logged = sum(total.sessions for total in totals)
        self.audit.note("sessions", "without a slate, which give nothing to rank", len(self.sessions) - logged)
        funnel = pl.concat(total.funnel for total in totals).group_by("day", "store").sum()
        return SlateTotals(
            sum(total.rows for total in totals),
            logged,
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
        known = (
            pl.concat(
                [
                    self.sessions.select("session_id", "session"),
                    dropped.to_frame("session_id").with_columns(session=pl.lit(not_kept, pl.Int32)),
                    later.to_frame("session_id").with_columns(session=pl.lit(cut, pl.Int32)),
                ]
            )
            .drop_nulls()
            .unique("session_id", keep="first")
            .sort("session_id")
        )
        store_domains = latest_states(self.stores)["domain"]
        audit, session = self.audit, pl.col("session")
        for rows in self.reader.chunks():
            # A join with all sessions would pass over each of them again for every chunk.
            near = known["session_id"].search_sorted(rows["session_id"].drop_nulls().unique()).unique()
            rows = rows.join(known[near.filter(near < len(known))], on="session_id", how="left", maintain_order="left")
            rows = audit.leave_out("slates", rows, session == cut, "at or after as_of")
            rows = audit.leave_out("slates", rows, session == not_kept, "their session was not kept")
            rows = self.reader.valid(rows, "session")
            if not self.reader.usable:
                continue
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

    def _write_block(self, rows: pl.DataFrame, name: str, out: Path) -> SlateTotals:
        self._note_purchases_outside(rows)
        rows = rows.with_columns(day=self.sessions["day"].gather(rows["session"]))
        for (day,), part in rows.partition_by("day", as_dict=True, include_key=False).items():
            part.write_parquet(out / str(date.fromordinal(day)) / f"{name}.parquet", compression="lz4", mkdir=True)
        counts = {"impressions": pl.len(), "clicks": pl.sum("clicked"), "purchases": pl.sum("purchased")}
        return SlateTotals(
            len(rows),
            rows["session"].n_unique(),
            rows.filter("purchased").select(*_KEY, "production_rank"),
            rows.filter("clicked").select(_KEY),
            rows.filter("impressed").group_by("day", "store").agg(**counts),
        )

    def _note_purchases_outside(self, rows: pl.DataFrame) -> None:
        logged = rows["session"].unique()
        start, end = self._ordered["session"].search_sorted(pl.Series([rows["session"][0], rows["session"][-1] + 1]))
        ordered = self._ordered[start:end].filter(pl.col("session").is_in(logged.implode()))
        marked = ordered.join(rows.select(*_KEY, "purchased"), on=_KEY, how="left")["purchased"]
        self.audit.note("orders", "purchases outside their session's slate, kept as history only", marked.null_count())
        self.audit.note("orders", "not marked as purchased in their slate, kept as history only", (~marked).sum())

    def _write_empty_days(self, no_rows: pl.DataFrame, out: Path) -> None:
        for day in self.sessions["day"].unique():
            if not (folder := out / str(date.fromordinal(day))).exists():
                no_rows.write_parquet(folder / "empty.parquet", mkdir=True)
