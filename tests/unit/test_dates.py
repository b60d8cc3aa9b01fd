"""Dates as inputs: their hour, weekday and month."""

import numpy as np
import pandas as pd
import pytest

from logitd.errors import Invalid
from logitd.tables import delimited
from tests.in_process import effect_of, probabilities, score_file, train
from tests.tables import with_outcome

MOMENTS = pd.Timestamp("2023-01-01") + pd.to_timedelta(
    np.random.default_rng(0).integers(0, 365 * 24 * 60, 3000), "min"
)


def trips(spelling="%Y-%m-%dT%H:%M"):
    log_odds = 2.0 * (MOMENTS.day_of_week == 5) + 2.0 * (MOMENTS.hour == 17) - 1
    return with_outcome(pd.DataFrame({"start": MOMENTS.strftime(spelling)}), log_odds)


def strongest(version, name):
    return max(effect_of(version, name).points, key=lambda point: point["log_odds"])["at"][0]


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%d %H:%M:%S.000+09:00",
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y %H:%M:%S",
        "%d %b %Y %H:%M",
        "%d %b %y %H:%M",
        "%A, %B %d, %Y %I:%M%p",
        "%Y-%m-%d %H:%M:%S UTC",
    ],
)
def test_any_usual_spelling_gives_the_same_model_and_callers_send_iso(spelling):
    version, iso = train(trips(spelling), target="y", dates="start"), trips()[:50]
    assert (strongest(version, "weekday(start)"), strongest(version, "hour(start)")) == (
        "Saturday",
        "17:00",
    )
    expected = probabilities(train(trips(), target="y", dates="start"), iso)
    assert probabilities(version, iso) == pytest.approx(expected, abs=1e-9)
    from_file = [row["probability"] for row in score_file(version, trips(spelling)[:50])]
    assert from_file == pytest.approx(expected, abs=1e-9)


def test_a_date_has_only_the_parts_that_vary_and_an_unseen_one_is_average():
    version = train(trips("%Y-%m-%d")[MOMENTS.month <= 2], target="y", dates="start")
    assert [effect.name for effect in version.effects] == ["weekday(start)", "month(start)"]
    mondays = pd.DataFrame({"start": ["2024-01-01", "2024-02-05T23:00", "2024-07-01"]})
    january, february, july = probabilities(version, mondays)
    assert min(january, february) < july < max(january, february)


def test_a_day_that_cannot_be_told_from_its_month_is_refused():
    with pytest.raises(Invalid, match="whether the day or the month comes first"):
        train(trips("%d/%m/%Y")[MOMENTS.day <= 12], target="y", dates="start")


def test_a_cell_that_is_no_date_is_named():
    frame = trips()
    frame.loc[9, "start"] = "2023-02-30T10:00"
    with pytest.raises(Invalid, match="'2023-02-30T10:00', which is no date"):
        train(frame, target="y", dates="start")


def test_a_date_that_is_named_as_a_feature_is_used_as_a_date():
    assert train(trips(), target="y", features="start").features[0].type == "date"


def test_times_of_day_are_left_out_with_advice_that_can_be_followed():
    version = train(trips("%H:%M").assign(x=MOMENTS.day), target="y")
    assert "join it to its date" in next(n.message for n in version.notes if n.column == "start")


SPELLINGS = ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %H:%M", "%d %b %y %I:%M %p"]


@pytest.mark.parametrize("trained", SPELLINGS[:2])
def test_a_scored_file_may_have_any_spelling_that_it_shows_anywhere(trained, monkeypatch):
    version = train(trips(trained), target="y", dates="start")
    order = np.argsort(MOMENTS.day[:600], kind="stable")  # the first parts leave the order open
    expected = probabilities(version, trips().iloc[order])
    monkeypatch.setattr(delimited, "PART_BYTES", 2000)
    for spelling in SPELLINGS:
        scored = score_file(version, trips(spelling).iloc[order])
        assert [row["probability"] for row in scored] == pytest.approx(expected)


def test_a_scored_file_that_leaves_the_order_open_has_trainings_or_is_refused():
    early = MOMENTS.day <= 12
    for spelling in SPELLINGS[1:3]:
        version = train(trips(spelling), target="y", dates="start")
        scored = [row["probability"] for row in score_file(version, trips(spelling)[early])]
        assert scored == pytest.approx(probabilities(version, trips()[early]))
    with pytest.raises(Invalid, match="whether the day or the month comes first"):
        score_file(train(trips(), target="y", dates="start"), trips(SPELLINGS[1])[early])


def test_a_short_year_among_long_ones_is_no_date_of_the_first_century():
    frame = trips(SPELLINGS[1])
    version = train(frame, target="y", dates="start")
    frame.loc[9, "start"] = "13/01/23 10:00"
    with pytest.raises(Invalid, match="'13/01/23 10:00', which is no date"):
        train(frame, target="y", dates="start")
    assert [at for at, row in enumerate(score_file(version, frame)) if "error" in row] == [9]
