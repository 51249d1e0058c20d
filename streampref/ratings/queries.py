"""Questions about known and unknown users and items. None of them changes any state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streampref.core.history import latest
from streampref.items.catalogue import Shown
from streampref.items.store import Sparse
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, LEVEL
from streampref.ratings.kernels.arrays import HISTORY
from streampref.ratings.kernels.levels import decision_values, probabilities
from streampref.ratings.kernels.predict import distribution, score_many, weights_of
from streampref.ratings.layout import NO_FEATURES, Layout
from streampref.ratings.scale import GRID_LEVELS, MAX_LEVELS, are_ratings, levels_of, nearest


def locate_items(layout: Layout, items: Sequence[Shown]) -> tuple[np.ndarray, Sparse]:
    """The items as `predict.locate` takes them."""
    found, sparse = layout.catalogue.peek_many(items)
    rows = [
        variant or (-1 - item_row if item.features else 0)
        for item, item_row, variant in zip(items, *found.tolist(), strict=True)
    ]
    return np.array(rows, np.int64), sparse


def scores(
    layout: Layout, users: Any, items: np.ndarray, unseen: Sparse = NO_FEATURES, clip: bool = False
) -> np.ndarray:
    """Mean ratings of one user row or of one for each item."""
    out, users = np.empty(len(items)), np.full(len(items), users, np.int64)
    layout.bound.call(score_many, users, np.ascontiguousarray(items, np.int64), unseen, clip, out)
    return out


def fill_given(layout: Layout, users: list[int], item_rows: list[int], matrix: np.ndarray) -> None:
    """Overwrite the entries of `matrix` (users, item_rows) for which a history holds a rating."""
    subjects = layout.arrays.filters.subjects
    owners, others, lines = (item_rows, users, matrix.T) if layout.by_item else (users, item_rows, matrix)
    for owner, line in zip(owners, lines, strict=True):
        events = latest(layout.arrays.filters.log, owner, HISTORY)[::-1]
        events = events[events["time"] > layout.arrays.filters.scale.fields["since"]]
        events = events[(events["time"] > subjects["born"][events["subject"]]) & (events["subject"] > 0)]
        rated = subjects["parent"][events["subject"]]
        given = dict(zip(rated.tolist(), events["rating"].tolist(), strict=True))
        if owner and given:
            line[:] = [given.get(other, guess) for other, guess in zip(others, line.tolist(), strict=True)]


def item_summary(layout: Layout) -> tuple[list[Any], np.ndarray, np.ndarray]:
    catalogue, filters, basis = layout.catalogue, layout.arrays.filters, layout.basis
    named, factors = catalogue.variants["named"][: len(catalogue)], slice(basis.liked.start, basis.rated.stop)
    if layout.by_item:
        item_rows = np.flatnonzero(named & (filters.log.users["count"][: len(named)] > 0))
        rows = np.empty((len(item_rows), len(filters.vector)), np.float32)
        layout.bound.call(weights_of, item_rows, rows)
        quality = rows[:, LEVEL] + filters.vectors[0, BIAS]
    else:
        item_rows = np.flatnonzero(named & (filters.subjects["count"][: len(named)] > 0))
        rows = filters.vectors[layout.vector_rows(item_rows)]
        quality = rows[:, BIAS] + filters.subjects["shift"][item_rows]
    ids = list(map(catalogue.ids.ids.__getitem__, item_rows.tolist()))
    return ids, quality.astype(np.float64), rows[:, factors].astype(np.float64)


class Question:
    """What one user would make of one item."""

    def __init__(self, layout: Layout, user: int, item: Shown) -> None:
        (row,), unseen = locate_items(layout, [item])
        self._bound, self._where = layout.bound, (user, int(row), unseen)
        self.item_row = layout.catalogue.variants["item_row"].item(row) if row >= 0 else -1 - int(row)
        self.mean, self.deviation, since, run = layout.bound.call(distribution, *self._where)
        filters = layout.arrays.filters
        self.levels, self.shares = levels_of(filters.scale)
        self.usual = not since and run < 0
        """Whether the rating is on everyone's scale, where the decision functions apply."""
        if since:
            events = latest(filters.log, self.item_row if layout.by_item else user, HISTORY)
            given = events["rating"][(events["time"] >= since) & (events["weight"] > 0)]
            self._take_levels(given[are_ratings(filters.scale, given)])
        elif run >= 0 and not self.levels[0] <= self.mean <= self.levels[-1]:
            own = self.mean + run * np.linspace(-priors.APART_REACH, priors.APART_REACH, GRID_LEVELS)
            self.levels = np.union1d(self.levels, own)
            self.shares = np.where(np.isin(self.levels, own), 1, priors.RUN_LAPSE / len(self.levels))

    def _take_levels(self, ratings: np.ndarray) -> None:
        levels = np.unique(ratings)
        if not (len(levels) and levels[0] <= self.mean <= levels[-1]):  # some were on an earlier scale
            levels = np.union1d(levels, [self.mean])
        self.levels = levels if len(levels) <= MAX_LEVELS else np.linspace(levels[0], levels[-1], GRID_LEVELS)
        self.shares = np.bincount(nearest(self.levels, ratings), minlength=len(self.levels)) + 0.5

    def decision_values(self) -> np.ndarray:
        return decision_values(self._bound, *self._where, self.levels, self.shares)

    def probabilities(self) -> np.ndarray:
        """The decision functions know which levels the owner favours; the mean knows the subject."""
        start, unit = self.shares, self.deviation
        if self.usual:
            start = np.maximum(
                start + priors.HABIT_TRUST * (self.decision_values() - start), priors.LEVEL_FLOOR * start
            )
            unit = self._bound.arrays.filters.scale.fields["spread"].item()
        return probabilities(start, self.levels, unit, self.mean, self.deviation)
