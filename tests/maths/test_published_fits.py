"""Fits that others published, from R, Stata and statsmodels."""

import io
import json
from decimal import Decimal

import pandas as pd
import pytest
import statsmodels.api as sm

from logitd.errors import Invalid
from tests.in_process import coefficients_of, note_on, notes_of, train
from tests.tables import real

FITS = [
    "ucla",
    "lbw",
    "default",
    "default_statsmodels",
    "titanic_r",
    "titanic_statsmodels",
    "pima",
    "penguins",
    "wdbc_means",
    "telco",
    "telco_charges",
    "endometrial_firth",
]


def published(name):
    return next(fit for fit in json.loads(real("published.json")) if fit["id"] == name)


def as_in_r(fit):
    table = real(fit["file"])
    if "recode" in fit:
        frame = pd.read_csv(io.BytesIO(table), dtype=str, keep_default_na=False)
        table = frame.map(str.strip).replace(fit["recode"])
    return train(
        table,
        target=fit["target"],
        positive=fit["positive"],
        features=fit["features"],
        reference=fit["categorical"],
        columns=fit.get("column_names", []),
        missing="drop",
        penalty="firth" if fit["method"] == "firth" else "none",
    )


def as_printed(text):
    last_digit = 10.0 ** Decimal(text).as_tuple().exponent
    return pytest.approx(float(text), abs=0.51 * last_digit, rel=2e-4)


@pytest.mark.parametrize("name", FITS)
def test_a_fit_agrees_with_its_published_digits(name):
    fit = published(name)
    version = as_in_r(fit)
    assert version.rows == fit["n"]
    assert {c.term: [c.estimate, c.std_error] for c in version.coefficients} == {
        term: list(map(as_printed, pair)) for term, pair in fit["printed"].items()
    }
    for figure in {"deviance", "null_deviance", "aic"} & fit.keys():
        assert getattr(version.fit, figure) == as_printed(str(fit[figure]))


def test_firth_intervals_are_the_published_profile_ones():
    fit = published("endometrial_firth")
    version = as_in_r(fit)
    assert version.fit.ci_method == "profile"
    for c in version.coefficients:
        assert [c.ci_low, c.ci_high] == pytest.approx(fit["profile_ci_95"][c.term], rel=1e-4)
        assert (c.p_value < 0.05) == (c.ci_low * c.ci_high > 0)


def test_howell_as_it_is_gives_statsmodels_coefficients():
    frame = pd.read_csv(io.BytesIO(real("Howell1.csv")), sep=";")
    oracle = sm.Logit(frame.pop("male"), sm.add_constant(frame)).fit(disp=0)
    version = train(real("Howell1.csv"), target="male", penalty="none")
    assert coefficients_of(version) == pytest.approx(oracle.params.to_numpy(), rel=1e-9)


@pytest.mark.parametrize(
    ("file", "target", "column"),
    [("endometrial.csv", "HG", "NV"), ("wdbc.csv", "diagnosis", "radius_mean")],
)
def test_separation_is_refused_by_column_and_auto_turns_to_ridge(file, target, column):
    with pytest.raises(Invalid, match=column) as refusal:
        train(real(file), target=target, penalty="none")
    assert refusal.value.code == "separation"
    assert file == "wdbc.csv" or [fault["column"] for fault in refusal.value.errors] == [column]
    version = train(real(file), target=target)
    assert (version.fit.penalty, "separated" in note_on(version, "ridge_used")) == ("l2", True)


def test_repeated_terms_are_dropped_and_listed():
    version = train(real("telco_churn.csv"), target="Churn", form="linear")
    assert version.fit.penalty == "none"
    assert len(notes_of(version, "repeated_terms")) == 7
    assert "InternetService=No" in [c.term for c in version.coefficients]
