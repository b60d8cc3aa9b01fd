"""Scoring rows and files, and evaluating a version on a labelled table."""

from pathlib import Path

from flask import Blueprint, Response, request
from werkzeug.wsgi import wrap_file

from logitd.documents import parse_json
from logitd.errors import Unreadable
from logitd.model.version import Version
from logitd.options import EvaluateOptions, PredictOptions
from logitd.scoring.answers import answer_plain_rows, answer_request, open_request
from logitd.tables.files import CHUNK
from logitd.web.access import Access
from logitd.web.calls import Call, Headers, Reply, as_text, json_reply
from logitd.web.context import call, service, version_route
from logitd.web.policy import Policy
from logitd.web.service import Service
from logitd.web.uploads import Upload

blueprint = Blueprint("predictions", __name__)
_FEW_ROWS_BYTES = 8192
_FILE_TYPES = (b"multipart/", b"application/x-ndjson", b"application/jsonl", b"application/x-jsonl")


def version_headers(version: Version) -> Headers:
    return [
        (b"x-model-name", version.model.encode()),
        (b"x-model-version", b"%d" % version.version),
    ]


def _is_file(call: Call) -> bool:
    return call.headers.get(b"content-type", b"").startswith(_FILE_TYPES)


def predict_json(
    service: Service, call: Call, body: bytes, name: str, ref: str | None = None
) -> Reply | None:
    """Answer `{"features": ...}` or `{"rows": ...}`. None if the body is a file."""
    if not body.startswith((b"{", b" {", b"\n{")) or _is_file(call):
        return None
    scorer, query = service.store.scorer(name, ref), call.options(PredictOptions)
    answered = len(body) > _FEW_ROWS_BYTES and answer_plain_rows(scorer, body, query, service.drift)
    if not answered:
        try:
            document = parse_json(body)
        except Unreadable:
            if b"\n" in body.strip():
                return None  # perhaps JSON Lines
            raise
        answered = answer_request(scorer, *open_request(document, query, scorer), service.drift)
    answer, scored = answered
    service.metrics.count_predictions(name, scorer.version.version, scored)
    return json_reply(answer, 200, version_headers(scorer.version))


@version_route(blueprint, "POST", "/predict")
@Policy(Access.PREDICT, quick=predict_json)
def predict(name: str, ref: str | None = None) -> Reply | Response:
    upload = Upload(service().settings)
    if upload.content and (reply := predict_json(service(), call(), upload.content, name, ref)):
        return reply
    version, options = service().store.scorer(name, ref).version, upload.options(PredictOptions)
    as_json = (
        request.accept_mimetypes.best_match(["text/csv", "application/json"]) == "application/json"
    )
    answer = service().run_on_file(
        "predict", upload.path, version, options, as_json=as_json, is_file=_is_file(call())
    )
    service().metrics.count_predictions(name, version.version, answer["scored"])
    kind = "application/json" if answer["is_json"] else "text/csv"
    counts = [
        (b"x-rows", b"%d" % answer["rows"]),
        (b"x-failed-rows", b"%d" % (answer["rows"] - answer["scored"])),
    ]
    return _send(Path(answer["path"]), kind, version_headers(version) + counts)


def _send(path: Path, mimetype: str, headers: Headers) -> Response:
    """The open file outlasts its scratch directory."""
    body = wrap_file(request.environ, path.open("rb"), CHUNK)
    response = Response(body, 200, as_text(headers), mimetype, direct_passthrough=True)
    response.content_length = path.stat().st_size
    return response


@version_route(blueprint, "POST", "/evaluate")
def evaluate(name: str, ref: str | None = None) -> Reply:
    version, upload = service().store.scorer(name, ref).version, Upload(service().settings)
    evaluation = service().run_on_file(
        "evaluate", upload.path, version, upload.options(EvaluateOptions)
    )
    return json_reply(evaluation, 200, version_headers(version))
