"""One owner's polynomial as a Kalman filter over its weights, and the cache of these filters.

A filter is a function of the owner's history and of arrays that only a refresh changes. Replaying the
history therefore gives the same bits as keeping the filter, and the cache cannot change a result. For
the same reason no expression here adds two products, which the compiler could fuse in either order.

A filter is a flat float32 array: `NOTES` scalars; then, each `width` long, the mean of the weights, their
recent change, the sum of the vectors seen and their prior mean; then the prior covariance less the posterior
one, sixteen columns at a time. All zeros is the prior of an owner without features.
"""

from typing import Any

import numpy as np

from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.core.jit.simd import LANES, aligned_zeros, broadcast, lane_sum, load, prefetch, store
from streampref.items.features import encode_row
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, LEVEL, LONG_MOOD, SHORT_MOOD
from streampref.ratings.kernels.arrays import FADE, HISTORY, LOOKAHEAD, PRIOR, TAG, Filters, OwnerTraits
from streampref.ratings.kernels.units import rating_of, settle_unit, target_of
from streampref.ratings.scale import is_outlier

NOTES = LANES
COUNT, MISFIT, LAST_ERROR, LAST_TARGET, ALARM, SINCE_CHANGE, LAST_RATING = range(7)
MEAN, RECENT, EXPOSURE, PRIOR_MEAN, EXPLAINED = range(5)

BLANK, PASSING, _FIRST_KEPT = range(3)
"""Slots: the prior, one for owners who are not worth a slot of their own, and the rest."""
_CACHE_BYTES = 64 << 20
_WORTH_KEEPING = 4
"""Replaying fewer events than this is quicker than fetching a filter from memory."""
_MOST_NOISE = 1e12


def filter_size(width: int) -> int:
    return NOTES + width * (EXPLAINED + width)


def cache_size(width: int, owners: int) -> int:
    """Slots for as many of the owners as the memory limit allows."""
    return _FIRST_KEPT + min(owners, _CACHE_BYTES // (4 * filter_size(width)))


def new_cache(width: int, size: int) -> dict[str, Any]:
    return {"slots": aligned_zeros(size, filter_size(width)), "tags": np.zeros(size, TAG)}


@subkernel
def start_of(part: int, width: int) -> int:
    return NOTES + part * width


@subkernel
def noisiness(state: np.ndarray) -> float:
    """The owner's squared errors as a multiple of those expected."""
    return (state[MISFIT] + priors.TYPICAL_RATINGS) / (state[COUNT] + priors.TYPICAL_RATINGS)


@subkernel
def _broadcast_at(vector: np.ndarray, index: int) -> Any:
    # An unsigned index spares numba's test for a negative one.
    return broadcast(vector[np.uint64(index)])


@subkernel
def covariance_times(state: np.ndarray, per_term: np.ndarray, vector: np.ndarray, block: int) -> Any:
    """Lanes `block` onwards of the posterior covariance times `vector` (width,)."""
    width = len(vector)
    first = second = third = fourth = broadcast(0)
    for tile in range(0, width, LANES):
        at = start_of(EXPLAINED + block, width) + tile * LANES
        for row in range(0, LANES, 4):
            first += load(state, at + row * LANES) * _broadcast_at(vector, tile + row)
            second += load(state, at + (row + 1) * LANES) * _broadcast_at(vector, tile + row + 1)
            third += load(state, at + (row + 2) * LANES) * _broadcast_at(vector, tile + row + 2)
            fourth += load(state, at + (row + 3) * LANES) * _broadcast_at(vector, tile + row + 3)
    return load(per_term, PRIOR * width + block) * load(vector, block) - ((first + second) + (third + fourth))


@subkernel
def project(state: np.ndarray, per_term: np.ndarray, vector: np.ndarray, gain: np.ndarray) -> tuple[Any, Any]:
    """The polynomial's mean and variance at `vector`. Overwrites `gain` with the covariance times it."""
    mean = variance = broadcast(0)
    for block in range(0, len(vector), LANES):
        values = covariance_times(state, per_term, vector, block)
        store(gain, block, values)
        mean += load(state, NOTES + block) * load(vector, block)
        variance += values * load(vector, block)
    return lane_sum(mean), max(lane_sum(variance), np.float32(0))


@kernel
def absorb(
    state: np.ndarray,
    per_term: np.ndarray,
    vector: np.ndarray,
    gain: np.ndarray,
    target: float,
    noise: float,
    alarm: float,
) -> tuple[float, float]:
    """Learn one rating and let time pass. Returns `project` from before; overwrites `state` and `gain`.

    With g = C x and s = x' g + noise, and the diagonal F of fades that draws the weights back to the prior:
    mean - prior mean = F (mean - prior mean + g error / s), and prior - C = F (prior - C + g g' / s) F.
    """
    width = len(vector)
    guess, variance = project(state, per_term, vector, gain)
    error, precision = np.float32(target) - guess, np.float32(1) / (variance + np.float32(noise))
    taste = guess - (state[NOTES + LEVEL] + state[NOTES + SHORT_MOOD] + state[NOTES + LONG_MOOD])
    for block in range(0, width, LANES):
        fade, step = load(per_term, FADE * width + block), load(gain, block) * broadcast(precision)
        mean, recent, exposure = NOTES + block, NOTES + width + block, NOTES + 2 * width + block
        usual = load(state, start_of(PRIOR_MEAN, width) + block)
        store(state, mean, (load(state, mean) - usual + step * broadcast(error)) * fade + usual)
        store(state, recent, (load(state, recent) + step * broadcast(error)) * broadcast(priors.RECENT_FADE))
        store(state, exposure, load(state, exposure) + load(vector, block))
        _explain(state, start_of(EXPLAINED + block, width), step, gain, fade, per_term[FADE])
    # Page's test: the log odds that the taste learned so far has lately done worse than none at all.
    against = -taste * (error + 0.5 * taste) * precision / noisiness(state)
    state[ALARM] = max(state[ALARM] + min(against, priors.MOST_SURPRISE), 0)
    state[COUNT] += 1
    state[SINCE_CHANGE] += 1
    state[MISFIT] += min(error * error * precision, priors.MOST_MISFIT)
    state[LAST_ERROR], state[LAST_TARGET] = error, target + vector[BIAS]
    if state[ALARM] > alarm:
        _drop_taste(state, width)
    return guess, variance


@subkernel
def _explain(state: np.ndarray, at: int, step: Any, gain: np.ndarray, fade: Any, fades: np.ndarray) -> None:
    """Add `step` times `gain` to the sixteen columns that start `at`, and fade each row and column."""
    # From the bias on, all rows fade alike.
    both = fade * broadcast(fades[BIAS])
    for row in range(LANES):
        place, factor = at + row * LANES, fade * broadcast(fades[row]) if row < BIAS else both
        store(state, place, (load(state, place) + step * broadcast(gain[row])) * factor)
    for tile in range(LANES, len(gain), LANES):
        for row in range(LANES):
            place = at + (tile + row) * LANES
            store(state, place, (load(state, place) + step * _broadcast_at(gain, tile + row)) * both)


@subkernel
def _drop_taste(state: np.ndarray, width: int) -> None:
    """Return all weights but the level and the moods to their prior."""
    state[ALARM] = state[SINCE_CHANGE] = 0
    for term in range(BIAS, width):
        state[start_of(MEAN, width) + term] = state[start_of(PRIOR_MEAN, width) + term]
        state[start_of(RECENT, width) + term] = 0
    for place in range(width * width):
        if place >= BIAS * LANES or place % LANES >= BIAS:
            state[start_of(EXPLAINED, width) + place] = 0


@subkernel
def rating_noise(hyper: np.ndarray, weight: float) -> float:
    return min(max(hyper[0].noise / weight, priors.LEAST_NOISE), _MOST_NOISE)


@subkernel
def counts(subjects: np.ndarray, event: np.void) -> bool:
    """Whether the event has not been erased, and its subject is still there and not apart."""
    subject = subjects[event["subject"]]
    return event["weight"] > 0 and event["time"] > subject.born and not subject.apart


@subkernel
def absorb_event(filters: Filters, slot: int, event: np.void) -> tuple[float, float]:
    state, vector = filters.slots[slot], filters.vectors[event["subject"]]
    state[LAST_RATING] = rating = target_of(filters.scale, filters.tags[slot], event)
    target = rating - vector[BIAS]
    noise = rating_noise(filters.hyper, event["weight"]) + filters.subjects[event["subject"]].uncertainty
    return absorb(state, filters.per_term, vector, filters.gain, target, noise, filters.hyper[0].alarm)


@subkernel
def prefetch_history(filters: Filters, owner: int) -> None:
    for place in range(LOOKAHEAD):
        event = filters.first_hints[owner, place]
        prefetch(filters.log.events, event)
        prefetch(filters.hints, event)


@kernel
def gather(filters: Filters, owner: int, slot: int) -> int:
    """Overwrite `filters.chain` with the owner's events that count, newest first, and the slot's tag with
    their unit. Returns how many.

    Following links through a large pool would wait for memory at each one. So each walk leaves hints of
    where it went, and the next asks for those places early. A stale hint costs only time.
    """
    events, chain, event, length = filters.log.events, filters.chain, filters.log.users[owner].newest, 0
    filters.tags[slot].spread = outliers = 0
    prefetch_history(filters, owner)
    while event and length < HISTORY:
        prefetch(events, filters.hints[event])
        prefetch(filters.hints, filters.hints[event])
        prefetch(filters.vectors, events[event].subject * len(filters.vector))
        if length < LOOKAHEAD:
            filters.first_hints[owner, length] = event
        else:
            filters.hints[chain[length - LOOKAHEAD]] = event
        chain[length] = event
        if counts(filters.subjects, events[event]):
            length += 1
            outliers += is_outlier(filters.scale, rating_of(filters.scale, events[event]))
        event = events[event].older
    return settle_unit(filters.scale, filters.tags[slot], events, chain[:length]) if outliers else length


@subkernel
def has_features(owners: OwnerTraits, owner: int) -> bool:
    spans = owners.sparse.spans
    return owner < len(spans) and spans[owner].stop > spans[owner].start


@kernel
def _start_from_features(owners: OwnerTraits, owner: int, state: np.ndarray) -> None:
    width = owners.effects.shape[1]
    encode_row(owners.encoder, owners.sparse, owner, owners.scratch)
    for block in range(0, width, LANES):
        values = broadcast(0)
        for trait in range(len(owners.scratch)):
            values += broadcast(np.float32(owners.scratch[trait])) * load(owners.effects[trait], block)
        store(state, start_of(MEAN, width) + block, values)
        store(state, start_of(PRIOR_MEAN, width) + block, values)


@subkernel
def start_filter(filters: Filters, owner: int, slot: int) -> None:
    """Put the owner's prior in the slot, which then belongs to nobody."""
    state = filters.slots[slot]
    for at in range(0, len(state), LANES):
        store(state, at, broadcast(0))
    filters.tags[slot].owner = filters.tags[slot].spread = 0
    if has_features(filters.owners, owner):
        _start_from_features(filters.owners, owner, state)


@shared_kernel
def _replay(filters: Filters, owner: int, slot: int) -> None:
    start_filter(filters, owner, slot)
    for place in range(gather(filters, owner, slot) - 1, -1, -1):
        absorb_event(filters, slot, filters.log.events[filters.chain[place]])
    filters.tags[slot].owner, filters.tags[slot].last_seen = owner, filters.log.users[owner].last_seen


@subkernel
def _own_slot(tags: np.ndarray, owner: int) -> int:
    return _FIRST_KEPT + int(np.uint32(owner) % np.uint32(len(tags) - _FIRST_KEPT))


@kernel
def uncache(tags: np.ndarray, owner: int) -> None:
    for slot in (_own_slot(tags, owner), np.int64(PASSING)):
        if tags[slot].owner == owner:
            tags[slot].owner = 0


@subkernel
def prefetch_owner(filters: Filters, owner: int) -> None:
    """Ask for what `prefetch_filter` reads."""
    prefetch(filters.log.users, owner)
    prefetch(filters.tags, _own_slot(filters.tags, owner))
    prefetch(filters.first_hints, owner * LOOKAHEAD)


@subkernel
def prefetch_filter(filters: Filters, owner: int) -> None:
    """Ask for the owner's filter if it is cached, and otherwise for the start of their history."""
    slot, size = _own_slot(filters.tags, owner), filters.slots.shape[1]
    if filters.tags[slot].owner == owner:
        for at in range(slot * size, (slot + 1) * size, LANES):
            prefetch(filters.slots, at)
    else:
        prefetch_history(filters, owner)


@subkernel
def load_filter(filters: Filters, owner: int, keep: bool) -> int:
    """The slot that holds the owner's filter, replayed if need be. Only with `keep` may it oust another's."""
    if owner == 0:
        return BLANK
    record, tags = filters.log.users[owner], filters.tags
    own = _own_slot(filters.tags, owner)
    if tags[own].owner == owner and tags[own].last_seen == record.last_seen:
        return own
    # Someone who has been away for many times the cache's size will not be back before their slot is taken.
    frequent = filters.log.pool[0].clock - record.last_seen < 4 * len(tags)
    slot = own if keep and frequent and record.count >= _WORTH_KEEPING else PASSING
    if tags[slot].owner != owner or tags[slot].last_seen != record.last_seen:
        _replay(filters, owner, slot)
    return slot
