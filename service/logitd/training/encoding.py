"""From rows to the design matrix.

Each effect builds its own columns, as the cells of its table that each row touches and the share
that it takes of each (`Effect.corners`). This module only decides how those are stored. A factor
alone becomes a dense row, a single whole cell becomes a code, and anything else sparse columns.

Small coded effects share a group, whose code is their combination. Sixteen yes-or-no columns then
cost a sweep two look-ups per row instead of sixteen, and one cross-table instead of 120.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from logitd.arrays import Codes, Singles
from logitd.gam.blocks import Block, Matrix, halves
from logitd.gam.matrix import DesignMatrix, Totals
from logitd.model.arrays import Columns, Corner
from logitd.model.effects import Scope
from logitd.model.expression import KnotAxis
from logitd.training.design import Design, EffectTerms
from logitd.training.prepare.sampling import TrainingRows
from logitd.training.rows import LocalShards, Rows, RowSample

_SMALL_BASIS = 20_000  # entries, up to which a dense product beats scipy's overhead
_ROWS_FOR_A_THREAD = 4096  # the fewest of a sample that repay one


class Encoder:
    """Makes a block of some rows. Its lists hold effects, by their index in the design."""

    def __init__(self, design: Design, totals: Totals, precision: Any = np.float64) -> None:
        """`precision` is that of the sparse columns."""
        self._design, self._totals, self._precision = design, totals, precision
        self._scales: dict[int, float] = {}
        """Of each effect that is a dense row."""
        coded, others, words = [], [], []
        for at, (effect, terms) in enumerate(zip(design.effects, design.spans(), strict=True)):
            axes, factor = effect.axes(design.scope), effect.factor(design.scope)
            if terms.start == terms.stop:
                continue
            if not axes and not factor:
                words.append(at)
            elif not axes:
                self._scales[at] = design.scales[terms.start]
            elif factor or any(isinstance(axis, KnotAxis) for axis in axes):
                others.append(at)
            else:
                coded.append(at)
        self._groups = self._grouped(coded, most=min(max(sum(totals.rows) // 32, 16), 512))
        self._sizes = tuple(math.prod(map(self._size, group)) for group in self._groups)
        self._others, self._words = others, words

    def of_table(self, rows: TrainingRows, release: bool = False) -> DesignMatrix:
        """After `release`, the rows cannot be read again."""
        blocks, count = rows.map(self, release), sum(self._totals.rows)
        return DesignMatrix(blocks, self.basis(self._design), self._sizes, count, self._totals)

    def of_sample(self, sample: RowSample) -> DesignMatrix:
        """A sample's rows, weighted to stand for the table's."""
        rows = (sample if sample.is_whole else sample.weighted_by(sample.weights)).rows
        blocks = LocalShards([rows[half] for half in halves(len(rows), _ROWS_FOR_A_THREAD)])
        basis = self.basis(self._design)
        return DesignMatrix(blocks.map(self), basis, self._sizes, len(rows), self._totals)

    def basis(self, design: Design) -> Matrix:
        """From beta to the slots, for the same effects with perhaps fewer terms."""
        starts = design.starts
        # Each slot is the sum of some cells: of one, or of one from each effect of a group.
        runs = [np.array([0, *(starts[at] for at in self._scales)])[:, None]]
        runs += map(self._cells_by_code, self._groups)
        runs += [
            np.arange(starts[at], starts[at + 1])[:, None] for at in self._others + self._words
        ]
        cells = np.concatenate([run.ravel() for run in runs])
        counts = np.repeat([run.shape[1] for run in runs], list(map(len, runs)))
        entries = np.ones(len(cells))
        entries[1 : len(runs[0])] = list(self._scales.values())
        shape = len(counts), starts[-1]
        from_cells = sparse.csr_array((entries, cells, np.append(0, np.cumsum(counts))), shape)
        basis = from_cells @ design.to_cells
        return basis.toarray() if math.prod(basis.shape) <= _SMALL_BASIS else basis

    def __call__(self, rows: Rows) -> Block:
        effects, scope, columns = self._design.effects, self._design.scope, Columns(rows.values)
        numbers = np.empty((1 + len(self._scales), len(rows)))
        numbers[0] = 1
        for row, (at, scale) in zip(numbers[1:], self._scales.items(), strict=True):
            np.multiply(np.asarray(effects[at].corners(scope, columns)[0].shares), 1 / scale, row)
        codes = np.zeros((len(self._groups), len(rows)), np.int32)
        for combined, group in zip(codes, self._groups, strict=True):
            for at in group:
                combined *= self._size(at)
                combined += effects[at].corners(scope, columns)[0].cells
        offsets = [columns.evaluate(effects[at].expression(scope)) for at in self._design.fixed]
        response = replace(rows.response, offset=np.sum(offsets, axis=0) if offsets else None)
        return Block(numbers, codes, self._sizes, response, self._sparse(columns))

    def _sparse(self, columns: Columns) -> sparse.csr_array | None:
        effects, corners, first = self._design.effects, [], 0
        for at in self._others:
            touched = effects[at].corners(self._design.scope, columns)
            corners += [Corner(cells + first, shares) for cells, shares in touched]
            first += self._size(at)
        matrices = [_corner_matrix(corners, first, self._precision)] if corners else []
        matrices += [columns.values[effects[at].inputs[0]] for at in self._words]
        if len(matrices) > 1:
            return sparse.csr_array(sparse.hstack(matrices, "csr"))
        return matrices[0] if matrices else None

    def _size(self, effect: int) -> int:
        return self._design.starts[effect + 1] - self._design.starts[effect]

    def _grouped(self, effects: list[int], most: int) -> list[list[int]]:
        """The largest first, each in the first group that then has no more than `most` codes."""
        groups: list[list[int]] = []
        for at in sorted(effects, key=self._size, reverse=True):
            roomy = (x for x in groups if math.prod(map(self._size, [*x, at])) <= most)
            if (group := next(roomy, None)) is None:
                groups.append([at])
            else:
                group.append(at)
        return groups

    def _cells_by_code(self, group: list[int]) -> Codes:
        """(codes, effects): the cell of each effect that each of the group's codes stands for."""
        digits = np.indices(list(map(self._size, group))).reshape(len(group), -1)
        cells: Codes = digits.T + np.array([self._design.starts[at] for at in group])
        return cells


def spelled_out(planned: EffectTerms, scope: Scope, columns: Columns) -> Singles:
    """(terms, rows): one effect's columns times its basis, as choosing its smoothness needs."""
    effect, basis = planned.effect, planned.basis(scope)
    # A factor may be too small or too large for single precision, until it is scaled.
    precision = np.float64 if effect.factor(scope) else np.float32
    shares = _corner_matrix(effect.corners(scope, columns), len(basis), precision)
    return np.ascontiguousarray((shares @ basis.astype(precision)).T, np.float32)


def _corner_matrix(corners: Sequence[Corner], cells: int, precision: Any) -> sparse.csr_array:
    """(rows, cells): the share that each row takes of each cell."""
    rows = len(corners[0].cells)
    indexes = np.empty((rows, len(corners)), np.int32)
    entries = np.empty((rows, len(corners)), precision)
    for at, corner in enumerate(corners):
        indexes[:, at], entries[:, at] = corner.cells, 1 if corner.shares is None else corner.shares
    starts = np.arange(0, indexes.size + 1, len(corners), dtype=np.int32)
    return sparse.csr_array((entries.ravel(), indexes.ravel(), starts), (rows, cells))
