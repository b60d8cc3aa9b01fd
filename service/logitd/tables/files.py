"""Opening a file, on disk or in any store that fsspec reaches, and taking off its compression."""

import gzip
import io
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from logitd.errors import Invalid, NotInstalled, TooLarge, Unavailable, Unreadable
from logitd.phrases import listing

CHUNK = 2**20
_UNPACKED_CHUNK = 2**17  # many threads of a serving worker may unpack at once
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_IN_A_WORKBOOK = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".gz"}
_TABLE_SUFFIXES |= {".xlsx", ".xls", ".xlsb", ".ods"}


def open_file(location: str) -> IO[bytes]:
    return open_remote(location) if is_remote(location) else open(location, "rb")


def first_bytes(location: str) -> bytes:
    with open_file(location) as file:
        return file.read(4096)


def chunks(file: IO[bytes] | io.BufferedIOBase, size: int = CHUNK) -> Iterator[bytes]:
    return iter(lambda: file.read(size), b"")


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


def unpack(location: str, scratch: Path | None, limit: int | None) -> str:
    """The location of the table in a gzip or zip file. Any other file is its own table."""
    with open_file(location) as file:
        start = file.read(4)
        file.seek(0)
        if start.startswith(_GZIP):
            return write_scratch(gunzip(file), scratch, limit)
        if start == _ZIP and zipfile.is_zipfile(file):
            with _unpacking(), zipfile.ZipFile(file) as archive:
                if not _IN_A_WORKBOOK & set(archive.namelist()):
                    with _only_table(archive) as table:
                        return write_scratch(chunks(table), scratch, limit)
    return location


def _only_table(archive: zipfile.ZipFile) -> IO[bytes]:
    """Beside the table there may be a README, and the hidden files that macOS adds."""
    files = [entry.filename for entry in archive.infolist() if not entry.is_dir()]
    names = [name for name in files if not PurePosixPath(name).name.startswith(".")]
    tables = [n for n in names if PurePosixPath(n).suffix.lower() in _TABLE_SUFFIXES] or names
    if len(tables) != 1:
        detail = f"The zip archive must hold one table, and it has {listing(names) or 'no file'}."
        raise Unreadable("unreadable_table", f"{detail} Unpack it, and send the table.")
    try:
        return archive.open(tables[0])
    except RuntimeError:
        detail = "The zip archive has a password, or a compression that is not known here."
        raise Unreadable("invalid_compression", f"{detail} Send the table itself.") from None


def gunzip(file: IO[bytes]) -> Iterator[bytes]:
    with _unpacking():
        yield from chunks(gzip.GzipFile(fileobj=file, mode="rb"), _UNPACKED_CHUNK)


def inflate(file: IO[bytes]) -> Iterator[bytes]:
    """What HTTP calls deflate: a zlib stream."""
    stream = zlib.decompressobj()
    with _unpacking():
        while not stream.eof:
            packed = stream.unconsumed_tail or file.read(_UNPACKED_CHUNK)
            piece = stream.decompress(packed, _UNPACKED_CHUNK)
            if not (packed or piece):
                raise EOFError("it ends early")
            yield piece


@contextmanager
def _unpacking() -> Iterator[None]:
    try:
        yield
    except (
        EOFError,
        gzip.BadGzipFile,
        zipfile.BadZipFile,
        zlib.error,
        UnicodeDecodeError,
    ) as error:
        detail = f"The compressed body is cut off or damaged ({error}). Send it again."
        raise Unreadable("invalid_compression", detail) from None


def is_remote(location: str) -> bool:
    return "://" in location


def file_system(url: str) -> tuple[Any, str]:
    """The fsspec store and the path in it. It remembers no listing, since files come and go."""
    import fsspec

    try:
        system, path = fsspec.url_to_fs(url, use_listings_cache=False)
    except (ImportError, ValueError) as error:  # the latter for a protocol that none provides
        detail = f"The data root's store needs a package that this server lacks: {error}."
        raise NotInstalled("missing_extra", detail) from None
    return system, path


@contextmanager
def reaching_store() -> Iterator[None]:
    """Each store's package has exceptions of its own, whose texts may hold its address."""
    try:
        yield
    except (FileNotFoundError, PermissionError, MemoryError):
        raise
    except Exception as error:
        raise Unavailable(
            "store_unavailable",
            f"The data root's store failed ({type(error).__name__}), so nothing was stored. Try "
            "again, or have the operator check LOGITD_DATA_ROOT and its credentials.",
        ) from None


def open_remote(url: str) -> IO[bytes]:
    system, path = file_system(url)
    with reaching_store():
        file = system.open(path, "rb", cache_type="none")  # or it reads tens of megabytes ahead
        return io.BufferedReader(_RemoteFile(file), 2**16)


class _RemoteFile(io.RawIOBase):
    def __init__(self, file: Any) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return int(self._file.seek(offset, whence))

    def readinto(self, buffer: Any) -> int:
        with reaching_store():
            return int(self._file.readinto(buffer))

    def close(self) -> None:
        self._file.close()
        super().close()
