"""Ratings in a context: its shift is added to the prediction, and taught by the errors that remain.

The users' filters learn as if there were no context, so they take its effects for noise. A shifted
prediction's deviation is therefore narrowed, by the share of the squared errors that the shifts leave.
"""

from typing import NamedTuple

import numpy as np

from streampref.core.codec import require
from streampref.core.types import Described, State
from streampref.items.catalogue import Shown
from streampref.items.context import ContextEffects, Located, locate
from streampref.items.store import Sparse
from streampref.ratings.kernels.predict import distribution
from streampref.ratings.kernels.shifted import score_shifted
from streampref.ratings.layout import Layout
from streampref.ratings.queries import locate_items

_LARGEST_ERROR = 4.0
"""In deviations."""
_ERRORS_INERTIA, _ERRORS_SPAN = 20.0, 1000.0


class Shifted(NamedTuple):
    """A prediction in a context."""

    mean: float
    deviation: float
    plain_mean: float  # without the context
    plain_deviation: float
    unit: float  # the mean's change for a shift of one
    located: Located


class RatingContext:
    def __init__(self, layout: Layout, effects: ContextEffects) -> None:
        self._layout, self._effects = layout, effects
        self._errors = 0.0, 0.0  # fading sums of squares, with the shifts and without

    def scores(
        self, user: int, items: np.ndarray, unseen: Sparse, shifts: np.ndarray, clip: bool = False
    ) -> np.ndarray:
        """(2, items), as `score_shifted` gives them."""
        out, items = np.empty((2, len(items))), np.ascontiguousarray(items, np.int64)
        self._layout.bound.call(score_shifted, user, items, unseen, np.ascontiguousarray(shifts), clip, out)
        return out

    def forecasts(self, context: Described, item: Shown, users: list[int]) -> list[Shifted]:
        """For each user row."""
        located, (rows, unseen) = locate(self._layout.catalogue, [item]), locate_items(self._layout, [item])
        left, whole = (errors + _ERRORS_INERTIA for errors in self._errors)
        forecasts = []
        for user in users:
            shift = self._effects.shifts(context, *located, user)[:, 0]
            plain = self._layout.bound.call(distribution, user, rows.item(), unseen)[:2]
            mean, unit = self.scores(user, rows, unseen, shift, clip=True).ravel().tolist()
            shifted = (mean, plain[1] * (left / whole) ** 0.5) if shift.item() and unit else plain
            forecasts.append(Shifted(shifted[0], shifted[1], plain[0], plain[1], unit, located))
        return forecasts

    def slopes(self, forecast: Shifted, rating: float) -> tuple[list[float], list[float]]:
        """The pull and the information of a rating, in standard deviations of the ratings."""
        if not forecast.deviation > 0:
            return [0.0], [0.0]
        scale = forecast.unit / forecast.deviation
        return [scale * _bounded((rating - forecast.mean) / forecast.deviation)], [scale * scale]

    def calibrate(self, forecast: Shifted, rating: float) -> None:
        if forecast.mean != forecast.plain_mean and forecast.plain_deviation > 0:
            left, whole = (
                (1 - 1 / _ERRORS_SPAN) * errors + _bounded((rating - mean) / forecast.plain_deviation) ** 2
                for errors, mean in zip(self._errors, (forecast.mean, forecast.plain_mean), strict=True)
            )
            self._errors = left, whole

    def to_state(self) -> State:
        return dict(zip(("left", "whole"), self._errors, strict=True))

    def restore(self, state: State) -> None:
        self._errors = float(state["left"]), float(state["whole"])
        require("context", min(self._errors) >= 0)


def _bounded(error: float) -> float:
    return min(max(error, -_LARGEST_ERROR), _LARGEST_ERROR)
