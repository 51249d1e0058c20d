"""What a rollback is asked to pass over, and which checkpoints come before that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streampref import journal
from streampref.core.errors import OptionError
from streampref.snapshot import kafka_source
from streampref.snapshot.checkpoint import Outline
from streampref.snapshot.recovery import Recovery
from streampref.snapshot.stretches import JOURNAL, Period, Span


class Lines(NamedTuple):
    name: str
    first: int
    last: int


@dataclass(frozen=True)
class Skips:
    periods: list[Period] = field(default_factory=list)
    spans: list[Span] = field(default_factory=list)
    lines: list[Lines] = field(default_factory=list)
    clear: bool = False
    """Drop those that rollbacks have named since the restored checkpoint, which otherwise stay."""

    def add_to(self, recovery: Recovery, newest: Recovery) -> None:
        lines = [
            Span(file_log(recovery, name), first, last, f"lines {first}-{last} of a file")
            for name, first, last in self.lines
        ]
        earlier = (recovery if self.clear else newest).detour.stretches
        recovery.detour.stretches = [*earlier, *self.periods, *self.spans, *lines]

    def reached_by(self, kept: Outline) -> str | None:
        """A stretch that the checkpoint has already learned from, or read beyond."""
        stream, catalogue = (list(kafka_source.positions(kept.sources, p)) for p in ("topics", "catalogue"))
        reached = {at.log: at.offset for at in stream + catalogue} | {JOURNAL: journal.position(kept.sources)}
        for span in self.spans:
            if reached.get(span.log, 0) > span.first:
                return span.label
        # Format 1 kept no timestamp, but cannot have learned what came after it was written.
        written = 1000 * kept.header.written
        times = [at.timestamp or written for at in stream if at.offset]
        times.append(min(kept.sources.get("kafka", {}).get("latest", 0), written))  # they need not rise
        return next((period.label for period in self.periods if max(times) >= period.first), None)

    def last_before(self, shards: Sequence[Sequence[Outline]]) -> list[Outline]:
        """Each shard's newest checkpoint that has nothing of the stretches, not even from other shards."""
        lineages = [[one for one in kept if kept[-1].header.follows(one.serial)] for kept in shards]
        clean = [[one for one in kept if not self.reached_by(one)] for kept in lineages]
        for kept, before in zip(lineages, clean, strict=True):
            if not before:
                raise OptionError(
                    f"no kept checkpoint in {kept[0].path.parent} is from before {self.reached_by(kept[0])}. "
                    "Begin the stretch later, or rebuild the state."
                )
        spoilt = {n: before[-1] for n, before in enumerate(clean) if before[-1] is not lineages[n][-1]}
        return [self._surest(before, spoilt) for before in clean]

    def _surest(self, clean: list[Outline], spoilt: dict[int, Outline]) -> Outline:
        """`spoilt` has the last clean checkpoint of each shard that has read from a stretch."""
        # A checkpoint tells no times of the catalogue, so one written beforehand is the surer.
        earlier = [one for one in clean if all(1000 * one.header.written < p.first for p in self.periods)]
        if earlier and not self.spans:
            return earlier[-1]
        for one in reversed(earlier or clean):
            if not any(kafka_source.has_heard(one.sources, n, last.sources) for n, last in spoilt.items()):
                return one
        raise OptionError(
            f"every kept checkpoint in {clean[0].path.parent} may have had items or biases of the stretch "
            "from other shards. Give --to a time to go back all the same, or rebuild the state."
        )


def file_log(recovery: Recovery, name: str) -> str:
    """A file's name may be that of a user who is later forgotten."""
    return f"file/{recovery.erasures.digest(name)}"
