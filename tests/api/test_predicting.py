import csv
import io
import json
import math

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.servers import ok, refused
from tests.tables import CUSTOMER, PERSON, as_csv, customers, estimates

PREDICT = "/models/customers/predict"


def test_a_prediction_is_the_sigmoid_of_the_documents_coefficients(server):
    weights = estimates(ok(server.get("/models/people/versions/latest")))
    log_odds = weights["(Intercept)"] + sum(weights[name] * x for name, x in PERSON.items())
    answer = server.try_predict("people", PERSON)
    assert answer.headers["X-Model-Version"] == "1"
    assert ok(answer) == {
        "model": "people",
        "version": 1,
        "probability": pytest.approx(1 / (1 + math.exp(-log_odds)), abs=1e-12),
        "label": 1,
        "outcome": "male",
        "positive": "male",
        "threshold": 0.5,
    }


def test_a_probability_of_exactly_a_half_has_label_one(server):
    name = server.train("x,y\n-1,0\n1,0\n-1,1\n1,1\n", target="y", penalty="none")["model"]
    answer = server.predict(name, {"x": 0})
    assert (answer["probability"], answer["label"], answer["outcome"]) == (0.5, 1, 1)
    assert server.post(f"/models/{name}/predict", "x\n0\n").text.splitlines()[1] == "0.5,1,1,,"
    assert server.predict(name, {"x": 0}, threshold=0.51)["label"] == 0


def test_spelling_and_extra_keys_change_nothing(server):
    loose = {" Months ": "12", "SPEND": "$900.50", "plan": " PLUS", "paper": False, "new": [1]}
    assert server.predict("customers", loose) == server.predict("customers", CUSTOMER)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *[(value, "NaN and infinity") for value in ("NaN", "Infinity", "1e999")],
        *[(value, "finite number") for value in ('"tall"', "true", '"inf"')],
        *[(value, "saw no missing") for value in ("null", '""', '"nan"')],
        ("[1]", "single value"),
        ("1" + "0" * 400, "too large"),
        ('"1,234"', "thousands"),
    ],
)
def test_a_bad_value_is_refused_by_name(server, value, cause):
    answer = server.post(PREDICT, json.dumps({"features": CUSTOMER}).replace("12", value))
    assert cause in refused(answer, 422, "invalid_feature")
    assert answer.json()["errors"][0]["column"] == "months"


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (
            '{"features": {"month": 1, "spend": 1, "plan": "plus", "paper": "no"}}',
            422,
            "Is 'month' meant",
        ),
        ('{"rows": [{"spend": 1, "plan": "plus", "paper": "no"}]}', 422, "'months' is missing"),
        ("spend,plan,paper\n1,plus,no\n", 422, "'months' is missing"),
        (json.dumps(CUSTOMER), 422, '{"features"'),
        (json.dumps({"features": CUSTOMER, "treshold": 1}), 422, "'threshold'"),
        (json.dumps({"features": CUSTOMER, "rows": []}), 422, "one row as"),
        ('{"features": [1, 2]}', 422, "object"),
        ('{"features": {"months": }}', 400, "column 25"),
        ('{\n"features": {"months": }}', 400, "line 2"),
        ("{features: {}}", 400, "JSON"),
        ("not json", 400, "neither JSON nor a table"),
    ],
)
def test_a_bad_request_names_its_cause(server, body, status, cause):
    assert cause in refused(server.post(PREDICT, body), status)


def test_an_unknown_level_is_refused_with_the_known_ones_or_scored_as_average(server):
    row = CUSTOMER | {"paper": "sometimes"}
    assert "'no', 'yes'" in refused(server.try_predict("customers", row), 422, "invalid_feature")
    answer = server.predict("customers", row, on_unknown="average")
    assert answer["warnings"] == [{"feature": "paper", "code": "imputed"}]
    no, yes = (
        server.predict("customers", row | {"paper": x})["probability"] for x in ("no", "yes")
    )
    assert no < answer["probability"] < yes


def test_metres_for_centimetres_earn_a_warning(server):
    answer = server.predict("people", PERSON | {"height": 1.83})
    assert answer["warnings"] == [{"feature": "height", "code": "out_of_range"}]


def test_in_a_batch_a_bad_row_fails_alone(server):
    rows = [CUSTOMER | {"id": 7}, CUSTOMER | {"plan": "gold"}, {"months": 1}, 5, CUSTOMER]
    answer = ok(server.post(PREDICT, json={"rows": rows, "keep": ["id"]}))
    assert answer["failed"] == 3
    assert ["error" in row for row in answer["predictions"]] == [False, True, True, True, False]
    assert answer["predictions"][0] == answer["predictions"][4] | {"id": 7}
    assert ok(server.post(PREDICT, json={"rows": []}))["predictions"] == []


def test_an_explanation_adds_up_to_the_log_odds(server):
    row = CUSTOMER | {"spend": None}
    answer = server.predict("customers", row, explain="true")
    explanation, chance = answer["explanation"], answer["probability"]
    total = explanation["baseline"] + sum(x["log_odds"] for x in explanation["contributions"])
    assert total == pytest.approx(math.log(chance / (1 - chance)), abs=1e-12)
    assert explanation["contributions"][0]["feature"] in explanation["sentence"]
    batch = ok(server.post(PREDICT, json={"rows": [row], "explain": True}))
    assert batch["predictions"][0]["explanation"] == explanation
    scored = server.post(PREDICT, as_csv(pd.DataFrame([row])), params={"explain": "true"})
    first = next(csv.DictReader(io.StringIO(scored.text)))
    towards = 1 if first["label"] == "1" else -1
    pushing = [one for one in explanation["contributions"] if one["log_odds"] * towards > 0]
    assert first["reason_1"].startswith(pushing[0]["feature"])
    assert first["warnings"] == "spend: imputed"


def test_text_in_a_scored_file_cannot_run_as_a_formula(server):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\t=1", "-1.5", "007"]
    frame = pd.DataFrame([CUSTOMER | {"=note": text, "label": "x"} for text in texts])
    answer = server.post(PREDICT, as_csv(frame), params={"keep": "=note,label"})
    header, *rows = csv.reader(io.StringIO(answer.text))
    assert header == [
        "'=note",
        "input_label",
        "probability",
        "label",
        "outcome",
        "warnings",
        "error",
    ]
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:5]] + texts[5:]


def test_a_body_too_large_for_memory_gets_the_same_answer(server):
    expected = ok(server.post(PREDICT, json={"rows": [CUSTOMER]}))["predictions"]
    assert (
        ok(server.post(PREDICT, json={"rows": [CUSTOMER] * 80_000}))["predictions"]
        == expected * 80_000
    )


ROWS = st.fixed_dictionaries(
    {
        "months": st.floats(allow_nan=False, allow_infinity=False) | st.integers(0, 99),
        "spend": st.none() | st.floats(-1e5, 1e5),
        "plan": st.sampled_from(["basic", "FÜR PROFIS", "gold", None]),
        "paper": st.sampled_from(["yes", "No", "TRUE"]),
    }
)


@pytest.mark.parametrize("copies", [300, 60_000])
@pytest.mark.parametrize("odd", [None, 1e305, "$5", True, "absent"])
def test_a_large_batch_answers_as_a_small_one_does(server, copies, odd):
    rows = [CUSTOMER, CUSTOMER | {"plan": "new", "paper": False}, CUSTOMER | {"spend": odd}]
    if odd == "absent":
        del rows[2]["spend"]
    few = ok(server.post(PREDICT, json={"rows": rows}))
    many = ok(server.post(PREDICT, json={"rows": [CUSTOMER] * copies + rows}))
    assert many == few | {"predictions": few["predictions"][:1] * copies + few["predictions"]}


def test_a_files_answer_counts_its_rows_in_headers(server):
    headers = server.post("/models/people/predict", "age,weight,height\n1,2,3\n1,x,3\n").headers
    assert (headers["X-Rows"], headers["X-Failed-Rows"]) == ("2", "1")


@settings(max_examples=20)
@given(st.lists(ROWS, min_size=1, max_size=6))
def test_a_row_has_one_probability_alone_in_a_batch_and_in_any_file(server, rows):
    alone = [server.try_predict("customers", row) for row in rows]
    assert {answer.status_code for answer in alone} <= {200, 422}
    expected = [answer.json().get("probability", -1) for answer in alone]
    assert all(0 <= chance <= 1 for chance in expected if chance != -1)
    frame, lines = pd.DataFrame(rows), "\n".join(map(json.dumps, rows))
    frame.to_excel(book := io.BytesIO(), index=False, engine="xlsxwriter")
    files = [
        as_csv(frame),
        as_csv(frame, sep=";", decimal=","),
        frame.to_parquet(),
        book.getvalue(),
    ]
    for body in [json.dumps({"rows": rows}), json.dumps(rows), lines, *files]:
        sent = {"files": {"file": body}, "params": {"decimal": "comma"} if body is files[1] else {}}
        answer = ok(server.post(PREDICT, headers={"Accept": "application/json"}, **sent))
        chances = [row.get("probability", -1) for row in answer["predictions"]]
        assert chances == pytest.approx(expected, abs=1e-12)


def test_a_row_with_every_value_missing_keeps_its_place_among_bare_inputs(server):
    table = "age,weight,height\n34,81,183\n,,\n\n60,55,160\n"
    _, *lines = server.post("/models/people/predict", table).text.splitlines()
    assert [line.split(",")[2] for line in lines] == ["male", "", "female"]
    assert "row 2" in ok(server.post("/models/people/invocations", table), 400)["message"]


def test_a_nested_row_scores_as_the_flat_one_by_every_route(server):
    flat = customers(200).rename(columns={"months": "account.months", "plan": "account.offer.plan"})
    name = server.train(as_csv(flat), target="left")["model"]
    ok(server.put(f"/models/{name}/recording", json={}))
    rows = [
        {"account": {"id": "a", "months": 3, "offer": {"plan": "plus"}}},
        {"account": {"id": "b", "MONTHS": 9, "offer": None}},
    ]
    beside = {"spend": 900, "paper": "no"}
    rows = [row | beside for row in rows]
    expected = [
        server.predict(name, {"account.months": months, "account.offer.plan": plan} | beside)[
            "probability"
        ]
        for months, plan in ((3, "plus"), (9, None))
    ]
    assert [server.predict(name, row)["probability"] for row in rows] == expected
    body = {"dataframe_records": rows, "params": {"output": "probability"}}
    scored = ok(server.post(f"/models/{name}/invocations", json=body))["predictions"]
    assert scored == pytest.approx(expected)

    body = {"rows": [*rows, {"account": {"id": "c"}} | beside]}
    *scored, lacking = ok(server.post(f"/models/{name}/predict?id_column=account.id", json=body))[
        "predictions"
    ]
    assert [row["probability"] for row in scored] == pytest.approx(expected)
    assert [row["id"] for row in scored] == ["a", "b"]
    assert "'account.months' is missing" in lacking["error"]["detail"]


@pytest.mark.parametrize("content", [{"rows": [PERSON]}, {"features": PERSON}])
def test_a_json_file_is_answered_in_csv_like_any_other(server, content):
    file = {"file": json.dumps(content | {"threshold": 1})}
    answer = server.post("/models/people/predict", files=file)
    (row,) = csv.DictReader(io.StringIO(answer.text))
    assert float(row["probability"]) == pytest.approx(
        server.predict("people", PERSON)["probability"]
    )
    assert (row["label"], answer.headers["X-Warned-Rows"]) == ("0", "0")
