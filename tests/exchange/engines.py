"""The programs that run exports. Each gives a (probability, label) per row, or two Nones."""

import math

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest

from tests.servers import new_name, ok
from tests.tables import with_outcome

UNSCORED = (None, None)
TYPES = {"number": "DOUBLE PRECISION", "category": "TEXT", "date": "TEXT"}


def imported(server, features, coefficients, **fields):
    """The version document of a described model."""
    description = {"target": "y", "positive": 1, "negative": 0, "intercept": 0.25}
    description |= {"features": features, "coefficients": coefficients, **fields}
    return ok(server.post(f"/models/{new_name()}/import", json=description), 201)


def clock_times(zone):
    """A year of times in a zone, or in none, whose hour bears on `y`."""
    times = pd.date_range("2024-01-01", periods=900, freq="7h", tz="UTC").tz_convert(zone)
    return with_outcome(pd.DataFrame({"at": times}), np.sin(times.hour))


def export(server, version, **options):
    response = server.get(f"/models/{version['model']}/export", params=options)
    assert response.status_code == 200, response.text
    return response


def served(server, version, rows):
    """What an export must give."""
    answer = ok(server.post(f"/models/{version['model']}/predict", json={"rows": rows}))
    return [
        UNSCORED if "error" in one else (pytest.approx(one["probability"], abs=1e-9), one["label"])
        for one in answer["predictions"]
    ]


def quoted(name):
    return '"' + name.replace('"', '""') + '"'


class Database:
    def __init__(self, server, name, connection):
        self.server, self.name, self.execute = server, name, connection.execute

    def load(self, table, types, rows):
        columns = ", ".join(f"{quoted(name)} {kind}" for name, kind in types.items())
        self.execute(f"DROP TABLE IF EXISTS {table}")
        self.execute(f"CREATE TABLE {table} ({columns})")
        marks = ", ".join(["%s" if self.name == "postgres" else "?"] * len(types))
        self.execute(
            f"INSERT INTO {table} VALUES {', '.join([f'({marks})'] * len(rows))}",
            [row[name] for row in rows for name in types],
        )

    def score(self, version, rows, **types):
        usual = {feature["name"]: TYPES[feature["type"]] for feature in version["features"]}
        self.load(version["model"], usual | types, rows)
        return self.execute(export(self.server, version, format="sql").text).fetchall()


class Runtime:
    name = "onnx"

    def __init__(self, server):
        self.server = server

    def load(self, version):
        content = export(self.server, version, format="onnx").content
        onnx.checker.check_model(content, full_check=True)
        return onnxruntime.InferenceSession(content)

    def score(self, version, rows):
        session, feed = self.load(version), {}
        for feature, given in zip(version["features"], session.get_inputs(), strict=True):
            cells = [row[feature["name"]] for row in rows]
            if feature["type"] == "number":
                feed[given.name] = np.array(cells, np.float64)
            else:
                feed[given.name] = np.array([cell or "" for cell in cells], object)
        scores = np.transpose(session.run(["probability", "label"], feed)).tolist()
        return [tuple(None if math.isnan(x) else x for x in pair) for pair in scores]
