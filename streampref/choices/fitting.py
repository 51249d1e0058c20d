"""Expectation-maximisation for a `Population`, with the priors' scales learned from the evidence."""

import math
from dataclasses import dataclass, replace

import numpy as np

from streampref.choices.filter import width_for
from streampref.choices.likelihoods import LEAST_TIE_WIDTH
from streampref.choices.population import (
    BETWEEN,
    COMMON,
    DEFAULT_QUIRK,
    DEFAULT_TRAIT,
    DEFAULT_VARIANCES,
    PERSONAL,
    Population,
)
from streampref.choices.sweep import Chains, Profiles, Sweep, sweep
from streampref.choices.window import Data
from streampref.core.schedule import Work

PRIOR_USERS = 30.0
"""How many users the kernels' shape for the personal covariance is worth."""
LOG_SPREAD = 1.3
"""The prior standard deviation of the logarithm of each learned variance."""
EAGERNESS = 1.0
_ROWS_A_PART = 50_000


@dataclass(frozen=True)
class Fit:
    population: Population
    offsets: np.ndarray  # (homes, 2) mean and variance


@dataclass(frozen=True)
class Step:
    """One round. `sweep` and `score` belong to the fit before it, and `fit` is the one after."""

    fit: Fit
    sweep: Sweep
    tastes: np.ndarray  # (chains, dims) each chain's posterior mean
    score: float  # the log marginal likelihood by Laplace's method, up to a constant


def tuned(variance: np.ndarray, seen: np.ndarray, expected: np.ndarray, default: np.ndarray) -> np.ndarray:
    """A damped Newton step on log variances, where the evidence has the slope `(seen - expected) / 2`."""
    slope = (seen - expected) / 2 - np.log(variance / default) / LOG_SPREAD**2
    curvature = (seen + expected) / (4 * EAGERNESS) + 1 / LOG_SPREAD**2
    return np.clip(variance * np.exp(np.clip(slope / curvature, -1, 1)), 1e-3 * default, 1e2 * default)


def fit_round(data: Data, fit: Fit) -> Work[Step]:
    """Reassign the users, then refit the clusters and everything about how users vary."""
    old = fit.population
    unroot = np.linalg.inv(old.root)
    prior = old.as_prior(unroot, data.settings.by_margin)
    vectors, root = np.zeros((len(data.vectors), width_for(old.dims)), np.float32), old.root.astype(np.float32)
    for at in range(0, len(vectors), _ROWS_A_PART):
        part = data.vectors[at : at + _ROWS_A_PART]
        vectors[at : at + _ROWS_A_PART, : old.dims] = part @ root
        yield 0.2 * len(part)
    found = yield from sweep(prior, data.chains, Profiles(vectors, data.owns, data.homes, fit.offsets[data.homes]))
    tastes = found.tastes @ root.T + found.memberships.astype(np.float32) @ old.means.astype(np.float32)
    new, cluster_score = _fit_clusters(old, found, unroot)
    new, personal_score = _fit_personal(new, found, unroot, data.chains) if data.settings.personal else (new, 0.0)
    new = _fit_shares(new, found, data)
    new = _fit_traits(new, old.root, found, data.chains)
    new = _fit_ties(new, found)
    people = data.chains.counts.sum()
    score = (
        data.chains.counts @ found.evidence
        + cluster_score
        + personal_score
        + math.lgamma(old.clusters + 1)
        - 0.5 * (old.clusters - 1) * math.log(people + 1)
        - 0.5 * (np.square(np.log(old.variances / DEFAULT_VARIANCES)).sum() + math.log(old.quirk / DEFAULT_QUIRK) ** 2) / LOG_SPREAD**2
    )
    yield 500 + 0.3 * len(tastes)
    return Step(Fit(new, fit.offsets), found, tastes, float(score))


def _by_kind(population: Population, values: np.ndarray) -> np.ndarray:
    return np.bincount(population.kinds, values, DEFAULT_VARIANCES.shape[1])


def _retuned(population: Population, level: int, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    seen, expected = _by_kind(population, seen), _by_kind(population, expected)
    return tuned(population.variances[level], seen, expected, DEFAULT_VARIANCES[level])


def _fit_clusters(old: Population, found: Sweep, unroot: np.ndarray) -> tuple[Population, float]:
    """A Newton step on the clusters' means, which are drawn around a common one that is integrated out.

    Also returns what integrating over the means adds to the log evidence.
    """
    information = unroot.T @ found.information @ unroot
    slope = found.slope @ unroot
    target = slope + (information @ old.means[..., None])[..., 0]
    common, variances = old.prior_variances(COMMON), old.variances.copy()
    if old.clusters == 1:
        precision = information[0] + np.diag(1 / common)
        centre_covariance = np.linalg.inv(precision)
        centre = centre_covariance @ target[0]
        means, covariances, log_volume = centre[None], centre_covariance[None], 0.0
    else:
        between = old.prior_variances(BETWEEN)
        own_precision = information + np.diag(1 / between)
        own = np.linalg.inv(own_precision)
        follow, free = own / between, (own @ target[..., None])[..., 0]
        precision = np.diag(1 / common + old.clusters / between) - follow.sum(0) / between[:, None]
        centre_covariance = np.linalg.inv(precision)
        centre = centre_covariance @ (free.sum(0) / between)
        means = free + follow @ centre
        covariances = own + follow @ centre_covariance @ follow.mT
        lag = follow - np.eye(old.dims)
        doubt = np.einsum("cii->ci", own) + (lag @ centre_covariance * lag).sum(2)
        seen, expected = np.square(means - centre) / between, 1 - doubt / between
        variances[BETWEEN] = _retuned(old, BETWEEN, seen.sum(0), expected.sum(0))
        log_volume = -0.5 * (np.linalg.slogdet(own_precision)[1].sum() + old.clusters * np.log(between).sum() + seen.sum())
    seen, expected = centre**2 / common, 1 - np.diag(centre_covariance) / common
    variances[COMMON] = _retuned(old, COMMON, seen, expected)
    log_volume -= 0.5 * (np.linalg.slogdet(precision)[1] + np.log(common).sum() + seen.sum())
    moved = means - old.means
    gain = (slope * moved).sum() - 0.5 * (moved[:, None] @ information @ moved[..., None]).sum()
    return replace(old, means=means, covariances=covariances, variances=variances), float(log_volume + gain)


def _fit_personal(old: Population, found: Sweep, unroot: np.ndarray, chains: Chains) -> tuple[Population, float]:
    """Move the personal covariance to where users' deviations are as large as it expects.

    Also returns what its prior and its freedom take from the log evidence.
    """
    sizes = chains.counts @ found.memberships
    information = found.information.sum(0)
    # A mean fitted to few users has absorbed part of their deviations.
    pulled = found.information @ unroot
    scatter = found.scatter + np.tensordot(1 / np.maximum(sizes, 1), pulled @ old.covariances @ pulled.mT, 1)
    scale = old.prior_variances(PERSONAL)
    seen, expected = (scale * (unroot * (sums @ unroot)).sum(0) for sums in (scatter, information))
    variances = old.variances.copy()
    variances[PERSONAL] = _retuned(old, PERSONAL, seen, expected)
    shape = unroot * scale @ unroot.T
    # Solving X a X = b converges far sooner than EM's own step.
    lower = np.linalg.cholesky(information + PRIOR_USERS * np.eye(old.dims))
    values, vectors = np.linalg.eigh(lower.T @ (scatter + PRIOR_USERS * shape) @ lower)
    root = old.root @ np.linalg.solve(lower.T, vectors * np.maximum(values, 1e-12) ** 0.25)
    root *= np.sqrt(variances[PERSONAL] / old.variances[PERSONAL])[old.kinds, None] ** KEEP
    quirk = tuned(np.array(old.quirk), np.array(found.quirk_square), np.array(found.quirk_known), np.array(DEFAULT_QUIRK))
    known = np.linalg.eigvalsh(information).clip(0)
    freedom = np.log1p(np.outer(known, known) / (sizes.sum() * PRIOR_USERS)).sum() / 4
    distance = PRIOR_USERS / 2 * (np.trace(shape) - np.linalg.slogdet(shape)[1] - old.dims)
    return replace(old, root=root, variances=variances, quirk=float(quirk)), float(-freedom - distance)


KEEP = 1.0


def _fit_shares(old: Population, found: Sweep, data: Data) -> Population:
    """A newcomer is like the people there are now: each counts once, with their latest taste."""
    sizes = (data.recent if data.recent.any() else data.chains.counts) @ found.memberships + 1
    return replace(old, shares=sizes / sizes.sum())


def _fit_traits(old: Population, root: np.ndarray, found: Sweep, chains: Chains) -> Population:
    """Newton steps on how a user's features shift their taste and their cluster."""
    traits = chains.traits
    if not traits.shape[1]:
        return old
    spreads, axes = np.linalg.eigh(traits.T @ traits)
    known, directions = np.linalg.eigh(found.information.sum(0) / chains.counts.sum())
    curvature = np.outer(spreads.clip(0), known.clip(0))
    before = axes.T @ np.linalg.solve(root, old.mean_by_trait.T).T @ directions
    after = (axes.T @ traits.T @ found.tastes @ directions + curvature * before) / (curvature + 1 / old.trait)
    seen, expected = np.square(after).sum() / old.trait, (curvature / (curvature + 1 / old.trait)).sum()
    odds = old.shares * np.exp((traits @ old.share_by_trait).clip(-8, 8))
    slope = traits.T @ (found.memberships - odds / odds.sum(1, keepdims=True)) - old.share_by_trait
    return replace(
        old,
        mean_by_trait=axes @ after @ directions.T @ root.T,
        share_by_trait=old.share_by_trait + axes / (spreads / 2 + 1) @ axes.T @ slope,
        trait=float(tuned(np.array(old.trait), seen, expected, np.array(DEFAULT_TRAIT))),
    )


def _fit_ties(old: Population, found: Sweep) -> Population:
    if not old.tie_width:
        return old
    step = found.tie_slope / (found.tie_curvature + 1) / old.tie_width
    return replace(old, tie_width=float(np.clip(old.tie_width * math.exp(np.clip(step, -1, 1)), LEAST_TIE_WIDTH, 20)))
