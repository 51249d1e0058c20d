"""Expectation-maximisation for a `Population`, with the priors' scales learned from the evidence."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from streampref.choices import priors
from streampref.choices.fitted import Weights
from streampref.choices.kernels.cache import width_for
from streampref.choices.population import Population
from streampref.choices.priors import BETWEEN, COMMON
from streampref.choices.refresh.sweep import Chains, Sweep, Variants, sweep
from streampref.choices.refresh.ties import fit_tie_width
from streampref.choices.refresh.variation import fit_variation
from streampref.choices.refresh.window import Data
from streampref.core.refresher import Work
from streampref.items.weights import PRESENCE

_ROWS_A_PART = 50_000
_MOST_UTILITY = 100.0


@dataclass(frozen=True)
class Fit:
    population: Population
    offsets: np.ndarray  # (item rows, 2) mean and variance
    weights: Weights

    def stretched(self, factor: float) -> "Fit":
        """With all the population's utilities multiplied, but kept to what a float32 filter can weigh."""
        old, beliefs = self.population, self.weights.beliefs
        largest = max(
            np.abs(part).max(initial=1) for part in (old.means, self.offsets[:, 0], beliefs[..., 0])
        )
        factor = min(factor, _MOST_UTILITY / largest)
        population = replace(old, means=old.means * factor, mean_by_trait=old.mean_by_trait * factor)
        return Fit(
            population, self.offsets * [factor, 1], self.weights._replace(beliefs=beliefs * [factor, 1])
        )

    def appeals(self, data: Data) -> np.ndarray:
        """As `Variants.appeals`."""
        appeals = np.zeros((len(data.item_rows), 3))
        appeals[:, :2] = self.offsets[data.item_rows]
        if data.design:
            means, variances = self.weights.beliefs.transpose(2, 0, 1).copy()
            variances[:, PRESENCE] *= 1 - self.weights.columns.shares
            rows = slice(None) if data.sampled is None else data.sampled
            appeals[:, 0] += data.design.times(means.ravel())[rows]
            appeals[:, 2] = data.design.times(variances.ravel(), squared=True)[rows].clip(0)
        return appeals


@dataclass(frozen=True)
class Step:
    """One round: the fit that went in, what a sweep found under it, and the fit that came out."""

    before: Population
    sweep: Sweep
    score: float  # the log marginal likelihood by Laplace's method, up to a constant
    fit: Fit
    stretch: float  # the factor on that fit's utilities which its new variances call for

    def tastes(self, chains: Any = slice(None)) -> np.ndarray:
        """(chains, dims) posterior means."""
        deviations, memberships = self.sweep.tastes[chains], self.sweep.memberships[chains]
        return deviations @ self.before.root.T + memberships @ self.before.means


def tuned(variance: Any, seen: np.ndarray, expected: np.ndarray, usual: Any, groups: Any = None) -> Any:
    """A Newton step on the log prior variance of some coordinates, or of each of their `groups`.

    A coordinate adds `(seen - expected) / 2` to the evidence's slope, and `expected (seen + expected) / 4` to
    its curvature. The prior's pull levels off, so that a few items can show a variance to be far from usual.
    """
    expected = expected.clip(0)
    terms = (seen - expected) / 2, expected * (seen + expected) / 4
    slope, curvature = (t.sum() if groups is None else np.bincount(groups, t, len(variance)) for t in terms)
    pull = np.minimum(np.maximum(np.log(variance / usual) / priors.LOG_SPREAD, -1), 1) / priors.LOG_SPREAD
    step = (slope - pull) / (curvature + 1 / priors.LOG_SPREAD**2)
    variance = variance * np.exp(np.minimum(np.maximum(step, -1), 1))
    return np.minimum(np.maximum(variance, priors.LEAST_SCALE * usual), priors.MOST_SCALE * usual)


def fit_round(data: Data, fit: Fit) -> Work[Step]:
    """Reassign the users, then refit the clusters and everything about how users vary."""
    old, chains = fit.population, data.chains
    unroot, root = np.linalg.inv(old.root), old.root.astype(np.float32)
    vectors = np.zeros((len(data.vectors), width_for(old.dims)), np.float32)
    for at in range(0, len(vectors), _ROWS_A_PART):
        part = data.vectors[at : at + _ROWS_A_PART]
        vectors[at : at + _ROWS_A_PART, : old.dims] = part @ root
        yield priors.WHITEN_COST * len(part)
    variants = Variants(vectors, data.effect_keys, data.item_rows, fit.appeals(data))
    found = yield from sweep(old.as_prior(unroot, data.settings.by_margin), chains, variants)
    new, gain, cost = _fit_clusters(old, found, unroot, chains.counts @ found.memberships)
    new = fit_tie_width(_fit_traits(_fit_shares(new, found, data), found, chains), found)
    stretch = 1.0
    if old.item_effect:
        new, variation_cost, stretch = fit_variation(new, found, unroot, chains, variants, data.features)
        cost += variation_cost
    # Each cluster has a share to be learned, and they can be labelled in any order.
    cost += (old.clusters - 1) * math.log(chains.counts.sum() + 1) / 2 - math.lgamma(old.clusters + 1)
    score = chains.counts @ found.evidence + gain - data.complexity_weight * cost
    yield priors.ROUND_OVERHEAD + priors.ROUND_COST * len(chains.a)
    return Step(old, found, float(score), replace(fit, population=new), stretch)


def _retuned(population: Population, level: int, seen: np.ndarray, expected: np.ndarray) -> np.ndarray:
    kinds = np.broadcast_to(population.kinds, seen.shape).ravel()
    return tuned(
        population.variances[level], seen.ravel(), expected.ravel(), population.usual.kernels[level], kinds
    )


def _fit_clusters(
    old: Population, found: Sweep, unroot: np.ndarray, sizes: np.ndarray
) -> tuple[Population, float, float]:
    """A Newton step on the clusters' means, which are drawn around a common one that is integrated out.

    Around the old mean m_c, cluster c's log evidence is t_c' m - m' H_c m / 2, with t_c = slope + H_c m_c.
    The prior is m ~ N(centre, B) and centre ~ N(0, C). With O_c = (H_c + 1/B)^-1 and F_c = O_c / B:

        precision of the centre   P = 1/C + sum(1/B - F_c / B)
        centre                      = P^-1 sum(O_c t_c / B)
        mean of cluster c           = O_c t_c + F_c centre,  with covariance O_c + F_c P^-1 F_c'

    Also returns what the step adds to the log evidence, and what integrating over the means takes from it:
    half of log det(posterior precision / prior precision) and of the means' squared prior distance.
    """
    information, slope = unroot.T @ found.information @ unroot, found.slope @ unroot
    target = slope + (information @ old.means[..., None])[..., 0]
    common, variances = old.prior_variances(COMMON), old.variances.copy()
    if old.clusters == 1:
        precision = information[0] + np.diag(1 / common)
        centre_covariance = np.linalg.inv(precision)
        centre = centre_covariance @ target[0]
        means, covariances, volume = centre[None], centre_covariance[None], 0.0
    else:
        between = old.prior_variances(BETWEEN)
        own_precision = information + np.diag(1 / between)
        own = np.linalg.inv(own_precision)
        follow, free = own / between, (own @ target[..., None])[..., 0]
        precision = np.diag(1 / common + old.clusters / between) - follow.sum(0) / between[:, None]
        centre_covariance = np.linalg.inv(precision)
        centre = centre_covariance @ (free.sum(0) / between)
        means, covariances = free + follow @ centre, own + follow @ centre_covariance @ follow.mT
        lag = follow - np.eye(old.dims)
        seen = np.square(means - centre) / between
        expected = 1 - (np.einsum("cii->ci", own) + (lag @ centre_covariance * lag).sum(2)) / between
        # Laplace's method makes too little of clusters that predict nearly every choice, hence the floor.
        retuned = _retuned(old, BETWEEN, seen, expected)
        variances[BETWEEN] = np.maximum(retuned, old.usual.kernels[BETWEEN])
        volume = np.linalg.slogdet(own_precision)[1].sum() + old.clusters * np.log(between).sum() + seen.sum()
        logs = np.log(old.variances[BETWEEN] / old.usual.kernels[BETWEEN])
        volume += np.square(logs / priors.LOG_SPREAD).sum()
    seen = centre**2 / common
    variances[COMMON] = _retuned(old, COMMON, seen, 1 - np.diag(centre_covariance) / common)
    volume += np.linalg.slogdet(precision)[1] + np.log(common).sum() + seen.sum()
    moved = (means - old.means) @ unroot.T
    # Choices taken for slips pull without adding curvature, so the users' scatter shortens the step.
    rise = (found.slope * moved).sum(1)
    squares = found.information, found.scatter
    bend, scatter = ((moved[:, None] @ each @ moved[..., None]).ravel() for each in squares)
    share = (bend + 1) / (np.maximum(bend, scatter - rise**2 / np.maximum(sizes, 1)) + 1)
    telling = found.curvatures.sum() + np.einsum("cii->", found.information) + found.effect_known
    share /= np.sqrt(np.maximum(share**2 * bend / (priors.TRUST * telling + 1), 1))
    means = old.means + share[:, None] * (means - old.means)
    new = replace(old, means=means, covariances=covariances, variances=variances)
    return new, float(share @ (rise - bend / 2)), float(volume / 2)


def _fit_shares(old: Population, found: Sweep, data: Data) -> Population:
    """A newcomer is like the people there are now: each counts once, with their latest taste."""
    sizes = (data.recent if data.recent.any() else 1) * data.chains.counts @ found.memberships + 1
    return replace(old, shares=sizes / sizes.sum())


def _fit_traits(old: Population, found: Sweep, chains: Chains) -> Population:
    """Newton steps on how a user's features shift their taste and their cluster."""
    traits = chains.traits
    if not traits.shape[1]:
        return old
    spreads, axes = np.linalg.eigh(traits.T @ traits)
    known, directions = np.linalg.eigh(found.information.sum(0) / chains.counts.sum())
    curvature = np.outer(spreads.clip(0), known.clip(0))
    precision = curvature + 1 / old.trait
    before = axes.T @ np.linalg.solve(old.root, old.mean_by_trait.T).T @ directions
    after = (axes.T @ traits.T @ found.tastes @ directions + curvature * before) / precision
    odds = old.shares * np.exp((traits @ old.share_by_trait).clip(-priors.MOST_TILT, priors.MOST_TILT))
    slope = traits.T @ (found.memberships - odds / odds.sum(1, keepdims=True)) - old.share_by_trait
    seen, expected = np.square(after) / old.trait, curvature / precision
    return replace(
        old,
        mean_by_trait=axes @ after @ directions.T @ old.root.T,
        share_by_trait=old.share_by_trait + axes / (spreads / 2 + 1) @ axes.T @ slope,
        trait=float(tuned(old.trait, seen, expected, priors.USUAL_TRAIT)),
    )
