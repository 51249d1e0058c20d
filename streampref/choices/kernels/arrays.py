"""The arrays that the kernels share between refreshes.

A user's filter depends only on their history and on what the last refresh froze, so it can be dropped
and rebuilt at any time with the same result. What the population has learned since then is kept apart,
in `Live`, and added to first order.
"""

from typing import NamedTuple

import numpy as np

from streampref.choices.kernels.cache import FilterCache, Prior
from streampref.choices.kernels.shelf import Shelf
from streampref.core.history import Log
from streampref.core.ids import NOBODY
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, aligned_zeros, broadcast, load, padded, store
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.items.embedding import Embedding, embed_row, place_in_table
from streampref.items.features import Encoder
from streampref.items.store import Sparse
from streampref.items.weights import Columns, weigh_row

LOOKAHEAD = 12
RIVALS = 33
"""An item's share is weighed against this many of the strongest items."""
EVENT_FIELDS = [("a", "i4"), ("b", "i4"), ("weight", "f4"), ("kind", "i1"), ("restart", "?")]
USER_FIELDS = [
    ("span", "i8"),  # comparisons since the taste last changed
    ("surprise", "f4"),  # how much better a coin has predicted the last `run` comparisons
    ("run", "i2"),
    ("changed", "?"),
    ("sharpness_slope", "f4"),  # of the log likelihood of their forecasts, in a factor on the mean gap
    ("sharpness_evidence", "f4"),  # minus its curvature
]
OFFSET = np.dtype([(name, "f8") for name in ("mean", "precision", "frozen_mean", "frozen_precision")])
"""`precision` is what the choices have added to the prior's, so that zeros are an unknown item."""

_CALIBRATED = "sharpness", "lapse", "own_share", "exposure"
CALIBRATION = np.dtype(
    [(name + part, "f8") for part in ("", "_evidence") for name in _CALIBRATED] + [("alarms", "f8")]
)
"""A forecast multiplies each mean difference by `sharpness`, and is never less than `lapse`.

`own_share` is how far a user's own record changes their sharpness, and `exposure` how far what they were
shown changes their taste. `alarms` counts the users lately seen to change their taste.
"""


class Live(NamedTuple):
    offsets: np.ndarray  # (item rows,) OFFSET
    weights: np.ndarray  # (keys, 2, 2), as `Weights.beliefs`; empty if the vectors hold every feature
    moves: np.ndarray  # (clusters, width) float32: how far each mean has moved
    covariances: np.ndarray  # (clusters, padded dims, padded dims) float32
    calibration: np.ndarray  # (1,) CALIBRATION


class ItemArrays(NamedTuple):
    variants: np.ndarray  # the catalogue's
    sparse: Sparse
    embedding: Embedding
    root: np.ndarray  # (dims, width) float32; whitens a vector
    vectors: np.ndarray  # (variants, width) float32, each computed on first use
    columns: Columns
    weights: np.ndarray  # as the last refresh froze them
    appeals: np.ndarray  # (variants, 2) what those make of each, computed with its vector
    computed: np.ndarray  # (variants,) bool


class Market(NamedTuple):
    """The working of `pick_shares`, and the items of the answer at hand as it takes them."""

    vectors: np.ndarray  # (items, width) float32
    item_rows: np.ndarray  # (items,)
    appeals: np.ndarray  # (items, 2)
    xs: np.ndarray  # (items, width) float32: each utility as a linear function of the state
    gains: np.ndarray  # (items, width) float32: covariance times those
    moments: np.ndarray  # (4, items)
    order: np.ndarray  # (items,) by mean utility, the highest first
    ranked: np.ndarray  # (2, items) float32: means and variances in that order
    covariances: np.ndarray  # (RIVALS, items) float32, in that order
    gaps: np.ndarray  # flat float32: (RIVALS, RIVALS, LANES)
    steps: np.ndarray  # flat float32: (3 RIVALS + 1, LANES)


def new_market(width: int) -> Market:
    items = padded(MAX_ALTERNATIVES + 1)
    return Market(
        vectors=aligned_zeros(items, width),
        item_rows=np.zeros(items, np.int64),
        appeals=np.zeros((items, 2)),
        xs=aligned_zeros(items, width),
        gains=aligned_zeros(items, width),
        moments=np.zeros((4, items)),
        order=np.zeros(items, np.int64),
        ranked=aligned_zeros(2, items),
        covariances=aligned_zeros(RIVALS, items),
        gaps=aligned_zeros(RIVALS * RIVALS * LANES),
        steps=aligned_zeros((3 * RIVALS + 1) * LANES),
    )


class ChoiceArrays(NamedTuple):
    log: Log
    items: ItemArrays
    live: Live
    prior: Prior
    cache: FilterCache
    shelf: Shelf
    market: Market
    path: np.ndarray  # see `paths`
    orders: np.ndarray  # (1,) the picks and rankings learned by this process
    user_features: Sparse
    user_encoder: Encoder
    scratch: np.ndarray  # (enough for dims or traits,)
    chain: np.ndarray  # (HISTORY,) a user's events, newest first
    kinds: np.ndarray  # (HISTORY,) theirs, oldest first
    merged: np.ndarray  # (HISTORY,) the events of two users who become one, newest first
    cursors: np.ndarray  # (LOOKAHEAD,) events that are being fetched ahead
    usual_pair: np.ndarray  # (width,) float32: twice the mean of the vectors shown
    shown_scale: float  # one over their spread
    offset_precision: float
    usual_weight: float
    personal: bool


@kernel
def whiten_row(
    items: ItemArrays, sparse: Sparse, row: int, item_row: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """out (width,) float32 is overwritten with the whitened vector of one row of `sparse`."""
    embed_row(items.embedding, sparse, row, item_row, scratch)
    dims, width = items.root.shape
    for k in range(0, width, LANES):
        sums = broadcast(0.0)
        for j in range(dims):
            sums += broadcast(scratch[j]) * load(items.root, j * width + k)
        store(out, k, sums)


@subkernel
def compute_vector(items: ItemArrays, variant: int, scratch: np.ndarray) -> None:
    if not items.computed[variant]:
        item_row = items.variants[variant].item_row
        whiten_row(items, items.sparse, variant, item_row, scratch, items.vectors[variant])
        if len(items.weights):
            appeal = weigh_row(items.columns, items.weights, items.sparse, variant)
            items.appeals[variant, 0], items.appeals[variant, 1] = appeal
        items.computed[variant] = True


@subkernel
def effect_key(items: ItemArrays, item_row: int, unknown: int) -> int:
    """What a filter knows an item's effect by. An item with a column of its own in the vectors needs none."""
    if item_row == NOBODY:
        return unknown
    return 0 if 0 < place_in_table(items.embedding, item_row) <= items.embedding.singled else item_row


@subkernel
def effect_keys(items: ItemArrays, a: int, b: int) -> tuple[int, int]:
    """Those of two variants."""
    return effect_key(items, items.variants[a].item_row, -1), effect_key(
        items, items.variants[b].item_row, -2
    )


@subkernel
def frozen_shift(arrays: ChoiceArrays, a: int, b: int) -> tuple[float, float]:
    """The mean and variance of what offsets and weights add to the gap between two computed variants."""
    items, mean, variance = arrays.items, 0.0, 0.0
    if len(items.weights):
        mean, variance = items.appeals[a, 0] - items.appeals[b, 0], items.appeals[a, 1] + items.appeals[b, 1]
    if items.variants[a].item_row == items.variants[b].item_row:
        return mean, variance
    offsets, prior = arrays.live.offsets, arrays.offset_precision
    one, other = offsets[items.variants[a].item_row], offsets[items.variants[b].item_row]
    variance += 1 / (prior + one.frozen_precision) + 1 / (prior + other.frozen_precision)
    return mean + one.frozen_mean - other.frozen_mean, variance


@subkernel
def offset_shift(arrays: ChoiceArrays, item_a: int, item_b: int) -> tuple[float, float]:
    if item_a == item_b and item_a != NOBODY:
        return 0.0, 0.0
    a, b, prior = arrays.live.offsets[item_a], arrays.live.offsets[item_b], arrays.offset_precision
    return a.mean - b.mean, 1 / (prior + a.precision) + 1 / (prior + b.precision)


@subkernel
def live_appeal(arrays: ChoiceArrays, sparse: Sparse, row: int) -> tuple[float, float]:
    """The mean and variance of what the features' weights make of a row."""
    weights = arrays.live.weights
    return weigh_row(arrays.items.columns, weights, sparse, row) if len(weights) else (0.0, 0.0)


@subkernel
def live_shift(arrays: ChoiceArrays, a: int, b: int) -> tuple[float, float]:
    items = arrays.items
    mean, variance = offset_shift(arrays, items.variants[a].item_row, items.variants[b].item_row)
    one, other = live_appeal(arrays, items.sparse, a), live_appeal(arrays, items.sparse, b)
    return mean + one[0] - other[0], variance + one[1] + other[1]


@subkernel
def shown_shift(
    arrays: ChoiceArrays, item_rows: np.ndarray, appeals: np.ndarray, a: int, b: int
) -> tuple[float, float]:
    """The same for two of the items of a query. item_rows (items,); appeals (items, 2)."""
    mean, variance = offset_shift(arrays, item_rows[a], item_rows[b])
    return mean + appeals[a, 0] - appeals[b, 0], variance + appeals[a, 1] + appeals[b, 1]
