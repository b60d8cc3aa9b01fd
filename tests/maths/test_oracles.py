"""The fit against statsmodels, scikit-learn and glum, at the objective that the docs state."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from glum import GeneralizedLinearRegressor
from sklearn.linear_model import LogisticRegression

from logitd.training import linear
from tests.in_process import coefficients_of, probabilities, train
from tests.tables import customers, measurements


def assert_matches_statsmodels(version, terms, labels):
    oracle = sm.Logit(labels, sm.add_constant(terms.astype(float))).fit(disp=0, tol=1e-12)
    table = pd.DataFrame(map(dict, version.coefficients))
    assert table.estimate.to_numpy() == pytest.approx(oracle.params, rel=1e-7, abs=1e-9)
    assert table.std_error.to_numpy() == pytest.approx(oracle.bse, rel=1e-5)
    assert table.p_value.to_numpy() == pytest.approx(oracle.pvalues, rel=1e-3, abs=1e-12)
    assert table[["ci_low", "ci_high"]].to_numpy() == pytest.approx(
        np.array(oracle.conf_int()), abs=1e-5
    )
    assert (version.fit.deviance, version.fit.aic) == pytest.approx((-2 * oracle.llf, oracle.aic))


@pytest.mark.parametrize("rows", [600, 120_000])
def test_the_plain_fit_with_gaps_is_statsmodels_on_the_filled_table(rows):
    frame = customers(rows)
    plan = pd.get_dummies(frame.plan)[["Für Profis", "plus"]].astype(float)
    plan[frame.plan.isna()] = plan[frame.plan.notna()].mean().to_numpy()
    spend = frame.spend.fillna(frame.spend.mean())
    terms = [frame.months, spend, frame.spend.isna(), plan, frame.plan.isna(), frame.paper == "yes"]
    version = train(frame, target="left")
    assert_matches_statsmodels(
        version, pd.concat(terms, axis=1).to_numpy(), frame.left.eq("yes").to_numpy()
    )
    fitted = probabilities(version, frame)
    assert fitted.mean() == pytest.approx(frame.left.eq("yes").mean(), abs=1e-9)


def test_a_large_sorted_table_with_a_rare_outcome_is_fitted_exactly():
    frame = measurements(200_000, 6, intercept=-8.2).sort_values("y")
    assert 0.0005 < frame.y.mean() < 0.002
    version = train(frame, target="y", penalty="none")
    assert_matches_statsmodels(version, frame.drop(columns="y").to_numpy(), frame.y.to_numpy())


def test_many_levels_of_very_different_sizes_are_fitted_exactly():
    frame = measurements(60_000, 2)
    shares = 1 / np.arange(1, 61) ** 1.3
    codes = np.random.default_rng(0).choice(60, len(frame), p=shares / shares.sum())
    frame["shop"] = [f"s{code:02}" for code in codes]
    terms = pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy()
    assert_matches_statsmodels(train(frame, target="y"), terms, frame.y.to_numpy())


@pytest.mark.filterwarnings("ignore:Line search failed")  # glum's, within rounding of the minimum
@pytest.mark.parametrize(("rows", "columns"), [(300, 12), (40_000, 12), (60, 300)])
@pytest.mark.parametrize(("penalty", "ratio"), [("l2", 0), ("l1", 1), ("elasticnet", 0.5)])
def test_a_penalised_fit_is_glums_on_standardised_numbers(rows, columns, penalty, ratio):
    frame = measurements(rows, columns)
    numbers = frame.drop(columns="y")
    oracle = GeneralizedLinearRegressor(
        family="binomial", alpha=0.03, l1_ratio=ratio, gradient_tol=1e-10
    ).fit(((numbers - numbers.mean()) / numbers.std(ddof=0)).to_numpy(), frame.y)
    weights = coefficients_of(train(frame, target="y", penalty=penalty, strength=0.03))[1:]
    assert weights * numbers.std(ddof=0).to_numpy() == pytest.approx(oracle.coef_, abs=1e-6)
    assert ((weights == 0) == (oracle.coef_ == 0)).all()
    assert (weights == 0).any() == (ratio > 0)


def test_ridge_on_a_category_is_scikit_learns_on_all_its_levels():
    frame = customers(200, gaps=False)
    numbers = frame[["months", "spend"]].assign(paper=frame.paper.eq("yes").astype(float))
    terms = np.hstack(
        [(numbers - numbers.mean()) / numbers.std(ddof=0), pd.get_dummies(frame.plan)]
    )
    oracle = LogisticRegression(C=1 / (0.05 * len(frame)), solver="newton-cholesky", tol=1e-12)
    expected = oracle.fit(terms, frame.left).predict_proba(terms)[:, 1]
    version = train(frame, target="left", penalty="l2", strength=0.05)
    assert probabilities(version, frame) == pytest.approx(expected, abs=1e-8)
    assert version.fit.ci_method == "bayesian"
    assert {c.p_value for c in version.coefficients} == {None}


@pytest.mark.parametrize("penalty", ["l2", "l1", "elasticnet"])
def test_the_fit_without_a_hessian_reaches_the_same_minimum(penalty, monkeypatch):
    frame = measurements(300, 30).join(customers(300).drop(columns=["left", "plan"]))
    dense = train(frame, target="y", penalty=penalty, strength=0.01)
    monkeypatch.setattr(linear, "MOST_DENSE_TERMS", 10)
    sparse = train(frame, target="y", penalty=penalty, strength=0.01)
    assert (dense.fit.solver, sparse.fit.solver) == ("newton", "lbfgs")
    assert coefficients_of(sparse) == pytest.approx(coefficients_of(dense), abs=1e-5)
    assert sparse.metrics.log_loss == pytest.approx(dense.metrics.log_loss, abs=1e-3)
    assert {c.std_error for c in sparse.coefficients} == {None}


def test_one_outlier_does_not_trap_firths_fit_near_zero():
    frame = measurements(500, 1)
    frame.loc[0] = [1000, 1]
    firth, plain = (coefficients_of(train(frame, target="y", penalty=p)) for p in ("firth", "none"))
    assert firth == pytest.approx(plain, rel=0.03)


def test_firth_on_a_two_by_two_table_adds_a_half_to_each_cell():
    table = "x,y,n\n0,0,7\n0,1,3\n1,1,5\n"
    version = train(table, target="y", weights="n", penalty="firth")
    expected = [np.log(3.5 / 7.5), np.log(5.5 / 0.5) - np.log(3.5 / 7.5)]
    assert coefficients_of(version) == pytest.approx(expected, abs=1e-6)
