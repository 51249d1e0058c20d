"""The arrays that the kernels work on.

An *owner* has a history and a polynomial, and a *subject* has a bias and a vector. These are users and
items, or the other way round with `centre="item"`. Row 0 of each stands for the unknown one. A subject's
*parent* is the row that holds what its variants share: the item row, or the user's own. Ratings and
variances are in standard deviations of the ratings, except in the history.
"""

from typing import Annotated, NamedTuple

import numpy as np

from streampref.core.codec import Float64, require
from streampref.core.history import Log
from streampref.items.features import Encoder
from streampref.items.store import Sparse
from streampref.items.weights import Columns, no_columns
from streampref.ratings.scale import Scale

HISTORY = 512
"""An owner's history holds at most this many ratings."""
HISTORY_CUT = 384
"""A full history is cut to this many. Each cut costs a replay, so it cannot go one by one."""
LOOKAHEAD = 8
"""How far ahead a walk through a history asks for memory."""

EVENT_FIELDS = [("subject", "i4"), ("rating", "f8"), ("weight", "f4")]

SUBJECT = np.dtype(
    [
        ("born", "i8"),  # events up to this time were about an earlier holder of the row
        ("parent", "i4"),  # the row that has this one's offset; 0 until the row has a vector
        ("uncertainty", "f4"),  # the variance of the bias in the vector
        ("weighed", "f4"),  # the part of that bias that is the `Weighing` of its features
        ("precision", "f8"),  # of this row's ratings, taken as measurements of its bias
        ("evidence", "f8"),  # their sum, weighted by precision
        # The rest is used on parents only.
        ("total_precision", "f8"),  # the sum over the parent's rows
        ("count", "f4"),
        ("offset", "f4"),  # the bias less its prior mean
        ("shift", "f4"),  # the part of the offset that came after the last refresh
        ("surprise", "f4"),  # a moving average of the latest errors
        ("unshared_precision", "f4"),  # the part of the parent's sums that other shards have not been given
        ("unshared_evidence", "f4"),
        ("last", "f4"),  # its latest rating
        ("rare_odds", "f4"),  # the log odds that its ratings lie where others' rarely do
        ("run_mean", "f8"),  # of its ratings, as given, since they last turned rare or stopped being so
        ("run_variance", "f8"),
        ("run_count", "f4"),
        ("apart", "?"),  # on every row: the run was believed at the last refresh, so no filter reads it
    ],
    align=True,
)

HYPER = np.dtype(
    [
        ("noise", "f8"),
        ("bias_variance", "f8"),
        ("alarm", "f8"),  # the log odds at which a taste counts as changed
        ("widening", "f8"),  # widens the predictive distribution until its intervals cover what they should
        ("tallied", "f8"),  # sums since the last refresh: ratings, and squared errors over their variance
        ("misfit", "f8"),
        ("bias_slope", "f8"),  # as SLOPE and CURVATURE below, for `bias_variance`
        ("bias_curvature", "f8"),
        ("unordered", "i8"),  # whether the order of the ratings is taken to mean nothing
        ("remeasure", "i8"),  # whether the next refresh measures the biases again, after a change of scale
    ]
)

WATCH = np.dtype(
    [
        ("usual_share", "f8"),  # of the latest ratings: those that were not rare
        ("suspicion", "f8"),  # Page's sum for a change of scale, and the time when it was last zero
        ("suspect_since", "i8"),
        ("judged", "i8"),  # the ratings whose order has been judged, and those of them that were sorted
        ("sorted", "i8"),
        ("ordered_share", "f8"),  # of about the last window: the ratings that were sorted, or grouped
        ("last_parent", "i8"),
        ("stays", "i8"),  # since the last verdict: ratings of the same subject as the one before
        ("returns", "i8"),  # and ratings of one that had been left
    ]
)

# Rows of `Filters.per_term`, each with a value for every term. LASTING is 0 on the moods and 1 elsewhere.
PRIOR, FADE, AFFINITY, LASTING = range(4)
# Rows of `RatingArrays.tallies`: sums since the last refresh, from which the settings are tuned.
SLOPE, CURVATURE, AFFINITY_SLOPE, AFFINITY_CURVATURE = range(4)

TAG = np.dtype(
    [
        ("owner", "i8"),
        ("last_seen", "i8"),
        ("spread", "f8"),  # of the owner's own unit, or 0 if they have none; then the rest means nothing
        ("centre", "f8"),
        ("low", "f8"),
        ("high", "f8"),
        ("since", "i8"),  # their first rating in that unit
    ]
)


class OwnerTraits(NamedTuple):
    """How an owner's features give the prior mean of their weights."""

    sparse: Sparse
    encoder: Encoder
    effects: np.ndarray  # (traits, width) float32
    scratch: np.ndarray  # (traits,)


class Filters(NamedTuple):
    """All that an owner's filter depends on, and the cache of filters. From `slots` on, none is state."""

    log: Log
    by_item: bool
    scale: Scale
    hyper: np.ndarray  # (1,) HYPER
    subjects: np.ndarray  # (rows,) SUBJECT
    vectors: np.ndarray  # (rows, width) float32, fixed between refreshes
    per_term: np.ndarray  # (4, width) float32
    owners: OwnerTraits
    slots: np.ndarray  # (slots, filter size) float32
    tags: np.ndarray  # (slots,) TAG: what each slot holds
    hints: np.ndarray  # (events,) int32: the event that was LOOKAHEAD older, when last seen
    first_hints: np.ndarray  # (owners, LOOKAHEAD) int32: the newest events, when last seen
    chain: np.ndarray  # (HISTORY,) int32: one owner's events, newest first
    gain: np.ndarray  # (width,) float32
    vector: np.ndarray  # (width,) float32: the subject in hand


class Weighing(NamedTuple):
    """A part of a subject's bias that is linear in all its features, for what the traits leave out."""

    columns: Columns
    weights: Annotated[Float64, "keys, 2, 2"]  # as `weigh_row` takes them
    centre: Annotated[Float64, "1"]  # the weighted sum of an average subject

    def validate(self) -> None:
        require("the features' weights", len(self.weights) == len(self.columns.keys))


def no_weighing() -> Weighing:
    return Weighing(no_columns(), np.zeros((0, 2, 2)), np.zeros(1))


class Traits(NamedTuple):
    """How a subject that is new since the last refresh gets its vector."""

    encoder: Encoder
    encoded: np.ndarray  # (rows, traits) float32: the encoded features of the rows that have a vector
    effects: np.ndarray  # (traits, width) float32: the change in a vector for a change in each trait
    weighing: Weighing
    scratch: np.ndarray  # (traits,) the subject in hand


class RatingArrays(NamedTuple):
    filters: Filters
    traits: Traits
    sparse: Sparse
    variants: np.ndarray  # the catalogue's records
    users: np.ndarray  # the users' records
    correction: np.ndarray  # (2, LANES) float32: the correction's weights, and scratch for its inputs
    tallies: np.ndarray  # (4, width) float32
    correction_tallies: np.ndarray  # (LANES + 1, LANES) float32: the correction's normal equations
    watch: np.ndarray  # (1,) WATCH
    moves: np.ndarray  # (2, 2): rises and falls, by owner and by subject, since the order was last judged
