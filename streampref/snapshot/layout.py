"""The files of a state folder.

    DIR/shard-0-of-1/00000003.owner                    the claim to epoch 3
    DIR/shard-0-of-1/00000003-00000017.streampref      that epoch's 17th checkpoint
    DIR/shard-0-of-1/00000004-00000000.streampref      a checkpoint that a rollback wrote
    DIR/5f3a09c1.rollback, DIR/5f3a09c1.commit         a rollback that has not taken effect

Checkpoints are ordered by (epoch, sequence). A writer creates its epoch's claim exclusively, so no
other process ever uses its file names, and a stalled former owner can neither outrank nor prune them.

A rollback writes a file for each shard, and all must count or none. So it first lists them in its
`.rollback` file, which hides them, and at the end renames its `.commit`, an empty list, over that.
Whoever claims a shard meanwhile removes the `.commit`, and the rollback can then never take effect.
"""

import os
import re
import secrets
import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from streampref.core.errors import StateError
from streampref.snapshot import container

if sys.platform != "win32":
    import fcntl

_CHECKPOINT = re.compile(r"(\d+)-(\d+)\.streampref")
_CLAIM = re.compile(r"(\d+)\.owner")
_PARTIAL = re.compile(rf"(\d+)-\d+\.streampref\.\w+{re.escape(container.PARTIAL_SUFFIX)}")
_SEQUENCES = 1 << 32


class SupersededError(StateError):
    """Another process has claimed the shard since this writer did. `owner` is the name that it gave."""

    def __init__(self, folder: Path, owner: str) -> None:
        super().__init__(
            f"another process ({owner or 'unnamed'}) has taken over {folder}, so this one stops; "
            "the state is whole. Give each its own state folder, or run this again when the other has ended."
        )
        self.owner = owner


class Claim:
    """A shard's next epoch. Its file stays locked until `release`, or until the process ends."""

    def __init__(self, folder: Path, owner: str) -> None:
        self.folder, self.owner = folder, owner
        folder.mkdir(parents=True, exist_ok=True)
        while True:
            claims = _numbered(folder, _CLAIM)
            self.epoch = 1 + max(map(epoch_of, claims + _numbered(folder, _CHECKPOINT)), default=0)
            with suppress(FileExistsError):
                file = os.open(folder / f"{self.epoch:08}.owner", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
                break
        self.release = weakref.finalize(self, os.close, file)
        os.write(file, owner.encode())
        if sys.platform != "win32":
            with suppress(OSError):  # without locks, the epoch alone keeps writers apart
                fcntl.flock(file, fcntl.LOCK_EX)
        for commit in folder.parent.glob("*.commit"):
            commit.unlink(missing_ok=True)
        for path in [*claims, *_numbered(folder, _PARTIAL), *_hidden(folder)]:
            if epoch_of(path) < self.epoch:
                path.unlink(missing_ok=True)

    def path(self, sequence: int) -> Path:
        return self.folder / f"{self.epoch:08}-{sequence:08}.streampref"

    def require_current(self) -> None:
        """Raise `SupersededError` if another process has claimed the shard."""
        claims = _numbered(self.folder, _CLAIM)
        if claims and epoch_of(claims[-1]) > self.epoch:
            owner = ""
            with suppress(FileNotFoundError):
                owner = claims[-1].read_text(encoding="utf-8")
            raise SupersededError(self.folder, owner)


def running_owner(folder: Path) -> str | None:
    """The name of the process that holds the shard now, where the file system can tell."""
    if sys.platform != "win32" and (claims := _numbered(folder, _CLAIM)):
        with suppress(OSError), claims[-1].open(encoding="utf-8") as claim:
            try:
                fcntl.flock(claim, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return claim.read()
    return None


def checkpoints(folder: Path) -> list[Path]:
    """A shard's, oldest first."""
    paths = _numbered(folder, _CHECKPOINT)
    hidden = _hidden(folder) if any(serial_of(path) % _SEQUENCES == 0 for path in paths) else []
    return [path for path in paths if path not in hidden]


@contextmanager
def all_or_none(claims: Sequence[Claim]) -> Iterator[list[Path]]:
    """Gives a path to write in each shard. They become checkpoints together, when the block ends."""
    root, token = claims[0].folder.parent, secrets.token_hex(4)
    listing, commit = root / f"{token}.rollback", root / f"{token}.commit"
    paths = [claim.path(0) for claim in claims]
    for claim in claims:
        container.sync_folder(claim.folder)
    for stale in root.glob("*.rollback"):  # the claims have removed what it hid
        stale.unlink(missing_ok=True)
    container.write({"hidden": {path.parent.name: path.name for path in paths}}, listing)
    try:
        container.write({"hidden": {}}, commit)
        yield paths
        for claim in claims:
            claim.require_current()
    except Exception:
        for path in [*paths, commit, listing]:
            path.unlink(missing_ok=True)
        raise
    try:
        commit.replace(listing)
    except FileNotFoundError:
        raise SupersededError(root, "") from None
    listing.unlink(missing_ok=True)
    container.sync_folder(root)


def epoch_of(path: Path) -> int:
    return int(re.split(r"[-.]", path.name)[0])


def serial_of(path: Path) -> int:
    """A checkpoint's epoch and sequence as one number, which keeps their order."""
    epoch, sequence = path.stem.split("-")
    return int(epoch) * _SEQUENCES + int(sequence)


def name_of(serial: int) -> str:
    """As in `3-17`."""
    return "{}-{}".format(*divmod(serial, _SEQUENCES))


def _hidden(folder: Path) -> list[Path]:
    names = []
    for listing in folder.parent.glob("*.rollback"):
        with suppress(FileNotFoundError):
            names.append(container.read(listing)["hidden"].get(folder.name))
    return [folder / name for name in names if name and _CHECKPOINT.fullmatch(name)]


def _numbered(folder: Path, pattern: re.Pattern[str]) -> list[Path]:
    """The files whose names match, in the order of the numbers that the pattern captures."""
    matches = ((pattern.fullmatch(path.name), path) for path in folder.glob("*"))
    return [path for _, path in sorted((list(map(int, m.groups())), path) for m, path in matches if m)]
