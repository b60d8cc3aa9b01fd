"""Describing a fitted scikit-learn model for `POST /models/{name}/import`.

This runs beside the estimator, on the caller's machine, so that no pickle has to travel.
"""

import math
import random
import warnings
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from numbers import Real
from typing import Any

from logitd.from_sklearn import steps
from logitd.from_sklearn.steps import OTHER, Column, Feature, Row, Untranslatable, is_null, plain

__all__ = ["Untranslatable", "describe"]
_MOST_GIVEN = 1000
_FEWEST_MADE, _MOST_MADE = 20, 200


def describe(
    estimator: Any,
    *,
    target: str,
    check_rows: Any = None,
    feature_names: Sequence[str] | None = None,
) -> dict[str, Any]:
    """The description of a `LogisticRegression`, alone or at the end of a `Pipeline`.

    `check_rows` is a frame, an array or a list of dicts, which the server must score as the
    estimator does, besides rows that are made up here. `feature_names` names the estimator's
    columns in order. Raises `Untranslatable`, a `ValueError`, with the reason.
    """
    *transformers, regression = steps.steps_of(estimator) or [estimator]
    _check_regression(regression)
    first = [*transformers, regression][0]
    if not hasattr(first, "n_features_in_"):
        raise steps.refusal(first, "was not fitted on a table of columns")
    fitted_names = getattr(first, "feature_names_in_", None)
    features = [Feature(name) for name in _names(first, feature_names, check_rows)]
    columns = steps.follow(transformers, [Column(feature) for feature in features])
    intercept, used = _apply_coefficients(columns, regression)
    rows = [] if check_rows is None else _read_rows(check_rows, features, used)
    rows += _made_rows(intercept, used)
    negative, positive = map(plain, regression.classes_)
    return {
        "target": target,
        "positive": positive,
        "negative": negative,
        "features": [feature.described(rows) for feature in used],
        "intercept": intercept,
        "coefficients": dict(pair for feature in used for pair in feature.coefficients()),
        **_missing_spellings(used),
        "checks": _score_rows(estimator, rows, features, fitted_names),
    }


def _check_regression(regression: Any) -> None:
    if steps.kind_of(regression) not in ("LogisticRegression", "LogisticRegressionCV"):
        raise Untranslatable(
            f"The model is a {type(regression).__name__}. Only a fitted LogisticRegression or "
            "LogisticRegressionCV can be translated, alone or as the last step of a Pipeline."
        )
    if not hasattr(regression, "coef_"):
        raise Untranslatable("The estimator is not fitted. Call its fit method first.")
    if len(regression.classes_) != 2:
        raise Untranslatable(
            f"The estimator has {len(regression.classes_)} classes, and a model has two. "
            "Fit one class against the rest."
        )


def _names(first: Any, given: Sequence[str] | None, rows: Any) -> list[str]:
    """As given, else as fitted, else as in the check rows, else x0, x1 and so on."""
    count = first.n_features_in_
    if given is not None:
        if len(given) != count or len(set(given)) != count:
            raise Untranslatable(f"feature_names needs {count} different names, one per column.")
        return list(map(str, given))
    for names in (getattr(first, "feature_names_in_", ()), getattr(rows, "columns", ())):
        if len(names) == count and all(isinstance(name, str) for name in names):
            return list(names)
    return [f"x{index}" for index in range(count)]


def _apply_coefficients(columns: list[Column], regression: Any) -> tuple[float, list[Feature]]:
    """The intercept in the features' own units, and the features that the regression uses."""
    import numpy as np

    stored = regression.coef_
    coefficients = (stored.toarray() if hasattr(stored, "toarray") else stored)[0]
    scaled = [column.scaled(factor) for column, factor in zip(columns, coefficients, strict=True)]
    for column in scaled:
        if column.kind == "value" and column.feature.levels:
            raise Untranslatable(
                f"{column.feature.name!r} is used both as a number and as a category. "
                "Give each use a column of its own."
            )
        column.feature.columns.append(column)
    offsets = [np.ravel(regression.intercept_)[0], *(column.offset for column in scaled)]
    return math.fsum(offsets), list(dict.fromkeys(column.feature for column in scaled))


def _missing_spellings(features: list[Feature]) -> dict[str, list[str]]:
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


# Check rows, and the probabilities that the estimator itself gives them


def _read_rows(rows: Any, features: list[Feature], used: list[Feature]) -> list[Row]:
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


def _made_rows(intercept: float, features: list[Feature]) -> list[Row]:
    """Rows that go through the levels, then rows with missing values.

    Numbers are chosen to keep the log-odds near 0, where a wrong coefficient shows.
    """
    draw = random.Random(0).uniform  # noqa: S311
    numbers = [feature for feature in features if not feature.levels]
    centres = {feature: feature.mean or float(feature.fill or 0) for feature in numbers}
    at_centres = intercept + sum(feature.slope * centre for feature, centre in centres.items())
    choices = {feature.name: _examples(feature.levels) for feature in features if feature.levels}
    nullable = [feature.name for feature in features if feature.takes_null]
    complete = min(max([_FEWEST_MADE, *map(len, choices.values())]), _MOST_MADE)
    rows = []
    for index in range(complete + min(len(nullable), _MOST_MADE)):
        row = {name: levels[-index % len(levels)] for name, levels in choices.items()}
        for feature, centre in centres.items():
            contribution = (draw(-2, 2) - at_centres) / len(numbers)
            slope = feature.slope if abs(feature.slope) > 1e-50 else 1
            row[feature.name] = centre + contribution / slope
        if index >= complete:
            row |= dict.fromkeys(nullable[index - complete :: _MOST_MADE])
        rows.append(row)
    return rows


def _examples(levels: list[Any]) -> list[Any]:
    """The levels, with an unseen value of their type for `OTHER`."""
    seen = [level for level in levels if level != OTHER]
    if seen == levels or all(isinstance(level, str) for level in seen):
        return levels
    return [*seen, plain(max(seen)) + 1] if _are_numbers(seen) else seen


def _are_numbers(values: list[Any]) -> bool:
    return all(isinstance(value, Real) and not isinstance(value, bool) for value in values)


def _score_rows(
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
