"""Logs and drift."""

import json

import pytest

from tests.servers import Server, eventually, ok
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, as_rows, customers


def test_logs_are_json_lines_with_request_ids_and_no_secrets(tmp_path):
    with Server(tmp_path, workers=1, token="s3cret-token", log_predictions=True) as server:
        server.train(PEOPLE, "people", target="sex")
        own = server.post("/models/people/predict", json={"features": PERSON | {"age": 31.4159}})
        refusal = server.post(
            "/models/people/predict?keep=private-name",
            json={"features": PERSON | {"age": "private-value"}},
            headers={"X-Request-Id": "trace-7"},
        )
        odd = server.get(
            "/models", headers={"X-Request-Id": 'a" b', "Authorization": "Bearer wr0ng"}
        )
    log = server.log.read_text()
    statuses = {
        line.get("request_id"): line.get("status") for line in map(json.loads, log.splitlines())
    }
    assert [statuses[answer.headers["X-Request-Id"]] for answer in (own, refusal, odd)] == [
        200,
        422,
        401,
    ]
    assert refusal.headers["X-Request-Id"] == "trace-7"
    (line,) = (json.loads(x) for x in log.splitlines() if f'"{own.headers["X-Request-Id"]}"' in x)
    assert (line["model"], line["version"]) == ("people", 1)
    assert not [
        secret for secret in ("s3cret", "wr0ng", "31.4159", "private", 'a\\"') if secret in log
    ]


def drift_after(server, frame, training_rows=600):
    name = server.train(as_csv(customers(training_rows)), target="left")["model"]
    ok(server.post(f"/models/{name}/predict", json={"rows": as_rows(frame)}))
    report = eventually(lambda: (r := ok(server.get(f"/models/{name}/drift")))["rows"] and r)
    assert report["rows"] == len(frame)
    return {feature["name"]: feature for feature in report["features"]} | {"score": report["score"]}


def drifted(report):
    return [name for name, entry in report.items() if entry["status"] == "drifted"]


@pytest.mark.parametrize(("training_rows", "rows"), [(60, 5000), (600, 100), (30_000, 5000)])
def test_traffic_like_the_training_data_is_no_drift(server, training_rows, rows):
    report = drift_after(server, customers(rows, seed=9), training_rows)
    assert {entry["status"] for entry in report.values()} == {"ok"}


def test_drift_names_the_inputs_that_moved(server):
    frame = customers(1000, seed=9)
    report = drift_after(server, frame.assign(months=frame.months + 30))
    assert drifted(report) == ["months", "score"]
    report = drift_after(server, frame.assign(paper=frame.paper.mask(frame.index < 300, "fax")))
    assert (drifted(report), report["paper"]["unknown_rate"]) == (["paper"], 0.3)
    report = drift_after(server, frame.assign(spend=frame.spend.mask(frame.index < 500)))
    assert "spend" in drifted(report)
    assert report["spend"]["missing_rate"] > 0.5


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
    stored = b"".join(path.read_bytes() for path in server.state_dir.glob("drift/*/*.json"))
    assert set(stored) <= set(b"[], 0123456789")
