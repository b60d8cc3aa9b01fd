"""What every kind of input has: a name, and the rules for missing and unknown values."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.documents import Data
from logitd.model.spelling import Missing
from logitd.options import OnUnknown, Share
from logitd.phrases import quote

MISSING_LABEL = "(missing)"
"""Stands for a missing value in the name of a term, and in a drawing."""


class Rules(NamedTuple):
    """How a model reads the cells of all its inputs."""

    missing: Missing
    on_unknown: OnUnknown = "reject"


class Reading(NamedTuple):
    """What an input made of one cell."""

    value: Any
    """What effects compute with: a number, the code of a level or of a date, or a bag of words."""
    state: Literal["known", "missing", "unknown"] = "known"
    warning: Literal["imputed", "out_of_range"] | None = None
    error: str | None = None


class Input(Data):
    name: str
    """The column's name, under which callers send its value."""
    nullable: bool = False
    """Whether a null is accepted."""
    missing_rate: Share = 0
    """The share of training rows that had no value."""

    @property
    def missing_value(self) -> Any:
        """The value of a cell that is missing."""
        raise NotImplementedError

    @property
    def unknown_value(self) -> Any:
        """The value of a cell that is not understood, which every effect scores as average."""
        return self.missing_value

    def read(self, cell: object, rules: Rules) -> Reading:
        if isinstance(cell, dict | list):
            return self.refuse(f"must be a single value, not {quote(cell)}.")
        if isinstance(cell, float) and not math.isfinite(cell):
            return self.refuse(f"is {cell}: NaN and infinity are refused. Send null if missing.")
        if not self.is_missing(cell, rules.missing):
            return self.read_present(cell, rules.on_unknown)
        if self.nullable or rules.on_unknown == "average":
            return Reading(self.missing_value, "missing", "imputed")
        said = "has no value" if cell in (None, "") else f"is {quote(cell)}, a missing value"
        return self.refuse(
            f"{said}, and training saw no missing one. Send a value, or set on_unknown=average."
        )._replace(state="missing")

    def accepts_null(self, rules: Rules) -> bool:
        return not self.read(None, rules).error

    def is_missing(self, cell: object, missing: Missing) -> bool:
        return cell in missing

    def read_present(self, cell: object, on_unknown: OnUnknown) -> Reading:
        """Read a cell that is a single value, and not a missing one."""
        raise NotImplementedError

    def refuse(self, reason: str) -> Reading:
        return Reading(self.unknown_value, "unknown", error=f"{quote(self.name)} {reason}")

    def column(self, values: Sequence[Any]) -> NDArray[Any]:
        """Some values as an array."""
        return np.array(values, np.asarray(self.missing_value).dtype)

    def show(self, value: Any) -> float | str | None:
        """A value as a person would name it. None if it is missing or unknown."""
        raise NotImplementedError

    def grid(self) -> dict[float | str, Any]:
        """The values at which to draw an effect of this input, by their labels."""
        return {}

    def json_schema(self, lenient: bool) -> dict[str, Any]:
        """The plain spelling of a cell. `lenient` is for a model that accepts unknown values."""
        raise NotImplementedError

    def examples(self) -> list[float | str]:
        """Cells like those that training saw, the most typical first."""
        raise NotImplementedError

    def _json_type(self, name: str, lenient: bool) -> dict[str, Any]:
        return {"type": [name, "null"] if self.nullable or lenient else name}
