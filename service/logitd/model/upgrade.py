"""Version documents of earlier formats, as today's.

Format 1 stored a list of terms and no effects, and an import describes such terms too. Format 2
stored the root of the covariance in one piece, in an order that it did not record. In both, only
the terms may tell which effect a coefficient is of.
"""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter

from logitd.arrays import Z_95, Floats
from logitd.documents import Data
from logitd.model.covariance import against_average, pack, unpack
from logitd.model.effects import Effect, Scope
from logitd.model.effects.levels import IsMissing, PerLevel
from logitd.model.effects.lines import Line
from logitd.model.inputs import MISSING_LABEL, AnyInput, CategoryInput, NumberInput
from logitd.model.inputs.number import Bounded
from logitd.model.version import Coefficient, Draft


class Term(Data):
    """A coefficient of a line, of a level or of a missing value, by the input that it is of."""

    input: str
    """The input's name."""
    kind: Literal["value", "level", "missing"]
    """A number's value, whether a category has one level, or whether the input is missing."""
    level: str | None = None
    """That level."""
    weight: Bounded = 0
    """The coefficient."""

    @property
    def label(self) -> str:
        if self.kind == "value":
            return self.input
        return f"{self.input}={self.level if self.kind == 'level' else MISSING_LABEL}"

    @property
    def effect(self) -> str:
        """The name of its effect."""
        return self.label if self.kind == "missing" else self.input


def upgrade_version(document: Any, stored_format: int) -> Any:
    if not isinstance(document, dict) or stored_format > 2:
        return document
    terms = TypeAdapter(list[Term]).validate_python(document.get("terms", []))
    effects = {term.label: term.effect for term in terms}
    coefficients = [
        one.model_copy(update={"effect": one.effect or effects.get(one.term)})
        for one in TypeAdapter(list[Coefficient]).validate_python(document.get("coefficients"))
    ]
    document = document | {"coefficients": coefficients}
    if stored_format == 1:
        return _from_format_1(document, terms)
    return _from_format_2(document) if document.get("covariance") else document


def _from_format_2(document: dict[str, Any]) -> dict[str, Any]:
    """Give each effect its rows of the root, which follow the intercept's in the order of the fit.

    A linear fit had the effects of one input in the document's order, and then the products. A fit
    with curves had all those by name, and then the pairs. Those that came last are told apart by
    their bands, which were drawn from the right rows.
    """
    draft = Draft.model_validate(document)
    root, scope = unpack(draft.covariance), draft.scope
    effects: list[Effect] = list(draft.effects)
    if draft.fit and draft.fit.form != "linear":
        ordered = [at for at, effect in enumerate(effects) if effect.kind != "pair"]
        ordered.sort(key=lambda at: (effects[at].name, effects[at].kind.replace("curve", "line")))
    else:
        ordered = [at for at, effect in enumerate(effects) if effect.kind != "product"]
    others = {at: _Band(effects[at], scope) for at in range(len(effects)) if at not in ordered}
    rest = root[1:]
    while ordered or others:
        at = ordered.pop(0) if ordered else min(others, key=lambda at: others[at].mismatch(rest))
        others.pop(at, None)
        rows, rest = np.split(rest, [len(effects[at].values)])
        effects[at] = effects[at].model_copy(update={"covariance": pack(rows)})
    return document | {"effects": effects, "covariance": pack(root[:1])}


class _Band:
    """Some points of an effect's band, by which its rows of a root can be recognised."""

    def __init__(self, effect: Effect, scope: Scope) -> None:
        some = slice(None, None, len(effect.points) // 20 + 1)
        cells = np.eye(len(effect.values))
        self._mixes = against_average(cells, effect, scope, effect.mesh(scope)[1])[some]
        self._errors = np.array([p["high"] - p["log_odds"] for p in effect.points[some]]) / Z_95

    def mismatch(self, root: Floats) -> float:
        """How far the band that the root's first rows would give is from this one."""
        errors = np.linalg.norm(self._mixes @ root[: self._mixes.shape[1]], axis=1)
        return float(np.abs(errors - self._errors).max())


def _from_format_1(document: dict[str, Any], terms: list[Term]) -> dict[str, Any]:
    features = TypeAdapter(list[AnyInput]).validate_python(document.get("features"))
    effects = effects_of(features, terms, was_trained=document.get("rows") is not None)
    return document | {"features": list(map(_as_it_read, features)), "effects": effects}


def _as_it_read(feature: AnyInput) -> AnyInput:
    """Format 1 matched levels by their numbers too, and read a workbook's 12% as 0.12."""
    if isinstance(feature, NumberInput):
        saw_fractions = feature.max is not None and feature.max <= 10
        return feature.model_copy(update={"percent_as_fraction": saw_fractions})
    return feature.model_copy(update={"by_number": True})


def effects_of(
    features: Sequence[AnyInput], terms: Sequence[Term], was_trained: bool = False
) -> list[Any]:
    """Only a model that was trained here says how its inputs vary, and so has importances."""
    by_input: dict[str, list[Term]] = {feature.name: [] for feature in features}
    for term in terms:
        if term.input not in by_input:
            raise ValueError(f"the term {term.label!r} matches no input")
        by_input[term.input].append(term)
    scope = Scope.of(features, [])
    return [
        effect.model_copy(
            update={"points": effect.draw(scope), "importance": importance if was_trained else None}
        )
        for feature in features
        for effect, importance in _effects(feature, by_input[feature.name])
    ]


def _effects(feature: AnyInput, terms: list[Term]) -> Iterator[tuple[Effect, float]]:
    """An input's effects, each with its importance."""
    name, present = feature.name, 1 - feature.missing_rate
    coefficients = {(term.kind, term.level): term.weight for term in terms}
    if isinstance(feature, NumberInput):
        slope = coefficients.pop(("value", None), 0.0)
        importance = present * abs(slope) * _mean_distance(feature)
        yield Line(name=name, inputs=[name], values=[slope]), importance
    elif isinstance(feature, CategoryInput):
        values = [coefficients.pop(("level", level), 0.0) for level in feature.levels]
        pairs = list(zip(values, feature.shares, strict=True))
        average = math.fsum(value * share for value, share in pairs)
        importance = present * sum(abs(value - average) * share for value, share in pairs)
        yield PerLevel(name=name, inputs=[name], values=[*values, average]), importance
    if (blank := coefficients.pop(("missing", None), None)) is not None:
        yield IsMissing.of(name, blank), feature.missing_rate * abs(blank)
    if coefficients:
        raise ValueError(f"a term of {name!r} matches no level or value")


def _mean_distance(feature: NumberInput) -> float:
    """The mean distance from the average, as far as the histogram tells.

    The distances above the average and those below have the same sum. Taking each bin at its
    middle overstates the side that has outliers, so the smaller side stands for both.
    """
    if feature.flag:
        return 2 * feature.mean * (1 - feature.mean)
    if not (feature.borders and feature.histogram):
        return 0
    bins = pairwise(feature.borders)
    distances = [
        share * ((low + high) / 2 - feature.mean)
        for (low, high), share in zip(bins, feature.histogram.shares, strict=True)
    ]
    sides = sum(d for d in distances if d > 0), -sum(d for d in distances if d < 0)
    return 2 * (min(sides) or max(sides))
