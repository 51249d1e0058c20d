"""One decision function a rating level: the filter's linear system, with a right-hand side for each."""

import math

import numpy as np

from streampref.core.jit import BoundArrays, kernel, subkernel
from streampref.items.store import Sparse
from streampref.ratings import priors
from streampref.ratings.basis import BIAS
from streampref.ratings.kernels.arrays import FADE, RatingArrays
from streampref.ratings.kernels.filter import (
    PASSING,
    SINCE_CHANGE,
    absorb_event,
    gather,
    rating_noise,
    start_filter,
)
from streampref.ratings.kernels.predict import locate
from streampref.ratings.kernels.units import rating_of

_LEAST_VARIANCE = 1e-3
_NEWTON_STEPS, _LARGEST_EXPONENT = 10, 4.0
_HALVINGS, _STEEPEST, _LEAST_CHANCE = 40, 20.0, 1e-12


@subkernel
def _decide(share: float, slope: float, weights: np.ndarray, vector: np.ndarray) -> float:
    value = share + slope * vector[BIAS]
    for term in range(len(vector)):
        value += weights[term] * vector[term]
    return value


@kernel
def _replay_levels(
    arrays: RatingArrays,
    user: int,
    item: int,
    unseen: Sparse,
    table: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """table (3, levels): each level, its share, and how its share changes with the subject's bias.

    weights (levels, width) starts at zero and is overwritten; out (levels,) gets the functions' values.
    """
    filters = arrays.filters
    owner, state = locate(arrays, user, item, unseen, 0)[0], filters.slots[PASSING]
    start_filter(filters, owner, PASSING)
    for place in range(gather(filters, owner, PASSING) - 1 if owner else -1, -1, -1):
        event = filters.log.events[filters.chain[place]]
        rated, rating, given = filters.vectors[event.subject], rating_of(filters.scale, event), 0
        variance = absorb_event(filters, PASSING, event)[1]
        variance += rating_noise(filters.hyper, event.weight) + filters.subjects[event.subject].uncertainty
        while given + 1 < len(out) and rating > (table[0, given] + table[0, given + 1]) / 2:
            given += 1
        for level in range(len(out)):
            value = _decide(table[1, level], table[2, level], weights[level], rated)
            step = ((level == given) - value) / variance
            for term in range(len(rated)):
                kept = filters.per_term[FADE, term] * (term < BIAS or state[SINCE_CHANGE] > 0)
                weights[level, term] = (weights[level, term] + step * filters.gain[term]) * kept
    for level in range(len(out)):
        out[level] = _decide(table[1, level], table[2, level], weights[level], filters.vector)


def decision_values(
    bound: BoundArrays, user: int, item: int, unseen: Sparse, levels: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """The paper's θ for each level. They add up to one, but may stray outside 0 to 1."""
    filters, out = bound.arrays.filters, np.empty(len(levels))
    standard = (levels - shares @ levels) / filters.scale.fields["spread"][0]
    table = np.array([levels, shares, shares * standard / max(shares @ standard**2, _LEAST_VARIANCE)])
    bound.call(_replay_levels, user, item, unseen, table, np.zeros((len(levels), len(filters.vector))), out)
    return out


def probabilities(
    start: np.ndarray, levels: np.ndarray, unit: float, mean: float, deviation: float
) -> np.ndarray:
    """The distribution nearest to `start` that has the predicted mean, and about the predicted deviation."""
    chances = start / start.sum()
    if len(levels) > 1:
        # A mean at the very end of the range would leave the other levels no chance at all.
        slack = priors.END_SLACK * np.diff(levels).min()
        distances = (levels - min(max(mean, levels[0] + slack), levels[-1] - slack)) / unit
        _tilt(chances, distances, (deviation / unit) ** 2)
        _centre(chances, distances)
    return chances


@kernel
def _centre(chances: np.ndarray, distances: np.ndarray) -> None:
    """Overwrite `chances` with `chances * exp(slope * distances)`, normalised, for which their mean is 0."""
    low, high = -_STEEPEST, _STEEPEST
    for halving in range(_HALVINGS + 1):
        slope, mass, mean = math.sinh((low + high) / 2), 0.0, 0.0
        most = max(slope * distances[0], slope * distances[-1])
        for level in range(len(chances)):
            chance = max(chances[level], _LEAST_CHANCE) * math.exp(slope * distances[level] - most)
            mass, mean = mass + chance, mean + chance * distances[level]
            if halving == _HALVINGS:
                chances[level] = chance
        low, high = ((low + high) / 2, high) if mean < 0 else (low, (low + high) / 2)
    for level in range(len(chances)):
        chances[level] /= mass


@kernel
def _tilt(chances: np.ndarray, distances: np.ndarray, variance: float) -> None:
    """Overwrite `chances` (levels,) with the nearest, in relative entropy, whose `distances` have mean 0
    and `variance`. This is Newton's method on the dual, whose penalties let either moment give way.
    """
    linear = square = 0.0
    for _ in range(_NEWTON_STEPS):
        m0 = m1 = m2 = m3 = m4 = 0.0
        for level in range(len(chances)):
            p, d = chances[level], distances[level]
            m0, m1, m2, m3, m4 = m0 + p, m1 + p * d, m2 + p * d**2, m3 + p * d**3, m4 + p * d**4
        m1, m2, m3, m4 = m1 / m0, m2 / m0, m3 / m0, m4 / m0
        first, second = m1 + priors.MEAN_SLACK * linear, m2 - variance + priors.VARIANCE_SLACK * square
        a, b, c = m2 - m1 * m1 + priors.MEAN_SLACK, m3 - m1 * m2, m4 - m2 * m2 + priors.VARIANCE_SLACK
        linear_step, square_step = b * second - c * first, b * first - a * second
        size = 1 / max(a * c - b * b, abs(linear_step), abs(square_step))
        linear, square, mass = linear + size * linear_step, square + size * square_step, 0.0
        for level in range(len(chances)):
            exponent = size * distances[level] * (linear_step + square_step * distances[level])
            chances[level] *= math.exp(min(max(exponent, -_LARGEST_EXPONENT), _LARGEST_EXPONENT))
            mass += chances[level]
        for level in range(len(chances)):
            chances[level] /= mass
