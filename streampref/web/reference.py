"""A page made from the OpenAPI description, with a form to try each route. It works offline."""

import json
from typing import Any, NamedTuple

from streampref.web.pages import render

Schema = dict[str, Any]


class Field(NamedTuple):
    name: str
    kind: str
    description: str
    required: bool


class Route(NamedTuple):
    path: str
    methods: list[str]
    description: str
    takes: list[Field]
    gives: list[Field]
    example: str | None
    """A body to POST."""


def reference_page(openapi: Schema) -> bytes:
    models = openapi["components"]["schemas"]
    routes = [_route(path, operations, models) for path, operations in openapi["paths"].items()]
    return render("reference.html", routes=routes, needs_token="security" in openapi)


def _route(path: str, operations: Schema, models: Schema) -> Route:
    operation = operations.get("post") or operations["get"]
    takes, gives = (
        _models(part, models) for part in (operation.get("requestBody"), operation["responses"]["200"])
    )
    example = {
        name: field["examples"][0]
        for model in takes
        for name, field in model["properties"].items()
        if "examples" in field
    }
    methods = [method.upper() for method in operations]
    return Route(
        path,
        methods,
        operation["description"],
        _fields(takes),
        _fields(gives),
        json.dumps(example) if takes else None,
    )


def _models(part: Schema | None, models: Schema) -> list[Schema]:
    """The named models that a request or a response may hold."""
    schema = (part or {}).get("content", {}).get("application/json", {}).get("schema", {})
    return [models[one["$ref"].rpartition("/")[2]] for one in schema.get("anyOf", [schema]) if "$ref" in one]


def _fields(models: list[Schema]) -> list[Field]:
    return [
        Field(name, _kind(field), field["description"], name in model.get("required", ()))
        for model in models
        for name, field in model["properties"].items()
    ]


def _kind(schema: Schema) -> str:
    if "anyOf" in schema:
        return " | ".join(_kind(one) for one in schema["anyOf"] if one.get("type") != "null")
    kind = schema.get("type", "object")
    if kind == "array":
        return f"[{_kind(schema['items'])}]"
    return " | ".join(kind) if isinstance(kind, list) else kind
