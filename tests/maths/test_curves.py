"""Curves and pairs: accurate, honest about it, and the same however the table is written."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from tests.in_process import effect_of, log_odds, notes_of, probabilities, retrain, train
from tests.tables import PEOPLE, bent, measurements, real, with_outcome


def fresh_loss(version, fresh):
    return log_loss(fresh.y, probabilities(version, fresh))


def test_a_bent_table_gets_curves_and_its_one_pair():
    frame, fresh = bent(3000), bent(5000, seed=1)
    version, straight = train(frame, target="y"), train(frame, target="y", form="linear")
    pairs = [effect for effect in version.effects if effect.kind == "pair"]
    assert max(pairs, key=lambda pair: pair.importance).inputs == ["c", "kind"]
    assert (version.fit.form, notes_of(version, "form_chosen")) == ("pairs", [None])
    assert fresh_loss(version, fresh) < 0.85 * fresh_loss(straight, fresh)
    assert effect_of(version, "d").importance < 0.25 * effect_of(version, "a").importance
    assert train(frame, target="y", form="curves").fit.form == "curves"


def test_straight_tables_keep_the_plain_fit():
    assert (
        train(PEOPLE, target="sex").coefficients
        == train(PEOPLE, target="sex", penalty="none").coefficients
    )
    forms = [train(measurements(600, 5, seed), target="y").fit.form for seed in range(40)]
    assert forms.count("linear") >= 39


def test_curves_answer_the_readmes_question_on_real_people():
    assert train(real("Howell1.csv"), target="male").metrics.auc > 0.83


def test_like_repeats_the_form_that_was_asked_for():
    frame = bent(1500)
    assert retrain(train(frame, target="y", form="linear"), frame, like="1").fit.form == "linear"
    flat = train(with_outcome(frame, frame.a), target="y")
    assert (flat.fit.form, retrain(flat, frame, like="1").fit.form) == ("linear", "pairs")


def test_reported_metrics_match_fresh_data():
    fresh, reported, met = bent(6000, seed=99), [], []
    for seed in range(12):
        version = train(bent(700, seed), target="y")
        reported.append(version.metrics.log_loss)
        met.append(fresh_loss(version, fresh))
    # A fold learns from four fifths of the rows, so the report may be a little worse, never better.
    assert -0.008 < np.mean(reported) - np.mean(met) < 0.02


def test_noise_averages_an_auc_of_a_half_with_pairs():
    tables = (with_outcome(bent(500, seed), np.zeros(500), seed + 100) for seed in range(25))
    aucs = [train(table, target="y", form="pairs").metrics.auc for table in tables]
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.015)


def test_bands_cover_the_true_curves():
    covered = []
    for seed in range(15):
        frame = bent(1500, seed)
        frame = with_outcome(frame, np.sin(2 * frame.a) + frame.b**2 / 2 + 0.5 * frame.c - 1, seed)
        version = train(frame, target="y", form="curves")
        truths = {"a": lambda x: np.sin(2 * x), "b": lambda x: x**2 / 2, "c": lambda x: x / 2}
        for name, truth in truths.items():
            for point in effect_of(version, name).points:
                height = truth(point["at"][0]) - truth(frame[name]).mean()
                covered.append(point["low"] <= height <= point["high"])
    assert 0.92 < np.mean(covered) < 0.99


@pytest.mark.parametrize("rows", [1200, 70_000])
def test_units_and_order_change_no_prediction(rows):
    frame = bent(rows)
    other = frame.assign(a=frame.a * 1e-6, b=frame.b * 1000 + 5e4)
    shuffled = other[other.columns[::-1]].sample(frac=1, random_state=1)
    first, second = train(frame, target="y"), train(shuffled, target="y")
    assert probabilities(second, other[:300]) == pytest.approx(
        probabilities(first, frame[:300]), abs=1e-5
    )
    assert second.metrics.log_loss == pytest.approx(first.metrics.log_loss, abs=1e-5)


def test_a_large_table_is_finished_on_all_its_rows():
    frame, fresh = bent(170_000), bent(20_000, seed=1)
    version = train(frame, target="y")
    slopes = fresh.kind.map({"p": -1, "q": 0, "r": 1})
    truth = np.sin(2 * fresh.a) + fresh.b**2 / 2 + slopes * fresh.c - 1
    assert np.std(log_odds(version, fresh) - truth) < 0.08
    assert probabilities(version, frame).mean() == pytest.approx(frame.y.mean(), abs=2e-4)
    assert version.metrics.log_loss == pytest.approx(fresh_loss(version, fresh), abs=0.012)


def test_a_pair_holds_only_what_neither_input_explains_alone():
    frame = bent(4000)
    frame = with_outcome(frame.assign(b=frame.a / 2 + frame.b + 3), frame.a * (frame.b + 1))
    version = train(frame, target="y", form="pairs", features="a,b")
    alone = version.model_copy(update={"effects": [effect_of(version, "a:b")], "baseline": 0.0})
    pair = pd.Series(log_odds(alone, frame))
    assert pair.std() > 0.7
    for name in "ab":
        assert pair.groupby(pd.qcut(frame[name], 6)).mean().abs().max() < 0.12


@pytest.mark.parametrize("rows", [1500, 60_000])
@pytest.mark.parametrize("form", ["linear", "pairs"])
def test_a_direction_holds_for_every_row(rows, form):
    frame = bent(rows)
    version = train(frame, target="y", form=form, increasing="b,c", decreasing="a")
    for name, direction in (("a", -1), ("b", 1), ("c", 1)):
        moved = [
            probabilities(version, frame[:40].assign(**{name: x})) for x in np.linspace(-3, 3, 30)
        ]
        assert (direction * np.diff(moved, axis=0)).min() >= 0
    assert form == "linear" or np.ptp(effect_of(version, "b").values) > 0.8


def test_a_table_of_counts_gets_curves_too():
    frame = bent(20_000).round({"a": 1})
    counted = frame.groupby(["a", "y"]).size().reset_index(name="n")
    assert train(counted, target="y", counts="n").fit.form == "curves"


def test_a_curve_is_flat_beyond_its_knots():
    frame = bent(1000)
    version = train(frame, target="y", form="curves")
    edge, far = probabilities(version, frame.iloc[[0, 0]].assign(a=[frame.a.max(), 1e9]))
    assert edge == far


def test_a_column_that_is_mostly_zero_can_jump_at_zero():
    random = np.random.default_rng(0)
    spent = np.where(random.random(4000) < 0.85, 0, random.lognormal(3, 1.5, 4000))
    frame = with_outcome(pd.DataFrame({"spent": spent}), np.where(spent, -1.0, 1.0))
    zero, little = probabilities(train(frame, target="y"), pd.DataFrame({"spent": [0, 1]}))
    assert (zero, little) == pytest.approx((0.73, 0.27), abs=0.08)


def test_of_very_many_numbers_only_a_few_get_a_curve():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 120))).add_prefix("x")
    version = train(with_outcome(frame, frame.x7**2 + frame.x0 - 1), target="y")
    curves = [effect for effect in version.effects if effect.kind == "curve"]
    assert (len(curves), max(curves, key=lambda curve: curve.importance).name) == (25, "x7")
