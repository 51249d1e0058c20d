"""The factor cache's linear algebra: two low-rank descriptions of each item, improved a step at a time.

*Who rated it* is a truncated SVD of the 0/1 matrix of users and items, by warm-started power iteration.
*Who liked it* is the low-rank fit to the ratings that exist, by expectation-maximisation: an SVD with
holes. Filling the holes with zeros instead would mostly describe where they are. The sums over ratings
that both need are the caller's. Matrices are float32, with a row for each item.
"""

import numpy as np

_FEW_RATINGS = 5.0
"""An item with this many ratings is trusted halfway."""
_DAMPING = 2.5
"""Each factor's step ignores the other factors, so whole steps would overshoot."""
_WEAKEST = 0.05
"""A factor with less than this share of the mean variance gets fresh noise, or it could never grow back."""
_TINY = 1e-12


def standardised(block: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Scale in place to a mean squared length of one; less if the rows that have `shares` are short."""
    block /= np.sqrt(shares @ np.einsum("ij,ij->i", block, block) + 0.01)
    return block


def principal_axes(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Variances, largest first, and their axes as columns."""
    variances, axes = np.linalg.eigh(gram.astype(np.float64))
    return variances[::-1].clip(0).astype(np.float32), axes[:, ::-1].astype(np.float32)


def ridge(design: np.ndarray, weights: np.ndarray, targets: np.ndarray, penalty: np.ndarray) -> np.ndarray:
    # Most of a large catalogue has no ratings at first.
    rows = np.flatnonzero(weights > 1e-5)
    design, targets = design[rows], targets[rows]
    weighted = design.T * weights[rows]
    gram = (weighted @ design).astype(np.float64)
    # The relative term outweighs the rounding of a float32 sum, whatever the number of rows.
    gram += np.diag(penalty + 1e-5 * gram.diagonal())
    return np.linalg.solve(gram, weighted @ targets).astype(np.float32)


def damping_of(counts: np.ndarray) -> np.ndarray:
    """(items, 1) factors on the columns of the matrix. The next basis comes with them."""
    return (counts + _FEW_RATINGS)[:, None] ** -0.25


def rated_factors(
    products: np.ndarray, counts: np.ndarray, rank: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Finish a power step: the next basis, and the `rank` leading factors, each row about one long.

    `products` is AᵀA times the last basis, and `counts` holds the ratings of each item in A. Popular items
    are scaled down on both sides, or they would be all that the leading factors describe.
    """
    damping = damping_of(counts)
    grown = products * damping
    # Items whose users rated nothing else in the basis would stay at zero for ever.
    unreached = np.flatnonzero((counts > 0) & (products[:, 0] == 0))
    grown[unreached] = 1e-2 * random.standard_normal((len(unreached), grown.shape[1]), np.float32)
    variances, axes = principal_axes(grown.T @ grown)
    basis = grown @ (axes / np.sqrt(variances + 1e-6 * variances[0] + _TINY))
    factors = basis[:, :rank] * variances[:rank] ** 0.25
    _revive(basis, (variances < 1e-5 * variances[0]).sum(), (counts > 0) / np.sqrt(len(counts)), random)
    lengths = np.sqrt(np.einsum("ij,ij->i", factors, factors))
    factors *= (np.sqrt(counts / (counts + _FEW_RATINGS)) / (lengths + _TINY))[:, None]
    return basis * damping, factors


def liked_factors(
    factors: np.ndarray,
    gradient: np.ndarray,
    curvature: np.ndarray,
    design: np.ndarray,
    penalty: np.ndarray,
    shares: np.ndarray,
    random: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """One damped Newton step on the evidence, given its `gradient` and diagonal `curvature`.

    The prior mean is a ridge regression on `design`, so that an item with few ratings resembles the items
    like it. Returns the new factors, uncorrelated and largest first, and that regression's coefficients.
    """
    rank = factors.shape[1]
    curvature = _DAMPING * curvature
    precision = curvature @ np.full(rank, 1 / rank, np.float32) + 1e-6
    targets = factors + gradient / precision[:, None]
    coefficients = ridge(design, 1 / (_DAMPING / rank + 1 / precision), targets, rank * penalty)
    factors = (curvature * factors + gradient + rank * (design @ coefficients)) / (curvature + rank)
    variances, axes = principal_axes((factors.T * shares) @ factors)
    variances += 1e-6
    axes /= np.sqrt(variances.sum())
    factors = factors @ axes
    weak = variances < _WEAKEST * variances.mean() + 2e-6
    _revive(factors, weak.sum(), (shares > 0) * np.sqrt(_WEAKEST / rank), random)
    return factors, coefficients @ axes


def _revive(block: np.ndarray, last: int, sizes: np.ndarray, random: np.random.Generator) -> None:
    """Add noise, of each row's size, to the `last` columns."""
    if last:
        noise = random.random((len(block), last), np.float32) - 0.5
        block[:, -last:] += noise * (sizes * 12**0.5).astype(np.float32)[:, None]
