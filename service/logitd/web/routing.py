"""A route, declared once for Flask, the fast lane and the OpenAPI document.

    @ALIASES.route("PUT", "/models/<name>/aliases/<alias>", example={"version": 1})
    def promote(name: str, alias: str, options: PromoteOptions) -> Move:
        '''Point an alias at a version.'''

The view's docstring is the route's summary, and then its notes. Its parameters say what it takes:

    name, ref, ...   the values in the path
    version          the one that the path names. The answer's headers then name it too
    upload           the body
    options          the query, with the upload's fields, or else with a JSON body's
    service          the process's `Service`, for a probe, which may be called outside Flask

It gives a document to send as JSON, None for a 204, or a whole `Reply`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from flask import Flask, request
from werkzeug import Response
from werkzeug.routing import Rule

from logitd.options import Options, Value
from logitd.web.access import Access
from logitd.web.calls import OnError, Reply, json_reply, problem_reply, version_headers
from logitd.web.service import Service, call, service
from logitd.web.uploads import Upload, json_options

View = TypeVar("View", bound=Callable[..., Any])
Quick = Callable[..., Reply | None]
Bodies = dict[str, Any]
"""By media type, a Python type or a JSON Schema."""
JsonObject = dict[str, Any]
Row = dict[str, Value | None]
JSON, BYTES = "application/json", "application/octet-stream"
TEXT, FILE = {"type": "string"}, {"type": "string", "format": "binary"}

PERSON = {"age": 34, "weight": 81, "height": 183}
"""An example row. It fits a model named `people`, trained on examples/people.csv."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What Flask and the lane both need to know of a route. By default it needs the full token."""

    access: Access = Access.ADMIN
    quick: Quick | None = None
    """Answers a small request on the event loop, from (service, call, body, **the path's values).

    It gives None for a request that it leaves to the view.
    """
    on_error: OnError = problem_reply
    has_large_answer: bool = False
    """Whether the answer grows with the model, so that only a few are made at once."""


@dataclass(frozen=True, kw_only=True)
class Route(Policy):
    """What Flask calls for a request."""

    view: Callable[..., Any]
    ignores_query: bool = False
    """By default, a view that takes no options refuses any."""
    strict_slashes: bool = True

    # For the OpenAPI document

    tag: str | None = None
    """Its section. A page has none, and is left out."""
    answers: dict[int, Bodies] | None = None
    """Of a view that gives a `Reply`."""
    table: Any = None
    """The type of a JSON body with rows, if the route takes a table in any format."""
    body: Bodies | None = None
    """What it takes, if that is neither a table nor its options as JSON."""
    example: object = None
    """Of a JSON body."""
    headers: dict[str, str] = field(default_factory=dict)
    errors: Bodies = field(default_factory=dict)
    """Its protocol's shape of error, beside the one that all routes have."""
    model: str = "people"
    """The name that a viewer fills in."""
    summary_with_ref: str = ""
    """Of the path with `/versions/{ref}`, if that does something else."""

    @property
    def options(self) -> type[Options]:
        kind: type[Options] = self.view.__annotations__.get("options", Options)
        return kind

    def __call__(self, **path: str) -> Response:
        arguments = self._arguments(path)
        answer = self.view(**arguments)
        if isinstance(answer, Response):  # a redirection, or a static file
            return answer
        if not isinstance(answer, Reply):
            answer = Reply(204, b"", []) if answer is None else json_reply(answer)
        if version := arguments.get("version"):
            answer.headers = answer.headers + version_headers(version)
        return answer.for_flask()

    def _arguments(self, path: dict[str, str]) -> dict[str, Any]:
        wanted = self.view.__annotations__.keys() - {"return"}
        known: dict[str, Any] = {"service": service(), "ref": None, **path}
        if "version" in wanted:
            known["version"] = service().store.version(known["name"], known["ref"])
        if "upload" in wanted:
            known["upload"] = Upload()
            if "options" in wanted:
                known["options"] = known["upload"].options(self.options)
        elif "options" in wanted and request.method not in ("GET", "HEAD"):
            known["options"] = json_options(self.options)
        elif "options" in wanted or not self.ignores_query:
            known["options"] = call().options(self.options)
        return {name: known[name] for name in wanted}


class Group:
    """Routes that share some fields of `Route`, such as their section and their shape of error."""

    def __init__(self, tag: str | None, **shared: Any) -> None:
        self._shared: dict[str, Any] = shared | {"tag": tag}
        self._rules: list[tuple[str, list[str], Route]] = []

    def route(self, methods: str, *paths: str, **fields: Any) -> Callable[[View], View]:
        """A part of a path that stands in square brackets may be left out."""

        def declare(view: View) -> View:
            route = Route(view=view, **self._shared | fields)
            for path in paths:
                short, long = re.sub(r"\[.*\]", "", path), re.sub(r"[][]", "", path)
                self._rules += [(rule, methods.split(), route) for rule in sorted({short, long})]
            return view

        return declare

    def probe(self, path: str) -> Callable[[View], View]:
        """An open route that the lane answers. Its view takes the service alone."""

        def declare(view: View) -> View:
            def quick(service: Service, *_: object) -> Reply:
                return json_reply(view(service))

            return self.route("GET", path, access=Access.OPEN, quick=quick)(view)

        return declare

    def add_to(self, app: Flask) -> None:
        for rule, methods, route in self._rules:
            name = f"{'api' if route.tag else 'pages'}.{route.view.__name__}"
            app.add_url_rule(
                rule, name, route, methods=methods, strict_slashes=route.strict_slashes
            )


def policy_of(app: Flask, rule: Rule | None) -> Policy:
    view = rule and app.view_functions[rule.endpoint]
    return view if isinstance(view, Policy) else Policy()


def route_label(rule: Rule | None) -> str:
    """The route as the docs and the metrics write it: `/models/{name}`."""
    return re.sub(r"<(?:[^>]*:)?(\w+)>", r"{\1}", rule.rule) if rule else "unmatched"
