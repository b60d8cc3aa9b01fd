"""A sheet is read as the CSV that a spreadsheet program would save of it."""

import io

import numpy as np
import pytest
import xlsxwriter

from logitd.errors import Problem
from logitd.options import ReadOptions
from logitd.settings import Settings
from logitd.tables.formats import identify, open_table
from logitd.tables.table import Expectation
from tests.in_process import score_file, train

RANDOM = np.random.default_rng(5)
USED = RANDOM.integers(1, 100, 80).tolist()
ROWS = [[used, int(RANDOM.random() < used / 100)] for used in USED]
TABLE = [["used", "y"], *ROWS]
GLOSSARIES = {
    "down a column": [["Column", "Meaning"], ["used", "Of the quota"], ["y", "Whether they left"]],
    "with no header": [["y", "Whether they left"], ["used", "Of the quota"]],
    "along a row": [["used", "y"], ["Of the quota", "Whether they left"]],
}


def workbook(edit=None, at=(0, 0), **sheets):
    """`edit` gets the last sheet, and the book."""
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as book:
        for name, rows in (sheets or {"Data": TABLE}).items():
            sheet = book.add_worksheet(name)
            for place, row in enumerate(rows):
                sheet.write_row(at[0] + place, at[1], row)
        if edit:
            edit(sheet, book)
    return file.getvalue()


def formatted(code, scale, at=(0, 0)):
    def edit(sheet, book):
        style = book.add_format({"num_format": code})
        sheet.write_column(at[0] + 1, at[1], [used / scale for used in USED], style)

    return workbook(edit, at)


def refusal(content, **options):
    with pytest.raises(Problem) as raised:
        train(content, **{"target": "y"} | options)
    return raised.value


def opened(tmp_path, content, **expected):
    (tmp_path / "book").write_bytes(content)
    found = identify(str(tmp_path / "book"), tmp_path, Settings(), None)
    return open_table(found, Expectation(ReadOptions(), 100, **expected))


@pytest.mark.parametrize(
    "book",
    [formatted("0%", 100), formatted(10, 100, (2, 3)), formatted('0"%"', 1), formatted(r"0\%", 1)],
    ids=["custom", "built in", "quoted sign", "escaped sign"],
)
def test_a_percentage_is_the_same_number_in_a_sheet_and_in_csv(book):
    text = ("used,y\n" + "".join(f"{used}%,{y}\n" for used, y in ROWS)).encode()
    answers = [score_file(train(a, target="y"), b) for a in (text, book) for b in (text, book)]
    assert answers[1:] == answers[:-1]


def test_an_older_version_can_go_on_reading_a_percentage_as_a_fraction(tmp_path):
    table = opened(tmp_path, formatted("0%", 100), fractions=["Used"])
    assert table.parts[0].read(["used"], ())["used"].to_list() == [used / 100 for used in USED]


def test_a_merged_cell_holds_its_value_in_each_row_and_a_merged_title_stays_a_title():
    def edit(sheet, _):
        sheet.merge_range(0, 0, 0, 2, "Use by region")
        sheet.write(1, 2, "region")
        sheet.merge_range(2, 2, 41, 2, "north")
        sheet.merge_range(42, 2, 81, 2, "south")

    book = workbook(edit, at=(1, 0))
    scored = score_file(train(book, target="y"), book, keep="region")
    assert [row["region"] for row in scored] == ["north"] * 40 + ["south"] * 40


@pytest.mark.parametrize(("result", "cause"), [("#DIV/0!", "'#DIV/0!' in row 7"), ("", "formula")])
def test_an_error_or_a_formula_without_a_result_is_refused_unless_unused(result, cause):
    table = [["used", "y", "z"], *([*row, row[0] / 7] for row in ROWS)]
    book = workbook(lambda sheet, _: sheet.write_formula(7, 2, "=1/0", None, result), Data=table)
    assert (refusal(book).code, cause in refusal(book).detail) == ("not_a_number", True)
    assert train(book, target="y", exclude="z").rows == len(ROWS)


@pytest.mark.parametrize("glossary", GLOSSARIES)
def test_a_glossary_is_not_taken_for_the_table(tmp_path, glossary):
    book = workbook(About=GLOSSARIES[glossary], Data=TABLE)
    assert train(book, target="y").rows == len(ROWS)
    table = opened(tmp_path, book)
    assert table.names == TABLE[0]
    assert "sheet 'Data'" in table.notes[0].message


def test_a_stray_cell_far_from_the_table_is_refused_before_it_takes_the_memory():
    problem = refusal(workbook(lambda sheet, _: sheet.write("XFD5000", "x")))
    assert (problem.code, "XFD5000" in problem.detail) == ("too_large", True)


@pytest.mark.parametrize("cell", ["E9", "E70", "AB70", "A30", "F200"])
def test_a_cell_beside_the_table_is_left_out_and_named(cell):
    book = workbook(lambda sheet, _: sheet.write(cell, 7), at=(1, 2))
    version = train(book, target="y")
    assert (version.rows, list(version.scope.inputs)) == (len(ROWS), ["used"])
    assert [cell in note.message for note in version.notes if note.code == "stray_cell"] == [True]
    assert score_file(version, book) == score_file(version, workbook())


def test_a_named_column_stays_however_few_its_cells():
    book = workbook(
        Data=[["", "used", "y", "rare"], *([n, *row] for n, row in enumerate(ROWS)), [80, 5, 1, 7]]
    )
    assert "rare" in train(book, target="y").scope.inputs
    book = workbook(Data=[["Title"], ["y", "rare"], *([y] for _, y in ROWS), [0, 5], [1, 7]])
    assert "rare" in train(book, target="y").scope.inputs


def test_an_empty_cell_far_from_the_table_is_harmless():
    def edit(sheet, book):
        sheet.write_blank("XFD5000", None, book.add_format({"num_format": "0%"}))

    assert train(workbook(edit), target="y").rows == len(ROWS)


def test_beside_european_texts_a_number_is_safe_and_a_text_like_it_is_refused():
    def book(spell):
        rows = ([spell(used + 0.125), f"1.{used:03},50", y] for used, y in ROWS)
        return workbook(Data=[["used", "paid", "y"], *rows])

    assert train(book(float), target="y").features[0].max == max(USED) + 0.125
    assert refusal(book(str)).code == "ambiguous_number"
