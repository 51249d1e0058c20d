"""Dropping what no checkpoint needs, and erasing forgotten users. Each step is a short transaction."""

import sqlite3
import threading
import time
from array import array
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from streampref.core.errors import StateError
from streampref.core.types import Id
from streampref.events import Event, Forget, Merge
from streampref.journal import database
from streampref.journal.database import ERASED, STRIDE, events_in, named_in, transaction, user_hashes

KEY_SECONDS = 24 * 3600
"""How long an idempotency key is kept."""
_IDS_AT_ONCE = STRIDE * 20_000
_PAUSE_SECONDS = 0.002
"""Between transactions, so that the thread that appends gets its turn."""

_tidying = threading.Lock()


def tidy(folder: Path, keep_from: int, erased_to: int, users: Collection[Id] = ()) -> None:
    """Drop the events before `keep_from`, and erase those of `users` and of all forgotten before `erased_to`.

    No kept checkpoint may be before the one offset, or hold a user who was forgotten before the other. It
    can run beside the writer, and be repeated after a crash.
    """
    with _tidying, database.opened(folder, write=True) as db:
        if db is None:
            return
        db.execute("PRAGMA synchronous = NORMAL")  # nothing here is acknowledged
        _drop(db, keep_from)
        # Oldest first, so that after a crash the forget and the merges are still there to find the rest by.
        for id_, places in sorted(erasures(db, range(erased_to), users).items()):
            with transaction(db):
                blank(db, id_, places)
            time.sleep(_PAUSE_SECONDS)
        db.execute("DELETE FROM forgets WHERE id < ?", [STRIDE * erased_to])
        query = "SELECT id FROM keys WHERE time > ? ORDER BY id LIMIT 1"
        (fresh,) = db.execute(query, [time.time() - KEY_SECONDS]).fetchone() or [STRIDE * erased_to]
        _delete_before(db, "keys", fresh)
        if db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
            raise StateError(
                f"another program is reading {folder / database.FILE}, so its log is not emptied"
            )


def _drop(db: sqlite3.Connection, keep_from: int) -> None:
    if 0 < (end := database.span_of(db).stop) <= keep_from:
        database.add_spacers(db, end)
    query = "SELECT first FROM requests WHERE id <= ? AND NOT count ORDER BY id DESC LIMIT 1"
    if spacer := db.execute(query, [STRIDE * keep_from]).fetchone():
        _delete_before(db, "requests", STRIDE * spacer[0])


def _delete_before(db: sqlite3.Connection, table: str, end: int) -> None:
    while (first := db.execute(f"SELECT min(id) FROM {table}").fetchone()[0]) is not None and first < end:
        db.execute(f"DELETE FROM {table} WHERE id < ?", [min(end, first + _IDS_AT_ONCE)])
        time.sleep(_PAUSE_SECONDS)


def erasures(db: sqlite3.Connection, offsets: range, users: Collection[Id] = ()) -> dict[int, list[int]]:
    """By request, the places of the events that go with `users` and with the forgets among these offsets.

    It reads backwards, keeping the ids whose earlier events belong to someone forgotten.
    """
    query = "SELECT id FROM forgets WHERE id >= ? AND id < ?"
    forgets = {id_ for (id_,) in db.execute(query, [STRIDE * offsets.start, STRIDE * offsets.stop])}
    gone, found = set(map(str, users)), dict[int, list[int]]()
    hashes = set(user_hashes(gone))
    end = STRIDE * database.span_of(db).stop if users else max(forgets, default=-1) + 1
    for id_, named in _backwards(db, STRIDE * offsets.start, end):
        if id_ in forgets or not hashes.isdisjoint(array("I", named)):
            (body,) = db.execute("SELECT body FROM requests WHERE id = ?", [id_]).fetchone()
            for place, event in reversed(events_in(body).items()):
                # A later forget stays, since a checkpoint may still hold its user.
                if (id_ in forgets or type(event) is not Forget) and _goes(event, gone, hashes):
                    found.setdefault(id_, []).append(place)
    return found


def _backwards(db: sqlite3.Connection, least: int, end: int) -> Iterator[tuple[int, bytes]]:
    query = "SELECT id, users FROM requests WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT 100"
    while rows := db.execute(query, [least, end]).fetchall():
        yield from rows
        end = rows[-1][0]


def _goes(event: Event, gone: set[str], hashes: set[int]) -> bool:
    """Whether the event is erased. Updates the ids, and their hashes, for the events before it."""
    user = getattr(event, "user", None)
    goes = isinstance(event, Forget) or (user is not None and str(user) in gone)
    if isinstance(event, Forget | Merge):
        earlier = str(event.old if isinstance(event, Merge) else user)
        if goes:
            gone.add(earlier)
            hashes.update(user_hashes([earlier]))
        else:  # what this id did before now belongs to a user who stays
            gone.discard(earlier)
    return goes


def blank(db: sqlite3.Connection, id_: int, places: Iterable[int]) -> None:
    """Erase some events of a request. The row keeps its length, and so its place."""
    named, body = db.execute("SELECT users, body FROM requests WHERE id = ?", [id_]).fetchone()
    texts = database.texts_in(body)
    for place in places:
        texts[place] = ERASED
    left = b"[%b]" % b",".join(texts)
    users = array("I", named_in(events_in(left).values())).tobytes()
    row = [users.ljust(len(named), b"\0"), left.ljust(len(body)), id_]
    db.execute("UPDATE requests SET users = ?, body = ? WHERE id = ?", row)
    db.execute("UPDATE keys SET digest = NULL WHERE id = ?", [id_])
