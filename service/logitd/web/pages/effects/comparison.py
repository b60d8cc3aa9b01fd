"""Two versions of a model side by side: the inputs and the effects that differ, in words."""

from contextlib import suppress
from typing import NamedTuple

from logitd.errors import Unavailable
from logitd.model.inputs import AnyInput
from logitd.model.spelling import fold
from logitd.model.version import Changes, Version
from logitd.phrases import listing
from logitd.registry.changes import Disagreement, compare, disagreements, typical_rows
from logitd.scoring.scorer import sigmoid
from logitd.web.pages.effects.findings import change_of
from logitd.web.pages.wording import described, quoted
from logitd.web.service import service

_VISIBLE = 0.01
"""Less than this moves the odds by under 1%."""


class SideBySide(NamedTuple):
    sides: list[Version]
    changes: Changes
    chances: list[float]
    """What each gives the same typical row."""
    inputs: list[tuple[str, str | None, str | None]]
    """Each input that differs, with what it is in each version."""
    effects: list[tuple[str, Disagreement]]
    """Each that differs visibly, with its change in words."""
    same_effects: int


def side_by_side(name: str, *refs: str | int) -> SideBySide | None:
    """None for a version against itself, and for a damaged one: it must not block its repair."""
    with suppress(Unavailable):
        sides = [service().store.version(name, ref) for ref in refs]
        if sides[0].version != sides[1].version:
            rows = typical_rows(*sides)
            chances, found = [sigmoid(row.log_odds) for row in rows], disagreements(*rows)
            shown = [
                (change_of(x.profile, x.start, *x.end), x) for x in found if x.size >= _VISIBLE
            ]
            same = len(found) - len(shown)
            return SideBySide(sides, compare(*sides), chances, _inputs(*sides), shown, same)
    return None


def _inputs(*sides: Version) -> list[tuple[str, str | None, str | None]]:
    """Names match as they do in a prediction. What only one side has comes first."""
    old, new = ({fold(feature.name): feature for feature in side.features} for side in sides)
    rows = [
        (feature.name, _against(old.get(key), new.get(key)), _against(new.get(key), old.get(key)))
        for key, feature in (old | new).items()
    ]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: None not in row)


def _against(feature: AnyInput | None, other: AnyInput | None) -> str | None:
    """What an input is, with the levels that it does not share with the other version's."""
    if feature and other and feature.type == "category" and other.type == "category":
        own = [level for level in feature.levels if other.find(level) is None]
        return described(feature) + (f", with {listing(own, 5, quoted)}" if own else "")
    return described(feature) if feature else None
