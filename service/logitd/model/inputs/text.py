"""Free text: what a word is, and a text's value, which is its known words weighted by TF-IDF."""

import re
import unicodedata
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from logitd.arrays import Codes, Floats
from logitd.model.inputs.base import Input, Reading
from logitd.model.spelling import Missing, spell
from logitd.options import OnUnknown, Share

# Chinese and Japanese, Thai, Lao, Myanmar and Khmer are written without spaces.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
_UNSPACED_RUN = re.compile(f"[{_UNSPACED}]+")
_ADDRESS = re.compile(r"(?<![\w.+%'-])[\w.+%'-]+@[\w-]+(?:\.[\w-]+)*")
_LONG_NUMBER = re.compile(r"\d(?:[ ()./-]{0,2}\d){4,}")
_ASCII_WORD = re.compile(r"[a-z0-9_]+|[!?$]")
_LONGEST_WORD = 40
STAND_INS = {"_address_": "(mail address)", "_number_": "(long number)"}
"""The words that replace others, and how a person is shown them."""
LONGEST_TEXT = 100_000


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


class Bag(NamedTuple):
    codes: Sequence[int] = ()
    """Each known word's place in the vocabulary."""
    amounts: Sequence[float] = ()
    """Its (1 + log(count)) * idf, scaled so that the squares add up to 1."""
    unseen: int = 0
    """How many of the text's distinct words are not in the vocabulary."""


class TextInput(Input):
    type: Literal["text"] = "text"
    """The kind of input."""
    nullable: bool = True
    """A null is an empty text."""
    words: list[str]
    """The vocabulary, the commonest first."""
    idf: list[float]
    """Each word's inverse document frequency."""
    unseen_rate: Share = 0
    """The share of a new text's distinct words that the vocabulary is expected to lack."""

    @model_validator(mode="after")
    def _has_an_idf_per_word(self) -> Self:
        if len(self.idf) != len(self.words) or min(self.idf, default=1) <= 0:
            raise ValueError("each word needs one positive idf")
        return self

    @property
    def missing_value(self) -> Bag:
        return Bag()

    @cached_property
    def codes(self) -> dict[str, int]:
        return {word: code for code, word in enumerate(self.words)}

    @cached_property
    def shown_words(self) -> list[str]:
        return [STAND_INS.get(word, word) for word in self.words]

    @cached_property
    def _idf(self) -> "array[float]":
        """Not numpy's array, whose `==` would break that of the model."""
        return array("d", self.idf)

    def is_missing(self, cell: object, missing: Missing) -> bool:
        return False

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        text = "" if cell is None else spell(cell)
        if len(text) > LONGEST_TEXT:
            return self.refuse(
                f"is {len(text):,} characters long, over the limit of {LONGEST_TEXT:,}. Shorten it."
            )
        return Reading(self.bag(split_words(text)))

    def bag(self, words: list[str]) -> Bag:
        counts, known = Counter(words), self.codes
        found = {known[word]: count for word, count in counts.items() if word in known}
        codes, times = np.array([list(found), list(found.values())], np.intp)
        amounts = self.tf_idf(codes, times, np.zeros(len(found), np.intp))
        return Bag(list(found), amounts.tolist(), len(counts) - len(found))

    def tf_idf(self, codes: Codes, counts: Codes, texts: Codes) -> Floats:
        """The amount of each word that occurs so many times in a text."""
        amounts: Floats = np.asarray(self._idf)[codes] * (1 + np.log(counts))
        amounts /= np.sqrt(np.bincount(texts, amounts * amounts))[texts]
        return amounts

    def column(self, values: Sequence[Bag]) -> NDArray[Any]:
        return np.fromiter(values, object, len(values))

    def show(self, value: Bag) -> str:
        return f"{len(value.codes):,} known words"

    def json_schema(self, lenient: bool) -> dict[str, Any]:
        return self._json_type("string", lenient) | {"maxLength": LONGEST_TEXT}

    def examples(self) -> list[float | str]:
        return [" ".join(word for word in self.words[:5] if word not in STAND_INS)]
