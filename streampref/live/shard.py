"""One live model, and when it is saved."""

import time
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from streampref.learner import Learner
from streampref.snapshot import Routing, SupersededError, Writer

CHECKPOINT_SECONDS = 60.0
CHECKPOINT_EVENTS = 5_000_000
IDLE_CHECKPOINT_SECONDS = 3600.0
"""Even an idle shard is saved this often, so that older checkpoints, and what only they need, go."""


@dataclass
class LiveShard(ABC):
    number: int
    learner: Learner
    writer: Writer
    routing: Routing
    sources: dict[str, Any]
    """As of the last checkpoint."""
    unsaved: int = field(default=0, init=False)
    saved_at: float = field(default_factory=time.monotonic, init=False)

    @abstractmethod
    def position(self) -> dict[str, Any]:
        """How far it has learned, as its own entry of `sources`."""

    def is_current(self) -> bool:
        """Whether no other process has claimed it."""
        try:
            self.writer.require_current()
        except SupersededError:
            return False
        return True

    def changed(self) -> bool:
        return any(self.sources.get(name) != position for name, position in self.position().items())

    def due(self, seconds: float, events: int) -> bool:
        age = time.monotonic() - self.saved_at
        return self.unsaved >= events or age >= IDLE_CHECKPOINT_SECONDS or (age >= seconds and self.changed())

    def save(self, lock: AbstractContextManager[Any]) -> None:
        sources = self.sources | self.position()
        self.writer.write(self.learner, sources, self.routing, lock)
        self.sources, self.unsaved, self.saved_at = sources, 0, time.monotonic()
