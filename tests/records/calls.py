"""A model whose predictions are recorded, and short ways to call its routes."""

import io
from urllib.parse import quote

import pandas as pd

from tests.servers import ok
from tests.tables import CUSTOMER, as_csv, customers


class Recorded:
    def __init__(self, server, table=None, name=None, **options):
        """With a `name`, the model is there already."""
        table = as_csv(customers()) if table is None else table
        self.server = server
        self.name = name or server.train(table, **{"target": "left"} | options)["model"]
        self.path = f"/models/{self.name}"
        self.folder = server.state_dir / "records" / self.name
        if not name:
            self.record(days=90)

    def record(self, **options):
        return ok(self.server.put(f"{self.path}/recording", json=options))

    def state(self):
        return ok(self.server.get(f"{self.path}/recording"))

    def predict(self, id=None, features=CUSTOMER):
        return ok(self.post("predict", json={"features": features, "id": id}))

    def post(self, route, data=None, json=None, **options):
        return self.server.post(f"{self.path}/{route}", data, json=json, params=options)

    def at(self, id):
        return f"{self.path}/predictions/{quote(id, safe='')}"

    def find(self, id):
        return ok(self.server.get(self.at(id)))["predictions"]

    def outcomes(self, by_id, **options):
        rows = [{"id": id, "outcome": outcome} for id, outcome in by_id.items()]
        return ok(self.post("outcomes", json=rows, **options))

    def export(self, **options):
        answer = self.server.get(f"{self.path}/predictions", params=options | {"format": "parquet"})
        assert answer.ok, answer.text
        return pd.read_parquet(io.BytesIO(answer.content))

    def live_through(self, frame, prefix):
        """Predict the rows, and then post their outcomes."""
        table = as_csv(frame.assign(id=[f"{prefix}{n}" for n in range(len(frame))]))
        assert self.post("predict", table, id_column="id").ok
        assert ok(self.post("outcomes", table))["matched"] == len(frame)

    def performance(self, **options):
        return ok(self.server.get(f"{self.path}/performance", params=options))

    def on_disk(self):
        """All that its files hold, unpacked."""
        chunks = [pd.read_parquet(path).to_csv() for path in self.folder.glob("chunks/*")]
        others = [path.read_bytes() for path in self.folder.rglob("*") if path.is_file()]
        return "".join(chunks).encode() + b"".join(others)
