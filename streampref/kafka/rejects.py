"""What becomes of the refused events of one slice of messages, and of the copies in it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.events import Forget, Merge
from streampref.kafka import letters
from streampref.kafka.messages import Messages
from streampref.kafka.shard import Shard
from streampref.snapshot.departures import KEPT_DAYS, MOST_KEPT
from streampref.snapshot.erasures import NOBODY

log = logging.getLogger(__name__)


class Slice:
    """`messages` are without the copies that are not for this shard to learn."""

    def __init__(self, shard: Shard, messages: Messages, group: str) -> None:
        self._shard, self._group, self._recovery = shard, group, shard.writer.recovery
        marks = letters.marks_of(messages)
        if void := [row for row in marks if not letters.is_due(marks[row], shard.notes.refused, group)]:
            log.info("Passed over %d resent messages, which this state had not refused.", len(void))
            messages = messages[np.delete(np.arange(len(messages)), void)]
            marks = letters.marks_of(messages)
        self.messages, self._marks = messages, marks
        self.homes: dict[int, int] = {}
        """For rows in another shard than their user's: that shard, whose number is one of its partitions."""
        self._learned: dict[int, letters.Learned | None] = {}

    def unlearned(self, rows: Sequence[int], entries: list[Any]) -> tuple[Sequence[int], list[Any]]:
        """Without the events of copies that were learned before, or whose users have been forgotten since."""
        if not self._marks:
            return rows, entries
        kept = []
        for row, places in groupby(range(len(rows)), rows.__getitem__):
            own, gone, learned = [entries[place] for place in places], letters.Learned(), None
            if mark := self._marks.get(row):
                own, learned = letters.still_to_learn(own, mark.learned)
            for entry in own:
                current = self._as_of_now(entry, mark.timestamp) if mark else entry
                gone.append(letters.fingerprint(entry) if current is None else None)
                if current is not None:
                    self._note(row, current)
                    kept.append((row, current))
            if mark:
                self._learned[row] = learned and _filled(learned, gone)
        return [row for row, _ in kept], [entry for _, entry in kept]

    def note_departures(self, rows: Sequence[int], entries: list[Any], places: Sequence[int]) -> None:
        """`places` has those of the merges and the forgets. Among copies, `unlearned` has noted them."""
        for place in () if self._marks else places:
            self._note(rows[place], entries[place])
        notes = self._shard.notes
        notes.latest = int(self.messages.stamps.max(initial=notes.latest))

    @cached_property
    def _times(self) -> np.ndarray:
        return np.maximum.accumulate(self.messages.stamps).clip(min=self._shard.notes.latest)

    def _note(self, row: int, event: Any) -> None:
        digest, note = self._recovery.digest, self._recovery.departures.note
        if isinstance(event, Forget) and (user := digest(event.user)):
            note(user, self._times.item(row), NOBODY)
        elif isinstance(event, Merge) and (old := digest(event.old)) and (user := digest(event.user)):
            note(old, self._times.item(row), user)

    def _as_of_now(self, event: Any, since: int) -> Any:
        """What to learn for an event of a copy, given the forgets and merges since it first came, or None."""
        recovery, departures = self._recovery, self._recovery.departures
        if not (user := recovery.digest(getattr(event, "user", None))):
            return event
        if (holder := departures.holder(user, since)) == NOBODY:
            shard_of = self._shard.routing.shard_of
            is_guest_here = isinstance(event, Merge) and shard_of(event.old) == self._shard.number
            return Forget(user=event.old) if is_guest_here else None
        if isinstance(event, Forget):
            return event
        if since <= departures.dropped_to:
            return EventError(
                f"the message is older than the record of forgets, which holds {KEPT_DAYS} days and "
                f"{MOST_KEPT:,} forgets and merges. If its user was not forgotten, send it as a new message"
            )
        if holder != user:
            recovery.link(user, holder)
        return event

    def dead_letters(
        self, rows: Sequence[int], entries: list[Any], errors: dict[int, EventError]
    ) -> Iterator[tuple[bytes, bytes]]:
        """The keys and values for the `errors` of some entries, by place. The shard notes them."""
        refused, by_row = {rows[place] for place in errors}, defaultdict(list)
        for place in [place for place, row in enumerate(rows) if row in refused]:
            by_row[rows[place]].append(place)
        for row, places in by_row.items():
            (topic, partition), offset = self.messages.place(row)
            origin = letters.Origin(
                topic=topic, partition=partition, offset=offset, group=self._group, run=self._shard.run
            )
            letters.note(self._shard.notes.refused, origin)
            self._recovery.departures.wanted = True
            original, mark = letters.original_of(self.messages, row), self._marks.get(row)
            now = [None if place in errors else letters.fingerprint(entries[place]) for place in places]
            original.learned = self._learned_of(row, now)
            own = [errors[place] for place in places if place in errors]
            yield from letters.letters_of(
                origin, original, own, mark.resent if mark else 0, self.homes.get(row)
            )

    def _learned_of(self, row: int, now: letters.Learned) -> letters.Learned:
        if (before := self._learned.get(row, [None] * len(now))) is None:
            return self._marks[row].learned
        return learned if set(learned := _filled(before, now)) != {None} else []


def _filled(learned: letters.Learned, rest: letters.Learned) -> letters.Learned:
    """`rest` has a place for each event that `learned` has not."""
    following = iter(rest)
    return [next(following) if one is None else one for one in learned]
