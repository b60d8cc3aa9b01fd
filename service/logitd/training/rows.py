"""The rows that a fit uses, as arrays, and a profile of them from which the terms are made."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logitd.model.arrays import Codes
from logitd.model.expression import Floats
from logitd.tables.cells import Cells
from logitd.training.levels import OTHER_OUTCOME, UNLABELLED, Vocabulary
from logitd.training.survey import Parsed

Reason = tuple[str, str]
"""Why rows were dropped: a note's code, and the column."""


@dataclass(frozen=True)
class Rows:
    index: int
    numbers: list[Floats]
    """A column for each number, with NaN where it is missing."""
    codes: list[Codes]
    """A column for each category, with one past the last level where it is missing."""
    labels: NDArray[np.int8]
    weights: Floats | None
    dropped: Counter[Reason]


@dataclass(frozen=True)
class Selector:
    target: str
    labels: dict[str, int]
    weights: str | None
    numbers: list[str]
    categories: dict[str, Vocabulary]
    drop_missing: bool

    def __call__(self, parsed: Parsed) -> Rows:
        columns = parsed.columns
        labels = _recode(columns[self.target], self.labels, UNLABELLED).astype(np.int8)
        weights = _numbers(columns[self.weights]) if self.weights else None
        numbers = [_numbers(columns[name]) for name in self.numbers]
        codes = [_recode(columns[n], v.codes, len(v.levels)) for n, v in self.categories.items()]

        faults = {
            ("no_target", self.target): labels == UNLABELLED,
            ("other_outcome", self.target): labels == OTHER_OUTCOME,
        }
        if self.weights and weights is not None:
            faults["zero_weight", self.weights] = (weights == 0) & (labels >= 0)
        if self.drop_missing:
            gaps = [np.isnan(column) for column in numbers]
            gaps += [
                c == len(v.levels) for c, v in zip(codes, self.categories.values(), strict=True)
            ]
            for name, gap in zip([*self.numbers, *self.categories], gaps, strict=True):
                faults["missing_dropped", name] = gap & (labels >= 0)
        dropped = +Counter({reason: int(rows.sum()) for reason, rows in faults.items()})
        if not dropped:
            return Rows(parsed.index, numbers, codes, labels, weights, dropped)
        used = ~np.logical_or.reduce(list(faults.values()))
        return Rows(
            parsed.index,
            [column[used] for column in numbers],
            [column[used] for column in codes],
            labels[used],
            None if weights is None else weights[used],
            dropped,
        )


def _numbers(cells: Cells) -> Floats:
    return np.full(len(cells.codes), np.nan) if cells.numbers is None else cells.numbers


def _recode(cells: Cells, codes: dict[str, int], absent: int) -> Codes:
    table = [codes.get(text, absent) for text in cells.texts.to_list()]
    return np.array(table, np.min_scalar_type(-max(len(codes), 2) - 1))[cells.codes]


@dataclass(frozen=True)
class Moments:
    """One number's spread. Counts here and in `Profile` are weights, where rows have them."""

    count: float
    mean: float
    squares: float
    """The sum of squared distances from the mean."""
    low: float
    high: float
    missing: Floats
    """How many rows of each outcome have no value."""

    def __add__(self, other: "Moments") -> "Moments":
        count, gap = self.count + other.count, other.mean - self.mean
        share = other.count / count if count else 0.0
        return Moments(
            count,
            self.mean + gap * share,
            self.squares + other.squares + gap * gap * self.count * share,
            min(self.low, other.low),
            max(self.high, other.high),
            self.missing + other.missing,
        )


@dataclass(frozen=True)
class Profile:
    rows: NDArray[np.intp]
    """How many rows have each outcome, whatever their weight."""
    outcomes: Floats
    numbers: list[Moments]
    categories: list[Floats]
    """For each, (levels + 1, 2) counts by level and outcome. The last level is "missing"."""
    dropped: Counter[Reason]

    def __add__(self, other: "Profile") -> "Profile":
        return Profile(
            self.rows + other.rows,
            self.outcomes + other.outcomes,
            [a + b for a, b in zip(self.numbers, other.numbers, strict=True)],
            [a + b for a, b in zip(self.categories, other.categories, strict=True)],
            self.dropped + other.dropped,
        )


def profile(level_counts: list[int], rows: Rows) -> Profile:
    labels = rows.labels.astype(np.intp)

    def count(cells: Codes, size: int) -> Floats:
        return np.bincount(cells, rows.weights, size).astype(np.float64)

    return Profile(
        np.bincount(labels, minlength=2),
        count(labels, 2),
        [_moments(column, labels, rows.weights) for column in rows.numbers],
        [
            count(2 * codes.astype(np.intp) + labels, 2 * levels + 2).reshape(-1, 2)
            for codes, levels in zip(rows.codes, level_counts, strict=True)
        ],
        rows.dropped,
    )


def _moments(column: Floats, labels: Codes, weights: Floats | None) -> Moments:
    missing, low = np.zeros(2), column.min(initial=np.inf)
    if np.isnan(low):
        gaps = np.isnan(column)
        missing += np.bincount(labels[gaps], None if weights is None else weights[gaps], 2)
        column, weights = column[~gaps], None if weights is None else weights[~gaps]
        low = column.min(initial=np.inf)
    if not len(column):
        return Moments(0, 0, 0, np.inf, -np.inf, missing)
    count = len(column) if weights is None else weights.sum()
    mean = column.sum() / count if weights is None else column @ weights / count
    apart = column - mean
    squares = apart @ (apart if weights is None else apart * weights)
    return Moments(
        float(count), float(mean), float(squares), float(low), float(column.max()), missing
    )
