"""The Flask app. It is complete under any WSGI server."""

import time
from contextlib import ExitStack

from flask import Flask, Response, g, request
from werkzeug import exceptions
from werkzeug.routing import BaseConverter

from logitd.errors import Problem
from logitd.phrases import quote
from logitd.settings import Settings
from logitd.tables.files import too_large
from logitd.web import pages
from logitd.web.calls import Call, Reply, as_bytes
from logitd.web.routes import models, operations, predictions
from logitd.web.routing import policy_of, route_label
from logitd.web.service import Service, service
from logitd.web.uploads import cut_off

_SECTIONS = (
    predictions.PREDICTING,
    *(models.TRAINING, models.MODELS, models.ALIASES, models.RECORDS, models.EXCHANGE),
    *(predictions.V2, predictions.MLFLOW),
    operations.SERVER,
)
"""The API, in the order of its reference."""


class _AnyText(BaseConverter):
    """The rest of the path. Unlike `path`, it may begin with a slash or hold a line break."""

    regex = r"[\s\S]+"
    part_isolating = False


def create_app(settings: Settings | None = None) -> Flask:
    settings = settings or Settings()
    app = Flask(__name__, static_folder=None, template_folder="pages/templates")
    app.config["MAX_CONTENT_LENGTH"] = int(settings.max_upload_bytes)
    app.url_map.merge_slashes = False
    app.url_map.converters["text"] = _AnyText
    app.extensions["logitd"] = Service(settings)
    for section in _SECTIONS:
        section.add_to(app)
    pages.add_to(app)

    @app.before_request
    def admit() -> None:
        g.started, g.cleanup = time.perf_counter(), ExitStack()
        g.policy = policy_of(app, request.url_rule)
        if request.content_length is not None:  # so that werkzeug holds the body to that length
            request.environ.pop("wsgi.input_terminated", None)
        headers = dict(as_bytes(request.headers))
        g.call = Call(request.method, headers, request.query_string, request.remote_addr)
        service().identify(g.call)
        service().access_control.check(g.call, g.policy.access)

    app.register_error_handler(Exception, lambda error: _refusal(error).for_flask())
    app.after_request(_finish)
    app.teardown_request(_clean_up)
    return app


def _refusal(error: Exception) -> Reply:
    if isinstance(error, exceptions.RequestEntityTooLarge):
        error = too_large(service().settings.max_upload_bytes)
    elif isinstance(error, exceptions.ClientDisconnected):
        error = cut_off()
    if not isinstance(error, exceptions.HTTPException):
        return service().refusal(error, g.policy.on_error, g.call)
    status, detail, headers = error.code or 500, error.description or "", []
    if isinstance(error, exceptions.MethodNotAllowed):
        allowed = ", ".join(sorted(error.valid_methods or ()))
        detail, headers = f"This path takes {allowed}.", [(b"allow", allowed.encode())]
    elif status == 404:
        detail = f"There is no route {quote(request.path)}. /docs lists them."
    reply: Reply = g.policy.on_error(Problem(error.name.lower().replace(" ", "_"), detail), status)
    reply.headers += headers
    return reply


def _finish(response: Response) -> Response:
    response.headers["X-Request-Id"] = g.call.id
    response.headers["X-Content-Type-Options"] = "nosniff"
    route, routine = route_label(request.url_rule), g.policy.quick is not None
    status, headers = response.status_code, as_bytes(response.headers)
    service().count_and_log(g.call, route, status, g.started, routine, headers)
    return response


def _clean_up(_: BaseException | None) -> None:
    request.routing_exception = None  # its traceback would keep the whole request in a cycle
    g.pop("cleanup", ExitStack()).close()
