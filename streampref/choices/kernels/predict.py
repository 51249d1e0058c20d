"""The kernels that queries call. They write only to caches and scratch."""

import numpy as np

from streampref.choices.kernels.arrays import (
    ChoiceArrays,
    compute_vector,
    effect_key,
    effect_keys,
    live_appeal,
    live_shift,
    shown_shift,
    whiten_row,
)
from streampref.choices.kernels.filter import noise_of, project
from streampref.choices.kernels.forecast import chance_of, forecast
from streampref.choices.kernels.likelihoods import WIN
from streampref.choices.kernels.replay import load_filter
from streampref.core.ids import NOBODY
from streampref.core.jit import inlined_kernel, kernel, subkernel
from streampref.core.jit.vectors import dot
from streampref.items.store import Sparse


@subkernel
def _predict(
    arrays: ChoiceArrays,
    user: int,
    vectors: np.ndarray,
    rows: tuple[int, int],
    keys: tuple[int, int],
    shift: tuple[float, float],
) -> float:
    """The probability that the first of two rows of the whitened `vectors` wins, given no tie."""
    slot = load_filter(arrays, user if arrays.personal else NOBODY)
    project(arrays.prior, arrays.cache, slot, vectors, rows[0], rows[1], keys[0], keys[1], WIN)
    wins, losses, _ = forecast(arrays, slot, shift[0], shift[1] + noise_of(WIN))
    return chance_of(arrays.live, wins, losses)


@kernel
def predict_shown(
    arrays: ChoiceArrays, user: int, vectors: np.ndarray, item_rows: np.ndarray, appeals: np.ndarray
) -> float:
    """For the two items of a `Whitened`."""
    keys = effect_key(arrays.items, item_rows[0], -1), effect_key(arrays.items, item_rows[1], -2)
    return _predict(arrays, user, vectors, (0, 1), keys, shown_shift(arrays, item_rows, appeals, 0, 1))


@subkernel
def predict_variants(arrays: ChoiceArrays, user: int, a: int, b: int) -> float:
    items = arrays.items
    compute_vector(items, a, arrays.scratch)
    compute_vector(items, b, arrays.scratch)
    return _predict(arrays, user, items.vectors, (a, b), effect_keys(items, a, b), live_shift(arrays, a, b))


@inlined_kernel
def predict_pair(arrays: ChoiceArrays, user: int, item_a: int, item_b: int) -> float:
    variants = arrays.items.variants
    return predict_variants(arrays, user, variants[item_a].current, variants[item_b].current)


@kernel
def predict_pairs(
    arrays: ChoiceArrays, users: np.ndarray, a: np.ndarray, b: np.ndarray, out: np.ndarray
) -> None:
    for i in range(len(users)):
        out[i] = predict_pair(arrays, users[i], a[i], b[i])


@kernel
def score_variants(arrays: ChoiceArrays, variants: np.ndarray, taste: np.ndarray, out: np.ndarray) -> None:
    """taste (width,) float32; out (variants,) gets each vector times the taste, plus its appeal."""
    for i in range(len(variants)):
        compute_vector(arrays.items, variants[i], arrays.scratch)
        out[i] = dot(arrays.items.vectors, variants[i] * len(taste), taste, 0, len(taste))
        out[i] += live_appeal(arrays, arrays.items.sparse, variants[i])[0]


@kernel
def whiten_rows(
    arrays: ChoiceArrays, sparse: Sparse, item_rows: np.ndarray, out: np.ndarray, appeals: np.ndarray
) -> None:
    """out (rows of sparse, width) float32 and appeals (rows, 2) are overwritten."""
    for row in range(len(item_rows)):
        whiten_row(arrays.items, sparse, row, item_rows[row], arrays.scratch, out[row])
        appeals[row, 0], appeals[row, 1] = live_appeal(arrays, sparse, row)
