"""Free text. Its value is a bag of the words that the model knows, weighted by TF-IDF."""

from array import array
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import model_validator

from logitd.arrays import Codes, Floats
from logitd.model.inputs.base import Input, Reading
from logitd.model.spelling import Missing, spell
from logitd.model.words import STAND_INS, split_words
from logitd.options import OnUnknown, Share

LONGEST_TEXT = 100_000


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
