"""Files that travel: any table as a request's body, and an answer written as it arrives."""

import io
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

import requests

from logitd.client import frames
from logitd.client.encoding import FilePath, Progress, Scored, Table, as_json

CHUNK = 2**20


class Upload:
    """What is left of a file. Each iteration starts from the same offset."""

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


@contextmanager
def open_output(output: FilePath | IO[bytes]) -> Iterator[IO[bytes]]:
    """A file at the path is replaced only once the new one is whole."""
    if not isinstance(output, str | os.PathLike):
        yield output
    elif os.path.exists(output) and not os.path.isfile(output):  # a device or a pipe
        with open(output, "wb") as file:
            yield file
    else:
        with _replacing(Path(output).resolve()) as file:
            yield file


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    draft = path.with_name(f".logitd-{secrets.token_hex(6)}")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(path, draft)
            yield file
        draft.replace(path)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = str(path)
        raise
    finally:
        with suppress(OSError):
            draft.unlink()


def save_scores(
    response: requests.Response, chunks: Iterable[bytes], file: IO[bytes], progress: Progress | None
) -> Scored:
    headers = response.headers
    done, size = 0, int(headers.get("Content-Length", 0))
    for chunk in chunks:
        done += len(chunk)
        if progress and size:
            progress("downloading", min(done / size, 1))
        file.write(chunk)
    return {
        "model": headers["X-Model-Name"],
        "version": int(headers["X-Model-Version"]),
        "rows": int(headers["X-Rows"]),
        "failed": int(headers["X-Failed-Rows"]),
        "notes": json.loads(headers.get("X-Notes", "[]")),
    }
