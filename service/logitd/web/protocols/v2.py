"""The routes of the Open Inference Protocol, which KServe, Triton and MLServer speak."""

from pathlib import Path

from flask import Blueprint, Response

from logitd import __version__
from logitd.documents import Data
from logitd.errors import Problem
from logitd.jobs.processes import predicting
from logitd.model.version import Version
from logitd.serving.predictor import Predictor
from logitd.serving.protocols import infer as inference
from logitd.serving.protocols.infer import InferParameters, output_types
from logitd.serving.protocols.tensors import TensorMetadata
from logitd.web.access import Access
from logitd.web.answering import (
    in_this_thread,
    json_answer,
    on_the_loop,
    send_file,
    version_headers,
)
from logitd.web.calls import Call, Headers, Reply, json_reply
from logitd.web.context import call, service, version_route
from logitd.web.policy import Policy
from logitd.web.protocols.refusals import error_reply
from logitd.web.routes.operations import check_ready
from logitd.web.service import Service
from logitd.web.uploads import Upload

blueprint = Blueprint("v2", __name__, url_prefix="/v2")
_BINARY = "application/octet-stream"
_JSON_LENGTH = b"inference-header-content-length"


class InferError(Data):
    error: str
    """The fault and the way out."""


class Health(Data):
    """Both keys, since clients differ on which they read."""

    live: bool = True
    """Always true: a server that is not gives an error."""
    ready: bool = True
    """The same."""


class ServerMetadata(Data):
    name: str = "logitd"
    """The server's name."""
    version: str = __version__
    """Its release."""
    extensions: list[str] = ["binary_tensor_data"]
    """The protocol's extensions that it speaks."""


class ModelMetadata(Data):
    name: str
    """The model's name."""
    versions: list[str]
    """The numbers of all its versions."""
    platform: str = "logitd"
    """What runs it."""
    inputs: list[TensorMetadata]
    """In the order that the columns of a single matrix must have."""
    outputs: list[TensorMetadata]
    """What an answer has by default."""


class ModelReady(Data):
    name: str
    """The model's name."""
    ready: bool = True
    """Always true: a version that is not gives an error."""


def _refusal(problem: Problem, status: int) -> Reply:
    return error_reply(InferError(error=problem.detail), status)


def _live(service: Service, call: Call, body: bytes) -> Reply:
    return json_reply(Health())


def _ready(service: Service, call: Call, body: bytes) -> Reply:
    check_ready(service, call, body)
    return json_reply(Health())


@blueprint.get("/health/live")
@Policy(Access.OPEN, _live, _refusal)
def server_live() -> Reply:
    return _live(service(), call(), b"")


@blueprint.get("/health/ready")
@Policy(Access.OPEN, _ready, _refusal)
def server_ready() -> Reply:
    return _ready(service(), call(), b"")


@blueprint.get("", strict_slashes=False)
@Policy(Access.PREDICT, on_error=_refusal)
def server_metadata() -> Reply:
    return json_reply(ServerMetadata())


@version_route(blueprint, "GET", "")
@Policy(Access.PREDICT, on_error=_refusal)
def model_metadata(name: str, ref: str | None = None) -> Reply:
    version = service().store.version(name, ref)
    metadata = ModelMetadata(
        name=name,
        versions=list(map(str, service().store.refs(name).numbers())),
        inputs=[
            {"name": f.name, "datatype": "FP64" if f.type == "number" else "BYTES", "shape": [-1]}
            for f in version.features
        ],
        outputs=[
            {"name": output, "datatype": datatype, "shape": [-1]}
            for output, datatype in output_types(version).items()
        ],
    )
    return json_reply(metadata)


@version_route(blueprint, "GET", "/ready")
@Policy(Access.PREDICT, on_error=_refusal)
def model_ready(name: str, ref: str | None = None) -> Reply:
    service().store.scorer(name, ref)
    return json_reply(ModelReady(name=name))


def _json_length(call: Call) -> str | None:
    given = call.headers.get(_JSON_LENGTH)
    return None if given is None else given.decode("latin-1")


def _binary_headers(version: Version, json_length: int) -> Headers:
    return [*version_headers(version), (_JSON_LENGTH, b"%d" % json_length)]


def _answer(service: Service, predictor: Predictor, call: Call, body: bytes) -> Reply:
    query, request_id = call.options(InferParameters), service.request_id(call).decode()
    answer = inference.infer(predictor, body, query, request_id, _json_length(call))
    if answer.json_length is None:
        return json_answer(predictor.version, answer.body)
    headers = _binary_headers(predictor.version, answer.json_length)
    return Reply(200, answer.body, [(b"content-type", _BINARY.encode()), *headers])


@version_route(blueprint, "POST", "/infer")
@Policy(Access.PREDICT, on_the_loop(_answer), _refusal)
def infer(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload()
    if reply := in_this_thread(_answer, upload, name, ref):
        return reply
    version = service().store.version(name, ref)
    written = service().run_on_file(
        predicting.infer_body,
        upload.path,
        name,
        version.version,
        call().options(InferParameters),
        request_id=service().request_id(call()).decode(),
        json_length=_json_length(call()),
    )
    service().metrics.count_predictions(name, version.version, written["scored"])
    path, json_length = Path(written["path"]), written["json_length"]
    if json_length is None:
        return send_file(path, "application/json", version_headers(version))
    return send_file(path, _BINARY, _binary_headers(version, json_length))
