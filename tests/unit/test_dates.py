"""Dates as inputs: their hour, weekday and month."""

import numpy as np
import pandas as pd
import pytest

from logitd.errors import Invalid
from logitd.model.inputs import DateInput
from logitd.tables import delimited
from tests.in_process import effect_of, notes_of, probabilities, score_file, train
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


def test_a_spreadsheets_count_of_days_is_refused_as_that():
    with pytest.raises(Invalid, match="give the column a date format"):
        train(trips().assign(start=45000 + MOMENTS.day), target="y", dates="start")


def test_a_unix_time_is_not_scored_as_a_day_long_ago():
    version = train(trips(), target="y", dates="start")
    (start,), rules = version.features, version.rules()
    assert "must be a date" in start.read(1801011201234, rules).error
    assert start.read(20240131, rules) == start.read("2024-01-31", rules)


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


def scores(version, cells):
    scored = score_file(version, pd.DataFrame({"start": cells}))
    return [row.get("probability") for row in scored]


@pytest.mark.parametrize("slips", [1, 4])
def test_a_few_slips_never_turn_day_and_month_round_for_other_rows(slips):
    version = train(trips("%d/%m/%Y"), target="y", dates="start")
    cells = ["03/11/2024", "04/11/2024", *(f"11/{13 + n}/2024" for n in range(slips))]
    with pytest.raises(Invalid, match="'11/13/2024', which may be a slip"):
        scores(version, cells)
    others = list(trips("%d/%m/%Y").start[:30])
    assert scores(version, cells[::-1] + others)[: len(cells)] == [
        *[None] * slips,
        *scores(version, ["2024-11-04", "2024-11-03"]),
    ]


@pytest.mark.parametrize("odd", ["tbd", "2024-01-31", "31/31/2024", "31 Jan 2024", "31/01/2024"])
@pytest.mark.parametrize("trained", ["%d/%m/%Y", "%Y-%m-%d"])
def test_an_odd_cell_leaves_a_month_first_file_as_it_is(trained, odd):
    version = train(trips(trained), target="y", dates="start")
    expected = scores(version, trips().start[:50].str[:10])
    assert scores(version, [odd, *trips("%m/%d/%Y").start[:50]])[1:] == expected


def test_an_ambiguous_cell_among_iso_dates_fails_alone():
    version = train(trips(), target="y", dates="start")
    scored = scores(version, ["03/04/2024", *trips().start[:9]])
    assert scored == [None, *scores(version, trips().start[:9])]


def zoned(zone, moments=MOMENTS):
    """Trips by the clock of a zone, from January to October."""
    local = moments[moments.month <= 10].tz_localize("UTC").tz_convert(zone)
    return with_outcome(pd.DataFrame({"start": local}), np.sin(local.hour))


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "+05:30", "UTC"])
def test_an_instant_has_one_score_at_any_offset_that_training_never_saw(zone):
    version = train(zoned(zone), target="y", dates="start")
    instants = pd.date_range("2024-01-01", "2024-12-31", 90, tz="UTC").floor("s")
    clock_times = instants.tz_convert(zone).strftime("%Y-%m-%dT%H:%M")
    expected = probabilities(version, pd.DataFrame({"start": clock_times}))
    for sent in (zone, "UTC", "+05:45", "-09:30"):
        for spelling in ("%Y-%m-%d %H:%M:%S%z", "%a, %d %b %Y %H:%M:%S GMT%z"):
            cells = instants.tz_convert(sent).strftime(spelling)
            assert scores(version, cells) == pytest.approx(expected)
        frame = pd.DataFrame({"start": [x.isoformat() for x in instants.tz_convert(sent)]})
        assert probabilities(version, frame) == pytest.approx(expected)


def test_times_from_several_zones_each_keep_their_clock():
    frame = pd.concat([zoned("+09:00"), zoned("-03:00", MOMENTS[:999])])
    version = train(frame, target="y", dates="start")
    cells = [f"2024-05-06T{time}" for time in ("10:00+09:00", "10:00-03:00", "01:00Z", "10:00")]
    assert len(set(scores(version, cells))) == 1
    assert "error" in score_file(version, b"start\n9999-12-31T23:00Z\n")[0]


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "+02:00", "Asia/Kathmandu"])
def test_a_parquet_timestamp_is_read_as_its_csv(zone):
    frame = zoned(zone)
    from_csv, from_parquet = (
        train(x, target="y", dates="start") for x in (frame, frame.to_parquet())
    )
    assert from_parquet.features == from_csv.features
    assert score_file(from_csv, frame[:50].to_parquet()) == score_file(from_csv, frame[:50])


def labelled(spelling):
    quarters = spelling.replace("%q", "{0}")
    return trips().assign(
        start=[x.strftime(quarters.format(x.quarter)) for x in MOMENTS], x=MOMENTS.day
    )


@pytest.mark.parametrize(
    "spelling",
    [
        *["%b-%y", "%B %Y", "%b %Y", "%m/%Y", "%Y/%m", "%YM%m", "%YQ%q", "%Y-Q%q", "Q%q %Y"],
        *["%a, %d %b %Y %H:%M:%S GMT", "%a, %d %b %Y %H:%M:%S +0100", "%m/%d/%Y, %I:%M %p EST"],
        *["%Y-%m-%d %H:%M:%S.%f UTC", "%a %b %d %Y %H:%M:%S GMT+0100 (Central European Time)"],
    ],
)
def test_a_period_or_a_time_with_a_named_zone_is_a_date(spelling):
    frame = labelled(spelling)
    assert notes_of(train(frame, target="y"), "date") == ["start"]
    version = train(frame, target="y", dates="start")
    months = MOMENTS.quarter * 3 - 2 if "%q" in spelling else MOMENTS.month
    assert version.scope.inputs["start"].shares["month"] == pytest.approx(
        np.bincount(months - 1, minlength=12) / len(months)
    )
    from_file = [row["probability"] for row in score_file(version, frame[:30])]
    assert from_file == pytest.approx(probabilities(version, frame[:30]))


def test_a_label_that_only_begins_like_a_month_is_a_category():
    frame = trips().assign(start=[f"Market-1{month % 3}" for month in MOMENTS.month])
    assert train(frame, target="y").features[0].type == "category"


def test_a_stored_spelling_that_ends_in_utc_reads_as_it_did():
    feature = DateInput(name="start", spelling="%d/%m/%Y %H:%M:%S UTC")
    assert feature.in_iso("03/11/2024 17:30:00 UTC") == "2024-11-03T17:30:00+00:00"
