"""The routes of MLflow's scoring protocol. A model's path is the base URL."""

from pathlib import Path

from flask import Blueprint, Response

from logitd.documents import Data
from logitd.errors import Problem
from logitd.jobs.processes import predicting
from logitd.serving.predictor import Predictor
from logitd.serving.protocols import invocations
from logitd.serving.protocols.invocations import InvocationParams
from logitd.web.access import Access
from logitd.web.answering import (
    in_this_thread,
    json_answer,
    on_the_loop,
    send_file,
    version_headers,
)
from logitd.web.calls import Call, Reply, json_reply
from logitd.web.context import service, version_route
from logitd.web.policy import Policy
from logitd.web.protocols.refusals import error_reply
from logitd.web.service import Service
from logitd.web.uploads import Upload

blueprint = Blueprint("mlflow", __name__)

_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    503: "TEMPORARILY_UNAVAILABLE",
}


class InvocationError(Data):
    error_code: str
    """Such as `BAD_REQUEST`."""
    message: str
    """The fault and the way out."""


def _refusal(problem: Problem, status: int) -> Reply:
    code = _ERROR_CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR")
    return error_reply(InvocationError(error_code=code, message=problem.detail), status)


def _answer(service: Service, predictor: Predictor, call: Call, body: bytes) -> Reply | None:
    if not invocations.is_json(body):
        return None
    answer = invocations.invoke(predictor, body, call.options(InvocationParams))
    return json_answer(predictor.version, answer)


@version_route(blueprint, "POST", "/invocations")
@Policy(Access.PREDICT, on_the_loop(_answer), _refusal)
def invoke(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload()
    if reply := in_this_thread(_answer, upload, name, ref):
        return reply
    version = service().store.version(name, ref)
    written = service().run_on_file(
        predicting.invoke, upload.path, name, version.version, upload.options(InvocationParams)
    )
    service().metrics.count_predictions(name, version.version, written["scored"])
    return send_file(Path(written["path"]), "application/json", version_headers(version))


@version_route(blueprint, "GET", "/ping")
@Policy(Access.PREDICT, on_error=_refusal)
def ping(name: str, ref: str | None = None) -> Reply:
    return json_reply({"status": "ok"}, 200, version_headers(service().store.version(name, ref)))


@version_route(blueprint, "GET", "/health")
@Policy(Access.PREDICT, on_error=_refusal)
def health(name: str, ref: str | None = None) -> Reply:
    return ping(name, ref)
