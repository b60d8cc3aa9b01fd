"""The routes of the Open Inference Protocol, which KServe, Triton and MLServer speak."""

from flask import Blueprint

from logitd import __version__
from logitd.documents import Data
from logitd.errors import Problem
from logitd.web.access import Access
from logitd.web.calls import Call, Reply, json_reply
from logitd.web.context import call, service, version_route
from logitd.web.policy import Policy
from logitd.web.protocols.infer import answer_inference, output_types
from logitd.web.protocols.messages import error_reply
from logitd.web.protocols.tensors import TensorMetadata
from logitd.web.routes.operations import check_ready
from logitd.web.service import Service
from logitd.web.uploads import Upload

blueprint = Blueprint("v2", __name__, url_prefix="/v2")


class InferError(Data):
    error: str


class Health(Data):
    """Both keys, since clients differ on which they read."""

    live: bool = True
    ready: bool = True


class ServerMetadata(Data):
    name: str = "logitd"
    version: str = __version__
    extensions: list[str] = ["binary_tensor_data"]


class ModelMetadata(Data):
    name: str
    versions: list[str]
    platform: str = "logitd"
    inputs: list[TensorMetadata]
    """In the order that the columns of a single matrix must have."""
    outputs: list[TensorMetadata]


class ModelReady(Data):
    name: str
    ready: bool = True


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
    version = service().store.scorer(name, ref).version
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


@version_route(blueprint, "POST", "/infer")
@Policy(Access.PREDICT, answer_inference, _refusal)
def infer(name: str, ref: str | None = None) -> Reply:
    return answer_inference(service(), call(), Upload(service().settings).read(), name, ref)
