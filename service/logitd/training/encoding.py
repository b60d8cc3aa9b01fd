"""From rows to the design matrix: its blocks, and the map from beta to their slots.

An effect that is a factor alone becomes a dense row, one that only looks codes up becomes codes,
and any other becomes sparse columns.

Small coded effects share a group, whose code is their combination. Sixteen yes-or-no columns then
cost a sweep two look-ups per row instead of sixteen, and one cross-table instead of 120.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from logitd.gam.blocks import Block, Matrix
from logitd.gam.matrix import DesignMatrix, Totals
from logitd.model.arrays import Columns, Corner
from logitd.model.effects import Effect, Scope
from logitd.model.expression import Axis, Expression, KnotAxis, Linear
from logitd.training.design import Design, EffectTerms
from logitd.training.rows import Rows, RowSample, TrainingRows
from logitd.training.shards import LocalShards

_SMALL_BASIS = 20_000  # entries, up to which a dense product beats scipy's overhead
_SAMPLE_BLOCK_ROWS = 4096  # the fewest that repay a second thread


class _Coded(NamedTuple):
    axes: tuple[Axis, ...]
    size: int
    start: int
    """Its first row in the design's `to_cells`."""


@dataclass(frozen=True)
class Encoder:
    scope: Scope
    numbers: list[Linear]
    groups: list[list[_Coded]]
    others: list[Effect]
    offsets: list[Expression]
    from_cells: sparse.csr_array
    """From the intercept and the cells of the effects' tables to the slots."""
    precision: type[np.floating[Any]]
    """Of the sparse columns."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(math.prod(coded.size for coded in group) for group in self.groups)

    def basis(self, design: Design) -> Matrix:
        """From beta to the slots."""
        basis = self.from_cells @ design.to_cells
        return basis.toarray() if math.prod(basis.shape) <= _SMALL_BASIS else basis

    def of_sample(self, sample: RowSample, totals: Totals, design: Design) -> DesignMatrix:
        """A sample's rows, weighted to stand for the table's."""
        rows = (sample if sample.is_whole else sample.weighted_by(sample.weights)).rows
        step = -(-len(rows) // (2 if len(rows) > 2 * _SAMPLE_BLOCK_ROWS else 1))
        blocks = LocalShards([rows[at : at + step] for at in range(0, len(rows), step)])
        return DesignMatrix(blocks.map(self), self.basis(design), self.sizes, len(rows), totals)

    def of_table(self, rows: TrainingRows, design: Design, release: bool = False) -> DesignMatrix:
        blocks, totals = rows.map(self, release), rows.totals
        return DesignMatrix(blocks, self.basis(design), self.sizes, sum(totals.rows), totals)

    def __call__(self, rows: Rows) -> Block:
        columns = Columns(rows.values)
        numbers = np.empty((1 + len(self.numbers), len(rows)))
        numbers[0] = 1
        for row, standardised in zip(numbers[1:], self.numbers, strict=True):
            np.subtract(columns.evaluate(standardised.of), standardised.centre, out=row)
            row *= standardised.coefficient
        codes = np.zeros((len(self.groups), len(rows)), np.int32)
        for combined, group in zip(codes, self.groups, strict=True):
            combined[:] = columns.corners([axis for coded in group for axis in coded.axes])[0].cells
        offset = sum(map(columns.evaluate, self.offsets)) if self.offsets else None
        response = replace(rows.response, offset=offset)  # type: ignore[arg-type]
        return Block(numbers, codes, self.sizes, response, self._sparse(columns))

    def _sparse(self, columns: Columns) -> sparse.csr_array | None:
        """The words come last."""
        corners, matrices, first = [], list[Any](), 0
        for effect in self.others:
            if sparse.issparse(words := columns.values[effect.inputs[0]]):
                matrices.append(words)
                continue
            touched = effect.corners(self.scope, columns)
            corners += [Corner(cells + first, shares) for cells, shares in touched]
            first += math.prod(effect.shape(self.scope))
        if corners:
            matrices.insert(0, _corner_matrix(corners, first, self.precision))
        if len(matrices) > 1:
            return sparse.csr_array(sparse.hstack(matrices, "csr"))
        return matrices[0] if matrices else None


def _corner_matrix(corners: Sequence[Corner], cells: int, precision: Any) -> sparse.csr_array:
    """(rows, cells): the share that each row takes of each cell."""
    rows = len(corners[0].cells)
    indexes = np.empty((rows, len(corners)), np.int32)
    entries = np.empty((rows, len(corners)), precision)
    for at, corner in enumerate(corners):
        indexes[:, at], entries[:, at] = corner.cells, 1 if corner.shares is None else corner.shares
    starts = np.arange(0, indexes.size + 1, len(corners), dtype=np.int32)
    return sparse.csr_array((entries.ravel(), indexes.ravel(), starts), (rows, cells))


def dense_columns(planned: EffectTerms, scope: Scope, columns: Columns) -> NDArray[np.float32]:
    """(terms, rows): one effect's columns of X spelled out, as choosing its smoothness needs."""
    effect, basis = planned.effect, planned.basis(scope)
    # A factor may be too small or too large for single precision, until it is scaled.
    precision = np.float64 if effect.factor(scope) else np.float32
    shares = _corner_matrix(effect.corners(scope, columns), len(basis), precision)
    return np.ascontiguousarray((shares @ basis.astype(precision)).T, np.float32)


def make_encoder(design: Design, rows: int, precision: Any = np.float64) -> Encoder:
    scope, indexes = design.scope, design.spans()
    numbers, dense_cells, coded, others, offsets = [], [0], [], [], []
    for at, (effect, start) in enumerate(zip(design.effects, design.starts, strict=False)):
        axes, factor = effect.axes(scope), effect.factor(scope)
        if at in design.fixed:
            offsets.append(effect.expression(scope))
        elif factor and not axes:
            numbers.append(
                Linear(factor, effect.centre(scope), 1 / design.scales[indexes[at].start])
            )
            dense_cells.append(start)
        elif axes and not factor and not any(isinstance(axis, KnotAxis) for axis in axes):
            coded.append(_Coded(axes, design.starts[at + 1] - start, start))
        else:
            others.append(at)
    groups = _group(coded, most=min(max(rows // 32, 16), 512))
    others.sort(key=lambda at: scope.inputs[design.effects[at].inputs[0]].type == "text")

    # Each run of slots is the sum of some runs of cells.
    runs = [[np.array(dense_cells)], *(list(_combinations(group)) for group in groups)]
    runs += [[np.arange(design.starts[at], design.starts[at + 1])] for at in others]
    cells = np.concatenate([np.column_stack(run).ravel() for run in runs])
    counts = np.repeat([len(run) for run in runs], [len(run[0]) for run in runs])
    entries = np.ones(len(cells))
    entries[1 : len(dense_cells)] = [1 / standardised.coefficient for standardised in numbers]
    shape = (len(counts), design.starts[-1])
    from_cells = sparse.csr_array((entries, cells, np.append(0, np.cumsum(counts))), shape)
    effects = [design.effects[at] for at in others]
    return Encoder(scope, numbers, groups, effects, offsets, from_cells, precision)


def _group(effects: list[_Coded], most: int) -> list[list[_Coded]]:
    groups: list[list[_Coded]] = []
    for coded in sorted(effects, key=lambda coded: -coded.size):
        roomy = (g for g in groups if math.prod(one.size for one in g) * coded.size <= most)
        if (group := next(roomy, None)) is None:
            groups.append([coded])
        else:
            group.append(coded)
    return groups


def _combinations(group: list[_Coded]) -> Iterator[Any]:
    """For each effect of the group, its cell under each of the group's codes."""
    sizes = [coded.size for coded in group]
    for coded, digits in zip(
        group, np.unravel_index(np.arange(math.prod(sizes)), sizes), strict=True
    ):
        yield coded.start + digits
