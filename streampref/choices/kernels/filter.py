"""One user's Gaussian posterior under each cluster, updated a comparison at a time.

The state is a vector of `width` numbers whose prior covariance is the identity:

    [ taste: `dims` weights on the item vectors | item effects: HELD_EFFECTS | noise: 2 ]

An item effect is the user's liking for one item beyond what its vector explains; the state holds those of
the items that came most recently. The two noises let the comparisons of one pick or ranking share their
alternatives' noise. The last component is no cluster but a wide prior, open only to users whose taste has
been seen to change.

A short history's covariance is kept as `identity - rows' rows`, with a row for each comparison. From
MOST_ROWS on it is kept whole, as the base.
"""

import math

import numpy as np

from streampref.choices import priors
from streampref.choices.kernels.cache import (
    BASE,
    FIRST_ROW,
    HELD_EFFECTS,
    KNOWN,
    MEAN,
    MOST_ROWS,
    UNASSIGNED,
    FilterCache,
    Prior,
    has_base,
    place_of,
    shape_of,
    size_of,
    slot_size,
)
from streampref.choices.kernels.likelihoods import (
    FIRST,
    NEXT_WINNER,
    SAME_LOSER,
    at_site,
    observe,
    repeated,
)
from streampref.core.jit import subkernel
from streampref.core.jit.simd import LANES, broadcast, load, store
from streampref.core.jit.vectors import add_scaled, dot

_HALF_NOISE = math.sqrt(0.5)


@subkernel
def multiply(
    matrix: np.ndarray, at: int, vector: np.ndarray, rows: int, width: int, out: np.ndarray, out_at: int
) -> None:
    """out = vector @ matrix, for a square matrix and a flat vector that is zero from `rows` on."""
    for k in range(0, width, LANES):
        # Four sums, so that each addition need not wait for the one before.
        first = second = third = fourth = broadcast(0.0)
        for i in range(0, min(rows, width), 4):
            row = at + i * width + k
            first += broadcast(vector[np.uint64(i)]) * load(matrix, row)
            second += broadcast(vector[np.uint64(i + 1)]) * load(matrix, row + width)
            third += broadcast(vector[np.uint64(i + 2)]) * load(matrix, row + 2 * width)
            fourth += broadcast(vector[np.uint64(i + 3)]) * load(matrix, row + 3 * width)
        store(out, out_at + k, (first + second) + (third + fourth))


@subkernel
def start(
    prior: Prior, cache: FilterCache, slot: int, traits: np.ndarray, changed: bool, assigned: int
) -> None:
    """Clear a slot for a user with no comparisons.

    traits (at least traits,): the user's encoded features. `assigned` is their cluster, or UNASSIGNED.
    """
    components, width = shape_of(prior)
    state, memory, weight = cache.slots[slot], cache.memory, 0.0
    state.length = state.opened = state.winner_noise = state.site = state.sites = 0
    state.assigned = assigned
    for effect in range(HELD_EFFECTS):
        state.held[effect] = 0
    for c in range(components):
        state.membership[c] = 0.0
        if c == assigned or (assigned == UNASSIGNED and (c < components - 1 or changed)):
            at, tilt = place_of(prior, slot, c), 0.0
            for k in range(0, width, LANES):
                store(memory, at + k, load(prior.means, c * width + k))
                store(memory, at + KNOWN * width + k, broadcast(0.0))
            for t in range(len(prior.mean_by_trait)):
                add_scaled(memory, at, traits[t], prior.mean_by_trait, t * width, width)
                tilt += traits[t] * prior.share_by_trait[t, c]
            tilt = min(max(tilt, -priors.MOST_TILT), priors.MOST_TILT)
            state.membership[c] = prior.shares[c] * (math.exp(tilt) if tilt else 1.0)
            weight += state.membership[c]
            cache.steps[c].effect_square = cache.steps[c].effect_known = 0.0
    for c in range(components):
        state.membership[c] /= weight
    if changed:
        at = place_of(prior, slot, components - 1) + BASE * width
        for k in range(0, width * width, LANES):
            store(memory, at + k, load(prior.wide, k))


@subkernel
def _fresh_variance(prior: Prior, component: int, index: int) -> float:
    """The prior variance of a coordinate."""
    return prior.wide[index, index] if component == len(prior.means) - 1 else 1.0


@subkernel
def place_of_effect(cache: FilterCache, slot: int, held: int) -> int:
    """Or -1. The search has no early exit, since its branch would seldom be foreseen."""
    place = 0
    for effect in range(HELD_EFFECTS):
        place += (effect + 1) * (cache.slots[slot].held[effect] == np.int32(held))
    return place - 1


@subkernel
def aim(
    prior: Prior,
    cache: FilterCache,
    slot: int,
    vectors: np.ndarray,
    a: int,
    b: int,
    key_a: int,
    key_b: int,
    kind: int,
) -> float:
    """Make the cache's x a comparison, and return the variance of its item effects that are not held."""
    width, state, x, unopened = shape_of(prior)[1], cache.slots[slot], cache.x, 0.0
    for k in range(0, width, LANES):
        store(x, k, load(vectors, a * width + k) - load(vectors, b * width + k))
    state.reach = prior.dims
    if key_a != key_b:
        for held, sign in ((key_a, 1.0), (key_b, -1.0)):
            if held:
                effect = place_of_effect(cache, slot, held)
                if effect < 0:
                    unopened += prior.item_effect**2
                else:
                    x[prior.dims + effect], state.reach = sign * prior.item_effect, size_of(prior)
    if kind > FIRST:
        kept = state.winner_noise ^ (kind >= NEXT_WINNER)
        x[prior.dims + HELD_EFFECTS + kept] = -_HALF_NOISE if kind == SAME_LOSER else _HALF_NOISE
        state.reach = size_of(prior)
    return unopened


@subkernel
def project_component(
    prior: Prior, cache: FilterCache, slot: int, c: int, unopened: float, noise: float
) -> float:
    """Work out one component's gain, mean and variance along x. Returns the variance that is not held."""
    width, state, memory, x = shape_of(prior)[1], cache.slots[slot], cache.memory, cache.x
    at, gain = place_of(prior, slot, c), c * width
    if has_base(prior, state.length, c):
        multiply(memory, at + BASE * width, x, state.reach, width, cache.gains, gain)
    else:
        rows, count, reach = at + FIRST_ROW * width, min(state.length, MOST_ROWS), min(state.reach, width)
        for row in range(count):
            cache.overlaps[row] = dot(memory, rows + row * width, x, 0, reach)
        for k in range(0, width, LANES):
            sums = load(x, k)
            for row in range(count):
                sums -= broadcast(cache.overlaps[row]) * load(memory, rows + row * width + k)
            store(cache.gains, gain + k, sums)
    fresh = unopened * _fresh_variance(prior, c, prior.dims) + noise
    cache.steps[c].mean = dot(memory, at, x, 0, width)
    cache.steps[c].variance = max(dot(cache.gains, gain, x, 0, width), 0.0) + fresh
    return fresh


@subkernel
def project(
    prior: Prior,
    cache: FilterCache,
    slot: int,
    vectors: np.ndarray,
    a: int,
    b: int,
    key_a: int,
    key_b: int,
    kind: int,
) -> float:
    """Work out the mean and variance of `utility(a) - utility(b)` under each component, less offsets.

    vectors (variants, width) float32. `key_a` and `key_b` name the items' item effects; 0 is none. Overwrites
    the cache's x, gains and steps. Returns the variance of the coordinates that `absorb` will have to open.
    """
    unopened = aim(prior, cache, slot, vectors, a, b, key_a, key_b, kind)
    noise = 1.0 if kind == FIRST else 0.5 if kind > FIRST else 0.0
    for c in range(len(prior.means)):
        if cache.slots[slot].membership[c] > 0:
            project_component(prior, cache, slot, c, unopened, noise)
    return unopened + noise


@subkernel
def _open(prior: Prior, cache: FilterCache, slot: int, index: int, value: float, used: bool) -> None:
    """Give one coordinate of the state a fresh prior, and the weight `value` in the comparison at hand."""
    components, width = shape_of(prior)
    state, memory = cache.slots[slot], cache.memory
    cache.x[index] = value
    for c in range(components):
        if state.membership[c] > 0:
            cache.gains[c, index] = value * _fresh_variance(prior, c, index)
            if used:
                at = place_of(prior, slot, c)
                if index < prior.dims + HELD_EFFECTS:
                    cache.steps[c].effect_square += memory[at + index] ** 2
                    cache.steps[c].effect_known += memory[at + KNOWN * width + index]
                whole = has_base(prior, state.length, c)
                for row in range(FIRST_ROW + (0 if whole else state.length)):
                    memory[np.uint64(at + row * width + index)] = 0
                if whole:
                    base = at + BASE * width
                    for k in range(0, width, LANES):
                        store(memory, base + index * width + k, broadcast(0.0))
                    for k in range(size_of(prior)):
                        memory[np.uint64(base + k * width + index)] = 0
                    memory[base + index * width + index] = _fresh_variance(prior, c, index)


@subkernel
def _open_coordinates(prior: Prior, cache: FilterCache, slot: int, key_a: int, key_b: int, kind: int) -> None:
    state = cache.slots[slot]
    for side in range(2):
        held, sign = (key_a, 1.0) if side == 0 else (key_b, -1.0)
        cache.opened[side] = cache.noise_opened[side] = -1
        if held and key_a != key_b and place_of_effect(cache, slot, held) < 0:
            if cache.x[prior.dims + state.opened % HELD_EFFECTS] != 0:
                state.opened += 1
            effect = state.opened % HELD_EFFECTS
            index, used = prior.dims + effect, state.opened >= HELD_EFFECTS
            _open(prior, cache, slot, index, sign * prior.item_effect, used)
            state.held[effect], cache.opened[side] = held, index
            state.opened += 1
        if kind == FIRST or (kind > FIRST and side == (kind != SAME_LOSER)):
            state.winner_noise ^= kind == NEXT_WINNER
            cache.noise_opened[side] = prior.dims + HELD_EFFECTS + (state.winner_noise ^ side)
            _open(prior, cache, slot, cache.noise_opened[side], sign * _HALF_NOISE, True)


@subkernel
def _fold(memory: np.ndarray, at: int, size: int, width: int) -> None:
    """base = identity - rows' rows."""
    base, rows = at + BASE * width, at + FIRST_ROW * width
    for k in range(0, width * width, LANES):
        store(memory, base + k, broadcast(0.0))
    for i in range(size):
        memory[base + i * width + i] = 1
    for k in range(0, width, LANES):
        for i in range(0, size, 4):
            first = second = third = fourth = broadcast(0.0)
            for row in range(MOST_ROWS):
                values, scales = load(memory, rows + row * width + k), rows + row * width + i
                first += broadcast(memory[np.uint64(scales)]) * values
                second += broadcast(memory[np.uint64(scales + 1)]) * values
                third += broadcast(memory[np.uint64(scales + 2)]) * values
                fourth += broadcast(memory[np.uint64(scales + 3)]) * values
            target = base + i * width + k
            store(memory, target, load(memory, target) - first)
            store(memory, target + width, load(memory, target + width) - second)
            store(memory, target + 2 * width, load(memory, target + 2 * width) - third)
            store(memory, target + 3 * width, load(memory, target + 3 * width) - fourth)


@subkernel
def _downdate(memory: np.ndarray, base: int, row: int, size: int, width: int) -> None:
    """base -= row' row. It stays symmetric to the bit."""
    for k in range(0, width, LANES):
        values = load(memory, row + k)
        for i in range(size):
            target = base + i * width + k
            store(memory, target, load(memory, target) - broadcast(memory[np.uint64(row + i)]) * values)


@subkernel
def noise_of(kind: int) -> float:
    """The noise that is not in the state. A pair's has variance one, which fixes the unit of utility."""
    return priors.ORDER_NOISE if kind >= FIRST else 1.0


@subkernel
def absorb(
    prior: Prior,
    cache: FilterCache,
    slot: int,
    key_a: int,
    key_b: int,
    kind: int,
    weight: float,
    shift: float,
    shift_variance: float,
) -> float:
    """Learn the comparison that `project` has just worked out, and return its probability.

    `shift` is the difference of the items' offsets. Leaves each component's slope and curvature in steps.
    With the gain g = C x: mean += slope g, C -= curvature g g', and membership *= the chance.
    """
    components, width = shape_of(prior)
    state, memory, evidence = cache.slots[slot], cache.memory, 0.0
    _open_coordinates(prior, cache, slot, key_a, key_b, kind)
    by_site, weight = state.site < state.sites, min(weight, priors.MOST_REPEATS)
    noise = 0.0 if by_site else noise_of(kind) + shift_variance
    for c in range(components):
        if state.membership[c] > 0:
            step, at = cache.steps[c], place_of(prior, slot, c)
            mean, variance = step.mean + shift, step.variance + noise
            if by_site:
                observed = at_site(cache.sites[c, state.site], mean, variance)
            else:
                observed = observe(kind, mean, variance, prior.ties)
            chance, step.slope, step.curvature = repeated(observed, weight, variance, noise)
            state.membership[c] *= chance
            evidence += state.membership[c]
            slope, root = broadcast(step.slope), broadcast(math.sqrt(step.curvature))
            whole = has_base(prior, state.length, c)
            row_at = at + (FIRST_ROW + (0 if whole else state.length)) * width
            for k in range(0, width, LANES):
                gain = load(cache.gains, c * width + k)
                row = root * gain
                store(memory, at + k, load(memory, at + k) + slope * gain)
                store(memory, at + KNOWN * width + k, load(memory, at + KNOWN * width + k) + row * row)
                store(memory, row_at + k, row)
            if whole:
                _downdate(memory, at + BASE * width, row_at, size_of(prior), width)
            elif state.length == MOST_ROWS - 1:
                _fold(memory, at, size_of(prior), width)
    state.length += 1
    state.site += 1
    for c in range(components):
        share = state.membership[c] / evidence
        state.membership[c] = share if share > priors.NEGLIGIBLE_MEMBERSHIP else 0.0
    return evidence


def posterior_at(prior: Prior, cache: FilterCache, slot: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The components that are still possible, (k,), with their means (k, width) and covariances."""
    components, width = prior.means.shape
    state = cache.slots[slot]
    possible, length = np.flatnonzero(state["membership"][:components]), int(state["length"])
    size = slot_size(prior)
    memory = cache.memory[slot * size : (slot + 1) * size].reshape(components, -1, width)[possible]
    whole = (length >= MOST_ROWS) | (possible == components - 1)
    rows = memory[:, FIRST_ROW : FIRST_ROW + length * (length < MOST_ROWS)].astype(float)
    covariances = np.where(whole[:, None, None], memory[:, BASE:], np.eye(width) - rows.mT @ rows)
    return possible, memory[:, MEAN].astype(float), covariances
