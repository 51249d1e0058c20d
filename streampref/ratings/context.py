"""Ratings in a context: its shift is added to the prediction, and taught by the errors that remain."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from streampref.core.codec import require
from streampref.core.jit.joined import Joined
from streampref.core.types import Described, State
from streampref.items.catalogue import Shown
from streampref.items.context import ContextEffects, Located, locate
from streampref.ratings.kernels.shifted import InContext, forecast_shifted, write_units
from streampref.ratings.layout import NO_FEATURES, Layout
from streampref.ratings.queries import locate_items


class Shifted(NamedTuple):
    """A prediction in a context."""

    mean: float
    deviation: float
    plain_mean: float  # without the context
    pull: float  # of the rating, in standard deviations of the ratings
    information: float


class RatingContext:
    def __init__(self, layout: Layout, effects: ContextEffects) -> None:
        self._layout, self._effects = layout, effects
        self._errors = np.zeros(2)
        self._parts = Joined(partial(InContext, shifts=np.zeros((1, 2))))

    def units(self, user: int, item_rows: np.ndarray) -> np.ndarray:
        """Each rating's change for a shift of one."""
        out, items = np.empty(len(item_rows)), np.ascontiguousarray(item_rows, np.int64)
        self._layout.bound.call(write_units, user, items, NO_FEATURES, out)
        return out

    def locate(self, item: Shown) -> tuple[int, Located]:
        """As `forecast` takes it."""
        located = locate(self._layout.catalogue, [item])
        return (locate_items(self._layout, [item])[0] if item.features else located.item_rows).item(), located

    def forecast(
        self, context: Described, item: tuple[int, Located], user: int, rating: float = math.nan
    ) -> Shifted:
        """For a user row. Give a `rating` that is about to be learned."""
        parts = self._parts.of(self._layout.bound.arrays, self._effects.with_room(0).arrays, self._errors)
        return Shifted._make(
            parts.call(forecast_shifted, user, *item, *self._effects.hashed(context), rating)
        )

    def to_state(self) -> State:
        return dict(zip(("left", "whole"), self._errors.tolist(), strict=True))

    def restore(self, state: State) -> None:
        self._errors = np.array([state["left"], state["whole"]], float)
        require("context", self._errors.min() >= 0)
