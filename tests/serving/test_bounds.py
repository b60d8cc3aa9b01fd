"""No request takes a serving worker's memory, and no answer is out of proportion."""

import json
import weakref

import numpy as np
import pandas as pd
import psutil
import pytest

from logitd.registry.releases import delete, publish
from logitd.registry.store import Store, size_in_memory
from tests.in_process import train
from tests.servers import Server, ok
from tests.tables import PEOPLE, PERSON, as_csv, measurements

LEVELS = [f"a level with a long name, number {number}" for number in range(45)]


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("alone"), 1, own_runners=True) as server:
        server.train(PEOPLE, "people", target="sex")
        server.train(as_csv(measurements(400, 300)), "wide", target="y", penalty="l2", strength=1)
        frame = pd.DataFrame({"k": LEVELS * 20, "y": np.arange(900) % 2})
        server.train(as_csv(frame), "levels", target="y")
        yield server


def peak_megabytes(server):
    (worker,) = psutil.Process(server.process.pid).children()
    with open(f"/proc/{worker.pid}/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1000


def test_large_and_odd_bodies_leave_the_worker_small(alone):
    count, row = 400_000, list(PERSON.values())
    tensor = {"name": "x", "datatype": "FP64", "shape": [count, 3], "data": [row] * count}
    whole = {f"x{place}": 5 for place in range(300)}
    for path, body, status in [
        ("/v2/models/people/infer", {"inputs": [tensor]}, 200),
        ("/models/people/invocations", {"dataframe_records": [PERSON] * count}, 200),
        ("/models/people/invocations", {"inputs": [[]] * 900_000}, 400),
        ("/v2/models/people/infer", {"inputs": [{}] * 100_000}, 400),
        ("/models/wide/predict", {"rows": [whole, *[{}] * 60_000]}, 200),
        ("/models/wide/predict", {"rows": [whole, *({f"k{n}": 1} for n in range(20_000))]}, 200),
        ("/models/people/predict", {"rows": [PERSON] * 20_000, "explain": True}, 200),
    ]:
        answer = alone.post(path, json.dumps(body))
        assert answer.status_code == status, answer.text[:500]
        assert status == 200 or len(answer.content) < 2000
    assert peak_megabytes(alone) < 200


@pytest.mark.parametrize("as_file", [False, True])
def test_only_the_first_errors_list_the_levels(alone, as_file):
    rows = [{"k": f"unseen. {number % 500}"} for number in range(2000)]
    answer = alone.post("/models/levels/predict", json=rows if as_file else {"rows": rows})
    assert answer.text.count(LEVELS[0]) == 20 * (1 if as_file else 2)
    assert len(answer.content) < 2000 * 250
    if as_file:
        assert "'k' is 'unseen. 499', which training never saw." in answer.text.splitlines()[-1]
    else:
        message = "'k' is 'unseen. 499', which training never saw."
        assert ok(answer)["predictions"][-1]["error"] == {
            "code": "invalid_feature",
            "detail": message,
            "errors": [{"column": "k", "message": message}],
        }


def test_rows_that_lack_an_input_keep_their_places_and_name_it(server):
    lacking = [{"age": 1, f"k{number}": 2} for number in range(30)]
    rows = [{"n": n} | row for n, row in enumerate([*lacking, PERSON, PERSON | {"age": "x"}])]
    answer = ok(server.post("/models/people/predict?keep=n", json={"rows": rows}))
    assert [row["n"] for row in answer["predictions"]] == list(range(32))
    *missing, good, bad = answer["predictions"]
    assert {row["error"]["errors"][0]["column"] for row in missing} == {"weight"}
    assert (answer["failed"], good["label"], bad["error"]["code"]) == (31, 1, "invalid_feature")


def test_the_cache_keeps_to_its_bytes_and_lets_deleted_versions_go(tmp_path):
    version = train(PEOPLE, target="sex")
    store = Store(tmp_path, cached_versions=100, cache_bytes=int(2.5 * size_in_memory(version)))
    for name in "abc":
        publish(store, name, version, "import")
    a, b = store.scorer("a"), weakref.ref(store.scorer("b"))
    assert store.scorer("a") is a
    c = weakref.ref(store.scorer("c"))
    assert store.scorer("a") is a
    assert b() is None
    delete(Store(tmp_path, 1), "c", None)
    assert c() is not None
    store.unload_deleted()
    assert c() is None


def test_a_request_goes_to_a_runner_by_its_size_alone(tmp_path):
    def read_by_runners():
        return sum(runner.io_counters().read_chars for runner in server.runners())

    def needs_runner(route, body, before=""):
        read = read_by_runners()
        ok(server.post(route, before + json.dumps(body)))
        return read_by_runners() > read

    publish(Store(tmp_path / "models", 1), "m", train(PEOPLE, target="sex"), "import")
    predict, invoke = "/models/m/predict", "/models/m/invocations"
    with Server(tmp_path, 1, own_runners=True) as server:
        for before in ("", "\r\n\t  ", " " * 50_000, "\N{ZERO WIDTH NO-BREAK SPACE} "):
            assert not needs_runner(predict, {"features": PERSON}, before)
            assert not needs_runner(invoke, {"inputs": PERSON}, before)
        assert not needs_runner(predict, {"rows": [PERSON] * 30_000})
        assert not needs_runner(predict, {"rows": [PERSON] * 800, "explain": True})
        for body in (
            {"rows": [PERSON] * 33_000},
            {"rows": [PERSON] * 900, "explain": True},
            {"rows": [PERSON | {"age": str(number)} for number in range(3000)]},
            {"rows": [PERSON | {"age": "old"}] * 3000},
            {"rows": [PERSON | {"k" * 5000: 1}, *[{}] * 1000], "keep": ["k" * 5000]},
        ):
            assert needs_runner(predict, body)


def test_no_result_from_a_runner_makes_the_worker_load_its_libraries(alone):
    for route in ("train?target=sex", "predict", "invocations", "evaluate", "compare?a=1"):
        assert alone.post(f"/models/people/{route}", PEOPLE).ok
    (worker,) = psutil.Process(alone.process.pid).children()
    loaded = [library.path for library in worker.memory_maps()]
    assert any("/numpy/" in path for path in loaded)
    assert not [path for path in loaded if "polars" in path or "/scipy/" in path]


def test_a_worker_keeps_no_long_text_of_a_callers(tmp_path):
    publish(Store(tmp_path / "models", 1), "m", train(PEOPLE, target="sex"), "import")
    with Server(tmp_path, 1) as server:
        for number in range(40):
            body = {"inputs": PERSON, "params": {"id_column": f"{number}{'x' * 3_000_000}"}}
            assert server.post("/models/m/invocations", json=body).status_code == 400
            names = ",".join(f"{number}.{n}" for n in range(8000))
            server.post(f"/models/m/predict?columns={names}", json={"features": PERSON})
        assert peak_megabytes(server) < 170
