"""Active learning: the next question to ask."""

import numpy as np
from scipy.special import ndtr

from streampref.choices.posterior import Utilities


def most_telling_pair(belief: Utilities, answered: np.ndarray) -> tuple[int, int]:
    """The pair whose answer is expected to put most other pairs in the right order.

    An answer moves each pair's expected gap by its covariance with the answer. The gain in accuracy is
    that move squared, times the density of the gap at zero, over the gap's variance.
    answered (items, items): people repeat themselves, so a pair is asked again only after all the others.
    """
    first, second = np.triu_indices(belief.means.shape[1], 1)
    weights, covariances = belief.weights, belief.covariances
    links = covariances[:, first] - covariances[:, second]  # (components, pairs, items)
    pairs = np.arange(len(first))
    variances = links[:, pairs, first] - links[:, pairs, second] + 1
    z = (belief.means[:, first] - belief.means[:, second]) / np.sqrt(variances)
    density, wins = np.exp(-z * z / 2) / np.sqrt(2 * np.pi * variances), ndtr(z)
    mean, chance = weights @ belief.means, weights @ wins
    moves = np.einsum("cp,cpi->pi", weights[:, None] * density, links) + (weights[:, None] * wins).T @ (
        belief.means - mean
    )
    gaps = mean[first] - mean[second]
    spread = weights @ (variances + (z * np.sqrt(variances) - gaps) ** 2)
    stakes = np.zeros_like(answered)
    stakes[first, second] = stakes[second, first] = np.exp(-(gaps**2) / spread / 2) / spread
    gain = (moves @ (np.diag(stakes.sum(0)) - stakes) * moves).sum(1) / (chance * (1 - chance) + 1e-9)
    repeats = answered[first, second]
    best = np.where(repeats == repeats.min(), gain, -np.inf).argmax()
    return int(first[best]), int(second[best])
