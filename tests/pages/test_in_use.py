"""A model in use: scoring a file, drift, recording and live performance."""

import io
import json

import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.pages.using import choose, is_in_view, reads
from tests.servers import eventually, ok
from tests.tables import PEOPLE, PERSON, as_csv


def test_a_scored_file_is_downloaded_with_its_own_columns(page, server, tmp_path):
    name = server.train(PEOPLE, target="sex")["model"]
    frame = pd.DataFrame([PERSON | {"who": "a"}, PERSON | {"who": "é", "age": "old"}])
    page.goto(f"{server.url}/ui/models/{name}/score")
    choose(page, tmp_path, as_csv(frame).decode().encode("cp1252"), "visitors.csv")
    page.get_by_label("main reasons").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="Score and download").click()
    reads(page, ".result", "Scored 1 of 2 rows")
    expect(page.locator(".result")).to_contain_text("set “Text encoding” to")
    scored = pd.read_csv(io.BytesIO(download.value.path().read_bytes()))
    assert download.value.suggested_filename == "visitors-scored.csv"
    assert list(scored.who) == ["a", "é"]
    assert scored.probability[0] == pytest.approx(server.predict(name, PERSON)["probability"])
    assert "height" in scored.reason_1[0]


def test_warnings_are_counted_and_a_result_goes_when_another_file_is_chosen(page, server, tmp_path):
    name = server.train(PEOPLE, target="sex")["model"]
    rows = [PERSON | {"height": 1.8}, PERSON | {"height": 1.7}, PERSON]
    page.goto(f"{server.url}/ui/models/{name}/score")
    choose(page, tmp_path, json.dumps({"rows": rows}).encode(), "metres.json")
    with page.expect_download() as download:
        page.get_by_role("button", name="Score and download").click()
    reads(page, ".result", "2 of the scored rows had a value")
    assert list(pd.read_csv(download.value.path()).height) == [1.8, 1.7, PERSON["height"]]
    choose(page, tmp_path, PEOPLE, "people.csv")
    expect(page.locator("#score .result")).to_be_empty()

    page.route("**/score", lambda route: None)
    page.get_by_role("button", name="Score and download").click()
    choose(page, tmp_path, PEOPLE, "others.csv")
    expect(page.get_by_role("button", name="Score and download")).to_be_enabled()
    expect(page.locator("#score .result")).to_be_empty()


def test_a_file_that_cannot_be_scored_is_refused_in_view(page, server, tmp_path):
    page.refusals = [422]
    page.goto(f"{server.url}/ui/models/people/score")
    choose(page, tmp_path, b"age,weight\n30,70\n", "short.csv")
    page.get_by_role("button", name="Score and download").click()
    reads(page, "#fault", "'height' is missing")
    assert is_in_view(page, "#fault")


def test_drift_is_announced_at_the_top_of_the_report(page, server):
    name = server.train(PEOPLE, target="sex")["model"]
    assert "Recent rows differ" not in server.get(f"/ui/models/{name}").text
    ok(server.post(f"/models/{name}/predict", json={"rows": [PERSON] * 200}))
    eventually(lambda: "Recent rows differ" in server.get(f"/ui/models/{name}").text)
    page.goto(f"{server.url}/ui/models/{name}")
    page.get_by_role("link", name="See the drift").click()
    expect(page.locator("#drift .bad")).to_have_count(4)


def test_recording_is_turned_on_shows_performance_and_is_turned_off(page, server):
    name = server.train(PEOPLE, target="sex")["model"]
    page.goto(f"{server.url}/ui/models/{name}/monitoring")
    page.get_by_label("Days to keep").fill("7")
    page.get_by_role("button", name="Start recording").click()
    expect(page.locator("#performance")).to_contain_text("too few outcomes")
    assert ok(server.get(f"/models/{name}/recording"))["days"] == 7

    people = pd.read_csv(io.BytesIO(PEOPLE)).reset_index(names="id")
    assert server.post(f"/models/{name}/predict?id_column=id", as_csv(people)).ok
    shuffled = people[["id"]].assign(outcome=people.sex[::-1].to_numpy())
    ok(server.post(f"/models/{name}/outcomes", as_csv(shuffled)))
    page.reload()
    periods = ok(server.get(f"/models/{name}/performance"))["periods"]
    drawn = page.evaluate("Chart.getChart('over-time').data.datasets[0].data")
    expect(page.locator("#performance header")).to_contain_text("degraded")
    assert drawn == pytest.approx([period["log_loss"] for period in periods])

    page.get_by_text("Stop recording").click()
    page.get_by_role("button", name="Stop and erase").click()
    assert ok(server.get(f"/models/{name}/recording"))["rows"] == 500
    page.get_by_label("Erase every record").check()
    page.get_by_role("button", name="Stop and erase").click()
    expect(page.locator("#recording")).to_contain_text("Recording is off")
    assert not ok(server.get(f"/models/{name}/recording"))["recording"]
