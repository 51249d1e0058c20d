"""Going back to a kept checkpoint: it is copied, without forgotten users, to be the newest."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import msgspec

from streampref import journal
from streampref.core.errors import StateError
from streampref.events.ledger import Ledger
from streampref.snapshot import checkpoint, container, kafka_source, layout
from streampref.snapshot.checkpoint import Checkpoint, Outline
from streampref.snapshot.eraser import erased, ledger_with
from streampref.snapshot.folder import StateFolder
from streampref.snapshot.skips import Skips
from streampref.snapshot.stretches import JOURNAL, Span
from streampref.snapshot.writer import Writer

FILES = "files"
"""In a horizon. Files may come again at any time, so a state is never past it."""
FORMER_LEDGERS = "former_files"
"""In `sources`: the ledgers that rollbacks replaced, which tell the rows that have been seen."""


def restorable(state: StateFolder) -> list[list[Outline]]:
    """For each shard, the checkpoints that it can go back to, oldest first."""
    shards = []
    for folder in state.folders():
        if not (kept := checkpoint.outlines(folder)):
            raise StateError(f"{folder} has no readable checkpoint, and all shards must go back together.")
        shards.append([one for one in kept if one.serial >= kept[-1].header.oldest])
    return shards


def require_stopped(state: StateFolder) -> None:
    for folder in state.folders():
        if (owner := layout.running_owner(folder)) is not None:
            raise StateError(
                f"`{owner}` is running on {folder}. Stop every process that learns into this state, "
                "standbys too, then roll back. A plain `serve` can stay."
            )
        journal.require_free(folder)


def roll_back(state: StateFolder, targets: Sequence[Outline], skips: Skips) -> list[Path]:
    """Restore one checkpoint of each shard, or on any failure none. Gives the new newest ones."""
    require_stopped(state)
    with ExitStack() as stack:
        claims = [layout.Claim(folder, "rollback") for folder in state.folders()]
        for claim in claims:
            stack.callback(claim.release)
        closed: dict[str, int] = {}  # every shard reads what each has forwarded
        for target in targets:
            newest = checkpoint.outlines(target.path.parent)[-1]
            closed |= kafka_source.closed(target.sources, newest.sources)
        now = round(time.time(), 3)  # the same in all, so that no time falls within the rollback
        with layout.all_or_none(claims) as paths:
            for target, path in zip(targets, paths, strict=True):
                container.write(_restored(target.path, path, skips, closed, now).to_state(), path)
        for claim in claims:  # finishes any erasure that a crash left half done
            Writer(claim, checkpoint.read_newest(claim.folder), None).close()
    return paths


def _restored(source: Path, path: Path, skips: Skips, closed: dict[str, int], now: float) -> Checkpoint:
    newest = checkpoint.read_newest(path.parent)
    serial, new_serial = layout.serial_of(source), layout.serial_of(path)
    if newest is None or not newest.header.oldest <= serial <= layout.serial_of(newest.path):
        raise StateError(f"{source} is damaged, or no longer kept. List the checkpoints, and choose another.")
    old = erased(checkpoint.read(source), newest.recovery.erasures, new_serial, newest.sources)
    sources, recovery, reached = old.sources, old.recovery, kafka_source.reached(newest.sources)
    if "files" in newest.sources:
        events = old.learner.events
        former = ledger_with((), newest.sources["files"], newest.learner.events)
        sources[FORMER_LEDGERS] = [*newest.sources.get(FORMER_LEDGERS, []), former]
        sources["files"] = Ledger(sources.get("files"), events).to_state(events)
        sources["files"]["forgotten"] = former["forgotten"]
        reached[FILES] = 1
    recovery.go_back(serial, newest.recovery, reached)
    kafka_source.reopen(sources, newest.sources)
    recovery.detour.closed |= closed
    skips.add_to(recovery, newest.recovery)
    spans = [one for one in recovery.detour.stretches if isinstance(one, Span) and one.log == JOURNAL]
    sources = journal.passing_over(sources, [range(span.first, span.last + 1) for span in spans])
    undone = (*old.header.undone, (serial, new_serial))
    header = msgspec.structs.replace(
        newest.header, written=now, erased_to=new_serial, undone=undone, rolled_back=now
    )
    return replace(old, path=path, sources=sources, header=header)
