"""The bounded tables of a context's effects, which items and features have a row, and their moments."""

import math
from typing import Annotated, Any, NamedTuple

import numpy as np

from streampref.core.codec import Float32, Float64, Int64, require, require_within
from streampref.core.jit import kernel, subkernel

ALONE, BY_FEATURE, BY_ITEM = range(PARTS := 3)
"""A context shifts all items alike, each by its features, and each by itself."""
VARIANCES = np.array([0.0, 0.0002, 0.001, 0.005, 0.025, 0.12, 0.6])
"""The prior variances that one part of a context feature's effects may have."""
CHOICES, SLIGHT = len(VARIANCES), 1
"""Chance alone may lead to the choice `SLIGHT`."""
USUAL, LATELY = range(HABITS := 2)
"""A user's mean context, and how their last few differ from it."""
STAGES = 8
"""Users with 1, 2 to 3, 4 to 7, ... answers."""
MOST_ANSWERS = 1 << (STAGES - 1)
MOST_COLUMNS = 128
SETS, WAYS, CANDIDATES = 4096, 4, 2048
CONSTANT = 0
"""The key of a column that is 1 whenever the context has any effect."""
CLIP = 4.0
"""Standard deviations."""

_SETTLED, _LONG_RUN, _REVIEWED = 8, 24, 64
_STRANGE, _LEAST_STRANGE = 3.5, math.log(5)
"""A size is strange this many standard deviations from the usual, in logarithms, and at least fivefold."""
_LARGEST = 1e100

_MOMENTS = [
    (name, "f8") for name in ("count", "mean", "variance", "sized", "log_mean", "log_variance", "run")
]
CANDIDATE = np.dtype([("key", "i8"), ("credit", "f8")])
"""`credit` counts a key's recent sightings, and is its claim to a place."""
ROW = np.dtype([*CANDIDATE.descr, *_MOMENTS])
"""An item's feature by its key, or an item by its item row. Row 0 is the context alone."""
COLUMN = np.dtype([("group", "i8"), ("present", "f8"), *ROW.descr])
"""A context's number, label, tag or coordinate."""
GROUP = np.dtype([("key", "i8"), ("born", "i8")])
"""A context's feature."""
COUNTS = np.dtype(
    [*((name, "i8") for name in ("rows", "columns", "groups", "taught", "clock")), ("weight", "f8")]
)


class Tables(NamedTuple):
    counts: Annotated[np.ndarray, COUNTS, "1"]  # of what is in use; `weight` is an answer's mean
    lookup: Annotated[Int64, f"{SETS}, {WAYS}"]  # rows by their keys, or 0
    rows: Annotated[np.ndarray, ROW, "rows"]
    candidates: Annotated[np.ndarray, CANDIDATE, f"{CANDIDATES}"]  # keys that have no column
    columns: Annotated[np.ndarray, COLUMN, "columns"]
    groups: Annotated[np.ndarray, GROUP, "columns"]
    scores: Annotated[Float64, f"columns, {PARTS}, {CHOICES}"]  # by group: each variance's log likelihood
    choices: Annotated[Int64, f"columns, {PARTS}"]  # by group: a place in `VARIANCES`
    sites: Annotated[Float32, "rows, 2, columns"]  # each effect's precision, and that times its mean
    answers: Annotated[np.ndarray, np.uint8, "users"]
    habits: Annotated[np.ndarray, np.int16, f"users, {HABITS}, columns"]  # in fixed point
    absorbed: Annotated[Float64, f"{STAGES}, {HABITS}, {PARTS}, 2"]  # a share's mean and precision

    def validate(self) -> None:
        rows, columns, groups, *_ = self.counts.item(0)
        require("context", 0 < rows <= len(self.rows) and 0 <= groups <= columns <= len(self.columns))
        require_within("context", self.lookup, rows - 1)
        require("context", np.count_nonzero(self.lookup) == rows - 1)
        require_within("context", self.columns["group"][:columns], groups - 1)
        require_within("context", self.choices, CHOICES - 1)


class ContextArrays(NamedTuple):
    """All but the tables is scratch."""

    tables: Tables
    occasion: np.ndarray  # (1 + HABITS, columns) the standardised context, and the user's habits
    given: np.ndarray  # (columns,) bool, by group
    z: np.ndarray  # (PARTS, columns) what of that context the user's own filter has not absorbed
    habit: np.ndarray  # (PARTS, columns) the slope of `z` in one absorbed share
    priors: np.ndarray  # (PARTS, columns) each column's prior variance
    memo: np.ndarray  # (rows, 3) a feature's mean and variance in one query, and that query's number
    sums: np.ndarray  # (rows, 3) zero between calls
    trial: np.ndarray  # (4, columns, PARTS, CHOICES) zero between calls
    slopes: np.ndarray  # (2, most items) an answer's pulls and informations, times its weight
    work: np.ndarray  # (most items, 2) whose first column is zero between calls
    wanted: np.ndarray  # (2,) the number of values, and the user, for which there was no room
    with_constant: bool


@subkernel
def restart(moments: Any) -> None:
    moments.count = moments.sized = moments.run = 0


@subkernel
def _is_strange(moments: Any, size: float) -> bool:
    reach = max(_STRANGE * math.sqrt(moments.log_variance), _LEAST_STRANGE)
    return moments.sized >= _SETTLED and abs(size - moments.log_mean) > reach


@subkernel
def _averaged(mean: float, variance: float, count: float, value: float) -> tuple[float, float]:
    step = value - mean
    return mean + step / count if count > 1 else value, (variance + step * step / count) * (1 - 1 / count)


@subkernel
def observe(moments: Any, value: float) -> None:
    """Leaves out a value of a strange size. A long run of them is a new unit, and starts the moments anew."""
    value = min(max(value, -_LARGEST), _LARGEST)
    if value:
        size = math.log(abs(value))
        strange = _is_strange(moments, size)
        moments.run = max(moments.run + (1 if strange else -1), 0)
        # A wild value among the first few leaves a spread that is itself of a strange size.
        spoiled = moments.sized == _REVIEWED and moments.variance > value * value
        if moments.run >= _LONG_RUN or (spoiled and _is_strange(moments, math.log(moments.variance) / 2)):
            restart(moments)
        elif strange:
            return
        moments.sized += 1
        moments.log_mean, moments.log_variance = _averaged(
            moments.log_mean, moments.log_variance, moments.sized, size
        )
    moments.count += 1
    moments.mean, moments.variance = _averaged(moments.mean, moments.variance, moments.count, value)


@subkernel
def standardised(moments: Any, value: float) -> float:
    """A key whose value has never varied, as a label's, counts by being there."""
    if not (moments.count and moments.variance):
        return 1.0 if moments.count and value == moments.mean else 0.0
    return min(max((value - moments.mean) / math.sqrt(moments.variance), -CLIP), CLIP)


@subkernel
def find_row(tables: Tables, key: int) -> int:
    """Its row, or 0."""
    for way in range(WAYS):
        row = tables.lookup[key & (SETS - 1), way]
        if not row or tables.rows[row].key == key:
            return row
    return 0


@kernel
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
    restart(rows[weakest])
    for column in range(counts.columns):
        tables.sites[weakest, 0, column] = tables.sites[weakest, 1, column] = 0
    return weakest
