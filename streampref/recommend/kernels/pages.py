"""What a page teaches.

Slot i has the log odds `zᵢ = w·xᵢ + bᵢ + t·vᵢ + sᵢ`. `xᵢ` holds the item's vector `vᵢ`, its groups of cues
and its position. `b` is the item's own worth, `t` the user's taste, and `s` the context's shift. With
`e = exp(z)`, a page is clicked at all with probability `Σe / (1 + Σe)`, and a click is on slot i with
probability `eᵢ / Σe`.

`w` is a dense Gaussian. Each item keeps its likelihood given `w`,

    b | w ~ N((evidence - coupling·w) / p, 1 / p),   p = precision + 1 / item_variance,

so the joint posterior is exact, and a good item that is always shown first is not taken for a position bias.
A taste has an independent Gaussian for each coordinate.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float64
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.vectors import dot
from streampref.recommend.kernels.arrays import GROUPS, WIDTH
from streampref.recommend.kernels.shortlist import mixed
from streampref.recommend.priors import (
    DRAWN_BONUS,
    DRIFT,
    MOST_ITEM_PRECISION,
    MOST_TASTE_PRECISION,
    SURE_BONUS,
)

DIMS = 64
FIRST_GROUP, FIRST_POSITION = WIDTH, WIDTH + GROUPS
PRECISION, EVIDENCE = range(2)
MEAN, VARIANCE = range(2)
_FURTHEST = 30.0


class Shared(NamedTuple):
    mean: Annotated[Float64, "64"]
    covariance: Annotated[Float64, "64, 64"]
    variances: Annotated[Float64, "33"]  # of each coordinate of a taste, then of an item's own worth


class PageArrays(NamedTuple):
    shared: Shared
    prior: np.ndarray  # (DIMS,) the prior variances of `w`
    positions: np.ndarray  # (longest page,) each slot's coordinate of `x`
    sites: np.ndarray  # (rows, 2) each item's precision and evidence; a row past the end has none
    couplings: np.ndarray  # (rows, DIMS) float32
    tastes: np.ndarray  # (users, 2, WIDTH) float32: precision and evidence
    scratch: np.ndarray  # (3, DIMS)
    singles: np.ndarray  # (4, DIMS) float32 scratch
    block: np.ndarray  # (WIDTH, WIDTH) float32 scratch


class Slots(NamedTuple):
    """Candidates, or what a page showed."""

    items: np.ndarray  # (n,) item rows
    vectors: np.ndarray  # (n, WIDTH) float32
    groups: np.ndarray  # (n, GROUPS)
    shifts: np.ndarray  # (n, 2) the context's mean and variance


@kernel
def read_taste(arrays: PageArrays, user: int) -> None:
    """The first two rows of `singles` get the mean and the variance of a user's taste."""
    for j in range(WIDTH):
        precision, evidence = 1 / arrays.shared.variances[j], 0.0
        if 0 < user < len(arrays.tastes):
            precision += arrays.tastes[user, PRECISION, j]
            evidence = arrays.tastes[user, EVIDENCE, j]
        arrays.singles[MEAN, j], arrays.singles[VARIANCE, j] = evidence / precision, 1 / precision


@subkernel
def _doubt_of_features(arrays: PageArrays, slots: Slots, at: int, row: int, own: float) -> float:
    """The variance of `w·v + b` that comes of `w`. `block` must hold the covariance of its first `WIDTH`."""
    slope, doubt = arrays.singles[3], 0.0
    for j in range(WIDTH):
        slope[j] = slots.vectors[at, j] - own * arrays.couplings[row, j]
    for j in range(WIDTH):
        if slope[j]:
            doubt += slope[j] * dot(slope, 0, arrays.block, j * WIDTH, WIDTH)
    return max(doubt, 0.0)


@kernel
def appeal(arrays: PageArrays, user: int, slots: Slots, optimism: float, seed: int, out: np.ndarray) -> None:
    """out (n,) gets the log odds in the first slot, plus a bonus for the doubt that showing can remove."""
    shared, weights = arrays.shared, arrays.singles[2]
    read_taste(arrays, user)
    for j in range(DIMS):
        weights[j] = shared.mean[j]
    for j in range(WIDTH if optimism else 0):
        for k in range(WIDTH):
            arrays.block[j, k] = shared.covariance[j, k]
    for at in range(len(out)):
        item, precision = slots.items[at], 1 / shared.variances[WIDTH]
        score = dot(weights, 0, slots.vectors, at * WIDTH, WIDTH) + slots.shifts[at, MEAN]
        score += dot(arrays.singles, 0, slots.vectors, at * WIDTH, WIDTH)
        for group in range(GROUPS):
            score += shared.mean[FIRST_GROUP + group] * slots.groups[at, group]
        row = item if item < len(arrays.sites) else 0
        if arrays.sites[row, PRECISION]:
            precision += arrays.sites[row, PRECISION]
            score += (
                arrays.sites[row, EVIDENCE] - dot(weights, 0, arrays.couplings, row * DIMS, DIMS)
            ) / precision
        if optimism:
            doubt = _doubt_of_features(arrays, slots, at, row, 1 / precision) + slots.shifts[at, VARIANCE]
            first = mixed(seed, item if item else -at)
            draw = math.sqrt(-2 * math.log(1 - first / 2**31)) * math.cos(mixed(first, 1) * math.pi / 2**32)
            score += optimism * (SURE_BONUS + DRAWN_BONUS * draw) * math.sqrt(doubt + 1 / precision)
        out[at] = score


@subkernel
def _moments(arrays: PageArrays, slots: Slots, at: int) -> tuple[float, float, float]:
    """The mean of a slot's log odds, and the variances of `b | w` and of `t·v + s`.

    The first two rows of `scratch` get `x`, and `x - coupling / p`, the slope in `w` once `b` follows it.
    """
    x, slope, item = arrays.scratch[0], arrays.scratch[1], slots.items[at]
    x[:], mean, others = 0, slots.shifts[at, MEAN], slots.shifts[at, VARIANCE]
    for j in range(WIDTH):
        x[j] = slots.vectors[at, j]
        mean += x[j] * arrays.singles[MEAN, j]
        others += x[j] ** 2 * arrays.singles[VARIANCE, j]
    for group in range(GROUPS):
        x[FIRST_GROUP + group] = slots.groups[at, group]
    x[arrays.positions[at]] = 1
    own = 1 / (arrays.sites[item, PRECISION] + 1 / arrays.shared.variances[WIDTH])
    for j in range(DIMS):
        slope[j] = x[j] - own * arrays.couplings[item, j]
        mean += slope[j] * arrays.shared.mean[j]
    return mean + own * arrays.sites[item, EVIDENCE], own, others


@subkernel
def _settle(mean: float, variance: float, rate: float, clicks: float) -> tuple[float, float]:
    """The slope and curvature of `clicks·z - rate·exp(z)`, at its mode under the prior N(mean, variance)."""
    z = min(mean + variance * clicks, max(mean, math.log(max(clicks, 1e-12) / rate)))  # at or above the mode
    for _ in range(12):
        expected = rate * math.exp(min(z, _FURTHEST))
        step = (variance * (clicks - expected) - (z - mean)) / (1 + variance * expected)
        z += step
        if abs(step) < 1e-3:
            break
    return (z - mean) / variance, rate * math.exp(min(z, _FURTHEST))


@subkernel
def _learn_slot(
    arrays: PageArrays, user: int, slots: Slots, at: int, rate: float, clicks: float
) -> tuple[float, float]:
    """Returns the slope and the curvature of the log likelihood in the context's shift."""
    mean, own, others = _moments(arrays, slots, at)
    x, slope, gain = arrays.scratch[0], arrays.scratch[1], arrays.scratch[2]
    shared, item = arrays.shared, slots.items[at]
    gain[:], variance, rest = 0, own + others, slots.shifts[at, MEAN]
    for j in range(DIMS):
        if slope[j]:
            for k in range(DIMS):
                gain[k] += slope[j] * shared.covariance[j, k]
    for j in range(DIMS):
        variance += gain[j] * slope[j]
    pull, curvature = _settle(mean, variance, rate, clicks)
    # As a measurement: z = mean + residual / curvature, with the precision `curvature`.
    residual, damping = pull * (1 + curvature * variance), curvature / (1 + curvature * variance)
    for j in range(DIMS):
        if gain[j]:
            shared.mean[j] += gain[j] * pull
            scale = damping * gain[j]
            for k in range(DIMS):
                shared.covariance[j, k] -= scale * gain[k]
    for j in range(WIDTH):
        taste, doubt = arrays.singles[MEAN, j], arrays.singles[VARIANCE, j]
        rest += x[j] * taste
        if user and x[j]:
            share = 1 / (1 + curvature * (variance - x[j] ** 2 * doubt))
            site = arrays.tastes[user, :, j]
            kept = MOST_TASTE_PRECISION / max(site[PRECISION], MOST_TASTE_PRECISION)
            site[PRECISION] = kept * site[PRECISION] + share * curvature * x[j] ** 2
            site[EVIDENCE] = kept * site[EVIDENCE] + share * x[j] * (curvature * x[j] * taste + residual)
    if item:
        share, site = 1 / (1 + curvature * others), arrays.sites[item]
        kept = MOST_ITEM_PRECISION / max(site[PRECISION], MOST_ITEM_PRECISION)
        site[PRECISION] = kept * site[PRECISION] + share * curvature
        site[EVIDENCE] = kept * site[EVIDENCE] + share * (curvature * (mean - rest) + residual)
        for j in range(DIMS):
            arrays.couplings[item, j] = kept * arrays.couplings[item, j] + share * curvature * x[j]
    return pull, damping


@kernel
def learn_page(
    arrays: PageArrays, user: int, slots: Slots, clicked: np.ndarray, weight: float, out: np.ndarray
) -> None:
    """clicked (n,) is 0 or 1. The groups are overwritten, less their means.

    out (4, n) gets each slot's share of a first click as predicted, and by position alone; then the slope and
    the curvature in its shift.
    """
    count, total, by_position = len(clicked), 0.0, 0.0
    for group in range(GROUPS):
        centre = 0.0
        for at in range(count):
            centre += slots.groups[at, group] / count
        for at in range(count):
            slots.groups[at, group] -= centre
    read_taste(arrays, user)
    clicks = 0.0
    for at in range(count):
        mean, own, others = _moments(arrays, slots, at)
        out[0, at] = math.exp(min(max(mean + (own + others) / 2, -_FURTHEST), _FURTHEST))
        out[1, at] = math.exp(min(max(arrays.shared.mean[arrays.positions[at]], -_FURTHEST), _FURTHEST))
        out[2, at] = (own + others) / 2
        total, by_position, clicks = total + out[0, at], by_position + out[1, at], clicks + clicked[at]
    # The slope in zᵢ is clickedᵢ - eᵢ·rate, which is a Poisson count's, so the slots can be learned in turn.
    rate = max(clicks - 1, 0.0) / total + 1 / (1 + total)
    for at in range(count):
        out[0, at], out[1, at] = out[0, at] / (1 + total), out[1, at] / by_position
        if weight > 0:
            read_taste(arrays, user)
            own_rate = weight * rate * math.exp(out[2, at])
            out[2, at], out[3, at] = _learn_slot(arrays, user, slots, at, own_rate, weight * clicked[at])
    for j in range(DIMS if weight > 0 else 0):
        doubt = arrays.shared.covariance[j, j]
        arrays.shared.covariance[j, j] += DRIFT * max(arrays.prior[j] - doubt, 0.0)
