"""Which checkpoints are kept."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from streampref.core.errors import OptionError

DEFAULT = "3,1h,1d"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def seconds_in(age: str) -> float | None:
    """Of a text such as `90m` or `1.5h`."""
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", age)
    return float(match[1]) * _SECONDS[match[2]] if match else None


@dataclass(frozen=True)
class Keep:
    """The `last` few, and two for each age A: one that is A to 2A old, and the one that will replace it."""

    last: int
    ages: tuple[float, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        last, *rest = (part.strip() for part in text.split(","))
        ages = tuple(filter(None, map(seconds_in, rest)))
        if not re.fullmatch(r"[1-9]\d{0,3}", last) or len(ages) < len(rest):
            raise OptionError(
                "keep must be how many of the last checkpoints to keep (1 to 9999), then any ages in "
                f"s, m, h or d, as in {DEFAULT}; not {text!r}"
            )
        return cls(int(last), ages)

    def choose(self, times: Sequence[float]) -> set[int]:
        """The indices to keep, given when each was written. The last is the present.

        A checkpoint can grow old only if it is kept while young, which is what the second of each age is
        for. The choice needs no memory, so it holds across restarts.
        """
        indices = range(len(times))
        kept = set(indices[-self.last :])
        for age in self.ages:
            old = max((index for index in indices if times[-1] - times[index] >= age), default=0)
            heir = next((index for index in indices[old:] if times[index] - times[old] >= age), old)
            kept |= {old, heir}
        return kept
