"""A number's smooth effect: straight between knots, and flat beyond the outer ones."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator

from logitd.model.effects.base import Effect, Scope
from logitd.model.effects.line import number_input
from logitd.model.expression import Axis, KnotAxis


def _rising(knots: list[float]) -> list[float]:
    if len(knots) < 2 or knots != sorted(set(knots)):
        raise ValueError("there must be two or more knots, each above the last")
    return knots


Knots = Annotated[list[float], AfterValidator(_rising)]


def knot_axis(scope: Scope, name: str, knots: list[float]) -> KnotAxis:
    return KnotAxis(number_input(scope, name).name, tuple(knots))


class Curve(Effect):
    kind: Literal["curve"] = "curve"
    """A curve in a number, with a value at each knot."""
    knots: Knots
    """Where the curve may bend."""

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return (knot_axis(scope, self.inputs[0], self.knots),)

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [{knot: knot for knot in self.knots}]
