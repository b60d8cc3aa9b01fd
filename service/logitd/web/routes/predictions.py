"""Scoring rows and files, and measuring versions on a labelled table."""

from flask import Blueprint, Response, request

from logitd.documents import is_json_object
from logitd.errors import Unreadable
from logitd.jobs.processes import tasks
from logitd.options import CompareOptions, EvaluateOptions, PredictOptions
from logitd.serving.predictor import Predictor
from logitd.serving.protocols import native
from logitd.web.access import Access
from logitd.web.answering import (
    in_a_runner,
    in_this_thread,
    json_answer,
    on_the_loop,
    version_headers,
)
from logitd.web.calls import Call, Reply, json_reply
from logitd.web.context import call, service, version_route
from logitd.web.policy import Policy
from logitd.web.service import Service
from logitd.web.uploads import Upload

blueprint = Blueprint("predictions", __name__)
_FILE_TYPES = (b"multipart/", b"application/x-ndjson", b"application/jsonl", b"application/x-jsonl")


def _is_file(call: Call) -> bool:
    return call.headers.get(b"content-type", b"").startswith(_FILE_TYPES)


def _answer(service: Service, predictor: Predictor, call: Call, body: bytes) -> Reply | None:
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
def predict(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload()
    if not _is_file(call()) and (reply := in_this_thread(_answer, upload, name, ref)):
        return reply
    accepted = request.accept_mimetypes.best_match(["text/csv", "application/json"])
    options, as_json = upload.options(PredictOptions), accepted == "application/json"
    return in_a_runner(tasks.predict, upload, name, ref, options, as_json, _is_file(call()))


@version_route(blueprint, "POST", "/evaluate")
def evaluate(name: str, ref: str | None = None) -> Reply:
    version, upload = service().store.version(name, ref), Upload()
    evaluation = service().run_on_file(
        tasks.evaluate_version, upload.path, name, version.version, upload.options(EvaluateOptions)
    )
    return json_reply(evaluation, 200, version_headers(version))


@blueprint.post("/models/<name>/compare")
def compare(name: str) -> Reply:
    upload = Upload()
    return json_reply(service().compare(name, upload.path, upload.options(CompareOptions)))
