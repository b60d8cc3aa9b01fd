"""What a word is, for training and for scoring alike."""

import re
import unicodedata
from functools import cache

# Chinese and Japanese, Thai, Lao, Myanmar and Khmer are written without spaces.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ADDRESS = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+@[\w-]+(?:\.[\w-]+)*")
_LONG_NUMBER = re.compile(r"\d(?:[ ()./-]{0,2}\d){4,}")
_ASCII_WORD = re.compile(r"[a-z0-9_]+|[!?$]")
_LONGEST_WORD = 40
STAND_INS = {"_address_": "(mail address)", "_number_": "(long number)"}
"""The words that replace others, and how a person is shown them."""


def split_words(text: str) -> list[str]:
    """The text's words in lower case, with `!`, `?`, currency signs and emoji as words too.

    Mail addresses and numbers of five or more digits are replaced by one word for each kind, so
    that no vocabulary holds them. In a script without spaces, a word is a character, or two that
    stand side by side.
    """
    plain = text.isascii()
    text = text.lower() if plain else unicodedata.normalize("NFKC", text).casefold()
    if "@" in text:
        text = _ADDRESS.sub(" _address_ ", text)
    text = _LONG_NUMBER.sub(" _number_ ", text)
    words = _ASCII_WORD.findall(text) if plain else _unicode_words(text)
    if max(map(len, words), default=0) > _LONGEST_WORD:
        return [word for word in words if len(word) <= _LONGEST_WORD]
    return words


def _unicode_words(text: str) -> list[str]:
    words: list[str] = _unicode_word().findall(_UNSPACED_RUN.sub(" ", text))
    for run in _UNSPACED_RUN.findall(text):
        words += [*run, *map(str.__add__, run, run[1:])]
    return words


@cache
def _unicode_word() -> re.Pattern[str]:
    """`re` counts no combining mark as a letter, which would cut Hindi words at every vowel."""
    kinds = [(letter, unicodedata.category(letter)) for letter in map(chr, range(0x10000))]
    marks = "".join(letter for letter, kind in kinds if kind[0] == "M")
    signs = "".join(letter for letter, kind in kinds if kind in ("Sc", "So"))
    return re.compile(rf"\w[\w{marks}]*|[!?{signs}\U0001f300-\U0001faff]")
