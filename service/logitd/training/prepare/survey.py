"""The first look at a table: each part parsed, and a summary of what each column holds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import compress, islice
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from logitd.arrays import Floats
from logitd.model.spelling import Missing
from logitd.tables.cells import Cells, find_missing, read_cells, read_texts
from logitd.tables.table import Part
from logitd.training.prepare import naming
from logitd.training.rows import uniform
from logitd.training.shards import ByColumn

FEW_VALUES = 12
MOST_TEXTS = 500_000
_SAMPLED_VALUES = 1000
_LEADING_ZERO = r"^\s*0[0-9]+\s*$"


@dataclass(frozen=True)
class Parsed:
    index: int
    rows: int
    columns: dict[str, Cells]
    padded: frozenset[str]
    """The columns in which a number has a leading zero."""
    converted: dict[str, Any] = field(default_factory=dict)
    """The columns that are slow to read, once read: dates as seconds, and texts as words."""

    @property
    def nbytes(self) -> int:
        converted = (
            column.data if isinstance(column, csr_array) else column
            for column in self.converted.values()
        )
        return sum(int(column.nbytes) for column in converted) + sum(
            (0 if cells.numbers is None else cells.numbers.nbytes)
            + int(cells.texts.estimated_size())
            + cells.codes.nbytes
            for cells in self.columns.values()
        )


@dataclass(frozen=True)
class Parser:
    names: Sequence[str]
    as_text: frozenset[str]
    marks: dict[str, str]
    missing: Missing

    def __call__(self, numbered: tuple[int, Part]) -> Parsed:
        index, part = numbered
        frame = part.read(self.names, self.as_text)
        columns, padded = {}, set()
        for name, series in zip(self.names, frame, strict=True):
            if name in self.as_text:
                columns[name] = read_texts(series)
                continue
            columns[name] = cells = read_cells(series, self.marks.get(name), self.missing)
            coded = series.dtype in (pl.String, pl.Categorical) and cells.numbers is not None
            if coded and series.cast(pl.String).alias("").str.contains(_LEADING_ZERO).any():
                padded.add(name)
        return Parsed(index, frame.height, columns, frozenset(padded))


@dataclass(frozen=True)
class ColumnSurvey:
    rows: int
    numbers: int = 0
    whole: bool = True
    low: float = math.inf
    high: float = -math.inf
    rising: bool = True
    """Whether each number is above the one before it."""
    falling: bool = True
    repeated: int = 0
    """How many numbers equal an earlier one, at least. Close for a likely identifier."""
    distinct: int = 0
    """How many numbers are distinct, at least. Close for the same."""
    sampled: Counter[float] = field(default_factory=Counter)
    """For a column named like an identifier: how often its values of the lowest hashes occur.

    Every part keeps the same values, so this shows one that recurs only in another part.
    """
    few_numbers: frozenset[float] = frozenset()
    """The distinct numbers, until there are more than a few."""
    padded: bool = False
    words: int = 0
    """The cells that are neither numbers nor missing."""
    texts: Counter[str] = field(default_factory=Counter)
    """How often each of those occurs, until there are too many."""
    first_word: tuple[int, str] | None = None
    """The first of them, and its row."""
    blanks: frozenset[str] = frozenset()
    """How its missing values are spelled."""

    def some_texts(self) -> list[tuple[str, int]]:
        return list(islice(self.texts.items(), 200))

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        later = other.first_word and (self.rows + other.first_word[0], other.first_word[1])
        few, numbers = self.few_numbers, self.numbers + other.numbers
        repeated, distinct = self.repeated + other.repeated, max(self.distinct, other.distinct)
        sampled = Counter(dict(sorted((self.sampled + other.sampled).items())[:_SAMPLED_VALUES]))
        if sampled and self.numbers and other.numbers:
            distinct = round(numbers * len(sampled) / sampled.total())
            repeated = numbers - distinct
        return ColumnSurvey(
            self.rows + other.rows,
            numbers,
            self.whole and other.whole,
            min(self.low, other.low),
            max(self.high, other.high),
            self.rising and other.rising and self.high < other.low,
            self.falling and other.falling and self.low > other.high,
            repeated,
            distinct,
            sampled,
            few if len(few) > FEW_VALUES else few | other.few_numbers,
            self.padded or other.padded,
            self.words + other.words,
            self.texts if len(self.texts) > MOST_TEXTS else _joined(self.texts, other.texts),
            self.first_word or later,
            self.blanks | other.blanks,
        )


def _joined(left: Counter[str], right: Counter[str]) -> Counter[str]:
    joined = left.copy()
    joined.update(right)
    return joined


Survey = ByColumn[ColumnSurvey]


def survey(missing: Missing, parsed: Parsed) -> Survey:
    return ByColumn((name, _survey_column(name, parsed, missing)) for name in parsed.columns)


def _survey_column(name: str, parsed: Parsed, missing: Missing) -> ColumnSurvey:
    cells, column = parsed.columns[name], ColumnSurvey(parsed.rows)
    if len(cells.codes):
        column = _with_texts(column, cells, missing)
    if (numbers := cells.numbers) is None or not parsed.rows:
        return column
    if len(cells.codes):
        numbers = numbers[~np.isnan(numbers)]
    head = numbers[: 4 * FEW_VALUES]
    whole, distinct = _are_whole(head) and _are_whole(numbers), np.unique(head)
    is_named = whole and (naming.is_identifier(name) or naming.may_be_identifier(name))
    may_identify = is_named or (whole and len(distinct) == len(head))
    if may_identify or column.words or len(distinct) <= FEW_VALUES:
        distinct = np.unique(numbers)
    return replace(
        column,
        numbers=len(numbers),
        whole=whole,
        low=float(numbers.min()),
        high=float(numbers.max()),
        rising=may_identify and bool((numbers[1:] > numbers[:-1]).all()),
        falling=may_identify and bool((numbers[1:] < numbers[:-1]).all()),
        repeated=len(numbers) - len(distinct),
        distinct=len(distinct),
        sampled=_sampled(numbers) if is_named else Counter(),
        few_numbers=frozenset(distinct[: FEW_VALUES + 1].tolist()),
        padded=name in parsed.padded,
    )


def _with_texts(column: ColumnSurvey, cells: Cells, missing: Missing) -> ColumnSurvey:
    values = cells.texts.to_list()
    counts = np.bincount(cells.codes, minlength=len(values))
    blank = find_missing(cells.texts, missing)
    worded = ~blank & (counts > 0)
    texts = Counter(dict(compress(zip(values, counts.tolist(), strict=True), worded.tolist())))
    first_word = None
    if texts:
        index = int(worded[cells.codes].argmax())
        row = index if cells.numbers is None else np.flatnonzero(np.isnan(cells.numbers))[index]
        first_word = (int(row), values[cells.codes[index]])
    blanks = frozenset(values[code].strip() for code in np.flatnonzero(blank).tolist())
    return replace(column, words=texts.total(), texts=texts, first_word=first_word, blanks=blanks)


def _sampled(numbers: Floats) -> Counter[float]:
    hashes, counts = np.unique(uniform((numbers + 0.0).view(np.uint64)), return_counts=True)
    lowest = slice(_SAMPLED_VALUES)
    return Counter(dict(zip(hashes[lowest].tolist(), counts[lowest].tolist(), strict=True)))


def _are_whole(numbers: Floats) -> bool:
    return bool((numbers == np.rint(numbers)).all())
