"""A design at one value of theta: its effects' tables, and the log-odds that they give."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from logitd.model.arrays import Columns
from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.training.fit.design import Design


@dataclass(frozen=True)
class Estimate:
    design: Design
    theta: Floats

    @cached_property
    def effects(self) -> list[Effect]:
        design, cells = self.design, (self.design.to_cells @ self.theta).tolist()
        return [
            effect
            if at in design.fixed
            else effect.model_copy(update={"values": cells[design.cells(at)]})
            for at, effect in enumerate(design.effects)
        ]

    @cached_property
    def baseline(self) -> float:
        """The log-odds of the average row, which lies in each table's last cell."""
        scope = self.design.scope
        averages = (e.centre(scope) * e.values[-1] for e in self.effects if e.shape(scope))
        return math.fsum([self.theta[0], *averages])

    def contributions(self, columns: Columns) -> Iterator[Floats]:
        """Each effect's, for some training rows."""
        for effect in self.effects:
            if sparse.issparse(words := columns.values[effect.inputs[0]]):
                yield words @ np.array(effect.values)
            else:
                yield columns.evaluate(effect.expression(self.design.scope))

    def log_odds(self, columns: Columns) -> Floats:
        return np.asarray(sum(self.contributions(columns), start=np.asarray(self.baseline)))
