"""The quick look at delimited text agrees with the `csv` module."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from logitd.tables.delimited import is_regular, may_hold_separator, whole_rows
from logitd.tables.layout import Dialect

COMMAS = Dialect(",")
CELLS = st.text('aaa,"\n', min_size=1, max_size=70)
TABLES = st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=6)


def written(rows):
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


@settings(max_examples=200, derandomize=True)
@given(TABLES, st.integers(1, 600))
def test_what_the_csv_module_writes_is_regular_and_is_cut_between_rows(rows, length):
    data = written(rows)
    assert is_regular(data, COMMAS, 2)
    assert not is_regular(data, COMMAS, 3)
    assert may_hold_separator(data, COMMAS) == any("," in cell for row in rows for cell in row)
    ends = [len(written(rows[:count])) for count in range(len(rows) + 1)]
    assert whole_rows(data[:length], COMMAS) in ends


@settings(max_examples=200, derandomize=True)
@given(st.integers(1, 140), st.sampled_from([b'x"y,"z",1', b'"x"y,1', b'x"y",1', b'"x,1']))
def test_a_quote_amid_a_field_or_left_open_is_irregular_at_any_place(padding, line):
    assert not is_regular(b"a" * padding + b",1\n" + line, COMMAS, 2)
