"""The product terms of R's `a:b`: each term of one input times each term of the other."""

import itertools
from functools import reduce
from typing import Any, Literal

import numpy as np

from logitd.arrays import Floats
from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, Expression, Multiply


class Product(Effect):
    kind: Literal["product"] = "product"
    """The product of two inputs' own effects, as `interactions` asks for."""

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        return tuple(axis for part in self._parts(scope) for axis in part.axes(scope))

    def factor(self, scope: Scope) -> Expression | None:
        factors = [factor for part in self._parts(scope) if (factor := part.factor(scope))]
        return reduce(Multiply, factors) if factors else None

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        (left, left_names), (right, right_names) = (
            _contrasts(part.terms(scope, sample)) for part in self._parts(scope)
        )
        names = [":".join(pair) for pair in itertools.product(left_names, right_names)]
        return Terms(np.kron(left, right).astype(np.float64), names, self.spread(scope, sample))

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        return [part.grids(scope)[0] for part in self._parts(scope)]

    def _parts(self, scope: Scope) -> list[Effect]:
        return [scope.main_effects[name] for name in self.inputs]


def _contrasts(terms: Terms) -> tuple[Floats, list[str]]:
    """An effect's basis and names, without its reference level."""
    basis = terms.basis
    if basis is None:
        basis = np.vstack([np.eye(len(terms.names)), terms.shares])
    kept = [place for place in range(len(terms.names)) if place != terms.reference]
    return basis[:, kept], [terms.names[place] for place in kept]
