"""A folder of checkpoints that survives crashes, full disks and rival writers. `layout` names its files."""

import re
from collections.abc import Callable
from dataclasses import replace
from os import PathLike
from pathlib import Path

from streampref import journal
from streampref.core.errors import StateError
from streampref.snapshot import layout
from streampref.snapshot.checkpoint import Checkpoint, read_newest
from streampref.snapshot.thinning import Keep
from streampref.snapshot.writer import Writer

_SHARD = re.compile(r"shard-\d+-of-(\d+)")


class StateFolder:
    """The checkpoints of one model, or of each of its shards. Only `claim` changes the folder.

    `keep` says which checkpoints its writers keep, as in "3,1h,1d". The state remembers it.
    """

    def __init__(self, path: str | PathLike[str], keep: str | None = None) -> None:
        self.path = Path(path)
        self._keep = keep
        if keep is not None:
            Keep.parse(keep)

    def shards(self) -> int | None:
        """How many shards the state has, or None while it has no checkpoint."""
        for folder in sorted(self.path.glob("shard-*")):
            if (match := _SHARD.fullmatch(folder.name)) and layout.checkpoints(folder):
                return int(match[1])
        return None

    def newest_paths(self) -> list[Path | None]:
        """Each shard's newest file, unread: a cheap way to see that something has changed."""
        shards = self.shards() or 0
        listings = (layout.checkpoints(self.shard_path(shard, shards)) for shard in range(shards))
        return [paths[-1] if paths else None for paths in listings]

    def newest(self, shard: int = 0, shards: int = 1) -> Checkpoint | None:
        """One shard's newest whole checkpoint, or None if it never had one. It learns the journal's rest."""
        self.require_shards(shards)
        folder = self.shard_path(shard, shards)
        found = read_newest(folder)
        return found and replace(found, sources=journal.catch_up(folder, found.learner, found.sources))

    def folders(self) -> list[Path]:
        """Of every shard, in order."""
        shards = self.shards()
        if shards is None:
            raise StateError(
                f"{self.path} holds no checkpoint. Name the folder given to `replay` or `consume` as --state."
            )
        return [self.shard_path(shard, shards) for shard in range(shards)]

    def read(self) -> list[Checkpoint]:
        """The newest whole checkpoint of every shard, in order."""
        shards, checkpoints = len(self.folders()), []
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
        seen = layout.checkpoints(folder)
        if checkpoint := self.newest(shard, shards):
            accept(checkpoint)
        claim = layout.Claim(folder, owner)
        # The former owner may have written once more in the meantime.
        if layout.checkpoints(folder) != seen and (checkpoint := self.newest(shard, shards)):
            accept(checkpoint)
        return Writer(claim, checkpoint, self._keep), checkpoint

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
