"""The weekly job of docs/retraining.md, as it is written, through a simulated year."""

import os
import re
import subprocess
import threading
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import psycopg
from click.testing import CliRunner
from scipy.special import expit, rel_entr

from logitd import Client
from logitd.cli import main
from tests.servers import Server, postgres_binaries, program
from tests.tables import ROOT

PAGE = (ROOT / "docs/retraining.md").read_text()
SCHEMA, ONCE, WEEKLY = re.findall(r"```(?:sql|sh)\n(.*?)```", PAGE, re.DOTALL)
CUSTOMERS, WEEKS, SEED = 500, range(-12, 52), 0
CHANGE, SPOILED, DEAD, RUN_TWICE = 10, 27, range(43, 48), (2, 15, 45)
LATE = 5
"""In weeks, for a negative outcome. A positive one takes one."""


def monday(week):
    return datetime(2025, 1, 6, 3, tzinfo=UTC) + timedelta(weeks=week)


def bills_of(week):
    """The same customers every week, each with a leaning that no input shows."""
    lasting, weekly = np.random.default_rng(SEED), np.random.default_rng([SEED, week + 100])
    bills = pd.DataFrame(
        {
            "id": [f"c{number:03}" for number in range(CUSTOMERS)],
            "week": monday(week),
            "tenure": lasting.integers(1, 72, CUSTOMERS),
            "amount": weekly.uniform(20, 120, CUSTOMERS).round(2),
            "plan": lasting.choice(["monthly", "yearly"], CUSTOMERS),
        }
    )
    per_month, per_dollar = (-0.05, 0.005) if week < CHANGE else (0, 0.04)
    log_odds = per_month * (bills.tenure - 36) + per_dollar * (bills.amount - 70)
    log_odds += lasting.normal(-0.7, 0.5, CUSTOMERS) - (bills.plan == "yearly")
    return bills, expit(log_odds.to_numpy()), weekly.random(CUSTOMERS)


def outcomes_of(week):
    """With the week in which each is loaded. A feed that was dead catches up."""
    bills, chances, draws = bills_of(week)
    disputed = (draws < chances) ^ (week == SPOILED)
    due = week + np.where(disputed, 1, LATE)
    due = np.where(np.isin(due, DEAD), DEAD.stop, due)
    outcomes = bills[["id", "week"]].assign(disputed=np.where(disputed, "yes", "no"))
    return outcomes.assign(due=due)


class Shell:
    """Runs scripts whose `logitd` is this process's, since starting Python 300 times is slow."""

    _FUNCTION = """logitd() {
        printf '%s\\n' "$@" > call; read -r code < answer
        cat said; cat complained >&2; return "$code"
    }
    """

    def __init__(self, home, environment):
        self._home, self._environment = home, environment
        for pipe in ("call", "answer"):
            os.mkfifo(home / pipe)
        threading.Thread(target=self._answer_calls, daemon=True).start()

    def _answer_calls(self):
        while words := (self._home / "call").read_text().splitlines():
            result = CliRunner(env=self._environment).invoke(main, words)
            (self._home / "said").write_text(result.stdout)
            (self._home / "complained").write_text(result.stderr)
            (self._home / "answer").write_text(f"{result.exit_code}\n")

    def run(self, script):
        command = ["sh", "-ec", self._FUNCTION + script]
        environment = os.environ | self._environment
        return subprocess.run(command, env=environment, capture_output=True, text=True)

    def close(self):
        (self._home / "call").write_text("")


def play(home, postgres):
    """Each week's exit code, the scores that were stored, the versions, and the history."""
    clock = home / "clock"

    def set_clock(week):
        (staged := home / "clock.new").write_text(
            str(round(monday(week).timestamp() - time.time()))
        )
        staged.replace(clock)

    def load(table, frame):
        with database.cursor().copy(f"COPY {table} FROM STDIN (FORMAT csv)") as copy:
            copy.write(frame.to_csv(index=False, header=False))

    def stored():
        return client.history("disputes"), client.recording("disputes")

    server = Server(home, workers=1, prefix=["env"])  # a new interpreter, which reads sitecustomize
    server.environment |= {
        "CLOCK": str(clock),
        "PYTHONPATH": str(Path(__file__).with_name("clock")),
    }
    variables = {"PGHOST": postgres["host"], "PGUSER": postgres["user"], "PGDATABASE": "year"}
    outcomes, codes = pd.concat(map(outcomes_of, WEEKS)), []
    set_clock(0)
    with psycopg.connect(**postgres, autocommit=True) as cluster:
        cluster.execute("CREATE DATABASE year")
    with (
        server,
        Client(server.url) as client,
        psycopg.connect(**postgres | {"dbname": "year"}, autocommit=True) as database,
        closing(Shell(home, variables | {"LOGITD_URL": server.url})) as shell,
    ):
        database.execute(SCHEMA)
        for week in WEEKS:
            load("bills", bills_of(week)[0])
            load("outcomes", outcomes[outcomes.due == week].assign(due=monday(week)))
            if week < 0:
                continue
            set_clock(week)
            done = shell.run(ONCE + WEEKLY if week == 0 else WEEKLY)
            assert done.returncode in (0, 5, 6), (week, done.stderr)
            codes.append(done.returncode)
            if week in RUN_TWICE:
                before = stored()
                assert shell.run(WEEKLY).returncode == done.returncode
                assert stored() == before
        scores = database.execute("SELECT probability FROM scores ORDER BY week, id").fetchall()
        history = client.history("disputes")
        trained = [client.show("disputes", e["version"]) for e in history if e["action"] == "train"]
    return codes, np.reshape(scores, (52, CUSTOMERS)), trained, history


def test_the_job_looks_for_drift_before_it_replaces_the_version_that_scored(tmp_path):
    """Here `logitd` stands for a server on which only the first version has been sent anything."""
    stand_ins = """psql() { printf 'header\\nrow\\n'; }
    logitd() {
        case $1 in
            predict) touch scores.csv;;
            promote) touch new;;
            drift) [ -e new ] || return 5;;
        esac
    }
    """
    assert subprocess.run(["sh", "-c", stand_ins + WEEKLY], cwd=tmp_path).returncode == 5
    assert (tmp_path / "new").exists()


def test_a_year_of_the_weekly_job(tmp_path, postgres, monkeypatch):
    # Debian's psql is a Perl script, which takes longer to find the real one than that does to run.
    monkeypatch.setenv("PATH", str(postgres_binaries()), prepend=os.pathsep)
    program("psql")
    monkeypatch.chdir(tmp_path)
    codes, scores, trained, history = play(tmp_path, postgres)

    def excess_loss(week):
        """Over that of the true chances, which know each customer's leaning."""
        true, given = bills_of(week)[1], scores[week]
        return np.mean(rel_entr(true, given) + rel_entr(1 - true, 1 - given))

    assert excess_loss(CHANGE) > 0.15
    assert max(map(excess_loss, [*range(CHANGE), *range(CHANGE + 11, 52)])) < 0.04

    def learned_from_the_spoiled_week(version):
        options = version["options"]
        return options.get("since", "") < monday(SPOILED).isoformat() < options.get("until", "")

    spoiled = {version["version"] for version in trained if learned_from_the_spoiled_week(version)}
    assert spoiled
    assert spoiled.isdisjoint(event["serving"] for event in history)

    degraded, stale = ({week for week in range(52) if codes[week] == code} for code in (5, 6))
    assert stale == set(DEAD[1:])  # one silent week is too few to tell
    after_spoiling = set(range(SPOILED + 1, SPOILED + 10))
    assert degraded & after_spoiling
    assert degraded <= after_spoiling | set(range(CHANGE + 1, CHANGE + 11))
