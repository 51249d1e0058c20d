"""A source's counts and scores as they are now, which cost little."""

from dataclasses import replace

from streampref.report.report import Report, count_items
from streampref.web.sources import Source
from streampref.web.throttle import Throttled


class LiveTotals:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._items: Throttled[dict[str, int]] = Throttled({})

    def now(self) -> Report:
        """Without findings."""
        with self._source.learners() as learners:
            items = self._items.get(lambda _: count_items(learners)) if learners else None
            report = Report.of(learners, self._source.status()["shards"], items)
        return replace(report, data=self._source.data())
