"""Curves and pairs that were learned on a sample, fitted on all the rows of a large table."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitd.model.effects.pair import Pair
from logitd.model.expression import Floats
from logitd.model.version import Form
from logitd.training.fit.dataset import SINGLE_ROUNDING, Dataset
from logitd.training.fit.design import Design
from logitd.training.fit.encoding import make_encoder
from logitd.training.fit.kernel import Weigh
from logitd.training.fit.linear import Fitted
from logitd.training.fit.objective import Objective, Penalty
from logitd.training.fit.solvers import Solution, newton
from logitd.training.rows import TrainingRows

_TOLERANCE = 1e-5


class Structure(NamedTuple):
    """A design with curves and pairs, its strengths, and its fit on a sample."""

    design: Design
    objective: Objective
    solution: Solution
    """Its Hessian is over the sample's rows, weighted to stand for the table's."""
    dispersions: Floats
    weight: float
    """The total weight that the sample stands for."""

    @property
    def form(self) -> Form:
        return (
            "pairs" if any(isinstance(effect, Pair) for effect in self.design.effects) else "curves"
        )

    def fitted(self) -> Fitted:
        return Fitted(
            self.design, self.objective, self.solution, Penalty("l2"), self.form, self.dispersions
        )


@dataclass(frozen=True)
class Finisher:
    """Only gradients are summed over all the rows. The sample's Hessian stands in for theirs."""

    structure: Structure
    rows: TrainingRows

    @cached_property
    def data(self) -> Dataset:
        design, count = self.structure.design, sum(self.rows.census.rows)
        has_factors = any(e.factor(design.scope) and e.shape(design.scope) for e in design.effects)
        encoder = make_encoder(design, count, np.float64 if has_factors else np.float32)
        return replace(Dataset.of_table(self.rows, design, encoder), rounding=SINGLE_ROUNDING)

    def fit(self, weigh: Weigh, start: Floats | None = None) -> Fitted:
        """Where the sample is the whole table, the structure's own fit is the answer."""
        structure = self.structure
        if self.rows.sample.is_whole:
            return structure.fitted()
        data = replace(self.data, weigh=weigh)
        ridge, sampled = structure.objective.ridge, structure.solution.point.hessian
        assert ridge is not None
        assert sampled is not None
        hessian = (sampled - ridge) * (data.weight_in_use() / structure.weight) + ridge
        objective = replace(structure.objective, data=data)
        start = structure.solution.theta if start is None else start
        solution = newton(objective, start, hessian, _TOLERANCE, hessians="never")
        solution = solution._replace(point=solution.point._replace(hessian=hessian))
        return structure._replace(objective=objective, solution=solution).fitted()
