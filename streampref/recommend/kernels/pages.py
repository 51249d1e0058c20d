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
from typing import Annotated, Any, NamedTuple

import numpy as np

from streampref.core.codec import Float64
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.vectors import dot
from streampref.recommend.kernels.arrays import GROUPS, WIDTH, Slots
from streampref.recommend.kernels.shortlist import mixed
from streampref.recommend.priors import (
    DRAWN_BONUS,
    DRIFT,
    FEW_PAGES,
    MOST_ITEM_PRECISION,
    MOST_TASTE_PRECISION,
    PAGES_HALF_LIFE,
    SURE_BONUS,
)

DIMS = 64
FIRST_GROUP, FIRST_POSITION = WIDTH, WIDTH + GROUPS
PRECISION, EVIDENCE = range(2)
MEAN, VARIANCE = range(2)
_FURTHEST = 30.0
_MOST_DOUBT = 3.0
"""Past this variance the mean of `exp(z)` is all in its tail, and overstates a chance."""
SHARE, BY_POSITION, WON, IS_LAST, CHANCE = range(OUTPUTS := 5)
"""What a page leaves for each slot, and last for no click: its share of the first click, as predicted and by
position alone; whether it had one; whether it ends the page; and its chance of any click."""
PULL, DAMPING = range(2)
"""The slope and the curvature of the log likelihood in a slot's shift."""
COUNTS = np.dtype(
    [
        *((name, "i8") for name in ("pages", "clicked", "clicks", "longest")),  # `clicked` had any click
        ("recent", "f8"),  # pages, fading, as of the clock `when`
        ("when", "i8"),
    ]
)


class Shared(NamedTuple):
    mean: Annotated[Float64, "64"]
    covariance: Annotated[Float64, "64, 64"]
    variances: Annotated[Float64, "33"]  # of each coordinate of a taste, then of an item's own worth


class PageArrays(NamedTuple):
    shared: Shared
    counts: np.ndarray  # (1,) COUNTS
    prior: np.ndarray  # (DIMS,) the prior variances of `w`
    positions: np.ndarray  # (longest page,) each slot's coordinate of `x`
    sites: np.ndarray  # (rows, 2) each item's precision and evidence; a row past the end has none
    couplings: np.ndarray  # (rows, DIMS) float32
    tastes: np.ndarray  # (users, 2, WIDTH) float32: precision and evidence
    slopes: np.ndarray  # (2, longest page) scratch, which `learn_page` leaves with `PULL` and `DAMPING`
    scratch: np.ndarray  # (3, DIMS)
    singles: np.ndarray  # (4, DIMS) float32 scratch
    block: np.ndarray  # (WIDTH, WIDTH) float32 scratch


@subkernel
def _read_coordinate(arrays: PageArrays, j: int, precision: float, evidence: float) -> None:
    prior = arrays.shared.variances[j]
    variance = prior / (1 + prior * precision)
    arrays.singles[MEAN, j], arrays.singles[VARIANCE, j] = evidence * variance, variance


@subkernel
def read_taste(arrays: PageArrays, user: int) -> None:
    """The first two rows of `singles` get the mean and the variance of a user's taste."""
    site = arrays.tastes[user if user < len(arrays.tastes) else 0]
    for j in range(site.shape[1]):
        _read_coordinate(arrays, j, site[PRECISION, j], site[EVIDENCE, j])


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
def _add_scaled(target: np.ndarray, scale: float, source: np.ndarray) -> None:
    for k in range(len(source)):  # LLVM would unroll a constant length, and then not vectorise it
        target[k] += scale * source[k]


@kernel
def _moments(
    scratch: np.ndarray, singles: np.ndarray, shared: Shared, site: np.ndarray, coupling: np.ndarray
) -> tuple[float, float, float, float]:
    """The means of `w·x + b` and of `t·v`, and the variances of `b | w` and of `t·v`.

    The first row of `scratch` holds `x`. The second gets `x - coupling / p`, the slope in `w` as `b` follows.
    """
    x, slope, own = scratch[0], scratch[1], 1 / (site[PRECISION] + 1 / shared.variances[WIDTH])
    for j in range(len(slope)):
        slope[j] = x[j] - own * coupling[j]
    mean, taste, doubt = own * site[EVIDENCE], 0.0, 0.0
    for j in range(WIDTH):
        mean += slope[j] * shared.mean[j] + slope[WIDTH + j] * shared.mean[WIDTH + j]
        taste += x[j] * singles[MEAN, j]
        doubt += x[j] * x[j] * singles[VARIANCE, j]
    return mean, taste, own, doubt


@subkernel
def _read_slot(arrays: PageArrays, slots: Slots, at: int) -> tuple[float, float, float, float]:
    """`_moments`, with the context's shift added to the taste."""
    x, vector, item = arrays.scratch[0], slots.vectors[at], slots.items[at]
    for j in range(len(vector)):
        x[j], x[WIDTH + j] = vector[j], 0
    for group in range(GROUPS):
        x[FIRST_GROUP + group] = slots.groups[at, group]
    x[arrays.positions[at]] = 1
    mean, taste, own, doubt = _moments(
        arrays.scratch, arrays.singles, arrays.shared, arrays.sites[item], arrays.couplings[item]
    )
    return mean, taste + slots.shifts[at, MEAN], own, doubt + slots.shifts[at, VARIANCE]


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
    common, personal, own, others = _read_slot(arrays, slots, at)
    x, slope, gain = arrays.scratch[0], arrays.scratch[1], arrays.scratch[2]
    shared, item, variance = arrays.shared, slots.items[at], own + others
    gain[:] = 0
    for j in range(DIMS):
        if slope[j]:
            _add_scaled(gain, slope[j], shared.covariance[j])
    for j in range(WIDTH):
        variance += gain[j] * slope[j] + gain[WIDTH + j] * slope[WIDTH + j]
    pull, curvature = _settle(common + personal, variance, rate, clicks)
    # As a measurement: z = mean + residual / curvature, with the precision `curvature`.
    residual, damping = pull * (1 + curvature * variance), curvature / (1 + curvature * variance)
    _add_scaled(shared.mean, pull, gain)
    for j in range(DIMS):
        if gain[j]:
            _add_scaled(shared.covariance[j], -damping * gain[j], gain)
    for j in range(WIDTH if user else 0):
        if x[j]:
            taste, doubt = arrays.singles[MEAN, j], arrays.singles[VARIANCE, j]
            share = 1 / (1 + curvature * (variance - x[j] ** 2 * doubt))
            site = arrays.tastes[user, :, j]
            kept = MOST_TASTE_PRECISION / max(site[PRECISION], MOST_TASTE_PRECISION)
            site[PRECISION] = kept * site[PRECISION] + share * curvature * x[j] ** 2
            site[EVIDENCE] = kept * site[EVIDENCE] + share * x[j] * (curvature * x[j] * taste + residual)
            _read_coordinate(arrays, j, site[PRECISION], site[EVIDENCE])
    if item:
        share, site, coupling = 1 / (1 + curvature * others), arrays.sites[item], arrays.couplings[item]
        kept = MOST_ITEM_PRECISION / max(site[PRECISION], MOST_ITEM_PRECISION)
        site[PRECISION] = kept * site[PRECISION] + share * curvature
        site[EVIDENCE] = kept * site[EVIDENCE] + share * (curvature * common + residual)
        for j in range(len(coupling)):
            coupling[j] = kept * coupling[j] + share * curvature * x[j]
    return pull, damping


@subkernel
def _recent_pages(counts: Any, clock: int) -> float:
    return counts.recent * 0.5 ** ((clock - counts.when) / PAGES_HALF_LIFE)


@kernel
def optimism_at(arrays: PageArrays, clock: int) -> float:
    """From 0 to 1. To show an item teaches nothing unless the page is reported."""
    recent = _recent_pages(arrays.counts[0], clock)
    return recent / (recent + FEW_PAGES)


@subkernel
def _bounded_exp(value: float) -> float:
    return math.exp(min(max(value, -_FURTHEST), _FURTHEST))


@subkernel
def predict_page(arrays: PageArrays, user: int, slots: Slots, out: np.ndarray) -> float:
    """Fills out (OUTPUTS, n + 1) but for `WON`, and returns `Σe`. The groups are centred."""
    count, counts, total, by_position = len(slots.items), arrays.counts[0], 0.0, 0.0
    for group in range(GROUPS):
        centre = 0.0
        for at in range(count):
            centre += slots.groups[at, group]
        for at in range(count):
            slots.groups[at, group] -= centre / count
    read_taste(arrays, user)
    for at in range(count):
        common, personal, own, others = _read_slot(arrays, slots, at)
        arrays.slopes[PULL, at] = math.exp(min(own + others, _MOST_DOUBT) / 2)  # what doubt adds to the odds
        out[SHARE, at] = _bounded_exp(common + personal) * arrays.slopes[PULL, at]
        out[BY_POSITION, at] = _bounded_exp(arrays.shared.mean[arrays.positions[at]])
        total, by_position = total + out[SHARE, at], by_position + out[BY_POSITION, at]
    rate, several = (counts.clicked + 0.5) / (counts.pages + 1), (counts.clicks + 1) / (counts.clicked + 1)
    for at in range(count):
        out[SHARE, at] /= 1 + total
        out[BY_POSITION, at] *= rate / by_position
        out[CHANCE, at] = min(several * out[SHARE, at], 1.0)
    out[SHARE, count], out[BY_POSITION, count], out[IS_LAST, count] = 1 / (1 + total), 1 - rate, 1
    return total


@subkernel
def learn_page(
    arrays: PageArrays, user: int, slots: Slots, total: float, weight: float, clock: int, out: np.ndarray
) -> None:
    """After `predict_page`, which gave `total`. Reads `WON` in `out`."""
    count, counts, clicks = len(slots.items), arrays.counts[0], 0
    for at in range(count):
        clicks += out[WON, at] > 0
    # The slope in zᵢ is clickedᵢ - eᵢ·rate, which is a Poisson count's, so the slots can be learned in turn.
    rate = weight * (max(clicks - 1, 0) / total + 1 / (1 + total))
    for at in range(count):
        arrays.slopes[PULL, at], arrays.slopes[DAMPING, at] = _learn_slot(
            arrays, user, slots, at, rate * arrays.slopes[PULL, at], weight * out[WON, at]
        )
    for j in range(DIMS):
        doubt = arrays.shared.covariance[j, j]
        arrays.shared.covariance[j, j] += DRIFT * max(arrays.prior[j] - doubt, 0.0)
    counts.recent, counts.when = _recent_pages(counts, clock) + 1, clock
    counts.pages, counts.longest = counts.pages + 1, max(counts.longest, count)
    counts.clicked, counts.clicks = counts.clicked + (clicks > 0), counts.clicks + clicks
