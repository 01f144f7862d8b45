"""A live request as the batch that replaying the logs would have made of it."""

from collections.abc import Sequence
from itertools import repeat
from operator import attrgetter

import numpy as np
from numpy.typing import ArrayLike

from uvr_core.cells import cells_at
from uvr_core.clock import Clock
from uvr_core.data.histories import HistoryLag
from uvr_core.sequences.batch import MAX_CLICKS, MAX_PURCHASES, SessionBatch
from uvr_core.sequences.events import Clicks, Context, Purchases
from uvr_core.serving.live import Event, unlogged
from uvr_core.serving.messages import RankRequest, instant_of
from uvr_core.serving.snapshot import CLICK, PURCHASE, Snapshot, as_columns
from uvr_core.serving.store import View, now
from uvr_core.terms import DOMAINS


class StoreNumbers:
    """Catalogue rows, and numbers past the last row for the stores of one request that the catalogue lacks."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._unlisted: dict[str, int] = {}

    def of(self, store_ids: Sequence[str]) -> np.ndarray:
        rows, unlisted = self._snapshot.row_of, self._unlisted
        numbers = np.fromiter(map(rows.get, store_ids, repeat(-1)), np.int32, len(store_ids))
        for position in np.flatnonzero(numbers < 0).tolist():
            numbers[position] = unlisted.setdefault(store_ids[position], len(rows) + len(unlisted))
        return numbers

    def ids(self, numbers: np.ndarray) -> list[str]:
        listed = self._snapshot.store_ids
        store_ids = listed + list(self._unlisted) if self._unlisted else listed
        return [store_ids[number] for number in numbers.tolist()]


def session_batch(
    request: RankRequest, view: View, numbers: StoreNumbers, lag: HistoryLag, slate_features: Sequence[str]
) -> SessionBatch:
    snapshot, clock = view.snapshot, view.snapshot.head.clock
    instant = instant_of(request.time, clock.timezone) if request.time else now()
    context = context_at(clock, [instant], [request.lat], [request.lon])
    domain = np.array([DOMAINS.index(request.domain)], dtype=np.int8)

    columns = {}
    if request.candidates is None:
        store, _ = snapshot.market.catalogue.deliverable(context, domain)
    else:
        store = numbers.of(request.store_ids)
        for name in slate_features:
            given = [None if isinstance(candidate, str) else candidate.get(name) for candidate in request.candidates]
            columns[name] = np.array(given, dtype=np.float64)
    if request.tag is not None:
        kept = np.isin(store, snapshot.tagged.get(request.tag, ()))
        store, columns = store[kept], {name: values[kept] for name, values in columns.items()}

    horizon = instant if lag == "live" else clock.midnight(clock.day_of(instant))
    purchases, clicks = _past(view, numbers)
    purchases = purchases[: purchases["time"].searchsorted(horizon)][-MAX_PURCHASES:]
    clicks = clicks[: clicks["time"].searchsorted(horizon)][-MAX_CLICKS:]
    return SessionBatch(
        context=context,
        domain=domain,
        purchases=as_columns(purchases, Purchases),
        purchase_offsets=np.array([0, len(purchases)]),
        clicks=as_columns(clicks, Clicks),
        click_offsets=np.array([0, len(clicks)]),
        store=store,
        slate_offsets=np.array([0, len(store)]),
        slate_columns=columns,
    )


def _past(view: View, numbers: StoreNumbers) -> tuple[np.ndarray, np.ndarray]:
    """The snapshot's history with the live events that it lacks, each kind in the order of the logs."""
    history = view.history
    purchases, clicks = history.purchases, history.clicks
    bought, clicked = unlogged(view.events, history, view.snapshot)
    if bought:
        purchases = _joined(purchases, _purchase_records(bought, view.snapshot.head.clock, numbers))
        if _is_late(bought[0], history.purchases):
            purchases = _sorted(purchases, history.order_ids + [event.id for event in bought])
    if clicked:
        clicks = _joined(clicks, _records(sorted(clicked, key=attrgetter("time", "store_id")), CLICK, numbers))
        if _is_late(clicked[0], history.clicks):
            clicks = _sorted(clicks, numbers.ids(clicks["store"]))
    return purchases, clicks


def _joined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """np.concatenate would copy records a field at a time."""
    return np.frombuffer(b"".join([first.data, second.data]), first.dtype)


def _is_late(event: Event, logged: np.ndarray) -> bool:
    return len(logged) > 0 and event.time <= logged["time"][-1]


def _sorted(records: np.ndarray, tie_breaker: list[str]) -> np.ndarray:
    keys = list(zip(records["time"].tolist(), tie_breaker, strict=True))
    return records.take(sorted(range(len(keys)), key=keys.__getitem__))


def _records(events: list[Event], dtype: np.dtype, numbers: StoreNumbers) -> np.ndarray:
    records = np.empty(len(events), dtype)
    records["time"] = [event.time for event in events]
    records["store"] = numbers.of([event.store_id for event in events])
    return records


def _purchase_records(events: list[Event], clock: Clock, numbers: StoreNumbers) -> np.ndarray:
    records = _records(events, PURCHASE, numbers)
    lat, lon, records["basket_value"] = np.array([(e.lat, e.lon, e.basket_value) for e in events], dtype=np.float64).T
    for name, values in vars(context_at(clock, records["time"], lat, lon)).items():
        records[name] = values
    return records


def context_at(clock: Clock, time: ArrayLike, lat: ArrayLike, lon: ArrayLike) -> Context:
    time, lat, lon = np.asarray(time), np.asarray(lat), np.asarray(lon)
    calendar = clock.calendar(time)
    return Context(time, calendar.week, calendar.minute_of_week, lat, lon, cells_at(lat, lon))
