"""Which cells an export can score, without the service's loose matching.

An export looks a text up exactly. Where the service scores an unseen level, an export may do so
only if the text is surely not another spelling of a level or of a missing value.
"""

import sys
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from logitd.model.model import OTHER
from logitd.model.spelling import fold, level_key, read_number
from logitd.options import OnUnknown
from logitd.scoring.readers import LARGEST_SHARE, CategoryReader, NumberReader, Reader

DIGITS = "0123456789"
_TRUTHS = ("true", "false", "1", "0")
_TRUTH_WORDS = ("yes", "no", "y", "n", "t", "f")
_NUMBER_MARKS = "+-.,'’()%$e"
_CURRENCY_LETTERS = "abcdfghijklmnopqrstuvwxyz"
_BLOCK, _IDEOGRAPHS = 128, 0x3100
_USUAL_BLOCKS = {code // _BLOCK for code in map(ord, "éł—")}  # Latin letters, and punctuation


class Unseen(NamedTuple):
    """A text is surely unseen if, in lower case and without spaces, it passes three tests."""

    log_odds: float
    alphabet: str
    """It has only these characters, which the service folds no further than to lower case."""
    lookalikes: list[str]
    """It is none of these, once leading zeros are gone."""
    number_marks: str
    """It is not a mix of digits and these, which could spell a known number."""


def log_odds_of(reader: Reader, cell: object, on_unknown: OnUnknown) -> float | None:
    """None for a cell that the service refuses."""
    reading = reader.read(cell, on_unknown)
    return None if reading.error else reading.log_odds


def scorable_range(reader: NumberReader) -> tuple[float, float]:
    """Beyond this the service finds a value too large to score. Both ends are finite."""
    reach = min(LARGEST_SHARE / (abs(reader.weight) or 1e-300), sys.float_info.max)
    return reader.mean - reach, reader.mean + reach


def exact_texts(
    reader: CategoryReader, na_values: list[str], on_unknown: OnUnknown
) -> dict[str, float]:
    """The levels, the missing values, and how a float or a boolean column prints a level."""
    levels = reader.feature.levels
    typed = [*(f"{level}.0" for level in levels if level.lstrip("-").isdecimal()), *_TRUTHS]
    typed = [text for text in typed if _is_level(reader, text)]
    shares = {t: log_odds_of(reader, t, on_unknown) for t in [*levels, *typed, "", *na_values]}
    return {text: share for text, share in shares.items() if share is not None}


def unseen(reader: CategoryReader, on_unknown: OnUnknown) -> Unseen | None:
    """None if the service refuses an unseen level."""
    feature, missing = reader.feature, reader.missing
    if not feature.pooled and on_unknown == "reject":
        return None
    words = [word for word in (*_TRUTHS, *_TRUTH_WORDS) if _is_level(reader, word)]
    keys = {*map(level_key, feature.levels), *map(fold, missing.texts), *words}
    numbers = {n for key in keys if (n := read_number(key)) is not None} | missing.numbers
    keys |= {str(int(number)) for number in numbers if number.is_integer()}
    # A database lowers the dotted capital I to a plain i, where case folding keeps the dot.
    keys |= {key.replace("i\N{COMBINING DOT ABOVE}", "i") for key in keys}
    marks = _NUMBER_MARKS + (_CURRENCY_LETTERS if missing.numbers else "")
    return Unseen(
        log_odds=reader.log_odds[OTHER] if feature.pooled else 0.0,
        alphabet="".join(_alphabet(keys)),
        lookalikes=sorted({key.replace(" ", "").lstrip("0") for key in keys}),
        number_marks=marks if numbers else "",
    )


def _is_level(reader: CategoryReader, text: str) -> bool:
    return reader.read(text, "reject").value not in (None, OTHER)


def _alphabet(keys: Iterable[str]) -> Iterator[str]:
    """ASCII, and the letters of Latin and of the levels' own scripts that hide no other letter."""
    yield from (chr(code) for code in range(33, 127) if not chr(code).isupper())
    text = "\n".join(keys)
    own = {ord(letter) for letter in text if not letter.isascii()}
    blocks = _USUAL_BLOCKS | {code // _BLOCK for code in own if code < _IDEOGRAPHS}
    codes = own.union(*(range(block * _BLOCK, (block + 1) * _BLOCK) for block in blocks))
    for letter in map(chr, sorted(codes)):
        settled = fold(letter) == letter.lower() == letter
        if _stands_alone(letter) and (settled or fold(letter) not in text):
            yield letter


def _stands_alone(letter: str) -> bool:
    """Hangul jamo join into syllables, and a Turkish locale lowers I to the dotless i."""
    return (
        unicodedata.category(letter)[0] in "LP"
        and unicodedata.is_normalized("NFKC", letter)
        and not "\u1100" <= letter <= "\u11ff"
        and letter != "\N{LATIN SMALL LETTER DOTLESS I}"
    )
