"""What one comparison says about a Gaussian difference in utility.

Each function takes the mean and the variance of that difference, noise included, and returns the
probability of what was observed, the slope of its logarithm in the mean, and minus its curvature.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from streampref.choices import priors
from streampref.core.jit import subkernel

LOSS, TIE, WIN = -1, 0, 1
"""The outcomes of a pair. A loss is stored as the other side's win."""
# A pick or a ranking is a run of comparisons that share each alternative's noise: the first, then
# ones with the same winner as the comparison before, won by its loser, or with the same loser.
FIRST, SAME_WINNER, NEXT_WINNER, SAME_LOSER = 2, 3, 4, 5

SITE = np.dtype(
    [(name, "f8") for name in ("log_scale", "centre", "slope", "precision", "prior_mean", "prior_variance")]
)
"""A likelihood as a Gaussian: `exp(log_scale + slope d - precision d^2 / 2)`, at `centre + d`."""

_TAIL, _STEPS, _FAR, _MOST_LOG = 8.0, 64.0, 5.0, 40.0
_MOST_TRUNCATED = 0.9999
"""The share of a gap's variance that a site may remove. A long ranking pins its gaps very tightly."""
_NODES = np.arange(2 * _TAIL * _STEPS + 1) / _STEPS - _TAIL
_TABLE = np.column_stack([ndtr(_NODES), np.exp(-(_NODES**2) / 2) / math.sqrt(2 * math.pi)]).ravel()


class Ties(NamedTuple):
    """A tie is a difference within `width` of zero, or a lapse that says nothing of the items."""

    width: float = 0.0
    lapse_odds: float = 0.0  # odds


@subkernel
def normal(z: float) -> tuple[float, float]:
    """The standard normal distribution function and density, by Taylor's series around a tabled point.

    Both are right to one part in a million, at a fifth of the cost of `erfc` and `exp`.
    """
    place = (min(z, _TAIL) + _TAIL) * _STEPS if z > -_TAIL else 0.0
    node = int(place + 0.5)
    at, step = node / _STEPS - _TAIL, (place - node) / _STEPS
    second, third = (at * at - 1) * step * step, at * (at * at - 3) * step * step * step
    cdf, pdf = _TABLE[np.uint64(2 * node)], _TABLE[np.uint64(2 * node + 1)]
    density = pdf * (1 - at * step + second / 2 - third * (1 / 6))
    return cdf + pdf * step * (1 - at * step / 2 + second * (1 / 6)), density


@subkernel
def win(mean: float, variance: float, width: float, lapse: float) -> tuple[float, float, float]:
    """The difference is above `width`."""
    scale = 1 / math.sqrt(variance)
    z = max((mean - width) * scale, -_TAIL)
    cdf, pdf = normal(z)
    chance = lapse + (1 - 2 * lapse) * cdf
    ratio = (1 - 2 * lapse) * pdf / chance
    return chance, ratio * scale, ratio * (ratio + z) * scale * scale


@subkernel
def truncation(mean: float, variance: float) -> tuple[float, float, float]:
    """A sure win, however unlikely, with the logarithm of its probability."""
    scale = 1 / math.sqrt(variance)
    z = mean * scale
    if z > -_FAR:
        cdf, pdf = normal(z)
        log_chance, ratio = math.log(cdf), pdf / cdf
    else:
        ratio = -z + 1 / (-z + 2 / (-z + 3 / (-z + 4 / (-z + 5 / -z))))  # Laplace's continued fraction
        log_chance = -z * z / 2 - math.log(ratio * math.sqrt(2 * math.pi))
    return log_chance, ratio * scale, min(max(ratio * (ratio + z), 0.0), _MOST_TRUNCATED) * scale * scale


@subkernel
def log_mass(slope: float, precision: float, mean: float, variance: float) -> float:
    """log E exp(slope d - precision d^2 / 2), for a Gaussian d."""
    widening = 1 + precision * variance
    return (
        (2 * slope * mean + slope**2 * variance - precision * mean**2) / widening - math.log(widening)
    ) / 2


@subkernel
def at_site(site: Any, mean: float, variance: float) -> tuple[float, float, float]:
    """A comparison within a ranking, by its `SITE`."""
    gap, widening = mean - site.centre, 1 + site.precision * variance
    log_chance = site.log_scale + log_mass(site.slope, site.precision, gap, variance)
    chance = math.exp(min(max(log_chance, -_MOST_LOG), _MOST_LOG))
    return chance, (site.slope - site.precision * gap) / widening, site.precision / widening


@subkernel
def tie(mean: float, variance: float, ties: Ties) -> tuple[float, float, float, float]:
    """Also returns the slope in the width. Until a refresh has seen a tie, each counts as a narrow one."""
    scale = 1 / math.sqrt(variance)
    reach = (ties.width or priors.FIRST_TIE_WIDTH) * scale
    # Both bounds lie in the lower tail, where the distribution function keeps its precision.
    upper = max(reach - abs(mean) * scale, -_TAIL)
    lower = upper - 2 * reach
    (below_upper, at_upper), (below_lower, at_lower) = normal(upper), normal(lower)
    chance = below_upper - below_lower + max(ties.lapse_odds, priors.LAPSE)
    at_upper, at_lower = at_upper / chance, at_lower / chance
    pull = at_upper - at_lower
    curvature = pull * pull + upper * at_upper - lower * at_lower
    slope, by_width = -math.copysign(pull, mean) * scale, (at_upper + at_lower) * scale
    return chance, slope, curvature * scale * scale, by_width


@subkernel
def observe(kind: int, mean: float, variance: float, ties: Ties) -> tuple[float, float, float]:
    if kind == TIE:
        chance, slope, curvature, _ = tie(mean, variance, ties)
    else:
        is_pair = kind == WIN
        chance, slope, curvature = win(mean, variance, ties.width * is_pair, priors.LAPSE * is_pair)
    return chance, slope, curvature


@subkernel
def repeated(
    observed: tuple[float, float, float], weight: float, variance: float, noise: float
) -> tuple[float, float, float]:
    """An observation, counted `weight` times. Repeats share all the variance but `noise`. Sites have none."""
    chance, slope, curvature = observed
    # A Gaussian filter cannot grow less sure, and in float32 it must never be quite sure.
    curvature = min(max(curvature, 0.0), (priors.MOST_EXPLAINED if noise else _MOST_TRUNCATED) / variance)
    if weight == 1:
        return chance, slope, curvature
    # n repeats count as n / (1 + (n - 1) r), where r is the share of the curvature that their common variance
    # explains. A choice taken for a slip has a slope but no curvature, so the slope bounds r from below.
    shared = max(curvature, abs(slope) / math.sqrt(variance) / 4 * (weight > 1)) * max(variance - noise, 0.0)
    most = max(priors.MOST_EXPLAINED / max(shared, 1e-9), 1.0)
    repeats = min(weight / (1 + (weight - 1) * min(shared, 1.0)), most)
    return max(chance ** min(repeats, priors.MOST_REPEATS), 1e-200), slope * repeats, curvature * repeats
