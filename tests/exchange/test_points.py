"""A scale of points gives one score, and the same reasons, by every way of scoring."""

import io
import math

import numpy as np
import pandas as pd
import polars as pl
import pytest

import logitd
from tests.exchange.engines import TYPES, Runtime, export, served
from tests.in_process import retrain, train
from tests.servers import ok, refused
from tests.tables import as_csv, as_rows, bent, messages

SCALE = {"points": 500, "odds": 10, "pdo": 40}
FORMS = ["linear", "pairs", "steps"]
REASONS = [f"reason_{rank}" for rank in "1234"]


def table(rows, seed):
    random, frame = np.random.default_rng(seed), bent(rows, seed).round(1)
    for name in ("a", "kind"):
        frame.loc[random.random(rows) < 0.1 + 0.1 * frame.y, name] = None
    return frame.rename(columns={"d": "score"})


FRAME = table(60, seed=1).drop(columns="y")
FRAME.loc[0, "c"], FRAME.loc[1, "b"], FRAME.loc[59, "kind"] = 1e50, -1e50, "unseen"
ROWS, GOOD = as_rows(FRAME), slice(59)


@pytest.fixture(scope="module")
def versions(server):
    content = as_csv(table(1500, seed=0))
    return {form: server.train(content, target="y", form=form, **SCALE) for form in FORMS}


def predictions(server, version):
    path = f"/models/{version['model']}/predict?explain=true"
    return ok(server.post(path, json={"rows": ROWS}))["predictions"]


@pytest.mark.parametrize("form", ["linear", "pairs"])
def test_a_score_is_the_rounded_formula_and_its_points_add_up(server, versions, form):
    for answer in predictions(server, versions[form])[2:59]:
        against = (1 - answer["probability"]) / answer["probability"]
        exact, explanation = 500 + 40 * math.log2(against / 10), answer["explanation"]
        assert type(answer["score"]) is int
        assert answer["score"] == round(exact)
        points = [part["points"] for part in explanation["contributions"]]
        assert explanation["baseline_points"] + sum(points) == pytest.approx(exact)


def test_the_threshold_and_the_bands_are_given_as_scores_too(server, versions):
    name, labelled = versions["linear"]["model"], table(300, seed=2)
    assert versions["linear"]["threshold_score"] == round(500 + 40 * math.log2(1 / 10))
    assert "a score of about 367 or less" in server.get(f"/ui/models/{name}").text
    scores = pd.read_csv(io.StringIO(server.post(f"/models/{name}/predict", as_csv(labelled)).text))
    bands = ok(server.post(f"/models/{name}/evaluate", as_csv(labelled)))["bands"]
    tenths = np.sort(scores.score).reshape(10, -1)
    assert [band["scores"] for band in bands] == tenths[:, [0, -1]].tolist()


@pytest.mark.parametrize("form", FORMS)
def test_every_route_gives_the_same_score(server, versions, form):
    name, rows = versions[form]["model"], ROWS[GOOD]
    expected = [answer["score"] for answer in predictions(server, versions[form])[GOOD]]
    assert [server.predict(name, row)["score"] for row in rows] == expected
    scored = server.post(f"/models/{name}/predict?keep=score", as_csv(FRAME)).text
    scored = pd.read_csv(io.StringIO(scored))
    assert scored.score[GOOD].tolist() == expected
    assert np.isnan(scored.score[59])
    assert scored.input_score.tolist() == FRAME.score.tolist()
    for count in (1, len(rows)):
        body = {"dataframe_records": rows[:count], "params": {"output": "score"}}
        answer = ok(server.post(f"/models/{name}/invocations", json=body))
        assert answer["predictions"] == expected[:count]
        tensors = [
            {"name": key, "datatype": "BYTES" if key == "kind" else "FP64", "shape": [count]}
            | {"data": [row[key] for row in rows[:count]]}
            for key in FRAME
        ]
        answer = ok(server.post(f"/v2/models/{name}/infer", json={"inputs": tensors}))
        assert {x["name"]: x["data"] for x in answer["outputs"]}["score"] == expected[:count]
    model = logitd.load(export(server, versions[form]).content)
    assert [model.predict(row)["score"] for row in rows] == expected

    columns = [FRAME[feature["name"]] for feature in versions[form]["features"]]
    cells = [x.fillna("").to_numpy(object) if x.name == "kind" else x.to_numpy() for x in columns]
    session = Runtime(server).load(versions[form])
    feed = {given.name: x for given, x in zip(session.get_inputs(), cells, strict=True)}
    np.testing.assert_array_equal(session.run(["score"], feed)[0], [*expected, np.nan])


@pytest.mark.parametrize("form", FORMS)
def test_sql_gives_the_score_and_each_inputs_points(server, versions, database, form):
    version = versions[form]
    database.load(
        version["model"], {f["name"]: TYPES[f["type"]] for f in version["features"]}, ROWS
    )
    answers = predictions(server, version)
    plain = database.execute(export(server, version, format="sql").text).fetchall()
    assert [row[2] for row in plain] == [answer.get("score") for answer in answers]

    found = database.execute(export(server, version, format="sql", explain="true").text)
    names = [column[0] for column in found.description]
    *rows, unscored = (dict(zip(names, row, strict=True)) for row in found.fetchall())
    assert set(unscored.values()) == {None}
    for row, answer in zip(rows, answers, strict=False):
        explanation = answer["explanation"]
        expected = {f"points_{x['feature']}": x["points"] for x in explanation["contributions"]}
        expected |= {name: answer[name] for name in ("probability", "label", "score")}
        assert row == pytest.approx(expected | {"baseline": explanation["baseline_points"]})


def test_without_points_there_is_no_score_and_sql_explains_in_log_odds(server, database):
    version = server.train(as_csv(table(300, seed=0)), target="y", form="linear")
    name, answer = version["model"], predictions(server, version)[2]
    assert "score" not in answer
    assert server.predict(name, ROWS[2], keep="score")["score"] == ROWS[2]["score"]
    body = {"dataframe_records": ROWS[:1], "params": {"output": "score"}}
    assert "points" in ok(server.post(f"/models/{name}/invocations", json=body), 400)["message"]

    database.load(name, {f["name"]: TYPES[f["type"]] for f in version["features"]}, ROWS[2:3])
    found = database.execute(export(server, version, format="sql", explain="true").text)
    row = dict(zip([column[0] for column in found.description], found.fetchone(), strict=True))
    expected = {
        f"log_odds_{x['feature']}": x["log_odds"] for x in answer["explanation"]["contributions"]
    }
    expected |= {"probability": answer["probability"], "label": answer["label"]}
    assert row == pytest.approx(expected | {"baseline": answer["explanation"]["baseline"]})


@pytest.mark.parametrize("form", [*FORMS, "no points"])
def test_a_frame_has_the_reasons_of_a_csv(server, versions, form):
    version = versions.get(form) or server.train(as_csv(table(300, seed=0)), target="y")
    frame, client = pl.from_pandas(FRAME[2:]), logitd.Client(server.url)
    text = server.post(f"/models/{version['model']}/predict?explain=true", as_csv(FRAME[2:])).text
    expected = pl.read_csv(io.StringIO(text))
    assert ("the score by" in expected["reason_1"][0]) == (form in FORMS)
    remote = client.predict(version["model"], frame, explain=True)
    local = logitd.load(export(server, version).content).predict(frame, explain=True)
    assert remote.columns == local.columns == [*expected.columns, "explanation"]
    compared = [*REASONS, *["score"] * (form in FORMS)]
    assert remote[compared].rows() == local[compared].rows() == expected[compared].rows()


def test_later_versions_keep_the_scale_of_the_same_outcome():
    frame = bent(200)
    first = train(frame, target="y", form="linear", **SCALE)
    for options, scale in [
        ({"target": "y"}, (500, 10, 40)),
        ({"like": "latest", "pdo": 20}, (500, 10, 20)),
        ({"like": "latest", "positive": 0}, (None, 50, 20)),
    ]:
        version = retrain(first, frame, form="linear", **options)
        assert (version.points, version.odds, version.pdo) == scale
    with pytest.raises(logitd.LogitdError, match="odds and pdo need points"):
        logitd.fit(frame, target="y", pdo=40)


def test_another_scale_is_held_back_and_a_first_one_is_not(server):
    name = server.train(as_csv(table(300, seed=0)), target="y", form="steps")["model"]
    first, second = (
        ok(server.post(f"/models/{name}/revise", json=scale), 201) for scale in (SCALE, {"pdo": 20})
    )
    assert (first["serving"], second["serving"]) == (True, False)
    assert [note["code"] for note in second["changes"]["breaking"]] == ["points_changed"]


def test_no_answer_shows_the_word_that_stands_for_numbers_or_addresses():
    frame = messages(400)
    frame.loc[frame.y == 1, "message"] += " call 0800 123456 or a@b.example"
    model = logitd.fit(frame, target="y", text="message")
    answer = model.predict({"message": "ring 987654321, c@d.example", "links": 0}, explain=True)
    assert "(long number)" in answer["explanation"]["sentence"]
    shown = str([answer, model.document["effects"], model.document["coefficients"]])
    assert "(mail address)" in shown
    assert "_number_" not in shown
    assert "_address_" not in shown


def test_a_cut_in_single_precision_is_still_the_cut(server, versions, engine):
    version = versions["steps"]
    cuts = next(effect["cuts"] for effect in version["effects"] if effect["name"] == "b")
    singles = np.array(cuts, np.float32).tolist()
    assert min(np.subtract(singles, cuts)) < 0
    exact, rounded = ([ROWS[2] | {"b": x} for x in xs] for xs in (cuts, singles))
    expected = served(server, version, exact)
    assert [row[:2] for row in engine.score(version, rounded)] == expected
    answers = (server.predict(version["model"], row) for row in rounded)
    assert [(answer["probability"], answer["label"]) for answer in answers] == expected


def test_the_scorecard_is_exported_as_csv(server, versions):
    answer = export(server, versions["steps"], format="scorecard")
    assert answer.headers["content-type"].startswith("text/csv")
    model = logitd.load(export(server, versions["steps"]).content)
    assert model.export(format="scorecard") == answer.content
    assert ".csv" in answer.headers["content-disposition"]
    assert set(pd.read_csv(io.StringIO(answer.text)).input) == {"(base)", *FRAME}
    answer = server.get(f"/models/{versions['linear']['model']}/export?format=scorecard")
    assert "form=steps" in refused(answer, 422, "not_exportable")
