"""Scoring rows and files: in this worker if the request is small, and else in a runner.

There are three protocols: our own, the Open Inference Protocol of KServe, Triton and MLServer, and
MLflow's, for which a model's path is the base URL.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from flask import request
from typing_extensions import TypedDict

from logitd import __version__
from logitd.documents import Data, is_json_object
from logitd.errors import Problem, Unreadable
from logitd.jobs.processes import tasks
from logitd.model.version import Version
from logitd.options import PredictOptions
from logitd.scoring.answers import Heading, Prediction
from logitd.scoring.profiles import features_schema
from logitd.serving import infer as v2
from logitd.serving import invocations, native
from logitd.serving.predictor import Answer, Predictor, TooLargeForWorker
from logitd.web import calls
from logitd.web.access import Access
from logitd.web.calls import Call, Failure, Reply, as_bytes, json_answer, version_headers
from logitd.web.routes.operations import Status, ready
from logitd.web.routing import BYTES, FILE, JSON, PERSON, TEXT, Group, JsonObject, Quick, Row
from logitd.web.service import Service, call, service
from logitd.web.uploads import IN_MEMORY_BYTES, OFFERED, Upload

if TYPE_CHECKING:
    from logitd.jobs.tasks import Scoring

Answerer = Callable[[Predictor, Call, bytes], Answer | None]
"""A protocol in a worker: it answers a body that is in memory, and gives None for a file."""
Task = Callable[["Scoring"], dict[str, str]]
"""The same protocol in a runner."""


def _reply(answer: Answer | None) -> Reply | None:
    if answer is None:
        return None
    if answer.headers is None:
        return json_answer(answer.version, answer.body)
    headers = as_bytes(({"Content-Type": JSON} | answer.headers).items())
    return Reply(200, answer.body, headers + version_headers(answer.version))


def _on_the_loop(answer: Answerer) -> Quick:
    def quick(
        service: Service, call: Call, body: bytes, name: str, ref: str | None = None
    ) -> Reply | None:
        try:
            return _reply(answer(service.predictors_on_the_loop[name, ref], call, body))
        except TooLargeForWorker:
            return None

    return quick


def _score(answer: Answerer, task: Task, upload: Upload, name: str, ref: str | None) -> Reply:
    """In this thread if the body is small and the loop did not see it, as when compressed."""
    if upload.size <= IN_MEMORY_BYTES and not request.environ.get(OFFERED):
        with service().one_batch_at_a_time, suppress(TooLargeForWorker):
            if reply := _reply(answer(service().predictor(name, ref), call(), upload.read())):
                return reply
    version = service().store.version(name, ref)
    path, headers, scored = service().run_on_file(
        tasks.score, upload.path, name, version.version, task
    )
    service().metrics.count_predictions(name, version.version, scored)
    media_type = headers.pop("Content-Type", JSON)
    return calls.file_reply(path, media_type, version_headers(version) + as_bytes(headers.items()))


def _foreign_refusal(document: Data, status: int) -> Reply:
    """The other protocols answer invalid content with 400, where our own gives 422."""
    headers = calls.problem_headers(status)
    return calls.json_reply(document, 400 if status == 422 else status, headers)


# Our own protocol

PREDICTING = Group("Predicting", access=Access.PREDICT)
_FILE_TYPES = (b"multipart/", b"application/x-ndjson", b"application/jsonl", b"application/x-jsonl")


class OneRow(PredictOptions):
    features: Row
    """The inputs by name. The version's `/schema` describes them."""


class ManyRows(PredictOptions):
    rows: list[Row]
    """Each has the inputs by name."""


class OneAnswer(Heading, Prediction):
    """The answer to `features`."""


class FailedRow(TypedDict):
    error: Failure
    """Why the row was not scored."""


class ManyAnswers(Heading):
    """The answer to `rows` or a file, in order. A bad row fails alone."""

    failed: int
    """How many rows were not scored."""
    predictions: list[Prediction | FailedRow]
    """One for each row."""


def _is_file(call: Call) -> bool:
    return call.headers.get(b"content-type", b"").startswith(_FILE_TYPES)


def _answer(predictor: Predictor, call: Call, body: bytes) -> Answer | None:
    if not is_json_object(body) or _is_file(call):
        return None
    try:
        return native.answer_body(predictor, body, call.options(PredictOptions))
    except Unreadable:
        if b"\n" in body.strip():
            return None  # perhaps JSON Lines
        raise


@PREDICTING.route(
    "POST",
    "/models/<name>[/versions/<ref>]/predict",
    quick=_on_the_loop(_answer),
    table=OneRow | ManyRows,
    example={"features": PERSON},
    answers={200: {JSON: OneAnswer | ManyAnswers, "text/csv": TEXT}},
)
def predict(name: str, ref: str | None, upload: Upload, options: PredictOptions) -> Reply:
    """Score one row, many rows or a file.

    Its answer is CSV, unless `Accept` asks for JSON.
    """
    as_json = request.accept_mimetypes.best_match(["text/csv", JSON]) == JSON
    task = partial(tasks.predict, options=options, as_json=as_json, is_file=_is_file(call()))
    return _score(_answer, task, upload, name, ref)


@PREDICTING.route("GET", "/models/<name>[/versions/<ref>]/schema", has_large_answer=True)
def read_schema(version: Version) -> JsonObject:
    """The JSON Schema of a row, with an example."""
    return features_schema(version)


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
    inputs: list[v2.TensorMetadata]
    """In the order that the columns of a single matrix must have."""
    outputs: list[v2.TensorMetadata]
    """What an answer has by default."""


class ModelReady(Data):
    name: str
    """The model's name."""
    ready: bool = True
    """Always true: a version that is not gives an error."""


def _v2_refusal(problem: Problem, status: int) -> Reply:
    return _foreign_refusal(InferError(error=problem.detail), status)


V2 = Group(
    "Open Inference Protocol",
    access=Access.PREDICT,
    ignores_query=True,
    on_error=_v2_refusal,
    errors={JSON: InferError},
)
_JSON_LENGTH = v2.JSON_LENGTH.lower().encode()
_EXAMPLE_TENSORS = [
    {"name": name, "datatype": "FP64", "shape": [1], "data": [value]}
    for name, value in PERSON.items()
]


def _json_length(call: Call) -> str | None:
    length = call.headers.get(_JSON_LENGTH)
    return None if length is None else length.decode("latin-1")


def _infer(predictor: Predictor, call: Call, body: bytes) -> Answer:
    query = call.options(v2.InferParameters)
    return v2.infer_body(predictor, body, query, call.id, _json_length(call))


@V2.route(
    "POST",
    "/v2/models/<name>[/versions/<ref>]/infer",
    quick=_on_the_loop(_infer),
    body={JSON: v2.InferRequest, BYTES: FILE},
    example={"inputs": _EXAMPLE_TENSORS},
    headers={v2.JSON_LENGTH: "The length of the JSON before binary data."},
    answers={200: {JSON: v2.InferResponse, BYTES: FILE}},
)
def infer(name: str, ref: str | None, upload: Upload, options: v2.InferParameters) -> Reply:
    """Score tensors."""
    task = partial(tasks.infer, query=options, request_id=call().id, length=_json_length(call()))
    return _score(_infer, task, upload, name, ref)


@V2.route("GET", "/v2/models/<name>[/versions/<ref>]")
def model_metadata(name: str, version: Version) -> ModelMetadata:
    """A version's tensors."""
    return ModelMetadata(
        name=name,
        versions=list(map(str, service().store.refs(name).numbers())),
        inputs=[
            {"name": f.name, "datatype": "FP64" if f.type == "number" else "BYTES", "shape": [-1]}
            for f in version.features
        ],
        outputs=[
            {"name": output, "datatype": datatype, "shape": [-1]}
            for output, datatype in v2.output_types(version).items()
        ],
    )


@V2.route("GET", "/v2/models/<name>[/versions/<ref>]/ready")
def model_ready(name: str, ref: str | None) -> ModelReady:
    """Whether a version can be served."""
    service().store.scorer(name, ref)
    return ModelReady(name=name)


@V2.route("GET", "/v2", strict_slashes=False)
def server_metadata() -> ServerMetadata:
    """The server's name and version."""
    return ServerMetadata()


@V2.probe("/v2/health/live")
def server_live(service: Service) -> Health:
    """Whether the server runs."""
    return Health()


@V2.probe("/v2/health/ready")
def server_ready(service: Service) -> Health:
    """Whether it can read the registry."""
    ready(service)
    return Health()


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


def _mlflow_refusal(problem: Problem, status: int) -> Reply:
    code = _ERROR_CODES.get(status, "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR")
    return _foreign_refusal(InvocationError(error_code=code, message=problem.detail), status)


MLFLOW = Group(
    "MLflow",
    access=Access.PREDICT,
    ignores_query=True,
    on_error=_mlflow_refusal,
    errors={JSON: InvocationError},
)


def _invoke(predictor: Predictor, call: Call, body: bytes) -> Answer | None:
    if not is_json_object(body):
        return None
    return invocations.invoke(predictor, body, call.options(invocations.InvocationParams))


@MLFLOW.route(
    "POST",
    "/models/<name>[/versions/<ref>]/invocations",
    quick=_on_the_loop(_invoke),
    body={JSON: invocations.Invocation, "text/csv": TEXT},
    example={"dataframe_records": [PERSON]},
    answers={200: {JSON: invocations.InvocationAnswer}},
)
def invoke(
    name: str, ref: str | None, upload: Upload, options: invocations.InvocationParams
) -> Reply:
    """Score a data frame."""
    return _score(_invoke, partial(tasks.invoke, params=options), upload, name, ref)


@MLFLOW.route("GET", "/models/<name>[/versions/<ref>]/ping")
def ping(version: Version) -> Status:
    """Whether a version can be served."""
    return {"status": "ok"}


@MLFLOW.route("GET", "/models/<name>[/versions/<ref>]/health")
def health(version: Version) -> Status:
    """The same as ping."""
    return ping(version)
