"""Counts and records that a release wrote are read by every later one. Never rewrite a fixture."""

import json
import shutil
import time
from pathlib import Path

import pytest

from logitd.jobs import record_tasks
from logitd.jobs.tasks import Context
from logitd.monitoring.drift import Drift
from logitd.monitoring.stability import drift_report
from logitd.options import PerformanceOptions
from logitd.registry.store import Store
from logitd.settings import Settings
from tests.in_process import batch_of
from tests.servers import Server, ok
from tests.tables import ROOT, customers

# What 0.1.0 stored for these rows, and version 1 of the model in the registry fixture.
ROWS = customers(300, seed=3)
FROM_0_1_0 = [
    [30, 34, 36, 34, 26, 35, 30, 26, 27, 22, 0, 0],
    [26, 19, 21, 28, 38, 26, 16, 38, 30, 30, 28, 0],
    [81, 91, 96, 32, 0],
    [148, 152, 0, 0],
    [24, 34, 27, 25, 32, 41, 26, 28, 37, 26],
]


def test_the_counts_of_0_1_0_are_those_that_the_same_rows_give_now(tmp_path):
    version = Store(ROOT / "tests/registry/format-1", 1).version("customers", 1)
    upgraded, fresh = (Drift(Settings(state_dir=tmp_path / name)) for name in "ab")
    (folder := tmp_path / "a/drift/customers.1.20270102053244599").mkdir(parents=True)
    (folder / f"{int(time.time() // 3600)}.json").write_text(json.dumps(FROM_0_1_0))
    fresh.observe_batch(batch_of(version, ROWS), is_file=False)
    assert upgraded.recent(version, 1).live[0] == [300]
    assert upgraded.recent(version, 1) == fresh.recent(version, 1)


def restore(release, state_dir):
    """Copy the state directory that a release wrote, and give what that release answered."""
    shutil.copytree(Path(__file__).with_name(f"state-{release}"), state_dir, dirs_exist_ok=True)
    for path in list(state_dir.glob("drift/*/*.json")):  # as if they were of this hour
        path.rename(path.with_name(f"{int(time.time() // 3600)}.{path.name.partition('.')[2]}"))
    return json.loads((state_dir / "answers.json").read_text())


def test_the_state_directory_of_0_2_0_gives_the_figures_that_it_gave(tmp_path):
    """A server of that release wrote it, for the registry fixture of format 2."""
    answers = restore("0.2.0", tmp_path)
    settings = Settings(registry=ROOT / "tests/registry/format-2", state_dir=tmp_path)
    context = Context(settings, lambda stage, done: None)

    for model, sides in answers["drift"].items():
        version = context.store.version(model)
        report = drift_report(version, context.drift.recent(version, 1))
        for traffic, given in zip((report, report.files), sides, strict=True):
            assert traffic.rows == given["rows"]
            for x in traffic.features:
                figures = [x.psi, x.missing_rate, x.unknown_rate, x.unseen_rate]
                assert figures == pytest.approx(given["features"][x.name])
    report = record_tasks.performance(context, "customers", 2, PerformanceOptions())
    figures = dict(report.metrics) | dict(report)
    assert {x: figures[x] for x in answers["performance"]} == pytest.approx(answers["performance"])


def assert_holds(given, expected):
    """A later release may give more fields than were stored."""
    if isinstance(expected, dict):
        for name, part in expected.items():
            assert_holds(given[name], part)
    elif isinstance(expected, list):
        for pair in zip(given, expected, strict=True):
            assert_holds(*pair)
    else:
        assert given == pytest.approx(expected)


def test_the_state_directory_of_0_3_0_gives_the_answers_that_it_gave(tmp_path):
    """It was copied while a canary ran, and with six predictions still in the inbox."""
    answers = restore("0.3.0", tmp_path / "state")
    shutil.copytree(ROOT / "tests/registry/format-3", tmp_path / "models")
    with Server(tmp_path, 1) as server:
        for path, answer in answers.items():
            assert_holds(ok(server.get(f"/models/released{path}")), answer)
