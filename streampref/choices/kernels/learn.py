"""The kernels that learn comparisons as they come."""

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.arrays import (
    LOOKAHEAD,
    ChoiceArrays,
    compute_vector,
    effect_keys,
    frozen_shift,
    live_shift,
)
from streampref.choices.kernels.cache import VARIED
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
from streampref.choices.kernels.propagation import fit_sites, sites_needed
from streampref.choices.kernels.replay import add_frozen, load_filter
from streampref.choices.kernels.teaching import teach_alternatives, teach_population
from streampref.core.history import Log, append
from streampref.core.ids import NOBODY
from streampref.core.jit import inlined_kernel, kernel, subkernel
from streampref.core.jit.simd import prefetch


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


@subkernel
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


@kernel
def learn_path(arrays: ChoiceArrays, user: int, sides: np.ndarray, kinds: np.ndarray, weight: float) -> None:
    """The comparisons of a pick or a ranking. kinds (n,); sides (2n,) variants, winner and loser in turn."""
    slot, weight = 0, _as_stored(weight)
    for i in range(len(kinds)):
        if kinds[i] <= FIRST:
            slot = load_filter(arrays, user if arrays.personal else NOBODY)
        ranked = sites_needed(kinds, i, len(kinds))
        if ranked:
            for j in range(ranked):
                a, b = sides[2 * (i + j)], sides[2 * (i + j) + 1]
                compute_vector(arrays.items, a, arrays.scratch)
                compute_vector(arrays.items, b, arrays.scratch)
                add_frozen(arrays, j, a, b, kinds[i + j])
            teach_alternatives(arrays, slot, ranked, _people(arrays, slot, weight) or weight)
            fit_sites(arrays.prior, arrays.cache, slot, arrays.items.vectors, ranked)
        _learn_in(arrays, slot, user, sides[2 * i], sides[2 * i + 1], kinds[i], weight)


@subkernel
def _prefetch_histories(log: Log, users: np.ndarray, now: int, cursors: np.ndarray) -> None:
    """Walk the histories of the next few users one link each, so that they are cached in time."""
    for place in range(LOOKAHEAD):
        cursors[place] = log.events[cursors[place]].older
        prefetch(log.events, cursors[place])
    if now + LOOKAHEAD + 4 < len(users):
        prefetch(log.users, users[now + LOOKAHEAD + 4])
        cursors[now % LOOKAHEAD] = log.users[users[now + LOOKAHEAD]].newest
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
        _prefetch_histories(arrays.log, users, i, arrays.cursors)
        a, b = sides[2 * i], sides[2 * i + 1]
        out[i, 0], out[i, 1] = learn(arrays, users[i], a, b, kinds[i], weights[i], True)
