"""Following each feature through a pipeline: what each kind of step does to its columns."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

OTHER = "(other)"
Row = dict[str, Any]


class Untranslatable(ValueError):
    """The estimator does something that a description cannot say."""


@dataclass(eq=False)
class Feature:
    """A column that the estimator is given, and what the steps reveal about it."""

    name: str
    levels: list[Any] = field(default_factory=list)
    """With `OTHER` if an unseen value is let through."""
    marker: Any = math.nan
    """How the estimator expects a missing value to be written."""
    mean: float | None = None
    columns: list["Column"] = field(default_factory=list)
    """Those that reach the regression, each multiplied by its coefficient."""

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
        is_listed = is_null(self.marker) or self.marker in self.levels
        return [self.marker] if self.levels and self.takes_null and not is_listed else []

    def described(self, rows: list[Row]) -> dict[str, Any]:
        """The entry in a description's `features`."""
        name, levels = self.name, [*self.levels, *self._marker_as_level]
        entry: dict[str, Any] = {"name": name, "type": "category" if levels else "number"}
        if levels:
            entry |= {"levels": list(map(plain, levels)), "exact": True}
        elif any(isinstance(plain(row[name]), bool) for row in rows):
            entry["flag"] = True
        if self.mean is not None and not levels:
            entry["mean"] = self.mean
        if self.fill is not None:
            entry["fill"] = plain(self.fill) if levels else float(self.fill)
        return entry

    def coefficients(self) -> Iterator[tuple[str, float]]:
        name, fill = self.name, self.fill
        if not self.levels:
            yield name, self.slope
        by_level = defaultdict[Any, float](float)
        for column in self.columns:
            for level in column.hot:
                by_level[level] += column.slope
        for level in self.levels:
            if level in by_level:
                yield f"{name}={_spelled(level)}", by_level[level]
        beyond_fill = math.fsum(column.slope * column.term_beyond(fill) for column in self.columns)
        at_fill = 0 if fill is None else by_level[fill]
        for marker in self._marker_as_level:
            yield f"{name}={_spelled(marker)}", at_fill + beyond_fill
        if self.takes_null and (beyond_fill or fill is None):
            yield f"{name}=(missing)", beyond_fill


def _spelled(level: Any) -> str:
    value = plain(level)
    return str(value).lower() if isinstance(value, bool) else str(value)


@dataclass(frozen=True)
class Column:
    """offset + slope * term, where the term is a feature's value or an indicator of 0 or 1."""

    feature: Feature
    kind: Literal["value", "level", "missing"] = "value"
    slope: float = 1.0
    offset: float = 0.0
    hot: frozenset[Any] = frozenset()
    """The levels for which a `level` term is 1, with None for a missing value."""
    takes_null: bool = False
    fill: Any = None
    """The value or the level that an imputer puts for a missing one."""

    @property
    def is_raw(self) -> bool:
        return (self.kind, self.slope, self.offset) == ("value", 1, 0)

    def scaled(self, factor: float, shift: float = 0) -> "Column":
        """factor * column + shift"""
        factor, shift = float(factor), float(shift)
        return replace(self, slope=self.slope * factor, offset=self.offset * factor + shift)

    def unscaled(self, number: float) -> float:
        """The value of the feature at which this column holds a number."""
        return (float(number) - self.offset) / self.slope

    def term_beyond(self, fill: Any) -> float:
        """How far the term for a missing value lies from the term for `fill`, or from 0."""
        if self.kind == "value":
            return float(self.fill or 0) - float(fill or 0)
        if self.kind == "level":
            return (self.fill in self.hot) - (fill is not None and fill in self.hot)
        return 1


def is_null(value: Any) -> bool:
    """None, NaN, pandas' NA or NaT."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def plain(value: Any) -> Any:
    """The value as JSON holds it."""
    if is_null(value):
        return None
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return int(value)
    return value if isinstance(value, str | int | float) else str(value)


def kind_of(step: Any) -> str | None:
    """The name of scikit-learn's own class. A subclass from elsewhere could do anything."""
    return type(step).__name__ if type(step).__module__.startswith("sklearn.") else None


Columns = list[Column]


def steps_of(estimator: Any) -> list[Any]:
    """What a row passes through, in order, with pipelines and searches opened."""
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    if kind_of(estimator) == "Pipeline":
        return [step for _, part in estimator.steps for step in steps_of(part)]
    return [] if estimator in (None, "passthrough") else [estimator]


def follow(steps: Iterable[Any], columns: Columns) -> Columns:
    """The columns that come out of these steps."""
    for step in steps:
        kind = kind_of(step)
        rule = _select if kind and hasattr(step, "get_support") else _RULES.get(kind or "")
        if rule is None:
            raise refusal(step, f"is none of Pipeline, {', '.join(_RULES)} or a feature selector")
        if getattr(step, "clip", False):
            raise refusal(step, "has clip=True, which is not linear")
        columns = list(rule(step, columns))
    return columns


def refusal(step: Any, reason: str) -> Untranslatable:
    return Untranslatable(
        f"The step {type(step).__name__} cannot be translated: it {reason}. "
        "Do its work before the pipeline, and fit on the columns that result."
    )


def _column_transformer(step: Any, columns: Columns) -> Iterator[Column]:
    names = list(getattr(step, "feature_names_in_", ()))
    for name, part, selection in step.transformers_:
        chosen = [columns[index] for index in _indices(selection, names, len(columns))]
        if chosen and part != "drop":
            factor = (step.transformer_weights or {}).get(name, 1)
            yield from (column.scaled(factor) for column in follow(steps_of(part), chosen))


def _indices(selection: Any, names: list[str], count: int) -> list[int]:
    """A selection is names, positions, a mask, or a slice of names or positions."""
    import numpy as np

    if isinstance(selection, slice):
        start, stop = selection.start, selection.stop
        start = names.index(start) if isinstance(start, str) else start
        stop = names.index(stop) + 1 if isinstance(stop, str) else stop
        return list(range(count)[start : stop : selection.step])
    keys = np.atleast_1d(selection).tolist()
    if all(isinstance(key, bool) for key in keys):
        return [index for index, chosen in enumerate(keys) if chosen]
    return [names.index(key) if isinstance(key, str) else key for key in keys]


def _function(step: Any, columns: Columns) -> Columns:
    if step.func is not None:  # without one it is how "passthrough" is stored
        raise refusal(step, "runs a function")
    return columns


def _select(step: Any, columns: Columns) -> Columns:
    return [column for column, kept in zip(columns, step.get_support(), strict=True) if kept]


def _standard_scaler(step: Any, columns: Columns) -> Iterator[Column]:
    for index, column in enumerate(columns):
        if step.mean_ is not None and column.kind == "value" and not is_null(step.mean_[index]):
            column.feature.mean = column.unscaled(step.mean_[index])
    return _rescale(columns, step.mean_ if step.with_mean else None, step.scale_)


def _rescale(columns: Columns, centres: Any, scales: Any) -> Iterator[Column]:
    for index, column in enumerate(columns):
        centred = column if centres is None else column.scaled(1, -centres[index])
        yield centred if scales is None else centred.scaled(1 / float(scales[index]))


def _imputer(step: Any, columns: Columns) -> Iterator[Column]:
    marker = step.missing_values
    can_be_missing = [column.kind == "value" and not column.takes_null for column in columns]
    if not is_null(marker) and not all(
        column.is_raw and not column.takes_null for column in columns
    ):
        raise refusal(step, f"looks for {marker!r} in values that an earlier step has changed")
    for column, is_imputed, fill in zip(columns, can_be_missing, _fills(step), strict=True):
        if is_imputed:
            column.feature.marker = marker
            if is_null(fill):
                continue  # training saw no value, so the imputer drops the column
            fill = fill if column.is_raw else column.unscaled(fill)
            column = replace(column, takes_null=True, fill=fill)
        yield column
    for index in step.indicator_.features_ if step.add_indicator else ():
        yield Column(
            columns[index].feature, "missing", float(can_be_missing[index]), takes_null=True
        )


def _fills(imputer: Any) -> Any:
    """An imputer that was fitted on float32 rounds its statistics to that before it uses them."""
    dtype = getattr(imputer, "_fill_dtype", None)
    return imputer.statistics_.astype(dtype) if dtype == "float32" else imputer.statistics_


def _one_hot_encoder(step: Any, columns: Columns) -> Iterator[Column]:
    for index, column in enumerate(columns):
        feature, seen = column.feature, list(step.categories_[index])
        if not column.is_raw or feature.levels:
            raise refusal(step, f"encodes {feature.name!r} after it was scaled or encoded")
        if OTHER in seen:
            raise refusal(step, f"has a level of {feature.name!r} with the reserved name {OTHER}")
        nulls = [level for level in seen if is_null(level)]
        if len(nulls) > 1 or (nulls and column.takes_null and not is_null(column.fill)):
            raise refusal(step, f"tells two kinds of missing {feature.name!r} apart")
        if nulls and not column.takes_null:
            feature.marker = nulls[0]
        lenient = step.handle_unknown != "error"
        feature.levels = [level for level in seen if not is_null(level)] + [OTHER] * lenient
        fill = None if nulls else column.fill if column.fill in feature.levels else OTHER
        if fill == OTHER and "" in feature.levels:  # it was fitted on blanks for missing values
            feature.marker = fill = ""
        takes_null = fill != OTHER or lenient
        for group in _groups(step, index):
            yield Column(feature, "level", hot=group, takes_null=takes_null, fill=fill)


def _groups(encoder: Any, index: int) -> list[frozenset[Any]]:
    """The levels that each of one feature's columns stands for. Infrequent ones share the last."""
    seen = _nulls_as_none(encoder.categories_[index])
    infrequent = getattr(encoder, "infrequent_categories_", None)
    rare = set(_nulls_as_none(infrequent[index] if infrequent else None))
    groups = [frozenset([level]) for level in seen if level not in rare]
    if rare:
        takes_unseen = encoder.handle_unknown in ("infrequent_if_exist", "warn")
        groups.append(frozenset(rare | {OTHER} if takes_unseen else rare))
    dropped = None if encoder.drop_idx_ is None else encoder.drop_idx_[index]
    return [group for group in groups if dropped is None or seen[dropped] not in group]


def _nulls_as_none(levels: Any) -> list[Any]:
    return [] if levels is None else [None if is_null(level) else level for level in levels]


_RULES: dict[str, Callable[[Any, Columns], Iterable[Column]]] = {
    "ColumnTransformer": _column_transformer,
    "FunctionTransformer": _function,
    "StandardScaler": _standard_scaler,
    "RobustScaler": lambda step, columns: _rescale(columns, step.center_, step.scale_),
    "MaxAbsScaler": lambda step, columns: _rescale(columns, None, step.scale_),
    "MinMaxScaler": lambda step, columns: map(Column.scaled, columns, step.scale_, step.min_),
    "SimpleImputer": _imputer,
    "OneHotEncoder": _one_hot_encoder,
}
