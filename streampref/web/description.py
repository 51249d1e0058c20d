"""The OpenAPI description, with examples that the served state can answer."""

from contextlib import suppress
from copy import deepcopy
from typing import Any

from fastapi import APIRouter, FastAPI, Response

from streampref.core.errors import SourceError
from streampref.web.responses import as_json
from streampref.web.routes import ROUTES
from streampref.web.sources import Source

_PLACEHOLDERS = ["tuna", "eel", "egg"]
_CANDIDATES = 1000


def router(app: FastAPI, source: Source, secured: bool) -> APIRouter:
    routes = APIRouter(include_in_schema=False)

    @routes.get("/openapi.json")
    def openapi() -> Response:
        description, examples = deepcopy(app.openapi()), _examples(source)
        for path, route in ROUTES.items():
            example = examples.get(path, {})
            description["components"]["schemas"][route.query.__name__]["examples"] = [example]
            for parameter in description["paths"][path]["get"].get("parameters", []):
                _as_text(parameter, example)
        if secured:
            description["security"] = [{"token": []}]
            description["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        return as_json(description)

    return routes


def _examples(source: Source) -> dict[str, dict[str, Any]]:
    """They name no real user. Ids are given as text, which JavaScript does not round."""
    items, rates_only = [], False
    with suppress(SourceError), source.reading() as learner:
        rates_only = bool(learner.ratings.clock and not learner.choices.clock)
        items = list(map(str, learner.rank(None, k=_CANDIDATES)))
    items = items if items[1:] else items + _PLACEHOLDERS
    best, worst = items[0], items[-1]
    return {
        "/predict": {"item": best} if rates_only else {"a": best, "b": worst},
        "/rank": {"k": 3},
        "/recommend": {"k": 3},
        "/similar": {"item": best, "k": 3},
        "/export-user": {"user": "someone"},
        "/next-pairs": {"k": 3},
        "/shares": {"items": list(dict.fromkeys([best, items[len(items) // 2], worst]))},
    }


def _as_text(parameter: dict[str, Any], example: dict[str, Any]) -> None:
    """A query string holds neither null nor objects."""
    schema = parameter["schema"]
    schema |= schema.pop("anyOf", [{}])[0]
    if isinstance((element := schema.get("items", schema)).get("type"), list):
        element["type"] = "string"
    if parameter["name"] in example:
        parameter["example"] = example[parameter["name"]]
