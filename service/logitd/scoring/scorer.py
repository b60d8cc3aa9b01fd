"""A version made ready to score, and the scoring of one row, with no numpy in the call.

Expressions become the source of one Python function. For a line in the first input and a curve in
the second, it is

    def contributions(row):
        x0, x1, = row
        ...                       # i0 is the knot at or below x1, and u0 the way on to the next
        return [0.3 * ((x0 if x0 == x0 else 41.2) - 41.2), (t1[i0] + u0 * t2[i0])]

Its source holds numbers and the names made here, and never a text of the model.
"""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec.structs import astuple

from logitd.arrays import Floats
from logitd.errors import Fault, Invalid
from logitd.model import expression as nodes
from logitd.model.covariance import unpack
from logitd.model.expression import Axis, Expression
from logitd.model.inputs import CategoryInput, Input, NumberInput, Reading, Rules
from logitd.model.points import Scale
from logitd.model.spelling import find_columns, names_by_object, with_nested_values
from logitd.model.version import Version
from logitd.options import OnUnknown
from logitd.scoring.columns import plain_range

Row = Mapping[str, Any]
LARGEST_CONTRIBUTION = 1e300  # a sum of these cannot overflow, so a probability is never NaN
_MOST_FAULTS = 20
RowFunction = Callable[[Sequence[Any]], list[float]]
"""From each input's value to each expression's."""


@dataclass(slots=True)
class Score:
    probability: float
    log_odds: float
    values: Sequence[Any]
    """What each input read."""
    contributions: list[float]
    """What each effect added."""
    readings: Sequence[Reading]
    """Each input's. Empty for a row in which no cell was unusual."""


def sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds if log_odds > -700 else 700))


class Scorer:
    def __init__(self, version: Version) -> None:
        self.version = version
        self.inputs = version.features
        self.names = [feature.name for feature in self.inputs]
        self._objects = names_by_object(self.names)
        self.worded_places = [at for at, f in enumerate(self.inputs) if f.type != "number"]
        """Of the inputs that are not numbers."""
        self.scope = version.scope
        self.expressions = [effect.expression(self.scope) for effect in version.effects]
        self.missing = version.rules().missing
        self.scale = None if version.points is None else Scale.of(version)
        self._baseline = version.baseline

    def rules(self, on_unknown: OnUnknown | None) -> Rules:
        return Rules(self.missing, on_unknown or self.version.on_unknown)

    def score(self, row: Row, on_unknown: OnUnknown | None = None) -> Score:
        """Score one row, or raise `Invalid` with each of its faults."""
        if (values := self.usual_row.values(row)) is not None:
            return self.score_values(values)
        readings = self.read(row, on_unknown)
        if any(reading.error for reading in readings):
            raise invalid_features(zip(self.names, readings, strict=True))
        return self.score_values([reading.value for reading in readings], readings)

    def score_values(self, values: Sequence[Any], readings: Sequence[Reading] = ()) -> Score:
        """Score a row that its inputs have read."""
        contributions = self._program(values)
        log_odds = sum(contributions, self._baseline)
        if not abs(log_odds) <= LARGEST_CONTRIBUTION:
            self._refuse_unscorable(values, contributions)
        return Score(sigmoid(log_odds), log_odds, values, contributions, readings)

    def read(self, row: Row, on_unknown: OnUnknown | None = None) -> list[Reading]:
        """What each input makes of the row. A reading may be an error."""
        cells, rules = self.cells_in(row), self.rules(on_unknown)
        return [f.read(cell, rules) for f, cell in zip(self.inputs, cells, strict=True)]

    def cells_in(self, row: Row) -> list[Any]:
        """The row's cell for each input."""
        row = self.unnested(row)
        return [row[key] for key in self.keys_in(row)]

    def unnested(self, row: Row) -> Row:
        """With the inputs that its nested objects hold. Those of a null object are null."""
        if not self._objects or not isinstance(row, dict):
            return row
        flat: Row = with_nested_values(row)
        nulls = (self._objects.get(key, ()) for key, value in flat.items() if value is None)
        return {**dict.fromkeys(chain.from_iterable(nulls)), **flat}

    def keys_in(self, row: Row) -> list[str]:
        """How the row spells each input's name."""
        if all(map(row.__contains__, self.names)):
            return self.names
        return find_columns(self.names, row, "The feature")

    @cached_property
    def covariance_roots(self) -> list[Floats]:
        """The intercept's, and then each effect's."""
        effects = (effect.covariance for effect in self.version.effects)
        return list(map(unpack, [self.version.covariance, *effects]))

    @cached_property
    def effects_by_inputs(self) -> list[list[int]]:
        return self.version.effects_by_inputs()

    @cached_property
    def lines(self) -> tuple[dict[int, str], Expression]:
        """The input of each effect that is a straight line, and all those as one expression.

        It is of a `matrix` with a row for each of them.
        """
        inputs, figures = {}, []
        for index, expression in enumerate(self.expressions):
            match expression:
                case nodes.Linear(nodes.Number(name, fill), centre, coefficient):
                    inputs[index] = name
                    figures.append((fill, centre, coefficient))
        fills, centres, coefficients = np.reshape(figures, (-1, 3)).T[:, :, None]
        return inputs, nodes.Linear(nodes.Number("matrix", fills), centres, coefficients)

    @cached_property
    def _program(self) -> RowFunction:
        return compile_row(self.names, self.expressions)

    @cached_property
    def usual_row(self) -> "UsualRow":
        return UsualRow(self.inputs, self.rules("reject"))

    def _refuse_unscorable(self, values: Sequence[Any], contributions: list[float]) -> None:
        for effect, contribution in zip(self.version.effects, contributions, strict=True):
            if not abs(contribution) <= LARGEST_CONTRIBUTION:
                feature = self.inputs[at := self.names.index(effect.inputs[0])]
                refused = feature.refuse(effect.refusal(feature.show(values[at])))
                raise invalid_features([(feature.name, refused)])


def invalid_features(readings: Iterable[tuple[str, Reading]]) -> Invalid:
    """The errors among one row's readings, each of which comes with its input's name."""
    faults: list[Fault] = [{"column": name, "message": x.error} for name, x in readings if x.error]
    told = faults[:_MOST_FAULTS]
    return Invalid("invalid_feature", " ".join(fault["message"] for fault in told), told)


class UsualRow:
    """Reads a row that has exact keys, and values that are known and in range.

    It decides nothing. Whatever it turns down is read cell by cell, which finds any fault.
    """

    def __init__(self, inputs: Sequence[Input], rules: Rules) -> None:
        kinds: list[Any] = []
        self._readers: list[tuple[int, Callable[[Any], Any]]] = []
        """For the cells that are not their own values."""
        for place, feature in enumerate(inputs):
            kind: Any = Any
            if isinstance(feature, NumberInput) and not rules.missing.numbers:
                low, high = plain_range(feature)
                kind = Annotated[float, msgspec.Meta(ge=low, le=high)]
            elif isinstance(feature, CategoryInput):
                self._readers.append((place, feature.codes.__getitem__))
            else:
                self._readers.append((place, partial(_value_of, feature, rules)))
            kinds.append(kind)
        self._type: Any = None  # to which no row converts
        with suppress(ValueError):
            self._type = row_type(inputs, kinds)

    def values(self, row: Row) -> Sequence[Any] | None:
        try:
            cells = astuple(msgspec.convert(row, self._type))
            if not self._readers:
                return cells
            values = list(cells)
            for place, read in self._readers:
                values[place] = read(cells[place])
        except (ValueError, KeyError, TypeError):
            return None
        return values


def row_type(inputs: Sequence[Input], kinds: Iterable[Any]) -> Any:
    """A struct with a field for each input. A quote or a backslash in a name is a `ValueError`."""
    fields = [
        (f"f{index}", kind, msgspec.field(name=feature.name))
        for index, (feature, kind) in enumerate(zip(inputs, kinds, strict=True))
    ]
    return msgspec.defstruct("Row", fields, gc=False)


def _value_of(feature: Input, rules: Rules, cell: object) -> Any:
    if not isinstance(cell, str | int | None) and not (type(cell) is float and cell == cell):
        raise TypeError("the cell is not plain JSON")  # as NaN or a datetime, from the library
    reading = feature.read(cell, rules)
    if reading.warning or reading.error:
        raise ValueError("the cell is unusual")
    return reading.value


def compile_row(inputs: Sequence[str], expressions: Sequence[Expression]) -> RowFunction:
    writer = _Writer(inputs)
    results = ", ".join(map(writer.write, expressions))
    body = "\n    ".join([*writer.statements, f"return [{results}]"])
    exec(f"def contributions(row):\n    {body}", writer.names)  # noqa: S102
    function: RowFunction = writer.names.pop("contributions")  # a cycle would keep the tables
    return function


def _logarithm(number: float) -> float:
    return math.log(number) if number > 0 else math.nan


def _word_sum(values: list[float], bag: Any) -> float:
    return sum(map(float.__mul__, map(values.__getitem__, bag.codes), bag.amounts), 0.0)


class _Writer:
    def __init__(self, inputs: Sequence[str]) -> None:
        self._inputs = {name: f"x{place}" for place, name in enumerate(inputs)}
        self._positions: dict[Axis, tuple[str, str | None]] = {}
        self.statements = [f"{', '.join(self._inputs.values())}, = row"]
        self.names: dict[str, Any] = {"nan": math.nan, "inf": math.inf, "bisect": bisect_right}
        self.names |= {"logarithm": _logarithm, "word_sum": _word_sum}

    def write(self, expression: Expression) -> str:
        match expression:
            case nodes.Number(name, fill):
                x = self._inputs[name]
                return f"({x} if {x} == {x} else {float(fill)})"
            case nodes.Linear(of, centre, coefficient):
                return f"({float(coefficient)} * ({self.write(of)} - {float(centre)}))"
            case nodes.Logarithm(of):
                return f"logarithm({self.write(of)})"
            case nodes.Multiply(left, right):
                return f"({self.write(left)} * {self.write(right)})"
            case nodes.Grid(axes, values):
                return self._interpolate(values, list(map(self._position, axes)), 0)
            case nodes.WordSum(name, values):
                return f"word_sum({self._table(values)}, {self._inputs[name]})"

    def _interpolate(self, values: Floats, at: list[tuple[str, str | None]], axis: int) -> str:
        """Along each axis of knots: the value at the point below, and a fraction of the step."""
        if axis == len(at):
            return self._table(values) + "".join(f"[{point}]" for point, _ in at)
        below, fraction = self._interpolate(values, at, axis + 1), at[axis][1]
        if fraction is None:
            return below
        steps = np.roll(values, -1, axis) - values
        return f"({below} + {fraction} * {self._interpolate(steps, at, axis + 1)})"

    def _position(self, axis: Axis) -> tuple[str, str | None]:
        """The names of the point at or below the row, and of how far it is towards the next."""
        if axis not in self._positions:
            x, i, u = self._inputs[axis.input], *(f"{v}{len(self._positions)}" for v in "iu")
            self._positions[axis] = i, u if isinstance(axis, nodes.KnotAxis) else None
            match axis:
                case nodes.CodeAxis():
                    self.statements.append(f"{i} = {self._table(axis.points)}[{x}]")
                case nodes.GapAxis():
                    self.statements.append(f"{i} = {x} == {x}")
                case nodes.StepAxis():
                    exceptions, cuts = self._constant(axis.exceptions), self._constant(axis.cuts)
                    point = f"{exceptions}.get({x}, bisect({cuts}, {x}))"
                    self.statements.append(f"{i} = {point} if {x} == {x} else -1")
                case nodes.KnotAxis():
                    self.statements += self._among_knots(np.array(axis.knots, float), x, i, u)
        return self._positions[axis]

    def _among_knots(self, knots: Floats, x: str, i: str, u: str) -> list[str]:
        low, high, count = float(knots[0]), float(knots[-1]), len(knots)
        at, widths = self._table(knots), self._table(np.diff(knots))
        return [
            f"if {low} < {x} < {high}:",
            f"    {i} = bisect({at}, {x}) - 1",
            f"    {u} = ({x} - {at}[{i}]) / {widths}[{i}]",
            "else:",
            f"    {i} = 0 if {x} <= {low} else {count - 1} if {x} >= {high} else {count}",
            f"    {u} = 0.0",
        ]

    def _table(self, values: Any) -> str:
        return self._constant(values.tolist())

    def _constant(self, value: object) -> str:
        name = f"t{len(self.names)}"
        self.names[name] = value
        return name
