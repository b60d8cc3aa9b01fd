"""Locks, a quick read, and writes that happen whole or not at all."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Exclude other threads and processes. The kernel lets go if the holder dies."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def read_small_file(path: str) -> bytes:
    """With fewer system calls than `Path.read_bytes`, as every prediction reads one."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        content = os.read(descriptor, 4096)
        while len(content) % 4096 == 0 and (more := os.read(descriptor, 4096)):
            content += more
    finally:
        os.close(descriptor)
    return content


def replace_file(path: Path, content: bytes, durable: bool = False) -> None:
    """Readers see the old content or the new. A `durable` write also outlasts a power cut."""
    staged = path.with_name(f".{path.name}.new")
    try:
        with staged.open("wb") as file:
            file.write(content)
            if durable:
                sync_file(file)
        staged.replace(path)
    except OSError:
        if staged.exists():
            staged.unlink()
        raise
    if durable:
        sync_directory(path.parent)


def sync_file(file: IO[bytes]) -> None:
    file.flush()
    os.fsync(file.fileno())


def sync_directory(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
