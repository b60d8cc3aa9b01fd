import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import logitd
from logitd import Classifier
from tests.servers import new_name
from tests.tables import bent, customers, estimates, measurements

EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": (
        "On 15 rows of 30 columns the fit is a ridge, whose strength is chosen on held-out rows. "
        "A weighted row is held out whole, and copies of a row are not."
    ),
    "check_classifiers_one_label_sample_weights": (
        "The fit is refused, as the check allows, but the message says 'outcomes' for 'classes'."
    ),
}
INPUTS, LEFT = customers().drop(columns="left"), customers().left


@parametrize_with_checks(
    [Classifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=True
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_is_the_model_that_fit_gives(server):
    classifier = Classifier(decreasing=["months"], threshold=0.3).fit(INPUTS, LEFT)
    model = logitd.fit(customers(), target="left", decreasing="months", threshold=0.3)
    scores = model.predict(INPUTS)
    assert classifier.predict_proba(INPUTS)[:, 1] == pytest.approx(scores.probability, rel=1e-12)
    assert classifier.predict(INPUTS).tolist() == scores.outcome.tolist()
    with logitd.Client(server.url) as client:
        version = client.import_model(new_name(), classifier)
    assert (version["target"], version["positive"]) == ("left", "yes")
    assert estimates(version) == pytest.approx(estimates(model.document))


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.astype({"plan": "category"}),
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.to_numpy(),
        lambda frame: frame.set_axis(range(4), axis=1),
        lambda frame: frame.rename(columns={"plan": "Left"}),
        pl.from_pandas,
    ],
)
def test_it_cross_validates_with_gaps_and_a_level_that_one_fold_has(form):
    inputs = INPUTS.assign(plan=INPUTS.plan.mask(INPUTS.index == 0, "rare"))
    scores = cross_val_score(Classifier(), form(inputs), LEFT, cv=3, scoring="roc_auc")
    plain = cross_val_score(Classifier(), inputs, LEFT, cv=3, scoring="roc_auc")
    assert scores == pytest.approx(plain)
    assert min(scores) > 0.65


def test_a_search_over_a_pipeline_finds_the_curves():
    frame = bent(900).drop(columns="kind")
    inputs = frame.drop(columns="y").mask(np.eye(900, 4) > 0).to_numpy()
    pipeline = make_pipeline(SimpleImputer(), StandardScaler(), Classifier())
    grid = {"classifier__form": ["linear", "curves"]}
    search = GridSearchCV(pipeline, grid, cv=2, scoring="neg_log_loss").fit(inputs, frame.y)
    assert search.best_params_ == {"classifier__form": "curves"}


@pytest.mark.parametrize(
    "inputs",
    [
        INPUTS.assign(floor=pd.Categorical(INPUTS.index % 4)),
        INPUTS.assign(floor=pd.Categorical((INPUTS.index % 4).astype(str))),
        pl.from_pandas(INPUTS.assign(floor=pd.Categorical((INPUTS.index % 4).astype(str)))),
    ],
)
def test_a_category_of_numbers_is_a_category_unless_an_option_says_otherwise(inputs):
    for options, kind in [({}, "category"), ({"numeric": "floor"}, "number")]:
        features = Classifier(**options).fit(inputs, LEFT).model_.document["features"]
        assert features[-1] | {"name": "floor", "type": kind} == features[-1]


def test_a_column_with_no_name_is_scored_as_it_was_fitted():
    unnamed = INPUTS.rename(columns={"plan": ""})
    scores = Classifier().fit(unnamed, LEFT).decision_function(unnamed)
    assert scores == pytest.approx(Classifier().fit(INPUTS, LEFT).decision_function(INPUTS))


@pytest.mark.parametrize("classes", [("NA", "EU"), ("a", "A"), (-1.0, 1.0), (False, True)])
def test_any_two_classes_are_told_apart(classes):
    y = np.where(LEFT == "yes", classes[1], classes[0])
    predicted = Classifier().fit(INPUTS, y).predict(INPUTS)
    assert (
        (predicted == classes[1]) == (Classifier().fit(INPUTS, LEFT).predict(INPUTS) == "yes")
    ).all()


def test_a_weight_counts_as_so_many_rows_in_the_plain_fit():
    frame, weights = measurements(300, 3), np.arange(300) % 3
    plain, repeated = Classifier(penalty="none"), frame.loc[frame.index.repeat(weights)]
    weighted = clone(plain).fit(frame.drop(columns="y"), frame.y, sample_weight=weights)
    plain.fit(repeated.drop(columns="y"), repeated.y)
    assert estimates(weighted.model_.document) == pytest.approx(estimates(plain.model_.document))


def test_its_errors_are_logitds_and_value_errors():
    with pytest.raises(TypeError, match="colour"):
        Classifier(colour="red")
    with pytest.raises(ValueError, match="Option form is 'bent'"):
        Classifier(form="bent").fit(INPUTS, LEFT)
    with pytest.raises(logitd.LogitdError, match="In row 1, 'months' must be a finite number"):
        Classifier().fit(INPUTS, LEFT).predict(INPUTS.assign(months="old"))
