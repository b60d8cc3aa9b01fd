"""Long lists, a page at a time."""

from typing import NamedTuple

from flask import request

from logitd.options import Page

_SIZE = 50


class Pager(NamedTuple):
    parameter: str
    """The name of the page's number in the query."""
    total: int

    @property
    def last(self) -> int:
        return max(-(-self.total // _SIZE), 1)

    @property
    def number(self) -> int:
        return min(max(request.args.get(self.parameter, 1, type=int), 1), self.last)

    def from_start(self) -> Page:
        return Page(limit=_SIZE, offset=(self.number - 1) * _SIZE)

    def from_end(self) -> Page:
        end = max(self.total - (self.number - 1) * _SIZE, 1)
        return Page(limit=min(_SIZE, end), offset=max(end - _SIZE, 0))
