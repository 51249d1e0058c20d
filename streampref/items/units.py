"""Telling from one feature's values that its unit may have changed, as from dollars to cents.

There are two kinds of evidence. Items' own values all jump by one factor. Or, answer after answer, the values
lie far from the usual ones, and look like those times a factor. Only sizes count, so a zero says nothing.
"""

import math
from statistics import median
from typing import NamedTuple

import numpy as np

LEAST_FACTOR = 6.0
"""A smaller one may be a sale or a rise, which the models should see as one."""
TAIL = 0.05
"""The share of a feature's values that lie beyond each end of its range."""
USUAL = 64
"""The range is found anew after this many values, from these and as many before."""
LEAST_ANSWERS = 24
"""A run is judged at this length, and again each time that it has doubled."""
DOUBLINGS = 4
LONGEST_RUN = 1 << 16
MISS = 2
"""A value that does not fit a run undoes this many that do."""
_SPREAD_RATIO = 2.0
"""The logarithms of the new and the old values must be this alike in spread."""
_TREND = 0.6
"""Values that correlate with time by more than this are sorted, or growing."""
_ABRUPT = 0.75
"""The share of the shift that must lie between the halves next to it. Steady growth has 0.5."""
_FEW = 4
"""Half of the shift must lie between this many values on each side, as it would not in a random walk."""
ENOUGH_JUMPS = 32
"""This many items are enough in any catalogue. Fewer must agree exactly, and after a calm."""
ROUGHLY, _EXACTLY = 1.25, 1.01
CALM = 100
"""Comparisons or ratings."""
SMALLEST, LARGEST = 1e-60, 1e60
"""Other sizes are not watched."""


class Change(NamedTuple):
    factor: float
    since: int  # the clock when it came
    sizes: list[float]  # of the values since then that are in the new unit
    items: int  # how many jumped, or 0 if the evidence is a run


class Step(NamedTuple):
    """An item's value replaced an earlier one."""

    item_row: float
    ratio: float
    size: float
    clock: float

    @property
    def is_jump(self) -> bool:
        return not 1 / LEAST_FACTOR < self.ratio < LEAST_FACTOR


class Trace(NamedTuple):
    """The recent past of one feature, as `items.traces` hands it over to be judged."""

    usual: list[float]
    run: list[float]
    steps: list[Step]
    born: float
    low: float
    high: float
    since: float  # when the run began
    due: bool  # whether the run is to be judged
    jumped: int  # how many of the latest steps mostly agree with the last

    def judge(self) -> Change | None:
        return (self._judge_steps() if self.jumped else None) or (self._judge_run() if self.due else None)

    def _judge_steps(self) -> Change | None:
        step, steps, earlier = self.steps[-1], self.steps[-self.jumped :], self.steps[: -self.jumped]
        ratios = {one.item_row: one.ratio for one in steps if _agree(one.ratio, step.ratio, ROUGHLY)}
        factor, since = median(ratios.values()), int(steps[0].clock)
        if len(ratios) < ENOUGH_JUMPS:
            calm = since - max([self.born, *(one.clock for one in earlier if one.is_jump)]) >= CALM
            if not (calm and len(ratios) > 1 and all(_agree(one.ratio, factor, _EXACTLY) for one in steps)):
                return None
        rounded = 10.0 ** round(math.log10(factor))
        sizes = [one.size for one in steps if one.is_jump]
        return Change(rounded if _agree(factor, rounded, _EXACTLY) else factor, since, sizes, len(ratios))

    def _is_beyond(self, size: float) -> bool:
        return size > self.high if self.run[0] > self.high else size < self.low

    def _judge_run(self) -> Change | None:
        old, new = _tamed_logs(self.usual), _tamed_logs(self.run)
        shift = new.mean() - old.mean()
        if abs(shift) < math.log(LEAST_FACTOR) or min(old.std(), new.std()) < 1e-9:
            return None
        at_once = (new[: len(new) // 2].mean() - old[len(old) // 2 :].mean()) / shift > _ABRUPT
        at_once &= (new[:_FEW].mean() - old[-_FEW:].mean()) / shift > 0.5
        trend = max(abs(np.corrcoef(logs, np.arange(len(logs)))[0, 1]) for logs in (old, new))
        if not (at_once and trend < _TREND and _agree(old.std(), new.std(), _SPREAD_RATIO)):
            return None
        factor = self._factor_near(shift, math.sqrt(old.var() / len(old) + new.var() / len(new)))
        sizes = [size for size in self.run if self._is_beyond(size) or self.low <= size / factor <= self.high]
        return Change(factor, int(self.since), sizes, 0)

    def _factor_near(self, shift: float, error: float) -> float:
        """That which maps the old levels onto the new; or a power of ten, if likely; or the estimate."""
        old, new = np.unique(self.usual), np.array(self.run)
        for factor in np.sort(new)[len(new) // 2] / old:
            nearest = old[np.searchsorted(old, new / factor * (1 - 1e-6)).clip(max=len(old) - 1)]
            matched = np.isclose(nearest, new / factor, 1e-6, 0).mean()
            if matched > 1 - 2 * TAIL and abs(math.log(factor) - shift) < 4 * error:
                return float(f"{factor:.9g}")
        power = round(shift / math.log(10))
        return 10.0**power if abs(shift - power * math.log(10)) < 3 * error else math.exp(shift)


def _agree(one: float, other: float, within: float) -> bool:
    return other / within <= one <= other * within


def _tamed_logs(sizes: list[float]) -> np.ndarray:
    logs = np.log(sizes)
    return logs.clip(*np.quantile(logs, [2 * TAIL, 1 - 2 * TAIL]))
