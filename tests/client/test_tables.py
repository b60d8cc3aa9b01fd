import datetime as dt
import enum
import gzip
import io
import json
import os
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from logitd.client import LogitdError, frames
from logitd.client.encoding import as_json
from tests.servers import new_name
from tests.tables import PEOPLE, PERSON, as_csv, customers, estimates

CUSTOMERS = as_csv(customers())


def saved(path, content):
    path.write_bytes(content)
    return path


FORMS = {
    "path": lambda home: saved(home / "t.csv", CUSTOMERS),
    "text path": lambda home: str(saved(home / "t.csv.gz", gzip.compress(CUSTOMERS))),
    "bytes": lambda _: CUSTOMERS,
    "binary file": lambda _: gzip.GzipFile(fileobj=io.BytesIO(gzip.compress(CUSTOMERS))),
    "text file": lambda _: io.StringIO(CUSTOMERS.decode()),
    "rows with NaN": lambda _: customers().to_dict("records"),
    "generator": lambda _: (row for _, row in customers().convert_dtypes().iterrows()),
    "pandas": lambda _: customers().set_axis(range(1200, 0, -2)),
    "polars": lambda _: pl.read_csv(CUSTOMERS).with_columns(pl.col("spend").fill_null(np.nan)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_a_table_gives_the_same_model(client, form, tmp_path):
    version = client.train(new_name(), form(tmp_path), target="left", na_values=[])
    assert estimates(version) == pytest.approx(estimates(client.show("customers", 1)), rel=1e-9)


def typed_frame():
    frame = customers()
    return frame.assign(
        months=frame.months.astype("Int64").mask(frame.index % 13 == 0),
        spend=frame.spend.astype("float32"),
        plan=frame.plan.astype("category"),
        paper=(frame.paper == "yes").astype("boolean").mask(frame.index % 11 == 0),
        left=frame.left == "yes",
        band=pd.cut(frame.index % 7, [0, 3, 6]),
        day=pd.to_datetime(np.resize(["2024-01-01", "2024-02-01", None, "2024-01-01"], 600)),
        remark=np.resize(['a,"b"', "c\nd", "e;f", None, "g\rh"], 600),
    )


@pytest.mark.parametrize("form", ["small frame", "large frame", "rows"])
def test_typed_columns_give_the_model_of_their_csv(client, form, monkeypatch):
    frame, options = typed_frame(), {"target": "left", "categorical": ["day"]}
    if form == "large frame":
        monkeypatch.setattr(frames, "_CELLS_WORTH_POLARS", 0)
    table = [{c: frame[c].iloc[i] for c in frame} for i in frame.index] if form == "rows" else frame
    file = as_csv(frame, lineterminator="\r\n")
    sent, written = (client.train(new_name(), x, **options) for x in (table, file))
    assert len(sent["features"]) == 7
    folded = [{term.lower(): x for term, x in estimates(v).items()} for v in (sent, written)]
    assert folded[0] == pytest.approx(folded[1], rel=1e-9)


@pytest.mark.parametrize("form", ["small frame", "large frame", "polars", "rows", "parquet"])
def test_a_duration_is_its_seconds(client, form, monkeypatch):
    numbers = customers()[["spend", "left"]]
    frame = numbers.assign(spend=pd.to_timedelta(numbers.spend, unit="s"))
    if form == "large frame":
        monkeypatch.setattr(frames, "_CELLS_WORTH_POLARS", 0)
    others = {
        "polars": pl.from_pandas(frame),
        "rows": frame.to_dict("records"),
        "parquet": frame.to_parquet(),
    }
    tables = others.get(form, frame), numbers
    sent, plain = (client.train(new_name(), table, target="left") for table in tables)
    assert estimates(sent) == pytest.approx(estimates(plain), rel=1e-6)
    assert frame.spend.dtype.kind == "m"


def test_a_frame_whose_columns_are_numbered_keeps_its_header(client):
    frame = customers(gaps=False)[["months", "spend"]].assign(y=customers().left == "yes")
    version = client.train(new_name(), pd.DataFrame(frame.to_numpy(float)), target=2)
    assert (version["rows"], list(estimates(version))) == (600, ["(Intercept)", "0", "1"])


def test_polars_columns_that_no_csv_holds_are_no_obstacle(client):
    frame = pl.DataFrame([PERSON | {"tags": ["a"], "wait": dt.timedelta(1), "raw": b"\xff"}])
    expected = client.predict("people", PERSON)["probability"]
    assert client.predict("people", frame)["probability"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("value", "sent"),
    [
        *((gap, None) for gap in (np.nan, pd.NA, pd.NaT, np.float32("nan"), Decimal("nan"))),
        (np.datetime64("NaT", "ns"), None),
        (np.timedelta64("NaT", "ns"), None),
        (np.timedelta64(1500, "ms"), 1.5),
        (dt.timedelta(days=1), 86400.0),
        ("NaT", "NaT"),
        (np.inf, np.inf),
        (np.float32(0.1), 0.1),
        (np.int64(2**60 + 1), 2**60 + 1),
        (np.True_, True),
        (Decimal("1.25"), 1.25),
        (enum.Enum("Plan", {"PLUS": "plus"}).PLUS, "plus"),
        (dt.date(2024, 1, 2), "2024-01-02"),
        (pd.Timestamp("2024-01-02"), "2024-01-02"),
        (np.datetime64("2024-01-02T03:04:05", "ns"), "2024-01-02 03:04:05"),
    ],
)
def test_a_cell_is_sent_as_what_it_means(value, sent):
    (cell,) = json.loads(as_json({"cell": value})).values()
    assert (cell, type(cell)) == (sent, type(sent))


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_a_frame_is_answered_row_for_row_by_its_own_kind(client, kind):
    rows = [dict.fromkeys(PERSON), PERSON, dict.fromkeys(PERSON), PERSON | {"height": 2}]
    scores = client.predict("people", kind(rows), explain=True)
    assert type(scores) is kind
    assert [isinstance(error, str) for error in scores["error"]] == [True, False, True, False]
    alone = client.predict("people", PERSON, explain=True)
    assert scores["probability"][1] == pytest.approx(alone["probability"], abs=1e-12)
    assert scores["explanation"][1] == alone["explanation"]["sentence"]
    assert scores["warnings"][3] == "height: out_of_range"


def test_scores_keep_a_frames_index_and_the_types_of_kept_columns(client):
    frame = pd.DataFrame([PERSON] * 3, index=["b", "a", "a"]).assign(id=[7, 8, 9], label="x")
    scores = client.predict("people", frame, keep=["id", "label"])
    assert scores.id.equals(frame.id)
    assert (list(scores.input_label), list(scores.label)) == (["x"] * 3, [1] * 3)


def test_an_empty_frame_gives_an_empty_frame(client):
    scores = client.predict("people", pd.DataFrame(columns=list(PERSON)))
    assert (len(scores), scores.columns[0]) == (0, "probability")


def test_infinity_is_refused_by_its_column(client):
    with pytest.raises(LogitdError) as caught:
        client.predict("people", PERSON | {"age": np.inf})
    assert (caught.value.status, caught.value.errors[0]["column"]) == (422, "age")


def test_what_is_no_table_is_named(client):
    with pytest.raises(TypeError, match="not dict"):
        client.train(new_name(), {"a": [1, 2]}, target="a")


def test_a_file_is_scored_from_a_pipe_into_a_file_that_keeps_its_mode(client, tmp_path):
    (output := tmp_path / "scores.csv").touch(0o600)
    (link := tmp_path / "link").symlink_to(output)
    reading, writing = os.pipe()
    os.write(writing, PEOPLE + b"old,1,2,male\n")
    os.close(writing)
    with open(reading, "rb") as pipe:
        scored = client.predict_file("people", pipe, link, keep=["sex"])
    assert scored == {"model": "people", "version": 1, "rows": 501, "failed": 1, "notes": []}
    assert pd.read_csv(output).probability.count() == 500
    assert output.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("format", "start"), [("csv", b"probability,"), ("json", b'{"model"')])
def test_a_list_of_rows_is_scored_into_a_file(client, format, start):
    scored = client.predict_file("people", [PERSON] * 2, output := io.BytesIO(), format=format)
    assert (scored["rows"], scored["failed"]) == (2, 0)
    assert output.getvalue().startswith(start)


def test_one_line_of_json_lines_is_a_row(client):
    assert len(client.predict("people", json.dumps(PERSON).encode())["predictions"]) == 1
