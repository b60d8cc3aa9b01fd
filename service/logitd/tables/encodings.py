"""Text in any encoding, as a file in UTF-8."""

import codecs
import io
import re
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from charset_normalizer import from_bytes

from logitd.errors import Invalid, Unreadable
from logitd.model.version import Note
from logitd.phrases import quote
from logitd.tables.files import CHUNK, chunks, open_file, write_scratch

_FOREIGN_WORD = re.compile(rb"[A-Za-z]{0,20}[\x80-\xff][A-Za-z\x80-\xff]{0,20}")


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
