"""From the regression's coefficients on the last columns to coefficients on the inputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitd.from_sklearn.columns import Column, Input, Untranslatable, is_null, plain

Row = dict[str, Any]


@dataclass(frozen=True)
class Effect:
    """One input's share of the log-odds."""

    input: Input
    columns: list[Column]
    """Each multiplied by its coefficient."""

    @property
    def weight(self) -> float:
        return math.fsum(column.slope for column in self.columns if column.kind == "value")

    @property
    def takes_null(self) -> bool:
        return all(column.takes_null for column in self.columns)

    @property
    def fill(self) -> Any:
        """None where a missing value is refused, or has only a term of its own."""
        fills = [column.fill for column in self.columns if column.fill is not None]
        return fills[0] if fills and self.takes_null else None

    def feature(self, rows: list[Row]) -> dict[str, Any]:
        source = self.input
        feature: dict[str, Any] = {"name": source.name, "type": "number"}
        if source.levels:
            feature |= {"type": "category", "levels": list(map(plain, source.levels))}
        elif any(isinstance(plain(row[source.name]), bool) for row in rows):
            feature["flag"] = True
        if source.mean is not None and not source.levels:
            feature["mean"] = source.mean
        if self.fill is not None:
            feature["fill"] = plain(self.fill) if source.levels else float(self.fill)
        return feature

    def coefficients(self) -> Iterator[tuple[str, float]]:
        name, fill = self.input.name, self.fill
        if not self.input.levels:
            yield name, self.weight
        by_level: dict[Any, float] = {}
        for column in self.columns:
            for level in column.hot:
                by_level[level] = by_level.get(level, 0.0) + column.slope
        for level in self.input.levels:
            if level in by_level:
                yield f"{name}={plain(level)}", by_level[level]
        beyond_fill = math.fsum(column.slope * column.term_beyond(fill) for column in self.columns)
        if self.takes_null and (beyond_fill or fill is None):
            yield f"{name}=(missing)", beyond_fill


def collect(columns: list[Column], regression: Any) -> tuple[float, list[Effect]]:
    """The intercept in the inputs' own units, and the effect of each input that is used."""
    import numpy as np

    stored = regression.coef_
    weights = (stored.toarray() if hasattr(stored, "toarray") else stored)[0]
    weighted = [column.scaled(weight) for column, weight in zip(columns, weights, strict=True)]
    by_input: dict[Input, list[Column]] = {}
    for column in weighted:
        if column.kind == "value" and column.input.levels:
            raise Untranslatable(
                f"{column.input.name!r} is used both as a number and as a category. "
                "Give each use a column of its own."
            )
        by_input.setdefault(column.input, []).append(column)
    offsets = [np.ravel(regression.intercept_)[0], *(column.offset for column in weighted)]
    return math.fsum(offsets), [Effect(source, own) for source, own in by_input.items()]


def missing_spellings(inputs: list[Input]) -> dict[str, list[str]]:
    """`na_values`, if imputers look for a value such as -999. A model has one list for all."""
    markers = {plain(source.gap) for source in inputs if not is_null(source.gap)}
    for marker in markers:
        for source in inputs:
            levels = list(map(plain, source.levels))
            could_hold = marker in levels or (not levels and not isinstance(marker, str))
            if could_hold and plain(source.gap) != marker:
                raise Untranslatable(
                    f"{marker!r} is a missing value in some inputs and a real one in "
                    f"{source.name!r}. Write missing values as NaN, and fit again."
                )
    return {"na_values": sorted(map(str, markers))} if markers else {}
