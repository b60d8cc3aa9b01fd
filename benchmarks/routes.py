"""Every route and interface, on a small, a usual and a ten times larger input."""

import json
import os
import subprocess
import sys
from functools import partial

import requests

from benchmarks import data, servers
from benchmarks.measuring import heading, row, seconds
from benchmarks.servers import TOKEN
from logitd.client import Client

PAGES = ["/ui/models/{name}", "/ui/models/{name}/try", "/ui/models/{name}/versions"]
SIZES = {
    # name: rows, numbers, categories, versions
    "small": (100, 3, (3,), 2),
    "usual": (10_000, 20, (3, 5, 8, 12, 30), 100),
    "large": (100_000, 20, (3, 5, 8, 12, 300), 1000),
}


def run(home):
    with servers.logitd(home) as server, requests.Session() as session:
        server.wait_for("/readyz")
        session.headers.update(TOKEN)
        session.trust_env = False
        times = {}
        for size in SIZES:
            for name, call in _calls(home, server.url, session, size):
                times.setdefault(name, []).append(seconds(call, 3) * 1000)
    heading(
        "Milliseconds",
        *(f"{rows:,} rows, {versions:,} versions" for rows, *_, versions in SIZES.values()),
    )
    for name, taken in times.items():
        row(name, *taken)


def _calls(home, url, session, size):
    rows, numbers, levels, versions = SIZES[size]
    frame, model = data.table(rows, numbers, levels, seed=3), f"/models/{size}"
    path, inputs = home / f"{size}.csv", frame.drop("y")
    frame.write_csv(path)
    frame.write_parquet(home / "parquet")
    frame.write_excel(home / "xlsx.xlsx")
    files = {"CSV": path.read_bytes(), "JSON Lines": frame.write_ndjson().encode()}
    files |= {"Parquet": (home / "parquet").read_bytes(), "xlsx": (home / "xlsx.xlsx").read_bytes()}
    features, records = inputs.row(0, named=True), inputs.to_dicts()

    def request(method, route, body=None):
        body = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()

        def call():
            answer = session.request(method, url + route, data=body)
            assert answer.ok, answer.text
            return answer.content

        return call

    get, post = partial(request, "GET"), partial(request, "POST")
    for option in ("penalty=l2", "penalty=l1", "solver=gradient_descent", "baselines=true"):
        yield f"train, {option}", post(f"{model}/train?target=y&{option}", files["CSV"])
    wide = data.table(100, max(rows // 50, 20)).write_csv().encode()
    yield "train, 100 rows x 20, 200 and 2,000 columns", post("/models/wide/train?target=y", wide)
    for kind, content in files.items():
        yield f"train, {kind}", post(f"{model}/train?target=y", content)
        yield f"predict, {kind}", post(f"{model}/predict", content)
    yield "predict, CSV, explained", post(f"{model}/predict?explain=true", files["CSV"])
    yield "predict, CSV, with intervals", post(f"{model}/predict?interval=true", files["CSV"])
    yield "predict, rows", post(f"{model}/predict", {"rows": records})
    yield (
        "predict, one row, explained",
        post(f"{model}/predict?explain=true", {"features": features}),
    )
    yield "evaluate", post(f"{model}/evaluate", files["CSV"])
    yield "compare", post(f"{model}/compare?a=1", files["CSV"])
    tensors = [
        {
            "name": c.name,
            "shape": [rows],
            "datatype": "FP64" if c.dtype.is_float() else "BYTES",
            "data": c.to_list(),
        }
        for c in inputs
    ]
    yield "V2 infer", post(f"/v2{model}/infer", {"inputs": tensors})
    yield "MLflow invocations", post(f"{model}/invocations", {"dataframe_records": records})

    split = {"dataframe_split": {"columns": inputs.columns, "data": inputs.rows()}}
    yield "MLflow invocations, split", post(f"{model}/invocations", split)

    request("PUT", f"{model}/recording")()
    with_ids = frame.with_row_index("id").write_csv().encode()
    yield "predict, CSV, recorded", post(f"{model}/predict?id_column=id", with_ids)
    yield "outcomes", post(f"{model}/outcomes", with_ids)
    for route in ("/recording", "/predictions", "/predictions/7", "/performance"):
        yield f"GET model{route}", get(model + route)
    yield "train, on the records", post(f"{model}/train?recorded=true")
    request("DELETE", f"{model}/recording")()

    import_ = post(f"{model}/import", get(f"{model}/export")())
    for _ in range(versions):
        import_()
    yield "import", import_
    yield "promote", request("PUT", f"{model}/aliases/canary", {"version": "latest"})
    for route in ("", "/versions/latest", "/history", "/drift", "/schema"):
        yield f"GET model{route}", get(model + route)
    for kind in ("json", "onnx", "sql&table=t"):
        yield f"export, {kind.partition('&')[0]}", get(f"{model}/export?format={kind}")
    for route in ("/models", "/jobs", "/metrics", "/openapi.json", "/"):
        yield f"GET {route}", get(route)
    for page in PAGES:
        yield f"page {page}", get(page.replace("{name}", size))

    client = Client(url, token="benchmark")
    yield "client, one row", partial(client.predict, size, features)
    yield "client, train on a frame", partial(client.train, size, frame.to_pandas(), target="y")
    environment = os.environ | {"LOGITD_URL": url, "LOGITD_TOKEN": "benchmark"}
    for name, arguments in {
        "--help": [],
        "train": [path, "--name", size, "--target", "y"],
        "predict": [size, path],
        "show": [size],
    }.items():
        command = [sys.executable, "-m", "logitd", name, *arguments]
        yield (
            f"logitd {name}",
            partial(subprocess.check_output, command, env=environment, stderr=subprocess.DEVNULL),
        )
