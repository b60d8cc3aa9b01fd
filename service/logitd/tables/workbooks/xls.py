"""The markup of a sheet in the format of Excel 97 to 2003."""

import io
from typing import IO

import xlrd

from logitd.tables.workbooks.markup import Markup, percent_styles


def read_markup(file: IO[bytes], sheet: str) -> Markup:
    file.seek(0)
    try:
        book = xlrd.open_workbook(
            file_contents=file.read(),
            formatting_info=True,
            on_demand=True,
            ragged_rows=True,
            logfile=io.StringIO(),
            ignore_workbook_corruption=True,
        )
        custom = {number: own.format_str or "" for number, own in book.format_map.items()}
        styles = percent_styles((0 if x.is_style else x.format_key for x in book.xf_list), custom)
        if not styles:
            return Markup()
        cells = book.sheet_by_name(sheet)
        places = ((row, at) for row in range(cells.nrows) for at in range(cells.row_len(row)))
        return Markup([place for place in places if cells.cell_xf_index(*place) in styles])
    except Exception as error:  # xlrd has no one exception for a damaged file
        raise ValueError("the workbook is damaged") from error
