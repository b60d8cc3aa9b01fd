"""What must make no difference to a model, and tables that trouble other solvers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitd.errors import Invalid
from tests.in_process import coefficients_of, notes_of, probabilities, train
from tests.tables import customers, measurements

PENALTIES = ["auto", "none", "l2", "l1", "elasticnet", "firth"]


@pytest.mark.parametrize("penalty", PENALTIES)
def test_units_and_order_change_no_prediction(penalty):
    frame = customers(200).assign(total=lambda f: f.months * 2 + (f.paper == "yes"))
    other = frame.assign(months=frame.months * 1e-4, spend=frame.spend * 100 + 1e9)
    other = other[other.columns[::-1]].sample(frac=1, random_state=1)
    first, second = (train(table, target="left", penalty=penalty) for table in (frame, other))
    expected = probabilities(first, frame)
    assert probabilities(second, other.sort_index()) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("penalty", PENALTIES[1:])
@pytest.mark.parametrize("role", ["weights", "counts"])
def test_weights_and_counts_equal_repeated_rows(penalty, role):
    options = {"target": "left", "penalty": penalty}
    options |= {} if penalty in ("none", "firth") else {"strength": 0.01}
    frame = customers(150).assign(n=np.random.default_rng(0).integers(0, 4, 150))
    weighted = train(frame, **options, **{role: "n"})
    repeated = train(frame.loc[frame.index.repeat(frame.n)], exclude="n", **options)
    assert coefficients_of(weighted) == pytest.approx(coefficients_of(repeated), abs=1e-6)
    errors = [[c.std_error or 0 for c in version.coefficients] for version in (weighted, repeated)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-5)
    assert weighted.metrics.rows == repeated.rows


@pytest.mark.parametrize("penalty", PENALTIES)
def test_gradient_descent_starts_from_zeros_and_reaches_newtons_minimum(penalty):
    frame = customers(400)
    newton = train(frame, target="left", penalty=penalty)
    descent = train(frame, target="left", penalty=penalty, solver="gradient_descent")
    assert probabilities(descent, frame) == pytest.approx(probabilities(newton, frame), abs=1e-6)
    assert penalty == "firth" or descent.fit.loss_trace[0] == pytest.approx(np.log(2))
    for trace in (newton.fit.loss_trace, descent.fit.loss_trace):
        assert np.diff(trace).max() < 1e-9


def test_the_reference_level_changes_no_ridge_prediction():
    frame = customers(100)
    first, second = (train(frame, target="left", reference=f"plan:{x}") for x in ("basic", "plus"))
    assert first.fit.penalty == "l2"
    assert probabilities(first, frame) == pytest.approx(probabilities(second, frame), abs=1e-7)


def test_a_copy_of_a_column_changes_nothing():
    frame = measurements(60, 3)
    version = train(frame.assign(a_copy=frame.x1 * 2.54), target="y")
    assert notes_of(version, "repeated_terms") == ["a_copy"]
    assert coefficients_of(version) == pytest.approx(coefficients_of(train(frame, target="y")))


@pytest.mark.parametrize("penalty", ["auto", "l1"])
def test_more_columns_than_rows_fit(penalty):
    version = train(measurements(60, 200), target="y", penalty=penalty)
    assert len(version.features) == 200
    assert version.metrics.log_loss < 1


def test_six_separable_rows_give_a_sensible_model():
    version = train("hours,passed\n1,0\n2,0\n3,0\n4,1\n5,1\n6,1\n", target="passed")
    low, middle, high = probabilities(version, pd.DataFrame({"hours": [1, 3.5, 6]}))
    assert 0.0001 < low < 0.2
    assert middle == pytest.approx(0.5)
    assert 0.8 < high < 0.9999


@pytest.mark.parametrize("rows", [400, 40_000])
def test_separation_by_two_columns_together_names_both_and_no_other(rows):
    frame = measurements(rows, 2)
    random = np.random.default_rng(0)
    frame["a"], frame["b"] = random.integers(0, 9, (2, rows))
    frame["y"] = np.where(frame.a == frame.b, frame.y, frame.a > frame.b)
    with pytest.raises(Invalid) as refusal:
        train(frame, target="y", penalty="none")
    assert [fault["column"] for fault in refusal.value.errors] == ["a", "b"]
    assert "'a', 'b'" in train(frame, target="y").notes[0].message


def test_one_rare_flag_separates_a_large_table():
    frame = measurements(100_000, 2).assign(flag=0)
    frame.loc[frame.index[frame.y == 1][:3], "flag"] = 1
    with pytest.raises(Invalid, match="by 'flag'\\."):
        train(frame, target="y", penalty="none")


def test_a_flag_that_separates_only_in_part_is_no_leak_and_a_bound_can_hold_it():
    frame = measurements(500, 2).assign(flag=0)
    frame.loc[frame.index[frame.y == 1][:3], "flag"] = 1
    codes = [note.code for note in train(frame, target="y").notes]
    assert ("ridge_used" in codes, "possible_leak" in codes) == (True, False)
    held = train(frame, target="y", penalty="none", decreasing="flag")
    assert held.coefficients[-1].estimate == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("outcome", [0, 1])
def test_a_far_outlier_is_no_separation(outcome):
    frame = measurements(500, 2)
    frame.loc[0, ["x0", "y"]] = 999_999, outcome
    version = train(frame, target="y", penalty="none")
    residuals = frame.y - probabilities(version, frame)
    assert residuals @ frame[["x0", "x1"]].to_numpy() == pytest.approx([0, 0], abs=1e-4)


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 2.5, -1e6, None]), st.sampled_from("aab"), st.booleans()),
        min_size=2,
        max_size=14,
    ),
    st.sampled_from(PENALTIES),
)
def test_any_tiny_table_gives_a_model_or_names_its_fault(rows, penalty):
    frame = pd.DataFrame(rows, columns=["x", "kind", "y"])
    try:
        outcome = probabilities(train(frame, target="y", penalty=penalty, baselines=True), frame)
    except Invalid as problem:
        outcome = problem.code
    if isinstance(outcome, str):
        # Beside -1e6, `x` can be `kind` to twelve digits, and Firth's determinant is then rounding.
        own = {"none": "separation", "firth": "not_converged" if frame.x.min() < 0 else None}
        assert outcome in {"one_class", "no_features", own.get(penalty)}
    else:
        assert ((outcome >= 0) & (outcome <= 1)).all()
