"""Each user's past as it stood at any instant."""

from collections.abc import Sequence
from functools import cached_property
from typing import Generic, Literal

import numpy as np
import polars as pl

from uvr_core.data.logs import ColumnsT, Logs, columns_of
from uvr_core.sequences.batch import PurchaseLog
from uvr_core.sequences.events import Clicks, Purchases
from uvr_core.sequences.ragged import ranges
from uvr_core.terms import CS, DOMAINS, NEW, REC, Domain

HistoryLag = Literal["live", "daily"]
_NEVER = np.iinfo(np.int64).max


class Timeline(Generic[ColumnsT]):
    """One kind of event, by user and then time."""

    def __init__(self, by_time: pl.DataFrame, kind: type[ColumnsT]) -> None:
        self._times = by_time["time"].to_numpy()
        user = by_time["user"].to_numpy()
        order = np.argsort(user, kind="stable")
        self.user = user[order]
        self.events = columns_of(by_time, kind)[order]
        # An event's place in time stands in for its instant, so that (user, time) fits one searchable integer.
        self._keys = _pair(self.user, order)

    def span_before(self, user: np.ndarray, instant: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The start and end in `events` of what each user did strictly before their instant."""
        start = np.searchsorted(self._keys, _pair(user, 0))
        return start, np.searchsorted(self._keys, _pair(user, np.searchsorted(self._times, instant)))

    def latest_before(self, user: np.ndarray, instant: np.ndarray, limit: int) -> tuple[ColumnsT, np.ndarray]:
        """The last `limit` of those events, oldest first, and their offsets."""
        start, end = self.span_before(user, instant)
        rows, offsets = ranges(np.maximum(start, end - limit), end)
        return self.events[rows], offsets


class Histories:
    """Purchases and clicks by user. Purchase types always follow the true past, however histories lag."""

    def __init__(self, logs: Logs, lag: HistoryLag = "live") -> None:
        self._logs = logs
        self._lag = lag

    @cached_property
    def purchases(self) -> Timeline[Purchases]:
        return Timeline(self._logs.orders, Purchases)

    @cached_property
    def clicks(self) -> Timeline[Clicks]:
        return Timeline(self._logs.clicks, Clicks)

    def horizon(self, instant: np.ndarray) -> np.ndarray:
        """The instant up to which serving knows a user's events."""
        return instant if self._lag == "live" else self._logs.clock.midnights_before(instant)

    def has_bought(self, user: np.ndarray, store: np.ndarray, instant: np.ndarray) -> np.ndarray:
        pairs, first_time = self._first_purchases
        wanted = _pair(user, store)
        found = np.searchsorted(pairs, wanted)
        return (pairs[found] == wanted) & (first_time[found] < instant)

    def purchase_types(self, user: np.ndarray, store: np.ndarray, instant: np.ndarray) -> np.ndarray:
        """Equation 2."""
        start, end = self.purchases.span_before(user, instant)
        return np.select([start == end, self.has_bought(user, store, instant)], [CS, REC], NEW).astype(np.int8)

    def purchase_log(self, domains: Sequence[Domain] = DOMAINS) -> PurchaseLog:
        """The purchases from stores of `domains`."""
        orders = self._logs.orders
        wanted = np.isin(self._logs.store_domains, [DOMAINS.index(domain) for domain in domains])
        timeline = Timeline(orders.filter(wanted[orders["store"].to_numpy()]), Purchases)
        user, purchases = timeline.user, timeline.events
        start, end = timeline.span_before(user, self.horizon(purchases.time))
        return PurchaseLog(purchases, user, self.purchase_types(user, purchases.store, purchases.time), start, end)

    @cached_property
    def _first_purchases(self) -> tuple[np.ndarray, np.ndarray]:
        """Sorted (user, store) pairs with the time of their first order, closed by a pair that matches nothing."""
        purchases = self.purchases.events
        pairs, first = np.unique(_pair(self.purchases.user, purchases.store), return_index=True)
        return np.append(pairs, _NEVER), np.append(purchases.time[first], _NEVER)


def _pair(major: np.ndarray, minor: np.ndarray | int) -> np.ndarray:
    return major.astype(np.int64) << 32 | minor
