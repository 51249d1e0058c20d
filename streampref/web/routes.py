"""The queries' routes. Each is asked by GET with a query string, or by POST with JSON."""

import asyncio
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from streampref.core.errors import EventError
from streampref.web import findings, queries, schemas
from streampref.web.analyst import Analysis, Analyst
from streampref.web.queries import Answer, as_json
from streampref.web.sources import SavedState, Source


class Route(NamedTuple):
    query: Any
    answer: Any
    live: Callable[[Source, Any], Answer] | None = None
    analysed: Callable[[Source, Analysis, Any], Answer] | None = None
    needs_analysis: Callable[[Source, Any], bool] = lambda source, query: True
    """For a route that can answer both ways."""


ROUTES = {
    "/predict": Route(
        schemas.PredictQuery, schemas.ChoicePrediction | schemas.RatingPrediction, queries.predict
    ),
    "/rank": Route(schemas.RankQuery, schemas.Ranked, queries.rank),
    "/recommend": Route(schemas.RecommendQuery, schemas.Listed, queries.recommend),
    "/similar": Route(schemas.SimilarQuery, schemas.Listed, queries.similar),
    "/next-pair": Route(schemas.CandidatesQuery, schemas.Pair, queries.next_pair),
    "/next-pairs": Route(schemas.PairsQuery, schemas.Pairs, queries.next_pairs),
    "/membership": Route(
        schemas.MembershipQuery,
        schemas.Membership,
        queries.membership,
        findings.membership,
        lambda source, query: isinstance(source, SavedState) if query.live is None else not query.live,
    ),
    "/shares": Route(
        schemas.SharesQuery,
        schemas.Shares | schemas.SharesWithIntervals,
        queries.shares,
        findings.shares,
        lambda source, query: query.intervals,
    ),
    "/leaderboard": Route(schemas.LeaderboardQuery, schemas.Leaderboard, analysed=findings.leaderboard),
    "/part-worths": Route(schemas.UserQuery, schemas.PartWorths, analysed=findings.part_worths),
    "/importances": Route(schemas.UserQuery, schemas.Importances, analysed=findings.importances),
    "/willingness-to-pay": Route(schemas.PriceQuery, schemas.Prices, analysed=findings.willingness_to_pay),
}


def router(source: Source, analyst: Analyst) -> APIRouter:
    routes = APIRouter(responses={422: {"model": schemas.Refusal}, 503: {"model": schemas.Refusal}})
    for path, route in ROUTES.items():
        function: Any = route.live or route.analysed
        for method, annotation in (("GET", Annotated[route.query, Query()]), ("POST", route.query)):
            routes.add_api_route(
                path,
                _endpoint(source, analyst, route, annotation),
                methods=[method],
                response_model=route.answer,
                operation_id=f"{method.lower()}_{function.__name__}",
                name=function.__name__,
                description=function.__doc__,
            )
    return routes


def _endpoint(source: Source, analyst: Analyst, route: Route, annotation: Any) -> Any:
    # The source's lock is awaited on a worker thread, while /health still answers.
    async def endpoint(query: annotation, request: Request) -> Response:
        _refuse_dropped(request)
        answer: Any = route.live
        arguments: list[Any] = [source, query]
        if route.analysed and route.needs_analysis(source, query):
            answer, arguments = route.analysed, [source, await asyncio.wrap_future(analyst.request()), query]
        return await run_in_threadpool(lambda: as_json(answer(*arguments)))

    return endpoint


def _refuse_dropped(request: Request) -> None:
    """FastAPI would keep the last of a repeated field, and would not look at a POST's query string."""
    for name in ("where", "context"):
        if len(request.query_params.getlist(name)) > (request.method == "GET"):
            raise EventError(f"give {name} once, as one JSON object, and with POST in the body")
