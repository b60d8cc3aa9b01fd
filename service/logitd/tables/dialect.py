"""Splitting lines of delimited text into cells."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from logitd.errors import TooLarge
from logitd.tables.table import PART_BYTES

csv.field_size_limit(PART_BYTES)


STRIPPED_BY_CURL = "If curl -d @file sent it, the line ends were stripped: use --data-binary @file."


class Record(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


class Dialect(NamedTuple):
    separator: str
    quote: str = '"'

    @staticmethod
    def of(lines: Sequence[str], separator: str) -> "Dialect":
        """Single quotes are the quote marks if each is closed, and they outnumber double ones."""
        if "'" not in (text := "".join(lines)):
            return Dialect(separator)
        border = re.escape(separator) + r"\r\n"
        opening = rf"(?<![^{border}]) *+"
        singles = re.findall(rf"{opening}'((?:[^'\r\n]|'')*+' *(?![^{border}]))?", text)
        doubles = re.findall(f'{opening}"', "".join(lines[1:]))  # OpenML quotes the header so
        return Dialect(separator, "'" if all(singles) and len(singles) > len(doubles) else '"')

    def records(self, lines: Sequence[str], strict: bool = False) -> Iterator[Record]:
        """Each record with its lines, counted from 0. A `csv.Error` holds the record's line."""
        reader = csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote,
            skipinitialspace=True,
            strict=strict,
        )
        first = 0
        try:
            for cells in reader:
                yield Record(cells, first, reader.line_num)
                first = reader.line_num
        except csv.Error as error:
            raise csv.Error(str(error), first) from None


def is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def row_too_long(line: int) -> TooLarge:
    advice = "Look there for a quote that is never closed."
    if line == 1:
        advice = STRIPPED_BY_CURL
    detail = f"The row on line {line:,} is over {PART_BYTES:,} bytes long."
    return TooLarge("row_too_long", f"{detail} {advice}")
