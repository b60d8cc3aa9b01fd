"""An effect's points as they are drawn and compared, and how sure the difference between two is."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import combinations
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from logitd.arrays import Z_95, Floats
from logitd.model.arrays import Columns
from logitd.model.covariance import combine, unpack
from logitd.model.effects import Effect, Point, Scope
from logitd.model.inputs import Input
from logitd.model.version import Coefficient, Draft

Label = float | str
_TAIL = 0.025
_ROUNDING = 1e-6
_STRETCHES = 4
"""A curve gives about so many independent chances to find a rise or a fall."""


def profiles(version: Draft, bands: bool = True) -> list["EffectProfile"]:
    """The most important first. Those of a model that was fitted elsewhere keep their order."""
    scope, coefficients = version.scope, _coefficients(version)
    roots, pairs = _covariance_roots(version) if bands else {}, _pairs(version, scope)
    ranked = sorted(version.effects, key=lambda effect: -(effect.importance or 0))
    return [
        EffectProfile(effect, scope, pairs[effect.name], coefficients[effect.name], roots)
        for effect in ranked
        if effect.points
    ]


class EffectProfile:
    def __init__(
        self,
        effect: Effect,
        scope: Scope,
        pairs: list[Effect],
        coefficients: list[Coefficient],
        roots: Mapping[str, Floats],
    ) -> None:
        """`pairs` are the effects in which this one's input acts together with another."""
        self.effect, self.name, self.coefficients = effect, effect.name, coefficients
        self.inputs = [scope.inputs[name] for name in effect.inputs]
        self._scope, self._pairs, self._roots = scope, pairs, roots

    @property
    def shape(self) -> Literal["number", "labels", "pair"]:
        at = self.effect.points[0]["at"]
        return "pair" if len(at) == 2 else "labels" if isinstance(at[0], str) else "number"

    @cached_property
    def points(self) -> list[Point]:
        """The effect's own points, as they hold for a row that is otherwise average.

        A product such as age * dose holds a slope in age at the average dose. That slope moves
        from the product to the effect of age, so that each drawing can be read by itself.
        """
        if self.effect.kind == "words":  # format 2 drew each word as a text of that word alone
            return self.effect.draw(self._scope)
        stored = self.effect.points
        if not self._pairs and self.shape != "pair":
            return stored
        labels = [point["at"] for point in stored]
        heights = sum(
            sign * columns.evaluate(effect.expression(self._scope))
            for sign, effect, columns in self._summands(labels)
        )
        if np.allclose(heights, [point["log_odds"] for point in stored], atol=_ROUNDING):
            return stored
        moved = [point.copy() for point in stored]
        for point, height in zip(moved, np.asarray(heights).tolist(), strict=True):
            point["log_odds"] = height
        if self._roots:
            margins = Z_95 * np.linalg.norm(self._error_roots(labels), axis=1)
            for point, margin in zip(moved, margins.tolist(), strict=True):
                point["low"], point["high"] = point["log_odds"] - margin, point["log_odds"] + margin
        return moved

    @cached_property
    def heights(self) -> dict[Label, float]:
        """For an effect of one input, the log-odds at each number or label."""
        return {point["at"][0]: point["log_odds"] for point in self.points}

    @cached_property
    def shares(self) -> list[float]:
        """The share of training rows at each point. Format 1 stored them only with the levels."""
        feature, even = self.inputs[0], 1 / len(self.points)
        if "share" not in self.points[0] and feature.type == "category":
            codes = [feature.codes.get(str(point["at"][0])) for point in self.points]
            return [even if code is None else feature.shares[code] for code in codes]
        return [point.get("share", even) for point in self.points]

    @cached_property
    def numbers(self) -> list[float]:
        return [float(at) for at in self.heights]

    @cached_property
    def usual_numbers(self) -> list[float]:
        """The points without the tails, in which few rows lie."""
        cumulative = np.cumsum(self.shares)
        first, last = np.searchsorted(cumulative, cumulative[-1] * np.array([_TAIL, 1 - _TAIL]))
        return self.numbers[first : last + 1] if first < last else self.numbers

    @cached_property
    def slope(self) -> float | None:
        """The log-odds per unit, if the points lie on a straight line."""
        if self.shape != "number" or len(self.points) < 2:
            return None
        x, y = np.array(self.numbers), np.array([*self.heights.values()])
        slope = float((y[-1] - y[0]) / (x[-1] - x[0]))
        return slope if np.allclose(y, y[0] + slope * (x - x[0]), atol=_ROUNDING) else None

    def could_be_chance(self, start: Label | None, end: Label, difference: float) -> bool:
        """Whether the 95% interval of a difference is known to include 0.

        With no `start`, the difference is from a row that is at none of the points.
        """
        if (
            len(self.coefficients) == 1
            and not self._pairs
            and self.coefficients[0].ci_low is not None
        ):
            return includes_zero(self.coefficients[0].ci_low, self.coefficients[0].ci_high)
        if self._roots and start is not None:
            first, second = self._error_roots([[start], [end]])
            return self.is_doubtful(difference, float(np.linalg.norm(second - first)))
        errors = {
            p["at"][0]: (p["high"] - p["log_odds"]) / Z_95 for p in self.points if "high" in p
        }
        if errors:  # with no covariance, the error of a difference is at most the sum of the errors
            return self.is_doubtful(difference, errors.get(start, 0) + errors.get(end, 0))  # type: ignore[arg-type]
        terms = {own.term: own.std_error or 0 for own in self.coefficients}  # format 1 has no bands
        first_error, second_error = (terms.get(f"{self.name}={at}", 0) for at in (start, end))
        return self.is_doubtful(difference, abs(second_error - first_error))

    def is_doubtful(self, difference: float, error: float) -> bool:
        """A difference is told because it stands out, so Bonferroni's rule counts its rivals."""
        choices = len(self.points) - 1
        if self.shape != "labels":  # neighbouring points move together
            choices = 1 if self.slope is not None else min(choices, _STRETCHES ** len(self.inputs))
        return abs(difference) < NormalDist().inv_cdf(1 - 0.025 / max(choices, 1)) * error

    def _error_roots(self, labels: list[list[Label]]) -> Floats:
        """A row for each place. Its length is the standard error of the log-odds there."""
        scope = self._scope
        return np.asarray(
            sum(
                sign * combine(self._roots[effect.name], effect.corners(scope, columns))
                for sign, effect, columns in self._summands(labels)
            )
        )

    def _summands(self, labels: list[list[Label]]) -> Iterator[tuple[int, Effect, Columns]]:
        """With 0 for an average value: f(a) - f(0), or f(a, b) - f(a, 0) - f(0, b) + f(0, 0)."""
        scope, effects = self._scope, [self.effect, *self._pairs]
        involved: list[Input] = [scope.inputs[name] for own in effects for name in own.inputs]
        average = {own.name: own.column([own.missing_value] * len(labels)) for own in involved}
        given: dict[str, Any] = {
            feature.name: feature.column([grid.get(at, at) for at in own])
            for feature, grid, own in zip(
                self.inputs, self.effect.grids(scope), zip(*labels, strict=True), strict=True
            )
        }
        for count in range(len(given) + 1):
            for names in combinations(given, count):
                columns = Columns(average | {name: given[name] for name in names})
                yield from (((-1) ** (len(given) - count), effect, columns) for effect in effects)


def includes_zero(low: float | None, high: float | None) -> bool:
    return low is not None and high is not None and low <= 0 <= high


def _covariance_roots(version: Draft) -> dict[str, Floats]:
    return {e.name: unpack(e.covariance) for e in version.effects if e.covariance}


def _pairs(version: Draft, scope: Scope) -> dict[str, list[Effect]]:
    """The effects of two inputs, by the name of each of those inputs' main effects."""
    found = defaultdict[str, list[Effect]](list)
    for pair in (effect for effect in version.effects if len(effect.inputs) == 2):
        for main in filter(None, map(scope.main_effects.get, pair.inputs)):
            found[main.name].append(pair)
    return found


def _coefficients(version: Draft) -> dict[str, list[Coefficient]]:
    """By the names of their effects, which format 1 and imports tell only through `terms`."""
    names = {t.label: t.label if t.kind == "missing" else t.input for t in version.terms}
    found = defaultdict(list)
    for coefficient in version.coefficients:
        name = coefficient.effect or names.get(coefficient.term, "")
        found[name].append(coefficient)
    return found
