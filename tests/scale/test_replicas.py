"""Two servers on one registry, behind the nginx configuration that the compose profile uses."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.proxy import Site
from tests.servers import eventually, ok
from tests.tables import PEOPLE, PERSON


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as running:
        yield running


def test_replicas_share_versions_and_one_can_die_under_load(site):
    (first, second), front = site.replicas, site.front
    first.train(PEOPLE, "m", target="sex")
    assert second.predict("m", PERSON) == first.predict("m", PERSON)
    job = second.try_train(PEOPLE, "m", {"Prefer": "respond-async"}, target="sex", features="age")
    eventually(lambda: ok(first.get(job.headers["Location"]))["state"] == "succeeded")
    ok(second.put("/models/m/aliases/live", json={"version": 1, "force": True}))
    assert front.delete("/models/m/versions/9").json()["code"] == "unknown_version"
    right, answers, stop = first.predict("m", PERSON), [], threading.Event()
    assert right["version"] == 1

    def load():
        while not stop.is_set():
            answers.append(front.predict("m", PERSON))

    with ThreadPoolExecutor(4) as pool:
        callers = [pool.submit(load) for _ in range(4)]
        try:
            eventually(lambda: len(answers) > 100)
            assert front.train(PEOPLE, "m", target="sex")["version"] == 3
            first.kill()
            before = len(answers)
            eventually(lambda: len(answers) > before + 200)
        finally:
            stop.set()
    assert [caller.exception() for caller in callers] == [None] * 4
    assert answers == [right] * len(answers)
    assert front.train(PEOPLE, "m", target="sex")["version"] == 4
    assert [entry["version"] for entry in ok(front.get("/models/m"))["versions"]] == [1, 2, 3, 4]


def test_a_replica_is_found_at_a_new_address(site):
    site.front.train(PEOPLE, "m", target="sex")
    for replica in site.replicas:
        replica.kill()
    assert site.front.try_predict("m", PERSON).status_code == 502
    site.names.addresses = []
    site.start_replica("127.0.0.4")
    eventually(lambda: site.front.try_predict("m", PERSON).ok, 10)
