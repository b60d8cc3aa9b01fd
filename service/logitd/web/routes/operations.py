"""The server itself: its probes, its metrics, and the API reference with its viewer."""

import os
from functools import cache
from importlib.resources import files

from flask import Response, current_app, request, send_from_directory
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from typing_extensions import TypedDict

from logitd.errors import Unavailable
from logitd.web.access import Access
from logitd.web.calls import Reply
from logitd.web.openapi import specify
from logitd.web.pages.rendering import page_error
from logitd.web.routing import TEXT, Group, JsonObject
from logitd.web.service import Service, service

SERVER = Group("Server", access=Access.PREDICT, ignores_query=True)
_HTML = {"text/html": TEXT}
_VIEWER_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Status(TypedDict):
    status: str
    """`ok`."""


@SERVER.probe("/healthz")
def alive(service: Service) -> Status:
    """Whether the server runs."""
    return {"status": "ok"}


@SERVER.probe("/readyz")
def ready(service: Service) -> Status:
    """Whether it can read the registry."""
    if not os.access(service.store.root, os.R_OK | os.X_OK):
        raise Unavailable("not_ready", "The registry directory cannot be read.")
    return {"status": "ok"}


@SERVER.route("GET", "/metrics", answers={200: {"text/plain": TEXT}})
def metrics() -> Reply:
    """Prometheus metrics."""
    text = service().metrics.exposition(len(service().jobs.active()), service().gauges.read())
    return Reply(200, text, [(b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode())])


@SERVER.route("GET", "/openapi.json")
def openapi() -> JsonObject:
    """This document."""
    return _document() | {"servers": [{"url": request.script_root or "/"}]}


@cache
def _document() -> JsonObject:
    """Built on first use, so that a server starts without every model's schema."""
    return specify(current_app)


@SERVER.route("GET", "/docs", on_error=page_error, answers={200: _HTML}, errors=_HTML)
def docs() -> Response:
    """A viewer for this document."""
    response = send_from_directory("routes/static", "docs.html")
    response.headers["Content-Security-Policy"] = _VIEWER_CONTENT_POLICY
    return response


@SERVER.route(
    "GET",
    '/docs/<any("start.js", "swagger-ui-bundle.js", "swagger-ui.css"):file>',
    access=Access.OPEN,
    answers={200: {"text/javascript": TEXT, "text/css": TEXT}},
)
def docs_file(file: str) -> Response:
    """A file of the viewer."""
    viewer = str(files("flask_swagger_ui") / "dist")
    return send_from_directory("routes/static" if file == "start.js" else viewer, file)
