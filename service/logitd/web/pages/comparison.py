"""Two versions of a model, compared."""

from contextlib import suppress
from typing import NamedTuple

from logitd.errors import Unavailable
from logitd.model.spelling import fold
from logitd.model.version import Changes, Version
from logitd.registry.changes import compare
from logitd.web.pages.effects.differences import EffectDifference, differences
from logitd.web.pages.wording import described
from logitd.web.service import service


class SideBySide(NamedTuple):
    sides: list[Version]
    changes: Changes
    inputs: list[tuple[str, str | None, str | None]]
    """Each input that differs, with what it is in each version."""
    effects: list[EffectDifference]
    same_effects: int


def side_by_side(name: str, *refs: str | int) -> SideBySide | None:
    """None for a version against itself, and for a damaged one: it must not block its repair."""
    with suppress(Unavailable):
        sides = [service().store.version(name, ref) for ref in refs]
        if sides[0].version != sides[1].version:
            return SideBySide(sides, compare(*sides), _inputs(*sides), *differences(*sides))
    return None


def _inputs(*sides: Version) -> list[tuple[str, str | None, str | None]]:
    """Names match as they do in a prediction. What only one side has comes first."""
    names = {fold(feature.name): feature.name for side in sides for feature in side.features}
    before, after = ({fold(f.name): described(f) for f in side.features} for side in sides)
    rows = [(name, before.get(key), after.get(key)) for key, name in names.items()]
    return sorted((row for row in rows if row[1] != row[2]), key=lambda row: None not in row)
