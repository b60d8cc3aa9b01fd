"""Firefox, through Mozilla's Marionette, behind a few of the methods of Playwright's page.

Playwright itself drives only its own patched build of Firefox.
"""

import gc
import warnings

from tests.servers import eventually, free_port

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # it imports telnetlib
    from marionette_driver import By, Keys
    from marionette_driver.errors import MarionetteException
    from marionette_driver.marionette import Marionette

QUIET = {
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
}
FRUGAL = {  # fewer processes, and fewer frames that nobody sees
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "layout.frame_rate": 10,
}


class Firefox:
    def __init__(self, path, home):
        # While it waits for Firefox to listen, Marionette drops its sockets without closing them.
        with warnings.catch_warnings(action="ignore", category=ResourceWarning):
            self._driver = Marionette(
                bin=path,
                headless=True,
                port=free_port(),
                prefs=QUIET | FRUGAL,
                workspace=str(home),
                gecko_log=str(home / "firefox.log"),
            )
            self._driver.start_session()
            gc.collect()
        self._driver.set_window_rect(width=1366, height=740)

    def close(self):
        self._driver.quit(in_app=False, clean=True)
        self._driver.cleanup()

    def new_tab(self):
        """With a session storage of its own."""
        tab = self._driver.open(type="tab", focus=True)["handle"]
        self._driver.close()
        self._driver.switch_to_window(tab)

    @property
    def url(self):
        return self._driver.get_url()

    def goto(self, url):
        self._driver.navigate(url)

    def reload(self):
        self._driver.refresh()

    def go_back(self):
        self._driver.go_back()

    def evaluate(self, function, argument=None):
        script = f"return ({function})(arguments[0])"
        return self._driver.execute_script(script, [argument], sandbox=None)

    def click(self, selector):
        self._visible(selector).click()

    def fill(self, selector, text):
        field = self._visible(selector)
        field.clear()
        field.send_keys(text)

    def press(self, selector, key):
        self._visible(selector).send_keys(getattr(Keys, key.upper()))

    def select_option(self, selector, value):
        options = self._visible(selector).find_elements(By.TAG_NAME, "option")
        next(option for option in options if option.get_property("value") == value).click()

    def set_input_files(self, selector, path):
        self._driver.find_element(By.CSS_SELECTOR, selector).send_keys(str(path))

    def input_value(self, selector):
        return self._driver.find_element(By.CSS_SELECTOR, selector).get_property("value")

    def inner_text(self, selector):
        return self._retried(lambda: [self._visible(selector).text])[0]

    def _visible(self, selector):
        def find():
            found = self._driver.find_elements(By.CSS_SELECTOR, selector)
            return next((one for one in found if one.is_displayed() and one.is_enabled()), None)

        return self._retried(find)

    def _retried(self, action):
        """A page may replace an element, or give way to another, between two commands."""

        def attempt():
            try:
                return action()
            except MarionetteException:
                return None

        return eventually(attempt)
