"""What a worker shares with the threads that query it."""

import math
import time
from typing import Generic, TypeVar

from streampref.live.pacing import FairLock
from streampref.live.shard import LiveShard
from streampref.snapshot.totals import Totals

_SLICE_SECONDS = 0.2
_SERVING_SLICE_SECONDS = 0.002
_SERVING_FOR_SECONDS = 60.0
"""Short slices cost speed, so they last only this long after a query."""

Shard = TypeVar("Shard", bound=LiveShard)


class Holdings(Generic[Shard]):
    def __init__(self) -> None:
        self.lock = FairLock()
        self.shards: dict[int, Shard] = {}
        """Replaced by `hold`, never changed in place."""
        self.totals = Totals()
        self.queried_at = -math.inf
        self.stopping = False
        self.messages = 0
        self.first_at = self.last_at = 0.0

    def hold(self, shards: dict[int, Shard]) -> None:
        dropped = [shard.learner for n, shard in self.shards.items() if shards.get(n) is not shard]
        taken = [shard.learner for n, shard in shards.items() if self.shards.get(n) is not shard]
        with self.lock:
            self.totals.replace(dropped, taken)
            self.shards = shards

    def is_serving(self) -> bool:
        return time.monotonic() - self.queried_at < _SERVING_FOR_SECONDS

    def slice_seconds(self) -> float:
        """How long a shard may learn before it lends its model again."""
        if self.is_serving():
            return _SERVING_SLICE_SECONDS
        # All the slices together must not keep a consumer's group waiting.
        return min(_SLICE_SECONDS, 1 / max(len(self.shards), 1))
