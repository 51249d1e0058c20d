"""One kernel each for the events that teach several parts: a page, and an interaction in a context."""

import math
from typing import NamedTuple

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.items.context_kernels import Located, shift, teach
from streampref.items.context_tables import ContextArrays
from streampref.items.store import Sparse
from streampref.recommend.kernels.arrays import RecommendArrays, Slots, blank_slots
from streampref.recommend.kernels.cues import read_user, write_cues
from streampref.recommend.kernels.learn import meet, see_page
from streampref.recommend.kernels.pages import DAMPING, PULL, WON, PageArrays, learn_page, predict_page
from streampref.recommend.priors import CONTRAST_STEP, CONTRASTS


class Parts(NamedTuple):
    recommend: RecommendArrays
    pages: PageArrays
    effects: ContextArrays
    slots: Slots  # scratch, as long as the longest page
    variants: np.ndarray  # as long
    slopes: np.ndarray  # (2, 1 + CONTRASTS)


def with_scratch(recommend: RecommendArrays, pages: PageArrays, effects: ContextArrays) -> Parts:
    items, variants = np.zeros((2, MAX_ALTERNATIVES), np.int64)
    return Parts(recommend, pages, effects, blank_slots(items), variants, np.zeros((2, 1 + CONTRASTS)))


@subkernel
def _read_shifts(parts: Parts, context: np.ndarray, items: Located) -> None:
    shifts = parts.slots.shifts[: len(items.rows)]
    shifts[:] = 0
    if context[0]:
        shift(parts.effects, context, 0, items, items.rows[:0], shifts)


@subkernel
def _teach(parts: Parts, context: np.ndarray, items: Located, pulls: np.ndarray, curves: np.ndarray) -> None:
    now = parts.effects.tables.counts[0].clock
    teach(parts.effects, context, 0, items, pulls, curves, 1.0, now, now + 1)


@kernel
def take_page(
    parts: Parts,
    user: int,
    rows: np.ndarray,
    shown: Sparse,
    context: np.ndarray,
    blend: np.ndarray,
    weight: float,
    worth: float,
    out: np.ndarray,
) -> int:
    """Predict a page of item rows (n,), then learn it. Returns how far the clock has moved.

    `shown` and `blend` are as `write_cues` takes them, and the cues of what is liked are in `parts.slots`.
    out (OUTPUTS, n + 1) comes with `WON`. `worth` is a click's.
    """
    arrays, count, scratch = parts.recommend, len(rows), parts.slots
    slots = Slots(
        rows, scratch.vectors[:count], scratch.cues[:count], scratch.groups[:count], scratch.shifts[:count]
    )
    items = Located(shown if len(shown.spans) else arrays.sparse, parts.variants[:count], rows)
    for at in range(count):
        items.rows[at] = at if len(shown.spans) else arrays.variants[rows[at]].current
    read_user(arrays, user, rows, rows[:0], False)
    write_cues(arrays, shown, blend, slots)
    _read_shifts(parts, context, items)
    total, start = predict_page(parts.pages, user, slots, out), arrays.log.pool[0].clock
    if weight > 0:
        learn_page(parts.pages, user, slots, total, weight, start, out)
        if context[0]:
            _teach(parts, context, items, out[PULL], out[DAMPING])
        see_page(arrays, user, rows)
        for at in range(count):
            if out[WON, at]:
                meet(arrays, user, rows[at], worth, True)
    return arrays.log.pool[0].clock - start


@kernel
def meet_in_context(
    parts: Parts, user: int, item: int, variant: int, worth: float, context: np.ndarray
) -> None:
    """The item was taken up in this context, and some of the latest ones in whichever they were.

    To tell it from those is to learn `log P(item | context) / P(item)`.
    """
    arrays, rows, variants, count = parts.recommend, parts.slots.items, parts.variants, 1
    rows[0], variants[0] = item, variant or arrays.variants[item].current
    for turn in range(CONTRASTS):
        other = arrays.latest[(arrays.log.pool[0].clock + turn * CONTRAST_STEP) % len(arrays.latest)]
        rows[count], variants[count] = other, arrays.variants[other].current
        count += other > 0
    items, pulls, curves = (
        Located(arrays.sparse, variants[:count], rows[:count]),
        parts.slopes[0],
        parts.slopes[1],
    )
    _read_shifts(parts, context, items)
    largest, total = -np.inf, 0.0
    for at in range(count):
        largest = max(largest, parts.slots.shifts[at, 0])
    for at in range(count):
        pulls[at] = math.exp(parts.slots.shifts[at, 0] - largest)
        total += pulls[at]
    for at in range(count):
        chance = pulls[at] / total
        pulls[at], curves[at] = (at == 0) - chance, chance * (1 - chance)
    _teach(parts, context, items, pulls, curves)
    meet(arrays, user, item, worth, False)
