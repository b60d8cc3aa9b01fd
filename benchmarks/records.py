"""What recording costs a prediction, and how long 10,000,000 records take to use."""

import statistics
import time
from functools import partial

import numpy as np
import polars as pl
import requests

from benchmarks import data, servers
from benchmarks.measuring import heading, load, p99_during, race, row, seconds
from benchmarks.servers import TOKEN

FILE_ROWS, FILES = 1_000_000, 10


def run(home):
    one_row(home)
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        files(home, server)
        fill(home, server)
        use(home, server)


def _call(server, method, path, **arguments):
    answer = requests.request(method, server.url + path, headers=TOKEN, **arguments)
    assert answer.ok, answer.text
    return answer


def _train_two(home, server, frame, name):
    """The same model twice: as `name`, which is recorded, and as `name`-off."""
    frame.write_csv(training := home / "training.csv")
    for model in (name, f"{name}-off"):
        server.post_file(f"/models/{model}/train?target=y&form=linear", training)
    _call(server, "PUT", f"/models/{name}/recording")


def one_row(home, rounds=7, duration=4):
    frame = data.table(5000, 10)
    body = {"features": frame.drop("y").row(0, named=True)}
    with servers.logitd(home, True) as ours, servers.fastapi(home, True) as fastapi:
        ours.wait_for("/readyz")
        fastapi.wait_for("/predict", body)
        _train_two(home, ours, frame, "one")
        urls = {
            "logitd, recording": f"{ours.url}/models/one/predict",
            "logitd": f"{ours.url}/models/one-off/predict",
            "FastAPI": f"{fastapi.url}/predict",
        }
        results = [
            {name: load(home, url, body, TOKEN, duration)[0] for name, url in urls.items()}
            for _ in range(rounds)
        ]
        _call(ours, "DELETE", "/models/one/recording")
    rates = {name: statistics.median(each[name] for each in results) for name in urls}
    heading("One row, one core", "Requests/s", "Times FastAPI")
    for name, rate in rates.items():
        row(name, rate, rate / rates["FastAPI"])
    print()


def files(home, server):
    _train_two(home, server, data.usual_table(20_000), "files")
    data.usual_table(FILE_ROWS, seed=1).write_csv(source := home / "large.csv")

    steps = {
        "off": partial(server.post_file, "/models/files-off/predict", source),
        "on": partial(server.post_file, "/models/files/predict", source),
        "moving the records into Parquet, later": partial(
            _call, server, "GET", "/models/files/recording"
        ),
    }
    times = race(steps, rounds=5)
    _call(server, "DELETE", "/models/files/recording")
    heading("1,000,000 x 25, CSV, with recording", "Time, ms", "Times as long")
    for name, taken in times.items():
        row(name, taken * 1000, taken / times["off"])
    print()


def fill(home, server):
    """Every record has an id of its own and an outcome."""
    _train_two(home, server, data.usual_table(20_000), "many")
    frame = data.usual_table(FILE_ROWS, seed=1)
    for number in range(FILES):
        ids = pl.format("order-{}", pl.int_range(FILE_ROWS) + number * FILE_ROWS)
        frame.with_columns(id=ids).write_parquet(source := home / "large.parquet")
        server.post_file("/models/many/predict?id_column=id", source)
        server.post_file("/models/many/outcomes", source)


def use(home, server):
    random, path = np.random.default_rng(0), "/models/many"
    numbers = random.choice(FILE_ROWS * FILES, 100_000, replace=False)
    outcomes = pl.DataFrame({"id": [f"order-{n}" for n in numbers], "outcome": numbers % 2})
    call = partial(_call, server)
    calls = {
        "post 100,000 outcomes": partial(
            call, "POST", f"{path}/outcomes", data=outcomes.write_csv()
        ),
        "performance": partial(call, "GET", f"{path}/performance"),
        "find one id": partial(call, "GET", f"{path}/predictions/order-{numbers[0]}"),
    }
    state = call("GET", f"{path}/recording").json()
    url = f"{server.url}{path}-off/predict"
    body = {"features": data.usual_table(1).row(0, named=True)}
    heading(
        f"{state['rows']:,} records, {state['bytes'] / 1e9:.1f} GB", "Time, s", "One-row p99, ms"
    )
    row("idle", "", p99_during(partial(time.sleep, 0.5), url, body, TOKEN))
    for name, work in calls.items():
        row(name, seconds(work, 2), p99_during(work, url, body, TOKEN))
