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
        for period in self.periods:
            # Format 1 kept no timestamp, but cannot have learned what came after it was written.
            times = [at.timestamp or 1000 * kept.header.written for at in stream if at.offset]
            if any(time >= period.first for time in times):
                return period.label
        return None

    def last_before(self, shards: Sequence[Sequence[Outline]]) -> list[Outline]:
        """Each shard's newest checkpoint that has nothing of the stretches, not even from other shards."""
        lines = [[one for one in kept if kept[-1].header.follows(one.serial)] for kept in shards]
        clean = [[one for one in line if not self.reached_by(one)] for line in lines]
        # A checkpoint tells only the time of its last messages, so one written beforehand is the surer.
        clean = [[one for one in line if self._predates(one)] or line for line in clean]
        while all(clean):
            chosen = [line[-1] for line in clean]
            spoilt = {n: one for n, one in enumerate(chosen) if one is not lines[n][-1]}
            hearers = [n for n, one in enumerate(chosen) if self._has_heard(one, spoilt)]
            if not hearers:
                return chosen
            for number in hearers:
                clean[number].pop()
        oldest = lines[[*map(bool, clean)].index(False)][0]
        raise OptionError(
            f"no kept checkpoint in {oldest.path.parent} is from before "
            f"{self.reached_by(oldest) or 'the other shards passed on what they learned of the stretch'}. "
            "Begin the stretch later, or rebuild the state."
        )

    def _predates(self, kept: Outline) -> bool:
        return all(1000 * kept.header.written < period.first for period in self.periods)

    def _has_heard(self, kept: Outline, spoilt: dict[int, Outline]) -> bool:
        """Whether it may have had biases or items of the stretches from shards that go back to `spoilt`."""
        if not self.spans and self._predates(kept):
            return False
        notes = kept.sources.get("kafka", {})
        heard, forwarded = (notes.get("exchange") or {}).get("heard", {}), notes.get("forwarded", {})
        return any(
            heard.get(str(number), 0) > sender.events
            or any(forwarded.get(at.origin, -1) >= at.offset for at in kafka_source.positions(sender.sources))
            for number, sender in spoilt.items()
            if sender is not kept
        )


def file_log(recovery: Recovery, name: str) -> str:
    """A file's name may be that of a user who is later forgotten."""
    return f"file/{recovery.erasures.digest(name)}"
