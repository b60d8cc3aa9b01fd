"""The Open Inference Protocol, by hand and through Triton's own client."""

import json
import math
import struct
from contextlib import closing

import numpy as np
import pytest
import tritonclient.http as triton
from tritonclient.utils import InferenceServerException, np_to_triton_dtype

from tests.servers import ok
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, as_rows, customers

INFER = "/v2/models/people/infer"
CROWD = np.random.default_rng(0).normal([45, 75, 172], [15, 12, 9], (12_000, 3))


@pytest.fixture
def client(server):
    with closing(triton.InferenceServerClient(f"127.0.0.1:{server.port}")) as connected:
        yield connected


def triton_input(name, array, **arguments):
    tensor = triton.InferInput(name, list(array.shape), np_to_triton_dtype(array.dtype))
    tensor.set_data_from_numpy(array, **arguments)
    return tensor


def tensors(rows):
    return [
        {
            "name": name,
            "datatype": "BYTES" if isinstance(rows[0][name], str) else "FP64",
            "shape": [len(rows)],
            "data": [row[name] for row in rows],
        }
        for name in rows[0]
    ]


def matrix(data, shape):
    return {"inputs": [{"name": "input-1", "datatype": "FP64", "shape": shape, "data": data}]}


def outputs(response):
    return {tensor["name"]: tensor["data"] for tensor in ok(response)["outputs"]}


def native(server, name, rows):
    predictions = ok(server.post(f"/models/{name}/predict", json={"rows": rows}))["predictions"]
    return {key: [row[key] for row in predictions] for key in ("probability", "label", "outcome")}


def people(array):
    return [dict(zip(PERSON, row, strict=True)) for row in array.tolist()]


def error(response, status=400):
    assert response.headers["Content-Type"] == "application/json"
    assert list(ok(response, status)) == ["error"]
    return response.json()["error"]


def test_tritons_client_finds_the_server_and_its_models(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.get_server_metadata()["extensions"] == ["binary_tensor_data"]
    assert client.is_model_ready("people", "1")
    assert not client.is_model_ready("nobody")
    metadata = client.get_model_metadata("customers")
    assert metadata["versions"] == ["1"]
    assert [(t["name"], t["datatype"]) for t in metadata["inputs"]] == [
        ("months", "FP64"),
        ("spend", "FP64"),
        ("plan", "BYTES"),
        ("paper", "BYTES"),
    ]


def test_the_server_describes_itself_with_a_closing_slash_too(server):
    assert ok(server.get("/v2/", allow_redirects=False))["name"] == "logitd"


@pytest.mark.parametrize("rows", [1, 600])
@pytest.mark.parametrize("compression", [None, "gzip", "deflate"])
def test_tritons_client_at_its_defaults_gets_the_native_answers(server, client, rows, compression):
    frame = customers(rows).drop(columns="left")
    inputs = [
        triton_input("paper", frame.paper.to_numpy(object)),
        triton_input("plan", frame.plan.fillna("").to_numpy(object).reshape(-1, 1)),
        triton_input("spend", frame.spend.to_numpy()),
        triton_input("months", frame.months.to_numpy(np.int32)),
    ]
    result = client.infer("customers", inputs, request_compression_algorithm=compression)
    expected = native(server, "customers", as_rows(frame))
    assert result.as_numpy("probability") == pytest.approx(expected["probability"], abs=1e-12)
    assert result.as_numpy("label").tolist() == expected["label"]
    assert [text.decode() for text in result.as_numpy("outcome")] == expected["outcome"]


@pytest.mark.parametrize("binary", [True, False])
def test_a_large_matrix_scores_as_its_rows_do(server, client, binary):
    asked = [triton.InferRequestedOutput("probability", binary_data=binary)]
    result = client.infer("people", [triton_input("x", CROWD, binary_data=binary)], outputs=asked)
    expected = native(server, "people", people(CROWD))["probability"]
    assert result.as_numpy("probability").tolist() == expected
    assert result.as_numpy("label") is None


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"])
def test_every_numeric_datatype_is_read(server, client, dtype):
    array = np.array([[34, 81, 127], [60, 55, 120]], dtype)
    result = client.infer("people", [triton_input("x", array)])
    expected = native(server, "people", people(array))["probability"]
    assert result.as_numpy("probability").tolist() == expected


@pytest.mark.parametrize("rows", [1, 600])
@pytest.mark.parametrize(("dtype", "binary"), [("f4", True), ("f4", False), ("f2", True)])
def test_a_missing_value_code_is_known_in_narrow_floats(server, client, rows, dtype, binary):
    name = server.train(PEOPLE, target="sex", na_values="-999.9,NA")["model"]
    coded = triton_input("x", np.array([[34, -999.9, 183]] * rows, dtype), binary_data=binary)
    result = client.infer(name, [coded], parameters={"on_unknown": "average"})
    expected = server.predict(name, PERSON | {"weight": None}, on_unknown="average")
    assert result.as_numpy("probability") == pytest.approx([expected["probability"]] * rows)
    assert result.get_response()["parameters"]["warnings"] == "weight: imputed"


def test_numbers_and_booleans_can_be_levels_and_outcomes(server, client):
    frame = customers(gaps=False)
    frame = frame.assign(plan=frame.months % 3, left=(frame.left == "yes").astype(int))
    name = server.train(as_csv(frame), target="left", categorical="plan")["model"]
    frame = frame.assign(paper=frame.paper == "yes").drop(columns="left")
    result = client.infer(name, [triton_input(key, frame[key].to_numpy()) for key in frame])
    expected = native(server, name, as_rows(frame))
    assert result.as_numpy("probability").tolist() == expected["probability"]
    assert result.as_numpy("outcome").tolist() == expected["outcome"]


def test_tritons_client_shows_our_error(client):
    with pytest.raises(InferenceServerException, match="In row 2, 'weight' is inf"):
        client.infer("people", [triton_input("x", np.array([[1, 2, 3], [1, math.inf, 3]]))])


@pytest.mark.parametrize(
    "request_",
    [
        {"inputs": tensors([PERSON])},
        {"inputs": tensors([{"note": "x", "HEIGHT ": 183, "weight": "81", "age": 34.0}])},
        {"inputs": tensors([PERSON]), "model_name": "people", "parameters": {"priority": 1}},
        {"inputs": tensors([PERSON]), "id": None, "parameters": None, "outputs": None},
        matrix([34, 81, 183], [1, 3]),
        matrix([34, 81, 183], [-1, 3]),
        matrix([34, 81, 183], [3]),
        matrix([[34, 81, 183]], [1, 3]),
    ],
)
def test_each_form_of_one_row_gets_the_native_answer(server, request_):
    assert outputs(server.post(INFER, json=request_)) == native(server, "people", [PERSON])


def test_the_answer_names_the_request_and_the_version_that_a_ref_means(server):
    name = server.train(PEOPLE, target="sex")["model"]
    server.train(PEOPLE, name, target="sex")
    ok(server.put(f"/models/{name}/aliases/old", json={"version": 1}))
    for path, version in (("", "2"), ("/versions/old", "1")):
        body = {"id": "r-7", "inputs": tensors([PERSON])}
        answer = ok(server.post(f"/v2/models/{name}{path}/infer", json=body))
        assert (answer["id"], answer["model_version"]) == ("r-7", version)
        assert answer["parameters"] == {"model_version": version}


@pytest.mark.parametrize("rows", [1, 2])
@pytest.mark.parametrize("gap", [None, math.nan])
def test_null_and_nan_are_missing_values_and_earn_a_warning(server, rows, gap):
    body = json.dumps({"inputs": tensors([CUSTOMER | {"spend": gap, "plan": gap}] * rows)})
    response = server.post("/v2/models/customers/infer", body)
    expected = native(server, "customers", [CUSTOMER | {"spend": None, "plan": None}] * rows)
    assert outputs(response)["probability"] == pytest.approx(expected["probability"], abs=1e-12)
    assert response.json()["parameters"]["warnings"] == "spend: imputed; plan: imputed"


def test_mlservers_json_cells_are_decoded(server):
    rows = [CUSTOMER, CUSTOMER | {"plan": None}]
    inputs = tensors(rows)
    inputs[2] |= {"data": ['"plus"', "null"], "parameters": {"content_type": "pd_json"}}
    response = server.post("/v2/models/customers/infer", json={"inputs": inputs})
    assert outputs(response) == native(server, "customers", rows)


@pytest.mark.parametrize("rows", [1, 2])
def test_options_come_as_parameters_or_in_the_query(server, rows):
    path = "/v2/models/customers/infer"
    body = {"inputs": tensors([CUSTOMER | {"plan": "gold"}] * rows)}
    assert "training never saw" in error(server.post(path, json=body))
    body["parameters"] = {"on_unknown": "average"}
    for threshold, label in ((0, 1), (1, 0)):
        response = server.post(path, json=body, params={"threshold": threshold})
        assert outputs(response)["label"] == [label] * rows


def test_no_rows_get_no_answers(server):
    empty = {"probability": [], "label": [], "outcome": []}
    assert outputs(server.post(INFER, json=matrix([], [0, 3]))) == empty


@pytest.mark.parametrize(
    ("request_", "said"),
    [
        ([], "The body is []"),
        ({"features": PERSON}, "inputs is missing"),
        ({"inputs": []}, "'age' is missing"),
        ({"inputs": tensors([{"age": 34}])}, "'weight' is missing"),
        ({"inputs": tensors([PERSON]) * 2}, "'age' is sent twice"),
        ({"inputs": tensors([PERSON])[:1] + tensors([PERSON] * 2)[1:]}, "differ in length"),
        ({"inputs": [t | {"shape": [1, 2]} for t in tensors([PERSON] * 2)]}, "[rows, 1]"),
        ({"inputs": [t | {"datatype": "FLOAT"} for t in tensors([PERSON])]}, "'FP64'"),
        ({"inputs": tensors([PERSON]), "outputs": [{"name": "predict"}]}, "no output 'predict'"),
        ({"inputs": tensors([PERSON]), "parameters": {"threshold": 2}}, "threshold is 2"),
        (matrix([1, 2], [1, 2]), "in this order: 'age', 'weight', 'height'"),
        (matrix([1, 2, 3], [2, 3]), "has 3 values"),
        (matrix([], [10**15, 0]), "has 0 values"),
        (matrix([1, 2, 3], [1, -1, -3]), "shape"),
        (matrix([[1, 2], [3, 4, 5, 6]], [2, 3]), "nested otherwise"),
        (matrix(None, [1, 3]), "has no data"),
        (matrix([1, 2, 3, 4, "tall", 6], [2, 3]), "In row 2, 'weight' must be a finite number"),
    ],
)
def test_a_bad_request_is_told_its_fault(server, request_, said):
    assert said in error(server.post(INFER, json=request_))


@pytest.mark.parametrize(
    ("datatype", "size", "content", "said"),
    [
        ("FP64", 24, bytes(16), "cut off"),
        ("FP64", 24, bytes(32), "8 bytes belong to no tensor"),
        ("FP64", 23, bytes(23), "does not divide"),
        ("FP32", 24, bytes(24), "has 6 values"),
        ("BYTES", 2, bytes(2), "does not divide"),
        ("BYTES", 5, struct.pack("<I", 9) + b"a", "does not divide"),
        ("BYTES", 5, struct.pack("<I", 1) + b"\xff", "not UTF-8"),
    ],
)
def test_bad_binary_data_is_told_its_fault(server, datatype, size, content, said):
    tensor = {"name": "x", "datatype": datatype, "shape": [1, 3]}
    head = json.dumps({"inputs": [tensor | {"parameters": {"binary_data_size": size}}]}).encode()
    headers = {"Inference-Header-Content-Length": str(len(head))}
    assert said in error(server.post(INFER, head + content, headers=headers))


@pytest.mark.parametrize("length", ["-1", "x", "999"])
def test_a_wrong_length_of_the_json_is_refused(server, length):
    headers = {"Inference-Header-Content-Length": length}
    assert "2 bytes" in error(server.post(INFER, "{}", headers=headers))


def test_a_model_with_categories_takes_no_matrix(server):
    response = server.post("/v2/models/customers/infer", json=matrix([1, 2, 0, 1], [1, 4]))
    assert "by name" in error(response)


def test_an_unknown_model_is_a_404_in_the_protocols_shape(server):
    assert "nobody" in error(server.post("/v2/models/nobody/infer", json={}), 404)
    assert "no version 9" in error(server.get("/v2/models/people/versions/9"), 404)
