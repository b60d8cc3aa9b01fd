"""How terms map onto the kernel's slots, and rows onto its blocks.

The solver works on theta: the intercept, then one coefficient per term, with numbers centred and
scaled. `slots = basis @ theta`, so the basis alone knows about reference levels, missing values
at the average, and dropped terms.

Small categories share a group, whose code is their combination. Sixteen yes-or-no columns then
cost the kernel two look-ups per row instead of sixteen, and one cross-table instead of 120.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from logitd.model.arrays import Codes, Mask
from logitd.model.expression import Floats
from logitd.model.version import Term
from logitd.training.folds import deal
from logitd.training.inputs import Input
from logitd.training.kernel import Block
from logitd.training.rows import Rows

Basis = Any
"""(slots, 1 + terms), as a numpy array where that is small and a sparse one elsewhere."""


class Factor(NamedTuple):
    """What one input adds to a group's code: its level, or for a number whether it is missing."""

    source: Input
    effects: sparse.csr_array
    """(values of the factor, 1 + terms)"""

    @property
    def size(self) -> int:
        return int(self.effects.shape[0])

    def digits(self, rows: Rows) -> Codes | Mask:
        if self.source.recode is None:
            return np.isnan(rows.numbers[self.source.place])
        return self.source.recode[rows.codes[self.source.place]]


@dataclass(frozen=True)
class Encoder:
    numbers: list[tuple[int, float, float]]
    """Each dense row's place in `Rows`, its mean and its scale."""
    groups: list[list[Factor]]

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(math.prod(factor.size for factor in group) for group in self.groups)

    def __call__(self, rows: Rows) -> Block:
        numbers = np.empty((1 + len(self.numbers), len(rows.labels)))
        numbers[0] = 1
        for row, (place, mean, scale) in zip(numbers[1:], self.numbers, strict=True):
            np.subtract(rows.numbers[place], mean, out=row)
            row *= 1 / scale
            row[np.isnan(row)] = 0
        codes = np.zeros((len(self.groups), len(rows.labels)), np.int32)
        for combined, group in zip(codes, self.groups, strict=True):
            for factor in group:
                combined *= factor.size
                combined += factor.digits(rows)
        signs = (2 * rows.labels - 1).astype(np.int8)
        turns = deal(signs, rows.weights, rows.index)
        return Block(numbers, codes, self.sizes, signs, rows.weights, turns)


@dataclass(frozen=True)
class Design:
    terms: list[Term]
    basis: Basis
    scales: Floats
    """theta = weight * scale. Here and below, the intercept comes first."""
    centres: Floats
    """The mean that was taken off each number, and 0 for other terms."""
    averages: Floats
    """The terms of an average row, as the solver sees them."""
    lasso_shape: Floats
    """The lasso is strength * sum(lasso_shape * |theta|)."""
    ridge_shape: Floats
    """The ridge is strength / 2 * theta' ridge_shape theta."""

    def keep(self, kept: Mask) -> "Design":
        places = np.flatnonzero(kept)
        return replace(
            self,
            terms=[self.terms[place - 1] for place in places[1:].tolist()],
            basis=self.basis[:, places],
            scales=self.scales[kept],
            centres=self.centres[kept],
            averages=self.averages[kept],
            lasso_shape=self.lasso_shape[kept],
            ridge_shape=self.ridge_shape[np.ix_(kept, kept)],
        )

    def to_user_units(self) -> sparse.csr_array:
        """The matrix that takes theta to the intercept and the weights."""
        matrix = sparse.lil_array(sparse.diags_array(1 / self.scales))
        matrix[0, 1:] = (-self.centres / self.scales)[1:]
        return sparse.csr_array(matrix)


def make_design(inputs: Sequence[Input], rows: int) -> tuple[Design, Encoder]:
    terms = [term for source in inputs for term in source.terms]
    width = 1 + len(terms)
    scales, centres, averages, lasso = (
        np.ones(width),
        np.zeros(width),
        np.zeros(width),
        np.ones(width),
    )
    averages[0], lasso[0] = 1, 0
    ridge, dense, factors, numbers = np.diag(lasso), [0], [], []
    end = 1
    for source in inputs:
        first, end, feature = end, end + len(source.terms), source.feature
        if feature.type == "number":
            if source.terms[0].kind == "value":
                scales[first], centres[first] = source.scale, feature.mean
                dense.append(first)
                numbers.append((source.place, feature.mean, source.scale))
            if source.learns_missing:
                factors.append(Factor(source, _ones([1], [end - 1], (2, width))))
            continue
        assert feature.type == "category"
        levels = [at for at, level in enumerate(feature.levels) if level != feature.reference]
        own = slice(first, first + len(levels))
        averages[own] = np.array(feature.shares)[levels]
        if len(levels) == 1:  # penalised like the same column written as 0 and 1
            ridge[own, own] = variance = math.prod(feature.shares) * (1 - feature.missing_rate)
            lasso[own] = math.sqrt(variance)
        else:  # distances from the levels' mean, so that the reference makes no difference
            ridge[own, own] -= 1 / len(feature.levels)
        factors.append(Factor(source, _level_effects(source, levels, first, averages)))

    encoder = Encoder(numbers, _group(factors, most=min(max(rows // 32, 16), 512)))
    blocks = [_ones(range(len(dense)), dense, (len(dense), width))]
    basis: Basis = sparse.vstack(blocks + list(map(_combine, encoder.groups)), format="csr")
    if math.prod(basis.shape) <= 20_000:
        basis = basis.toarray()
    return Design(terms, basis, scales, centres, averages, lasso, ridge), encoder


def _ones(rows: Sequence[int], columns: Sequence[int], shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (list(rows), list(columns))), shape)


def _level_effects(
    source: Input, levels: list[int], first: int, averages: Floats
) -> sparse.csr_array:
    """A row for each level, and one for a missing value if there is any: the average level."""
    own = list(range(first, first + len(levels)))
    rows, columns, values = levels, own, [1.0] * len(own)
    size = len(levels) + 1 + source.feature.nullable
    if source.feature.nullable:
        flagged = [first + len(levels)] * source.learns_missing
        rows = rows + [size - 1] * len(own + flagged)
        columns = own + own + flagged
        values += averages[own].tolist() + [1.0] * len(flagged)
    return sparse.csr_array((values, (rows, columns)), (size, len(averages)))


def _group(factors: list[Factor], most: int) -> list[list[Factor]]:
    groups: list[list[Factor]] = []
    for factor in sorted(factors, key=lambda factor: -factor.size):
        roomy = (g for g in groups if math.prod(f.size for f in g) * factor.size <= most)
        if (group := next(roomy, None)) is None:
            groups.append([factor])
        else:
            group.append(factor)
    return groups


def _combine(group: list[Factor]) -> sparse.csr_array:
    """A row for each combination of the factors' values: the sum of their effects."""
    sizes = [factor.size for factor in group]
    digits = np.unravel_index(np.arange(math.prod(sizes)), sizes)
    first, *others = (factor.effects[at] for factor, at in zip(group, digits, strict=True))
    return sparse.csr_array(sum(others, first))
