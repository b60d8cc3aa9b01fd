"""One input's cells in many rows, and what the input makes of them.

Every protocol and format is decoded to a `Column` for each input, and `read_column` gives the cells
their meaning. Plain numbers stay in numpy. Every other distinct cell is read once by its input, as
it is in a single row, so that a row means the same alone and in a batch.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Codes, Floats, Mask
from logitd.model.effects import Effect
from logitd.model.inputs import Input, NumberInput, Reading, Rules
from logitd.model.spelling import Missing

Vector = list[Any] | NDArray[Any]
"""Cells as JSON values, or as an array in which NaN is a null."""
Remark = Literal["warning", "error"]
_MOST_SHARED_READINGS = 2**18
_LARGEST_PLAIN = 1e300
_NO_CODES = np.zeros(0, np.intp)
_USUAL, _OUT_OF_RANGE = Reading(None), Reading(None, warning="out_of_range")


class Column(NamedTuple):
    """One input's cells: those that are plain numbers, and the rest as codes into `values`."""

    numbers: Floats | None
    """NaN where the cell is one of the rest, or with no `values` a null. None where all are."""
    values: Sequence[object] = ()
    codes: Codes = _NO_CODES
    """One code for each cell that is not in `numbers`, in order."""
    originals: Iterable[str | None] | None = None
    """Each row's whole cell, if `values` leave out what the input does not use."""
    readings: dict[object, Reading] | None = None
    """What the input made of texts so far, which the parts of one file share."""

    @staticmethod
    def of(cells: Vector, feature: Input) -> "Column":
        is_number = isinstance(feature, NumberInput)
        if isinstance(cells, np.ndarray):
            if is_number and cells.dtype.kind != "b":
                return Column(cells.astype(np.float64))
            values, codes = np.unique(cells, return_inverse=True)
            return Column(None, as_json_values(values), codes)
        kinds = set(map(type, cells))
        if not is_number:
            return Column(None, *_distinct(cells, kinds))
        numbers = _plain_numbers(cells, kinds)
        if are_within(numbers, -_LARGEST_PLAIN, _LARGEST_PLAIN):
            return Column(numbers)
        others = np.flatnonzero(~(np.abs(numbers) <= _LARGEST_PLAIN))
        numbers[others] = np.nan
        return Column(numbers, *_distinct([cells[row] for row in others.tolist()], kinds))


def as_json_values(cells: Vector) -> list[Any]:
    """NaN becomes a null, and an array's whole numbers become integers."""
    if isinstance(cells, np.ndarray):
        cells = [int(x) if type(x) is float and x.is_integer() else x for x in cells.tolist()]
    return [cell if cell == cell else None for cell in cells]


def rounded_codes(missing: Missing, narrow: str) -> dict[float, float]:
    """The codes for a missing value, by what each becomes in floats of the dtype `narrow`."""
    with np.errstate(over="ignore"):
        return {np.array(code, narrow).item(): code for code in missing.numbers}


def widen(cells: Vector, narrow: str, feature: Input, missing: Missing) -> Vector:
    """Floats that were once of the dtype `narrow`, with its rounding undone where it matters.

    In 32 bits, -999.9 is -999.900024, which is no code for a missing value and no level. A level
    is the shortest decimal that rounds to the float, as it is in a Parquet file.
    """
    if isinstance(feature, NumberInput):
        meant = rounded_codes(missing, narrow) if missing.numbers else {}
    else:
        cells = as_json_values(cells)
        with np.errstate(over="ignore"):
            floats = np.array(list({cell for cell in cells if type(cell) is float}), narrow)
        meant = dict(zip(floats.tolist(), map(float, floats.astype(str)), strict=True))
    if not meant:
        return cells
    if isinstance(cells, list):
        return [meant.get(cell, cell) if type(cell) in (float, int) else cell for cell in cells]
    numbers = cells.astype(np.float64)
    for rounded, code in meant.items():
        numbers[numbers == rounded] = code
    return numbers


def _plain_numbers(cells: Sequence[Any], kinds: set[type]) -> Floats:
    """NaN for a cell that is no number."""
    if kinds <= {float, int, type(None)}:
        with suppress(OverflowError):
            return np.fromiter(cells, np.float64, len(cells))
    plain = [x if type(x) in (float, int) and abs(x) < 1e308 else np.nan for x in cells]
    return np.array(plain, np.float64)


def _distinct(cells: Sequence[Any], kinds: set[type]) -> tuple[list[object], Codes]:
    values: list[object]
    if kinds <= {str, int, type(None)}:
        keys, values = cells, list(dict.fromkeys(cells))
        index = {key: code for code, key in enumerate(values)}
    else:  # true is not 1, and a list cannot be a key
        keys = list(map(repr, cells))
        examples = dict(zip(keys, cells, strict=True))
        values, index = list(examples.values()), {key: code for code, key in enumerate(examples)}
    return values, np.fromiter(map(index.__getitem__, keys), np.intp, len(keys))


class Remarks(NamedTuple):
    """One input's warnings, or its errors. Many rows share each, so each is worded only once."""

    name: str
    texts: list[str | None]
    codes: Codes
    """Each row's index in `texts`."""
    rows: Mask
    """Those that have one."""


@dataclass(slots=True)
class ReadColumn:
    """What an input made of its cells."""

    feature: Input
    sent: Column
    values: NDArray[Any]
    """Each row's value, which effects compute with."""
    readings: list[Reading]
    """The distinct ways in which cells were read. Plain numbers share one, without its value."""
    codes: Codes | None
    """Each row's index in `readings`. None where every cell is a number in the usual range."""

    @property
    def name(self) -> str:
        return self.feature.name

    def remarks(self, remark: Remark) -> Remarks | None:
        """None if no row has a `warning`, or an `error`."""
        if self.codes is None or not any(texts := list(map(attrgetter(remark), self.readings))):
            return None
        rows = np.array([text is not None for text in texts]).take(self.codes)
        return Remarks(self.name, texts, self.codes, rows) if rows.any() else None

    def in_state(self, state: Literal["missing", "unknown"]) -> Mask | None:
        """Which rows' cells were missing, or not understood. None if no row's was."""
        if self.codes is None or state not in map(attrgetter("state"), self.readings):
            return None
        rows: Mask = np.array([each.state == state for each in self.readings]).take(self.codes)
        return rows if rows.any() else None

    def refuse(self, rows: Mask, effect: Effect) -> None:
        """Give these rows an error, as the effect has no finite contribution for them."""
        values, indices = np.unique(self.values[rows], return_inverse=True)
        self.codes = np.zeros(len(rows), np.intp) if self.codes is None else self.codes.astype(int)
        self.codes[rows] = indices + len(self.readings)
        shown = map(self.feature.show, values.tolist())
        self.readings += [self.feature.refuse(effect.refusal(value)) for value in shown]


def plain_range(feature: NumberInput) -> tuple[float, float]:
    """A number in this range is its own value, with nothing to remark."""
    low, high = feature.usual_range
    return max(low, -_LARGEST_PLAIN), min(high, _LARGEST_PLAIN)


def read_column(feature: Input, column: Column, rules: Rules) -> ReadColumn:
    if (numbers := column.numbers) is None:
        readings = _read_values(feature, column, rules)
        values = feature.column([reading.value for reading in readings])
        return ReadColumn(feature, column, values.take(column.codes), readings, column.codes)

    assert isinstance(feature, NumberInput)
    if not rules.missing.numbers and are_within(numbers, *plain_range(feature)):
        return ReadColumn(feature, column, numbers, [_USUAL], None)

    low, high = feature.usual_range
    codes = ((numbers < low) | (numbers > high)).astype(np.intp)
    readings = [_USUAL, _OUT_OF_RANGE]
    if column.values:
        codes[np.isnan(numbers)] = column.codes.astype(np.intp) + len(readings)
        readings += _read_values(feature, column, rules)
    elif (nulls := np.isnan(numbers)).any():
        codes[nulls] = len(readings)
        readings.append(feature.read(None, rules))
    special = np.abs(numbers) > _LARGEST_PLAIN
    for code in rules.missing.numbers:
        special |= numbers == code
    if special.any():
        distinct, indices = np.unique(numbers[special], return_inverse=True)
        codes[special] = indices + len(readings)
        readings += [feature.read(number, rules) for number in distinct.tolist()]
    read, numbers = codes >= 2, numbers.copy()
    numbers[read] = np.array([reading.value for reading in readings], np.float64)[codes[read]]
    return ReadColumn(feature, column, numbers, readings, codes)


def _read_values(feature: Input, column: Column, rules: Rules) -> list[Reading]:
    known = column.readings
    if known is None or len(known) > _MOST_SHARED_READINGS:
        return [feature.read(value, rules) for value in column.values]
    return [known.get(x) or known.setdefault(x, feature.read(x, rules)) for x in column.values]


def are_within(numbers: Floats, low: float, high: float) -> bool:
    """False if one is NaN. On a short array, `argmin` is far quicker than `min`."""
    return not len(numbers) or bool(
        low <= numbers[numbers.argmin()] and numbers[numbers.argmax()] <= high
    )
