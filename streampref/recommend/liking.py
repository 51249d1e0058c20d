"""What the other two models say that a user would like, as cues."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.core.arrays import best_first
from streampref.core.ids import NOBODY, IdTable
from streampref.core.types import Id
from streampref.items.context import Context
from streampref.online.estimator import Estimator
from streampref.recommend import priors
from streampref.recommend.kernels.arrays import CHOICES, RATINGS, Slots
from streampref.recommend.where import Conditions, passing

_NO_SCORES = np.zeros(0)


class Favourites(NamedTuple):
    ids: list[Id]
    scores: np.ndarray = _NO_SCORES  # by the choice model's item rows: empty, or NaN where not worked out


class _Rows:
    """Another catalogue's rows for the recommender's items. They are remembered until either evicts one."""

    def __init__(self, own: IdTable, other: IdTable) -> None:
        self._own, self._other = own, other
        self._rows, self._evicted = np.zeros(0, np.int32), 0

    def of(self, rows: np.ndarray, outsiders: Sequence[Id]) -> np.ndarray:
        """The first of `rows` are NOBODY, and stand for `outsiders`."""
        ids, evicted = self._own.ids, self._own.evicted + self._other.evicted
        if evicted != self._evicted or len(self._rows) < len(ids):
            self._rows, self._evicted = np.zeros(2 * len(ids), np.int32), evicted
        if len(missed := rows[(self._rows[rows] == NOBODY) & (rows != NOBODY)]):
            self._rows[missed] = self._other.find_many([ids[row] for row in missed.tolist()])
        found = self._rows[rows]
        if outsiders:
            found[: len(outsiders)] = self._other.find_many(outsiders)
        return found


class Liking:
    """Call with the lock that a learner's models share."""

    def __init__(self, own: IdTable, choices: Estimator, ratings: Estimator) -> None:
        self.choices, self._models = choices, {RATINGS: ratings, CHOICES: choices}
        self._rows = {cue: _Rows(own, model._catalogue.ids) for cue, model in self._models.items()}
        self._histories = choices._model.registry.history, ratings._model.registry.history

    def has_answers(self) -> bool:
        return bool(self._histories[0].clock or self._histories[1].clock)

    def write_cues(self, user: Id | None, items: Sequence[Any], context: Context, cues: np.ndarray) -> None:
        """`items` are all ids, or all `Shown`."""
        for cue, model in self._models.items():
            if model.clock:
                cues[: len(items), cue] = model.liking(user, items, context)

    def write_cues_of_rows(
        self, user: Id | None, outsiders: Favourites, context: Context, slots: Slots
    ) -> None:
        """The same for the slots' item rows, of which the first stand for the outsiders."""
        for cue, model in self._models.items():
            if model.clock:
                rows = self._rows[cue].of(slots.items, outsiders.ids)
                scores = outsiders.scores[rows] if cue == CHOICES and len(outsiders.scores) else np.nan
                is_scored = not np.isnan(scores).any()
                slots.cues[:, cue] = scores if is_scored else model.liking_of_rows(user, rows, context)

    def favourites(
        self, user: Id | None, conditions: Conditions, context: Context, count: int, clock: int
    ) -> Favourites:
        """The best by the choices, which may know of other items. `clock` is the recommender's."""
        catalogue, scores = self.choices._catalogue, _NO_SCORES
        if not self.choices.clock or (
            len(catalogue.ids) > priors.QUICK_CATALOGUE and self.choices.clock < clock
        ):
            return Favourites([])
        rows = catalogue.offered()
        if conditions.needed:
            rows = rows[passing(conditions, catalogue.features.sparse, catalogue.variants["current"][rows])]
        if len(rows) > count:
            scored, scores = np.append(rows, NOBODY), np.full(len(catalogue), np.nan)
            scores[scored] = liked = self.choices.liking_of_rows(user, scored, context)
            rows = rows[best_first(liked[:-1], count)]
        return Favourites(list(map(catalogue.ids.ids.__getitem__, rows.tolist())), scores)
