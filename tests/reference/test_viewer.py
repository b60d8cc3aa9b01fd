"""/docs in a real browser."""

from playwright.sync_api import expect, sync_playwright

from tests.pages.conftest import launch_chromium
from tests.servers import Server
from tests.tables import ROOT


def test_a_user_signs_in_and_predicts_from_the_viewer_with_no_other_host(server, tmp_path):
    asked, errors = [], []
    with (
        Server(tmp_path, 1, registry=server.registry, token="secret") as guarded,
        sync_playwright() as playwright,
    ):
        page = launch_chromium(playwright).new_page()
        page.on("request", lambda request: asked.append(request.url))
        page.goto(f"{guarded.url}/docs")
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.locator("input[type=password]").fill("secret")
        page.keyboard.press("Enter")
        operation = page.locator("#operations-Predicting-predict")
        operation.locator(".opblock-summary-control").click()
        operation.get_by_role("button", name="Execute").click()
        expect(operation.locator(".live-responses-table")).to_contain_text('"outcome": "male"')
        assert errors == []

        operation.get_by_placeholder("name", exact=True).fill("absent")
        media_type = operation.locator(".body-param-content-type select")
        media_type.select_option("application/octet-stream")
        operation.locator("[type=file]").set_input_files(ROOT / "examples/people.csv")
        media_type.select_option("application/json")
        expect(operation.locator("textarea")).to_contain_text("height")
        with page.expect_request("**/absent/predict") as sent:
            operation.get_by_role("button", name="Execute").click()
        assert sent.value.post_data == operation.locator("textarea").input_value()
        expect(operation.locator(".live-responses-table")).to_contain_text("unknown_model")
        expect(operation).not_to_contain_text("Undocumented")
        page.get_by_role("link", name="Back to the models").click()
        expect(page.locator("h1")).to_have_text("Models")
    assert all(url.startswith((guarded.url, "data:", "blob:")) for url in asked)
