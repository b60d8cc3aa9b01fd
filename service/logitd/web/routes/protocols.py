"""The routes of other servers' protocols.

The Open Inference Protocol, or V2, is what KServe, Triton and MLServer speak. For MLflow's scoring
protocol, a model's path is the base URL.
"""

from functools import partial

from flask import Blueprint, Response

from logitd import __version__
from logitd.documents import Data, is_json_object
from logitd.errors import Problem
from logitd.jobs.processes import tasks
from logitd.serving.predictor import Predictor
from logitd.serving.protocols import invocations
from logitd.serving.protocols.infer import (
    JSON_LENGTH,
    InferParameters,
    InferRequest,
    InferResponse,
    TensorMetadata,
    infer_body,
    output_types,
)
from logitd.serving.protocols.invocations import InvocationParams
from logitd.web.access import Access
from logitd.web.calls import (
    Call,
    Reply,
    as_bytes,
    json_answer,
    json_reply,
    problem_headers,
    version_headers,
)
from logitd.web.routes.operations import Status, check_ready
from logitd.web.routes.predictions import in_a_runner, in_this_thread, on_the_loop
from logitd.web.routing import (
    BYTES,
    FILE,
    JSON,
    PERSON,
    TEXT,
    Operation,
    Policy,
    Tag,
    gives,
    version_route,
)
from logitd.web.service import Service, call, service
from logitd.web.uploads import Upload

v2, mlflow = Blueprint("v2", __name__, url_prefix="/v2"), Blueprint("mlflow", __name__)
blueprint = Blueprint("protocols", __name__)
blueprint.register_blueprint(v2)
blueprint.register_blueprint(mlflow)
_JSON_LENGTH = JSON_LENGTH.lower().encode()


def _error_reply(document: object, status: int) -> Reply:
    """Both protocols answer invalid content with 400, where the native routes give 422."""
    return json_reply(document, 400 if status == 422 else status, problem_headers(status))


# The Open Inference Protocol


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


_v2_operation = partial(Operation, Tag.V2, errors={JSON: InferError})
_EXAMPLE_TENSORS = {
    "inputs": [
        {"name": name, "datatype": "FP64", "shape": [1], "data": [value]}
        for name, value in PERSON.items()
    ]
}


def _v2_refusal(problem: Problem, status: int) -> Reply:
    return _error_reply(InferError(error=problem.detail), status)


def _json_length(call: Call) -> str | None:
    length = call.headers.get(_JSON_LENGTH)
    return None if length is None else length.decode("latin-1")


def _infer(predictor: Predictor, call: Call, body: bytes) -> Reply:
    query = call.options(InferParameters)
    answer, headers = infer_body(predictor, body, query, call.id, _json_length(call))
    if not headers:
        return json_answer(predictor.version, answer)
    return Reply(200, answer, as_bytes(headers.items()) + version_headers(predictor.version))


@version_route(v2, "POST", "/infer")
@Policy(Access.PREDICT, on_the_loop(_infer), _v2_refusal)
@_v2_operation(
    "Score tensors",
    {200: {JSON: InferResponse, BYTES: FILE}},
    query=InferParameters,
    body={JSON: InferRequest, BYTES: FILE},
    example=_EXAMPLE_TENSORS,
    headers={"Inference-Header-Content-Length": "The length of the JSON before binary data."},
)
def infer(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload()
    if reply := in_this_thread(_infer, upload, name, ref):
        return reply
    query, length = call().options(InferParameters), _json_length(call())
    protocol = partial(tasks.infer, query=query, request_id=call().id, length=length)
    return in_a_runner(protocol, upload, name, ref)


@version_route(v2, "GET", "")
@Policy(Access.PREDICT, on_error=_v2_refusal)
@_v2_operation("A version's tensors", gives(ModelMetadata))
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


@version_route(v2, "GET", "/ready")
@Policy(Access.PREDICT, on_error=_v2_refusal)
@_v2_operation("Whether a version can be served", gives(ModelReady))
def model_ready(name: str, ref: str | None = None) -> Reply:
    service().store.scorer(name, ref)
    return json_reply(ModelReady(name=name))


@v2.get("", strict_slashes=False)
@Policy(Access.PREDICT, on_error=_v2_refusal)
@_v2_operation("The server's name and version", gives(ServerMetadata))
def server_metadata() -> Reply:
    return json_reply(ServerMetadata())


def _live(service: Service, call: Call, body: bytes) -> Reply:
    return json_reply(Health())


def _ready(service: Service, call: Call, body: bytes) -> Reply:
    check_ready(service, call, body)
    return json_reply(Health())


@v2.get("/health/live")
@Policy(Access.OPEN, _live, _v2_refusal)
@_v2_operation("Whether the server runs", gives(Health))
def server_live() -> Reply:
    return _live(service(), call(), b"")


@v2.get("/health/ready")
@Policy(Access.OPEN, _ready, _v2_refusal)
@_v2_operation("Whether it can read the registry", gives(Health))
def server_ready() -> Reply:
    return _ready(service(), call(), b"")


# MLflow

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


_mlflow_operation = partial(Operation, Tag.MLFLOW, errors={JSON: InvocationError})


def _mlflow_refusal(problem: Problem, status: int) -> Reply:
    code = _ERROR_CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR")
    return _error_reply(InvocationError(error_code=code, message=problem.detail), status)


def _invoke(predictor: Predictor, call: Call, body: bytes) -> Reply | None:
    if not is_json_object(body):
        return None
    answer = invocations.invoke(predictor, body, call.options(InvocationParams))
    return json_answer(predictor.version, answer)


@version_route(mlflow, "POST", "/invocations")
@Policy(Access.PREDICT, on_the_loop(_invoke), _mlflow_refusal)
@_mlflow_operation(
    "Score a data frame",
    gives(invocations.InvocationAnswer),
    query=InvocationParams,
    body={JSON: invocations.Invocation, "text/csv": TEXT},
    example={"dataframe_records": [PERSON]},
)
def invoke(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload()
    if reply := in_this_thread(_invoke, upload, name, ref):
        return reply
    protocol = partial(tasks.invoke, params=upload.options(InvocationParams))
    return in_a_runner(protocol, upload, name, ref)


@version_route(mlflow, "GET", "/ping")
@Policy(Access.PREDICT, on_error=_mlflow_refusal)
@_mlflow_operation("Whether a version can be served", gives(Status))
def ping(name: str, ref: str | None = None) -> Reply:
    return json_reply({"status": "ok"}, 200, version_headers(service().store.version(name, ref)))


@version_route(mlflow, "GET", "/health")
@Policy(Access.PREDICT, on_error=_mlflow_refusal)
@_mlflow_operation("The same as ping", gives(Status))
def health(name: str, ref: str | None = None) -> Reply:
    return ping(name, ref)
