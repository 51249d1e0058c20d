"""What a learner does with each kind of event, and with a run of one kind."""

from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from streampref.choices import HPref
from streampref.core.types import Id, Item
from streampref.events import Event, Forget, ItemUpdate, Merge, Pick, Ranking, UserUpdate
from streampref.events.batch import Batch
from streampref.learner.validation import check_other, check_size, largest
from streampref.online.guard import locked

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

Prediction: TypeAlias = float | list[float] | None


def learn_pair(learner: "Learner", user: Id | None, a: Item, b: Item, outcome: int, weight: float) -> float:
    p_a, pooled = learner.choices.process_pair(user, a, b, outcome, weight)
    learner.scores.add_pair(p_a, pooled, outcome)
    _count_answers(learner, 1)
    return p_a


def learn_rating(learner: "Learner", user: Id | None, item: Item, rating: float, weight: float) -> float:
    check_size(rating)
    refreshes = learner.ratings.refreshes
    prediction, pooled = learner.ratings.process_rating(user, item, rating, weight)
    learner.scores.add_rating(prediction, pooled, rating)
    learner.events += 1
    if learner.ratings.refreshes != refreshes:
        learner._lend_items()
    return prediction


@locked
def learn_other(learner: "Learner", event: Event) -> Prediction:
    if isinstance(event, Pick | Ranking):
        return _learn_several(learner, event)
    if not isinstance(event, ItemUpdate):  # which is checked as it is stored
        check_other(event, learner.choices)
    match event:
        case ItemUpdate():
            learner.update_item(event.item, event.features, event.available)
        case UserUpdate():
            learner.update_user(event.user, event.features)
        case Merge():
            learner.merge_user(event.old, event.user)
        case Forget():
            learner.forget_user(event.user)
    learner.events += 1
    return None


def _learn_several(learner: "Learner", event: Pick | Ranking) -> list[float]:
    if isinstance(event, Pick):
        answer = event.chosen, event.among, event.weight, event.worst
        forecast = learner.choices.process_pick(event.user, *answer)
    else:
        forecast = learner.choices.process_ranking(event.user, event.items, event.among, event.weight)
    learner.scores.add_first_place("picks" if isinstance(event, Pick) else "rankings", *forecast)
    _count_answers(learner, 1)
    return forecast.shares


def _count_answers(learner: "Learner", n: int) -> None:
    learner.events += n
    learner._segments.due -= n
    if learner._segments.due <= 0:
        learner._segments.record(
            learner.choices.segment_sizes() if isinstance(learner.choices, HPref) else {}
        )


def learn_pairs(learner: "Learner", rows: np.ndarray, batch: Batch) -> np.ndarray:
    users, a, b, outcomes, weights = batch.pairs(rows)
    p_a, pooled = learner.choices.process_pairs(users, a, b, outcomes, weights)
    learner.scores.add_pairs(p_a, pooled, outcomes)
    _count_answers(learner, len(rows))
    return p_a


def learn_ratings(learner: "Learner", rows: np.ndarray, batch: Batch) -> np.ndarray:
    users, items, ratings, weights = batch.ratings(rows)
    check_size(largest(ratings))
    refreshes = learner.ratings.refreshes
    predictions, pooled = learner.ratings.process_ratings(users, items, ratings, weights)
    learner.scores.add_ratings(predictions, pooled, ratings)
    learner.events += len(rows)
    if learner.ratings.refreshes != refreshes:
        learner._lend_items()
    return predictions
