"""Opening a file, and taking off its compression and its text encoding."""

import gzip
import io
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import IO, cast

from logitd.errors import Invalid, TooLarge, Unreadable

CHUNK = 2**20
GZIP_MAGIC = b"\x1f\x8b"


def is_remote(location: str) -> bool:
    return "://" in location


def open_file(location: str) -> IO[bytes]:
    if is_remote(location):
        import fsspec

        return cast(IO[bytes], fsspec.open(location, expand=False).open())
    return open(location, "rb")


def chunks(file: IO[bytes] | io.BufferedIOBase) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def too_large(limit: int, what: str = "The body", setting: str = "MAX_UPLOAD_BYTES") -> TooLarge:
    return TooLarge(
        "too_large",
        f"{what} is over the limit of {limit:,} bytes. Send less, or raise LOGITD_{setting}.",
    )


def write_scratch(pieces: Iterable[bytes], scratch: Path | None, limit: int | None = None) -> str:
    """Write a new file in the scratch directory, and give its location."""
    if scratch is None:
        raise Invalid(
            "unsupported_source",
            "On a cluster every worker reads the files in place, so they must be Parquet, or "
            "uncompressed CSV in UTF-8.",
        )
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        for piece in pieces:
            file.write(piece)
            if limit is not None and file.tell() > limit:
                raise too_large(limit, "The body, unpacked,")
    return file.name


def gunzip(file: IO[bytes]) -> Iterator[bytes]:
    return _unpacked(lambda: chunks(gzip.GzipFile(fileobj=file, mode="rb")))


def inflate(file: IO[bytes]) -> Iterator[bytes]:
    """What HTTP calls deflate: a zlib stream."""

    def pieces() -> Iterator[bytes]:
        stream = zlib.decompressobj()
        while not stream.eof:
            packed = stream.unconsumed_tail or file.read(CHUNK)
            piece = stream.decompress(packed, CHUNK)
            if not (packed or piece):
                raise EOFError("it ends early")
            yield piece

    return _unpacked(pieces)


def _unpacked(pieces: Callable[[], Iterator[bytes]]) -> Iterator[bytes]:
    try:
        yield from pieces()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        detail = f"The compressed body is cut off or damaged ({error}). Send it again."
        raise Unreadable("invalid_compression", detail) from None


def as_utf8(location: str, scratch: Path | None) -> str:
    """The location of the same text in UTF-8."""
    from charset_normalizer import from_bytes

    with open_file(location) as file:
        # The first chunk that is not ASCII tells the encoding. It is read on to a line's end, and
        # to an even length for UTF-16, so that it does not stop inside a character.
        sample = next((chunk for chunk in chunks(file) if not chunk.isascii()), b"")
        rest = file.readline(CHUNK)
        sample += rest[:-1] if len(rest) % 2 and rest.endswith(b"\n") else rest
        text = from_bytes(
            sample,
            cp_isolation=["utf_8", "utf_16", "cp1252"],
            # The first that decodes is right. Judged as prose, prices in UTF-8 lose to cp1252.
            steps=1,
            chunk_size=1,
            threshold=100,
            preemptive_behaviour=False,
        ).best()
        if text is None:
            raise not_text()
        if text.encoding == "utf_8":
            return location
        file.seek(0)
        reader = io.TextIOWrapper(file, text.encoding, newline="")
        try:
            return write_scratch(iter(lambda: reader.read(CHUNK).encode(), b""), scratch)
        except UnicodeError:
            raise not_text() from None


def not_text(sign: str = "") -> Unreadable:
    return Unreadable(
        "unreadable_table",
        f"{sign}The body is neither Parquet, a workbook, nor text in one encoding (UTF-8, "
        "Windows-1252, or UTF-16 with a byte-order mark). Save it as UTF-8 CSV.",
    )
