import json

import pandas as pd
import pytest

from logitd import LogitdError
from tests.servers import new_name
from tests.tables import PEOPLE, PERSON


@pytest.fixture
def model(client):
    name = client.train(new_name(), PEOPLE, target="sex")["model"]
    assert client.record(name, days=7)["days"] == 7
    return name


@pytest.mark.parametrize("id", [7, "a/b?c#d", "..", "/x//", "ü 100%"])
def test_any_id_is_found_and_erased(client, model, id):
    answer = client.predict(model, PERSON, id=id)
    assert client.post_outcomes(model, {"id": id, "outcome": "male"})["matched"] == 1
    (found,) = client.prediction(model, id)["predictions"]
    assert (found["probability"], found["outcome"]) == (answer["probability"], "male")
    client.erase_prediction(model, id)
    with pytest.raises(LogitdError, match="unknown_prediction"):
        client.prediction(model, id)


def test_a_frames_scores_have_the_ids_that_outcomes_need(client, model, tmp_path):
    scores = client.predict(model, pd.DataFrame([PERSON] * 3), interval=True)
    assert all(scores.probability_low < scores.probability)
    assert client.post_outcomes(model, scores[["id"]].assign(outcome="female"))["matched"] == 3
    assert client.performance(model)["rows"] == 3
    assert client.export_predictions(model, path := tmp_path / "records.csv") == 3
    assert set(pd.read_csv(path).id) == set(scores.id)


def test_the_commands_show_export_and_erase_records(logitd, model, tmp_path):
    row = [f"{name}={value}" for name, value in PERSON.items()]
    assert "Its id is p1." in logitd("predict", model, *row, "--id", "p1").stdout
    assert "pending" in logitd("predictions", model, "p1").stdout
    posted = logitd("outcomes", model, "-", input="id,outcome\np1,male\np2,male\n").stdout
    assert "No prediction has the id p2." in posted
    assert "too few" in logitd("performance", model, "--check").stdout
    assert "7 days" in logitd("recording", model).stdout
    logitd("predictions", model, "-o", path := tmp_path / "records.parquet")
    assert list(pd.read_parquet(path).id) == ["p1"]

    logitd("erase", model, code=2)
    logitd("erase", model, "", "--yes", code=1)
    logitd("erase", model, "p1", "--yes")
    assert json.loads(logitd("recording", model, "--json").stdout)["recording"] is True
    logitd("erase", model, "--yes")
    assert "is not recorded" in logitd("recording", model).stdout
