"""What learns from a source on one thread, and lends its models to the others."""

import signal
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Generic

from streampref.core.errors import SourceError
from streampref.core.types import Id
from streampref.learner import Learner
from streampref.learner.options import ModelOptions
from streampref.live.health import Pulse
from streampref.live.holdings import Holdings, Shard
from streampref.live.shard import LiveShard
from streampref.live.unmatched import check_options

NO_MODEL = "this worker holds no model now: it is starting, or a standby"
_RATE_SAMPLES = 20


class Runner(Generic[Shard]):
    """A subclass adds `run`, which sets `_health` while it lasts and calls `_tick` a few times a second."""

    def __init__(self, model: ModelOptions | None) -> None:
        self.model = model or {}
        Learner.from_options(self.model)  # refuse bad options before anything is claimed
        self._held: Holdings[Shard] = Holdings()
        self._health: Pulse | None = None
        self._progress: deque[tuple[float, int]] = deque(maxlen=_RATE_SAMPLES)
        self._options_checked = False

    def stop(self) -> None:
        """Make `run` save and return."""
        self._held.stopping = True

    @contextmanager
    def reading(self, user: Id | None = None) -> Iterator[Learner]:
        """The learner that holds `user`, between updates. Learning waits, so be brief, and only query it."""
        self._held.queried_at = time.monotonic()
        with self._held.lock:
            if not (shards := self._held.shards):
                raise SourceError(NO_MODEL)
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
        return _shard_of(user, shards) if any(one.routing.shards > 1 for one in shards.values()) else None

    def is_ready(self) -> bool:
        """Whether it is running, and holds a model that no other process has taken over."""
        running = self._health is not None and not self._held.stopping
        return running and any(shard.is_current() for shard in self._held.shards.values())

    def status(self) -> dict[str, Any]:
        """Health, lag in messages, the recent rate, the oldest checkpoint's age and the shards held."""
        health, shards, progress = self._health, self._held.shards, list(self._progress)
        now = time.monotonic()
        problem = health.problem() if health else "the consumer is not running"
        since, counted = progress[0] if progress else (now, 0)
        return {
            "healthy": problem is None,
            "problem": problem,
            "lag": health.lag() if health else None,
            "events_per_second": (self._held.messages - counted) / max(now - since, 1.0),
            "checkpoint_age_seconds": max((now - shard.saved_at for shard in shards.values()), default=None),
            "shards": sorted(shards),
        }

    def totals(self) -> Counter[tuple[str, ...]]:
        """Counts of the work done by this object, which never fall as shards come and go."""
        with self.learners() as learners:
            return self._held.totals.of(learners)

    def _tick(self) -> None:
        self._progress.append((time.monotonic(), self._held.messages))
        if not self._options_checked:  # only this thread learns, so it reads without the lock
            self._options_checked = check_options([shard.learner for shard in self._held.shards.values()])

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


def _shard_of(user: Id | None, shards: Mapping[int, LiveShard]) -> int:
    """Any shard can answer for the population."""
    first = min(shards)
    return first if user is None else shards[first].routing.shard_of(user)
