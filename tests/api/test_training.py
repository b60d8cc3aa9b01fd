import gzip
import hashlib
import json
import socket

import pytest
from sklearn.metrics import log_loss, roc_auc_score

from tests.servers import eventually, new_name, ok, refused
from tests.tables import PEOPLE, PERSON, as_csv, as_rows, customers, estimates

FRAME = customers()


def test_a_second_training_is_version_two_and_version_one_answers_as_before(server):
    name = new_name()
    first = server.try_train(PEOPLE, name, target="sex")
    assert first.headers["Location"] == f"/models/{name}/versions/1"
    assert ok(first, 201)["data_sha256"] == hashlib.sha256(PEOPLE).hexdigest()
    before = server.predict(name, PERSON)
    assert server.train(PEOPLE, name, target="sex", features="age,weight")["version"] == 2
    assert server.predict(name, PERSON)["version"] == 2
    assert server.predict(f"{name}/versions/1", PERSON) == before
    assert ok(server.get(first.headers["Location"])) == first.json() | {"serving": False}
    assert [entry["version"] for entry in ok(server.get(f"/models/{name}"))["versions"]] == [1, 2]
    assert name in [entry["name"] for entry in ok(server.get("/models"))["models"]]


@pytest.mark.parametrize(
    "sent",
    [
        {"data": as_csv(FRAME), "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
        {"data": gzip.compress(as_csv(FRAME)), "headers": {"Content-Encoding": "gzip"}},
        {"data": iter(as_csv(FRAME).splitlines(keepends=True))},
        {"files": {"file": ("table.csv.gz", gzip.compress(as_csv(FRAME)))}},
        {"files": {"file": as_csv(FRAME)}, "data": {"target": "left"}, "params": {}},
        {"json": as_rows(FRAME)},
        {"json": {"rows": as_rows(FRAME), "target": "left"}, "params": {}},
    ],
    ids=["form", "gzip", "chunked", "multipart", "multipart options", "array", "rows"],
)
def test_any_way_of_sending_a_table_gives_the_same_model(server, sent):
    answer = server.post(f"/models/{new_name()}/train", **{"params": {"target": "left"}} | sent)
    expected = estimates(ok(server.get("/models/customers/versions/1")))
    assert estimates(ok(answer, 201)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("table", "options", "status", "code", "cause"),
    [
        (PEOPLE, {}, 422, "missing_option", "target"),
        (PEOPLE, {"target": "sx"}, 422, "missing_column", "'sex'"),
        (PEOPLE, {"target": "sex", "penality": "l2"}, 422, "unknown_option", "'penalty'"),
        (PEOPLE, {"target": "sex", "penalty": "big"}, 422, "invalid_option", "firth"),
        (PEOPLE, {"target": "sex", "strength": 1}, 422, "invalid_option", "penalty=l2"),
        (PEOPLE, {"target": "sex", "threshold": "nan"}, 422, "invalid_option", "threshold"),
        (PEOPLE, {"target": ["sex", "age"]}, 422, "invalid_option", "twice"),
        (PEOPLE, {"target": "sex", "features": "sex"}, 422, "invalid_option", "'sex'"),
        (PEOPLE, {"target": "sex", "positive": "man"}, 422, "unknown_outcome", "'male'"),
        (PEOPLE, {"target": "age"}, 422, "not_binary", "62 values"),
        (PEOPLE, {"target": "sex", "like": "live"}, 404, "unknown_model", "no model"),
        (b"", {"target": "y"}, 422, "empty_table", "no rows"),
        (b"x,y\n1,1\n2,1\n", {"target": "y"}, 422, "one_class", "'1'"),
        (b"y\n1\n0\n", {"target": "y"}, 422, "no_features", "no usable column"),
        (b'{"rows": [', {"target": "y"}, 400, "invalid_json", "JSON"),
        (b'{"rows": [], "taget": "y"}', {}, 422, "unknown_option", "'target'"),
        (b'{"rows": 3, "target": "y"}', {}, 422, "invalid_request", "rows"),
        (b"", {"target": "y", "source": "a.csv"}, 403, "no_data_root", "LOGITD_DATA_ROOT"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_training_names_its_cause_and_stores_nothing(
    server, table, options, status, code, cause
):
    name = new_name()
    assert cause in refused(server.try_train(table, name, **options), status, code)
    assert not (server.registry / name).exists()


@pytest.mark.parametrize("name", ["People", "a b", ".hidden", "a.b", "a%00", "x" * 65, "é"])
def test_a_bad_name_is_refused(server, name):
    refused(server.try_train(PEOPLE, name, target="sex"), 422, "invalid_name")


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_that_is_cut_off_stores_nothing(server, chunked, copies):
    name, table = new_name(), PEOPLE + PEOPLE.partition(b"\n")[2] * copies
    head = f"POST /models/{name}/train?target=sex HTTP/1.1\r\nHost: localhost\r\n"
    head += f"X-Request-Id: {name}\r\n"
    head += "Transfer-Encoding: chunked" if chunked else f"Content-Length: {len(table) + 1}"
    body = b"%x\r\n%s\r\n" % (len(table), table) if chunked else table
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall(head.encode() + b"\r\n\r\n" + body)
    lines = lambda: map(json.loads, server.log.read_text().splitlines())  # noqa: E731
    assert (
        eventually(lambda: [x for x in lines() if x.get("request_id") == name])[0]["status"] == 400
    )
    refused(server.get(f"/models/{name}"), 404, "unknown_model")
    assert not list((server.state_dir / "uploads").iterdir())


def test_a_query_may_hold_a_name_as_it_was_typed(server):
    table = PEOPLE.replace(b"sex", "Gênero".encode())
    assert server.train(table, target="gênero")["target"] == "Gênero"


def test_a_retrain_keeps_the_positive_outcome(server):
    name = server.train(PEOPLE, target="sex", positive="female")["model"]
    assert server.train(PEOPLE, name, target="sex")["positive"] == "female"


def test_like_repeats_the_options_and_the_column_types(server):
    options = {"penalty": "l2", "strength": 0.01, "threshold": 0.3, "categorical": "months"}
    first = server.train(as_csv(FRAME), target="left", exclude="paper", positive="no", **options)
    again = server.train(as_csv(FRAME.assign(new=FRAME.spend**2)), first["model"], like="latest")
    assert (estimates(again), again["threshold"]) == (estimates(first), 0.3)
    assert again["changes"]["breaking"] == []
    worded = FRAME.assign(spend=["low", "high"] * 300)
    refused(server.try_train(as_csv(worded), first["model"], like=1), 422, "not_a_number")


def test_evaluate_gives_the_metrics_of_the_stored_versions_predictions(server):
    fresh = customers(400, seed=5)
    scored = ok(server.post("/models/customers/predict", json={"rows": as_rows(fresh)}))
    chances = [row["probability"] for row in scored["predictions"]]
    unlabelled = as_csv(fresh.replace({"left": {"yes": "TRUE"}})) + b"3,5.5,plus,no,\n"
    evaluation = ok(server.post("/models/customers/evaluate", unlabelled))
    assert (evaluation["rows"], evaluation["dropped_rows"]) == (400, 1)
    assert evaluation["metrics"]["auc"] == pytest.approx(roc_auc_score(fresh.left, chances))
    assert evaluation["metrics"]["log_loss"] == pytest.approx(log_loss(fresh.left, chances))


def test_evaluate_refuses_an_outcome_that_it_does_not_know(server):
    table = as_csv(FRAME) + b"3,5,plus,no,maybe"
    assert "'maybe' in row 601" in refused(server.post("/models/customers/evaluate", table), 422)


def test_evaluate_gives_the_stability_that_drift_would_and_counts_nothing_for_it(server):
    name = server.train(as_csv(FRAME), target="left")["model"]
    later = customers(500, seed=3)
    table = as_csv(later.assign(spend=later.spend * 3)) + b"3,5,gold,no,no"
    stability = ok(server.post(f"/models/{name}/evaluate", table))["stability"]
    assert ok(server.get(f"/models/{name}/drift"))["rows"] == 0
    assert server.post(f"/models/{name}/predict", table).ok
    assert stability == ok(server.get(f"/models/{name}/drift"))["files"]
    assert [one["name"] for one in stability["features"] if one["status"] != "ok"] == ["spend"]
