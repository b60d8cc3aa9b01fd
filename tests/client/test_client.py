import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from logitd.client import Client, LogitdError
from tests.servers import Server, new_name
from tests.tables import CUSTOMER, PEOPLE, PERSON, customers, estimates


def test_the_client_needs_only_requests():
    code = "import sys; from logitd import Client; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "requests" in loaded
    assert not loaded & {"pydantic", "numpy", "click", "logitd.options"}


def test_a_misspelled_option_is_refused_by_name(client):
    with pytest.raises(LogitdError, match="Did you mean 'penalty'"):
        client.train(new_name(), PEOPLE, target="sex", penalti="l2")


def test_options_arrive_whatever_their_names_hold(client):
    frame = customers().rename(columns={"months": 'a,"b"', "plan": "c:d&e=f", "paper": "ü+%"})
    version = client.train(
        new_name(),
        frame.assign(left=frame.left == "yes"),
        target="left",
        positive=False,
        features=frame.columns.drop(["left", "spend"]),
        reference={"c:d&e=f": "plus"},
        description=None,
    )
    assert [feature["name"] for feature in version["features"]] == ['a,"b"', "c:d&e=f", "ü+%"]
    assert version["features"][1]["reference"] == "plus"
    assert str(version["positive"]).lower() == "false"


def test_a_row_scores_the_same_alone_and_among_others(client, server):
    alone = client.predict("customers", CUSTOMER, ref=1, threshold=0.1)
    assert alone == server.predict("customers", CUSTOMER, threshold=0.1)
    batch = client.predict("customers", [CUSTOMER, CUSTOMER | {"plan": "gold"}])
    assert batch["predictions"][0]["probability"] == pytest.approx(alone["probability"])
    assert batch["failed"] == 1


def test_a_series_is_one_row_whatever_its_labels(client):
    series = pd.Series(PERSON | {"columns": 1, "read": 2})
    assert client.predict("people", series) == client.predict("people", PERSON)


def test_threads_share_a_client(client):
    def echo(number):
        return client.predict("people", PERSON | {"id": number}, keep="id")["id"]

    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(echo, range(80))) == list(range(80))


def test_a_model_is_released_rolled_back_and_deleted(client):
    name = new_name()
    client.train(name, PEOPLE, target="sex", exclude="age")
    client.promote(name, "latest", expected=None)
    assert client.train(name, PEOPLE, target="sex")["changes"]["inputs"]["added"] == ["age"]
    assert client.show(name)["version"] == client.evaluate(name, PEOPLE)["version"] == 1
    with pytest.raises(LogitdError, match="breaking_change"):
        client.promote(name, 2)
    with pytest.raises(LogitdError, match="alias_moved"):
        client.promote(name, 2, expected=None, force=True)
    assert client.promote(name, 2, expected=1, force=True)["previous"] == 1
    assert client.rollback(name, expected=2)["version"] == 1
    client.unset(name, force=True)
    client.delete_version(name, 2)
    assert [version["version"] for version in client.model(name)["versions"]] == [1]
    actions = [event["action"] for event in client.history(name)]
    assert actions == ["train", "promote", "train", "promote", "rollback", "unset", "delete"]
    client.delete_model(name)
    assert name not in [model["name"] for model in client.models()]


def test_schema_and_drift_are_of_the_models_inputs(client):
    assert set(client.schema("people")["required"]) == set(PERSON)
    report = client.drift("people", 1, hours=2)
    assert (report["hours"], {row["name"] for row in report["features"]}) == (2, set(PERSON))


def test_progress_runs_from_the_upload_to_the_stored_version(client):
    stages, name = [], new_name()
    version = client.train(name, PEOPLE, target="sex", progress=lambda *step: stages.append(step))
    assert (stages[0], stages[-1]) == (("uploading", 1), ("done", 1))
    assert version == client.show(name)
    assert name in [job["model"] for job in client.jobs()]


def test_a_failed_job_raises_what_a_direct_training_does(client):
    errors = []
    for progress in (None, lambda *_: None):
        with pytest.raises(LogitdError, match="Is 'sex' meant") as caught:
            client.train(new_name(), PEOPLE, target="sx", progress=progress)
        errors.append(vars(caught.value))
    assert errors[0] == errors[1]


def test_an_export_is_imported_from_bytes_a_dict_or_a_path(client, tmp_path):
    export, expected = client.export("customers"), client.predict("customers", CUSTOMER)
    (path := tmp_path / "model.json").write_bytes(export)
    for form in (export, json.loads(export), path):
        name = client.import_model(new_name(), form)["model"]
        assert client.predict(name, CUSTOMER) == expected | {"model": name}


def test_tokens_and_sources_reach_a_server_that_has_them(client, tmp_path):
    (tmp_path / "people, all.csv").write_bytes(PEOPLE)
    with Server(tmp_path, 1, token="all", predict_token="few", data_root=tmp_path) as guarded:
        with Client(guarded.url, "all") as admin:
            version = admin.train("people", source=["people, all.csv"], target="sex")
        assert estimates(version) == pytest.approx(estimates(client.show("people", 1)))
        with Client(guarded.url, "few") as caller:
            assert caller.predict("people", PERSON)["outcome"] == "male"
            with pytest.raises(LogitdError, match="predict_only"):
                caller.train("people", PEOPLE * 2000, target="sex")


def test_an_estimator_is_served_with_its_own_probabilities(client):
    frame = customers(gaps=False)
    inputs = frame[["months", "spend"]]
    estimator = make_pipeline(StandardScaler(), LogisticRegression()).fit(inputs, frame.left)
    with pytest.raises(TypeError, match="target="):
        client.import_model(new_name(), estimator)
    version = client.import_model(new_name(), estimator, target="left", check_rows=inputs[:5])
    scores = client.predict(version["model"], inputs)
    assert list(scores.probability) == pytest.approx(
        estimator.predict_proba(inputs)[:, 1], abs=1e-9
    )
