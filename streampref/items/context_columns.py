"""A context as a short, centred vector: which of its keys have a column, and what is usual for a user.

Kernels take a context as the words of `packing`, which those of later contexts may follow.
"""

import math

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.items.context_tables import (
    CANDIDATES,
    CHOICES,
    CLIP,
    CONSTANT,
    HABITS,
    LATELY,
    MOST_ANSWERS,
    MOST_COLUMNS,
    PARTS,
    SLIGHT,
    STAGES,
    USUAL,
    VARIANCES,
    ContextArrays,
    Tables,
    observe,
    restart,
    standardised,
)

_LEAST_SIGHTINGS = 3
_ON_TRIAL = 16
"""The most columns of a feature that has no effect yet, so that a session's id cannot take them all."""
_HALF_LIFE = 16_384
"""Answers after which a key's credit has halved."""
_RECENCY = 0.35
FIXED_POINT = 32_000 / CLIP


@subkernel
def _cell(context: np.ndarray, i: int) -> tuple[int, int, float]:
    """A feature, a key and a value. Past the last comes the constant."""
    size = context[0]
    if i == size:
        return CONSTANT, CONSTANT, 1.0
    return context[1 + i], context[1 + size + i], np.int64(context[1 + 2 * size + i]).view(np.float64)


@subkernel
def words_of_first(contexts: np.ndarray) -> int:
    return 1 + 3 * contexts[0]


@subkernel
def has_room(arrays: ContextArrays, context: np.ndarray, user: int) -> bool:
    """Whether this context can be taught, as `ContextEffects.with_room` would see to."""
    tables, width = arrays.tables, len(arrays.tables.columns)
    arrays.wanted[0], arrays.wanted[1] = context[0], user
    needed = tables.counts[0].columns + context[0] + arrays.with_constant
    return not context[0] or (min(needed, MOST_COLUMNS) <= width and user < len(tables.answers))


@subkernel
def stage_of(tables: Tables, user: int) -> int:
    """-1 for a user with no answer in a context."""
    answers = tables.answers[user] if user < len(tables.answers) else 0
    return min(int(math.log2(answers + 0.5)), STAGES - 1) if answers else -1


@kernel
def encode(arrays: ContextArrays, context: np.ndarray, user: int) -> None:
    """Overwrites the scratch by column. Labels are centred. A missing feature or a rare label is average."""
    tables, occasion = arrays.tables, arrays.occasion
    stage, constant, matters = stage_of(tables, user), -1, False
    for group in range(tables.counts[0].groups):
        arrays.given[group] = False
    for column in range(tables.counts[0].columns):
        record, occasion[0, column] = tables.columns[column], 0.0
        constant = column if record.key == CONSTANT else constant
        for i in range(context[0]):
            _, key, value = _cell(context, i)
            if key == record.key:
                occasion[0, column], arrays.given[record.group] = standardised(record, value), True
    for column in range(tables.counts[0].columns):
        record, value = tables.columns[column], occasion[0, column]
        given = arrays.given[record.group]
        if given and not record.variance:
            value -= record.present / (tables.counts[0].clock - tables.groups[record.group].born)
        usual = lately = 0.0
        if given and stage >= 0:
            usual = tables.habits[user, USUAL, column] / FIXED_POINT
            lately = tables.habits[user, LATELY, column] / FIXED_POINT - usual
        occasion[0, column], occasion[1 + USUAL, column], occasion[1 + LATELY, column] = value, usual, lately
        for part in range(PARTS):
            shares = tables.absorbed[max(stage, 0), :, part, 0]
            arrays.z[part, column] = value - shares[USUAL] * usual - shares[LATELY] * lately
            arrays.priors[part, column] = VARIANCES[tables.choices[record.group, part]]
            matters |= value != 0 and tables.choices[record.group, part] > SLIGHT
    for part in range(PARTS * (matters and constant >= 0)):
        arrays.z[part, constant] = 1


@subkernel
def _column_to_take(tables: Tables, feature: int, credit: float) -> int:
    """A free column, or that of a key less than half as common, or -1."""
    columns, used = tables.columns, tables.counts[0].columns
    weakest, weakest_own, own, matters = 0, -1, 0, False
    for column in range(used):
        group = columns[column].group
        if columns[column].credit < columns[weakest].credit:
            weakest = column
        if tables.groups[group].key == feature:
            own += 1
            for part in range(PARTS):
                matters |= tables.choices[group, part] > SLIGHT
            if weakest_own < 0 or columns[column].credit < columns[weakest_own].credit:
                weakest_own = column
    if own >= _ON_TRIAL and not matters:
        weakest = weakest_own
    elif used < len(columns):
        return used
    return weakest if credit > 2 * columns[weakest].credit else -1


@subkernel
def _group_for(tables: Tables, feature: int, column: int, clock: int) -> int:
    """The feature's group, or else a new one in a place that no other column uses."""
    counts, columns, groups = tables.counts[0], tables.columns, tables.groups
    for group in range(counts.groups):
        if groups[group].key == feature:
            return group
    for group in range(counts.groups + 1):
        taken = False
        for other in range(counts.columns):
            taken |= other != column and columns[other].group == group
        if not taken:
            break
    counts.groups = max(counts.groups, group + 1)
    groups[group].key, groups[group].born = feature, clock
    for part in range(PARTS):
        tables.choices[group, part] = 0
        for choice in range(CHOICES):
            tables.scores[group, part, choice] = 0
    return group


@subkernel
def _column_of(tables: Tables, key: int, feature: int, clock: int) -> int:
    """A key gets a column by coming back. Until then, -1."""
    counts, candidate = tables.counts[0], tables.candidates[key & (CANDIDATES - 1)]
    for column in range(counts.columns):
        if tables.columns[column].key == key:
            return column
    candidate.credit += 1 if candidate.key == key else -1
    if candidate.credit <= 0:
        candidate.key, candidate.credit = key, 1
    if candidate.key != key or candidate.credit < _LEAST_SIGHTINGS:
        return -1
    column = _column_to_take(tables, feature, candidate.credit)
    if column < 0:
        return -1
    if column < counts.columns:
        for row in range(counts.rows):
            tables.sites[row, 0, column] = tables.sites[row, 1, column] = 0
        for user in range(len(tables.answers)):
            if tables.answers[user]:
                tables.habits[user, USUAL, column] = tables.habits[user, LATELY, column] = 0
    counts.columns, record = max(counts.columns, column + 1), tables.columns[column]
    record.key, record.group, record.credit = (
        key,
        _group_for(tables, feature, column, clock),
        candidate.credit,
    )
    record.present = candidate.key = candidate.credit = 0
    restart(record)
    return column


@kernel
def remember(arrays: ContextArrays, context: np.ndarray, user: int, start: int, stop: int) -> None:
    """Count the context that has just been encoded, of an answer that took the clock from start to stop."""
    tables, counts = arrays.tables, arrays.tables.counts[0]
    if user:
        tables.answers[user] = min(tables.answers[user] + 1, MOST_ANSWERS)
        for habit in range(HABITS):
            rate = max(1 / tables.answers[user], _RECENCY * (habit == LATELY))
            for column in range(counts.columns):
                held = tables.habits[user, habit, column]
                tables.habits[user, habit, column] += round(
                    rate * (arrays.occasion[0, column] * FIXED_POINT - held)
                )
    counts.taught, counts.clock = counts.taught + 1, stop
    if counts.taught % _HALF_LIFE == 0:
        for row in range(counts.rows):
            tables.rows[row].credit /= 2
        for column in range(counts.columns):
            tables.columns[column].credit /= 2
        for place in range(CANDIDATES):
            tables.candidates[place].credit /= 2
    for i in range(context[0] + arrays.with_constant):
        feature, key, value = _cell(context, i)
        column = _column_of(tables, key, feature, start)
        if column >= 0:
            tables.columns[column].credit += 1
            tables.columns[column].present += stop - start
            observe(tables.columns[column], value)
