"""A segment: a file of one version's predictions, to which one process appends.

It is a run of MessagePack frames, each with its length in front. A `Header` comes first. Each
prediction is written before it is answered, so whoever reads the inbox next sees it.

Each frame ends in a seal, with a checksum and the number of rows so far, so that a reader can pass
over damage and count what it cost. The header holds two checked copies of itself. Release 0.2.0
wrote neither, and ignores both.

A reader takes a segment by renaming it, and then waits for its lock. The writer holds that lock
while it checks the name and appends, so nothing is added to a segment that has been taken.
"""

import fcntl
import mmap
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from zlib import crc32

import msgspec
import numpy as np

from logitd.model.version import Version
from logitd.options import Value

FORMAT = 1
OPEN, TAKEN = ".open", ".taken"
_LENGTH, _NUMBER = struct.Struct("<Q"), struct.Struct("<I")
_SEAL = struct.Struct("<II")  # the rows up to the frame's end, and the CRC-32 of all before that
_FRAME_START = re.compile(rb"[\x96\x97]\x00\xcf|[\x98\x99]\x01\xcf")  # an array, a tag, a time
_COPY_START = b"\xc1copy"  # its first byte is in no UTF-8 text
_Time = Annotated[int, msgspec.Meta(ge=0, lt=2**57)]
"""Microseconds since 1970."""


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
    time: _Time
    id: str
    probability: float
    label: int
    cells: Sequence[Any]
    """For each input a number or a text. A missing one is NaN or None."""
    seal: bytes = b""


class Block(msgspec.Struct, array_like=True, tag=1):
    """Many rows. Arrays are the bytes of little-endian numbers."""

    time: _Time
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
    seal: bytes = b""


_encoder = msgspec.msgpack.Encoder()
_UNDECODABLE = (msgspec.DecodeError, ValueError, TypeError, RecursionError, MemoryError)
_decode = msgspec.msgpack.Decoder(Row | Block).decode


def rows_in(frame: Row | Block) -> int:
    return 1 if isinstance(frame, Row) else len(frame.labels)


class Segment:
    def __init__(self, path: Path, header: Header) -> None:
        self.path = str(path)
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND, 0o600)
        self._header = _encode_header(header)
        self._size = self.rows = self.idle_flushes = 0

    def append(self, frame: Row | Block) -> bool:
        """False if the segment has been taken. A frame that cannot be written whole is removed."""
        rows = self.rows + rows_in(frame)
        frame.seal = _SEAL.pack(rows, 0)  # the checksum is written in place of the 0
        content = _encoder.encode(frame)
        checked = memoryview(content)[: -_NUMBER.size]
        pieces: list[Any] = [_LENGTH.pack(len(content)), checked, _NUMBER.pack(crc32(checked))]
        if not self._size:
            pieces = [_LENGTH.pack(len(self._header)), self._header, *pieces]
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        try:
            if not os.access(self.path, os.F_OK):
                return False
            self._write(pieces)
        finally:
            fcntl.flock(self._descriptor, fcntl.LOCK_UN)
        self.rows, self.idle_flushes = rows, 0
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


def remove(path: Path) -> None:
    """Of a segment that has been taken. It is emptied first, as its writer may still hold it."""
    with suppress(FileNotFoundError), path.open("r+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.truncate(0)
        path.unlink()


class Reader:
    """Gives each frame of a segment that is whole, and counts the rows of the others."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.lost = 0
        self.is_damaged = False
        self._kept = 0

    def __iter__(self) -> Iterator[tuple[Header, Row | Block]]:
        with self.path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            if os.fstat(file.fileno()).st_size:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    yield from self._frames(data)

    def _frames(self, data: mmap.mmap) -> Iterator[tuple[Header, Row | Block]]:
        header, start = _read_header(data)
        good_end = start
        while start < len(data):
            content = _content_at(data, start)
            if (frame := _decode_whole(content, header)) is None:
                start = _next_frame(data, start + 1)
                continue
            if start > good_end:
                self._lose(data[good_end:start], good_end, frame)
            start = good_end = start + _LENGTH.size + len(content)
            if header:
                self._kept += rows_in(frame)
                yield header, frame
            else:
                self.lost += rows_in(frame)
        if good_end < len(data):
            self._lose(data[good_end:], good_end, None)
        self.is_damaged |= header is None

    def _lose(self, stretch: bytes, offset: int, following: Row | Block | None) -> None:
        """Count the rows of a damaged stretch, by the best evidence that is left."""
        self.is_damaged, before = True, self._kept + self.lost
        if following and following.seal:
            self.lost += max(_SEAL.unpack(following.seal)[0] - rows_in(following) - before, 0)
            return
        with suppress(*_UNDECODABLE):  # one frame, in which a value or the seal has changed
            self.lost += rows_in(_decode(stretch[_LENGTH.size :]))
            return
        by_seal = int.from_bytes(stretch[-_SEAL.size : -_NUMBER.size], "little") - before
        by_size = max(before * len(stretch) // (offset + 1), 1)
        self.lost += by_seal if 0 < by_seal < len(stretch) else by_size


def _encode_header(header: Header) -> bytes:
    plain = _encoder.encode(header)
    copy = _COPY_START + _NUMBER.pack(crc32(plain)) + _LENGTH.pack(len(plain)) + plain
    return _encoder.encode(msgspec.structs.asdict(header) | {"copies": 2 * copy})


def _read_header(data: mmap.mmap) -> tuple[Header | None, int]:
    """The header if it can be read, and where the next frame starts."""
    content, first_frame = _content_at(data, 0), _next_frame(data, 0)
    end = min(_LENGTH.size + len(content), first_frame)  # the length may be wrong
    for mark in re.finditer(_COPY_START, data[:first_frame]):
        copy = _content_at(data, mark.end() + _NUMBER.size)
        if data[mark.end() : mark.end() + _NUMBER.size] == _NUMBER.pack(crc32(copy)) and copy:
            content = copy
    with suppress(*_UNDECODABLE):
        return msgspec.msgpack.decode(content, type=Header), end
    return None, end


def _content_at(data: mmap.mmap, start: int) -> bytes:
    """What follows the length that stands here. Empty if the file ends before it does."""
    end = start + _LENGTH.size + int.from_bytes(data[start : start + _LENGTH.size], "little")
    return data[start + _LENGTH.size : end] if end <= len(data) else b""


def _next_frame(data: mmap.mmap, start: int) -> int:
    """The first offset from `start` at which a frame seems to begin, or else the file's end."""
    found = _FRAME_START.search(data, start + _LENGTH.size)
    return found.start() - _LENGTH.size if found else len(data)


def _decode_whole(content: bytes, header: Header | None) -> Row | Block | None:
    try:
        frame: Row | Block = _decode(content)
        if frame.seal:
            checksum = crc32(memoryview(content)[: -_NUMBER.size])
            return frame if frame.seal[_NUMBER.size :] == _NUMBER.pack(checksum) else None
        return frame if header is None or _has_sound_cells(frame, header) else None
    except _UNDECODABLE:
        return None


def _has_sound_cells(frame: Row | Block, header: Header) -> bool:
    """All that can be checked of a frame with no seal: each text is one, and each code has one."""
    cells = frame.cells if isinstance(frame, Row) else frame.columns
    worded = [x for x, is_number in zip(cells, header.is_number, strict=True) if not is_number]
    if isinstance(frame, Block):
        if any(np.frombuffer(codes, "<u4").max() >= len(texts) for texts, codes in worded):
            return False
        worded = [text for texts, _ in worded for text in texts]
    return all(isinstance(text, str | None) for text in worded)
