"""The kernels that read and teach a context's effects.

    shift(item) = sum over the context's columns c of z_c (w_c + sum_f x_f w_cf + w_c,item)

`z` is the context and `x` the item's features, both standardised. Each effect `w` has a site of precision `p`
and evidence `e`, and a prior variance `v`, so its mean is `v e / (1 + v p)`. Of the `VARIANCES`, each part
of each context feature takes the one that would have predicted best. One of them is 0.
"""

from typing import NamedTuple

import numpy as np

from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.items.context_columns import encode, remember, stage_of
from streampref.items.context_tables import (
    ALONE,
    BY_FEATURE,
    BY_ITEM,
    CHOICES,
    HABITS,
    PARTS,
    VARIANCES,
    ContextArrays,
    admit_row,
    find_row,
    observe,
    standardised,
)
from streampref.items.store import Sparse, next_entry

_MOST_PRECISION = 20_000.0
"""A site that is this sure forgets as fast as it learns."""
_SCORE_SPAN, _DOUBT, _WORST_SCORE = 20_000.0, 3.0, 100.0
"""Scores fade over this many answers. An effect must gain `_DOUBT` nats, and none falls hopelessly behind."""
_WEIGHT_SPAN, _HEAVIEST = 1000, 10.0
"""An answer counts by its weight over the mean of so many, and at most so many times."""
_LEAST_SHARE, _MOST_SHARE = -0.5, 1.5
_SHARE_DRIFT = 0.1
"""Over the answers so far, the variance of a share's step. Filters change most while a model is young."""
_TRIED, _SLOPE, _SQUARES, _SUMS = range(4)


class Located(NamedTuple):
    """Items, with their features."""

    sparse: Sparse
    rows: np.ndarray  # (n,) places in `sparse`
    item_rows: np.ndarray  # (n,), and 0 for an item that is unknown or has no id


@subkernel
def _effect(arrays: ContextArrays, zs: np.ndarray, row: int, part: int) -> tuple[float, float]:
    """The mean and the variance of a row's effects."""
    sites, mean, variance = arrays.tables.sites, 0.0, 0.0
    for column in range(arrays.tables.counts[0].columns):
        prior, z = arrays.priors[part, column], zs[part, column]
        if prior:
            gain = z * prior / (1 + prior * sites[row, 0, column])
            mean, variance = mean + gain * sites[row, 1, column], variance + gain * z
    return mean, variance


@kernel
def _add_shifts(
    arrays: ContextArrays,
    z: np.ndarray,
    items: Located,
    skipped: np.ndarray,
    parts: int,
    out: np.ndarray,
) -> None:
    """Add to out (n, 2) the means and variances at z (PARTS, columns). `parts` has a bit for each wanted."""
    tables, memo, active = arrays.tables, arrays.memo, 0
    for column in range(tables.counts[0].columns):
        for part in range(PARTS):
            active |= (arrays.priors[part, column] * z[part, column] != 0) << part
    active &= parts
    if not active:
        return
    query = memo[0, 2] = memo[0, 2] + 1
    for key in skipped:
        row = find_row(tables, key)
        memo[row, 0], memo[row, 1], memo[row, 2] = 0.0, 0.0, query
    alone = _effect(arrays, z, 0, ALONE) if active >> ALONE & 1 else (0.0, 0.0)
    for i in range(len(out)):
        row = find_row(tables, items.item_rows[i]) if active >> BY_ITEM & 1 and items.item_rows[i] else 0
        mean, variance = _effect(arrays, z, row, BY_ITEM) if row else (0.0, 0.0)
        key, value, cursor = next_entry(items.sparse, items.rows[i], 0)
        while cursor and active >> BY_FEATURE & 1:
            row = find_row(tables, key)
            if row:
                if memo[row, 2] != query:
                    (memo[row, 0], memo[row, 1]), memo[row, 2] = _effect(arrays, z, row, BY_FEATURE), query
                x = standardised(tables.rows[row], value)
                mean, variance = mean + x * memo[row, 0], variance + x * x * memo[row, 1]
            key, value, cursor = next_entry(items.sparse, items.rows[i], cursor)
        out[i, 0] += mean + alone[0]
        out[i, 1] += variance + alone[1]


@shared_kernel
def shift(
    arrays: ContextArrays,
    context: np.ndarray,
    user: int,
    items: Located,
    skipped: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each item's mean and variance to out (n, 2), without the features whose keys are `skipped`."""
    encode(arrays, context, user)
    _add_shifts(arrays, arrays.z, items, skipped, (1 << PARTS) - 1, out)


@subkernel
def _curvature(squares: float, sums: float, total: float, rivalry: float) -> float:
    """From sum(h x^2), sum(h x) and sum(h). Among rivals only differences count."""
    return max(squares - sums * sums / total, 0.0) * rivalry if rivalry else squares


@subkernel
def _teach_absorption(
    arrays: ContextArrays,
    stage: int,
    items: Located,
    rivalry: float,
) -> None:
    """One Newton step on how much of each habit's effects a user's filter holds."""
    slopes, work = arrays.slopes, arrays.work[: len(items.rows)]
    for habit in range(HABITS):
        for part in range(PARTS):
            for column in range(arrays.tables.counts[0].columns):
                arrays.habit[part, column] = -arrays.occasion[1 + habit, column]
            _add_shifts(arrays, arrays.habit, items, items.rows[:0], 1 << part, work)
            slope = squares = sums = total = 0.0
            for i in range(len(work)):
                x, information, work[i, 0] = work[i, 0], slopes[1, i], 0.0
                slope, total = slope + slopes[0, i] * x, total + information
                squares, sums = squares + information * x * x, sums + information * x
            share = arrays.tables.absorbed[stage, habit, part]
            if squares:
                drift = _SHARE_DRIFT / (arrays.tables.counts[0].taught + 1)
                share[1] = 1 / (1 / share[1] + drift) + _curvature(squares, sums, total, rivalry)
            share[0] = min(max(share[0] + slope / share[1], _LEAST_SHARE), _MOST_SHARE)


@kernel
def _meet(arrays: ContextArrays, row: int, part: int, x: float, pull: float, information: float) -> float:
    """Tally one item's use of a row, and add its effects under each variance to `trial`. Returns a doubt."""
    tables, sums, doubt = arrays.tables, arrays.sums, 0.0
    sums[row, 0] += pull * x
    sums[row, 1] += information * x * x
    sums[row, 2] += information * x
    for column in range(tables.counts[0].columns):
        size, prior = x * arrays.z[part, column], arrays.priors[part, column]
        if size:
            tried = arrays.trial[_TRIED, tables.columns[column].group, part]
            precision, evidence = tables.sites[row, 0, column], tables.sites[row, 1, column]
            for choice in range(1, CHOICES):
                tried[choice] += size * evidence / (1 / VARIANCES[choice] + precision)
            doubt += information * size * size * prior / (1 + prior * precision)
    return doubt


@kernel
def _update(arrays: ContextArrays, row: int, part: int, share: float, total: float, rivalry: float) -> None:
    """Move what `_meet` has tallied for a row into its sites."""
    sites, sums = arrays.tables.sites, arrays.sums[row]
    pull, information = share * sums[0], share * _curvature(sums[1], sums[2], total, rivalry)
    sums[0] = sums[1] = sums[2] = 0
    for column in range(arrays.tables.counts[0].columns if information else 0):
        z, prior = arrays.z[part, column], arrays.priors[part, column]
        precision, evidence = np.float64(sites[row, 0, column]), np.float64(sites[row, 1, column])
        evidence += z * (pull + information * z * prior * evidence / (1 + prior * precision))
        precision += information * z * z
        kept = _MOST_PRECISION / max(precision, _MOST_PRECISION)
        sites[row, 0, column], sites[row, 1, column] = kept * precision, kept * evidence


@subkernel
def _close_item(arrays: ContextArrays, pull: float, information: float) -> None:
    """Tally how each variance would have changed the item's shift."""
    trial = arrays.trial
    for group in range(arrays.tables.counts[0].groups):
        for part in range(PARTS):
            tried = trial[_TRIED, group, part]
            taken = tried[arrays.tables.choices[group, part]]
            for choice in range(CHOICES):
                change, tried[choice] = tried[choice] - taken, 0.0
                trial[_SLOPE, group, part, choice] += pull * change
                trial[_SQUARES, group, part, choice] += information * change * change
                trial[_SUMS, group, part, choice] += information * change


@subkernel
def _choose_variances(arrays: ContextArrays, total: float, rivalry: float) -> None:
    for group in range(arrays.tables.counts[0].groups):
        for part in range(PARTS):
            scores, best = arrays.tables.scores[group, part], 0
            for choice in range(CHOICES):
                trial = arrays.trial[:, group, part, choice]
                gain = trial[_SLOPE] - _curvature(trial[_SQUARES], trial[_SUMS], total, rivalry) / 2
                trial[_SLOPE] = trial[_SQUARES] = trial[_SUMS] = 0
                scores[choice] += gain - scores[choice] / _SCORE_SPAN
                if scores[choice] > scores[best] + _DOUBT * (best == 0):
                    best = choice
            arrays.tables.choices[group, part], top = best, scores[best]
            for choice in range(CHOICES):
                scores[choice] = max(scores[choice] - top, -_WORST_SCORE)


@subkernel
def _teach_effects(arrays: ContextArrays, items: Located, total: float, rivalry: float) -> None:
    tables, slopes, doubt = arrays.tables, arrays.slopes, 0.0
    for i in range(len(items.rows)):
        pull, information = slopes[0, i], slopes[1, i]
        if not rivalry:
            doubt += _meet(arrays, 0, ALONE, 1.0, pull, information)
        row = admit_row(tables, items.item_rows[i]) if items.item_rows[i] else 0
        if row:
            doubt += _meet(arrays, row, BY_ITEM, 1.0, pull, information)
        key, value, cursor = next_entry(items.sparse, items.rows[i], 0)
        while cursor:
            row = admit_row(tables, key)
            if row:
                doubt += _meet(
                    arrays, row, BY_FEATURE, standardised(tables.rows[row], value), pull, information
                )
            key, value, cursor = next_entry(items.sparse, items.rows[i], cursor)
        _close_item(arrays, pull, information)
    # All the effects move at once, so each takes the others' doubt as noise.
    share = 1 / (1 + doubt)
    _update(arrays, 0, ALONE, share, total, rivalry)
    for i in range(len(items.rows)):
        row = find_row(tables, items.item_rows[i]) if items.item_rows[i] else 0
        if row:
            _update(arrays, row, BY_ITEM, share, total, rivalry)
        key, value, cursor = next_entry(items.sparse, items.rows[i], 0)
        while cursor:
            row = find_row(tables, key)
            if row:
                _update(arrays, row, BY_FEATURE, share, total, rivalry)
                observe(tables.rows[row], value)
            key, value, cursor = next_entry(items.sparse, items.rows[i], cursor)
    _choose_variances(arrays, total, rivalry)


@shared_kernel
def teach(
    arrays: ContextArrays,
    context: np.ndarray,
    user: int,
    items: Located,
    pulls: np.ndarray,
    informations: np.ndarray,
    weight: float,
    start: int,
    stop: int,
) -> None:
    """Learn from a log likelihood's slope and minus its curvature (n,) in each shift, at what `shift` gave.

    Items whose pulls sum to zero are taken to compete. The answer took a clock from start to stop. If that
    counts answers without a context too, a label that is only sometimes sent has an effect.
    """
    counts, slopes, stage = arrays.tables.counts[0], arrays.slopes, stage_of(arrays.tables, user)
    counts.weight += (weight - counts.weight) / min(counts.taught + 1, _WEIGHT_SPAN)
    weight = min(weight / max(counts.weight, 1.0), _HEAVIEST)
    total = squares = balance = sizes = 0.0
    for i in range(len(items.rows)):
        slopes[0, i], slopes[1, i] = weight * pulls[i], weight * informations[i]
        total, squares = total + slopes[1, i], squares + slopes[1, i] ** 2
        balance, sizes = balance + slopes[0, i], sizes + abs(slopes[0, i])
    encode(arrays, context, user)
    if total > 1e-100 and sizes < 1e100:
        # For two rivals, or for equal ones, this factor makes the curvature that of a multinomial.
        compete = len(items.rows) > 1 and abs(balance) <= 1e-6 * sizes
        rivalry = 1 / max(1 - squares / total**2, 0.5) if compete else 0.0
        if stage >= 0:
            _teach_absorption(arrays, stage, items, rivalry)
        _teach_effects(arrays, items, total, rivalry)
    remember(arrays, context, user, start, stop)
