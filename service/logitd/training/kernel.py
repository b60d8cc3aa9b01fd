"""The sums over one block of rows, of which every fit is made.

A block has `d` dense rows of standardised numbers, the first all ones, and for each group of
categories one code per row. Each dense row, and each code of each group, is a *slot* with one
coefficient. For a row with weight w, sign s (+1 positive, -1 negative) and slot vector x:

    margin   = s * (x . slots)
    miss     = 1 / (1 + exp(margin))            the probability given to the other outcome
    loss     = w * log(1 + exp(-margin))
    gradient = -w * s * miss * x
    Hessian  = w * miss * (1 - miss) * x x'

x is never formed: a code is a look-up, and a sum over a one-hot column is a `bincount`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import accumulate, combinations
from operator import add
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

from logitd.model.arrays import Codes
from logitd.model.expression import Floats

_CACHE_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Block:
    numbers: Floats
    """(d, rows)"""
    codes: Codes
    """(groups, rows)"""
    sizes: tuple[int, ...]
    """How many codes each group has."""
    signs: NDArray[np.int8]
    weights: Floats | None
    turns: NDArray[np.int16]
    """Where each row stands when the rows of its outcome are shuffled and dealt into folds."""

    @property
    def nbytes(self) -> int:
        return self.numbers.nbytes + self.codes.nbytes + 11 * len(self.signs)

    @property
    def spans(self) -> list[slice]:
        return spans(len(self.numbers), self.sizes)

    def log_odds(self, slots: Floats) -> Floats:
        total: Floats = slots[: len(self.numbers)] @ self.numbers
        for span, codes in zip(self.spans, self.codes, strict=True):
            total += slots[span].take(codes)
        return total

    def totals(self, values: Floats) -> Floats:
        """The sum over rows of value * x."""
        coded = [
            np.bincount(c, values, size) for c, size in zip(self.codes, self.sizes, strict=True)
        ]
        return np.concatenate([self.numbers @ values, *coded])

    def take(self, rows: Codes, weights: Floats | None) -> "Block":
        numbers, codes = self.numbers.take(rows, axis=1), self.codes.take(rows, axis=1)
        return Block(numbers, codes, self.sizes, self.signs[rows], weights, self.turns[rows])


def spans(dense: int, sizes: Sequence[int]) -> list[slice]:
    """Which slots belong to each group."""
    ends = list(accumulate(sizes, initial=dense))
    return list(map(slice, ends, ends[1:]))


Weigh = Callable[[Block], Floats | None]
"""Gives each row's weight in a sweep. None is 1 for all."""


def own_weights(block: Block) -> Floats | None:
    return block.weights


class Sums(list[Any]):
    """Arrays that add up place by place."""

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(a + b for a, b in zip(self, other, strict=True))


class Pointwise(NamedTuple):
    loss: Floats
    miss: Floats
    variance: Floats


def pointwise(margins: Floats) -> Pointwise:
    bounded = np.clip(margins, -700, 700)
    odds = np.exp(-bounded)
    hit = 1 / (1 + odds)
    miss = odds * hit
    return Pointwise(np.log1p(odds) + np.maximum(bounded - margins, 0), miss, miss * hit)


def weighted(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights


def loss_sums(slots: Floats, weigh: Weigh, with_hessian: bool, block: Block) -> Sums:
    """The loss, its gradient, and if asked the pieces of its Hessian for `assemble`."""
    pieces = _cache_sized(replace(block, weights=weigh(block)))
    return reduce(add, (_loss_sums(slots, with_hessian, piece) for piece in pieces))


def _cache_sized(block: Block) -> Iterator[Block]:
    """Each piece is fetched from memory once. Groups stay whole, as their sums are large."""
    rows = max(_CACHE_BYTES // (8 * len(block.numbers)), 4096)
    if block.sizes or len(block.signs) < 2 * rows:
        yield block
        return
    for start in range(0, len(block.signs), rows):
        at = slice(start, start + rows)
        weights = None if block.weights is None else block.weights[at]
        yield Block(
            block.numbers[:, at], block.codes[:, at], (), block.signs[at], weights, block.turns[at]
        )


def _loss_sums(slots: Floats, with_hessian: bool, block: Block) -> Sums:
    weights = block.weights
    loss, miss, variance = pointwise(block.log_odds(slots) * block.signs)
    sums = Sums(
        [weighted(loss, weights).sum(), -block.totals(weighted(miss, weights) * block.signs)]
    )
    if with_hessian:
        sums.extend(_hessian_pieces(block, weighted(variance, weights)))
    return sums


def _hessian_pieces(block: Block, curvature: Floats) -> list[Floats]:
    root = np.sqrt(curvature)
    scaled = block.numbers * root
    pieces: list[Any] = [scaled @ scaled.T]
    groups = list(zip(block.codes, block.sizes, strict=True))
    if groups:
        by_row, starts = np.ascontiguousarray(scaled.T), np.arange(len(root) + 1, dtype=np.int32)
        pieces += [csc_array((root, c, starts), (size, len(root))) @ by_row for c, size in groups]
    for (left, rows), (right, columns) in combinations(groups, 2):
        pairs = left.astype(np.intp) * columns + right
        pieces.append(np.bincount(pairs, curvature, rows * columns).reshape(rows, columns))
    return pieces


def assemble(pieces: Sequence[Floats], sizes: Sequence[int]) -> Floats:
    """The Hessian over all slots."""
    dense = len(pieces[0])
    if not sizes:
        return pieces[0]
    groups = spans(dense, sizes)
    hessian = np.zeros((groups[-1].stop, groups[-1].stop))
    hessian[:dense, :dense] = pieces[0]
    for span, piece in zip(groups, pieces[1:], strict=False):
        hessian[span, :dense], hessian[:dense, span] = piece, piece.T
        np.fill_diagonal(hessian[span, span], piece[:, 0])  # against the row of ones
    for (left, right), piece in zip(combinations(groups, 2), pieces[1 + len(sizes) :], strict=True):
        hessian[left, right], hessian[right, left] = piece, piece.T
    return hessian


def spreads(block: Block, covariance: Floats) -> Floats:
    """x' covariance x for each row: the variance of its log-odds."""
    dense = len(block.numbers)
    inner = block.numbers.T @ covariance[:dense, :dense]
    total = np.zeros(len(block.signs))
    groups = list(zip(block.spans, block.codes, strict=True))
    for span, codes in groups:
        inner += (2 * covariance[span, :dense]).take(codes, axis=0)
        total += covariance.diagonal()[span].take(codes)
    for (left, left_codes), (right, right_codes) in combinations(groups, 2):
        total += 2 * covariance[left, right][left_codes, right_codes]
    total += np.einsum("ij,ji->i", inner, block.numbers)
    return total
