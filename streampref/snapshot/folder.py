"""A folder of checkpoints that survives crashes, full disks and rival writers.

    DIR/shard-0-of-1/00000003.owner                    the claim to epoch 3
    DIR/shard-0-of-1/00000003-00000017.streampref      that epoch's 17th checkpoint

Checkpoints are ordered by (epoch, sequence). A writer creates its epoch's claim exclusively, so no
other process ever uses its file names, and a stalled former owner can neither outrank nor prune them.
"""

import logging
import re
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from itertools import pairwise
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streampref import journal
from streampref.core.errors import StateError
from streampref.snapshot import container, models
from streampref.snapshot.routing import Routing

if TYPE_CHECKING:
    from streampref.learner import Learner

KEEP = 3
"""Checkpoints kept for each shard."""
KEEP_SECONDS = 24 * 3600
"""A checkpoint that was replaced this long ago is removed at the next write, however few there are."""

_SHARD = re.compile(r"shard-\d+-of-(\d+)")
_CHECKPOINT = re.compile(r"(\d+)-(\d+)\.streampref")
_CLAIM = re.compile(r"(\d+)\.owner")
_PARTIAL = re.compile(rf"(\d+)-\d+\.streampref\.\w+{re.escape(container.PARTIAL_SUFFIX)}")
_ONE_SHARD = Routing()

log = logging.getLogger(__name__)


class SupersededError(StateError):
    """Another process has claimed the shard since this writer did. `owner` is the name that it gave."""

    def __init__(self, folder: Path, owner: str) -> None:
        super().__init__(
            f"another process ({owner or 'unnamed'}) has taken over {folder}, so this one stops; "
            "the state is whole. Give each its own state folder, or run this again when the other has ended."
        )
        self.owner = owner


@dataclass(frozen=True)
class Checkpoint:
    """A learner, and how far it has read each source: `sources["files"]`, `sources["kafka"]`."""

    learner: "Learner"
    sources: dict[str, Any]
    routing: Routing
    path: Path
    written: float
    """Unix time."""


class StateFolder:
    """The checkpoints of one model, or of each of its shards. Only `claim` changes the folder."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)

    def shards(self) -> int | None:
        """How many shards the state has, or None while it has no checkpoint."""
        for folder in sorted(self.path.glob("shard-*")):
            if (match := _SHARD.fullmatch(folder.name)) and _numbered(folder, _CHECKPOINT):
                return int(match[1])
        return None

    def newest_paths(self) -> list[Path | None]:
        """Each shard's newest file, unread: a cheap way to see that something has changed."""
        shards = self.shards() or 0
        listings = (_numbered(self.shard_path(shard, shards), _CHECKPOINT) for shard in range(shards))
        return [paths[-1] if paths else None for paths in listings]

    def newest(self, shard: int = 0, shards: int = 1) -> Checkpoint | None:
        """One shard's newest whole checkpoint, or None if it never had one. It learns the journal's rest."""
        self.require_shards(shards)
        folder = self.shard_path(shard, shards)
        found = _read_newest(folder)
        return found and replace(found, sources=journal.catch_up(folder, found.learner, found.sources))

    def read(self) -> list[Checkpoint]:
        """The newest whole checkpoint of every shard, in order."""
        shards = self.shards()
        if shards is None:
            raise StateError(
                f"{self.path} holds no checkpoint. Name the folder given to `replay` or `consume` as --state."
            )
        checkpoints = []
        for shard in range(shards):
            if (checkpoint := self.newest(shard, shards)) is None:
                raise StateError(
                    f"shard {shard} of {shards} has no checkpoint in {self.path}. "
                    "Wait until a worker has taken it, and see that all workers share this folder."
                )
            checkpoints.append(checkpoint)
        return checkpoints

    def claim(
        self,
        owner: str = "replay",
        shard: int = 0,
        shards: int = 1,
        accept: Callable[[Checkpoint], object] = lambda checkpoint: None,
    ) -> "tuple[Writer, Checkpoint | None]":
        """Become the shard's only writer. Also gives the checkpoint to continue from, if there is one.

        `accept` may raise to refuse the state. It runs first, so that a process started by mistake
        does not unseat the rightful owner.
        """
        folder = self.shard_path(shard, shards)
        journal.require_free(folder, owner)
        seen = _numbered(folder, _CHECKPOINT)
        if checkpoint := self.newest(shard, shards):
            accept(checkpoint)
        epoch = _claim_epoch(folder, owner)
        # The former owner may have written once more in the meantime.
        if _numbered(folder, _CHECKPOINT) != seen and (checkpoint := self.newest(shard, shards)):
            accept(checkpoint)
        return Writer(folder, epoch, checkpoint.path if checkpoint else None), checkpoint

    def require_shards(self, shards: int) -> None:
        if (saved := self.shards()) not in (None, shards):
            raise StateError(
                f"the state in {self.path} has {saved} shard(s), not {shards}, and users cannot move between "
                f"shards. Continue it with `consume --shards {saved}`, or build a new state: run with a new "
                "--state folder and a new --group from the start of the topic, and switch over once it has "
                "caught up."
            )

    def shard_path(self, shard: int = 0, shards: int = 1) -> Path:
        return self.path / f"shard-{shard}-of-{shards}"


class Writer:
    """Writes one shard's checkpoints for one epoch. `StateFolder.claim` makes it."""

    def __init__(self, folder: Path, epoch: int, continued: Path | None) -> None:
        self._folder = folder
        self._epoch = epoch
        self._sequence = 0
        self._previous = continued

    def write(
        self,
        learner: "Learner",
        sources: dict[str, Any],
        routing: Routing = _ONE_SHARD,
        lock: AbstractContextManager[Any] | None = None,
    ) -> Path:
        """Add a checkpoint and prune old ones. `lock` is held only while the learner lists its state."""
        self.require_current()
        with lock or nullcontext():
            state = models.pack(learner)
        self._sequence += 1
        path = self._folder / f"{self._epoch:08}-{self._sequence:08}.streampref"
        try:
            container.write(state | {"sources": sources, "routing": asdict(routing)}, path)
        finally:
            # Only a claim made after this point is sure to continue from the new file.
            self.require_current()
        self._prune(path)
        self._previous = path
        return path

    def require_current(self) -> None:
        """Raise `SupersededError` if another process has claimed the shard."""
        claims = _numbered(self._folder, _CLAIM)
        if claims and _epoch_of(claims[-1]) > self._epoch:
            owner = ""
            with suppress(FileNotFoundError):
                owner = claims[-1].read_text(encoding="utf-8")
            raise SupersededError(self._folder, owner)

    def _prune(self, newest: Path) -> None:
        paths = [path for path in _numbered(self._folder, _CHECKPOINT) if _epoch_of(path) <= self._epoch]
        # What lies between the last two of this line is damaged, or came late from a former owner.
        line = [*paths[: paths.index(self._previous) + 1], newest] if self._previous in paths else [newest]
        with suppress(FileNotFoundError):  # a new owner is pruning too
            oldest = time.time() - KEEP_SECONDS
            kept = [path for path, successor in pairwise(line[-KEEP:]) if successor.stat().st_mtime > oldest]
            for path in set(paths) - {*kept, newest}:
                path.unlink()


def _numbered(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    """The files whose names match, in the order of the numbers that the pattern captures."""
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*"))
    return [path for _, path in sorted((list(map(int, m.groups())), path) for m, path in matches if m)]


def _epoch_of(path: Path) -> int:
    return int(re.split(r"[-.]", path.name)[0])


def _claim_epoch(folder: Path, owner: str) -> int:
    folder.mkdir(parents=True, exist_ok=True)
    while True:
        claims = _numbered(folder, _CLAIM)
        epoch = 1 + max(map(_epoch_of, claims + _numbered(folder, _CHECKPOINT)), default=0)
        with suppress(FileExistsError), (folder / f"{epoch:08}.owner").open("x", encoding="utf-8") as claim:
            claim.write(owner)
            break
    for path in claims + _numbered(folder, _PARTIAL):
        if _epoch_of(path) < epoch:
            path.unlink(missing_ok=True)
    return epoch


def _read_newest(folder: Path) -> Checkpoint | None:
    paths = _numbered(folder, _CHECKPOINT)
    for path in reversed(paths):
        try:
            return _read_checkpoint(path)
        except FileNotFoundError:
            if _numbered(folder, _CHECKPOINT) == paths:
                raise
            return _read_newest(folder)  # pruned since the listing
        except container.DamagedError as error:
            log.warning("%s. Falling back to the checkpoint before it.", error)
    if paths:
        raise StateError(
            f"no checkpoint in {folder} is readable: all {len(paths)} are damaged. Restore one from a "
            "backup, or move that folder away to learn again from the start of the stream."
        )
    return None


def _read_checkpoint(path: Path) -> Checkpoint:
    written = path.stat().st_mtime
    state = container.read(path)
    match state:
        case {"kind": "Learner", "sources": dict(sources), "routing": {"shards": int(n), "modulus": int(m)}}:
            return Checkpoint(models.unpack(state, path), sources, Routing(n, m), path, written)
    raise container.DamagedError(f"{path} is a snapshot, but not a checkpoint")
