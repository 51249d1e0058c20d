"""The events that teach several parts: pages, and interactions in a context.

A kernel for a run starts from the event `first`, and returns the one for whose context it found no room.
"""

import math
from typing import NamedTuple

import numpy as np

from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.items.context_columns import has_room, words_of_first
from streampref.items.context_kernels import Located, shift, teach
from streampref.items.context_tables import ContextArrays
from streampref.items.store import Sparse
from streampref.recommend.kernels.arrays import RecommendArrays, Slots, blank_slots
from streampref.recommend.kernels.cues import read_user, write_cues
from streampref.recommend.kernels.learn import meet, see_page
from streampref.recommend.kernels.pages import DAMPING, PULL, WON, PageArrays, learn_page, predict_page
from streampref.recommend.priors import CONTRAST_STEP, CONTRASTS

_HEAD = 4
"""The numbers of a page that come before its item rows."""


class Parts(NamedTuple):
    recommend: RecommendArrays
    pages: PageArrays
    effects: ContextArrays
    slots: Slots  # scratch, as long as the longest page
    variants: np.ndarray  # as long


def with_scratch(recommend: RecommendArrays, pages: PageArrays, effects: ContextArrays) -> Parts:
    items, variants = np.zeros((2, MAX_ALTERNATIVES), np.int64)
    return Parts(recommend, pages, effects, blank_slots(items), variants)


@subkernel
def _read_shifts(parts: Parts, context: np.ndarray, items: Located) -> None:
    shifts = parts.slots.shifts[: len(items.rows)]
    shifts[:] = 0
    if context[0]:
        shift(parts.effects, context, 0, items, items.rows[:0], shifts)


@subkernel
def _teach(parts: Parts, context: np.ndarray, items: Located) -> None:
    now, slopes = parts.effects.tables.counts[0].clock, parts.pages.slopes
    teach(parts.effects, context, 0, items, slopes[PULL], slopes[DAMPING], 1.0, now, now + 1)


@subkernel
def _take_page(
    parts: Parts,
    page: np.ndarray,
    shown: Sparse,
    context: np.ndarray,
    blend: np.ndarray,
    worth: float,
    out: np.ndarray,
) -> None:
    user, weight, count, clicks = int(page[0]), page[1], int(page[2]), int(page[3])
    arrays, (rows, vectors, cues, groups, shifts) = parts.recommend, parts.slots
    rows = rows[:count]
    slots = Slots(rows, vectors[:count], cues[:count], groups[:count], shifts[:count])
    items = Located(shown if len(shown.spans) else arrays.sparse, parts.variants[:count], rows)
    for at in range(count):
        rows[at] = int(page[_HEAD + at])
        items.rows[at] = at if len(shown.spans) else arrays.variants[rows[at]].current
    for click in range(clicks):
        out[WON, int(page[_HEAD + count + click])] = 1
    out[WON, count] = clicks == 0
    read_user(arrays, user, rows, rows[:0], False)
    write_cues(arrays, shown, blend, slots)
    _read_shifts(parts, context, items)
    total = predict_page(parts.pages, user, slots, out)
    if weight > 0:
        learn_page(parts.pages, user, slots, total, weight, arrays.log.pool[0].clock, out)
        if context[0]:
            _teach(parts, context, items)
        see_page(arrays, user, rows)
        for at in range(count):
            if out[WON, at]:
                meet(arrays, user, rows[at], worth, True)


@kernel
def take_pages(
    parts: Parts,
    first: int,
    pages: np.ndarray,
    shown: Sparse,
    contexts: np.ndarray,
    blend: np.ndarray,
    worth: float,
    out: np.ndarray,
) -> int:
    """Predict each page, then learn it. `worth` is a click's. out (OUTPUTS, slots + pages) comes as zeros.

    A page is a user's row, a weight, the numbers of slots and of clicks, the item rows, and the clicks'
    places. `shown` and `blend` are as `write_cues` takes them, and what is liked is in `parts.slots.cues`.
    """
    at = column = 0
    while len(pages):
        count = int(pages[2])
        if at >= first:
            if pages[1] > 0 and not has_room(parts.effects, contexts, 0):
                break
            _take_page(parts, pages, shown, contexts, blend, worth, out[:, column:])
        pages, contexts = pages[_HEAD + count + int(pages[3]) :], contexts[words_of_first(contexts) :]
        at, column = at + 1, column + count + 1
    return at


@shared_kernel
def meet_in_context(parts: Parts, user: int, variant: int, worth: float, context: np.ndarray) -> bool:
    """The item was taken up in this context, and some of the latest ones in whichever they were.

    To tell it from those is to learn `log P(item | context) / P(item)`. An item row stands for its current
    variant. Returns False, with nothing learned, if there is no room for the context.
    """
    arrays, item = parts.recommend, parts.recommend.variants[variant].item_row
    if context[0] and worth:
        if not has_room(parts.effects, context, 0):
            return False
        _contrast(parts, item, arrays.variants[item].current if variant == item else variant, context)
    meet(arrays, user, item, worth, False)
    return True


@subkernel
def _contrast(parts: Parts, item: int, variant: int, context: np.ndarray) -> None:
    arrays, rows, variants, count = parts.recommend, parts.slots.items, parts.variants, 1
    rows[0], variants[0] = item, variant
    for turn in range(CONTRASTS):
        other = arrays.latest[(arrays.log.pool[0].clock + turn * CONTRAST_STEP) % len(arrays.latest)]
        rows[count], variants[count] = other, arrays.variants[other].current
        count += other > 0
    items = Located(arrays.sparse, variants[:count], rows[:count])
    pulls, curves = parts.pages.slopes[PULL], parts.pages.slopes[DAMPING]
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
    _teach(parts, context, items)


@kernel
def meet_in_contexts(
    parts: Parts, first: int, contexts: np.ndarray, users: np.ndarray, items: np.ndarray, worths: np.ndarray
) -> int:
    for at in range(len(users)):
        if at >= first and not meet_in_context(parts, users[at], items[at], worths[at], contexts):
            return at
        contexts = contexts[words_of_first(contexts) :]
    return len(users)
