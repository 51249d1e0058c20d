"""What a learner does with each kind of event, and with a run of one kind."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from streampref.choices import HPref
from streampref.choices.answers import Order
from streampref.core.errors import EventError
from streampref.core.types import Features, Id, Item
from streampref.events import (
    Event,
    Forget,
    ItemUpdate,
    Merge,
    Page,
    Pick,
    Ranking,
    UserUpdate,
)
from streampref.events.batch import Batch
from streampref.learner.met import Answer, count_as_met, how_many_together
from streampref.learner.validation import check_order, check_other, check_size, largest
from streampref.learner.visits import learn_page, sample
from streampref.online.guard import locked
from streampref.online.model import are_ids

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

Prediction: TypeAlias = float | list[float] | None
PART_OF: dict[type, str] = {Pick: "picks", Ranking: "rankings"}


def learn_pair(
    learner: "Learner",
    user: Id | None,
    a: Item,
    b: Item,
    outcome: int,
    weight: float,
    context: Features | None = None,
) -> float:
    p_a, pooled = learner.choices.process_pair(user, a, b, outcome, weight, context)
    learner.scores.add_pair(p_a, pooled, outcome)
    _count_answers(learner, 1)
    return p_a


def learn_rating(
    learner: "Learner",
    user: Id | None,
    item: Item,
    rating: float,
    weight: float,
    context: Features | None = None,
) -> float:
    check_size(rating)
    refreshes, recommends = learner.ratings.refreshes, learner._recommends and weight
    if recommends and learner.recommender.until_sample <= 0 and learner.ratings.is_liked(rating):
        learner.ratings.check_ratings([user], [item], [rating], [weight], [context])
        sample(learner, user, item, context)
    is_bare = type(item) is str or type(item) is int
    before = None if is_bare or not recommends else learner.ratings.feature_edition
    prediction, pooled = learner.ratings.process_rating(user, item, rating, weight, context)
    if before:
        count_as_met(learner, learner.ratings, before, [Answer(user, item, [item], weight, context)])
    elif recommends:
        learner.recommender.learn_interaction(user, item, None, weight, context)
    learner.scores.add_rating(prediction, pooled, rating)
    learner.events += 1
    if learner.ratings.refreshes != refreshes:
        learner._lend_items()
    return prediction


@locked
def learn_other(learner: "Learner", event: Event) -> Prediction:
    if isinstance(event, Pick | Ranking):
        return _learn_several(learner, event)
    if isinstance(event, Page):
        return learn_page(learner, event)
    if not isinstance(event, ItemUpdate):  # which is checked as it is stored
        check_other(event, learner)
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
    order, recommends = check_order(event, learner.choices), False
    if type(event) is Pick and learner._recommends and event.weight:
        recommends = True
        if event.chosen is not None and learner.recommender.until_sample <= 0:
            sample(learner, event.user, event.chosen, event.context)
    return _learn_checked(learner, [event], [order], recommends)[0]


def learn_orders(learner: "Learner", events: list[Any], checked: list[Order | None]) -> list[list[float]]:
    """Learn as many of the first picks, or rankings, as can go together, which may be none."""
    choices, kind, orders, has_features = learner.choices, type(events[0]), list[Order](), False
    recommends = learner._recommends and kind is Pick
    most = min(learner._segments.due, learner.recommender.until_sample if recommends else len(events))
    with suppress(EventError):  # the bad event is refused when its turn comes
        for event, order in zip(events, checked, strict=True):
            if len(orders) >= most or type(event) is not kind or not event.weight:
                break
            orders.append(order or check_order(event, choices))
            if recommends and not (has_features or are_ids(orders[-1].items)):
                picks = map(_answer_in, takewhile(lambda one: type(one) is Pick, events[:most]))
                has_features, most = True, how_many_together(learner, choices, picks)
    if not (orders := orders[: max(most, 0)]):
        return []
    return _learn_checked(learner, events[: len(orders)], orders, recommends)


def _learn_checked(
    learner: "Learner", events: list[Any], orders: list[Order], recommends: bool
) -> list[list[float]]:
    """Learn and score picks, or rankings, as their `orders`."""
    choices = learner.choices
    before, edition = choices.orders_learned, choices.feature_edition
    try:
        forecasts = choices.process_checked(orders)
    except BaseException:
        learner.events += choices.orders_learned - before
        raise
    _count_answers(learner, len(orders))
    learner.scores.add_first_places(PART_OF[type(events[0])], forecasts)
    if recommends:
        count_as_met(learner, choices, edition, list(map(_answer_in, events)))
    return [forecast.shares for forecast in forecasts]


def _answer_in(pick: Pick) -> Answer:
    return Answer(pick.user, pick.chosen, pick.among, pick.weight, pick.context)


def _count_answers(learner: "Learner", n: int) -> None:
    learner.events += n
    learner._segments.due -= n
    if learner._segments.due <= 0:
        learner._segments.record(
            learner.choices.segment_sizes() if isinstance(learner.choices, HPref) else {}
        )


def learn_pairs(learner: "Learner", rows: np.ndarray, batch: Batch) -> np.ndarray:
    users, a, b, outcomes, weights, contexts = batch.pairs(rows)
    p_a, pooled = learner.choices.process_pairs(users, a, b, outcomes, weights, contexts)
    learner.scores.add_pairs(p_a, pooled, outcomes)
    _count_answers(learner, len(rows))
    return p_a


def ratings_in(batch: Batch, rows: np.ndarray) -> Iterator[Answer]:
    for row in rows:
        yield Answer(
            batch.users[row], batch.a[row], [batch.a[row]], batch.weights.item(row), batch.contexts[row]
        )


def learn_ratings(learner: "Learner", rows: np.ndarray, batch: Batch) -> np.ndarray:
    users, items, ratings, weights, contexts = batch.ratings(rows)
    check_size(largest(ratings))
    refreshes, edition = learner.ratings.refreshes, learner.ratings.feature_edition
    columns = learner.ratings.check_ratings(users, items, ratings, weights, contexts)
    predictions, pooled = learner.ratings.process_checked(columns)
    if learner._recommends and are_ids(columns.items):
        learner.recommender.learn_checked(columns.users, columns.items, columns.weights, contexts)
    elif learner._recommends:
        count_as_met(learner, learner.ratings, edition, list(ratings_in(batch, rows)))
    learner.scores.add_ratings(predictions, pooled, ratings)
    learner.events += len(rows)
    if learner.ratings.refreshes != refreshes:
        learner._lend_items()
    return predictions
