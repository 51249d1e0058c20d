"""Each item's appeal to everyone, beyond what its vector explains."""

from dataclasses import replace

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST, NEXT_WINNER
from streampref.choices.priors import COMMON
from streampref.choices.refresh.fitting import Fit, Step, tuned
from streampref.choices.refresh.sweep import Chains
from streampref.choices.refresh.window import Data
from streampref.core.refresher import Work

_BLOCK = 8192


def fit_offsets(data: Data, before: Fit, step: Step) -> Work[Fit]:
    """A Newton step on each offset, then the best split of each item's utility between it and the vector.

    Offsets and vectors can stand in for each other, so steps on one at a time would hardly move that split.
    """
    chains, population, count = data.chains, step.fit.population, len(before.offsets)
    if count == 1:
        return replace(before, population=population)
    # A comparison within a pick also bears on those after it. In a ranking, two tell of each alternative.
    curvatures = step.sweep.curvatures * np.where(
        chains.kinds == NEXT_WINNER, 0.5, 1 + (chains.kinds >= FIRST)
    )
    slopes = yield from slopes_after(data, step, curvatures, by_gram=count < len(data.vectors))
    a, b, old = data.item_rows[chains.a], data.item_rows[chains.b], before.offsets[:, 0]
    slope = np.bincount(a, slopes, count) - np.bincount(b, slopes, count)
    apart = curvatures * (a != b)
    precision = np.bincount(a, apart, count) + np.bincount(b, apart, count) + 1 / population.offset
    means = old + (slope - old / population.offset) / precision
    yield priors.OFFSETS_OVERHEAD + priors.OFFSETS_COST * len(a)

    # means += d and offsets -= X d, with the d that the priors prefer: (1/C + X'X / v) d = X' offsets / v -
    # mean / C. The choices add to both sides only where one item was shown with different features.
    common = population.prior_variances(COMMON)
    pull = means @ data.centres / population.offset - population.mean / common
    hessian = np.diag(1 / common) + data.centre_gram / population.offset
    if count < len(data.vectors):
        within = data.vectors - data.centres[data.item_rows]
        won, lost = (np.bincount(side, slopes, len(within)) for side in (chains.a, chains.b))
        pull += (won - lost) @ within
        hessian += yield from _gram(within, chains, curvatures)
    shift = np.linalg.solve(hessian, pull)
    means -= data.centres @ shift

    seen, expected = means**2 / population.offset, 1 - 1 / (precision * population.offset)
    offset = float(tuned(population.offset, seen, expected, population.usual.offset))
    variances = 1 / (precision - 1 / population.offset + 1 / offset)
    means *= precision * variances  # as they are under the new prior
    population = replace(population, means=population.means + shift, offset=offset)
    return Fit(population, np.column_stack([means, variances]), before.weights)


def slopes_after(data: Data, step: Step, curvatures: np.ndarray, by_gram: bool) -> Work[np.ndarray]:
    """(comparisons,) their slopes, now that the round has moved the means.

    One user's comparisons hold the means less firmly than as many strangers' would. Where the next step feels
    the choices, taking the move at face value would have it undo the round's, and then some. `by_gram` takes
    the move as independent comparisons would feel it.
    """
    chains, moves = data.chains, step.fit.population.means - step.before.means
    move = step.before.shares @ moves
    if by_gram:
        unroot = np.linalg.inv(step.before.root)
        released = (step.sweep.information @ (moves @ unroot.T)[..., None]).sum(0)[:, 0] @ unroot
        gram = yield from _gram(data.vectors, chains, curvatures)
        move = np.linalg.solve(gram + (1e-3 + 1e-6 * np.trace(gram)) * np.eye(len(gram)), released)
    moved = data.vectors @ move.astype(np.float32)
    return step.sweep.slopes - curvatures * (moved[chains.a] - moved[chains.b])


def _gram(vectors: np.ndarray, chains: Chains, curvatures: np.ndarray) -> Work[np.ndarray]:
    gram = np.zeros((vectors.shape[1],) * 2)
    for at in range(0, len(curvatures), _BLOCK):
        part = slice(at, at + _BLOCK)
        roots = np.sqrt(curvatures[part], dtype=np.float32)[:, None]
        rows = (vectors[chains.a[part]] - vectors[chains.b[part]]) * roots
        gram += rows.T @ rows
        yield priors.GRAM_COST * len(rows)
    return gram + 3e-7 * np.trace(gram) * np.eye(len(gram))
