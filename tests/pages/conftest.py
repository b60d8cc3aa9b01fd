import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.in_process import store_people
from tests.pages.firefox import Firefox
from tests.servers import Server, program

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"
FRUGAL = "--disable-gpu --disable-software-rasterizer --in-process-gpu"


def launch_chromium(playwright):
    """Its headless shell if that is installed, which does a test in a third of the time."""
    path = shutil.which("chromium-headless-shell") or program("chromium")
    return playwright.chromium.launch(executable_path=path, args=f"{QUIET} {FRUGAL}".split())


@pytest.fixture(scope="package")
def browser():
    """It ends with this folder's tests: while Playwright runs, no other can run an event loop."""
    with sync_playwright() as playwright:
        chromium = launch_chromium(playwright)
        yield chromium
        chromium.close()


@pytest.fixture
def page(browser):
    """Fails a test in which the browser logs an error, or a page asks another host for anything.

    Chromium logs each refused request, so a test lists those it expects in `page.refusals`.
    """
    page, faults = browser.new_page(viewport={"width": 1366, "height": 657}), []
    page.refusals = []
    page.set_default_timeout(30_000)
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", lambda error: faults.append(str(error)))
    page.on("request", lambda r: "http://127.0.0.1:" in r.url or faults.append(r.url))
    yield page
    page.close()
    assert [x for x in faults if not any(str(n) in x for n in page.refusals)] == []


@pytest.fixture(scope="package")
def firefox(tmp_path_factory):
    running = Firefox(program("firefox-esr"), tmp_path_factory.mktemp("firefox"))
    yield running
    running.close()


@pytest.fixture(params=["chromium", "firefox"])
def either(request):
    """A page in each browser, for a test that keeps to the methods that `Firefox` has."""
    if request.param == "chromium":
        page = request.getfixturevalue("page")
        page.refusals = [401, 422]
        return page
    firefox = request.getfixturevalue("firefox")
    firefox.new_tab()
    return firefox


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    home = tmp_path_factory.mktemp("locked")
    with Server(home, token="the full token", predict_token="lesser") as running:
        store_people(running)
        yield running
