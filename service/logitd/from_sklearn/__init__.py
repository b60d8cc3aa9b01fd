"""Describing a fitted scikit-learn model for `POST /models/{name}/import`.

This runs beside the estimator, on the caller's machine, so that no pickle has to travel.
"""

from collections.abc import Sequence
from typing import Any

from logitd.from_sklearn.checks import made_rows, read_rows, score_rows
from logitd.from_sklearn.columns import Column, Feature, Untranslatable, plain
from logitd.from_sklearn.steps import follow, kind_of, refusal
from logitd.from_sklearn.terms import collect, missing_spellings

__all__ = ["Untranslatable", "describe"]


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
    *steps, regression = _steps(estimator)
    _check_regression(regression)
    first = [*steps, regression][0]
    if not hasattr(first, "n_features_in_"):
        raise refusal(first, "was not fitted on a table of columns")
    fitted_names = getattr(first, "feature_names_in_", None)
    features = [Feature(name) for name in _names(first, feature_names, check_rows)]
    columns = follow(steps, [Column(feature) for feature in features])
    intercept, terms = collect(columns, regression)
    used = [own.feature for own in terms]
    rows = [] if check_rows is None else read_rows(check_rows, features, used)
    rows += made_rows(intercept, terms)
    negative, positive = map(plain, regression.classes_)
    return {
        "target": target,
        "positive": positive,
        "negative": negative,
        "features": [own.described(rows) for own in terms],
        "intercept": intercept,
        "coefficients": dict(pair for own in terms for pair in own.coefficients()),
        **missing_spellings(used),
        "checks": score_rows(estimator, rows, features, fitted_names),
    }


def _steps(estimator: Any) -> list[Any]:
    """What a row passes through, in order, with pipelines and searches opened."""
    if hasattr(estimator, "best_estimator_"):
        return _steps(estimator.best_estimator_)
    if kind_of(estimator) != "Pipeline":
        return [estimator]
    parts = [part for _, part in estimator.steps if part not in (None, "passthrough")]
    return [step for part in parts for step in _steps(part)] or [estimator]


def _check_regression(regression: Any) -> None:
    if kind_of(regression) not in ("LogisticRegression", "LogisticRegressionCV"):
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
    return [f"x{place}" for place in range(count)]
