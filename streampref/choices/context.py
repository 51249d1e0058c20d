"""Choices in a context: its shifts are added to the items' utilities, and taught by the forecasts' errors.

The users' filters learn as if there were no context, so they take its effects for noise and forecast too
weakly. A shifted forecast is therefore raised to a power, which is learned.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streampref.choices.kernels.predict import predict_shown
from streampref.choices.layout import Layout
from streampref.choices.queries.posterior import Whitened, shares_among, whitened_rows
from streampref.core.codec import require
from streampref.core.ids import NOBODY
from streampref.core.types import Described, State
from streampref.items.catalogue import Shown
from streampref.items.context import ContextEffects, Located, locate

_NUDGE = 0.05
_POWER_INERTIA, _POWER_SPAN = 50.0, 5000.0
_LEAST_POWER, _MOST_POWER = 0.5, 3.0


class Shifted(NamedTuple):
    """A forecast in a context."""

    shares: np.ndarray
    moved: bool  # if not, the forecast is the one without a context
    items: Whitened  # with the shifts in their appeals
    located: Located


class ChoiceContext:
    def __init__(self, layout: Layout, effects: ContextEffects) -> None:
        self._layout, self._effects = layout, effects
        effects.with_constant = True
        self._power = 1.0, 0.0  # with its evidence

    def forecasts(
        self, context: Described, items: Sequence[Shown], users: Sequence[int], pair: bool
    ) -> list[Shifted]:
        """For each user row. A `pair` may be a tie or a slip, which a pick of two may not."""
        layout, located = self._layout, locate(self._layout.catalogue, items)
        sparse, item_rows = located.sparse.of(located.rows), layout.catalogue.item_rows_of(items)
        plain, forecasts = whitened_rows(layout, sparse, item_rows, with_controls=True), []
        for user in users:
            shifts = self._effects.shifts(context, *located, user if layout.settings.personal else NOBODY)
            shifts[:, 1] = 0  # the power allows for their doubt
            shown = plain._replace(appeals=plain.appeals + shifts)
            if pair:
                chance = layout.bound.call(predict_shown, user, *shown)
                shares = np.array([chance, 1 - chance])
            else:
                shares = np.array(shares_among(layout, user, shown))
            if moved := bool(np.count_nonzero(shifts)):
                shares **= self._power[0]
                shares /= shares.sum()
            forecasts.append(Shifted(shares, moved, shown, located))
        return forecasts

    def slopes(self, forecast: Shifted, user: int, places: list[list[int]]) -> np.ndarray:
        """(2, items): the pulls and the informations of an answer, in units of utility."""
        pulls, informations = slopes = _logit_slopes(forecast.shares, places)
        scale = self._logits_a_utility(forecast, user) * (self._power[0] if forecast.moved else 1.0)
        pulls *= scale
        informations *= scale * scale
        return slopes

    def _logits_a_utility(self, forecast: Shifted, user: int) -> float:
        """Between the two favourites. It is less where the user's taste is in doubt."""
        vectors, item_rows, appeals = forecast.items
        if len(item_rows) > 2:
            best = np.argsort(-forecast.shares, kind="stable")[:2]
            vectors, item_rows, appeals = vectors[best], item_rows[best], appeals[best]
        nudged, call = appeals.copy(), self._layout.bound.call
        nudged[0, 0] += _NUDGE
        low, high = (call(predict_shown, user, vectors, item_rows, one) for one in (appeals, nudged))
        return math.log(high * (1 - low) / (low * (1 - high))) / _NUDGE

    def calibrate(self, forecast: Shifted, places: list[list[int]]) -> None:
        """One step of online Newton's method on the power, by the first place."""
        if forecast.moved and len(places[0]) == 1:
            (power, evidence), shares = self._power, forecast.shares
            logs = np.log(shares) / power
            logs -= shares @ logs
            evidence += float(shares @ logs**2) - evidence / _POWER_SPAN
            power += logs.item(places[0][0]) / (evidence + _POWER_INERTIA)
            self._power = min(max(power, _LEAST_POWER), _MOST_POWER), evidence

    def to_state(self) -> State:
        return dict(zip(("power", "evidence"), self._power, strict=True))

    def restore(self, state: State) -> None:
        self._power = float(state["power"]), float(state["evidence"])
        require("context", _LEAST_POWER <= self._power[0] <= _MOST_POWER and self._power[1] >= 0)


def _logit_slopes(shares: np.ndarray, places: list[list[int]]) -> np.ndarray:
    """(2, items): the slope and minus the curvature of Plackett and Luce's log likelihood, in log shares.

    Each place is picked from itself and those below. If it is the larger part, they are picked as worst.
    """
    if len(shares) == 2:
        chance, won = shares.item(0), 0.5 if len(places) == 1 else 1 - places[0][0]
        return np.array([[won - chance, chance - won], [chance * (1 - chance)] * 2])
    slopes, left = np.zeros((2, len(shares))), np.ones(len(shares))
    for place in places[:-1]:
        picked = np.zeros(len(shares))
        picked[place], sign = 1, 1 if 2 * len(place) <= left.sum() else -1
        chances, rest = left * shares**sign, left - picked
        chances /= chances.sum()
        picked, left = picked if sign > 0 else rest, rest
        slopes[0] += sign * (picked - picked.sum() * chances)
        slopes[1] += picked.sum() * chances * (1 - chances)
    return slopes
