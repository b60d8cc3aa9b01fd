"""The first look at a table: each part parsed, and a summary of what each column holds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
import polars as pl

from logitd.model.expression import Floats
from logitd.model.spelling import Missing
from logitd.tables.cells import Cells, find_missing, read_cells, read_texts
from logitd.tables.table import Part, with_decimal_commas

FEW_VALUES = 12
MOST_TEXTS = 200_000
_LEADING_ZERO = r"^\s*0[0-9]+\s*$"


@dataclass(frozen=True)
class Parsed:
    index: int
    rows: int
    columns: dict[str, Cells]
    padded: frozenset[str]
    """The columns in which a number has a leading zero."""

    @property
    def nbytes(self) -> int:
        return sum(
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
        frame = part.read(self.names, self.as_text | with_decimal_commas(self.marks))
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
    total: float = 0
    squares: float = 0
    """The sum and the sum of squares, which tell 1, 2, ..., n in any order."""
    few_numbers: frozenset[float] = frozenset()
    """The distinct numbers, until there are more than a few."""
    padded: bool = False
    words: int = 0
    """The cells that are neither numbers nor missing."""
    texts: Counter[str] = field(default_factory=Counter)
    """How often each of those occurs, until there are too many."""
    first_word: tuple[int, str] | None = None
    """The first of them, and its row."""

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        later = other.first_word and (self.rows + other.first_word[0], other.first_word[1])
        few = self.few_numbers
        return ColumnSurvey(
            self.rows + other.rows,
            self.numbers + other.numbers,
            self.whole and other.whole,
            min(self.low, other.low),
            max(self.high, other.high),
            self.total + other.total,
            self.squares + other.squares,
            few if len(few) > FEW_VALUES else few | other.few_numbers,
            self.padded or other.padded,
            self.words + other.words,
            self.texts if len(self.texts) > MOST_TEXTS else _joined(self.texts, other.texts),
            self.first_word or later,
        )


def _joined(left: Counter[str], right: Counter[str]) -> Counter[str]:
    joined = left.copy()
    joined.update(right)
    return joined


class Survey(dict[str, ColumnSurvey]):
    def __add__(self, other: "Survey") -> "Survey":
        return Survey({name: column + other[name] for name, column in self.items()})


def survey(missing: Missing, parsed: Parsed) -> Survey:
    return Survey(
        (name, _survey_column(cells, parsed.rows, name in parsed.padded, missing))
        for name, cells in parsed.columns.items()
    )


def _survey_column(cells: Cells, rows: int, padded: bool, missing: Missing) -> ColumnSurvey:
    texts, first_word = Counter[str](), None
    if len(cells.codes):
        values = cells.texts.to_list()
        counts = np.bincount(cells.codes, minlength=len(values))
        worded = ~find_missing(cells.texts, missing) & (counts > 0)
        texts.update(dict(compress(zip(values, counts.tolist(), strict=True), worded.tolist())))
        if texts:
            place = int(worded[cells.codes].argmax())
            row = place if cells.numbers is None else np.flatnonzero(np.isnan(cells.numbers))[place]
            first_word = (int(row), values[cells.codes[place]])
    numbers = cells.numbers
    if numbers is None or not rows:
        return ColumnSurvey(rows, words=texts.total(), texts=texts, first_word=first_word)
    if len(cells.codes):
        numbers = numbers[~np.isnan(numbers)]
    with np.errstate(over="ignore", invalid="ignore"):
        return ColumnSurvey(
            rows,
            len(numbers),
            are_whole(numbers[:50]) and are_whole(numbers),
            float(numbers.min()),
            float(numbers.max()),
            float(numbers.sum()),
            float(numbers @ numbers),
            _few(numbers),
            padded,
            texts.total(),
            texts,
            first_word,
        )


def are_whole(numbers: Floats) -> bool:
    return bool((numbers == np.rint(numbers)).all())


def _few(numbers: Floats) -> frozenset[float]:
    first = frozenset(numbers[: 4 * FEW_VALUES].tolist())
    if len(first) > FEW_VALUES:
        return first
    return frozenset(np.unique(numbers)[: FEW_VALUES + 1].tolist())
