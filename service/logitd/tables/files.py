"""Files, on disk or in any store that fsspec reaches: opening, unpacking and decoding them."""

import codecs
import gzip
import io
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import IO, Any, NamedTuple

from logitd.errors import Invalid, NotInstalled, TooLarge, Unavailable, Unreadable
from logitd.model.version import Note
from logitd.phrases import listing, quote

CHUNK = 2**20
_UNPACKED_CHUNK = 2**17  # many threads of a serving worker may unpack at once
_GZIP, _ZIP = b"\x1f\x8b", b"PK\x03\x04"
_IN_A_WORKBOOK = {"[Content_Types].xml", "xl/workbook.xml", "META-INF/manifest.xml"}
_TABLE_SUFFIXES = {".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".gz"}
_TABLE_SUFFIXES |= {".xlsx", ".xls", ".xlsb", ".ods"}
_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,20}")


def open_file(location: str) -> IO[bytes]:
    return _open_remote(location) if is_remote(location) else open(location, "rb")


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


# Compression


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


# Encodings


class Encoding(NamedTuple):
    """What is known of a file's encoding."""

    given: str | None = None
    """By the request."""
    usual: str | None = None
    """The last that the model was given in training. This file may be UTF-8 all the same."""


def as_utf8(location: str, scratch: Path | None, known: Encoding) -> tuple[str, list[Note]]:
    """The location of the same text in UTF-8, and a note if its encoding had to be assumed."""
    with open_file(location) as file:
        encoding, word = (known.given, None) if known.given else _assume(file, known.usual)
        file.seek(0)
        try:
            reader = io.TextIOWrapper(file, encoding, newline="")
        except (LookupError, ValueError):
            detail = f"Option encoding is {quote(encoding)}, which is not known here."
            raise Invalid("invalid_option", f"{detail} Give one such as cp1251.") from None
        with reader:
            if codecs.lookup(encoding).name in ("utf-8", "utf-8-sig"):
                return location, []
            pieces = iter(lambda: reader.read(CHUNK).encode(), b"")
            try:
                return write_scratch(pieces, scratch), [_note(encoding, word)] if word else []
            except UnicodeError:
                raise not_text(f"Some bytes are not {encoding}. ") from None


def _assume(file: IO[bytes], usual: str | None) -> tuple[str, bytes | None]:
    """The encoding, and if that is a code page, a word that shows whether it is the right one.

    Code pages cannot be told apart, so any is taken for the usual one, or else for Windows-1252.
    """
    from charset_normalizer import from_bytes  # which a serving worker has no use for

    # The first chunk that is not ASCII tells the encoding. It is read on to a line's end, and
    # to an even length for UTF-16, so that it does not stop inside a character.
    sample = next((chunk for chunk in chunks(file) if not chunk.isascii()), b"")
    rest = file.readline(CHUNK)
    sample += rest[:-1] if len(rest) % 2 and rest.endswith(b"\n") else rest
    text = from_bytes(
        sample,
        cp_isolation=["utf_8", "utf_16", code_page := _code_page(usual)],
        # The first that decodes is right. Judged as prose, prices in UTF-8 lose to cp1252.
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if text and text.encoding.startswith("utf"):
        return text.encoding, None
    as_utf_8 = sample.decode(errors="replace")
    has_stray_bytes = 10 * as_utf_8.count("\ufffd") < len(sample) - len(as_utf_8)
    if text is None or has_stray_bytes:
        raise not_text()
    word = _FOREIGN_WORD.search(sample)
    return code_page, word and word[0]


def _code_page(usual: str | None) -> str:
    """A Parquet file or a workbook may have been given any name, as it has no use for one."""
    with suppress(LookupError, ValueError):
        if usual and not codecs.lookup(usual).name.startswith(("utf", "ascii")):
            return usual
    return "Windows-1252"


def _note(encoding: str, word: bytes) -> Note:
    message = (
        f"The file is not UTF-8, so it was read as {encoding}, in which it has "
        f"{quote(word.decode(encoding, 'ignore'))}. If that looks wrong, set encoding= to the "
        "file's own, such as cp1251 for Cyrillic or cp1250 for Central European."
    )
    return Note(code="encoding_assumed", message=message)


def not_text(sign: str = "") -> Unreadable:
    return Unreadable(
        "unreadable_table",
        f"{sign}The body is neither Parquet, a workbook, nor text in one encoding. Save it as "
        "UTF-8 CSV, or name its encoding, as in encoding=cp1251 or encoding=shift_jis.",
    )


# Object stores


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


def _open_remote(url: str) -> IO[bytes]:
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
