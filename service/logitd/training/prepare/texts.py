"""The vocabulary of a column of free text, and its cells as a sparse matrix of words."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import chain

import numpy as np
from scipy import sparse

from logitd.errors import Invalid
from logitd.model.inputs import TextInput
from logitd.model.inputs.text import LONGEST_TEXT
from logitd.model.words import split_words
from logitd.training.prepare.survey import Parsed

MOST_WORDS = 100_000
_FEWEST_TEXTS = 3  # a rarer word teaches little, and may be somebody's name
_MOST_COUNTED = 2_000_000


@dataclass
class WordCounts:
    """Of distinct texts, so that copies of one message do not make its words common."""

    texts: int
    having: Counter[str]
    """How many of them have each word."""

    def __add__(self, other: "WordCounts") -> "WordCounts":
        having = self.having.copy()
        having.update(other.having)
        if len(having) > _MOST_COUNTED:
            having = Counter(dict(having.most_common(_MOST_COUNTED // 2)))
        return WordCounts(self.texts + other.texts, having)


def count_words(name: str, parsed: Parsed) -> WordCounts:
    texts = parsed.columns[name].texts.to_list()
    if len(longest := max(texts, key=len, default="")) > LONGEST_TEXT:
        detail = TextInput(name=name, words=[], idf=[]).read_present(longest, "reject").error or ""
        raise Invalid("text_too_long", detail, [{"column": name, "message": detail}])
    return WordCounts(len(texts), Counter(chain.from_iterable(map(set, map(split_words, texts)))))


def text_input(name: str, counts: WordCounts, most_words: int) -> TextInput:
    common = sorted((-n, word) for word, n in counts.having.items() if n >= _FEWEST_TEXTS)
    kept = {word: -negated for negated, word in common[:most_words]}
    # Without its own text, a word that only just got in would be unseen too.
    known = sum(count for count in kept.values() if count > _FEWEST_TEXTS)
    return TextInput(
        name=name,
        words=list(kept),
        idf=[round(1 + math.log((1 + counts.texts) / (1 + n)), 4) for n in kept.values()],
        unseen_rate=1 - known / max(counts.having.total(), 1),
    )


def to_matrix(feature: TextInput, parsed: Parsed) -> sparse.csr_array:
    """(rows, words + 1). The last column is empty, like the last cell of the words' effect."""
    cells = parsed.columns[feature.name]
    bags = [feature.bag(split_words(text)) for text in cells.texts.to_list()]
    starts = np.cumsum([0, *(len(bag.codes) for bag in bags)], dtype=np.int32)
    codes = np.fromiter(chain.from_iterable(bag.codes for bag in bags), np.int32, starts[-1])
    amounts = np.fromiter(chain.from_iterable(bag.amounts for bag in bags), np.float64, starts[-1])
    distinct = sparse.csr_array((amounts, codes, starts), (len(bags), len(feature.words) + 1))
    return distinct[cells.codes.astype(np.intp)]
