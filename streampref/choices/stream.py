"""The kernels that predict and learn one comparison, between refreshes.

A user's filter depends only on their history and on what the last refresh froze, so it can be dropped
and rebuilt at any time with the same result. What the population has learned since then is kept apart,
in `Live`, and added to first order.
"""

import math
from typing import NamedTuple

import numpy as np

from streampref.choices.filter import (
    HISTORY,
    ROWS,
    UNASSIGNED,
    Bench,
    Prior,
    absorb,
    add_scaled,
    dot,
    multiply,
    noise_of,
    project,
    start,
)
from streampref.choices.likelihoods import FIRST, TIE, WIN, normal_cdf, observe
from streampref.choices.margin import add_margins, clear_margins, widest_margin
from streampref.core.compiled import kernel, subkernel
from streampref.core.history import Log, append
from streampref.core.ids import NOBODY
from streampref.core.lanes import LANES, load, spread, store
from streampref.items.embedding import Embedding, embed_row, place_in_table
from streampref.items.features import Encoder, encode_row
from streampref.items.store import Sparse

EVENT_FIELDS = [("a", "i4"), ("b", "i4"), ("weight", "f4"), ("kind", "i1"), ("restart", "?")]
USER_FIELDS = [
    ("span", "i8"),  # comparisons since the taste last changed
    ("surprise", "f4"),  # how much better a coin has predicted the last `run` comparisons
    ("run", "i2"),
    ("changed", "?"),
]
OFFSET = np.dtype([(name, "f8") for name in ("mean", "precision", "frozen_mean", "frozen_precision")])
"""`precision` is what the choices have added to the prior's, so that zeros are an unknown item."""

CALIBRATION = np.dtype(
    [(name, "f8") for name in ("sharpness", "lapse", "sharpness_evidence", "lapse_evidence", "alarms")]
)
"""A forecast multiplies each mean difference by `sharpness`, and is never less than `lapse`.

`alarms` counts the users lately seen to change their taste.
"""

_HOP = HISTORY // 4
"""A full history sheds this many comparisons at once, since each shedding rebuilds the filter."""
_ALARM = 6.0
"""The log odds for a coin against the model at which a user's taste counts as changed."""
_CALIBRATION_SPAN = 3000.0
_SLIGHT = 0.02


class Live(NamedTuple):
    offsets: np.ndarray  # (homes,) OFFSET
    moves: np.ndarray  # (clusters, width) float32: how far each mean has moved
    covariances: np.ndarray  # (clusters, padded dims, padded dims) float32
    calibration: np.ndarray  # (1,) CALIBRATION


class Items(NamedTuple):
    profiles: np.ndarray  # the catalogue's
    sparse: Sparse
    embedding: Embedding
    root: np.ndarray  # (dims, width) float32; whitens a vector
    vectors: np.ndarray  # (profiles, width) float32, each computed on first use
    ready: np.ndarray  # (profiles,) bool


class World(NamedTuple):
    log: Log
    items: Items
    live: Live
    prior: Prior
    bench: Bench
    user_features: Sparse
    user_encoder: Encoder
    scratch: np.ndarray  # (enough for dims or traits,)
    chain: np.ndarray  # (HISTORY,) a user's events, newest first
    offset_precision: float
    personal: bool


@kernel
def whiten_row(
    items: Items, sparse: Sparse, row: int, home: int, scratch: np.ndarray, out: np.ndarray
) -> None:
    """out (width,) float32 is overwritten with the whitened vector of one row of `sparse`."""
    embed_row(items.embedding, sparse, row, home, scratch)
    dims, width = items.root.shape
    for k in range(0, width, LANES):
        sums = spread(0.0)
        for j in range(dims):
            sums += spread(scratch[j]) * load(items.root, j * width + k)
        store(out, k, sums)


@subkernel
def make_ready(items: Items, profile: int, scratch: np.ndarray) -> None:
    if not items.ready[profile]:
        whiten_row(
            items,
            items.sparse,
            np.int64(profile),
            np.int64(items.profiles[profile].home),
            scratch,
            items.vectors[profile],
        )
        items.ready[profile] = True


@subkernel
def _own(items: Items, home: int, unknown: int) -> int:
    """The name of an item's quirk. An item with a column of its own in the vectors needs none."""
    if home == NOBODY:
        return unknown
    return 0 if 0 < place_in_table(items.embedding, home) <= items.embedding.singled else home


@subkernel
def _frozen_shift(world: World, home_a: int, home_b: int) -> tuple[float, float]:
    if home_a == home_b:
        return 0.0, 0.0
    a, b, prior = world.live.offsets[home_a], world.live.offsets[home_b], world.offset_precision
    return a.frozen_mean - b.frozen_mean, 1 / (prior + a.frozen_precision) + 1 / (prior + b.frozen_precision)


@subkernel
def _live_shift(world: World, home_a: int, home_b: int) -> tuple[float, float]:
    if home_a == home_b and home_a != NOBODY:
        return 0.0, 0.0
    a, b, prior = world.live.offsets[home_a], world.live.offsets[home_b], world.offset_precision
    return a.mean - b.mean, 1 / (prior + a.precision) + 1 / (prior + b.precision)


@subkernel
def _collect(world: World, user: int, length: int) -> int:
    """Put those of a user's last events whose items are still known into the chain, and count them."""
    event, count, profiles = world.log.users[user].newest, 0, world.items.profiles
    for _ in range(length):
        record = world.log.events[event]
        a, b = profiles[record.a], profiles[record.b]
        if a.home and b.home and record.time > max(a.born, b.born):
            make_ready(world.items, record.a, world.scratch)
            make_ready(world.items, record.b, world.scratch)
            world.chain[count] = event
            count += 1
        event = record.older
    return count


@subkernel
def _assign(world: World, count: int) -> int:
    if count == 0:
        return UNASSIGNED
    clear_margins(world.bench)
    for place in range(count):
        record, profiles = world.log.events[world.chain[place]], world.items.profiles
        shift, _ = _frozen_shift(world, profiles[record.a].home, profiles[record.b].home)
        add_margins(world.prior, world.bench, world.items.vectors, record.a, record.b, record.kind, shift)
    return widest_margin(world.bench)


@kernel
def seat(world: World, user: int) -> int:
    """Bring a user's filter up to date, and return its desk."""
    prior, bench, items, person = world.prior, world.bench, world.items, world.log.users[user]
    length = min(person.span, person.count) if user else 0
    if length > HISTORY:
        length = HISTORY - _HOP + 1 + (person.span - HISTORY - 1) % _HOP
    # A short history is rebuilt faster than it is fetched from a desk outside the processor's cache.
    desk = 1 + user % (len(bench.desks) - 1) if length >= ROWS else 0
    state = bench.desks[desk]
    count, assigned = -1, UNASSIGNED
    if len(prior.doubts):
        count = _collect(world, user, length)
        assigned = _assign(world, count)
    if (
        state.user == user
        and state.time == person.last_seen
        and state.replayed == length
        and length
        and state.assigned == assigned
    ):
        return desk
    if count < 0:
        count = _collect(world, user, length)
    if len(prior.mean_by_trait):
        for t in range(len(prior.mean_by_trait)):
            world.scratch[t] = 0.0
        if user < len(world.user_features.spans) and world.user_features.spans[user].stop:
            encode_row(world.user_encoder, world.user_features, user, world.scratch)
    start(prior, bench, desk, world.scratch, person.changed, assigned)
    for place in range(count - 1, -1, -1):
        record = world.log.events[world.chain[place]]
        home_a, home_b = items.profiles[record.a].home, items.profiles[record.b].home
        own_a, own_b = _own(items, home_a, -1), _own(items, home_b, -2)
        shift, shift_variance = _frozen_shift(world, home_a, home_b)
        project(prior, bench, desk, items.vectors, record.a, record.b, own_a, own_b, record.kind)
        absorb(prior, bench, desk, own_a, own_b, record.kind, record.weight, shift, shift_variance)
    state.user, state.time, state.replayed = user, person.last_seen, length
    return desk


@subkernel
def _live_mean(world: World, component: int) -> float:
    """The mean that `project` found, with the part of the cluster's move that the user's own choices leave open."""
    width, mean = world.prior.means.shape[1], world.bench.steps[component].mean
    if component < len(world.live.moves):
        mean += dot(world.bench.gains, component * width, world.live.moves, component * width, width)
    return mean


@subkernel
def _odds(world: World, mean: float, variance: float) -> tuple[float, float]:
    """The probabilities that a wins and that b does."""
    scale, width = 1 / math.sqrt(variance), world.prior.ties.width
    gap = abs(mean) * world.live.calibration[0].sharpness
    behind = normal_cdf((-gap - width) * scale)
    ahead = normal_cdf((gap - width) * scale) if width else 1 - behind
    return (ahead, behind) if mean > 0 else (behind, ahead)


@subkernel
def _chance(live: Live, wins: float, losses: float) -> float:
    """That a wins, given no tie."""
    lapse = live.calibration[0].lapse
    return 0.5 + (0.5 - lapse) * (wins - losses) / (wins + losses)


@subkernel
def _forecast(world: World, desk: int, shift: float, noise: float) -> tuple[float, float]:
    wins = losses = 0.0
    for c in range(len(world.prior.means)):
        share = world.bench.desks[desk].membership[c]
        if share > 0:
            win, loss = _odds(world, _live_mean(world, c) + shift, world.bench.steps[c].variance + noise)
            wins, losses = wins + share * win, losses + share * loss
    return wins, losses


@subkernel
def _pooled(world: World, shift: float, noise: float) -> tuple[float, float]:
    """The forecast for a stranger of the pair that `project` has just worked out."""
    prior, x = world.prior, world.bench.x
    width = prior.means.shape[1]
    variance, wins, losses = dot(x, 0, x, 0, width) + noise, 0.0, 0.0
    for c in range(len(world.live.moves)):
        mean = dot(x, 0, prior.means, c * width, width) + dot(x, 0, world.live.moves, c * width, width)
        win, loss = _odds(world, mean + shift, variance)
        wins, losses = wins + prior.shares[c] * win, losses + prior.shares[c] * loss
    return wins, losses


@subkernel
def _calibrate(live: Live, wins: float, losses: float) -> None:
    """One step of online Newton's method towards forecasts that come true as often as they say."""
    state, given = live.calibration[0], _chance(live, wins, losses)
    plain = min(max(wins / (wins + losses), 1e-9), 1 - 1e-9)
    by_sharpness = (1 - 2 * state.lapse) * plain * (1 - plain) * math.log(plain / (1 - plain)) / given
    by_lapse = (1 - 2 * plain) / given
    state.sharpness_evidence += by_sharpness**2 - state.sharpness_evidence / _CALIBRATION_SPAN
    state.lapse_evidence += by_lapse**2 - state.lapse_evidence / _CALIBRATION_SPAN
    state.sharpness = min(
        max(state.sharpness * (1 + by_sharpness / (state.sharpness_evidence + 30)), 0.5), 1.5
    )
    state.lapse = min(max(state.lapse + by_lapse / (state.lapse_evidence + 5000), 2e-4), 0.1)


@subkernel
def _teach_population(
    world: World, desk: int, home_a: int, home_b: int, kind: int, weight: float, strangers: bool
) -> None:
    """Update each cluster, in proportion to the user's membership, and both items' offsets."""
    prior, bench, live = world.prior, world.bench, world.live
    width, span = prior.means.shape[1], live.covariances.shape[1]
    shift, shift_variance = _live_shift(world, home_a, home_b)
    noise, pull, firmness = noise_of(kind) + shift_variance, 0.0, 0.0
    for c in range(len(prior.means)):
        share = bench.desks[desk].membership[c]
        if share > _SLIGHT:
            variance = bench.steps[c].variance + noise
            _, slope, curvature = observe(
                kind,
                weight,
                _live_mean(world, c) + shift,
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
    if kind == WIN or kind == FIRST:
        person.surprise = (
            max(person.surprise + min(math.log(0.5 / chance), _ALARM / 2.5), 0.0)
            if chance < 0.5 or person.surprise
            else 0.0
        )
    person.run = min(person.run + 1, HISTORY - _HOP) if person.surprise else 0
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
    own_a, own_b = _own(items, home_a, -1), _own(items, home_b, -2)
    unopened = project(prior, bench, desk, items.vectors, a, b, own_a, own_b, kind)
    shift, shift_variance = _live_shift(world, home_a, home_b)
    wins, losses = _forecast(world, desk, shift, shift_variance + noise_of(kind))
    pooled_wins, pooled_losses = _pooled(world, shift, unopened + shift_variance + noise_of(kind))
    shift, shift_variance = _frozen_shift(world, home_a, home_b)
    absorb(
        prior, bench, desk, own_a, own_b, kind, weight if learner else np.float32(1), shift, shift_variance
    )
    _teach_population(world, desk, home_a, home_b, kind, weight, learner == NOBODY)

    chance, pooled = _chance(world.live, wins, losses), _chance(world.live, pooled_wins, pooled_losses)
    if kind == WIN:
        _calibrate(world.live, wins, losses)

    record, clock = log.events[append(log, user)], log.pool[0].clock
    record.a, record.b, record.weight, record.kind = a, b, weight, kind
    for row in (a, b, np.int64(home_a), np.int64(home_b)):
        items.profiles[row].born, items.profiles[row].last_seen = (
            min(items.profiles[row].born, clock - 1),
            clock,
        )
    state = bench.desks[desk]
    state.time, state.replayed = clock, state.replayed + 1
    world.live.calibration[0].alarms *= 1 - 1 / _CALIBRATION_SPAN
    if learner and _watch_for_change(log, user, kind, chance):
        world.live.calibration[0].alarms += 1
        bench.desks[0].time = bench.desks[1 + user % (len(bench.desks) - 1)].time = -1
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
    own_a, own_b = _own(world.items, home_a, -1), _own(world.items, home_b, -2)
    project(world.prior, world.bench, desk, vectors, a, b, own_a, own_b, WIN)
    shift, shift_variance = _live_shift(world, home_a, home_b)
    wins, losses = _forecast(world, desk, shift, shift_variance + noise_of(WIN))
    return _chance(world.live, wins, losses)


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
