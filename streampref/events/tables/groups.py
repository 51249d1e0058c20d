"""Sums, comparisons and lists over groups of consecutive rows, such as the alternatives of each task."""

from typing import Any

import numpy as np


class Groups:
    """Group `i` has the rows from `bounds[i]` to `bounds[i + 1]`. None is empty."""

    def __init__(self, bounds: np.ndarray) -> None:
        self.bounds, self.starts, self.sizes = bounds, bounds[:-1], np.diff(bounds)
        self.owners = np.repeat(np.arange(len(self.sizes)), self.sizes)
        """Each row's group."""

    def count(self, marked: np.ndarray) -> np.ndarray:
        return np.bincount(self.owners[marked], minlength=len(self.sizes))

    def first(self, marked: np.ndarray) -> np.ndarray:
        """Each group's first marked row, or else its first row."""
        firsts, rows = self.starts.copy(), np.flatnonzero(marked)[::-1]
        firsts[self.owners[rows]] = rows
        return firsts

    def value(self, column: np.ndarray, marked: np.ndarray, default: Any) -> np.ndarray:
        """That of each group's first marked row, or else the default."""
        firsts = self.first(marked)
        return np.where(marked[firsts], column[firsts], default)

    def differ(self, column: np.ndarray, marked: np.ndarray) -> np.ndarray:
        """Whether each group's marked rows hold more than one value."""
        values, owners = column[marked], self.owners[marked]
        changes = (values[1:] != values[:-1]) & (owners[1:] == owners[:-1])
        return np.bincount(owners[1:][changes], minlength=len(self.sizes)) > 0

    def repeat(self, column: np.ndarray) -> np.ndarray:
        """Whether each group has a row with the value of the row before it."""
        return self.count(np.append(False, (column[1:] == column[:-1]) & (np.diff(self.owners) == 0))) > 0

    def order(self, keys: np.ndarray) -> np.ndarray:
        """The rows, with those of each group sorted by these keys. NaN comes last."""
        return np.lexsort((keys, self.owners))

    def lists(self, column: np.ndarray, marked: np.ndarray) -> list[list[Any]]:
        """The values in each group's marked rows."""
        values, bounds = column[marked].tolist(), [0, *self.count(marked).cumsum().tolist()]
        return list(map(values.__getitem__, map(slice, bounds, bounds[1:])))

    def rows(self, group: int) -> slice:
        return slice(*self.bounds[group : group + 2])
