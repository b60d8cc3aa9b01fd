"""Through the pages from end to end, in a real browser."""

import json

import pytest
from playwright.sync_api import expect

from tests.pages.using import choose, drawn_probability, reads, run_the_command, train
from tests.servers import Server, new_name, ok
from tests.tables import PEOPLE, PERSON, ROOT, as_csv, customers


def test_a_newcomer_gets_from_an_empty_registry_to_a_prediction(page, tmp_path):
    with Server(tmp_path, workers=1) as server:
        page.goto(server.url)
        expect(page.locator("h1")).to_have_text("Train your first model")
        page.set_input_files("[type=file]", ROOT / "examples/people.csv")
        expect(page.get_by_label("Column to predict")).to_have_value("sex", timeout=30_000)
        train(page)
        metrics = ok(server.get("/models/people/versions/1"))["metrics"]
        expect(page.locator("main")).to_contain_text(f"it is right {metrics['accuracy']:.1%}")
        expect(page.locator(".effects b")).to_have_text(["height", "weight", "age"])
        expect(page.get_by_role("region", name="Baselines")).to_contain_text("Naive Bayes")

        page.get_by_role("link", name="Try it").click()
        for name, value in PERSON.items():
            page.get_by_label(name, exact=True).fill(str(value))
        expect(page.locator("#command")).to_contain_text(json.dumps(PERSON))
        assert ok(server.get("/models/people/drift"))["rows"] == 0
        assert drawn_probability(page) == pytest.approx(run_the_command(page)["probability"])


def test_names_and_values_stay_text_on_every_page_and_in_the_command(page, server, tmp_path):
    column, target = "<script>alert(1)</script>", '"><i id=x>{{ 7 * 7 }}'
    level = "it's $(echo no) `echo no` \\ \x1b[2J\u202e"
    frame = customers(gaps=False).rename(columns={"months": column, "left": target})
    frame = frame.replace({"plus": level, "yes": "</script><i id=x>"})
    name = new_name()
    page.goto(server.url)
    choose(page, tmp_path, as_csv(frame), f"{name}.csv")
    page.get_by_label("Column to predict").select_option(target)
    train(page)
    server.train(as_csv(frame), name, target=target, description=column)
    for path in ("", "/versions", "/try"):
        page.goto(f"{server.url}/ui/models/{name}{path}")
        expect(page.locator("main")).to_contain_text(column)
        expect(page.locator("#x, main script")).to_have_count(0)
    page.get_by_label("plan").select_option(level)
    expect(page.locator("#command")).to_contain_text("echo no")
    assert "\x1b" not in page.locator("#command").inner_text()
    assert drawn_probability(page) == pytest.approx(run_the_command(page)["probability"])


def test_the_token_is_asked_for_once_and_the_keyboard_is_enough(page, locked):
    page.refusals = [401]
    page.goto(f"{locked.url}/ui/models/people/try")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(f"{locked.token}\n")
    page.wait_for_url("**/people/try")
    height = page.get_by_label("height")
    for _ in range(16):
        page.keyboard.press("Tab")
        if height.evaluate("field => field === document.activeElement"):
            break
    page.keyboard.type("150")
    expect(page.locator("#verdict b")).to_have_text("female")
    expect(page.locator("#command")).to_contain_text('"height": 150')
    assert locked.token not in page.content()
    assert run_the_command(page, LOGITD_TOKEN=locked.token)["outcome"] == "female"
    page.get_by_role("button", name="Sign out").press("Enter")
    page.wait_for_url("**/ui/sign-in")
    assert page.goto(locked.url).status == 401


def test_signing_in_leads_back_to_the_page_and_lets_a_table_be_trained(either, locked, tmp_path):
    either.goto(f"{locked.url}/ui/models/people/try")
    for token, then in (("wrong", "That is not the token"), (locked.token, "Change a value")):
        either.fill("[name=token]", token)
        either.press("[name=token]", "Enter")
        reads(either, "main", then)
    either.goto(locked.url)
    choose(either, tmp_path, PEOPLE, f"{new_name()}.csv")
    train(either)
    either.click(".masthead button")
    reads(either, "h1", "Sign in")
    either.goto(locked.url)
    assert either.inner_text("h1") == "Sign in"
