"""What a container or a process supervisor does to a server."""

import math
import shutil
import socket
import subprocess

import psutil
import pytest

from logitd.cores import cpu_quota, default_cores
from logitd.settings import Settings
from tests.servers import Server, eventually, is_alive
from tests.tables import PEOPLE, PERSON


def test_workers_end_with_a_master_that_is_killed_and_a_restart_gets_the_port(tmp_path):
    with Server(tmp_path, own_runners=True) as server:
        server.train(PEOPLE, "m", target="sex")
        orphans = psutil.Process(server.process.pid).children(recursive=True)
        with socket.create_connection(("127.0.0.1", server.port)) as stalled:
            stalled.sendall(b"POST /models/m/train HTTP/1.1\r\nContent-Length: 9\r\n\r\n")
            server.process.kill()
            server.process.wait()
            eventually(lambda: not any(map(is_alive, orphans)), 15)
        assert server.start().predict("m", PERSON)["label"] == 1


def test_the_address_of_a_kubernetes_service_is_not_taken_for_the_port(monkeypatch):
    monkeypatch.setenv("LOGITD_PORT", "tcp://10.96.0.12:80")
    assert (Settings().port, Settings(port=9000).port) == (8000, 9000)
    monkeypatch.setenv("LOGITD_PORT", "eighty")
    with pytest.raises(ValueError, match="port"):
        Settings()


@pytest.mark.parametrize("shared_memory", ["rw", "ro"])
def test_a_server_needs_to_write_only_to_its_own_directories(tmp_path, shared_memory):
    unshare = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.call([*unshare, "true"]):
        pytest.skip("mount namespaces are not allowed here")
    script = f"""
        mount --bind {tmp_path} {tmp_path}
        for path in / /tmp /var/tmp "$PWD"; do
            mountpoint -q "$path" || mount --rbind "$path" "$path"
            mount -o remount,bind,ro "$path"
        done
        mount -t tmpfs -o {shared_memory} tmpfs /dev/shm
        cd "$PWD" && ! mktemp && exec "$@"
    """
    with Server(tmp_path, 1, [*unshare, "sh", "-ec", script, "sh"]) as server:
        server.train(PEOPLE, "m", target="sex")
        assert server.post("/models/m/predict", PEOPLE).headers["X-Rows"] == "500"


V1 = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("groups", "files", "quota"),
    [
        ("0::/", {"cpu.max": "150000 100000\n"}, 1.5),
        ("0::/", {"cpu.max": "max 100000\n"}, math.inf),
        ("0::/a/b", {"a/b/cpu.max": "400000 100000\n", "a/cpu.max": "50000 25000\n"}, 2),
        ("2:cpu,cpuacct:/docker/1\n0::/", V1 | {"cpu/cpu.cfs_quota_us": "50000\n"}, 0.5),
        ("2:cpu:/\n1:memory:/a", V1 | {"cpu/cpu.cfs_quota_us": "-1\n"}, math.inf),
    ],
)
def test_the_quota_is_the_least_of_a_cgroup_and_those_above_it(tmp_path, groups, files, quota):
    assert cpu_quota(tmp_path) == math.inf
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == quota


def test_a_large_host_without_a_quota_gets_a_bounded_number_of_threads(monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(192))
    monkeypatch.setattr("logitd.cores.cpu_quota", lambda: math.inf)
    assert default_cores.__wrapped__() == 8


def test_workers_and_threads_follow_the_cores_that_are_set(tmp_path):
    assert [Settings(cores=cores).workers for cores in (1, 3, 64)] == [1, 3, 4]
    threads = []
    for cores in (1, 8):
        with Server(tmp_path, workers=1, cores=cores, own_runners=True) as server:
            server.train(PEOPLE, target="sex")
            threads += [runner.num_threads() for runner in server.runners()]
    assert threads[0] + 7 <= threads[1]
