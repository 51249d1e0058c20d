"""The queries that are answered from the models as they are, while learning waits."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from streampref.choices import HPref
from streampref.choices.estimator import ChoiceEstimator
from streampref.core.errors import EventError, SourceError
from streampref.learner import Learner
from streampref.live.runner import NO_MODEL
from streampref.online.estimator import Estimator
from streampref.report import lists
from streampref.web import schemas
from streampref.web.sources import Source

Answer = dict[str, Any]


def predict(source: Source, query: schemas.PredictQuery) -> Answer:
    """Which of two items a user would choose, or how they would rate one."""
    given = {name: value for name in ("a", "b", "item") if (value := getattr(query, name)) is not None}
    if list(given) not in (["a", "b"], ["item"]):
        raise EventError("give a and b for a choice, or item for a rating")
    user, context = query.user, query.context
    with source.reading(user) as learner:
        if "item" in given:
            rating = learner.predict_rating(user, query.item, context)
            return {"rating": rating} | _unknown(context, learner.ratings)
        probability = learner.predict_choice(user, query.a, query.b, context)
        a_wins = learner.choices.decide({"user": user, "context": context, **given}, query.confidence)
        decision = {True: "a", False: "b", None: None}[a_wins]
        return {"probability": probability, "decision": decision} | _unknown(context, learner.choices)


def rank(source: Source, query: schemas.RankQuery) -> Answer:
    """The available items that a user would like most."""
    k = schemas.DEFAULT_TOP if query.k is None and query.items is None else query.k
    with source.reading(query.user) as learner:
        best = learner.rank(
            query.user, query.items, k=k, exclude=query.exclude, scores=True, context=query.context
        )
        return _listed(best) | _unknown(query.context, learner._ranker_for(query.user))


def recommend(source: Source, query: schemas.RecommendQuery) -> Answer:
    """What to show a user now, in order."""
    user, k = query.user, query.k
    rest = {name: value for name, value in vars(query).items() if name not in ("user", "k", "scores")}
    with source.reading(user) as learner:
        if source.shard_of(user) is None or _knows(learner, user):
            best = learner.recommend(user, k, scores=True, **rest)
            return _listed(best, query.scores) | _unknown(query.context, *learner._models())
    with _held(source) as learners:
        best = lists.for_stranger(learners, user, k, **rest)
        models = [model for learner in learners for model in learner._models()]
        return _listed(best, query.scores) | _unknown(query.context, *models)


def similar(source: Source, query: schemas.SimilarQuery) -> Answer:
    """The available items that are most like one, by who meets them and by their features."""
    with _held(source) as learners:
        return _listed(lists.similar(learners, query.item, query.k, where=query.where), query.scores)


def _knows(learner: Learner, user: Any) -> bool:
    return any(model.answers_of(user) for model in learner._models())


@contextmanager
def _held(source: Source) -> Iterator[list[Learner]]:
    with source.learners() as learners:
        if not learners:
            raise SourceError(NO_MODEL)
        yield learners


def _unknown(context: Any, *models: Estimator) -> Answer:
    """It is not refused, since a site may well send a context before any answer has had it."""
    names = list(context or ())
    for model in models:
        names = names and model.unknown_context({name: context[name] for name in names})
    return {"unknown_context": names} if names else {}


def _listed(scored: lists.Scored, scores: bool = True) -> Answer:
    return {"items": [{"item": item, "score": score} if scores else item for item, score in scored]}


def next_pair(source: Source, query: schemas.CandidatesQuery) -> Answer:
    """The two items whose comparison would teach most about a user."""
    with source.reading(query.user) as learner:
        a, b = learner.choices.next_pair(query.user, query.items)
    return {"a": a, "b": b}


def next_pairs(source: Source, query: schemas.PairsQuery) -> Answer:
    """Several different questions to ask at once."""
    with source.reading(query.user) as learner:
        pairs = learner.choices.next_pairs(query.user, query.k, query.items)
    return {"pairs": [{"a": a, "b": b} for a, b in pairs]}


def membership(source: Source, query: schemas.MembershipQuery) -> Answer:
    """The segments that a user may belong to."""
    with source.reading(query.user) as learner:
        learner.require_answers("choices")
        segments = segments_of(learner.choices, query.user)
    return {"segments": segments, "shard": source.shard_of(query.user)}


def segments_of(model: ChoiceEstimator, user: Any) -> dict[int, float]:
    return model.membership(user) if isinstance(model, HPref) else {0: 1.0}


def shares(source: Source, query: schemas.SharesQuery) -> Answer:
    """How likely each of several items is to be picked."""
    with source.reading(query.user) as learner:
        by_item = calling_them_items(learner.shares, query.items, query.user, False, query.context)
        unknown = _unknown(query.context, learner.choices)
    none = by_item.pop(None, 0.0)
    return {"shares": list(by_item.values()), "none": none} | unknown


def calling_them_items(call: Callable[..., Any], *arguments: Any) -> Any:
    """The library's `among` is the query's `items`."""
    try:
        return call(*arguments)
    except EventError as error:
        raise EventError(re.sub("^among ", "items ", str(error))) from None
