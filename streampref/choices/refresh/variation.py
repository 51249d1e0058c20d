"""Learning how users vary around their cluster.

The covariance is `sqrt(K) expm(B) sqrt(K)`. The diagonal K holds one variance for each kernel, and the
symmetric B bends it, under a prior that keeps most of B small and lets a few directions grow.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.likelihoods import FIRST
from streampref.choices.population import Population
from streampref.choices.priors import KINDS, PERSONAL
from streampref.choices.refresh.sweep import Chains, Sweep, Variants

_MOST_RELEVANCE = 4.0
"""The logarithm of a feature's factor. Answers without noise would raise it for ever."""
_MOST_VARIANCE = 200.0
"""Of one coordinate. Far past it, a float32 filter's rounding would outweigh the noise of a choice."""


def fit_variation(
    old: Population,
    found: Sweep,
    unroot: np.ndarray,
    chains: Chains,
    variants: Variants,
    features: np.ndarray,
) -> tuple[Population, float, float]:
    """One joint Newton step on K and B, and one on the item effects' variance.

    In whitened coordinates, let the covariance become expm(E). The log evidence then has the slope
    (sum(d d') - H) / 2 in E, where d is a user's posterior deviation and H the information; `excess` is twice
    that. In H's axes, with eigenvalues h and n users, its curvature in E_ij is about h_i h_j / 2n. So

        E_ij = (excess_ij / 2 - s B_ij) / (h_i h_j / 2n + s)

    under a prior of stiffness s on B. A change of log K_k shifts B by minus `scalings[k]`, and the step on
    log K is Newton's after E has been solved for.

    Also returns what their priors and their freedom take from the log evidence, and the factor on the
    population's utilities that would leave forecasts as strong as they were.
    """
    lengths = np.diff(chains.starts)
    comparisons = chains.counts @ lengths
    people = comparisons**2 / (chains.counts @ lengths**2)
    information = found.information.sum(0)
    absorbed, leverage = _absorbed(old, found, unroot, chains, variants, comparisons)
    if old.clusters == 1:  # with several, surprise also comes of finding a user's cluster
        leverage = _measured(leverage, found, bool(old.tie_width))
    excess = found.scatter.sum(0) + absorbed - (1 - leverage) * information

    # In the axes of the information, the curvature is close to one number for each entry of the step.
    known, axes = np.linalg.eigh(information)
    known = known.clip(0)
    root, unroot = old.root @ axes, axes.T @ unroot
    values, vectors = np.linalg.eigh(unroot * old.prior_variances(PERSONAL) @ unroot.T)
    bends = -np.log(values.clip(1e-12))
    softening = np.sqrt(1 + (bends / priors.KNEE) ** 2)
    beyond = bends - bends.clip(-priors.MOST_BEND, priors.MOST_BEND)
    pulls = bends / softening + priors.BEND_BARRIER * beyond
    bend, stiffness = vectors * pulls @ vectors.T, priors.PRIOR_USERS / 2
    caution = _caution(chains)
    each = np.sqrt(known * (caution + (1 - caution) * np.minimum(known / people, 1)))
    compliance = 1 / (np.outer(each, each) / 2 + stiffness)
    step = compliance * (axes.T @ excess @ axes / 2 - stiffness * bend)

    # Scaling a kernel moves the covariance along `scalings`, and B partly undoes it.
    blocks = np.vstack([old.kinds == np.arange(KINDS)[:, None], features])
    scalings = (unroot * blocks[:, None]) @ root
    scalings = (scalings + scalings.mT).reshape(len(blocks), -1) / 2
    follows = stiffness * compliance.ravel() * scalings
    logs = np.log(old.variances[PERSONAL] / old.usual.kernels[PERSONAL])
    relevant = features @ np.log(old.relevances) / features.sum(1)
    firmness = np.append(np.ones(KINDS), np.full(len(features), priors.RELEVANCE_SPREAD**-2))
    slopes = stiffness * scalings @ (bend + step).ravel() - firmness * np.append(_pull(logs), relevant)
    moves = np.linalg.solve(stiffness * scalings @ (scalings - follows).T + np.diag(firmness), slopes).clip(
        -1, 1
    )
    moves[:KINDS] = (logs + moves[:KINDS]).clip(priors.LOWEST_LOG, priors.HIGHEST_LOG) - logs
    moves[KINDS:] = (relevant + moves[KINDS:]).clip(-_MOST_RELEVANCE, _MOST_RELEVANCE) - relevant
    values, vectors = np.linalg.eigh(step + (moves @ follows).reshape(step.shape))
    variances, relevances = old.variances.copy(), old.relevances * np.exp(moves[KINDS:] @ features)
    variances[PERSONAL] *= np.exp(moves[:KINDS])

    log_effect = math.log(old.item_effect / old.usual.item_effect)
    slope = (found.effect_square - (1 - leverage) * found.effect_known) / 2 - _pull(log_effect)
    move = min(max(slope / (priors.CAUTION * found.effect_known / 2 + 1), -1), 1)
    moved = min(max(log_effect + move, priors.LOWEST_LOG), priors.HIGHEST_LOG)
    item_effect = old.usual.item_effect * math.exp(moved)

    freedom = np.log1p(np.outer(known, known) / (people * priors.PRIOR_USERS)).sum() / 4
    logs = np.append(logs, log_effect)
    cost = freedom + stiffness * priors.KNEE**2 * (softening - 1).sum()
    cost += _pull(logs) @ (logs - _pull(logs) / 2)
    cost += firmness[KINDS:] @ relevant**2 / 2
    # z = mean / sqrt(variance) stays put, on average over the comparisons, weighted by their curvatures.
    added = known @ np.square(vectors) @ np.expm1(values.clip(-1, 1))
    added += found.effect_known * (item_effect / old.item_effect - 1)
    stretch = math.sqrt(1 + added / (found.curvatures.sum() + known.sum() + found.effect_known + 1e-9))
    root = root @ vectors * np.exp(values.clip(-1, 1) / 2)
    root *= np.sqrt(_MOST_VARIANCE / np.square(root).sum(1, keepdims=True).clip(_MOST_VARIANCE))
    return (
        replace(old, root=root, variances=variances, relevances=relevances, item_effect=item_effect),
        float(cost),
        stretch,
    )


def _caution(chains: Chains) -> float:
    """With few answers a user, this step and the means' mend one misfit, and together would overshoot."""
    answers = np.add.reduceat(chains.kinds <= FIRST, chains.starts[:-1], dtype=int).clip(1)
    typical = chains.counts @ answers**2 / (chains.counts @ answers)
    lone = np.where(chains.kinds < FIRST, priors.LONE_PAIR_CAUTION, 1).mean()
    return float(max(priors.CAUTION, lone / typical**2))


def _pull(logs: Any) -> Any:
    """The prior's pull on a log variance: a standard normal's, but never more than one from below."""
    return np.maximum(logs, -1)


def _measured(theory: float, found: Sweep, has_ties: bool) -> float:
    """The share by which answers surprised the filter less than it expected, within reach of `theory`.

    Too much surprise in single answers says that the scale is wrong, and not that people differ. Where the
    scale and a variance can stand in for each other, any error in this share would move both without end.
    """
    pairs = 1 - (found.pairs_seen + 2) / (found.pairs_expected + 2)
    orders = 1 - (found.orders_seen + 2) / (found.orders_expected + 2)
    # Ties are not fitted by likelihood alone, and a pick's surprise also holds evidence on the variance.
    reach = theory if has_ties else priors.LEVERAGE_ROOM * theory + priors.LEVERAGE_SLACK
    of_pairs = found.pairs_expected / (found.curvatures.sum() + 1e-9)
    share = of_pairs * min(pairs, reach) + (1 - of_pairs) * min(orders, theory)
    return min(max(share, -priors.MOST_LEVERAGE), priors.MOST_LEVERAGE)


def _absorbed(
    population: Population,
    found: Sweep,
    unroot: np.ndarray,
    chains: Chains,
    variants: Variants,
    comparisons: float,
) -> tuple[np.ndarray, float]:
    """How much of the users' deviations the means and offsets, fitted to the same choices, have taken up.

    Without this the variances collapse while the stream is young. Returns a matrix for what a user's
    choices lose together, and the share that each choice loses alone.
    """
    pulled = found.information @ unroot
    uncertain = pulled @ population.covariances
    sizes = np.maximum(chains.counts @ found.memberships, 1)
    # An offset that has a column of the vectors beside it is mostly counted with the means already.
    uncertainties = variants.appeals[:, 1] * np.where(variants.effect_keys, 2, 0.5)
    differ = variants.item_rows[chains.a] != variants.item_rows[chains.b]
    pairs = (uncertainties[chains.a] + uncertainties[chains.b]) * differ
    pairs += 2 * (variants.appeals[chains.a, 2] + variants.appeals[chains.b, 2])
    by_offsets = np.square(found.curvatures) @ pairs / (found.curvatures.sum() + 1e-9)
    leverage = (uncertain * unroot).sum() / comparisons + by_offsets
    return (uncertain @ pulled.mT / sizes[:, None, None]).sum(0), float(leverage)
