"""A version made ready to score, and the scoring of one row. `batch` does many at once."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from logitd.arrays import Floats
from logitd.errors import Fault, Invalid
from logitd.model.covariance import unpack
from logitd.model.expression import Expression, Linear, Number
from logitd.model.inputs import Reading, Rules
from logitd.model.names import find_columns, names_by_object, with_nested_values
from logitd.model.points import Scale
from logitd.model.version import Version
from logitd.options import OnUnknown
from logitd.phrases import quote
from logitd.scoring.one_row import RowFunction, UsualRow, compile_row

Row = Mapping[str, Any]
LARGEST_CONTRIBUTION = 1e300  # a sum of these cannot overflow, so a probability is never NaN
_MOST_FAULTS = 20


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
        return self.score_values(self._values_of(readings), readings)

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
                case Linear(Number(name, fill), centre, coefficient):
                    inputs[index] = name
                    figures.append((fill, centre, coefficient))
        fills, centres, coefficients = np.reshape(figures, (-1, 3)).T[:, :, None]
        return inputs, Linear(Number("matrix", fills), centres, coefficients)

    @cached_property
    def _program(self) -> RowFunction:
        return compile_row(self.names, self.expressions)

    @cached_property
    def usual_row(self) -> UsualRow:
        return UsualRow(self.inputs, self.rules("reject"))

    def _values_of(self, readings: Sequence[Reading]) -> list[Any]:
        faults: list[Fault] = [
            {"column": name, "message": reading.error}
            for name, reading in zip(self.names, readings, strict=True)
            if reading.error
        ]
        if faults:
            raise invalid_features(faults)
        return [reading.value for reading in readings]

    def _refuse_unscorable(self, values: Sequence[Any], contributions: list[float]) -> None:
        by_name, reasons = dict(zip(self.names, values, strict=True)), dict[str, str]()
        for effect, contribution in zip(self.version.effects, contributions, strict=True):
            if not abs(contribution) <= LARGEST_CONTRIBUTION and reasons.keys().isdisjoint(
                effect.inputs
            ):
                name = effect.inputs[0]
                reasons[name] = effect.refusal(self.scope.inputs[name].show(by_name[name]))
        if reasons:
            raise invalid_features(
                [{"column": name, "message": f"{quote(name)} {x}"} for name, x in reasons.items()]
            )


def invalid_features(faults: list[Fault]) -> Invalid:
    told = faults[:_MOST_FAULTS]
    return Invalid("invalid_feature", " ".join(fault["message"] for fault in told), told)
