"""A weight for every feature, for when there are more than a short vector can hold.

Each key has two columns: its standardised value and its presence. A column's weight is a scalar Gaussian.
"""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from streampref.core.codec import Float64, Int64
from streampref.core.jit import kernel, subkernel
from streampref.core.refresher import Work
from streampref.items.features import Owners, presence_scale, scaling_of, share_of_lists, standardised
from streampref.items.store import Sparse, in_full, lengths_of, next_entry

VALUE, PRESENCE = MEAN, VARIANCE = range(2)
_MOST_VALUES, _MOST_DEPTH = 1 << 20, 256
"""Scalings are fitted to this many values in all, and at most this many of each key."""
_OWN_GROUP = 16
"""A feature with this many keys has a prior variance of its own."""
_PART, _ENTRY_COST = 400_000, 0.03
"""The values in one part of a design's making, and the nominal cost of each."""


class Columns(NamedTuple):
    keys: Annotated[Int64, "keys"]  # ascending
    scaling: Annotated[Float64, "keys, 4"]  # as an `Encoder`'s
    shares: Annotated[Float64, "keys"]  # of the rows that have the key
    scales: Annotated[Float64, "keys, 2"]  # prior variances that give a row's weighted sum a variance of one
    groups: Annotated[Int64, "keys"]  # keys of one group have their prior variance learned together


def no_columns() -> Columns:
    keys = np.zeros(0, np.int64)
    return Columns(keys, np.zeros((0, 4)), np.zeros(0), np.zeros((0, 2)), keys)


def fit_columns(sample: Sparse, owners: Owners) -> Columns:
    """For the keys that two or more of these rows have."""
    entries = in_full(sample).entries
    order = np.argsort(entries["key"], kind="stable")
    keys, listed = entries["key"][order], entries["value"][order]
    starts = np.flatnonzero(np.append(len(keys) > 0, keys[1:] != keys[:-1]))
    keys, counts = keys[starts], np.diff(starts, append=len(keys))
    varies = np.maximum.reduceat(listed, starts) > np.minimum.reduceat(listed, starts)
    shared = counts > 1
    keys, starts, counts, varies = keys[shared], starts[shared], counts[shared], varies[shared]
    scaling, shares = np.zeros((len(keys), 4)), counts / len(sample.spans)
    if varies.any():
        depth = np.arange(min(max(_MOST_VALUES // varies.sum(), 2), _MOST_DEPTH))[:, None]
        values = listed[starts[varies] + np.minimum(depth, counts[varies] - 1)]
        scaling[varies] = scaling_of(np.where(depth < counts[varies], values, np.nan))
    scales = np.column_stack([scaling[:, 3] > 0, presence_scale(shares) ** 2 * (shares < 1)])
    variances = scales[:, VALUE] * shares + scales[:, PRESENCE] * shares * (1 - shares)
    kept = share_of_lists(owners, keys, variances)
    scales *= kept[:, None] / max(kept @ variances, 1e-9)
    _, feature, sizes = np.unique(owners.of(keys), return_inverse=True, return_counts=True)
    groups = (np.cumsum(sizes >= _OWN_GROUP) * (sizes >= _OWN_GROUP))[feature]
    return Columns(keys, scaling, shares, scales, groups)


@subkernel
def _find(keys: np.ndarray, key: int, after: int) -> int:
    """The first place past `after` whose key is not less. The very next is tried first."""
    low, high = after + 1, len(keys)
    if low < high and keys[np.uint64(low)] >= key:
        return low
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@subkernel
def _next_column(columns: Columns, sparse: Sparse, row: int, cursor: int, k: int) -> tuple[int, float, int]:
    """As `next_entry`, but the row's next key past `k` that has columns: its place and standardised value."""
    span = sparse.spans[row]
    at, following = np.uint64(span.start + cursor), np.uint64(k + 1)
    # The usual case in a long embedding: the next key is the next column's. With no base, a cursor counts
    # the row's own entries.
    if span.base_stop == 0 and span.start + cursor < span.stop and k + 1 < len(columns.keys):
        entry = sparse.entries[at]
        if entry.key == columns.keys[following] and not math.isnan(entry.value):
            return k + 1, standardised(columns.scaling, following, entry.value), cursor + 1
    while True:
        key, value, cursor = next_entry(sparse, row, cursor)
        place = _find(columns.keys, key, k)
        if not cursor:
            return 0, 0.0, 0
        if place < len(columns.keys) and columns.keys[np.uint64(place)] == key:
            return place, standardised(columns.scaling, np.uint64(place), value), cursor


@kernel
def weigh_row(columns: Columns, weights: np.ndarray, sparse: Sparse, row: int) -> tuple[float, float]:
    """The mean and variance of a row's weighted sum. weights (keys, 2 columns, 2): mean and variance."""
    mean = variance = 0.0
    place, z, cursor = _next_column(columns, sparse, row, 0, -1)
    while cursor:
        k = np.uint64(place)  # which spares numba's test for a negative index
        mean += z * weights[k, VALUE, MEAN] + weights[k, PRESENCE, MEAN]
        # A key that the other side has too cancels.
        variance += z * z * weights[k, VALUE, VARIANCE]
        variance += (1 - columns.shares[k]) * weights[k, PRESENCE, VARIANCE]
        place, z, cursor = _next_column(columns, sparse, row, cursor, place)
    return mean, variance


@subkernel
def _teach_weight(
    weights: np.ndarray, k: int, column: int, pull: float, x: float, information: float
) -> None:
    variance = weights[k, column, VARIANCE]
    if variance != 0:
        weights[k, column, MEAN] += variance * x * pull
        weights[k, column, VARIANCE] = variance / (1 + information * variance)


@kernel
def teach_weights(
    columns: Columns, weights: np.ndarray, sparse: Sparse, row: int, pull: float, information: float
) -> None:
    """The log likelihood has the slope `pull` and the curvature `-information` in the row's weighted sum."""
    place, z, cursor = _next_column(columns, sparse, row, 0, -1)
    while cursor:
        k = np.uint64(place)
        _teach_weight(weights, k, VALUE, pull, z, information * (z * z))
        _teach_weight(weights, k, PRESENCE, pull, 1.0, information * (1 - columns.shares[k]))
        place, z, cursor = _next_column(columns, sparse, row, cursor, place)


class Design:
    """The matrix (rows, 2 keys) of some rows' columns, with each base that they share held once."""

    def __init__(self, bases: csr_array, base_of: np.ndarray, own: csr_array) -> None:
        self._bases, self._own, self._under, self.size = bases, own, np.zeros(1), bases.nnz + own.nnz
        count = len(base_of)
        self._spread = csr_array((np.ones(count), (np.arange(count), base_of)), (count, bases.shape[0]))
        if bases.nnz and own.nnz:
            own_rows, own_columns = own.tocoo().coords
            self._under = bases[base_of[own_rows], own_columns]
        self._factors: dict[tuple[int, bool], list[Any]] = {}

    def times(self, weights: np.ndarray, squared: bool = False) -> np.ndarray:
        spread, bases, own = self._factored(1 + squared, transposed=False)
        return spread @ (bases @ weights) + own @ weights

    def transposed_times(self, values: np.ndarray, squared: bool = False) -> np.ndarray:
        spread, bases, own = self._factored(1 + squared, transposed=True)
        return bases @ (spread @ values) + own @ values

    def _factored(self, power: int, transposed: bool) -> list[Any]:
        """A power of each entry, as `spread @ bases + own`. Even a transpose is too slow to make twice."""
        if (power, transposed) not in self._factors:
            if transposed:
                factors = [factor.T for factor in self._factored(power, transposed=False)]
            else:
                own = self._own
                own = csr_array((own.data**power - self._under**power, own.indices, own.indptr), own.shape)
                factors = [self._spread, self._bases.power(2) if power == 2 else self._bases, own]
            self._factors[power, transposed] = factors
        return self._factors[power, transposed]


def design_of(columns: Columns, sparse: Sparse) -> Work[Design]:
    own, bases = sparse.spans.copy(), np.zeros_like(sparse.spans)
    bases["start"], bases["stop"] = own["base_start"], own["base_stop"]
    own["base_start"] = own["base_stop"] = 0
    _, first, base_of = np.unique(bases["stop"], return_index=True, return_inverse=True)
    base_matrix = yield from _matrix(columns, Sparse(bases[first], sparse.entries))
    return Design(base_matrix, base_of, (yield from _matrix(columns, Sparse(own, sparse.entries))))


def _matrix(columns: Columns, sparse: Sparse) -> Work[csr_array]:
    """Of rows with no base. A key that a row removes has explicit zeros."""
    ends, parts = np.cumsum(2 * lengths_of(sparse.spans)), []
    for spans in np.split(sparse.spans, np.flatnonzero(np.diff(ends // _PART)) + 1):
        most = 2 * int(lengths_of(spans).sum())
        data, places, starts = np.empty(most), np.empty(most, np.int32), np.zeros(len(spans) + 1, np.int32)
        _write_rows(columns, Sparse(spans, sparse.entries), data, places, starts)
        shape = len(spans), 2 * len(columns.keys)
        parts.append(csr_array((data[: starts[-1]], places[: starts[-1]], starts), shape))
        yield _ENTRY_COST * most
    return vstack(parts, "csr")


@kernel
def _write_rows(
    columns: Columns, sparse: Sparse, data: np.ndarray, places: np.ndarray, starts: np.ndarray
) -> None:
    """data, places (2 entries,) and starts (rows + 1,) are overwritten with a CSR matrix."""
    used = 0
    for row in range(len(sparse.spans)):
        last = -1
        for at in range(sparse.spans[row].start, sparse.spans[row].stop):
            entry = sparse.entries[at]
            k = _find(columns.keys, entry.key, last)
            if k < len(columns.keys) and columns.keys[k] == entry.key:
                last, kept = k, entry.value == entry.value
                z = standardised(columns.scaling, k, entry.value) if kept else 0.0
                for column, x in ((VALUE, z), (PRESENCE, 1.0 * kept)):
                    if columns.scales[k, column] > 0:
                        data[used], places[used] = x, 2 * k + column
                        used += 1
        starts[row + 1] = used
