"""Choosing the vectors of items and users from the window, and carrying what was learned over to them."""

from dataclasses import replace

import numpy as np

from streampref.choices import priors
from streampref.choices.fitted import Fitted, Weights
from streampref.choices.population import Population
from streampref.choices.priors import COMMON, LINEAR, PERSONAL, SMOOTH
from streampref.choices.refresh.columns import with_columns
from streampref.choices.refresh.window import Inputs
from streampref.core.refresher import Work
from streampref.items.embedding import MOST_LINEAR, Embedding, embed, fit_kernels, is_singled
from streampref.items.features import encode, fit_encoder
from streampref.items.store import Sparse, lengths_of, take
from streampref.items.weights import MEAN, VARIANCE, Columns, fit_columns, no_columns


def rebased(old: Fitted, inputs: Inputs, variants: np.ndarray, random: np.random.Generator) -> Work[Fitted]:
    """`variants` are those in the window. The embedding is the old object if nothing about it has changed."""
    sparse, item_rows = inputs.features, inputs.item_rows
    features_changed = inputs.feature_changes != old.based_on
    edition = inputs.borrowed.edition
    new = replace(old, based_at=inputs.clock, based_on=inputs.feature_changes, borrowed=edition)
    if features_changed or inputs.thorough or not len(old.user_encoder.base):
        new = _with_user_encoder(new, inputs.user_features, random)
    kernels = old.embedding._replace(table=old.embedding.table[:, :0])
    # In a large catalogue the sample depends on what is being shown.
    refit = features_changed or (len(item_rows) > priors.BASIS_SAMPLE and len(kernels.encoder.base))
    if refit:
        kernels, columns = _kernels_for(inputs, random)
        yield priors.BASIS_OVERHEAD + priors.KEY_COST * (len(kernels.encoder.keys) + len(columns.keys))
        new = _with_weights(new, columns)
    embedding, kinds = yield from with_columns(kernels, inputs, random)
    if not refit and embedding.singled == old.embedding.singled and _same_table(embedding, old.embedding):
        return new
    kinds = [LINEAR] * len(kernels.encoder.base) + [SMOOTH] * kernels.smooth.shape[1] + kinds
    singled = np.flatnonzero(is_singled(embedding, np.arange(len(item_rows))))
    rows = np.union1d(_sample(variants, random), singled)
    before, after = (embed(each, take(sparse, rows), item_rows[rows]) for each in (old.embedding, embedding))
    population, transfer = _carried(new.population, before, after, np.array(kinds, np.int64))
    yield priors.BASIS_OVERHEAD + priors.CARRY_COST * len(inputs.comparisons.a)
    segmentation = replace(old.segmentation, centres=old.segmentation.centres @ transfer.T)
    return replace(new, embedding=embedding, population=population, segmentation=segmentation)


def _sample(rows: np.ndarray, random: np.random.Generator) -> np.ndarray:
    size = priors.BASIS_SAMPLE
    return rows if len(rows) <= size else random.choice(rows, size, replace=False)


def _same_table(one: Embedding, other: Embedding) -> bool:
    same_places = np.array_equal(np.trim_zeros(one.places, "b"), np.trim_zeros(other.places, "b"))
    return same_places and np.array_equal(one.table, other.table)


def _kernels_for(inputs: Inputs, random: np.random.Generator) -> tuple[Embedding, Columns]:
    """Also returns the columns that need weights: all of them, unless the linear block has room for each."""
    sparse, item_rows, comparisons = inputs.features, inputs.item_rows, inputs.comparisons
    shown = np.bincount(np.append(comparisons.a, comparisons.b), minlength=len(item_rows))
    described = (item_rows > 0) & (sparse.spans["stop"] > sparse.spans["start"])
    # Items that are waiting to be shown stand in while few have been.
    enough = np.count_nonzero(shown[described]) > priors.BASIS_SAMPLE
    rows = np.flatnonzero(shown if enough else (shown > 0) | described)
    # An item that is shown often comes twice, so that a label of its own is not dropped as a rarity.
    often = np.flatnonzero(shown > priors.OFTEN * shown.sum()) if len(rows) > 1 / priors.OFTEN else rows[:0]
    sample = take(sparse, np.append(_sample(rows, random), often))
    kernels = fit_kernels(sample, random, inputs.owners)
    width = len(kernels.encoder.base)
    if width == MOST_LINEAR or len(np.unique(sample.entries["key"])) > max(width, MOST_LINEAR):
        rows = random.permutation(np.flatnonzero((shown > 0) | described))
        rows = rows[np.argsort(shown[rows] == 0, kind="stable")]
        rows = rows[: 1 + np.searchsorted(np.cumsum(lengths_of(sparse.spans[rows])), priors.COLUMN_SAMPLE)]
        columns = fit_columns(sparse.of(rows), inputs.owners)
        if np.count_nonzero(columns.scales) > max(width, MOST_LINEAR):
            return kernels, columns
    return kernels, no_columns()


def _with_weights(old: Fitted, columns: Columns) -> Fitted:
    """Carry the weights to new columns. They take over the mean's linear part, whose axes will change."""
    if not len(columns.keys):
        return replace(old, weights=Weights.blank())
    before, population, encoder = old.weights, old.population, old.embedding.encoder
    linear = population.mean * (population.kinds == LINEAR)
    by_vectors = np.stack([encoder.by_value, encoder.by_presence], 1) @ linear[: len(encoder.base)]
    means = np.zeros((len(columns.keys), 2))
    for known, values in ((encoder, by_vectors), (before.columns, before.beliefs[..., MEAN])):
        _, now, then = np.intersect1d(columns.keys, known.keys, True, return_indices=True)
        ratios = known.scaling[then, 3] / np.where(columns.scaling[now, 3], columns.scaling[now, 3], np.inf)
        # A scale that has changed this much is of another quantity.
        ratios[ratios > priors.MOST_RESCALING] = 0
        means[now] += values[then] * np.column_stack([ratios, np.ones(len(now))])
    variances = np.full(columns.groups.max() + 1, priors.USUAL_WEIGHTS)
    variances[columns.groups[now]] = before.variances[before.columns.groups[then]]
    weights = Weights(columns, variances, np.zeros((len(means), 2, 2)))
    prior = weights.prior_variances()
    weights.beliefs[..., MEAN], weights.beliefs[..., VARIANCE] = means * (prior > 0), prior
    weights.beliefs[now, :, VARIANCE] = np.minimum(prior[now], before.beliefs[then, :, VARIANCE])
    return replace(old, weights=weights, population=replace(population, means=population.means - linear))


def _with_user_encoder(old: Fitted, people: Sparse, random: np.random.Generator) -> Fitted:
    if not len(people.spans):
        return old
    people = take(people, _sample(np.arange(len(people.spans)), random))
    encoder, population = fit_encoder(people, priors.MOST_TRAITS), old.population
    traits = encode(encoder, people)
    gram = traits.T @ traits + np.eye(traits.shape[1])
    transfer = np.linalg.solve(gram, traits.T @ encode(old.user_encoder, people))
    means, shares = transfer @ population.mean_by_trait, transfer @ population.share_by_trait
    population = replace(population, mean_by_trait=means, share_by_trait=shares)
    return replace(old, user_encoder=encoder, population=population)


def _carried(
    old: Population, before: np.ndarray, after: np.ndarray, kinds: np.ndarray
) -> tuple[Population, np.ndarray]:
    """The population in new coordinates, and the map (new dims, old dims) of tastes to them.

    before, after (items, dims): the same items in both. The map T is the ridge fit of after T = before.
    """
    blank = replace(old, kinds=kinds, relevances=np.ones(len(kinds)))
    before, after = before - before.mean(0), after - after.mean(0)
    common = blank.prior_variances(COMMON)
    transfer = np.linalg.solve(after.T @ after + np.diag(priors.CARRY_RIDGE / common), after.T @ before)
    # Where the old vectors say nothing of the new ones, the kernels' prior takes over.
    old_scale = np.sqrt(old.prior_variances(PERSONAL))
    sources = np.square(transfer) * (kinds == LINEAR)[:, None] * (old.kinds == LINEAR)
    blank = replace(blank, relevances=np.exp(sources @ np.log(old.relevances) / (sources.sum(1) + 0.01)))
    scale = np.sqrt(blank.prior_variances(PERSONAL))
    left, values, right = np.linalg.svd(transfer * old_scale / scale[:, None], full_matrices=False)
    turn = left * np.minimum(values, 1) @ right
    kept = turn @ (old.root / old_scale[:, None])
    covariance = kept @ kept.T + np.eye(len(kinds)) * (1 + 1e-6) - turn @ turn.T
    population = replace(
        blank,
        means=old.means @ transfer.T,
        covariances=transfer @ old.covariances @ transfer.T + np.diag(priors.CARRY_VARIANCE * common),
        root=scale[:, None] * np.linalg.cholesky(covariance),
        mean_by_trait=old.mean_by_trait @ transfer.T,
    )
    return population, transfer
