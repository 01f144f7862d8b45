"""A live request as the batch that replaying the logs would have made of it."""

from collections.abc import Sequence
from itertools import repeat

import numpy as np

from uvr_core.cells import cell_at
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

    def of_one(self, store_id: str) -> int:
        rows, unlisted = self._snapshot.row_of, self._unlisted
        return rows[store_id] if store_id in rows else unlisted.setdefault(store_id, len(rows) + len(unlisted))

    def of(self, store_ids: Sequence[str]) -> np.ndarray:
        numbers = np.fromiter(map(self._snapshot.row_of.get, store_ids, repeat(-1)), np.int32, len(store_ids))
        for position in (numbers < 0).nonzero()[0].tolist():
            numbers[position] = self.of_one(store_ids[position])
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
    context = context_at(clock, instant, request.lat, request.lon)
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
        clicks = _joined(clicks, _click_records(clicked, numbers))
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


def _click_records(events: list[Event], numbers: StoreNumbers) -> np.ndarray:
    stamps = sorted((event.time, event.store_id) for event in events)
    return np.array([(time, numbers.of_one(store_id)) for time, store_id in stamps], CLICK)


def _purchase_records(events: list[Event], clock: Clock, numbers: StoreNumbers) -> np.ndarray:
    rows = []
    for event in events:
        assert event.lat is not None and event.lon is not None
        time, *context = _context_fields(clock, event.time, event.lat, event.lon)
        rows.append((time, numbers.of_one(event.store_id), *context, event.basket_value))
    return np.array(rows, PURCHASE)


def context_at(clock: Clock, time: int, lat: float, lon: float) -> Context:
    return Context(*(np.array([value]) for value in _context_fields(clock, time, lat, lon)))


def _context_fields(clock: Clock, time: int, lat: float, lon: float) -> tuple[int, int, int, float, float, int]:
    _, week, minute_of_week = clock.calendar_at(time)
    return time, week, minute_of_week, lat, lon, cell_at(lat, lon)
