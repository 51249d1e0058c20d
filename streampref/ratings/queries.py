"""Questions about known and unknown users and items. None of them changes any state."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streampref.items.catalogue import Shown
from streampref.items.store import Sparse, sparse_of
from streampref.ratings.basis import BIAS, LEVEL
from streampref.ratings.levels import decision_values, probabilities
from streampref.ratings.predict import distribution, score_many, weights_of
from streampref.ratings.scale import levels_of
from streampref.ratings.tables import Tables

_NO_FEATURES = sparse_of([])


def locate_items(tables: Tables, items: Sequence[Shown]) -> tuple[np.ndarray, Sparse]:
    """The items as `predict.locate` takes them."""
    found = [tables.catalogue.peek(item) for item in items]
    rows = [
        profile or (-1 - home if item.features else 0)
        for item, (home, profile, _) in zip(items, found, strict=True)
    ]
    unseen = sparse_of([entries for _, _, entries in found]) if min(rows, default=0) < 0 else _NO_FEATURES
    return np.array(rows, np.int64), unseen


def scores(tables: Tables, users: Any, items: np.ndarray, unseen: Sparse = _NO_FEATURES) -> np.ndarray:
    """Mean ratings, not clipped to the range, of one user row or of one for each item."""
    out, users = np.empty(len(items)), np.full(len(items), users, np.int64)
    score_many(tables.model, users, np.ascontiguousarray(items, np.int64), unseen, out)
    return out


def clipped(tables: Tables, ratings: np.ndarray) -> np.ndarray:
    fields = tables.model.filters.scale.fields[0]
    return ratings.clip(fields["low"], fields["high"])


def fill_given(tables: Tables, users: list[int], homes: list[int], matrix: np.ndarray) -> None:
    """Overwrite the entries of `matrix` (users, homes) for which a history holds a rating."""
    subjects = tables.model.filters.subjects
    owners, others, lines = (homes, users, matrix.T) if tables.by_item else (users, homes, matrix)
    for owner, line in zip(owners, lines, strict=True):
        events = tables.owners.latest(owner)[::-1]
        events = events[(events["time"] > subjects["born"][events["subject"]]) & (events["subject"] > 0)]
        given = dict(
            zip(subjects["home"][events["subject"]].tolist(), events["rating"].tolist(), strict=True)
        )
        if owner and given:
            line[:] = [given.get(other, guess) for other, guess in zip(others, line.tolist(), strict=True)]


def item_summary(tables: Tables) -> tuple[list[Any], np.ndarray, np.ndarray]:
    catalogue, filters, basis = tables.catalogue, tables.model.filters, tables.basis
    named, factors = catalogue.profiles["named"][: len(catalogue)], slice(basis.liked.start, basis.rated.stop)
    if tables.by_item:
        homes = np.flatnonzero(named & (filters.log.users["count"][: len(named)] > 0))
        rows = np.empty((len(homes), len(filters.vector)), np.float32)
        weights_of(filters, homes, rows)
        quality = rows[:, LEVEL] + filters.vectors[0, BIAS]
    else:
        homes = np.flatnonzero(named & (filters.subjects["count"][: len(named)] > 0))
        rows = filters.vectors[tables.vector_rows(homes)]
        quality = rows[:, BIAS] + filters.subjects["shift"][homes]
    ids = list(map(catalogue.ids.ids.__getitem__, homes.tolist()))
    return ids, quality.astype(np.float64), rows[:, factors].astype(np.float64)


class Question:
    """What one user would make of one item."""

    def __init__(self, tables: Tables, user: int, item: Shown) -> None:
        (row,), unseen = locate_items(tables, [item])
        self._model, self._where = tables.model, (user, int(row), unseen)
        self.home = tables.catalogue.profiles["home"].item(row) if row >= 0 else -1 - int(row)
        self.levels, self.shares = levels_of(tables.model.filters.scale)

    def distribution(self) -> tuple[float, float]:
        return distribution(self._model, *self._where)

    def decision_values(self) -> np.ndarray:
        return decision_values(self._model, *self._where, self.levels, self.shares)

    def probabilities(self) -> np.ndarray:
        return probabilities(
            self._model, self.decision_values(), self.levels, self.shares, *self.distribution()
        )
