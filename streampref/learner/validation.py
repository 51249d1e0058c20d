"""The estimators' own checks and the Learner's, made before any event of a batch is learned."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streampref.choices.answers import Order
from streampref.choices.estimator import ChoiceEstimator
from streampref.core.checks import check_features, check_id
from streampref.core.errors import EventError
from streampref.events import (
    Event,
    ItemUpdate,
    Merge,
    Page,
    Pick,
    Ranking,
    UserUpdate,
)
from streampref.events.batch import INTERACTION, OTHER, PAIR, RATING, Batch

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

MAX_RATING = 1e12
"""The rater tames any wild rating, but one past this would swamp the scores for the state's whole life."""


def reject_invalid(batch: Batch, learner: "Learner") -> None:
    """Turn each event that an estimator would refuse into a rejection. An `Order` is kept in `b`."""
    choices, ratings, recommender = learner.choices, learner.ratings, learner.recommender
    _sift(
        batch, batch.rows(INTERACTION), lambda rows: recommender.check_interactions(*batch.interactions(rows))
    )
    _sift(batch, batch.rows(PAIR), lambda rows: choices.check_pairs(*batch.pairs(rows)))
    _sift(batch, batch.rows(RATING), lambda rows: ratings.check_ratings(*batch.ratings(rows)))
    _sift(batch, batch.rows(RATING), lambda rows: check_size(largest(batch.values[rows])))
    for row in batch.rows(OTHER).tolist():
        try:
            batch.b[row] = check_other(batch.a[row], learner)
        except EventError as error:
            batch.reject(row, error)


def largest(ratings: np.ndarray) -> float:
    return ratings[np.abs(ratings).argmax()]


def check_size(rating: float) -> None:
    if abs(rating) > MAX_RATING:
        raise EventError(f"the rating {rating:g} is beyond the limit of ±{MAX_RATING:g}")


def check_other(event: Event, learner: "Learner") -> Order | None:
    """Check an event that a batch holds whole."""
    match event:
        case Pick() | Ranking():
            return check_order(event, learner.choices)
        case Page():
            if not learner.recommender.knows_page(event):
                learner.recommender.check_page(
                    event.user, event.shown, event.clicked, event.weight, event.context
                )
        case ItemUpdate():
            check_id(event.item, "item")
        case _:
            check_id(event.user, "user")
    if isinstance(event, ItemUpdate | UserUpdate):
        check_features(event.features)
    elif isinstance(event, Merge):
        check_id(event.old, "old user")
    return None


def check_order(event: Pick | Ranking, choices: ChoiceEstimator) -> Order:
    if isinstance(event, Pick):
        return choices.check_pick(
            event.user, event.chosen, event.among, event.weight, event.worst, event.context
        )
    return choices.check_ranking(event.user, event.items, event.among, event.weight, event.context)


def _sift(batch: Batch, rows: np.ndarray, check: Callable[[np.ndarray], Any]) -> None:
    """A check refuses its rows whole, so halve them until the bad ones stand alone."""
    try:
        if len(rows):
            check(rows)
    except EventError as error:
        if len(rows) == 1:
            batch.reject(rows[0], error)
        else:
            for half in np.array_split(rows, 2):
                _sift(batch, half, check)
