"""In the caller's process, models, answers and errors are those that a server gives."""

import io
import json
import os
import pickle
import subprocess
import sys
from datetime import datetime
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from distributed import LocalCluster
from polars.testing import assert_frame_equal

import logitd
from logitd import library
from tests.servers import new_name
from tests.tables import CUSTOMER, ROOT, as_csv, bent, customers

STAMP = dict.fromkeys(["model", "created_at"])


@pytest.fixture(scope="module")
def client(server):
    with logitd.Client(server.url) as connected:
        yield connected


def typed(rows=600, seed=0):
    frame = customers(rows, seed)
    return frame.assign(
        months=frame.months.astype("Int64").mask(frame.index % 13 == 0),
        spend=frame.spend.astype("float32"),
        plan=frame.plan.astype("category"),
        paper=(frame.paper == "yes").astype("boolean").mask(frame.index % 11 == 0),
        left=frame.left == "yes",
        seen=pd.date_range("2024", periods=rows, freq="7h", tz="UTC"),
        floor=frame.index % 4,
    )


@pytest.fixture(scope="module")
def both(client):
    """A model with every common type of input, here and by its name on the server."""
    model = logitd.fit(typed(), target="left", dates="seen", categorical=["floor"])
    return model, client.import_model(name := new_name(), model) and name


def outcome_of(function, *arguments, **options):
    try:
        answer = function(*arguments, **options)
    except logitd.LogitdError as error:
        return type(error), error.status, error.code, str(error), error.errors
    return answer | STAMP


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (customers(), {"target": "left", "decreasing": "months", "reference": {"plan": "plus"}}),
        (typed(), {"target": "left", "dates": ["seen"], "penalty": None}),
        (pl.from_pandas(bent(1500)), {"target": "y"}),
        (customers().to_dict("records"), {"target": "left", "threshold": np.float32(0.3)}),
        (ROOT / "examples/people.csv", {"target": "sex"}),
        (customers(), {}),
        (customers(), {"target": "lfet"}),
        (customers(), {"target": "plan"}),
        (customers(), {"target": "left", "class_weight": "balanced"}),
        (customers(), {"target": "left", "threshold": 2}),
        (customers().head(0), {"target": "left"}),
        (b"%PDF-1.4", {"target": "left"}),
    ],
)
def test_a_fit_gives_the_servers_version_or_its_error(client, table, options):
    here = outcome_of(lambda: logitd.fit(table, **options).document)
    assert here == outcome_of(client.train, new_name(), table, **options)


def test_a_fit_can_be_like_another_and_reports_its_stages():
    first, stages = logitd.fit(customers(), target="left", exclude="paper", threshold=0.3), []
    second = logitd.fit(customers(seed=1), like=first, progress=lambda s, _: stages.append(s))
    assert (second.document["threshold"], second.document["left_out"]) == (0.3, ["paper", "left"])
    assert stages[:2] == ["reading", "fitting"]
    with pytest.raises(TypeError, match="takes a model"):
        logitd.fit(customers(), like="latest")


ROW = CUSTOMER | {"paper": "true", "seen": "2024-03-05 17:30", "floor": "2"}
CELLS = [None, np.nan, pd.NA, pd.NaT, np.inf, True, 2, np.int64(2), np.float32(0.1), Decimal(3)]
CELLS += ["", "new", "12", 1e9, [1], datetime(2024, 3, 5), np.datetime64("2024-03-05T17:30")]


@pytest.mark.parametrize("options", [{}, {"on_unknown": "average", "explain": True}])
def test_a_row_gets_the_servers_answer_or_its_error(client, both, options):
    model, name = both
    rows = [ROW, pd.Series(ROW), {}, {key.upper(): cell for key, cell in ROW.items()}]
    for row in rows + [ROW | {key: cell} for key in ROW for cell in CELLS]:
        here = outcome_of(model.predict, row, **options)
        assert here == outcome_of(client.predict, name, row, **options), row


@pytest.mark.parametrize("options", [{}, {"keep": ["plan"], "interval": True}, {"treshold": 1}])
@pytest.mark.parametrize(
    "make",
    [
        lambda: [ROW, ROW | {"months": "old"}, {}],
        lambda: iter([ROW, ROW]),
        lambda: [],
        lambda: as_csv(typed(20)),
        lambda: io.StringIO(json.dumps(ROW)),
        lambda: as_csv(customers(20)),
    ],
)
def test_rows_and_files_get_the_servers_answer_or_its_error(client, both, make, options):
    model, name = both
    here = outcome_of(model.predict, make(), **options)
    assert here == outcome_of(client.predict, name, make(), **options)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (typed(200, 1), {"by": ["plan", "spend"], "threshold": 0.3}),
        (as_csv(typed(200, 1).assign(floor=lambda frame: frame.index % 5)), {}),
        (typed(200, 1), {"by": "region"}),
        (typed(200, 1), {"treshold": 0.3}),
    ],
)
def test_an_evaluation_is_the_servers_or_its_error(client, both, table, options):
    model, name = both
    here = outcome_of(model.evaluate, table, **options)
    assert here == outcome_of(client.evaluate, name, table, **options)


FRAMES = {
    "typed": typed(100, 1).set_axis(range(200, 0, -2)),
    "held by pyarrow": typed(100, 1)
    .astype({"spend": float})
    .convert_dtypes(dtype_backend="pyarrow"),
    "with nothing to remark": typed(100, 1).dropna(),
    "some rows fail": typed(100).assign(months=["old", "12", "1e9", None] * 25),
    "every row fails": typed(30).assign(plan="new"),
    "numbers as text": typed(100).assign(months=["1,234", "$12", "NA", " 7"] * 25),
    "other spellings": typed(100).rename(columns=str.upper).assign(FLOOR=[1.0, 2.0] * 50),
}


@pytest.mark.parametrize("kind", ["pandas", "polars"])
@pytest.mark.parametrize(
    "options", [{}, {"keep": "*", "explain": True, "interval": True, "id_column": "floor"}]
)
@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_a_frame_gets_the_clients_frame(client, both, frame, options, kind, monkeypatch):
    monkeypatch.setattr(library, "_ROWS_IN_A_PART", 16)
    (model, name), frame = both, frame if kind == "pandas" else pl.from_pandas(frame)
    here, there = model.predict(frame, **options), client.predict(name, frame, **options)
    if kind == "polars":
        assert_frame_equal(here, there, check_dtypes=there["label"].count() > 0, rel_tol=1e-12)
    elif there.label.count():
        pd.testing.assert_frame_equal(here, there, rtol=1e-12)
    else:  # here the columns keep their types
        assert here.error.equals(there.error)
        assert here.probability.isna().all()


def test_a_frame_that_lacks_an_input_raises_and_an_empty_one_does_not(both):
    model, _ = both
    with pytest.raises(logitd.LogitdError, match="Is 'monts' meant") as raised:
        model.predict(typed(5).rename(columns={"months": "monts"}))
    assert raised.value.code == pickle.loads(pickle.dumps(raised.value)).code == "missing_column"
    empty = model.predict(typed(5).head(0))
    assert (len(empty), empty.probability.dtype) == (0, float)


def test_a_model_is_the_same_once_saved_pickled_or_exported(client, both, tmp_path):
    model, name = both
    model.save(tmp_path / "m.json")
    copies = [logitd.load(tmp_path / "m.json"), pickle.loads(pickle.dumps(model))]
    for copy in copies:
        assert copy.document == model.document
        assert copy.predict(ROW, interval=True) == model.predict(ROW, interval=True)
    assert logitd.load(client.export(name)).document == client.show(name)


@pytest.mark.parametrize("file", sorted(ROOT.glob("tests/registry/format-*/*/*/version.json")))
def test_a_registrys_version_of_every_format_loads(file):
    document = logitd.load(file).document
    assert (document["model"], str(document["version"])) == file.parts[-3:-1]


@pytest.mark.parametrize("content", [pickle.dumps(1), b"[]", b'{"checksum": 1}', b"{}"])
def test_loading_refuses_what_an_import_does(client, content):
    assert outcome_of(logitd.load, content) == outcome_of(client.import_model, "m", content)


def test_dask_scores_partitions_in_other_processes():
    frame, model = customers(), logitd.fit(customers(), target="left")
    options = {"dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=1, **options) as cluster, cluster.get_client():
        table = dd.from_pandas(frame.assign(row=frame.index), npartitions=4)
        scores = table[table.row >= 200].map_partitions(model.predict).compute()  # one is empty
    expected = model.predict(frame[200:])
    assert scores.probability.equals(expected.probability)
    assert scores.outcome.tolist() == expected.outcome.tolist()


UNCHANGED = """
import csv, gc, logging, os, signal, sys, warnings
import logitd
assert not {"numpy", "requests", "pydantic"} & set(sys.modules)
sys.modules["sklearn"] = sys.modules["pandas"] = None
import numpy, threadpoolctl
from concurrent.futures import ThreadPoolExecutor
csv.field_size_limit(2**30)
fit = logitd.fit
threadpoolctl.threadpool_limits(3)

def state():
    return [
        dict(os.environ), threadpoolctl.threadpool_info(), os.nice(0), gc.get_threshold(),
        numpy.geterr(), list(warnings.filters), logging.root.level, list(logging.root.handlers),
        signal.getsignal(signal.SIGINT), numpy.random.get_state()[2], list(os.walk(".")),
    ]

before = state()
with ThreadPoolExecutor(3) as threads:
    models = list(threads.map(lambda _: fit("t.parquet", target="left"), range(3)))
assert not models[0].predict("t.parquet")["failed"]
assert state() == before, [pair for pair in zip(before, state()) if pair[0] != pair[1]]
assert csv.field_size_limit() == 2**30
assert "flask" not in sys.modules
"""


def test_fitting_leaves_the_process_as_it_was_and_needs_no_scikit_learn(tmp_path):
    frame = customers().assign(seen=pd.date_range("2020", periods=600, tz="+05:30"))
    frame.to_parquet(tmp_path / "t.parquet")
    environment = {"HOME": tmp_path, "TMPDIR": tmp_path, "PATH": os.environ["PATH"]}
    command = [sys.executable, "-W", "error", "-c", UNCHANGED]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert not done.returncode, done.stderr
    assert done.stdout == done.stderr == ""
