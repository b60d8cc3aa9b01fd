"""A row gets one answer or a refusal: by every route, in every format, and beside any rows."""

import csv
import gzip
import io
import json
import struct
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.servers import ok
from tests.tables import as_csv, with_outcome

NUMBERS = [0, 1, 2.5, -1.25, 0.1, 40, None, -999.9, 99999999]
ODD_NUMBERS = ["2.5", " 1 ", "$3", "1,5", "1,234", "-999.9", "", "NA", "tall", True, 2**60, [1]]
USUAL = {
    "a": NUMBERS,
    "b": NUMBERS,
    "dose": [0.1, 2.3, 7, None, -999.9],
    "plan": ["basic", "plus", "Für Profis", None],
    "at": ["2024-03-05T17:30:00", "2024-11-30T02:00:00", "2024-07-01"],
    "note": ["late and slow", "great", "nothing known", None],
}
ODD = {
    "a": ODD_NUMBERS,
    "b": ODD_NUMBERS,
    "dose": ["2.3", "7.0", 7.0, 8, 2.30001, False, {}],
    "plan": [" PLUS", "gold", "", "n/a", 1, 1.5, True, []],
    "at": ["2024-03-05 17:30", "2024-03-05T17:30+05:30", "13/01/2024", 20240305, "tbd", None],
    "note": ["LATE, late!", 'a "great"\nhelp', "", 7, True],
}


@pytest.fixture(scope="module")
def models(server):
    """Each model's name, by its inputs. Only one of numbers takes a matrix."""
    random, rows = np.random.default_rng(0), 1500
    frame = pd.DataFrame({name: random.choice(np.array(x), rows) for name, x in USUAL.items()})
    for name in "ab":
        frame[name] = np.where(random.random(rows) < 0.1, -999.9, random.normal(0, 2, rows))
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 3e7, rows), "s")
    frame["at"] = moments.strftime("%Y-%m-%dT%H:%M:%S")
    log_odds = np.sin(frame.a) + frame.b.clip(-3) / 2 + (frame.dose == 2.3) - (frame.plan == "plus")
    log_odds += (moments.hour < 8) + (moments.month > 6) + (frame.note == "great")
    table = as_csv(with_outcome(frame, log_odds.astype(float)))
    train = partial(server.train, table, target="y", na_values="-999.9,99999999,NA,n/a")
    mixed = train(features=",".join(USUAL), categorical="dose", dates="at", text="note")
    return {tuple(USUAL): mixed["model"], ("a", "b"): train(features="a,b")["model"]}


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def spelled(cell):
    return cell if isinstance(cell, str) else "" if cell is None else json.dumps(cell)


def are_numbers(cells):
    return all(cell is None or (type(cell) in (int, float) and cell < 2**53) for cell in cells)


def delimited(rows):
    """The first column keeps a row of blanks from being a blank line."""
    text = io.StringIO()
    lines = [["row", *map(spelled, row.values())] for row in rows]
    csv.writer(text).writerows([["kind", *rows[0]], *lines])
    return text.getvalue().encode()


def parquet(rows, dtype):
    file = io.BytesIO()
    pl.DataFrame(
        pl.Series(name, x, dtype) if are_numbers(x) else pl.Series(name, map(spelled, x))
        for name, x in columns_of(rows).items()
    ).write_parquet(file)
    return file.getvalue()


def workbook(rows):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["kind", *rows[0]])
        for number, row in enumerate(rows, 1):
            cells = [x if are_numbers([x]) else spelled(x) for x in row.values()]
            sheet.write_row(number, 0, ["row", *cells])
    return file.getvalue()


def tensors(columns, datatype, is_binary, width=1):
    """A body and its headers. Numbers are rounded to the datatype, as Triton's client does."""
    inputs, binary = [], b""
    for name, cells in columns.items():
        tensor = {"name": name, "shape": [len(cells) // width, width], "datatype": datatype}
        if are_numbers(cells):
            array = np.array(cells, {"FP32": "<f4", "FP64": "<f8"}[datatype])
            cells, content = array.tolist(), array.tobytes()
        else:
            texts = [spelled(cell).encode() for cell in cells]
            content = b"".join(struct.pack("<I", len(text)) + text for text in texts)
            tensor["datatype"] = "BYTES"
        if is_binary:
            inputs.append(tensor | {"parameters": {"binary_data_size": len(content)}})
            binary += content
        else:
            inputs.append(tensor | {"data": cells})
    head = json.dumps({"inputs": inputs}).encode()
    return head + binary, {"Inference-Header-Content-Length": str(len(head))}


def requests_for(rows):
    """By a name for each way to send the rows: its route, its body and any headers."""
    columns, lists = columns_of(rows), [list(row.values()) for row in rows]
    bodies = {
        "rows": {"rows": rows},
        "rows with other spellings": {"rows": [{k.upper(): x[k] for k in x} for x in rows]},
        "rows in a runner": gzip.compress(json.dumps({"rows": rows}).encode()),
        "JSON array": rows,
        "JSON Lines": "\n".join(map(json.dumps, [*rows, rows[0]])).encode(),
        "CSV": delimited(rows),
        "Parquet": parquet(rows, pl.Float64),
        "Parquet of 32 bits": parquet(rows, pl.Float32),
        "workbook": workbook(rows),
    }
    frames = {
        "MLflow's split": {"dataframe_split": {"columns": list(columns), "data": lists}},
        "MLflow's records": {"dataframe_records": rows},
        "MLflow's columns": {"inputs": columns},
        "MLflow's CSV": delimited(rows),
    }
    requests = {way: ("predict", body, {}) for way, body in bodies.items()}
    requests |= {way: ("invocations", body, {}) for way, body in frames.items()}
    flat = {"x": [cell for cells in lists for cell in cells]}
    for datatype, form in [(x, y) for x in ("FP64", "FP32") for y in ("JSON", "binary")]:
        way, is_binary = f"{form} {datatype}", form == "binary"
        requests[f"{way} tensors"] = "infer", *tensors(columns, datatype, is_binary)
        if list(columns) == ["a", "b"]:
            requests[f"{way} matrix"] = "infer", *tensors(flat, datatype, is_binary, width=2)
    return requests


def probability(server, name, on_unknown, index, route, body, headers):
    """Of the row at this index. None if it, or the request, is refused."""
    response = server.post(
        f"{'/v2' * (route == 'infer')}/models/{name}/{route}",
        body if isinstance(body, bytes) else json.dumps(body),
        headers={"Accept": "application/json", **headers},
        params={"on_unknown": on_unknown}
        | ({} if route == "predict" else {"output": "probability"}),
    )
    if response.status_code in (400, 422):
        return None
    if route == "infer":
        return ok(response)["outputs"][0]["data"][index]
    answer = ok(response)["predictions"][index]
    return answer.get("probability") if route == "predict" else answer


def is_usual(row):
    return all(repr(cell) in map(repr, USUAL[name]) for name, cell in row.items())


@settings(max_examples=40, phases=[Phase.generate])
@given(st.data(), st.sampled_from(["reject", "average"]))
def test_a_row_gets_one_answer_however_it_is_sent(server, models, data, on_unknown):
    inputs = data.draw(st.sampled_from(list(models)))
    cells = st.tuples(*(st.sampled_from(USUAL[name]) for name in inputs))
    usual = cells.map(lambda drawn: dict(zip(inputs, drawn, strict=True)))
    odd_cell = st.sampled_from([{name: cell} for name in inputs for cell in ODD[name]])
    any_row = usual | st.builds(dict.__or__, usual, odd_cell)
    row, others = data.draw(any_row), data.draw(st.lists(any_row, min_size=1, max_size=3))
    others *= data.draw(st.sampled_from([1, 60]))  # enough for the readers of long bodies
    index = data.draw(st.sampled_from([0, len(others)]))

    name = models[inputs]
    answers = {
        "features": server.try_predict(name, row, on_unknown=on_unknown).json().get("probability")
    }
    for rows, at in (([row], 0), ([*others[:index], row, *others[index:]], index)):
        for way, request in requests_for(rows).items():
            answer = answers[f"{way}, of {len(rows)}"] = probability(
                server, name, on_unknown, at, *request
            )
            must_score = all(map(is_usual, [row] if way.startswith("rows") else rows))
            assert answer is not None or not must_score, way
    scored = {way: answer for way, answer in answers.items() if answer is not None}
    first = next(iter(scored.values()), None)
    assert scored == pytest.approx(dict.fromkeys(scored, first), abs=1e-6)
