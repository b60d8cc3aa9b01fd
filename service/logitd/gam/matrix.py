"""The design matrix X, and the sums over all its rows that a fit asks for.

X is never formed. It is B T, where B holds each row's slots (see `blocks.py`) and T, here `basis`,
takes the coefficients beta to one value for each slot. So

    X beta = B (T beta)        X'WX = T' (B'WB) T
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats, weighted
from logitd.gam.blocks import (
    Block,
    Matrix,
    Shards,
    Sums,
    Weigh,
    assemble,
    hessian_pieces,
    loss_sums,
    pointwise,
    row_variances,
    row_weights,
)

SINGLE_ROUNDING = 1e-7  # about float32's epsilon
_USUAL_LENGTH = 100  # in standard deviations


@dataclass(frozen=True)
class Totals:
    """What is known of all the rows. A pair is of the negative outcome and the positive."""

    rows: tuple[int, int]
    weights: tuple[float, float]
    has_counts: bool = False
    """Whether a weight is a number of observations, which may then fall into different folds."""
    copies: float = 1.0
    """How many rows the table has for each observation."""
    observation: float = 1.0
    """The weight of one observation."""
    has_outliers: bool = False

    @property
    def observations(self) -> tuple[float, float]:
        if self.has_counts:
            return self.weights
        return self.rows[0] / self.copies, self.rows[1] / self.copies

    def observation_weights(self, weights: Floats | None) -> Floats | float:
        """For rows of these weights, the weight of one of each row's observations."""
        if self.has_counts:
            return 1.0
        return self.copies if weights is None else weights * self.copies


class Sweep(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats | None


@dataclass(frozen=True)
class DesignMatrix:
    blocks: Shards[Block]
    basis: Matrix
    """From beta to the slots."""
    sizes: tuple[int, ...]
    rows: int
    """How many rows the blocks hold. A sample's are weighted to stand for all in the census."""
    totals: Totals
    weigh: Weigh = row_weights
    rounding: float = 1e-14
    """The loss is known to this share of itself."""

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    @property
    def weight(self) -> float:
        return sum(self.totals.weights)

    def base_rate_beta(self) -> Floats:
        """The model that gives every row the base rate."""
        negatives, positives = self.totals.weights
        return np.append(np.log(positives / negatives), np.zeros(self.width - 1))

    @cached_property
    def _transposed(self) -> Matrix:
        return self.basis.T

    def sweep(self, beta: Floats, with_hessian: bool) -> Sweep:
        sums = partial(loss_sums, self.basis @ beta, self.weigh, with_hessian)
        loss, gradient, *pieces = self.blocks.sum(sums)
        hessian = self._assemble(pieces) if with_hessian else None
        return Sweep(float(loss), self._transposed @ gradient, hessian)

    def gram(self) -> Floats:
        """X'WX. A row with an outlier is shrunk, or it would hide what the other rows show."""
        return self._assemble(self.blocks.sum(partial(_gram, self.weigh, self.totals.has_outliers)))

    def without_outliers(self) -> "DesignMatrix":
        return replace(
            self,
            blocks=self.blocks.map(partial(_without_outliers, self.weigh)),
            weigh=row_weights,
        )

    def hessian_borders(self, beta: Floats) -> tuple[Floats, Floats]:
        """The Hessian's first row, which is the intercept's, and nearly its diagonal."""
        first, squares = self.blocks.sum(partial(_borders, self.basis @ beta, self.weigh))
        return self._transposed @ first, (self._transposed * self._transposed) @ squares

    def leave_one_out_loss(self, beta: Floats, covariance: Floats) -> float:
        """The loss if each observation were scored by the fit without it, one Newton step away."""
        slots, on_slots = self.basis @ beta, self._on_slots(covariance)
        return self.blocks.sum(partial(_loo_loss, slots, on_slots, self.weigh, self.totals))

    def firth_gradient(self, beta: Floats, covariance: Floats) -> Floats:
        """The gradient of half the log-determinant of the information."""
        sums = partial(_firth_totals, self.basis @ beta, self._on_slots(covariance), self.weigh)
        gradient: Floats = self._transposed @ self.blocks.sum(sums)[0]
        return gradient

    def squared_gradients(self, beta: Floats) -> Floats:
        """The sum over rows of g g', where g is the row's gradient: the meat of a sandwich."""
        return self._assemble(self.blocks.sum(partial(_squared_gradients, self.basis @ beta)))

    def weight_in_use(self) -> float:
        """The total weight under `weigh`."""
        return self.blocks.sum(partial(_total_weight, self.weigh))

    def largest_change(self, step: Floats) -> float:
        """The most that a step moves any row's log-odds."""
        return max(self.blocks.sum(partial(_largest_change, self.basis @ step)))

    def _assemble(self, pieces: list[Floats]) -> Floats:
        on_slots = assemble(pieces, self.sizes, self.basis.shape[0])
        hessian: Floats = self._transposed @ (self._transposed @ on_slots).T
        return hessian

    def _on_slots(self, covariance: Floats) -> Floats:
        on_slots: Floats = self.basis @ (self.basis @ covariance).T
        return on_slots


def _length(block: Block) -> Floats:
    """Each row's largest number, against that of a usual row."""
    lengths: Floats = np.maximum(np.abs(block.numbers).max(axis=0) / _USUAL_LENGTH, 1)
    return lengths


def _gram(weigh: Weigh, has_outliers: bool, block: Block) -> Sums:
    shrinkage = _length(block) ** -2 if has_outliers else np.ones(len(block.response))
    return hessian_pieces(block, weighted(shrinkage, weigh(block.response)))


def _without_outliers(weigh: Weigh, block: Block) -> Block:
    weights = weighted((_length(block) == 1).astype(np.float64), weigh(block.response))
    return replace(block, response=replace(block.response, weights=weights))


def _borders(slots: Floats, weigh: Weigh, block: Block) -> Sums:
    curvature = weighted(pointwise(block.log_odds(slots)).variance, weigh(block.response))
    return Sums([block.totals(curvature), block.squared().totals(curvature)])


def _loo_loss(
    slots: Floats, covariance: Floats, weigh: Weigh, totals: Totals, block: Block
) -> float:
    weights, margins = weigh(block.response), block.log_odds(slots) * block.response.signs
    _, residual, variance = pointwise(margins)
    left_out = weights.clip(max=1) if totals.has_counts and weights is not None else weights
    influence = weighted(row_variances(block, covariance), left_out) * totals.copies
    without = margins - residual * influence / np.maximum(1 - variance * influence, 1e-12)
    return float(weighted(pointwise(without).loss, weights).sum())


def _firth_totals(slots: Floats, covariance: Floats, weigh: Weigh, block: Block) -> Sums:
    _, probability, variance = pointwise(-block.log_odds(slots))
    leverage = weighted(variance, weigh(block.response)) * row_variances(block, covariance)
    return Sums([block.totals(leverage * (0.5 - probability))])


def _squared_gradients(slots: Floats, block: Block) -> Sums:
    residuals = pointwise(block.log_odds(slots) * block.response.signs).residual
    return hessian_pieces(block, weighted(residuals, block.response.weights) ** 2)


def _total_weight(weigh: Weigh, block: Block) -> float:
    weights = weigh(block.response)
    return len(block.response) if weights is None else float(weights.sum())


def _largest_change(slots: Floats, block: Block) -> list[float]:
    return [float(np.abs(block.times(slots)).max(initial=0))]
