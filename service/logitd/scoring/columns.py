"""One input's cells in many rows, and what the input makes of them.

Plain numbers stay in numpy. Every other distinct cell is read once by its input, as it is in a
single row, so that a row means the same alone and in a batch.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, chain
from operator import attrgetter, itemgetter
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.model.arrays import Codes, Mask
from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.model.inputs import Input, NumberInput, Reading, Rules

Remark = Literal["warning", "error"]
_CELLS_AT_ONCE = 2**14
_MOST_SHARED_READINGS = 2**18
_LARGEST_PLAIN = 1e300
_NO_CODES = np.zeros(0, np.intp)
_USUAL, _OUT_OF_RANGE = Reading(None), Reading(None, warning="out_of_range")


class Column(NamedTuple):
    """One input's cells: those that are plain numbers, and the rest as codes into `values`."""

    numbers: Floats | None
    """NaN where the cell is one of the rest. None where all are."""
    values: Sequence[object] = ()
    codes: Codes = _NO_CODES
    """One code for each cell that is not in `numbers`, in order."""
    originals: Iterable[str | None] | None = None
    """Each row's whole cell, if `values` leave out what the input does not use."""
    readings: dict[object, Reading] | None = None
    """What the input made of texts so far, which the parts of one file share."""

    @staticmethod
    def of(cells: Sequence[Any], feature: Input) -> "Column":
        """A column from JSON values."""
        kinds = set(map(type, cells))
        if not isinstance(feature, NumberInput):
            return Column(None, *_distinct(cells, kinds))
        numbers = _plain_numbers(cells, kinds)
        if _are_within(numbers, -_LARGEST_PLAIN, _LARGEST_PLAIN):
            return Column(numbers)
        others = np.flatnonzero(~(np.abs(numbers) <= _LARGEST_PLAIN))
        numbers[others] = np.nan
        return Column(numbers, *_distinct([cells[row] for row in others.tolist()], kinds))


def transpose(
    rows: Sequence[Any],
    cells_of: Callable[[Any], Iterable[Any]],
    inputs: Sequence[Input],
    column_of: Callable[[list[Any], Input], Column] = Column.of,
) -> list[Column]:
    """`cells_of` gives a row's cell for each input. A few rows at a time stay in the cache."""
    width = len(inputs)
    step, blocks = max(_CELLS_AT_ONCE // width, 256), []
    for start in range(0, len(rows) or 1, step):
        cells = list(chain.from_iterable(map(cells_of, rows[start : start + step])))
        blocks.append([column_of(cells[at::width], feature) for at, feature in enumerate(inputs)])
    return join_blocks(blocks)


def join_blocks(blocks: Sequence[list[Column]]) -> list[Column]:
    """Each block has the columns of some consecutive rows."""
    return blocks[0] if len(blocks) == 1 else list(map(_joined, zip(*blocks, strict=True)))


def picker(keys: Sequence[Any]) -> Callable[[Any], Iterable[Any]]:
    """As `itemgetter`, but it gives a lone item in a tuple too."""
    return itemgetter(*keys) if len(keys) > 1 else lambda row: (row[keys[0]],)


def _joined(parts: Sequence[Column]) -> Column:
    cells = [value for part in parts for value in part.values]
    values, places = _distinct(cells, set(map(type, cells)))
    starts = accumulate((len(part.values) for part in parts), initial=0)
    codes = np.concatenate([part.codes + start for part, start in zip(parts, starts, strict=False)])
    numbers = [part.numbers for part in parts if part.numbers is not None]
    return Column(np.concatenate(numbers) if numbers else None, values, places[codes])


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
    """Each row's place in `readings`. None where every cell is a number in the usual range."""

    @property
    def name(self) -> str:
        return self.feature.name

    def having(self, remark: Remark) -> Mask | None:
        """Which rows have a `warning`, or an `error`. None if no row has."""
        if self.codes is None or not any(map(attrgetter(remark), self.readings)):
            return None
        return self._rows([getattr(reading, remark) is not None for reading in self.readings])

    def in_state(self, state: Literal["missing", "unknown"]) -> Mask | None:
        """Which rows' cells were missing, or not understood. None if no row's was."""
        if self.codes is None or state not in map(attrgetter("state"), self.readings):
            return None
        return self._rows([reading.state == state for reading in self.readings])

    def refuse(self, rows: Mask, effect: Effect) -> None:
        """Give these rows an error, as the effect has no finite contribution for them."""
        values, places = np.unique(self.values[rows], return_inverse=True)
        self.codes = np.zeros(len(rows), np.intp) if self.codes is None else self.codes.astype(int)
        self.codes[rows] = places + len(self.readings)
        shown = map(self.feature.show, values.tolist())
        self.readings += [self.feature.refuse(effect.refusal(value)) for value in shown]

    def _rows(self, marked: list[bool]) -> Mask | None:
        assert self.codes is not None
        rows: Mask = np.array(marked).take(self.codes)
        return rows if rows.any() else None


def plain_range(feature: NumberInput) -> tuple[float, float]:
    """A number in this range is its own value, with nothing to remark."""
    low, high = feature.usual_range
    return max(low, -_LARGEST_PLAIN), min(high, _LARGEST_PLAIN)


def usual_column(feature: Input, column: Column) -> ReadColumn:
    """Of numbers that are all present, and in the usual range."""
    assert column.numbers is not None
    return ReadColumn(feature, column, column.numbers, [_USUAL], None)


def read_column(feature: Input, column: Column, rules: Rules) -> ReadColumn:
    readings = _read_values(feature, column, rules)
    if (numbers := column.numbers) is None:
        values = feature.column([reading.value for reading in readings])
        return ReadColumn(feature, column, values.take(column.codes), readings, column.codes)

    assert isinstance(feature, NumberInput)
    if not (readings or rules.missing.numbers) and _are_within(numbers, *plain_range(feature)):
        return usual_column(feature, column)

    low, high = feature.usual_range
    codes = ((numbers < low) | (numbers > high)).astype(np.intp)
    readings = [_USUAL, _OUT_OF_RANGE, *readings]
    codes[np.isnan(numbers)] = column.codes.astype(np.intp) + 2
    special = (np.abs(numbers) > _LARGEST_PLAIN) | np.isin(numbers, list(rules.missing.numbers))
    if special.any():
        distinct, places = np.unique(numbers[special], return_inverse=True)
        codes[special] = places + len(readings)
        readings += [feature.read(number, rules) for number in distinct.tolist()]
    read, numbers = codes >= 2, numbers.copy()
    numbers[read] = np.array([reading.value for reading in readings], np.float64)[codes[read]]
    return ReadColumn(feature, column, numbers, readings, codes)


def _read_values(feature: Input, column: Column, rules: Rules) -> list[Reading]:
    known = column.readings
    if known is None or len(known) > _MOST_SHARED_READINGS:
        return [feature.read(value, rules) for value in column.values]
    return [known.get(x) or known.setdefault(x, feature.read(x, rules)) for x in column.values]


def _are_within(numbers: Floats, low: float, high: float) -> bool:
    """False if one is NaN. On a short array, `argmin` is far quicker than `min`."""
    return not len(numbers) or bool(
        low <= numbers[numbers.argmin()] and numbers[numbers.argmax()] <= high
    )
