"""The sums of errors from which the next refresh tunes the model."""

from typing import Any, TypeAlias

import numpy as np

from streampref.core.jit import subkernel
from streampref.core.jit.simd import LANES, broadcast, load, store
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import AFFINITY_CURVATURE, AFFINITY_SLOPE, CURVATURE, SLOPE
from streampref.ratings.kernels.filter import EXPOSURE, NOTES, start_of
from streampref.ratings.kernels.predict import exposure_share

_Sums: TypeAlias = tuple[np.ndarray, np.ndarray, np.ndarray]
"""`tallies` and `correction_tallies` of `RatingArrays`, and the covariates of the rating in hand."""


@subkernel
def _add(sums: np.ndarray, at: int, values: Any) -> None:
    store(sums, at, load(sums, at) + values)


@subkernel
def _tally(sums: _Sums, state: np.ndarray, vector: np.ndarray, error: float, weight: float) -> None:
    """Add to the regressions of `error` on each term's part, on its affinity, and on the covariates.

    A term's affinity is its product with the mean of the same term over what the owner has rated.
    """
    width, (tallies, correction_tallies, covariates) = len(vector), sums
    exposure, share = start_of(EXPOSURE, width), broadcast(exposure_share(state))
    for block in range(0, width, LANES):
        part = load(state, NOTES + block) * load(vector, block)
        _add(tallies, SLOPE * width + block, part * broadcast(weight * error))
        _add(tallies, CURVATURE * width + block, part * part * broadcast(weight))
        part = load(state, exposure + block) * load(vector, block) * share
        _add(tallies, AFFINITY_SLOPE * width + block, part * broadcast(weight * error))
        _add(tallies, AFFINITY_CURVATURE * width + block, part * part * broadcast(weight))
    weighted = load(covariates, 0) * broadcast(weight)
    for row in range(LANES):
        _add(correction_tallies, row * LANES, weighted * broadcast(covariates[row]))
    _add(correction_tallies, LANES * LANES, weighted * broadcast(error))


@subkernel
def assess(
    hyper: Any,
    sums: _Sums,
    state: np.ndarray,
    vector: np.ndarray,
    offset: float,
    uncertainty: float,
    error: float,
    noise: float,
) -> None:
    """Tally the error of the `estimate` just made, for a subject whose bias had this offset and variance."""
    influence = 1 / (noise + uncertainty + priors.OWNER_NOISE_SHARE * hyper.noise)
    _tally(sums, state, vector, error, influence)
    part = offset * uncertainty / hyper.bias_variance
    hyper.bias_slope += influence * part * error
    hyper.bias_curvature += influence * part * part


@subkernel
def assess_noise(hyper: Any, error: float, variance: float, weight: float) -> None:
    """`variance` is the prediction's, without the noise."""
    hyper.misfit += min(weight, 1) * error * error / (variance + hyper.noise)
    hyper.tallied += min(weight, 1)


@subkernel
def bounded_error(error: float) -> float:
    return min(max(error, -priors.LARGEST_ERROR), priors.LARGEST_ERROR)
