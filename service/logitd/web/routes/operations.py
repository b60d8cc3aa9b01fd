"""The server itself: its probes, its metrics, and the API reference with its viewer."""

import os
from functools import cache
from importlib.resources import files

from flask import Blueprint, Response, current_app, request, send_from_directory
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from typing_extensions import TypedDict

from logitd.errors import Unavailable
from logitd.web.access import Access
from logitd.web.calls import Call, Reply, json_reply
from logitd.web.pages import page_error
from logitd.web.routing import TEXT, JsonObject, Operation, Policy, Tag, gives
from logitd.web.service import Service, call, service

blueprint = Blueprint("operations", __name__)
_VIEWER_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


class Status(TypedDict):
    status: str
    """`ok`."""


def _alive(service: Service, call: Call, body: bytes) -> Reply:
    return json_reply({"status": "ok"})


def check_ready(service: Service, call: Call, body: bytes) -> Reply:
    if not os.access(service.store.root, os.R_OK | os.X_OK):
        raise Unavailable("not_ready", "The registry directory cannot be read.")
    return json_reply({"status": "ok"})


@blueprint.get("/healthz")
@Policy(Access.OPEN, quick=_alive)
@Operation(Tag.SERVER, "Whether the server runs", gives(Status))
def alive() -> Reply:
    return _alive(service(), call(), b"")


@blueprint.get("/readyz")
@Policy(Access.OPEN, quick=check_ready)
@Operation(Tag.SERVER, "Whether it can read the registry", gives(Status))
def ready() -> Reply:
    return check_ready(service(), call(), b"")


@blueprint.get("/metrics")
@Policy(Access.PREDICT)
@Operation(Tag.SERVER, "Prometheus metrics", {200: {"text/plain": TEXT}})
def metrics() -> Reply:
    text = service().metrics.exposition(len(service().jobs.active()), service().gauges.read())
    return Reply(200, text, [(b"content-type", CONTENT_TYPE_PLAIN_0_0_4.encode())])


@blueprint.get("/openapi.json")
@Policy(Access.PREDICT)
@Operation(Tag.SERVER, "This document", gives(JsonObject))
def openapi() -> Reply:
    return json_reply(_document() | {"servers": [{"url": request.script_root or "/"}]})


@blueprint.get("/docs")
@Policy(Access.PREDICT, on_error=page_error)
@Operation(
    Tag.SERVER, "A viewer for this document", {200: {"text/html": TEXT}}, errors={"text/html": TEXT}
)
def docs() -> Response:
    response = send_from_directory(f"{blueprint.root_path}/static", "docs.html")
    response.headers["Content-Security-Policy"] = _VIEWER_CONTENT_POLICY
    return response


@blueprint.get('/docs/<any("start.js", "swagger-ui-bundle.js", "swagger-ui.css"):file>')
@Policy(Access.OPEN)
@Operation(Tag.SERVER, "A file of the viewer", {200: {"text/javascript": TEXT, "text/css": TEXT}})
def docs_file(file: str) -> Response:
    viewer = files("flask_swagger_ui") / "dist"
    return send_from_directory(
        f"{blueprint.root_path}/static" if file == "start.js" else str(viewer), file
    )


@cache
def _document() -> dict[str, object]:
    """Built on first use, so that a server starts without every model's schema."""
    from logitd.web.openapi import specify

    return specify(current_app)
