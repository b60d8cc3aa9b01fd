"""The form of Try it: a field for each input, and what the version makes of the text in it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from logitd.model.inputs import AnyInput, NumberInput, Reading
from logitd.model.spelling import spell
from logitd.scoring.rows import example_row
from logitd.scoring.scorer import Scorer
from logitd.web.pages.steps import notch, step
from logitd.web.pages.wording import figure

LEADING = 3


class Field(NamedTuple):
    key: str
    """Its name in the form, which a browser cannot be trusted to keep for any column's name."""
    feature: AnyInput
    text: str
    reading: Reading
    is_optional: bool

    @property
    def notch(self) -> float | None:
        """The step of its slider, if it has one."""
        return notch(self.feature) if self.feature.type == "number" else None

    @property
    def cell(self) -> float | str | None:
        """The value as a caller would send it, with 34 for 34.0."""
        if self.reading.state == "missing":
            return None
        if self.feature.type != "number":
            return self.text
        number: float = self.reading.value
        return int(number) if spell(number).lstrip("-").isdigit() else number

    @property
    def error(self) -> str | None:
        if not self.reading.error:
            return None
        if self.reading.state == "missing":
            return "Enter a value. Training saw no row without one."
        advice = {
            "number": "Enter a plain number, such as 1234.5.",
            "category": "Training never saw this value. Choose one that it did.",
            "date": "Enter a whole date.",
        }
        return advice.get(self.feature.type, self.reading.error)

    @property
    def warning(self) -> str | None:
        feature = self.feature
        if self.reading.warning == "out_of_range" and feature.type == "number":
            seen = f"{figure(feature.min, 6)} to {figure(feature.max, 6)}"
            return f"Training saw {seen}, so this chance is a stretch."
        if self.reading.warning != "imputed":
            return None
        if self.reading.state == "unknown":
            return "Training never saw this value, so it counts as average."
        scored = "as missing values were in training" if feature.missing_rate else "as missing"
        return f"No value, so it is scored {scored}."


def read_fields(scorer: Scorer, sent: Mapping[str, str]) -> list[Field]:
    """The most important input first. Each holds what was sent, or else a typical value."""
    version, rules = scorer.version, scorer.rules(None)
    importances = dict.fromkeys(scorer.names, 0.0)
    for effect in version.effects:
        for name in effect.inputs:
            importances[name] += effect.importance or 0
    ranked = sorted(version.features, key=lambda feature: -importances[feature.name])
    example, fields = example_row(version), []
    for place, feature in enumerate(ranked):
        key, value = f"input-{place}", example[feature.name]
        if feature.type == "number" and (near := _opening_number(feature, place)) is not None:
            value = value if near in scorer.missing else near
        if feature.type == "text" and (words := scorer.scope.main_effects.get(feature.name)):
            strongest = words.points[:2] + words.points[2:][-1:]  # for either outcome
            value = " ".join(spell(point["at"][0]) for point in strongest)
        text = sent.get(key, spell(value))
        is_optional = feature.accepts_null(rules)
        fields.append(Field(key, feature, text, feature.read(text, rules), is_optional))
    return fields


def _opening_number(feature: NumberInput, place: int) -> float | None:
    """A stop of the slider near the average, if that is a value like those that training saw.

    At its average an input has no bar to show, so the first few start a step away.
    """
    size = notch(feature)
    if size is None or feature.flag:
        return None
    wanted = feature.mean + ((-1) ** place * step(feature) if place < LEADING else 0)
    near = float(f"{wanted - math.remainder(wanted, size):.15g}")
    return near if (feature.min or 0) <= near <= (feature.max or 0) else None
