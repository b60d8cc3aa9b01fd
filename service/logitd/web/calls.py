"""A request and its answer, in the form that Flask and the fast lane both can make and send."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path
from typing import IO, Any, NamedTuple, NotRequired
from urllib.parse import parse_qsl

from flask import Response, request
from typing_extensions import TypedDict
from werkzeug.utils import get_content_type
from werkzeug.wsgi import wrap_file

from logitd.documents import dump_json
from logitd.errors import Fault, Problem
from logitd.model.version import Version
from logitd.options import OptionsT, from_query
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


def _options(kind: type[OptionsT], query: bytes) -> Any:
    return from_query(kind, parse_qsl(query.decode(errors="replace"), keep_blank_values=True))


_known_options = lru_cache(64)(_options)


@dataclass(slots=True)
class Reply:
    status: int
    body: bytes | IO[bytes]
    headers: Headers
    is_finished: bool = False
    """Whether it has all its headers, and has been counted and logged: Flask's answers have."""

    @property
    def length(self) -> int:
        body = self.body
        return len(body) if isinstance(body, bytes) else os.fstat(body.fileno()).st_size

    def for_flask(self) -> Response:
        headers = [(name.decode().title(), value.decode()) for name, value in self.headers]
        if isinstance(self.body, bytes):
            return Response(self.body, self.status, headers)
        headers.append(("Content-Length", str(self.length)))
        file = wrap_file(request.environ, self.body, CHUNK)
        return Response(file, self.status, headers, direct_passthrough=True)


OnError = Callable[[Problem, int], Reply]
"""Gives a problem and its status the shape that a route's errors have."""


def as_bytes(headers: Iterable[tuple[str, str]]) -> Headers:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def json_reply(document: object, status: int = 200, headers: Headers | None = None) -> Reply:
    body = dump_json(document) + b"\n"
    return Reply(status, body, [(b"content-type", b"application/json"), *(headers or ())])


def file_reply(path: Path, media_type: str, headers: Headers) -> Reply:
    """The open file outlasts its scratch directory."""
    content_type = get_content_type(media_type, "utf-8").encode()
    return Reply(200, path.open("rb"), [(b"content-type", content_type), *headers])


def attachment(filename: str) -> tuple[bytes, bytes]:
    """The header with which a browser saves the answer."""
    return b"content-disposition", f'attachment; filename="{filename}"'.encode()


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
