"""The half of a refresh that reads ratings: sums over the histories of the owners in the window."""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float32, Float64
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, broadcast, lane_sum, load, store
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, LONG_MOOD, SHORT_MOOD
from streampref.ratings.kernels.arrays import FADE, LASTING, PRIOR, Filters, RatingArrays
from streampref.ratings.kernels.filter import (
    NOTES,
    PASSING,
    SINCE_CHANGE,
    absorb_event,
    covariance_times,
    gather,
    has_features,
    load_filter,
    noisiness,
    prefetch_filter,
    project,
    rating_noise,
    start_filter,
)
from streampref.ratings.kernels.predict import COVARIATES, estimate
from streampref.ratings.kernels.subjects import bias_variance
from streampref.ratings.kernels.tallies import assess, assess_noise, bounded_error
from streampref.ratings.kernels.units import target_of
from streampref.ratings.kernels.unordered import is_held_out
from streampref.ratings.refresh.owners import OwnerSums, add_owner

_AGES = 4096


@kernel
def _count_by_age(records: np.ndarray, span: int, totals: np.ndarray) -> None:
    for owner in range(1, len(records)):
        totals[records[owner].last_seen // span] += records[owner].count


def window_start(records: np.ndarray, clock: int, window: int | None) -> int:
    """The owners who were seen since this time are the latest whose histories add up to about `window`."""
    if window is None or clock <= window:
        return 0
    span, totals = clock // _AGES + 1, np.zeros(_AGES, np.int64)
    _count_by_age(records, span, totals)
    fitting = int(np.searchsorted(np.cumsum(totals[::-1]), window))
    return max((_AGES - 1 - fitting) * span, clock - window + 1)


class Sums(NamedTuple):
    """What a sweep adds up. Each array has a row for each subject that there was when it began."""

    products: Annotated[Float32, "subjects, rank"]  # A'A times the power iteration's basis
    newton: Annotated[Float32, "subjects, 2, lanes"]  # the gradient and the curvature in who liked it
    counts: Annotated[Float32, "subjects"]  # ratings in the window
    biases: Annotated[Float64, "subjects, 2"]  # as a subject's precision and evidence
    owners: OwnerSums


@subkernel
def _add_liked(
    filters: Filters, slot: int, event: np.void, trust: float, sums: np.ndarray, biases: np.ndarray
) -> None:
    """Add a rating's evidence's gradient in the subject's vector to `sums[0]`, and curvature to `sums[1]`.

    If biases are being measured anew, `biases` (2,) gets the Newton step on its own: precision and evidence.
    """
    subject, vector, variances = event["subject"], filters.vector, filters.per_term[PRIOR]
    state, guess, doubt = filters.slots[slot], broadcast(0), broadcast(0)
    for block in range(0, len(vector), LANES):
        store(vector, block, load(filters.vectors[subject], block) * load(filters.per_term[LASTING], block))
        guess += load(state, NOTES + block) * load(vector, block)
    # The moods of the time are gone, and count as noise.
    noise = rating_noise(filters.hyper, event["weight"]) + filters.subjects[subject].uncertainty
    precision = trust / (noise + variances[SHORT_MOOD] + variances[LONG_MOOD])
    error = target_of(filters.scale, filters.tags[slot], event) - vector[BIAS] - lane_sum(guess)
    own = precision / noisiness(state)
    for block in range(0, sums.shape[1], LANES):
        mean, at = load(state, NOTES + block), sums.shape[1] + block
        unsure = covariance_times(state, filters.per_term, vector, block) * broadcast(precision)
        store(sums, block, load(sums, block) + mean * broadcast(own * error) - unsure)
        store(sums, at, load(sums, at) + mean * mean * broadcast(own))
        doubt += unsure * load(vector, block)
    if filters.hyper[0].unordered or filters.hyper[0].remeasure:
        own *= noise / rating_noise(filters.hyper, event["weight"])
        curvature = own * (1 - min(max(lane_sum(doubt), 0), priors.MOST_LEVERAGE))
        biases[0] += curvature
        biases[1] += curvature * vector[BIAS] + own * error


@subkernel
def _validate(arrays: RatingArrays, length: int) -> None:
    """Build the passing filter from the gathered events but the held-out, and tally its errors on those."""
    filters, events, hyper = arrays.filters, arrays.filters.log.events, arrays.filters.hyper[0]
    state = filters.slots[PASSING]
    sums = arrays.tallies, arrays.correction_tallies, arrays.correction[COVARIATES]
    for place in range(length - 1, -1, -1):
        if not is_held_out(events[filters.chain[place]]):
            absorb_event(filters, PASSING, events[filters.chain[place]])
    for place in range(length):
        event = events[filters.chain[place]]
        if is_held_out(event):
            vector = filters.vectors[event.subject]
            parent = filters.subjects[filters.subjects[event.subject].parent]
            # The parent's shift is left out, since it may have come from this very rating.
            plain = estimate(
                state, vector, filters.per_term, arrays.correction, parent, np.float32(0), False
            )[0]
            error = bounded_error(target_of(filters.scale, filters.tags[PASSING], event) - plain)
            weight, uncertainty = np.float64(event.weight), bias_variance(filters.hyper, parent)
            noise = rating_noise(filters.hyper, weight)
            assess(hyper, sums, state, vector, parent.offset - parent.shift, uncertainty, error, noise)
            variance = project(state, filters.per_term, vector, filters.gain)[1]
            assess_noise(hyper, error, variance + uncertainty, weight)


@subkernel
def _add_rated(filters: Filters, length: int, basis: np.ndarray, products: np.ndarray) -> None:
    """One owner's part of AᵀA times `basis`. Owners with long histories are scaled down.

    `filters.chain` holds the parents that the owner rated.
    """
    width, parents = basis.shape[1], filters.chain
    for block in range(0, width, LANES):
        values = broadcast(0)
        for place in range(length):
            values += load(basis, parents[place] * width + block)
        values = values * broadcast((length + priors.FEW_RATINGS) ** -0.5)
        for place in range(length):
            at = parents[place] * width + block
            store(products, at, load(products, at) + values)


@subkernel
def _add_history(arrays: RatingArrays, owner: int, basis: np.ndarray, sums: Sums) -> None:
    filters, unordered = arrays.filters, arrays.filters.hyper[0].unordered
    slot = PASSING if unordered else load_filter(filters, owner, False)
    if unordered:
        start_filter(filters, owner, slot)
    length = gather(filters, owner, slot)
    if unordered:
        _validate(arrays, length)
    state, kept, trust = filters.slots[slot], 0, 1.0
    for place in range(length):
        event = filters.log.events[filters.chain[place]]
        parent = filters.subjects[event.subject].parent
        if 0 < parent < len(sums.counts):
            telling = not is_held_out(event) if unordered else place < state[SINCE_CHANGE]
            if telling:
                row = event.subject if event.subject < len(sums.counts) else 0
                _add_liked(filters, slot, event, trust, sums.newton[parent], sums.biases[row])
            sums.counts[parent] += 1
            filters.chain[kept] = parent
            kept += 1
        trust *= filters.per_term[FADE, BIAS]
    _add_rated(filters, kept, basis, sums.products)
    if len(sums.owners.scratch) and has_features(filters.owners, owner):
        add_owner(filters.owners, owner, state, filters.per_term, filters.gain, sums.owners)


@kernel
def sweep(
    arrays: RatingArrays, owner: int, stop: int, since: int, budget: int, basis: np.ndarray, sums: Sums
) -> tuple[int, int]:
    """Add to `sums` the owners from `owner` to `stop` who were seen `since`, until `budget` ratings are read.

    Returns the next owner and what is left of the budget.
    """
    filters = arrays.filters
    while owner < stop and budget > 0:
        record = filters.log.users[owner]
        if owner + 1 < stop and filters.log.users[owner + 1].last_seen >= since:
            prefetch_filter(filters, owner + 1)
        if record.count and record.last_seen >= since:
            _add_history(arrays, owner, basis, sums)
            budget -= record.count + 2 + len(sums.owners.scratch) // 2
        owner += 1
    return owner, budget
