"""The sweeps over all blocks, in terms of theta."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from logitd.model.expression import Floats
from logitd.training import kernel
from logitd.training.design import Basis
from logitd.training.kernel import Block, Sums, Weigh, pointwise, spreads, weighted
from logitd.training.shards.local import LocalShards, Shards

_SAMPLE_BLOCK_ROWS = 4096


class Sweep(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats | None


@dataclass(frozen=True)
class Likelihood:
    blocks: Shards[Block]
    basis: Basis
    sizes: tuple[int, ...]
    rows: tuple[int, int]
    """How many rows have each outcome."""
    outcomes: tuple[float, float]
    """Their total weight."""
    weigh: Weigh = kernel.own_weights

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    @property
    def weight(self) -> float:
        return sum(self.outcomes)

    def base_rate_theta(self) -> Floats:
        """The model that gives every row the base rate."""
        return np.append(np.log(self.outcomes[1] / self.outcomes[0]), np.zeros(self.width - 1))

    @cached_property
    def _transposed(self) -> Basis:
        return self.basis.T

    def sweep(self, theta: Floats, with_hessian: bool) -> Sweep:
        sums = partial(kernel.loss_sums, self.basis @ theta, self.weigh, with_hessian)
        loss, gradient, *pieces = self.blocks.sum(sums)
        hessian = None
        if with_hessian:
            hessian = self._transposed @ (self._transposed @ kernel.assemble(pieces, self.sizes)).T
        return Sweep(float(loss), self._transposed @ gradient, hessian)

    def gram(self) -> Floats:
        """X'WX: four times the Hessian where every probability is a half."""
        hessian = self.sweep(np.zeros(self.width), with_hessian=True).hessian
        assert hessian is not None
        return 4 * hessian

    def leave_one_out_loss(self, theta: Floats, covariance: Floats) -> float:
        """The loss if each row were scored by the fit without it, one Newton step from this one."""
        own = partial(_loo_loss, self.basis @ theta, self._on_slots(covariance), self.weigh)
        return self.blocks.sum(own)

    def firth_gradient(self, theta: Floats, covariance: Floats) -> Floats:
        """The gradient of half the log-determinant of the information."""
        own = partial(_firth_totals, self.basis @ theta, self._on_slots(covariance), self.weigh)
        gradient: Floats = self._transposed @ self.blocks.sum(own)[0]
        return gradient

    def reach(self, step: Floats) -> float:
        """The most that a step moves any row's log-odds."""
        return max(self.blocks.sum(partial(_reach, self.basis @ step)))

    def sample(self, rows: int) -> "Likelihood | None":
        """About that many rows, held here and weighted to stand for all. None if few would go.

        Each outcome is thinned on its own and in every block, so that the sample survives a rare
        outcome and a sorted file.
        """
        if sum(self.rows) < 3 * rows:
            return None
        rarer = min(min(self.rows), rows // 2)
        strides = [max(n // (rarer if n == min(self.rows) else rows - rarer), 1) for n in self.rows]
        thinned = self.blocks.sum(partial(_thin, strides))
        pieces = min(len(thinned), max(rows // _SAMPLE_BLOCK_ROWS, 1))
        blocks = [join(thinned[piece::pieces]) for piece in range(pieces)]
        counts = [sum(int((block.signs == sign).sum()) for block in blocks) for sign in (-1, 1)]
        return replace(self, blocks=LocalShards(blocks), rows=(counts[0], counts[1]))

    def all_rows(self) -> Block:
        """As one block in this process, so only for a sample or a table of few rows."""
        return join(self.blocks.sum(lambda block: [block]))

    def _on_slots(self, covariance: Floats) -> Floats:
        on_slots: Floats = self.basis @ (self.basis @ covariance).T
        return on_slots


def _loo_loss(slots: Floats, covariance: Floats, weigh: Weigh, block: Block) -> float:
    weights, margins = weigh(block), block.log_odds(slots) * block.signs
    _, miss, variance = pointwise(margins)
    spread = weighted(spreads(block, covariance), None if weights is None else weights.clip(max=1))
    without = margins - miss * spread / np.maximum(1 - variance * spread, 1e-12)
    return float(weighted(pointwise(without).loss, weights).sum())


def _firth_totals(slots: Floats, covariance: Floats, weigh: Weigh, block: Block) -> Sums:
    _, probability, variance = pointwise(-block.log_odds(slots))
    leverage = weighted(variance, weigh(block)) * spreads(block, covariance)
    return Sums([block.totals(leverage * (0.5 - probability))])


def _reach(slots: Floats, block: Block) -> list[float]:
    return [float(np.abs(block.log_odds(slots)).max(initial=0))]


def _thin(strides: list[int], block: Block) -> list[Block]:
    stride = np.where(block.signs > 0, strides[1], strides[0])
    random = np.random.default_rng([len(stride), *block.turns[:4].tolist()])
    rows = np.flatnonzero(random.random(len(stride)) * stride < 1)
    weights = weighted(stride.astype(np.float64), block.weights)
    return [block.take(rows, weights[rows])]


def join(blocks: list[Block]) -> Block:
    return Block(
        np.hstack([block.numbers for block in blocks]),
        np.hstack([block.codes for block in blocks]),
        blocks[0].sizes,
        np.concatenate([block.signs for block in blocks]),
        np.concatenate([weighted(np.ones(len(block.signs)), block.weights) for block in blocks]),
        np.concatenate([block.turns for block in blocks]),
    )
