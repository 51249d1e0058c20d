"""The Bradley-Terry fit: P(a beats b) = σ(score[a] − score[b] + effects · (a's controls − b's))."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg
from scipy.special import expit, log_expit

from streampref.choices import priors
from streampref.choices.votes.records import Votes

_MOST_DENSE = 300
_MOST_STEPS, _SMALL_STEP, _SETTLED = 100, 0.1, 1e-6


class Fit(NamedTuple):
    """Its coefficients are the items' scores, then the effects of the standardised controls that vary."""

    coefficients: np.ndarray
    precision: sparse.csr_array  # the prior's included
    design: sparse.csr_array  # (votes, coefficients)
    varying: np.ndarray  # places in a flattened row of `Votes.controls`
    units: np.ndarray  # what each of those was divided by


def tamed(votes: Votes) -> Votes:
    """With wild differences in a control clipped, so that a few cannot flatten its effect."""
    controls = votes.controls.copy()
    for values in controls[..., 0].T:
        if len(sizes := np.abs(values[values != 0])):
            fence = priors.CONTROL_FENCE * np.quantile(sizes, priors.USUAL_CONTROL, method="lower")
            values.clip(-fence, fence, out=values)
    return votes._replace(controls=controls)


def fitted(votes: Votes, items: int) -> Fit:
    """The most probable coefficients, by Newton's method. The votes' items are numbered from 0."""
    count = len(votes.a)
    controls = votes.controls.reshape(count, 2 * votes.controls.shape[1])
    varying = np.flatnonzero(controls.any(0))
    values = controls[:, varying].astype(float)
    units = np.sqrt(votes.weight @ values**2 / (votes.weight.sum() or 1))
    # Votes whose log odds differ, taken together, look like closer ones: E σ(z) ≈ σ(E z / √(1 + c var z)).
    damping = 1 / np.sqrt(1 + priors.LOGISTIC_DAMPING * votes.spread.astype(float))
    entries = np.column_stack([np.ones(count), -np.ones(count), values / units]) * damping[:, None]
    entries[votes.a == votes.b, :2] = 0
    columns = np.column_stack([votes.a, votes.b, np.tile(items + np.arange(len(varying)), (count, 1))])
    starts = np.arange(count + 1) * entries.shape[1]
    design = sparse.csr_array((entries.ravel(), columns.ravel(), starts), (count, items + len(varying)))
    design.eliminate_zeros()
    return Fit(*_maximised(design, votes), design, varying, units)


def scaled(matrix: sparse.csr_array, factors: np.ndarray) -> sparse.csr_array:
    """Each row times its factor."""
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def _maximised(design: sparse.csr_array, votes: Votes) -> tuple[np.ndarray, sparse.csr_array]:
    def objective(at: np.ndarray) -> float:
        gaps = design @ at
        likelihood = votes.weight @ log_expit(gaps) - (votes.weight - votes.wins) @ gaps
        return likelihood - at @ at / priors.SCORE_VARIANCE / 2

    at, transposed = np.zeros(design.shape[1]), design.T.tocsr()
    prior = sparse.eye_array(len(at), format="csr") / priors.SCORE_VARIANCE
    for _ in range(_MOST_STEPS):
        chances = expit(design @ at)
        slope = transposed @ (votes.wins - votes.weight * chances) - at / priors.SCORE_VARIANCE
        precision = transposed @ scaled(design, votes.weight * chances * (1 - chances)) + prior
        if len(at) <= _MOST_DENSE:
            step = np.linalg.solve(precision.toarray(), slope)
        else:
            guide = sparse.diags_array(1 / precision.diagonal())
            step = cg(precision, slope, rtol=1e-8, maxiter=500, M=guide)[0]
        before = objective(at) if np.abs(step).max() > _SMALL_STEP else 0.0
        while np.abs(step).max() > _SMALL_STEP and objective(at + step) < before:
            step /= 2
        at += step
        if np.abs(step).max() < _SETTLED:
            break
    return at, precision
