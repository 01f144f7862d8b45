"""The online store: snapshots, live events and deletions, over either backend.

    heads                            country -> the Head of its current snapshot
    <country>:snapshot:<edition>     "head" -> Head, "market" -> Snapshot, user key -> History
    <country>:live                   user key -> live events
    <country>:deleted                user key -> the instant up to which the user's past is erased

A snapshot is written under its own edition, and becomes current by one compare-and-set of its head.
"""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple, Self, TypeVar

from uvr_core.home import home, refuse_in_pod
from uvr_core.serving.backend import Address, Backend, Change, OnlineStoreError
from uvr_core.serving.live import Event, pack_events, still_needed, unpack_events, with_new
from uvr_core.serving.redis_backend import RedisBackend
from uvr_core.serving.snapshot import Head, History, Snapshot, user_key
from uvr_core.serving.sqlite_backend import SqliteBackend

DEADLINE_S = 0.1
PAUSE_S = 1.0  # after a failed read, requests do without the store for this long, rather than each wait for it
_USERS_AT_ONCE = 200
_ATTEMPTS = 100

T = TypeVar("T")


class NoSnapshotError(OnlineStoreError):
    def __init__(self, country: str) -> None:
        super().__init__(f"the online store has no snapshot of {country}: a retrain publishes one")


class View(NamedTuple):
    """What is known of one user at one moment."""

    snapshot: Snapshot
    history: History = History()
    events: Sequence[Event] = ()
    degraded: bool = False  # the store failed, so this is the last snapshot that was seen and nothing of the user


class _Stored(NamedTuple):
    """A user's three entries, as they are stored."""

    history: bytes | None
    events: bytes | None
    deleted: bytes | None

    def opened(self) -> tuple[History, list[Event]]:
        history = History.from_bytes(self.history)
        return history.after(int(self.deleted)) if self.deleted else history, unpack_events(self.events)


class OnlineStore:
    """Threads may share one. It holds each country's snapshot in memory, and reloads it when the head moves."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._loading = threading.Lock()
        self._paused_until = 0.0
        self.held: dict[str, Snapshot] = {}

    @classmethod
    def open(cls, deadline_s: float = DEADLINE_S) -> Self:
        """The Redis that UVR_ONLINE_STORE names, or else the file under UVR_HOME."""
        if url := os.environ.get("UVR_ONLINE_STORE"):
            return cls(RedisBackend(url, deadline_s))
        refuse_in_pod("the online store", "UVR_ONLINE_STORE")
        return cls(SqliteBackend(home() / "online.db", deadline_s))

    # Reading

    def heads(self) -> dict[str, Head]:
        """By country, the head of its current snapshot."""
        return {country: Head.from_bytes(head) for country, head in self._backend.scan("heads")}

    def head(self, country: str, *, urgent: bool = False) -> Head:
        (packed,) = self._backend.read([("heads", country)], urgent=urgent)
        if packed is None:
            raise NoSnapshotError(country)
        return Head.from_bytes(packed)

    def snapshot(self, country: str, *, urgent: bool = False) -> Snapshot:
        for _ in range(_ATTEMPTS):
            head = self.head(country, urgent=urgent)
            with self._loading:
                if country in self.held and self.held[country].head == head:
                    return self.held[country]
                (packed,) = self._backend.read([(_space(head), "market")])
                if packed is not None:
                    self.held[country] = Snapshot.from_bytes(packed)
                    return self.held[country]
            if self.head(country) == head:
                break
        raise NoSnapshotError(country)

    def view(self, country: str, user_id: str | None) -> View:
        """Raises OnlineStoreError only when the store fails before any snapshot of the country was seen."""
        failure = OnlineStoreError("the online store failed a moment ago")
        if time.monotonic() >= self._paused_until:
            try:
                return self._view(country, user_key(user_id or ""))
            except NoSnapshotError as error:
                failure = error
            except OnlineStoreError as error:
                failure, self._paused_until = error, time.monotonic() + PAUSE_S
        if country not in self.held:
            raise failure
        return View(self.held[country], degraded=True)

    def _view(self, country: str, key: str) -> View:
        snapshot = self.held.get(country) or self.snapshot(country, urgent=True)
        while True:
            head = snapshot.head
            addresses = [("heads", country), (_space(head), "head"), *_addresses(head, key)]
            current, own, *entries = self._backend.read(addresses, urgent=True)
            if own is not None and current == own:
                return View(snapshot, *_Stored(*entries).opened())
            snapshot = self.snapshot(country, urgent=True)
            if snapshot.head == head:  # the database lost it
                raise NoSnapshotError(country)

    # Writing

    def add(self, country: str, events: Mapping[str, Sequence[Event]]) -> None:
        """Stores events, given by user id. Those of anonymous users, and from before a deletion, are dropped."""
        anonymous = self.head(country).anonymous_user_ids
        arrivals = {user_key(user): own for user, own in events.items() if user.lower() not in anonymous}

        def added(key: str, stored: _Stored) -> _Stored:
            wanted = (event for event in arrivals[key] if event.time > int(stored.deleted or 0))
            return stored._replace(events=pack_events(with_new(unpack_events(stored.events), wanted)))

        self._update(country, arrivals, added)

    def delete_user(self, country: str, user_id: str) -> None:
        """Erases all that the user has done so far, here and in every later snapshot."""

        def erased(_: str, stored: _Stored) -> _Stored:
            # An event may be stamped a little ahead of this machine's clock.
            until = max(now(), int(stored.deleted or 0), *(event.time for event in unpack_events(stored.events)))
            return _Stored(None, None, str(until).encode())

        self._update(country, [user_key(user_id)], erased)

    def publish(self, snapshot: Snapshot, histories: Iterable[tuple[str, History]]) -> bool:
        """Makes `snapshot` current, with the histories of its users by key. False if a newer one is there."""
        head, country = snapshot.head, snapshot.head.country
        try:
            earlier = self.snapshot(country)
        except NoSnapshotError:
            pass
        else:
            if earlier.head.edition >= head.edition:
                return False
            snapshot = snapshot.with_columns_of(earlier)

        deleted = dict(self._backend.scan(f"{country}:deleted"))
        self._write(snapshot, histories, deleted)
        won = self._make_current(head)
        current = _space(self.head(country))
        # A later edition may be in the making. An earlier one can never become current again.
        for space in self._backend.spaces(f"{country}:snapshot:"):
            if space < current:
                self._backend.drop(space)
        if won:
            self._tidy(snapshot, deleted)
        return won

    def _write(self, snapshot: Snapshot, histories: Iterable[tuple[str, History]], deleted: dict[str, bytes]) -> None:
        space = _space(snapshot.head)
        self._backend.commit(
            [Change({(space, "head"): snapshot.head.to_bytes(), (space, "market"): snapshot.to_bytes()})]
        )
        for users in _batches(histories):
            kept = ((key, past.after(int(deleted[key])) if key in deleted else past) for key, past in users)
            self._backend.commit([Change({(space, key): past.to_bytes() for key, past in kept})])

    def _make_current(self, head: Head) -> bool:
        pointer, own, packed = ("heads", head.country), (_space(head), "head"), head.to_bytes()
        while True:
            current, written = self._backend.read([pointer, own])
            if current and Head.from_bytes(current).edition >= head.edition:
                return False
            if written is None:
                raise OnlineStoreError(f"the online store lost the snapshot of {head.country} as it was written")
            if self._backend.commit([Change({pointer: packed}, {pointer: current, own: packed})])[0]:
                return True

    def _tidy(self, snapshot: Snapshot, deleted: dict[str, bytes]) -> None:
        """Frees what reads already pass over: events that the snapshot has, and users deleted as it was written."""
        head = snapshot.head

        def tidied(_: str, stored: _Stored) -> _Stored:
            history, events = stored.opened()
            return _Stored(history.to_bytes(), pack_events(still_needed(events, history, snapshot)), stored.deleted)

        since = (key for key, until in self._backend.scan(f"{head.country}:deleted") if deleted.get(key) != until)
        self._update(head.country, since, tidied, only_under=head)
        self._update(head.country, (key for key, _ in self._backend.scan(f"{head.country}:live")), tidied, head)

    def _update(
        self,
        country: str,
        keys: Iterable[str],
        edit: Callable[[str, _Stored], _Stored],
        only_under: Head | None = None,
    ) -> None:
        """Edits each user's entries atomically, starting over for those that another writer touched meanwhile."""
        for pending in _batches(keys):
            for _ in range(_ATTEMPTS):
                head = self.head(country)
                if only_under and head != only_under:
                    return
                if not (pending := self._try_update(head, pending, edit)):
                    break
            else:
                raise OnlineStoreError("too many writers are changing one user at once: try again")

    def _try_update(self, head: Head, keys: list[str], edit: Callable[[str, _Stored], _Stored]) -> list[str]:
        pointer = ("heads", head.country)
        current, *entries = self._backend.read([pointer, *(at for key in keys for at in _addresses(head, key))])
        if current is None or Head.from_bytes(current) != head:
            return keys
        changes = []
        for number, key in enumerate(keys):
            addresses, stored = _addresses(head, key), _Stored(*entries[3 * number : 3 * number + 3])
            before, after = (dict(zip(addresses, values, strict=True)) for values in (stored, edit(key, stored)))
            changed = {address: value for address, value in after.items() if value != before[address]}
            changes.append(Change(changed, {pointer: current, **before}))
        return [key for key, made in zip(keys, self._backend.commit(changes), strict=True) if not made]


def now() -> int:
    return time.time_ns() // 1000


def _space(head: Head) -> str:
    return f"{head.country}:snapshot:{head.edition}"


def _addresses(head: Head, key: str) -> list[Address]:
    """In the order of `_Stored`."""
    return [(_space(head), key), (f"{head.country}:live", key), (f"{head.country}:deleted", key)]


def _batches(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _USERS_AT_ONCE)):
        yield batch
