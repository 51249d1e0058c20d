"""Adds a shard's checkpoints, and thins out the older ones."""

import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from streampref import journal
from streampref.snapshot import checkpoint, container, kafka_source, layout, thinning
from streampref.snapshot.checkpoint import Checkpoint, Header, Outline
from streampref.snapshot.eraser import Eraser
from streampref.snapshot.recovery import Recovery
from streampref.snapshot.routing import Routing

if TYPE_CHECKING:
    from streampref.learner import Learner

UNDO_SECONDS = 24 * 3600
"""All the checkpoints that a rollback found are kept this long, so that it can be undone."""
_ONE_SHARD = Routing()


class Writer:
    """Writes one shard's checkpoints for one epoch. `StateFolder.claim` makes it."""

    def __init__(self, claim: layout.Claim, continued: Checkpoint | None, keep: str | None) -> None:
        self._claim = claim
        self._sequence = 0
        self._previous = layout.serial_of(continued.path) if continued else 0
        header = continued.header if continued else Header(0)
        self._header = replace(header, keep=keep or header.keep)
        self.recovery = continued.recovery if continued else Recovery()
        self._eraser = Eraser(claim)
        if continued:  # the former owner may have died before it had erased
            kept = [one for one in checkpoint.outlines(claim.folder) if one.serial <= self._previous]
            self._eraser.begin(kept, self.recovery.erasures)
        self._journals = claim.owner == journal.OWNER
        if continued and self.recovery.forgotten and not self._journals:
            self.recovery.forgotten = []  # they came from the journal, which finds their events itself
            self.write(continued.learner, continued.sources, continued.routing)

    def write(
        self,
        learner: "Learner",
        sources: dict[str, Any],
        routing: Routing = _ONE_SHARD,
        lock: AbstractContextManager[Any] | None = None,
    ) -> Path:
        """Add a checkpoint and prune old ones. `lock` is held only while the learner lists its state."""
        self.require_current()
        if self.recovery.forgotten and not self._journals:  # first: the checkpoint will not have the ids
            journal.tidy(self._claim.folder, 0, 0, self.recovery.forgotten, journal.skipped(sources))
        self._sequence += 1
        path, recovery = self._claim.path(self._sequence), self.recovery
        serial = layout.serial_of(path)
        self._header = replace(self._header, written=round(time.time(), 3), erased_to=serial)
        recovery.departures.settle()  # which queries need not wait for
        with lock or nullcontext():
            learner.witness = recovery.witness
            recovery.settle(learner, serial, kafka_source.reached(sources))
            state = Checkpoint(learner, sources, routing, path, self._header, recovery).to_state()
        try:
            container.write(state, path)
        finally:
            # Only a claim made after this point is sure to continue from the new file.
            self.require_current()
        kept = self._prune(serial)
        self._previous = serial
        if kept:
            self._header = replace(self._header, oldest=kept[0].serial)
            recovery.erasures = recovery.erasures.after(kept[0].serial)
            self._eraser.begin(kept, recovery.erasures)
        return path

    def require_current(self) -> None:
        """Raise `SupersededError` if another process has claimed the shard."""
        self._claim.require_current()

    def close(self) -> None:
        """Wait until forgotten users are gone from the older checkpoints, and allow a rollback."""
        self._eraser.finish()
        self._claim.release()

    def _prune(self, newest: int) -> list[Outline]:
        folder, header = self._claim.folder, self._header
        # What lies between the previous one and the newest is damaged, or came late from a former owner.
        usable = [
            one
            for one in checkpoint.outlines(folder)
            if header.oldest <= one.serial <= self._previous or one.serial == newest
        ]
        lineage = [one for one in usable if header.follows(one.serial)]
        keep = thinning.Keep.parse(header.keep or thinning.DEFAULT)
        paths = {lineage[index].path for index in keep.choose([one.header.written for one in lineage])}
        if header.undone and header.written - header.rolled_back < UNDO_SECONDS:
            paths |= {one.path for one in usable if one.serial <= header.undone[-1][1]}
        with self._eraser.files:
            for path in layout.checkpoints(folder):
                if layout.serial_of(path) < newest and path not in paths:
                    path.unlink(missing_ok=True)  # a new owner may be pruning too
        return [one for one in usable if one.path in paths]
