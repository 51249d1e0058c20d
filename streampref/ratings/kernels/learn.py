"""Learning from a rating."""

from typing import Any

import numpy as np

from streampref.core.history import Log, append, trim_user
from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.ratings import priors
from streampref.ratings.basis import BIAS
from streampref.ratings.kernels.arrays import HISTORY, HISTORY_CUT, RatingArrays
from streampref.ratings.kernels.filter import (
    BLANK,
    COUNT,
    LAST_RATING,
    PASSING,
    absorb_event,
    load_filter,
    noisiness,
    prefetch_filter,
    prefetch_owner,
    rating_noise,
    start_filter,
)
from streampref.ratings.kernels.predict import (
    COVARIATES,
    deviation,
    estimate,
    in_session,
    on_scale,
    predicted,
    sides,
)
from streampref.ratings.kernels.subjects import assign_vector, bias_variance, measure_bias
from streampref.ratings.kernels.tallies import assess, assess_noise, bounded_error
from streampref.ratings.kernels.unordered import thin
from streampref.ratings.kernels.watch import (
    BY_OWNER,
    BY_SUBJECT,
    count_move,
    is_apart,
    watch_grouping,
    watch_scale,
)
from streampref.ratings.scale import clamped, is_outlier, is_stray, observe, standardise

_LEAST_WEIGHT = 1e-30


@subkernel
def _calibrate(hyper: Any, clock: int, missed: bool) -> None:
    rate = priors.WIDENING_RATE + priors.EARLY_RATE / (clock + priors.EARLY_RATINGS)
    widening = hyper.widening * (1 + rate * (missed - priors.MISSES))
    hyper.widening = min(max(widening, priors.LEAST_WIDENING), priors.MOST_WIDENING)


@subkernel
def _record(log: Log, owner: int, subject: int, rating: float, weight: float) -> np.void:
    event = log.events[append(log, owner)]
    event["subject"], event["rating"], event["weight"] = subject, rating, max(weight, _LEAST_WEIGHT)
    return event


@subkernel
def _touch(users: np.ndarray, variants: np.ndarray, user: int, item: int, now: int) -> None:
    variant = variants[variants[item].current]
    users[user].last_seen = variant.last_seen = variants[variant.item_row].last_seen = now


@subkernel
def _learn(
    arrays: RatingArrays, slot: int, event: np.void, parent: int, plain: float, prediction: float
) -> None:
    """Learn a rating that is on the scale, and has just been predicted."""
    filters, state, subject = arrays.filters, arrays.filters.slots[slot], event["subject"]
    record, vector, weight = filters.subjects[parent], filters.vectors[subject], np.float64(event["weight"])
    target = standardise(filters.scale, event["rating"])
    error, scatter = bounded_error(target - plain), noisiness(state)
    hyper, uncertainty = filters.hyper[0], bias_variance(filters.hyper, record)
    noise, telling = rating_noise(filters.hyper, weight), not (hyper.unordered or is_apart(record))
    if telling:
        sums = arrays.tallies, arrays.correction_tallies, arrays.correction[COVARIATES]
        assess(hyper, sums, state, vector, record.offset, uncertainty, error, noise)
    if state[COUNT]:
        count_move(arrays.moves, BY_OWNER, state[LAST_RATING], np.float32(target))
    if record.count:
        count_move(arrays.moves, BY_SUBJECT, record.last, np.float32(target))
    variance = 0.0 if filters.subjects[subject].apart else absorb_event(filters, slot, event)[1]
    if telling:
        reach = priors.QUANTILE * deviation(hyper, variance, scatter, uncertainty)
        reach *= filters.scale.fields[0].spread
        _calibrate(hyper, event["time"], abs(clamped(filters.scale, event["rating"]) - prediction) > reach)
        assess_noise(hyper, error, variance + uncertainty, weight)
    if subject:
        bias, record.last = vector[BIAS] + record.shift, target
        measure_bias(
            filters.hyper, filters.subjects[subject], record, bias, error, (variance + noise) * scatter
        )
    observe(filters.scale, event["rating"])


@shared_kernel
def learn_one(
    arrays: RatingArrays, user: int, item: int, rating: float, weight: float
) -> tuple[float, float]:
    """Predict a rating, then learn it. Returns the predictions for this user and for an unknown one."""
    filters = arrays.filters
    owner, subject, parent = sides(arrays, user, item)
    if subject and not filters.subjects[subject].parent:
        assign_vector(filters, arrays.traits, arrays.sparse, subject, parent)
    slot, vector = load_filter(filters, owner, True), filters.vectors[subject]
    record = filters.subjects[parent]
    if filters.by_item:
        pooled = predicted(arrays, owner, slot, filters.vectors[0], 0, True)
    else:
        pooled = predicted(arrays, 0, BLANK, vector, parent, True)
    if owner == 0:
        # A rating without a user is the only one of someone new.
        slot = PASSING
        start_filter(filters, 0, slot)
    state, session = filters.slots[slot], in_session(filters.log, owner)
    plain, final = estimate(state, vector, filters.per_term, arrays.correction, record, record.shift, session)
    prediction = on_scale(filters.scale.fields[0], filters.tags[slot], record, final, True)
    own_unit = filters.tags[slot].spread > 0
    watch, clock = arrays.watch[0], filters.log.pool[0].clock
    watch_scale(watch, filters.scale, record, rating, clock, parent > 0 and not own_unit)
    watch_grouping(watch, parent, record.count)
    event = _record(filters.log, owner, subject, rating, weight)
    if not (own_unit or is_stray(filters.scale, rating)):
        _learn(arrays, slot, event, parent, plain, prediction)
    elif subject:
        record.count += 1
    _touch(arrays.users, arrays.variants, user, item, clock + 1)
    if filters.log.users[owner].count >= HISTORY:
        thin(filters.log, filters.chain, owner)
        trim_user(filters.log, owner, filters.log.pool[0].clock, HISTORY_CUT)
    elif owner and not (own_unit or is_outlier(filters.scale, rating)):  # or the unit may have changed
        filters.tags[slot].last_seen = filters.log.pool[0].clock
        return prediction, pooled
    filters.tags[slot].owner = 0
    return prediction, pooled


@kernel
def learn_many(
    arrays: RatingArrays,
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> None:
    """`learn_one` on each of n ratings. Overwrites `out` (n, 2) with its results."""
    owners = items if arrays.filters.by_item else users
    for index in range(len(users)):
        if index + 2 < len(users):
            prefetch_owner(arrays.filters, owners[index + 2])
            prefetch_filter(arrays.filters, owners[index + 1])
        user, item = np.int64(users[index]), np.int64(items[index])
        out[index, 0], out[index, 1] = learn_one(arrays, user, item, ratings[index], weights[index])
