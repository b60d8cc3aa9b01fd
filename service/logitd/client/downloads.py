"""Writing an answer to a file, as it arrives."""

import os
import re
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import requests

from logitd.client.shapes import FilePath, Progress, Scored

_QUOTED = re.compile(rb'"[^"]*"')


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
    """Copy the answer to the file, and count its rows on the way."""
    headers = response.headers

    def copied() -> Iterator[bytes]:
        done, size = 0, int(headers.get("Content-Length", 0))
        for chunk in chunks:
            done += len(chunk)
            if progress and size:
                progress("downloading", min(done / size, 1))
            file.write(chunk)
            yield chunk

    count = count_json if "json" in headers["Content-Type"] else count_csv
    rows, failed = count(copied())
    model, version = headers["X-Model-Name"], int(headers["X-Model-Version"])
    return {"model": model, "version": version, "rows": rows, "failed": failed}


def count_csv(chunks: Iterable[bytes]) -> tuple[int, int]:
    """The rows, and how many of them have no probability."""
    lines, failed, rest, unscored = 0, 0, b"", None
    for chunk in chunks:
        bare = _QUOTED.sub(b"q", rest + chunk)  # what is left of a quote is one that is still open
        end = bare.partition(b'"')[0].rfind(b"\n") + 1
        whole, rest = bare[:end], bare[end:]
        if whole:
            if unscored is None:
                place = whole.partition(b"\n")[0].split(b",").index(b"probability")
                unscored = re.compile(rb"\n(?:[^,\n]*+,){%d}," % place)
            lines += whole.count(b"\n")
            failed += len(unscored.findall(b"\n" + whole))
    return lines - 1, failed


def count_json(chunks: Iterable[bytes]) -> tuple[int, int]:
    """The same of a JSON answer, by its keys: inside a text, a quote would be escaped."""
    counts, tail = {b'"probability":': 0, b'"error":': 0}, b""
    for chunk in chunks:
        text = tail + chunk
        for key in counts:
            counts[key] += text.count(key) - tail.count(key)
        tail = text[-max(map(len, counts)) :]
    scored, failed = counts.values()
    return scored + failed, failed
