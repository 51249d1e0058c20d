"""What becomes of the refused events of one slice of messages, and of the copies in it."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from streampref.core.errors import EventError
from streampref.kafka import letters
from streampref.kafka.messages import Messages
from streampref.kafka.shard import Shard

log = logging.getLogger(__name__)


class Slice:
    """`messages` are without the copies that are not for this shard to learn."""

    def __init__(self, shard: Shard, messages: Messages, group: str) -> None:
        self._shard, self._group = shard, group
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
        """Without the events that were learned when their message first came."""
        if not any(mark.learned for mark in self._marks.values()):
            return rows, entries
        kept_rows, kept = [], []
        for row, places in groupby(range(len(rows)), rows.__getitem__):
            own = [entries[place] for place in places]
            if (mark := self._marks.get(row)) and mark.learned:
                own, self._learned[row] = letters.still_to_learn(own, mark.learned)
            kept_rows += [row] * len(own)
            kept += own
        return kept_rows, kept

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
        if row not in self._learned:
            return now if set(now) != {None} else []
        if (before := self._learned[row]) is None:
            return self._marks[row].learned
        rest = iter(now)
        return [next(rest) if one is None else one for one in before]
