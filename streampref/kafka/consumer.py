"""The public consumer."""

import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from streampref.core.errors import SourceError
from streampref.core.types import Id
from streampref.kafka.cluster import StoppedError
from streampref.kafka.holdings import Holdings
from streampref.kafka.intake import Callback
from streampref.kafka.settings import Settings
from streampref.kafka.shard import Shard
from streampref.kafka.transforms import Transform
from streampref.kafka.unmatched import check_options
from streampref.kafka.worker import Worker
from streampref.learner import Learner, combined_summary
from streampref.report.saved import data_names
from streampref.snapshot import StateFolder

_RATE_SAMPLES = 20


class Consumer:
    """Learns from Kafka topics. Each event changes the saved model exactly once, whatever fails.

    Parameters
    ----------
    settings
        The brokers, the topics, the group and the state folder.
    callback
        Called as `callback(event, prediction)` after each event is learned; again for the events
        that a restart repeats. An exception in it stops the consumer, and nothing is lost.
    transform
        Maps a `Message` of another format to None, one event or several. If it fails to reach something,
        the message is tried again; any other exception makes it a dead letter.
    model
        The estimators' options, as in `{"choices": {"window": None}, "ratings": {"order": 1}}`.

    `run` does the work. The other methods may be called from any thread,
    and from the callback.
    """

    def __init__(
        self,
        settings: Settings,
        callback: Callback | None = None,
        transform: Transform | None = None,
        model: Mapping[str, Mapping[str, Any]] | None = None,
    ) -> None:
        self.settings = settings
        self.callback = callback
        self.transform = transform
        self.model = model or {}
        Learner.from_options(self.model)  # refuse bad options before joining a group
        self._held = Holdings()
        self._worker: Worker | None = None
        self._progress: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)
        self._options_checked = False

    def run(self) -> dict[str, Any]:
        """Learn until `stop`, SIGTERM, Ctrl-C or `until_idle`; then save, and give the state's summary."""
        self._held.hold({})  # after a failed run they may be ahead of their positions
        try:
            with self._stopping_on_signals(), ExitStack() as stack, suppress(StoppedError):
                self._tick()
                self._worker = Worker(
                    self.settings, self.model, self.transform, self.callback, self._held, stack
                )
                self._worker.run(self._tick)
                self._tick()
        finally:
            self._worker, self._held.stopping = None, False
        return self._summary()

    def stop(self) -> None:
        """Make `run` save and return."""
        self._held.stopping = True

    @contextmanager
    def reading(self, user: Id | None = None) -> Iterator[Learner]:
        """The learner that holds `user`, between updates. Learning waits, so be brief, and only query it."""
        self._held.queried_at = time.monotonic()
        with self._held.lock:
            if not (shards := self._held.shards):
                raise SourceError("this worker holds no model now: it is starting, or a standby")
            if (number := _shard_of(user, shards)) not in shards:
                raise SourceError(
                    f"this user is in shard {number}, which another worker holds. "
                    "Ask that worker, or `streampref serve`, which answers for all shards."
                )
            yield shards[number].learner

    @contextmanager
    def learners(self) -> Iterator[list[Learner]]:
        """The learners of all the shards held here, as in `reading`."""
        with self._held.lock:
            yield [shard.learner for _, shard in sorted(self._held.shards.items())]

    def shard_of(self, user: Id | None) -> int | None:
        """The shard that answers for `user`, or None if there is only one or none is held."""
        shards = self._held.shards
        return _shard_of(user, shards) if shards and self.settings.shards > 1 else None

    def status(self) -> dict[str, Any]:
        """Health, lag in messages, the recent rate, the oldest checkpoint's age and the shards held."""
        worker, shards, progress = self._worker, self._held.shards, list(self._progress)
        now = time.monotonic()
        problem = worker.health.problem() if worker else "the consumer is not running"
        since, counted = progress[0] if progress else (now, 0)
        return {
            "healthy": problem is None,
            "problem": problem,
            "lag": worker.health.lag() if worker else None,
            "events_per_second": (self._held.messages - counted) / max(now - since, 1.0),
            "checkpoint_age_seconds": max((now - shard.saved_at for shard in shards.values()), default=None),
            "shards": sorted(shards),
        }

    def data(self) -> list[str]:
        """What a report calls the topics."""
        return data_names(topics=self.settings.topics)

    def totals(self) -> Counter[tuple[str, ...]]:
        """Counts of the work done by this object, which never fall as shards come and go."""
        with self.learners() as learners:
            return self._held.totals.of(learners)

    def _tick(self) -> None:
        self._progress.append((time.monotonic(), self._held.messages))
        if not self._options_checked:  # only this thread learns, so it reads without the lock
            self._options_checked = check_options([shard.learner for shard in self._held.shards.values()])

    def _summary(self) -> dict[str, Any]:
        held, count = self._held, self.settings.shards
        folder = StateFolder(self.settings.state)
        others = (folder.newest(number, count) for number in range(count) if number not in held.shards)
        saved = [checkpoint.learner for checkpoint in others if checkpoint]
        with self.learners() as learners:
            summary = combined_summary([*learners, *saved] or [Learner()])
        return summary | {"events_per_second": round(held.messages / max(held.last_at - held.first_at, 1e-3))}

    @contextmanager
    def _stopping_on_signals(self) -> Iterator[None]:
        """The first signal asks for a checkpoint. A second has its usual effect."""
        in_main_thread = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
        usual = {number: signal.getsignal(number) for number in numbers}

        def restore() -> None:
            for number, handler in usual.items():
                signal.signal(number, handler)

        def stop(*_: object) -> None:
            self.stop()
            restore()

        for number in numbers:
            signal.signal(number, stop)
        try:
            yield
        finally:
            restore()


def _shard_of(user: Id | None, shards: Mapping[int, Shard]) -> int:
    """Any shard can answer for the population."""
    first = min(shards)
    return first if user is None else shards[first].routing.shard_of(user)
