"""Columns that separate the outcomes on their own, which may be the target in disguise."""

from collections.abc import Sequence

import numpy as np

from logitd.errors import quote
from logitd.model.arrays import Mask
from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.training.inputs import Input
from logitd.training.kernel import Block
from logitd.training.shards.local import Shards


def find_leaks(
    inputs: Sequence[Input], blocks: Shards[Block], sample: Block
) -> tuple[list[str], list[Note]]:
    """The columns that are seen to separate the outcomes, and a note on each that decides them."""
    numbers = [source.feature.name for source in inputs if source.terms[0].kind == "value"]
    splitting = _splits(_ranges(sample))
    if splitting.any():
        splitting = _splits(blocks.sum(_ranges))
    deciding = [name for name, splits in zip(numbers, splitting, strict=True) if splits]
    separating = list(deciding)
    for source in inputs:
        if source.counts is not None and len(source.counts) > 1:
            one_sided = ~source.counts.all(axis=1)
            if one_sided.all():
                deciding.append(source.feature.name)
            # A missing value with no term of its own is a blend of the levels, and holds them back.
            if one_sided.any() and (source.learns_missing or not source.feature.nullable):
                separating.append(source.feature.name)
    return separating, [
        Note(
            code="possible_leak",
            column=name,
            message=f"{quote(name)} decides the target alone, so it may be a leak: a fact that "
            "is not known until the outcome is. If so, name it in exclude=.",
        )
        for name in deciding
    ]


def _ranges(block: Block) -> list[Floats]:
    """(outcome, 2, numbers): the highest value, and the lowest negated."""
    sides = [block.numbers[1:].compress(block.signs == sign, axis=1) for sign in (-1, 1)]
    return [np.array([[x.max(1, initial=-np.inf), -x.min(1, initial=np.inf)] for x in sides])]


def _splits(ranges: list[Floats]) -> Mask:
    (high_0, negated_low_0), (high_1, negated_low_1) = np.max(ranges, axis=0)
    splits: Mask = (high_0 < -negated_low_1) | (high_1 < -negated_low_0)
    return splits
