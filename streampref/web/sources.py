"""Where the service finds the models that it answers from."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from streampref import journal
from streampref.core.errors import StateError
from streampref.core.types import Id
from streampref.learner import Learner
from streampref.report.saved import data_of
from streampref.snapshot import Checkpoint, Routing, StateFolder
from streampref.snapshot.totals import Totals

_RETRY_SECONDS = 30.0

log = logging.getLogger(__name__)


class Source(Protocol):
    """Nothing is learned inside `reading` or `learners`, so a query never sees half an update.

    `kafka.Consumer` is a source too. Either call may raise `SourceError` if it has no model to give.
    """

    @property
    def folder(self) -> StateFolder | None:
        """Where its state is kept, if anywhere."""

    def reading(self, user: Id | None = None) -> AbstractContextManager[Learner]:
        """The learner of the user's shard."""

    def learners(self) -> AbstractContextManager[list[Learner]]:
        """The learners of all the shards held."""

    def shard_of(self, user: Id | None) -> int | None:
        """The number of the user's shard, or None if there is only one."""

    def status(self) -> dict[str, Any]:
        """`healthy`, `problem`, `lag`, `events_per_second`, `checkpoint_age_seconds` and `shards`."""

    def data(self) -> list[str]:
        """The names of what is learned, for the report."""

    def totals(self) -> Counter[tuple[str, ...]]:
        """Counts that never fall, as `Totals` names them."""


class InMemory:
    """A learner of this process. To go on teaching it, do so inside `reading`."""

    folder: Any = None

    def __init__(self, learner: Learner) -> None:
        self._data: list[str] = []
        self._lock = threading.RLock()
        self._learners, self._routing = [learner], Routing()
        self._totals = Totals()

    @contextmanager
    def reading(self, user: Id | None = None) -> Iterator[Learner]:
        with self._lock:
            yield self._learners[self._routing.shard_of(user)]

    @contextmanager
    def learners(self) -> Iterator[list[Learner]]:
        with self._lock:
            yield self._learners

    def shard_of(self, user: Id | None) -> int | None:
        routing = self._routing
        return routing.shard_of(user) if routing.shards > 1 else None

    def status(self) -> dict[str, Any]:
        unknown = dict.fromkeys(("problem", "lag", "events_per_second", "checkpoint_age_seconds"))
        return {"healthy": True, **unknown, "shards": list(range(self._routing.shards))}

    def data(self) -> list[str]:
        return self._data

    def totals(self) -> Counter[tuple[str, ...]]:
        with self.learners() as learners:
            return self._totals.of(learners)


class SavedState(InMemory):
    """The newest checkpoint of each shard in a state folder, with its journal, as of the last `reload`."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.folder = StateFolder(path)
        self._stamps = self._newest_stamps()
        self._checkpoints = self.folder.read()
        self._problem: str | None = None
        self._failed_stamps: object = None
        self._retry_at = 0.0
        super().__init__(self._checkpoints[0].learner)
        self._switch_to(self._checkpoints)

    def reload(self) -> None:
        """Switch to newer checkpoints. If they cannot be read, the present ones go on answering."""
        stamps = None
        try:
            stamps = self._newest_stamps()
            if stamps == self._failed_stamps and time.monotonic() < self._retry_at:
                return
            if stamps != self._stamps:
                self._switch_to(self._read_changed(stamps))
            self._stamps, self._failed_stamps, self._problem = stamps, None, None
            self._follow_journal()
        except (StateError, OSError) as error:
            problem = f"answering from an old checkpoint: {error}"
            if problem != self._problem:
                log.warning("%s", problem)
            self._problem, self._failed_stamps = problem, stamps
            self._retry_at = time.monotonic() + _RETRY_SECONDS

    def status(self) -> dict[str, Any]:
        problem, written = self._problem, min(checkpoint.written for checkpoint in self._checkpoints)
        age = max(time.time() - written, 0.0)
        return super().status() | {"healthy": not problem, "problem": problem, "checkpoint_age_seconds": age}

    def _follow_journal(self) -> None:
        first, *others = self._checkpoints
        stamps, self._stamps = self._stamps, []  # after a failure half way, the checkpoint is read anew
        sources = journal.catch_up(first.path.parent, first.learner, first.sources, self._lock)
        self._checkpoints, self._stamps = [replace(first, sources=sources), *others], stamps

    def _newest_stamps(self) -> list[tuple[Path, int] | None]:
        """With the time, because a state that is built anew uses the same names again."""
        return [(path, path.stat().st_mtime_ns) if path else None for path in self.folder.newest_paths()]

    def _read_changed(self, stamps: list[tuple[Path, int] | None]) -> list[Checkpoint]:
        if len(stamps) == len(self._stamps):
            checkpoints = [
                held if new == old else self.folder.newest(shard, len(stamps))
                for shard, (held, old, new) in enumerate(
                    zip(self._checkpoints, self._stamps, stamps, strict=True)
                )
            ]
            if all(checkpoints):
                return list(filter(None, checkpoints))
        return self.folder.read()

    def _switch_to(self, checkpoints: list[Checkpoint]) -> None:
        data = data_of(checkpoint.sources for checkpoint in checkpoints)
        with self._lock:
            learners = [checkpoint.learner for checkpoint in checkpoints]
            self._totals.replace(self._learners, learners, count_gains=True)
            self._learners, self._data = learners, data
            self._checkpoints, self._routing = checkpoints, checkpoints[0].routing
