"""The Monitoring page. What needs no script is tested without a browser."""

import io
import re

import pandas as pd
import pytest

from tests.servers import new_name, ok
from tests.tables import PEOPLE, as_csv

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
