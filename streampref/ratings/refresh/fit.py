"""The half of a refresh that works on subjects: new vectors from the sums of the sweep."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from streampref.core.codec import Float32, Float64, Int32, Int64, require, require_within
from streampref.core.jit.simd import aligned_zeros
from streampref.core.refresher import Work
from streampref.items.factors import liked_factors, principal_axes, rated_factors, ridge, standardised
from streampref.items.features import Encoder
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, POPULARITY, Basis
from streampref.ratings.kernels.arrays import Weighing, no_weighing
from streampref.ratings.refresh.owners import fit_effects
from streampref.ratings.refresh.sweep import Sums
from streampref.ratings.refresh.weighing import Described, fit_weighing


@dataclass
class Progress:
    """How far the sweep and the encoding have come, and what they have found."""

    began: int  # the clock
    seed: list[int]
    since: int  # owners last seen before this are outside the window
    owner: int  # the sweep's next owner, and its end
    owners: int
    changes: int  # of the features, when it began
    sums: Sums
    encoder: Encoder
    encoded: Annotated[Float32, "subjects, traits"]
    unencoded: Int64  # the rows that are still to be written to `encoded`

    def validate(self) -> None:
        require_within("rows to encode", self.unencoded, len(self.sums.counts) - 1)
        require("encoded rows", len(self.encoded) == len(self.sums.counts))


class Measured(NamedTuple):
    """Copies of the subjects' columns, taken when the sweep has ended."""

    parents: Annotated[Int32, "subjects"]  # 0 for a row that is gone
    current: Annotated[Int32, "subjects"]
    liked: Annotated[Float32, "subjects, factors"]
    ratings: Annotated[Float32, "subjects"]  # how many in all
    precision: Annotated[Float64, "subjects"]
    evidence: Annotated[Float64, "subjects"]
    bias_variance: float
    vectors: Float32  # those that the sweep read; empty unless owners have features
    variances: Float32  # of the weights
    described: Described | None  # if there are more features than traits

    def validate(self) -> None:
        require_within("a fit's parents", self.parents, len(self.parents) - 1)
        require(
            "a fit's features", not self.described or len(self.described.sparse.spans) == len(self.parents)
        )


class Fit(NamedTuple):
    """Each array has a row for each subject."""

    vectors: np.ndarray
    effects: np.ndarray  # as in `Traits`
    power_basis: np.ndarray
    offsets: np.ndarray
    total_precision: np.ndarray
    owner_effects: np.ndarray  # as in `OwnerTraits`
    weighing: Weighing
    weighed: np.ndarray


def fit_vectors(basis: Basis, progress: Progress, inputs: Measured) -> Work[Fit]:
    parents, counts, encoded = inputs.parents, progress.sums.counts, progress.encoded
    random = np.random.default_rng(progress.seed)
    cost, traits = priors.ROW_COST * len(parents), encoded.shape[1]
    shares = counts / np.float32(max(counts.sum(), 1))
    vectors = aligned_zeros(len(parents), basis.width)
    effects = aligned_zeros(traits, vectors.shape[1])

    rank = basis.rated.stop - basis.rated.start
    power_basis, rated = rated_factors(progress.sums.products, counts, rank, random)
    rated -= (counts > 0)[:, None] * (shares @ rated)
    popularity = np.log1p(inputs.ratings, dtype=np.float32)
    popularity -= shares @ popularity
    design = np.empty((len(parents), 3 + rank + traits), np.float32)
    design[:, 0], design[:, 1] = 1, priors.POPULARITY_UNIT * popularity
    design[:, 2 : 2 + rank], design[:, 2 + rank : -1] = standardised(rated, shares), encoded
    shown = np.flatnonzero((parents > 0) & (parents != np.arange(len(parents))))
    design[shown, : 2 + rank] = design[parents[shown], : 2 + rank]
    yield cost

    penalties = np.repeat(priors.BIAS_PENALTIES, [1, 1 + rank, traits])
    measured = (inputs.evidence / (inputs.precision + 1e-30)).astype(np.float32)
    coefficients, offsets, total_precision = _fit_biases(design[:, :-1], penalties, shown, measured, inputs)
    weighing, weighed = no_weighing(), np.zeros(len(parents), np.float32)
    if inputs.described:
        left = parents, inputs.precision, measured - design[:, :-1] @ coefficients, inputs.bias_variance
        weighing, weighed = yield from fit_weighing(inputs.described, *left)
        coefficients, offsets, _ = _fit_biases(design[:, :-1], penalties, shown, measured - weighed, inputs)
    design[:, -1] = design[:, :-1] @ coefficients + weighed + offsets[parents]
    effects[:, BIAS] = coefficients[2 + rank :]
    yield cost

    # What is learned of an item is learned of it as it is now shown.
    as_shown = design[inputs.current] if len(shown) else design
    penalties = np.repeat([*priors.LIKED_PENALTIES, priors.LIKED_PENALTIES[1]], [1, 1 + rank, traits, 1])
    gradient, curvature = (progress.sums.newton[:, part, basis.liked] for part in range(2))
    liked, coefficients = liked_factors(
        inputs.liked, gradient, curvature, as_shown, penalties, shares, random
    )
    liked[shown] = liked[parents[shown]]
    effects[:, basis.liked] = coefficients[2 + rank : -1] + np.outer(effects[:, BIAS], coefficients[-1])
    yield cost

    vectors[:, :BIAS], vectors[:, BIAS] = 1, design[:, -1]
    vectors[:, POPULARITY] = design[:, 1] / priors.POPULARITY_UNIT
    vectors[:, basis.liked], vectors[:, basis.rated] = liked, design[:, 2 : 2 + rank]
    if count := min(traits, basis.features.stop - basis.features.start):
        weights = (inputs.precision / max(inputs.precision.sum(), 1e-9)).astype(np.float32)
        axes = _feature_axes(encoded, weights, count)
        places = slice(basis.rated.stop - count, basis.rated.stop)
        effects[:, places], vectors[:, places] = axes, encoded @ axes - weights @ encoded @ axes
    basis.fill_higher(vectors, shares)
    yield cost
    owner_effects = fit_effects(progress.sums.owners, inputs.variances, inputs.vectors, vectors, counts)
    return Fit(vectors, effects, power_basis, offsets, total_precision, owner_effects, weighing, weighed)


def _fit_biases(
    design: np.ndarray, penalties: np.ndarray, shown: np.ndarray, measured: np.ndarray, inputs: Measured
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Regress the measured biases on `design`, with a random offset for each parent.

    `shown` lists the other variants. Differences between an item's variants, as when its price changes, are
    free of that offset and count in full. Returns the coefficients, and each parent's offset and precision.
    """
    parents, precision, variance = inputs.parents, inputs.precision, inputs.bias_variance
    total_precision = np.bincount(parents, precision, len(parents))
    trust = total_precision * variance / (total_precision * variance + 1)
    weights = (trust / variance).astype(np.float32)
    if len(shown):
        parts = (precision / (total_precision[parents] + 1e-30)).astype(np.float32)
        average = csr_array((parts, (parents, np.arange(len(parents)))), shape=(len(parents), len(parents)))
        means, mean_measured = average @ design, average @ measured
        coefficients = ridge(
            np.vstack([means, design - means[parents]]),
            np.concatenate([weights, precision.astype(np.float32)]),
            np.concatenate([mean_measured, measured - mean_measured[parents]]),
            penalties,
        )
        design, measured = means, mean_measured
    else:
        coefficients = ridge(design, weights, measured, penalties)
    return coefficients, (trust * (measured - design @ coefficients)).astype(np.float32), total_precision


def _feature_axes(encoded: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The directions in which the rated items' features differ most, scaled to a total variance of one."""
    rated = np.flatnonzero(weights)
    centred = encoded[rated] - weights @ encoded
    variances, axes = principal_axes((centred.T * weights[rated]) @ centred)
    return axes[:, :count] / np.sqrt(variances[:count].sum() + np.float32(priors.FEATURE_FLOOR))
