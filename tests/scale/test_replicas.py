"""Two servers on one registry, behind the nginx configuration that the compose profile uses."""

import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.servers import Server, eventually, ok, program
from tests.tables import PEOPLE, PERSON, ROOT


@pytest.fixture
def site(tmp_path):
    first, second, front = (Server(tmp_path, workers=1, token="t") for _ in range(3))
    included = (ROOT / "deploy/nginx.conf").read_text().replace("8080", f"127.0.0.1:{front.port}")
    for number, replica in enumerate((first, second), 1):
        included = included.replace(f"replica-{number}:8000", f"127.0.0.1:{replica.port}")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    config = f"daemon off; master_process off; pid pid; events {{}} http {{ {paths}\n{included} }}"
    (tmp_path / "nginx.conf").write_text(config)
    command = [program("nginx", "/usr/sbin"), "-p", tmp_path, "-c", "nginx.conf", "-e", "nginx.log"]
    with first, second, subprocess.Popen(command) as nginx:
        try:
            eventually(lambda: front.get("/readyz").ok)
            yield first, second, front
        finally:
            nginx.terminate()


def test_replicas_share_versions_and_one_can_die_under_load(site):
    first, second, front = site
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
