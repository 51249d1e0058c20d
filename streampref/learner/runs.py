"""Cutting a batch into runs that give the same models as its events would, one by one."""

from typing import TYPE_CHECKING

import numpy as np

from streampref.core.errors import EventError
from streampref.events.batch import OTHER, PAIR, RATING, Batch
from streampref.learner import steps

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

_SHORTEST_RUN = 8
"""Fewer events than this are cheaper one by one than as arrays."""


def learn_in_runs(learner: "Learner", batch: Batch) -> np.ndarray:
    """Choices and ratings are independent of each other between the other events and the rater's
    refreshes, so each stretch between those is learned as one run of choices and one of ratings.
    """
    out = np.empty(len(batch), object)
    pairs, ratings = batch.rows(PAIR), batch.rows(RATING)
    for other in [*batch.rows(OTHER).tolist(), len(batch)]:
        while len(ratings) and ratings[0] < other:
            count = min(ratings.searchsorted(other), max(1, learner.ratings.until_refresh))
            pairs = _learn_pairs_before(learner, ratings[count - 1], pairs, batch, out)
            _learn_run(learner, ratings[:count], batch, out)
            ratings = ratings[count:]
        pairs = _learn_pairs_before(learner, other, pairs, batch, out)
        if other < len(batch):
            _learn_row(learner, other, batch, out)
    return out


def _learn_pairs_before(
    learner: "Learner", end: int, pairs: np.ndarray, batch: Batch, out: np.ndarray
) -> np.ndarray:
    """Returns the rows that remain."""
    while len(pairs) and pairs[0] < end:
        count = min(pairs.searchsorted(end), max(1, learner._segments.due))
        _learn_run(learner, pairs[:count], batch, out)
        pairs = pairs[count:]
    return pairs


def _learn_run(learner: "Learner", rows: np.ndarray, batch: Batch, out: np.ndarray) -> None:
    """Learn rows of one kind. A run with a bad event is refused whole, so halve it to find the event."""
    if len(rows) < _SHORTEST_RUN:
        for row in rows.tolist():
            _learn_row(learner, row, batch, out)
        return
    events, clocks = learner.events, learner.choices.clock + learner.ratings.clock
    try:
        learn = steps.learn_pairs if batch.kinds[rows[0]] == PAIR else steps.learn_ratings
        out[rows] = learn(learner, rows, batch)
    except EventError:
        for half in np.array_split(rows, 2):
            _learn_run(learner, half, batch, out)
    except BaseException:
        learner.events = (
            events + learner.choices.clock + learner.ratings.clock - clocks
        )  # what was learned of it
        raise


def _learn_row(learner: "Learner", row: int, batch: Batch, out: np.ndarray) -> None:
    kind, user, a = batch.kinds.item(row), batch.users[row], batch.a[row]
    value, weight = batch.values.item(row), batch.weights.item(row)
    try:
        if kind == PAIR:
            out[row] = steps.learn_pair(learner, user, a, batch.b[row], int(value), weight)
        elif kind == RATING:
            out[row] = steps.learn_rating(learner, user, a, value, weight)
        else:
            out[row] = steps.learn_other(learner, a)
    except EventError as error:
        batch.reject(row, error)
