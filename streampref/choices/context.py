"""Choices in a context: its shifts are added to the items' utilities, and taught by the forecasts' errors."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from streampref.choices.kernels.shifted import LEAST_POWER, MOST_POWER, OUTPUTS, InContext, forecast_shifted
from streampref.choices.layout import Layout
from streampref.core.codec import require
from streampref.core.jit.joined import Joined
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import Described, State
from streampref.items.catalogue import Shown
from streampref.items.context import ContextEffects, Located, locate


class Shifted(NamedTuple):
    """A forecast in a context."""

    outputs: np.ndarray  # as `forecast_shifted` writes them
    moved: tuple[bool, bool]  # for the user and for a stranger; if not, it is the forecast without a context
    located: Located


class ChoiceContext:
    def __init__(self, layout: Layout, effects: ContextEffects) -> None:
        self._layout, self._effects = layout, effects
        effects.with_constant = True
        self._power = np.array([1.0, 0.0])
        shifts, appeals = np.zeros((2, MAX_ALTERNATIVES + 1, 2))
        self._parts = Joined(partial(InContext, shifts=shifts, appeals=appeals))

    def forecast(
        self, context: Described, items: Sequence[Shown], user: int, pair: bool, levels: Sequence[int] = ()
    ) -> Shifted:
        """For a user row. Give `levels` for an answer that is about to be learned."""
        layout, effects, out = self._layout, self._effects, np.empty((OUTPUTS, len(items)))
        located = locate(layout.catalogue, items)
        item_rows = (
            located.item_rows if all(located.item_rows.tolist()) else layout.catalogue.item_rows_of(items)
        )
        parts = self._parts.of(layout.bound.arrays, effects.with_room(0).arrays, self._power)
        arguments = user, located, item_rows, *effects.hashed(context), pair, np.array(levels, np.int64), out
        return Shifted(out, parts.call(forecast_shifted, *arguments), located)

    def to_state(self) -> State:
        return dict(zip(("power", "evidence"), self._power.tolist(), strict=True))

    def restore(self, state: State) -> None:
        self._power = np.array([state["power"], state["evidence"]], float)
        require("context", LEAST_POWER <= self._power[0] <= MOST_POWER and self._power[1] >= 0)
