"""/docs in a real browser."""

from playwright.sync_api import expect, sync_playwright

from tests.pages.conftest import QUIET
from tests.servers import Server, program


def test_a_user_signs_in_and_predicts_from_the_viewer_with_no_other_host(server, tmp_path):
    chromium, asked, errors = program("chromium"), [], []
    with (
        Server(tmp_path, 1, registry=server.registry, token="secret") as guarded,
        sync_playwright() as playwright,
    ):
        page = playwright.chromium.launch(executable_path=chromium, args=QUIET.split()).new_page()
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
    assert all(url.startswith((guarded.url, "data:", "blob:")) for url in asked)
