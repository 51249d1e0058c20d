"""How far a Bradley-Terry fit may be from that of all voters. docs/methods.md has the equations.

There are two estimates, and the larger one counts. The sandwich, clustered by voter, assumes least, but
needs many voters and many votes for each item. The other pools all items to learn how much voters differ.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import entr, expit, ndtri, stdtrit

from streampref.choices import priors
from streampref.choices.votes.fit import Fit, scaled
from streampref.choices.votes.records import Votes
from streampref.core.ids import NOBODY

Z_95 = float(ndtri(0.975))
MOST_EXACT = 2000
"""Past this many coefficients, the covariances between them are left out."""
_MOST_DENSE_CELLS = 1 << 24


class _Cells(NamedTuple):
    """Sums over the votes of one voter that bear on one coefficient."""

    voter: np.ndarray
    column: np.ndarray
    slope: np.ndarray  # of the log likelihood
    information: np.ndarray
    squares: np.ndarray  # of each vote's own slope
    shared: np.ndarray  # the products of the informations of two different votes


def covariances_of(fit: Fit, votes: Votes, families: np.ndarray) -> np.ndarray:
    """Both estimates: (2, coefficients, coefficients), or past `MOST_EXACT` their diagonals.

    families (coefficients,): equal numbers for those on which voters are taken to differ equally.
    """
    chances = expit(fit.design @ fit.coefficients)
    curvatures, residuals = chances * (1 - chances), votes.wins - votes.weight * chances
    squares = votes.wins * (1 - 2 * chances) - votes.ties / 4 + votes.weight * chances**2
    # A tie is half way between the outcomes, so it varies less than they do.
    dispersion = max(1 - votes.ties.sum() / 4 / (votes.weight @ curvatures + 1), priors.LEAST_DISPERSION)
    cells = _cells_of(fit.design, votes, residuals, curvatures, squares)
    diagonal, prior = fit.precision.diagonal(), 1 / priors.SCORE_VARIANCE
    shares = cells.information / np.maximum(diagonal[cells.column] - prior, 1e-300)
    tastes = _disagreement(cells, shares, fit.precision, families, dispersion)
    tastes *= np.bincount(cells.column, cells.shared, len(diagonal)) / diagonal**2
    # Where a coefficient rests on many voters, the sandwich can speak for itself.
    tastes *= (priors.FEW_VOTERS / np.exp(np.bincount(cells.column, entr(shares), len(diagonal)))).clip(max=1)

    # The fit has moved towards each voter, by their share of it, and so hides that much of their slope.
    informations = np.maximum(np.bincount(cells.voter, cells.information), 1e-300)
    leverage = np.bincount(cells.voter, shares * cells.information) / informations
    slopes = cells.slope / np.sqrt(1 - leverage.clip(0, priors.MOST_VOTER_LEVERAGE))[cells.voter]
    alone = fit.design[votes.voter == NOBODY]
    meat = alone.T @ scaled(alone, squares[votes.voter == NOBODY])
    if len(diagonal) > MOST_EXACT:
        sandwich = meat.diagonal() + np.bincount(cells.column, slopes**2, len(diagonal)) + prior
        pooled = dispersion / diagonal + (1 - dispersion) * prior / diagonal**2 + tastes
        return np.stack([pooled, sandwich / diagonal**2])
    by_voter = sparse.csr_array((slopes, (cells.voter, cells.column)), (len(leverage), len(diagonal)))
    if len(leverage) * len(diagonal) <= _MOST_DENSE_CELLS:
        by_voter = by_voter.toarray()
    inverse = np.linalg.inv(fit.precision.toarray())
    from_prior = prior * inverse @ inverse
    pooled = dispersion * inverse + (1 - dispersion) * from_prior + np.diag(tastes)
    return np.stack([pooled, inverse @ ((meat + by_voter.T @ by_voter) @ inverse) + from_prior])


def _cells_of(
    design: sparse.csr_array, votes: Votes, residuals: np.ndarray, curvatures: np.ndarray, squares: np.ndarray
) -> _Cells:
    rows = np.repeat(np.arange(design.shape[0]), np.diff(design.indptr))
    named = votes.voter[rows] != NOBODY
    rows, x = rows[named], design.data[named]
    keys = votes.voter[rows] * np.int64(design.shape[1]) + design.indices[named]
    keys, places = np.unique(keys, return_inverse=True)
    each, weights = curvatures[rows] * x * x, votes.weight[rows]
    terms = residuals[rows] * x, weights * each, squares[rows] * x * x, weights * each * each
    slope, information, own_squares, own = (np.bincount(places, term).astype(float) for term in terms)
    voters = np.unique(keys // design.shape[1], return_inverse=True)[1]
    shared = (information**2 - own) * (information**2 > own * (1 + 1e-9))
    return _Cells(voters, keys % design.shape[1], slope, information, own_squares, shared)


def _disagreement(
    cells: _Cells, shares: np.ndarray, precision: sparse.csr_array, families: np.ndarray, dispersion: float
) -> np.ndarray:
    """The variance of each coefficient among voters: from how alike one voter's residuals are, by moments."""
    diagonal, count, entries = precision.diagonal(), len(families), precision.tocoo()
    # A vote also shows the voter's taste for the rival.
    akin = families[entries.row] == families[entries.col]
    overlap = np.bincount(entries.row, akin * entries.data**2, count) / diagonal**2
    everyone = np.bincount(cells.column, cells.shared, count)[cells.column]
    seen = cells.slope**2 - cells.squares + dispersion * cells.shared / diagonal[cells.column]
    expected = overlap[cells.column] * (cells.shared * (1 - 2 * shares) + shares**2 * everyone)
    telling = (cells.shared > 0) & (shares < priors.SOLE_VOTER)
    weights = telling / (1 + priors.USUAL_DISAGREEMENT * cells.information) ** 2
    family, bins = families[cells.column], families.max() + 1
    seen, expected = (np.bincount(family, weights * term, bins) for term in (seen, expected))
    variances = np.divide(seen, expected, out=np.zeros(bins), where=expected > 0).clip(0)
    freedom = np.bincount(families, (np.bincount(cells.column, telling, count) - 1).clip(0), bins)
    widening = (stdtrit(freedom.clip(2), 0.975) / Z_95) ** 2
    return (variances * widening).clip(max=priors.SCORE_VARIANCE)[families]
