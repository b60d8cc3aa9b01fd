"""What an xlsx file says of its cells that calamine, which reads their values, does not tell."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from posixpath import join, normpath
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

import polars as pl

from logitd.errors import TooLarge
from logitd.phrases import quote

WORKBOOK = "xl/workbook.xml"
_BUILT_IN_PERCENT_FORMATS = {"9", "10"}
_LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')
_TAG = r"<(?:[a-z0-9]+:)?"
_CELL = _TAG + r"c\s"
_FILLED_CELL = _CELL + r"[^>]*[^/>]>\s*<[^/]"
_FAR_CELL = r"""r=["'](?:[A-Z]{3}|[A-Z]{2}[0-9]{5}|[A-Z][0-9]{6})"""
"""Without such a cell, a sheet is too small to need measuring."""
_BYTES_FOR_A_CELL = 32
_FORMULA_ALONE = (
    rf"{_CELL}[^>]*>\s*{_TAG}f(?:[^>]*/>|[^>]*>[^<]*</[^>]*>)\s*"
    rf"(?:{_TAG}v\s*(?:/>|></[^>]*>)\s*)?</"
)

Place = tuple[int, int]
"""A row and a column, counted from 0."""


@dataclass(frozen=True)
class Markup:
    percentages: Collection[Place] = ()
    """The cells that are shown as a percentage."""
    uncalculated: Collection[Place] = ()
    """The formulas that were saved without their result."""


def read_markup(archive: ZipFile, sheet: str, max_bytes: int) -> Markup:
    xml = pl.Series([archive.read(_sheet_path(archive, sheet))]).cast(pl.String)
    if xml.str.contains(_FAR_CELL)[0]:
        _check_size(sheet, _places(_tags(xml, _FILLED_CELL)), max_bytes)
    percentages = []
    if styles := "|".join(_percent_styles(archive)):
        percentages = _places(_tags(xml, rf"""{_CELL}[^>]*\bs=["'](?:{styles})["'][^>]*""")).rows()
    formulas = _tags(xml, _FORMULA_ALONE)
    gives_text = formulas.str.contains(r"""^[^>]*\st=["']str["']""")  # so its result may be empty
    return Markup(percentages, _places(formulas.filter(~gives_text)).rows())


def _check_size(sheet: str, filled: pl.DataFrame, max_bytes: int) -> None:
    """calamine makes room for every cell up to the farthest that holds anything."""
    if filled.is_empty():
        return
    (top, left), (bottom, right) = filled.min().row(0), filled.max().row(0)
    cells = (bottom - top + 1) * (right - left + 1)
    if (cells - len(filled)) * _BYTES_FOR_A_CELL > max_bytes:
        raise TooLarge(
            "too_large",
            f"Sheet {quote(sheet)} reaches to {_letters(right)}{bottom + 1}, and only "
            f"{len(filled):,} of its {cells:,} cells hold anything. Delete the stray cells far "
            "from the table, name another sheet with sheet=, or send the table as CSV.",
        )


def _tags(xml: pl.Series, pattern: str) -> pl.Series:
    tags: pl.Series = xml.str.extract_all(pattern)[0]
    return tags


def _places(cells: pl.Series) -> pl.DataFrame:
    attributes = cells.str.extract_all(r"""\sr=["'][A-Z]+[0-9]+""").list.first().drop_nulls()
    references = attributes.str.slice(len(' r="'))
    letters = references.str.strip_chars_end("0123456789")
    rows = references.str.strip_chars_start("ABCDEFGHIJKLMNOPQRSTUVWXYZ").cast(pl.Int64) - 1
    numbers = {name: _column_number(name) for name in letters.unique()}
    columns = letters.replace_strict(numbers, return_dtype=pl.Int64)
    return pl.DataFrame({"row": rows, "column": columns})


def _column_number(letters: str) -> int:
    return sum((ord(x) - ord("A") + 1) * 26**at for at, x in enumerate(reversed(letters[:4]))) - 1


def _letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_letters(before - 1) if before else "") + chr(ord("A") + last)


def _elements(archive: ZipFile, path: str, pattern: str) -> list[Element]:
    return fromstring(archive.read(path)).findall(pattern)  # noqa: S314, as expat bounds entities


def _sheet_path(archive: ZipFile, name: str) -> str:
    sheets = {sheet.get("name"): sheet for sheet in _elements(archive, WORKBOOK, ".//{*}sheet")}
    ids = {value for key, value in sheets[name].items() if key.endswith("}id")}
    links = _elements(archive, "xl/_rels/workbook.xml.rels", "{*}Relationship")
    (target,) = (link.attrib["Target"] for link in links if link.get("Id") in ids)
    return normpath(join("/xl", target)).lstrip("/")


def _percent_styles(archive: ZipFile) -> list[str]:
    """The numbers of the styles whose format multiplies by 100."""
    if (path := "xl/styles.xml") not in archive.namelist():
        return []
    formats = _BUILT_IN_PERCENT_FORMATS | {
        custom.get("numFmtId")
        for custom in _elements(archive, path, "{*}numFmts/{*}numFmt")
        if "%" in _LITERAL_TEXT.sub("", custom.get("formatCode", ""))
    }
    styles = _elements(archive, path, "{*}cellXfs/{*}xf")
    return [str(place) for place, style in enumerate(styles) if style.get("numFmtId") in formats]
