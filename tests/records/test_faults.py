"""Records under several processes, kills, a full disk, erasure, and their limits."""

import itertools
import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import requests

from logitd.jobs.record_tasks import find_records, join_outcomes
from logitd.jobs.tasks import Context
from logitd.monitoring.records.archive import open_archive
from logitd.monitoring.records.folder import Folder
from logitd.settings import Settings
from tests.faults.test_disks import with_mount
from tests.records.calls import Recorded
from tests.servers import Server, eventually, ok, refused
from tests.tables import CUSTOMER, as_csv, customers


def test_two_replicas_record_together_and_an_outcome_finds_what_was_just_answered(server, tmp_path):
    first = Recorded(server)
    with Server(tmp_path, 1, registry=server.registry, state_dir=server.state_dir) as replica:
        sides = [first, Recorded(replica, name=first.name)]

        def call(number):
            id = sides[number % 2].predict()["id"]
            if number % 30 < 2:
                assert sides[1 - number % 2].outcomes({id: "yes"})["matched"] == 1
            return id

        with ThreadPoolExecutor(6) as callers:
            answered = list(callers.map(call, range(300)))
    records = first.export()
    assert sorted(records.id) == sorted(set(answered))
    assert (len(records), records.outcome.count()) == (300, 20)


def test_a_killed_server_keeps_what_it_answered_and_acknowledged(tmp_path):
    answered, acknowledged, numbers = set(), set(), itertools.count()

    def call(posts_outcomes):
        with pytest.raises(requests.RequestException):  # noqa: PT012
            while True:
                answered.add(id := model.predict(f"n{next(numbers)}")["id"])
                if posts_outcomes and model.post("outcomes", json={"id": id, "outcome": "no"}).ok:
                    acknowledged.add(id)
                time.sleep(0.005)  # a runner has a low priority, and must get to start

    with Server(tmp_path, 1, own_runners=True) as server, ThreadPoolExecutor(3) as callers:
        model = Recorded(server)
        for kills in range(1, 3):
            calls = [callers.submit(call, posts) for posts in (False, True, True)]
            eventually(lambda kills=kills: len(acknowledged) > 3 * kills)
            server.kill()
            assert [each.result() for each in calls] == [None] * 3
            server.start()
        records = model.export().set_index("id")
    assert records.index.is_unique
    assert answered <= set(records.index)
    assert set(records.outcome[list(acknowledged)]) == {"no"}


class Crash(BaseException):
    pass


def test_a_crash_at_any_step_of_a_change_loses_and_repeats_nothing(model, tmp_path, monkeypatch):
    model.predict("old")
    model.state()
    model.predict("new")
    posted, outcomes = pl.DataFrame({"id": ["old", "new"], "outcome": "yes"}), set()
    for step in itertools.count():
        context = Context(Settings(state_dir=tmp_path / str(step)), lambda stage, done: None)
        folder = Folder(context.settings, "m")
        shutil.copytree(model.folder, folder.path)
        calls = itertools.count()

        def crashing(real, calls=calls, step=step):
            def call(*arguments, **more):
                if next(calls) == step:
                    raise Crash
                return real(*arguments, **more)

            return call

        try:
            with monkeypatch.context() as patch:
                for name in ("rename", "replace", "fsync", "unlink"):
                    patch.setattr(os, name, crashing(getattr(os, name)))
                with open_archive(folder) as archive:
                    join_outcomes(archive, posted.with_columns(as_of=2**62))
        except Crash:
            found = [find_records(context, "m", id).predictions for id in posted["id"]]
            outcomes.add(tuple(record.outcome for records in found for record in records))
        else:
            break
    assert outcomes == {(None, None), ("yes", "yes")}


def test_on_a_full_disk_predictions_go_on_and_are_counted_as_lost(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    prefix = with_mount("-t tmpfs -o size=8m tmpfs", disk)
    with Server(tmp_path, prefix=prefix, state_dir=disk / "state") as server:
        model = Recorded(server)
        model.predict("before")
        model.state()
        filler = Path(f"/proc/{server.process.pid}/root{disk}/filler")
        with pytest.raises(OSError, match="No space"):
            filler.write_bytes(bytes(2**23))
        for _ in range(20):
            model.predict()
        ok(model.post("predict", json={"rows": [CUSTOMER] * 500}))
        eventually(lambda: model.state()["lost"] >= 500)
        gauge = f'logitd_records_lost{{model="{model.name}"}} 5'
        eventually(lambda: gauge in server.get("/metrics").text)
        assert len(model.find("before")) == 1
        refused(model.post("outcomes", "id,outcome\nbefore,yes\n"), 507, "disk_full")
        for format in ("csv", "parquet"):
            refused(server.get(f"{model.path}/predictions?format={format}"), 507, "disk_full")
        filler.unlink()
        model.predict("after")
        assert model.outcomes({"before": "yes", "after": "no"})["matched"] == 2
        eventually(lambda: (state := model.state())["rows"] + state["lost"] == 522)


@pytest.mark.parametrize("is_tidied", [False, True], ids=["in the inbox", "in chunks"])
def test_on_a_full_disk_records_are_found_and_their_limit_can_be_lowered(tmp_path, is_tidied):
    (disk := tmp_path / "disk").mkdir()
    prefix = with_mount("-t tmpfs -o size=16m tmpfs", disk)
    with Server(tmp_path, 1, prefix, state_dir=disk / "state") as server:
        model = Recorded(server)
        frame = customers(30_000).assign(spend=np.random.default_rng(0).gamma(4, 400, 30_000))
        for _ in range(3):
            assert model.post("predict", as_csv(frame)).ok
        if is_tidied:
            model.state()
        model.predict("newest")
        with pytest.raises(OSError, match="No space"):
            Path(f"/proc/{server.process.pid}/root{disk}/filler").write_bytes(bytes(2**24))
        assert len(model.find("newest")) == 1
        assert model.state()["rows"] == 90_001
        assert model.state()["bytes"] > 2**20
        state = model.record(max_bytes=2**20)
        assert state["bytes"] <= state["max_bytes"] == 2**20
        assert (state["rows"] + state["evicted"], state["lost"]) == (90_001, 0)
        assert model.outcomes({"newest": "no"})["matched"] == 1


@pytest.mark.parametrize("route", ["predictions/secret-id", "recording"])
def test_what_is_erased_is_in_no_file_that_the_server_holds_open(model, route):
    model.predict("secret-id")
    (segment,) = model.folder.glob("inbox/*")
    with segment.open("rb") as file:  # as the worker holds it
        assert model.server.delete(f"{model.path}/{route}").status_code == 204
        assert b"secret-id" not in file.read()


def test_an_expired_record_leaves_the_disk_without_being_asked_for(model):
    model.predict("in-a-chunk")
    model.record(days=2 / 86_400)
    model.predict("in-the-inbox")
    eventually(lambda: not [*model.folder.glob("chunks/*"), *model.folder.glob("inbox/*")])
    assert model.outcomes({"in-a-chunk": "no", "in-the-inbox": "no"})["unmatched"] == 2


def test_a_shorter_time_expires_part_of_a_chunk(model):
    model.predict("older")
    time.sleep(3)
    model.predict("newer")
    model.record(days=2.9 / 86_400)
    model.record(days=1)
    assert model.export().id.tolist() == ["newer"]


def test_a_change_keeps_the_limits_that_it_leaves_out(model):
    model.record(days=180, max_bytes=2**40)
    state = model.record(negative_after_days=120)
    assert (state["days"], state["max_bytes"], state["negative_after_days"]) == (180, 2**40, 120)
    assert model.record(max_bytes=2**41)["days"] == 180
    assert model.record(days=20)["max_bytes"] == 2**41
    answer = model.server.put(f"{model.path}/recording?negative_after_days=30")
    assert "under days, which is 20" in refused(answer, 422, "invalid_option")


def test_past_the_size_limit_the_oldest_records_go(model):
    model.record(max_bytes=2**20)
    model.predict("first")
    frame = customers(50_000).assign(spend=np.random.default_rng(0).gamma(4, 400, 50_000))
    for _ in range(2):
        assert model.post("predict", as_csv(frame)).ok
    model.predict("last")
    state = model.state()
    assert 2**19 < state["bytes"] <= 2**20
    assert state["rows"] + state["evicted"] == 100_002
    assert model.outcomes({"first": "no", "last": "no"})["unmatched_ids"] == ["first"]


def test_the_records_of_a_damaged_model_still_expire(model):
    model.predict("a")
    model.record(days=2 / 86_400)
    (refs := model.server.registry / model.name / "refs.json").write_bytes(b"{")
    eventually(lambda: not [*model.folder.glob("chunks/*"), *model.folder.glob("inbox/*")])
    refs.unlink()
