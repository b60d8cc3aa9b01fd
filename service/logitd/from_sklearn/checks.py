"""Check rows, and the probabilities that the estimator itself gives them."""

import random
import warnings
from collections.abc import Mapping
from importlib.util import find_spec
from numbers import Real
from typing import Any

from logitd.from_sklearn.columns import OTHER, Feature, Untranslatable, is_null, plain
from logitd.from_sklearn.terms import Row, Terms

_MOST_GIVEN = 1000
_FEWEST_MADE, _MOST_MADE = 20, 200


def read_rows(rows: Any, features: list[Feature], used: list[Feature]) -> list[Row]:
    """The first rows of a pandas or polars frame, an array, or a list of dicts or lists."""
    rows = rows[:_MOST_GIVEN]
    if hasattr(rows, "columns"):
        columns = {name: rows[name].to_list() for name in rows.columns}
        rows = list(zip(*columns.values(), strict=True))
        if all(isinstance(name, str) for name in columns):
            rows = [dict(zip(columns, row, strict=True)) for row in rows]
    elif hasattr(rows, "toarray"):
        rows = rows.toarray()
    return [_read_row(row, features, used) for row in rows]


def _read_row(row: Any, features: list[Feature], used: list[Feature]) -> Row:
    if not isinstance(row, Mapping):
        if len(row) != len(features):
            raise Untranslatable(f"A check row has {len(row)} values, not {len(features)}.")
        row = {feature.name: value for feature, value in zip(features, row, strict=True)}
    if absent := [feature.name for feature in used if feature.name not in row]:
        raise Untranslatable(f"A check row lacks {absent}. It has {list(row)}.")
    return {feature.name: row[feature.name] for feature in used}


def made_rows(intercept: float, terms: list[Terms]) -> list[Row]:
    """Rows that go through the levels, then rows with missing values.

    Numbers are chosen to keep the log-odds near 0, where a wrong coefficient shows.
    """
    draw = random.Random(0).uniform  # noqa: S311
    numbers = [own for own in terms if not own.feature.levels]
    centres = [own.feature.mean or float(own.fill or 0) for own in numbers]
    at_centres = intercept + sum(own.slope * x for own, x in zip(numbers, centres, strict=True))
    choices = {t.feature.name: _examples(t.feature.levels) for t in terms if t.feature.levels}
    nullable = [own.feature.name for own in terms if own.takes_null]
    complete = min(max([_FEWEST_MADE, *map(len, choices.values())]), _MOST_MADE)
    rows = []
    for index in range(complete + min(len(nullable), _MOST_MADE)):
        row = {name: levels[-index % len(levels)] for name, levels in choices.items()}
        for own, centre in zip(numbers, centres, strict=True):
            contribution = (draw(-2, 2) - at_centres) / len(numbers)
            slope = own.slope if abs(own.slope) > 1e-50 else 1
            row[own.feature.name] = centre + contribution / slope
        if index >= complete:
            row |= dict.fromkeys(nullable[index - complete :: _MOST_MADE])
        rows.append(row)
    return rows


def _examples(levels: list[Any]) -> list[Any]:
    """The levels, with an unseen value of their own type for `OTHER`."""
    seen = [level for level in levels if level != OTHER]
    if seen == levels or all(isinstance(level, str) for level in seen):
        return levels
    return [*seen, plain(max(seen)) + 1] if _are_numbers(seen) else seen


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def score_rows(
    estimator: Any, rows: list[Row], features: list[Feature], fitted_names: Any
) -> list[Row]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # about unseen levels, which are meant
        try:
            probabilities = estimator.predict_proba(_table(rows, features, fitted_names))[:, 1]
        except (TypeError, ValueError) as error:
            raise Untranslatable(f"The estimator cannot score the check rows: {error}") from error
    return [
        {"features": {name: plain(value) for name, value in row.items()}, "probability": chance}
        for row, chance in zip(rows, probabilities.tolist(), strict=True)
    ]


def _table(rows: list[Row], features: list[Feature], fitted_names: Any) -> Any:
    """A frame if the estimator was fitted on one, else an array."""
    import numpy as np

    arrays = [_array(rows, feature) for feature in features]
    if fitted_names is None:
        return np.column_stack(arrays)
    if find_spec("pandas") is None:
        import polars as pl

        return pl.DataFrame([array.tolist() for array in arrays], list(fitted_names), orient="col")
    import pandas as pd  # type: ignore[import-untyped]

    series = (pd.Series(array, dtype=array.dtype) for array in arrays)
    return pd.DataFrame(dict(zip(fitted_names, series, strict=True)))


def _array(rows: list[Row], feature: Feature) -> Any:
    """A feature that the model does not use still needs a value that its steps accept."""
    import numpy as np

    cells = [row.get(feature.name, feature.levels[0] if feature.levels else 0) for row in rows]
    cells = [feature.marker if is_null(cell) else cell for cell in cells]
    if feature.levels:
        return np.array(cells, None if _are_numbers(cells) else object)
    return np.array(cells, float if _are_numbers([feature.marker]) else object)
