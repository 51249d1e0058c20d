"""What a checkpoint holds, and reading one."""

import logging
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from streampref.core.errors import StateError
from streampref.core.types import State
from streampref.snapshot import container, layout, models
from streampref.snapshot.recovery import Detour, Recovery
from streampref.snapshot.routing import Routing

if TYPE_CHECKING:
    from streampref.learner import Learner

log = logging.getLogger(__name__)


class Header(msgspec.Struct, frozen=True):
    """A checkpoint's place among the others. Those are named by `layout.serial_of`."""

    written: float
    """Unix time. A file's own time would not survive a copy."""
    keep: str | None = None
    erased_to: int = 0
    """It holds nobody who was forgotten between it and that checkpoint."""
    oldest: int = 0
    """The record of forgets begins here, so no checkpoint before it can be restored. Format 1 had none."""
    undone: tuple[tuple[int, int], ...] = ()
    """For each rollback that led here, the checkpoint that it went back to and the one that it wrote."""
    rolled_back: float = 0.0
    """The time of the last of them."""

    def follows(self, serial: int) -> bool:
        """Whether no rollback has undone that earlier checkpoint."""
        return not any(restored < serial < written for restored, written in self.undone)


@dataclass(frozen=True)
class Checkpoint:
    """A learner, and how far it has read each source: `sources["files"]`, `sources["kafka"]`."""

    learner: "Learner"
    sources: dict[str, Any]
    routing: Routing
    path: Path
    header: Header
    recovery: Recovery

    @property
    def written(self) -> float:
        """Unix time."""
        return self.header.written

    def to_state(self) -> State:
        return models.pack(self.learner) | {
            "sources": self.sources,
            "routing": asdict(self.routing),
            "header": msgspec.to_builtins(self.header),
            "recovery": self.recovery.to_state(),
        }


@dataclass(frozen=True)
class Outline:
    """What can be told of a checkpoint without loading it. Arrays in `sources` are None."""

    path: Path
    header: Header
    sources: dict[str, Any]
    events: int
    detour: Detour
    size: int

    @property
    def serial(self) -> int:
        return layout.serial_of(self.path)


def outlines(folder: Path) -> list[Outline]:
    """Of a shard's checkpoints, oldest first, without those that are plainly damaged."""
    found = []
    for path in layout.checkpoints(folder):
        with suppress(FileNotFoundError, container.DamagedError, msgspec.ValidationError):
            match state := container.read_outline(path):
                case {"sources": dict(sources), "model": {"events": int(events)}}:
                    detour, size = Detour.of(state.get("recovery")), path.stat().st_size
                    found.append(Outline(path, _header(state, path), sources, events, detour, size))
    return found


def read_newest(folder: Path) -> Checkpoint | None:
    paths = layout.checkpoints(folder)
    for path in reversed(paths):
        try:
            return read(path)
        except FileNotFoundError:
            if layout.checkpoints(folder) == paths:
                raise
            return read_newest(folder)  # pruned since the listing
        except container.DamagedError as error:
            log.warning("%s. Falling back to the checkpoint before it.", error)
    if paths:
        raise StateError(
            f"no checkpoint in {folder} is readable: all {len(paths)} are damaged. Restore one from a "
            "backup, or move that folder away to learn again from the start of the stream."
        )
    return None


def read(path: Path) -> Checkpoint:
    state = container.read(path)
    match state:
        case {"kind": "Learner", "sources": dict(sources), "routing": {"shards": int(n), "modulus": int(m)}}:
            learner, recovery = models.unpack(state, path), Recovery(state.get("recovery"))
            learner.witness = recovery.witness
            return Checkpoint(learner, sources, Routing(n, m), path, _header(state, path), recovery)
    raise container.DamagedError(f"{path} is a snapshot, but not a checkpoint")


def _header(state: State, path: Path) -> Header:
    if "header" in state:
        return msgspec.convert(state["header"], Header)
    serial = layout.serial_of(path)
    return Header(round(path.stat().st_mtime, 3), erased_to=serial, oldest=serial)
