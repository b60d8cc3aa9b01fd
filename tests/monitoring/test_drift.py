"""Drift: the incidents that it must catch, and the traffic that must not alarm it."""

import io
import json
import time
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pytest

from logitd.monitoring.drift import Bins, Drift, Recent
from logitd.monitoring.stability import drift_report
from logitd.settings import Settings
from tests.in_process import batch_of, train
from tests.servers import Server, eventually, ok
from tests.tables import CUSTOMER, as_csv, as_rows, customers, real, with_outcome


def drift_after(server, frame, training=None, **options):
    """The report by input, once a new model has been sent these rows."""
    training = customers() if training is None else training
    name = server.train(as_csv(training), target="left", **options)["model"]
    ok(server.post(f"/models/{name}/predict", json={"rows": as_rows(frame)}))

    def counted():
        whole = ok(server.get(f"/models/{name}/drift"))
        return next((x for x in (whole, whole["files"]) if x["rows"] == len(frame)), None)

    report = eventually(counted)
    return {feature["name"]: feature for feature in report["features"]} | {"score": report["score"]}


def drifted(report):
    return {name: e.get("causes") for name, e in report.items() if e["status"] == "drifted"}


def spoiled(frame, column, share, value):
    return frame.assign(**{column: frame[column].mask(frame.index < share * len(frame), value)})


@pytest.mark.parametrize(("training_rows", "rows"), [(60, 5000), (600, 100), (30_000, 5000)])
def test_traffic_like_the_training_data_is_no_drift(server, training_rows, rows):
    report = drift_after(server, customers(rows, seed=9), customers(training_rows))
    assert {entry["status"] for entry in report.values()} == {"ok"}


def test_drift_names_the_inputs_that_moved_and_how(server):
    frame = customers(1000, seed=9)
    report = drift_after(server, frame.assign(months=frame.months // 2))
    assert drifted(report) == {"months": ["distribution"], "score": None}
    report = drift_after(server, spoiled(frame, "paper", 0.03, "fax"))
    assert (drifted(report), report["paper"]["unknown_rate"]) == ({"paper": ["unknown"]}, 0.03)
    report = drift_after(server, spoiled(frame, "spend", 0.1, None))
    assert drifted(report) == {"spend": ["missing"]}
    report = drift_after(server, spoiled(frame, "spend", 0.08, frame.spend.fillna(900) * 100))
    assert "out_of_range" in drifted(report)["spend"]
    assert report["spend"]["out_of_range_rate"] == 0.08


def test_a_file_cannot_hide_bad_live_calls(server):
    name = server.train(as_csv(customers()), target="left")["model"]
    server.post(f"/models/{name}/predict", as_csv(customers(4000, seed=1)))
    report = ok(server.get(f"/models/{name}/drift"))
    assert (report["status"], report["rows"], report["files"]["rows"]) == ("ok", 0, 4000)
    for row in as_rows(customers(120, seed=2).assign(months=1)):
        server.predict(name, row)
    report = eventually(lambda: (r := ok(server.get(f"/models/{name}/drift")))["rows"] == 120 and r)
    assert report["status"] == "drifted"
    assert (report["files"]["rows"], report["files"]["score"]["status"]) == (4000, "ok")
    labels = f'hours="1",input="months",model="{name}",traffic="live",version="1"'
    eventually(lambda: f"logitd_input_drifted{{{labels}}} 1.0" in server.get("/metrics").text)


def tickets(rows, seed, words="late broken refund thanks great slow help order"):
    random = np.random.default_rng(seed)
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 3e7, rows), "s")
    texts = [" ".join(random.choice(words.split(), 4)) for _ in range(rows)]
    return customers(rows, seed).assign(at=moments.strftime("%Y-%m-%dT%H:%M:%S"), note=texts)


def test_dates_and_texts_drift_too_but_todays_dates_do_not(server):
    def after(frame):
        return drift_after(server, frame, tickets(800, 0), dates="at", text="note", form="linear")

    frame = tickets(400, 1)
    assert not drifted(after(frame.assign(at="2025-03-04T10:15")))
    frame = tickets(400, 1, words="late broken spät kaputt")
    report = after(frame.assign(at=frame["at"].str[:10]))
    assert (report["at"]["causes"], report["note"]["causes"]) == (
        ["distribution"],
        ["unseen_words"],
    )
    assert report["note"]["unseen_rate"] == pytest.approx(0.5, abs=0.05)


def test_single_rows_are_counted_as_a_batch_of_them_is(server):
    rows = as_rows(spoiled(spoiled(tickets(30, 1), "paper", 0.2, "fax"), "months", 0.1, 1e6))
    rows[-1] |= {"spend": "lots", "at": "soon"}
    reports = []
    for options in ({}, {"text": "note"}):
        for bodies in ([{"features": row} for row in rows], [{"rows": rows}]):
            table = as_csv(tickets(300, 0))
            path = f"/models/{server.train(table, target='left', dates='at', **options)['model']}"
            for body in bodies:
                server.post(f"{path}/predict", json=body)
            eventually(lambda path=path: ok(server.get(f"{path}/drift"))["rows"] == 30)
            reports.append(ok(server.get(f"{path}/drift")) | {"model": None})
    assert reports[::2] == reports[1::2]


def test_drift_covers_all_workers_outlasts_a_restart_and_keeps_only_counts(tmp_path):
    with Server(tmp_path) as server:
        server.train(as_csv(customers()), "m", target="left")
        for _ in range(30):
            server.predict("m", CUSTOMER | {"spend": 123.456})
        server.try_predict("m", CUSTOMER | {"plan": "secret"})
        eventually(lambda: ok(server.get("/models/m/drift"))["rows"] == 31, seconds=5)
        server.predict("m", CUSTOMER)
    with server:
        report = ok(server.get("/models/m/drift"))
        assert (report["rows"], report["score"]["status"]) == (32, "too_few")
        paths = list(server.state_dir.glob("drift/*/*.json"))
        assert set(b"".join(path.read_bytes() for path in paths)) <= set(b"[], 0123456789")

        # As release 0.1.0 stored them: no count of rows, nothing out of range, and the score last.
        (rows,), scores, *inputs = json.loads(paths[0].read_bytes())
        old = paths[0].with_name(f"{int(time.time() // 3600) - 3}.json")
        old.write_text(json.dumps([*(counts[:-1] for counts in inputs), scores]))
        assert ok(server.get("/models/m/drift"))["rows"] == 32 + rows


def awkward(rows, seed):
    """With a heavy tail, gaps and rare levels, which is what makes for false alarms."""
    random = np.random.default_rng([seed, 1])
    town = random.zipf(1.6, rows).clip(max=45).astype(str)
    return customers(rows, seed).assign(
        income=random.pareto(1.5, rows), town=np.char.add("t", town)
    )


def report_on(version, frame):
    """By input, of a file."""
    with TemporaryDirectory() as home:
        drift = Drift(Settings(state_dir=home))
        drift.observe_batch(batch_of(version, frame), is_file=True)
        report = drift_report(version, drift.recent(version, 1)).files.model_dump()
    return {feature["name"]: feature for feature in report["features"]} | {"score": report["score"]}


def as_0_2_0_stored(version):
    return version.model_copy(update={"population": None})


@pytest.mark.parametrize("spelled", [{0: 0, 1: 1}, {0: "clean", 1: "charged back"}])
def test_a_rare_flag_that_dies_or_multiplies_has_drifted(spelled):
    def flagged(share, seed):
        flags = (np.random.default_rng([seed, 2]).random(3000) < share).astype(int)
        return with_outcome(
            customers(3000, seed).assign(flag=[spelled[x] for x in flags]), 3 * flags - 2
        )

    version = train(flagged(0.03, 0), target="y", exclude="left")
    causes = [report_on(version, flagged(x, 1))["flag"]["causes"] for x in (0, 0.02, 0.04, 0.12)]
    assert causes == [["distribution"], [], [], ["distribution"]]


@pytest.mark.parametrize(
    ("name", "values", "is_compared"),
    [
        ("month", range(1, 13), False),
        ("DayOfWeek", range(7), False),
        ("order_hour", range(24), False),
        ("when", ["Jan", "Feb", "Mar", "Apr"], False),
        ("months", range(1, 13), True),
        ("visits_per_month", range(1, 13), True),
        ("calls_month", range(0, 60, 5), True),
    ],
)
def test_todays_rows_share_a_part_of_the_calendar(name, values, is_compared):
    frame = customers(1000)
    places = np.random.default_rng(0).integers(len(values), size=len(frame))
    frame = with_outcome(frame.assign(**{name: np.array(values)[places]}), places / 3 - 1)
    version = train(frame, target="y", exclude="left", form="linear")
    report = report_on(version, customers(300, seed=1).assign(**{name: values[0]}))
    assert name in drifted(report) if is_compared else not drifted(report)
    assert (report[name]["psi"] is not None) == is_compared


@pytest.mark.parametrize(("season", "is_weak"), [(0, True), (0.03, True), (1, False)])
def test_the_calendar_excuses_only_the_shift_of_the_score_that_it_could_cause(season, is_weak):
    def table(rows, seed, month):
        frame = customers(rows, seed).drop(columns="left").assign(month=month)
        return with_outcome(frame, season * (frame.month - 6) - 0.06 * frame.months + 2, seed)

    version = train(table(3000, 0, np.arange(3000) % 12 + 1), target="y", form="linear")
    for month in (1, 6, 12):
        today = table(2000, month, month)
        assert report_on(version, today)["score"]["status"] == "ok"
        if is_weak:
            shifted = report_on(version, today.assign(months=today.months // 2))
            assert shifted["score"]["status"] == "drifted"


def test_the_hour_excuses_scores_that_gather_at_a_few_values():
    """With only a flag beside it, one hour's rows have two scores, where a day's had 48."""
    index = np.arange(4800)
    frame = pd.DataFrame({"hour": index % 24, "flag": index // 24 % 2})
    labelled = with_outcome(frame, 2.5 * frame.flag + 0.03 * frame.hour - 1.5)
    version = train(labelled, target="y", form="linear")
    scores = [report_on(version, frame.assign(hour=hour))["score"] for hour in (0, 12, 23)]
    assert all(score["psi"] > 0.2 and score["status"] == "ok" for score in scores)
    assert report_on(version, frame.assign(hour=12, flag=1))["score"]["status"] == "drifted"


def test_a_balanced_table_is_compared_at_its_true_base_rate():
    def population(rows, seed):
        frame = customers(rows, seed).drop(columns="left")
        is_risky = np.random.default_rng(seed).random(rows) < 0.05
        frame["channel"] = np.where(is_risky, "phone", "shop")
        return with_outcome(frame, 4 * is_risky - 0.12 * frame.months - 1, seed)

    everyone = population(10_000, 0)
    balanced = everyone.groupby("y").head(everyone.y.sum())
    version = train(balanced, target="y", true_base_rate=everyone.y.mean(), form="linear")
    usual = population(3000, 1)
    assert not drifted(report_on(version, usual))
    assert not drifted(report_on(as_0_2_0_stored(version), usual))
    assert drifted(report_on(version, balanced)).keys() == {"months", "channel", "score"}


def test_the_scores_of_a_text_model_are_compared_only_with_held_out_ones():
    reviews = pd.read_csv(io.BytesIO(real("reviews.csv.gz")), compression="gzip")
    reviews = reviews.sample(frac=1, random_state=0)
    version = train(reviews[:1400], target="sentiment")
    report = report_on(version, reviews[1400:])
    assert not drifted(report)
    assert report["score"]["psi"] < 0.1
    assert report_on(as_0_2_0_stored(version), reviews[1400:])["score"]["psi"] is None


def test_unchanged_data_seldom_raises_an_alarm():
    alarms = []
    for seed, training_rows in enumerate([100, 500, 5000] * 8):
        version = train(awkward(training_rows, seed), target="left", form="linear")
        batch = batch_of(version, awkward(8000, 100 + seed))
        bins, start = Bins(version), 0
        unknown = [column.in_state("unknown") for column in batch.columns]
        for size in [100] * 20 + [500] * 4 + [4000]:
            rows = slice(start, start := start + size)
            totals = bins.count(
                [values[rows] for values in (batch.log_odds, *batch.values.values())],
                [0 if mask is None else mask[rows].sum() for mask in unknown],
            )
            report = drift_report(
                version, Recent(bins.counts(totals), bins.counts(bins.zeros()), 0)
            )
            alarms.append(report.status == "drifted")
    print(f"{sum(alarms)} false alarms in {len(alarms)} reports")
    assert np.mean(alarms) < 0.01
