"""Cutting a batch into runs that give the same models as its events would, one by one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from streampref.core.errors import EventError
from streampref.events import ItemUpdate, Page, Pick, Ranking, UserUpdate
from streampref.events.batch import INTERACTION, OTHER, PAIR, RATING, Batch, UpdateTable, objects
from streampref.learner import steps, visits
from streampref.learner.met import how_many_together
from streampref.learner.updates import learn_updates
from streampref.online.model import have_features

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

_MOST_TOGETHER = 256
"""In one run, so that looking ahead is never much wasted."""


def learn_in_runs(learner: "Learner", batch: Batch) -> np.ndarray:
    """Pairs are independent of ratings and interactions between the other events, the rater's refreshes and
    the sampled lists. So each stretch between those is learned as one run of pairs and one of the rest.
    """
    out = np.empty(len(batch), object)
    pairs, met = batch.rows(PAIR), np.flatnonzero((batch.kinds == RATING) | (batch.kinds == INTERACTION))
    ends = np.append(np.flatnonzero(np.diff(batch.kinds[met])) + 1, len(met))  # of each run of one kind
    at = done = 0
    for other in [*batch.rows(OTHER).tolist(), len(batch)]:
        if other < done:
            continue
        while at < len(met) and met[at] < other:
            most = at + max(1, _longest_run(learner, batch.kinds.item(met[at])))
            stop = min(int(met.searchsorted(other)), ends.item(ends.searchsorted(at, "right")), most)
            pairs = _learn_pairs_before(learner, met[stop - 1], pairs, batch, out)
            for rows in _as_the_recommender_needs(learner, met[at:stop], batch):
                _learn_run(learner, rows, batch, out)
            at = stop
        pairs = _learn_pairs_before(learner, other, pairs, batch, out)
        if other < len(batch):
            done = _learn_others(learner, other, batch, out)
    return out


def _learn_others(learner: "Learner", row: int, batch: Batch, out: np.ndarray) -> int:
    """Learn this row, with any of its kind that follow directly. Returns the next row."""
    kind, ahead, shares = type(batch.a[row]), slice(row, row + _MOST_TOGETHER), []
    if kind in (ItemUpdate, UserUpdate, UpdateTable):
        return learn_updates(learner, row, batch)
    if kind in (Pick, Ranking):
        shares = steps.learn_orders(learner, batch.a[ahead].tolist(), batch.b[ahead].tolist())
    elif kind is Page:
        shares = visits.learn_pages(learner, batch.a[ahead].tolist())
    if shares:
        out[row : row + len(shares)] = objects(shares)
        return row + len(shares)
    _learn_row(learner, row, batch, out)
    return row + 1


def _longest_run(learner: "Learner", kind: int) -> int:
    if not learner._recommends:
        return learner.ratings.until_refresh if kind == RATING else 1
    until_sample = learner.recommender.until_sample
    return min(until_sample, learner.ratings.until_refresh) if kind == RATING else until_sample


def _as_the_recommender_needs(learner: "Learner", rows: np.ndarray, batch: Batch) -> Iterator[np.ndarray]:
    """Ratings that show features come in shorter runs. Each must be learned before the next is asked for."""
    if not (learner._recommends and batch.kinds[rows[0]] == RATING and have_features(batch.a[rows].tolist())):
        yield rows
        return
    while len(rows):
        count = how_many_together(learner, learner.ratings, steps.ratings_in(batch, rows))
        yield rows[:count]
        rows = rows[count:]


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
    kind = batch.kinds.item(rows[0])
    if len(rows) < visits.SHORTEST_RUN:
        for row in rows.tolist():
            _learn_row(learner, row, batch, out)
        return
    model, learn = {
        PAIR: (learner.choices, steps.learn_pairs),
        RATING: (learner.ratings, steps.learn_ratings),
        INTERACTION: (learner.recommender, visits.learn_interactions),
    }[kind]
    events, clock = learner.events, model.clock
    try:
        out[rows] = learn(learner, rows, batch)
    except EventError:
        for half in np.array_split(rows, 2):
            _learn_run(learner, half, batch, out)
    except BaseException:
        learner.events = events + model.clock - clock  # what was learned of it
        raise


def _learn_row(learner: "Learner", row: int, batch: Batch, out: np.ndarray) -> None:
    kind, user, a = batch.kinds.item(row), batch.users[row], batch.a[row]
    value, weight, context = batch.values.item(row), batch.weights.item(row), batch.contexts[row]
    try:
        if kind == PAIR:
            out[row] = steps.learn_pair(learner, user, a, batch.b[row], int(value), weight, context)
        elif kind == RATING:
            out[row] = steps.learn_rating(learner, user, a, value, weight, context)
        elif kind == INTERACTION:
            visits.learn_interaction(learner, user, a, batch.b[row], weight, context)
        else:
            out[row] = steps.learn_other(learner, a)
    except EventError as error:
        batch.reject(row, error)
