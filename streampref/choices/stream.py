"""The kernels that predict and learn comparisons as they come."""

import math

import numpy as np

from streampref.choices.filter import (
    HISTORY,
    MOST_WIDTH,
    absorb,
    add_scaled,
    dot,
    multiply,
    noise_of,
    project,
    shape_of,
)
from streampref.choices.forecast import (
    CALIBRATION_SPAN,
    calibrate,
    chance_of,
    forecast,
    live_mean,
    pooled_forecast,
)
from streampref.choices.likelihoods import FIRST, TIE, WIN, observe
from streampref.choices.seating import HOP, own_desk, seat
from streampref.choices.world import (
    SCOUTS,
    World,
    frozen_shift,
    live_shift,
    make_ready,
    own_of,
    whiten_row,
)
from streampref.core.compiled import kernel, subkernel
from streampref.core.history import Log, append
from streampref.core.ids import NOBODY
from streampref.core.prefetch import prefetch
from streampref.items.store import Sparse

_ALARM = 6.0
"""The log odds for a coin against the model at which a user's taste counts as changed."""
_SLIGHT = 0.02


@subkernel
def _teach_population(
    world: World, desk: int, home_a: int, home_b: int, kind: int, weight: float, strangers: bool
) -> None:
    """Update each cluster, in proportion to the user's membership, and both items' offsets."""
    prior, bench, live = world.prior, world.bench, world.live
    width, span = shape_of(prior)[1], min(live.covariances.shape[1], MOST_WIDTH)
    shift, shift_variance = live_shift(world, home_a, home_b)
    noise, pull, firmness = noise_of(kind) + shift_variance, 0.0, 0.0
    for c in range(len(prior.means)):
        share = bench.desks[desk].membership[c]
        if share > _SLIGHT:
            variance = bench.steps[c].variance + noise
            _, slope, curvature = observe(
                kind,
                weight,
                live_mean(world, c) + shift,
                variance,
                variance if strangers else noise,
                prior.ties,
            )
            slope, curvature, doubt = share * slope, share * curvature, 0.0
            if c < len(live.moves):
                multiply(live.covariances, c * span * span, bench.gains[c], 0, span, bench.x, 0)
                doubt = max(dot(bench.x, 0, bench.gains, c * width, span), 0.0)
            # The variance above allows for the population's doubt once, not for each of the repeats.
            damping = 1 / (1 + curvature * (doubt + shift_variance) * max(1 - 1 / weight, 0.0))
            if c < len(live.moves):
                add_scaled(live.moves, c * width, slope * damping, bench.x, 0, span)
                shrink = -min(curvature / (1 + curvature * doubt), 0.99 / (doubt + 1e-30))
                for i in range(prior.dims):
                    add_scaled(live.covariances, (c * span + i) * span, shrink * bench.x[i], bench.x, 0, span)
            pull, firmness = pull + slope * damping, firmness + curvature
    if home_a != home_b:
        for home, sign in ((home_a, 1.0), (home_b, -1.0)):
            offset = live.offsets[home]
            variance = 1 / (world.offset_precision + offset.precision)
            offset.mean += sign * variance * pull
            offset.precision += firmness / max(1 - firmness * variance, 0.5)


@subkernel
def _watch_for_change(log: Log, user: int, kind: int, chance: float) -> bool:
    """Page's test of the model against a coin. On an alarm the user's history restarts where the run began."""
    person = log.users[user]
    person.span += 1
    if kind in (WIN, FIRST):
        person.surprise = (
            max(person.surprise + min(math.log(0.5 / chance), _ALARM / 2.5), 0.0)
            if chance < 0.5 or person.surprise
            else 0.0
        )
    person.run = min(person.run + 1, HISTORY - HOP) if person.surprise else 0
    if person.surprise <= _ALARM:
        return False
    event, person.span = person.newest, min(person.run, person.count)
    for _ in range(person.span - 1):
        event = log.events[event].older
    log.events[event].restart = person.changed = True
    person.surprise, person.run = 0.0, 0
    return True


@kernel
def learn(
    world: World, user: int, a: int, b: int, kind: int, weight: float, reverse: bool
) -> tuple[float, float]:
    """Predict, then learn, that profile `a` beat `b` or tied with it.

    Returns the user's and a stranger's probability that `a` wins, or with `reverse` that `b` does.
    """
    prior, bench, items, log = world.prior, world.bench, world.items, world.log
    learner = user if world.personal else NOBODY
    weight = np.float32(weight)
    # Strangers have no history to rebuild the earlier comparisons of a task from, so they keep their desk.
    desk = 0 if learner == NOBODY and kind > FIRST else seat(world, learner)
    make_ready(items, a, world.scratch)
    make_ready(items, b, world.scratch)
    home_a, home_b = items.profiles[a].home, items.profiles[b].home
    own_a, own_b = own_of(items, home_a, -1), own_of(items, home_b, -2)
    unopened = project(prior, bench, desk, items.vectors, a, b, own_a, own_b, kind)
    shift, shift_variance = live_shift(world, home_a, home_b)
    wins, losses = forecast(world, desk, shift, shift_variance + noise_of(kind))
    pooled_wins, pooled_losses = pooled_forecast(world, shift, unopened + shift_variance + noise_of(kind))
    shift, shift_variance = frozen_shift(world, home_a, home_b)
    absorb(
        prior, bench, desk, own_a, own_b, kind, weight if learner else np.float32(1), shift, shift_variance
    )
    _teach_population(world, desk, home_a, home_b, kind, weight, learner == NOBODY)

    chance, pooled = chance_of(world.live, wins, losses), chance_of(world.live, pooled_wins, pooled_losses)
    if kind == WIN:
        calibrate(world.live, wins, losses)

    record, clock = log.events[append(log, user)], log.pool[0].clock
    record.a, record.b, record.weight, record.kind = a, b, weight, kind
    for row in (a, b, np.int64(home_a), np.int64(home_b)):
        items.profiles[row].born, items.profiles[row].last_seen = (
            min(items.profiles[row].born, clock - 1),
            clock,
        )
    state = bench.desks[desk]
    state.time, state.replayed = clock, state.replayed + 1
    world.live.calibration[0].alarms *= 1 - 1 / CALIBRATION_SPAN
    if learner and _watch_for_change(log, user, kind, chance):
        world.live.calibration[0].alarms += 1
        bench.desks[0].time = bench.desks[own_desk(bench, user)].time = -1
    return (1 - chance, 1 - pooled) if reverse else (chance, pooled)


@kernel
def learn_pair(
    world: World, user: int, a: int, b: int, outcome: int, weight: float, bare: bool
) -> tuple[float, float]:
    """`learn` for an outcome of 1, 0 or -1. With `bare`, a and b are homes that stand for their current profiles."""
    if bare:
        a, b = world.items.profiles[a].current, world.items.profiles[b].current
    if outcome < 0:
        a, b = b, a
    return learn(world, user, a, b, WIN if outcome else TIE, weight, outcome < 0)


@subkernel
def _scout(log: Log, users: np.ndarray, now: int, cursors: np.ndarray) -> None:
    """Walk the histories of the next few users one link each, so that they are cached when their turn comes."""
    for place in range(SCOUTS):
        cursors[place] = log.events[cursors[place]].older
        prefetch(log.events, cursors[place])
    if now + SCOUTS + 4 < len(users):
        prefetch(log.users, users[now + SCOUTS + 4])
        cursors[now % SCOUTS] = log.users[users[now + SCOUTS]].newest
        prefetch(log.events, cursors[now % SCOUTS])


@kernel
def learn_pairs(
    world: World,
    users: np.ndarray,
    homes: np.ndarray,
    outcomes: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """users, outcomes, weights (n,); homes (2n,), a and b in turn; out (n, 2) is overwritten with what `learn` returns."""
    for i in range(len(users)):
        _scout(world.log, users, i, world.cursors)
        out[i, 0], out[i, 1] = learn_pair(
            world,
            np.int64(users[i]),
            np.int64(homes[2 * i]),
            np.int64(homes[2 * i + 1]),
            outcomes[i],
            weights[i],
            np.bool_(True),
        )


@kernel
def predict_vectors(
    world: World, user: int, vectors: np.ndarray, a: int, b: int, home_a: int, home_b: int
) -> float:
    """The probability that row `a` of the whitened `vectors` beats row `b`, given no tie."""
    desk = seat(world, user if world.personal else NOBODY)
    own_a, own_b = own_of(world.items, home_a, -1), own_of(world.items, home_b, -2)
    project(world.prior, world.bench, desk, vectors, a, b, own_a, own_b, WIN)
    shift, shift_variance = live_shift(world, home_a, home_b)
    wins, losses = forecast(world, desk, shift, shift_variance + noise_of(WIN))
    return chance_of(world.live, wins, losses)


@kernel
def predict_pair(world: World, user: int, home_a: int, home_b: int) -> float:
    items = world.items
    a, b = np.int64(items.profiles[home_a].current), np.int64(items.profiles[home_b].current)
    make_ready(items, a, world.scratch)
    make_ready(items, b, world.scratch)
    return predict_vectors(world, user, items.vectors, a, b, home_a, home_b)


@kernel
def predict_pairs(world: World, users: np.ndarray, a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(users)):
        out[i] = predict_pair(world, np.int64(users[i]), np.int64(a[i]), np.int64(b[i]))


@kernel
def score_profiles(world: World, profiles: np.ndarray, taste: np.ndarray, out: np.ndarray) -> None:
    """taste (width,) float32; out (profiles,) is overwritten with each vector times the taste."""
    for i in range(len(profiles)):
        make_ready(world.items, profiles[i], world.scratch)
        out[i] = dot(world.items.vectors, profiles[i] * len(taste), taste, 0, len(taste))


@kernel
def whiten_rows(world: World, sparse: Sparse, homes: np.ndarray, out: np.ndarray) -> None:
    """out (rows of sparse, width) float32 is overwritten."""
    for row in range(len(homes)):
        whiten_row(world.items, sparse, row, homes[row], world.scratch, out[row])
