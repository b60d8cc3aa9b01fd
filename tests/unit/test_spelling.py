import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitd.model.spelling import Levels, read_number
from logitd.tables.numbers import read_numbers


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$29.85", 29.85),
        (" 12% ", 12),
        ("-$1,234.50", -1234.5),
        ("($1,234.50)", -1234.5),
        ("1.234,5 €", 1234.5),
        ("R$ 3,5", 3.5),
        ("1\u202f234,5", 1234.5),
        ("1'234.5", 1234.5),
        ("12,34,567", 1234567),
        ("−4e-3", -0.004),
        ("0,125", 0.125),
        ("1.234", 1.234),
        *[
            (text, None)
            for text in [
                "1,234",
                "1,2,3",
                "1.2.3",
                "nan",
                "inf",
                "1e999",
                ".",
                "-",
                "1_0",
                "(5",
                "5kg",
                "2020-01-02",
            ]
        ],
    ],
)
def test_a_number_is_read_as_people_write_it_or_not_at_all(text, number):
    assert read_number(text) == number


@settings(max_examples=200)
@given(st.lists(st.text("0012345.,.,$%-+e( )'", max_size=9), min_size=1, max_size=30))
def test_a_column_reads_numbers_as_a_single_cell_does(texts):
    assert read_numbers(pl.Series(texts), None).to_list() == list(map(read_number, texts))


@pytest.mark.parametrize(
    ("levels", "value", "found"),
    [
        (["a", "Für"], " FU\u0308R ", 1),
        (["1", "2"], 2.0, 1),
        (["No", "Yes"], True, 1),
        (["No", "Yes"], 0, 0),
        (["F", "M"], False, None),
        (["02134", "10001"], 2134, 0),
        (["3.1", "3.10"], "3.10", 1),
        (["007", "07"], 7, None),
    ],
)
def test_a_level_is_found_in_any_spelling_that_can_mean_only_it(levels, value, found):
    assert Levels(levels).find(value) == found
