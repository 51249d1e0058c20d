"""Choices in a context: its shifts are added to the items' utilities, and taught by the forecasts' errors."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streampref.choices.kernels.shifted import (
    LEAST_POWER,
    MOST_POWER,
    OUTPUTS,
    InContext,
    forecast_shifted,
    learn_shifted,
)
from streampref.choices.layout import Layout
from streampref.core.codec import require
from streampref.core.jit import BoundArrays
from streampref.core.jit.joined import Joined
from streampref.core.limits import MAX_ALTERNATIVES
from streampref.core.types import State
from streampref.items.catalogue import Shown
from streampref.items.context import Context, ContextEffects, locate, words_in


class ChoiceContext:
    def __init__(self, layout: Layout, effects: ContextEffects) -> None:
        self._layout, self._effects = layout, effects
        effects.with_constant = True
        self._power = np.array([1.0, 0.0])
        shifts, appeals = np.zeros((2, MAX_ALTERNATIVES + 1, 2))
        outputs, rows = np.zeros((OUTPUTS, len(shifts))), np.zeros((2, len(shifts)), np.int64)
        self._parts = Joined(partial(InContext, shifts=shifts, appeals=appeals, outputs=outputs, rows=rows))

    def _bound(self) -> BoundArrays[InContext]:
        return self._parts.of(self._layout.bound.arrays, self._effects.arrays, self._power)

    def forecast(self, context: Context, items: Sequence[Shown], user: int, pair: bool) -> list[float]:
        """The shares of any items, for a user row."""
        catalogue, out = self._layout.catalogue, np.empty(len(items))
        located = locate(catalogue, items)
        item_rows = located.item_rows if all(located.item_rows.tolist()) else catalogue.item_rows_of(items)
        self._bound().call(forecast_shifted, user, located, item_rows, words_in([context]), pair, out)
        return out.tolist()

    def learn(self, contexts: Sequence[Context], answers: np.ndarray, pair: bool, out: np.ndarray) -> None:
        """See `learn_shifted`."""
        arguments = words_in(contexts), answers, pair, out
        self._effects.run(len(contexts), lambda first: self._bound().call(learn_shifted, first, *arguments))

    def learn_pair(
        self, context: Context, user: int, a: int, b: int, outcome: int, weight: float, bare: bool
    ) -> tuple[float, float]:
        """As the kernel `learn`. With no weight it only predicts, and only for the user."""
        answer = np.array((user, weight, 2, 2, bare, a, b, outcome < 0, outcome > 0), float)
        self.learn([context], answer, True, out := np.empty(4))
        return out.item(0), out.item(2)

    def learn_pairs(self, contexts: Sequence[Context], *columns: np.ndarray) -> None:
        """The same for the columns of the kernel `learn_pairs`."""
        users, sides, outcomes, weights, out = columns
        heads, levels = np.broadcast_to((2, 2, True), (len(users), 3)), (outcomes < 0, outcomes > 0)
        answers = np.column_stack([users, weights, heads, sides.reshape(-1, 2), *levels])
        self.learn(contexts, np.ravel(answers), True, shares := np.empty(4 * len(users)))
        out[:] = shares.reshape(-1, 4)[:, ::2]

    def to_state(self) -> State:
        return dict(zip(("power", "evidence"), self._power.tolist(), strict=True))

    def restore(self, state: State) -> None:
        self._power = np.array([state["power"], state["evidence"]], float)
        require("context", LEAST_POWER <= self._power[0] <= MOST_POWER and self._power[1] >= 0)
