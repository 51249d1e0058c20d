"""Whether a worker is making progress, judged by its results so that an unforeseen stall shows too."""

import time

from streampref.kafka.shard import Shard
from streampref.kafka.watch import Watch
from streampref.live.health import Pulse
from streampref.live.holdings import Holdings


class Health(Pulse):
    def __init__(self, held: Holdings[Shard], watch: Watch) -> None:
        super().__init__()
        self._held = held
        self._watch = watch
        self._settled_at: float | None = None
        self._progress: dict[int, tuple[int, float]] = {}
        """For each shard, the sum of its offsets, and when that last changed or nothing was waiting."""

    def step(self, settled: bool) -> None:
        """The worker's loop has come round. It is `settled` if it reads all the shards that it was given."""
        self.beat()
        if settled:
            self._settled_at = self._stepped_at

    def note_progress(self) -> None:
        progress = {}
        for number, shard in self._held.shards.items():
            # Other shards' reports keep the catalogue moving, which must not hide a stream that stands still.
            behind = shard.stream_lag(self._watch.survey) and not shard.awaits_catalogue()
            reached = sum((shard.stream if behind else shard.catalogue).offsets.values())
            before, moved_at = self._progress.get(number, (None, 0.0))
            stands = reached == before and shard.lag(self._watch.survey)
            progress[number] = reached, moved_at if stands else time.monotonic()
        self._progress = progress

    def lag(self) -> int:
        return sum(shard.lag(self._watch.survey) for shard in self._held.shards.values())

    def problem(self) -> str | None:
        now, shards = time.monotonic(), self._held.shards
        if problem := self._watch.problem() or super().problem():
            return problem
        if self._settled_at is None or self._stepped_at - self._settled_at > self.STALL_SECONDS:
            return "the worker is waiting to join its group, or loading its shards"
        for number, shard in shards.items():
            if (transformer := shard.transformer) and (problem := transformer.problem):
                return problem
            still = now - self._progress.get(number, (0, now))[1]
            if still > self.STALL_SECONDS and (lag := shard.lag(self._watch.survey)):
                return (
                    f"shard {number} has learned nothing for {still:.0f} s while {lag:,} messages wait, "
                    "perhaps behind an open transaction"
                )
        return None
