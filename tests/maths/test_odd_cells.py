"""A fit that a few cells cannot wreck: outliers, codes, tiny scales and blanks."""

import numpy as np
import pandas as pd
import pytest

from logitd.tables import delimited
from tests.in_process import coefficients_of, note_on, notes_of, probabilities, train
from tests.tables import measurements, with_outcome


def ages(rows=1200):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"age": random.normal(45, 12, rows).round(), "b": random.normal(size=rows)}
    )
    return with_outcome(frame, 0.12 * (frame.age - 45) - frame.b)


def with_cells(frame, column, value, outcomes):
    frame = frame.copy()
    frame.loc[: len(outcomes) - 1, [column, "y"]] = np.array([[value, y] for y in outcomes])
    return frame


@pytest.mark.parametrize("code", [999, 99999999, -9999, 1e15])
@pytest.mark.parametrize(
    "outcomes", [[0], [1], [0, 1] * 20, [1] * 50], ids=["0", "1", "mixed", "all 1"]
)
def test_an_outlier_or_a_code_does_no_harm_and_is_named(code, outcomes):
    clean, frame = ages(), with_cells(ages(), "age", code, outcomes)
    version = train(frame, target="y")
    (note,) = (note for note in version.notes if note.code == "outliers")
    assert (note.column, f"{code:.0f}" in note.message, "row 1" in note.message) == (
        "age",
        True,
        True,
    )
    as_missing = train(frame, target="y", na_values=f"{code:.0f}")
    assert version.metrics.auc == pytest.approx(as_missing.metrics.auc, abs=0.015)
    assert np.abs(probabilities(version, clean) - probabilities(as_missing, clean)).mean() < 0.025


@pytest.mark.parametrize("code", [999999, 1e11, 1e15])
@pytest.mark.parametrize("penalty", ["none", "l2", "l1"])
def test_outliers_that_agree_with_a_line_leave_its_slope(code, penalty):
    version = train(with_cells(ages(), "age", code, [1] * 30), target="y", penalty=penalty)
    clean = train(ages()[30:], target="y", penalty=penalty)
    assert coefficients_of(version) == pytest.approx(coefficients_of(clean), rel=0.05)
    assert version.metrics.auc == pytest.approx(clean.metrics.auc, abs=0.02)


def test_a_code_in_two_columns_does_not_make_them_collinear():
    frame = with_cells(with_cells(ages(), "age", 1e11, [0, 1] * 9), "b", 1e11, [0, 1] * 9)
    version = train(frame, target="y")
    assert notes_of(version, "repeated_terms") == []
    assert version.metrics.auc > 0.8


def test_a_long_tail_is_no_outlier():
    frame = ages().assign(b=np.random.default_rng(1).lognormal(0, 2, 1200))
    assert notes_of(train(frame, target="y"), "outliers") == []


@pytest.mark.parametrize("scale", [1e-170, 1e90])
@pytest.mark.parametrize("form", ["linear", "pairs"])
def test_any_scale_gives_the_same_fit(scale, form):
    frame = ages()
    scaled = frame.assign(b=frame.b * scale)
    usual, version = (train(table, target="y", form=form) for table in (frame, scaled))
    assert probabilities(version, scaled) == pytest.approx(probabilities(usual, frame), abs=1e-5)


def test_blanks_count_for_more_the_more_there_are_with_no_cliff():
    blank, chances = pd.DataFrame({"age": [None], "b": [0]}), []
    for count in (1, 2, 3, 4, 5, 6, 8, 12, 25, 65):
        version = train(with_cells(ages(), "age", np.nan, [0] * count), target="y")
        chances += list(probabilities(version, blank))
        assert version.fit.penalty == "none"
    assert (chances[0] > 0.4, chances[-1] < 0.02) == (True, True)
    assert -0.12 < np.diff(chances).min() <= np.diff(chances).max() < 0
    assert notes_of(version, "possible_leak") == ["age"]


def test_blanks_that_are_mostly_positive_are_used_and_noted():
    version = train(with_cells(ages(), "age", np.nan, [1] * 35 + [0] * 4), target="y")
    assert probabilities(version, pd.DataFrame({"age": [None], "b": [0]})) > 0.85
    assert notes_of(version, "possible_leak") == ["age"]


def test_the_ridge_note_recommends_only_what_works():
    few = ages(60)
    separated = few.assign(y=(few.age + 10 * few.b > 45).astype(int))
    assert "penalty=none" in train(few, target="y", form="linear").notes[0].message
    assert train(few, target="y", penalty="none").fit.penalty == "none"
    message = train(separated, target="y", form="linear").notes[0].message
    assert ("separated" in message, "penalty=none" in message, "penalty=firth" in message) == (
        True,
        False,
        True,
    )


def test_two_terms_never_share_a_name():
    random = np.random.default_rng(0)
    plans = random.choice(["(missing)", "!", "b", None], 1200)
    frame = ages().assign(**{"plan": plans, "plan=b": random.normal(size=1200)})
    terms = [
        coefficient.term for coefficient in train(frame, target="y", form="linear").coefficients
    ]
    assert len(set(terms)) == len(terms) == 7


def test_outliers_in_several_parts_of_a_file_are_counted_together(monkeypatch):
    frame = ages()
    frame.loc[[700, 1100], "age"] = 99999
    whole = train(frame, target="y")
    monkeypatch.setattr(delimited, "PART_BYTES", 4000)
    in_parts = train(frame, target="y")
    (note,) = (note for note in in_parts.notes if note.code == "outliers")
    assert "in 2 rows, first in row 701" in note.message
    assert in_parts.features[0].mean == pytest.approx(frame.age.drop([700, 1100]).mean())
    assert probabilities(in_parts, frame) == pytest.approx(probabilities(whole, frame), abs=1e-4)


def test_a_leak_in_a_large_table_is_judged_on_all_of_its_rows():
    frame = ages(150_000)
    frame["paid"] = frame.y + np.random.default_rng(1).random(len(frame)) / 2
    assert notes_of(train(frame, target="y", form="linear"), "possible_leak") == ["paid"]
    frame.loc[frame.index[frame.y == 0][5], "paid"] = 1.4
    assert notes_of(train(frame, target="y", form="linear"), "possible_leak") == []


def test_with_more_terms_than_rows_only_a_copy_is_dropped():
    frame = measurements(40, 60)
    version = train(frame.assign(x7_again=3 * frame.x7 + 1), target="y", form="linear")
    assert notes_of(version, "repeated_terms") == ["x7_again"]
    assert len(version.features) == 60


def test_an_outliers_note_names_the_first_row_that_is_used(monkeypatch):
    monkeypatch.setattr(delimited, "PART_BYTES", 500)
    lines = [f"{row % 40},{row % 3 % 2}" for row in range(400)]
    lines[9], lines[299] = "99999,", "99999,1"
    version = train("\n".join(["x,y", *lines]), target="y", form="linear")
    assert "99999 in row 300," in note_on(version, "outliers")
