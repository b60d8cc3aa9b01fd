"""The vocabulary of a column of free text, and its cells as a sparse matrix of words."""

import math
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import count

import numpy as np
from scipy import sparse

from logitd.arrays import Codes
from logitd.errors import Invalid
from logitd.model.inputs import TextInput
from logitd.model.inputs.text import LONGEST_TEXT
from logitd.model.words import split_words
from logitd.tables.cells import Cells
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


@dataclass(frozen=True)
class Worded:
    """One part's cells of a text column, split into words."""

    words: list[str]
    counts: sparse.csr_array
    """(distinct texts, words)"""
    codes: Codes
    """Each row's text."""

    @property
    def nbytes(self) -> int:
        return int(2 * self.counts.data.nbytes + self.codes.nbytes) + 60 * len(self.words)

    @staticmethod
    def of(name: str, cells: Cells) -> "Worded":
        texts = cells.texts.to_list()
        if len(longest := max(texts, key=len, default="")) > LONGEST_TEXT:
            detail = TextInput(name=name, words=[], idf=[]).read_present(longest, "reject").error
            raise Invalid.about(name, "text_too_long", str(detail))
        indexes = defaultdict[str, int](count().__next__)
        columns, starts = array("i"), array("i", [0])
        for text in texts:
            columns.extend(map(indexes.__getitem__, split_words(text)))
            starts.append(len(columns))
        entries = np.ones(len(columns), np.int32), np.array(columns), np.array(starts)
        counts = sparse.csr_array(entries, (len(texts), len(indexes)))
        counts.sum_duplicates()
        return Worded(list(indexes), counts, cells.codes)

    def to_matrix(self, feature: TextInput) -> sparse.csr_array:
        """(rows, words + 1). The last column is empty, like the last cell of the words' effect."""
        codes = np.array([feature.codes.get(word, -1) for word in self.words], np.int32)
        known = np.flatnonzero(codes >= 0)
        counts = sparse.csr_array(self.counts[:, known])
        codes, texts = codes[known][counts.indices], counts.tocoo().row
        entries = feature.tf_idf(codes, counts.data, texts), codes, counts.indptr
        distinct = sparse.csr_array(entries, (counts.shape[0], len(feature.words) + 1))
        return sparse.csr_array(distinct[self.codes.astype(np.intp)])


def count_words(name: str, parsed: Parsed) -> WordCounts:
    worded: Worded = parsed.converted[name]
    having = np.bincount(worded.counts.indices, minlength=len(worded.words)).tolist()
    return WordCounts(worded.counts.shape[0], Counter(dict(zip(worded.words, having, strict=True))))


def text_input(name: str, counts: WordCounts, most_words: int) -> TextInput:
    common = sorted((-n, word) for word, n in counts.having.items() if n >= _FEWEST_TEXTS)
    kept = {word: -negated for negated, word in common[:most_words]}
    # Without its own text, a word that only just got in would be unseen too.
    known = sum(n for n in kept.values() if n > _FEWEST_TEXTS)
    return TextInput(
        name=name,
        words=list(kept),
        idf=[round(1 + math.log((1 + counts.texts) / (1 + n)), 4) for n in kept.values()],
        unseen_rate=1 - known / max(counts.having.total(), 1),
    )
