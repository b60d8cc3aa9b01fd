"""What a retraining takes over from an earlier version."""

import numpy as np
import pandas as pd
import pytest

from logitd.registry.changes import breaking
from tests.in_process import evaluate, note_on, notes_of, probabilities, retrain, score_file, train
from tests.tables import customers

TABLE = customers().assign(shop=np.arange(600) % 4, rank=np.arange(600) % 5)


@pytest.fixture(scope="module")
def first():
    options = {"log": "spend", "interactions": "months:plan", "threshold": 0.25}
    return train(TABLE, target="left", categorical="shop", **options)


def types(version):
    return {feature.name: feature.type for feature in version.features}


def test_like_with_exclude_needs_no_such_column(first):
    second = retrain(first, TABLE.drop(columns="plan"), like="1", exclude="plan")
    assert types(second) == {name: kind for name, kind in types(first).items() if name != "plan"}
    assert "log(spend)" in [effect.name for effect in second.effects]


def test_like_with_categorical_keeps_the_other_categories(first):
    second = retrain(first, TABLE, like="1", categorical="rank")
    assert types(second) == types(first) | {"rank": "category"}
    assert "months:plan" in [effect.name for effect in second.effects]


def test_like_with_features_keeps_their_types_and_needs_no_others(first):
    second = retrain(first, TABLE[["shop", "months", "left"]], like="1", features="shop,months")
    assert types(second) == {"shop": "category", "months": "number"}


def test_like_with_another_offset_drops_the_old_one():
    table = TABLE[["months", "left"]].assign(old=TABLE.shop / 4, new=TABLE["rank"] / 5)
    first = train(table.drop(columns="new"), target="left", offset="old")

    def effects(table, offset):
        return {effect.name for effect in retrain(first, table, like="1", offset=offset).effects}

    assert effects(table, "new") == {"months", "offset(new)"}
    assert effects(table.drop(columns="old"), "new") == {"months", "offset(new)"}
    assert effects(table, "old") == {"months", "offset(old)"}


def test_like_notes_a_new_column_but_not_one_that_was_left_out():
    table = TABLE.assign(user_id=np.arange(600))
    first = train(table, target="left", exclude="rank")
    second = retrain(first, table.assign(visits=np.arange(600) % 7), like="1")
    assert (notes_of(second, "new_column"), types(second)) == (["visits"], types(first))


def test_a_retraining_keeps_the_threshold_unless_the_question_changes(first):
    assert retrain(first, TABLE, target="left").threshold == 0.25
    assert retrain(first, TABLE, target="left", threshold=0.6).threshold == 0.6
    assert retrain(first, TABLE, target="left", positive="no").threshold == 0.5
    assert retrain(first, TABLE, target="paper").threshold == 0.5


def test_a_retraining_goes_on_accepting_nulls_and_levels(first):
    week = TABLE.dropna().query("plan != 'plus'")
    third = retrain(retrain(first, week, like="1"), week, like="1")
    scored = score_file(third, TABLE[:3].assign(plan=["plus", None, "gold"], spend=[None, 5, 5]))
    assert ["error" in row for row in scored] == [False, False, True]


def test_a_retraining_does_not_name_the_pool_as_a_level_that_it_lacks():
    towns = [f"town {row % 3 if row % 4 else row}" for row in range(600)]
    first = train(TABLE.assign(town=towns), target="left", categorical="town", form="linear")
    second = retrain(first, TABLE.assign(town=towns[1:4] * 200), like="1")
    assert "lacks some levels" in note_on(second, "levels_retired")


def test_like_does_not_make_an_excluded_identifier_the_group():
    table = TABLE.assign(user_id=np.arange(600) // 4)
    second = retrain(train(table, target="left", exclude="user_id"), table, like="1")
    assert retrain(second, table, like="1").fit.group is None
    assert retrain(second, TABLE, like="1").fit.group is None
    assert retrain(second, table, like="1", group="user_id").fit.group == "user_id"


@pytest.mark.parametrize(
    ("before", "after", "kind"),
    [
        ({"categorical": "shop"}, {"numeric": "shop"}, "number"),
        ({"reference": "shop:2"}, {"increasing": "shop"}, "number"),
        ({"increasing": "shop"}, {"decreasing": "shop"}, "number"),
        ({"increasing": "shop"}, {"offset": "shop"}, "number"),
        ({"group": "shop"}, {"categorical": "shop"}, "category"),
        ({"group": "shop"}, {"exclude": "shop"}, None),
    ],
)
def test_like_lets_a_column_change_its_role(before, after, kind):
    second = retrain(train(TABLE, target="left", **before), TABLE, like="1", **after)
    assert (types(second).get("shop"), second.fit.group) == (kind, None)


def test_like_with_time_keeps_that_date_as_an_input():
    table = TABLE.assign(day=np.datetime64("2024-01-01") + np.arange(600))
    second = retrain(train(table, target="left", dates="day"), table, like="1", time="day")
    assert (types(second)["day"], second.fit.time) == ("date", "day")


@pytest.mark.parametrize("retraining", [{"target": "plan"}, {"like": "1"}])
@pytest.mark.parametrize("negative", ["basic", "*"])
def test_each_retrain_keeps_the_two_outcomes_that_were_chosen_among_more(negative, retraining):
    table = TABLE.dropna()
    version = first = train(table, target="plan", positive="plus", negative=negative)
    for _ in range(2):
        version = retrain(version, table, **retraining)
        assert (version.outcomes, version.rows) == (first.outcomes, first.rows)
    known = table if negative == "*" else table[table.plan != "Für Profis"]
    assert evaluate(version, known).rows == first.rows


def test_naming_only_the_negative_outcome_makes_the_other_positive():
    assert train(TABLE, target="left", negative="yes").outcomes == ("yes", "no")


def test_one_against_the_rest_outlasts_a_table_that_has_only_one_of_the_rest():
    table = TABLE.dropna()
    first = train(table, target="plan", positive="plus", negative="*")
    second = retrain(first, table[table.plan != "basic"], like="1", positive="plus")
    assert second.outcomes == retrain(second, table, like="1").outcomes == ("not plus", "plus")


def test_like_with_the_other_outcome_gives_the_same_model_turned_round():
    options = {"true_base_rate": 0.1, "decreasing": "months", "threshold": 0.2, "form": "linear"}
    first = train(TABLE, target="left", **options)
    second = retrain(first, TABLE, like="live", positive="no")
    assert probabilities(second, TABLE) == pytest.approx(1 - probabilities(first, TABLE), abs=1e-6)
    assert second.threshold == 0.5


def test_an_excluded_identifier_stays_excluded_past_a_table_that_lacks_it():
    table = TABLE.assign(user_id=np.arange(600) // 4)
    second = retrain(train(table, target="left", exclude="user_id"), TABLE, like="1")
    assert retrain(second, table, like="1").fit.group is None


def test_a_code_for_a_missing_value_is_kept_or_its_loss_is_breaking():
    table = TABLE.fillna({"spend": -9}).dropna()
    first = train(table, target="left", na_values="-9")
    assert retrain(first, table, target="left").na_values == ["-9"]
    without = retrain(first, table, target="left", na_values="NA")
    assert [note.code for note in breaking(first, without)] == ["null_refused"]


def test_a_spelling_of_dates_is_kept_or_its_loss_is_breaking():
    def dated(spelling):
        return TABLE.assign(day=pd.date_range("2024-01-01", periods=600).strftime(spelling))

    first = train(dated("%d/%m/%Y"), target="left", dates="day")
    assert list(breaking(first, retrain(first, dated("%Y-%m-%d"), like="1"))) == []
    (note,) = breaking(first, retrain(first, dated("%m/%d/%Y"), like="1"))
    assert "no longer accepts '31/01/2024'" in note.message
