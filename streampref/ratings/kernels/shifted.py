"""Predictions that a context has shifted.

The users' filters learn as if there were no context, so they take its effects for noise. A shifted
prediction's deviation is therefore narrowed, by the share of the squared errors that the shifts leave.
"""

import math
from typing import NamedTuple

import numpy as np

from streampref.core.ids import NOBODY
from streampref.core.jit import kernel, shared_kernel, subkernel
from streampref.items.context_columns import has_room, words_of_first
from streampref.items.context_kernels import Located, shift, teach
from streampref.items.context_tables import ContextArrays
from streampref.items.store import Sparse
from streampref.ratings.kernels.arrays import RatingArrays
from streampref.ratings.kernels.filter import load_filter
from streampref.ratings.kernels.learn import learn_one
from streampref.ratings.kernels.predict import distribution, locate, on_scale, predicted

_LARGEST_ERROR = 4.0
"""In deviations."""
_ERRORS_INERTIA, _ERRORS_SPAN = 20.0, 1000.0


class InContext(NamedTuple):
    ratings: RatingArrays
    effects: ContextArrays
    errors: np.ndarray  # (2,) fading sums of squares, with the shifts and without
    shifts: np.ndarray  # (1, 2) scratch
    slopes: np.ndarray  # (2, 1) scratch: a pull and an information
    rows: np.ndarray  # (2, 1) int64 scratch: a variant and its item row


@kernel
def _shifted(
    arrays: RatingArrays, user: int, item: int, unseen: Sparse, row: int, by: float, clip: bool
) -> tuple[float, float]:
    """A rating that is shifted `by` standard deviations of the ratings, and its change for a shift of one."""
    owner, parent = locate(arrays, user, item, unseen, row)
    filters, slot = arrays.filters, load_filter(arrays.filters, owner, True)
    fields, tag, subject = filters.scale.fields[0], filters.tags[slot], filters.subjects[parent]
    centre = on_scale(fields, tag, subject, 0.0, False)
    unit = on_scale(fields, tag, subject, 1.0, False) - centre
    plain = (predicted(arrays, owner, slot, filters.vector, parent, False) - centre) / unit if unit else 0.0
    return on_scale(fields, tag, subject, plain + by, clip), unit


@kernel
def write_units(arrays: RatingArrays, user: int, items: np.ndarray, unseen: Sparse, out: np.ndarray) -> None:
    """out (n,) gets each rating's change for a shift of one."""
    for index in range(len(items)):
        out[index] = _shifted(arrays, user, items[index], unseen, index, 0.0, False)[1]


@subkernel
def _bounded(error: float) -> float:
    return min(max(error, -_LARGEST_ERROR), _LARGEST_ERROR)


@shared_kernel
def forecast_shifted(
    parts: InContext,
    user: int,
    item: int,
    located: Located,
    context: np.ndarray,
    rating: float,
) -> tuple[float, float, float, float, float]:
    """The mean and the deviation, the mean without the context, and the rating's pull and information.

    `item` is as `locate` takes it, with `located.sparse`. A `rating` teaches the errors, unless it is NaN.
    """
    arrays, errors, shifts = parts.ratings, parts.errors, parts.shifts
    shifts[:] = 0
    if context[0]:
        shift(parts.effects, context, user, located, located.rows[:0], shifts)
    plain, plain_deviation, _, _ = distribution(arrays, user, item, located.sparse)
    mean, unit = _shifted(arrays, user, item, located.sparse, 0, shifts[0, 0], True)
    deviation = plain_deviation * math.sqrt((errors[0] + _ERRORS_INERTIA) / (errors[1] + _ERRORS_INERTIA))
    if not (shifts[0, 0] and unit):
        mean, deviation = plain, plain_deviation
    if math.isnan(rating) or not deviation > 0:
        return mean, deviation, plain, 0.0, 0.0
    for at, guess in enumerate((mean, plain)):
        if mean != plain:
            errors[at] += _bounded((rating - guess) / plain_deviation) ** 2 - errors[at] / _ERRORS_SPAN
    scale = unit / deviation
    return mean, deviation, plain, scale * _bounded((rating - mean) / deviation), scale * scale


@kernel
def learn_shifted(
    parts: InContext,
    first: int,
    contexts: np.ndarray,
    users: np.ndarray,
    items: np.ndarray,
    ratings: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
) -> int:
    """`learn_many` in contexts, for `ContextEffects.run`. With no weight only `out[:, 0]` is predicted."""
    arrays, rows, slopes = parts.ratings, parts.rows, parts.slopes
    located = Located(arrays.sparse, rows[0], rows[1])
    for at in range(len(users)):
        context, contexts = contexts, contexts[words_of_first(contexts) :]
        if at < first:
            continue
        user, item, rating, weight = np.int64(users[at]), np.int64(items[at]), ratings[at], weights[at]
        rows[0, 0] = arrays.variants[item].current
        item_row = arrays.variants[rows[0, 0]].item_row
        rows[1, 0], start = item_row * arrays.variants[item_row].named, arrays.filters.log.pool[0].clock
        if not weight:
            out[at, 0] = forecast_shifted(parts, user, item, located, context, math.nan)[0]
        elif not context[0]:
            out[at, 0], out[at, 1] = learn_one(arrays, user, item, rating, weight)
        elif has_room(parts.effects, context, user):
            out[at, 1] = forecast_shifted(parts, NOBODY, item, located, context, math.nan)[0]
            own = forecast_shifted(parts, user, item, located, context, rating)
            out[at, 0], _, _, slopes[0, 0], slopes[1, 0] = own
            learn_one(arrays, user, item, rating, weight)
            teach(parts.effects, context, user, located, slopes[0], slopes[1], weight, start, start + 1)
        else:
            return at
    return len(users)
