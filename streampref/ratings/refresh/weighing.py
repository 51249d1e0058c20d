"""What all of the subjects' features say of their biases, when the traits hold only the leading components.

The weights are a regression of what the traits leave, by conjugate gradients. How far to go is chosen on
subjects that are held out, so features that say nothing get no weight.
"""

from typing import NamedTuple

import numpy as np

from streampref.core.refresher import Work
from streampref.items.features import Owners
from streampref.items.store import Sparse, lengths_of
from streampref.items.weights import MEAN, Design, design_of, fit_columns
from streampref.ratings import priors
from streampref.ratings.kernels.arrays import Weighing, no_weighing
from streampref.ratings.kernels.subjects import weigh_rows


class Described(NamedTuple):
    """The subjects' features, and which keys belong together."""

    sparse: Sparse
    owners: Owners


class _Errors(NamedTuple):
    """Measurements with independent noise, and an offset of some `variance` that a parent's rows share."""

    parents: np.ndarray
    precision: np.ndarray
    variance: float

    def whiten(self, values: np.ndarray) -> np.ndarray:
        """The inverse of their covariance times `values`, by Woodbury's identity."""
        totals = np.bincount(self.parents, self.precision) + 1 / self.variance
        offsets = np.bincount(self.parents, self.precision * values) / totals
        return self.precision * (values - offsets[self.parents])


def fit_weighing(
    described: Described, parents: np.ndarray, precision: np.ndarray, residuals: np.ndarray, variance: float
) -> Work[tuple[Weighing, np.ndarray]]:
    """The weights, and each subject's weighted sum. `residuals` are the biases less the traits' part."""
    sparse, sums = described.sparse, np.zeros(len(parents), np.float32)
    lengths = lengths_of(sparse.spans)
    rows = np.flatnonzero(precision * lengths > 0)
    rows = rows[np.argsort(-precision[rows], kind="stable")]
    rows = rows[np.cumsum(lengths[rows]) <= priors.WEIGHED_ENTRIES]
    if len(rows) < priors.LEAST_WEIGHED:
        return no_weighing(), sums
    columns = fit_columns(sparse.of(rows), described.owners)
    yield priors.ENTRY_COST * lengths[rows].sum()
    design = yield from design_of(columns, sparse.of(rows))
    errors, scales = _Errors(parents[rows], precision[rows], variance), columns.scales.ravel()
    held = np.unique(errors.parents, return_inverse=True)[1] % priors.WEIGHING_FOLDS == 0
    tried, tested = (errors._replace(precision=errors.precision * part) for part in (~held, held))
    shares = errors.whiten(np.ones(len(rows)))
    shares /= shares.sum()

    best = priors.LEAST_WEIGHING_GAIN, 0, 0.0
    path = yield from _path(design, scales, shares, tried, residuals[rows], priors.WEIGHING_STEPS)
    for steps, (_, fitted) in enumerate(path, 1):
        whitened = tested.whiten(fitted)
        slope, curvature = whitened @ residuals[rows], whitened @ fitted + 1e-12
        factor = np.clip(slope / curvature, 0, 1)
        best = max(best, (factor * (2 * slope - factor * curvature), steps, factor))
    _, steps, factor = best
    if not (path := (yield from _path(design, scales, shares, errors, residuals[rows], steps))):
        return no_weighing(), sums

    weights = np.zeros((len(columns.keys), 2, 2))
    weights[:, :, MEAN] = factor * path[-1][0].reshape(-1, 2)
    weighing = Weighing(columns, weights, shares[None] @ design.times(weights[:, :, MEAN].ravel()))
    for part in np.array_split(np.arange(len(sums)), 1 + lengths.sum() // priors.SAMPLE_ENTRIES):
        weigh_rows(weighing, sparse, part, sums)
        yield priors.ENTRY_COST * lengths[part].sum()
    return weighing, sums


def _path(
    design: Design, scales: np.ndarray, shares: np.ndarray, errors: _Errors, targets: np.ndarray, steps: int
) -> Work[list[tuple[np.ndarray, np.ndarray]]]:
    """The weights and the fitted values after each step, with the prior variances `scales`.

    Columns are centred by `shares`. Weights are `sqrt(scales)` times the unknowns, whose prior is N(0, I).
    """

    def pulled(values: np.ndarray) -> np.ndarray:
        whitened = errors.whiten(values)
        return units * design.transposed_times(whitened - shares * whitened.sum())

    if not steps:
        return []
    units, path = np.sqrt(scales), []
    unknowns, fitted = np.zeros(len(scales)), np.zeros(len(targets))
    direction = gradient = pulled(targets)
    for _ in range(steps):
        if (size := gradient @ gradient) < 1e-12:
            break
        moved = design.times(units * direction)
        moved -= shares @ moved
        curved = pulled(moved) + direction
        length = size / (direction @ curved)
        unknowns, fitted = unknowns + length * direction, fitted + length * moved
        gradient = gradient - length * curved
        direction = gradient + gradient @ gradient / size * direction
        path.append((units * unknowns, fitted))
        yield priors.PRODUCT_COST * design.size
    return path
