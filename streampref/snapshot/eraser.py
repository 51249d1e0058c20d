"""Erases forgotten users from the older checkpoints and then from the journal, on a thread of its own."""

import logging
import threading
import time
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from streampref import journal
from streampref.core.errors import StateError
from streampref.events.ledger import Ledger, files_of
from streampref.snapshot import checkpoint, container, layout
from streampref.snapshot.checkpoint import Checkpoint, Outline
from streampref.snapshot.erasures import Erasures

_REST_FACTOR, _LONGEST_REST = 9, 60.0
"""A pass is followed by a rest: it takes a tenth of the time, unless that would delay the next too long."""
_RETRY_SECONDS = 10.0
_ONE_AT_A_TIME = threading.Lock()
"""However many shards a process holds, it loads only one more model."""

log = logging.getLogger(__name__)


class Eraser:
    def __init__(self, claim: layout.Claim) -> None:
        self._claim = claim
        self.files = threading.Lock()
        """Held while checkpoints are removed or replaced, so that none comes back."""
        self._handover = threading.Lock()
        self._next: tuple[list[Outline], Erasures] | None = None
        self._thread: threading.Thread | None = None
        self._hurried = threading.Event()
        self._rested_at = 0.0

    def begin(self, kept: list[Outline], erasures: Erasures) -> None:
        """`erasures` are those of the last of `kept`."""
        if any(_is_due(one, erasures) or journal.position(one.sources) for one in kept):
            with self._handover:
                self._next = kept, erasures
                if self._thread is None:
                    self._thread = threading.Thread(target=self._run, name="streampref-eraser")
                    self._thread.start()

    def finish(self) -> None:
        self._hurried.set()
        if thread := self._thread:
            thread.join()
        self._hurried.clear()

    def _run(self) -> None:
        while True:
            hurried = self._hurried.wait(self._rested_at - time.monotonic())
            may_retry = not hurried and threading.main_thread().is_alive()
            with self._handover:
                work, self._next = self._next, None
                if work is None:
                    self._thread = None
                    return
            with _ONE_AT_A_TIME:
                started, least_rest = time.monotonic(), 0.0
                try:
                    self._pass(*work)
                except layout.SupersededError:
                    pass  # the new owner has the same record
                except Exception:
                    log.exception("Forgotten users may remain in %s for now.", self._claim.folder)
                    with self._handover:  # an idle shard may not be written again for an hour
                        if may_retry and self._next is None:
                            self._next = work
                    least_rest = _RETRY_SECONDS
                now = time.monotonic()
                self._rested_at = now + min(max(_REST_FACTOR * (now - started), least_rest), _LONGEST_REST)

    def _pass(self, kept: list[Outline], erasures: Erasures) -> None:
        newest = kept[-1]
        for one in checkpoint.outlines(self._claim.folder):
            if one.serial < newest.serial and _is_due(one, erasures):
                try:
                    old = erased(checkpoint.read(one.path), erasures, newest.serial, newest.sources)
                    container.write(old.to_state(), one.path, self._replace)
                except (StateError, OSError, MemoryError) as error:
                    self._claim.require_current()
                    if one.path.exists():
                        log.warning("Removing %s, which may hold forgotten users: %s", one.path, error)
                        one.path.unlink(missing_ok=True)
        positions = [journal.position(one.sources) for one in kept]
        self._claim.require_current()
        # Until it has been learned again, the journal needs the forgets that follow a merge in a stretch.
        skip = journal.skipped(newest.sources) if positions[-1] == max(positions) else []
        journal.tidy(self._claim.folder, keep_from=min(positions), erased_to=max(positions), skip=skip)

    def _replace(self, partial: Path, path: Path) -> None:
        with self.files:
            self._claim.require_current()
            if path.exists():
                partial.replace(path)


def erased(old: Checkpoint, erasures: Erasures, serial: int, sources: Mapping[str, Any]) -> Checkpoint:
    """`old`, which is used up, without those forgotten by the checkpoint with this serial and sources."""
    learner, own = old.learner, old.sources
    if forgotten := old.recovery.erase(learner, erasures.after(layout.serial_of(old.path))):
        if "files" in own:
            names = {file["name"] for file in files_of(sources.get("files"))}
            own["files"] = ledger_with(names, own["files"], learner.events)
        if merges := own.get("kafka", {}).get("merges"):  # format 1's, as in `kafka.merges.forget`
            merges[:] = [
                [guest, None if erasures.digest(user) in forgotten else user, when]
                for guest, user, when in merges
                if erasures.digest(guest) not in forgotten
            ]
    return replace(old, header=msgspec.structs.replace(old.header, erased_to=serial))


def ledger_with(names: Collection[str], saved: Any, events: int) -> dict[str, Any]:
    """A saved ledger without what could tell who was forgotten: other files' names, and exact digests."""
    ledger = Ledger(saved, events)
    ledger.keep_only(names)
    return ledger.to_state(events)


def _is_due(kept: Outline, erasures: Erasures) -> bool:
    return erasures.after(kept.header.erased_to).has_forgets()
