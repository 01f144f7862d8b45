"""An extract: one country's logs, checked, cut at `as_of` and indexed. Every later stage reads only this.

`user`, `store` and `session` are row numbers (Int32), `domain` is a position in DOMAINS (Int8), and every
instant is an Int64 of microseconds. Users and stores are numbered in the order of their ids.

    manifest.json     Manifest
    users.parquet     user_id
    stores.parquet    a row for each state of a store, by store and then valid_from (nulls first): store,
                      store_id, domain, lat, lon, product_line, name, description, tags (a list),
                      delivery_radius_km, opening_hours, opened_at, closed_at, valid_from, all always present,
                      and each of `Manifest.store_columns` as Float64
    orders.parquet    by time and then order_id: order_id, user, store, basket_value, CONTEXT

and, only where slates were logged,

    sessions.parquet  by time and then session_id: session_id, user, domain, tag, purchased (the one store
                      kept as the session's purchase, or -1), CONTEXT
    clicks.parquet    by time and then store: user, store, time (the session's start)
    funnel.parquet    by day and then store: day (a local date's ordinal), store, impressions, clicks, purchases
    slates/<date>/    Parquet parts in no order: session, store, production_rank (Float32, nullable), impressed,
                      clicked, added_to_basket (nullable), purchased, and each of `Manifest.slate_columns` as Float32

CONTEXT is the fields of `sequences.events.Context`: time, week, minute_of_week, lat, lon and cell.
"""

from dataclasses import dataclass, fields
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import polars as pl
from pydantic import BaseModel

from uvr_core.clock import Clock
from uvr_core.sequences.events import Columns

ColumnsT = TypeVar("ColumnsT", bound=Columns)


class Notice(BaseModel):
    """Rows that were dropped, repaired or are otherwise worth knowing of. It never quotes a row."""

    table: str
    message: str
    count: int


class Manifest(BaseModel):
    country: str
    timezone: str
    as_of: date
    digest: str  # of the content that training can see, whatever the files' format, order or later rows
    has_slates: bool
    has_dated_stores: bool  # whether `stores` has valid_from
    store_columns: list[str]  # numeric columns of `stores`: rating, price_level, assortment_size and further ones
    slate_columns: list[str]  # delivery_price where logged, and the config's slate_features
    rows: dict[str, int]  # by table, as kept
    notices: list[Notice]
    set_aside: list[str] = []  # each fault of the rows in set_aside.parquet, with examples that locate nobody
    ignored_columns: dict[str, list[str]] = {}  # by table, those that neither UVR nor the config names


@dataclass(frozen=True)
class Logs:
    """Opens an extract's tables as they are needed."""

    folder: Path

    @cached_property
    def manifest(self) -> Manifest:
        return Manifest.model_validate_json((self.folder / "manifest.json").read_bytes())

    @cached_property
    def clock(self) -> Clock:
        return Clock(self.manifest.timezone)

    @cached_property
    def users(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "users.parquet")

    @cached_property
    def stores(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "stores.parquet")

    @cached_property
    def store_domains(self) -> np.ndarray:
        return self.stores.unique("store").sort("store")["domain"].to_numpy()

    @cached_property
    def orders(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "orders.parquet")

    @cached_property
    def sessions(self) -> pl.DataFrame:
        return pl.read_parquet(self.folder / "sessions.parquet")

    @cached_property
    def clicks(self) -> pl.DataFrame:
        """Empty without logged slates."""
        return self._logged("clicks", {"user": pl.Int32, "store": pl.Int32, "time": pl.Int64})

    @cached_property
    def funnel(self) -> pl.DataFrame:
        """Empty without logged slates."""
        return self._logged("funnel", dict.fromkeys(("day", "store", "impressions", "clicks", "purchases"), pl.Int32))

    def orders_before(self, day: date) -> int:
        return self.orders["time"].search_sorted(self.clock.midnight(day))

    def slates(self, day: date) -> pl.DataFrame:
        """The candidates of the sessions that began on `day`, by session and then store."""
        return pl.read_parquet(sorted((self.folder / "slates" / str(day)).iterdir()), glob=False).sort(
            "session", "store"
        )

    def _logged(self, table: str, schema: dict[str, type[pl.DataType]]) -> pl.DataFrame:
        if not self.manifest.has_slates:
            return pl.DataFrame(schema=schema)
        return pl.read_parquet(self.folder / f"{table}.parquet")


def columns_of(frame: pl.DataFrame, kind: type[ColumnsT]) -> ColumnsT:
    """The frame's columns as the arrays of `kind`."""
    return kind(**{field.name: frame[field.name].to_numpy() for field in fields(kind)})
