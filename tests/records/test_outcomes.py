"""Posting outcomes, and measuring and training on them."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, roc_auc_score

from logitd.options import read_as_of
from tests.records.calls import Recorded
from tests.servers import eventually, ok, refused
from tests.tables import CUSTOMER, as_csv, customers, estimates


def reversed_outcomes(frame):
    return frame.assign(left=frame.left.map({"yes": "no", "no": "yes"}))


def test_an_outcome_joins_the_newest_prediction_and_sent_again_corrects_it(model):
    for months in (1, 2):
        model.predict("twice", CUSTOMER | {"months": months})
    model.predict(5)
    table = "id,outcome\ntwice,no\nnobody,yes\n5,\ntwice, YES\n,no\n"
    assert ok(model.post("outcomes", table, as_of="now")) == {
        "model": model.name,
        "matched": 2,
        "unmatched": 2,
        "blank": 1,
        "unmatched_ids": ["nobody", None],
    }
    newest, older = model.find("twice")
    assert (newest["features"]["months"], newest["outcome"], older["outcome"]) == (2, "yes", None)
    model.outcomes({"twice": False})
    assert model.find("twice")[0] == newest | {"outcome": "no"}
    model.predict("nobody")
    assert model.find("nobody")[0]["outcome"] is None
    assert model.state()["outcomes"] == 1


def test_an_outcome_that_could_be_of_several_predictions_needs_as_of(model):
    for months in (1, 2, 3):
        model.predict("weekly", CUSTOMER | {"months": months})
        model.predict("retried")
    table = "id,outcome\nretried,no\nweekly,yes\n"
    assert "'weekly' in row 2" in refused(model.post("outcomes", table), 422, "ambiguous_outcome")
    assert model.state()["outcomes"] == 0
    assert model.outcomes({"retried": "no"})["matched"] == 1

    third, second, first = (record["time"] for record in model.find("weekly"))
    assert model.outcomes({"weekly": "no"}, as_of="1h")["unmatched"] == 1
    table = f"id,outcome,As_Of\nweekly,no,\nweekly,yes,{first}\n"
    assert ok(model.post("outcomes", table, as_of=second))["matched"] == 2
    assert [record["outcome"] for record in model.find("weekly")] == [None, "no", "yes"]
    model.outcomes({"weekly": "yes"})
    assert model.find("weekly")[0]["outcome"] == "yes"
    model.outcomes({"weekly": "no"}, as_of=third[:10])  # a date takes in all of that day
    assert model.find("weekly")[0]["outcome"] == "no"
    slip = "id,outcome,as_of\nweekly,no,now\nweekly,no,Monday\n"
    assert "'Monday' in row 2" in refused(model.post("outcomes", slip), 422, "not_a_date")


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2024-01-31 17:30:00.25 UTC", "2024-01-31T17:30:00.250000Z"),
        ("2024-01-31 17:30:00.1234567", "2024-01-31T17:30:00.123456Z"),
        ("2024-01-31t17:30:00z", "2024-01-31T17:30:00Z"),
        ("2024-01-31 23:00:00+05:30", "2024-01-31T17:30:00Z"),
        ("2024-01-31T23:00:00 05:30", "2024-01-31T17:30:00Z"),  # a + that was not escaped
        ("2024-01-31 17:30", "2024-01-31T17:30:00Z"),
        (" 2024-01-31 ", "2024-01-31T23:59:59.999999Z"),
        ("20240131", "2024-01-31T23:59:59.999999Z"),
    ],
)
def test_as_of_is_read_as_other_programs_write_it(text, moment):
    assert read_as_of(text) == moment


def test_a_unix_time_is_not_taken_for_a_day_long_ago(model):
    for unix_time in ("1712011234", "1801011201234"):
        table = f"id,outcome,as_of\nweekly,no,{unix_time}\n"
        assert unix_time in refused(model.post("outcomes", table), 422, "not_a_date")


def test_the_times_of_an_export_serve_as_as_of(model):
    for months in range(1, 5):
        model.predict("weekly", CUSTOMER | {"months": months})
    outcomes = ["yes", "no", "no", "yes"]
    table = model.export()[["id", "time"]].assign(outcome=outcomes)
    ok(model.post("outcomes", table.rename(columns={"time": "as_of"}).to_parquet()))
    assert model.export().outcome.tolist() == outcomes


def test_a_span_counts_back_from_now(model):
    model.live_through(customers(10), "a")
    assert [len(model.export(since=span)) for span in ("4w", "7d", "0.5h", "0d")] == [10, 10, 10, 0]
    assert model.performance(until="12h")["rows"] == 0
    for span in ("7", "7 days", "-7d", "9" * 20 + "w"):
        answer = model.server.get(f"{model.path}/performance", params={"since": span})
        assert "7d" in refused(answer, 422, "invalid_option")


def test_a_record_shows_the_outcome_that_it_is_taken_to_have(model):
    model.predict("silent")
    assert model.record(negative_after_days=1e-9)["negative_after_days"] == 1e-9
    (record,) = model.find("silent")
    assert (record["outcome"], record["outcome_time"]) == ("no", None)
    assert model.record()["negative_after_days"] is None
    assert model.find("silent")[0]["outcome"] is None
    refused(
        model.server.put(f"{model.path}/recording?negative_after_days=90"), 422, "invalid_option"
    )


def test_outcomes_come_in_any_format_and_keep_the_targets_type(server):
    frame = customers()
    model = Recorded(server, as_csv(frame.assign(left=(frame.left == "yes").astype(int))))
    for id in range(1, 6):
        model.predict(id)
    floats = pd.DataFrame({"id": [1.0, None], "outcome": [1.0, None]})
    for sent in [
        {"data": floats.to_parquet()},
        {"json": {"id": 2, "outcome": 0}},
        {"json": {"rows": [{"key": "3", "y": True}], "id_column": "key", "outcome_column": "y"}},
        {"data": "ID;Left\n4;0\n"},
    ]:
        assert ok(model.post("outcomes", **sent))["matched"] == 1
    assert [model.find(str(id))[0]["outcome"] for id in range(1, 6)] == [1, 0, 1, 0, None]


def test_one_unknown_outcome_stores_none(model):
    model.predict("a"), model.predict("b")
    detail = refused(model.post("outcomes", "id,outcome\na,yes\nb,maybe\n"), 422, "unknown_outcome")
    assert "row 2 is 'maybe'" in detail
    assert model.state()["outcomes"] == 0
    assert "'outcome' is missing" in refused(
        model.post("outcomes", "id,result\na,yes\n"), 422, "missing_column"
    )


def test_performance_has_the_metrics_that_scikit_learn_gives(model):
    empty = model.performance()
    assert (empty["status"], empty["rows"], empty["metrics"]) == ("too_few", 0, None)
    model.live_through(customers(1500, seed=5), "a")
    model.predict()
    report, records = model.performance(), model.export().dropna(subset="outcome")
    assert (report["status"], report["rows"], report["pending"]) == ("ok", 1500, 1)
    truth = records.outcome == "yes"
    assert report["metrics"]["auc"] == pytest.approx(roc_auc_score(truth, records.probability))
    assert report["metrics"]["log_loss"] == pytest.approx(log_loss(truth, records.probability))
    assert sum(period["rows"] for period in report["periods"]) == 1500
    evaluation = ok(model.post("evaluate", recorded=True))
    assert evaluation["metrics"]["auc"] == pytest.approx(report["metrics"]["auc"])


def test_worse_outcomes_are_degraded_in_the_report_and_in_the_metrics(model):
    model.live_through(reversed_outcomes(customers(400, seed=5)), "a")
    labels = f'{{model="{model.name}",version="1"}}'
    eventually(lambda: f"logitd_degraded{labels} 1.0" in model.server.get("/metrics").text)
    report = model.performance()
    assert report["status"] == "degraded"
    assert "AUC has fallen" in report["reason"]
    model.live_through(customers(400, seed=6), "b")
    assert model.performance(since=model.find("b0")[0]["time"])["status"] == "ok"


def test_training_on_the_records_gives_what_training_on_the_same_rows_does(model):
    assert "is in that time" in refused(model.post("train", recorded=True), 422, "no_records")
    model.predict()
    assert "has an outcome" in refused(model.post("train", recorded=True), 422, "no_records")
    frame = customers(800, seed=3)
    model.live_through(frame, "a")
    refused(model.post("train", as_csv(frame), recorded=True), 422, "invalid_option")
    refused(model.post("train", as_csv(frame), since="2020-01-01"), 422, "invalid_option")
    from_records = ok(model.post("train", recorded=True, since="2020-01-01"), 201)
    from_file = ok(model.post("train", as_csv(frame), like=2), 201)
    assert from_records["rows"] == 800
    assert estimates(from_records) == pytest.approx(estimates(from_file))
    assert (from_records["options"]["recorded"], from_file["options"].get("recorded")) == (
        True,
        None,
    )


def test_a_level_that_the_served_version_never_saw_reaches_the_next(server):
    model = Recorded(server, on_unknown="average")
    frame = customers(500, seed=3)
    model.live_through(frame.assign(paper=np.where(frame.index % 3, frame.paper, "fax")), "a")
    trained = ok(model.post("train", json={"recorded": True, "target": "left"}), 201)
    assert "fax" in next(f["levels"] for f in trained["features"] if f["name"] == "paper")


def test_a_version_is_not_measured_on_the_records_that_it_learned_from(model):
    model.live_through(customers(300, seed=3), "a")
    ok(model.post("train", recorded=True, force=True), 201)
    flattered = ok(model.post("versions/2/evaluate", recorded=True))
    assert "flatter" in flattered["notes"][0]["message"]
    assert ok(model.post("compare", recorded=True, a=1))["verdict"] == "unclear"
    model.live_through(customers(200, seed=4), "b")
    assert ok(model.post("compare", recorded=True, a=1))["rows"] == 200
    assert ok(model.post("versions/2/evaluate", recorded=True))["rows"] == 200
    by_version = ok(model.post("versions/1/evaluate", recorded=True))
    assert by_version["rows"] == 500


def test_a_version_that_needs_an_input_that_was_not_recorded_is_told_so(server):
    model = Recorded(server, exclude="spend")
    model.live_through(customers(100), "a")
    server.train(as_csv(customers()), model.name, target="left")
    answer = model.post("versions/2/evaluate", recorded=True)
    assert "Version 1 did not have the input 'spend'" in refused(answer, 422, "no_records")


def test_a_challenger_is_tried_on_the_records_with_or_without_outcomes(model):
    model.server.train(as_csv(reversed_outcomes(customers())), model.name, like=1, force=True)
    frame = customers(400, seed=3)
    model.post("versions/1/predict", as_csv(frame.assign(id=range(400))), id_column="id")
    blind = ok(model.post("compare", recorded=True, a=1))
    assert (blind["rows"], blind["verdict"], blind["labels_changed"]) == (400, None, 1)
    ok(model.post("outcomes", as_csv(frame.assign(id=range(400)))))
    assert ok(model.post("compare", recorded=True, a=1))["verdict"] == "a"


def test_a_weighted_model_is_retrained_on_records_that_have_no_weights(server):
    model = Recorded(server, as_csv(customers().assign(w=2)), weights="w")
    model.live_through(customers(300, seed=3), "a")
    assert ok(model.post("train", recorded=True), 201)["rows"] == 300


def test_dates_and_texts_are_recorded_as_they_were_sent_and_can_be_trained_on(server):
    def frame(seed):
        rows = customers(300, seed)
        moments = pd.date_range("2024-01-01", periods=300, freq="101min")
        notes = rows.paper + " after " + rows.months.astype(str) + " Months!"
        return rows.assign(at=moments.strftime("%Y-%m-%dT%H:%M:07"), note=notes)

    model = Recorded(server, as_csv(frame(0)), dates="at", text="note", exclude="paper")
    sent = frame(1)
    model.live_through(sent, "a")
    model.predict("alone", CUSTOMER | {"at": "2024-05-06 07:08", "note": "Unheard of"})
    records = model.export()
    assert records["at"].tolist() == [*sent["at"], "2024-05-06 07:08"]
    assert records.note.tolist() == [*sent.note, "Unheard of"]
    trained = ok(model.post("train", recorded=True), 201)
    assert [feature["type"] for feature in trained["features"]][-2:] == ["date", "text"]
