"""`increasing` and `decreasing`: effects that may only rise, or only fall."""

from collections.abc import Iterator

import numpy as np

from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.options import TrainOptions
from logitd.training.fit.design import Design


def directions(options: TrainOptions) -> dict[str, int]:
    return dict.fromkeys(options.increasing, 1) | dict.fromkeys(options.decreasing, -1)


def _bound(design: Design, wanted: dict[str, int]) -> Iterator[tuple[int, int]]:
    """Each effect that has a direction, by its place. Such an input is in no pair."""
    for at, effect in enumerate(design.effects):
        if effect.is_main and effect.inputs[0] in wanted:
            yield at, wanted[effect.inputs[0]]


def rising_combinations(design: Design, wanted: dict[str, int]) -> Floats | None:
    """A line's coefficient, and a curve's change from each knot to the next, with their signs."""
    rows = []
    for at, direction in _bound(design, wanted):
        cells = design.table_basis(at)
        changes = direction * (cells if len(cells) == 1 else np.diff(cells[:-1], axis=0))
        lengths = np.abs(changes).max(axis=1, keepdims=True)
        rows.append((changes / np.where(lengths, lengths, 1))[lengths[:, 0] > 0])
    return np.vstack(rows) if sum(map(len, rows)) else None


def without_rounding(design: Design, effects: list[Effect], wanted: dict[str, int]) -> list[Effect]:
    """The fitted effects, with any step the wrong way that rounding left made flat."""
    effects = list(effects)
    for at, direction in _bound(design, wanted):
        signed = direction * np.array(effects[at].values)
        if len(signed) == 1:
            signed = signed.clip(min=0)
        signed[:-1] = np.maximum.accumulate(signed[:-1])
        effects[at] = effects[at].model_copy(update={"values": (direction * signed).tolist()})
    return effects
