"""The examples in the README and the docs run as they are written, against a real server.

A block marked `sh` or `python` is run. One marked `console` is not, but for the README's curl.
"""

import json
import os
import re
import subprocess
import sys

import pytest

from tests.servers import Server, program
from tests.tables import ROOT

BLOCK = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)
PAGES = [page.name for page in sorted(ROOT.glob("docs/*.md")) if BLOCK.search(page.read_text())]


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """It is started by the very command that the docs give."""
    with Server(tmp_path_factory.mktemp("docs"), 1, prefix=["env"]) as server:
        yield server


@pytest.fixture
def run(shared, tmp_path, tmp_path_factory):
    """Runs a script in a new directory beside an empty registry, and gives its output."""
    for model in shared.registry.glob("*/"):
        shared.delete(f"/models/{model.name}/recording")
        # In one step, as the server may be writing a summary there.
        model.rename(tmp_path_factory.mktemp("discarded") / model.name)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    commands = f"""
        curl() {{ {program("curl")} -sS --fail-with-body --noproxy '*' "$@"; }}
        python() {{ "{sys.executable}" "$@"; }}
        logitd() {{ "{sys.executable}" -m logitd "$@"; }}
    """

    def run_script(language, script):
        script = script.replace("localhost:8000", f"127.0.0.1:{shared.port}")
        command = {"sh": ["sh", "-ec", commands + script], "python": [sys.executable, "-c", script]}
        environment = os.environ | {"LOGITD_URL": shared.url}
        done = subprocess.run(
            command[language], cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert not done.returncode, done.stderr + done.stdout[-1000:]
        return done.stdout

    return run_script


@pytest.mark.parametrize("page", [page for page in PAGES if page != "retraining.md"])
def test_a_pages_examples_run(run, page, tmp_path):
    blocks = BLOCK.findall((ROOT / "docs" / page).read_text())
    for language in ("sh", "python"):
        run(language, "".join(script for kind, script in blocks if kind == language))
    if any(re.search(r"[ \"]scores.csv", script) for _, script in blocks):
        assert len((tmp_path / "scores.csv").read_text().splitlines()) == 501
    if page == "scorecards.md":
        (shown,) = re.findall(r"```text\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
        assert {*shown.splitlines()} - {*(tmp_path / "card.csv").read_text().splitlines()} == {
            "..."
        }


def test_the_readme_shows_what_its_commands_give(run):
    text = (ROOT / "README.md").read_text()
    (training, _), (predicting, shown) = re.findall(r"^\$ (curl (?:.*\\\n)*.*)\n(.*)", text, re.M)
    run("sh", training)
    assert json.loads(run("sh", predicting)) == pytest.approx(json.loads(shown), abs=1e-9)
