"""Nothing leaks across folds: copies, weights, groups and time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score

from tests.in_process import coefficients_of, notes_of, probabilities, train
from tests.tables import bent, customers, measurements, real, with_outcome


def visits(seed, patients=150, each=8, name="patient_id"):
    """Each patient has one outcome, which nothing in the table predicts."""
    random = np.random.default_rng(seed)
    own = pd.DataFrame({name: np.arange(patients) + 500, "age": random.uniform(20, 80, patients)})
    frame = with_outcome(own, np.zeros(patients), seed).loc[own.index.repeat(each)]
    return frame.assign(pressure=random.normal(size=len(frame)))


@pytest.mark.parametrize("frame", [measurements(150, 12), bent(600)], ids=["ridge", "curves"])
def test_a_table_with_each_row_three_times_reports_what_the_original_does(frame):
    once, thrice = train(frame, target="y"), train(pd.concat([frame] * 3), target="y")
    assert (notes_of(once, "repeated_rows"), notes_of(thrice, "repeated_rows")) == ([], [None])
    for name in ("auc", "auc_low", "log_loss"):
        assert getattr(thrice.metrics, name) == pytest.approx(getattr(once.metrics, name), abs=3e-3)


def test_oversampling_the_rare_outcome_does_not_flatter():
    aucs = []
    for seed in range(5):
        frame = measurements(300, 15, seed).assign(y=(np.arange(300) < 40).astype(int))
        more = frame[frame.y == 1].sample(220, replace=True, random_state=seed)
        aucs.append(train(pd.concat([frame, more]), target="y").metrics.auc)
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("columns", [2, 4, 8])
def test_equal_rows_of_a_few_flags_are_not_marked_down(columns):
    flags = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (1500, columns))).add_prefix("x")
    frame = with_outcome(flags, flags.x0 + flags.x1 - 1)
    version = train(frame, target="y")
    assert notes_of(version, "repeated_rows") == []
    assert version.metrics.auc == pytest.approx(
        roc_auc_score(frame.y, flags.x0 + flags.x1), abs=0.02
    )


def test_rows_that_share_one_of_many_levels_are_not_copies():
    random = np.random.default_rng(0)
    sites, values = random.integers(1000, size=6000), random.normal(size=1000)
    frame = with_outcome(pd.DataFrame({"site": [f"s{n}" for n in sites]}), values[sites] - 2)
    assert notes_of(train(frame, target="y"), "repeated_rows") == []


@pytest.mark.parametrize(
    "frame", [customers(200).rename(columns={"left": "y"}), bent(900)], ids=["ridge", "curves"]
)
def test_the_scale_of_weights_changes_nothing(frame):
    weights = np.random.default_rng(0).choice([1, 5], len(frame))
    whole, tiny = (train(frame.assign(w=weights * k), target="y", weights="w") for k in (1, 1e-4))
    assert probabilities(tiny, frame) == pytest.approx(probabilities(whole, frame), abs=1e-5)
    assert (tiny.fit.form, tiny.metrics.auc) == (
        whole.fit.form,
        pytest.approx(whole.metrics.auc, abs=1e-4),
    )
    same = train(frame.assign(w=1 / len(frame)), target="y", weights="w")
    assert coefficients_of(same) == pytest.approx(
        coefficients_of(train(frame, target="y")), abs=1e-5
    )


@pytest.mark.parametrize("spell", [int, "P{}".format], ids=["numbers", "texts"])
def test_an_identifier_that_repeats_is_the_group(spell):
    versions = []
    for seed in range(8):
        frame = visits(seed)
        versions.append(train(frame.assign(patient_id=frame.patient_id.map(spell)), target="y"))
    assert {(v.fit.group, *notes_of(v, "group_found")) for v in versions} == {("patient_id",) * 2}
    assert [feature.name for feature in versions[0].features] == ["age", "pressure"]
    assert np.mean([version.metrics.auc for version in versions]) == pytest.approx(0.5, abs=0.04)


def test_curves_do_not_learn_groups_by_heart():
    tables = [visits(seed, name="clinic") for seed in range(6)]
    grouped = [train(table, target="y", group="clinic", form="pairs") for table in tables]
    assert np.mean([version.metrics.log_loss for version in grouped]) < 0.72
    ignored = train(tables[0], target="y", exclude="clinic", form="pairs", dependence="none")
    assert ignored.metrics.log_loss < 0.68


def test_a_test_of_no_effect_holds_its_level_with_groups():
    versions = (train(visits(seed, 80, 6), target="y", form="linear") for seed in range(100))
    p_values = [version.coefficients[1].p_value or 1 for version in versions]
    assert np.mean(np.less(p_values, 0.05)) <= 0.1


def turning(rows=2000, seed=0):
    """The slope turns round as time goes by, and the base rate wanders."""
    random, day = np.random.default_rng(seed), np.arange(rows)
    frame = pd.DataFrame({"x": random.normal(size=rows), "day": day})
    slope = np.where(day < 0.6 * rows, 2, -2)
    return with_outcome(frame, slope * frame.x + 2 * np.sin(day / 60), seed)


def test_the_latest_rows_are_scored_by_earlier_ones_only():
    frame = turning().sample(frac=1, random_state=0)
    version = train(frame, target="y", time="day")
    assert version.metrics.auc < 0.35 < 0.52 < train(frame, target="y", exclude="day").metrics.auc
    assert (version.metrics.rows, len(version.features)) == (pytest.approx(900, abs=2), 1)


@pytest.mark.parametrize("spelling", ["%Y-%m-%d", "%d/%m/%Y", "%b %d, %Y"])
def test_a_date_becomes_the_time_where_neighbours_are_alike(spelling):
    frame = turning()
    frame["day"] = (pd.Timestamp("2015-01-01") + pd.to_timedelta(frame.day, "D")).dt.strftime(
        spelling
    )
    version = train(frame, target="y")
    assert (version.fit.time, notes_of(version, "time_found")) == ("day", ["day"])
    assert version.metrics.auc < 0.35
    assert train(with_outcome(frame, frame.x), target="y").fit.time is None


def test_a_sensors_log_is_held_out_by_time():
    assert "by time" in train(real("occupancy.csv"), target="Occupancy").metrics.method


def test_nearly_equal_columns_report_what_independent_refits_give():
    random = np.random.default_rng(0)
    before, change = random.lognormal(11, 1, 2000), random.normal(5, 1, 2000)
    frame = with_outcome(pd.DataFrame({"before": before, "after": before + change}), change - 5)
    apart = np.column_stack([before / 1e5, change])
    expected = cross_val_score(LogisticRegression(C=1e6), apart, frame.y, scoring="roc_auc").mean()
    assert train(frame, target="y").metrics.auc == pytest.approx(expected, abs=0.005)


def test_the_aucs_interval_covers_what_fresh_data_gives():
    fresh, covered = measurements(20_000, 3, seed=999), []
    for seed in range(150):
        version = train(measurements(400, 3, seed), target="y", form="linear")
        auc = roc_auc_score(fresh.y, fresh.drop(columns="y") @ coefficients_of(version)[1:])
        covered.append(version.metrics.auc_low <= auc <= version.metrics.auc_high)
    assert 0.9 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("name", ["patient", "Subject", "mrn"])
def test_a_column_named_only_for_its_subject_is_the_group(name):
    frame = visits(0, name=name)
    for codes in (frame[name], frame[name].map("P{}".format)):
        assert train(frame.assign(**{name: codes}), target="y").fit.group == name


def test_with_a_time_a_group_is_still_held_out_whole():
    frame = visits(0).assign(day=np.random.default_rng(0).random(1200))
    metrics = train(frame, target="y", time="day", form="pairs").metrics
    assert metrics.log_loss > 0.67
    assert (metrics.rows, "3 periods" in metrics.method) == (pytest.approx(540, abs=2), True)


def test_a_group_does_not_hide_that_neighbours_in_time_are_alike():
    frame = turning().assign(user_id=np.random.default_rng(0).integers(700, size=2000))
    frame["day"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(frame.day, "D")
    version = train(frame, target="y")
    assert (version.fit.group, version.fit.time) == ("user_id", "day")
    assert version.metrics.auc < 0.35


def test_a_fold_that_is_separated_gets_the_ridge_that_a_training_would():
    x = np.linspace(-3, 3, 300)
    frame = pd.DataFrame({"x": x, "y": (x > 0) ^ (np.arange(300) == 170)})
    version = train(frame, target="y", form="linear")
    assert (version.fit.penalty, version.metrics.log_loss < 0.07) == ("none", True)


@pytest.mark.parametrize("options", [{}, {"features": "x"}])
def test_the_time_is_found_beside_finer_columns_that_are_not_it(options):
    frame, random = turning(), np.random.default_rng(0)
    born = pd.to_datetime(random.integers(1e9, size=len(frame)), unit="s")
    frame["day"] = pd.Timestamp("2015-01-01") + pd.to_timedelta(frame.day // 10, "D")
    frame = frame.assign(birth_date=born, time=born.strftime("%H:%M:%S"))
    assert train(frame, target="y", **options).fit.time == "day"
