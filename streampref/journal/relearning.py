"""A checkpoint's position in the journal, and learning what lies beyond it.

`sources["journal"]` is `{"next": offset, "skip": [[first, end], ...]}`, the second only after a rollback.
"""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from pathlib import Path
from typing import Any

from streampref.core.errors import StateError
from streampref.events import Event, Forget, Merge
from streampref.events.batch import Batch
from streampref.journal import database
from streampref.journal.database import STRIDE, request_id
from streampref.journal.tidying import erasures
from streampref.journal.writing import Receipt
from streampref.learner import Learner

_EVENTS_AT_ONCE, _EVENTS_AT_ONCE_WHILE_SERVING = 16_384, 256
_OFFSETS_READ_AT_ONCE = 500


def position(sources: Mapping[str, Any]) -> int:
    """The next offset to learn."""
    return sources.get("journal", {}).get("next", 0)


def skipped(sources: Mapping[str, Any]) -> list[range]:
    return [range(*stretch) for stretch in sources.get("journal", {}).get("skip", [])]


def is_passed_over(sources: Mapping[str, Any], request: Receipt) -> bool:
    first, last = request.offset, request.offset + request.events - 1
    return any(first in stretch and last in stretch for stretch in skipped(sources))


def moved_to(sources: Mapping[str, Any], offset: int) -> dict[str, Any]:
    """The journal's entry of `sources`, at the journal's end. Events still to come are never passed over."""
    skip = [[one.start, min(one.stop, offset)] for one in skipped(sources) if one.start < offset]
    return {"journal": {"next": offset} | ({"skip": skip} if skip else {})}


def passing_over(sources: Mapping[str, Any], stretches: Iterable[range]) -> dict[str, Any]:
    """`sources` that also pass over these offsets."""
    skip = sorted({(one.start, one.stop) for one in (*skipped(sources), *stretches) if one})
    entry = {"next": position(sources), "skip": list(map(list, skip))}
    return {**sources, "journal": entry} if skip else dict(sources)


def catch_up(
    folder: Path, learner: Learner, sources: dict[str, Any], lock: AbstractContextManager[Any] | None = None
) -> dict[str, Any]:
    """Teach a checkpoint's learner the events since, and give its new `sources`.

    With a `lock` it learns under that, a few events at a time.
    """
    with database.opened(folder) as db:
        if db is None or not (offsets := range(position(sources), database.span_of(db).stop)):
            return sources
        events = _events(db, folder, offsets, skipped(sources))
        while part := list(islice(events, _EVENTS_AT_ONCE_WHILE_SERVING if lock else _EVENTS_AT_ONCE)):
            batch = Batch.of(part)
            with lock or nullcontext():
                learner.process_batch(batch)
    return sources | moved_to(sources, offsets.stop)


def _events(db: sqlite3.Connection, folder: Path, offsets: range, skip: list[range]) -> Iterator[Event]:
    skip = [stretch for stretch in skip if stretch.stop > offsets.start]
    erased = erasures(db, offsets) if skip else {}
    for first, body in _requests(db, folder, offsets):
        events = database.events_in(body)
        if not skip:
            yield from events.values()
            continue
        for place, event in events.items():
            if isinstance(event, Forget) or not any(first + place in stretch for stretch in skip):
                yield event
            elif isinstance(event, Merge) and place in erased.get(request_id(first), ()):
                yield event  # or the forget that follows would miss the guest


def _requests(db: sqlite3.Connection, folder: Path, offsets: range) -> Iterator[tuple[int, bytes]]:
    """Read a few at a time, since a long reading would keep the log from being emptied."""
    query = "SELECT first, count, body FROM requests WHERE id >= ? AND id < ? AND count ORDER BY id"
    offset = offsets.start
    while offset < offsets.stop:
        end = min(offset + _OFFSETS_READ_AT_ONCE, offsets.stop)
        for first, count, body in db.execute(query, [STRIDE * offset, STRIDE * end]).fetchall():
            if first != offset:
                break
            yield first, body
            offset += count
        if offset < end:
            raise StateError(
                f"the journal {folder / database.FILE} lacks the events from offset {offset:,}, where its "
                "checkpoint ends. Restore the whole folder from one backup, or move the journal away to "
                "go on without the events in it."
            )
