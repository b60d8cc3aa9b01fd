"""Scoring many rows, a column at a time.

Plain numbers are multiplied in numpy. Every other distinct cell goes once through the reader that
scores a single row, so that a row means the same alone and in a batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitd.errors import Fault, Invalid, quote
from logitd.model.names import find_columns
from logitd.model.spelling import fold
from logitd.options import OnUnknown
from logitd.scoring.readers import LARGEST_SHARE, NumberReader, Reader, Reading
from logitd.scoring.scorer import Scorer

Floats = NDArray[np.float64]
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


def sigmoids(log_odds: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(np.minimum(-log_odds, 700)))
    return probabilities


@dataclass(frozen=True)
class Column:
    """One input's cells: those that are plain numbers, and the rest as codes into `values`."""

    numbers: Floats | None
    """NaN where the cell is one of the rest. None where all are."""
    values: Sequence[object] = ()
    codes: Codes = field(default_factory=lambda: np.zeros(0, np.intp))
    """One code for each cell that is not in `numbers`, in order."""

    @staticmethod
    def of(cells: Sequence[Any], reader: Reader) -> "Column":
        """A column from JSON values."""
        kinds = set(map(type, cells))
        if isinstance(reader, NumberReader):
            plain = cells if kinds <= {float} else [_plain_number(cell) for cell in cells]
            numbers = np.fromiter(plain, np.float64, len(cells))
            others = np.flatnonzero(~np.isfinite(numbers))
            numbers[others] = np.nan
            return Column(numbers, *_distinct([cells[row] for row in others.tolist()], kinds))
        return Column(None, *_distinct(cells, kinds))


def _plain_number(cell: Any) -> float:
    return cell if type(cell) is float or (type(cell) is int and abs(cell) < 1e308) else np.nan


def _distinct(cells: Sequence[Any], kinds: set[type]) -> tuple[list[object], Codes]:
    keys = cells if kinds <= {str, type(None)} else list(map(repr, cells))  # true is not 1
    examples = dict(zip(keys, cells, strict=True))
    index = {key: code for code, key in enumerate(examples)}
    return list(examples.values()), np.fromiter(map(index.__getitem__, keys), np.intp, len(keys))


@dataclass(frozen=True)
class ScoredColumn:
    name: str
    log_odds: Floats
    numbers: Floats | None
    """The number that each cell was read as, or NaN."""
    readings: list[Reading]
    codes: Codes | None
    """Each row's place in `readings`. None where every cell is a usual number."""

    def having(self, remark: str) -> Mask | None:
        """Which rows have a `warning`, or an `error`. None if no row has."""
        marked = np.array([getattr(reading, remark) is not None for reading in self.readings])
        return marked[self.codes] if self.codes is not None and marked.any() else None

    def reading(self, row: int) -> Reading:
        reading = self.readings[0 if self.codes is None else self.codes[row]]
        if self.numbers is None or reading.state != "known":
            return reading
        return reading._replace(log_odds=float(self.log_odds[row]), value=float(self.numbers[row]))


def _score_column(reader: Reader, column: Column, on_unknown: OnUnknown) -> ScoredColumn:
    readings = [reader.read(value, on_unknown) for value in column.values]
    if column.numbers is None:
        log_odds = np.array([reading.log_odds for reading in readings])[column.codes]
        return ScoredColumn(reader.name, log_odds, None, readings, column.codes)

    assert isinstance(reader, NumberReader)
    numbers = column.numbers
    with np.errstate(over="ignore", invalid="ignore"):
        log_odds = reader.weight * (numbers - reader.mean)
    usual = not len(numbers) or (reader.low <= numbers.min() and numbers.max() <= reader.high)
    if usual and not reader.missing.numbers:
        return ScoredColumn(reader.name, log_odds, numbers, [Reading()], None)

    others = np.isnan(numbers)
    codes = ((numbers < reader.low) | (numbers > reader.high)).astype(np.intp)
    readings = [Reading(), Reading(warning="out_of_range"), *readings]
    codes[others] = column.codes + 2
    odd = ~others & ~(np.abs(log_odds) <= LARGEST_SHARE)
    odd |= np.isin(numbers, list(reader.missing.numbers))
    odd_values, odd_codes = np.unique(numbers[odd], return_inverse=True)
    codes[odd] = odd_codes + len(readings)
    readings += [reader.read(value, on_unknown) for value in odd_values.tolist()]

    read, numbers = codes >= 2, numbers.copy()
    log_odds[read] = np.array([reading.log_odds for reading in readings])[codes[read]]
    numbers[read] = np.array([reading.value for reading in readings], np.float64)[codes[read]]
    return ScoredColumn(reader.name, log_odds, numbers, readings, codes)


class Batch:
    """Scored rows. A row that failed keeps its place, with a probability that means nothing."""

    def __init__(
        self,
        scorer: Scorer,
        columns: Sequence[Column],
        on_unknown: OnUnknown,
        malformed: dict[int, Invalid] | None = None,
    ) -> None:
        """`columns` are in the order of the inputs. `malformed` rows fail whatever they hold."""
        self.scorer = scorer
        self.malformed = malformed or {}
        self.columns = [
            _score_column(reader, column, on_unknown)
            for reader, column in zip(scorer.readers, columns, strict=True)
        ]
        self.log_odds: Floats = np.full(len(self.columns[0].log_odds), scorer.version.baseline)
        for column in self.columns:
            self.log_odds += column.log_odds
        self.probabilities = sigmoids(self.log_odds)

    @staticmethod
    def of_rows(scorer: Scorer, rows: Sequence[Any], on_unknown: OnUnknown) -> "Batch":
        malformed: dict[int, Invalid] = {}
        try:
            cells = [list(map(itemgetter(name), rows)) for name in scorer.names]
        except (KeyError, TypeError):
            aligned = list(_align(scorer, rows, malformed))
            cells = [list(map(itemgetter(place), aligned)) for place in range(len(scorer.names))]
        columns = list(map(Column.of, cells, scorer.readers))
        return Batch(scorer, columns, on_unknown, malformed)

    def __len__(self) -> int:
        return len(self.log_odds)

    @cached_property
    def failed(self) -> Mask:
        failed = np.zeros(len(self), np.bool_)
        failed[list(self.malformed)] = True
        for column in self.columns:
            if (rows := column.having("error")) is not None:
                failed |= rows
        return failed

    @property
    def succeeded(self) -> int:
        return len(self) - int(np.count_nonzero(self.failed))

    def problem(self, row: int) -> Invalid:
        """Why a failed row failed."""
        if row in self.malformed:
            return self.malformed[row]
        faults: list[Fault] = [
            {"column": column.name, "message": error}
            for column in self.columns
            if column.codes is not None and (error := column.readings[column.codes[row]].error)
        ]
        return Invalid("invalid_feature", " ".join(fault["message"] for fault in faults), faults)

    def require(self, wanted: Mask | bool = True, first_row: int = 0) -> None:
        """Raise `Invalid` if a wanted row failed, for callers that cannot report a row alone."""
        if rows := np.flatnonzero(self.failed & wanted)[:20].tolist():
            faults: list[Fault] = [
                {**fault, "row": first_row + row}
                for row in rows
                for fault in self.problem(row).errors
            ]
            first = self.problem(rows[0])
            raise Invalid(first.code, f"In row {first_row + rows[0] + 1:,}, {first}", faults)


def _align(
    scorer: Scorer, rows: Sequence[Any], malformed: dict[int, Invalid]
) -> Iterator[list[object]]:
    """Each row's cells in the order of the inputs. A row that lacks one goes into `malformed`."""
    shapes: dict[tuple[str, ...], list[str] | Invalid] = {}
    for index, row in enumerate(rows):
        keys: list[str] | Invalid
        if not isinstance(row, dict):
            detail = f"A row is an object of features by name, not {quote(row)}."
            keys = Invalid("invalid_row", detail, [{"column": None, "message": detail}])
        elif (shape := tuple(row)) in shapes:
            keys = shapes[shape]
        else:
            try:
                keys = shapes[shape] = scorer.keys_in(row)
            except Invalid as problem:
                keys = shapes[shape] = problem
        if isinstance(keys, Invalid):
            malformed[index] = keys
        yield [None] * len(scorer.names) if isinstance(keys, Invalid) else [row[k] for k in keys]
    if len(malformed) == len(rows):
        if not shapes:
            raise malformed[0]
        # A column that is absent throughout is the request's fault, not a row's.
        sent = {fold(key): key for shape in shapes for key in shape}
        find_columns(scorer.names, sent.values(), "The feature")
