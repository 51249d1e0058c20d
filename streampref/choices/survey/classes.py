"""A population of a few classes, for people who fall into groups with gaps between them.

    taste = mean + shifts[class[person]] + spread * score[person] + loadings @ factors[person]

One normal population must be wide to span such groups. It then has room for tastes far beyond any group's,
which answers that are nearly always the same cannot rule out, so every taste comes out too large.
"""

from itertools import combinations

import numpy as np
from scipy.special import bdtr

from streampref.choices import priors
from streampref.choices.refresh.grouping import group_means, groupings, metric_of
from streampref.choices.survey.chain import SCALES, Chain, Draw
from streampref.core.jit.simd import LANES


def settled(chain: Chain, sweeps: int) -> Chain:
    """The chain after some sweeps. If they show groups that stand apart, a settled one with those classes."""
    seen = np.median(np.diff(chain.tasks.firsts)) >= priors.DISTINCT_ANSWERS and chain.draw.loadings.size
    looks, tastes = range(sweeps // 2, sweeps if seen else 0, priors.TASTE_PACE), np.zeros((1, 1))
    for sweep in range(sweeps):
        chain.sweep()
        if sweep in looks:
            tastes = tastes + chain.tastes().T / len(looks)
    if not looks or (classes := _classes(tastes @ metric_of(chain.gram))) is None:
        return chain
    chain = ClassChain(chain, classes, group_means(tastes, classes, classes.max() + 1)[0])
    for _ in range(sweeps):
        chain.sweep()
    return chain


def _classes(points: np.ndarray) -> np.ndarray | None:
    """(people,) the finest grouping of points (people, axes) in which all groups stand apart."""
    most = min(priors.MOST_CLASSES, len(points) // priors.LEAST_CLASS)
    found = groupings(points, most, np.random.default_rng(0)) if most > 1 else {}
    for count, groups in sorted(found.items(), reverse=True):
        parts = [points[groups == group] for group in range(count)]
        if min(map(len, parts)) >= priors.LEAST_CLASS and all(_gap(*two) for two in combinations(parts, 2)):
            return groups
    return None


def _gap(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether the middle third between two groups' centres is nearly empty, and not by chance.

    The groups' own spreads would mislead, since the normal population has stretched them outwards.
    Halves of an even spread have a sixth of their people there, and halves of a normal one have more.
    """
    line = one.mean(0) - other.mean(0)
    places = (np.vstack([one, other]) - other.mean(0)) @ line / (line @ line)
    between, count = np.count_nonzero(np.abs(places - 1 / 2) < 1 / 6), len(places)
    return bool(between <= priors.GAP_SHARE * count and bdtr(between, count, 1 / 6) < priors.GAP_CHANCE)


class ClassChain(Chain):
    """Draws each person's class, and the classes' shares and shifts too."""

    def __init__(self, plain: Chain, classes: np.ndarray, centres: np.ndarray) -> None:
        """Start from classes (people,) with the tastes `centres` (classes, columns)."""
        super().__init__(plain.tasks, plain.features, plain.items, plain.groups, True, plain.seed)
        self.classes, self.shifts, self.shares = classes, centres.copy(), np.ones(len(centres)) / len(centres)
        self.shift_prior = np.ones(len(self.x))
        self.residuals -= self._of_rows(self._lifts(self.shifts))
        self._regroup()

    def _lifts(self, shifts: np.ndarray) -> np.ndarray:
        """(classes, rows): what each class's shift adds to the utilities."""
        return shifts.astype(np.float32) @ self.x[:, :-LANES]

    def _of_rows(self, values: np.ndarray) -> np.ndarray:
        """(rows,) from values (classes, rows), each by its person's class."""
        return values[np.repeat(self.classes, self.tasks.lengths), np.arange(values.shape[1])]

    def _regroup(self) -> None:
        self.members = np.repeat(self.classes, self.tasks.lengths) == np.arange(len(self.shifts))[:, None]
        self.grams = np.array([self._gram(self.x[:, :-LANES], np.flatnonzero(rows)) for rows in self.members])

    def sweep(self) -> None:
        super().sweep()
        self._draw_shifts()
        if self.sweeps % priors.CLASS_PACE == 0:
            self._draw_classes()
        counts = np.bincount(self.classes, self.people.weights[: self.count], len(self.shifts))
        self.shares = self.random.dirichlet(counts + 1)

    def _draw_shifts(self) -> None:
        mean, shifts, random = self.draw.mean, self.shifts, self.random
        slopes = (self.members * (self.weights * self.residuals)) @ self.x[:, :-LANES].T
        slopes = slopes - self.shift_prior * shifts
        steps = np.array(list(map(self._relaxed, slopes, self.grams + np.diag(self.shift_prior))))
        shifts += steps
        self.residuals -= self._of_rows(self._lifts(steps))
        # Trade the mean against what the shifts have in common, which leaves every taste as it is.
        precision = self.prior + len(shifts) * self.shift_prior
        step = (self.shift_prior * shifts.sum(0) - self.prior * mean) / precision
        step += random.standard_normal(len(step)) / np.sqrt(precision)
        mean += step
        shifts -= step
        # Each column has its own scale, with a log-uniform prior, since classes may differ in only a few.
        logs = -len(shifts) * np.log(SCALES) - np.outer(np.square(shifts).sum(0), SCALES**-2 / 2)
        self.shift_prior = SCALES[(logs + random.gumbel(size=logs.shape)).argmax(1)] ** -2

    def _draw_classes(self) -> None:
        lifts = self._lifts(self.shifts)
        noises = self.residuals + self._of_rows(lifts) - lifts
        squares = np.add.reduceat(np.square(noises), self.people.starts[:-1], 1)
        logs = np.log(self.shares)[:, None] - squares / 2 + self.random.gumbel(size=squares.shape)
        if ((classes := logs.argmax(0)) != self.classes).any():
            self.classes = classes
            self.residuals[:] = self._of_rows(noises)
            self._regroup()

    def _stretched(self) -> list[tuple[np.ndarray, np.ndarray | float]]:
        return [*super()._stretched(), (self.shifts, self.shift_prior)]

    def tastes(self) -> np.ndarray:
        return super().tastes() + self.shifts[self.classes].T.astype(np.float32)

    def population(self) -> Draw:
        """The mean and covariance of the whole mixture. Each class adds a column of loadings."""
        centre = self.shares @ self.shifts
        loadings = np.hstack([self.draw.loadings, (self.shifts - centre).T * np.sqrt(self.shares)])
        return self.draw._replace(mean=self.draw.mean + centre, loadings=loadings)
