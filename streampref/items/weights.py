"""A weight for every feature, for when there are more than a short vector can hold.

Each key has two columns: its standardised value and its presence. A column's weight is a scalar Gaussian.
"""

from typing import Annotated, NamedTuple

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
    entries = entries[np.argsort(entries["key"], kind="stable")]
    keys, starts, counts = np.unique(entries["key"], return_index=True, return_counts=True)
    varies = np.maximum.reduceat(entries["value"], starts) > np.minimum.reduceat(entries["value"], starts)
    shared = counts > 1
    keys, starts, counts, varies = keys[shared], starts[shared], counts[shared], varies[shared]
    scaling, shares = np.zeros((len(keys), 4)), counts / len(sample.spans)
    if varies.any():
        depth = np.arange(min(max(_MOST_VALUES // varies.sum(), 2), _MOST_DEPTH))[:, None]
        values = entries["value"][starts[varies] + np.minimum(depth, counts[varies] - 1)]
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
    if low < high and keys[low] >= key:
        return low
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if keys[middle] < key else (low, middle)
    return low


@kernel
def weigh_row(columns: Columns, weights: np.ndarray, sparse: Sparse, row: int) -> tuple[float, float]:
    """The mean and variance of a row's weighted sum. weights (keys, 2 columns, 2): mean and variance."""
    mean, variance, last = 0.0, 0.0, -1
    key, value, cursor = next_entry(sparse, row, 0)
    while cursor:
        k = _find(columns.keys, key, last)
        if k < len(columns.keys) and columns.keys[k] == key:
            z, last = standardised(columns.scaling, k, value), k
            mean += z * weights[k, VALUE, MEAN] + weights[k, PRESENCE, MEAN]
            # A key that the other side has too cancels.
            variance += z * z * weights[k, VALUE, VARIANCE]
            variance += (1 - columns.shares[k]) * weights[k, PRESENCE, VARIANCE]
        key, value, cursor = next_entry(sparse, row, cursor)
    return mean, variance


@kernel
def teach_weights(
    columns: Columns, weights: np.ndarray, sparse: Sparse, row: int, pull: float, information: float
) -> None:
    """The log likelihood has the slope `pull` and the curvature `-information` in the row's weighted sum."""
    last = -1
    key, value, cursor = next_entry(sparse, row, 0)
    while cursor:
        k = _find(columns.keys, key, last)
        if k < len(columns.keys) and columns.keys[k] == key:
            z, last = standardised(columns.scaling, k, value), k
            for column, x, square in ((VALUE, z, z * z), (PRESENCE, 1.0, 1 - columns.shares[k])):
                variance = weights[k, column, VARIANCE]
                weights[k, column, MEAN] += variance * x * pull
                weights[k, column, VARIANCE] = variance / (1 + information * square * variance)
        key, value, cursor = next_entry(sparse, row, cursor)


class Design:
    """The matrix (rows, 2 keys) of some rows' columns, with each base that they share held once."""

    def __init__(self, bases: csr_array, base_of: np.ndarray, own: csr_array) -> None:
        count = len(base_of)
        self._spread = csr_array((np.ones(count), (np.arange(count), base_of)), (count, bases.shape[0]))
        own_rows, own_columns = own.tocoo().coords
        under = bases[base_of[own_rows], own_columns] if bases.nnz and own.nnz else 0.0
        squares = csr_array((own.data**2 - under**2, own.indices, own.indptr), own.shape)
        self._parts = bases, csr_array((own.data - under, own.indices, own.indptr), own.shape)
        self._squares = bases.power(2), squares
        self.size = bases.nnz + own.nnz

    def times(self, weights: np.ndarray, squared: bool = False) -> np.ndarray:
        bases, own = self._squares if squared else self._parts
        return self._spread @ (bases @ weights) + own @ weights

    def transposed_times(self, values: np.ndarray, squared: bool = False) -> np.ndarray:
        bases, own = self._squares if squared else self._parts
        return bases.T @ (self._spread.T @ values) + own.T @ values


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
