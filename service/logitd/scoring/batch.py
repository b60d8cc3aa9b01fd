"""Scoring many rows, a column at a time.

Plain numbers stay in numpy. Every other distinct cell is read once by its input, as it is in a
single row, so that a row means the same alone and in a batch.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from logitd.errors import Fault, Invalid, quote
from logitd.model.arrays import Codes, Columns, Mask, sigmoids
from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.model.inputs import Input, NumberInput, Reading, Rules
from logitd.model.names import find_columns
from logitd.model.spelling import fold
from logitd.options import OnUnknown
from logitd.scoring.explanation import Explanation, explain
from logitd.scoring.scorer import LARGEST_CONTRIBUTION, Scorer, invalid_features


@dataclass(frozen=True)
class Column:
    """One input's cells: those that are plain numbers, and the rest as codes into `values`."""

    numbers: Floats | None
    """NaN where the cell is one of the rest. None where all are."""
    values: Sequence[object] = ()
    codes: Codes = field(default_factory=lambda: np.zeros(0, np.intp))
    """One code for each cell that is not in `numbers`, in order."""

    @staticmethod
    def of(cells: Sequence[Any], feature: Input) -> "Column":
        """A column from JSON values."""
        kinds = set(map(type, cells))
        if isinstance(feature, NumberInput):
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


@dataclass
class ReadColumn:
    """What an input made of its cells."""

    feature: Input
    values: NDArray[Any]
    """Each row's value, which effects compute with."""
    readings: list[Reading]
    """The distinct ways in which cells were read. Plain numbers share one, without its value."""
    codes: Codes | None
    """Each row's place in `readings`. None where every cell is a number in the usual range."""

    @property
    def name(self) -> str:
        return self.feature.name

    def having(self, remark: str) -> Mask | None:
        """Which rows have a `warning`, or an `error`. None if no row has."""
        marked = np.array([getattr(reading, remark) is not None for reading in self.readings])
        return marked[self.codes] if self.codes is not None and marked.any() else None

    def refuse(self, rows: Mask, effect: Effect) -> None:
        """Give these rows an error, as the effect has no finite contribution for them."""
        values, places = np.unique(self.values[rows], return_inverse=True)
        self.codes = np.zeros(len(rows), np.intp) if self.codes is None else self.codes.astype(int)
        self.codes[rows] = places + len(self.readings)
        shown = map(self.feature.show, values.tolist())
        self.readings += [self.feature.refuse(effect.refusal(value)) for value in shown]


def _read_column(feature: Input, column: Column, rules: Rules) -> ReadColumn:
    readings = [feature.read(value, rules) for value in column.values]
    if (numbers := column.numbers) is None:
        values = feature.column([reading.value for reading in readings])
        return ReadColumn(feature, values[column.codes], readings, column.codes)

    assert isinstance(feature, NumberInput)
    low, high = feature.usual_range
    usual = not len(numbers) or (low <= numbers.min() and numbers.max() <= high)
    if usual and not rules.missing.numbers:
        return ReadColumn(feature, numbers, [Reading(None)], None)

    codes = ((numbers < low) | (numbers > high)).astype(np.intp)
    readings = [Reading(None), Reading(None, warning="out_of_range"), *readings]
    codes[np.isnan(numbers)] = column.codes + 2
    for marker in rules.missing.numbers:
        codes[numbers == marker] = len(readings)
        readings.append(feature.read(marker, rules))
    read, numbers = codes >= 2, numbers.copy()
    numbers[read] = np.array([reading.value for reading in readings], np.float64)[codes[read]]
    return ReadColumn(feature, numbers, readings, codes)


class Batch:
    """Scored rows. A row that failed keeps its place, with a probability that means nothing."""

    def __init__(
        self,
        scorer: Scorer,
        columns: Sequence[Column],
        on_unknown: OnUnknown | None,
        malformed: dict[int, Invalid] | None = None,
    ) -> None:
        """`columns` are in the order of the inputs. `malformed` rows fail whatever they hold."""
        self.scorer = scorer
        self.malformed = malformed or {}
        rules = scorer.rules(on_unknown)
        self.columns = [
            _read_column(feature, column, rules)
            for feature, column in zip(scorer.inputs, columns, strict=True)
        ]
        self.values = {column.name: column.values for column in self.columns}
        self.log_odds: Floats = np.full(len(self.columns[0].values), scorer.version.baseline)
        with np.errstate(over="ignore", invalid="ignore"):
            self.contributions = list(map(Columns(self.values).evaluate, scorer.expressions))
            """Each effect's, for each row."""
            for contribution in self.contributions:
                self.log_odds += contribution
        if not np.abs(self.log_odds).max(initial=0) <= LARGEST_CONTRIBUTION:
            self._refuse_unscorable()
        self.probabilities = sigmoids(self.log_odds)

    def _refuse_unscorable(self) -> None:
        by_name, refused = {c.name: c for c in self.columns}, np.zeros(len(self), np.bool_)
        for effect, contribution in zip(
            self.scorer.version.effects, self.contributions, strict=True
        ):
            rows = ~(np.abs(contribution) <= LARGEST_CONTRIBUTION) & ~refused
            if rows.any():
                by_name[effect.inputs[0]].refuse(rows, effect)
                refused |= rows
        self.log_odds[refused] = 0

    def explain(self, row: int) -> Explanation:
        values = [column.values[row] for column in self.columns]
        contributions = [float(contribution[row]) for contribution in self.contributions]
        return explain(self.scorer, values, contributions, float(self.probabilities[row]))

    @staticmethod
    def of_rows(scorer: Scorer, rows: Sequence[Any], on_unknown: OnUnknown | None) -> "Batch":
        malformed: dict[int, Invalid] = {}
        try:
            cells = [list(map(itemgetter(name), rows)) for name in scorer.names]
        except (KeyError, TypeError):
            aligned = list(_align(scorer, rows, malformed))
            cells = [list(map(itemgetter(place), aligned)) for place in range(len(scorer.names))]
        columns = list(map(Column.of, cells, scorer.inputs))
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
        return invalid_features(faults)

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
