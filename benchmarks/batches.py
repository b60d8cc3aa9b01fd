"""Many rows at once: 10,000 as JSON, and 1,000,000 as CSV."""

import json
from functools import partial

import polars as pl
import requests

from benchmarks import data, servers
from benchmarks.measuring import heading, p99_during, race, row
from benchmarks.servers import TOKEN


def run(home):
    with servers.logitd(home) as ours:
        ours.wait_for("/readyz")
        heading("Rows", "Scored by", "Time, ms", "logitd is faster by")
        _json_rows(home, ours)
        _csv(home, ours)


def _report(what, times):
    for name, taken in times.items():
        row(what, name, taken * 1000, taken / times["logitd"])


def _json_rows(home, ours):
    """Each gets its JSON already serialised. MLflow gives labels, and the others probabilities."""
    frame = data.table(10_000, 10)
    frame.write_csv(training := home / "numbers.csv")
    ours.post_file("/models/numbers/train?target=y", training)
    frame = frame.drop("y")
    values = frame.to_numpy()
    tensor = {
        "name": "x",
        "shape": values.shape,
        "datatype": "FP64",
        "data": values.ravel().tolist(),
    }
    asking = {"inputs": [tensor], "outputs": [{"name": "probability"}]}
    asking_peer = asking | {"outputs": [{"name": "predict_proba"}]}
    split = {"dataframe_split": {"columns": frame.columns, "data": values.tolist()}}
    with servers.mlserver(home, training) as mlserver, servers.mlflow(home, training) as mlflow:
        calls = {
            "logitd": (ours, "/models/numbers/predict", {"rows": frame.to_dicts()}),
            "logitd, V2 protocol": (ours, "/v2/models/numbers/infer", asking),
            "MLServer": (mlserver, "/v2/models/m/infer", asking_peer),
            "MLflow": (mlflow, "/invocations", split),
            "MLflow, as records": (mlflow, "/invocations", {"dataframe_records": frame.to_dicts()}),
        }
        for server, path, body in calls.values():
            server.wait_for(path, body)
        with requests.Session() as session:
            session.trust_env = False
            times = race({name: _poster(session, *call) for name, call in calls.items()}, 60)
    _report("10,000 x 10, JSON", times)


def _poster(session, server, path, body):
    content = json.dumps(body, separators=(",", ":")).encode()
    headers = TOKEN | {"Content-Type": "application/json"}
    return lambda: session.post(server.url + path, content, headers=headers).raise_for_status()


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
