"""A refresh: from a copy of the window to a new `Fitted`, in parts."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streampref.choices import priors
from streampref.choices.fitted import Fitted
from streampref.choices.population import Population
from streampref.choices.priors import FACTORS, QUALITY
from streampref.choices.refresh.basis import rebased
from streampref.choices.refresh.clusters import Effort, search
from streampref.choices.refresh.fitting import Fit, Step, fit_round
from streampref.choices.refresh.offsets import fit_offsets
from streampref.choices.refresh.segments import segment
from streampref.choices.refresh.ties import with_ties
from streampref.choices.refresh.weights import fit_weights
from streampref.choices.refresh.window import Data, Inputs, chains_of, renumbered
from streampref.core.refresher import Work
from streampref.items.embedding import Embedding, dims_of, embed, is_singled
from streampref.items.features import Encoder, Owners, encode
from streampref.items.weights import MEAN, design_of

_PART = 400_000
"""Feature values and coordinates that one part embeds."""


class Refreshed(NamedTuple):
    fitted: Fitted
    item_rows: np.ndarray  # the items in the window
    offset_changes: np.ndarray  # (item rows, 2) to their means and precisions


def restarted(old: Fitted) -> Refreshed:
    """What stands in for a refresh that broke down: the old clusters, with self-tuning started over."""
    before = old.population
    population = before.restarted(before.tight) if before.item_effect else before
    return Refreshed(replace(old, population=population), np.zeros(0, int), np.zeros((0, 2)))


def refit(inputs: Inputs) -> Work[Refreshed]:
    """Raises `ValueError` or `ArithmeticError` if the fit breaks down."""
    settings, old, comparisons, item_of = inputs.settings, inputs.fitted, inputs.comparisons, inputs.item_rows
    random = np.random.default_rng([settings.seed, inputs.clock])
    variants, number = renumbered(np.append(comparisons.a, comparisons.b), len(item_of))
    item_rows, item_number = renumbered(item_of[variants], len(item_of))
    chains, owners, recent, usual_weight = chains_of(comparisons, number, settings.personal)
    yield priors.COPY_COST * len(chains.a)

    rebase = _is_stale(old, inputs)
    fitted = (yield from rebased(old, inputs, variants, random)) if rebase else old
    vectors = yield from _embed_all(fitted.embedding, inputs, variants)
    chains = chains._replace(traits=_traits(fitted.user_encoder, inputs, owners))
    effect_keys = np.where(is_singled(fitted.embedding, item_of[variants]), 0, item_of[variants])
    features = _coordinates_of_features(fitted.embedding, inputs.owners)
    data = Data.of(settings, chains, recent, vectors, effect_keys, item_number[item_of[variants]], features)
    if len(fitted.weights.beliefs):
        data = replace(
            data, design=(yield from design_of(fitted.weights.columns, inputs.features.of(variants)))
        )
    before = inputs.offsets[item_rows]
    offsets = np.column_stack([before[:, 0], 1 / (1 / old.population.offset + before[:, 1])])
    yield priors.DATA_COST * len(chains.a) + priors.VECTOR_COST * len(vectors)
    if fitted.embedding is not old.embedding:
        # What the new vectors cannot say of an item is left to its offset.
        lost = (yield from _embed_all(old.embedding, inputs, variants)) @ old.population.mean
        lost -= vectors @ fitted.population.mean
        if len(old.weights.beliefs):
            design = yield from design_of(old.weights.columns, inputs.features.of(variants))
            lost += design.times(old.weights.beliefs[..., MEAN].ravel())
        if data.design:
            lost -= data.design.times(fitted.weights.beliefs[..., MEAN].ravel())
        offsets[:, 0] += np.bincount(data.item_rows, lost - lost.mean()) / np.bincount(data.item_rows)

    population = replace(fitted.population, shown_mean=data.mean, shown_spread=data.spread)
    fit = Fit(with_ties(_fit_for_users(population, data), chains), offsets, fitted.weights)
    if inputs.urgent and len(chains.a) < priors.SMALL_WINDOW:
        # A fit that heavy answers have made too sure would take their contradiction for slips.
        means = fit.population.means * priors.URGENT_SHRINKAGE
        fit = Fit(replace(fit.population, means=means), offsets * [priors.URGENT_SHRINKAGE, 1], fit.weights)
    rounds = priors.MOST_ROUNDS if inputs.thorough else priors.URGENT_ROUNDS if inputs.urgent else 1
    fit, step = yield from _converge(data, fit, rounds)
    if _should_search(fitted, data, inputs):
        better = yield from search(data, step, fit, _effort(len(chains.a), inputs), random)
        if better:
            rounds = rounds if inputs.thorough else priors.ROUNDS_AFTER_SEARCH
            fit, step = yield from _converge(data, better, rounds)
        fitted = replace(fitted, search_at=_next_search(fit.population, data, inputs, bool(better)))
    recount = rebase or step.before.clusters != old.population.clusters
    segmentation = segment(data, step, fitted.segmentation, recount, random)
    after = np.column_stack([fit.offsets[:, 0], 1 / fit.offsets[:, 1] - 1 / fit.population.offset])
    fit.population.spread()
    np.asarray_chkfinite(np.concatenate([after, fit.population.means, fit.weights.beliefs], None))
    fitted = replace(
        fitted,
        population=fit.population,
        weights=fit.weights,
        segmentation=segmentation,
        usual_weight=usual_weight,
    )
    return Refreshed(fitted, item_rows, after - before)


def _grown(clock: int, factor: float, inputs: Inputs) -> int:
    """When the stream will have grown by a factor, or the window have turned over."""
    return min(int(factor * clock), clock + inputs.turnover)


def _is_stale(fitted: Fitted, inputs: Inputs) -> bool:
    """Whether to choose the vectors anew. Those made from the stream's own figures age fastest."""
    return (
        inputs.thorough
        or inputs.clock >= _grown(fitted.based_at, priors.STALE_GROWTH, inputs)
        or inputs.feature_changes > priors.STALE_CHANGES * fitted.based_on
        or inputs.borrowed.edition != fitted.borrowed
        or FACTORS in fitted.population.kinds
    )


def _effort(comparisons: int, inputs: Inputs) -> Effort:
    if inputs.thorough:
        tries = min(1 + priors.RETRIED_WINDOW // comparisons, priors.MOST_TRIES)
        return Effort(priors.THOROUGH_SAMPLE, priors.THOROUGH_SEARCH_ROUNDS, tries, priors.THOROUGH_BREADTH)
    sample = min(priors.LEAST_SAMPLE + inputs.clock // priors.SAMPLE_SHARE, priors.MOST_SAMPLE)
    return Effort(sample, priors.SEARCH_ROUNDS, tries=1, breadth=1)


def _fit_for_users(population: Population, data: Data) -> Population:
    """Answers without users cannot show how people vary, and a prior on that would only distort them."""
    if data.recent.any():
        return population if population.item_effect else population.restarted(tight=False)
    varies = population.item_effect and population.clusters == 1
    return population.without_variation() if varies else population


def _next_search(population: Population, data: Data, inputs: Inputs, improved: bool) -> int:
    """The clock from which to search again: soon while clusters are coming to light, else much later."""
    apart = population.means - population.mean
    between = population.shares @ (apart @ data.spread * apart).sum(1)
    within = (data.spread @ population.root * population.root).sum() + population.item_effect
    if inputs.many_changes:
        return 0
    if within < priors.SETTLED_SHARE * between:
        return _grown(inputs.clock, priors.SETTLED_SEARCH_GROWTH, inputs)
    if improved or (population.clusters > 1 and inputs.clock < priors.YOUNG):
        return 0
    return _grown(inputs.clock, priors.SEARCH_GROWTH, inputs)


def _should_search(fitted: Fitted, data: Data, inputs: Inputs) -> bool:
    fixed, users = data.settings.clusters, data.recent.sum()
    population = fitted.population
    if not population.item_effect or (population.kinds == QUALITY).all():
        return False
    if fixed and fixed != population.clusters:
        return users >= fixed
    if not (inputs.thorough or inputs.many_changes or inputs.clock >= fitted.search_at):
        return False
    lengths = np.diff(data.chains.starts)[data.recent > 0]
    least = priors.THOROUGH_TELLING_LENGTH if inputs.thorough else priors.TELLING_LENGTH
    telling = lengths[lengths >= least]
    enough = len(telling) >= priors.FEW_USERS and priors.TELLING_SHARE * telling.sum() > lengths.sum()
    return enough or (population.clusters > 1 and users >= priors.FEW_USERS)


def _converge(data: Data, fit: Fit, rounds: int) -> Work[tuple[Fit, Step]]:
    """Run rounds until the evidence settles. A step after which it falls far is halved."""
    fit_appeals = fit_weights if data.design else fit_offsets
    good, step = fit, (yield from fit_round(data, fit))
    fit = (yield from fit_appeals(data, fit, step)).stretched(step.stretch)
    for _ in range(rounds - 1):
        trial = yield from fit_round(data, fit)
        fall = data.chains.counts @ (step.sweep.evidence - trial.sweep.evidence)
        if fall > priors.OVERSHOT + priors.OVERSHOT_SHARE * abs(step.score):
            means = (good.population.means + fit.population.means) / 2
            weights = good.weights._replace(beliefs=(good.weights.beliefs + fit.weights.beliefs) / 2)
            fit = Fit(replace(good.population, means=means), (good.offsets + fit.offsets) / 2, weights)
            continue
        rise, good, step = trial.score - step.score, fit, trial
        fit = (yield from fit_appeals(data, fit, step)).stretched(step.stretch)
        if abs(rise) < priors.CONVERGED + priors.CONVERGED_SHARE * abs(step.score):
            break
    return fit, step


def _embed_all(embedding: Embedding, inputs: Inputs, variants: np.ndarray) -> Work[np.ndarray]:
    vectors = np.empty((len(variants), dims_of(embedding)), np.float32)
    size = 64 + len(embedding.encoder.keys)
    for at in range(0, len(variants), _PART // size):
        part = variants[at : at + _PART // size]
        vectors[at : at + len(part)] = embed(embedding, inputs.features.of(part), inputs.item_rows[part])
        yield priors.EMBED_COST * len(part) * size
    return vectors


def _coordinates_of_features(embedding: Embedding, owners: Owners) -> np.ndarray:
    """As `Data.features`. Principal components belong to no feature."""
    encoder, dims = embedding.encoder, dims_of(embedding)
    used = (encoder.by_value != 0) | (encoder.by_presence != 0)
    if not used.size or used.sum(0).max() > 1:
        return np.zeros((0, dims), bool)
    owner = np.unique(owners.of(encoder.keys[used.argmax(0)]), return_inverse=True)[1]
    return np.pad(owner == np.arange(owner.max() + 1)[:, None], ((0, 0), (0, dims - len(owner))))


def _traits(encoder: Encoder, inputs: Inputs, owners: np.ndarray) -> np.ndarray:
    """(chains, traits); zero for a user with no features."""
    described, traits = inputs.described_users, np.zeros((len(owners), len(encoder.base)))
    if traits.size:
        known = np.isin(owners, described)
        traits[known] = encode(encoder, inputs.user_features, np.searchsorted(described, owners[known]))
    return traits
