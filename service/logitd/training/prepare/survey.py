"""The first look at a table: each part parsed, and what each column holds and is named like."""

import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property, lru_cache
from itertools import compress, islice
from typing import Any

import numpy as np
import polars as pl

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.model.inputs.text import split_words
from logitd.model.spelling import EITHER_WAY, Missing
from logitd.phrases import quote
from logitd.tables import dates
from logitd.tables.cells import Cells, either_way, find_missing, read_cells, read_texts
from logitd.tables.table import Part
from logitd.training.rows import ByColumn, uniform

FEW_VALUES = 12
MOST_TEXTS = 500_000
_SAMPLED_VALUES = 1000
_TEXTS_TO_JUDGE = 200
_LEADING_ZERO = r"^\s*0[0-9]+\s*$"
_LARGEST_NUMBER = 1e100  # its square, summed over any table, stays finite
_SMALLEST_RANGE = 1e-190  # a coefficient for it stays within what a version can hold
_CODE = re.compile(r"\s*(?=\S*\d)\S+\s*")
_BOUND = re.compile(r"\s*([<>≤≥]=?\s*\d+|\d+\s*(\+|or more))\s*")
# A spreadsheet's days, digits such as 20240131, and Unix time in seconds and in milliseconds.
_DATE_RANGES = [(10_000, 70_000), (19000101, 21001231), (6e8, 3e9), (6e11, 3e12)]
_SUBJECTS = (
    "customer|cust|client|user|account|member|patient|passenger|employee|student|person|subject"
    "|participant|respondent|visitor|household|borrower|applicant"
)
_THINGS = (
    "order|invoice|record|row|case|transaction|loan|session|serial|product|item|phone|policy"
    "|contract|application"
)
_NUMBER = "(?:id|no|nr|num|number|key)"


class Named(Enum):
    """What a column may be named like. Patterns are of lower-case words: "passenger id"."""

    BARE_SUBJECT = f"{_SUBJECTS}|pid|uid|hhid|mrn"
    """Such as `patient` or `student`, which may as well be a yes or no, or a topic."""
    SUBJECT = f"{BARE_SUBJECT}|(.* )?({_SUBJECTS}) ?{_NUMBER}( [0-9]+)?|id|(.* )?e ?mail"
    """It identifies the kind of thing that a model is later asked about, new ones too."""
    IDENTIFIER = (
        f"{SUBJECT}|(.* )?(id|uuid|guid|({_THINGS}) ?{_NUMBER})( [0-9]+)?|id .*|index|idx|nr"
        r"|(s|sl|sr)? ?no|row ?names?|unnamed [0-9]+|index level [0-9]+|\(column 1\)"
    )
    PERHAPS_IDENTIFIER = f"(.* )?({_NUMBER}|code|ref|reference)"
    """Such as `lead_number`, which is one if its values are distinct, and else may be a count."""
    ROW_INDEX = r"\(?column 1\)?|index|unnamed 0( [0-9]+)?|(index )?level 0"
    """What pandas calls its index in a file."""
    PERSON = "(.* )?(name|surname)"
    POSTAL = "(.* )?(zip|zip ?code|postal|postal ?code|post ?code|plz|cep)( 5)?"
    DATE = r"(?!.*\bto date)(.* )?(date|datetime|timestamp|time stamp|at|ts)|date .*"
    PERHAPS_DATE = f"{DATE}|(.* )?(time|day|week|month|period|when|dt|created|recorded)"
    """Such as `time` or `month`, which may as well hold a duration."""
    BIRTH = r".*\b(birth|born\b|dob\b).*"

    def fits(self, name: str) -> bool:
        return bool(re.fullmatch(self.value, _as_words(name)))


@lru_cache(10_000)
def _as_words(name: str) -> str:
    if name == "(column 1)":  # a first column that has no name
        return name
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z0-9])", " ", re.sub("[#№]$", " no", name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()


@dataclass(frozen=True)
class Parsed:
    """One part of the table."""

    index: int
    rows: int
    columns: dict[str, Cells]
    padded: set[str]
    """The columns in which a number has a leading zero."""
    words: dict[str, Any] = field(default_factory=dict)
    """The columns of free text, once they are split into words."""

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in [*self.columns.values(), *self.words.values()])


def parse(
    names: Sequence[str],
    as_text: Collection[str],
    marks: dict[str, str],
    missing: Missing,
    numbered: tuple[int, Part],
) -> Parsed:
    index, part = numbered
    frame, columns, padded = part.read(names, as_text), {}, set()
    for name, series in zip(names, frame, strict=True):
        cells = (
            read_texts(series) if name in as_text else read_cells(series, marks.get(name), missing)
        )
        columns[name] = cells
        is_spelled = series.dtype in (pl.String, pl.Categorical) and cells.numbers is not None
        if is_spelled and series.cast(pl.String).alias("").str.contains(_LEADING_ZERO).any():
            padded.add(name)
    return Parsed(index, frame.height, columns, padded)


@dataclass(frozen=True)
class ColumnSurvey:
    name: str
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

    def __add__(self, other: "ColumnSurvey") -> "ColumnSurvey":
        later = other.first_word and (self.rows + other.first_word[0], other.first_word[1])
        few, numbers = self.few_numbers, self.numbers + other.numbers
        repeated, distinct = self.repeated + other.repeated, max(self.distinct, other.distinct)
        sampled = Counter(dict(sorted((self.sampled + other.sampled).items())[:_SAMPLED_VALUES]))
        if sampled and self.numbers and other.numbers:
            distinct = round(numbers * len(sampled) / sampled.total())
            repeated = numbers - distinct
        return ColumnSurvey(
            self.name,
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

    @property
    def filled(self) -> int:
        return self.numbers + self.words

    @property
    def values(self) -> int:
        """How many numbers and texts are distinct."""
        return self.distinct + len(self.texts)

    @cached_property
    def holds_numbers(self) -> bool:
        """Perhaps with slips: other cells that are a tenth at most, one cell, or a few codes."""
        if self.padded and self.whole:  # codes, such as 02134
            return False
        if not self.words:
            return self.numbers > 0
        texts = list(islice(self.texts.items(), _TEXTS_TO_JUDGE))
        doubtful = sum(count for text, count in texts if re.match(EITHER_WAY, text))
        are_levels = not doubtful and all(n >= 3 or _BOUND.fullmatch(text) for text, n in texts)
        if are_levels and len(self.few_numbers) <= FEW_VALUES:  # such as 0, 1, 2 and 3+
            return False
        numbers = self.numbers + self.words * doubtful / sum(count for _, count in texts)
        return (
            numbers >= 0.9 * self.filled
            or (self.words == 1 and numbers >= 3)
            or (len(self.texts) <= 3 and len(self.few_numbers) > FEW_VALUES)
        )

    @cached_property
    def holds_dates(self) -> bool:
        """Or times of day."""
        if self.numbers > self.words:
            in_range = any(low <= self.low and self.high <= high for low, high in _DATE_RANGES)
            return in_range and Named.DATE.fits(self.name)
        return self._share(lambda text: dates.LIKE_A_DATE.fullmatch(text.strip())) >= 0.9

    @property
    def holds_times_of_day(self) -> bool:
        return self._share(lambda text: dates.TIME_OF_DAY.fullmatch(text.strip())) >= 0.9

    @property
    def holds_codes(self) -> bool:
        """Whether the cells are numbers, or single words with a digit such as P017."""
        return self.numbers > self.words or self._share(_CODE.fullmatch) >= 0.9

    @property
    def holds_lists(self) -> bool:
        return not self.numbers and self._share(lambda x: x[0] + x[-1] in ("{}", "[]")) == 1

    @property
    def holds_prose(self) -> bool:
        """Whether the cells have several words each, and are seldom the same."""
        is_varied = len(self.texts) > min(50, self.words / 2)
        return is_varied and self._share(lambda text: len(split_words(text[:200])) >= 3) >= 0.5

    def _share(self, test: Callable[[str], object]) -> float:
        """The share of the first distinct texts that pass a test."""
        texts = list(islice(self.texts, _TEXTS_TO_JUDGE))
        return len(list(filter(test, texts))) / max(len(texts), 1)

    def require_numbers(self) -> None:
        name = self.name
        if self.first_word:
            row, text = self.first_word
            if re.match(EITHER_WAY, text):
                raise either_way(name, text)
            more = f" and {self.words - 1:,} more such cells" if self.words > 1 else ""
            detail = (
                f"Column {quote(name)} holds numbers, but has {quote(text)} in row {row + 1:,}"
                f"{more}. Correct it, list it in na_values= if it means missing, or name the "
                "column in categorical= or exclude=. If a total or another table starts there, "
                "delete that."
            )
            raise Invalid.about(name, "not_a_number", detail, row)
        if self.numbers and max(-self.low, self.high) > _LARGEST_NUMBER:
            detail = f"Column {quote(name)} has a number beyond {_LARGEST_NUMBER:g}. Rescale it."
            raise Invalid.about(name, "not_a_number", detail)
        if 0 < self.high - self.low < _SMALLEST_RANGE:
            detail = f"Column {quote(name)} varies by less than {_SMALLEST_RANGE:g}. Rescale it."
            raise Invalid.about(name, "not_a_number", detail)


def _joined(left: Counter[str], right: Counter[str]) -> Counter[str]:
    joined = left.copy()
    joined.update(right)
    return joined


Survey = ByColumn[ColumnSurvey]


def survey(missing: Missing, parsed: Parsed) -> Survey:
    return ByColumn((name, _survey_column(name, parsed, missing)) for name in parsed.columns)


def _survey_column(name: str, parsed: Parsed, missing: Missing) -> ColumnSurvey:
    cells, column = parsed.columns[name], ColumnSurvey(name, parsed.rows)
    if len(cells.codes):
        column = _with_texts(column, cells, missing)
    if (numbers := cells.numbers) is None or not parsed.rows:
        return column
    if len(cells.codes):
        numbers = numbers[~np.isnan(numbers)]
    head = numbers[: 4 * FEW_VALUES]
    whole, distinct = _are_whole(head) and _are_whole(numbers), np.unique(head)
    is_named = whole and (Named.IDENTIFIER.fits(name) or Named.PERHAPS_IDENTIFIER.fits(name))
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
    is_word = ~blank & (counts > 0)
    texts = Counter(dict(compress(zip(values, counts.tolist(), strict=True), is_word.tolist())))
    first_word = None
    if texts:
        index = int(is_word[cells.codes].argmax())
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
