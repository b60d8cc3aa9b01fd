import pytest
from playwright.sync_api import sync_playwright

from tests.servers import Server, program
from tests.tables import PEOPLE

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="module")
def browser():
    """It lasts for one module: while Playwright runs, no other test can run an event loop."""
    path = program("chromium")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=path, args=QUIET.split())
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Fails a test in which the browser logs an error, or a page asks another host for anything.

    Chromium logs each refused request, so a test lists the statuses it expects in `page.refusals`.
    """
    page, faults = browser.new_page(), []
    page.refusals = []
    page.set_default_timeout(30_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: r.url.startswith("http://127.0.0.1:") or faults.append(r.url))
    yield page
    page.close()
    assert [x for x in faults if not any(f"status of {n}" in x for n in page.refusals)] == []


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    home = tmp_path_factory.mktemp("locked")
    with Server(home, token="the full token", predict_token="lesser") as running:
        running.train(PEOPLE, "people", target="sex")
        yield running
