"""The examples in the client's and the command line's pages run as they are written."""

import os
import re
import subprocess
import sys

import pytest

from logitd import Client
from logitd.cli import main
from tests.servers import Server
from tests.tables import ROOT

CLIENT, CLI = ((ROOT / "docs" / page).read_text() for page in ("client.md", "cli.md"))


def examples(page, language):
    blocks = re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)
    assert blocks
    return "".join(blocks)


@pytest.fixture(scope="module")
def own_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("manual"), workers=1) as running:
        yield running


@pytest.mark.parametrize(
    "command",
    [
        [sys.executable, "-c", examples(CLIENT, "python")],
        [
            "sh",
            "-ec",
            f'logitd() {{ "$0" -m logitd "$@"; }}\n{examples(CLI, "sh")}',
            sys.executable,
        ],
    ],
    ids=["client", "cli"],
)
def test_the_examples_run(command, own_server, tmp_path):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    environment = os.environ | {"LOGITD_URL": own_server.url}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert len((tmp_path / "scores.csv").read_text().splitlines()) == 501


def test_every_method_and_command_is_listed():
    methods = [name for name in dir(Client) if not name.startswith("_")]
    assert [name for name in methods if f"`{name}(" not in CLIENT] == []
    assert [name for name in main.commands if not re.search(rf"`(logitd )?{name}\b", CLI)] == []
