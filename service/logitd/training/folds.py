"""Stratified folds. A row of weight k is dealt into them as its k copies would be."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from logitd.scoring.batch import Floats
from logitd.training.kernel import Block

_ROUND = 2520  # a multiple of every number of folds up to ten


def deal(signs: NDArray[np.int8], weights: Floats | None, seed: int) -> NDArray[np.int16]:
    """Each row's turn, counting copies, among the shuffled rows of its outcome."""
    random = np.random.default_rng(seed)
    turns = np.empty(len(signs), np.int16)
    for sign in (-1, 1):
        rows = random.permutation(np.flatnonzero(signs == sign))
        copies = np.ones(len(rows)) if weights is None else np.ceil(weights[rows])
        turns[rows] = (np.cumsum(copies) - copies + random.integers(_ROUND)) % _ROUND
    return turns


@dataclass(frozen=True)
class Fold:
    index: int
    count: int

    def held_out(self, block: Block) -> Floats:
        """How much of each row's weight is in this fold."""
        ahead = (self.index - block.turns) % self.count
        if block.weights is None:
            return np.equal(ahead, 0).astype(np.float64)
        rounds, rest = np.divmod(block.weights, self.count)
        held: Floats = rounds + np.clip(rest - ahead, 0, 1)
        return held

    def kept(self, block: Block) -> Floats:
        return np.maximum((1 if block.weights is None else block.weights) - self.held_out(block), 0)
