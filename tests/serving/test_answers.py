"""One row, rows, files and the protocols give the same answers, for every kind of effect."""

import base64
import csv
import io
import json
import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from tests.servers import ok, refused
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, as_rows, customers


def visits(rows, seed):
    random = np.random.default_rng(seed)
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 3e7, rows), "s")
    frame = customers(rows, seed).assign(a=random.normal(size=rows), b=random.normal(size=rows))
    texts = [" ".join(random.choice(["late", "great", "slow", "help"], 2)) for _ in range(rows)]
    frame = frame.assign(at=moments.strftime("%Y-%m-%dT%H:%M:%S.%f+02:00"), note=texts)
    log_odds = 2 * frame.a * frame.b + np.sin(frame.months / 8) + (moments.hour < 8)
    log_odds += frame.note.str.contains("late") - (frame.plan == "plus") * 1.0
    return frame.assign(left=np.where(random.logistic(size=rows) < log_odds, "yes", "no"))


@pytest.fixture(scope="module", params=[{"form": "pairs"}, {"text": "note", "interactions": "a:b"}])
def rich(server, request):
    version = server.train(as_csv(visits(2000, 0)), target="left", dates="at", **request.param)
    kinds = {effect["kind"] for effect in version["effects"]}
    assert kinds >= {"calendar", "curve", "pair"} or kinds >= {"calendar", "words", "product"}
    return f"/models/{version['model']}"


def scored(server, path, frame, **options):
    answer = server.post(f"{path}/predict", as_csv(frame), params=options)
    assert answer.ok, answer.text
    return list(csv.DictReader(io.StringIO(answer.text)))


def test_a_files_reasons_are_what_pushed_each_row_towards_its_label(server, rich):
    frame = visits(60, 1)
    frame.loc[7, "paper"] = "fax"
    lines = scored(server, rich, frame, explain=True)
    assert not lines.pop(7)["reason_1"]
    for row, line in zip(as_rows(frame.drop(index=7)), lines, strict=True):
        answer = ok(server.post(f"{rich}/predict", json={"features": row, "explain": True}))
        assert float(line["probability"]) == pytest.approx(answer["probability"], abs=1e-12)
        sign, verb = (1, "raises") if answer["label"] else (-1, "lowers")
        pushing = [c for c in answer["explanation"]["contributions"] if c["log_odds"] * sign > 0]
        reasons = list(filter(None, (line[f"reason_{rank}"] for rank in "1234")))
        for reason, expected in zip(reasons, pushing[:4], strict=True):
            value = expected["value"]
            value = f"{value:.10g}" if isinstance(value, float) else value or "not known"
            start, amount = reason.rsplit(" ", 1)
            assert start == f"{expected['feature']} ({value}) {verb} the log-odds by"
            assert float(amount) == float(f"{abs(expected['log_odds']):.3g}")


@pytest.mark.parametrize("spelling", ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M %p"])
def test_a_date_means_the_same_in_a_file_and_alone(server, spelling):
    frame = visits(400, 0)[["at", "left"]]
    frame["at"] = pd.to_datetime(frame["at"]).dt.strftime(spelling)
    name = server.train(as_csv(frame), target="left", dates="at")["model"]
    odd = ["2024-02-30T10:15:00", "2024-01-31T10:60", "2024-01-31T23:59:59.999Z", "2024-01-31"]
    cells = [*frame["at"][:20], *odd, "2024-01-31 05:06+25:00", "13/01/2024 10:15:99"]
    lines = scored(server, f"/models/{name}", pd.DataFrame({"at": cells}))
    alone = [server.try_predict(name, {"at": cell}).json() for cell in cells]
    assert [float(line["probability"] or -1) for line in lines] == pytest.approx(
        [answer.get("probability", -1) for answer in alone]
    )


def test_an_interval_is_statsmodels_for_a_row_rows_and_a_file(server):
    frame = pd.read_csv(io.BytesIO(PEOPLE)).dropna()
    path = f"/models/{server.train(as_csv(frame), target='sex', penalty='none')['model']}"
    inputs = sm.add_constant(frame[list(PERSON)])
    fit = sm.GLM(frame.sex == "male", inputs, family=sm.families.Binomial()).fit(tol=1e-12)
    expected = fit.get_prediction(inputs[:5]).conf_int()
    rows = as_rows(frame[:5])
    for answers in (
        [ok(server.post(f"{path}/predict?interval=true", json={"features": x})) for x in rows],
        ok(server.post(f"{path}/predict", json={"rows": rows, "interval": True}))["predictions"],
        scored(server, path, frame[:5], interval=True),
    ):
        ends = [[float(a["probability_low"]), float(a["probability_high"])] for a in answers]
        assert np.array(ends) == pytest.approx(expected, rel=1e-5)


def test_a_version_with_no_interval_says_why(server):
    name = server.train(PEOPLE, target="sex", penalty="l1")["model"]
    for body in (json.dumps({"features": PERSON}), json.dumps({"rows": []}), PEOPLE):
        answer = server.post(f"/models/{name}/predict?interval=true", body)
        assert "lasso" in refused(answer, 422, "no_interval")


def test_a_failed_row_has_no_interval_and_a_file_may_keep_every_column(server):
    frame = pd.DataFrame([CUSTOMER, CUSTOMER | {"paper": "fax"}])
    good, bad = scored(server, "/models/customers", frame, interval=True, keep="*")
    assert list(good)[:5] == [*CUSTOMER, "probability"]
    assert (bool(good["probability_low"]), bad["probability_low"]) == (True, "")


def test_v2_decodes_base64_and_has_one_id(server):
    def infer(plan, **more):
        tensors = [
            {"name": name, "shape": [1], "datatype": "BYTES", "data": [cell]}
            for name, cell in (CUSTOMER | {"plan": plan}).items()
        ]
        tensors[2]["parameters"] = {"content_type": "base64"}
        return server.post("/v2/models/customers/infer", json={"inputs": tensors, **more})

    expected = server.predict("customers", CUSTOMER | {"plan": "Für Profis"})["probability"]
    for padding in (0, 40_000, 5_000_000):  # at once, in turn, and in a runner
        answer = infer(base64.b64encode("Für Profis".encode()).decode(), padding="x" * padding)
        assert ok(answer)["outputs"][0]["data"] == [expected]
        assert answer.json()["id"] == answer.headers["X-Request-Id"]
    assert "base64" in ok(infer("plus!"), 400)["error"]


@pytest.mark.parametrize("count", [3, 300, 60_000])
@pytest.mark.parametrize("odd", [34, None, float("nan"), "35", 1e6, 2**60, True, [1], "old"])
def test_a_tensor_or_frame_of_any_size_answers_as_its_last_row_alone_does(server, count, odd):
    row = list(PERSON.values())
    rows = [row] * (count - 1) + [[odd, *row[1:]]]
    alone = server.try_predict("people", PERSON | {"age": odd if odd == odd else None}).json()
    tensor = {"name": "x", "datatype": "FP64", "shape": [count, 3]}
    flat = [cell for each in rows for cell in each]
    invoke = "/models/people/invocations?output=probability"
    for path, body in [
        ("/v2/models/people/infer", {"inputs": [tensor | {"data": flat if odd != [1] else rows}]}),
        (invoke, {"dataframe_split": {"columns": list(PERSON), "data": rows}}),
    ]:
        answer = server.post(path, json.dumps(body))
        if "probability" in alone:
            document = ok(answer)
            chances = document.get("predictions") or document["outputs"][0]["data"]
            assert (len(chances), chances[-1]) == (count, pytest.approx(alone["probability"]))
        else:
            assert re.search(f"In row {count:,}, 'age'", str(list(ok(answer, 400).values())))


@pytest.mark.parametrize("extra", ["}, {", [{}, {}], "plain"])
def test_a_long_body_is_read_whole_whatever_stands_in_its_rows(server, extra):
    rows = [{"note": extra} | CUSTOMER | {"months": number % 70} for number in range(5000)]
    rows[-1]["spend"] = None
    answer = ok(server.post("/models/customers/predict", json={"rows": rows, "threshold": 0.2}))
    as_file = scored(server, "/models/customers", pd.DataFrame(rows), threshold=0.2)
    assert [(row["probability"], row["label"]) for row in answer["predictions"]] == [
        (float(line["probability"]), int(line["label"])) for line in as_file
    ]
