"""Live events: what a user did since the snapshot, or what the snapshot missed.

They are kept beside the snapshot, and a read counts those that it lacks. So nothing depends on when, how often or in
what order an event arrives, and publishing never has to move one.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal, NamedTuple

import orjson

from uvr_core.clock import MINUTE, SECOND
from uvr_core.sequences.batch import MAX_CLICKS, MAX_PURCHASES
from uvr_core.serving.snapshot import FORMAT_VERSION, History, Snapshot, require_readable

ROUNDING = SECOND  # logs may drop the fractions of a second that an event has
CLOCK_SKEW = 5 * MINUTE
SESSION_LENGTH = 30 * MINUTE
DAYS_KEPT_UNLOGGED = 30

# What extraction makes up for an order that the logs give no id.
_MADE_UP_ID = re.compile(r"[0-9a-f]{20}")


class Event(NamedTuple):
    time: int
    id: str
    kind: Literal["purchase", "click"]
    store_id: str
    lat: float | None = None
    lon: float | None = None
    basket_value: float | None = None
    at_session_start: bool = False  # whether a click is stamped as the logs will stamp it
    missed_on: int | None = None  # the ordinal of the first as_of whose snapshot should have had it


def pack_events(events: Sequence[Event]) -> bytes | None:
    return orjson.dumps([FORMAT_VERSION, [tuple(event) for event in events]]) if events else None


def unpack_events(packed: bytes | None) -> list[Event]:
    if packed is None:
        return []
    format_version, events = orjson.loads(packed)
    require_readable(format_version)
    return [Event(*event) for event in events]


def with_new(events: Sequence[Event], arrivals: Iterable[Event]) -> list[Event]:
    """Both together, oldest first, cut to what a model reads. Of two events with one id, the first stands."""
    by_id: dict[tuple[str, str], Event] = {}
    for event in (*events, *arrivals):
        by_id.setdefault((event.kind, event.id), event)
    purchases = sorted(event for event in by_id.values() if event.kind == "purchase")
    clicks = {(event.time, event.store_id): event for event in reversed(by_id.values()) if event.kind == "click"}
    return sorted(purchases[-MAX_PURCHASES:] + [clicks[stamp] for stamp in sorted(clicks)[-MAX_CLICKS:]])


def unlogged(events: Sequence[Event], history: History, snapshot: Snapshot) -> tuple[list[Event], list[Event]]:
    """The purchases and the clicks among `events` that `history` lacks. All are oldest first."""
    purchases = [event for event in events if event.kind == "purchase"]
    clicks = [event for event in events if event.kind == "click"]
    return (
        purchases and _unlogged_purchases(purchases, history, snapshot),
        clicks and _unlogged_clicks(clicks, history, snapshot),
    )


def still_needed(events: Sequence[Event], history: History, snapshot: Snapshot) -> list[Event]:
    """What outlives the publishing of `snapshot`: the events that it lacks, unless the logs have long disowned them."""
    as_of: date = snapshot.head.as_of
    cut, today = snapshot.head.clock.midnight(as_of), as_of.toordinal()
    purchases, clicks = unlogged(events, history, snapshot)
    return [
        event._replace(missed_on=event.missed_on or today) if event.time < cut else event
        for event in sorted(purchases + clicks)
        if today - (event.missed_on or today) < DAYS_KEPT_UNLOGGED
    ]


def _unlogged_purchases(events: list[Event], history: History, snapshot: Snapshot) -> list[Event]:
    order_ids, times, stores = history.order_ids, history.purchases["time"], history.purchases["store"]
    logged = set(order_ids)

    def logged_without_id(event: Event) -> bool:
        if not len(times) or event.time > times[-1] + CLOCK_SKEW:
            return False
        nearby = range(*times.searchsorted([event.time - CLOCK_SKEW, event.time + CLOCK_SKEW]))
        row = snapshot.row_of.get(event.store_id)
        return any(stores[i] == row and _MADE_UP_ID.fullmatch(order_ids[i]) for i in nearby)

    return [event for event in events if event.id not in logged and not logged_without_id(event)]


def _unlogged_clicks(events: list[Event], history: History, snapshot: Snapshot) -> list[Event]:
    """Logs hold a click once a store and session, without an id, and stamp it with the session's start."""
    stamps = defaultdict(list)
    first = history.clicks["time"].searchsorted(events[0].time - SESSION_LENGTH)
    for time, store in history.clicks[first:].tolist():
        stamps[snapshot.store_ids[store]].append(time)
    kept = []
    for event in events:
        reach = ROUNDING if event.at_session_start else SESSION_LENGTH
        if not any(event.time - reach < stamp < event.time + ROUNDING for stamp in stamps[event.store_id]):
            stamps[event.store_id].append(event.time)
            kept.append(event)
    return kept
