"""Writing an answer to a file, as it arrives."""

import json
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import requests

from logitd.client.shapes import FilePath, Progress, Scored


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
