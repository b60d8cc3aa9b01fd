"""Directories for uploaded data, which last only as long as the process that holds them.

Each is locked by its holder. One that is not locked was left by a crash, and anyone may remove it.
"""

import fcntl
import os
import secrets
import shutil
from pathlib import Path
from typing import Self


class Scratch:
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
