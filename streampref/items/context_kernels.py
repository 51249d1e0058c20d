"""The kernels that read and teach a context's effects.

    shift(item) = sum over the context's columns c of z_c (w_c + sum_f x_f w_cf + w_c,item)

`z` is the context and `x` the item's features, both standardised. Each effect `w` has a site of precision `p`
and evidence `e`, and a prior variance `v`, so its mean is `v e / (1 + v p)`. Of the `VARIANCES`, each part
of each context feature takes the one that would have predicted best. One of them is 0.
"""

from typing import Any

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.items.context_tables import (
    ALONE,
    BY_FEATURE,
    BY_ITEM,
    CANDIDATES,
    PARTS,
    VARIANCES,
    Tables,
    admit_row,
    find_row,
    observe,
    standardised,
)
from streampref.items.store import Sparse, next_entry

_LEAST_SIGHTINGS = 3
_HALF_LIFE = 16_384
"""Answers after which a key's claim to its place has halved."""
_MOST_PRECISION = 4000.0
"""A site that is this sure forgets as fast as it learns."""
_SCORE_SPAN, _DOUBT, _WORST_SCORE = 20_000.0, 3.0, 30.0
"""Scores fade over this many answers. An effect must gain `_DOUBT` nats, and none falls hopelessly behind."""
_CHOICES = len(VARIANCES)


@subkernel
def _choice(group: Any, part: int) -> int:
    return group.alone if part == ALONE else group.feature if part == BY_FEATURE else group.item


@subkernel
def _find_column(tables: Tables, key: int) -> int:
    for column in range(tables.counts[0].columns):
        if tables.columns[column].key == key:
            return column
    return -1


@subkernel
def _group_for(tables: Tables, feature: int, column: int) -> int:
    """The feature's group, or else a new one in a place that no other column uses."""
    used, columns, groups = tables.counts[0].columns, tables.columns, tables.groups
    for other in range(used):
        if other != column and groups[columns[other].group].key == feature:
            return columns[other].group
    for group in range(used):
        taken = False
        for other in range(used):
            taken |= other != column and columns[other].group == group
        if not taken:
            break
    groups[group].key, groups[group].born = feature, tables.counts[0].clock - 1
    groups[group].alone = groups[group].feature = groups[group].item = 0
    for part in range(PARTS):
        for choice in range(_CHOICES):
            tables.scores[group, part, choice] = 0
    return group


@subkernel
def _admit_column(tables: Tables, key: int, feature: int) -> int:
    """A key that keeps coming back gets a free column, or that of one half as common. Else -1."""
    counts, columns, candidate = tables.counts[0], tables.columns, tables.candidates[key & (CANDIDATES - 1)]
    candidate.credit += 1 if candidate.key == key else -1
    if candidate.credit <= 0:
        candidate.key, candidate.credit = key, 1
    if candidate.key != key or candidate.credit < _LEAST_SIGHTINGS:
        return -1
    column = counts.columns
    if column < len(columns):
        counts.columns += 1
    else:
        column = 0
        for other in range(len(columns)):
            column = other if columns[other].credit < columns[column].credit else column
        if candidate.credit <= 2 * columns[column].credit:
            return -1
    record = columns[column]
    record.key, record.group, record.credit = key, _group_for(tables, feature, column), candidate.credit
    record.present = record.count = record.sized = record.run = candidate.key = candidate.credit = 0
    for row in range(counts.rows):
        tables.sites[row, 0, column] = tables.sites[row, 1, column] = 0
    return column


@kernel
def see(tables: Tables, keys: np.ndarray, values: np.ndarray, clock: int) -> None:
    """Count an answer's context. keys (n, 2) are each value's own and its feature's."""
    counts = tables.counts[0]
    counts.taught, counts.clock = counts.taught + 1, max(clock, counts.clock + 1)
    if counts.taught % _HALF_LIFE == 0:
        for row in range(counts.rows):
            tables.rows[row].credit /= 2
        for column in range(counts.columns):
            tables.columns[column].credit /= 2
        for place in range(CANDIDATES):
            tables.candidates[place].credit /= 2
    for i in range(len(values)):
        column = _find_column(tables, keys[i, 0])
        if column < 0:
            column = _admit_column(tables, keys[i, 0], keys[i, 1])
        if column >= 0:
            tables.columns[column].credit += 1
            tables.columns[column].present += 1
            observe(tables.columns[column], values[i])


@kernel
def encode(tables: Tables, keys: np.ndarray, values: np.ndarray, z: np.ndarray) -> None:
    """z (PARTS, columns) is overwritten. Labels are centred, and a feature that is missing is average."""
    counts = tables.counts[0]
    for column in range(counts.columns):
        record, value = tables.columns[column], 0.0
        group, given = tables.groups[record.group], False
        for i in range(len(values)):
            given |= keys[i, 1] == group.key
            if keys[i, 0] == record.key:
                value = standardised(record, values[i])
        if given and not record.variance:
            value -= record.present / (counts.clock - group.born)
        for part in range(PARTS):
            z[part, column] = value


@subkernel
def _effect(tables: Tables, row: int, z: np.ndarray, priors: np.ndarray, part: int) -> tuple[float, float]:
    """The mean and the variance of a row's effects in this context."""
    mean = variance = 0.0
    for column in range(tables.counts[0].columns):
        if priors[part, column]:
            gain = (
                z[part, column]
                * priors[part, column]
                / (1 + priors[part, column] * tables.sites[row, 0, column])
            )
            mean, variance = mean + gain * tables.sites[row, 1, column], variance + gain * z[part, column]
    return mean, variance


@kernel
def shift(
    tables: Tables,
    z: np.ndarray,
    sparse: Sparse,
    items: np.ndarray,
    priors: np.ndarray,
    memo: np.ndarray,
    out: np.ndarray,
) -> None:
    """items (2, n): rows of `sparse`, and item rows. Adds each part's mean and variance to out (n, PARTS, 2).

    priors (PARTS, columns) and memo (rows, 3) are scratch, and must be zero.
    """
    by_feature = by_item = False
    for column in range(tables.counts[0].columns):
        for part in range(PARTS):
            if z[part, column]:
                priors[part, column] = VARIANCES[_choice(tables.groups[tables.columns[column].group], part)]
        by_feature |= priors[BY_FEATURE, column] > 0
        by_item |= priors[BY_ITEM, column] > 0
    alone = _effect(tables, 0, z, priors, ALONE)
    for i in range(len(out)):
        out[i, ALONE, 0], out[i, ALONE, 1] = alone
        row = find_row(tables, items[1, i]) if by_item and items[1, i] else 0
        if row:
            out[i, BY_ITEM, 0], out[i, BY_ITEM, 1] = _effect(tables, row, z, priors, BY_ITEM)
        key, value, cursor = next_entry(sparse, items[0, i], 0)
        while cursor and by_feature:
            row = find_row(tables, key)
            if row:
                if not memo[row, 1]:
                    memo[row, 0], memo[row, 1] = _effect(tables, row, z, priors, BY_FEATURE)
                x = standardised(tables.rows[row], value)
                out[i, BY_FEATURE, 0] += x * memo[row, 0]
                out[i, BY_FEATURE, 1] += x * x * memo[row, 1]
            key, value, cursor = next_entry(sparse, items[0, i], cursor)


@subkernel
def _try_variances(tables: Tables, row: int, part: int, x: float, z: np.ndarray, tried: np.ndarray) -> float:
    """Add a row's effects under each prior variance to tried (groups, PARTS, choices). Returns the doubt."""
    doubt = 0.0
    for column in range(tables.counts[0].columns):
        if z[part, column]:
            group, size = tables.columns[column].group, x * z[part, column]
            precision, evidence = tables.sites[row, 0, column], tables.sites[row, 1, column]
            for choice in range(1, _CHOICES):
                tried[group, part, choice] += size * evidence / (1 / VARIANCES[choice] + precision)
            prior = VARIANCES[_choice(tables.groups[group], part)]
            doubt += size * size * prior / (1 + prior * precision)
    return doubt


@subkernel
def _update_sites(
    tables: Tables, row: int, part: int, z: np.ndarray, pull: float, information: float
) -> None:
    for column in range(tables.counts[0].columns):
        if z[part, column]:
            prior = VARIANCES[_choice(tables.groups[tables.columns[column].group], part)]
            precision, evidence = (
                np.float64(tables.sites[row, 0, column]),
                np.float64(tables.sites[row, 1, column]),
            )
            gained = information * z[part, column] ** 2
            evidence += pull * z[part, column] + gained * prior * evidence / (1 + prior * precision)
            kept = _MOST_PRECISION / max(precision + gained, _MOST_PRECISION)
            tables.sites[row, 0, column], tables.sites[row, 1, column] = (
                kept * (precision + gained),
                kept * evidence,
            )


@subkernel
def _curvature(squares: float, sums: float, total: float, rivalry: float) -> float:
    """From sum(h x^2), sum(h x) and sum(h). Among rivals only differences count."""
    return max(squares - sums * sums / total, 0.0) * rivalry if rivalry else squares


@subkernel
def _choose_variances(tables: Tables, trial: np.ndarray, total: float, rivalry: float) -> None:
    for group in range(tables.counts[0].columns):
        for part in range(PARTS):
            scores, best = tables.scores[group, part], 0
            for choice in range(_CHOICES):
                curvature = _curvature(
                    trial[2, group, part, choice], trial[3, group, part, choice], total, rivalry
                )
                scores[choice] += trial[1, group, part, choice] - curvature / 2 - scores[choice] / _SCORE_SPAN
                if scores[choice] > scores[best] + _DOUBT * (best == 0):
                    best = choice
            top = scores[best]
            for choice in range(_CHOICES):
                scores[choice] = max(scores[choice] - top, -_WORST_SCORE)
            if part == ALONE:
                tables.groups[group].alone = best
            elif part == BY_FEATURE:
                tables.groups[group].feature = best
            else:
                tables.groups[group].item = best


@subkernel
def _tally(sums: np.ndarray, row: int, x: float, pull: float, information: float) -> None:
    sums[row, 0] += pull * x
    sums[row, 1] += information * x * x
    sums[row, 2] += information * x


@kernel
def teach(
    tables: Tables,
    z: np.ndarray,
    sparse: Sparse,
    items: np.ndarray,
    slopes: np.ndarray,
    sums: np.ndarray,
    trial: np.ndarray,
) -> None:
    """items as for `shift`; slopes (2, n): pulls and informations.

    sums (rows, 3) and trial (4, columns, PARTS, choices) are scratch, and must be zero.
    """
    total = squares = balance = sizes = doubt = 0.0
    for i in range(items.shape[1]):
        total, squares = total + slopes[1, i], squares + slopes[1, i] ** 2
        balance, sizes = balance + slopes[0, i], sizes + abs(slopes[0, i])
    if not total > 1e-100:
        return
    # For two rivals, or for equal ones, this makes the curvature that of a multinomial.
    rivalry = (
        1 / max(1 - squares / total**2, 0.5) if items.shape[1] > 1 and abs(balance) <= 1e-6 * sizes else 0.0
    )
    for i in range(items.shape[1]):
        pull, information = slopes[0, i], slopes[1, i]
        row = admit_row(tables, items[1, i]) if items[1, i] else 0
        if row:
            doubt += information * _try_variances(tables, row, BY_ITEM, 1.0, z, trial[0])
            _tally(sums, row, 1.0, pull, information)
        if not rivalry:
            doubt += information * _try_variances(tables, 0, ALONE, 1.0, z, trial[0])
        key, value, cursor = next_entry(sparse, items[0, i], 0)
        while cursor:
            row = admit_row(tables, key)
            if row:
                x = standardised(tables.rows[row], value) if tables.rows[row].count else 0.0
                doubt += information * _try_variances(tables, row, BY_FEATURE, x, z, trial[0])
                _tally(sums, row, x, pull, information)
            key, value, cursor = next_entry(sparse, items[0, i], cursor)
        for group in range(tables.counts[0].columns):
            for part in range(PARTS):
                taken = trial[0, group, part, _choice(tables.groups[group], part)]
                for choice in range(_CHOICES):
                    change, trial[0, group, part, choice] = trial[0, group, part, choice] - taken, 0.0
                    trial[1, group, part, choice] += pull * change
                    trial[2, group, part, choice] += information * change * change
                    trial[3, group, part, choice] += information * change
    # All the effects move at once, so each takes the others' doubt as noise.
    share = 1 / (1 + doubt)
    if not rivalry:
        _update_sites(tables, 0, ALONE, z, share * balance, share * total)
    for i in range(items.shape[1]):
        key, value, cursor, part = items[1, i], 0.0, 0, BY_ITEM
        while cursor or part == BY_ITEM:
            row = find_row(tables, key) if key else 0
            if row:
                if sums[row, 1]:
                    curvature = _curvature(sums[row, 1], sums[row, 2], total, rivalry)
                    _update_sites(tables, row, part, z, share * sums[row, 0], share * curvature)
                    sums[row, 1] = 0
                observe(tables.rows[row], value)
            (key, value, cursor), part = next_entry(sparse, items[0, i], cursor), BY_FEATURE
    _choose_variances(tables, trial, total, rivalry)
