"""The HPREF paper's rule for assigning a user: the cluster with the widest predictive margin."""

import math

import numpy as np

from streampref.choices.kernels.cache import FilterCache, Prior, shape_of
from streampref.choices.kernels.filter import multiply
from streampref.choices.kernels.likelihoods import TIE
from streampref.core.jit import subkernel
from streampref.core.jit.vectors import dot


@subkernel
def clear_margins(cache: FilterCache) -> None:
    for c in range(len(cache.margins)):
        cache.margins[c] = 0.0


@subkernel
def add_margins(
    prior: Prior, cache: FilterCache, vectors: np.ndarray, a: int, b: int, kind: int, shift: float
) -> None:
    """Add one comparison, won by `a`, to each cluster's margin. Overwrites the cache's gains.

    A right prediction counts its gap less both deviations, and a wrong one loses as much.
    """
    width = shape_of(prior)[1]
    for c in range(len(prior.uncertainties) if kind != TIE else 0):
        gap, uncertainty = shift, 0.0
        for variant, sign in ((a, 1.0), (b, -1.0)):
            gap += sign * dot(prior.means, c * width, vectors, variant * width, width)
            multiply(
                prior.uncertainties, c * width * width, vectors[variant], prior.dims, width, cache.gains, 0
            )
            uncertainty += math.sqrt(max(dot(cache.gains, 0, vectors, variant * width, width), 0.0))
        cache.margins[c] += gap - np.sign(gap) * uncertainty


@subkernel
def widest_margin(cache: FilterCache) -> int:
    best = 0
    for c in range(len(cache.margins)):
        if cache.margins[c] > cache.margins[best]:
            best = c
    return best
