"""Kernels that find and add the catalogue's rows for packed items.

Each stops before an item for which Python must first make room or name a key, and after one that has given
the watch something to judge. Their `rows` (items,) hold each item's row, 0 for one that has none, and `~k`
for the `k`-th new id, whose row they put in `fresh[k]`. That begins as `NAMED`, or as 0 for no user's item.
"""

from typing import NamedTuple

import numpy as np

from streampref.core.jit import kernel, subkernel
from streampref.core.keytable import enter, fits, look_up
from streampref.items.cells import (
    StoreArrays,
    are_named,
    has_room,
    hash_cells,
    lay_over,
    length_of,
    put_cell,
    sort_cells,
    store_cells,
    unpack,
    write_difference,
)
from streampref.items.store import next_entry
from streampref.items.traces import TraceArrays, can_see, see, wants_repeats

NAMED = -1
MOST_ROWS = 3
"""That one item can take: its own, the variant shown, and that variant without its controls."""
DONE, STALLED, UNTRACED, DUE = range(4)


class CatalogueArrays(NamedTuple):
    store: StoreArrays
    traces: TraceArrays
    variants: np.ndarray
    keys: np.ndarray  # (rows,) the hash by which a variant is found, or 0
    by_key: np.ndarray  # a key table of rows, of which some have lost that key since
    controls: np.ndarray  # their features
    rewritten: np.ndarray  # (rows,) scratch: the rows whose features one call has filled in
    counts: np.ndarray  # (4,) scratch: the rows that one call has taken, and filled in; see `is_traced`


class Vacant(NamedTuple):
    """The rows to take, in order: those that were freed, then from `end` on."""

    freed: np.ndarray
    end: int


@subkernel
def vacant_row(vacant: Vacant, ahead: int) -> int:
    return vacant.freed[ahead] if ahead < len(vacant.freed) else vacant.end + ahead - len(vacant.freed)


@subkernel
def take_row(arrays: CatalogueArrays, vacant: Vacant, item_row: int, now: int) -> int:
    row = vacant_row(vacant, arrays.counts[0])
    record = arrays.variants[row]
    record.born, record.last_seen, record.item_row, record.current = now, now, item_row or row, row
    arrays.counts[0] += 1
    return row


@subkernel
def take_item_row(arrays: CatalogueArrays, vacant: Vacant, fresh: np.ndarray, place: int, now: int) -> int:
    row = take_row(arrays, vacant, 0, now)
    arrays.variants[row].named, fresh[place] = fresh[place] == NAMED, row
    return row


@subkernel
def has_rows(arrays: CatalogueArrays, vacant: Vacant) -> bool:
    last = vacant_row(vacant, arrays.counts[0] + MOST_ROWS - 1)
    return last < len(arrays.variants) and fits(arrays.by_key, MOST_ROWS)


@subkernel
def is_traced(arrays: CatalogueArrays, count: int, now: int) -> bool:
    """If not, the traces must be prepared for that many cells of `shown`, at that time."""
    arrays.counts[2], arrays.counts[3] = count, now
    return can_see(arrays.traces, arrays.store.shown, count)


@subkernel
def row_under(arrays: CatalogueArrays, item_row: int) -> int:
    """The variant that what is shown lies over, or 0 if what is shown is all there is."""
    return arrays.variants[item_row].current if arrays.variants[item_row].described else 0


@subkernel
def variant_key(arrays: CatalogueArrays, cells: np.ndarray, count: int, item_row: int, under: int) -> int:
    return hash_cells(cells, count, item_row, arrays.keys[under] or under)


@subkernel
def find_variant(arrays: CatalogueArrays, key: int) -> int:
    row = look_up(arrays.by_key, key)
    return row if arrays.keys[row] == key else 0


@subkernel
def _add_variant(
    arrays: CatalogueArrays, vacant: Vacant, key: int, item_row: int, cells: np.ndarray, count: int, now: int
) -> int:
    row = take_row(arrays, vacant, item_row, now)
    store_cells(arrays.store, row, cells, count, arrays.variants[item_row].current)
    arrays.variants[item_row].varied, arrays.keys[row] = item_row != 0, key
    enter(arrays.by_key, key, row)
    return row


@subkernel
def _without_controls(arrays: CatalogueArrays, count: int) -> int:
    """From `shown` into `spare`."""
    size = 0
    for at in range(count):
        cell, lasts = arrays.store.shown[at], True
        for control in arrays.controls:
            lasts = lasts and cell.feature != control
        if lasts:
            size = put_cell(arrays.store.spare, size, cell.key, cell.value, cell.feature)
    return size


@kernel
def admit_items(
    arrays: CatalogueArrays,
    words: np.ndarray,
    cursor: int,
    rows: np.ndarray,
    at: int,
    fresh: np.ndarray,
    freed: np.ndarray,
    end: int,
    start: int,
    delays: np.ndarray,
) -> tuple[int, int, int, int]:
    """Overwrite `rows[at:]` with the variants of items that are shown after the times `start + delays`.

    `delays` is (items,) or empty. Returns the next item, its cursor, the rows taken, and why it stopped.
    """
    store, variants, vacant = arrays.store, arrays.variants, Vacant(freed, end)
    shown, status, arrays.counts[0] = store.shown, DONE, 0
    while at < len(rows) and status == DONE:
        now, item_row = start + (delays[at] if len(delays) else 0), rows[at]
        is_fresh = item_row < 0 and fresh[~item_row] <= 0
        item_row = item_row if item_row >= 0 else max(fresh[~item_row], 0)
        before, under = variants[item_row].current, row_under(arrays, item_row)
        most = words[cursor] + length_of(store.sparse, before)
        if not (has_rows(arrays, vacant) and has_room(store, most, 4 * most)):
            return at, cursor, arrays.counts[0], STALLED
        count = unpack(words, cursor, shown)
        # The catalogue knows nothing better of an item that is not described than how it was last shown.
        follows = not under and (fresh[~rows[at]] == NAMED if is_fresh else variants[item_row].named)
        lasting = _without_controls(arrays, count) if follows and len(arrays.controls) else count
        owner = vacant_row(vacant, arrays.counts[0]) if is_fresh else item_row
        key = variant_key(arrays, shown, count, owner, under)
        lasting_key = variant_key(arrays, store.spare, lasting, owner, 0) if lasting < count else key
        variant = find_variant(arrays, key)
        is_new = count > 0 and not (variant and find_variant(arrays, lasting_key))
        if is_new and not are_named(store, shown, count):
            return at, cursor, arrays.counts[0], STALLED
        watched = count > 0 and (is_new or wants_repeats(arrays.traces, now))
        watched = watched and not (variant and variant == before)
        if watched and not is_traced(arrays, count, now):
            return at, cursor, arrays.counts[0], UNTRACED

        if is_fresh:
            item_row = take_item_row(arrays, vacant, fresh, ~rows[at], now)
        if is_new:
            sort_cells(shown, count)
        if not count:
            variant = variants[item_row].current
        elif not variant:
            size = lay_over(store, under, shown, count, store.merged)
            variant = _add_variant(arrays, vacant, key, item_row, store.merged, size, now)
        if count and follows:
            latest = find_variant(arrays, lasting_key)
            if not latest:
                sort_cells(store.spare, lasting)
                latest = _add_variant(arrays, vacant, lasting_key, item_row, store.spare, lasting, now)
            variants[item_row].current = latest
        replaced = before if is_new and follows else 0
        if watched and see(arrays.traces, shown, count, store.sparse, replaced, item_row, now):
            status = DUE
        rows[at], at, cursor = variant, at + 1, cursor + 1 + 3 * words[cursor]
    return at, cursor, arrays.counts[0], status


@kernel
def find_items(
    arrays: CatalogueArrays, words: np.ndarray, rows: np.ndarray, spans: np.ndarray, entries: np.ndarray
) -> int:
    """Overwrite `rows` (2 items,) with item rows, then variants, or 0 for what has not been seen.

    It comes with the item rows first, where -1 is an unknown id. Unless `spans` is empty, it and `entries`
    get the items in full. Returns 0, or else how many cells and entries there must be room for.
    """
    store, cursor, most, items = arrays.store, 0, 0, len(rows) // 2
    for item_row in rows[:items]:
        most += words[cursor] + length_of(store.sparse, arrays.variants[max(item_row, 0)].current)
        cursor += 1 + 3 * words[cursor]
    if most > len(store.shown) or (len(spans) and most > len(entries)):
        return most
    cursor = used = 0
    for at in range(items):
        item_row, count = max(rows[at], 0), unpack(words, cursor, store.shown)
        variant = under = row_under(arrays, item_row) if count else arrays.variants[item_row].current
        if count and rows[at] >= 0:
            variant = find_variant(arrays, variant_key(arrays, store.shown, count, item_row, under))
        rows[at], rows[items + at], cursor = item_row or variant, variant, cursor + 1 + 3 * words[cursor]
        if len(spans):
            sort_cells(store.shown, count)
            size = lay_over(store, under, store.shown, count, store.merged)
            span, start, used = spans[at], used, write_difference(entries, 0, 0, store.merged, size, used)
            span.start, span.stop = (start, used) if used > start else (0, 0)
    return 0


@kernel
def rekey(arrays: CatalogueArrays, rows: np.ndarray) -> None:
    """Have these variants found by their features, unless another is. The arrays must have room."""
    cells = arrays.store.shown
    for row in rows:
        count, item_row = 0, arrays.variants[row].item_row
        key, value, cursor = next_entry(arrays.store.sparse, row, 0)
        while cursor:
            count = put_cell(cells, count, key, value, 0)
            key, value, cursor = next_entry(arrays.store.sparse, row, cursor)
        key = variant_key(arrays, cells, count, 0 if item_row == row else item_row, 0)
        if count and not find_variant(arrays, key):
            arrays.keys[row] = key
            enter(arrays.by_key, key, row)
