"""What is declared of a route beside its view: its paths, its policy and its OpenAPI entry."""

import enum
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flask import Blueprint, Flask
from werkzeug.routing import Rule

from logitd.errors import Problem
from logitd.options import Options, Value
from logitd.web.access import Access
from logitd.web.calls import Reply, problem_reply

View = TypeVar("View", bound=Callable[..., Any])
Quick = Callable[..., Reply | None]


def version_route(blueprint: Blueprint, method: str, suffix: str) -> Callable[[View], View]:
    """Serve a view for the served version of a model, and for the version that a ref names."""

    def register(view: View) -> View:
        for path in ("/models/<name>", "/models/<name>/versions/<ref>"):
            blueprint.add_url_rule(path + suffix, view_func=view, methods=[method])
        return view

    return register


@dataclass(frozen=True)
class Policy:
    """Decorates a view with what the Flask app and the fast lane both need to know of it.

    A view that has none needs the full token, so a new route starts closed.
    """

    access: Access = Access.ADMIN
    quick: Quick | None = None
    """Answers a small request on the event loop, from (service, call, body, **the path's values).

    The view calls it too. It gives None for a request that it leaves to the view.
    """
    on_error: Callable[[Problem, int], Reply] = problem_reply
    has_large_answer: bool = False
    """Whether the answer grows with the model, so that only a few are made at once."""

    def __call__(self, view: View) -> View:
        view.__dict__["policy"] = self
        return view


def policy_of(app: Flask, rule: Rule | None) -> Policy:
    return getattr(rule and app.view_functions[rule.endpoint], "policy", Policy())


def route_label(rule: Rule | None) -> str:
    """The route as the docs and the metrics write it: `/models/{name}`."""
    return re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", rule.rule) if rule else "unmatched"


# The OpenAPI entry

Bodies = dict[str, Any]
"""By media type, a Python type or a JSON Schema."""
JsonObject = dict[str, Any]
Row = dict[str, Value | None]
JSON, BYTES = "application/json", "application/octet-stream"
TEXT, FILE = {"type": "string"}, {"type": "string", "format": "binary"}
_FORM = {"type": "object", "properties": {"file": FILE}, "required": ["file"]}
TABLE: Bodies = {"multipart/form-data": _FORM, "text/csv": TEXT, BYTES: FILE}
TABLE_FORMATS = "A file is CSV, TSV, JSON Lines, Parquet or a workbook, plain or gzipped."

PERSON = {"age": 34, "weight": 81, "height": 183}
"""An example row. It fits a model named `people`, trained on examples/people.csv."""
SCRATCH = "scratch"
"""The example model of a route that stores or erases, which must not name a real one."""


class Tag(enum.StrEnum):
    """The sections of the reference, in their order."""

    PREDICTING = "Predicting"
    TRAINING = "Training"
    MODELS = "Models"
    ALIASES = "Aliases"
    RECORDS = "Records and outcomes"
    EXCHANGE = "Export and import"
    V2 = "Open Inference Protocol"
    MLFLOW = "MLflow"
    SERVER = "Server"


@dataclass(frozen=True)
class Operation:
    """Decorates a view with what it takes and gives. Its paths and token come from the route."""

    tag: Tag
    summary: str
    answers: dict[int, Bodies]
    query: type[Options] = Options
    body: Bodies = field(default_factory=dict)
    example: object = None
    """Of a JSON body."""
    headers: dict[str, str] = field(default_factory=dict)
    errors: Bodies = field(default_factory=dict)
    """Its protocol's shape of error, beside the one that all routes have."""
    notes: str = ""
    model: str = "people"
    """The name that a viewer fills in."""
    summary_with_ref: str = ""
    """Of the path with `/versions/{ref}`, if that does something else."""

    def __call__(self, view: View) -> View:
        view.__dict__["operation"] = self
        return view


def gives(answer: object) -> dict[int, Bodies]:
    """The answers of a route that has only one: a 200 with JSON of this type."""
    return {200: {JSON: answer}}
