"""Finding the few hundred items that are worth scoring. All follow `read_user`, and write only to scratch."""

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import prefetch
from streampref.core.jit.vectors import dot
from streampref.recommend.kernels.arrays import WIDTH, RecommendArrays, ensure_vector
from streampref.recommend.kernels.cues import freshen
from streampref.recommend.priors import DRAWN, NEIGHBOURS
from streampref.recommend.where import Conditions, may_pass, passes, signature_of

_LOWER, _AHEAD = 0.8, 8


@subkernel
def mixed(seed: int, value: int) -> int:
    """A hash of both, from 0 to 2³¹."""
    state = (seed * 0x2C1B3C6D + int(value) * 0x297A2D39 + 0x1B873593) & 0x7FFFFFFF
    for _ in range(2):
        state = (state ^ state >> 15) * 0x2C1B3C6D & 0x7FFFFFFF
    return state ^ state >> 15


@subkernel
def _is_allowed(arrays: RecommendArrays, conditions: Conditions, item: int) -> bool:
    variant, mark, signatures = arrays.variants[item], arrays.scratch.marks[item], arrays.described.signatures
    if conditions.needed:
        signatures[item] = signatures[item] or signature_of(arrays.sparse, variant.current)
        if not may_pass(conditions, signatures[item]):
            return False
    if not variant.named or variant.withdrawn:
        return False
    query = arrays.scratch.query[0]
    if mark.query == query.number and (mark.is_barred or (mark.is_met and not query.repeats)):
        return False
    return conditions.needed == 0 or passes(conditions, arrays.sparse, variant.current)


@kernel
def allowed(
    arrays: RecommendArrays, conditions: Conditions, order: np.ndarray, rows: int, tried: int, out: np.ndarray
) -> int:
    """Fill `out` with allowed items, and return how many. It tries so many: those of `order`, then the rest
    of `rows`, newest first.
    """
    variants, sparse, signatures = arrays.variants, arrays.sparse, arrays.described.signatures
    count = stop = 0
    while count < len(out) and stop < tried:
        likely, start, stop = count, stop, min(tried, stop + len(out) - count)
        for turn in range(start, stop):
            out[likely] = item = order[turn] if turn < len(order) else rows - 1 - (turn - len(order))
            likely += signatures[item] == 0 or may_pass(conditions, signatures[item])
        # These are far apart, so each one's record, then its span and then its entries are fetched ahead.
        for at in range(count, likely):
            if conditions.needed and at + 3 * _AHEAD < likely:
                prefetch(variants, out[at + 3 * _AHEAD])
                prefetch(arrays.scratch.marks, out[at + 3 * _AHEAD])
                prefetch(sparse.spans, variants[out[at + 2 * _AHEAD]].current)
                prefetch(sparse.entries, sparse.spans[variants[out[at + _AHEAD]].current].start)
            if _is_allowed(arrays, conditions, out[at]):
                out[count] = out[at]
                count += 1
    return count


@kernel
def add_fit(arrays: RecommendArrays, items: np.ndarray, taste: np.ndarray, scores: np.ndarray) -> None:
    """scores (n,) gain each item's vector times taste (WIDTH,) float32."""
    for at in range(len(items)):
        ensure_vector(arrays, items[at])
        scores[at] += dot(taste, 0, arrays.described.vectors, items[at] * WIDTH, WIDTH)


@subkernel
def _take(arrays: RecommendArrays, conditions: Conditions, item: int, out: np.ndarray, count: int) -> int:
    if not _is_allowed(arrays, conditions, item):
        return count
    freshen(arrays.scratch, item)
    arrays.scratch.marks[item].is_barred, out[count] = True, item
    return count + 1


@kernel
def gather(
    arrays: RecommendArrays, conditions: Conditions, chosen: np.ndarray, rows: int, seed: int, out: np.ndarray
) -> tuple[int, int]:
    """Fill `out` with the allowed ones of `chosen`, and the strongest neighbours.

    Random ones of the other `rows` come last. Returns how many come before them, and how many in all.
    """
    scratch, count = arrays.scratch, 0
    for item in chosen:
        count = _take(arrays, conditions, item, out, count)
    touched, strongest = scratch.query[0].touched, 0.0
    for at in range(touched):
        mark = scratch.marks[scratch.touched[at]]
        scratch.strengths[at] = 0 if mark.is_met else mark.quick + mark.middle + mark.slow
        strongest = max(strongest, scratch.strengths[at])
    # Band by band, since an exact order would cost more than it is worth.
    high, low, most = np.inf, strongest * _LOWER**4, count + NEIGHBOURS
    while count < most and high > strongest * 1e-2:
        for at in range(touched):
            if low < scratch.strengths[at] <= high and count < most:
                count = _take(arrays, conditions, scratch.touched[at], out, count)
        high, low = low, low * _LOWER
    undrawn = count
    for draw in range(DRAWN):
        count = _take(arrays, conditions, mixed(seed, draw) % rows, out, count)
    return undrawn, count
