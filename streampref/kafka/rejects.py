"""What becomes of the refused events of one slice of messages, and of the copies in it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.events import Forget
from streampref.kafka import letters
from streampref.kafka.messages import Messages
from streampref.kafka.shard import Shard

log = logging.getLogger(__name__)


class Slice:
    """`messages` are without the copies that are not for this shard to learn."""

    def __init__(self, shard: Shard, messages: Messages, group: str) -> None:
        self._shard, self._group = shard, group
        letters.drop_old_forgets(shard.notes.forgotten)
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
        kept_rows, kept, forgotten = [], [], self._shard.notes.forgotten
        for row, places in groupby(range(len(rows)), rows.__getitem__):
            own = [entries[place] for place in places]
            if mark := self._marks.get(row):
                own, learned = letters.still_to_learn(own, mark.learned)
                gone = [
                    letters.fingerprint(one) if letters.is_erased(one, mark, forgotten) else None
                    for one in own
                ]
                own = [one for one, erased in zip(own, gone, strict=True) if erased is None]
                self._learned[row] = learned and _filled(learned, gone)
            for event in own:
                self.note_if_forget(row, event)
            kept_rows += [row] * len(own)
            kept += own
        return kept_rows, kept

    def note_if_forget(self, row: int, event: Any) -> None:
        if isinstance(event, Forget) and self._shard.notes.refused:
            letters.note_forget(self._shard.notes.forgotten, event.user, self.messages.stamps.item(row))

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
