"""Tables larger than memory: streamed under a memory cap, and on a Dask cluster against dask-ml."""

import json
import statistics
import subprocess
import time
from contextlib import ExitStack
from functools import partial

import requests

from benchmarks import data, servers
from benchmarks.measuring import heading, peak_megabytes, row, seconds
from benchmarks.servers import HERE, TOKEN
from tests.servers import free_port


def run(home):
    (root := home / "data").mkdir()
    for number in range(40):
        data.table(500_000, 20, seed=number).write_parquet(root / f"{number:02}.parquet")
    _streamed(home, root)
    print()
    _on_a_cluster(home, root)


def _train(server, source):
    answer = requests.post(
        f"{server.url}/models/m/train", params={"target": "y", "source": source}, headers=TOKEN
    )
    assert answer.ok, answer.text
    return answer.json()


def _streamed(home, root):
    heading(
        "Rows x 20, each process capped at 2 GB",
        "Time, s",
        "Seconds per million rows",
        "Peak memory, MB",
    )
    with servers.logitd(home, prefix=["prlimit", f"--as={2 * 10**9}"], data_root=root) as server:
        server.wait_for("/readyz")
        _train(server, "00.parquet")
        for millions, source in [(2, "0[0-3].parquet"), (5, "0*"), (10, "[01]*"), (20, "*")]:
            started = time.perf_counter()
            _train(server, source)
            taken = time.perf_counter() - started
            memory = peak_megabytes(server.pid, partial(_train, server, source))
            row(f"{millions},000,000", taken, taken / millions, memory)


def _on_a_cluster(home, root):
    """Both start from the files, on the same two workers of one thread each."""
    bin_, port = servers.environment("dask-ml"), free_port()
    address = f"tcp://127.0.0.1:{port}"
    quiet = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    commands = [
        ["scheduler", "--port", port],
        ["worker", address, "--nworkers", 2, "--nthreads", 1],
    ]
    with ExitStack() as stack:
        for command in commands:
            stack.enter_context(servers.Process(home, [bin_ / "dask", *command, *quiet], port))
        server = stack.enter_context(
            servers.logitd(home, python=bin_ / "python", data_root=root, dask_address=address)
        )
        server.wait_for("/readyz")
        train = partial(_train, server, "0*")
        loss = str(train()["fit"]["loss_trace"][-1])
        peer = [bin_ / "python", HERE / "peers/dask_ml_fit.py", address, f"{root}/0*.parquet", loss]
        rounds = [
            {"logitd": seconds(train, 1)} | json.loads(subprocess.check_output(peer))
            for _ in range(3)
        ]
    times = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    heading("5,000,000 x 20 on Dask", "Time, s", "logitd is faster by")
    for name, taken in times.items():
        row(name, taken, taken / times["logitd"])
