"""Any table as a request's body, which is streamed and can be sent again."""

import io
import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import IO, Any

from logitd.client import frames
from logitd.client.encoding import as_json
from logitd.client.shapes import Progress, Table

CHUNK = 2**20


class Upload:
    """What is left of a file. Each iteration starts from the same place."""

    def __init__(self, file: IO[bytes], progress: Progress | None, holds_rows: bool) -> None:
        self._file, self._progress, self._start = file, progress, file.tell()
        # The server reads a format from the content. Only a lone JSON object needs telling apart.
        self.content_type = "application/json" if holds_rows else "application/octet-stream"
        if not holds_rows and file.read(1) == b"{":
            self.content_type = "application/x-ndjson"
        self._size = file.seek(0, os.SEEK_END) - self._start

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[bytes]:
        self._file.seek(self._start)
        sent = 0
        while sent < self._size:
            if not (chunk := self._file.read(min(CHUNK, self._size - sent))):
                raise OSError("the file shrank while it was being sent")
            yield chunk
            sent += len(chunk)
            if self._progress:
                self._progress("uploading", sent / self._size)


@contextmanager
def open_upload(table: Table, progress: Progress | None = None) -> Iterator[Upload]:
    """A file that the caller opened is left open."""
    with ExitStack() as stack:
        file: Any = table
        if isinstance(table, str | os.PathLike):
            file = stack.enter_context(open(table, "rb"))
        elif isinstance(table, bytes):
            file = io.BytesIO(table)
        if not (frames.is_frame(file) or hasattr(file, "read")):
            yield Upload(io.BytesIO(_rows_as_json(file)), progress, holds_rows=True)
            return
        if frames.is_frame(file) or not _can_rewind(file):
            file = _spool(file, stack.enter_context(tempfile.TemporaryFile()))
        yield Upload(file, progress, holds_rows=False)


def _rows_as_json(rows: Any) -> bytes:
    if isinstance(rows, Mapping) or not hasattr(rows, "__iter__"):
        raise TypeError(
            "A table is a path, bytes, an open file, a list of rows, or a pandas or polars "
            f"DataFrame, not {type(rows).__name__}."
        )
    return as_json({"rows": list(rows)})


def _can_rewind(file: Any) -> bool:
    return isinstance(file.read(0), bytes) and hasattr(file, "seekable") and file.seekable()


def _spool(source: Any, spool: IO[bytes]) -> IO[bytes]:
    if frames.is_frame(source):
        frames.write_csv(source, spool)
    else:
        while chunk := source.read(CHUNK):
            spool.write(chunk.encode() if isinstance(chunk, str) else chunk)
    spool.seek(0)
    return spool
