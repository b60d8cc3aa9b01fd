"""The report: what it says of a version is true, and what it draws is the version's effects."""

import math
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from logitd.web.pages import wording
from tests.pages.using import DESCRIBED, PHONE, choose, reads, words_of
from tests.servers import Server, new_name, ok
from tests.tables import PEOPLE, ROOT, as_csv, customers


def with_outcome(frame, log_odds):
    return as_csv(frame.assign(y=log_odds + np.random.default_rng(1).logistic(size=len(frame)) > 0))


def numbers(rows, *names):
    values = np.random.default_rng(0).uniform(-2, 2, (rows, len(names))).round(2)
    return pd.DataFrame(values, columns=names)


def open_report(page, server, table, **options):
    version = server.train(table, **{"target": "y"} | options)
    page.goto(f"{server.url}/ui/models/{version['model']}")
    return version


def sentences(page):
    items = page.locator(".effects li").all_text_contents()
    return {name: " ".join(words) for name, *words in map(str.split, items)}


def test_a_rare_outcome_leads_with_what_is_found_and_the_slider_opens_there(page, server):
    frame = numbers(4000, "x")
    table = with_outcome(frame, 4 * frame.x - 8.5)
    metrics = open_report(page, server, table, threshold=0.035)["metrics"]
    tp, fp, fn = (metrics["confusion"][kind] for kind in ("tp", "fp", "fn"))
    summary = page.locator("#summary")
    assert metrics["accuracy"] < metrics["majority_accuracy"]
    expect(summary).to_contain_text(f"finds {tp} of the {tp + fn}")
    expect(summary).to_contain_text(f"Of its {tp + fp} alarms, {fp} are false")
    expect(summary).to_contain_text(f"interval is {wording.percent(metrics['auc_low'])} to")
    expect(summary).not_to_contain_text("guessing")
    expect(page.locator("[data-count=threshold]")).to_have_text("3.5%")
    expect(page.locator("[data-count=fp]")).to_have_text(str(fp))

    page.get_by_role("slider").press("ArrowRight")
    for kind, count in server.train(table, target="y", threshold=0.04)["metrics"][
        "confusion"
    ].items():
        expect(page.locator(f"[data-count={kind}]")).to_have_text(f"{count:,}")


def test_false_alarms_are_of_one_outcome_when_the_positive_one_is_common(page, server):
    frame = numbers(1000, "x")
    counts = open_report(page, server, with_outcome(frame, 2 * frame.x + 3), positive="True")[
        "metrics"
    ]["confusion"]
    found, alarms = counts["tn"], counts["fn"]
    expect(page.locator("#summary")).to_contain_text(
        f"Of its {found + alarms} alarms, {alarms} are"
    )
    expect(page.locator("td:has-text('false alarms') b")).to_have_text(str(alarms))
    expect(page.locator("td:has-text('found') b")).to_have_text(str(found))
    recall = wording.percent(found / (found + counts["fp"]))
    expect(page.locator("[data-count=recall]")).to_have_text(recall)
    across = float(page.get_attribute("#chosen", "cx").rstrip("%"))
    assert across == pytest.approx(100 * alarms / (alarms + counts["tp"]), abs=0.05)


@pytest.mark.parametrize("option", [{"weights": "w"}, {"true_base_rate": 0.1, "exclude": "w"}])
def test_weighted_counts_are_shown_as_shares(page, server, option):
    frame = numbers(1000, "x").assign(w=lambda rows: 0.1 + rows.index % 7 / 10)
    metrics = open_report(page, server, with_outcome(frame, 3 * frame.x - 4), **option)["metrics"]
    expect(page.locator("#summary")).to_contain_text(f"finds {wording.percent(metrics['recall'])}")
    share = metrics["confusion"]["fp"] / metrics["rows"]
    expect(page.locator("[data-count=fp]")).to_have_text(wording.percent(share))
    expect(page.locator("#line")).to_contain_text("shares are of unseen rows, weighted")


@pytest.mark.parametrize(("strength", "is_drawn"), [(0.001, True), (10, False)])
def test_the_loss_is_told_as_a_fall_only_where_one_is_drawn(server, strength, is_drawn):
    version = server.train(PEOPLE, target="sex", penalty="l1", strength=strength)
    text = server.get(f"/ui/models/{version['model']}").text
    assert ("The loss falls from" in text, "no fall to draw" in text) == (is_drawn, not is_drawn)
    assert f"KS {version['metrics']['ks']:.3f}" in text


def test_long_levels_are_whole_on_a_phone_and_on_paper(page, server):
    frame = numbers(600, "x")
    frame["plan"] = [f"Premium Unlimited Family {row % 3 + 1} years" for row in frame.index]
    frame["shop"] = [f"North-western sales region {row % 5}" for row in frame.index]
    page.set_viewport_size(PHONE)
    name = open_report(
        page, server, with_outcome(frame, frame.x), interactions="plan:shop", form="linear"
    )["model"]
    for media in ("screen", "print"):
        page.emulate_media(media=media)
        labels = page.locator(".dots th, .heat span", has_text=re.compile("Premium|North"))
        hidden = labels.evaluate_all("all => all.map((x) => x.scrollWidth - x.clientWidth)")
        assert len(hidden) == 16
        assert max(hidden) <= 2
    page.goto(f"{server.url}/ui/models/{name}/try")
    assert page.get_by_label("plan").bounding_box()["width"] > 250


def test_the_sliders_threshold_is_saved_as_a_version_with_the_counts_shown(page, server):
    name = open_report(page, server, PEOPLE, target="sex")["model"]
    save = page.get_by_role("button", name="Save as a new version")
    expect(save).to_be_disabled()
    page.get_by_role("slider").fill("30")
    shown = {
        kind: int(page.inner_text(f"[data-count={kind}]")) for kind in ("tp", "fp", "tn", "fn")
    }
    save.click()
    expect(page.locator("#held-back")).to_contain_text("threshold is 0.3")
    revised = ok(server.get(f"/models/{name}/versions/2"))
    assert (revised["threshold"], revised["metrics"]["confusion"]) == (0.3, shown)
    assert not revised["serving"]


def test_a_validation_gives_the_apis_figures_and_prints_with_the_card(page, server, tmp_path):
    later = customers(seed=1).assign(spend=lambda rows: rows.spend * 3)
    later.loc[:2, "plan"] = "<b>new</b>"
    answer = ok(server.post("/models/customers/evaluate?by=paper", as_csv(later)))
    page.set_viewport_size(PHONE)
    page.goto(f"{server.url}/ui/models/customers")
    page.emulate_media(media="print")
    expect(page.locator("#validation")).to_be_hidden()
    page.emulate_media(media="screen")
    choose(page, tmp_path, as_csv(later), "later.csv")
    page.get_by_label("break the figures down").fill("paper")
    page.get_by_role("button", name="Validate").click()
    result = page.locator("#validation .result")
    reads(page, "#validation .result", "Could not be scored: 3 rows")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    page.emulate_media(media="print")
    expect(page.locator("#validation label:visible")).to_have_count(0)
    for words in (
        "later.csv",
        "<b>new</b>",
        f"KS {answer['metrics']['ks']:.3f}",
        f"{answer['bands'][0]['lift']:.2f}",
        wording.percent(answer["groups"][0]["label_rate_low"]),
        "spend drifted",
    ):
        assert words in " ".join(result.inner_text().split())


def test_noise_is_called_no_better_than_guessing(page, server):
    open_report(page, server, with_outcome(numbers(500, "x"), 0))
    expect(page.locator("#summary")).to_contain_text("no better than guessing")
    assert sentences(page)["x"].endswith("but that could be chance.")


@pytest.mark.parametrize(("paid", "is_doubted"), [(100, False), (200, True)])
def test_chance_is_judged_between_the_two_levels_of_the_sentence(page, server, paid, is_doubted):
    """The reference level is so rare that no level differs from it beyond chance."""
    counts = {("beta", 1): 2, ("beta", 0): 3, ("free", 1): 300, ("free", 0): 400}
    counts |= {("paid", 1): paid, ("paid", 0): 300}
    frame = pd.DataFrame(
        [row for row, n in counts.items() for _ in range(n)], columns=["plan", "y"]
    )
    open_report(page, server, as_csv(frame), reference="plan:beta")
    assert sentences(page)["plan"].startswith("“paid” in place of “free”")
    assert ("could be chance" in sentences(page)["plan"]) == is_doubted


def test_units_change_the_step_and_not_what_it_does(page, server):
    frame, said = customers(), []
    for months in (frame.months, frame.months / 1000):
        open_report(page, server, as_csv(frame.assign(months=months)), target="left", form="linear")
        said.append(sentences(page)["months"].split(" more "))
    assert [step for step, _ in said] == ["Each 20", "Each 0.02"]
    assert said[0][1] == said[1][1]


def test_an_import_is_told_by_steps_that_show_and_by_real_levels(page, server):
    features = [{"name": "income"}, {"name": "plan", "levels": ["(other)", "a", "b", "c"]}]
    coefficients = {"income": 0.00004, "plan=a": 3, "plan=b": 4, "plan=c": 3.5}
    described = DESCRIBED | {"features": features, "coefficients": coefficients}
    ok(server.post(f"/models/{(name := new_name())}/import", json=described), 201)
    page.goto(f"{server.url}/ui/models/{name}")
    assert sentences(page) == {
        "income": "Each 20,000 more multiplies the odds by 2.2.",
        "plan": "“b” in place of “a” multiplies the odds by 2.7.",
    }
    expect(page.locator("main")).not_to_contain_text("(other)")


def test_a_lasso_says_how_many_terms_are_zero(page, server):
    frame = numbers(1000, *"abcdef")
    open_report(page, server, with_outcome(frame, 2 * frame.a), penalty="l1", strength=0.1)
    expect(page.locator("#findings")).to_contain_text("set 5 of 6 terms to zero")
    expect(page.locator("#odds")).to_contain_text("no intervals")


def test_a_lasso_credits_the_column_that_others_repeat(page, server):
    internet, backup = np.random.default_rng(0).choice(["Yes", "No"], (2, 2000), p=[0.7, 0.3])
    backup = np.where(internet == "No", "No internet service", backup)
    frame = pd.DataFrame({"backup": backup, "internet": internet})
    open_report(page, server, with_outcome(frame, 2 * (frame.internet == "No")), penalty="l1")
    assert next(iter(sentences(page))) == "internet"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({}, "Wald's 95% confidence interval."),
        ({"group": "age"}, "clustered on “age”"),
        ({"penalty": "firth"}, "profile likelihood"),
        ({"penalty": "l2"}, "Bayesian"),
    ],
)
def test_the_kind_of_interval_is_named(page, server, options, words):
    open_report(page, server, PEOPLE, target="sex", **options)
    expect(page.locator("#odds")).to_contain_text(words)
    expect(page.locator("#drawings")).to_contain_text(words.replace("profile likelihood", "Wald"))


def test_a_curve_is_drawn_in_its_band_and_told_by_its_turn(page, server):
    frame = numbers(3000, "x")
    frame.loc[0, "x"] = 99_999
    open_report(page, server, with_outcome(frame, 1 - frame.x.clip(upper=2) ** 2), form="curves")
    turn = re.match(r"The odds rise until about (\S+), then fall", sentences(page)["x"])
    assert abs(float(turn[1].replace("−", "-"))) < 0.5
    line, band = (
        np.array([xy.split(",") for xy in page.get_attribute(mark, "points").split()], float)
        for mark in ("figure polyline", "figure polygon")
    )
    lower, upper = band[: len(line), 1], band[len(line) :, 1][::-1]
    assert ((upper <= line[:, 1]) & (line[:, 1] <= lower)).all()
    assert 20 < line[line[:, 1].argmin(), 0] < 60
    assert page.locator(".plot rect").count() > 5


def test_a_pair_is_a_heat_map_whose_corners_alternate(page, server):
    frame = numbers(3000, "a", "b")
    open_report(page, server, with_outcome(frame, frame.a * frame.b), form="pairs")
    assert "beyond what each does alone" in sentences(page)["a:b"]
    cells = page.locator(".heat rect").evaluate_all(
        "all => all.map((one) => [one.x.baseVal.value, one.y.baseVal.value, one.classList[0]])"
    )
    left, right = ([cell for cell in sorted(cells) if cell[0] == x] for x in (1, max(cells)[0] - 1))
    corners = [side[place][2] for side in (left, right) for place in (1, -2)]
    assert corners == ["down", "up", "up", "down"]


def test_an_input_in_a_product_is_told_for_a_typical_row(page, server):
    """Its own coefficient, which holds at a dose of 0, has the other sign."""
    frame = numbers(4000, "age", "dose")
    table = with_outcome(frame.assign(dose=frame.dose + 10), frame.age * (1 + 0.5 * frame.dose))
    version = open_report(page, server, table, interactions="age:dose", form="linear")
    assert next(x["estimate"] for x in version["coefficients"] if x["term"] == "age") < 0
    factor = re.fullmatch(
        r"Each 1 more multiplies the odds by (.*)\. That depends on dose\.", sentences(page)["age"]
    )
    assert float(factor[1]) == pytest.approx(math.e, rel=0.15)


def test_the_odds_ratio_of_a_product_is_over_the_step_of_its_number(server):
    options = {"target": "left", "form": "linear", "interactions": "months:plan"}
    version = server.train(as_csv(customers()), **options)
    text = words_of(server.get(f"/ui/models/{version['model']}").text)
    term = next(x for x in version["coefficients"] if ":" in x["term"])
    assert "months per 20 more" in text
    assert f"{term['term']} per 20 more months {wording.ratio(20 * term['estimate'])}" in text
    assert "spend=(missing) against the average effect" in text


def test_notes_of_one_kind_are_merged(page, server):
    frame = numbers(300, "x").assign(a=1, b=2, c=3)
    open_report(page, server, with_outcome(frame, frame.x))
    expect(page.locator("#notes li:visible", has_text="one value throughout")).to_have_count(1)
    expect(page.locator("#notes")).to_contain_text("The same goes for 'b', 'c'.")
    open_report(page, server, with_outcome(frame.assign(b=None), frame.x))
    expect(page.locator("#notes summary")).to_have_text("1 more like this: b")


def test_the_strongest_words_are_listed_for_each_outcome(page, server):
    vocabulary = ["good", "bad", "the", "a", "film", "plot", "was"]
    words = np.random.default_rng(0).choice(vocabulary, (600, 4))
    frame = pd.DataFrame({"review": list(map(" ".join, words))})
    log_odds = 3 * ((words == "good").sum(1) - (words == "bad").sum(1))
    open_report(page, server, with_outcome(frame, log_odds), text="review")
    expect(page.locator(".words.up b").first).to_have_text("good")
    expect(page.locator(".words.down b").first).to_have_text("bad")


def test_versions_of_format_1_have_their_reports(page, tmp_path):
    shutil.copytree(ROOT / "tests/registry/format-1", tmp_path / "models")
    with Server(tmp_path, workers=1) as server:
        page.goto(f"{server.url}/ui/models/customers/versions/1")
        assert sentences(page)["months"].startswith("Each 20 more")
        expect(page.locator("#odds")).to_contain_text("spend=(missing)")
        for path in ("imported", "imported/try", "customers/try", "customers/versions"):
            assert page.goto(f"{server.url}/ui/models/{path}").status == 200
        page.goto("about:blank")  # so that no late request finds the server gone


def test_the_report_prints_as_a_model_card_in_light_colours_with_nothing_folded(page, server):
    frame = numbers(500, *"abcdefgh")
    page.emulate_media(color_scheme="dark")
    version = open_report(page, server, with_outcome(frame, frame.a))
    assert page.pdf().startswith(b"%PDF")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 690, "height": 1000})
    expect(page.locator("figure:visible")).to_have_count(8)
    inks = page.locator(".plot text").evaluate_all(
        "all => all.map((x) => getComputedStyle(x)).map((x) => [x.fill, parseInt(x.fontSize)])"
    )
    assert {tuple(ink) for ink in inks} == {("rgb(91, 100, 120)", 11)}
    assert min(plot.bounding_box()["width"] for plot in page.locator(".plot").all()) > 300
    expect(page.locator("#record")).to_contain_text(version["data_sha256"])
    expect(page.locator("nav:visible, button:visible, input:visible")).to_have_count(0)


@pytest.mark.parametrize(
    ("log_odds", "words"),
    [
        (0, "leaves the odds as they are"),
        (0.001, "changes the odds by under 1%"),
        (math.log(1.25), "raises the odds by 25%"),
        (math.log(0.6), "lowers the odds by 40%"),
        (math.log(3.14), "multiplies the odds by 3.1"),
        (math.log(1 / 1200), "divides the odds by 1,200"),
        (900, "multiplies the odds by over a million"),
    ],
)
def test_an_effect_is_said_in_plain_words(log_odds, words):
    assert wording.odds_change(log_odds) == words


def test_nothing_is_rounded_to_a_certainty():
    assert list(map(wording.chance, (0, 0.5, 1))) == ["under 0.1%", "50%", "over 99.9%"]
    shares = (0, 0.00035, 0.1, 0.9999, 1)
    assert list(map(wording.percent, shares)) == ["0%", "0.035%", "10%", "99.99%", "100%"]


def test_a_version_is_exported_and_a_refusal_is_a_page(page, server):
    page.goto(f"{server.url}/ui/models/people/versions/1")
    with page.expect_download() as started:
        page.get_by_role("link", name="Export SQL").click()
    assert started.value.suggested_filename == "people-1.sql"
    expected = server.get("/models/people/versions/1/export?format=sql").content
    assert started.value.path().read_bytes() == expected

    texts = [f"{words} {n}" for n in range(50) for words in ("win a prize", "see you at lunch")]
    messages = pd.DataFrame({"message": texts, "y": [1, 0] * 50})
    name = server.train(as_csv(messages), target="y", text="message")["model"]
    page.refusals = [422]
    page.goto(f"{server.url}/ui/models/{name}")
    page.get_by_role("link", name="Export SQL").click()
    expect(page.locator("main")).to_contain_text("SQL cannot split it into words")
    expect(page.locator("h1")).to_have_text("That cannot be done")


def test_thousands_are_grouped_alike_but_not_in_a_year():
    assert [wording.figure(x, 6) for x in (2024, 50_000, 100_000)] == ["2024", "50,000", "100,000"]
    assert wording.signed(3300, 0) == "+3,300"


def test_the_record_says_once_how_rows_were_held_out(page, server):
    frame = customers().assign(shop=lambda rows: rows.index // 10)
    version = server.train(as_csv(frame), target="left", group="shop")
    page.goto(f"{server.url}/ui/models/{version['model']}")
    tested_by = page.locator("dt:text('Tested by') + dd")
    expect(tested_by).to_have_text(version["metrics"]["method"])
    expect(tested_by).to_contain_text("shop")
