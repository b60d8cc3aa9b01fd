"""The encoded rows, and the sweeps over all their blocks in terms of theta."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from logitd.model.arrays import weighted
from logitd.model.expression import Floats
from logitd.training.fit import kernel
from logitd.training.fit.design import Design, Matrix
from logitd.training.fit.encoding import Encoder
from logitd.training.fit.kernel import Block, Weigh, pointwise, row_variances
from logitd.training.rows import Census, RowSample, TrainingRows
from logitd.training.shards.local import LocalShards, Shards
from logitd.training.shards.sums import Sums

_SAMPLE_BLOCK_ROWS = 4096
SINGLE_ROUNDING = 1e-7
_USUAL_LENGTH = 100  # in standard deviations


class Sweep(NamedTuple):
    loss: float
    gradient: Floats
    hessian: Floats | None


@dataclass(frozen=True)
class Dataset:
    blocks: Shards[Block]
    basis: Matrix
    """From theta to the slots."""
    sizes: tuple[int, ...]
    rows: int
    """How many rows the blocks hold. A sample's are weighted to stand for all in the census."""
    census: Census
    weigh: Weigh = kernel.own_weights
    rounding: float = 1e-14
    """The loss is known to this share of itself."""

    @staticmethod
    def of_sample(sample: RowSample, census: Census, design: Design, encoder: Encoder) -> "Dataset":
        rows = (sample if sample.is_whole else sample.weighted_by(sample.weights)).rows
        step = -(-len(rows) // (2 if len(rows) > 2 * _SAMPLE_BLOCK_ROWS else 1))
        blocks = LocalShards([rows[at : at + step] for at in range(0, len(rows), step)])
        return Dataset(blocks.map(encoder), encoder.basis(design), encoder.sizes, len(rows), census)

    @staticmethod
    def of_table(
        rows: TrainingRows, design: Design, encoder: Encoder, release: bool = False
    ) -> "Dataset":
        blocks, census = rows.map(encoder, release), rows.census
        return Dataset(blocks, encoder.basis(design), encoder.sizes, sum(census.rows), census)

    @property
    def width(self) -> int:
        return int(self.basis.shape[1])

    @property
    def weight(self) -> float:
        return sum(self.census.weights)

    def base_rate_theta(self) -> Floats:
        """The model that gives every row the base rate."""
        negatives, positives = self.census.weights
        return np.append(np.log(positives / negatives), np.zeros(self.width - 1))

    @cached_property
    def _transposed(self) -> Matrix:
        return self.basis.T

    def sweep(self, theta: Floats, with_hessian: bool) -> Sweep:
        sums = partial(kernel.loss_sums, self.basis @ theta, self.weigh, with_hessian)
        loss, gradient, *pieces = self.blocks.sum(sums)
        hessian = self._assemble(pieces) if with_hessian else None
        return Sweep(float(loss), self._transposed @ gradient, hessian)

    def gram(self) -> Floats:
        """X'WX. A row with an outlier is shrunk, or it would hide what the other rows show."""
        return self._assemble(
            self.blocks.sum(partial(_gram, self.weigh, bool(self.census.outliers)))
        )

    def without_outliers(self) -> "Dataset":
        return replace(
            self,
            blocks=self.blocks.map(partial(_without_outliers, self.weigh)),
            weigh=kernel.own_weights,
        )

    def hessian_borders(self, theta: Floats) -> tuple[Floats, Floats]:
        """The Hessian's first row, which is the intercept's, and nearly its diagonal."""
        first, squares = self.blocks.sum(partial(_borders, self.basis @ theta, self.weigh))
        return self._transposed @ first, (self._transposed * self._transposed) @ squares

    def leave_one_out_loss(self, theta: Floats, covariance: Floats) -> float:
        """The loss if each observation were scored by the fit without it, one Newton step away."""
        slots, on_slots = self.basis @ theta, self._on_slots(covariance)
        return self.blocks.sum(partial(_loo_loss, slots, on_slots, self.weigh, self.census))

    def firth_gradient(self, theta: Floats, covariance: Floats) -> Floats:
        """The gradient of half the log-determinant of the information."""
        own = partial(_firth_totals, self.basis @ theta, self._on_slots(covariance), self.weigh)
        gradient: Floats = self._transposed @ self.blocks.sum(own)[0]
        return gradient

    def squared_gradients(self, theta: Floats) -> Floats:
        """The sum over rows of g g', where g is the row's gradient: the meat of a sandwich."""
        return self._assemble(self.blocks.sum(partial(_squared_gradients, self.basis @ theta)))

    def weight_in_use(self) -> float:
        """The total weight under `weigh`."""
        return self.blocks.sum(partial(_total_weight, self.weigh))

    def largest_change(self, step: Floats) -> float:
        """The most that a step moves any row's log-odds."""
        return max(self.blocks.sum(partial(_largest_change, self.basis @ step)))

    def _assemble(self, pieces: list[Floats]) -> Floats:
        on_slots = kernel.assemble(pieces, self.sizes, self.basis.shape[0])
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
    return kernel.hessian_pieces(block, weighted(shrinkage, weigh(block.response)))


def _without_outliers(weigh: Weigh, block: Block) -> Block:
    weights = weighted((_length(block) == 1).astype(np.float64), weigh(block.response))
    return replace(block, response=replace(block.response, weights=weights))


def _borders(slots: Floats, weigh: Weigh, block: Block) -> Sums:
    curvature = weighted(pointwise(block.log_odds(slots)).variance, weigh(block.response))
    return Sums([block.totals(curvature), block.squared().totals(curvature)])


def _loo_loss(
    slots: Floats, covariance: Floats, weigh: Weigh, census: Census, block: Block
) -> float:
    weights, margins = weigh(block.response), block.log_odds(slots) * block.response.signs
    _, residual, variance = pointwise(margins)
    left_out = weights.clip(max=1) if census.has_counts and weights is not None else weights
    influence = weighted(row_variances(block, covariance), left_out) * census.copies
    without = margins - residual * influence / np.maximum(1 - variance * influence, 1e-12)
    return float(weighted(pointwise(without).loss, weights).sum())


def _firth_totals(slots: Floats, covariance: Floats, weigh: Weigh, block: Block) -> Sums:
    _, probability, variance = pointwise(-block.log_odds(slots))
    leverage = weighted(variance, weigh(block.response)) * row_variances(block, covariance)
    return Sums([block.totals(leverage * (0.5 - probability))])


def _squared_gradients(slots: Floats, block: Block) -> Sums:
    residuals = pointwise(block.log_odds(slots) * block.response.signs).residual
    return kernel.hessian_pieces(block, weighted(residuals, block.response.weights) ** 2)


def _total_weight(weigh: Weigh, block: Block) -> float:
    weights = weigh(block.response)
    return len(block.response) if weights is None else float(weights.sum())


def _largest_change(slots: Floats, block: Block) -> list[float]:
    return [float(np.abs(block.times(slots)).max(initial=0))]
