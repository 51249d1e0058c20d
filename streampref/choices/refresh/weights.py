"""The population's weight for every feature, fitted with the offsets and the clusters' common mean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from streampref.choices import priors
from streampref.choices.priors import COMMON
from streampref.choices.refresh.fitting import Fit, Step, tuned
from streampref.choices.refresh.offsets import slopes_after
from streampref.choices.refresh.window import Data
from streampref.core.refresher import Work
from streampref.items.weights import MEAN, VARIANCE


def fit_weights(data: Data, before: Fit, step: Step) -> Work[Fit]:
    """One Newton step on all three, since each can stand in for the others, and one on their prior variances.

    With utilities U p of the parameters p, their prior variances S^2, and the comparisons' Laplacian L:

        A = I + S U' L U S,   p += S A^-1 (S U' slopes - p / S)

    The data determine `1 - diag(A^-1)` of each parameter, which random signs z estimate as `1 - z A^-1 z`.
    """
    chains, population, old, design = data.chains, step.fit.population, before.weights, data.design
    assert design is not None
    curvatures, count = step.sweep.curvatures, len(data.vectors)
    slopes = yield from slopes_after(data, step, curvatures, by_gram=True)
    sides = np.column_stack([chains.a, chains.b]).ravel()
    signs, starts = np.tile([1.0, -1.0], len(chains.a)), np.arange(0, len(sides) + 1, 2)
    gaps = csr_array((signs, sides, starts), (len(chains.a), count))
    laplacian = (gaps.T * curvatures @ gaps).tocsr()
    items = csr_array((np.ones(count), data.item_rows, np.arange(count + 1)))
    vectors = data.vectors.astype(float)
    cuts = [population.dims, population.dims + len(before.offsets)]

    def utilities(parameters: np.ndarray) -> np.ndarray:
        mean, offsets, weights = np.split(parameters, cuts)
        return vectors @ mean + items @ offsets + design.times(weights)

    def gathered(values: np.ndarray) -> np.ndarray:
        return np.concatenate([vectors.T @ values, items.T @ values, design.transposed_times(values)])

    unshared = np.column_stack([np.ones_like(old.columns.shares), 1 - old.columns.shares]).ravel()
    information = np.concatenate(
        [
            (laplacian @ vectors * vectors).sum(0),
            (items.T @ laplacian @ items).diagonal(),
            design.transposed_times(laplacian.diagonal(), squared=True) * unshared,
        ]
    ).clip(0)
    usual = np.full(len(before.offsets), population.offset)
    variances = np.concatenate([population.prior_variances(COMMON), usual, old.prior_variances().ravel()])
    values = np.concatenate([population.mean, before.offsets[:, 0], old.beliefs[..., MEAN].ravel()])
    roots = np.sqrt(variances)[:, None]
    probes = np.random.default_rng(len(sides)).choice([-1.0, 1.0], (len(values), priors.PROBES))
    target = roots[:, 0] * gathered(gaps.T @ slopes) - values / (roots[:, 0] + 1e-150)
    solved = yield from _conjugate_gradients(
        lambda v: v + roots * gathered(laplacian @ utilities(roots * v)),
        np.column_stack([target, probes]),
        1 + (variances * information)[:, None],
        priors.PRODUCT_COST * (design.size + laplacian.nnz + vectors.size) + priors.PRODUCT_OVERHEAD,
    )
    values += roots[:, 0] * solved[:, 0]
    mean, offsets, weights = np.split(values, cuts)
    # Blocks: the mean, the offsets, then each group of weights.
    blocks = np.concatenate(
        [np.zeros(len(mean), int), np.ones(len(offsets), int), 2 + old.columns.groups.repeat(2)]
    )
    alone = 1 - 1 / (1 + variances * information)
    together = np.bincount(blocks, 1 - (probes * solved[:, 1:]).mean(1)).clip(0)
    # Parameters that can stand in for each other are less determined than each would be alone.
    overlap = np.minimum((together + 1) / (np.bincount(blocks, alone) + 1), 1)[blocks]
    seen, expected = values**2 / (variances + 1e-300), alone * overlap
    of_offsets, of_weights = slice(*cuts), slice(cuts[1], None)
    offset = float(tuned(population.offset, seen[of_offsets], expected[of_offsets], population.usual.offset))
    population = replace(population, means=population.means + mean - population.mean, offset=offset)
    groups, caution = blocks[of_weights] - 2, overlap[of_weights]
    new = old._replace(
        variances=tuned(old.variances, seen[of_weights], expected[of_weights], priors.USUAL_WEIGHTS, groups)
    )
    beliefs, prior = np.empty((len(weights), 2)), new.prior_variances().ravel()
    beliefs[:, MEAN], beliefs[:, VARIANCE] = weights, caution * prior / (1 + prior * information[cuts[1] :])
    offsets = np.column_stack([offsets, 1 / (1 / offset + information[of_offsets])])
    return Fit(population, offsets, new._replace(beliefs=beliefs.reshape(-1, 2, 2)))


def _conjugate_gradients(
    times: Callable[[np.ndarray], np.ndarray], targets: np.ndarray, diagonal: np.ndarray, cost: float
) -> Work[np.ndarray]:
    """Solve for several targets (n, k) side by side, in parts."""
    solved, residual = np.zeros_like(targets), targets.copy()
    direction = residual / diagonal
    size = first = (residual * direction).sum(0)
    for _ in range(priors.MOST_PRODUCTS):
        product = times(direction)
        length = size / ((direction * product).sum(0) + 1e-300)
        solved += length * direction
        residual -= length * product
        last, size = size, (residual**2 / diagonal).sum(0)
        direction = residual / diagonal + size / (last + 1e-300) * direction
        yield cost
        if (size <= priors.SOLVED * first).all():
            break
    return solved
