"""`logitd.fit` as a scikit-learn estimator."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import Parameter, Signature
from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from logitd.arrays import Floats, sigmoids
from logitd.client import LogitdError, frames
from logitd.client.encoding import as_json
from logitd.library import fit, read_options
from logitd.model.spelling import Missing, fold, level_key, read_number, spell
from logitd.options import TrainOptions
from logitd.scoring.batch import is_positive
from logitd.training.recipe import NUMBER_OPTIONS, ROLE_OPTIONS, TYPE_OPTIONS, named_in

_OF_Y = {"target", "positive", "negative", "trials"}
_OF_FILES = {"columns", "sheet", "encoding"}
_OF_A_SERVER = {"like", "source", "force", "recorded", "since", "until"}
_DEFAULTS = {
    name: None if isinstance(field.default, list | dict) else field.default
    for name, field in TrainOptions.model_fields.items()
    if name not in _OF_Y | _OF_FILES | _OF_A_SERVER
}
_SIGNATURE = Signature(
    [Parameter("self", Parameter.POSITIONAL_OR_KEYWORD)]
    + [
        Parameter(name, Parameter.KEYWORD_ONLY, default=default)
        # A held-out fold often has a level or a gap that the others lack.
        for name, default in (_DEFAULTS | {"on_unknown": "average"}).items()
    ]
)


class InvalidInput(LogitdError, ValueError):
    """scikit-learn expects a `ValueError` of bad data or parameters."""


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A binary classifier for arrays, and for frames with categories, dates, texts and gaps.

    Its parameters are the training options. An array's columns are named `x0`, `x1` and so on.
    Once it is fitted, `model_` is the `logitd.Model`, whose probability is of `classes_[1]`.
    """

    def __init__(self, **options: Any) -> None:
        bound = _SIGNATURE.bind(self, **options)
        bound.apply_defaults()
        for name, value in bound.kwargs.items():
            setattr(self, name, value)

    __init__.__signature__ = _SIGNATURE  # type: ignore[attr-defined]  # scikit-learn reads it

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """`sample_weight` is the column of the option `weights`."""
        inputs, target = self._as_frame(X, y, reset=True), getattr(y, "name", None) or "y"
        y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
        check_consistent_length(inputs, y, sample_weight)
        check_classification_targets(y)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) != 2:
            found = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
            detail = f"Only binary classification is supported, and y has {found}."
            raise InvalidInput("one_class" if len(classes) == 1 else "not_binary", detail, 422)

        with _as_value_errors():
            given = read_options(TrainOptions, self._changed_parameters())
            outcomes = _outcomes(classes, Missing(given.na_values))
            added = [pl.Series(_unused_name(str(target), inputs), outcomes).gather(labels)]
            options = given.given()
            options.update(target=added[0].name, positive=outcomes[1])
            if sample_weight is not None:
                if given.weights:
                    raise ValueError("Give sample_weight or weights, not both.")
                weights = column_or_1d(sample_weight, dtype=np.float64)
                added.append(pl.Series(_unused_name("sample_weight", inputs), weights))
                options["weights"] = added[-1].name
            if coded := _coded_categories(X, inputs, given):
                options["categorical"] = given.categorical + coded
            self.model_ = fit(inputs.hstack(added), **options)
        self.classes_, self._threshold = classes, self.model_.document["threshold"]
        return self

    def decision_function(self, X: Any) -> Floats:
        """The log-odds of `classes_[1]`."""
        check_is_fitted(self, "model_")
        with _as_value_errors():
            return self.model_.log_odds(self._as_frame(X))

    def predict_proba(self, X: Any) -> Floats:
        log_odds = self.decision_function(X)
        return np.column_stack([sigmoids(-log_odds), sigmoids(log_odds)])

    def predict(self, X: Any) -> NDArray[Any]:
        """`classes_[1]` from the `threshold` up."""
        labels = is_positive(self.predict_proba(X)[:, 1], self._threshold)
        predicted: NDArray[Any] = self.classes_[labels.astype(np.intp)]
        return predicted

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _changed_parameters(self) -> dict[str, Any]:
        """A model stores the options that were given, and to give a default is to give none."""
        return {
            name: value
            for name, value in self.get_params().items()
            if not (isinstance(value, str | int | float) and value == _DEFAULTS[name])
        }

    def _as_frame(self, X: Any, y: Any = "no_validation", reset: bool = False) -> pl.DataFrame:
        """With the names that the columns had in `fit`."""
        if frames.is_frame(X):
            columns = list(frames.as_polars(X))
        else:
            X = check_array(X, dtype=None, ensure_all_finite="allow-nan", estimator=self)
            columns = list(map(_as_series, X.T))
        validate_data(self, X, y, reset=reset, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(len(columns))])
        return pl.DataFrame(dict(zip(names, columns, strict=True)))


def _as_series(cells: NDArray[Any]) -> pl.Series:
    if cells.dtype.kind in "biuf":
        return pl.Series(cells, nan_to_null=True)
    plain = json.loads(as_json(cells))
    return pl.Series([None if cell is None else spell(cell) for cell in plain], dtype=pl.String)


def _outcomes(classes: NDArray[Any], missing: Missing) -> list[str]:
    """The classes as a table would hold them, or 0 and 1 if it would not tell them apart."""
    negative, positive = _as_series(classes).cast(pl.String)
    is_lost = (
        negative in missing or positive in missing or level_key(negative) == level_key(positive)
    )
    return ["0", "1"] if is_lost else [negative, positive]


def _coded_categories(X: Any, inputs: pl.DataFrame, options: TrainOptions) -> list[str]:
    """The frame's categories of numbers that no option names. A table would hold plain numbers."""
    named = set(
        map(fold, named_in(options, "exclude", *ROLE_OPTIONS, *NUMBER_OPTIONS, *TYPE_OPTIONS))
    )
    wanted = set(map(fold, options.features or inputs.columns)) - named
    return [
        column.name
        for column, dtype in zip(inputs, X.dtypes if frames.is_frame(X) else (), strict=False)
        if str(dtype).startswith(("category", "Categorical", "Enum"))
        and fold(column.name) in wanted
        and any(read_number(level) is not None for level in column.drop_nulls().unique())
    ]


def _unused_name(name: str, frame: Any) -> str:
    taken = {fold(column) for column in frame.columns}
    while fold(name) in taken:
        name += "2"
    return name


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except LogitdError as error:
        raise InvalidInput(*error.args) from None
