"""Steps that several tests of the pages take."""

import html
import json
import re
import shlex
import subprocess

from tests.servers import eventually, program

PHONE = {"width": 360, "height": 640}
DESCRIBED = {
    "target": "left",
    "positive": True,
    "negative": False,
    "features": [{"name": "months"}, {"name": "plan", "levels": ["a", "b"], "fill": "a"}],
    "intercept": 1.0,
    "coefficients": {"months": -900.0, "plan=b": 0.5},
}


def choose(page, folder, content, name):
    (folder / name).write_bytes(content)
    page.set_input_files("[type=file]", folder / name)


def reads(page, selector, words):
    """Wait until an element has these words."""
    eventually(lambda: words in page.inner_text(selector))


def words_of(markup):
    """What some HTML says, for a test that needs no browser."""
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup.replace("<wbr>", ""))).split())


def train(page):
    page.click("[name=start]")
    reads(page, "main", "What it predicts")


def is_in_view(page, selector):
    """Whether all of an element is in the window, with nothing over it."""
    return page.evaluate(
        """(selector) => {
            const element = document.querySelector(selector), box = element.getBoundingClientRect();
            return [box.top + 3, box.bottom - 3].every(
                (y) => element.contains(document.elementFromPoint(box.x + box.width / 2, y))
            );
        }""",
        selector,
    )


def run_the_command(page, **variables):
    """The answer to the page's curl command, as a shell runs it."""
    program("curl")
    settings = "".join(f"{name}='{value}'; " for name, value in variables.items())
    script = settings + page.inner_text("#command")
    return json.loads(subprocess.run(["sh", "-c", script], capture_output=True, check=True).stdout)


def opening_row(server, name):
    page = server.get(f"/ui/models/{name}/try").text
    command = html.unescape(re.search(r'<pre id="command".*?>(.*?)</pre>', page, re.S)[1])
    return json.loads(shlex.split(command)[-1])["features"]


def drawn_probability(page):
    return float(page.locator("#result").get_attribute("data-probability"))
