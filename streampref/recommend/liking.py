"""What the other two models say that a user would like, as cues."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streampref.core.arrays import best_first
from streampref.core.types import Id
from streampref.items.context import Context
from streampref.online.estimator import Estimator
from streampref.recommend import priors
from streampref.recommend.kernels.arrays import CHOICES, RATINGS
from streampref.recommend.where import Conditions, passing


class Liking(NamedTuple):
    """Call with the lock that a learner's models share."""

    choices: Estimator
    ratings: Estimator

    def has_answers(self) -> bool:
        return bool(self.choices.clock or self.ratings.clock)

    def write_cues(self, user: Id | None, items: Sequence[Any], context: Context, cues: np.ndarray) -> None:
        """`items` are all ids, or all `Shown`."""
        for cue, model in ((RATINGS, self.ratings), (CHOICES, self.choices)):
            if model.clock:
                cues[: len(items), cue] = model.liking(user, items, context)

    def favourites(
        self, user: Id | None, conditions: Conditions, context: Context, count: int, clock: int
    ) -> list[Id]:
        """The best by the choices, which may know of other items. `clock` is the recommender's."""
        catalogue = self.choices._catalogue
        if not self.choices.clock or (
            len(catalogue.ids) > priors.QUICK_CATALOGUE and self.choices.clock < clock
        ):
            return []
        rows = catalogue.offered()
        if conditions.needed:
            rows = rows[passing(conditions, catalogue.features.sparse, catalogue.variants["current"][rows])]
        if len(rows) > count:
            rows = rows[best_first(self.choices.liking_of_rows(user, rows, context), count)]
        return list(map(catalogue.ids.ids.__getitem__, rows.tolist()))
