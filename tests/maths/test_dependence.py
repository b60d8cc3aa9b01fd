"""Rows that depend on each other with no identifier to show it, and rows that only seem to."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from sklearn.metrics import log_loss, roc_auc_score

from tests.in_process import compare, evaluate, note_on, notes_of, probabilities, retrain, train
from tests.tables import bent, with_outcome


def events(seed, count=50, each=20):
    """Each event has two traits, and one outcome that nothing predicts."""
    random = np.random.default_rng(seed)
    traits = {
        "wind": random.uniform(0, 30, count).round(1),
        "crowd": random.integers(9e4, size=count),
    }
    frame = with_outcome(pd.DataFrame(traits), np.zeros(count), seed)
    return frame.loc[frame.index.repeat(each)].assign(minute=random.uniform(0, 90, count * each))


def series(seed, rows=1500):
    """Inputs and outcome wander, and have nothing to do with each other."""
    shocks = np.random.default_rng(seed).normal(size=(4, rows))
    *inputs, hidden = lfilter([0.2], [1, -0.98], shocks)
    return with_outcome(pd.DataFrame(np.transpose(inputs), columns=list("abc")), 3 * hidden, seed)


def figures_in(message):
    return list(map(float, re.findall(r"AUC of ([\d.]+) and a log-loss of (\d\.\d+)", message)[0]))


def test_the_traits_of_an_unnamed_event_are_held_out_together():
    reported, met = [], []
    for seed in range(4):
        version, fresh = (
            train(events(seed).sample(frac=1, random_state=0), target="y"),
            events(99, 300, 3),
        )
        assert {version.fit.group, *version.fit.traits} == {"wind", "crowd"}
        reported.append(version.metrics.log_loss)
        met.append(log_loss(fresh.y, probabilities(version, fresh)))
    assert (np.mean(reported), np.mean(met)) == pytest.approx((0.69, 0.69), abs=0.06)
    assert train(events(0), target="y", dependence="none").metrics.auc > 0.95


def test_traits_are_found_where_no_one_of_them_tells_the_subjects_apart():
    random = np.random.default_rng(0)
    people = pd.DataFrame(random.integers(20, 70, (250, 3)), columns=["age", "weight", "height"])
    frame = with_outcome(people, np.zeros(250)).sample(2000, replace=True, random_state=0)
    version = train(frame.assign(pulse=random.normal(size=2000)), target="y")
    assert (len(version.fit.traits), version.metrics.auc) == (2, pytest.approx(0.5, abs=0.1))


def test_a_column_that_is_no_input_is_the_group_if_its_equal_rows_are_alike():
    frame = (
        events(0, 500, 2).assign(roster=[f"K{n // 2}" for n in range(1000)]).drop(columns="crowd")
    )
    version = train(frame, target="y")
    assert (version.fit.group, retrain(version, frame, like="1").fit.group) == ("roster", "roster")
    assert train(with_outcome(frame, frame.minute * 0, 1), target="y").fit.group is None


def test_a_series_with_no_date_is_held_out_in_its_order():
    versions = [train(series(seed), target="y") for seed in range(5)]
    assert {version.fit.time for version in versions} == {"(row order)"}
    assert np.mean([version.metrics.auc for version in versions]) < 0.6
    assert train(series(0).sample(frac=1, random_state=0), target="y").fit.time is None


def test_a_large_series_is_held_out_in_its_order_too():
    frame = series(0, 6000).loc[np.arange(6000).repeat(12)].reset_index(drop=True)
    frame = with_outcome(
        frame.assign(a=np.random.default_rng(0).normal(size=len(frame))), 2 * frame.y - 1
    )
    version = train(frame, target="y", form="linear")
    assert (version.fit.time, version.fit.ci_method) == ("(row order)", "clustered")
    assert version.metrics.rows == pytest.approx(0.45 * len(frame), rel=0.03)


@pytest.mark.parametrize(
    "keys", [["y"], ["a"], ["y", "b"], ["kind", "y"], ["kind", "c"], ["whole", "b"]]
)
def test_a_sorted_file_keeps_the_metrics_of_a_shuffled_one(keys):
    frame = bent(3000).assign(whole=lambda frame: frame.d.round())
    shuffled, ordered = (train(x, target="y") for x in (frame, frame.sort_values(keys)))
    assert ordered.metrics.method == shuffled.metrics.method == "5-fold stratified cross-validation"
    assert ordered.metrics.log_loss == pytest.approx(shuffled.metrics.log_loss, abs=1e-6)


def test_files_that_were_sorted_by_outcome_and_stacked_are_no_series():
    frame = pd.concat([bent(300, seed).sort_values("y") for seed in range(8)])
    assert train(frame, target="y", form="linear").fit.time is None


def test_independent_rows_are_seldom_taken_for_dependent():
    found = []
    for seed in range(60):
        frame = bent(1000, seed).round({"a": 1, "b": 1})
        fit = train(frame.assign(twice=2 * frame.a**2), target="y", form="linear").fit
        found.append(bool(fit.group or fit.time))
    assert sum(found) <= 1


def test_the_plain_fit_that_was_asked_for_keeps_the_errors_of_r():
    asked, default = (
        train(series(0), target="y", penalty="none"),
        train(series(0), target="y", form="linear"),
    )
    assert (asked.fit.ci_method, default.fit.ci_method) == ("wald", "clustered")
    assert "as R's do" in note_on(asked, "time_found")


def test_a_category_of_subjects_gets_the_figure_for_new_ones_first():
    frame = events(0, 100, 15).drop(columns=["wind", "crowd"])
    version = train(frame.assign(roster=[f"K{n // 15}" for n in range(1500)]), target="y")
    first = version.notes[0]
    assert (first.code, first.column, version.metrics.auc > 0.95) == (
        "unseen_values",
        "roster",
        True,
    )
    assert figures_in(first.message)[0] == pytest.approx(0.5, abs=0.12)


def test_gaps_do_not_make_a_number_one_of_many_values():
    shares = [0.6, 0.15, 0.08, 0.05, 0.1, 0.02]
    late = np.random.default_rng(0).choice([0, 1, 2, 3, np.nan, 9999], 3000, p=shares)
    frame = with_outcome(pd.DataFrame({"late": late}), np.nan_to_num(late) % 9999 - 2)
    assert not notes_of(train(frame, target="y"), "unseen_values")


def test_a_time_that_was_guessed_comes_with_the_figures_of_random_folds():
    random = np.random.default_rng(0)
    days = random.integers(2000, size=2500)
    frame = pd.DataFrame({"spend": random.normal(size=2500)})
    frame = with_outcome(frame, frame.spend + 2.5 * (days > 1400) - 1.5)
    frame["member_since"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(days, "D")
    version, at_random = (train(frame, target="y", dependence=x) for x in ("auto", "none"))
    assert version.metrics.log_loss > at_random.metrics.log_loss + 0.1
    expected = [at_random.metrics.auc, at_random.metrics.log_loss]
    assert figures_in(note_on(version, "time_found")) == pytest.approx(expected, abs=0.04)


def test_the_metrics_are_of_the_form_that_is_served():
    """One period leaves the earlier range, which only a line minds."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"x": random.normal(size=1200), "z": random.normal(size=1200), "t": range(1200)}
    )
    frame = with_outcome(frame, frame.x + 0.5 * frame.z + 0.3 * frame.z**2)
    frame.loc[1020:, "z"] += 12
    auto, curves = (train(frame, target="y", time="t", form=form) for form in ("auto", "pairs"))
    assert (auto.fit.form, auto.metrics) == (curves.fit.form, curves.metrics)


def test_held_out_periods_hold_both_outcomes():
    frame = bent(1000).assign(t=range(1000))
    frame.loc[520:, "y"] = 0
    version = train(frame, target="y", time="t")
    assert (version.metrics.auc > 0.6, notes_of(version, "outcome_stops")) == (True, ["t"])


def test_evaluating_clusters_on_the_group_or_says_that_it_cannot():
    frame = events(0, 30, 40).assign(clinic=np.arange(30).repeat(40))
    version = train(frame, target="y", group="clinic", penalty="none")
    grouped, alone = evaluate(version, frame), evaluate(version, frame.drop(columns="clinic"))
    named = evaluate(version, frame.rename(columns={"clinic": "site"}), group="site")
    widths = [one.metrics.auc_high - one.metrics.auc_low for one in (grouped, alone, named)]
    assert widths[0] == widths[2] > 4 * widths[1]
    assert notes_of(alone, "no_group") == ["clinic"]
    assert grouped.metrics.auc == pytest.approx(
        roc_auc_score(frame.y, probabilities(version, frame))
    )


def test_versions_with_a_time_are_compared_on_a_table_of_one_day():
    frame = bent(3000).assign(day=np.arange(3000) // 100)
    poorer, better = (train(frame, target="y", time="day", form=x) for x in ("linear", "pairs"))
    later = bent(2000, seed=1).assign(day=31)
    assert compare(poorer, better, later).verdict == "b"
    assert evaluate(better, later).metrics.log_loss_std_error == pytest.approx(0.012, abs=0.004)
