"""The training form, in Chromium and in Firefox."""

import io
from typing import get_args

import pandas as pd
import pytest
from playwright.sync_api import expect

from logitd.disk import Scratch
from logitd.options import RequestedForm
from logitd.tables.layout import STRIPPED_BY_CURL
from logitd.web.pages.wording import for_the_form
from tests.pages.using import PHONE, choose, is_in_view, reads, train
from tests.servers import eventually, new_name, ok
from tests.tables import PEOPLE, as_csv, customers

HEADLESS = PEOPLE.partition(b"\n")[2]


def start_with(page, server, folder, content, suffix="csv"):
    """The name that the form gives the model."""
    name = new_name()
    page.goto(server.url)
    choose(page, folder, content, f"{name}.{suffix}")
    return name


def mark(page, column, role):
    page.select_option(f"[data-column='{column}'] select", role)


def test_choices_survive_an_error_its_advice_and_a_reload(either, server, tmp_path):
    frame = customers(gaps=False)
    frame["spend"] = [f"{1 + n % 9},{n % 1000:03}" for n in frame.spend.astype(int)]
    start_with(either, server, tmp_path, as_csv(frame, sep="\t"))
    either.select_option("[name=target]", "left")
    either.select_option("select[name=positive]", "no")
    either.click("details:has(#columns) summary")
    mark(either, "paper", "exclude")
    either.fill("[name=model]", name := new_name())
    either.click("[name=start]")
    reads(either, "label:has([name=decimal]) + #fault", "“Decimal mark: Comma")
    assert is_in_view(either, "#fault")
    either.select_option("[name=decimal]", "comma")
    either.reload()
    train(either)
    version = ok(server.get(f"/models/{name}/versions/1"))
    assert version["positive"] == "no"
    assert [feature["name"] for feature in version["features"]] == ["months", "spend", "plan"]
    assert version["features"][1]["max"] < 10


def test_column_names_do_not_pass_to_the_next_file_and_the_models_name_does(
    either, server, tmp_path
):
    start_with(either, server, tmp_path, HEADLESS)
    reads(either, "label:has([name=columns]) + #fault", "no header")
    either.fill("[name=columns]", "years,kg,cm,sex")
    either.press("[name=columns]", "Tab")
    either.fill("[name=model]", name := new_name())
    choose(either, tmp_path, PEOPLE, "another.csv")
    reads(either, "#file-name", "another.csv")
    train(either)
    assert either.url.endswith(f"/{name}/versions/1")
    assert "height" in either.inner_text("main")


def test_options_typed_for_a_file_outlast_choosing_it_and_enter_only_reads(
    either, server, tmp_path
):
    either.goto(server.url)
    either.click("#reading summary")
    either.fill("[name=columns]", "years,kg,cm,sex")
    for content in (HEADLESS[:2000].rpartition(b"\n")[0], HEADLESS):
        choose(either, tmp_path, content, "顧客.csv")
        reads(either, "#prospect", "A new model")
    either.fill("[name=model]", name := new_name())
    either.fill("[name=columns]", "years,kg,cm,gender")
    either.press("[name=columns]", "Enter")
    eventually(lambda: either.input_value("[name=target]") == "gender")
    either.fill("[name=model]", meant := new_name())
    train(either)
    assert either.url.endswith(f"/{meant}/versions/1")
    assert server.get(f"/models/{name}").status_code == 404


def test_the_same_file_can_be_chosen_after_a_repair_and_after_back(either, server, tmp_path):
    name = start_with(either, server, tmp_path, HEADLESS)
    reads(either, "#fault", "no header")
    choose(either, tmp_path, PEOPLE, f"{name}.csv")
    train(either)
    either.go_back()
    reads(either, "#file-name", "Drop a file")
    choose(either, tmp_path, PEOPLE, f"{name}.csv")
    reads(either, "#prospect", "taken")
    train(either)
    assert either.url.endswith(f"/{name}/versions/2")


def test_the_form_says_what_a_name_would_do(either, server, tmp_path):
    taken = server.train(PEOPLE, target="sex")["model"]
    start_with(either, server, tmp_path, PEOPLE)
    reads(either, "#prospect", "A new model")
    either.fill("[name=model]", "churn 2024/25")
    reads(either, "#prospect", "cannot name a model")
    either.fill("[name=model]", "customers")
    reads(either, "#prospect", "held back")
    either.fill("[name=model]", taken)
    reads(either, "#prospect", "serves at once in place of version 1")
    ok(server.put(f"/models/{taken}/aliases/live", json={"version": 1}))
    either.reload()
    reads(either, "#prospect", "Version 1 is live")


def test_the_form_sets_what_columns_are_and_which_outcomes_count(either, server, tmp_path):
    frame = customers(gaps=False).sort_values("plan").rename(columns={"spend": 'a,"b"'})
    frame = frame.assign(zone=frame.months % 3, months=frame.months.mask(frame.months < 9, -999))
    name = start_with(either, server, tmp_path, as_csv(frame.reset_index(names="id")))
    either.select_option("[name=target]", "plan")
    either.click("[name=start]")
    reads(either, "#outcome + #fault", "more than two values")
    either.select_option("select[name=positive]", "plus")
    either.click("details:has(#columns) summary")
    mark(either, "id", "time")
    mark(either, "zone", "time")
    either.click("[name=start]")
    reads(either, "[data-column=zone] + #fault", "Only one column can be marked as “Time”")
    mark(either, 'a,"b"', "exclude")
    mark(either, "zone", "categorical")
    mark(either, "id", "numeric")
    either.click("details:has([name=form]) summary")
    either.select_option("[name=form]", "linear")
    either.fill("[name=na_values]", "-999")
    either.fill("[name=threshold]", "0.25")
    either.fill("[name=more]", "description=a=b")
    train(either)
    version = ok(server.get(f"/models/{name}/versions/1"))
    inputs = {feature["name"]: feature for feature in version["features"]}
    assert (version["positive"], version["negative"]) == ("plus", "not plus")
    assert (version["threshold"], version["options"]["form"]) == (0.25, "linear")
    assert version["description"] == "a=b"
    assert list(inputs) == ["id", "months", "paper", "left", "zone"]
    assert (inputs["zone"]["type"], inputs["months"]["min"]) == ("category", 9)


def test_the_form_makes_a_scorecard_with_a_rule_for_its_threshold(page, server, tmp_path):
    name = start_with(page, server, tmp_path, PEOPLE)
    page.click("details:has([name=form]) summary")
    assert page.locator("[name=form] option").count() == len(get_args(RequestedForm))
    page.select_option("[name=form]", "steps")
    asked = {"threshold": "recall:0.8", "points": 600, "odds": 30, "pdo": 40}
    for option, value in asked.items():
        page.fill(f"[name={option}]", str(value))
    train(page)
    options = ok(server.get(f"/models/{name}/versions/1"))["options"]
    assert options.items() >= (asked | {"form": "steps"}).items()


def workbook(**sheets):
    with pd.ExcelWriter(content := io.BytesIO(), engine="xlsxwriter") as writer:
        for name, frame in sheets.items():
            frame.to_excel(writer, sheet_name=name, index=False)
    return content.getvalue()


def test_a_sheet_that_is_unreadable_empty_or_gone_leaves_the_others(either, server, tmp_path):
    people, totals = pd.read_csv(io.BytesIO(PEOPLE)), pd.DataFrame({2023: [1, 2], 2024: [3, 4]})
    content = workbook(Totals=totals, Empty=pd.DataFrame(), People=people)
    name = start_with(either, server, tmp_path, content, "xlsx")
    reads(either, "#fault", "no header")
    either.select_option("[name=sheet]", "People")
    eventually(lambda: either.input_value("[name=target]") == "sex")
    either.select_option("[name=sheet]", "Empty")
    either.reload()
    reads(either, "#sheet + #fault", "The sheet is empty")
    choose(either, tmp_path, workbook(Only=people), f"{name}.xlsx")
    reads(either, "#sheet", "Only")
    train(either)


@pytest.mark.parametrize(
    ("content", "known", "names"),
    [
        (b"income,2023,2024,y\n1.5,2,51,0\n1.2,4,47,1\n", "", "income 2023 2024 y"),
        (b"2023,2024,y\n2,51,n\n4,47,y\n", "y", "2023 2024 y"),
        (b"Sales,Costs,Result\na,b,y\n2,51,0\n4,47,1\n", "y", "a b y"),
        (workbook(Summary=pd.DataFrame({"Region": ["a"], 2023: [1]})), "", "Region 2023"),
    ],
    ids=["years as names", "a name that is a value", "a title", "a summary"],
)
def test_the_form_finds_the_header_that_the_api_does(server, content, known, names):
    upload = ok(server.post("/ui/uploads", content), 201)["id"]
    table = ok(server.get(f"/ui/uploads/{upload}?target={known}"))
    assert [column["name"] for column in table["columns"]] == names.split()


def test_a_dropped_file_is_sent_once_trained_once_and_then_erased(page, server):
    name, sent = new_name(), []
    page.on("request", lambda request: request.method == "POST" and sent.append(request.url))
    page.goto(server.url)
    page.evaluate(
        """([text, name]) => {
            const dataTransfer = new DataTransfer();
            dataTransfer.items.add(new File([text], name));
            document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        [PEOPLE.decode(), f"{name.upper()}.csv"],
    )
    page.dblclick("[name=start]")
    page.wait_for_url("**/versions/1")
    upload, training = sent
    assert upload.endswith("/ui/uploads")
    assert ok(server.get(f"/models/{name}"))["total"] == 1
    kept = server.state_dir / "uploads" / training.split("/")[-2]
    eventually(lambda: not kept.exists())


def test_asking_twice_gives_one_job_only_for_the_same_name_and_options(server):
    upload, name = ok(server.post("/ui/uploads", PEOPLE), 201)["id"], new_name()

    def job(name, **options):
        path = f"/ui/uploads/{upload}/train?model={name}"
        return ok(server.post(path, {"target": "sex", "form": "linear", **options}))["id"]

    assert len({job(name), job(new_name()), job(name, exclude="age"), job(name)}) == 3


def test_a_reload_just_after_train_goes_on_with_that_training(page, server, tmp_path):
    page.route("**/train?*", lambda route: route.fetch(), times=1)  # the answer never arrives
    name = start_with(page, server, tmp_path, PEOPLE)
    page.click("[name=start]")
    eventually(lambda: page.title() and server.get(f"/models/{name}").ok)
    page.reload()
    page.wait_for_url(f"**/{name}/versions/1")
    assert [job["model"] for job in ok(server.get("/jobs"))["jobs"]].count(name) == 1


def test_a_training_is_in_view_and_can_be_cancelled_in_every_tab(browser, server, tmp_path):
    turns = Scratch(server.state_dir, "job-0"), Scratch(server.state_dir, "job-1")
    with turns[0], turns[1], browser.new_context(viewport=PHONE) as window:
        earlier, own, later = (window.new_page() for _ in range(3))
        earlier.goto(server.url)
        name = start_with(own, server, tmp_path, PEOPLE)
        own.click("details:has(#columns) summary")
        own.click("[name=start]")
        reads(own, "#stage", "Waiting for its turn")
        later.goto(server.url)
        for tab in (earlier, later):
            reads(tab, "#tray", f"{name}: Waiting for its turn")
        for tab in (earlier, own):
            tab.evaluate("scrollTo(0, 0)")
            assert is_in_view(tab, "#tray")
        expect(own.locator(".training")).to_have_count(0)
        earlier.click(f".training:has-text('{name}:') button")
        for tab in (own, later):
            reads(tab, "main", "cancelled, and nothing was stored")


def test_only_the_newest_uploads_are_kept(server):
    first, *_, last = (ok(server.post("/ui/uploads", PEOPLE), 201)["id"] for _ in range(9))
    statuses = [server.get(f"/ui/uploads/{one}").status_code for one in (first, last, "other")]
    assert statuses == [404, 200, 404]


def train_out_of_touch(page, server, folder):
    """Start a training, none of whose progress requests arrives, and wait until it is stored."""
    page.refusals = ["ERR_FAILED"]
    page.route("**/ui/jobs/*", lambda route: route.abort())
    name = start_with(page, server, folder, PEOPLE)
    page.click("[name=start]")
    expect(page.locator("#stage")).to_contain_text("Trying again")
    eventually(lambda: server.get(f"/models/{name}").ok)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_job_outlasts_lost_requests_and_a_reload(page, server, tmp_path):
    train_out_of_touch(page, server, tmp_path)
    page.reload()
    expect(page.locator("#stage")).to_contain_text("Trying again", timeout=30_000)
    page.unroute("**/ui/jobs/*")
    page.wait_for_url("**/versions/1")


def test_a_cancel_after_a_reload_stores_nothing_and_keeps_the_choices(either, server, tmp_path):
    with Scratch(server.state_dir, "job-0"), Scratch(server.state_dir, "job-1"):  # take every turn
        start_with(either, server, tmp_path, PEOPLE)
        either.fill("[name=model]", name := new_name())
        either.click("[name=start]")
        reads(either, "#stage", "Waiting for its turn")
        either.reload()
        reads(either, "#stage", "Waiting for its turn")
        either.click("[name=cancel]")
        reads(either, "#fault", "cancelled, and nothing was stored")
    train(either)
    assert either.url.endswith(f"/{name}/versions/1")


def test_a_late_cancel_says_that_the_model_is_stored(page, server, tmp_path):
    train_out_of_touch(page, server, tmp_path)
    page.click("[name=cancel]")
    page.unroute("**/ui/jobs/*")
    reads(page, "#fault", "Too late to cancel: version 1")
    assert "and serves" in page.inner_text("#fault")


def test_on_a_phone_an_error_is_in_view_beside_its_column(page, server, tmp_path):
    page.set_viewport_size(PHONE)
    frame = customers(gaps=False).astype({"spend": object})
    frame.loc[5, "spend"] = "twelve"
    start_with(page, server, tmp_path, as_csv(frame))
    page.select_option("[name=target]", "left")
    page.click("[name=start]")
    reads(page, "[data-column=spend] + #fault", "“Codes for a missing value”")
    assert is_in_view(page, "#fault")


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("Name it in time=, or in dates=.", "Mark it as “Time”, or as “Date”."),
        ("Name the column in counts=.", "Mark the column as “Counts”."),
        ("Option 'time' is given twice.", "“Time” is given twice."),
        ("Set penalty=none for it.", "Set “More options: penalty=none” for it."),
        ("The body has 'the body'.", "The file has 'the body'."),
        (f"The body is a single line. {STRIPPED_BY_CURL}", "The file is a single line."),
        ("In by=, the column", "In “Columns to break the figures down by”, the column"),
        ("Option pdo is 'x'", "“To double them” is 'x'"),
        ("odds and pdo need points", "“At odds of” and “To double them” need a “Score in points”"),
        ("Install it, or use format=sql.", "Install it, or export the model as SQL."),
        ("Set decimal=point.", "Set “Decimal mark: Point, as in 1.5”."),
        (
            "Firth's fit left out 'text=a': set sheet=.",
            "Firth's fit left out 'text=a': set “Sheet”.",
        ),
    ],
)
def test_advice_names_the_forms_fields_and_leaves_a_users_text(message, words):
    assert for_the_form(message) == words
