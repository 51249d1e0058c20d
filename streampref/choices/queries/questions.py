"""Active learning: the next questions to ask one user. `crowd.py` has those for everyone."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from streampref.choices import priors
from streampref.choices.kernels.cache import HISTORY
from streampref.choices.layout import Layout
from streampref.choices.queries.crowd import drawn
from streampref.choices.queries.posterior import Posterior, Utilities, whitened
from streampref.core.history import latest
from streampref.items.catalogue import Shown
from streampref.items.embedding import is_singled


def chance_for(layout: Layout, user: int) -> np.random.Generator:
    """The same until the user's next answer."""
    answers = int(layout.history.log.users["last_seen"][user]) if user else layout.history.clock
    return np.random.default_rng([layout.settings.seed, answers])


def sampled(count: int, crowd: bool, k: int, random: np.random.Generator) -> list[int]:
    """The places in a list from which `k` questions are chosen."""
    most = max(priors.CANDIDATES, min(2 * k, priors.MOST_CANDIDATES))
    if count <= (priors.MOST_TALLIED if crowd else most):
        return list(range(count))
    return random.choice(count, most, replace=False).tolist()


def next_questions(
    layout: Layout, user: int, shown: Sequence[Shown], k: int, random: np.random.Generator
) -> list[tuple[int, int]]:
    """Up to `k` pairs of places in `shown`. Each allows for what those before it will have taught."""
    vectors, item_rows, appeals = whitened(layout, shown, with_controls=False)
    belief = Posterior(layout, user).utilities(vectors, item_rows, appeals)
    answered = _answered(layout, user, item_rows)
    covariance = np.tensordot(belief.weights, belief.covariances, 1)
    if not is_singled(layout.arrays.items.embedding, item_rows).all() and _mostly_apart(covariance):
        # The filter soon drops such items' effects, and with them the fine order that close pairs would
        # have taught. What lasts is a score for each item, as on a leaderboard.
        unit = priors.LOGIT_PER_PROBIT
        return drawn(unit * belief.weights @ belief.means, unit**2 * covariance, answered, k, random)
    pairs = [most_telling_pair(belief, answered)]
    while len(pairs) < min(k, len(shown) * (len(shown) - 1) // 2):
        answered[pairs[-1]], belief = np.inf, _once_answered(belief, *pairs[-1])
        pairs.append(most_telling_pair(belief, answered))
    return pairs


def _mostly_apart(covariance: np.ndarray) -> bool:
    """Whether much of a typical item's variance would be left if all the others' utilities were known."""
    left = 1 / np.linalg.inv(covariance + 1e-6 * np.eye(len(covariance))).diagonal()
    return bool(np.median(left) > priors.APART * np.median((covariance - covariance.mean(0)).diagonal()))


def _once_answered(belief: Utilities, first: int, second: int) -> Utilities:
    """With the covariances that an answer is expected to leave: C − Cx x'C φ(z)² / (Φ(z) Φ(−z) s)."""
    links = belief.covariances[:, first] - belief.covariances[:, second]
    variances = links[:, first] - links[:, second] + 1
    z = (belief.means[:, first] - belief.means[:, second]) / np.sqrt(variances)
    curvatures = np.exp(-z * z) / (2 * np.pi * variances * (ndtr(z) * ndtr(-z) + 1e-9))
    return replace(
        belief, covariances=belief.covariances - np.einsum("c,ci,cj->cij", curvatures, links, links)
    )


def _answered(layout: Layout, user: int, item_rows: np.ndarray) -> np.ndarray:
    """(items, items): how often the user has lately compared each pair."""
    events = latest(layout.history.log, user, HISTORY if user else 0)
    item_of = layout.catalogue.variants["item_row"]
    won, lost = (item_of[events[side]][:, None] == item_rows for side in "ab")
    counts = won.T.astype(float) @ lost
    return counts + counts.T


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
    moves = np.einsum("cp,cpi->pi", weights[:, None] * density, links)
    moves += (weights[:, None] * wins).T @ (belief.means - mean)
    gaps = mean[first] - mean[second]
    spread = weights @ (variances + (z * np.sqrt(variances) - gaps) ** 2)
    stakes = np.zeros_like(answered)
    stakes[first, second] = stakes[second, first] = np.exp(-(gaps**2) / spread / 2) / spread
    gain = (moves @ (np.diag(stakes.sum(0)) - stakes) * moves).sum(1) / (chance * (1 - chance) + 1e-9)
    repeats = answered[first, second]
    best = np.where(repeats == repeats.min(), gain, -np.inf).argmax()
    return int(first[best]), int(second[best])
