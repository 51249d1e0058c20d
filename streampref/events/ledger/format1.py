"""The files that a state of format 1 has read.

It kept a digest of each file's events, and one of the events up to the 64th new answer. So a file is
found only whole: at the start of another, after one that was found, or at the end.

Its reader ignored contexts, and rejected interactions and pages. Those are new, also in a file that is found.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np

from streampref.events.batch import OTHER, Batch, objects
from streampref.events.files import EventFile
from streampref.events.ledger.evidence import DOUBTFUL, KNOWN, NEW, WHOLE_FILE_BITS, Evidence, cost_of_age
from streampref.events.ledger.plan import Plan
from streampref.events.ledger.records import Entry, Mark
from streampref.events.ledger.scan import ANSWER, ANY_KIND, FORGET, ITEM, MERGE, USER, unknown_to_format_1
from streampref.events.options import ReadOptions
from streampref.events.schema import Forget, Interaction, Merge, Page, type_name
from streampref.events.tables.clicks import CLICK_LAYOUTS

_FAR_IN = 10_000
# The fields as they then were, in the order in which they were hashed.
_FIELDS = {
    "pick": ("among", "chosen", "user", "weight"),
    "ranking": ("among", "items", "user", "weight"),
    "item": ("available", "features", "item", "weight"),
    "user": ("features", "user", "weight"),
    "merge": ("old", "user", "weight"),
    "forget": ("user", "weight"),
}


def entries_of(saved: list[dict[str, Any]]) -> list[Entry]:
    return [
        Entry(
            number,
            name=file["name"],
            learned=file["end"]["events"],
            kinds=ANY_KIND if file["answers"] else ITEM | USER,
            rows=file["end"]["events"],
            has_answers=file["answers"] > 0,
            trailing=file["unreadable"],
            end=Mark(**file["end"]),
            opening=file["opening"] and Mark(**file["opening"]),
        )
        for number, file in enumerate(saved)
    ]


def match(plan: Plan, file: EventFile, entries: list[Entry]) -> list[Entry]:
    """Give verdicts on the answers that these entries may hold. Returns those that the file begins with."""
    scan, evidence, places = plan.scan, Evidence(plan.scan), _places(plan, file)
    size = len(places)

    def rows_of(start: int, count: int) -> np.ndarray:
        return (rows := places[start : start + count])[rows >= 0]

    namesakes = [entry for entry in entries if entry.name == scan.name and entry.has_answers]
    starts = {0, *(size - entry.rows for entry in [*namesakes[-1:], entries[-1]] if entry.rows < size)}
    found = list(_search(file, entries, starts)) if size else []
    prefixes = [entry for start, entry, whole in found if whole and not start]
    if not (scan.kinds[rows_of(0, size)] == ANSWER).any():
        return prefixes
    for start, entry, whole in found:
        rows = rows_of(start, entry.rows)
        if not whole:
            plan.mark(rows, DOUBTFUL, entry, "changed")
        elif (scan.kinds[rows] == ANSWER).any():
            odds = WHOLE_FILE_BITS * (entry.rows == size) - cost_of_age(entries[-1].number - entry.number)
            verdict = evidence.judge(rows[0], rows[-1] + 1, None, odds)
            if entry.name == scan.name and not start:
                verdict = KNOWN if entry.rows == size and entry is namesakes[-1] else max(verdict, DOUBTFUL)
            plan.mark(rows, verdict, entry)
            if verdict == KNOWN:
                plan.contains(entry, at_start=not start)
    suspects = [entry for entry in entries if not entry.asked and _may_be_changed(plan, size, entry)]
    if suspects and not plan.verdicts.any():
        plan.mark(rows_of(0, size), DOUBTFUL, suspects[-1], "format 1")
    elif namesakes and not namesakes[-1].asked and namesakes[-1] not in [entry for _, entry, _ in found]:
        # An earlier version was found, but the digests cannot show a change early in what was appended.
        plan.mark(rows_of(0, namesakes[-1].rows), DOUBTFUL, namesakes[-1], "format 1")
    plan.asked.update(entry.number for entry in suspects)
    if len(rows_of(0, size)) < len(scan):
        _heed_erasures(plan, file)
    return prefixes


def _as_then_read(file: EventFile) -> Iterator[Batch]:
    for batch in file.batches(ReadOptions(renames={"context": "_"})):
        batch.take_contexts()
        yield batch[~batch.rejected() & ~unknown_to_format_1(batch)]


def _places(plan: Plan, file: EventFile) -> np.ndarray:
    """The row of the scan for each event as it was then read, or -1 for one that is now rejected."""
    lines = plan.scan.lines
    if file.reader:
        return np.arange(0 if file.reader.header.layout in CLICK_LAYOUTS else len(lines))
    old = np.concatenate([lines[:0], *(batch.lines for batch in _as_then_read(file))])
    return np.where(np.isin(old, lines), lines.searchsorted(old), -1)


def _heed_erasures(plan: Plan, file: EventFile) -> None:
    """The interactions and pages of a file that was learned come too late for its erasures and merges."""
    if not (plan.scan.kinds[plan.verdicts == KNOWN] & (FORGET | MERGE)).any():
        return
    late = defaultdict[str, list[int]](list)
    events = (event for batch in file.batches() for event in batch[~batch.rejected()].entries())
    for row, (verdict, event) in enumerate(zip(plan.verdicts.tolist(), events, strict=False)):
        if isinstance(event, Interaction | Page) and verdict == NEW and event.user is not None:
            late[str(event.user)].append(row)
        elif isinstance(event, Forget) and verdict == KNOWN:
            plan.verdicts[late.pop(str(event.user), [])] = KNOWN
        elif isinstance(event, Merge) and verdict == KNOWN and (rows := late.pop(str(event.old), [])):
            plan.verdicts[row] = NEW
            late[str(event.user)] += [*rows, row]


def _may_be_changed(plan: Plan, size: int, entry: Entry) -> bool:
    """Only simple files are all read as they then were, so their size must do for a name."""
    same_size = not plan.scan.simple and size <= 2 * (entry.rows + entry.trailing) and entry.rows <= 2 * size
    return entry.has_answers and (entry.name == plan.scan.name or same_size)


def _search(file: EventFile, entries: list[Entry], starts: set[int]) -> Iterator[tuple[int, Entry, bool]]:
    """In one pass: the row at which an entry begins, and whether all of it follows or just its opening."""
    digests, position = [_Digest(start, entries) for start in sorted(starts)], 0
    for batch in _as_then_read(file):
        for digest in digests:  # The list grows, since the next file may begin where one ends.
            for entry in digest.advance(batch, position):
                yield digest.start, entry, True
                if (stop := digest.start + entry.rows) not in starts:
                    starts.add(stop)
                    digests.append(_Digest(stop, entries))
        position += len(batch)
        if not any(digest.stop for digest in digests):
            break
    for digest in digests:
        yield from ((digest.start, entry, False) for entry in digest.opened)


class _Digest:
    """Of the events from the row `start` on, with one hash for each column."""

    def __init__(self, start: int, entries: list[Entry]) -> None:
        self.start, self._events = start, 0
        # An entry for appended rows has its opening far in. Seeking it after every file would be slow.
        self._waiting = [e for e in entries if not (start and e.opening and e.opening.events > _FAR_IN)]
        self.opened: list[Entry] = []
        self._hashes = [hashlib.sha256() for _ in range(6)]
        self.stop = self._next_stop()

    def _next_stop(self) -> int:
        marks = [*(entry.opening or entry.end for entry in self._waiting), *(e.end for e in self.opened)]
        return min((mark.events for mark in marks if mark and mark.events > self._events), default=0)

    def advance(self, batch: Batch, position: int) -> Iterator[Entry]:
        """Take in the batch that begins at the row `position`, and give the entries that end in it."""
        while self.stop and (first := self.start + self._events - position) < len(batch):
            self._add(batch[np.arange(first, min(len(batch), first + self.stop - self._events))])
            if self._events == self.stop:
                whole = hashlib.sha256(b"".join(hashed.digest() for hashed in self._hashes))
                mark = Mark(self._events, whole.hexdigest()[:32])
                self.opened += [entry for entry in self._waiting if (entry.opening or entry.end) == mark]
                yield from (entry for entry in self.opened if entry.end == mark)
                self.opened = [entry for entry in self.opened if entry.end != mark]
                self.stop = self._next_stop()

    def _add(self, batch: Batch) -> None:
        self._events += len(batch)
        others = batch.rows(OTHER)
        batch.a[others] = objects(map(_content, batch.a[others].tolist()))
        texts = [msgspec.json.encode(ids.tolist())[1:-1] + b"," for ids in (batch.users, batch.a, batch.b)]
        numbers = [column.astype("<f8").tobytes() for column in (batch.values, batch.weights)]
        for hashed, data in zip(self._hashes, [batch.kinds.tobytes(), *texts, *numbers], strict=True):
            hashed.update(data)


def _content(event: Any) -> list[Any]:
    name = type_name(event)
    values = {field: getattr(event, field) for field in _FIELDS.get(name, ())}
    if "available" in values:
        values["available"] = values["available"] is not False
    if "features" in values:
        values["features"] = values["features"] or {}
    return [name, *values.values()]
