"""Where a prediction is made: in this worker if it is little work, and else in a runner."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from flask import Response, request
from werkzeug.wsgi import wrap_file

from logitd.model.version import Version
from logitd.serving.budget import OverBudget
from logitd.serving.predictor import Predictor
from logitd.tables.files import CHUNK
from logitd.web.calls import Call, Headers, Reply, as_text
from logitd.web.context import call, service
from logitd.web.policy import Quick
from logitd.web.service import Service
from logitd.web.uploads import OFFERED, SMALL_BODY_BYTES, Upload

Answerer = Callable[[Service, Predictor, Call, bytes], Reply | None]
"""Answers a body that is in memory. It gives None for a file."""


def version_headers(version: Version) -> Headers:
    return _json_headers(version.model, version.version)[1:]


def json_answer(version: Version, body: bytes) -> Reply:
    """Its headers are shared with other replies, and are not to be changed."""
    return Reply(200, body, _json_headers(version.model, version.version))


@lru_cache(1024)
def _json_headers(model: str, version: int) -> Headers:
    return [
        (b"content-type", b"application/json"),
        (b"x-model-name", model.encode()),
        (b"x-model-version", b"%d" % version),
    ]


def on_the_loop(answer: Answerer) -> Quick:
    """For a route's `Policy`."""

    def quick(
        service: Service, call: Call, body: bytes, name: str, ref: str | None = None
    ) -> Reply | None:
        predictor = service.predictors_on_the_loop[name, ref, len(body) <= SMALL_BODY_BYTES]
        try:
            return answer(service, predictor, call, body)
        except OverBudget:
            return None

    return quick


def in_this_thread(answer: Answerer, upload: Upload, name: str, ref: str | None) -> Reply | None:
    """None if the body is for a runner."""
    if upload.content is None or request.environ.get(OFFERED):
        return None
    with service().one_batch_at_a_time:
        try:
            return answer(service(), service().predictor(name, ref), call(), upload.content)
        except OverBudget:
            return None


def send_file(path: Path, mimetype: str, headers: Headers) -> Response:
    """The open file outlasts its scratch directory."""
    body = wrap_file(request.environ, path.open("rb"), CHUNK)
    response = Response(body, 200, as_text(headers), mimetype, direct_passthrough=True)
    response.content_length = path.stat().st_size
    return response
