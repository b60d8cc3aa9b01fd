"""Where a prediction is made: in this worker if the request is small, and else in a runner."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Concatenate

from flask import Response, request
from werkzeug.wsgi import wrap_file

from logitd.jobs.processes import Arguments, Task
from logitd.model.version import Version
from logitd.serving.predictor import Predictor, TooLargeForWorker
from logitd.tables.files import CHUNK
from logitd.web.calls import Call, Headers, Reply, as_bytes, as_text
from logitd.web.context import call, service
from logitd.web.policy import Quick
from logitd.web.service import Service
from logitd.web.uploads import IN_MEMORY_BYTES, OFFERED, Upload

if TYPE_CHECKING:
    from logitd.jobs.tasks import Written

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
        try:
            return answer(service, service.predictors_on_the_loop[name, ref], call, body)
        except TooLargeForWorker:
            return None

    return quick


def in_this_thread(answer: Answerer, upload: Upload, name: str, ref: str | None) -> Reply | None:
    """For a body that the loop did not see, as when compressed. None if it is for a runner."""
    if upload.size > IN_MEMORY_BYTES or request.environ.get(OFFERED):
        return None
    with service().one_batch_at_a_time, suppress(TooLargeForWorker):
        return answer(service(), service().predictor(name, ref), call(), upload.read())
    return None


def in_a_runner(
    task: Task[Concatenate[Path, str, int, Arguments], "Written"],
    upload: Upload,
    name: str,
    ref: str | None,
    *arguments: Arguments.args,
    **keywords: Arguments.kwargs,
) -> Response:
    version = service().store.version(name, ref)
    written = service().run_on_file(
        task, upload.path, name, version.version, *arguments, **keywords
    )
    service().metrics.count_predictions(name, version.version, written["scored"])
    headers = [*version_headers(version), *as_bytes(written["headers"].items())]
    return send_file(written["path"], written["media_type"], headers)


def send_file(path: Path, mimetype: str, headers: Headers) -> Response:
    """The open file outlasts its scratch directory."""
    body = wrap_file(request.environ, path.open("rb"), CHUNK)
    response = Response(body, 200, as_text(headers), mimetype, direct_passthrough=True)
    response.content_length = path.stat().st_size
    return response
