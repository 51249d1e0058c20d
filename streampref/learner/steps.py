"""What a learner does with each kind of event, and with a run of one kind."""

from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from streampref.choices import HPref
from streampref.core.checks import check_id, check_user
from streampref.core.errors import EventError
from streampref.core.types import Features, Id, Item
from streampref.events import (
    Choice,
    Event,
    Forget,
    Interaction,
    ItemUpdate,
    Merge,
    Page,
    Pick,
    Ranking,
    Rating,
    UserUpdate,
)
from streampref.events.batch import Batch
from streampref.events.schema import OUTCOMES
from streampref.items.catalogue import Shown
from streampref.learner.validation import check_order, check_other, check_size, largest
from streampref.online.guard import locked
from streampref.online.model import have_features
from streampref.recommend.kernels.pages import CHANCE

if TYPE_CHECKING:
    from streampref.learner.learner import Learner

Prediction: TypeAlias = float | list[float] | None
SHORTEST_RUN = 8
"""Fewer events than this are cheaper one by one than as arrays."""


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
        _sample(learner, user, item, context)
    prediction, pooled = learner.ratings.process_rating(user, item, rating, weight, context)
    if recommends:
        if type(item) is not str and type(item) is not int:
            learner.recommender.borrow_items(learner.ratings, [item])
        _count_as_met(learner, user, item, weight, context)
    learner.scores.add_rating(prediction, pooled, rating)
    learner.events += 1
    if learner.ratings.refreshes != refreshes:
        learner._lend_items()
    return prediction


def learn_interaction(
    learner: "Learner", user: Id | None, item: Item, kind: str | None, weight: float, context: Any = None
) -> None:
    recommender = learner.recommender
    if not learner._recommends or recommender.until_sample <= 0:
        worth = recommender.check_interactions([user], [item], [kind], [weight]).values[0]
        learner._start_recommending()
        if worth and recommender.until_sample <= 0:
            _sample(learner, user, item, context)
    recommender.learn_interaction(user, item, kind, weight, context)
    learner.scores.interactions += 1
    learner.events += 1


def id_of(item: Any) -> Id | None:
    id_ = item.get("id") if isinstance(item, dict | Mapping) else item
    return None if id_ is None else check_id(id_, "item")


def _sample(learner: "Learner", user: Id | None, item: Item, context: Any, learns: bool = True) -> None:
    """Score the list that the user would have been shown, before any model has seen this event."""
    recommender = learner.recommender
    if (id_ := id_of(item)) is not None and (
        places := recommender.sample(check_user(user), id_, recommender.check_context(context), learns)
    ):
        learner.scores.add_list(*places, recommender.until_sample)


def _count_as_met(learner: "Learner", user: Id | None, item: Any, weight: float, context: Any) -> None:
    if (id_ := item if type(item) is str else id_of(item)) is not None:
        learner.recommender.learn_interaction(user, id_, None, weight, context)


@locked
def learn_page(learner: "Learner", event: Page) -> list[float]:
    recommender = learner.recommender
    page = recommender.check_page(event.user, event.shown, event.clicked, event.weight, event.context)
    if not learner._recommends:
        learner._start_recommending()
    if event.clicked and page.weight and recommender.until_sample <= 0:
        # The blend does not learn from it, since the click could fall only on what was shown.
        _sample(learner, page.user, event.clicked[0], event.context, learns=False)
    outputs = recommender.process_page(page)
    learner.scores.add_page(outputs)
    learner.events += 1
    return outputs[CHANCE, :-1].tolist()


@locked
def learn_other(learner: "Learner", event: Event) -> Prediction:
    if isinstance(event, Pick | Ranking):
        return _learn_several(learner, event)
    if isinstance(event, Choice):
        return learn_pair(
            learner, event.user, event.a, event.b, OUTCOMES[event.choice], event.weight, event.context
        )
    if isinstance(event, Rating):
        return learn_rating(learner, event.user, event.item, event.rating, event.weight, event.context)
    if isinstance(event, Page):
        return learn_page(learner, event)
    if isinstance(event, Interaction):
        learn_interaction(learner, event.user, event.item, event.kind, event.weight, event.context)
        return None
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
    recommends = learner._recommends and event.weight
    taken = event.chosen if recommends and isinstance(event, Pick) else None
    if taken is not None and learner.recommender.until_sample <= 0:
        check_other(event, learner)
        _sample(learner, event.user, taken, event.context)
    if isinstance(event, Pick):
        answer = event.chosen, event.among, event.weight, event.worst, event.context
        forecast = learner.choices.process_pick(event.user, *answer)
    else:
        forecast = learner.choices.process_ranking(
            event.user, event.items, event.among, event.weight, event.context
        )
    if recommends and isinstance(event, Pick):
        _count_pick_as_met(learner, event)
    learner.scores.add_first_place("picks" if isinstance(event, Pick) else "rankings", *forecast)
    _count_answers(learner, 1)
    return forecast.shares


def learn_orders(learner: "Learner", events: list[Any]) -> list[list[float]]:
    """Learn as many of the first picks and rankings as can go together, which may be none."""
    choices, recommends, orders = learner.choices, learner._recommends, []
    most = min(learner._segments.due, learner.recommender.until_sample if recommends else len(events))
    with suppress(EventError):  # the bad event is refused when its turn comes
        for event in events[: max(most, 0)]:
            if type(event) not in (Pick, Ranking) or event.context is not None or not event.weight:
                break
            orders.append(order := check_order(event, choices))
            # The recommender takes the features as they are after each pick, and the first "none of these"
            # changes what later picks mean.
            if type(event) is Pick and (
                (recommends and type(order.items[0]) is Shown)
                or (event.chosen is None and not choices.takes_none)
            ):
                break
    before = choices.orders_learned
    try:
        forecasts = choices.process_checked(orders)
    except BaseException:
        learner.events += choices.orders_learned - before
        raise
    _count_answers(learner, len(orders))
    for event, forecast in zip(events, forecasts, strict=False):
        learner.scores.add_first_place("picks" if type(event) is Pick else "rankings", *forecast)
    if recommends:
        _count_picks_as_met(learner, [event for event in events[: len(orders)] if type(event) is Pick])
    return [forecast.shares for forecast in forecasts]


def _count_picks_as_met(learner: "Learner", picks: list[Any]) -> None:
    recommender, shown = learner.recommender, [item for pick in picks for item in pick.among]
    taken = [pick for pick in picks if pick.chosen is not None]
    users, chosen = [pick.user for pick in taken], [pick.chosen for pick in taken]
    if (
        len(taken) >= SHORTEST_RUN
        and not have_features(shown + chosen)
        and recommender._catalogue.ids.find_many(shown).all()
    ):
        recommender.learn_checked(users, chosen, np.array([pick.weight for pick in taken]))
        return
    for pick in picks:
        _count_pick_as_met(learner, pick)


def _count_pick_as_met(learner: "Learner", pick: Pick) -> None:
    learner.recommender.borrow_items(learner.choices, pick.among)
    _count_as_met(learner, pick.user, pick.chosen, pick.weight, pick.context)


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
    columns = learner.ratings.check_ratings(users, items, ratings, weights)
    predictions, pooled = learner.ratings.process_checked(columns)
    if learner._recommends:
        learner.recommender.learn_checked(columns.users, columns.items, columns.weights)
    learner.scores.add_ratings(predictions, pooled, ratings)
    learner.events += len(rows)
    if learner.ratings.refreshes != refreshes:
        learner._lend_items()
    return predictions


def learn_interactions(learner: "Learner", rows: np.ndarray, batch: Batch) -> None:
    learner.recommender.learn_interactions(*batch.interactions(rows))
    learner.scores.interactions += len(rows)
    learner.events += len(rows)
