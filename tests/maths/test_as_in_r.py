"""Products, logarithms, offsets, counts, groups and intervals, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy.stats import chi2

from logitd.errors import Invalid
from tests.in_process import coefficients_of, effect_of, probabilities, score_file, train
from tests.tables import measurements, with_outcome


def loans(rows=1500, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.uniform(20, 70, rows),
            "income": random.lognormal(10, 0.6, rows),
            "grade": random.choice(list("abc"), rows),
            "owner": random.choice(["no", "yes"], rows),
            "exposure": random.normal(0, 0.5, rows),
        }
    )
    slope = 0.02 * (frame.grade == "b")
    return with_outcome(frame, 4 + slope * frame.age - 0.5 * np.log(frame.income) + frame.exposure)


def as_we_name(term):
    for old, new in (("np.", ""), ("[T.", "="), ("]", ""), ("Intercept", "(Intercept)")):
        term = term.replace(old, new)
    return term


def assert_same_fit(version, oracle):
    ours = {c.term: (c.estimate, c.std_error) for c in version.coefficients}
    assert ours == {
        as_we_name(term): pytest.approx((oracle.params[term], oracle.bse[term]), rel=1e-5)
        for term in oracle.params.index
    }
    figures = (version.fit.deviance, version.fit.null_deviance, version.fit.aic)
    assert figures == pytest.approx((oracle.deviance, oracle.null_deviance, oracle.aic))


@pytest.mark.parametrize("rows", [1500, 60_000])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("age + np.log(income)", {"features": "age", "log": "income"}),
        ("age * income", {"features": "age", "interactions": "age:income"}),
        ("age * grade", {"features": "age", "interactions": "age:grade"}),
        ("grade * owner + age", {"features": "age", "interactions": "grade:owner"}),
        (
            "np.log(income) * owner",
            {"features": "owner", "log": "income", "interactions": "income*owner"},
        ),
        ("age + grade", {"features": "age,grade", "offset": "exposure"}),
    ],
)
def test_a_formula_gives_the_same_fit_and_intervals(rows, formula, options):
    frame = loans(rows)
    offset = frame.exposure if "offset" in options else None
    oracle = smf.glm(f"y ~ {formula}", frame, family=sm.families.Binomial(), offset=offset).fit(
        tol=1e-12
    )
    version = train(frame, target="y", penalty="none", **options)
    assert_same_fit(version, oracle)
    some = frame[:20]
    expected = oracle.get_prediction(some, offset=None if offset is None else some.exposure)
    given = pd.DataFrame(score_file(version, some, interval=True))
    assert given.probability.to_numpy() == pytest.approx(expected.predicted_mean, abs=1e-7)
    ends = given[["probability_low", "probability_high"]].to_numpy()
    assert ends == pytest.approx(expected.conf_int(), abs=1e-6)


def test_counts_and_trials_are_rs_binomial_fit():
    frame = pd.DataFrame(
        {"dose": [1, 2, 3, 4, 5], "n": [20, 25, 20, 30, 20], "k": [0, 5, 9, 24, 19]}
    )
    outcomes = np.column_stack([frame.k, frame.n - frame.k])
    terms = sm.add_constant(frame[["dose"]]).rename(columns={"const": "Intercept"})
    oracle = sm.GLM(outcomes, terms, sm.families.Binomial()).fit(tol=1e-12)
    shares = frame.assign(k=frame.k / frame.n)
    for version in (train(frame, target="k", trials="n"), train(shares, target="k", counts="n")):
        assert_same_fit(version, oracle)
        assert (version.rows, version.metrics.rows) == (5, 115)
    with pytest.raises(Invalid, match="counts="):
        train(shares, target="k")
    with pytest.raises(Invalid, match="trials="):
        train(frame, target="k", counts="n")


@pytest.mark.parametrize("rows", [1500, 60_000])
def test_clustered_errors_are_statsmodels(rows):
    frame = loans(rows).assign(branch=np.random.default_rng(1).integers(0, rows // 6, rows))
    model = smf.glm("y ~ age + grade", frame, family=sm.families.Binomial())
    oracle = model.fit(tol=1e-12, cov_type="cluster", cov_kwds={"groups": frame.branch})
    version = train(frame, target="y", features="age,grade", group="branch", penalty="none")
    assert_same_fit(version, oracle)
    assert (version.fit.ci_method, version.fit.group) == ("clustered", "branch")


def test_an_effects_wald_test_is_of_all_its_terms():
    frame = loans()
    oracle = smf.glm("y ~ grade + age", frame, family=sm.families.Binomial()).fit(tol=1e-12)
    estimates, covariance = oracle.params.to_numpy()[1:3], oracle.cov_params().to_numpy()[1:3, 1:3]
    version = train(frame, target="y", features="age,grade", form="linear")
    expected = chi2.sf(estimates @ np.linalg.solve(covariance, estimates), 2)
    assert effect_of(version, "grade").p_value == pytest.approx(expected, rel=1e-4)
    assert effect_of(version, "age").p_value == pytest.approx(oracle.pvalues["age"], rel=1e-4)


def test_a_value_with_no_logarithm_is_named_in_training_and_in_scoring():
    frame = loans(300)
    with pytest.raises(Invalid, match="'income' is -5, which has no logarithm"):
        train(
            frame.assign(income=frame.income.mask(frame.index == 7, -5)), target="y", log="income"
        )
    version = train(frame, target="y", log="income")
    scored, refused = score_file(version, frame[:2].assign(income=[1, 0]))
    assert "probability" in scored
    assert "'income' is 0, which has no logarithm" in refused["error"]["detail"]


def test_a_true_base_rate_gives_the_probabilities_and_metrics_of_the_population():
    frame = measurements(40_000, 3, intercept=-4)
    positives = frame[frame.y == 1]
    balanced = pd.concat([positives, frame[frame.y == 0][: len(positives)]])
    version, whole = (
        train(balanced, target="y", true_base_rate=frame.y.mean()),
        train(frame, target="y"),
    )
    assert probabilities(version, frame).mean() == pytest.approx(frame.y.mean(), rel=0.05)
    assert coefficients_of(version) == pytest.approx(coefficients_of(whole), rel=0.15)
    assert version.metrics.base_rate == pytest.approx(frame.y.mean())
    assert version.metrics.log_loss == pytest.approx(whole.metrics.log_loss, rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"log": "age", "exclude": "age"},
        {"log": "grade"},
        {"increasing": "grade"},
        {"increasing": "age", "decreasing": "age"},
        {"offset": "age", "weights": "age"},
        {"group": "age", "features": "age,grade"},
        {"time": "age", "group": "age"},
        {"dates": "age", "categorical": "age"},
        {"interactions": "age:age"},
        {"interactions": "age:grade", "exclude": "age"},
        {"interactions": "age:absent"},
        {"group": "absent"},
    ],
    ids=str,
)
def test_a_column_in_two_roles_or_absent_is_named(options):
    with pytest.raises(Invalid, match=r"'(age|grade|absent)"):
        train(loans(100), target="y", **options)
