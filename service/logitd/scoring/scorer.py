"""A version made ready to score, and the scoring of one row. `batch` does many at once."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic_core import SchemaValidator, ValidationError, core_schema

from logitd.errors import Fault, Invalid
from logitd.model.names import find_columns
from logitd.model.version import Version
from logitd.options import OnUnknown
from logitd.scoring.readers import CategoryReader, Reading, make_readers

Row = Mapping[str, Any]


class Score(NamedTuple):
    probability: float
    warnings: list[dict[str, str]]


def sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(-log_odds if log_odds > -700 else 700))


class Scorer:
    def __init__(self, version: Version) -> None:
        self.version = version
        self.readers = make_readers(version)
        self.names = [reader.name for reader in self.readers]
        self._plain = SchemaValidator(
            core_schema.typed_dict_schema(
                {r.name: core_schema.typed_dict_field(r.plain_schema()) for r in self.readers}
            )
        )
        self._has_sentinels = bool(self.readers[0].missing.numbers)
        self._arithmetic = [
            (r.log_odds, 0.0, 0.0) if isinstance(r, CategoryReader) else (None, r.weight, r.mean)
            for r in self.readers
        ]

    def score(self, row: Row, on_unknown: OnUnknown) -> Score:
        """Score one row, or raise `Invalid` with each of its faults."""
        log_odds = self.version.baseline
        if values := self._plain_values(row):
            for value, (levels, weight, mean) in zip(values.values(), self._arithmetic):  # noqa: B905
                log_odds += levels[value] if levels else weight * (value - mean)
            return Score(sigmoid(log_odds), [])
        warnings = []
        for name, reading in zip(self.names, self.read(row, on_unknown), strict=True):
            log_odds += reading.log_odds
            if reading.warning:
                warnings.append({"feature": name, "code": reading.warning})
        return Score(sigmoid(log_odds), warnings)

    def read(self, row: Row, on_unknown: OnUnknown) -> list[Reading]:
        """What each input makes of the row."""
        keys = self.keys_in(row)
        readings = [r.read(row[key], on_unknown) for r, key in zip(self.readers, keys, strict=True)]
        faults: list[Fault] = [
            {"column": name, "message": reading.error}
            for name, reading in zip(self.names, readings, strict=True)
            if reading.error
        ]
        if faults:
            raise Invalid("invalid_feature", " ".join(f["message"] for f in faults[:20]), faults)
        return readings

    def keys_in(self, row: Row) -> list[str]:
        """How the row spells each input's name."""
        if all(name in row for name in self.names):
            return self.names
        return find_columns(self.names, row, "The feature")

    def _plain_values(self, row: Row) -> dict[str, Any] | None:
        """The row's values if pydantic finds them all exact, known and in range, as most are."""
        try:
            values: dict[str, Any] = self._plain.validate_python(row)
        except ValidationError:
            return None
        if self._has_sentinels and any(v in self.readers[0].missing for v in values.values()):
            return None
        return values
