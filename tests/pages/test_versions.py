"""The versions of a model, and the confirmations that move an alias."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.special import logit

from tests.pages.using import DESCRIBED, PHONE, choose, is_in_view, reads, words_of
from tests.servers import Server, eventually, new_name, ok
from tests.tables import CUSTOMER, PEOPLE, as_csv, customers


def imported(server, count, name=None):
    name = name or new_name()
    for _ in range(count):
        ok(server.post(f"/models/{name}/import", json=DESCRIBED), 201)
    return name


def serving(server, name):
    return ok(server.get(f"/models/{name}"))["serving"]


def test_a_held_back_version_is_explained_promoted_and_rolled_back(page, server):
    name = server.train(PEOPLE, target="sex", exclude="age")["model"]
    server.train(PEOPLE, name, target="sex", threshold=0.3)
    page.goto(f"{server.url}/ui/models/{name}/versions/2")
    expect(page.locator("#held-back")).to_contain_text("needs a new input, 'age'")
    assert "force=" not in page.inner_text("main")

    page.get_by_role("link", name="Version 1 is serving").click()
    expect(page.get_by_role("link", name="Roll back")).to_have_count(0)
    expect(page.get_by_role("region", name="Inputs")).to_contain_text("age added")
    page.get_by_role("link", name="Serve it anyway").click()
    expect(page.locator(".caution li")).to_contain_text(["threshold is 0.3", "new input"])
    page.get_by_role("button", name="Promote").click()
    assert serving(server, name) == 1
    page.get_by_label("Go ahead all the same").check()
    page.get_by_label("Why").fill("Agreed with billing")
    page.get_by_role("button", name="Promote").click()
    expect(page.get_by_role("region", name="History")).to_contain_text("Agreed with billing")

    page.get_by_role("link", name="Roll back to version 1").click()
    expect(page.locator(".caution")).to_contain_text("threshold is 0.5")
    assert serving(server, name) == 2
    page.get_by_role("button", name="Roll back").click()
    expect(page.locator("#serving")).to_contain_text("Version 1 is serving")
    expect(page.get_by_role("link", name="Roll back")).to_have_count(0)


def test_every_held_back_version_is_marked_with_its_reason(server):
    name = imported(server, 2)
    for threshold in (0.3, 0.4):
        ok(server.post(f"/models/{name}/import", json=DESCRIBED | {"threshold": threshold}), 201)
    text = server.get(f"/ui/models/{name}/versions").text
    assert re.findall(r">held back</span>\s*<small>Its threshold is (...)", text) == ["0.4", "0.3"]


def test_a_confirmation_shows_the_versions_notes(page, server):
    frame = customers(gaps=False)
    name = server.train(as_csv(frame.assign(closed=frame.left)), target="left")["model"]
    page.goto(f"{server.url}/ui/models/{name}/versions/1/promote")
    expect(page.locator(".messages")).to_contain_text("'closed'")


@pytest.mark.parametrize("path", ["versions/latest/promote", "aliases/live/rollback"])
def test_a_stale_confirmation_changes_nothing_and_leads_back(page, server, path):
    page.refusals = [409]
    name = imported(server, 3)
    page.goto(f"{server.url}/ui/models/{name}/{path}")
    imported(server, 1, name)
    page.click("button.primary")
    expect(page.locator("h1")).to_have_text("Nothing was changed")
    page.get_by_role("link", name=f"Back to {name}").click()
    expect(page.locator("#serving")).to_contain_text("Version 4 is serving")
    assert ok(server.get(f"/models/{name}"))["aliases"] == {}


@pytest.mark.parametrize("path", ["versions/2/promote", "aliases/live/rollback"])
def test_a_confirmation_that_is_sent_twice_acts_once_and_says_so(page, server, path):
    name = imported(server, 3)
    page.goto(f"{server.url}/ui/models/{name}/{path}")
    action, fields = page.locator("form").evaluate(
        "form => [form.getAttribute('action'), [...new FormData(form)]]"
    )
    told = ["had been made already" in server.post(action, fields).text for _ in range(2)]
    assert told == [False, True]
    assert serving(server, name) == 2


def test_a_canary_is_started_watched_changed_and_ended(page, server):
    name = imported(server, 1)
    ok(server.post(f"/models/{name}/import", json=DESCRIBED | {"threshold": 0.3}), 201)
    page.goto(f"{server.url}/ui/models/{name}/versions")
    page.get_by_role("link", name="Try version 2 as a canary").click()
    page.get_by_label("Its share").fill("100")
    page.get_by_label("Go ahead all the same").check()
    page.get_by_role("button", name="Start the canary").click()
    expect(page.locator(".caution")).to_contain_text("Recording is off")
    assert [server.predict(name, {"months": 1, "plan": "a"})["version"] for _ in "abc"] == [2] * 3
    eventually(lambda: "Answered\t0\t3" in (page.reload() and page.inner_text("#canary")))

    page.get_by_label("Its share").fill("7")
    page.get_by_role("button", name="Change the share").click()
    expect(page.get_by_role("row", name="Share")).to_contain_text("93%")
    assert ok(server.get(f"/models/{name}/canary"))["share"] == 0.07
    page.get_by_label("Why").fill("Too few alarms")
    page.get_by_role("button", name="End the canary").click()
    expect(page.locator("#history tr")).to_contain_text(
        ["Too few alarms", "version 2 a share of 7%", "version 2, on 100% forced"]
    )


def test_an_outdated_form_neither_starts_a_canary_nor_touches_a_later_one(server):
    name = imported(server, 3)

    def send(action, **fields):
        return server.post(f"/ui/models/{name}/canary/{action}", fields | {"percent": 20})

    confirmed = {"expected": "", "expected_position": 3}
    assert "Version 1 is a canary" in send("start", version=1, **confirmed).text
    assert "had been made already" in send("start", version=1, **confirmed).text
    assert send("start", version=2, **confirmed).status_code == 409
    since = ok(server.get(f"/models/{name}/canary"))["since"]
    later = ok(server.put(f"/models/{name}/canary", json={"version": 2}))
    assert [send(action, since=since).status_code for action in ("change", "end")] == [409, 409]
    assert ok(server.get(f"/models/{name}/canary")) == later


def test_the_history_says_what_began_to_serve_after_a_deletion_or_an_unset(server):
    name = imported(server, 4)
    assert server.delete(f"/models/{name}/versions/4").ok
    ok(server.put(f"/models/{name}/aliases/live", json={"version": 2}))
    assert server.delete(f"/models/{name}/aliases/live").ok
    assert server.delete(f"/models/{name}/versions/1").ok
    text = " ".join(server.get(f"/ui/models/{name}/versions").text.split())
    assert "Deleted version 4, and version 3 began to serve" in text
    assert "off version 2, and version 3 began to serve" in text
    assert text.count("began to serve") == 2


def test_the_comparison_shows_only_real_differences(page, server):
    frame, options = customers(), {"target": "left", "form": "linear"}
    name = server.train(as_csv(frame), **options)["model"]
    renamed = frame.rename(columns={"months": "Months"})
    server.train(as_csv(renamed[::-1]), name, **options, reference="plan:plus")
    page.goto(f"{server.url}/ui/models/{name}/versions")
    expect(page.locator("#compare")).to_contain_text("The two take the same inputs")
    expect(page.locator("#compare")).to_contain_text("No effect on the odds differs")

    server.train(as_csv(frame.assign(months=frame.months * 1.5)), name, **options)
    page.reload()
    expect(page.get_by_role("region", name="Effects").locator("tbody th")).to_contain_text(
        ["months"]
    )
    expect(page.get_by_role("region", name="Effects").locator("tbody th")).to_have_count(1)


def test_a_renamed_level_and_another_constant_are_differences(server):
    frame, options = customers(gaps=False), {"target": "left", "form": "linear"}
    name = server.train(as_csv(frame), **options)["model"]
    renamed = frame.assign(plan=frame.plan.replace("plus", "Plus plan"))
    moved = server.train(as_csv(renamed), name, like=1)["changes"]["effects"]
    text = words_of(server.get(f"/ui/models/{name}/versions").text)
    assert re.search("plan 3 values, with “plus” 3 values, with “Plus plan”", text)
    new, old, *ratios = re.search(
        r"plan “([^”]*)” in place of “([^”]*)” (\S+) (\S+)", text
    ).groups()
    rises = []
    for number in (1, 2):
        rows = [CUSTOMER | {"plan": level} for level in (old, new)]
        answer = ok(server.post(f"/models/{name}/versions/{number}/predict", json={"rows": rows}))
        rises.extend(np.diff(logit([one["probability"] for one in answer["predictions"]])))
    assert list(map(float, ratios)) == pytest.approx(np.exp(rises), abs=0.001)
    assert moved == pytest.approx({"plan": abs(rises[1] - rises[0])})

    name = imported(server, 1)
    ok(server.post(f"/models/{name}/import", json=DESCRIBED | {"intercept": 0.0}), 201)
    assert "typical row 73.1% 50%" in words_of(server.get(f"/ui/models/{name}/versions").text)


def test_two_versions_get_a_verdict_on_a_file_and_on_the_records(page, server, tmp_path):
    table, fresh = as_csv(customers(gaps=False)), customers(seed=1, gaps=False)
    name = server.train(table, target="left")["model"]
    server.train(table, name, target="left", exclude="months")
    ok(server.put(f"/models/{name}/recording", json={"days": 1}))
    path = f"/models/{name}/versions/1/predict?id_column=index"
    assert server.post(path, as_csv(fresh.reset_index())).ok
    ok(server.post(f"/models/{name}/outcomes?id_column=index", as_csv(fresh.reset_index())))
    log_loss = ok(server.post(f"/models/{name}/compare?a=1&b=2", as_csv(fresh)))["log_loss"]

    page.goto(f"{server.url}/ui/models/{name}/versions?a=1&b=2")
    choose(page, tmp_path, as_csv(fresh), "fresh.csv")
    for source in ("this file", "the records"):
        page.get_by_role("button", name=f"Compare on {source}").click()
        reads(page, f"form:has-text('{source}') .result", "Version 1 is better, beyond chance")
    expect(page.get_by_text(f"{log_loss['low']:+.3f} to {log_loss['high']:+.3f}")).to_have_count(2)
    page.set_viewport_size(PHONE)
    assert page.locator(".result .scroll").first.evaluate("(x) => x.scrollWidth <= x.clientWidth")

    choose(page, tmp_path, as_csv(fresh.drop(columns="left")), "unlabelled.csv")
    expect(page.locator("form:has-text('this file') .result")).to_be_empty()
    page.get_by_role("button", name="Compare on this file").click()
    reads(page, ".result", "there is no verdict")


def test_a_long_list_is_paged_under_the_serving_version_and_its_actions(page, server):
    name = imported(server, 52)
    page.set_viewport_size(PHONE)
    for number, shown in ((1, range(3, 52)), (2, range(1, 3))):
        text = page.goto(f"{server.url}/ui/models/{name}/versions?page={number}").text()
        assert [n for n in range(1, 53) if f'"Promote version {n}"' in text] == list(shown)
        assert is_in_view(page, "#serving [href$=rollback]")


def test_a_damaged_version_hides_nothing_and_is_no_way_back(tmp_path):
    with Server(tmp_path, workers=1) as server:
        imported(server, 2, "m")
        (server.registry / "m/2/version.json").write_text("{")
        assert "damaged" in server.get("/").text
        assert "damaged" in server.get("/ui/models/m/versions").text
        assert server.get("/ui/models/m/versions/1/promote").status_code == 200
        confirmed = {"version": 1, "expected": "", "expected_position": 2}
        after = server.post("/ui/models/m/aliases/live/promote", confirmed).text
        assert "Version 1 is serving" in after
        assert "rollback" not in after


def test_a_phone_cuts_off_no_digit_of_the_comparison(page, server):
    name = server.train(as_csv(customers()[:300]), target="left")["model"]
    server.train(as_csv(customers()), name, target="left")
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/ui/models/{name}/versions")
    metrics = page.get_by_role("region", name="Metrics")
    assert metrics.evaluate("(table) => table.scrollWidth <= table.clientWidth")
