"""The Monitoring page. What needs no script is tested without a browser."""

import io
import re
from typing import get_args

import pandas as pd
import pytest
from playwright.sync_api import expect

from logitd.monitoring.records.answers import Status
from tests.pages.using import choose, reads
from tests.servers import new_name, ok
from tests.tables import PEOPLE, ROOT, as_csv

IDENTIFIED = pd.read_csv(io.BytesIO(PEOPLE)).reset_index(names="id")


@pytest.fixture
def name(server):
    """A model of two versions, which is being recorded."""
    name, exported = new_name(), ok(server.get("/models/people/export"))
    for _ in range(2):
        ok(server.post(f"/models/{name}/import", json=exported), 201)
    ok(server.put(f"/models/{name}/recording", json={"days": 30, "max_bytes": 2**21}))
    return name


def words(answer):
    assert answer.status_code == 200, answer.text
    return " ".join(re.sub("<[^>]*>", " ", answer.text).split())


def test_the_page_names_its_version_leads_to_the_others_and_takes_a_period(server, name):
    assert server.post(f"/models/{name}/versions/1/predict?id_column=id", as_csv(IDENTIFIED)).ok
    ok(server.post(f"/models/{name}/outcomes", as_csv(IDENTIFIED)))
    served = server.get(f"/ui/models/{name}/monitoring?period=month&since=&hours=168")
    assert "Live performance of version 2 too few outcomes" in words(served)
    link = re.search(r'href="([^"]*)">version&nbsp;1<', served.text)[1].replace("&amp;", "&")
    other = words(server.get(link))
    for phrase in ("of version 1 holding up", "In use 500", "Each month", "168 hours", "A grey"):
        assert phrase in other
    assert "In use" not in words(server.get(link.replace("since=", "since=2100-01-01")))


def test_the_days_change_alone_and_an_outdated_form_changes_nothing(server, name):
    def send(action, days):
        answer = server.post(f"/ui/models/{name}/recording/{action}", {"days": days})
        state = ok(server.get(f"/models/{name}/recording"))
        return "nothing was changed" in words(answer), state["days"], state["max_bytes"]

    assert server.post(f"/models/{name}/predict", PEOPLE).ok
    assert send("start", 90) == (True, 30, 2**21)
    assert send("change", 60) == (False, 60, 2**21)
    assert ok(server.get(f"/models/{name}/recording"))["rows"] == 500
    assert server.delete(f"/models/{name}/recording").ok
    assert send("change", 60) == (True, None, None)


def test_the_days_after_which_no_outcome_is_negative_are_set_and_cleared(server, name):
    for days, stored in (("14", 14), ("", None)):
        form = {"days": 30, "negative_after_days": days}
        answer = server.post(f"/ui/models/{name}/recording/change", form)
        assert ("after 14 days counts as negative" in words(answer)) == bool(days)
        assert f'value="{days}" placeholder="never"' in answer.text
        assert ok(server.get(f"/models/{name}/recording"))["negative_after_days"] == stored


def test_every_period_that_the_page_offers_can_be_shown(server, name):
    path = f"/ui/models/{name}/monitoring"
    fields = re.findall(
        r'(?s)<select name="(since|period|hours)">(.*?)</select>', server.get(path).text
    )
    assert len(fields) == 3
    for field, options in fields:
        for value in re.findall('value="(.+?)"', options.replace('value=""', "")):
            assert f'value="{value}" selected' in server.get(path, params={field: value}).text


def test_outcomes_are_sent_from_the_page_as_of_a_time(page, server, name, tmp_path):
    page.refusals = [422]
    for years in (0, 1):
        older = as_csv(IDENTIFIED.assign(age=IDENTIFIED.age + years))
        assert server.post(f"/models/{name}/predict?id_column=id", older).ok
    men = IDENTIFIED.query("sex == 'male'")[["id", "sex"]].rename(columns={"id": "who"})
    page.goto(f"{server.url}/ui/models/{name}/monitoring")
    choose(page, tmp_path, as_csv(men) + b"<i>,male\n", "outcomes.csv")
    page.get_by_label("Column of the ids").fill("who")
    page.get_by_role("button", name="Send the outcomes").click()
    reads(page, "label:has([name=as_of]) + #fault", "“As of: now”")
    page.get_by_label("As of").fill("now")
    page.get_by_role("button", name="Send the outcomes").click()
    reads(page, ".result", f"{len(men)} outcomes joined a prediction")
    expect(page.locator(".result .caution")).to_contain_text("“<i>”")
    page.get_by_role("link", name="Show the new figures").click()
    expect(page.locator("#performance .badge").first).to_have_text("waiting for outcomes")


def test_every_status_has_its_words():
    template = ROOT / "service/logitd/web/pages/templates/pages/monitoring/performance.html"
    assert set(re.findall(r'"(\w+)": \("', template.read_text())) == set(get_args(Status))


@pytest.mark.parametrize("file", ["catalog.json", "recording.json"])
def test_damaged_records_leave_the_drift_and_the_button_that_erases_them(server, name, file):
    (server.state_dir / "records" / name / file).write_text("{")
    page = words(server.get(f"/ui/models/{name}/monitoring"))
    for phrase in (file, "with “Stop recording”", "Drift of version 2", "Stop and erase"):
        assert phrase in page
    assert "Recording is off" in words(server.post(f"/ui/models/{name}/recording/stop"))


@pytest.mark.parametrize(
    ("file", "path", "kept"),
    [("history.jsonl", "versions", "Promote"), ("3/version.json", "monitoring", "Stop and erase")],
)
def test_a_damaged_file_of_the_registry_is_named_and_leaves_the_rest(
    server, name, file, path, kept
):
    ok(server.post(f"/models/{name}/import", json=ok(server.get("/models/people/export"))), 201)
    (server.registry / name / file).write_text("{")
    page = words(server.get(f"/ui/models/{name}/{path}"))
    assert f"The registry file {name}/{file}" in page
    assert kept in page
    assert server.delete(f"/models/{name}").ok
