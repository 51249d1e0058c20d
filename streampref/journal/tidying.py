"""Dropping what no checkpoint needs, and erasing forgotten users. Each step is a short transaction."""

import sqlite3
import threading
import time
from array import array
from collections.abc import Collection, Iterable, Iterator, Sequence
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


def tidy(
    folder: Path, keep_from: int, erased_to: int, users: Collection[Id] = (), skip: Sequence[range] = ()
) -> None:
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
        for id_, places in sorted(erasures(db, range(erased_to), users, skip).items()):
            with transaction(db):
                blank(db, id_, places)
            time.sleep(_PAUSE_SECONDS)
        query = "SELECT id, body FROM forgets LEFT JOIN requests USING (id) WHERE id < ?"
        for id_, body in db.execute(query, [STRIDE * erased_to]).fetchall():
            if body is None or Forget not in map(type, events_in(body).values()):
                db.execute("DELETE FROM forgets WHERE id = ?", [id_])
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


def erasures(
    db: sqlite3.Connection, offsets: range, users: Collection[Id] = (), skip: Sequence[range] = ()
) -> dict[int, list[int]]:
    """By request, the places of the events that go with `users` and with the forgets among these offsets.

    A merge in `skip` has been passed over, and has saved nothing from a later forget of its guest.
    """
    query = "SELECT id FROM forgets WHERE id >= ? AND id < ?"
    forgets = {id_ for (id_,) in db.execute(query, [STRIDE * offsets.start, STRIDE * offsets.stop])}
    scan = _BackwardScan(users)
    end = STRIDE * database.span_of(db).stop if users else max(forgets, default=-1) + 1
    for id_, named in _backwards(db, STRIDE * offsets.start, end):
        if id_ in forgets or not scan.hashes.isdisjoint(array("I", named)):
            for first, body in db.execute("SELECT first, body FROM requests WHERE id = ?", [id_]).fetchall():
                for place, event in reversed(events_in(body).items()):
                    # A later forget stays, since a checkpoint may still hold its user.
                    if id_ in forgets or type(event) is not Forget:
                        passed = type(event) is Merge and any(first + place in stretch for stretch in skip)
                        scan.visit(event, id_, place, passed)
    return {id_: places for id_, places in scan.found.items() if places}


class _BackwardScan:
    """Is shown the events backwards, and keeps the ids whose earlier events belong to someone forgotten."""

    def __init__(self, users: Collection[Id]) -> None:
        self.found: dict[int, list[int]] = {}
        self.hashes = set(user_hashes(users))
        self._gone: dict[str, tuple[int, int] | None] = dict.fromkeys(map(str, users))
        """With the place of the id's own forget."""

    def visit(self, event: Event, id_: int, place: int, passed: bool) -> None:
        user, old = getattr(event, "user", None), str(event.old) if isinstance(event, Merge) else None
        if isinstance(event, Forget):
            self._add(str(user), (id_, place))
        elif user is not None and str(user) in self._gone:
            if old is not None:
                self._add(old, None)
        elif old is None or old not in self._gone:
            return
        elif not passed:
            # What this id did before belongs to a user who stays. Its forget stays too, for a rollback that
            # passes over the merge.
            if forget := self._gone.pop(old):
                self.found[forget[0]].remove(forget[1])
            return
        self.found.setdefault(id_, []).append(place)

    def _add(self, user: str, forget: tuple[int, int] | None) -> None:
        self._gone[user] = forget
        self.hashes.update(user_hashes([user]))


def _backwards(db: sqlite3.Connection, least: int, end: int) -> Iterator[tuple[int, bytes]]:
    query = "SELECT id, users FROM requests WHERE id >= ? AND id < ? ORDER BY id DESC LIMIT 100"
    while rows := db.execute(query, [least, end]).fetchall():
        yield from rows
        end = rows[-1][0]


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
