"""Adding to the journal, which one process at a time may do."""

import sqlite3
import time
from array import array
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streampref.core.errors import StateError
from streampref.journal import database
from streampref.journal.database import STRIDE, explained, request_id, transaction
from streampref.journal.tidying import KEY_SECONDS, blank

OWNER = "serve --learn"
_LOCK = "journal.lock"
_LOCK_SECONDS = 0.5
"""Another process may be just looking whether the lock is free."""


class Receipt(NamedTuple):
    """Where a request's events are."""

    offset: int
    events: int


@dataclass(frozen=True)
class Entry:
    """A request whose events are sound."""

    body: bytes
    events: int
    users: set[int]
    """As `named_in` gives them."""
    forgets: bool
    key: bytes | None
    digest: bytes | None


class Journal:
    """Open for writing. While it is, no other process can claim the shard."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._time = folder, 0.0
        folder.mkdir(parents=True, exist_ok=True)
        with explained(folder, "write"), ExitStack() as stack:
            stack.enter_context(closing(_lock(folder)))
            self._db = stack.enter_context(closing(database.connect(folder)))
            if not database.version_of(self._db):
                self._db.executescript(database.SCHEMA)
            self.close = stack.pop_all().close

    def find(self, key: bytes) -> tuple[Receipt, bytes | None] | None:
        """What was answered under this key, and the digest of the body unless that has been erased."""
        query = "SELECT first, count, digest FROM keys WHERE key = ? AND time > ?"
        with explained(self._folder, "read"):
            found = self._db.execute(query, [key, time.time() - KEY_SECONDS]).fetchone()
        return found and (Receipt(*found[:2]), found[2])

    def append(self, offset: int, entries: Sequence[Entry]) -> None:
        """When this returns they are all on the disk, and if it raises none is."""
        db, self._time = self._db, max(self._time, time.time())
        with explained(self._folder, "write"), transaction(db):
            for entry in entries:
                id_, place = request_id(offset), (offset, entry.events, self._time)
                users = array("I", entry.users).tobytes()
                db.execute("INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?)", [id_, *place, users, entry.body])
                if entry.forgets:
                    db.execute("INSERT INTO forgets VALUES (?)", [id_])
                if entry.key:
                    db.execute(
                        "REPLACE INTO keys VALUES (?, ?, ?, ?, ?, ?)", [id_, entry.key, entry.digest, *place]
                    )
                offset += entry.events

    def withdraw(self, offset: int) -> None:
        """Erase the requests from this offset on, which have not been acknowledged."""
        db, least = self._db, STRIDE * offset
        with explained(self._folder, "write"), transaction(db):
            query = "SELECT id, count FROM requests WHERE id >= ? AND count"
            for id_, count in db.execute(query, [least]).fetchall():
                blank(db, id_, range(count))
            db.execute("DELETE FROM keys WHERE id >= ?", [least])

    def mark(self, offset: int) -> None:
        """A checkpoint is about to be written at the journal's end, or beyond it if the end was lost."""
        with explained(self._folder, "write"):
            database.add_spacers(self._db, offset)


def require_free(folder: Path, owner: str = "") -> None:
    """Raise `StateError` while the journal is open for writing, unless `owner` is the one who does that."""
    if owner != OWNER and (folder / _LOCK).exists():
        with explained(folder, "lock"):
            _lock(folder).close()


def _lock(folder: Path) -> sqlite3.Connection:
    """SQLite's lock works on every system, and ends with the process however that ends."""
    lock = sqlite3.connect(folder / _LOCK, _LOCK_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error as error:
        lock.close()
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise StateError(
            f"`streampref {OWNER}` is running on {folder.parent}, and only one process can write a state. "
            "Send the events to its POST /events, stop it first, or give another state folder."
        ) from None
    return lock
