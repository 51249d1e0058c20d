"""The kernels that learn comparisons as they come."""

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.arrays import (
    LOOKAHEAD,
    ChoiceArrays,
    compute_vector,
    effect_keys,
    frozen_shift,
    live_appeal,
    live_shift,
)
from streampref.choices.kernels.cache import VARIED, shape_of
from streampref.choices.kernels.changes import uncache, watch_for_change
from streampref.choices.kernels.exposure import add_shown
from streampref.choices.kernels.filter import absorb, noise_of, project
from streampref.choices.kernels.forecast import (
    calibrate,
    chance_of,
    forecast,
    pooled_forecast,
    without_own_sharpness,
)
from streampref.choices.kernels.likelihoods import FIRST, LOSS, WIN
from streampref.choices.kernels.paths import KIND, LOSER, WINNER, trace_path
from streampref.choices.kernels.propagation import fit_sites, sites_needed
from streampref.choices.kernels.replay import add_frozen, load_filter
from streampref.choices.kernels.shares import pick_shares
from streampref.choices.kernels.shelf import prefetch_filter
from streampref.choices.kernels.teaching import teach_alternatives, teach_population
from streampref.core.history import append
from streampref.core.ids import NOBODY
from streampref.core.jit import inlined_kernel, kernel, shared_kernel, subkernel
from streampref.core.jit.simd import LANES, load, prefetch, store

USER, WEIGHT, COUNT, FORECAST, BARE = range(HEAD := 5)
"""An answer's first numbers. The first FORECAST items get shares. BARE ones are item rows, not variants."""


@subkernel
def _record(arrays: ChoiceArrays, user: int, a: int, b: int, kind: int, weight: float) -> int:
    """Add a comparison to the history, and return its time."""
    log, variants = arrays.log, arrays.items.variants
    record, clock = log.events[append(log, user)], log.pool[0].clock
    record.a, record.b, record.weight, record.kind = a, b, weight, kind
    for row in (a, b, np.int64(variants[a].item_row), np.int64(variants[b].item_row)):
        variants[row].last_seen = clock
    return clock


@subkernel
def _as_stored(weight: float) -> float:
    """The weight as the history will hold it, so that a rebuilt filter is the same."""
    return np.float64(np.float32(max(weight, priors.LEAST_WEIGHT)))


@subkernel
def _people(arrays: ChoiceArrays, slot: int, weight: float) -> float:
    """How many people an answer stands for, or 0 if its weight counts one person's repeats."""
    state = arrays.cache.slots[slot]
    if state.user == NOBODY:
        return weight
    return weight / arrays.usual_weight if state.weight in (0.0, weight) else 0.0


@shared_kernel
def _learn_in(
    arrays: ChoiceArrays, slot: int, user: int, a: int, b: int, kind: int, weight: float
) -> tuple[float, float]:
    """One comparison of two variants that `a` did not lose, with the user's filter in `slot`."""
    prior, cache, items, state = arrays.prior, arrays.cache, arrays.items, arrays.cache.slots[slot]
    compute_vector(items, a, arrays.scratch)
    compute_vector(items, b, arrays.scratch)
    key_a, key_b = effect_keys(items, a, b)
    unopened = project(prior, cache, slot, items.vectors, a, b, key_a, key_b, kind)
    live, live_variance = live_shift(arrays, a, b)
    wins = losses = pooled_wins = pooled_losses = exposure = 0.5  # nothing asks for those within an answer
    if kind <= FIRST:
        wins, losses, exposure = forecast(arrays, slot, live, live_variance + noise_of(kind))
        pooled_wins, pooled_losses = pooled_forecast(arrays, live, unopened + live_variance + noise_of(kind))
    frozen, frozen_variance = frozen_shift(arrays, a, b)
    by_site, people = state.site < state.sites, _people(arrays, slot, weight)
    repeats = 1.0 if state.user == NOBODY or state.sampled else weight
    absorb(prior, cache, slot, key_a, key_b, kind, repeats, frozen, frozen_variance)
    if kind < FIRST:
        add_shown(arrays, slot, a, b)
    if by_site:
        live, live_variance = frozen, 0.0
    teach_population(arrays, slot, a, b, kind, people or weight, people > 0, live, live_variance)

    chance, pooled = chance_of(arrays.live, wins, losses), chance_of(arrays.live, pooled_wins, pooled_losses)
    watched = without_own_sharpness(arrays, slot, chance)
    if kind == WIN and 1 / priors.HEAVY <= (people or weight) <= priors.HEAVY:
        calibrate(arrays, slot, wins, losses, exposure)
    state.time, state.replayed = _record(arrays, user, a, b, kind, weight), state.replayed + 1
    arrays.live.calibration[0].alarms *= 1 - 1 / priors.CALIBRATION_SPAN
    if state.user != NOBODY:
        changed = watch_for_change(arrays.log, user, kind, watched)
        arrays.live.calibration[0].alarms += changed
        if state.weight == 0 and weight == 1:
            state.weight, state.sampled = 1.0, True
        # Another answer can show the user's weights to be sampling weights, or not to be.
        if changed or not (state.weight == VARIED or (state.sampled and state.weight == weight)):
            uncache(arrays, user)
    return chance, pooled


@inlined_kernel
def learn(
    arrays: ChoiceArrays, user: int, a: int, b: int, outcome: int, weight: float, bare: bool
) -> tuple[float, float]:
    """Predict, then learn, one pair. Returns the user's and a stranger's probability that `a` wins.

    `a` and `b` are variants, or with `bare` the item rows whose current variants are meant.
    """
    if bare:
        a, b = arrays.items.variants[a].current, arrays.items.variants[b].current
    lost = outcome == LOSS
    if lost:
        a, b, outcome = b, a, WIN
    slot = load_filter(arrays, user if arrays.personal else NOBODY)
    chance, pooled = _learn_in(arrays, slot, user, a, b, outcome, _as_stored(weight))
    return (1 - chance, 1 - pooled) if lost else (chance, pooled)


@subkernel
def fill_market(arrays: ChoiceArrays, variants: np.ndarray) -> None:
    items, market, width = arrays.items, arrays.market, shape_of(arrays.prior)[1]
    for i in range(len(variants)):
        variant = int(variants[i])
        compute_vector(items, variant, arrays.scratch)
        for k in range(0, width, LANES):
            store(market.vectors, i * width + k, load(items.vectors, variant * width + k))
        market.item_rows[i] = items.variants[variant].item_row
        market.appeals[i, 0], market.appeals[i, 1] = live_appeal(arrays, items.sparse, variant)


@subkernel
def _forecast_shares(arrays: ChoiceArrays, user: int, variants: np.ndarray, out: np.ndarray) -> None:
    """out (2 variants,) gets the shares for the user, and then for a stranger."""
    market, count = arrays.market, len(variants)
    fill_market(arrays, variants)
    for side in range(2):
        shares, whose = out[side * count : (side + 1) * count], NOBODY if side else user
        if side and not (user and arrays.personal):
            for i in range(count):
                shares[i] = out[i]
        else:
            pick_shares(arrays, whose, market.vectors, market.item_rows[:count], market.appeals, shares)


@subkernel
def _learn_path(arrays: ChoiceArrays, user: int, variants: np.ndarray, length: int, weight: float) -> None:
    slot, path, kinds = 0, arrays.path, arrays.path[KIND]
    for i in range(length):
        if kinds[i] <= FIRST:
            slot = load_filter(arrays, user if arrays.personal else NOBODY)
        ranked = sites_needed(kinds, i, length)
        if ranked:
            for j in range(ranked):
                a, b = int(variants[path[WINNER, i + j]]), int(variants[path[LOSER, i + j]])
                compute_vector(arrays.items, a, arrays.scratch)
                compute_vector(arrays.items, b, arrays.scratch)
                add_frozen(arrays, j, a, b, kinds[i + j])
            teach_alternatives(arrays, slot, ranked, _people(arrays, slot, weight) or weight)
            fit_sites(arrays.prior, arrays.cache, slot, arrays.items.vectors, ranked)
        a, b = int(variants[path[WINNER, i]]), int(variants[path[LOSER, i]])
        _learn_in(arrays, slot, user, a, b, kinds[i], weight)


@subkernel
def find_variants(arrays: ChoiceArrays, answers: np.ndarray) -> int:
    """Put variants in place of the first answer's item rows, if it has those. Returns their number."""
    count = int(answers[COUNT])
    for i in range(HEAD, HEAD + count * int(answers[BARE])):
        answers[i] = arrays.items.variants[int(answers[i])].current
    answers[BARE] = 0
    return count


@shared_kernel
def learn_orders(arrays: ChoiceArrays, answers: np.ndarray, out: np.ndarray) -> int:
    """Predict, then learn, picks and rankings. Returns how many comparisons they made.

    `answers` is flat, and has for each the HEAD, then COUNT variants, and as many levels. `out` gets each
    one's shares in turn: for its user, and for a stranger.
    """
    comparisons = 0
    while len(answers):
        user, count, forecast = int(answers[USER]), find_variants(arrays, answers), int(answers[FORECAST])
        variants, end = answers[HEAD : HEAD + count], HEAD + 2 * count
        if forecast:
            _forecast_shares(arrays, user, variants[:forecast], out)
        length = trace_path(answers[HEAD + count : end], arrays.log.pool[0].clock, arrays.path)
        _learn_path(arrays, user, variants, length, _as_stored(answers[WEIGHT]))
        arrays.orders[0] += 1
        answers, out, comparisons = answers[end:], out[2 * forecast :], comparisons + length
    return comparisons


@subkernel
def _prefetch_users(arrays: ChoiceArrays, users: np.ndarray, now: int) -> None:
    """Fetch the next few users' filters, or else walk their histories one link each, to be cached in time."""
    log, cursors = arrays.log, arrays.cursors
    for place in range(LOOKAHEAD):
        cursors[place] = log.events[cursors[place]].older
        prefetch(log.events, cursors[place])
    if now + LOOKAHEAD + 4 < len(users):
        prefetch(log.users, users[now + LOOKAHEAD + 4])
        prefetch(arrays.shelf.places, users[now + LOOKAHEAD + 4] % len(arrays.shelf.places))
        user = users[now + LOOKAHEAD]
        cursors[now % LOOKAHEAD] = 0 if prefetch_filter(arrays.shelf, user) else log.users[user].newest
        prefetch(log.events, cursors[now % LOOKAHEAD])


@kernel
def learn_pairs(
    arrays: ChoiceArrays,
    users: np.ndarray,
    sides: np.ndarray,
    kinds: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """users, kinds, weights (n,); sides (2n,) item rows, a and b in turn; out (n, 2) gets the chances."""
    for i in range(len(users)):
        _prefetch_users(arrays, users, i)
        a, b = sides[2 * i], sides[2 * i + 1]
        out[i, 0], out[i, 1] = learn(arrays, users[i], a, b, kinds[i], weights[i], True)
