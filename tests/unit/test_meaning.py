"""A value means the same wherever it stands: alone or among others, in any format, at any time."""

import csv
import io
import json

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from logitd.errors import Problem
from logitd.scoring.scorer import Scorer
from tests.in_process import score_file, train

CODES = ["3.1", "3.10", "250", "007", "1.125", "1e-05", "Plus", "Für", "a, b"]
TRAINING = pd.DataFrame(
    {
        "x": [None if row % 11 == 0 else row * 1.375 for row in range(180)],
        "flag": [row % 7 % 2 for row in range(180)],
        "code": CODES * 20,
        "y": [int(row * row % 13 < 3 + row % 9) for row in range(180)],
    }
)
MISSING = [None, "NA", " na ", -999.9, "-999.90"]
ROWS = st.fixed_dictionaries(
    {
        "x": st.sampled_from(
            [*MISSING, 81.125, 7, -0.0, 1e-5, "81.125", " 7 ", "$1,234.50", "12%", "(5)", "abc"]
        ),
        "flag": st.sampled_from([0, 1, -0.0, 1.0, True, False, "yes", "N", "-0.0", "maybe"]),
        "code": st.sampled_from(
            [*MISSING, *CODES, 3.1, 250, 250.0, 7, 1.125, 1e-5, "250.00", "0250", " PLUS", "new"]
        ),
    }
).map(lambda row: dict(sorted(row.items())))


def text_of(cell):
    return "" if cell is None else cell if isinstance(cell, str) else json.dumps(cell)


def delimited(rows, **dialect):
    writer = csv.writer(text := io.StringIO(), **dialect)
    writer.writerows([rows[0], *(map(text_of, row.values()) for row in rows)])
    return text.getvalue().encode()


def parquet(rows, floats=pa.float64(), texts=pa.string()):  # noqa: B008
    def column(name):
        cells = [row[name] for row in rows]
        kinds = set(map(type, cells)) - {type(None)}
        if len(kinds) == 1 and kinds != {str}:
            return pa.array(cells, floats if kinds == {float} else None)
        return pa.array([text_of(cell) for cell in cells], texts)

    pq.write_table(pa.table({name: column(name) for name in rows[0]}), file := io.BytesIO())
    return file.getvalue()


def xlsx(rows):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for place, cells in enumerate([rows[0], *(row.values() for row in rows)]):
            sheet.write_row(place, 0, list(cells))
    return file.getvalue()


FORMATS = {
    "csv": delimited,
    "quoted": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "tabs": lambda rows: delimited(rows, delimiter="\t"),
    "json": lambda rows: json.dumps(rows).encode(),
    "lines": lambda rows: "\n".join(map(json.dumps, rows)).encode(),
    "parquet": parquet,
    "narrow parquet": lambda rows: parquet(rows, pa.float32(), pa.binary()),
    "xlsx": xlsx,
}


@pytest.fixture(scope="module")
def version():
    return train(TRAINING, target="y", categorical="code", na_values="NA,-999.9", penalty="l2")


def alone(version, row):
    try:
        return Scorer(version).score(row, "reject").probability
    except Problem:
        return None


@pytest.mark.parametrize("kind", FORMATS)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(rows=st.lists(ROWS, min_size=1, max_size=6))
def test_a_row_in_any_file_is_scored_as_it_is_alone(version, kind, rows):
    scored = [row.get("probability") for row in score_file(version, FORMATS[kind](rows))]
    assert scored == pytest.approx([alone(version, row) for row in rows], abs=1e-9)


@pytest.mark.parametrize("kind", FORMATS)
def test_any_format_trains_one_model_which_serving_reads_as_training_did(version, kind):
    rows = json.loads(TRAINING.fillna(-999.9).to_json(orient="records"))
    options = {"categorical": "code", "na_values": "NA,-999.9"}
    same = train(FORMATS[kind](rows), target="y", penalty="l2", **options)
    scored = [alone(same, row) for row in rows]
    assert scored == pytest.approx([alone(version, row) for row in rows], abs=1e-9)
    # At a fit's minimum, the training rows' probabilities add up to the number of positives.
    assert sum(scored) == pytest.approx(TRAINING.y.sum(), abs=1e-4)


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("column", ["weight", "height"])
def test_a_stray_decimal_comma_changes_no_other_cell(kind, column):
    rows = [{"weight": 60.125 + n, "height": 150 + n * 7 % 40, "y": n % 3 % 2} for n in range(60)]
    rows[-1][column] = "83,5"
    version = train(FORMATS[kind](rows), target="y")
    assert version.features[0].min == 60.125
    scored = [row["probability"] for row in score_file(version, FORMATS[kind](rows[-3:]))]
    assert scored == pytest.approx([alone(version, row) for row in rows[-3:]])


def test_parquet_bytes_that_are_no_text_leave_the_others_as_text():
    frame = pl.DataFrame({"land": [b"US", b"DE", b"FR", b"\xff\x00"] * 15, "y": [0, 1, 1] * 20})
    frame.write_parquet(file := io.BytesIO())
    assert train(file.getvalue(), target="y").features[0].levels == ["DE", "ff00", "FR", "US"]
