"""Which columns become inputs, of which type, and which outcome is the positive one."""

import numpy as np
import pandas as pd
import pytest

from logitd.errors import Problem
from tests.in_process import note_on, notes_of, probabilities, train
from tests.tables import customers, measurements

ROWS = 200
BASE = measurements(ROWS, 1)
random = np.random.default_rng(0)


def with_column(name, values, **options):
    version = train(BASE.assign(**{name: values}), target="y", **options)
    return version, next((f for f in version.features if f.name == name), None)


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("n", random.permutation(ROWS) + 1, "identifier"),
        ("customerID", random.integers(1e6, 1e7, ROWS), "identifier"),
        ("order no", random.integers(1e6, 1e7, ROWS), "identifier"),
        ("policy_number", random.integers(1e5, 1e6, ROWS), "identifier"),
        ("Lead Number", 660_000 - np.arange(ROWS) * 9, "identifier"),
        ("claim_ref", [700, *range(700, 700 + 7 * (ROWS - 1), 7)], "identifier"),
        ("newest first", 660_000 - np.arange(ROWS), "identifier"),
        ("Unnamed: 0", np.arange(ROWS) % 5, "identifier"),
        ("row.names", np.arange(ROWS) * 3, "identifier"),
        ("#", np.arange(ROWS) * 3, "identifier"),
        ("subject#", np.arange(ROWS) * 3, "identifier"),
        ("remark", [f"text {n % 150}" for n in range(ROWS)], "identifier"),
        ("seen", random.choice(["2024-01-05", "2024-02-11"], ROWS), "date"),
        ("seen", random.choice(["5/1/2024 3:04 PM", "11/2/2024 9:00 AM"], ROWS), "date"),
        ("seen", random.choice(["Jan 5, 2024", "11 February 2024"], ROWS), "date"),
        ("created_at", random.integers(1.6e9, 1.7e9, ROWS), "date"),
        ("Start date", random.integers(45000, 45400, ROWS), "date"),
        ("same", 7, "constant"),
        ("same", random.choice(["a", "A "], ROWS), "constant"),
        ("empty", None, "constant"),
    ],
)
def test_a_column_that_is_no_feature_is_left_out_with_a_note(name, values, code):
    version, feature = with_column(name, values)
    assert (feature, notes_of(version, code)) == (None, [name])


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("amount_paid", random.permutation(ROWS) * 37, "number"),
        ("age", random.permutation(ROWS) + 18, "number"),
        ("visit_number", np.arange(ROWS) % 30, "number"),
        ("sales_to_date", random.integers(20000, 45400, ROWS), "number"),
        ("zip_code", random.choice([10001, 94105, 60601], ROWS), "category"),
        ("branch", random.choice(["007", "012", "130"], ROWS), "category"),
        ("children", random.choice(["0", "1", "2", "3+"], ROWS), "category"),
        ("children", ["0", "1", "2"] * 66 + ["2", "3+"], "category"),
        ("trip_type_id", random.choice([1, 2, 3], ROWS), "category"),
        ("household", random.integers(1, 9, ROWS), "number"),
        ("subject", random.choice(list("abcdefghijklmno"), ROWS), "category"),
        ("answer", random.choice(["none", "unknown"], ROWS), "category"),
    ],
)
def test_a_column_gets_the_type_that_its_cells_mean(name, values, kind):
    _, feature = with_column(name, values)
    assert (feature.type, feature.nullable) == (kind, False)
    assert kind == "number" or feature.levels == sorted(set(map(str, values)))


@pytest.mark.parametrize(("distinct", "kept"), [(30, True), (2500, False)])
def test_an_id_that_repeats_is_a_category_only_while_its_values_are_few(distinct, kept):
    frame = measurements(10_000, 1).assign(store_id=[f"s{n % distinct}" for n in range(10_000)])
    assert notes_of(train(frame, target="y"), "identifier") == ([] if kept else ["store_id"])


def test_levels_that_differ_by_a_full_stop_get_a_note_and_grades_do_not():
    slipped, _ = with_column("plan", ["plus."] + ["plus"] * 99 + ["basic"] * 100)
    grades, _ = with_column("grade", ["A", "A-", "A+", "B"] * 50)
    assert [notes_of(each, "similar_levels") for each in (slipped, grades)] == [["plan"], []]


def test_levels_that_are_joined_by_letter_case_get_a_note():
    version, feature = with_column("gene", ["Mm", "mm", "x", " x"] * 50)
    assert (len(feature.levels), notes_of(version, "levels_merged")) == (2, ["gene"])


def test_naming_a_column_overrides_the_guess():
    assert with_column("row_id", np.arange(ROWS), features="x0,row_id")[1].type == "number"


def test_a_guess_never_removes_the_last_input():
    frame = pd.DataFrame({"hours": np.arange(ROWS) + 1, "y": BASE.y})
    assert train(frame, target="y").features[0].name == "hours"


def test_a_few_whole_values_stay_a_number_with_a_note():
    version, feature = with_column("rank", random.integers(1, 5, ROWS))
    assert (feature.type, notes_of(version, "maybe_categorical")) == ("number", ["rank"])


def test_rare_levels_of_many_are_pooled_and_take_in_unseen_ones():
    shops = [f"s{n}" for n in range(60)] + ["big", "large"] * 70
    version, feature = with_column("shop", shops)
    assert feature.levels == ["big", "large", "(other)"]
    rare, unseen = probabilities(version, pd.DataFrame({"x0": 5, "shop": ["s3", "new"]}))
    assert rare == unseen
    assert len(with_column("shop", shops, min_level_rows=0)[1].levels) == 62


def test_na_values_replace_the_usual_spellings_and_may_be_numbers():
    frame = BASE.assign(x0=BASE.x0.mask(BASE.index < 30, -999), land=["NA", "DE"] * (ROWS // 2))
    version = train(frame, target="y", na_values="-999")
    assert (version.features[0].missing_rate, version.features[1].levels) == (0.15, ["DE", "NA"])
    coded, null = probabilities(version, pd.DataFrame({"x0": [-999, None], "land": "NA"}))
    assert coded == null


def test_a_region_named_na_gets_a_note_whose_advice_works():
    regions = ["NA", "EU", "APAC", "EU"] * (ROWS // 4)
    (note,) = (n for n in with_column("region", regions)[0].notes if n.code == "missing_values")
    assert "'NA'" in note.message
    assert "na_values=" in note.message
    assert with_column("region", regions, na_values="")[1].levels == ["APAC", "EU", "NA"]


def test_missing_drop_counts_rows_by_column_after_columns_are_left_out():
    frame = customers().assign(user_id=lambda f: f.index.where(f.index > 300))
    version = train(frame, target="left", missing="drop")
    assert version.rows == len(frame.drop(columns="user_id").dropna())
    plans, spends = frame.plan.isna().sum(), frame.spend.isna().sum()
    said = f"'plan' is missing in {plans} rows, 'spend' in {spends} rows."
    assert note_on(version, "missing_dropped").endswith(said)


@pytest.mark.parametrize(
    ("values", "positive", "guessed"),
    [
        ((0, 1), 1, False),
        ((2, 1), 2, True),
        ((10, 9), 10, True),
        (("TRUE", "FALSE"), "TRUE", False),
        (("true", "false"), True, False),
        (("Yes", "zilch"), "Yes", True),
        (("bad", "Good"), "Good", True),
    ],
)
def test_the_positive_outcome_depends_on_neither_frequency_nor_order(values, positive, guessed):
    for first, second in (values, values[::-1]):
        version = train(BASE.assign(y=[first] * 150 + [second] * 50), target="y")
        assert (version.positive, type(version.positive)) == (positive, type(positive))
        assert bool(notes_of(version, "positive_guessed")) == guessed


def test_three_outcomes_need_two_named_or_one_against_the_rest():
    frame = BASE.assign(y=["a", "b", "c", "c"] * 50)
    with pytest.raises(Problem, match="'a', 'b', 'c'"):
        train(frame, target="y", positive="a")
    assert train(frame, target="y", positive="a", negative="b").dropped_rows == 100
    rest = train(frame, target="y", positive="a", negative="*")
    assert (rest.rows, rest.negative, rest.metrics.base_rate) == (ROWS, "not a", 0.25)


@pytest.mark.parametrize(
    ("settings", "code"),
    [({"max_terms": 3}, "too_many_terms"), ({"max_columns": 4}, "too_many_columns")],
)
def test_a_table_past_a_limit_is_refused_with_the_setting_to_raise(settings, code):
    with pytest.raises(Problem, match=next(iter(settings)).upper()) as refusal:
        train(customers(), settings, target="left")
    assert refusal.value.code == code
