"""Rows that are objects of values by name, turned into a column for each input."""

from collections.abc import Callable, Sequence
from typing import Any

from logitd.errors import Invalid
from logitd.model.names import find_columns
from logitd.model.spelling import fold
from logitd.phrases import quote
from logitd.scoring.columns import Column, picker, transpose
from logitd.scoring.scorer import Scorer

_SHAPES_EXPLAINED = 3


def read_rows(
    scorer: Scorer, rows: Sequence[Any], before_matching: Callable[[], None] = lambda: None
) -> tuple[list[Column], dict[int, Invalid]]:
    """The columns of the rows that have every input, and by its place what is wrong with any other.

    `before_matching` is called if some keys are not spelled as the inputs are, which is slower.
    """
    try:
        return transpose(rows, picker(scorer.names), scorer.inputs), {}
    except (KeyError, TypeError):
        before_matching()
        malformed: dict[int, Invalid] = {}
        return transpose(_match(scorer, rows, malformed), iter, scorer.inputs), malformed


def _match(scorer: Scorer, rows: Sequence[Any], malformed: dict[int, Invalid]) -> list[Any]:
    """Each row's cells in the order of the inputs. One that lacks any goes into `malformed`."""
    shapes = _Shapes(scorer)
    cells: list[Any] = []
    for place, row in enumerate(rows):
        keys = shapes.keys_in(row)
        if isinstance(keys, Invalid):
            malformed[place] = keys
        else:
            cells.append([row[key] for key in keys])
    if not cells:
        if not shapes.seen:
            raise malformed[0]
        # A column that is absent throughout is the request's fault, not a row's.
        sent = {fold(key): key for shape in shapes.seen for key in shape}
        find_columns(scorer.names, sent.values(), "The feature")
    return cells


class _Shapes:
    """Matches each distinct list of keys with the inputs once, and words each kind of fault once.

    The first few faults are told in full. Later ones name only the first input that is missing.
    """

    def __init__(self, scorer: Scorer) -> None:
        self.seen: dict[tuple[str, ...], list[str] | Invalid] = {}
        self._scorer = scorer
        self._folded = {fold(name): name for name in scorer.names}
        self._explained = 0
        self._problems: dict[str, Invalid] = {}

    def keys_in(self, row: object) -> list[str] | Invalid:
        if not isinstance(row, dict):
            return self._no_object(row)
        if (shape := tuple(row)) not in self.seen:
            self.seen[shape] = self._keys_in(row)
        return self.seen[shape]

    def _keys_in(self, row: dict[str, Any]) -> list[str] | Invalid:
        if self._explained >= _SHAPES_EXPLAINED:
            sent = set(map(fold, row))
            absent = next((name for key, name in self._folded.items() if key not in sent), None)
            if absent is not None:
                detail = f"The feature {quote(absent)} is missing."
                return self._problem("missing_column", detail, absent)
        try:
            return self._scorer.keys_in(row)
        except Invalid as problem:
            self._explained += 1
            return problem.with_traceback(None)

    def _no_object(self, row: object) -> Invalid:
        self._explained += 1
        found = f", not {quote(row)}" if self._explained <= _SHAPES_EXPLAINED else ""
        return self._problem("invalid_row", f"A row is an object of features by name{found}.", None)

    def _problem(self, code: str, detail: str, column: str | None) -> Invalid:
        if detail not in self._problems:
            self._problems[detail] = Invalid.about(column, code, detail)
        return self._problems[detail]
