"""The kernel that merges packed features into items. It stops, and takes `rows`, as `admit_items` does."""

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.keytable import enter
from streampref.items.catalogue_kernels import (
    DONE,
    DUE,
    STALLED,
    UNTRACED,
    CatalogueArrays,
    Vacant,
    find_variant,
    has_rows,
    is_traced,
    row_under,
    take_item_row,
    take_row,
    vacant_row,
    variant_key,
)
from streampref.items.cells import (
    StoreArrays,
    are_named,
    has_room,
    holds,
    lacking,
    lay_over,
    length_of,
    sort_cells,
    store_cells,
    unpack,
)
from streampref.items.store import Sparse
from streampref.items.traces import see


@subkernel
def _next_variant(arrays: CatalogueArrays, item_row: int, after: int, end: int) -> int:
    """The item's next row, or 0."""
    if not arrays.variants[item_row].varied:
        return 0 if after else item_row
    for row in range(after + 1, end):
        if arrays.variants[row].item_row == item_row:
            return row
    return 0


@subkernel
def _share_or_store(store: StoreArrays, row: int, count: int, like: int, shared: Sparse, at: int) -> None:
    """Give a row the cells of `merged`, by the entries that another store has for them if it can."""
    if shared.spans[at].stop and holds(shared, at, store.merged, count):
        store.sparse.spans[row] = shared.spans[at]
        store.changes[0] += 1
    else:
        store_cells(store, row, store.merged, count, like)
        shared.spans[at] = store.sparse.spans[row]


@kernel
def update_items(
    arrays: CatalogueArrays,
    words: np.ndarray,
    cursor: int,
    rows: np.ndarray,
    at: int,
    fresh: np.ndarray,
    freed: np.ndarray,
    end: int,
    now: int,
    available: np.ndarray,
    spans: np.ndarray,
) -> tuple[int, int, int, int]:
    """Merge features into items, and overwrite `rows[at:]` with their item rows. Returns as `admit_items`.

    New features describe an item's past events too, while a changed value starts a new variant.
    `available` (items,) is 1, 0, or -1 for as it was. `spans` (items,) passes entries from store to store.
    """
    store, variants, vacant = arrays.store, arrays.variants, Vacant(freed, end)
    shown, status, shared = store.shown, DONE, Sparse(spans, store.sparse.entries)
    arrays.counts[0] = arrays.counts[1] = 0
    while at < len(rows) and status == DONE:
        is_fresh = rows[at] < 0 and fresh[~rows[at]] <= 0
        item_row = rows[at] if rows[at] >= 0 else max(fresh[~rows[at]], 0)
        before, known = variants[item_row].current, row_under(arrays, item_row)
        # An item that is not described may have borrowed features, which now become its own.
        lent = 0 if known or not words[cursor] else item_row
        size = words[cursor] + length_of(store.sparse, lent)
        most = size + length_of(store.sparse, before)
        if not (has_rows(arrays, vacant) and has_room(store, most, 0)):
            return at, cursor, arrays.counts[0], STALLED
        count = unpack(words, cursor, store.spare)
        sort_cells(store.spare, count)
        count = lay_over(store, lent, store.spare, count, shown) if count else 0
        entries, filled, highest = 3 * most, 0, max(end, vacant_row(vacant, arrays.counts[0]))
        adds = lacking(store, known, shown, count, store.spare) > 0
        row = _next_variant(arrays, item_row, 0, highest) if adds else 0
        while row:
            length = size + length_of(store.sparse, row)
            most, entries, filled = max(most, length), entries + 3 * length, filled + 1
            row = _next_variant(arrays, item_row, row, highest)
        ready = has_room(store, most, entries) and arrays.counts[1] + filled < len(arrays.rewritten)
        if not (ready and are_named(store, shown, count)):
            return at, cursor, arrays.counts[0], STALLED
        if not is_traced(arrays, count, now):
            return at, cursor, arrays.counts[0], UNTRACED

        if is_fresh:
            item_row = take_item_row(arrays, vacant, fresh, ~rows[at], now)
        record = variants[item_row]
        record.last_seen = now
        if available[at] >= 0:
            record.withdrawn = not available[at]
        if count:
            record.described = True
            if lent:
                store.sparse.spans[lent] = store.sparse.spans[0]
            if adds:
                _fill_in(arrays, item_row, known, count, highest, shared, at)
            if known or record.current != item_row:
                _vary(arrays, vacant, item_row, count, now, shared, at)
            if see(arrays.traces, shown, count, store.sparse, before, item_row, now):
                status = DUE
        rows[at], at, cursor = item_row, at + 1, cursor + 1 + 3 * words[cursor]
    return at, cursor, arrays.counts[0], status


@subkernel
def _fill_in(
    arrays: CatalogueArrays, item_row: int, known: int, count: int, end: int, shared: Sparse, at: int
) -> None:
    """Give each of an item's variants the cells of `shown` that both it and the row `known` lack."""
    store, like = arrays.store, 0
    added = lacking(store, known, store.shown, count, store.added)
    row = _next_variant(arrays, item_row, 0, end)
    while row:
        size = lacking(store, row, store.added, added, store.spare)
        _share_or_store(store, row, lay_over(store, row, store.spare, size, store.merged), like, shared, at)
        # The key would no longer say what the variant holds.
        arrays.keys[row], arrays.rewritten[arrays.counts[1]] = 0, row
        arrays.counts[1] += 1
        like, row = row, _next_variant(arrays, item_row, row, end)


@subkernel
def _vary(
    arrays: CatalogueArrays, vacant: Vacant, item_row: int, count: int, now: int, shared: Sparse, at: int
) -> None:
    """Have the item stand for its present features with those of `shown`."""
    store, record = arrays.store, arrays.variants[item_row]
    size = lay_over(store, record.current, store.shown, count, store.merged)
    if not holds(store.sparse, record.current, store.merged, size):
        key = variant_key(arrays, store.merged, size, item_row, 0)
        row = find_variant(arrays, key)
        if not row:
            row = take_row(arrays, vacant, item_row, now)
            _share_or_store(store, row, size, record.current, shared, at)
            record.varied, arrays.keys[row] = True, key
            enter(arrays.by_key, key, row)
        record.current = row
