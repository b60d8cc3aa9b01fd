"""The OpenAPI 3.1 document, from the route table and the models that validate and serialise."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from flask import Flask
from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode
from typing_extensions import is_typeddict
from werkzeug.routing import Rule

from logitd import __version__
from logitd.documents import dump_json
from logitd.web.access import Access
from logitd.web.calls import Failure
from logitd.web.routing import BYTES, FILE, JSON, TEXT, Bodies, Route, Row, route_label

Json = dict[str, Any]

_INTRODUCTION = """\
Send it a table, get a versioned logistic-regression model, and call that model from any service.

A path without `/versions/{ref}` means the version that is being served. An option may stand in
the query or at the top of a JSON body. The examples fit `examples/people.csv`, trained as `people`.
Those that store or erase something name the model `scratch`.
"""
_PATH_VALUES = {
    "name": ("The model: up to 64 lower-case letters, digits, `-` and `_`.", None),
    "ref": ("A version number, an alias or `latest`.", "latest"),
    "alias": ("`live` is the one that is served by default.", "live"),
    "id": ("The id of the job or of the prediction, from the answer that made it.", "an-id"),
    "file": ("A script or a style sheet.", "start.js"),
}
_WHO = {
    Access.OPEN: "Needs no token.",
    Access.PREDICT: "Takes either token.",
    Access.ADMIN: "Needs `LOGITD_TOKEN`.",
}
_ERRORS = {
    "4XX": "The request is at fault, or (429) the server is busy.",
    "5XX": "The server failed, lacks an extra (501), is unavailable (503) or is full (507).",
}
_FORM = {"type": "object", "properties": {"file": FILE}, "required": ["file"]}
_TABLE = {"multipart/form-data": _FORM, "text/csv": TEXT, BYTES: FILE}
_TABLE_FORMATS = "A file is CSV, TSV, JSON Lines, Parquet or a workbook, plain or gzipped."
_TOKEN = {
    "type": "http",
    "scheme": "bearer",
    "description": "`LOGITD_TOKEN` or `LOGITD_PREDICT_TOKEN`. A server with neither needs none, "
    "and serves only callers on its own machine.",
}


class Problem(Failure):
    """An error, as RFC 9457 has it."""

    status: int
    """The HTTP status."""
    title: str
    """Its name."""


def specify(app: Flask) -> Json:
    routes = {
        endpoint: route
        for endpoint, route in app.view_functions.items()
        if isinstance(route, Route) and route.tag
    }
    schemas = _Schemas(routes.values())
    paths: dict[str, Json] = {}
    for endpoint, route in routes.items():
        rules = sorted(app.url_map.iter_rules(endpoint), key=lambda rule: len(rule.rule))
        for rule, suffix in zip(rules, ("", "_version"), strict=False):
            (method,) = set(rule.methods or ()) - {"HEAD", "OPTIONS"}
            described = {"operationId": route.view.__name__ + suffix}
            described |= _operation(route, rule, schemas)
            paths.setdefault(route_label(rule), {})[method.lower()] = described
    return {
        "openapi": "3.1.0",
        "info": {"title": "logitd", "version": __version__, "description": _INTRODUCTION},
        "tags": [{"name": tag} for tag in dict.fromkeys(route.tag for route in routes.values())],
        "paths": paths,
        "components": {"schemas": schemas.components, "securitySchemes": {"token": _TOKEN}},
    }


class _Generator(GenerateJsonSchema):
    def field_is_required(self, field: Any, total: bool) -> bool:
        """An answer has each field of its model, also those with a default."""
        always = self.mode == "serialization" and field["type"] == "model-field"
        if field.get("serialization_exclude_if"):
            return False
        return always or super().field_is_required(field, total)

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def typed_dict_schema(self, schema: Any) -> Json:
        """pydantic reads the docstrings that a TypedDict declares, but not those it inherits."""
        described = super().typed_dict_schema(schema)
        for base in filter(is_typeddict, getattr(schema.get("cls"), "__orig_bases__", ())):
            fields = _adapter(base).json_schema()["$defs"][base.__name__]["properties"]
            for name, field in fields.items():
                described["properties"][name].setdefault(
                    "description", field.get("description", "")
                )
        return described


class _Schemas:
    """The schemas of all bodies, made in one go so that they share their components."""

    def __init__(self, routes: Iterable[Route]) -> None:
        contents: list[tuple[Bodies, JsonSchemaMode]] = []
        for route in routes:
            answers = [*_answers(route).values(), _errors(route)]
            contents += [(_body(route), "validation"), *((a, "serialization") for a in answers)]
        kinds = {
            (kind, mode): None
            for content, mode in contents
            for kind in content.values()
            if not isinstance(kind, dict)
        }
        lists, shared = TypeAdapter.json_schemas(
            [(kind, mode, _adapter(kind)) for kind, mode in kinds],
            ref_template="#/components/schemas/{model}",
            schema_generator=_Generator,
        )
        self._schemas = {key: schema["items"] for key, schema in lists.items()}
        self.components = shared["$defs"]

    def of(self, content: Bodies, mode: JsonSchemaMode = "serialization") -> Json:
        return {
            media_type: {"schema": kind if isinstance(kind, dict) else self._schemas[kind, mode]}
            for media_type, kind in content.items()
        }


def _adapter(kind: Any) -> TypeAdapter[Any]:
    """For a list of the kind, since a TypedDict takes a config only from a type around it."""
    return TypeAdapter(list[kind], config=ConfigDict(use_attribute_docstrings=True))


def _body(route: Route) -> Bodies:
    if route.table:
        return {JSON: route.table | list[Row]} | _TABLE
    return route.body or ({JSON: route.options} if route.example else {})


def _answers(route: Route) -> dict[int, Bodies]:
    kind = route.view.__annotations__["return"]
    return route.answers or ({204: {}} if kind is None else {200: {JSON: kind}})


def _errors(route: Route) -> Bodies:
    """A path that fits no route gets the usual error, whichever route was meant."""
    return route.errors | {"application/problem+json": Problem}


def _operation(route: Route, rule: Rule, schemas: _Schemas) -> Json:
    summary, _, notes = (route.view.__doc__ or "").partition("\n")
    summary = ("ref" in rule.arguments and route.summary_with_ref) or summary.removesuffix(".")
    description = f"{_TABLE_FORMATS if route.table else ''} {notes} {_WHO[route.access]}"
    responses = {
        str(status): {"description": HTTPStatus(status).phrase, "content": schemas.of(content)}
        for status, content in _answers(route).items()
    }
    for statuses, meaning in _ERRORS.items():
        responses[statuses] = {"description": meaning, "content": schemas.of(_errors(route))}
    options = route.options.model_json_schema(schema_generator=_Generator)["properties"]
    described: Json = {
        "tags": [route.tag],
        "summary": summary,
        "description": " ".join(description.split()),
        "security": [] if route.access is Access.OPEN else [{"token": []}],
        "parameters": [
            *_path_parameters(rule, route.model),
            *(_query_parameter(name, schema) for name, schema in options.items()),
            *(_parameter(name, "header", text) for name, text in route.headers.items()),
        ],
        "responses": responses,
    }
    if content := schemas.of(_body(route), "validation"):
        content[JSON]["example"] = route.example
        described["requestBody"] = {"content": content}
    return described


def _parameter(name: str, location: str, description: str, schema: Json | None = None) -> Json:
    schema = schema or {"type": "string"}
    return {"name": name, "in": location, "description": description, "schema": schema}


def _path_parameters(rule: Rule, model: str) -> list[Json]:
    return [
        _parameter(name, "path", description) | {"required": True, "example": example or model}
        for name, (description, example) in _PATH_VALUES.items()
        if name in rule.arguments
    ]


def _query_parameter(name: str, schema: Json) -> Json:
    """A query holds no null and no object, and tells no text from a number.

    Defaults are given in words. Viewers and generated clients would send a `default`, and that
    would override the body, or the version that `like` names.
    """
    description = schema.pop("description", "")
    if (default := schema.pop("default", None)) not in (None, "", [], {}):
        description += f" Default: `{dump_json(default).decode()}`."
    kinds = [kind for kind in schema.get("anyOf", [schema]) if kind.get("type") != "null"]
    plain = len(kinds) == 1 and kinds[0].get("type") != "object"
    return _parameter(name, "query", description, kinds[0] if plain else None)
