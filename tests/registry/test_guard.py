"""The guard refuses what would harm callers, and lets an ordinary retrain through."""

import io
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from logitd.registry.changes import breaking, compare
from tests.in_process import train
from tests.tables import customers, measurements, real, with_outcome

FRAME, NEXT_WEEK = customers(), customers(seed=1)


def fit(frame, **options):
    return train(frame, **{"target": "left", "form": "linear"} | options)


def refusals(before, after):
    return [(note.code, note.column) for note in breaking(before, after)]


@pytest.fixture(scope="module")
def served():
    return fit(FRAME)


@pytest.mark.parametrize(
    ("frame", "options", "expected"),
    [
        (FRAME.assign(calls=FRAME.months**2 % 17), {}, ("new_input", "calls")),
        (FRAME[FRAME.plan != "basic"], {}, ("level_removed", "plan")),
        (FRAME.dropna(subset="spend"), {}, ("null_refused", "spend")),
        (FRAME, {"positive": "no"}, ("outcome_changed", None)),
        (FRAME, {"categorical": "months"}, ("type_changed", "months")),
        (FRAME, {"threshold": 0.25}, ("threshold_changed", None)),
        (NEXT_WEEK.assign(months=NEXT_WEEK.months * 30), {}, ("scale_changed", "months")),
        (NEXT_WEEK.assign(months=NEXT_WEEK.months / 12), {}, ("scale_changed", "months")),
        (NEXT_WEEK.assign(spend=NEXT_WEEK.spend * 100), {}, ("scale_changed", "spend")),
        (FRAME.assign(left=NEXT_WEEK.left), {}, ("no_skill", None)),
    ],
)
def test_each_harm_is_named(served, frame, options, expected):
    assert refusals(served, fit(frame, **options)) == [expected]


def test_a_version_with_no_skill_may_replace_another():
    noise = [fit(FRAME.assign(left=customers(seed=seed).left)) for seed in (1, 2)]
    assert refusals(*noise) == []


def spoiled(frame, share, seed=0):
    """With this share of the outcomes `y` shuffled among their rows."""
    random, y = np.random.default_rng(seed), frame.y.to_numpy().copy()
    rows = random.random(len(frame)) < share
    y[rows] = random.permutation(y[rows])
    return frame.assign(y=y)


def test_spoiled_labels_are_much_worse_and_fresh_ones_are_not():
    tables = [measurements(2000, 4, seed) for seed in range(10)]
    sound = [fit(table, target="y") for table in tables]
    assert [found for pair in permutations(sound, 2) if (found := refusals(*pair))] == []
    for before, table in zip(sound[:5], tables[5:], strict=True):
        assert refusals(before, fit(spoiled(table, 0.6), target="y")) == [("much_worse", None)]


def test_removing_a_leak_is_not_much_worse():
    frame = measurements(2000, 2)
    frame["later"] = frame.y + np.random.default_rng(1).normal(0, 0.3, len(frame))
    leaky, honest = fit(frame, target="y"), fit(frame, target="y", exclude="later")
    assert leaky.metrics.auc - 0.5 > 1.5 * (honest.metrics.auc - 0.5)
    assert refusals(leaky, honest) == []


def test_holding_subjects_out_together_is_not_much_worse():
    random = np.random.default_rng(0)
    shop, x = random.integers(0, 40, 4000), random.normal(size=4000)
    frame = pd.DataFrame({"shop": [f"s{n}" for n in shop], "x": x, "till": shop})
    frame = with_outcome(frame, x + random.normal(0, 3, 40)[shop])
    options = {"target": "y", "features": "shop,x"}
    memorised, honest = (
        fit(frame, dependence="none", **options),
        fit(frame, group="till", **options),
    )
    assert memorised.metrics.auc - 0.5 > 1.5 * (honest.metrics.auc - 0.5)
    assert ("much_worse", None) not in refusals(memorised, honest)


@pytest.mark.parametrize(
    ("name", "target"), [("titanic_train.csv", "Survived"), ("ucla_binary.csv", "admit")]
)
def test_retrains_on_parts_of_a_real_table_have_not_lost_skill(name, target):
    frame = pd.read_csv(io.BytesIO(real(name))).sample(frac=1, random_state=0)
    versions = [fit(frame[part::4], target=target) for part in range(4)]
    codes = {code for pair in permutations(versions, 2) for code, _ in refusals(*pair)}
    assert not codes & {"much_worse", "no_skill"}


def awkward(seed, rows=300):
    """Columns whose summaries jump from one sample to the next, with no change of unit."""
    random = np.random.default_rng(seed)
    signal = random.normal(size=rows)
    columns = {
        "centred": signal,
        "heavy_tail": random.lognormal(0, 2, rows),
        "mostly_zero": random.lognormal(3, 1, rows) * (random.random(rows) < 0.1),
        "rare_count": random.poisson(0.15, rows),
        "outlier": np.where(np.arange(rows) < seed % 2, 1e6, random.normal(50, 10, rows)),
        "week": random.uniform(0, 7, rows) + 7 * seed,
        "kilograms": random.normal(75, 12, rows),
        "left": random.random(rows) < 1 / (1 + np.exp(-signal)),
    }
    return pd.DataFrame(columns).round(4)


def test_new_samples_of_awkward_columns_raise_no_alarm():
    versions = [fit(awkward(seed)) for seed in range(8)]
    assert [found for pair in permutations(versions, 2) if (found := refusals(*pair))] == []


@pytest.mark.parametrize(
    ("column", "factor"),
    [("centred", 10), ("heavy_tail", 100), ("mostly_zero", 100), ("kilograms", 2.2)],
)
def test_another_unit_is_found_in_awkward_columns(column, factor):
    frame = awkward(2)
    frame[column] *= factor
    assert refusals(fit(awkward(0)), fit(frame)) == [("scale_changed", column)]


def test_another_reference_level_or_spelling_of_a_name_is_no_change(served):
    same = fit(FRAME[::-1].rename(columns={"months": "Months"}), reference={"plan": "plus"})
    changes = compare(served, same)
    assert (changes.effects, changes.inputs.added, changes.breaking) == ({}, [], [])


def test_the_effect_that_moved_most_comes_first(served):
    swapped = FRAME.assign(paper=FRAME.paper.map({"yes": "no", "no": "yes"}))
    (paper,) = (row.estimate for row in served.coefficients if row.term.startswith("paper="))
    assert compare(served, fit(swapped)).effects == pytest.approx({"paper": 2 * abs(paper)})


def test_another_reference_level_is_no_change_to_a_product():
    before = fit(FRAME, interactions="months:plan")
    after = fit(FRAME, interactions="plan:months", reference={"plan": "plus"})
    assert compare(before, after).effects == {}


def test_a_pair_that_changed_is_listed_though_its_knots_moved():
    def version(seed, sign):
        random = np.random.default_rng(seed)
        u, v = random.uniform(-2, 2, (2, 3000))
        left = random.random(3000) < 1 / (1 + np.exp(sign * u * v))
        return fit(pd.DataFrame({"u": u, "v": v, "left": left}), form="pairs")

    (name, distance), *_ = compare(version(0, 1), version(1, -1)).effects.items()
    assert name in ("u:v", "v:u")
    assert distance > 4
