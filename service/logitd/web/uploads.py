"""A request's body, out of its multipart wrapping and its compression."""

import io
import os
import tempfile
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import IO, Any, cast

from flask import g, request
from werkzeug.formparser import FormDataParser

from logitd.disk import Scratch
from logitd.documents import parse_json_object
from logitd.errors import TooLarge, Unreadable
from logitd.options import OptionsT, from_query, merge
from logitd.phrases import listing, quote
from logitd.settings import MIB
from logitd.tables import files
from logitd.web.service import call, service

SMALL_BODY_BYTES = 32 * 1024
IN_MEMORY_BYTES = 4 * MIB
_UNPACKED_IN_MEMORY_BYTES = MIB // 8  # less, since a hundred threads may each unpack a body
_MAX_OPTIONS_BYTES = MIB  # as for a query
_DECODERS: dict[str, Callable[[IO[bytes]], Iterable[bytes]]] = {
    "identity": files.chunks,
    "gzip": files.gunzip,
    "x-gzip": files.gunzip,
    "deflate": files.inflate,
}
SPOOLED = "logitd.spooled"
"""The key, in the WSGI environ, of a body that the server has whole already: its path or bytes."""
OFFERED = "logitd.offered"
"""The key of whether the route's quick function has had that body, and has left it."""


def json_options(kind: type[OptionsT]) -> OptionsT:
    """For a route whose body, if it has one, holds nothing but more options."""
    if (upload := Upload()).size > _MAX_OPTIONS_BYTES:
        raise _too_many_options()
    return merge(call().options(kind), parse_json_object(upload.read()))


def cut_off() -> Unreadable:
    detail = "The body was cut off, so nothing was stored. Send it again."
    return Unreadable("incomplete_upload", detail)


def _too_many_options() -> TooLarge:
    return TooLarge("too_large", "The options in the body are over 1 MiB. Send a table as a file.")


class Upload:
    """In memory if it is small, else in a scratch directory that lasts as long as the request."""

    def __init__(self) -> None:
        self._settings = service().settings
        self._fields: list[tuple[str, str]] = []
        if (encoding := (request.content_encoding or "identity").lower()) not in _DECODERS:
            detail = f"Content-Encoding {quote(encoding)} is not known here. Use gzip, or none."
            raise Unreadable("invalid_compression", detail)
        if request.mimetype == "multipart/form-data":  # the reader unpacks a file that is gzipped
            with self._file_field() as file:
                self._body = self._keep(files.chunks(file))
        elif encoding == "identity" and SPOOLED in request.environ:
            self._body = request.environ[SPOOLED]
        else:
            self._body = self._keep(_DECODERS[encoding](request.stream))
        self.size = self._body.stat().st_size if isinstance(self._body, Path) else len(self._body)

    @cached_property
    def path(self) -> Path:
        if isinstance(self._body, Path):
            return self._body
        return Path(files.write_scratch([self._body], self._scratch))

    def options(self, kind: type[OptionsT]) -> OptionsT:
        """Those of the query, and of a multipart body's other fields."""
        return from_query(kind, [*request.args.items(multi=True), *self._fields])

    def read(self) -> bytes:
        """The whole body, for a format that cannot be streamed."""
        if isinstance(self._body, bytes):
            return self._body
        if self.size > (limit := self._settings.max_document_bytes):
            raise files.too_large(limit, setting="MAX_DOCUMENT_BYTES")
        return self._body.read_bytes()

    @cached_property
    def _scratch(self) -> Path:
        scratch: Scratch = g.cleanup.enter_context(Scratch(self._settings.state_dir))
        return scratch.path

    def _keep(self, pieces: Iterable[bytes]) -> bytes | Path:
        head, rest, limit = io.BytesIO(), iter(pieces), self._settings.max_upload_bytes
        for piece in rest:
            head.write(piece)
            if head.tell() > min(_UNPACKED_IN_MEMORY_BYTES, limit):
                whole = chain([head.getvalue()], rest)
                return Path(files.write_scratch(whole, self._scratch, limit))
        return head.getvalue()

    def _file_field(self) -> IO[bytes]:
        body = _Form(request.stream, self._scratch)
        parser = FormDataParser(body.new_file, max_form_parts=100, silent=False)
        try:
            _, form, uploads = parser.parse(
                cast(IO[bytes], body), request.mimetype, None, request.mimetype_params
            )
        except ValueError:
            raise Unreadable(
                "invalid_multipart", "The multipart body is cut off or malformed."
            ) from None
        if list(uploads) != ["file"] or len(uploads.getlist("file")) > 1:
            raise Unreadable(
                "invalid_multipart",
                "Send one table, in the field named file, as curl -F file=@table.csv does. "
                f"The body has {listing([*uploads, *form]) or 'no field'}.",
            )
        self._fields = list(form.items(multi=True))
        return uploads["file"].stream


class _Form:
    """A multipart body as it is parsed. Its files go to disk, and all the rest has one limit."""

    def __init__(self, stream: IO[bytes], scratch: Path) -> None:
        self._stream, self._scratch = stream, scratch
        self._files: list[IO[bytes]] = []
        self._read_bytes = 0

    def read(self, size: int) -> bytes:
        in_files = sum(os.fstat(file.fileno()).st_size for file in self._files)
        if self._read_bytes - in_files > _MAX_OPTIONS_BYTES:
            raise _too_many_options()
        piece = self._stream.read(size)
        self._read_bytes += len(piece)
        return piece

    def new_file(self, *_: Any, **__: Any) -> IO[bytes]:
        self._files.append(g.cleanup.enter_context(tempfile.TemporaryFile(dir=self._scratch)))  # noqa: SIM115
        return self._files[-1]
