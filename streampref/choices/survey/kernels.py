"""The two inner loops of the Gibbs sampler. Utilities here are in units of one alternative's noise."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, TIE, normal
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, broadcast, lane_sum, load, store

_STEPS, _LEAST_CHANCE, _FAR, _ROOT_2 = 256.0, 1e-14, 1e9, 2**0.5
_QUANTILES = ndtri(np.exp(-np.square(np.arange(1, 9, 1 / _STEPS)) / 2))  # by sqrt(-2 log p), from 1
FIRST_LANES = np.repeat(np.array([1, 0], np.float32), LANES)
"""From `LANES - n` on, it is a mask of the first n lanes."""


class Latents(NamedTuple):
    starts: np.ndarray  # (answers + 1,) the rows of each answer
    kinds: np.ndarray  # (answers,) TIE, WIN or FIRST
    places: np.ndarray  # (rows,) ascending within an answer
    utilities: np.ndarray  # (rows,) float32, noise included
    residuals: np.ndarray  # (rows + LANES,) float32: that noise, less its mean over the answer


class People(NamedTuple):
    """Arrays over people are float32, and padded with zeros to whole vectors."""

    starts: np.ndarray  # (people + 1,) the rows of each person
    weights: np.ndarray
    factors: np.ndarray  # (factors, people)
    slopes: np.ndarray  # this and the next two are scratch
    curvatures: np.ndarray
    moves: np.ndarray
    mask: np.ndarray  # FIRST_LANES


@subkernel
def _quantile(chance: float) -> float:
    place = (math.sqrt(-2 * math.log(max(min(chance, 1 - chance), _LEAST_CHANCE))) - 1) * _STEPS
    node = np.uint64(place)
    lower = _QUANTILES[node] + (place - node) * (_QUANTILES[node + np.uint64(1)] - _QUANTILES[node])
    return math.copysign(lower, chance - 0.5)


@subkernel
def _mirrored(rank: float, blur: float) -> float:
    """The opposite of a rank from 0 to 1, plus a blur that bounces off the ends. It stays uniform."""
    return 1 - abs(1 - abs(1 - rank + blur))


@subkernel
def _draw_pair(latents: Latents, row: int, low: float, high: float, outside: float, blur: float) -> None:
    """Mirror the quantile of a gap's noise z, whose density is `φ(z) ([low < gap < high] + outside)`."""
    utilities, residuals = latents.utilities, latents.residuals
    z, centre = _ROOT_2 * residuals[row], 2 * (utilities[row] - residuals[row])
    below, now = normal((low - centre) / _ROOT_2)[0], normal(z)[0]
    inside = (normal((high - centre) / _ROOT_2)[0] if high < _FAR else 1.0) - below
    mass = inside + outside
    rank = mass * _mirrored((min(max(now - below, 0.0), inside) + outside * now) / mass, blur)
    within = min(max((rank - outside * below) / (1 + outside), 0.0), inside)
    noise = _quantile((rank - within) / outside) / _ROOT_2
    utilities[row], residuals[row] = centre / 2 + noise, noise
    utilities[row + 1], residuals[row + 1] = -utilities[row], -noise


@subkernel
def _draw_order(latents: Latents, start: int, stop: int, blurs: np.ndarray, depths: np.ndarray) -> None:
    """Mirror each noise within a slice of its density, between the places above and below (Neal, 2003).

    The answer's level is integrated out: given the other m - 1 residuals, one has their mean, and the
    variance m / (m - 1).
    """
    places, utilities, residuals = latents.places, latents.utilities, latents.residuals
    share, total, low, high, least, end = 1 / (stop - start - 1), 0.0, -_FAR, _FAR, _FAR, start
    for row in range(start, stop):
        if row == end:
            low, high, least = -_FAR, least, _FAR
            while end < stop and places[end] == places[row]:
                end += 1
            for other in range(end, stop):
                if places[other] > places[end]:
                    break
                low = max(low, utilities[other])
        old = utilities[row]
        noise = residuals[row] - (total - residuals[row]) * share
        reach = math.sqrt(noise * noise + 2 * (1 + share) * depths[row])
        down, up = max(low - old, -reach - noise), min(high - old, reach - noise)
        move = up - abs(up - down - abs(up + blurs[row] * (up - down)))
        utilities[row], residuals[row] = old + move, residuals[row] + move
        total, least = total + move, min(least, old + move)
    total = 0.0
    for row in range(start, stop):
        total += residuals[row]
    for row in range(start, stop):
        utilities[row] -= total / (stop - start)
        residuals[row] -= total / (stop - start)


@kernel
def draw_utilities(
    latents: Latents, width: float, lapse_odds: float, blurs: np.ndarray, depths: np.ndarray
) -> None:
    """Redraw each alternative's noise. blurs (rows,) are symmetric, and depths (rows,) exponential."""
    for answer, kind in enumerate(latents.kinds):
        row = latents.starts[answer]
        if kind == FIRST:
            _draw_order(latents, row, latents.starts[answer + 1], blurs, depths)
        elif kind == TIE:
            _draw_pair(latents, row, -width, width, max(lapse_odds, priors.LAPSE), blurs[row])
        else:
            _draw_pair(latents, row, width, _FAR, priors.LAPSE, blurs[row])


@subkernel
def _relaxed(slope: float, precision: float, noise: float) -> float:
    """Adler's step for a Gaussian: past its mean, to nearly the other side."""
    return priors.OVERSHOOT * slope / precision + priors.FRESH_NOISE * noise / math.sqrt(precision)


@subkernel
def _draw_loading(people: People, scores: np.ndarray, old: float, prior: float, noise: float) -> float:
    """The new weight of `scores` (people,) in one column's tastes."""
    slopes, curvatures, moves = people.slopes, people.curvatures, people.moves
    slope = curvature = broadcast(0.0)
    for at in range(0, len(scores), LANES):
        weighted = load(scores, at) * load(people.weights, at)
        slope += weighted * load(slopes, at)
        curvature += weighted * load(scores, at) * load(curvatures, at)
    step = _relaxed(lane_sum(slope) - prior * old, lane_sum(curvature) + prior, noise)
    for at in range(0, len(scores), LANES):
        move = load(scores, at) * broadcast(step)
        store(moves, at, load(moves, at) + move)
        store(slopes, at, load(slopes, at) - move * load(curvatures, at))
    return old + step


@kernel
def draw_scores(
    people: People,
    columns: np.ndarray,
    residuals: np.ndarray,
    scores: np.ndarray,
    loadings: np.ndarray,
    precisions: np.ndarray,
    noise: np.ndarray,
) -> None:
    """Column by column, redraw each person's standard normal score, and then the column's loadings.

    columns (columns, rows + LANES) float32; scores (columns, people) and `residuals` are overwritten.
    loadings (columns, 1 + factors) multiply the score and then the factors. They are redrawn unless their
    prior precisions (1 + factors,) are empty. noise (columns, people + 1 + factors) is standard normal.
    """
    starts, mask, count = people.starts, people.mask, len(people.starts) - 1
    for j in range(len(columns)):
        column, own, scale = columns[j], scores[j], loadings[j, 0]
        for person in range(count):
            slope = curvature = broadcast(0.0)
            for at in range(starts[person], starts[person + 1], LANES):
                x = load(column, at) * load(mask, max(LANES + at - starts[person + 1], 0))
                slope += x * load(residuals, at)
                curvature += x * x
            people.slopes[person], people.curvatures[person] = lane_sum(slope), lane_sum(curvature)
        for person in range(count):
            precision = 1 + scale * scale * people.curvatures[person]
            step = _relaxed(scale * people.slopes[person] - own[person], precision, noise[j, person])
            own[person] += step
            people.moves[person] = scale * step
            people.slopes[person] -= scale * step * people.curvatures[person]
        for k in range(len(precisions)):
            by = people.factors[k - 1] if k else own
            loadings[j, k] = _draw_loading(people, by, loadings[j, k], precisions[k], noise[j, count + k])
        for person in range(count):
            move = broadcast(people.moves[person])
            for at in range(starts[person], starts[person + 1], LANES):
                x = load(column, at) * load(mask, max(LANES + at - starts[person + 1], 0))
                store(residuals, at, load(residuals, at) - move * x)
