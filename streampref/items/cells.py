"""Kernels that unpack one item's features, lay them over a stored row, and store the result."""

import math
from typing import NamedTuple

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.keytable import enter, look_up
from streampref.items.store import Sparse, next_entry

CELL = np.dtype([("key", "i8"), ("value", "f8"), ("feature", "i8")])
"""See `items.packing`."""
POOL = np.dtype([("used", "i8"), ("pack_at", "i8"), ("wanted", "i8"), ("stamp", "i8")])
"""Entries in use, the most before a packing, those that a kernel stopped for, and the latest stamp."""

_LEAST_BASE = 12
"""A row of fewer entries is copied, which is quicker than finding what differs."""
_LARGEST_DIFFERENCE = 0.25
"""A row that differs from a base in more than this share of it is stored in full, and is the next base."""


class StoreArrays(NamedTuple):
    sparse: Sparse
    owners: np.ndarray  # a key table: each named key's feature, and under `~feature` that feature's stamp
    pool: np.ndarray  # (1,) POOL
    changes: np.ndarray  # (1,) how often a row has been written
    shown: np.ndarray  # (room,) CELL: scratch, as are the others
    merged: np.ndarray
    spare: np.ndarray
    added: np.ndarray


@subkernel
def unpack(words: np.ndarray, cursor: int, out: np.ndarray) -> int:
    """Overwrite `out` with the cells of the item that begins at `cursor`, and return their number."""
    size, count = words[cursor], 0
    for at in range(cursor + 1, cursor + 1 + size):
        if words[at + size]:
            cell = out[count]
            cell.feature, cell.key = words[at], words[at + size]
            cell.value = np.int64(words[at + 2 * size]).view(np.float64)
            count += 1
    return count


@subkernel
def length_of(sparse: Sparse, row: int) -> int:
    span = sparse.spans[row]
    return span.base_stop - span.base_start + span.stop - span.start


@subkernel
def has_room(store: StoreArrays, cells: int, entries: int) -> bool:
    """In the scratch and in the pool. If not, `wanted` says how much to make."""
    pool = store.pool[0]
    pool.wanted = max(cells, entries)
    return cells <= len(store.shown) and (entries == 0 or pool.used + entries <= pool.pack_at)


@subkernel
def are_named(store: StoreArrays, cells: np.ndarray, count: int) -> bool:
    for at in range(count):  # noqa: SIM110
        if not (math.isnan(cells[at].value) or look_up(store.owners, cells[at].key)):
            return False
    return True


@subkernel
def put_cell(cells: np.ndarray, at: int, key: int, value: float, feature: int) -> int:
    cells[at].key, cells[at].value, cells[at].feature = key, value, feature
    return at + 1


@kernel
def sort_cells(cells: np.ndarray, count: int) -> None:
    """By key, as Shell did."""
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for at in range(gap, count):
            key, value, feature, place = cells[at].key, cells[at].value, cells[at].feature, at
            while place >= gap and cells[place - gap].key > key:
                cells[place] = cells[place - gap]
                place -= gap
            put_cell(cells, place, key, value, feature)
        gap //= 3


@subkernel
def _mixed(word: int) -> int:
    """The finalizer of SplitMix64. Unlike `*`, `np.multiply` wraps round without a warning if interpreted."""
    state = np.uint64(word)
    state = np.multiply(state ^ (state >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    state = np.multiply(state ^ (state >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return np.uint64(state ^ (state >> np.uint64(31))).view(np.int64)  # type: ignore[return-value]


@kernel
def hash_cells(cells: np.ndarray, count: int, item_row: int, under: int) -> int:
    """Never 0, and the same for any order. Over another row, a cell with no value counts, since it hides."""
    total = 0
    for at in range(count):
        cell = cells[at]
        if not math.isnan(cell.value):
            total ^= _mixed(cell.key ^ _mixed(np.float64(cell.value).view(np.int64)))
        elif under:
            total ^= _mixed(~cell.key)
    return _mixed(_mixed(total ^ item_row) ^ under) or 1


@subkernel
def stamp_feature(store: StoreArrays, feature: int) -> None:
    if look_up(store.owners, ~feature):
        enter(store.owners, ~feature, store.pool[0].stamp)


@subkernel
def is_stamped(store: StoreArrays, feature: int) -> bool:
    return look_up(store.owners, ~feature) == store.pool[0].stamp


@kernel
def lay_over(store: StoreArrays, row: int, cells: np.ndarray, count: int, out: np.ndarray) -> int:
    """Overwrite `out` with sorted cells and the row's other features, in order, and return their number."""
    store.pool[0].stamp += 1
    for at in range(count):
        stamp_feature(store, cells[at].feature)
    at = size = 0
    key, value, cursor = next_entry(store.sparse, row, 0)
    while cursor or at < count:
        if at < count and not (cursor and key < cells[at].key):
            size, at = put_cell(out, size, cells[at].key, cells[at].value, cells[at].feature), at + 1
        else:
            feature = look_up(store.owners, key)
            if not is_stamped(store, feature):
                size = put_cell(out, size, key, value, feature)
            key, value, cursor = next_entry(store.sparse, row, cursor)
    return size


@kernel
def lacking(store: StoreArrays, row: int, cells: np.ndarray, count: int, out: np.ndarray) -> int:
    """Overwrite `out` with the cells that have values for features that the row lacks. Returns how many."""
    store.pool[0].stamp += 1
    key, _, cursor = next_entry(store.sparse, row, 0)
    while cursor:
        stamp_feature(store, look_up(store.owners, key))
        key, _, cursor = next_entry(store.sparse, row, cursor)
    size = 0
    for at in range(count):
        cell = cells[at]
        if not (math.isnan(cell.value) or is_stamped(store, cell.feature)):
            size = put_cell(out, size, cell.key, cell.value, cell.feature)
    return size


@kernel
def holds(sparse: Sparse, row: int, cells: np.ndarray, count: int) -> bool:
    """Whether a row has just the values of these sorted cells."""
    key, value, cursor = next_entry(sparse, row, 0)
    for at in range(count):
        if not math.isnan(cells[at].value):
            if not (cursor and key == cells[at].key and value == cells[at].value):
                return False
            key, value, cursor = next_entry(sparse, row, cursor)
    return cursor == 0


@subkernel
def write_difference(
    entries: np.ndarray, start: int, stop: int, cells: np.ndarray, count: int, end: int
) -> int:
    """Write from `end` on what turns `entries[start:stop]` into sorted cells, and return the new end."""
    at = 0
    while at < count or start < stop:
        if at < count and math.isnan(cells[at].value):
            at += 1
        elif at == count or (start < stop and entries[start].key < cells[at].key):
            entries[end].key, entries[end].value = entries[start].key, math.nan
            start, end = start + 1, end + 1
        else:
            in_base = start < stop and entries[start].key == cells[at].key
            if not (in_base and entries[start].value == cells[at].value):
                entries[end].key, entries[end].value = cells[at].key, cells[at].value
                end += 1
            start, at = start + in_base, at + 1
    return end


@kernel
def store_cells(store: StoreArrays, row: int, cells: np.ndarray, count: int, like: int) -> None:
    """Give a row sorted cells, as a difference from the base of the row `like` if that is small.

    The pool must have room for `count + length_of(like)` entries.
    """
    (spans, entries), pool = store.sparse, store.pool[0]
    other, used = spans[like], pool.used
    start, stop = (other.base_start, other.base_stop) if other.base_stop else (other.start, other.stop)
    as_difference = min(count, stop - start) >= _LEAST_BASE
    end = write_difference(entries, start, stop, cells, count, used) if as_difference else used
    if not as_difference or end - used > _LARGEST_DIFFERENCE * (stop - start):
        start, stop, end = 0, 0, write_difference(entries, 0, 0, cells, count, used)
    span = spans[row]
    if end > used:
        span.base_start, span.base_stop, span.start, span.stop = start, stop, used, end
    else:
        span.base_start, span.base_stop, span.start, span.stop = 0, 0, start, stop
    pool.used = end
    store.changes[0] += 1


@kernel
def merge_rows(
    store: StoreArrays, words: np.ndarray, cursor: int, rows: np.ndarray, first: int
) -> tuple[int, int]:
    """Lay packed features over rows, from `first` on. Returns where it stopped for room or names."""
    for at in range(first, len(rows)):
        most = words[cursor] + length_of(store.sparse, rows[at])
        if not has_room(store, most, most):
            return at, cursor
        count = unpack(words, cursor, store.shown)
        if not are_named(store, store.shown, count):
            return at, cursor
        sort_cells(store.shown, count)
        store_cells(
            store, rows[at], store.merged, lay_over(store, rows[at], store.shown, count, store.merged), 0
        )
        cursor += 1 + 3 * words[cursor]
    return len(rows), cursor
