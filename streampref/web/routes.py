"""The queries' routes. Each is asked by GET with a query string, or by POST with JSON."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from streampref.core.errors import EventError
from streampref.web import findings, queries, schemas, user_export
from streampref.web.analyst import Analysis, Analyst
from streampref.web.queries import Answer
from streampref.web.responses import REFUSALS, as_json
from streampref.web.sources import SavedState, Source


class Route(NamedTuple):
    query: Any
    answer: Any
    live: Callable[[Source, Any], Answer] | None = None
    analysed: Callable[[Source, Analysis, Any], Answer] | None = None
    needs_analysis: Callable[[Source, Any], bool] = lambda source, query: True
    """For a route that can answer both ways."""
    mixed: Callable[[Source, Analyst, Any], Answer] | None = None
    """In place of those: it reads the live models, and then asks for an analysis if it needs one."""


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
    "/export-user": Route(schemas.PersonQuery, schemas.UserExport, mixed=user_export.export_user),
}


def router(source: Source, analyst: Analyst) -> APIRouter:
    routes = APIRouter(responses=REFUSALS)
    for path, route in ROUTES.items():
        function: Any = route.live or route.analysed or route.mixed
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
        if route.mixed:
            answer = partial(route.mixed, source, analyst)
        elif route.analysed and route.needs_analysis(source, query):
            answer = partial(route.analysed, source, await asyncio.wrap_future(analyst.request()))
        else:
            answer = partial(answer, source)
        return await run_in_threadpool(lambda: as_json(answer(query)))

    return endpoint


def _refuse_dropped(request: Request) -> None:
    """FastAPI would keep the last of a repeated field, and would not look at a POST's query string."""
    for name in ("where", "context"):
        if len(request.query_params.getlist(name)) > (request.method == "GET"):
            raise EventError(f"give {name} once, as one JSON object, and with POST in the body")
