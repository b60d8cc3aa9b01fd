"""What a person does with the pages, in a real browser."""

import json
import re
import subprocess

import pytest
from playwright.sync_api import expect

from tests.servers import Server, new_name, ok, program
from tests.tables import PEOPLE, PERSON, ROOT, as_csv, customers


def choose(page, content, name="table.csv"):
    file = {"name": name, "mimeType": "text/csv", "buffer": content}
    page.set_input_files("[type=file]", file)


def train(page):
    page.get_by_role("button", name="Train").click()
    page.wait_for_url("**/versions/*")


def run_the_command(page, **variables):
    """The answer to the page's curl command, as a shell runs it."""
    program("curl")
    settings = "".join(f"{name}='{value}'; " for name, value in variables.items())
    script = settings + page.locator("#command").text_content()
    return json.loads(subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout)


def drawn_probability(page):
    return float(page.locator("#result").get_attribute("data-probability"))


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


def test_a_dropped_file_trains_with_the_choices_made(page, server):
    name = new_name()
    page.goto(server.url)
    table = as_csv(customers(gaps=False).rename(columns={"spend": 'a,"b"'})).decode()
    page.evaluate(
        """([text, name]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], name));
            document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [table, f"{name.upper()}.csv"],
    )
    page.get_by_label("Column to predict").select_option("plan")
    page.get_by_label("Outcome to give").select_option("plus")
    page.get_by_text("Choose the inputs").click()
    page.get_by_role("checkbox", name='a,"b"').uncheck()
    train(page)
    version = ok(server.get(f"/models/{name}/versions/1"))
    assert (version["positive"], version["negative"]) == ("plus", "not plus")
    assert [feature["name"] for feature in version["features"]] == ["months", "paper", "left"]


def test_a_file_with_no_header_trains_once_its_columns_are_named(page, server):
    page.refusals = [422]
    page.goto(server.url)
    choose(page, PEOPLE.partition(b"\n")[2], f"{new_name()}.csv")
    expect(page.get_by_role("alert")).to_contain_text("no header", timeout=30_000)
    page.get_by_label("Names, if it has no header").fill("years,kg,cm,sex")
    page.keyboard.press("Tab")
    train(page)
    expect(page.locator(".effects b")).to_have_text(["cm", "kg", "years"])


def test_errors_appear_beside_the_training_form_which_stays_usable(page, server):
    page.refusals = [422]
    page.goto(server.url)
    choose(page, b"a,a\n1,2\n")
    expect(page.get_by_role("alert")).to_contain_text("both named 'a'", timeout=30_000)
    choose(page, PEOPLE, f"{new_name()}.csv")
    page.get_by_role("button", name="Train").wait_for()
    page.get_by_label("Column to predict").select_option("age")
    page.get_by_role("button", name="Train").click()
    expect(page.get_by_role("alert")).to_contain_text("values", timeout=30_000)
    page.get_by_label("Column to predict").select_option("sex")
    train(page)


def test_the_threshold_slider_gives_the_counts_of_that_threshold(page, server):
    name = new_name()
    server.train(PEOPLE, name, target="sex")
    confusion = server.train(PEOPLE, name, target="sex", threshold=0.53)["metrics"]["confusion"]
    page.goto(f"{server.url}/ui/models/{name}/versions/1")
    for _ in range(3):
        page.get_by_role("slider").press("ArrowRight")
    for kind, count in confusion.items():
        expect(page.locator(f"[data-count={kind}]")).to_have_text(str(count))


def test_the_bars_add_up_and_end_above_the_point_on_the_curve(page, server):
    page.goto(f"{server.url}/ui/models/customers/try")
    page.get_by_label("spend").fill("")
    page.get_by_label("plan").select_option("Für Profis")
    page.get_by_label("Threshold", exact=True).fill("0.01")
    expect(page.locator("#command")).to_contain_text('"threshold": 0.01')
    answer = run_the_command(page)
    expect(page.locator("#verdict b")).to_have_text(answer["outcome"])
    x, y, left = page.evaluate("""() => {
        const chart = Chart.getChart("curve"), { x, y } = chart.data.datasets[0].data[0];
        return [x, y, chart.canvas.getBoundingClientRect().x + chart.scales.x.getPixelForValue(x)];
    }""")
    *parts, total = (float(t.replace("−", "-")) for t in page.locator(".amount").all_inner_texts())
    dot = page.locator(".total i").bounding_box()
    assert y == pytest.approx(answer["probability"])
    assert [sum(parts), total] == pytest.approx([x, x], abs=0.03)
    assert dot["x"] + dot["width"] / 2 == pytest.approx(left, abs=1)


def test_a_trial_warns_of_a_value_that_is_absent_or_far_out(page, server):
    page.goto(f"{server.url}/ui/models/people/try")
    page.get_by_label("height").fill("")
    expect(page.get_by_role("alert")).to_contain_text("height")
    for height in ("1.83", "1e250"):
        page.get_by_label("height").fill(height)
        expect(page.locator("#remarks")).to_contain_text(re.compile(r"far outside.*\(1", re.S))
        expect(page.get_by_role("alert")).to_be_hidden()
    expect(page.locator("#verdict")).to_contain_text("over 99.9%")


def test_names_and_values_stay_text_on_every_page_and_in_the_command(page, server):
    column, target = "<script>alert(1)</script>", '"><i id=x>{{ 7 * 7 }}'
    level = "it's $(echo no) `echo no` \\ \x1b[2J\u202e"
    frame = customers(gaps=False).rename(columns={"months": column, "left": target})
    frame = frame.replace({"plus": level, "yes": "</script><i id=x>"})
    name = new_name()
    page.goto(server.url)
    choose(page, as_csv(frame), f"{name}.csv")
    page.get_by_label("Column to predict").select_option(target)
    train(page)
    server.train(as_csv(frame), name, target=target, description=column)
    for path in ("", "/versions", "/try"):
        page.goto(f"{server.url}/ui/models/{name}{path}")
        expect(page.locator("main")).to_contain_text(column)
        expect(page.locator("#x, main script")).to_have_count(0)
    page.get_by_label("plan").select_option(level)
    expect(page.locator("#command")).to_contain_text("echo no")
    assert "\x1b" not in page.locator("#command").text_content()
    assert drawn_probability(page) == pytest.approx(run_the_command(page)["probability"])


def test_promoting_and_rolling_back_wait_for_a_confirmation(page, server):
    name = new_name()
    server.train(PEOPLE, name, target="sex", exclude="age")
    server.train(PEOPLE, name, target="sex")

    def aliases():
        return ok(server.get(f"/models/{name}"))["aliases"]

    page.goto(f"{server.url}/ui/models/{name}/versions")
    expect(page.get_by_role("region", name="Inputs")).to_contain_text("age added")
    page.get_by_role("link", name="Promote version 1").click()
    assert aliases() == {}
    page.get_by_role("button", name="Promote").click()

    page.get_by_role("link", name="Promote version 2").click()
    expect(page.locator(".caution")).to_contain_text("needs a new input, 'age'")
    page.get_by_role("button", name="Promote").click()
    assert aliases() == {"live": 1}
    page.get_by_label("The callers are ready").check()
    page.get_by_role("button", name="Promote").click()

    page.get_by_role("link", name="Roll back live").click()
    assert aliases() == {"live": 2}
    page.get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("region", name="History")).to_contain_text("version 2 to version 1")
    assert aliases() == {"live": 1}


def test_the_token_is_asked_for_once_and_the_keyboard_is_enough(page, locked):
    page.refusals = [401]
    page.goto(f"{locked.url}/ui/models/people/try")
    expect(page.get_by_label("Token")).to_be_focused()
    page.keyboard.type(f"{locked.token}\n")
    page.wait_for_url("**/people/try")
    height = page.get_by_label("height")
    for _ in range(12):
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
