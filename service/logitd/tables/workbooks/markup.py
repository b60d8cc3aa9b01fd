"""What a workbook says of its cells that calamine, which reads their values, does not tell."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from posixpath import join, normpath
from xml.etree.ElementTree import Element, fromstring
from zipfile import ZipFile

BYTES_FOR_A_CELL = 32
_BUILT_IN_PERCENT_FORMATS = {9, 10}
_LITERAL_TEXT = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]')

Place = tuple[int, int]
"""A row and a column, counted from 0."""


@dataclass(frozen=True)
class Markup:
    percentages: Collection[Place] = ()
    """The cells that are shown as a percentage."""
    uncalculated: Collection[Place] = ()
    """The formulas that were saved without their result."""
    merged: Collection[tuple[Place, Place]] = ()
    """The first and the last cell of each range that is merged."""


def percent_styles(formats: Iterable[int], custom: Mapping[int, str]) -> set[int]:
    """Which of Excel's styles multiply by 100, from the number of each one's format."""
    numbers = {number for number, code in custom.items() if "%" in _LITERAL_TEXT.sub("", code)}
    numbers |= _BUILT_IN_PERCENT_FORMATS
    return {style for style, number in enumerate(formats) if number in numbers}


def elements(archive: ZipFile, path: str, pattern: str) -> list[Element]:
    return fromstring(archive.read(path)).findall(pattern)  # noqa: S314, as expat bounds entities


def linked_part(archive: ZipFile, workbook: str, link_id: str) -> str:
    """The path of the sheet to which an xlsx or xlsb workbook refers by this id."""
    links = elements(archive, f"{workbook.replace('/', '/_rels/')}.rels", "{*}Relationship")
    (target,) = (link.attrib["Target"] for link in links if link.get("Id") == link_id)
    return normpath(join("/xl", target)).lstrip("/")
