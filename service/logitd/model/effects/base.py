"""What every kind of effect has. Each is a factor times a table:

    value(row)        = factor(row) * table[where the row lies along each axis]
    contribution(row) = value(row) - value(the average row)

A line has a factor and a table of one cell. Levels and curves have an axis and no factor, and a
pair has two axes. The last point of an axis is where the average row lies. The fit finds the
table, as a basis times the coefficients of the effect's terms.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, NotRequired, Self, TypeVar

import numpy as np
from pydantic import Field
from pydantic.json_schema import SkipJsonSchema
from typing_extensions import TypedDict

from logitd.arrays import Floats, weighted
from logitd.documents import Data
from logitd.model.arrays import Columns, Corner
from logitd.model.expression import Axis, Expression, Grid, Linear, Multiply
from logitd.model.inputs import AnyInput, Input
from logitd.model.inputs.number import Bounded
from logitd.options import TrainOptions
from logitd.phrases import quote

InputT = TypeVar("InputT", bound=Input)


class Point(TypedDict):
    """A point of an effect's drawing."""

    at: list[float | str]
    """A number or a label for each of the effect's inputs."""
    log_odds: float
    """What the effect adds there, against an average row."""
    low: NotRequired[float]
    """The lower end of the 95% band."""
    high: NotRequired[float]
    """The upper end of the 95% band."""
    share: NotRequired[float]
    """The share of training rows at or near this point."""


class Scope(NamedTuple):
    """What an effect may refer to."""

    inputs: Mapping[str, AnyInput]
    main_effects: Mapping[str, "Effect"]
    """The first effect of each input alone."""

    @staticmethod
    def of(inputs: Sequence[AnyInput], effects: Sequence["Effect"]) -> "Scope":
        alone = {e.inputs[0]: e for e in reversed(effects) if len(e.inputs) == 1}
        return Scope({feature.name: feature for feature in inputs}, alone)

    @property
    def has_text(self) -> bool:
        return any(feature.type == "text" for feature in self.inputs.values())

    def input(self, name: str, kind: type[InputT]) -> InputT:
        """A stored or imported model may name an input of another kind than its effect needs."""
        if not isinstance(feature := self.inputs[name], kind):
            wanted = kind.model_fields["type"].default
            raise ValueError(f"an effect takes {name!r} for a {wanted}, which it is not")
        return feature


class Sample(NamedTuple):
    """Training rows, from which an effect may take its knots and scales."""

    columns: Columns
    weights: Floats
    missing: Mapping[str, Floats]
    """For each input, how many of the table's observations of each outcome have no value."""


@dataclass(frozen=True)
class Terms:
    """An effect's coefficients, as the fit sees them."""

    basis: Floats | None
    """(cells, terms). None gives each cell a term, but for the last: their mean under `shares`."""
    names: list[str] = field(default_factory=list)
    """Empty where no coefficient means anything alone, as in a curve."""
    scale: float = 1.0
    """A penalty acts on each coefficient times this."""
    shares: Sequence[float] = ()
    reference: int | None = None
    """The term that is left out, so that the others are compared with it."""
    prior_variance: float = math.inf
    """Of each coefficient, whatever penalty the fit has."""
    families: Sequence[str] = ()
    """Where curves are fitted, the effect's terms of one family share a strength."""


class Effect(Data):
    name: str
    """The input's name, or for example `log(income)` or `age:sex`."""
    kind: str
    """The kind of effect."""
    inputs: list[str] = Field(min_length=1, max_length=2)
    """The inputs that it depends on."""
    importance: float | None = None
    """The mean size of its contribution to the training rows' log-odds."""
    p_value: float | None = None
    """Of the test that the whole effect is zero, for a plain fit or Firth's."""
    points: list[Point] = []
    """What to draw."""
    values: list[Bounded] = []
    """Its table, row by row."""
    rows: list[float] = Field(default=[], exclude_if=lambda x: not x)
    """In a scorecard, the training rows in each cell of that table."""
    positive_rows: list[float] = Field(default=[], exclude_if=lambda x: not x)
    """How many of those were positive."""
    covariance: SkipJsonSchema[str | None] = Field(default=None, exclude_if=lambda x: x is None)
    """Its cells' rows of the root of the version's covariance. Only a JSON export carries them."""

    option: ClassVar[str | None] = None
    """The training option that names numbers to be given this kind of effect."""
    is_main: ClassVar[bool] = True
    """Whether it takes its input for itself, so that later kinds leave that input alone."""

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        """The effects of this kind that an input gets in a linear model."""
        yield from ()

    @property
    def ordered_cells(self) -> slice:
        """Of a number's table, the cells that `increasing` and `decreasing` keep in order."""
        return slice(-1)

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return ()

    def factor(self, scope: Scope) -> Expression | None:
        return None

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        """By default one coefficient, which a penalty takes per standard deviation."""
        return Terms(np.ones((1, 1)), [self.name], self.spread(scope, sample))

    def spread(self, scope: Scope, sample: Sample) -> float:
        """The root mean square of the factor's distance from its centre, or 1 if that is zero."""
        if (factor := self.factor(scope)) is None:
            return 1.0
        distances = sample.columns.evaluate(factor) - self.centre(scope)
        if not (largest := float(np.abs(distances).max(initial=0))):
            return 1.0
        # Divided by the largest, no square overflows or underflows.
        return largest * math.sqrt(np.average((distances / largest) ** 2, weights=sample.weights))

    def shape(self, scope: Scope) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes(scope))

    def centre(self, scope: Scope) -> float:
        """The factor of the average row."""
        if (factor := self.factor(scope)) is None:
            return 1.0
        average = Columns({name: np.array([np.nan]) for name in self.inputs})
        return float(average.evaluate(factor)[0])

    def expression(self, scope: Scope) -> Expression:
        """The contribution."""
        axes, factor = self.axes(scope), self.factor(scope)
        if factor is not None and not axes:
            return Linear(factor, self.centre(scope), self.values[0])
        table = np.array(self.values).reshape(self.shape(scope))
        if factor is None:
            return Grid(axes, table - self.values[-1])
        return Linear(Multiply(factor, Grid(axes, table)), self.centre(scope) * self.values[-1])

    def corners(self, scope: Scope, columns: Columns) -> list[Corner]:
        """The effect's columns: summing share * table[cell] over these gives each row's value.

        A factor that stands alone is centred, so that a column like 1e9 + noise loses no digits.
        """
        axes, factor = self.axes(scope), self.factor(scope)
        if factor is None:
            return columns.corners(axes)
        amounts = columns.evaluate(factor)
        if not axes:
            return [Corner(np.zeros(len(amounts), np.intp), amounts - self.centre(scope))]
        return [Corner(cells, weighted(amounts, shares)) for cells, shares in columns.corners(axes)]

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        """For each input, the values at which the effect is drawn, by their labels."""
        return [scope.inputs[name].grid() for name in self.inputs]

    def bins(self, scope: Scope) -> list[float | str]:
        """On a scorecard, the label of each cell but the last."""
        return list(self.grids(scope)[0])

    def mesh(self, scope: Scope) -> tuple[list[list[float | str]], Columns]:
        """Every combination of the `grids`: their labels, and their values as rows."""
        grids = self.grids(scope)
        rows = list(itertools.product(*(grid.values() for grid in grids)))
        columns = {
            name: scope.inputs[name].column([row[place] for row in rows])
            for place, name in enumerate(self.inputs)
        }
        return list(map(list, itertools.product(*grids))), Columns(columns)

    def draw(self, scope: Scope) -> list[Point]:
        """The points, with no band."""
        labels, mesh = self.mesh(scope)
        heights = mesh.evaluate(self.expression(scope)).tolist()
        return [{"at": at, "log_odds": height} for at, height in zip(labels, heights, strict=True)]

    def breakdown(self, scope: Scope, value: Any) -> dict[str, float]:
        """The named parts of one row's contribution, if it has any. `value` is its input's."""
        return {}

    def refusal(self, value: object) -> str:
        """Why a row has no finite contribution, to follow the name of the first input."""
        return f"is {quote(value)}, which is too large to score."
