"""One owner's polynomial as a Kalman filter over its weights, and the cache of these filters.

A filter is a function of the owner's history and of arrays that only a refresh changes. Replaying the
history therefore gives the same bits as keeping the filter, and the cache cannot change a result. For
the same reason no expression here adds two products, which the compiler could fuse in either order.

A filter is a flat float32 array: `NOTES` scalars; then, each `width` long, the mean of the weights, their
recent change and the sum of the vectors seen; then the prior covariance less the posterior one. All zeros
is the prior.
"""

import numpy as np

from streampref.core.compiled import kernel, subkernel
from streampref.core.lanes import LANES, aligned_zeros, load, spread, store, total
from streampref.ratings.basis import BIAS, LEVEL, LONG_MOOD, SHORT_MOOD
from streampref.ratings.model import FADE, HISTORY, PRIOR, TAG, Filters
from streampref.ratings.scale import standardise

NOTES = LANES
COUNT, MISFIT, LAST_ERROR, LAST_TARGET, ALARM, SINCE_CHANGE = range(6)
MEAN, RECENT, EXPOSURE, EXPLAINED = range(4)

BLANK, PASSING, _FIRST_KEPT = range(3)
"""Slots: the prior, one for owners who are not worth a slot of their own, and the rest."""
_CACHE_BYTES = 64 << 20
_WORTH_KEEPING = 4
"""Replaying fewer events than this is quicker than fetching a filter from memory."""
_RECENT_FADE = 0.9
_TYPICAL_RATINGS = 8.0
"""An owner counts as typically noisy until they have given about this many ratings."""
LEAST_NOISE = 0.002
_MOST_NOISE = 1e12


def filter_size(width: int) -> int:
    return NOTES + width * (EXPLAINED + width)


def cache_size(width: int, owners: int) -> int:
    """Slots for as many of the owners as the memory limit allows."""
    return _FIRST_KEPT + min(owners, _CACHE_BYTES // (4 * filter_size(width)))


def new_cache(width: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    return aligned_zeros(size, filter_size(width)), np.zeros(size, TAG)


@subkernel
def start_of(part: int, width: int) -> int:
    return NOTES + part * width


@subkernel
def noisiness(state: np.ndarray) -> float:
    """The owner's squared errors as a multiple of those expected."""
    return (state[MISFIT] + _TYPICAL_RATINGS) / (state[COUNT] + _TYPICAL_RATINGS)


@subkernel
def covariance_times(state: np.ndarray, dials: np.ndarray, vector: np.ndarray, block: int) -> object:
    """Lanes `block` onwards of the posterior covariance times `vector` (width,)."""
    width = len(vector)
    at = start_of(EXPLAINED, width) + block
    first = second = third = fourth = spread(0)
    for row in range(0, width, 4):
        first += load(state, at) * spread(vector[row])
        second += load(state, at + width) * spread(vector[row + 1])
        third += load(state, at + 2 * width) * spread(vector[row + 2])
        fourth += load(state, at + 3 * width) * spread(vector[row + 3])
        at += 4 * width
    return load(dials, PRIOR * width + block) * load(vector, block) - ((first + second) + (third + fourth))


@subkernel
def project(
    state: np.ndarray, dials: np.ndarray, vector: np.ndarray, gain: np.ndarray
) -> tuple[float, float]:
    """The polynomial's mean and variance at `vector`. Overwrites `gain` with the covariance times it."""
    mean = variance = spread(0)
    for block in range(0, len(vector), LANES):
        lanes = covariance_times(state, dials, vector, block)
        store(gain, block, lanes)
        mean += load(state, NOTES + block) * load(vector, block)
        variance += lanes * load(vector, block)
    return total(mean), max(total(variance), np.float32(0))


@kernel
def absorb(
    state: np.ndarray,
    dials: np.ndarray,
    vector: np.ndarray,
    gain: np.ndarray,
    target: float,
    noise: float,
    alarm: float,
) -> tuple[float, float]:
    """Learn one rating and let time pass. Returns `project` from before; overwrites `state` and `gain`."""
    width = len(vector)
    guess, variance = project(state, dials, vector, gain)
    error, precision = target - guess, 1 / (variance + noise)
    taste = guess - (state[NOTES + LEVEL] + state[NOTES + SHORT_MOOD] + state[NOTES + LONG_MOOD])
    fades = dials[FADE]
    for block in range(0, width, LANES):
        fade, step = load(fades, block), load(gain, block) * spread(precision)
        at = NOTES + block
        store(state, at, (load(state, at) + step * spread(error)) * fade)
        at += width
        store(state, at, (load(state, at) + step * spread(error)) * spread(_RECENT_FADE))
        at += width
        store(state, at, load(state, at) + load(vector, block))
        for row in range(width):
            at += width
            store(state, at, (load(state, at) + step * spread(gain[row])) * (fade * spread(fades[row])))
    # Page's test: the log odds that the taste learned so far has lately done worse than none at all.
    against = -taste * (error + taste / 2) * precision / noisiness(state)
    state[ALARM] = max(state[ALARM] + min(against, alarm / 3), 0)
    state[COUNT] += 1
    state[SINCE_CHANGE] += 1
    state[MISFIT] += error * error * precision
    state[LAST_ERROR], state[LAST_TARGET] = error, target + vector[BIAS]
    if state[ALARM] > alarm:
        _drop_taste(state, width)
    return guess, variance


@subkernel
def _drop_taste(state: np.ndarray, width: int) -> None:
    """Return all weights but the level and the moods to their prior."""
    state[ALARM] = state[SINCE_CHANGE] = 0
    for row in range(EXPLAINED + width):
        if row != EXPOSURE:
            for column in range(BIAS if row < EXPLAINED + BIAS else 0, width):
                state[start_of(row, width) + column] = 0


@subkernel
def rating_noise(filters: Filters, weight: float) -> float:
    return min(max(filters.knobs[0].noise / weight, LEAST_NOISE), _MOST_NOISE)


@subkernel
def counts(filters: Filters, event: np.void) -> bool:
    """Whether the event has not been erased, and its subject is still there."""
    return event["weight"] > 0 and event["time"] > filters.subjects[event["subject"]].born


@subkernel
def absorb_event(filters: Filters, state: np.ndarray, event: np.void) -> tuple[float, float]:
    vector = filters.vectors[event["subject"]]
    target = standardise(filters.scale, event["rating"]) - vector[BIAS]
    noise = rating_noise(filters, event["weight"]) + filters.subjects[event["subject"]].doubt
    return absorb(state, filters.dials, vector, filters.gain, target, noise, filters.knobs[0].alarm)


@subkernel
def gather(filters: Filters, owner: int) -> int:
    """Overwrite `filters.chain` with the owner's events that count, newest first. Returns how many."""
    events, event, length = filters.log.events, filters.log.users[owner].newest, 0
    while event and length < HISTORY:
        filters.chain[length] = event
        length += counts(filters, events[event])
        event = events[event].older
    return length


@subkernel
def clear(filters: Filters, slot: int) -> None:
    state = filters.slots[slot]
    for at in range(0, len(state), LANES):
        store(state, at, spread(0))
    filters.tags[slot].owner = 0


@kernel
def _replay(filters: Filters, owner: int, slot: int) -> None:
    clear(filters, slot)
    state = filters.slots[slot]
    for place in range(gather(filters, owner) - 1, -1, -1):
        absorb_event(filters, state, filters.log.events[filters.chain[place]])
    filters.tags[slot].owner, filters.tags[slot].last_seen = owner, filters.log.users[owner].last_seen


@subkernel
def fetch(filters: Filters, owner: int, keep: bool) -> int:
    """The slot that holds the owner's filter, replayed if need be. Only with `keep` may it oust another's."""
    if owner == 0:
        return BLANK
    record, tags = filters.log.users[owner], filters.tags
    own = _FIRST_KEPT + owner % (len(tags) - _FIRST_KEPT)
    if tags[own].owner == owner and tags[own].last_seen == record.last_seen:
        return own
    # Someone who has been away for many times the cache's size will not be back before their slot is taken.
    frequent = filters.log.pool[0].clock - record.last_seen < 4 * len(tags)
    slot = own if keep and frequent and record.count >= _WORTH_KEEPING else PASSING
    if tags[slot].owner != owner or tags[slot].last_seen != record.last_seen:
        _replay(filters, owner, slot)
    return slot
