"""The ASGI application."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest

from streampref import __version__
from streampref.core.checks import brief
from streampref.core.errors import SourceError, StreamprefError
from streampref.live.receiver import Receiver
from streampref.live.runner import Runner
from streampref.web import description, pages, posting, routes, schemas
from streampref.web.analyst import Analyst
from streampref.web.guard import Guard
from streampref.web.metrics import Timed, registry_of
from streampref.web.responses import as_json
from streampref.web.sources import Source
from streampref.web.totals import LiveTotals

_ASSETS = Path(__file__).with_name("assets")
_DESCRIPTION = """Send the fields in a query string, or POST them as JSON. In JSON an item may also be an
object of features, such as `{"id": "tuna", "price": 1.5}`. A refusal gives its reason under `detail`."""


def create_app(
    source: Source,
    token: str | None = None,
    routers: Sequence[APIRouter] = (),
    write_token: str | None = None,
) -> FastAPI:
    """The service over `source`. The routes of `routers` take precedence over its own."""
    inbox = source.inbox if isinstance(source, Receiver) else None
    app = FastAPI(
        title="streampref",
        version=__version__,
        summary="Each person's preferences, learned online.",
        description=_DESCRIPTION,
        docs_url=None,  # FastAPI's own pages need a CDN and an inline script
        redoc_url=None,
        openapi_url=None,  # `description.router` serves it, with examples from the state
        redirect_slashes=False,
        exception_handlers={StreamprefError: _refuse, RequestValidationError: _refuse_invalid},
    )
    totals, analyst = LiveTotals(source), Analyst(source)
    registry = registry_of(source, totals)
    has_home = any(getattr(route, "path", "") == "/" for router in routers for route in router.routes)
    for router in (
        *routers,
        routes.router(source, analyst),
        posting.router(inbox),
        _monitoring(source, registry),
        pages.router(source, totals, analyst, has_home),
        description.router(app, source, secured=bool(token or write_token)),
    ):
        app.include_router(router)
    app.mount("/assets", StaticFiles(directory=_ASSETS))
    app.mount("/swagger", StaticFiles(packages=[("fastapi_swagger", "resources")]))
    app.add_middleware(Guard, token=token, write_token=write_token)
    app.add_middleware(Timed, registry=registry)
    return app


def _monitoring(source: Source, registry: CollectorRegistry) -> APIRouter:
    router = APIRouter()

    @router.get("/health", response_model=schemas.Health, responses={503: {"model": schemas.Health}})
    async def health() -> Response:
        """Whether the models are keeping up with their source."""
        status = source.status()
        return as_json(status, 200 if status["healthy"] else 503)

    @router.head("/live", include_in_schema=False)
    @router.get("/live", response_class=PlainTextResponse)
    async def live() -> Response:
        """For a supervisor: whether the process answers. It needs no token."""
        return PlainTextResponse("ok")

    @router.head("/ready", include_in_schema=False)
    @router.get("/ready", response_class=PlainTextResponse, responses={503: {"description": "Not ready"}})
    def ready() -> Response:
        """For a load balancer: whether it holds a model, as a standby does not. It needs no token."""
        if isinstance(source, Runner) and not source.is_ready():
            return PlainTextResponse("not ready", 503)
        return PlainTextResponse("ok")

    @router.get("/metrics", response_class=PlainTextResponse)
    def metrics() -> Response:
        """Lag, rate, scores, rejects, evictions and checkpoint age, for Prometheus."""
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return router


async def _refuse(request: Request, error: Any) -> Response:
    return as_json({"detail": str(error)}, 503 if isinstance(error, SourceError) else 422)


async def _refuse_invalid(request: Request, error: Any) -> Response:
    """FastAPI's own answer repeats the input, which may be huge, or not be JSON."""
    first = error.errors()[0]
    if first["type"] == "json_invalid":
        detail = f"the body is not valid JSON: {first['ctx']['error']} at character {first['loc'][1]}"
    elif first["type"] == "extra_forbidden":
        detail = f"this query has no field {brief(first['loc'][-1])}; see /docs"
    else:
        detail = f"{'.'.join(map(str, first['loc'][1:])) or 'the body'}: {first['msg']}"
    return as_json({"detail": detail}, 422)
