"""What two inputs do together, beyond what each does alone."""

from typing import Any, Literal

from logitd.model.effects.base import Effect, Scope
from logitd.model.effects.curve import Knots, knot_axis
from logitd.model.effects.levels import level_axis
from logitd.model.expression import Axis


class Pair(Effect):
    kind: Literal["pair"] = "pair"
    """A surface over two inputs. It is 0 where either is missing or unknown."""
    knots: tuple[Knots | None, Knots | None]
    """Each input's knots, or null for a category."""

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return tuple(
            knot_axis(scope, name, knots) if knots else level_axis(scope, name)
            for name, knots in zip(self.inputs, self.knots, strict=True)
        )

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [
            {knot: knot for knot in knots} if knots else scope.inputs[name].grid()
            for name, knots in zip(self.inputs, self.knots, strict=True)
        ]
