import io
import json
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier

from logitd.from_sklearn import Untranslatable, describe
from tests.servers import new_name, ok, refused
from tests.tables import as_rows, customers

NUMBERS, CATEGORIES = ["months", "spend"], ["plan", "paper"]


def table(seed=0, gaps=True):
    frame = customers(300, seed, gaps)
    frame.loc[:3, "plan"] = ["rare", "rare", "rarer", "NA"]
    return frame.drop(columns="left"), frame.left


def fit(*steps, on, outcomes=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return make_pipeline(*steps).fit(on, table()[1] if outcomes is None else outcomes)


def regression():
    return LogisticRegression(solver="newton-cholesky")


def split(numbers, categories, **options):
    return make_column_transformer(
        (make_pipeline(*numbers), NUMBERS), (make_pipeline(*categories), CATEGORIES), **options
    )


def assert_served_alike(server, estimator, given, rows=None, **options):
    """The server accepts the check rows, and then agrees on rows that it has not been shown."""
    description = describe(estimator, target="left", **options)
    assert any(0.01 < check["probability"] < 0.99 for check in description["checks"])
    name = new_name()
    ok(server.post(f"/models/{name}/import", json.dumps(description, allow_nan=False)), 201)
    answer = ok(server.post(f"/models/{name}/predict", json={"rows": rows or as_rows(given)}))
    assert answer["failed"] == 0, answer["predictions"]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected, outcomes = estimator.predict_proba(given)[:, 1], estimator.predict(given)
    served = pd.DataFrame(answer["predictions"])
    assert served.probability.tolist() == pytest.approx(expected.tolist(), abs=1e-9, rel=0)
    assert served.outcome.tolist() == outcomes.tolist()
    return description


@pytest.mark.parametrize(
    "steps",
    [
        [SimpleImputer()],
        [SimpleImputer(strategy="median", add_indicator=True), StandardScaler()],
        [StandardScaler(), SimpleImputer(strategy="constant", fill_value=-3, add_indicator=True)],
        [SimpleImputer(strategy="most_frequent"), StandardScaler(with_mean=False)],
        [SimpleImputer(), StandardScaler(with_std=False)],
        [SimpleImputer(), MinMaxScaler((-2, 5))],
        [MaxAbsScaler(), SimpleImputer(), RobustScaler()],
        [SimpleImputer(), SimpleImputer(add_indicator=True), RobustScaler(with_centering=False)],
    ],
    ids=str,
)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_scalers_and_imputers_fold_into_the_coefficients(server, steps, dtype):
    estimator = fit(*steps, regression(), on=table()[0][NUMBERS].astype(dtype))
    assert_served_alike(server, estimator, table(1)[0][NUMBERS])


@pytest.mark.parametrize(
    "imputer",
    [
        "passthrough",
        SimpleImputer(strategy="most_frequent"),
        SimpleImputer(strategy="constant"),
        SimpleImputer(strategy="constant", fill_value=""),
    ],
    ids=str,
)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"drop": "first"},
        {"drop": "if_binary", "handle_unknown": "ignore"},
        {"min_frequency": 5, "handle_unknown": "infrequent_if_exist"},
        {"max_categories": 3, "handle_unknown": "warn", "drop": "first"},
        {"min_frequency": 40, "handle_unknown": "ignore", "drop": ["plus", "yes"]},
    ],
    ids=str,
)
def test_one_hot_options_carry_over(server, imputer, options):
    steps = split([SimpleImputer(), StandardScaler()], [imputer, OneHotEncoder(**options)])
    estimator, fresh = fit(steps, regression(), on=table()[0]), table(1)[0]
    if "handle_unknown" in options:
        fresh.loc[5:6, "plan"], fresh.loc[6:7, "paper"], fresh.loc[8, "paper"] = "new", "new", None
    assert_served_alike(server, estimator, fresh)


def test_steps_may_follow_the_encoding_inside_a_search(server):
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    steps = split([SimpleImputer(add_indicator=True)], [encoder])
    pipeline = make_pipeline("passthrough", steps, StandardScaler(), SelectKBest(k=3), regression())
    search = GridSearchCV(pipeline, {"logisticregression__C": [0.1, 1]}, cv=2).fit(*table())
    assert_served_alike(server, search, table(1)[0])


@pytest.mark.parametrize(
    "selection",
    [
        [2, -1],
        slice(2, None),
        slice("plan", "paper"),
        [False, False, True, True],
        make_column_selector(dtype_exclude="number"),
    ],
)
def test_columns_may_be_selected_in_any_way(server, selection):
    steps = ColumnTransformer(
        [("hot", OneHotEncoder(), selection), ("none", PCA(), []), ("out", "drop", ["spend"])],
        remainder="passthrough",
        transformer_weights={"hot": 3},
    )
    estimator = fit(steps, regression(), on=table()[0])
    description = assert_served_alike(server, estimator, table(1)[0])
    assert {feature["name"] for feature in description["features"]} == {"months", *CATEGORIES}


@pytest.mark.parametrize("unknown", ["error", "ignore"])
def test_levels_and_outcomes_may_be_numbers_or_booleans(server, unknown):
    frame, left = table()
    frame = pd.DataFrame(
        {"rank": frame.months % 4, "half": frame.spend // 2000 / 2, "paper": frame.paper == "yes"}
    )
    steps = make_column_transformer(*((OneHotEncoder(handle_unknown=unknown), [x]) for x in frame))
    estimator = fit(steps, regression(), on=frame, outcomes=left == "yes")
    description = assert_served_alike(server, estimator, frame)
    assert description["positive"] is True
    assert "rank=2" in description["coefficients"]


@pytest.mark.parametrize("shape", [pd.DataFrame, as_rows, lambda x: pl.DataFrame(as_rows(x))])
def test_given_check_rows_are_added_to_the_made_ones_and_reveal_flags(server, shape):
    frame = pd.get_dummies(table(gaps=False)[0])
    estimator = regression().fit(frame, table()[1])
    description = assert_served_alike(server, estimator, frame, check_rows=shape(frame[:7]))
    assert [check["features"] for check in description["checks"][:7]] == as_rows(frame[:7])
    assert description["checks"][7:] == [
        check | {"probability": pytest.approx(check["probability"], rel=1e-12)}
        for check in describe(estimator, target="left")["checks"]
    ]


def imported(server, estimator):
    name, description = new_name(), describe(estimator, target="left")
    ok(server.post(f"/models/{name}/import", json.dumps(description)), 201)
    return name


def encoded(levels, *before):
    frame = pd.DataFrame({"c": (levels * 300)[:300]})
    return fit(*before, OneHotEncoder(handle_unknown="ignore"), regression(), on=frame)


@pytest.mark.parametrize(
    ("levels", "marker"),
    [
        (["plus", "250", "Yes", "yes", "1.0", " a", None], np.nan),
        (["plus", "250", "", "NA", None], np.nan),
        (["plus", "250", "?", "plus"], "?"),
        (["plus", "250", "", "plus"], ""),
    ],
)
def test_a_text_gets_the_estimators_probability_however_it_is_spelled(server, levels, marker):
    imputer = SimpleImputer(missing_values=marker, strategy="most_frequent")
    estimator = encoded(levels, imputer)
    texts = [*filter(lambda level: level is not None, levels), "Plus", "plus ", "0250", "250.0"]
    texts += ["NA", "null", "?", " ", "true", "1", "a"]
    rows = {"rows": [{"c": text} for text in texts]}
    answer = ok(server.post(f"/models/{imported(server, estimator)}/predict", json=rows))
    expected = estimator.predict_proba(pd.DataFrame({"c": texts}))[:, 1]
    assert [row["probability"] for row in answer["predictions"]] == pytest.approx(expected)


def test_a_files_blank_is_missing_and_a_blank_text_is_refused(server):
    estimator = encoded(["a", "a", "b", None], SimpleImputer(strategy="most_frequent"))
    name = imported(server, estimator)
    scored = pd.read_csv(io.StringIO(server.post(f"/models/{name}/predict", "c,z\n,1\na,2").text))
    assert scored.probability[0] == pytest.approx(scored.probability[1])
    refused(server.try_predict(name, {"c": ""}), 422, "invalid_feature")


@pytest.mark.parametrize(
    ("levels", "cells"),
    [
        ([250, 2.5, 7], {"250.0": 250, "2.50": 2.5, 7.0: 7, "9": 9, "0250": None, "$7": None}),
        ([True, False, False], {"True": True, "FALSE": False, 1: True}),
    ],
)
def test_a_level_that_is_no_text_is_found_by_its_value_or_refused(server, levels, cells):
    estimator = encoded(levels)
    name = imported(server, estimator)
    for cell, value in cells.items():
        if value is None:
            refused(server.try_predict(name, {"c": cell}), 422, "invalid_feature")
        else:
            expected = estimator.predict_proba(pd.DataFrame({"c": [value]}))[0, 1]
            assert server.predict(name, {"c": cell})["probability"] == pytest.approx(expected)


def test_a_text_pipeline_is_refused_by_name():
    frame = table(gaps=False)[0]
    within = make_column_transformer((TfidfVectorizer(), "plan"))
    for step, given in ((TfidfVectorizer(), frame.plan), (within, frame)):
        with pytest.raises(Untranslatable, match="TfidfVectorizer"):
            describe(fit(step, LogisticRegression(), on=given), target="left")


def test_an_estimator_fitted_on_an_array_takes_names(server):
    frame = table()[0]
    steps = make_column_transformer((SimpleImputer(), [0, 1]), (OneHotEncoder(), [2, 3]))
    estimator = fit(steps, LogisticRegressionCV(Cs=2, cv=2), on=frame.to_numpy())
    for options in ({"feature_names": frame.columns}, {"check_rows": frame}):
        assert_served_alike(server, estimator, frame.to_numpy(), as_rows(frame), **options)
    unnamed = describe(estimator, target="left", check_rows=frame.to_numpy())
    assert [feature["name"] for feature in unnamed["features"]] == ["x0", "x1", "x2", "x3"]
    with pytest.raises(Untranslatable, match="4 different names"):
        describe(estimator, target="left", feature_names=["a"])


def test_an_estimator_fitted_on_polars_needs_no_pandas(server, monkeypatch):
    monkeypatch.setattr("logitd.from_sklearn.find_spec", lambda _: None)
    rows = as_rows(table()[0])
    estimator = fit(
        split([SimpleImputer()], [OneHotEncoder()]), regression(), on=pl.DataFrame(rows)
    )
    assert_served_alike(server, estimator, pl.DataFrame(rows), rows)


def test_a_marker_for_missing_values_must_hold_for_every_input(server):
    frame = table()[0][NUMBERS].fillna(-999)
    assert_served_alike(
        server, fit(SimpleImputer(missing_values=-999), regression(), on=frame), frame
    )
    one = make_column_transformer(
        (SimpleImputer(missing_values=-999), [1]), remainder="passthrough"
    )
    with pytest.raises(Untranslatable, match="real one in 'months'"):
        describe(fit(one, regression(), on=frame), target="left")


class OwnScaler(StandardScaler):
    pass


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        ([PCA(), regression()], "PCA"),
        ([KNNImputer(), regression()], "KNNImputer"),
        ([OwnScaler(), regression()], "OwnScaler"),
        ([MinMaxScaler(clip=True), regression()], "clip=True"),
        ([FunctionTransformer(np.log), regression()], "runs a function"),
        ([StandardScaler(), OneHotEncoder(), regression()], "after it was scaled"),
        ([DecisionTreeClassifier()], "DecisionTreeClassifier"),
        (
            [
                make_column_transformer((OneHotEncoder(), [0]), ("passthrough", [0])),
                LogisticRegression(),
            ],
            "both as a number and as a category",
        ),
    ],
)
def test_what_cannot_be_translated_is_refused_by_name(steps, reason):
    with pytest.raises(Untranslatable, match=reason):
        describe(fit(*steps, on=table(gaps=False)[0][NUMBERS]), target="left")


def test_the_regression_must_be_fitted_and_binary():
    frame = table(gaps=False)[0]
    with pytest.raises(Untranslatable, match="not fitted"):
        describe(make_pipeline(StandardScaler(), regression()), target="left")
    with pytest.raises(Untranslatable, match="6 classes"):
        describe(fit(regression(), on=frame[NUMBERS], outcomes=frame.plan), target="plan")


def test_importing_it_loads_no_server_code_and_no_array_library():
    script = "import sys, logitd.from_sklearn; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "pandas", "sklearn", "pydantic", "logitd.scoring"} & set(loaded)
