"""A source's counts and scores as they are now, which cost little."""

import time
from collections.abc import Sequence
from dataclasses import replace

from streampref.learner import Learner
from streampref.report.report import Report, count_items
from streampref.web.sources import Source

_REST_FACTOR = 200
"""Counting items holds up learning, so a count is reused for this many times as long as it took."""
_BRIEF_SECONDS = 0.015
_LONGEST_REST_SECONDS = 300.0


class LiveTotals:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._items: dict[str, int] = {}
        self._rests_until = 0.0

    def now(self) -> Report:
        """Without findings."""
        with self._source.learners() as learners:
            items = self._count_items(learners) if learners else None
            report = Report.of(learners, self._source.status()["shards"], items)
        return replace(report, data=self._source.data())

    def _count_items(self, learners: Sequence[Learner]) -> dict[str, int]:
        """Under the source's lock."""
        if time.monotonic() >= self._rests_until:
            started = time.thread_time()
            self._items = count_items(learners)
            rest = _REST_FACTOR * (time.thread_time() - started - _BRIEF_SECONDS)
            self._rests_until = time.monotonic() + min(rest, _LONGEST_REST_SECONDS)
        return self._items
