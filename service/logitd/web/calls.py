"""A request and its answer, in the form that Flask and the fast lane both can make and send."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, NotRequired
from urllib.parse import parse_qsl
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Response, request
from typing_extensions import TypedDict
from werkzeug.wsgi import wrap_file

from logitd.documents import dump_json
from logitd.errors import Fault, Problem
from logitd.model.version import Version
from logitd.options import Options, OptionsT, from_query
from logitd.tables.files import CHUNK

Headers = list[tuple[bytes, bytes]]

_LONGEST_KNOWN_QUERY = 1024  # a longer one is not cached, or callers could fill the memory


class Call(NamedTuple):
    method: str
    headers: dict[bytes, bytes]
    """By lower-case name."""
    query: bytes
    client: str | None

    @property
    def id(self) -> str:
        """Once `Service.identify` has seen the call."""
        return self.headers[b"x-request-id"].decode()

    def options(self, kind: type[OptionsT]) -> OptionsT:
        """The query, which may hold no other names than those of `kind`."""
        read = _known_options if len(self.query) <= _LONGEST_KNOWN_QUERY else _options
        options: OptionsT = read(kind, self.query)
        return options

    def refuse_options(self) -> None:
        """For a route that takes none."""
        self.options(Options)


def _options(kind: type[OptionsT], query: bytes) -> Any:
    return from_query(kind, parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


_known_options = lru_cache(64)(_options)


@dataclass(slots=True)
class Reply:
    status: int
    body: bytes
    headers: Headers

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        """A reply is a WSGI app, so a Flask view can return one."""
        length = [("Content-Length", str(len(self.body)))] if self.body else []
        status = f"{self.status} {HTTPStatus(self.status).phrase}"
        start_response(status, as_text(self.headers) + length)
        return [self.body]


def as_text(headers: Headers) -> list[tuple[str, str]]:
    return [(name.decode().title(), value.decode()) for name, value in headers]


def as_bytes(headers: Iterable[tuple[str, str]]) -> Headers:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def json_reply(document: object, status: int = 200, headers: Headers | None = None) -> Reply:
    return Reply(
        status,
        dump_json(document) + b"\n",
        [(b"content-type", b"application/json"), *(headers or ())],
    )


def attachment(filename: str) -> tuple[bytes, bytes]:
    """The header with which a browser saves the answer."""
    return b"content-disposition", f'attachment; filename="{filename}"'.encode()


def no_content() -> Reply:
    return Reply(204, b"", [])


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


def send_file(path: Path, mimetype: str, headers: Headers) -> Response:
    """The open file outlasts its scratch directory."""
    body = wrap_file(request.environ, path.open("rb"), CHUNK)
    response = Response(body, 200, as_text(headers), mimetype, direct_passthrough=True)
    response.content_length = path.stat().st_size
    return response


class Failure(TypedDict):
    code: str
    """Stable, for programs."""
    detail: str
    """The fault and the way out, for people."""
    errors: NotRequired[list[Fault]]
    """Each bad cell or option."""


def problem_document(problem: Problem, status: int) -> dict[str, Any]:
    """RFC 9457. With no `type`, the title is the status's name."""
    document: dict[str, Any] = {
        "status": status,
        "title": HTTPStatus(status).phrase,
        "code": problem.code,
        "detail": problem.detail,
    }
    if problem.errors:
        document["errors"] = problem.errors
    return document


def problem_headers(status: int) -> Headers:
    if status == 401:
        return [(b"www-authenticate", b'Bearer realm="logitd"')]
    return [(b"retry-after", b"1")] if status in (429, 503) else []


def problem_reply(problem: Problem, status: int) -> Reply:
    body = dump_json(problem_document(problem, status)) + b"\n"
    return Reply(
        status, body, [(b"content-type", b"application/problem+json"), *problem_headers(status)]
    )
