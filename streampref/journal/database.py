"""The journal's tables, and reading them.

A row of `requests` holds one request's events as they were sent, in a JSON array. An erased event is null.

When SQLite rebalances its pages it may leave stale copies of rows in them, even with `secure_delete`. So no
row that is still needed ever moves: rows are appended, overwritten at the same length, and deleted only up
to a checkpoint's *spacers*, blank rows of a page each, which take part in the rebalancing in their stead.
"""

import sqlite3
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec

from streampref.core.errors import StateError
from streampref.core.types import Id
from streampref.events import Event, Merge
from streampref.events.codec import parse_each

FILE = "journal.sqlite"
VERSION = 1
SPACERS = 3
STRIDE = SPACERS + 1
"""Ids for each offset: its spacers, and then `request_id`."""
SCHEMA = f"""
PRAGMA page_size = 4096;
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE requests (id INTEGER PRIMARY KEY, first, count, time, users, body);
CREATE TABLE forgets (id INTEGER PRIMARY KEY);  -- the requests that still hold a forget
CREATE TABLE keys (id INTEGER PRIMARY KEY, key UNIQUE, digest, first, count, time);
PRAGMA user_version = {VERSION};
COMMIT;
"""
ERASED = b"null"
_BUSY_SECONDS = 30.0

_raw_array = msgspec.json.Decoder(list[msgspec.Raw]).decode


def request_id(first: int) -> int:
    """Of the row whose events begin at that offset."""
    return STRIDE * first + SPACERS


def texts_in(body: bytes) -> list[bytes]:
    """The JSON of each element of an array."""
    return list(map(bytes, _raw_array(body)))


def events_in(body: bytes) -> dict[int, Event]:
    """Those that are not erased, by their place in the request."""
    texts = {place: text for place, text in enumerate(texts_in(body)) if text != ERASED}
    events: list[Any] = parse_each(list(texts.values()))
    return dict(zip(texts, events, strict=True))


def user_hashes(users: Iterable[Id]) -> Iterator[int]:
    return (zlib.crc32(str(user).encode("utf-8", "surrogatepass")) for user in users)


def named_in(events: Collection[Event]) -> set[int]:
    """The column `users`, which spares an erasure from reading every event."""
    users: set[Any] = set(map(getattr, events, repeat("user"), repeat(None)))
    if Merge in map(type, events):
        users.update(event.old for event in events if type(event) is Merge)
    return set(user_hashes(users - {None}))


@contextmanager
def explained(folder: Path, action: str) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        damaged = type(error) is sqlite3.DatabaseError
        remedy = (
            "Restore it from a backup, or move it away to go on without the events since the last checkpoint."
            if damaged
            else "Make sure that the folder is writable and has room."
        )
        raise StateError(f"cannot {action} the journal {folder / FILE}: {error}. {remedy}") from error


def connect(folder: Path, options: str = "mode=rwc") -> sqlite3.Connection:
    address = f"{(folder / FILE).absolute().as_uri()}?{options}"
    db = sqlite3.connect(address, _BUSY_SECONDS, isolation_level=None, check_same_thread=False, uri=True)
    try:
        db.executescript("PRAGMA secure_delete = ON; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
        if version_of(db) > VERSION:
            raise StateError(
                f"{folder / FILE} has a newer format than this release reads. Upgrade streampref."
            )
    except BaseException:
        db.close()
        raise
    return db


def version_of(db: sqlite3.Connection) -> int:
    """0 until it has its tables."""
    return db.execute("PRAGMA user_version").fetchone()[0]


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def opened(folder: Path, write: bool = False) -> Iterator[sqlite3.Connection | None]:
    """The journal, or None if there is none."""
    if not (folder / FILE).exists():
        yield None
        return
    with explained(folder, "write" if write else "read"):
        try:
            db = connect(folder, "mode=rw" if write else "mode=ro")
        except sqlite3.OperationalError:
            if write or (folder / f"{FILE}-wal").exists():
                raise
            db = connect(folder, "immutable=1")  # at rest in a folder where SQLite cannot make its files
        with closing(db):
            yield db if version_of(db) else None


def span_of(db: sqlite3.Connection) -> range:
    first = db.execute("SELECT first FROM requests ORDER BY id LIMIT 1").fetchone()
    end = db.execute("SELECT first + count FROM requests ORDER BY id DESC LIMIT 1").fetchone()
    return range(first[0], end[0]) if first and end else range(0)


def span(folder: Path) -> range:
    """The offsets that are kept."""
    with opened(folder) as db:
        return span_of(db) if db else range(0)


def offset_at(folder: Path, unix_seconds: float) -> int:
    """The first offset that came at or after a time, or else the end."""
    with opened(folder) as db:
        query = "SELECT first FROM requests WHERE time >= ? ORDER BY id LIMIT 1"
        found = db and db.execute(query, [unix_seconds]).fetchone()
    return found[0] if found else span(folder).stop


def add_spacers(db: sqlite3.Connection, offset: int) -> None:
    rows = [(STRIDE * offset + number, offset) for number in range(SPACERS)]
    with transaction(db):
        db.executemany("INSERT OR IGNORE INTO requests VALUES (?, ?, 0, NULL, x'', zeroblob(4000))", rows)
