"""The questions that the service answers. Each is asked by GET with a query string, or by POST with JSON."""

import json
import re
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from streampref.choices import HPref
from streampref.core.errors import EventError
from streampref.web import schemas
from streampref.web.sources import Source

Answer = dict[str, Any]


def predict(source: Source, query: schemas.PredictQuery) -> Answer:
    """Which of two items a user would choose, or how they would rate one."""
    given = {name: value for name in ("a", "b", "item") if (value := getattr(query, name)) is not None}
    if list(given) not in (["a", "b"], ["item"]):
        raise EventError("give a and b for a choice, or item for a rating")
    with source.reading(query.user) as learner:
        if "item" in given:
            return {"rating": learner.predict_rating(query.user, query.item)}
        probability = learner.predict_choice(query.user, query.a, query.b)
        a_wins = learner.choices.decide({"user": query.user, **given}, query.confidence)
    return {"probability": probability, "decision": {True: "a", False: "b", None: None}[a_wins]}


def rank(source: Source, query: schemas.RankQuery) -> Answer:
    """The available items that a user would like most."""
    k = schemas.DEFAULT_TOP if query.k is None and query.items is None else query.k
    with source.reading(query.user) as learner:
        best = learner.rank(query.user, query.items, k=k, exclude=query.exclude, scores=True)
    return {"items": [{"item": item, "score": score} for item, score in best]}


def next_pair(source: Source, query: schemas.CandidatesQuery) -> Answer:
    """The two items whose comparison would teach most about a user."""
    with source.reading(query.user) as learner:
        a, b = learner.choices.next_pair(query.user, query.items)
    return {"a": a, "b": b}


def membership(source: Source, query: schemas.UserQuery) -> Answer:
    """The segments that a user may belong to."""
    with source.reading(query.user) as learner:
        learner.require_answers("choices")
        model = learner.choices
        segments = model.membership(query.user) if isinstance(model, HPref) else {0: 1.0}
    return {"segments": segments, "shard": source.shard_of(query.user)}


def shares(source: Source, query: schemas.SharesQuery) -> Answer:
    """How likely each of several items is to be picked."""
    with source.reading(query.user) as learner:
        by_item = _calling_them_items(learner.shares, query.items, query.user)
    none = by_item.pop(None, 0.0)
    return {"shares": list(by_item.values()), "none": none}


def _calling_them_items(call: Callable[..., Any], *arguments: Any) -> Any:
    """The library's `among` is the query's `items`."""
    try:
        return call(*arguments)
    except EventError as error:
        raise EventError(re.sub("^among ", "items ", str(error))) from None


QUERIES: dict[str, tuple[Callable[[Source, Any], Answer], Any, Any]] = {
    "/predict": (predict, schemas.PredictQuery, schemas.ChoicePrediction | schemas.RatingPrediction),
    "/rank": (rank, schemas.RankQuery, schemas.Ranked),
    "/next-pair": (next_pair, schemas.CandidatesQuery, schemas.Pair),
    "/membership": (membership, schemas.UserQuery, schemas.Membership),
    "/shares": (shares, schemas.SharesQuery, schemas.Shares),
}


def as_json(content: Any, status: int = 200) -> Response:
    """Escaped to ASCII, because an id may hold a lone surrogate, which UTF-8 cannot."""
    return Response(json.dumps(content, allow_nan=False), status, media_type="application/json")


def router(source: Source) -> APIRouter:
    routes = APIRouter(responses={422: {"model": schemas.Refusal}, 503: {"model": schemas.Refusal}})
    for path, (answer, query_type, answer_type) in QUERIES.items():
        for method, annotation in (("GET", Annotated[query_type, Query()]), ("POST", query_type)):
            routes.add_api_route(
                path,
                _endpoint(source, answer, annotation),
                methods=[method],
                response_model=answer_type,
                operation_id=f"{method.lower()}_{answer.__name__}",
                name=answer.__name__,
                description=answer.__doc__,
            )
    return routes


def _endpoint(source: Source, answer: Callable[[Source, Any], Answer], annotation: Any) -> Any:
    # Not async: it waits for the source's lock on a worker thread, while /health still answers.
    def endpoint(query: annotation) -> Response:
        return as_json(answer(source, query))

    return endpoint
