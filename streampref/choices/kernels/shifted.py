"""Forecasts that a context has shifted, and what an answer says of the shifts.

The users' filters learn as if there were no context, so they take its effects for noise and forecast too
weakly. A shifted forecast is therefore raised to a power, which is learned.
"""

import math
from typing import NamedTuple

import numpy as np

from streampref.choices.kernels.arrays import ChoiceArrays, live_appeal, whiten_row
from streampref.choices.kernels.learn import (
    COUNT,
    FORECAST,
    HEAD,
    USER,
    WEIGHT,
    fill_market,
    find_variants,
    learn,
    learn_orders,
)
from streampref.choices.kernels.predict import predict_shown
from streampref.choices.kernels.shares import pick_shares
from streampref.core.ids import NOBODY
from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.items.context_columns import has_room, words_of_first
from streampref.items.context_kernels import Located, shift, teach
from streampref.items.context_tables import ContextArrays

OWN, POOLED, PULL, INFORMATION = range(OUTPUTS := 4)
LEAST_POWER, MOST_POWER = 0.5, 3.0
_POWER_INERTIA, _POWER_SPAN = 50.0, 5000.0
_NUDGE = 0.05


class InContext(NamedTuple):
    choices: ChoiceArrays
    effects: ContextArrays
    power: np.ndarray  # (2,) with its evidence
    shifts: np.ndarray  # (most items, 2) scratch
    appeals: np.ndarray  # the same
    outputs: np.ndarray  # (OUTPUTS, most items) scratch
    rows: np.ndarray  # (2, most items) int64 scratch: variants, and their item rows


@shared_kernel
def _shares(
    parts: InContext,
    user: int,
    items: Located,
    context: np.ndarray,
    pair: bool,
    out: np.ndarray,
) -> bool:
    """Of the items in the market; `parts.appeals` gets theirs, shifted. Returns whether any has moved."""
    arrays, market, count, moved = parts.choices, parts.choices.market, len(out), False
    shifts, appeals = parts.shifts[:count], parts.appeals
    shifts[:] = 0
    shift(parts.effects, context, user if arrays.personal else NOBODY, items, items.rows[:0], shifts)
    for i in range(count):  # the power allows for the shifts' doubt
        appeals[i, 0], appeals[i, 1] = market.appeals[i, 0] + shifts[i, 0], market.appeals[i, 1]
        moved |= shifts[i, 0] != 0
    if pair:
        out[0] = predict_shown(arrays, user, market.vectors, market.item_rows, appeals)
        out[1] = 1 - out[0]
    else:
        pick_shares(arrays, user, market.vectors, market.item_rows[:count], appeals, out)
    total = 0.0
    for i in range(count * moved):
        out[i] **= parts.power[0]
        total += out[i]
    for i in range(count * moved):
        out[i] /= total
    return moved


@subkernel
def _logits_a_utility(parts: InContext, user: int, shares: np.ndarray) -> float:
    """Between the two favourites, which take the market's first rows. Doubt about tastes lessens it."""
    market, appeals = parts.choices.market, parts.appeals
    first, second = (0, 1) if shares[0] >= shares[1] else (1, 0)
    for i in range(2, len(shares)):
        if shares[i] > shares[second]:
            first, second = (i, first) if shares[i] > shares[first] else (first, i)
    for row, i in enumerate((min(first, second), max(first, second))):
        market.item_rows[row] = market.item_rows[i]
        appeals[row, 0], appeals[row, 1] = appeals[i, 0], appeals[i, 1]
        for k in range(market.vectors.shape[1]):
            market.vectors[row, k] = market.vectors[i, k]
    low = predict_shown(parts.choices, user, market.vectors, market.item_rows, appeals)
    appeals[0, 0] += _NUDGE
    high = predict_shown(parts.choices, user, market.vectors, market.item_rows, appeals)
    return math.log(high * (1 - low) / (low * (1 - high))) / _NUDGE


@subkernel
def _write_slopes(levels: np.ndarray, scale: float, out: np.ndarray) -> None:
    """The slope and minus the curvature of Plackett and Luce's log likelihood, in `log(share) / scale`.

    Each place is picked from itself and those below. If it is the larger part, they are picked as worst.
    """
    count, shares, last = len(levels), out[OWN], 0
    for i in range(count):
        out[PULL, i], out[INFORMATION, i], last = 0, 0, max(last, int(levels[i]))
    for level in range(max(last, 1)):
        here = left = 0
        for i in range(count):
            here, left = here + (levels[i] == level), left + (levels[i] >= level)
        sign, total = 1 if 2 * here <= left or not last else -1, 0.0
        picks = (here if sign > 0 else left - here) if last else 1
        for i in range(count):
            total += (shares[i] if sign > 0 else 1 / shares[i]) * (levels[i] >= level)
        for i in range(count):
            if levels[i] >= level:
                chance = (shares[i] if sign > 0 else 1 / shares[i]) / total
                picked = 1.0 * ((levels[i] == level) == (sign > 0)) if last else 1 / count  # else a tie
                out[PULL, i] += sign * (picked - picks * chance) * scale
                out[INFORMATION, i] += picks * chance * (1 - chance) * scale * scale


@subkernel
def _calibrate(power: np.ndarray, shares: np.ndarray, levels: np.ndarray) -> None:
    """One step of online Newton's method on the power, if one item came first."""
    mean, squares, won, winners = 0.0, 0.0, 0.0, 0
    for i in range(len(shares)):
        logit = math.log(shares[i]) / power[0]
        mean, squares = mean + shares[i] * logit, squares + shares[i] * logit * logit
        won, winners = won + logit * (levels[i] == 0), winners + (levels[i] == 0)
    if winners == 1:
        power[1] += max(squares - mean * mean, 0.0) - power[1] / _POWER_SPAN
        power[0] = min(max(power[0] + (won - mean) / (power[1] + _POWER_INERTIA), LEAST_POWER), MOST_POWER)


@kernel
def forecast_shifted(
    parts: InContext,
    user: int,
    items: Located,
    item_rows: np.ndarray,
    context: np.ndarray,
    pair: bool,
    out: np.ndarray,
) -> None:
    """out (n,) gets the shares of any items. item_rows (n,) include those of items without an id.

    A `pair` may be a tie or a slip, which a pick of two may not.
    """
    arrays, market = parts.choices, parts.choices.market
    for i in range(len(item_rows)):
        market.item_rows[i], row = item_rows[i], items.rows[i]
        whiten_row(arrays.items, items.sparse, row, item_rows[i], arrays.scratch, market.vectors[i])
        market.appeals[i, 0], market.appeals[i, 1] = live_appeal(arrays, items.sparse, row)
    _shares(parts, user, items, context, pair, out)


@subkernel
def _take(parts: InContext, answer: np.ndarray, context: np.ndarray, pair: bool, out: np.ndarray) -> None:
    """Predict one answer, and learn it if it has a weight. `out` is as in `learn_orders`."""
    arrays, outputs, user, weight = parts.choices, parts.outputs, int(answer[USER]), answer[WEIGHT]
    count, start = find_variants(arrays, answer), arrays.log.pool[0].clock
    variants, levels = answer[HEAD : HEAD + count], answer[HEAD + count :]
    own, pooled = outputs[OWN, :count], outputs[POOLED, :count]
    items = Located(arrays.items.sparse, parts.rows[0, :count], parts.rows[1, :count])
    for i in range(count):
        variant = items.rows[i] = int(variants[i])
        item_row = arrays.items.variants[variant].item_row  # of those without an id, one has all
        items.item_rows[i] = item_row * (arrays.items.variants[item_row].named or item_row == variant)
    own_moved = pooled_moved = False
    if context[0] or not weight:
        fill_market(arrays, variants)
        pooled_moved = weight > 0 and _shares(parts, NOBODY, items, context, pair, pooled)
        own_moved = _shares(parts, user, items, context, pair, own)
        for i in range(int(answer[FORECAST])):
            out[i], out[count + i] = own[i], pooled[i]
    if not weight:
        return
    if context[0]:
        _write_slopes(
            levels, _logits_a_utility(parts, user, own) * (parts.power[0] if own_moved else 1), outputs
        )
        if own_moved:
            _calibrate(parts.power, own, levels)
    if pair:
        chances = learn(arrays, user, items.rows[0], items.rows[1], int(levels[1] - levels[0]), weight, False)
        out[0], out[2] = out[0] if own_moved else chances[0], out[2] if pooled_moved else chances[1]
    else:
        wanted = answer[FORECAST]
        answer[FORECAST] = 0 if context[0] else wanted
        learn_orders(arrays, answer, out)
        answer[FORECAST] = wanted
    if context[0]:
        whose, stop = user * arrays.personal, arrays.log.pool[0].clock
        teach(parts.effects, context, whose, items, outputs[PULL], outputs[INFORMATION], weight, start, stop)


@kernel
def learn_shifted(
    parts: InContext, first: int, contexts: np.ndarray, answers: np.ndarray, pair: bool, out: np.ndarray
) -> int:
    """`learn_orders` in contexts, for `ContextEffects.run`. In a context, FORECAST is all the items or none.

    Of a `pair`, only the first item's shares are meant. With no weight, only the user's own are.
    """
    at = 0
    while len(answers):
        end, filled = HEAD + 2 * int(answers[COUNT]), 2 * int(answers[FORECAST])
        if at >= first:
            whose = int(answers[USER]) * parts.choices.personal
            if answers[WEIGHT] and not has_room(parts.effects, contexts, whose):
                break
            _take(parts, answers[:end], contexts, pair, out)
        answers, contexts, out, at = answers[end:], contexts[words_of_first(contexts) :], out[filled:], at + 1
    return at
