"""The command as a process: on a terminal, in a pipe and under Ctrl-C."""

import os
import pty
import re
import resource
import signal
import subprocess
import sys
from contextlib import suppress
from subprocess import PIPE

from tests.servers import Server, eventually, new_name
from tests.tables import PEOPLE, ROOT, as_csv, customers

MARKUP = "[bold]:smile:[/red]"
ESCAPES = "\x1b]0;title\x07\x9b2J"


def on_a_terminal(spawn, *arguments):
    """All that the command wrote, without its own colours and cursor movements."""
    ours, theirs = pty.openpty()
    with (
        spawn(*arguments, stdin=theirs, stdout=theirs, stderr=theirs),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        written = b""
        with suppress(OSError):  # how Linux says that the other end has closed
            while piece := screen.read(65536):
                written += piece
    return re.sub(r"\x1b\[[?0-9;]*[mhlAK]", "", written.decode())


def test_help_loads_none_of_the_slow_libraries():
    code = (
        "import sys; from logitd.cli import main; "
        "main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "click" in loaded
    assert not loaded & {"requests", "rich", "pydantic", "numpy", "flask"}


def test_a_terminal_gets_progress_and_a_report_whose_figures_are_whole(spawn, client, tmp_path):
    frame = customers().rename(columns={"plan": "a_very_long_name_" * 5})
    (path := tmp_path / "t.csv").write_bytes(as_csv(frame))
    screen = on_a_terminal(spawn, "train", path, "--name", name := new_name(), "--target", "left")
    assert "uploading" in screen
    assert max(map(len, screen.splitlines())) <= 80
    assert "…" not in screen
    for row in client.show(name)["coefficients"]:
        assert f"{row['estimate']:#.3g}" in screen


def test_users_text_is_neither_markup_nor_escapes(spawn, client, tmp_path):
    frame = customers(gaps=False).rename(columns={"months": MARKUP, "spend": ESCAPES})
    (path := tmp_path / "t.csv").write_bytes(as_csv(frame))
    client.train(name := new_name(), frame, target="left", description=MARKUP + ESCAPES)
    for command in (
        ("show", name),
        ("predict", name, path, "--keep", MARKUP, "--keep", ESCAPES),
        ("predict", name, f"{MARKUP}{ESCAPES}.csv"),
    ):
        screen = on_a_terminal(spawn, *command)
        assert MARKUP in screen
        assert r"\x1b]0;title\x07\x9b2J" in screen
        assert not set(screen) & set("\x1b\x07\x9b")


def test_a_closed_pipe_is_quiet(spawn):
    reading, writing = os.pipe()
    os.close(reading)
    file = ROOT / "examples/people.csv"
    for command in (("show", "people"), ("list", "--json"), ("predict", "people", file)):
        with spawn(*command, stdout=writing, stderr=PIPE) as process:
            assert (process.stderr.read(), process.wait()) == (b"", 141)
    os.close(writing)


def test_an_answer_that_is_cut_short_fails_even_if_python_is_unbuffered(
    spawn, tmp_path, monkeypatch
):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    for command in (("predict", "people", ROOT / "examples/people.csv"), ("schema", "people")):
        with (
            (tmp_path / "answer").open("wb") as file,
            spawn(*command, stdout=file, stderr=PIPE, preexec_fn=limit) as process,
        ):
            error = process.stderr.read()
        assert (error, process.returncode) == (b"Error: [Errno 27] File too large.\n", 1)


def test_ctrl_c_cancels_the_training(spawn, tmp_path):
    with Server(tmp_path, workers=1, own_runners=True) as server:
        server.train(PEOPLE, target="sex")
        (runner,) = server.runners()
        runner.suspend()  # so that the next fit lasts until it is cancelled
        train = ("train", ROOT / "examples/people.csv", "--name", "a", "--target", "sex")
        with spawn(*train, "--url", server.url, stderr=PIPE) as process:
            eventually(lambda: "/jobs/" in server.log.read_text())
            process.send_signal(signal.SIGINT)
            assert process.stderr.read() == b"Interrupted. The training is cancelled.\n"
        assert process.returncode == 130
        assert server.get("/jobs").json()["jobs"][0]["state"] == "cancelled"
