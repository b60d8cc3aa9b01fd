"""What is recorded, under which id, and who may see it."""

import csv
import io
import json

import pandas as pd
import pytest

from tests.records.calls import Recorded
from tests.servers import Server, ok, refused
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, customers


def test_nothing_is_kept_until_recording_is_turned_on(server):
    name = server.train(as_csv(customers()), target="left")["model"]
    model = Recorded(server, name=name)
    assert "id" not in model.predict()
    assert model.predict("own")["id"] == "own"
    assert not model.state()["recording"]
    assert not model.folder.exists()
    for route in ("predictions", "predictions/own", "performance"):
        assert "PUT" in refused(server.get(f"{model.path}/{route}"), 409, "not_recording")
    refused(model.post("train", recorded=True), 409, "not_recording")
    assert model.record(days=30) | {"max_bytes": 0} == {
        **dict.fromkeys(["rows", "outcomes", "bytes", "lost", "evicted", "max_bytes"], 0),
        **{"model": name, "recording": True, "days": 30, "oldest": None, "lost_outcomes": 0},
        "negative_after_days": None,
    }


def test_a_record_holds_the_inputs_and_the_answer_and_nothing_else(model):
    answer = model.predict(features=CUSTOMER | {"spend": "NA", "months": "12", "mail": "a@b.c"})
    model.post("predict", json={"features": CUSTOMER | {"paper": "private"}})
    model.post("predict", json={"rows": [CUSTOMER | {"paper": "private"}, CUSTOMER]})
    assert b"private" not in model.on_disk()
    assert b"a@b.c" not in model.on_disk()
    (record,) = model.find(answer["id"])
    assert record.pop("time").endswith("Z")
    assert record == {
        "version": 1,
        "features": CUSTOMER | {"spend": None},
        "probability": answer["probability"],
        "label": answer["label"],
        "outcome": None,
        "outcome_time": None,
    }
    assert model.state()["rows"] == 2


def tensors(rows):
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    return [
        {"name": name, "shape": [len(rows)], "datatype": "BYTES", "data": cells}
        for name, cells in columns.items()
    ]


def by_rows(model, rows, **options):
    answer = ok(model.post("predict", json={"rows": rows}, **options))
    return [(row["id"], row["probability"]) for row in answer["predictions"]]


def by_csv(model, rows, **options):
    answer = model.post("predict", as_csv(pd.DataFrame(rows)), **options)
    return [(r["id"], float(r["probability"])) for r in csv.DictReader(io.StringIO(answer.text))]


def by_lines(model, rows, **options):
    headers = {"Accept": "application/json", "Content-Type": "application/x-ndjson"}
    lines = "\n".join(map(json.dumps, rows))
    answer = ok(model.server.post(f"{model.path}/predict", lines, params=options, headers=headers))
    return [(row["id"], row["probability"]) for row in answer["predictions"]]


def by_v2(model, rows, **options):
    body = {"inputs": tensors(rows), "outputs": [{"name": "id"}, {"name": "probability"}]}
    answer = ok(model.server.post(f"/v2{model.path}/infer", json=body | {"parameters": options}))
    return list(zip(*(output["data"] for output in answer["outputs"]), strict=True))


def by_mlflow(model, rows, **options):
    body = {"dataframe_records": rows, "params": options | {"output": "probability"}}
    answer = ok(model.post("invocations", json=body))
    return list(zip(answer["ids"], answer["predictions"], strict=True))


def by_mlflow_csv(model, rows, **options):
    table = as_csv(pd.DataFrame(rows))
    answer = ok(model.post("invocations", table, output="probability", **options))
    return list(zip(answer["ids"], answer["predictions"], strict=True))


@pytest.mark.parametrize("send", [by_rows, by_csv, by_lines, by_v2, by_mlflow, by_mlflow_csv])
def test_every_route_records_what_it_answered_under_the_id_that_it_gave(model, send):
    answered, months = [], []
    for count in (1, 3, 30_000):  # alone, in a worker, and in a runner
        rows = [CUSTOMER | {"months": n % 70, "key": f"{count}/{n}"} for n in range(count)]
        own = send(model, rows, id_column="key")
        assert [id for id, _ in own] == [row["key"] for row in rows]
        answered += own + send(model, rows)
        months += [row["months"] for row in rows] * 2
    records = model.export().set_index("id")
    assert records.index.is_unique
    assert len(records) == len(answered)
    records = records.loc[[id for id, _ in answered]]
    assert records.probability.tolist() == [probability for _, probability in answered]
    assert records.months.tolist() == months
    assert set(records.plan) == {"plus"}


def test_v2_records_under_the_requests_id(model):
    path = f"/v2{model.path}/infer"
    one = ok(model.server.post(path, json={"inputs": tensors([CUSTOMER])}))
    ok(model.server.post(path, json={"id": "many", "inputs": tensors([CUSTOMER] * 2)}))
    assert set(model.export().id) == {one["id"], "many-0", "many-1"}


def test_a_request_that_fails_records_nothing(model):
    frame = pd.concat([customers(100, gaps=False)] * 2000).assign(padding="x" * 20)
    frame.iloc[-1, frame.columns.get_loc("paper")] = "unheard of"
    assert "row 200,000" in ok(model.post("invocations", as_csv(frame)), 400)["message"]
    ok(model.post("invocations", json={"instances": [CUSTOMER, {}]}), 400)
    assert model.state()["rows"] == 0


def test_recording_changes_no_column_or_field_that_a_caller_had(model):
    rows = [CUSTOMER | {"id": 7}, {"id": 8}, CUSTOMER | {"id": None}]
    answer = ok(model.post("predict", json={"rows": rows}, keep="id"))["predictions"]
    assert [row["id"] for row in answer[:2]] == [7, 8]
    assert set(model.export().id) == {"7", answer[2]["id"]}
    table = as_csv(pd.DataFrame([CUSTOMER | {"id": "007"}]))
    headers = [
        model.post("predict", table, **options).text.splitlines()[0].replace(",warnings,error", "")
        for options in ({}, {"keep": "plan,id"}, {"keep": "id", "id_column": "plan"})
    ]
    assert headers == [
        "probability,label,outcome,id",
        "plan,id,probability,label,outcome",
        "id,input_id,probability,label,outcome",
    ]


def test_an_id_stays_text(model):
    ids = ["007", "7", "1e3", "NA", "=1+1", "/a//b?c#d%20", 'x,"y"\nz', " Ünï 🙂 ", "^.*$"]
    for id in ids:
        assert model.predict(id)["id"] == id
    assert model.outcomes({"007": "yes", "NA": "no", " Ünï 🙂 ": "no"})["matched"] == 3
    assert [len(model.find(id)) for id in ids] == [1] * len(ids)
    assert [model.find(id)[0]["outcome"] for id in ids[:4]] == ["yes", None, None, "no"]
    assert model.export().id.tolist() == ids
    text = model.server.get(f"{model.path}/predictions").text
    written = [row["id"] for row in csv.DictReader(io.StringIO(text))]
    assert written == [f"'{id}" if id.startswith("=") else id for id in ids]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ({"features": CUSTOMER, "id": "x" * 257}, "invalid_id"),
        ({"features": CUSTOMER, "id": [1]}, "invalid_option"),
        ({"rows": [CUSTOMER], "id": "a"}, "invalid_option"),
        ({"rows": [CUSTOMER | {"k": {}}], "id_column": "k"}, "invalid_id"),
        ({"rows": [CUSTOMER], "id_column": "k"}, "missing_column"),
    ],
)
def test_a_bad_id_is_refused(server, body, code):
    refused(server.post("/models/customers/predict", json=body), 422, code)


def test_an_export_has_the_inputs_of_every_version_and_keeps_to_its_span(server):
    frame = customers().rename(columns={"months": "time"})
    model = Recorded(server, as_csv(frame), features="time,plan")
    model.predict("first", {"time": 3, "plan": "plus"})
    server.train(as_csv(frame), model.name, target="left", features="plan,spend", force=True)
    model.predict("second", CUSTOMER)
    records = model.export()
    assert list(records)[:6] == ["id", "time", "version", "probability", "label", "outcome"]
    assert records.version.tolist() == [1, 2]
    assert records[["input_time", "spend"]].fillna(0).values.tolist() == [[3, 0], [0, 900.5]]
    moment = model.find("second")[0]["time"]
    assert model.export(since=moment).id.tolist() == ["second"]
    assert model.export(until=moment).id.tolist() == ["first"]
    assert model.export(until="2001-01-01").empty
    nothing = server.get(f"{model.path}/predictions?until=2001-01-01").text
    assert nothing == "id,time,version,probability,label,outcome,outcome_time\n"
    assert "2024-01-31" in refused(
        server.get(f"{model.path}/predictions?since=today"), 422, "invalid_option"
    )


def test_an_erased_id_is_gone_from_the_disk(model):
    for id in ("forget-me", "keep-me", "forget-me"):
        model.predict(id, CUSTOMER | {"spend": 4321.125 if id == "forget-me" else 1})
    model.outcomes({"forget-me": "yes", "keep-me": "no"})
    model.predict("forget-me")
    assert model.server.delete(model.at("forget-me")).status_code == 204
    refused(model.server.get(model.at("forget-me")), 404, "unknown_prediction")
    refused(model.server.delete(model.at("forget-me")), 404, "unknown_prediction")
    assert b"forget-me" not in model.on_disk()
    assert b"4321.125" not in model.on_disk()
    assert model.find("keep-me")[0]["outcome"] == "no"


@pytest.mark.parametrize("route", ["/recording", "", "/versions/1"])
def test_stopping_or_deleting_the_model_erases_the_records(model, route):
    model.predict("a")
    assert model.server.delete(model.path + route).status_code == 204
    assert not model.folder.exists()
    model.server.train(as_csv(customers()), model.name, target="left")
    assert "id" not in model.predict()
    assert model.record()["rows"] == 0
    model.predict("b")
    assert model.export().id.tolist() == ["b"]


def test_records_need_the_full_token(tmp_path):
    with Server(tmp_path, 1, token="all", predict_token="some") as server:
        model = Recorded(server, PEOPLE, target="sex")
        server.token = "some"
        model.predict("a", PERSON)
        for method, route in [
            *((method, "recording") for method in ("GET", "PUT", "DELETE")),
            *(("GET", route) for route in ("predictions", "predictions/a", "performance")),
            *(("POST", route) for route in ("outcomes", "evaluate?recorded=true")),
            ("DELETE", "predictions/a"),
        ]:
            refused(server.request(method, f"{model.path}/{route}"), 403, "predict_only")
        assert model.folder.parent.stat().st_mode & 0o077 == 0


def test_dates_are_recorded_in_one_spelling_however_they_were_sent(server):
    days = pd.date_range("2024-01-01", periods=600)
    table = customers().assign(opened=days.strftime("%d/%m/%Y"))
    model = Recorded(server, as_csv(table), dates="opened")
    row = CUSTOMER | {"opened": "31/01/2024"}
    model.predict("one", row)
    ok(model.post("predict", json={"rows": [row, row | {"opened": "2024-01-31T00:00:00"}]}))
    assert model.post("predict", as_csv(pd.DataFrame([row | {"opened": "Jan 31, 2024"}]))).ok
    assert model.export().opened.tolist() == ["2024-01-31T00:00:00"] * 4
