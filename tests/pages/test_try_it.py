"""Try it."""

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from logitd.web.pages.wording import chance
from tests.pages.using import (
    DESCRIBED,
    PHONE,
    drawn_probability,
    is_in_view,
    opening_row,
    reads,
    run_the_command,
    words_of,
)
from tests.servers import new_name, ok
from tests.tables import PEOPLE, as_csv, customers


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


def remark(page, label):
    return f"#{page.get_by_label(label, exact=True).get_attribute('id')}-remark"


@pytest.mark.parametrize("size", [PHONE, {"width": 1366, "height": 657}], ids=["phone", "laptop"])
@pytest.mark.parametrize(
    ("label", "text", "words"),
    [
        ("months", "", "Enter a value"),
        ("months", "abc", "Enter a plain number"),
        ("months", "500", "Training saw 1 to 71"),
        ("spend", "", "No value, so it is scored as missing"),
        ("Threshold", "2", "from 0 to 1"),
    ],
)
def test_errors_and_warnings_are_in_view_beside_their_field(page, server, size, label, text, words):
    page.refusals = [422]
    page.set_viewport_size(size)
    page.goto(f"{server.url}/ui/models/customers/try")
    page.get_by_label(label, exact=True).fill(text)
    reads(page, remark(page, label), words)
    assert is_in_view(page, f"{remark(page, label)} p")
    assert is_in_view(page, "#verdict")
    assert ("No prediction" in page.inner_text("#verdict")) == (words[:5] in ("Enter", "from "))


def test_a_huge_value_stays_inside_the_picture(page, server):
    page.goto(f"{server.url}/ui/models/people/try")
    page.get_by_label("height").fill("1e100")
    reads(page, "#verdict", "over 99.9%")
    curve, dot = (page.locator(part).bounding_box() for part in ("#curve", ".total i"))
    assert curve["x"] < dot["x"] < curve["x"] + curve["width"]
    assert page.evaluate("Chart.getChart('curve').scales.x.max") == 40


def test_a_comma_is_a_decimal_mark_arrows_take_a_notch_and_a_reload_keeps_it(page, server):
    page.refusals = [422]  # for "7,", on the way
    page.goto(f"{server.url}/ui/models/customers/try")
    opening = page.get_by_label("spend").input_value()
    page.get_by_label("spend").fill("")
    page.get_by_label("spend").press_sequentially("7,5")
    reads(page, "#command", '"spend": 7.5,')
    page.get_by_label("spend").press("ArrowUp")
    page.get_by_label("Threshold", exact=True).press("ArrowDown")
    page.reload()
    reads(page, "#command", '"threshold": 0.49')
    answer = run_the_command(page)
    assert float(page.get_by_label("spend").input_value()) in (27.5, 57.5)
    assert drawn_probability(page) == pytest.approx(answer["probability"])
    page.get_by_role("button", name="Start again").click()
    reads(page, "#command", f'"spend": {opening},')


def test_keys_and_percents_change_no_number_into_another(page, server):
    page.refusals = [422]
    page.goto(f"{server.url}/ui/models/customers/try")
    threshold, spend = page.get_by_label("Threshold", exact=True), page.get_by_label("spend")
    threshold.fill("1%")
    reads(page, "#command", '"threshold": 0.01')
    expect(page.locator("[data-for=threshold]")).to_have_value("0.01")
    threshold.press("ArrowUp")
    expect(threshold).to_have_value("0.02")
    for refused in ("1,234", "0x10", "-"):
        spend.fill(refused)
        spend.press("ArrowUp")
        expect(spend).to_have_value(refused)


def test_tabbing_through_a_long_form_logs_no_error(page, server):
    names = [f"x{number}" for number in range(9)]
    features = [{"name": name} for name in names]
    described = DESCRIBED | {"features": features, "coefficients": dict.fromkeys(names, 1.0)}
    ok(server.post(f"/models/{(name := new_name())}/import", json=described), 201)
    page.goto(f"{server.url}/ui/models/{name}/try")
    page.get_by_label("x7").focus()
    for _ in range(2):
        page.keyboard.press("Tab")
    expect(page.get_by_label("Threshold", exact=True)).to_be_focused()


def test_an_old_answer_does_not_look_current(page, server):
    page.refusals, waiting = ["ERR_FAILED"], []
    page.goto(f"{server.url}/ui/models/people/try")
    page.route("**/try", lambda route: waiting.append(route))
    page.get_by_label("height").fill("150")
    expect(page.locator("#verdict strong")).to_have_css("opacity", "0.25")
    waiting[0].abort()
    reads(page, "#verdict", "No prediction. The server cannot be reached.")
    expect(page.locator("#sum")).to_have_css("opacity", "0.25")
    page.unroute("**/try")
    page.get_by_label("height").fill("151")
    expect(page.locator("#sum")).to_have_css("opacity", "1")


def test_every_kind_of_input_and_effect_gives_the_apis_answer(page, server):
    random, frame = np.random.default_rng(0), customers(1500, gaps=False)
    frame["seen"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 500, 1500), "h")
    opinion = np.where((frame.left == "yes") | (random.random(1500) < 0.5), "too dear", "fine")
    frame["said"] = opinion + random.choice([f" for {x}" for x in "abcdefghij"], 1500)
    frame["shop"] = [f"shop {place % 120}" for place in range(1500)]
    options = {"dates": "seen", "text": "said", "log": "spend", "interactions": "months:paper"}
    name = server.train(as_csv(frame), target="left", **options)["model"]
    page.refusals = [422]
    page.goto(f"{server.url}/ui/models/{name}/try")
    page.get_by_label("spend").fill("-1")
    reads(page, remark(page, "spend"), "has no logarithm")
    sent = {"spend": "900", "seen": "2024-01-06T23:00", "said": "Fine!", "shop": "shop 119"}
    for label, text in sent.items():
        page.get_by_label(label).fill(text)
    reads(page, "#command", "shop 119")
    assert drawn_probability(page) == pytest.approx(run_the_command(page)["probability"])
    for words in ("23:00, Saturday", "fine −", "months with paper"):
        expect(page.locator(".picture")).to_contain_text(words)


def test_a_long_label_does_not_break_inside_a_word(page, server):
    frame = customers().rename(columns={"months": "internationalisation"})
    page.goto(f"{server.url}/ui/models/{server.train(as_csv(frame), target='left')['model']}/try")
    label = page.locator("label", has_text="internationalisation")
    assert label.bounding_box()["height"] < 30


def test_without_a_script_a_bad_value_is_told_and_kept(server):
    answer = server.post("/ui/models/people/try", {"input-0": "tall"})
    assert answer.status_code == 422
    assert "Enter a plain number" in answer.text
    assert 'value="tall"' in answer.text


def test_the_score_is_that_of_the_api(server):
    name = server.train(PEOPLE, target="sex", points=600)["model"]
    score = server.predict(name, opening_row(server, name))["score"]
    assert f"with a score of {score} " in words_of(server.get(f"/ui/models/{name}/try").text)


def test_the_interval_is_that_of_the_api(page, server):
    row = {"age": 34, "weight": 70, "height": 172}
    answer = ok(server.post("/models/people/predict?interval=true", json={"features": row}))
    page.goto(f"{server.url}/ui/models/people/try")
    for name, value in row.items():
        page.get_by_role("textbox", name=name, exact=True).fill(str(value))
    low, high = (chance(answer[f"probability_{end}"]) for end in ("low", "high"))
    expect(page.locator("#result")).to_contain_text(f"interval runs from {low} to {high}.")
