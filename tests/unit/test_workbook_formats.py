"""A percentage is the same number in every format of workbook, as it is in CSV."""

import io
import struct
import zipfile

import pytest
import xlwt

from logitd.errors import TooLarge
from tests.unit.test_workbooks import opened

HEADER = ["built in", "custom", "plain"]
FORMATS = ["0%", "0.000%", '0.00"%"']
FRACTIONS = [0.07, 0.5, 1.25]


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


def xls():
    book = xlwt.Workbook()
    sheet = book.add_sheet("Data")
    for column, (name, code) in enumerate(zip(HEADER, FORMATS, strict=True), 1):
        sheet.write(2, column, name)
        for row, fraction in enumerate(FRACTIONS, 3):
            sheet.write(row, column, fraction, xlwt.easyxf(num_format_str=code))
    book.save(file := io.BytesIO())
    return file.getvalue()


def record(kind, content=b""):
    start = [kind] if kind < 128 else [kind % 128 + 128, kind // 128]
    return bytes([*start, len(content)]) + content


def wide(text):
    return struct.pack("<I", len(text)) + text.encode("utf-16-le")


def xlsb():
    styles = [record(615, struct.pack("<I", 2))]
    styles += [record(44, struct.pack("<H", 164 + at) + wide(FORMATS[1 + at])) for at in (0, 1)]
    styles += [record(47, struct.pack("<HH12x", 0xFFFF, 9)), record(617, struct.pack("<I", 4))]
    styles += [record(47, struct.pack("<HH12x", 0, number)) for number in (0, 9, 164, 165)]
    cells = [record(148, struct.pack("<4I", 2, 5, 1, 3)), record(145)]
    cells.append(record(0, struct.pack("<I13x", 2)))
    cells += [record(6, struct.pack("<II", at, 0) + wide(x)) for at, x in enumerate(HEADER, 1)]
    for row, fraction in enumerate(FRACTIONS, 3):
        cells.append(record(0, struct.pack("<I13x", row)))
        cells += [record(5, struct.pack("<IId", at, at, fraction)) for at in (1, 2, 3)]
    sheet = record(156, struct.pack("<II", 0, 1) + wide("rId1") + wide("Data"))
    link = '<Relationship Id="rId1" Target="worksheets/sheet1.bin"/>'
    return zipped(
        {
            "[Content_Types].xml": "",
            "xl/workbook.bin": sheet + record(144) + record(132),
            "xl/_rels/workbook.bin.rels": f"<Relationships>{link}</Relationships>",
            "xl/styles.bin": b"".join(styles),
            "xl/worksheets/sheet1.bin": b"".join([*cells, record(146), record(130)]),
        }
    )


def cell(value, kind="string", more=""):
    start = f'<table:table-cell office:value-type="{kind}" {more}'
    if kind == "string":
        return f"{start}><text:p>{value}</text:p></table:table-cell>"
    return f'{start} office:value="{value}"/>'


def row(*cells, times=1):
    start = f'<table:table-row table:number-rows-repeated="{times}">'
    return f"{start}<table:table-cell/>{''.join(cells)}</table:table-row>"


def ods(*rows):
    twice = 'table:number-columns-repeated="2"'
    rows = rows or [
        row(times=2),
        row(*map(cell, HEADER)),
        *(row(cell(x, "percentage", twice), cell(x, "float")) for x in FRACTIONS),
    ]
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    sheet = f'<table:table table:name="Data">{"".join(rows)}</table:table>'
    return zipped(
        {
            "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
            "META-INF/manifest.xml": "<manifest/>",
            "content.xml": f"<office:document-content {spaces}>{sheet}</office:document-content>",
        }
    )


def rows_of(table):
    return table.parts[0].read(table.names, table.names).rows()


@pytest.mark.parametrize("write", [xls, xlsb, ods])
def test_a_cell_shown_as_a_percentage_is_read_as_shown(tmp_path, write):
    table = opened(tmp_path, write())
    assert table.names == HEADER
    assert rows_of(table) == [("7", "7", "0.07"), ("50", "50", "0.5"), ("125", "125", "1.25")]


def test_a_merged_cell_of_an_open_document_holds_its_value_in_each_row(tmp_path):
    content = ods(
        row(cell("region"), cell("used")),
        row(cell("north", more='table:number-rows-spanned="3"'), cell(0.1, "percentage")),
        row("<table:covered-table-cell/>", cell(0.2, "percentage"), times=2),
    )
    assert rows_of(opened(tmp_path, content)) == [("north", "10"), *[("north", "20")] * 2]


@pytest.mark.parametrize("kind", ["percentage", "float"])
@pytest.mark.parametrize("is_filled", [True, False])
def test_cells_that_repeat_past_the_limit_are_refused_before_they_take_the_memory(
    tmp_path, monkeypatch, kind, is_filled
):
    monkeypatch.delattr("logitd.tables.workbooks.CalamineWorkbook")  # it would take 3 GB
    many = cell(0.1, kind, 'table:number-columns-repeated="90"')
    between = row(many if is_filled else "<table:table-cell/>", times=1_000_000)
    with pytest.raises(TooLarge):
        opened(tmp_path, ods(row(many), between, row(many)))


def test_a_zipped_workbook_is_the_table_and_a_readme_beside_it_is_not(tmp_path):
    assert opened(tmp_path, zipped({"README.txt": "Sales", "sales.xls": xls()})).names == HEADER


def test_empty_percentages_and_a_table_inside_a_cell_change_nothing(tmp_path):
    inner = f'<table:table table:name="Inner">{row(cell("x"))}</table:table>'
    empty = '<table:table-cell office:value-type="percentage" table:number-columns-repeated="99"/>'
    content = ods(
        row(cell("used"), f"<table:table-cell>{inner}</table:table-cell>"),
        row(cell(0.1, "percentage")),
        row(empty, times=1_000_000),
    )
    assert rows_of(opened(tmp_path, content)) == [("10",)]
