"""The API reference: the OpenAPI document, a viewer for it, and each version's own schema."""

from functools import cache
from importlib.resources import files

from flask import Blueprint, Response, current_app, request, send_from_directory

from logitd.scoring.rows import features_schema
from logitd.web.access import Access
from logitd.web.answering import version_headers
from logitd.web.calls import Reply, json_reply
from logitd.web.context import call, service, version_route
from logitd.web.pages import page_error
from logitd.web.policy import Policy

blueprint = Blueprint("reference", __name__)

_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data:; connect-src 'self'; base-uri 'none'; frame-ancestors 'none'"
)


@version_route(blueprint, "GET", "/schema")
@Policy(Access.PREDICT, has_large_answer=True)
def read_schema(name: str, ref: str | None = None) -> Reply:
    call().refuse_options()
    version = service().store.version(name, ref)
    return json_reply(features_schema(version), 200, version_headers(version))


@blueprint.get("/openapi.json")
@Policy(Access.PREDICT)
def openapi() -> Reply:
    return json_reply(_document() | {"servers": [{"url": request.script_root or "/"}]})


@blueprint.get("/docs")
@Policy(Access.PREDICT, on_error=page_error)
def docs() -> Response:
    response = send_from_directory(f"{blueprint.root_path}/static", "docs.html")
    response.headers["Content-Security-Policy"] = _CONTENT_POLICY
    return response


@blueprint.get('/docs/<any("start.js", "swagger-ui-bundle.js", "swagger-ui.css"):file>')
@Policy(Access.OPEN)
def docs_file(file: str) -> Response:
    viewer = files("flask_swagger_ui") / "dist"
    return send_from_directory(
        f"{blueprint.root_path}/static" if file == "start.js" else str(viewer), file
    )


@cache
def _document() -> dict[str, object]:
    """Built on first use, so that a server starts without every model's schema."""
    from logitd.web.reference.specification import specify

    return specify(current_app)
