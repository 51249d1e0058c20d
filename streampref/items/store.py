"""The features of items or users, as sparse rows that kernels can read."""

import math
from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import require, require_within
from streampref.core.jit import kernel, subkernel
from streampref.items.names import ENTRY

SPAN = np.dtype([("base_start", "i8"), ("base_stop", "i8"), ("start", "i8"), ("stop", "i8")])
_HALF = 32


class Sparse(NamedTuple):
    """A row is `entries[start:stop]`, its own, laid over `entries[base_start:base_stop]`, which rows share.

    Both are in order of key. An own entry overrides the base's, and one whose value is NaN removes the key.
    A row has features just if it has own entries, and an empty span is (0, 0). Kernels read a row by
    `next_entry`, and NumPy by `in_full`.
    """

    spans: Annotated[np.ndarray, SPAN]
    entries: Annotated[np.ndarray, ENTRY]

    def of(self, rows: np.ndarray) -> "Sparse":
        """Some rows, over the same entries."""
        return Sparse(self.spans[rows], self.entries)

    def validate(self) -> None:
        bounds = bounds_of(self.spans)
        require_within("features", bounds, len(self.entries))
        require("features", bool((bounds[:, 0] <= bounds[:, 1]).all()))


@subkernel
def next_entry(sparse: Sparse, row: int, cursor: int) -> tuple[int, float, int]:
    """A row's next key, its value, and the cursor to go on from, which is 0 at the start and past the end.

    key, value, cursor = next_entry(sparse, row, 0)
    while cursor:
        ...
        key, value, cursor = next_entry(sparse, row, cursor)
    """
    span, entries = sparse.spans[row], sparse.entries
    base, own = span.base_start + (cursor >> _HALF), span.start + (cursor & ((1 << _HALF) - 1))
    while base < span.base_stop or own < span.stop:
        if own == span.stop or (base < span.base_stop and entries[base].key < entries[own].key):
            entry = entries[base]
            base += 1
        else:
            entry = entries[own]
            own += 1
            if base < span.base_stop and entries[base].key == entry.key:
                base += 1
        if not math.isnan(entry.value):
            return entry.key, entry.value, (base - span.base_start) << _HALF | (own - span.start)
    return 0, 0.0, 0


def in_full(sparse: Sparse, keys: np.ndarray | None = None) -> Sparse:
    """A copy whose rows have no base, and lie end to end. With `keys`, it holds only those."""
    wanted = np.zeros(0, np.int64) if keys is None else np.sort(np.asarray(keys, np.int64))
    lengths = lengths_of(sparse.spans)
    most = (lengths if keys is None else lengths.clip(max=len(wanted))).sum()
    full = Sparse(np.zeros(len(sparse.spans), SPAN), np.empty(most, ENTRY))
    used = _write_in_full(sparse, wanted, full) if most else 0
    return Sparse(full.spans, full.entries[:used])


@kernel
def _write_in_full(sparse: Sparse, keys: np.ndarray, out: Sparse) -> int:
    """keys: ascending, or empty for all. Overwrites `out`, and returns how many entries it has used."""
    used = 0
    for row in range(len(sparse.spans)):
        start, column = used, 0
        key, value, cursor = next_entry(sparse, row, 0)
        while cursor:
            while column < len(keys) - 1 and keys[column] < key:
                column += 1
            if len(keys) == 0 or keys[column] == key:
                out.entries[used].key, out.entries[used].value = key, value
                used += 1
            key, value, cursor = next_entry(sparse, row, cursor)
        if used > start:
            out.spans[row].start, out.spans[row].stop = start, used
    return used


def lengths_of(spans: np.ndarray) -> np.ndarray:
    """How many entries are read for each row: at least as many as it has, and 0 if it has none."""
    return spans["base_stop"] - spans["base_start"] + spans["stop"] - spans["start"]


def sparse_of(rows: list[np.ndarray]) -> Sparse:
    spans, stop = [], 0
    for row in rows:
        spans.append((0, 0, stop, stop := stop + len(row)) if len(row) else (0, 0, 0, 0))
    entries = np.frombuffer(bytearray().join(row.tobytes() for row in rows), ENTRY)
    return Sparse(np.array(spans, SPAN), entries)


def take(sparse: Sparse, rows: np.ndarray) -> Sparse:
    """A copy of some rows, with no other entries. What they share is copied once."""
    spans = sparse.spans[rows]
    bounds = bounds_of(spans)
    bounds[bounds[:, 0] == bounds[:, 1]] = 0
    filled = np.flatnonzero(bounds[:, 1])
    _, first, place = np.unique(bounds[filled, 0], return_index=True, return_inverse=True)
    starts, stops = bounds[filled[first]].T
    ends = np.cumsum(lengths := stops - starts)
    bounds[filled] = np.column_stack([ends - lengths, ends])[place]
    return Sparse(spans, sparse.entries.take(np.repeat(stops - ends, lengths) + np.arange(lengths.sum())))


def bounds_of(spans: np.ndarray) -> np.ndarray:
    """A view (2 rows, 2) of each base's and each own span's start and stop. Spans never overlap in part."""
    return spans.view(np.int64).reshape(-1, 2)
