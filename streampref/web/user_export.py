"""The route that gives all that is held about one person."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from streampref.learner.user_export import add_strays, add_worths, export_user, has_worths
from streampref.report.saved import add_posted
from streampref.web import schemas
from streampref.web.analyst import Analyst
from streampref.web.queries import as_json
from streampref.web.sources import Source


def router(source: Source, analyst: Analyst) -> APIRouter:
    routes = APIRouter(responses={422: {"model": schemas.Refusal}, 503: {"model": schemas.Refusal}})

    def answer(user: Any) -> Response:
        with source.reading(user) as learner:
            exported, home = export_user(learner, user, worths=False), source.shard_of(user) or 0
        with source.learners() as learners:
            shards = zip(source.status()["shards"], learners, strict=False)
            add_strays(exported, [learner for shard, learner in shards if shard != home])
        add_posted(exported, source.folder)
        # Part-worths are a finding, for which learning does not wait.
        if has_worths(exported) and (model := analyst.request().result().models.get(home)):
            add_worths(exported, model, user)
        return as_json(exported)

    def by_get(query: Annotated[schemas.PersonQuery, Query()]) -> Response:
        return answer(query.user)

    def by_post(query: schemas.PersonQuery) -> Response:
        return answer(query.user)

    for method, endpoint in (("GET", by_get), ("POST", by_post)):
        routes.add_api_route(
            "/export-user",
            endpoint,
            methods=[method],
            response_model=schemas.UserExport,
            operation_id=f"{method.lower()}_export_user",
            name="export_user",
            description="All that is held about one person.",
        )
    return routes
