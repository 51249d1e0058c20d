"""Learning how users vary around their cluster.

The covariance is `sqrt(K) expm(B) sqrt(K)`. The diagonal K holds one variance for each kernel, and the
symmetric B bends it, under a prior that keeps most of B small and lets a few directions grow.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from streampref.choices.population import KINDS, PERSONAL, Population
from streampref.choices.sweep import Chains, Profiles, Sweep

_PRIOR_USERS = 25.0
"""How many users the kernels' shape is worth."""
_KNEE = 0.5
"""Past this, an eigenvalue of B costs in proportion to its size and no longer to its square."""
_CAUTION = 0.25
"""The share of EM's curvature, a safe bound, that is mixed into an estimate of the true one."""
_LOWEST, _HIGHEST = math.log(1e-3), math.log(30)
"""Bounds on a log variance, from its usual value. Choices without noise would raise it for ever."""
_MOST_BEND = 4.0


def fit_variation(
    old: Population, found: Sweep, unroot: np.ndarray, chains: Chains, profiles: Profiles
) -> tuple[Population, float]:
    """One joint Newton step on K and B, and one on the quirks' variance.

    Also returns what their priors and their freedom take from the log evidence.
    """
    lengths = np.diff(chains.starts)
    comparisons = chains.counts @ lengths
    people = comparisons**2 / (chains.counts @ lengths**2)
    information = found.information.sum(0)
    absorbed, leverage = _absorbed(old, found, unroot, chains, profiles, comparisons)
    excess = found.scatter.sum(0) + absorbed - (1 - leverage) * information

    # In the axes of the information, the curvature is close to one number for each entry of the step.
    known, axes = np.linalg.eigh(information)
    known = known.clip(0)
    root, unroot = old.root @ axes, axes.T @ unroot
    values, vectors = np.linalg.eigh(unroot * old.prior_variances(PERSONAL) @ unroot.T)
    bends = -np.log(values.clip(1e-12))
    softening = np.sqrt(1 + (bends / _KNEE) ** 2)
    pulls = bends / softening + 10 * (bends - bends.clip(-_MOST_BEND, _MOST_BEND))
    bend, stiffness = vectors * pulls @ vectors.T, _PRIOR_USERS / 2
    each = np.sqrt(known * (_CAUTION + (1 - _CAUTION) * np.minimum(known / people, 1)))
    give = 1 / (np.outer(each, each) / 2 + stiffness)
    step = give * (axes.T @ excess @ axes / 2 - stiffness * bend)

    # Scaling a kernel moves the covariance along `scalings`, and B partly undoes it.
    scalings = (unroot * (old.kinds == np.arange(KINDS)[:, None])[:, None]) @ root
    scalings = (scalings + scalings.mT).reshape(KINDS, -1) / 2
    follows = stiffness * give.ravel() * scalings
    logs = np.log(old.variances[PERSONAL] / old.usual.kernels[PERSONAL])
    moves = np.linalg.solve(
        stiffness * scalings @ (scalings - follows).T + np.eye(KINDS),
        stiffness * scalings @ (bend + step).ravel() - _pull(logs),
    )
    moves = (logs + moves.clip(-1, 1)).clip(_LOWEST, _HIGHEST) - logs
    values, vectors = np.linalg.eigh(step + (moves @ follows).reshape(step.shape))
    variances = old.variances.copy()
    variances[PERSONAL] *= np.exp(moves)

    log_quirk = math.log(old.quirk / old.usual.quirk)
    slope = (found.quirk_square - (1 - leverage) * found.quirk_known) / 2 - _pull(log_quirk)
    move = min(max(slope / (_CAUTION * found.quirk_known / 2 + 1), -1), 1)
    quirk = old.usual.quirk * math.exp(min(max(log_quirk + move, _LOWEST), _HIGHEST))

    freedom = np.log1p(np.outer(known, known) / (people * _PRIOR_USERS)).sum() / 4
    logs = np.append(logs, log_quirk)
    cost = freedom + stiffness * _KNEE**2 * (softening - 1).sum() + _pull(logs) @ (logs - _pull(logs) / 2)
    root = root @ vectors * np.exp(values.clip(-1, 1) / 2)
    return replace(old, root=root, variances=variances, quirk=quirk), float(cost)


def _pull(logs: Any) -> Any:
    """The prior's pull on a log variance: a standard normal's, but never more than one from below."""
    return np.maximum(logs, -1)


def _absorbed(
    population: Population,
    found: Sweep,
    unroot: np.ndarray,
    chains: Chains,
    profiles: Profiles,
    comparisons: float,
) -> tuple[np.ndarray, float]:
    """How much of the users' deviations the means and offsets, fitted to the same choices, have taken up.

    Without this the variances collapse while the stream is young. Returns a matrix for what a user's
    choices lose together, and the share that each choice loses alone.
    """
    pulled = found.information @ unroot
    doubted = pulled @ population.covariances
    sizes = np.maximum(chains.counts @ found.memberships, 1)
    # An offset that has a column of the vectors beside it is mostly counted with the means already.
    doubts = profiles.offsets[:, 1] * np.where(profiles.owns, 2, 0.5)
    by_offsets = (
        np.square(found.curvatures) @ (doubts[chains.a] + doubts[chains.b]) / (found.curvatures.sum() + 1e-9)
    )
    leverage = (doubted * unroot).sum() / comparisons + by_offsets
    return (doubted @ pulled.mT / sizes[:, None, None]).sum(0), min(float(leverage), 0.5)
