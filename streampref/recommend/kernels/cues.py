"""What a user's history and everyone's behaviour say of each candidate. These write only to scratch."""

import math

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, load, store
from streampref.core.jit.vectors import add_scaled, dot
from streampref.items.store import Sparse
from streampref.recommend.kernels.arrays import (
    BY_DEPTH,
    CUES,
    FACTORS,
    FEATURES,
    GROUP_OF_CUE,
    GROUPS,
    NEIGHBOURS,
    NEWNESS,
    POPULARITY,
    RATINGS,
    REPEATS,
    STRANGERS,
    USUAL_FEATURES,
    WIDTH,
    RecommendArrays,
    Scratch,
    Slots,
    ensure_vector,
    item_of,
    link_unit,
    write_vector,
)
from streampref.recommend.kernels.learn import BUCKET, bucket_of
from streampref.recommend.priors import (
    FADES,
    FEW_ITEMS,
    FEW_LINKS,
    HALF_LIVES,
    NEW_FOR,
    PAST,
    STRANGER_FOR,
    UNSEEN_POPULARITY,
    USUAL_SHARE,
)

QUICK_TASTE, SLOW_TASTE = 3, 4
"""The rows of `Scratch.tastes` for features."""
_LEAST_SAY = 1e-6


@subkernel
def freshen(scratch: Scratch, item: int) -> None:
    """Blank a mark that an earlier query left."""
    mark = scratch.marks[item]
    if mark.query != scratch.query[0].number:
        mark.query, mark.quick, mark.middle, mark.slow, mark.met = scratch.query[0].number, 0, 0, 0, 0
        mark.is_met = mark.is_barred = mark.is_wanted = False


@subkernel
def _place(arrays: RecommendArrays, item: int) -> int:
    return arrays.factors.places[item] if item < len(arrays.factors.places) else 0


@subkernel
def _spread(
    arrays: RecommendArrays, item: int, only: np.ndarray, quick: float, middle: float, slow: float
) -> None:
    """Pass an item's say on to its neighbours, by the root of their share, so that agreement counts."""
    scratch, owner = arrays.scratch, arrays.items[item]
    touched = scratch.query[0].touched
    trust = 1 / ((owner.total + FEW_LINKS * link_unit(arrays.log.pool[0].clock)) * USUAL_SHARE)
    looks_up = 0 < len(only) * BUCKET < owner.size
    for turn in range(len(only) if looks_up else 1):
        start = bucket_of(owner.start, owner.size, only[turn]) if looks_up else owner.start
        for at in range(start, start + (BUCKET if looks_up else owner.size)):
            link = arrays.links[at]
            if link.item and (not looks_up or link.item == only[turn]):
                freshen(scratch, link.item)
                mark, share = scratch.marks[link.item], math.sqrt(link.weight * trust)
                scratch.touched[touched] = link.item
                touched += mark.slow == 0
                mark.quick += quick * share
                mark.middle += middle * share
                mark.slow += slow * share
    scratch.query[0].touched = touched


@kernel
def read_user(
    arrays: RecommendArrays, user: int, only: np.ndarray, excluded: np.ndarray, repeats: bool
) -> None:
    """Begin a query. The n-th last item has the say `√worth · fadeⁿ`, as a share of all of them.

    `only` are the rows whose cues will be asked for, or empty if any may be.
    """
    scratch, events, described = arrays.scratch, arrays.log.events, arrays.described
    query, tastes = scratch.query[0], scratch.tastes
    query.number, query.touched, query.repeats = query.number + 1, 0, repeats
    met = arrays.log.users[user].count if user else 0
    query.depth, query.strangeness = math.log1p(met) / 3, STRANGER_FOR / (met + STRANGER_FOR)
    tastes[:], scratch.own[:] = 0, 0
    for item in excluded:
        freshen(scratch, item)
        scratch.marks[item].is_barred = True
    for item in only:
        freshen(scratch, item)
        if scratch.marks[item].is_wanted:  # its links would be looked up twice
            only = only[:0]
        scratch.marks[item].is_wanted = True
    newest = arrays.log.users[user].newest if user else 0
    event, n, quick_sum, middle_sum, slow_sum = newest, 0, 0.0, 0.0, 0.0
    quick = middle = slow = 1.0
    while event:
        item = item_of(arrays, event)
        freshen(scratch, item)
        mark, size = scratch.marks[item], math.sqrt(events[event].worth) if item else 0.0
        mark.is_barred |= size == 0 and not mark.is_met  # the last that they said of it was no
        mark.is_met = True
        mark.met += size * events[event].times * slow
        if size and n < PAST:
            quick_sum, middle_sum = quick_sum + size * quick, middle_sum + size * middle
            slow_sum += size * slow
            quick, middle, slow, n = quick * FADES[0], middle * FADES[1], slow * FADES[2], n + 1
        event = events[event].older
    event, count, n = newest, n, 0
    quick, middle, slow = 1 / max(quick_sum, 1e-9), 1 / max(middle_sum, 1e-9), 1 / max(slow_sum, 1e-9)
    while n < count:
        item, size = item_of(arrays, event), math.sqrt(events[event].worth)
        if item and size:
            if n < len(scratch.own):
                scratch.own[n] = item
            _spread(arrays, item, only, size * quick, size * middle, size * slow)
            place = _place(arrays, item) * WIDTH
            add_scaled(tastes, 0, size * quick, arrays.factors.vectors, place, WIDTH)
            add_scaled(tastes, WIDTH, size * middle, arrays.factors.vectors, place, WIDTH)
            add_scaled(tastes, 2 * WIDTH, size * slow, arrays.factors.vectors, place, WIDTH)
            ensure_vector(arrays, item)
            add_scaled(tastes, QUICK_TASTE * WIDTH, size * quick, described.vectors, item * WIDTH, WIDTH)
            add_scaled(tastes, SLOW_TASTE * WIDTH, size * slow, described.vectors, item * WIDTH, WIDTH)
            quick = quick * FADES[0] if quick > _LEAST_SAY else 0.0
            middle, slow, n = middle * FADES[1], slow * FADES[2], n + 1
        event = events[event].older
    if count:
        _standardise(arrays, count)


@subkernel
def _standardise(arrays: RecommendArrays, count: int) -> None:
    """A taste for factors scores the items with a variance of one. One for features is beside the usual."""
    tastes = arrays.scratch.tastes
    for row in range(QUICK_TASTE):
        variance = 1e-12
        for j in range(WIDTH):
            variance += tastes[row, j] ** 2 * arrays.factors.spreads[j]
        for j in range(WIDTH):
            tastes[row, j] /= math.sqrt(variance)
    for row in (QUICK_TASTE, SLOW_TASTE):
        for j in range(WIDTH):
            tastes[row, j] = (tastes[row, j] - arrays.described.usual[0, j]) * count / (count + FEW_ITEMS)


@subkernel
def _write_row(arrays: RecommendArrays, item: int, vectors: np.ndarray, at: int, row: np.ndarray) -> None:
    scratch, tastes, depth = arrays.scratch, arrays.scratch.tastes, arrays.scratch.query[0].depth
    for cue in range(RATINGS):
        row[cue] = 0
    if arrays.items[item].first_met:
        clock = arrays.log.pool[0].clock
        for h in range(len(HALF_LIVES)):
            recent = arrays.popularity[item, h] / (arrays.units[h] * UNSEEN_POPULARITY)
            row[STRANGERS + h] = math.log(1 + recent)
        age = clock - arrays.items[item].first_met
        row[STRANGERS + NEWNESS] = math.log((clock + NEW_FOR) / (age + NEW_FOR))
    row[STRANGERS + USUAL_FEATURES] = dot(arrays.described.usual, WIDTH, vectors, at * WIDTH, WIDTH)
    # Those who have met much have met what is popular.
    row[POPULARITY + BY_DEPTH] = depth * row[STRANGERS + 1]
    row[POPULARITY + BY_DEPTH + 1] = depth * row[STRANGERS + 3]
    for cue in range(BY_DEPTH):
        row[POPULARITY + cue] = (1 - scratch.query[0].strangeness) * row[STRANGERS + cue]
        row[STRANGERS + cue] *= scratch.query[0].strangeness
    row[FEATURES] = dot(tastes, QUICK_TASTE * WIDTH, vectors, at * WIDTH, WIDTH)
    row[FEATURES + 1] = dot(tastes, SLOW_TASTE * WIDTH, vectors, at * WIDTH, WIDTH)
    freshen(scratch, item)
    mark, place = scratch.marks[item], _place(arrays, item) * WIDTH
    if item and mark.is_met:
        row[REPEATS], row[REPEATS + 1] = 1, math.log(1 + mark.met)
        return
    if mark.slow:
        row[NEIGHBOURS] = math.log(1 + mark.quick)
        row[NEIGHBOURS + 1] = math.log(1 + mark.middle)
        row[NEIGHBOURS + 2] = math.log(1 + mark.slow)
        row[NEIGHBOURS + 3] = depth * row[NEIGHBOURS + 1]
    for fade in range(len(FADES) if place else 0):
        fit = dot(tastes, fade * WIDTH, arrays.factors.vectors, place, WIDTH)
        row[FACTORS + fade] = fit / math.sqrt(math.sqrt(1 + fit * fit / 2))  # much as asinh, but quick


@kernel
def write_cues(arrays: RecommendArrays, shown: Sparse, weights: np.ndarray, slots: Slots) -> None:
    """After `read_user`. From the slots' items and what is liked, write their vectors, cues and groups.

    An item has the features of its row of `shown`, if that has any rows. weights (CUES,) are the blend's.
    """
    items, vectors, cues, groups, _ = slots
    for at in range(len(items)):
        item = items[at]
        if len(shown.spans):
            write_vector(arrays.described, shown, at, vectors[at])
        else:
            ensure_vector(arrays, item)
            for k in range(0, WIDTH, LANES):
                store(vectors, at * WIDTH + k, load(arrays.described.vectors, item * WIDTH + k))
        _write_row(arrays, item, vectors, at, cues[at])
        for group in range(GROUPS):
            groups[at, group] = 0
        for cue in range(CUES):
            groups[at, GROUP_OF_CUE[cue]] += weights[cue] * cues[at, cue]
