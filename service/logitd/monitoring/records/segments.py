"""A segment: a file of one version's predictions, to which one process appends.

It is a run of MessagePack frames, each with its length in front. A `Header` comes first. Each
prediction is written before it is answered, so whoever reads the inbox next sees it.

A reader takes a segment by renaming it, and then waits for its lock. The writer holds that lock
while it checks the name and appends, so nothing is added to a segment that has been taken.
"""

import fcntl
import os
import struct
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec

from logitd.model.version import Version
from logitd.options import Value

FORMAT = 1
OPEN, TAKEN = ".open", ".taken"
_LENGTH = struct.Struct("<Q")


class Header(msgspec.Struct, frozen=True):
    """What the records of a version mean, even after that version is deleted."""

    format: int
    version: int
    created_at: str
    target: str
    positive: Value
    negative: Value
    any_other: bool
    """Whether every outcome but the positive one is negative."""
    inputs: tuple[str, ...]
    is_number: tuple[bool, ...]


def header_key(version: Header | Version) -> str:
    """With its time, since a registry that is restored from a backup may give a number again."""
    return f"{version.version}@{version.created_at}"


class Row(msgspec.Struct, array_like=True, tag=0, gc=False):
    time: int
    """Microseconds since 1970."""
    id: str
    probability: float
    label: int
    cells: Sequence[Any]
    """For each input a number or a text. A missing one is NaN or None."""


class Block(msgspec.Struct, array_like=True, tag=1):
    """Many rows. Arrays are the bytes of little-endian numbers."""

    time: int
    id_prefix: str
    places: Any
    """uint32: each row's place in its request. After the prefix, that is a row's id by default."""
    ids: list[str | None] | None
    probabilities: Any
    """float64"""
    labels: Any
    """uint8"""
    columns: list[Any]
    """For a number float64. For another input, its texts and an int32 code for each row."""


_encoder = msgspec.msgpack.Encoder()
_decode = msgspec.msgpack.Decoder(Row | Block).decode


class Segment:
    def __init__(self, path: Path, header: Header) -> None:
        self._path = str(path)
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        self._header = _encoder.encode(header)
        self._size = 0

    def append(self, frame: Row | Block) -> bool:
        """False if the segment has been taken. A frame that cannot be written whole is removed."""
        content = _encoder.encode(frame)
        pieces = [_LENGTH.pack(len(content)), content]
        if not self._size:
            pieces = [_LENGTH.pack(len(self._header)), self._header, *pieces]
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        try:
            if not os.access(self._path, os.F_OK):
                return False
            self._write(pieces)
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        return True

    def duplicate(self) -> int:
        """A descriptor that stays open when the segment is closed."""
        return os.dup(self._descriptor)

    def close(self) -> None:
        os.close(self._descriptor)

    def _write(self, pieces: list[bytes]) -> None:
        size = sum(map(len, pieces))
        try:
            if (written := os.writev(self._descriptor, pieces)) < size:
                rest = memoryview(b"".join(pieces))[written:]
                while rest:
                    rest = rest[os.write(self._descriptor, rest) :]
        except OSError:
            os.ftruncate(self._descriptor, self._size)
            raise
        self._size += size


def take(inbox: Path) -> list[Path]:
    """Stop all writing to the segments that are there now, and list them, the oldest first."""
    for path in list(inbox.glob(f"*{OPEN}")):
        path.rename(path.with_suffix(TAKEN))
    return sorted(inbox.glob(f"*{TAKEN}"))


def read(path: Path) -> Iterator[tuple[Header, Row | Block]]:
    """Each frame, up to one that a crash cut short."""
    with path.open("rb") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        size, header = os.fstat(file.fileno()).st_size, None
        while len(opening := file.read(_LENGTH.size)) == _LENGTH.size:
            content = file.read(min(_LENGTH.unpack(opening)[0], size))
            try:
                if header:
                    yield header, _decode(content)
                else:
                    header = msgspec.msgpack.decode(content, type=Header)
            except msgspec.DecodeError:
                return
