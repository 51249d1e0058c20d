"""What one comparison says about a Gaussian difference in utility.

Each function takes the mean and the variance of that difference, noise included, and returns the
probability of what was observed, the slope of its logarithm in the mean, and minus its curvature.
"""

import math

from streampref.core.compiled import subkernel

WIN, TIE = 0, 1
# A pick or a ranking is a run of comparisons that share each alternative's noise: the first, then
# ones with the same winner as the comparison before, or won by that comparison's loser.
FIRST, SAME_WINNER, NEXT_WINNER = 2, 3, 4

LEAST_TIE_WIDTH = 0.02
_TAIL = 30.0
_ROOT_HALF = math.sqrt(0.5)
_DENSITY = 1 / math.sqrt(2 * math.pi)


@subkernel
def normal_cdf(z: float) -> float:
    return 0.5 * math.erfc(-max(z, -_TAIL) * _ROOT_HALF)


@subkernel
def normal_pdf(z: float) -> float:
    return _DENSITY * math.exp(-0.5 * z * z)


@subkernel
def win(mean: float, variance: float, width: float) -> tuple[float, float, float]:
    """The difference is above `width`."""
    scale = 1 / math.sqrt(variance)
    z = max((mean - width) * scale, -_TAIL)
    chance = normal_cdf(z)
    ratio = normal_pdf(z) / chance
    return chance, ratio * scale, ratio * (ratio + z) * scale * scale


@subkernel
def tie(mean: float, variance: float, width: float) -> tuple[float, float, float]:
    """The difference is within `width` of zero."""
    scale = 1 / math.sqrt(variance)
    reach = max(width, LEAST_TIE_WIDTH) * scale
    # Both bounds lie in the lower tail, where the distribution function keeps its precision.
    upper = max(reach - abs(mean) * scale, -_TAIL + 5)
    lower = upper - 2 * reach
    chance = normal_cdf(upper) - normal_cdf(lower)
    at_upper, at_lower = normal_pdf(upper) / chance, normal_pdf(lower) / chance
    pull = at_upper - at_lower
    curvature = pull * pull + upper * at_upper - lower * at_lower
    return chance, -math.copysign(pull, mean) * scale, max(curvature, 0.0) * scale * scale


@subkernel
def observe(
    kind: int, weight: float, mean: float, variance: float, noise: float, width: float
) -> tuple[float, float, float]:
    """Any comparison, counted `weight` times. `noise` is the part of the variance that repeats do not share."""
    if kind == TIE:
        chance, slope, curvature = tie(mean, variance, width)
    else:
        chance, slope, curvature = win(mean, variance, width if kind == WIN else 0.0)
    # Float32 covariances stay positive only if no direction is ever pinned down completely.
    curvature = min(curvature, 0.995 / variance)
    if weight != 1:
        shared = curvature * max(variance - noise, 0.0)
        repeats = min(weight / (1 + (weight - 1) * shared), 0.995 / max(shared, 1e-9))
        return max(chance**repeats, 1e-200), slope * repeats, curvature * repeats
    return chance, slope, curvature
