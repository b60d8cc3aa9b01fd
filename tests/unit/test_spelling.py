import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitd.model.spelling import Levels, level_key, read_number
from logitd.tables.cells import read_numbers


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
        ("1.234,50-", -1234.5),
        ("－５８．４", -58.4),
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
                "12.-",
                "10²",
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
@given(st.lists(st.text("0012345.,.,$%-+e( )'５，", max_size=9), min_size=1, max_size=30))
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
        (["02134", "10001"], 2134, None),
        (["3.1", "3.2"], "3.10", None),
        (["250", "300"], "250.00", 0),
        (["250", "300"], "0250", None),
        (["0", "1"], "-0.0", 0),
        (["'left'", "'right'"], "right", 1),
        (["3.1", "3.10"], "3.10", 1),
        (["007", "07"], 7, None),
    ],
)
def test_a_level_is_found_in_any_spelling_that_can_mean_only_it(levels, value, found):
    assert Levels(levels).find(value) == found


@pytest.mark.parametrize(
    ("levels", "value", "found"),
    [
        (["02134", "10001"], 2134, 0),
        (["2.50", "3"], "2.5", 0),
        (["3.1", "3.2"], "3.10", None),
        (["007", "07"], 7, None),
    ],
)
def test_an_older_version_also_finds_a_level_by_its_plain_number(levels, value, found):
    assert Levels(levels, by_number=True).find(value) == found


@settings(max_examples=200)
@given(st.text("0012.,-aA ", min_size=1, max_size=5), st.text("0012.,-aA ", max_size=5))
def test_serving_finds_a_level_only_where_training_would_join_the_two(level, value):
    found = Levels([level, "another"]).find(value) == 0
    assert found == (level_key(value) == level_key(level))
