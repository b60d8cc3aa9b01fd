"""Stratified folds. A row of whole weight k is dealt into them as its k copies would be.

Other weights count nothing, so such a row is held out whole.
"""

from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from numpy.typing import NDArray

from logitd.model.expression import Floats
from logitd.training.kernel import Block, weighted
from logitd.training.survey import are_whole

_ROUND = 2520  # a multiple of every number of folds up to ten


def _are_counts(weights: Floats | None) -> TypeGuard[Floats]:
    return weights is not None and are_whole(weights)


def deal(signs: NDArray[np.int8], weights: Floats | None, seed: int) -> NDArray[np.int16]:
    """Each row's turn, counting copies, among the shuffled rows of its outcome."""
    random = np.random.default_rng(seed)
    turns = np.empty(len(signs), np.int16)
    for sign in (-1, 1):
        rows = random.permutation(np.flatnonzero(signs == sign))
        copies = weights[rows] if _are_counts(weights) else np.ones(len(rows))
        turns[rows] = (np.cumsum(copies) - copies + random.integers(_ROUND)) % _ROUND
    return turns


@dataclass(frozen=True)
class Fold:
    index: int
    count: int

    def held_out(self, block: Block) -> Floats:
        """How much of each row's weight is in this fold."""
        ahead = (self.index - block.turns) % self.count
        if not _are_counts(block.weights):
            return weighted(np.equal(ahead, 0).astype(np.float64), block.weights)
        rounds, rest = np.divmod(block.weights, self.count)
        held: Floats = rounds + np.clip(rest - ahead, 0, 1)
        return held

    def kept(self, block: Block) -> Floats:
        return np.maximum((1 if block.weights is None else block.weights) - self.held_out(block), 0)
