"""Predictions: the subject's bias, the owner's polynomial, and a correction that all owners share.

The correction is linear in sixteen covariates that the polynomial cannot see, such as how many ratings the
two sides have and whether the owner rates this kind of subject often. Each refresh refits it to past errors.
"""

import math
from typing import Any

import numpy as np

from streampref.core.history import Log
from streampref.core.jit import kernel, subkernel
from streampref.core.jit.simd import LANES, broadcast, lane_sum, load
from streampref.items.store import Sparse
from streampref.ratings import priors
from streampref.ratings.basis import BIAS, LEVEL, LONG_MOOD, POPULARITY, SHORT_MOOD
from streampref.ratings.kernels.arrays import AFFINITY, RatingArrays
from streampref.ratings.kernels.filter import (
    COUNT,
    EXPOSURE,
    LAST_ERROR,
    LAST_TARGET,
    MEAN,
    NOTES,
    RECENT,
    load_filter,
    noisiness,
    prefetch_filter,
    project,
    start_of,
)
from streampref.ratings.kernels.subjects import bias_variance, derive_vector, load_vector
from streampref.ratings.kernels.watch import is_apart

WEIGHTS, COVARIATES = range(2)
"""Rows of `RatingArrays.correction`."""
# The covariates. MET_ ones are means over what the owner has rated.
INTERCEPT, DRIFT, OWNER_NOVELTY, SUBJECT_NOVELTY, OWNER_ERROR, SUBJECT_ERROR = range(6)
MET_POPULARITY, MET_BIAS, GUESS, GUESS_SQUARED, GUESS_CUBED, EXCESS_NOISE = range(6, 12)
MET_AFFINITY, NOISE_BY_BIAS, NOVELTY_BY_GUESS, SESSION_RATING = range(12, 16)
SEQUENTIAL = [DRIFT, OWNER_ERROR, SUBJECT_ERROR, SESSION_RATING]
"""The covariates that depend on the order of the ratings."""


@subkernel
def sides(arrays: RatingArrays, user: int, item: int) -> tuple[Any, Any, Any]:
    """The owner, the subject and the subject's parent. An item row stands for its current variant."""
    variant = arrays.variants[item].current
    parent = arrays.variants[variant].item_row
    if arrays.filters.by_item:
        return np.int64(parent), user, user
    return user, np.int64(variant), np.int64(parent)


@subkernel
def in_session(log: Log, owner: int) -> bool:
    return owner != 0 and log.pool[0].clock - log.users[owner].last_seen < priors.SESSION_GAP


@subkernel
def exposure_share(state: np.ndarray) -> float:
    """Turns the sum of the vectors that an owner has rated into a cautious mean."""
    return 1 / (state[COUNT] + priors.EXPOSURE_PRIOR)


@subkernel
def _bounded(value: float) -> float:
    return min(max(value, -priors.COVARIATE_BOUND), priors.COVARIATE_BOUND)


@kernel
def estimate(
    state: np.ndarray,
    vector: np.ndarray,
    per_term: np.ndarray,
    correction: np.ndarray,
    parent: np.void,
    shift: float,
    session: bool,
) -> tuple[float, float]:
    """The standardised prediction without and with the correction. Overwrites `correction[COVARIATES]`."""
    width = len(vector)
    recent, exposure = start_of(RECENT, width), start_of(EXPOSURE, width)
    guess = drift = affinity = broadcast(0)
    for block in range(0, width, LANES):
        values = load(vector, block)
        guess += load(state, NOTES + block) * values
        drift += load(state, recent + block) * values
        affinity += load(state, exposure + block) * load(per_term, AFFINITY * width + block) * values
    bias = vector[BIAS] + shift
    plain = bias + np.float64(lane_sum(guess))
    level, share = _bounded(plain), exposure_share(state)
    novelty, excess = math.sqrt(share), min(noisiness(state), priors.MOST_NOISINESS) - 1
    moods = state[recent + LEVEL] + state[recent + SHORT_MOOD] + state[recent + LONG_MOOD]
    covariates = correction[COVARIATES]
    covariates[INTERCEPT] = 1
    covariates[DRIFT] = lane_sum(drift) - moods
    covariates[OWNER_NOVELTY] = novelty
    covariates[SUBJECT_NOVELTY] = 1 / math.sqrt(parent["count"] + 1)
    covariates[OWNER_ERROR] = priors.LAST_RATING_SCALE * state[LAST_ERROR]
    covariates[SUBJECT_ERROR] = parent["surprise"]
    covariates[MET_POPULARITY] = state[exposure + POPULARITY] * share
    covariates[MET_BIAS] = state[exposure + BIAS] * share
    covariates[GUESS], covariates[GUESS_SQUARED] = level, level * level
    covariates[GUESS_CUBED] = priors.CUBE_SCALE * level * level * level
    covariates[EXCESS_NOISE] = excess
    covariates[MET_AFFINITY] = _bounded(priors.AFFINITY_SCALE * lane_sum(affinity) * share)
    covariates[NOISE_BY_BIAS] = excess * bias
    covariates[NOVELTY_BY_GUESS] = novelty * level
    covariates[SESSION_RATING] = priors.LAST_RATING_SCALE * state[LAST_TARGET] * session
    return plain, plain + lane_sum(load(correction, WEIGHTS * LANES) * load(covariates, 0))


@subkernel
def on_scale(fields: Any, tag: Any, subject: Any, standardised: float, clip: bool) -> float:
    """A prediction as a rating: in the owner's own unit, the mean of a subject apart, or on the scale."""
    if tag.spread:
        rating, low, high = tag.centre + tag.spread * standardised, tag.low, tag.high
    elif is_apart(subject):
        return subject.run_mean
    else:
        rating, low, high = fields.centre + fields.spread * standardised, fields.low, fields.high
    return min(max(rating, low), high) if clip else rating


@subkernel
def predicted(
    arrays: RatingArrays, owner: int, slot: int, vector: np.ndarray, parent: int, clip: bool
) -> float:
    filters, record = arrays.filters, arrays.filters.subjects[parent]
    state, session = filters.slots[slot], in_session(filters.log, owner)
    final = estimate(state, vector, filters.per_term, arrays.correction, record, record.shift, session)[1]
    return on_scale(filters.scale.fields[0], filters.tags[slot], record, final, clip)


@kernel
def predict_one(arrays: RatingArrays, user: int, item: int) -> float:
    owner, subject, parent = sides(arrays, user, item)
    slot = load_filter(arrays.filters, owner, True)
    # Learning usually follows, and needs the rest of the filter.
    prefetch_filter(arrays.filters, owner)
    load_vector(arrays.filters, arrays.traits, arrays.sparse, subject, parent)
    return predicted(arrays, owner, slot, arrays.filters.vector, parent, True)


@subkernel
def locate(arrays: RatingArrays, user: int, item: int, unseen: Sparse, row: int) -> tuple[int, int]:
    """The owner and the subject's parent; overwrites `filters.vector` with the subject's.

    The item `-1 - parent` is that parent with features that no event has had, which are `row` of `unseen`.
    """
    owner, subject, parent = sides(arrays, user, item if item >= 0 else -1 - item)
    if item >= 0 or arrays.filters.by_item:
        load_vector(arrays.filters, arrays.traits, arrays.sparse, subject, parent)
    else:
        derive_vector(arrays.filters, arrays.traits, parent, unseen, row)
    return owner, parent


@kernel
def score_many(
    arrays: RatingArrays, users: np.ndarray, items: np.ndarray, unseen: Sparse, clip: bool, out: np.ndarray
) -> None:
    """Overwrite `out` (n,) with predictions, within the range if `clip`. Items are as in `locate`."""
    last, slot = -1, 0
    for index in range(len(out)):
        owner, parent = locate(arrays, users[index], items[index], unseen, index)
        if owner != last:
            last, slot = owner, load_filter(arrays.filters, owner, True)
        out[index] = predicted(arrays, owner, slot, arrays.filters.vector, parent, clip)


@subkernel
def deviation(hyper: Any, variance: float, scatter: float, uncertainty: float) -> float:
    """The standard deviation of a rating, from the polynomial's variance, the noisiness and the bias's."""
    return hyper.widening * math.sqrt((variance + hyper.noise) * scatter + uncertainty)


@kernel
def distribution(
    arrays: RatingArrays, user: int, item: int, unseen: Sparse
) -> tuple[float, float, int, float]:
    """A rating's mean and deviation; since when its owner has had a unit, or 0; and the deviation of its
    subject's run, or -1 unless that is believed.
    """
    filters, vector = arrays.filters, arrays.filters.vector
    owner, parent = locate(arrays, user, item, unseen, 0)
    slot = load_filter(filters, owner, True)
    variance = project(filters.slots[slot], filters.per_term, vector, filters.gain)[1]
    tag, subject = filters.tags[slot], filters.subjects[parent]
    uncertainty = bias_variance(filters.hyper, subject)
    spread_ = deviation(filters.hyper[0], variance, noisiness(filters.slots[slot]), uncertainty)
    mean = predicted(arrays, owner, slot, vector, parent, True)
    if tag.spread:
        return mean, spread_ * tag.spread, tag.since, -1.0
    run = math.sqrt(subject.run_variance) if is_apart(subject) else -1.0
    return mean, max(spread_ * filters.scale.fields[0].spread, run), 0, run


@kernel
def weights_of(arrays: RatingArrays, owners: np.ndarray, out: np.ndarray) -> None:
    """Overwrite `out` (n, width) with the mean weights of each owner's polynomial."""
    for index in range(len(owners)):
        state = arrays.filters.slots[load_filter(arrays.filters, owners[index], False)]
        for term in range(out.shape[1]):
            out[index, term] = state[start_of(MEAN, out.shape[1]) + term]
