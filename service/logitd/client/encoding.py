"""What the client takes and gives, and how that travels: as JSON, in a query, or as a file."""

import csv
import enum
import io
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import IO, Any, Protocol, TypedDict
from urllib.parse import urlencode

from logitd.client import frames

CHUNK = 2**20


class Frame(Protocol):
    """A pandas or polars DataFrame."""

    @property
    def columns(self) -> Any: ...

    def __getitem__(self, key: Any, /) -> Any: ...


Document = dict[str, Any]
"""A JSON answer, as the HTTP API gives it."""
Ref = int | str
"""A version number, an alias or `latest`."""
Row = Mapping[str, Any]
FilePath = str | os.PathLike[str]
File = FilePath | bytes | IO[bytes] | IO[str]
Table = File | Iterable[Row] | Frame
Progress = Callable[[str, float], object]
"""Is told the stage, and how much of it is done, from 0 to 1."""


class Scored(TypedDict):
    """What became of a file's rows."""

    model: str
    version: int
    rows: int
    failed: int
    notes: list[Document]
    """What the server assumed in reading the file."""


def as_json(document: object) -> bytes:
    """NaN, NA and NaT become null. Infinity is kept, so that the server names its column."""
    try:
        return json.dumps(document, allow_nan=False, separators=(",", ":")).encode()
    except (TypeError, ValueError):
        return json.dumps(_plain(document), separators=(",", ":")).encode()


def is_row(value: object) -> bool:
    """A mapping, or what acts as one: a pandas Series, a database row."""
    kind = type(value)  # a Series has an attribute for each of its labels
    return hasattr(kind, "keys") and not hasattr(kind, "columns")


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return None if value != value else value
    if value is None or isinstance(value, str | int):
        return value
    if is_row(value):
        return {str(key): _plain(cell) for key, cell in dict(value).items()}
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return [_plain(item) for item in value]
    return _plain_scalar(value)


def _plain_scalar(value: Any) -> Any:
    """A value that JSON has no type for, as a CSV of it would be read."""
    kind = getattr(getattr(value, "dtype", None), "kind", None)
    if kind == "f" or isinstance(value, Decimal):
        return _plain(float(str(value)))  # a float32 of 0.1 means 0.1, not 0.10000000149
    if kind in ("b", "i", "u"):
        return value.item()
    if kind in ("M", "m"):  # a datetime64 or a timedelta64
        return _plain(value.astype(f"{kind}8[us]").item())
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if (text := str(value)) in ("<NA>", "NaT"):
        return None
    return text.removesuffix(" 00:00:00") if isinstance(value, datetime) else text


def as_query(options: Mapping[str, object]) -> str:
    """An option that is None is left out."""
    given = {name: _spell(value) for name, value in options.items() if value is not None}
    return urlencode(given, errors="replace")


def _spell(value: object) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, Iterable) and not isinstance(value, Mapping):
        line = io.StringIO()
        csv.writer(line).writerow(value)
        return line.getvalue().removesuffix("\r\n")
    plain = _plain(value)
    return plain if isinstance(plain, str) else json.dumps(plain)


# Any table as a request's body, and a file for an answer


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
