"""The markup of a sheet in Excel's binary format, which [MS-XLSB] describes."""

from collections.abc import Iterator
from zipfile import ZipFile

from logitd.tables.workbooks.markup import Markup, linked_part, percent_styles

WORKBOOK = "xl/workbook.bin"
_ROW, _FORMAT, _STYLE, _SHEET, _CELL_STYLES_BEGIN = 0, 44, 47, 156, 617
_NULL = 2**32 - 1  # as the length of a text
_NUMBER_CELLS = {2, 5, 9}  # a short number, a double, and a formula's


def read_markup(archive: ZipFile, sheet: str) -> Markup:
    if not (styles := _percent_styles(archive)):
        return Markup()
    row, percentages = 0, []
    for kind, record in _records(archive.read(_sheet_path(archive, sheet))):
        if kind == _ROW:
            row = _whole(record[:4])
        elif kind in _NUMBER_CELLS and _whole(record[4:7]) in styles:
            percentages.append((row, _whole(record[:4])))
    return Markup(percentages)


def _sheet_path(archive: ZipFile, name: str) -> str:
    records = _records(archive.read(WORKBOOK))
    sheets = (_texts(record[8:]) for kind, record in records if kind == _SHEET)
    return linked_part(archive, WORKBOOK, {own: link_id for link_id, own in sheets}[name])


def _percent_styles(archive: ZipFile) -> set[int]:
    if (path := "xl/styles.bin") not in archive.namelist():
        return set()
    formats, custom = list[int](), {}
    for kind, record in _records(archive.read(path)):
        if kind == _FORMAT:
            custom[_whole(record[:2])] = "".join(_texts(record[2:]))
        elif kind == _CELL_STYLES_BEGIN:  # those before it are the named styles'
            formats = []
        elif kind == _STYLE:
            formats.append(_whole(record[2:4]))
    return percent_styles(formats, custom)


def _records(part: bytes) -> Iterator[tuple[int, bytes]]:
    """Each has its kind and its length in front."""
    end = 0
    while end < len(part) - 1:
        kind, start = _varint(part, end)
        length, start = _varint(part, start)
        end = start + length
        yield kind, part[start:end]


def _varint(part: bytes, start: int) -> tuple[int, int]:
    """A number of seven bits to a byte, and where it ends. A byte's top bit says that more come."""
    number = 0
    for place, byte in enumerate(part[start : start + 4]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise ValueError("a record is cut off")


def _texts(content: bytes) -> Iterator[str]:
    """In UTF-16, each with its number of characters in front."""
    while content:
        end = 4 + 2 * (_whole(content[:4]) % _NULL)
        yield content[4:end].decode("utf-16-le")
        content = content[end:]


def _whole(content: bytes) -> int:
    return int.from_bytes(content, "little")
