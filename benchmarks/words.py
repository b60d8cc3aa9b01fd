"""Free text, against TF-IDF with scikit-learn: loss on fresh rows, training time, and serving."""

import json
from functools import partial

import polars as pl

from benchmarks import data, servers
from benchmarks.measuring import heading, median_loads, row, seconds
from benchmarks.servers import TOKEN
from tests.tables import REAL_DATA


def _tables():
    if REAL_DATA.is_dir():
        reviews = pl.read_csv(REAL_DATA / "reviews.csv.gz").sample(fraction=1, shuffle=True, seed=0)
        yield "reviews", reviews.select(text="review", y="sentiment")
    yield "made-up short texts", data.texts(250_000)


def run(home):
    training, fresh = home / "training.csv", home / "fresh.csv"
    heading("Table", "Rows", "Log-loss", "scikit-learn's", "Time, s", "scikit-learn's", "Ratio")
    with servers.logitd(home) as server:
        server.wait_for("/readyz")
        for name, frame in _tables():
            rows = len(frame) * 4 // 5
            frame[:rows].write_csv(training)
            frame[rows:].write_csv(fresh)
            train = partial(server.post_file, "/models/m/train?target=y&force=true", training)
            taken = seconds(train, 3)
            answer = json.loads(server.post_file("/models/m/evaluate", fresh).read_text())
            their_time, their_loss = servers.script("words", training, fresh)
            losses = (f"{loss:.4f}" for loss in (answer["metrics"]["log_loss"], their_loss))
            row(name, rows, *losses, taken, their_time, their_time / taken)

    body = {"features": {"text": frame["text"][-1]}}
    ours, theirs = servers.logitd(home, True), servers.fastapi(home, True, "words:app", "words")
    with ours, theirs:
        calls = {"logitd": (ours, "/models/m/predict", body), "FastAPI": (theirs, "/predict", body)}
        results = median_loads(home, calls, TOKEN, 3)
    print()
    heading("One text", "Requests/s", "p99, ms", "Times FastAPI with scikit-learn")
    for name, (rate, p99) in results.items():
        row(name, rate, p99, rate / results["FastAPI"][0])
