"""Ceteris paribus profiles: what a model predicts for one typical row as its values are changed.

Every figure here is a difference between predictions, so Try it and the API reproduce it.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from logitd.arrays import Z_95, Floats
from logitd.model.arrays import Columns, Corner, cell_totals
from logitd.model.covariance import combine, unpack
from logitd.model.effects import Effect, Point
from logitd.model.inputs import Input, Rules
from logitd.model.spelling import fold
from logitd.model.version import Coefficient, Draft, Model

Label = float | str
Changed = Mapping[str, Sequence[Any]]
"""For one input or two, their values in some rows."""
_TAIL = 0.025
_ROUNDING = 1e-6
_STRETCHES = 4
"""A curve gives about so many independent chances to find a rise or a fall."""


def example_row(model: Model) -> dict[str, float | str]:
    """A row that the model scores: each number near its average, each category's commonest."""
    rules = model.rules("reject")
    return {feature.name: _example(feature, rules) for feature in model.features}


def features_schema(model: Model) -> dict[str, Any]:
    """The plain spelling of a row. The service also reads others, such as `"1"` for `1`."""
    lenient = model.on_unknown == "average"
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"The inputs that predict {model.target}",
        "type": "object",
        "properties": {feature.name: feature.json_schema(lenient) for feature in model.features},
        "required": [feature.name for feature in model.features],
        "examples": [example_row(model)],
    }


def _example(feature: Input, rules: Rules) -> float | str:
    """The first candidate that earns no warning: an average can be a code for missing, like 0."""
    candidates = feature.examples()
    readings = ((cell, feature.read(cell, rules)) for cell in candidates)
    return next((cell for cell, r in readings if not (r.error or r.warning)), candidates[0])


class TypicalRow:
    """The example of a version's schema: each number near its average, each commonest level."""

    def __init__(self, version: Draft, like: "TypicalRow | None" = None) -> None:
        """`like` is another version's row, whose cells are taken where this version reads them."""
        self.version, self.scope, self.rules = version, version.scope, version.rules()
        self.inputs = {fold(feature.name): feature for feature in version.features}
        self.cells = example_row(version)
        for name, cell in like.cells.items() if like else ():
            feature = self.inputs.get(fold(name))
            if feature and not feature.read(cell, self.rules).error:
                self.cells[feature.name] = cell
        self.values = {
            f.name: f.read(self.cells[f.name], self.rules).value for f in version.features
        }
        self.effects_of = defaultdict[str, list[Effect]](list)
        for effect in version.effects:
            for name in effect.inputs:
                self.effects_of[name].append(effect)
        self.coefficients_of = defaultdict[str | None, list[Coefficient]](list)
        for coefficient in version.coefficients:
            self.coefficients_of[coefficient.effect].append(coefficient)

    def profiles(self) -> list["Profile"]:
        """The most important first. Those of a model that was fitted elsewhere keep their order."""
        found = [Profile(effect, self) for effect in self.version.effects if effect.points]
        return sorted(found, key=lambda profile: -(profile.importance or 0))

    @property
    def log_odds(self) -> float:
        parts = (
            self._rows(e, {}, 1).evaluate(e.expression(self.scope))[0] for e in self.version.effects
        )
        return float(sum(parts, self.version.baseline))

    def rises(self, changed: Changed, start: Mapping[str, Any] = {}) -> Floats:
        """What each change adds to the log-odds. For two inputs, beyond what each adds alone.

        The changes are from the row's own values, or from those in `start`.
        """
        total = np.zeros(max(map(len, changed.values())))
        for effect, scored in self._contrast(changed, start):
            expression = effect.expression(self.scope)
            total += sum(sign * rows.evaluate(expression) for sign, rows in scored)
        return total

    def errors(self, changed: Changed, start: Mapping[str, Any] = {}) -> Floats:
        """The standard errors of the `rises`.

        A version that is too large to store its covariance has only each effect's band. The
        contributions are then taken as independent, but for those of an effect of one input,
        which can move against each other, so that their errors add up.
        """
        roots: list[Floats] = []
        for effect, scored in self._contrast(changed, start):
            matrix = unpack(effect.covariance) if effect.covariance else self._cell_errors(effect)
            own = [s * combine(matrix, effect.corners(self.scope, rows)) for s, rows in scored]
            is_bounded = not effect.covariance and len(effect.inputs) == 1
            roots += [np.abs(own).sum(axis=0)] if is_bounded else own
        root = np.sum(roots, axis=0) if self.version.covariance else np.hstack(roots)
        errors: Floats = np.linalg.norm(root, axis=1)
        return errors

    def _contrast(
        self, changed: Changed, start: Mapping[str, Any]
    ) -> Iterator[tuple[Effect, list[tuple[int, Columns]]]]:
        """f(a) - f(a0), or f(a, b) - f(a, b0) - f(a0, b) + f(a0, b0), as signs and rows.

        It is given for each effect that does not cancel out.
        """
        count = max(map(len, changed.values()))
        unchanged = {name: [value] * count for name, value in start.items()}
        for effect in self.effects_of[next(iter(changed))]:
            if changed.keys() <= set(effect.inputs):
                scored = []
                for signs in product((1, -1), repeat=len(changed)):
                    kept = {n: changed[n] for n, s in zip(changed, signs, strict=True) if s > 0}
                    scored.append((math.prod(signs), self._rows(effect, unchanged | kept, count)))
                yield effect, scored

    def _rows(self, effect: Effect, changed: Changed, count: int) -> Columns:
        """So many copies of the row, as far as an effect reads it, with some values changed."""
        values = {name: changed.get(name, [self.values[name]] * count) for name in effect.inputs}
        return Columns({name: self.scope.inputs[name].column(x) for name, x in values.items()})

    def _cell_errors(self, effect: Effect) -> Floats:
        """The standard errors of an effect's table, as its band shows them. Format 1 has none."""
        terms = {own.term: own.std_error or 0 for own in self.coefficients_of[effect.name]}
        errors = [
            (p["high"] - p["log_odds"]) / Z_95
            if "high" in p
            else terms.get(f"{effect.name}={p['at'][0]}", 0)
            for p in effect.points
        ]
        corners = effect.corners(self.scope, effect.mesh(self.scope)[1])
        amounts = [Corner(cells, None if x is None else np.abs(x)) for cells, x in corners]
        squares = [Corner(cells, None if x is None else x**2) for cells, x in corners]
        totals = cell_totals(amounts, np.array(errors), len(effect.values))
        sizes = cell_totals(squares, np.ones(len(errors)), len(effect.values))
        return (totals / np.maximum(sizes, 1e-300))[:, None]


class Profile:
    """The typical row, with an effect's inputs set to each of its points in turn."""

    def __init__(self, effect: Effect, row: TypicalRow) -> None:
        self.effect, self.name, self.row = effect, effect.name, row
        self.inputs = [row.scope.inputs[name] for name in effect.inputs]
        self.coefficients = row.coefficients_of[effect.name]
        # Format 2 drew each word as a text of that word alone.
        self._stored = effect.draw(row.scope) if effect.kind == "words" else effect.points

    @property
    def shape(self) -> Literal["number", "labels", "pair"]:
        at = self.effect.points[0]["at"]
        return "pair" if len(at) == 2 else "labels" if isinstance(at[0], str) else "number"

    @cached_property
    def partners(self) -> list[str]:
        """The inputs on whose values the profile depends, as they form a pair with its own."""
        name = self.effect.inputs[0]
        if self.effect.is_main and self.row.scope.main_effects.get(name) is not self.effect:
            return []
        effects = (effect for effect in self.row.effects_of[name] if any(effect.values))
        together = (other for effect in effects for other in effect.inputs)
        return [other for other in dict.fromkeys(together) if other != name]

    @cached_property
    def places(self) -> list[tuple[Label, ...]]:
        """The points' labels. A number is rounded first, so that it is scored as it is shown."""
        sides = zip(*(point["at"] for point in self._stored), strict=True)
        return list(zip(*map(self._rounded, sides), strict=True))

    def values_at(self, places: Sequence[Sequence[Label]]) -> dict[str, list[Any]]:
        sides = zip(self.effect.inputs, self._grids, zip(*places, strict=True), strict=True)
        return {name: [grid.get(at, at) for at in side] for name, grid, side in sides}

    @cached_property
    def start(self) -> Label:
        """What the first input is changed from: its typical value, or else its commonest label."""
        name = self.effect.inputs[0]
        if self.shape != "labels" or len(self.places) == 1 or self.inputs[0].type == "category":
            return self.row.cells[name]
        return self.places[int(np.argmax(self.shares))][0]

    @cached_property
    def rises(self) -> Floats:
        return self.row.rises(self.values_at(self.places), self._start_values)

    @cached_property
    def points(self) -> list[Point]:
        """To draw: what each change adds to the log-odds, with its band."""
        points = [
            stored | {"at": [*at], "log_odds": rise}
            for stored, at, rise in zip(self._stored, self.places, self.rises.tolist(), strict=True)
        ]
        if "high" in points[0]:
            errors = self.row.errors(self.values_at(self.places), self._start_values)
            for point, margin in zip(points, Z_95 * errors * (self.rises != 0), strict=True):
                point["low"], point["high"] = point["log_odds"] - margin, point["log_odds"] + margin
        return points

    @cached_property
    def heights(self) -> dict[Label, float]:
        """For an effect of one input, the rise at each number or label."""
        return {at[0]: rise for at, rise in zip(self.places, self.rises.tolist(), strict=True)}

    @cached_property
    def shares(self) -> list[float]:
        """The share of training rows at each point. Format 1 stored them only with the levels."""
        feature, even = self.inputs[0], 1 / len(self._stored)
        if "share" not in self._stored[0] and feature.type == "category":
            codes = [feature.codes.get(str(point["at"][0])) for point in self._stored]
            return [even if code is None else feature.shares[code] for code in codes]
        return [point.get("share", even) for point in self._stored]

    @cached_property
    def importance(self) -> float | None:
        """How far the training rows' values move the log-odds from their mean, on average.

        For an effect that acts alone, that is the mean size of its contribution, which is stored.
        """
        if len(self._stored) == 1 or not (self.partners or self.shape == "pair"):
            return self.effect.importance
        mean = self.rises @ self.shares / (sum(self.shares) or 1)
        return float(np.abs(self.rises - mean) @ self.shares)

    @cached_property
    def numbers(self) -> list[float]:
        return [float(at[0]) for at in self.places]

    @cached_property
    def usual_numbers(self) -> list[float]:
        """The points without the tails, in which few rows lie."""
        cumulative = np.cumsum(self.shares)
        first, last = np.searchsorted(cumulative, cumulative[-1] * np.array([_TAIL, 1 - _TAIL]))
        return self.numbers[first : last + 1] if first < last else self.numbers

    @cached_property
    def slope(self) -> float | None:
        """The log-odds per unit, if the profile is a straight line, beyond its points too."""
        feature = self.inputs[0]
        if self.shape != "number" or feature.type != "number" or len(self.places) < 2:
            return None
        x = self.numbers + ([] if feature.flag else [2 * self.numbers[-1] - self.numbers[0]])
        y = self.row.rises({feature.name: x}, {feature.name: x[0]})
        slope = float(y[-1] / (x[-1] - x[0]))
        return slope if np.allclose(y, slope * np.subtract(x, x[0]), atol=_ROUNDING) else None

    def could_be_chance(self, *end: Label, start: Label | None = None) -> bool:
        """Whether the 95% interval of a change is known to include 0.

        The change is told because it stands out, so Bonferroni's rule counts its rivals.
        """
        is_one_term = len(self.coefficients) == 1 and not (self.partners or self.shape == "pair")
        if is_one_term and (self.effect.is_main or "high" not in self._stored[0]):
            return includes_zero(self.coefficients[0].ci_low, self.coefficients[0].ci_high)
        origin = {} if start is None else {self.inputs[0].name: self._grids[0].get(start, start)}
        change = self.values_at([end]), origin
        choices = len(self.places) - 1
        if self.shape != "labels":  # neighbouring points move together
            choices = 1 if self.slope is not None else min(choices, _STRETCHES ** len(self.inputs))
        margin = NormalDist().inv_cdf(1 - 0.025 / max(choices, 1)) * self.row.errors(*change)[0]
        return bool(abs(self.row.rises(*change)[0]) < margin)

    @cached_property
    def _grids(self) -> list[dict[Label, Any]]:
        return self.effect.grids(self.row.scope)

    @property
    def _start_values(self) -> dict[str, Any]:
        feature, grid = self.inputs[0], self._grids[0]
        if feature.type == "text":  # a word is set against a text that lacks it
            return {feature.name: feature.missing_value}
        return {feature.name: grid.get(self.start, self.row.values[feature.name])}

    def _rounded(self, labels: Sequence[Any]) -> Sequence[Label]:
        """To three digits, or as many more as keep each number close beside its neighbours."""
        if isinstance(labels[0], str) or len(numbers := sorted(set(labels))) < 2:
            return labels
        gaps = np.diff([-math.inf, *numbers, math.inf])
        rounded = {}
        for number, gap in zip(numbers, np.minimum(gaps[:-1], gaps[1:]).tolist(), strict=True):
            unit = min(gap / 3, abs(number) / 100 or 1, 1)
            near = round(number, math.ceil(-math.log10(unit)))
            rounded[number] = number if near in self.row.rules.missing else near
        return [rounded[label] for label in labels]


def includes_zero(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and low <= 0 <= high
