"""The hour, weekday or month of a date, with a coefficient for each that training saw."""

from collections.abc import Iterator
from typing import Any, Literal, Self

import numpy as np

from logitd.model.effects.base import Effect, Sample, Scope, Terms
from logitd.model.expression import Axis, CodeAxis
from logitd.model.inputs import AnyInput, DateInput
from logitd.model.inputs.date import NO_DATE, PARTS, PartName
from logitd.options import TrainOptions


class Calendar(Effect):
    kind: Literal["calendar"] = "calendar"
    """A value for each hour, weekday or month. One that training never saw counts as average."""
    part: PartName
    """Which part of the date."""

    @classmethod
    def plan(cls, feature: AnyInput, options: TrainOptions) -> Iterator[Self]:
        if isinstance(feature, DateInput):
            for part in feature.shares:
                yield cls(name=f"{part}({feature.name})", inputs=[feature.name], part=part)

    def axes(self, scope: Scope) -> tuple[Axis, ...]:
        part, seen = PARTS[self.part], list(self._shares(scope))
        points = np.full(len(part.labels), len(seen))
        points[seen] = np.arange(len(seen))
        by_code = np.append(points[part.place(np.arange(NO_DATE))], len(seen))
        return (CodeAxis(self.inputs[0], len(seen) + 1, by_code),)

    def terms(self, scope: Scope, sample: Sample) -> Terms:
        shares, labels = self._shares(scope), PARTS[self.part].labels
        names = [f"{self.name}={labels[place]}" for place in shares]
        return Terms(None, names, shares=list(shares.values()), reference=0)

    def grids(self, scope: Scope) -> list[dict[float | str, Any]]:
        stride, labels = PARTS[self.part]
        return [{labels[place]: place * stride for place in self._shares(scope)}]

    def _shares(self, scope: Scope) -> dict[int, float]:
        """Of the labels that training saw, by their places."""
        shares = scope.input(self.inputs[0], DateInput).shares[self.part]
        return {place: share for place, share in enumerate(shares) if share}
