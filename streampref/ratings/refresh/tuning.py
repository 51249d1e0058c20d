"""Self-tuning, from the errors on ratings that the model had not yet seen.

If a term's prior variance is right, the error is uncorrelated with that term's part of the prediction. A
positive correlation means that the part is shrunk too much, so the variance grows. Unlike the evidence of
past ratings, this is not fooled by factors that were themselves fitted to those ratings.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Self

import numpy as np

from streampref.core.codec import Float64
from streampref.core.jit.simd import LANES
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, LONG_MOOD, POPULARITY, SHORT_MOOD, Basis
from streampref.ratings.kernels.arrays import (
    AFFINITY,
    AFFINITY_CURVATURE,
    AFFINITY_SLOPE,
    CURVATURE,
    FADE,
    LASTING,
    PRIOR,
    SLOPE,
    RatingArrays,
)
from streampref.ratings.kernels.predict import DRIFT, SEQUENTIAL, WEIGHTS


@dataclass
class Tuning:
    """The settings, and the sums that outlast a refresh."""

    drifting: bool
    variances: Annotated[Float64, "groups"]
    tilts: Annotated[Float64, "width"]  # the log of a term's variance over its group's
    drift: Annotated[Float64, "1"]  # the share of a taste that fades with each rating
    correction_sums: Annotated[Float64, "17, 16"]
    correction: Annotated[Float64, "16"]
    affinity_sums: Annotated[Float64, "2, width"]
    affinity: Annotated[Float64, "width"]

    @classmethod
    def first(cls, arrays: RatingArrays, basis: Basis, drifting: bool, unordered: bool = False) -> Self:
        """The settings for a stream of which nothing is known. They are written to `arrays`."""
        tuning = cls(
            drifting=drifting,
            variances=np.array(priors.FIRST_VARIANCES),
            tilts=np.zeros(basis.width),
            drift=np.full(1, priors.LEAST_DRIFT * drifting),
            correction_sums=np.zeros((LANES + 1, LANES)),
            correction=np.zeros(LANES),
            affinity_sums=np.zeros((2, basis.width)),
            affinity=np.zeros(basis.width),
        )
        hyper = arrays.filters.hyper
        hyper[:] = 0
        hyper["noise"], hyper["bias_variance"] = priors.FIRST_NOISE, priors.FIRST_BIAS_VARIANCE
        hyper["widening"], hyper["alarm"] = 1, priors.ALARM if drifting and not unordered else np.inf
        hyper["unordered"] = unordered
        tuning.write_settings(arrays, basis)
        return tuning

    def step(self, old: RatingArrays, new: RatingArrays, basis: Basis) -> None:
        """Take a step on everything from the tallies of `old`, and write the settings to `new`."""
        hyper, tallies = new.filters.hyper[0], old.tallies.astype(np.float64)
        if hyper["tallied"]:
            self._tune_priors(basis.groups, tallies[SLOPE], tallies[CURVATURE])
            used = ~(np.isin(np.arange(LANES + 1), SEQUENTIAL) & bool(hyper["unordered"]))
            self._tune_correction(
                old.correction_tallies * np.outer(used, used[:LANES]),
                *tallies[[AFFINITY_SLOPE, AFFINITY_CURVATURE]],
            )
            misfit = (hyper["misfit"] + priors.NOISE_INERTIA) / (hyper["tallied"] + priors.NOISE_INERTIA)
            noise_step = priors.NOISE_DAMPING * np.log(misfit)
            hyper["noise"] = _moved(hyper["noise"], noise_step, priors.LEAST_NOISE)
            # Until subjects are rated again, their biases cannot be told from noise, and so move with it.
            inertia = priors.GROUP_INERTIA + hyper["bias_curvature"]
            step = _step(hyper["bias_slope"], inertia) + noise_step * priors.GROUP_INERTIA / inertia
            hyper["bias_variance"] = _moved(hyper["bias_variance"], step, priors.LEAST_VARIANCE)
            hyper["tallied"] = hyper["misfit"] = hyper["bias_slope"] = hyper["bias_curvature"] = 0
        self.write_settings(new, basis)

    def write_settings(self, arrays: RatingArrays, basis: Basis) -> None:
        per_term = arrays.filters.per_term
        per_term[PRIOR] = self.variances[basis.groups] * np.exp(self.tilts)
        per_term[FADE, :BIAS], per_term[FADE, BIAS:] = 1, 1 - self.drift
        per_term[FADE, SHORT_MOOD], per_term[FADE, LONG_MOOD] = priors.MOOD_FADES
        per_term[LASTING], per_term[LASTING, [SHORT_MOOD, LONG_MOOD]] = 1, 0
        if arrays.filters.hyper["unordered"][0]:
            per_term[FADE], per_term[PRIOR] = 1, per_term[PRIOR] * per_term[LASTING]
        per_term[AFFINITY] = self.affinity
        arrays.correction[WEIGHTS] = self.correction

    def _tune_priors(self, groups: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> None:
        members = groups == np.arange(len(self.variances))[:, None]
        steps = _step(members @ slope, members @ curvature + priors.GROUP_INERTIA)
        self.variances = _moved(self.variances, steps, priors.LEAST_VARIANCE)
        own = _step(slope - steps[groups] * curvature, curvature + priors.TERM_INERTIA)
        tilts = priors.TILT_MEMORY * self.tilts + own * (groups > POPULARITY)
        self.tilts = np.clip(tilts, -priors.MOST_TILT, priors.MOST_TILT)

    def _tune_correction(self, tallies: np.ndarray, slope: np.ndarray, curvature: np.ndarray) -> None:
        self.correction_sums = priors.MEMORY * self.correction_sums + tallies
        gram = self.correction_sums[:LANES]
        penalty = np.diag(priors.CORRECTION_INERTIA + 1e-4 * gram.diagonal())
        self.correction = np.linalg.solve(gram + penalty, self.correction_sums[LANES])
        # Each affinity is fitted alone. Their sum is one covariate, whose weight allows for their overlap.
        self.affinity_sums = priors.MEMORY * self.affinity_sums + [slope, curvature]
        self.affinity = self.affinity_sums[0] / (self.affinity_sums[1] + priors.AFFINITY_INERTIA)
        self.affinity[:BIAS] = 0
        if self.drifting:
            # Errors that continue the latest change in taste mean that the filter is too slow to follow.
            step = _step(priors.DRIFT_RATE * self.correction[DRIFT], 1.0)
            self.drift = np.clip(self.drift * np.exp(step), priors.LEAST_DRIFT, priors.MOST_DRIFT)


def _moved(variance: Any, step: Any, least: float) -> Any:
    return np.clip(variance * np.exp(step), least, priors.MOST_VARIANCE)


def _step(slope: np.ndarray, curvature: np.ndarray | float) -> np.ndarray:
    return np.clip(slope / curvature, -priors.LARGEST_STEP, priors.LARGEST_STEP)
