"""A category. Its value is a level's place in the list, then missing, then unknown."""

import heapq
import json
import re
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from logitd.model.inputs.base import Input, Reading
from logitd.model.spelling import Levels, Missing, read_number, spell
from logitd.options import OnUnknown, Share
from logitd.phrases import listing, quote

OTHER = "(other)"
_MOST_SHOWN = 100
_JSON_NUMBER = re.compile(r"true|false|-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?(e[-+]?[0-9]+)?")


class CategoryInput(Input):
    type: Literal["category"] = "category"
    """The kind of input."""
    levels: list[str] = Field(min_length=1)
    """The values that the model knows."""
    shares: list[Share]
    """How common each level was. A missing value is scored at the average under these."""
    reference: str | None = None
    """The level that the others' coefficients are compared with."""
    pooled: bool = False
    """Whether a level that is not listed counts as `(other)`."""
    retired: list[str] = []
    """Levels that only an earlier version saw, scored at the average. `(other)` stands for any."""
    exact: bool = False
    """Whether a text must spell its level exactly, and only a null is missing."""
    by_number: bool = False
    """Whether a level's number finds it too: 2134 finds 02134, or if `exact`, 2.50 finds 2.5."""

    @model_validator(mode="after")
    def _levels_are_whole(self) -> Self:
        if len(self.shares) != len(self.levels):
            raise ValueError("each level needs one share")
        if len(self.codes) != len(self.levels):
            raise ValueError("a level is listed twice")
        if self.pooled and OTHER not in self.codes:
            raise ValueError(f"a pooled input needs the level {OTHER}")
        return self

    @property
    def missing_value(self) -> int:
        return len(self.levels)

    @property
    def unknown_value(self) -> int:
        return len(self.levels) + 1

    @cached_property
    def codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @cached_property
    def _spellings(self) -> Levels:
        return Levels(self.levels, self.by_number)

    @cached_property
    def _retired_spellings(self) -> Levels:
        return Levels(self.retired)

    @cached_property
    def _codes_by_value(self) -> dict[float | None, int]:
        values = map(_json_number, self.levels)
        return {value: code for code, value in enumerate(values) if value is not None}

    def find(self, cell: object) -> int | None:
        """The code of the level that a cell spells."""
        if (code := self.codes.get(spell(cell))) is not None:
            return code
        if not self.exact:
            return self._spellings.find(cell)
        return self._codes_by_value.get(_json_number(cell)) if self.by_number else None

    def is_missing(self, cell: object, missing: Missing) -> bool:
        if not self.exact:
            return cell in missing
        is_word = self.by_number and _json_number(cell) is None  # such as NA among numbers
        return cell is None or (is_word and cell in missing)

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        if (code := self.find(cell)) is not None:
            return Reading(code)
        if self.exact and self._is_doubtful(cell):
            return self.refuse(
                f"is {quote(cell)}, which the original model might or might not take for a known "
                f"value. Send null if it is missing, or else one of {self._listing}."
            )
        if self.pooled:
            return Reading(self.codes[OTHER])
        if on_unknown == "average" or self._is_retired(cell):
            return Reading(self.unknown_value, "unknown", "imputed")
        return self.refuse(
            f"is {quote(cell)}, which training never saw. Send one of "
            f"{self._listing}, or set on_unknown=average."
        )

    def _is_doubtful(self, cell: object) -> bool:
        """A blank, or a level's number in disguise, means what the caller's parser makes of it."""
        number = read_number(spell(cell)) if self.by_number else None
        return cell == "" or number in self._codes_by_value

    def _is_retired(self, cell: object) -> bool:
        return OTHER in self.retired or self._retired_spellings.find(cell) is not None

    @cached_property
    def _listing(self) -> str:
        return listing(self.levels, 50)

    def show(self, value: int) -> str | None:
        return self.levels[value] if value < len(self.levels) else None

    def grid(self) -> dict[float | str, Any]:
        return {self.levels[code]: code for code in sorted(self._commonest(_MOST_SHOWN))}

    def json_schema(self, lenient: bool) -> dict[str, Any]:
        schema = self._json_type("string", lenient)
        if self.pooled or lenient or OTHER in self.retired:
            return schema | {"examples": list(self.grid())}
        return schema | {"enum": [*self.levels, *self.retired, *[None] * self.nullable]}

    def examples(self) -> list[float | str]:
        levels = [self.levels[code] for code in self._commonest(10)]
        return [*sorted(levels, key=lambda level: level == OTHER)]

    def _commonest(self, count: int) -> list[int]:
        return heapq.nlargest(count, range(len(self.levels)), key=self.shares.__getitem__)


def _json_number(cell: object) -> float | None:
    """The number that a cell is, written as in JSON. True and false are 1 and 0, as in Python."""
    text = spell(cell).lower()
    return json.loads(text) if _JSON_NUMBER.fullmatch(text) else None
