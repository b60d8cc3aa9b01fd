"""Locks, a quick read, writes that happen whole or not at all, and scratch directories."""

import fcntl
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Self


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


class Scratch:
    """A directory for uploaded data, which lasts only as long as the process that holds it.

    It is locked by its holder. One that is not locked was left by a crash, and `sweep` removes it.
    """

    def __init__(self, state_dir: Path, name: str | None = None) -> None:
        self.path = _uploads_directory(state_dir) / (name or secrets.token_hex(8))
        self._descriptor = -1
        while self._descriptor < 0 or not self.path.exists():  # `sweep` may remove it first
            self._release()
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            try:
                self._descriptor = os.open(self.path, os.O_RDONLY)
            except FileNotFoundError:
                continue
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def empty(self) -> None:
        for path in self.path.glob("*"):
            path.unlink()

    def close(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._release()

    def _release(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def sweep(state_dir: Path, prefix: str = "") -> list[str]:
    """Remove the abandoned directories with this prefix, and name those that are held."""
    held = []
    for path in sorted(_uploads_directory(state_dir).glob(f"{prefix}*")):
        try:
            descriptor = os.open(path, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            shutil.rmtree(path, ignore_errors=True)
        except BlockingIOError:
            held.append(path.name)
        finally:
            os.close(descriptor)
    return held


def _uploads_directory(state_dir: Path) -> Path:
    return state_dir.absolute() / "uploads"
