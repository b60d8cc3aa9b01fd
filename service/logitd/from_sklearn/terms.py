"""From the regression's coefficients on the last columns to coefficients on the features."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from logitd.from_sklearn.steps import Column, Feature, Untranslatable, is_null, plain

Row = dict[str, Any]


@dataclass(frozen=True)
class Terms:
    """The columns that the pipeline makes of one feature, each multiplied by its coefficient."""

    feature: Feature
    columns: list[Column]

    @property
    def slope(self) -> float:
        return math.fsum(column.slope for column in self.columns if column.kind == "value")

    @property
    def takes_null(self) -> bool:
        return all(column.takes_null for column in self.columns)

    @property
    def fill(self) -> Any:
        """None where a missing value is refused, or has only a term of its own."""
        fills = [column.fill for column in self.columns if column.fill is not None]
        return fills[0] if fills and self.takes_null else None

    @property
    def _marker_as_level(self) -> list[Any]:
        """A marker such as `?` is listed as a level, since an exact category knows no others."""
        levels, marker = self.feature.levels, self.feature.marker
        is_own = levels and self.takes_null and not is_null(marker) and marker not in levels
        return [marker] if is_own else []

    def described(self, rows: list[Row]) -> dict[str, Any]:
        """The entry in a description's `features`."""
        name, levels = self.feature.name, [*self.feature.levels, *self._marker_as_level]
        entry: dict[str, Any] = {"name": name, "type": "category" if levels else "number"}
        if levels:
            entry |= {"levels": list(map(plain, levels)), "exact": True}
        elif any(isinstance(plain(row[name]), bool) for row in rows):
            entry["flag"] = True
        if self.feature.mean is not None and not levels:
            entry["mean"] = self.feature.mean
        if self.fill is not None:
            entry["fill"] = plain(self.fill) if levels else float(self.fill)
        return entry

    def coefficients(self) -> Iterator[tuple[str, float]]:
        name, fill = self.feature.name, self.fill
        if not self.feature.levels:
            yield name, self.slope
        by_level = defaultdict[Any, float](float)
        for column in self.columns:
            for level in column.hot:
                by_level[level] += column.slope
        for level in self.feature.levels:
            if level in by_level:
                yield f"{name}={_spelled(level)}", by_level[level]
        beyond_fill = math.fsum(column.slope * column.term_beyond(fill) for column in self.columns)
        for marker in self._marker_as_level:
            yield (
                f"{name}={_spelled(marker)}",
                beyond_fill + (0 if fill is None else by_level[fill]),
            )
        if self.takes_null and (beyond_fill or fill is None):
            yield f"{name}=(missing)", beyond_fill


def _spelled(level: Any) -> str:
    value = plain(level)
    return str(value).lower() if isinstance(value, bool) else str(value)


def collect(columns: list[Column], regression: Any) -> tuple[float, list[Terms]]:
    """The intercept in the features' own units, and the terms of each feature that is used."""
    import numpy as np

    stored = regression.coef_
    coefficients = (stored.toarray() if hasattr(stored, "toarray") else stored)[0]
    scaled = [column.scaled(factor) for column, factor in zip(columns, coefficients, strict=True)]
    by_feature: dict[Feature, list[Column]] = {}
    for column in scaled:
        if column.kind == "value" and column.feature.levels:
            raise Untranslatable(
                f"{column.feature.name!r} is used both as a number and as a category. "
                "Give each use a column of its own."
            )
        by_feature.setdefault(column.feature, []).append(column)
    offsets = [np.ravel(regression.intercept_)[0], *(column.offset for column in scaled)]
    return math.fsum(offsets), [Terms(feature, own) for feature, own in by_feature.items()]


def missing_spellings(features: list[Feature]) -> dict[str, list[str]]:
    """`na_values`, if imputers look for a number such as -999. A model has one list for all."""
    numbers = [feature for feature in features if not feature.levels]
    markers = {plain(feature.marker) for feature in numbers if not is_null(feature.marker)}
    for marker in markers:
        for feature in numbers:
            if not isinstance(marker, str) and plain(feature.marker) != marker:
                raise Untranslatable(
                    f"{marker!r} is a missing value in some inputs and a real one in "
                    f"{feature.name!r}. Write missing values as NaN, and fit again."
                )
    return {"na_values": sorted(map(str, markers))} if markers else {}
