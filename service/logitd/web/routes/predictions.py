"""Scoring rows and files: in this worker if the request is small, and else in a runner."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from flask import Blueprint, Response, request
from typing_extensions import TypedDict

from logitd.documents import is_json_object
from logitd.errors import Unreadable
from logitd.jobs.processes import tasks
from logitd.options import PredictOptions
from logitd.scoring.answers import Heading, Prediction
from logitd.scoring.rows import features_schema
from logitd.serving.predictor import Predictor, TooLargeForWorker
from logitd.serving.protocols import native
from logitd.web.access import Access
from logitd.web.calls import (
    Call,
    Failure,
    Reply,
    as_bytes,
    json_answer,
    json_reply,
    send_file,
    version_headers,
)
from logitd.web.routing import (
    JSON,
    PERSON,
    TABLE,
    TABLE_FORMATS,
    TEXT,
    JsonObject,
    Operation,
    Policy,
    Quick,
    Row,
    Tag,
    gives,
    version_route,
)
from logitd.web.service import Service, call, service
from logitd.web.uploads import IN_MEMORY_BYTES, OFFERED, Upload

if TYPE_CHECKING:
    from logitd.jobs.tasks import Scoring

blueprint = Blueprint("predictions", __name__)
_FILE_TYPES = (b"multipart/", b"application/x-ndjson", b"application/jsonl", b"application/x-jsonl")
Answerer = Callable[[Predictor, Call, bytes], Reply | None]
"""Answers a body that is in memory. It gives None for a file."""


def on_the_loop(answer: Answerer) -> Quick:
    """For a route's `Policy`."""

    def quick(
        service: Service, call: Call, body: bytes, name: str, ref: str | None = None
    ) -> Reply | None:
        predictor = service.predictors_on_the_loop[name, ref]
        try:
            return predictor.answer(lambda chosen: answer(chosen, call, body))
        except TooLargeForWorker:
            return None

    return quick


def in_this_thread(answer: Answerer, upload: Upload, name: str, ref: str | None) -> Reply | None:
    """For a body that the loop did not see, as when compressed. None if it is for a runner."""
    if upload.size > IN_MEMORY_BYTES or request.environ.get(OFFERED):
        return None
    with service().one_batch_at_a_time, suppress(TooLargeForWorker):
        predictor, body = service().predictor(name, ref), upload.read()
        return predictor.answer(lambda chosen: answer(chosen, call(), body))
    return None


def in_a_runner(
    protocol: Callable[["Scoring"], dict[str, str]], upload: Upload, name: str, ref: str | None
) -> Response:
    version = service().store.version(name, ref)
    path, headers, scored = service().run_on_file(
        tasks.score, upload.path, name, version.version, protocol
    )
    service().metrics.count_predictions(name, version.version, scored)
    media_type = headers.pop("Content-Type", JSON)
    return send_file(path, media_type, version_headers(version) + as_bytes(headers.items()))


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


def _answer(predictor: Predictor, call: Call, body: bytes) -> Reply | None:
    if not is_json_object(body) or _is_file(call):
        return None
    try:
        answer = native.answer_body(predictor, body, call.options(PredictOptions))
    except Unreadable:
        if b"\n" in body.strip():
            return None  # perhaps JSON Lines
        raise
    return json_answer(predictor.version, answer)


@version_route(blueprint, "POST", "/predict")
@Policy(Access.PREDICT, quick=on_the_loop(_answer))
@Operation(
    Tag.PREDICTING,
    "Score one row, many rows or a file",
    {200: {JSON: OneAnswer | ManyAnswers, "text/csv": TEXT}},
    query=PredictOptions,
    body={JSON: OneRow | ManyRows | list[Row]} | TABLE,
    example={"features": PERSON},
    notes=f"{TABLE_FORMATS} Its answer is CSV, unless `Accept` asks for JSON.",
)
def predict(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload()
    if not _is_file(call()) and (reply := in_this_thread(_answer, upload, name, ref)):
        return reply
    accepted = request.accept_mimetypes.best_match(["text/csv", "application/json"])
    options, as_json = upload.options(PredictOptions), accepted == "application/json"
    protocol = partial(tasks.predict, options=options, as_json=as_json, is_file=_is_file(call()))
    return in_a_runner(protocol, upload, name, ref)


@version_route(blueprint, "GET", "/schema")
@Policy(Access.PREDICT, has_large_answer=True)
@Operation(Tag.PREDICTING, "The JSON Schema of a row, with an example", gives(JsonObject))
def read_schema(name: str, ref: str | None = None) -> Reply:
    call().refuse_options()
    version = service().store.version(name, ref)
    return json_reply(features_schema(version), 200, version_headers(version))
