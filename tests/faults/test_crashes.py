"""Whenever a process dies, what was acknowledged is there, and nothing is there in part."""

import contextlib
import itertools
import os
import random
import threading
import time

import psutil
import pytest
import requests

from logitd.options import PromoteOptions
from logitd.registry import aliases, releases
from logitd.registry.store import Store
from tests.faults.sizes import size
from tests.in_process import train
from tests.servers import Server, eventually, is_alive, ok
from tests.tables import PEOPLE, PERSON


def test_kills_during_training_and_promotion_lose_nothing(tmp_path):
    versions, promoted, stop, turn = {}, [1], threading.Event(), random.Random(0)

    def keep_training():
        while not stop.is_set():
            with contextlib.suppress(requests.RequestException):
                if (answer := server.try_train(PEOPLE, "m", target="sex")).status_code == 201:
                    versions[answer.json()["version"]] = answer.json()
            time.sleep(0.005)

    def keep_promoting():
        """Each move is to a higher number, and has an alias of its own as a witness."""
        while not stop.is_set():
            newest = max(list(versions), default=1)
            with contextlib.suppress(requests.RequestException):
                if all(
                    server.put(f"/models/m/aliases/{alias}", json={"version": newest}).ok
                    for alias in (f"at-{newest}", "live")
                ):
                    promoted.append(newest)
            time.sleep(0.005)

    with Server(tmp_path, own_runners=True) as server:
        server.train(PEOPLE, "m", target="sex")
        threads = [threading.Thread(target=x) for x in (keep_training, keep_promoting)]
        try:
            for thread in threads:
                thread.start()
            for kill in range(size(6, 200)):
                count = len(versions)
                eventually(lambda count=count: len(versions) > count, 60)
                time.sleep(turn.random() * 0.1)
                if kill % 3 == 0:
                    runners = server.runners()
                    server.kill()
                    eventually(lambda runners=runners: not any(map(is_alive, runners)))
                    server.start()
                else:
                    workers = psutil.Process(server.process.pid).children()
                    turn.choice(workers if kill % 3 == 1 else server.runners()).kill()
        finally:
            stop.set()
            for thread in threads:
                thread.join()

        model = ok(server.get("/models/m?limit=10000"))
        assert model["aliases"]["live"] >= max(promoted) > 1
        assert all(model["aliases"][f"at-{number}"] == number for number in promoted[1:])
        for number, answer in versions.items():
            stored = ok(server.get(f"/models/m/versions/{number}"))
            assert stored == answer | {"serving": number == model["serving"]}
        for entry in model["versions"]:
            assert server.predict(f"m/versions/{entry['version']}", PERSON)["label"] == 1


class PowerCut(BaseException):
    pass


@pytest.mark.parametrize("change", ["publish", "promote", "delete"])
def test_a_change_that_stops_at_any_write_is_whole_or_absent(tmp_path, monkeypatch, change):
    draft, outcomes = train(PEOPLE, target="sex"), set()
    for step in itertools.count():
        store, calls = Store(tmp_path / str(step), 4), itertools.count()
        for _ in range(2):
            releases.publish(store, "m", draft, "train")

        def failing(real, step=step, calls=calls):
            def call(*arguments, **named):
                if next(calls) >= step:
                    raise PowerCut
                return real(*arguments, **named)

            return call

        with monkeypatch.context() as patch, contextlib.suppress(PowerCut):
            for name in ("fsync", "rename", "replace", "unlink", "rmdir"):
                patch.setattr(os, name, failing(getattr(os, name)))
            {
                "publish": lambda s: releases.publish(s, "m", draft, "train"),
                "promote": lambda s: aliases.promote(s, "m", "live", PromoteOptions(version=1)),
                "delete": lambda s: releases.delete(s, "m", "1"),
            }[change](store)
            break
        refs = store.refs("m")
        happened = (list(refs.numbers()), refs.aliases) != ([1, 2], {})
        outcomes.add(happened)
        newest = releases.publish(store, "m", draft, "train").version
        assert len(store.history(store.refs("m"))) == 3 + happened
        assert [store.read_version("m", n).version for n in store.refs("m").numbers()] == [
            *refs.numbers(),
            newest,
        ]
    assert outcomes == {False, True}
