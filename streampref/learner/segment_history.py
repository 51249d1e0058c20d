"""The sizes of the segments, sampled ever more rarely as the stream grows."""

from dataclasses import dataclass, field
from typing import Any

FIRST_GAP = 100
MOST_SAMPLES = 128


@dataclass
class SegmentHistory:
    """`due` is the number of choices, picks and rankings that remain until the next sample."""

    samples: list[dict[str, Any]] = field(default_factory=list)
    due: int = FIRST_GAP
    next_at: int = FIRST_GAP

    def record(self, sizes: dict[int, int]) -> None:
        if sizes:
            self.samples.append({"n": self.next_at, "sizes": {str(k): int(n) for k, n in sizes.items()}})
        if len(self.samples) > MOST_SAMPLES:
            del self.samples[1::2]
        self.due = max(FIRST_GAP, self.next_at // 16)
        self.next_at += self.due
