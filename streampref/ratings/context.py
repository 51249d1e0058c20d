"""Ratings in a context: its shift is added to the prediction, and taught by the errors that remain."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streampref.core.codec import require
from streampref.core.jit import BoundArrays
from streampref.core.jit.joined import Joined
from streampref.core.types import State
from streampref.items.catalogue import Shown
from streampref.items.context import Context, ContextEffects, locate, words_in
from streampref.ratings.kernels.shifted import InContext, forecast_shifted, learn_shifted, write_units
from streampref.ratings.layout import NO_FEATURES, Layout
from streampref.ratings.queries import locate_items


class Shifted(NamedTuple):
    """A prediction in a context."""

    mean: float
    deviation: float
    plain_mean: float  # without the context


class RatingContext:
    def __init__(self, layout: Layout, effects: ContextEffects) -> None:
        self._layout, self._effects = layout, effects
        self._errors = np.zeros(2)
        self._parts = Joined(
            partial(
                InContext, shifts=np.zeros((1, 2)), slopes=np.zeros((2, 1)), rows=np.zeros((2, 1), np.int64)
            )
        )

    def units(self, user: int, item_rows: np.ndarray) -> np.ndarray:
        """Each rating's change for a shift of one."""
        out, items = np.empty(len(item_rows)), np.ascontiguousarray(item_rows, np.int64)
        self._layout.bound.call(write_units, user, items, NO_FEATURES, out)
        return out

    def _bound(self) -> BoundArrays[InContext]:
        return self._parts.of(self._layout.bound.arrays, self._effects.arrays, self._errors)

    def forecast(self, context: Context, item: Shown, user: int) -> Shifted:
        """For a user row and any item."""
        located = locate(self._layout.catalogue, [item])
        row = (locate_items(self._layout, [item])[0] if item.features else located.item_rows).item()
        return Shifted(
            *self._bound().call(forecast_shifted, user, row, located, words_in([context]), math.nan)[:3]
        )

    def learn(self, contexts: Sequence[Context], *columns: np.ndarray) -> None:
        """`columns` are those of `learn_shifted`."""
        words = words_in(contexts)
        self._effects.run(
            len(contexts), lambda first: self._bound().call(learn_shifted, first, words, *columns)
        )

    def to_state(self) -> State:
        return dict(zip(("left", "whole"), self._errors.tolist(), strict=True))

    def restore(self, state: State) -> None:
        self._errors = np.array([state["left"], state["whole"]], float)
        require("context", self._errors.min() >= 0)
