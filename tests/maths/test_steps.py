"""`form=steps`: where numbers are cut, how well the steps predict, and what the scorecard says."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

from logitd.errors import Invalid
from logitd.exchange.exporting import render
from logitd.model.points import scorecard
from logitd.options import ExportOptions
from tests.in_process import (
    effect_of,
    log_odds,
    notes_of,
    probabilities,
    retrain,
    score_file,
    train,
)
from tests.tables import bent, with_outcome


def loans(rows, seed=0):
    """`age` has true steps, `debt` a slope with a code and gaps, and `late` is mostly zero."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.uniform(18, 80, rows),
            "debt": random.lognormal(8, 0.5, rows).round(2),
            "late": random.exponential(40, rows).round(1) * (random.random(rows) < 0.2),
            "home": random.choice(["own", "rent", "=other"], rows),
            "noise": random.normal(size=rows),
        }
    )
    effects = 1.5 * (frame.age < 30) - (frame.age >= 50) + np.log(frame.debt / 3000)
    effects += (frame.late > 0) + 0.5 * (frame.home == "rent") - 1.5
    special = random.random(rows)
    frame.loc[special < 0.02, "debt"], frame.loc[special > 0.95, "debt"] = 9_999_999, np.nan
    return with_outcome(frame, effects - 2 * (special < 0.02) + (special > 0.95), seed)


FRAME = loans(6000)


@pytest.fixture(scope="module")
def version():
    return train(FRAME, target="y", form="steps", increasing="debt", points=600)


def is_in(cells, label, codes=()):
    """Which cells are in a bin, as a person reads the card."""
    if label == "(missing)":
        return cells.isna()
    if not pd.api.types.is_numeric_dtype(cells):
        return cells == label.removeprefix("'")
    if "," not in label:
        return cells == float(label)
    low, high = map(float, label[1:-1].split(","))
    return (low <= cells) & (cells < high) & ~cells.isin(codes)


def test_cuts_are_few_and_round_and_leave_enough_rows(version):
    assert version.fit.form == "steps"
    for name in ("age", "debt", "late", "noise"):
        effect = effect_of(version, name)
        assert 1 <= len(effect.cuts) <= 7
        assert all(cut == float(f"{cut:.2g}") for cut in effect.cuts)
        assert min(effect.rows[: len(effect.cuts) + 1]) >= 0.03 * len(FRAME)
    assert {30, 50} <= set(effect_of(version, "age").cuts)
    assert effect_of(version, "late").rows[0] == pytest.approx((FRAME.late == 0).sum(), abs=5)


def test_a_code_and_a_gap_stand_apart_from_the_order_of_the_intervals(version):
    row, debts = FRAME.iloc[[0] * 203], [*np.linspace(0, 30_000, 200), 2e7, 9_999_999, None]
    *rising, code, gap = log_odds(version, row.assign(debt=debts))
    assert effect_of(version, "debt").codes == [9_999_999]
    assert (np.diff(rising) >= 0).all()
    usual = rising[20]
    assert (code - usual, gap - usual) == pytest.approx((-2, 1), abs=0.7)


@pytest.mark.parametrize(
    ("codes", "share"),
    [([-999], 0.1), ([999], 0.1), ([9999], 0.6), ([-999, 997, 998], 0.2), ([], 0)],
)
def test_codes_beyond_the_range_of_the_other_values_stand_apart(codes, share):
    frame, draw = bent(1000), np.random.default_rng(0)
    frame["months"] = draw.integers(0, 200, 1000)
    frame.loc[: 1000 * share - 1, "months"] = draw.choice(codes or [0], round(1000 * share))
    assert effect_of(train(frame, target="y", form="steps"), "months").codes == codes


@pytest.mark.parametrize(("option", "sign"), [("increasing", 1), ("decreasing", -1)])
def test_steps_obey_a_direction_that_the_rows_do_not(option, sign):
    effect = effect_of(train(bent(1500), target="y", form="steps", **{option: "b"}), "b")
    steps = sign * np.diff(effect.values[:-1])
    assert steps.min() >= 0
    assert steps.sum() > 0.5


@pytest.mark.parametrize("sample", ["whole", "drawn"])
def test_the_card_worked_by_hand_gives_the_score_and_the_tables_counts(version, sample):
    frame = FRAME if sample == "whole" else loans(60_000)
    version = version if sample == "whole" else train(frame, target="y", form="steps", points=600)
    text = render(version, ExportOptions(format="scorecard")).content.decode()
    base, *bins = csv.DictReader(io.StringIO(text))
    assert list(base) == ["input", "bin", "rows", "positive_rate", "points"]
    assert (base["input"], int(base["rows"])) == ("(base)", len(frame))
    assert "'=other" in [line["bin"] for line in bins]
    by_hand = int(base["points"])
    for line in bins:
        inside = is_in(frame[line["input"]], line["bin"], codes=[9_999_999])
        by_hand += inside * int(line["points"])
        assert int(line["rows"]) == inside.sum()
        assert float(line["positive_rate"]) == pytest.approx(frame.y[inside].mean(), abs=1e-6)
        assert "," not in line["bin"] or inside.mean() >= 0.03
    answers = score_file(version, frame[:500], explain=True)
    assert [answer["score"] for answer in answers] == by_hand[:500].tolist()
    for answer in answers:
        parts = [part["points"] for part in answer["explanation"]["contributions"]]
        assert answer["explanation"]["baseline_points"] + sum(parts) == answer["score"]
        exact = 600 + 20 * np.log2((1 / answer["probability"] - 1) / 50)
        assert abs(answer["score"] - exact) <= 3


def test_counts_give_the_card_of_the_rows_that_they_stand_for():
    frame = loans(3000)[["age", "y"]].round({"age": -1})
    counted = frame.value_counts().reset_index()
    cards = (
        scorecard(train(frame, target="y", form="steps", dependence="none")),
        scorecard(train(counted, target="y", form="steps", counts="count")),
    )
    assert cards[0] == cards[1]


def test_steps_lose_little_against_curves_and_say_how_they_will_do(version):
    fresh, curves = loans(20_000, seed=1), train(FRAME, target="y", form="curves")
    loss = log_loss(fresh.y, probabilities(version, fresh))
    assert loss < 1.01 * log_loss(fresh.y, probabilities(curves, fresh))
    assert version.metrics.log_loss == pytest.approx(
        loss, abs=2.5 * version.metrics.log_loss_std_error
    )


def test_the_metrics_pay_for_the_choice_of_cuts():
    """Cuts that had seen the held-out rows would find skill in noise."""
    aucs = []
    for seed in range(4):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(500, 20))).add_prefix("x")
        aucs.append(
            train(with_outcome(noise, np.zeros(500), seed), target="y", form="steps").metrics.auc
        )
    assert np.mean(aucs) == pytest.approx(0.5, abs=0.035)


def test_the_order_of_the_columns_and_the_rows_changes_no_card(version):
    turned = train(FRAME.iloc[::-1, ::-1], target="y", form="steps", increasing="debt", points=600)
    assert sorted(scorecard(turned)) == sorted(scorecard(version))


@pytest.mark.parametrize(("rows", "intercept"), [(12, 0), (400, 0), (8000, -25)])
def test_separated_outcomes_give_finite_steps(rows, intercept):
    frame = pd.DataFrame({"x": np.linspace(-1, 1, rows), "z": np.arange(rows) % 7})
    frame["y"] = (26 * frame.x + intercept > 0).astype(int)
    chances = probabilities(train(frame, target="y", form="steps", dependence="none"), frame)
    assert 0 < chances[0] < 0.25 < 0.5 < chances[-1] < 1


def test_a_number_with_no_cut_is_named_and_a_rare_flag_keeps_its_points():
    rare = np.arange(2000) % 50 == 0
    frame = pd.DataFrame({"flag": rare * 1, "claims": np.roll(rare, 1) * 3})
    version = train(with_outcome(frame, 3 * rare - 1), target="y", form="steps", dependence="none")
    assert notes_of(version, "not_cut") == ["claims"]
    points = {line[:2]: line.points for line in scorecard(version)}
    assert points["claims", "(-inf, inf)"] == 0
    assert points["flag", "[1, inf)"] < -60


@pytest.mark.parametrize(("low", "high", "cut"), [(-1, 1, 0), (0, 5, 5), (0, 9999, 5000)])
def test_a_number_of_two_values_is_cut_between_them(low, high, cut):
    frame = pd.DataFrame({"young": np.where(FRAME.age < 30, high, low), "y": FRAME.y})[:500]
    assert train(frame, target="y", form="steps").effects[0].cuts == [cut]


def test_what_no_card_can_hold_is_refused_or_not_inherited():
    frame = bent(300).assign(e=lambda x: x.d + 3)
    for options in ({"log": "e"}, {"offset": "e"}, {"interactions": "a:b"}, {"penalty": "l1"}):
        with pytest.raises(Invalid, match="form=steps"):
            train(frame, target="y", form="steps", **options)
    lines = train(frame, target="y", log="e", interactions="a:b", penalty="l1")
    with pytest.raises(Invalid, match="form=steps"):
        scorecard(lines)
    steps = retrain(lines, frame, like="latest", form="steps")
    assert retrain(steps, frame, like="latest").fit.form == "steps"
    assert retrain(steps, frame, like="latest", form="linear").fit.form == "linear"
