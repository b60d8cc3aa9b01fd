"""However a training ends, it says so and leaves nothing behind."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from logitd.jobs.processes import Runners, tasks
from logitd.options import TrainOptions
from logitd.settings import Settings
from tests.in_process import store_people
from tests.servers import Server, eventually, is_alive, ok, refused
from tests.tables import PEOPLE, PERSON, as_csv, measurements

ASYNC = {"Prefer": "respond-async"}


@pytest.fixture
def hold(tmp_path, monkeypatch):
    """A file. While it exists, no job gets further than opening its table."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("holding")), prepend=os.pathsep)
    monkeypatch.setenv("HOLD", str(tmp_path / "hold"))
    return tmp_path / "hold"


def start_slow(server, hold):
    hold.touch()
    answer = server.try_train(PEOPLE, "slow", ASYNC, target="sex")
    assert ok(answer, 202)["state"] == "queued"
    return answer.headers["Location"]


def job_when(server, path, **wanted):
    return eventually(lambda: (job := ok(server.get(path))).items() >= wanted.items() and job, 60)


def assert_nothing_is_left(server, runners=()):
    refused(server.get("/models/slow"), 404, "unknown_model")
    eventually(lambda: not list((server.state_dir / "uploads").iterdir()), 5)
    eventually(lambda: not any(map(is_alive, runners)), 5)


def test_a_job_is_seen_from_any_worker_and_ends_with_its_version(server):
    path = server.try_train(PEOPLE, "async", ASYNC, target="sex").headers["Location"]
    job = job_when(server, path, state="succeeded")
    assert (job["progress"], job["result"]["version"]) == (1, 1)
    assert all(ok(server.get(path)) == job for _ in range(10))
    assert ok(server.get("/jobs"))["jobs"][0] == job
    refused(server.delete(path), 409, "job_finished")
    failing = server.try_train(PEOPLE, "async", ASYNC, target="age").headers["Location"]
    error = job_when(server, failing, state="failed")["error"]
    assert (error["status"], error["code"]) == (422, "not_binary")
    refused(server.get("/jobs/..%2Ftoken"), 404, "not_found")


def test_a_runner_reports_each_stage_with_rising_progress(tmp_path):
    (upload := tmp_path / "upload").write_bytes(PEOPLE)
    runners, reports = Runners(Settings(registry=tmp_path, state_dir=tmp_path)), []
    runners.run_watched(
        reports.append, tasks.train_version, upload, "m", TrainOptions(target="sex")
    )
    runners.close()
    stages, progress = zip(*filter(None, reports), strict=True)
    assert "fitting" in stages
    assert 0 <= progress[0] < progress[-1] < 1


def test_the_queue_is_bounded_and_any_job_in_it_can_be_cancelled(tmp_path, hold):
    with Server(tmp_path, max_jobs=2, max_running_jobs=1, own_runners=True) as server:
        store_people(server)
        running, queued = start_slow(server, hold), start_slow(server, hold)
        job_when(server, running, state="running")
        assert ok(server.get(queued))["state"] == "queued"
        refused(server.try_train(PEOPLE, target="sex"), 429, "queue_full")
        assert server.predict("people", PERSON)["label"] == 1
        assert [ok(server.delete(path))["state"] for path in (queued, running)] == ["cancelled"] * 2
        assert_nothing_is_left(server)
        hold.unlink()
        assert server.train(PEOPLE, "people", target="sex")["version"] == 2


def test_a_job_is_stopped_at_the_time_limit_and_its_record_is_cleared_later(tmp_path, hold):
    with Server(
        tmp_path, workers=1, job_seconds=1, job_retention_seconds=2, own_runners=True
    ) as server:
        assert (
            job_when(server, start_slow(server, hold), state="failed")["error"]["code"]
            == "time_limit"
        )
        assert server.runners() == []
        assert_nothing_is_left(server)
        eventually(lambda: ok(server.get("/jobs"))["jobs"] == [])


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        ("runner", "process_died"),
        ("worker", "interrupted"),
        ("kill", "interrupted"),
        ("stop", "interrupted"),
    ],
)
def test_a_job_whose_process_ends_fails_and_says_so(tmp_path, hold, fault, code):
    with Server(tmp_path, own_runners=True) as server:
        path = start_slow(server, hold)
        eventually(hold.with_name("held").exists)
        (runner,) = server.runners()
        if fault in ("runner", "worker"):
            (runner if fault == "runner" else runner.parent()).kill()
        else:
            getattr(server, fault)()
            server.start()
        assert job_when(server, path, state="failed")["error"]["code"] == code
        assert_nothing_is_left(server, [runner])


def test_a_job_that_runs_out_of_memory_fails_and_the_next_one_runs(tmp_path):
    with Server(tmp_path, workers=1, own_runners=True) as server:
        server.train(PEOPLE, target="sex")
        (runner,) = server.runners()
        runner.rlimit(psutil.RLIMIT_AS, (runner.memory_info().vms + 2**26,) * 2)
        answer = server.try_train(as_csv(measurements(1500, 1400)), "slow", target="y")
        assert "memory" in answer.json()["detail"]
        assert_nothing_is_left(server)
        server.train(PEOPLE, target="sex")


def test_a_graceful_stop_lets_a_waiting_caller_have_its_version(tmp_path):
    with Server(tmp_path, workers=1, own_runners=True) as server, ThreadPoolExecutor(1) as pool:
        training = pool.submit(server.train, PEOPLE, "m", target="sex")
        runners = eventually(server.runners)
        server.stop()
        assert (training.result()["version"], server.process.poll()) == (1, 0)
        assert not any(map(is_alive, runners))
