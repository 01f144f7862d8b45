"""The embedded backend: one SQLite file, which processes on one machine may share."""

import os
import sqlite3
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from uvr_core.serving.backend import Address, Change, OnlineStoreError

_PAGE = 1000  # rows a transaction, so that no scan or drop keeps other writers waiting
_WRITE_TIMEOUT_S = 30


class SqliteBackend:
    def __init__(self, path: Path, deadline_s: float) -> None:
        self._path = path
        self._deadline_s = deadline_s
        self._of_thread = threading.local()

    def read(self, addresses: Sequence[Address], *, urgent: bool = False) -> list[bytes | None]:
        with self._transaction(urgent=urgent) as db:
            return [_value(db, address) for address in addresses]

    def commit(self, changes: Sequence[Change]) -> list[bool]:
        with self._transaction("IMMEDIATE") as db:
            return [_apply(db, change) for change in changes]

    def scan(self, space: str) -> Iterator[tuple[str, bytes]]:
        query = "SELECT key, value FROM entries WHERE space = ? AND key > ? ORDER BY key LIMIT ?"
        last = ""
        while True:
            with self._transaction() as db:
                page = db.execute(query, (space, last, _PAGE)).fetchall()
            if not page:
                return
            yield from page
            last = page[-1][0]

    def spaces(self, prefix: str) -> list[str]:
        found: list[str] = []
        with self._transaction() as db:
            # One seek a space, where DISTINCT would walk every key.
            query = "SELECT min(space) FROM entries WHERE space > ?"
            while (space := db.execute(query, found[-1:] or [prefix]).fetchone()[0]) and space.startswith(prefix):
                found.append(space)
        return found

    def drop(self, space: str) -> None:
        query = "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries WHERE space = ? LIMIT ?)"
        while True:
            with self._transaction("IMMEDIATE") as db:
                if not db.execute(query, (space, _PAGE)).rowcount:
                    return

    @contextmanager
    def _transaction(self, mode: str = "DEFERRED", *, urgent: bool = False) -> Iterator[sqlite3.Connection]:
        connections, name = vars(self._of_thread), "urgent" if urgent else "patient"
        try:
            if name not in connections:
                connections[name] = self._connect(self._deadline_s if urgent else _WRITE_TIMEOUT_S)
            with connections[name] as db:
                db.execute(f"BEGIN {mode}")
                yield db
        except (sqlite3.Error, OSError) as error:
            connections.pop(name, None)
            raise OnlineStoreError(f"the online store {self._path} failed: {error}") from None

    def _connect(self, timeout_s: float) -> sqlite3.Connection:
        if not self._path.exists():
            self._create()
        db = sqlite3.connect(self._path, timeout=timeout_s, isolation_level=None)
        db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        return db

    def _create(self) -> None:
        """The file appears ready for use, however many processes race, and only its owner can read it."""
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self._path.parent) as draft:
            with closing(sqlite3.connect(draft.name)) as db:
                db.executescript(
                    "CREATE TABLE entries (space TEXT, key TEXT, value BLOB NOT NULL, PRIMARY KEY (space, key));"
                    "PRAGMA journal_mode = WAL"
                )
            with suppress(FileExistsError):
                os.link(draft.name, self._path)


def _value(db: sqlite3.Connection, address: Address) -> bytes | None:
    row = db.execute("SELECT value FROM entries WHERE space = ? AND key = ?", address).fetchone()
    return row[0] if row else None


def _apply(db: sqlite3.Connection, change: Change) -> bool:
    if any(_value(db, address) != value for address, value in change.expected.items()):
        return False
    for address, value in change.values.items():
        if value is None:
            db.execute("DELETE FROM entries WHERE space = ? AND key = ?", address)
        else:
            db.execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", (*address, value))
    return True
