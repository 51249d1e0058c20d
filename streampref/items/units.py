"""Telling from one feature's values that its unit may have changed, as from dollars to cents.

There are two kinds of evidence. Items' own values all jump by one factor. Or, answer after answer, the values
lie far from the usual ones, and look like those times a factor. Only sizes count, so a zero says nothing.
"""

import math
from dataclasses import dataclass, field
from itertools import chain
from statistics import median
from typing import NamedTuple, Self

import numpy as np

LEAST_FACTOR = 6.0
"""A smaller one may be a sale or a rise, which the models should see as one."""
TAIL = 0.05
"""The share of a feature's values that lie beyond each end of its range."""
_USUAL = 64
"""The range is found anew after this many values, from these and as many before."""
_LEAST_ANSWERS = 24
"""A run is judged at this length, and again each time that it has doubled."""
_DOUBLINGS = 4
_LONGEST_RUN = 1 << 16
_MISS = 2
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
_ROUGHLY, _EXACTLY = 1.25, 1.01
_CALM = 100
"""Comparisons or ratings."""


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


@dataclass(slots=True)
class Trace:
    """The recent past of one feature."""

    born: float
    last_seen: float = 0
    changes: float = 0
    previous: float = 0  # the last size
    low: float = 0
    high: float = math.inf
    score: float = 0  # of the run, which ends at 0
    answers: float = 0  # in the run
    since: float = 0  # when the run began
    usual: list[float] = field(default_factory=list)
    run: list[float] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)

    def see(self, size: float, now: int) -> Change | None:
        """A cumulative sum test, for values beyond the range on one side."""
        if size == self.previous:  # as in a file sorted by item, a repeat is no further evidence
            return None
        later, self.previous, self.last_seen = now > self.last_seen, size, now
        if not self.run and self.low <= size <= self.high:
            self.usual.append(size)
            if len(self.usual) % _USUAL == 0:
                self._find_range()
            return None
        if not self.run:
            self.score, self.answers, self.since = 0, 0, now
        self.run.append(size)
        self.score += 1 if self._is_beyond(size) else -_MISS
        self.answers += later
        # A feature that keeps changing its unit more likely has several kinds of item.
        length = self.answers / (_LEAST_ANSWERS * 2 ** min(self.changes, _DOUBLINGS))
        if self.score <= 0 or length > 2**_DOUBLINGS or len(self.run) > _LONGEST_RUN:
            usual, self.run = self.usual + self.run, []
            found_at, self.usual = len(self.usual) // _USUAL, usual
            if len(usual) // _USUAL > found_at:
                self._find_range()
        elif later and length >= 1 and math.log2(length).is_integer():
            return self._judge_run()
        return None

    def step(self, step: Step) -> Change | None:
        """Looks back over the latest steps for those that agree with this one."""
        self.steps.append(step)
        del self.steps[: -2 * ENOUGH_JUMPS]
        if not step.is_jump:
            return None
        score = best = first = 0
        for at in reversed(range(len(self.steps))):
            score += 1 if _agree(self.steps[at].ratio, step.ratio, _ROUGHLY) else -_MISS
            best, first = (score, at) if score > best else (best, first)
        steps, earlier = self.steps[first:], self.steps[:first]
        ratios = {one.item_row: one.ratio for one in steps if _agree(one.ratio, step.ratio, _ROUGHLY)}
        factor, since = median(ratios.values()), int(steps[0].clock)
        if len(ratios) < ENOUGH_JUMPS:
            calm = since - max([self.born, *(one.clock for one in earlier if one.is_jump)]) >= _CALM
            if not (calm and len(ratios) > 1 and all(_agree(one.ratio, factor, _EXACTLY) for one in steps)):
                return None
        rounded = 10.0 ** round(math.log10(factor))
        sizes = [one.size for one in steps if one.is_jump]
        return Change(rounded if _agree(factor, rounded, _EXACTLY) else factor, since, sizes, len(ratios))

    def after(self, now: int) -> Self:
        """The trace that follows a change of unit."""
        return type(self)(born=now, last_seen=now, changes=self.changes + 1)

    def _is_beyond(self, size: float) -> bool:
        return size > self.high if self.run[0] > self.high else size < self.low

    def _find_range(self) -> None:
        ordered, reach = sorted(self.usual[-2 * _USUAL :]), math.sqrt(LEAST_FACTOR)
        middle, tail = ordered[len(ordered) // 2], int(TAIL * len(ordered))
        self.low, self.high = min(ordered[tail], middle / reach), max(ordered[-1 - tail], middle * reach)
        del self.usual[:-_USUAL]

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

    def packed(self) -> list[float]:
        numbers = [getattr(self, name) for name in self.__slots__[:-3]]
        return [len(self.usual), len(self.run), *numbers, *self.usual, *self.run, *chain(*self.steps)]

    @classmethod
    def unpacked(cls, values: np.ndarray) -> Self:
        ends = np.cumsum([len(cls.__slots__) - 3, *values[:2].astype(int)])
        numbers, usual, run, steps = np.split(values[2:], ends)
        lists = usual.tolist(), run.tolist(), list(map(Step._make, steps.reshape(-1, 4).tolist()))
        return cls(*numbers.tolist() + list(lists))


def _agree(one: float, other: float, within: float) -> bool:
    return other / within <= one <= other * within


def _tamed_logs(sizes: list[float]) -> np.ndarray:
    logs = np.log(sizes)
    return logs.clip(*np.quantile(logs, [2 * TAIL, 1 - 2 * TAIL]))
