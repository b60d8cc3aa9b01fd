"""The contract of an effect: every kind gives the same number by every way of scoring."""

import csv
import io
import math

import numpy as np
import pandas as pd
import pytest

from logitd.model.effects import KINDS
from tests.exchange.engines import Runtime, export, served
from tests.servers import new_name, ok, refused
from tests.tables import as_csv, as_rows, bent, messages


def table(rows, seed):
    random, frame = np.random.default_rng(seed), bent(rows, seed)
    start = pd.Timestamp("2023-12-01") + pd.to_timedelta(random.integers(0, 2400, rows), "h")
    frame = frame.assign(
        income=random.lognormal(10, 1, rows),
        exposure=random.normal(0, 0.2, rows),
        owner=random.choice(["yes", "no"], rows),
        start=start.strftime("%Y-%m-%dT%H:%M"),
        message=messages(rows, seed).message,
    )
    frame["y"] ^= (frame.a * frame.b > 1) & (random.random(rows) < 0.8)
    for name in ("a", "c", "kind", "income", "start"):
        frame.loc[random.random(rows) < 0.05, name] = None
    return frame


RECIPES = {
    "terms": {"log": "income", "offset": "exposure", "dates": "start", "form": "linear"}
    | {"interactions": "a:c,income:kind,kind:owner"},
    "pairs": {"form": "pairs", "exclude": "start"},
    "steps": {"form": "steps", "dates": "start", "increasing": "income"},
    "words": {"text": "message", "exclude": "start"},
}
ROWS = as_rows(table(120, seed=1).drop(columns="y"))
ROWS += [ROWS[0] | {"a": x, "b": -x, "kind": "unseen"} for x in (-9.0, 9.0, 1e50)]
ROWS += [
    ROWS[0] | {"start": x} for x in ("2024-02-29", "2000-02-29 23:59:59", "1999-07-04T08:00+09:00")
]
BAD_ROWS = [ROWS[0] | bad for bad in ({"income": 0.0}, {"start": "2023-02-29"}, {"start": "soon"})]


@pytest.fixture(scope="module")
def versions(server):
    content = as_csv(table(2500, seed=0))
    return {
        name: server.train(content, target="y", on_unknown="average", **options)
        for name, options in RECIPES.items()
    }


def test_these_models_have_every_kind_of_effect(versions):
    kinds = {effect["kind"] for version in versions.values() for effect in version["effects"]}
    assert kinds == {kind.model_fields["kind"].default for kind in KINDS}
    axes = {
        tuple(map(bool, e["knots"])) for e in versions["pairs"]["effects"] if e["kind"] == "pair"
    }
    assert axes >= {(True, True), (True, False)}


@pytest.mark.parametrize("recipe", RECIPES)
def test_one_row_a_batch_a_file_the_protocols_and_a_copy_agree(server, versions, recipe):
    name, copy = versions[recipe]["model"], new_name()
    expected = [probability for probability, _ in served(server, versions[recipe], ROWS)]
    answers = [server.predict(name, row, explain="true") for row in ROWS]
    assert [answer["probability"] for answer in answers] == expected
    for answer in answers:
        explanation = answer["explanation"]
        total = explanation["baseline"] + sum(x["log_odds"] for x in explanation["contributions"])
        assert 1 / (1 + math.exp(-max(total, -700))) == pytest.approx(
            answer["probability"], abs=1e-12
        )

    scored = server.post(f"/models/{name}/predict", as_csv(pd.DataFrame(ROWS))).text
    assert [float(row["probability"]) for row in csv.DictReader(io.StringIO(scored))] == expected
    body = {"dataframe_records": ROWS, "params": {"output": "probability"}}
    assert ok(server.post(f"/models/{name}/invocations", json=body))["predictions"] == expected
    tensors = [
        {"name": f["name"], "datatype": "FP64" if f["type"] == "number" else "BYTES"}
        | {"shape": [len(ROWS)], "data": [row[f["name"]] for row in ROWS]}
        for f in versions[recipe]["features"]
    ]
    assert (
        ok(server.post(f"/v2/models/{name}/infer", json={"inputs": tensors}))["outputs"][0]["data"]
        == expected
    )
    imported = ok(
        server.post(f"/models/{copy}/import", export(server, versions[recipe]).content), 201
    )
    assert [probability for probability, _ in served(server, imported, ROWS)] == expected


@pytest.mark.parametrize("recipe", ["terms", "pairs", "steps"])
def test_sql_and_onnx_agree(server, versions, engine, recipe):
    rows = ROWS + BAD_ROWS
    assert engine.score(versions[recipe], rows) == served(server, versions[recipe], rows)


@pytest.mark.parametrize("recipe", ["terms", "pairs", "steps"])
def test_onnx_scores_no_rows(server, versions, recipe):
    assert Runtime(server).score(versions[recipe], []) == []


@pytest.mark.parametrize("form", ["sql", "onnx"])
def test_sql_and_onnx_refuse_words(server, versions, form):
    answer = server.get(f"/models/{versions['words']['model']}/export?format={form}")
    assert "'message' is a text" in refused(answer, 422, "not_exportable")


@pytest.mark.parametrize("recipe", RECIPES)
def test_every_effect_is_drawn_and_has_a_page(server, versions, recipe):
    for effect in versions[recipe]["effects"]:
        assert effect["importance"] > 0
        for point in effect["points"]:
            assert len(point["at"]) == len(effect["inputs"])
            assert recipe == "words" or point["low"] <= point["log_odds"] <= point["high"]
        assert effect["points"]
    for page in ("", "/try"):
        assert server.get(f"/ui/models/{versions[recipe]['model']}{page}").status_code == 200
