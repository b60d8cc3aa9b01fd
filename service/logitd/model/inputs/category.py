"""A category. Its value is a level's place in the list, then missing, then unknown."""

import heapq
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import CoreSchema, core_schema

from logitd.errors import listing, quote
from logitd.model.inputs.base import Input, Reading, Rules
from logitd.model.spelling import Levels, Missing, spell
from logitd.options import OnUnknown, Share

OTHER = "(other)"
_MOST_SHOWN = 100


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
    """Whether a cell must spell its level exactly, and only a null or a blank is missing."""
    by_number: bool = False
    """Whether a level's number finds it too, as 2134 finds 02134 in a version of format 1."""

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

    def find(self, cell: object) -> int | None:
        """The code of the level that a cell spells."""
        code = self.codes.get(spell(cell))
        return self._spellings.find(cell) if code is None and not self.exact else code

    def is_missing(self, cell: object, missing: Missing) -> bool:
        return cell in (None, "") if self.exact else cell in missing

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        if (code := self.find(cell)) is not None:
            return Reading(code)
        if self.pooled:
            return Reading(self.codes[OTHER])
        if on_unknown == "average" or self._is_retired(cell):
            return Reading(self.unknown_value, "unknown", "imputed")
        return self.refuse(
            f"is {quote(cell)}, which training never saw. Send one of "
            f"{self._listing}, or set on_unknown=average."
        )

    def _is_retired(self, cell: object) -> bool:
        return OTHER in self.retired or self._retired_spellings.find(cell) is not None

    @cached_property
    def _listing(self) -> str:
        return listing(self.levels, 50)

    def plain_schema(self, rules: Rules) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self.codes.__getitem__)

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
