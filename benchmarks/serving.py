"""One-row predictions, start-up and memory: each server on one core, and wrk on the other."""

import json
import time
from collections import Counter
from contextlib import ExitStack

from benchmarks import data, servers
from benchmarks.measuring import heading, median_loads, medians, megabytes, row
from benchmarks.servers import TOKEN
from logitd.options import CanaryOptions
from logitd.registry.aliases import set_canary
from logitd.registry.releases import publish
from logitd.registry.store import Store

ROUNDS = 5


def run(home):
    frame = data.table(5000, 10)
    frame.write_csv(training := home / "training.csv")
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        server.post_file("/models/m/train?target=y", training)
        data.bent_table(30_000).write_csv(bent := home / "bent.csv")
        effects = json.loads(server.post_file("/models/bent/train?target=y", bent).read_text())
    kinds = Counter(effect["kind"] for effect in effects["effects"])
    curved = f"logitd, {kinds['curve']} curves and {kinds['pair']} pairs"
    inside = {"features": data.bent_table(1, seed=1).drop("y").row(0, named=True)}
    store = Store(home / "models", 1)
    for _ in range(10_000):
        publish(store, "many", store.scorer("m").version, "import")
    for name, share in (("tenth", 0.1), ("half", 0.5)):
        for _ in range(2):
            publish(store, name, store.scorer("m").version, "import")
        set_canary(store, name, CanaryOptions(version=1, share=share))
    features = frame.drop("y").row(0, named=True)
    tensor = {"name": "x", "shape": [1, 10], "datatype": "FP64", "data": list(features.values())}
    ours, mlserver = servers.logitd(home, True), servers.mlserver(home, training, True)
    fastapi = servers.fastapi(home, True)
    calls = {
        "logitd": (ours, "/models/m/predict", {"features": features}),
        "logitd, 10,000 versions": (ours, "/models/many/predict", {"features": features}),
        "logitd, a tenth to a canary": (ours, "/models/tenth/predict", {"features": features}),
        "logitd, half to a canary": (ours, "/models/half/predict", {"features": features}),
        "logitd, a canary's id": (ours, "/models/half/predict?id=c-17", {"features": features}),
        curved: (ours, "/models/bent/predict", inside),
        "logitd, V2 protocol": (ours, "/v2/models/m/infer", {"inputs": [tensor]}),
        "FastAPI": (fastapi, "/predict", {"features": features}),
        "MLServer": (mlserver, "/v2/models/m/infer", {"inputs": [tensor]}),
    }

    names = ("logitd", "MLServer")
    rounds = [{name: _start(*calls[name]) for name in names} for _ in range(2 * ROUNDS)]
    starts = {name: medians(each[name] for each in rounds) for name in names}
    heading("Server", "Start to first prediction, s", "Memory, MB", "Time ratio", "Memory ratio")
    for name, (time_, memory) in starts.items():
        row(name, time_, memory, time_ / starts["MLServer"][0], memory / starts["MLServer"][1])
    print()

    with ExitStack() as stack:
        for server in (ours, mlserver, fastapi):
            stack.enter_context(server)
        results = median_loads(home, calls, TOKEN, ROUNDS)
    heading("Server", "Requests/s", "p99, ms", "Times FastAPI", "Times MLServer")
    for name, (rate, p99) in results.items():
        row(name, rate, p99, rate / results["FastAPI"][0], rate / results["MLServer"][0])


def _start(server, path, body):
    started = time.perf_counter()
    with server:
        server.wait_for(path, body)
        return time.perf_counter() - started, megabytes(server.pid)
