"""What owners' features say of their polynomials: the prior mean of the weights is `B' features`.

With each weight over its prior deviation, an owner adds `f (m - B'f)'` to the evidence's gradient in B,
and `f f' ⊗ E` to its curvature, where `E` is the prior covariance less the posterior one. The sum of the
latter is taken as `F ⊗ A`, with `F = Σ tr(E) f f'` and `A = Σ E / Σ tr(E)`. The optimum stays the same.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float64
from streampref.core.jit import subkernel
from streampref.core.jit.simd import LANES
from streampref.items.factors import ridge
from streampref.items.features import Encoder, encode_row
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import LASTING, PRIOR, OwnerTraits
from streampref.ratings.kernels.filter import EXPLAINED, NOTES, PRIOR_MEAN, start_of


class OwnerSums(NamedTuple):
    encoder: Encoder  # the new one
    gram: Annotated[Float64, "traits, traits"]  # F
    gradient: Annotated[Float64, "traits, width"]
    expected: Annotated[Float64, "traits, width"]  # Σ tr(E) f (the old prior mean)'
    explained: Annotated[Float64, "width, width"]  # Σ E
    scratch: Annotated[Float64, "traits"]


def new_sums(encoder: Encoder, width: int) -> OwnerSums:
    traits = len(encoder.base)
    shapes = (traits, traits), (traits, width), (traits, width), (width, width), (traits,)
    return OwnerSums(encoder, *(np.zeros(shape) for shape in shapes))


@subkernel
def add_owner(
    owners: OwnerTraits,
    owner: int,
    state: np.ndarray,
    per_term: np.ndarray,
    units: np.ndarray,
    sums: OwnerSums,
) -> None:
    """For an owner who has features, and whose filter is `state`. `units` (width,) is scratch."""
    width, features = len(units), sums.scratch
    means = state[start_of(PRIOR_MEAN, width) :]
    encode_row(sums.encoder, owners.sparse, owner, features)
    for term in range(width):
        units[term] = per_term[PRIOR, term] ** -0.5 if per_term[LASTING, term] else 0
    weight = 0.0
    for row in range(width):
        for column in range(width):
            at = start_of(EXPLAINED + column - column % LANES, width) + row * LANES + column % LANES
            value = state[at] * units[row] * units[column]
            sums.explained[row, column] += value
            weight += value * (row == column)
    for trait in range(len(features)):
        for other in range(len(features)):
            sums.gram[trait, other] += weight * features[trait] * features[other]
        for term in range(width):
            sums.gradient[trait, term] += features[trait] * (state[NOTES + term] - means[term]) * units[term]
            sums.expected[trait, term] += weight * features[trait] * means[term] * units[term]
    for trait in range(len(features)):
        features[trait] = 0  # it is saved, and the owner may be forgotten


def fit_effects(
    sums: OwnerSums, variances: np.ndarray, old: np.ndarray, new: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """B (traits, width), for the `new` vectors of the subjects. The sums were taken over the `old` ones.

    The prior variance of its entries, which may be zero, is the one with the most evidence. So features that
    say nothing do no harm.
    """
    if not (total := sums.explained.trace()):
        return np.zeros(sums.gradient.shape, np.float32)
    shape = sums.explained / total
    (left, by_trait), (right, by_term) = np.linalg.eigh(sums.gram), np.linalg.eigh(shape)
    scores = by_trait.T @ (sums.gradient + sums.expected @ shape) @ by_term
    precision = np.outer(left, right).clip(0)
    tried = np.append(0, np.geomspace(*priors.OWNER_EFFECT_VARIANCES))[:, None, None]
    shrunk = tried / (1 + tried * precision) * (precision > 1e-6 * precision.max())
    evidence = (shrunk * scores**2 - np.log1p(tried * precision)).sum((1, 2))
    effects = by_trait @ (shrunk[evidence.argmax()] * scores) @ by_term.T * np.sqrt(variances)
    lasting = np.flatnonzero(sums.explained.diagonal())
    restated = np.zeros(effects.shape, np.float32)
    penalty = np.full(len(lasting), priors.RESTATING_PENALTY)
    restated[:, lasting] = ridge(new[:, lasting], counts, old @ effects.T.astype(np.float32), penalty).T
    # With few owners, F ⊗ A can be far from the curvature, and the steps would grow without end. But features
    # cannot explain more than the ratings' whole variance, which is one.
    moments = (new.T * counts) @ new / max(counts.sum(), 1)
    explained = np.sum(restated.T @ sums.gram @ restated * moments) / total
    return restated / np.float32(np.sqrt(max(explained, 1)))
