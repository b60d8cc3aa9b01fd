"""Many rows at once: 10 to 10,000 as JSON, and 1,000,000 as CSV."""

import json
from contextlib import ExitStack
from functools import partial
from http.client import HTTPConnection

import polars as pl

from benchmarks import data, servers
from benchmarks.measuring import heading, load, p99_during, race, row
from benchmarks.servers import TOKEN


def run(home):
    with servers.logitd(home) as ours:
        ours.wait_for("/readyz")
        heading("Rows", "Scored by", "Time, ms", "logitd is faster by")
        _json_rows(home, ours)
        _csv(home, ours)
    _under_load(home)


def _report(what, times):
    for name, taken in times.items():
        row(what, name, taken * 1000, taken / times["logitd"])


def _json_rows(home, ours):
    """Each gets its JSON already serialised. MLflow gives labels, and the others probabilities."""
    frame = data.table(10_000, 10)
    frame.write_csv(training := home / "numbers.csv")
    ours.post_file("/models/numbers/train?target=y", training)
    with servers.mlserver(home, training) as mlserver, servers.mlflow(home, training) as mlflow:
        for rows in (10, 100, 1000, 10_000):
            calls = json_calls(frame.drop("y").head(rows), ours, mlserver, mlflow)
            _report(f"{rows:,} x 10, JSON", time_calls(calls, requests=10 if rows > 1000 else 50))


def json_calls(frame, ours, mlserver, mlflow):
    values, records = frame.to_numpy(), frame.to_dicts()
    tensor = {"name": "x", "shape": values.shape, "datatype": "FP64"}
    inputs = {"inputs": [tensor | {"data": values.ravel().tolist()}]}
    split = {"dataframe_split": {"columns": frame.columns, "data": values.tolist()}}
    asking, asking_peer = (
        inputs | {"outputs": [{"name": name}]} for name in ("probability", "predict_proba")
    )
    invocations = "/models/numbers/invocations"
    return {
        "logitd": (ours, "/v2/models/numbers/infer", asking),
        "logitd, named rows": (ours, "/models/numbers/predict", {"rows": records}),
        "logitd, MLflow's split": (ours, invocations, split),
        "logitd, MLflow's records": (ours, invocations, {"dataframe_records": records}),
        "MLServer": (mlserver, "/v2/models/m/infer", asking_peer),
        "MLflow": (mlflow, "/invocations", split),
        "MLflow, as records": (mlflow, "/invocations", {"dataframe_records": records}),
    }


def time_calls(calls, requests):
    """With the standard library's client: `requests` takes longer than a small batch does."""
    with ExitStack() as stack:
        posters = {}
        for name, (server, path, body) in calls.items():
            server.wait_for(path, body)
            connection = HTTPConnection(server.url.removeprefix("http://"))
            stack.callback(connection.close)
            content = json.dumps(body, separators=(",", ":")).encode()
            posters[name] = partial(_post, connection, path, content, requests)
        return {name: taken / requests for name, taken in race(posters, rounds=7).items()}


def _post(connection, path, content, requests):
    for _ in range(requests):
        connection.request("POST", path, content, TOKEN | {"Content-Type": "application/json"})
        answer = connection.getresponse()
        text = answer.read()
        assert answer.status == 200, text[:1000]


def _under_load(home):
    """The same tensors from eight callers at once, with each server on one core."""
    frame, training = data.table(10_000, 10).drop("y"), home / "numbers.csv"
    print()
    heading("Rows", "logitd, requests/s", "MLServer", "Times MLServer")
    with servers.logitd(home, True) as ours, servers.mlserver(home, training, True) as mlserver:
        for rows in (10, 100, 1000, 10_000):
            calls = json_calls(frame.head(rows), ours, mlserver, None)
            both = [calls["logitd"], calls["MLServer"]]
            for server, path, body in both:
                server.wait_for(path, body)
            rates = [load(home, s.url + path, body, TOKEN, 2, 8)[0] for s, path, body in both]
            row(rows, *rates, rates[0] / rates[1])


def _csv(home, ours):
    data.usual_table(20_000).write_csv(training := home / "usual.csv")
    large = data.usual_table(1_000_000, seed=1).drop("y")
    large.write_csv(source := home / "large.csv")
    ours.post_file("/models/usual/train?target=y&penalty=none", training)
    score = partial(ours.post_file, "/models/usual/predict", source)
    mean = pl.read_csv(score())["probability"].mean()
    with (
        servers.warm_script("score", training, source, home / "scores.csv") as (_, script),
        servers.mlflow(home, training) as mlflow,
    ):
        assert abs(script() - mean) < 1e-3, "the two do not give the same answers"
        mlflow.wait_for("/ping")
        invoke = partial(mlflow.post_file, "/invocations", source)
        times = race({"logitd": score, "pandas and scikit-learn": script, "MLflow": invoke})
    _report("1,000,000 x 25, CSV", times)

    url, body = f"{ours.url}/models/usual/predict", {"features": large.row(0, named=True)}
    rows = json.dumps({"rows": large.head(200_000).to_dicts()})
    (home / "rows.json").write_text(rows)
    for what, work in [
        ("that CSV", score),
        ("200,000 JSON rows", partial(ours.post_file, "/models/usual/predict", home / "rows.json")),
    ]:
        print(f"\nOne-row p99 while {what} is scored: {p99_during(work, url, body, TOKEN):.1f} ms")
