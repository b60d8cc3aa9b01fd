"""MLflow's scoring protocol."""

import gzip
import json
import math

import pytest

from tests.servers import ok
from tests.tables import CUSTOMER, PERSON, as_csv, as_rows, customers

PROBABILITY = {"output": "probability"}
VALUES = list(PERSON.values())


def forms(frame):
    """As pandas gives them, with NaN for a gap."""
    return {
        "dataframe_split": frame.to_dict("split"),
        "dataframe_records": frame.to_dict("records"),
        "instances": frame.to_dict("records"),
        "inputs": frame.to_dict("list"),
    }


def invoke(server, name, body, **arguments):
    body = body if isinstance(body, bytes) else json.dumps(body)
    return server.post(f"/models/{name}/invocations", body, **arguments)


def native(server, frame, field):
    answer = ok(server.post("/models/customers/predict", json={"rows": as_rows(frame)}))
    return [row[field] for row in answer["predictions"]]


def message(response, status=400, code="BAD_REQUEST"):
    assert ok(response, status)["error_code"] == code
    return response.json()["message"]


@pytest.mark.parametrize("rows", [1, 2000])
@pytest.mark.parametrize("form", forms(customers(1)))
def test_each_json_form_gets_the_native_answers(server, form, rows):
    frame = customers(rows)
    frame.loc[0, "spend"] = math.nan
    body = {form: forms(frame)[form]}
    assert ok(invoke(server, "customers", body)) == {
        "predictions": native(server, frame, "outcome")
    }
    answer = ok(invoke(server, "customers", body | {"params": PROBABILITY}))
    assert answer["predictions"] == pytest.approx(native(server, frame, "probability"), abs=1e-12)


@pytest.mark.parametrize("rows", [1, 2000])
def test_csv_gets_the_native_answers(server, rows):
    frame = customers(rows)
    table = frame.to_csv().encode()  # with its unnamed index column
    answer = ok(invoke(server, "customers", table, headers={"Content-Type": "text/csv"}))
    assert answer == {"predictions": native(server, frame, "outcome")}
    packed = {"headers": {"Content-Encoding": "gzip"}, "params": PROBABILITY}
    answer = ok(invoke(server, "customers", gzip.compress(table), **packed))
    assert answer["predictions"] == pytest.approx(native(server, frame, "probability"), abs=1e-12)


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": [VALUES]},
        {"inputs": VALUES},
        {"inputs": PERSON},
        {"instances": [VALUES]},
        {"dataframe_split": {"data": [VALUES]}},
        {"dataframe_split": {"columns": [0, 1, 2], "index": [0], "data": [VALUES]}},
        {"dataframe_split": {"columns": ["Height", "weight", "age"], "data": [VALUES[::-1]]}},
        {"dataframe_records": [PERSON], "client_request_id": "7"},
    ],
)
def test_each_form_of_one_row_gets_the_native_answer(server, body):
    response = invoke(server, "people/versions/1", body | {"params": PROBABILITY})
    assert ok(response)["predictions"] == [server.predict("people", PERSON)["probability"]]
    assert response.headers["X-Model-Version"] == "1"


@pytest.mark.parametrize("form", forms(customers(1)))
def test_no_rows_get_no_answers(server, form):
    assert ok(invoke(server, "customers", {form: forms(customers(0))[form]})) == {"predictions": []}


def test_options_reach_a_csv_through_the_query(server):
    table = as_csv(customers(3).assign(plan="gold"))
    assert "In row 1, 'plan' is 'gold'" in message(invoke(server, "customers", table))
    for threshold, outcome in ((0, "yes"), (1, "no")):
        params = {"on_unknown": "average", "threshold": threshold}
        assert ok(invoke(server, "customers", table, params=params))["predictions"] == [outcome] * 3


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"features": CUSTOMER}, "The body has none"),
        (gzip.compress(json.dumps({"features": CUSTOMER}).encode(), mtime=0), "exactly one of"),
        ({"inputs": CUSTOMER, "instances": [CUSTOMER]}, "The body has 'instances', 'inputs'"),
        ({"inputs": CUSTOMER, "params": {"output": "odds"}}, "'probability'"),
        ({"inputs": CUSTOMER | {"months": [1, 2]}}, "differ in length"),
        ({"inputs": [[1, 2, 0, 1]]}, "by name"),
        ({"instances": [CUSTOMER, 7]}, "In row 2"),
        ({"instances": [CUSTOMER, {"months": 1}]}, "'spend' is missing"),
        ({"dataframe_split": {"columns": list(CUSTOMER)}}, "dataframe_split.data is missing"),
        ({"dataframe_split": {"columns": list(CUSTOMER), "data": [[1]]}}, "list of 4 values"),
        (b'{"inputs": ', "not valid JSON"),
        (b"months,spend\n1,2\n", "'plan' is missing"),
        (b"months,spend,plan,paper\n", "no rows"),
        (b"", "no rows"),
    ],
)
def test_a_bad_request_is_told_its_fault(server, body, said):
    assert said in message(invoke(server, "customers", body))


@pytest.mark.parametrize("probe", ["ping", "health"])
def test_a_probe_says_whether_the_model_is_there(server, probe):
    assert server.get(f"/models/people/{probe}").status_code == 200
    assert "nobody" in message(
        server.get(f"/models/nobody/{probe}"), 404, "RESOURCE_DOES_NOT_EXIST"
    )
