"""The bounded tables of a context's effects: which keys have a place, and how numbers are standardised."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from streampref.core.codec import Float32, require, require_within
from streampref.core.jit import subkernel

ALONE, BY_FEATURE, BY_ITEM = range(PARTS := 3)
"""A context shifts all items alike, each by its features, and each by itself."""
VARIANCES = np.array([0.0, 0.0002, 0.001, 0.005, 0.025, 0.12, 0.6])
"""The prior variances that a part of a context feature's effects may have."""
MOST_COLUMNS = 128
SETS, WAYS, CANDIDATES = 4096, 4, 2048

_CLIP = 4.0
_SETTLED, _LONG_RUN = 8, 24
_STRANGE, _LEAST_STRANGE = 3.5, math.log(5)
"""A size is strange this many standard deviations from the usual, in logarithms, and at least fivefold."""
_LARGEST = 1e100

_MOMENTS = [
    (name, "f8") for name in ("count", "mean", "variance", "sized", "log_mean", "log_variance", "run")
]
ROW = np.dtype([("key", "i8"), ("credit", "f8"), *_MOMENTS])
"""An item's feature by its key, or an item by its item row. Row 0 is the context alone."""
COLUMN = np.dtype([("key", "i8"), ("group", "i8"), ("credit", "f8"), ("present", "f8"), *_MOMENTS])
"""A context's number, label or tag."""
GROUP = np.dtype([("key", "i8"), ("born", "i8"), *((name, "i8") for name in ("alone", "feature", "item"))])
"""A context's feature, with the place in `VARIANCES` of each part."""
CANDIDATE = np.dtype([("key", "i8"), ("credit", "f8")])
COUNTS = np.dtype([(name, "i8") for name in ("rows", "columns", "taught", "clock")])


class Tables(NamedTuple):
    """A site is a Gaussian likelihood of one effect, as its precision and its precision times its mean."""

    counts: Annotated[np.ndarray, COUNTS, "1"]
    lookup: Annotated[np.ndarray, np.int64, f"{SETS}, {WAYS}"]  # rows by their keys, or 0
    rows: Annotated[np.ndarray, ROW, "rows"]
    candidates: Annotated[np.ndarray, CANDIDATE, f"{CANDIDATES}"]  # keys that have no column
    columns: Annotated[np.ndarray, COLUMN, "columns"]
    groups: Annotated[np.ndarray, GROUP, "columns"]
    scores: Annotated[np.ndarray, np.float64, f"columns, {PARTS}, {len(VARIANCES)}"]  # by group
    sites: Annotated[Float32, "rows, 2, columns"]

    def validate(self) -> None:
        counts = self.counts[0]
        require(
            "context", 0 < counts["rows"] <= len(self.rows) and 0 <= counts["columns"] <= len(self.columns)
        )
        require_within("context", self.lookup, counts["rows"] - 1)
        require_within("context", self.columns["group"], len(self.groups) - 1)
        for part in ("alone", "feature", "item"):
            require_within("context", self.groups[part], len(VARIANCES) - 1)


@subkernel
def _is_strange(moments: Any, size: float) -> bool:
    reach = max(_STRANGE * math.sqrt(moments.log_variance), _LEAST_STRANGE)
    return moments.sized >= _SETTLED and abs(size - moments.log_mean) > reach


@subkernel
def observe(moments: Any, value: float) -> None:
    """Leaves out a value of a strange size. A long run of them is a new unit, and starts the moments anew."""
    value = min(max(value, -_LARGEST), _LARGEST)
    if value:
        size = math.log(abs(value))
        strange = _is_strange(moments, size)
        moments.run = max(moments.run + (1 if strange else -1), 0)
        # A wild value among the first few leaves a spread that is itself of a strange size.
        spoiled = moments.variance > value * value and _is_strange(
            moments, math.log(moments.variance) / 4 + size / 2
        )
        if moments.run >= _LONG_RUN or (spoiled and moments.sized == 8 * _SETTLED):
            moments.count = moments.sized = moments.run = 0
        elif strange:
            return
        moments.sized += 1
        step = size - moments.log_mean
        moments.log_mean = moments.log_mean + step / moments.sized if moments.sized > 1 else size
        moments.log_variance = (moments.log_variance + step * step / moments.sized) * (1 - 1 / moments.sized)
    moments.count += 1
    step = value - moments.mean
    moments.mean = moments.mean + step / moments.count if moments.count > 1 else value
    moments.variance = (moments.variance + step * step / moments.count) * (1 - 1 / moments.count)


@subkernel
def standardised(moments: Any, value: float) -> float:
    """A key whose value has never varied, as a label's, counts by being there."""
    if not moments.variance:
        return 1.0 if value == moments.mean else 0.0
    return min(max((value - moments.mean) / math.sqrt(moments.variance), -_CLIP), _CLIP)


@subkernel
def find_row(tables: Tables, key: int) -> int:
    """Its row, or 0."""
    for way in range(WAYS):
        row = tables.lookup[key & (SETS - 1), way]
        if not row or tables.rows[row].key == key:
            return row
    return 0


@subkernel
def admit_row(tables: Tables, key: int) -> int:
    """Its row, or 0. In a full set a stranger wears down the least used key, and then takes its place."""
    ways, rows, counts = tables.lookup[key & (SETS - 1)], tables.rows, tables.counts[0]
    weakest = ways[0]
    for way in range(WAYS):
        if not ways[way]:
            ways[way], rows[counts.rows].key = counts.rows, key
            counts.rows += 1
        row = ways[way]
        if rows[row].key == key:
            rows[row].credit += 1
            return row
        if rows[row].credit < rows[weakest].credit:
            weakest = row
    rows[weakest].credit -= 1
    if rows[weakest].credit >= 0:
        return 0
    rows[weakest].key, rows[weakest].credit = key, 1
    rows[weakest].count = rows[weakest].sized = rows[weakest].run = 0
    for column in range(counts.columns):
        tables.sites[weakest, 0, column] = tables.sites[weakest, 1, column] = 0
    return weakest
