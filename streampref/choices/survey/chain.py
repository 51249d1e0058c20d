"""A Gibbs sampler for the hierarchical probit. docs/methods.md derives its steps.

    utility = x @ (mean + spread * score[person] + loadings @ factors[person]) + offset[item] + noise

Scores and factors are standard normal, and a spread or a loading may be zero, so like people stay alike.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtrs

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, TIE
from streampref.choices.survey.kernels import FIRST_LANES, Latents, People, draw_scores, draw_utilities
from streampref.choices.survey.tasks import Tasks
from streampref.choices.survey.ties import draw_ties
from streampref.core.jit.simd import LANES, padded

ROOT_2 = 2**0.5
"""The noise of a pair, in units of the noise of one alternative."""
SCALES = np.geomspace(priors.LEAST_TASTE_SCALE, priors.MOST_TASTE_SCALE, 64)
_FIXED = np.zeros(0)


class Draw(NamedTuple):
    """One draw of the population, or many along a first axis."""

    mean: np.ndarray  # (columns,)
    loadings: np.ndarray  # (columns, 1 + factors): the spread first. (columns, 0) where all are alike
    offsets: np.ndarray  # (1 + items,): the first is 0, for the items that have none
    ties: np.ndarray  # (2,): the width, and the odds of a lapse


class Tastes:
    """Each person's taste, and the noise in their answers, given the population."""

    def __init__(self, tasks: Tasks, x: np.ndarray, items: np.ndarray, draw: Draw) -> None:
        """x (columns, rows) are the features, and items (rows,) index the offsets."""
        self.tasks, self.draw, self.count = tasks, draw, len(tasks.users)
        self.x = np.zeros((len(x), len(items) + LANES), np.float32)
        self.x[:, :-LANES] = ROOT_2 * tasks.centred(x)
        sizes, room = np.diff(tasks.starts), padded(self.count)
        utilities = tasks.centred(-tasks.places * np.repeat(tasks.kinds != TIE, sizes).astype(np.float32))
        residuals = -draw.mean.astype(np.float32) @ self.x
        self.residuals = residuals[:-LANES]
        self.residuals += utilities - ROOT_2 * tasks.centred(draw.offsets[items])
        self.latents = Latents(
            tasks.starts, tasks.kinds, tasks.places, utilities.astype(np.float32), residuals
        )
        self.scores = np.zeros((len(x), room), np.float32)
        factors = np.zeros((max(draw.loadings.shape[1] - 1, 0), room), np.float32)
        weights, *scratch = np.zeros((4, room), np.float32)
        self.people = People(tasks.starts[tasks.firsts], weights, factors, *scratch, FIRST_LANES)  # type: ignore[call-arg]

    def step(
        self, uniforms: np.ndarray, blur: float, noise: np.ndarray, precisions: np.ndarray = _FIXED
    ) -> None:
        """uniforms (2, rows); the rest as `draw_scores` takes them, with a row of noise for each factor."""
        people, loadings, residuals = self.people, self.draw.loadings, self.latents.residuals
        blurs, depths = (uniforms[0] - 0.5) * (2 * blur), -np.log(1 - uniforms[1])
        draw_utilities(self.latents, ROOT_2 * self.draw.ties[0], self.draw.ties[1], blurs, depths)
        if loadings.size:
            draw_scores(people, self.x, residuals, self.scores, loadings, precisions, noise)
        if factors := len(people.factors):
            columns, ones = loadings[:, 1:].T.astype(np.float32) @ self.x, np.ones((factors, 1))
            draw_scores(people, columns, residuals, people.factors, ones, _FIXED, noise[-factors:])

    def tastes(self) -> np.ndarray:
        """(columns, people)"""
        mean, loadings = self.draw.mean.astype(np.float32), self.draw.loadings.astype(np.float32)
        own = loadings[:, :1].sum(1, keepdims=True) * self.scores + loadings[:, 1:] @ self.people.factors
        return mean[:, None] + own[:, : self.count]

    def utilities(self) -> np.ndarray:
        """(rows,) without noise, each answer's around zero."""
        return (self.latents.utilities - self.residuals) / ROOT_2


class Chain(Tastes):
    """Draws the population too. `groups` (columns,) numbers the sets of means that share a prior scale."""

    def __init__(
        self, tasks: Tasks, x: np.ndarray, items: np.ndarray, groups: np.ndarray, personal: bool, seed: int
    ) -> None:
        self.random, self.groups, self.items, size = np.random.default_rng(seed), groups, items, len(x)
        self.features, self.seed = x, seed
        loadings = self.random.normal(0, 0.1, (size, personal * min(size, 1 + priors.TASTE_FACTORS)))
        loadings[:, :1] = priors.USUAL_SPREAD
        self.pairs = np.flatnonzero((tasks.kinds < FIRST) & (tasks.kinds == TIE).any())
        ties = np.full(2, priors.FIRST_TIE_WIDTH * bool(len(self.pairs)))
        super().__init__(tasks, x, items, Draw(np.zeros(size), loadings, np.zeros(items.max() + 1), ties))
        # Kish's scaling: weights add up to the effective number of people.
        weights = tasks.weights / tasks.weights.max()
        self.people.weights[: self.count] = weights * weights.sum() / (weights @ weights)
        self.weights = np.repeat(self.people.weights[: self.count], tasks.lengths)
        self.freedom = float(self.weights.sum(dtype=float) - self.weights[tasks.starts[:-1]].sum(dtype=float))
        self.gram = self._gram(self.x[:, :-LANES])
        self.prior, self.offset_prior, self.sweeps = np.ones(size), 1 / priors.BROAD.offset, 0
        self.precisions, self.tails = np.ones(loadings.shape[1]), np.ones(size)
        if items.any():
            self.shown = np.bincount(items, self.weights)
            self.centres = np.array([np.bincount(items, self.weights * one) for one in x]).reshape(
                size, len(self.shown)
            )
            self.centres *= (np.arange(len(self.shown)) > 0) / self.shown.clip(1e-30)
            self.within = ROOT_2 * tasks.centred(x - self.centres.astype(np.float32)[:, items])
            self.within_gram, self.centre_gram = self._gram(self.within), self.centres @ self.centres.T

    def _gram(self, x: np.ndarray, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        rooted = x[:, rows] * np.sqrt(self.weights[rows], dtype=float)
        return rooted @ rooted.T

    def population(self) -> Draw:
        return self.draw

    def sweep(self) -> None:
        random, draw, blur = self.random, self.draw, priors.BLUR
        if len(self.pairs) and self.sweeps % priors.TIE_PACE == 0:
            rows, tied = self.tasks.starts[self.pairs], self.tasks.kinds[self.pairs] == TIE
            draw.ties[:] = draw_ties(
                2.0 * self.utilities()[rows], tied, self.weights[rows], draw.ties, random
            )
            blur = 1.0  # the noise was integrated out, so it is drawn afresh
        elif self.sweeps < priors.SETTLING and (self.tasks.kinds < FIRST).any():
            # A pair's noise mirrors almost without loss, so the first steps would fling a person far out.
            blur = 1.0
        columns = draw.loadings.shape[1]
        shape = (len(self.x) + columns - 1, self.count + columns) if columns else (0, 0)
        uniforms = random.random((2, len(self.items)), np.float32)
        self.step(uniforms, blur, random.standard_normal(shape, np.float32), self.precisions)
        if len(self.x):
            self._move_mean(self.x[:, :-LANES], self.gram, 0.0)
        if len(draw.offsets) > 1:
            self._draw_offsets()
        if columns:
            self._recentre()
        if self.sweeps > priors.SETTLING:
            self._rescale()
        if self.sweeps % priors.SCALE_PACE == 0:
            if columns:
                self._restandardise(self.scores, draw.loadings[:, :1], self.precisions[0])
                self._restandardise(self.people.factors, draw.loadings.T[1:], self.precisions[1:])
            self._draw_scales()
        self.sweeps += 1

    def _relaxed(self, slope: np.ndarray, precision: np.ndarray) -> np.ndarray:
        root = dpotrf(precision, lower=True)[0]
        whitened = priors.OVERSHOOT * dtrtrs(root, slope, lower=True)[0]
        whitened += priors.FRESH_NOISE * self.random.standard_normal(len(slope))
        return dtrtrs(root, whitened, lower=True, trans=1)[0]

    def _move_mean(self, x: np.ndarray, precision: np.ndarray, slope: np.ndarray | float) -> np.ndarray:
        mean = self.draw.mean
        slope = slope + x @ (self.weights * self.residuals) - self.prior * mean
        step = self._relaxed(slope, precision + np.diag(self.prior))
        mean += step
        self.residuals -= step.astype(np.float32) @ x
        return step

    def _draw_offsets(self) -> None:
        """Given each answer's level, offsets are independent. Then the mean trades with what they explain."""
        offsets, sizes, random = self.draw.offsets, np.diff(self.tasks.starts), self.random
        levels = np.repeat(random.standard_normal(len(sizes)) / np.sqrt(sizes), sizes)
        slope = ROOT_2 * np.bincount(self.items, self.weights * (self.residuals + levels))
        precision = 2 * self.shown + self.offset_prior
        step = priors.OVERSHOOT * (slope - self.offset_prior * offsets) / precision
        step += priors.FRESH_NOISE * random.standard_normal(len(step)) / np.sqrt(precision)
        step[0] = 0
        offsets += step
        self.residuals -= self.tasks.centred((ROOT_2 * step).astype(np.float32)[self.items])
        if len(self.x):
            precision = self.within_gram + self.offset_prior * self.centre_gram
            step = self._move_mean(self.within, precision, self.offset_prior * self.centres @ offsets)
            offsets -= step @ self.centres

    def _recentre(self) -> None:
        """Trade the mean against the average score and factor, which leaves every taste as it is."""
        mean, loadings, people, count = self.draw.mean, self.draw.loadings, self.people, self.count
        total, spread = people.weights.sum(), loadings[:, 0]
        precision = total + self.prior * spread**2
        step = priors.OVERSHOOT * (self.scores @ people.weights - self.prior * mean * spread) / precision
        step += priors.FRESH_NOISE * self.random.standard_normal(len(step)) / np.sqrt(precision)
        mean += spread * step
        self.scores[:, :count] -= step.astype(np.float32)[:, None]
        if len(people.factors):
            pulled = loadings[:, 1:].T * self.prior
            precision = total * np.eye(len(pulled)) + pulled @ loadings[:, 1:]
            step = self._relaxed(people.factors @ people.weights - pulled @ mean, precision)
            mean += loadings[:, 1:] @ step
            people.factors[:, :count] -= step.astype(np.float32)[:, None]

    def _restandardise(self, scores: np.ndarray, loadings: np.ndarray, precisions: np.ndarray) -> None:
        """Stretch each row of scores and shrink its loadings, by a Metropolis step that keeps every taste."""
        freedom, random = float(self.people.weights.sum()) - loadings.shape[1], self.random
        if freedom > 1:
            squared = random.chisquare(freedom, len(scores)) / (np.square(scores) @ self.people.weights)
            cost = precisions * np.square(loadings).sum(1) * (1 / squared - 1) / 2
            stretch = np.sqrt(np.where(cost < random.exponential(size=len(scores)), squared, 1))[:, None]
            scores *= stretch.astype(np.float32)
            loadings /= stretch

    def _stretched(self) -> list[tuple[np.ndarray, np.ndarray | float]]:
        """The parameters that are in units of utility, each with the precisions of its normal prior."""
        mean, loadings, offsets, _ = self.draw
        return [(mean, self.prior), (loadings, self.precisions), (offsets[1:], self.offset_prior)]

    def _rescale(self) -> None:
        """Stretch all utilities, which keeps every answer. The root of their sum of squares is chi."""
        parts = self._stretched()
        squares = float((self.weights * self.residuals) @ self.residuals)
        squares += sum(np.vdot(part, prior * part) for part, prior in parts)
        freedom = self.freedom + sum(part.size for part, _ in parts)
        step = priors.OVERSHOOT * ((freedom - 0.5) ** 0.5 - squares**0.5)
        stretch = abs(1 + (step + priors.FRESH_NOISE * self.random.standard_normal() / ROOT_2) / squares**0.5)
        for part in (
            *(part for part, _ in parts),
            self.draw.ties[:1],
            self.residuals,
            self.latents.utilities,
        ):
            part *= float(stretch)

    def _draw_scales(self) -> None:
        """Each prior's scale, on a grid. A mean's prior is Student's t, so one may dwarf the others."""
        mean, loadings, offsets, _ = self.draw
        groups, columns = self.groups.max(initial=-1) + 1, loadings.shape[1]
        counts = np.concatenate([np.bincount(self.groups), [len(offsets) - 1], [len(mean)] * columns])
        squares = (
            np.bincount(self.groups, self.tails * mean**2),
            [offsets @ offsets],
            np.square(loadings).sum(0),
        )
        usual = np.repeat([priors.USUAL_MEAN, priors.USUAL_SPREAD], [groups + 1, columns])
        # Half-normal priors. A factor's is divided by its scale, so that one that is not needed vanishes.
        powers = counts - (np.arange(len(counts)) <= groups + 1.0).astype(float)
        if self.tasks.are_thin:
            # The answers hardly show the spread, and people seldom agree on every one of several things.
            powers[groups + 1 : groups + 2] -= min((len(mean) - 1) / 2, 2)
        logs = -np.outer(powers, np.log(SCALES)) - np.outer(np.concatenate(squares), SCALES**-2 / 2)
        logs += self.random.gumbel(size=logs.shape) - np.square(SCALES / usual[:, None]) / 2
        precisions = SCALES[logs.argmax(1)] ** -2
        self.offset_prior, self.precisions = precisions[groups], precisions[groups + 1 :]
        shared, freedom = precisions[self.groups], priors.MEAN_FREEDOM
        self.tails = self.random.chisquare(freedom + 1, len(mean)) / (freedom + shared * mean**2)
        self.prior = shared * self.tails
