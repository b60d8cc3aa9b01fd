"""Where a prediction is made: in this worker if it is little work, and else in a runner."""

from collections.abc import Callable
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
from logitd.web.uploads import Upload

Answer = Callable[[Service, Predictor, Call, bytes], Reply | None]
"""Answers a body that is in memory. It gives None for a file."""


def version_headers(version: Version) -> Headers:
    return [
        (b"x-model-name", version.model.encode()),
        (b"x-model-version", b"%d" % version.version),
    ]


def answer_reply(version: Version, body: bytes, media_type: bytes = b"application/json") -> Reply:
    return Reply(200, body, [(b"content-type", media_type), *version_headers(version)])


def on_the_loop(answer: Answer) -> Quick:
    """For a route's `Policy`."""

    def quick(
        service: Service, call: Call, body: bytes, name: str, ref: str | None = None
    ) -> Reply | None:
        try:
            return answer(service, service.predictor(name, ref, len(body)), call, body)
        except OverBudget:
            return None

    return quick


def in_this_thread(answer: Answer, upload: Upload, name: str, ref: str | None) -> Reply | None:
    """None if the body is for a runner."""
    if upload.content is None:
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
