"""Real tables that statsmodels and scikit-learn install, so these tests run in every clone."""

import pytest
import statsmodels.api as sm
from sklearn.datasets import load_breast_cancer

from tests.in_process import coefficients_of, notes_of, train


@pytest.mark.parametrize(("name", "target"), [("spector", "GRADE"), ("anes96", "vote")])
def test_the_plain_fit_is_statsmodels(name, target):
    frame = getattr(sm.datasets, name).load_pandas().data
    oracle = sm.Logit(frame[target], sm.add_constant(frame.drop(columns=target))).fit(disp=0)
    version = train(frame, target=target, penalty="none")
    assert coefficients_of(version) == pytest.approx(oracle.params.to_numpy(), rel=1e-6)
    assert [c.std_error for c in version.coefficients] == pytest.approx(list(oracle.bse), rel=1e-5)


def test_curves_gain_on_a_survey():
    frame = sm.datasets.fair.load_pandas().data
    frame["affairs"] = frame.affairs > 0
    bent, straight = (train(frame, target="affairs", form=form) for form in ("auto", "linear"))
    assert bent.metrics.log_loss < 0.99 * straight.metrics.log_loss


def test_separated_tumours_get_a_ridge_that_predicts_well():
    version = train(load_breast_cancer(as_frame=True).frame, target="target")
    assert notes_of(version, "ridge_used") == [None]
    assert version.metrics.log_loss < 0.09
