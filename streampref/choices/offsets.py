"""Each item's appeal to everyone, beyond what its vector explains."""

from dataclasses import replace

import numpy as np

from streampref.choices.fitting import Fit, Step, tuned
from streampref.choices.population import COMMON, Population
from streampref.choices.window import Data

_DAMPING = 0.8
_BLOCK = 8192


def fit_offsets(data: Data, before: Fit, step: Step) -> Fit:
    """A Newton step on each offset, then the best split of each item's utility between it and the vector.

    Offsets and vectors can stand in for each other, so steps on one at a time would hardly move that split.
    """
    chains, population, count = data.chains, step.fit.population, len(before.offsets)
    a, b, curvatures = data.homes[chains.a], data.homes[chains.b], step.sweep.curvatures
    moved = data.vectors @ (before.population.shares @ (population.means - before.population.means)).astype(
        np.float32
    )
    slopes = step.sweep.slopes - curvatures * (moved[chains.a] - moved[chains.b])
    slope = np.bincount(a, slopes, count) - np.bincount(b, slopes, count)
    apart = curvatures * (a != b)
    precision = np.bincount(a, apart, count) + np.bincount(b, apart, count) + 1 / population.offset
    means = before.offsets[:, 0] + _DAMPING * (slope - before.offsets[:, 0] / population.offset) / precision
    pull, hardness = _split_system(data, population, slopes, curvatures)
    shift = np.linalg.solve(hardness, pull + means @ data.centres / population.offset)
    means -= data.centres @ shift
    seen, expected = means @ means / population.offset, (1 - 1 / (precision * population.offset)).sum()
    offset = float(tuned(population.offset, seen, expected, population.usual.offset))
    variances = 1 / (precision - 1 / population.offset + 1 / offset)
    return Fit(
        replace(population, means=population.means + shift, offset=offset, split_precision=hardness),
        np.column_stack([means, variances]),
    )


def _split_system(
    data: Data, population: Population, slopes: np.ndarray, curvatures: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slope and precision along a shift of all the means that the offsets make up for.

    The choices feel such a shift only where one item was shown with different features.
    """
    common = population.prior_variances(COMMON)
    pull = -population.mean / common
    hardness = np.diag(1 / common) + data.centre_gram / population.offset
    if len(data.centres) < len(data.vectors):
        within = data.vectors - data.centres[data.homes]
        for at in range(0, len(slopes), _BLOCK):
            part = slice(at, at + _BLOCK)
            differences = within[data.chains.a[part]] - within[data.chains.b[part]]
            pull += slopes[part] @ differences
            hardness += (differences.T * curvatures[part].astype(np.float32)) @ differences
    return pull, hardness
