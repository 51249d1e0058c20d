"""Works out a source's findings from a copy of its models, on a thread, while learning and queries go on."""

import logging
import math
import threading
import time
import weakref
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from streampref.choices.estimator import ChoiceEstimator
from streampref.choices.queries.leaderboard import board_of
from streampref.choices.results import Standing
from streampref.core.errors import SourceError
from streampref.learner import Learner
from streampref.report.findings import choice_models
from streampref.report.report import Report
from streampref.web.sources import Source

_REST_FACTOR = 9
"""Findings are reused for this many times the CPU time that they took, so they take a tenth of a core."""
_BRIEF_SECONDS = 0.1
_LONGEST_REST_SECONDS = 300.0

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Analysis:
    """A source at one moment."""

    report: Report
    models: dict[int, ChoiceEstimator]
    """The refreshed copies of those that have answers, by shard."""
    stamps: list[Any]

    @cached_property
    def recent_leaderboard(self) -> list[Standing]:
        return board_of([model.poll(recent=True) for model in self.models.values()]).standings


class Analyst:
    """Works only when it is asked, and only if the source has moved."""

    def __init__(self, source: Source) -> None:
        self.latest: Analysis | None = None
        self._source = source
        self._lock = threading.Lock()
        self._job: Future[Analysis] = Future()
        self._rests_until = 0.0

    def request(self) -> Future[Analysis]:
        """Returns at once, with a new analysis, the one under way, or during a rest the last one."""
        with self._lock:
            if time.monotonic() >= self._rests_until:
                self._job, self._rests_until = Future(), math.inf
                self._job.set_running_or_notify_cancel()  # so that one caller cannot cancel it for all
                threading.Thread(target=self._work, args=(self._job,), name="findings", daemon=True).start()
            return self._job

    def is_behind(self, analysis: Analysis) -> bool:
        with self._source.learners() as learners:
            return analysis.stamps != list(map(_stamp, learners))

    def _work(self, job: Future[Analysis]) -> None:
        started, failure = time.thread_time(), None
        try:
            self.latest = analysis = self._analyse()
        except Exception as error:
            log.exception("the findings could not be worked out")
            failure = SourceError(f"the findings could not be worked out: {error!r}")
        rest = _REST_FACTOR * (time.thread_time() - started - _BRIEF_SECONDS)
        self._rests_until = time.monotonic() + min(rest, _LONGEST_REST_SECONDS)
        if failure:
            job.set_exception(failure)
        else:
            job.set_result(analysis)

    def _analyse(self) -> Analysis:
        with self._source.learners() as learners:
            stamps = list(map(_stamp, learners))
            if self.latest and self.latest.stamps == stamps:
                return self.latest
            shards, data = self._source.status()["shards"], self._source.data()
            # Learning waits only while the arrays are copied, and not while models are built of them.
            recipes = [learner.__reduce__() for learner in learners]
        copies = [build(*arguments) for build, arguments in recipes]
        del recipes
        report = replace(Report.of(copies, shards), data=data).with_findings(copies, refresh=True)
        return Analysis(report, choice_models(dict(zip(report.timelines, copies, strict=True))), stamps)


def _stamp(learner: Learner) -> tuple[Any, ...]:
    counts = learner.choices.counts(), learner.ratings.counts()
    return weakref.ref(learner), learner.events, learner.rejected, learner.choices.clock, counts
