"""A canary on a real server: who gets it, what it costs callers, and how it ends."""

import io
import json
from unittest.mock import patch

import pandas as pd
import pytest

from logitd.options import PredictOptions
from logitd.registry.refs import Canary
from logitd.scoring.scorer import Scorer
from logitd.serving import native
from logitd.serving.predictor import Split, SplitPredictor, goes_to
from tests.in_process import train
from tests.servers import Server, eventually, ok, refused
from tests.tables import CUSTOMER, PEOPLE, PERSON, as_csv, as_rows, customers


class Model:
    """Version 1 is `live`, and version 2 is trained on `second`."""

    def __init__(self, server, first=PEOPLE, second=PEOPLE, target="sex", **options):
        self.server, self.name = server, server.train(first, target=target, form="linear")["model"]
        self.path = f"/models/{self.name}"
        ok(server.put(f"{self.path}/aliases/live?version=1"))
        server.train(second, self.name, target=target, form="linear", **options)

    def put(self, **options):
        return self.server.put(f"{self.path}/canary", json=options)

    def get(self):
        return self.server.get(f"{self.path}/canary")

    def answering(self, row=PERSON, **options):
        response = self.server.try_predict(self.name, row, **options)
        assert response.headers["X-Model-Version"] == str(ok(response)["version"])
        return response.json()["version"]

    def history(self):
        events = ok(self.server.get(f"{self.path}/history"))["history"][3:]
        return [(event["action"], event["version"], event["reason"]) for event in events]

    def counts(self):
        sides = map(ok(self.get()).get, ("served", "canary"))
        return [(side["rows"], side["refusals"]) for side in sides]


@pytest.fixture
def model(server):
    return Model(server, penalty="l2", strength=0.1)


@pytest.mark.parametrize("ids", [map(str, range(20_000)), [None] * 20_000])
def test_the_canary_gets_its_share(ids):
    canary = Canary(version=2, share=0.1, since="", against=1)
    assert sum(goes_to(canary, id) for id in ids) == pytest.approx(2000, abs=250)


def test_a_subject_sees_one_version_and_a_larger_share_moves_nobody_back(server, model):
    ok(model.put(version=2, share=0.3))
    first = [model.answering(id=id) for id in range(30)]
    bodies = [{"features": PERSON, "id": id} for id in range(30)]
    assert [ok(server.post(f"{model.path}/predict", json=x))["version"] for x in bodies] == first
    ok(model.put(share=0.7))
    then = [model.answering(PERSON | {"who": id}, id_column="who") for id in range(30)]
    assert set(zip(first, then, strict=True)) == {(1, 1), (1, 2), (2, 2)}

    rows = [(2 * first.count(number) + then.count(number), 0) for number in (1, 2)]
    eventually(lambda: model.counts() == rows)
    label = ok(server.post(f"{model.path}/versions/2/predict", json={"features": PERSON}))["label"]
    assert ok(model.get())["canary"]["label_rate"] == label
    gauge = f'logitd_canary_rows{{model="{model.name}",role="canary",version="2"}} {rows[1][0]}'
    eventually(lambda: gauge in server.get("/metrics").text, 60)


def test_only_single_rows_that_name_no_version_are_split(server, model):
    ok(model.put(version=2, share=1))
    one = {"features": PERSON}
    assert ok(server.post(f"{model.path}/predict", json=one)) == ok(
        server.post(f"{model.path}/versions/2/predict", json=one)
    )
    for path, body in [
        ("versions/live/predict", {"json": one}),
        ("predict", {"json": {"rows": [PERSON]}}),
        ("predict", {"data": PEOPLE}),
    ]:
        assert server.post(f"{model.path}/{path}", **body).headers["X-Model-Version"] == "1"


def test_other_protocols_get_the_canary_in_the_served_versions_order_of_inputs(server):
    turned = pd.read_csv(io.BytesIO(PEOPLE)).iloc[:, ::-1]
    model = Model(server, second=as_csv(turned))
    ok(model.put(version=2, share=1))
    expected = server.predict(model.name, PERSON)["probability"]
    names = [tensor["name"] for tensor in ok(server.get(f"/v2{model.path}"))["inputs"]]
    row = [PERSON[name] for name in names]

    tensors = {"inputs": [{"name": "x", "shape": [1, 3], "datatype": "FP64", "data": row}]}
    answer = ok(server.post(f"/v2{model.path}/infer", json=tensors))
    assert (answer["model_version"], answer["outputs"][0]["data"]) == ("2", [expected])
    response = server.post(f"{model.path}/invocations?output=probability", json={"inputs": [row]})
    assert (response.headers["X-Model-Version"], ok(response)["predictions"]) == ("2", [expected])

    ok(model.put(share=0.5))
    for id in "abcdefgh":
        answer = ok(server.post(f"/v2{model.path}/infer", json=tensors | {"id": id}))
        assert answer["model_version"] == str(model.answering(id=id))


def test_a_row_that_the_canary_refuses_is_answered_by_the_served_version(server):
    frame = customers()
    model = Model(server, as_csv(frame), as_csv(frame.assign(calls=frame.months % 7)), "left")
    assert "'calls'" in refused(model.put(version=2, share=1), 409, "breaking_change")
    ok(model.put(version=2, share=1, force=["new_input"]))
    assert [model.answering(row) for row in (CUSTOMER, CUSTOMER | {"calls": 3})] == [1, 2]
    refused(server.try_predict(model.name, CUSTOMER | {"months": "x"}), 422, "invalid_feature")
    eventually(lambda: model.counts() == [(1, 1), (1, 1)])


def test_the_canary_takes_its_own_inputs_from_a_request_in_any_protocol(server):
    frame, row = customers(), CUSTOMER | {"calls": 3}
    model = Model(server, as_csv(frame), as_csv(frame.assign(calls=frame.months % 7)), "left")
    ok(model.put(version=2, share=1, force=["new_input"]))
    expected = ok(server.post(f"{model.path}/versions/2/predict", json={"features": row}))
    for body in ({"inputs": row}, {"instances": [row]}, {"instances": [row | {"x": "x" * 2000}]}):
        answer = ok(server.post(f"{model.path}/invocations?output=probability", json=body))
        assert answer["predictions"] == [expected["probability"]]
    tensors = [
        {"name": name, "shape": [1], "datatype": "BYTES" if type(x) is str else "FP64", "data": [x]}
        for name, x in row.items()
    ]
    answer = ok(server.post(f"/v2{model.path}/infer", json={"inputs": tensors}))
    assert answer["outputs"][0]["data"] == [expected["probability"]]


def test_a_canarys_score_hides_no_kept_column(server):
    model = Model(server, points=600)
    ok(model.put(version=2, share=1))
    answer = server.predict(model.name, PERSON | {"score": "mine"}, keep="score")
    assert (answer["version"], answer["input_score"], type(answer["score"])) == (2, "mine", int)


def test_a_row_for_the_canary_is_parsed_once():
    version, seen = train(PEOPLE, target="sex"), []
    tried = Scorer(version.model_copy(update={"version": 2}))
    canary = Canary(version=2, share=1, since="", against=1)
    split = Split(canary, lambda: tried, lambda number, label: seen.append(number))
    body = json.dumps({"features": PERSON}).encode()
    with patch.object(native, "_decode_one_row", wraps=native._decode_one_row) as decode:
        answer = native.answer_body(
            SplitPredictor(Scorer(version), None, split), body, PredictOptions()
        )
    assert (answer.version.version, seen, decode.call_count) == (2, [2], 1)


def test_each_start_change_and_end_is_in_the_history(server, model):
    server.train(PEOPLE, model.name, target="sex")
    ok(model.put(version=2, reason="Try it."))
    assert ok(model.put(version=2))["share"] == 0.1  # which changes nothing
    ok(model.put(share=0.5, reason="More."))
    refused(server.delete(f"{model.path}/versions/2"), 409, "version_in_use")
    ok(model.put(version="latest"))
    assert server.delete(f"{model.path}/canary?reason=Enough.").status_code == 204
    refused(server.delete(f"{model.path}/canary"), 404, "no_canary")
    for tried, promoted in ((2, 2), (1, 3)):
        ok(model.put(version=tried))
        ok(server.put(f"{model.path}/aliases/live?version={promoted}"))
        refused(model.get(), 404, "no_canary")
    assert model.history()[1:] == [
        ("canary_start", 2, "Try it."),
        ("canary_change", 2, "More."),
        ("canary_end", 2, "Version 3 took its place."),
        ("canary_start", 3, None),
        ("canary_end", 3, "Enough."),
        ("canary_start", 2, None),
        ("canary_end", 2, "It is now the served version."),
        ("promote", 2, None),
        ("canary_start", 1, None),
        ("canary_end", 1, "Version 2 is no longer served."),
        ("promote", 3, None),
    ]
    assert ok(server.post(f"{model.path}/aliases/live/rollback"))["version"] == 2


def test_a_bad_canary_is_refused(model):
    refused(model.put(share=0.1), 422, "missing_option")
    refused(model.put(version=2, share=10), 422, "invalid_option")
    refused(model.put(version=1), 409, "already_served")
    refused(model.put(version=9), 404, "unknown_version")
    assert model.history() == []


def test_a_canary_outlasts_a_kill_and_costs_nothing_when_it_is_damaged(tmp_path):
    with Server(tmp_path, workers=1) as server:
        model = Model(server)
        ok(model.put(version=2, share=0.5))
        before = [model.answering(id=id) for id in range(10)]
        counts = model.counts()
        server.kill()
        file = server.registry / model.name / "2/version.json"
        whole = file.read_bytes()
        file.write_bytes(whole[:100])
        server.start()
        assert model.counts() == counts
        assert {model.answering(id=id) for id in range(10)} == {1}
        assert model.counts()[1] == (before.count(2), before.count(2))
        file.write_bytes(whole)
        assert [model.answering(id=id) for id in range(10)] == before


def test_outcomes_end_a_canary_that_is_clearly_worse(server):
    frame, later = customers(2000), customers(1000, seed=1).assign(id=range(1000))
    later.loc[990:, "months"] = 0  # which has no logarithm
    backwards = frame.assign(months=73 - frame.months)  # which the guard cannot see
    model = Model(server, as_csv(frame), as_csv(backwards), "left", log="months")
    ok(server.put(f"{model.path}/recording"))
    ok(model.put(version=2, share=0.5))
    assert ok(model.get())["comparison"] is None
    tried = sum(model.answering(row, id=row["id"]) == 2 for row in as_rows(later[:20]))
    ok(server.post(f"{model.path}/outcomes", as_csv(later[:20])))
    state = ok(model.get())
    assert (state["canary"]["performance"]["rows"], state["comparison"]["rows"]) == (tried, 20)

    assert server.post(f"{model.path}/predict?id_column=id", as_csv(later[20:])).ok
    ok(server.post(f"{model.path}/outcomes", as_csv(later[20:])))
    action, version, reason = eventually(lambda: model.history()[1:], 120)[0]
    assert (action, version) == ("canary_fail", 2)
    assert "on the same 990 outcomes" in reason
    assert {model.answering(CUSTOMER, id=id) for id in range(10)} == {1}
    assert "failed as a canary" in refused(model.put(version=2), 409, "breaking_change")
