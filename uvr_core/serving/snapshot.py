"""A snapshot: what one extract says of a country's stores and users, in the form that the online store keeps."""

import hashlib
import struct
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import date
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import orjson
import polars as pl
from pydantic import BaseModel

from uvr_core.clock import Clock
from uvr_core.data.logs import ColumnsT, Logs
from uvr_core.features.catalogue import Catalogue
from uvr_core.features.market import Market
from uvr_core.sequences.batch import MAX_CLICKS, MAX_PURCHASES
from uvr_core.sequences.ragged import offsets_of
from uvr_core.serving.backend import OnlineStoreError
from uvr_core.terms import Domain

FORMAT_VERSION = 1

# `store` is a row of the same snapshot's catalogue, which holds the raw id.
CLICK = np.dtype([("time", "<i8"), ("store", "<i4")])
PURCHASE = np.dtype(
    [
        *CLICK.descr,
        *[("week", "i1"), ("minute_of_week", "<i2")],
        *[("lat", "<f8"), ("lon", "<f8"), ("cell", "<i8"), ("basket_value", "<f8")],
    ]
)
_COUNTS = struct.Struct("<II")


class Head(BaseModel):
    """Describes a snapshot."""

    format_version: int = FORMAT_VERSION
    country: str
    as_of: date
    published_at: int  # an instant
    timezone: str
    anonymous_user_ids: list[str]  # in lower case
    collection_domains: list[Domain] = []  # those whose tag requests go to the model for collections, if it has one

    @property
    def edition(self) -> str:
        """Names the snapshot, and sorts after the edition of every older one."""
        return f"{self.as_of}-{self.published_at:020}"

    @property
    def clock(self) -> Clock:
        return Clock(self.timezone)

    def to_bytes(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        described = orjson.loads(packed)
        require_readable(described["format_version"])
        return cls.model_validate(described)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """All but the histories: the part that a server holds in memory."""

    head: Head
    market: Market

    @cached_property
    def store_ids(self) -> list[str]:
        return self.market.catalogue.frame["store_id"].to_list()

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {store_id: row for row, store_id in enumerate(self.store_ids)}

    @cached_property
    def tagged(self) -> dict[str, np.ndarray]:
        """The rows of each tag's stores."""
        pairs = self.market.catalogue.frame.select("tags").with_row_index().explode("tags").drop_nulls()
        return {tag: np.array(rows) for tag, rows in pairs.group_by("tags").agg("index").iter_rows()}

    def is_of_another_domain(self, store: np.ndarray, domain: int) -> np.ndarray:
        """False for a store that the catalogue lacks."""
        return np.append(self.market.catalogue.table.domain != domain, False).take(store, mode="clip")

    def with_columns_of(self, earlier: "Snapshot") -> Self:
        """Keeps the last values of store columns that are no longer exported: live and rollback models need them."""
        frame, before = self.market.catalogue.frame, earlier.market.catalogue.frame
        dropped = before.select("store_id", *(name for name in before.columns if name not in frame.columns))
        catalogue = Catalogue(frame.join(dropped, on="store_id", how="left", maintain_order="left"))
        return replace(self, market=replace(self.market, catalogue=catalogue))

    def to_bytes(self) -> bytes:
        return self.head.to_bytes() + b"\n" + self.market.to_bytes()

    @classmethod
    def from_bytes(cls, packed: bytes) -> Self:
        head, _, market = packed.partition(b"\n")
        return cls(Head.from_bytes(head), Market.from_bytes(market))


class History(NamedTuple):
    """One user's latest purchases and clicks, oldest first."""

    purchases: np.ndarray = np.empty(0, PURCHASE)
    clicks: np.ndarray = np.empty(0, CLICK)
    order_ids_json: bytes = b"[]"  # parsed only to be compared with live events

    @property
    def order_ids(self) -> list[str]:
        return orjson.loads(self.order_ids_json)

    def after(self, instant: int) -> "History":
        first = self.purchases["time"].searchsorted(instant, "right")
        clicks = self.clicks[self.clicks["time"] > instant]
        return History(self.purchases[first:], clicks, orjson.dumps(self.order_ids[first:]))

    def to_bytes(self) -> bytes | None:
        """None for an empty history, which is not stored."""
        counts = len(self.purchases), len(self.clicks)
        parts = _COUNTS.pack(*counts), self.purchases.tobytes(), self.clicks.tobytes(), self.order_ids_json
        return b"".join(parts) if any(counts) else None

    @classmethod
    def from_bytes(cls, packed: bytes | None) -> "History":
        if packed is None:
            return cls()
        purchase_count, click_count = _COUNTS.unpack_from(packed)
        purchases = np.frombuffer(packed, PURCHASE, purchase_count, _COUNTS.size)
        clicks = np.frombuffer(packed, CLICK, click_count, _COUNTS.size + purchases.nbytes)
        return cls(purchases, clicks, packed[_COUNTS.size + purchases.nbytes + clicks.nbytes :])


def histories_of(logs: Logs) -> Iterator[tuple[str, History]]:
    """Each user's key and history."""
    users = logs.users["user_id"]
    orders, order_offsets = _latest_by_user(logs.orders, MAX_PURCHASES, len(users))
    clicked, click_offsets = _latest_by_user(logs.clicks, MAX_CLICKS, len(users))
    purchases, clicks, order_ids = _records(orders, PURCHASE), _records(clicked, CLICK), orders["order_id"]
    for user, user_id in enumerate(users):
        own, own_clicks = slice(*order_offsets[user : user + 2]), slice(*click_offsets[user : user + 2])
        yield user_key(user_id), History(purchases[own], clicks[own_clicks], orjson.dumps(order_ids[own].to_list()))


def user_key(user_id: str) -> str:
    """A digest, so that the record of a deletion does not spell out whose it was."""
    return hashlib.blake2b(user_id.strip().encode(), digest_size=16).hexdigest()


def as_columns(records: np.ndarray, kind: type[ColumnsT]) -> ColumnsT:
    return kind(**{field.name: records[field.name].copy() for field in fields(kind)})


def require_readable(format_version: int) -> None:
    if format_version > FORMAT_VERSION:
        raise OnlineStoreError(f"the online store has format {format_version}, which needs a newer release of UVR")


def _latest_by_user(by_time: pl.DataFrame, limit: int, users: int) -> tuple[pl.DataFrame, list[int]]:
    later_events = (pl.len() - 1 - pl.int_range(pl.len())).over("user")
    latest = by_time.filter(later_events < limit).sort("user", maintain_order=True)
    return latest, offsets_of(np.bincount(latest["user"].to_numpy(), minlength=users)).tolist()


def _records(frame: pl.DataFrame, dtype: np.dtype) -> np.ndarray:
    records = np.empty(len(frame), dtype)
    for name in dtype.names or ():
        records[name] = frame[name].to_numpy()
    return records
