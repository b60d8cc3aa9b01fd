"""The sums over one block of rows, of which every fit is made.

A block has `d` dense rows of standardised numbers, the first all ones; for each group of
categories one code per row; and perhaps a sparse matrix, for curves, pairs, products and words.
Each dense row, each code of each group and each sparse column is a *slot* with one coefficient.
For a row with weight w, sign s (+1 positive, -1 negative) and slot vector x:

    margin   = s * (offset + x . slots)
    residual = 1 / (1 + exp(margin))            the probability given to the other outcome
    loss     = w * log(1 + exp(-margin))
    gradient = -w * s * residual * x
    Hessian  = w * residual * (1 - residual) * x x'

x is never formed: a code is a look-up, and a sum over a one-hot column is a `bincount`.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from itertools import accumulate, combinations
from operator import add
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array, csr_array, hstack

from logitd.arrays import Codes, Floats, Mask, weighted

_CACHE_BYTES = 4 * 2**20  # about a core's share of the last cache

Weigh = Callable[["Response"], Floats | None]
"""Gives each row's weight in a sweep. None is 1 for all."""
Hashes = NDArray[np.uint64]
Matrix = Any
"""A numpy array where that is small or full, and a sparse array elsewhere."""


class Addable(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


S = TypeVar("S", bound=Addable)


class Sums(list[Any]):
    """Arrays that add up place by place."""

    def __add__(self, other: "Sums") -> "Sums":  # type: ignore[override]
        return Sums(a + b for a, b in zip(self, other, strict=True))


class Sized(Protocol):
    @property
    def nbytes(self) -> int: ...


T_co = TypeVar("T_co", covariant=True)
U = TypeVar("U", bound=Sized)


class Shards(Protocol[T_co]):
    """Rows in pieces, wherever those are kept. A fit sees them only through sums over them."""

    def map(self, function: Callable[[T_co], U], release: bool = False) -> "Shards[U]":
        """New shards, made from these. With `release`, these are given up as they are read."""

    def sum(self, function: Callable[[T_co], S]) -> S:
        """A summary of each shard, added in order so that a result never depends on timing."""


@dataclass(frozen=True)
class Response:
    """All that a row has beside its inputs."""

    signs: NDArray[np.int8]
    """+1 for the positive outcome, and -1 for the negative."""
    weights: Floats | None = None
    offset: Floats | None = None
    keys: Floats | None = None
    """A number from 0 to 1 that decides the row's fold. It is drawn from the row's content."""
    groups: Hashes | None = None
    times: Floats | None = None
    positions: NDArray[np.int64] | None = None
    """Where the row stands in the table: its part's number times 2**32, plus its index there."""

    def __len__(self) -> int:
        return len(self.signs)

    def __getitem__(self, rows: Codes | Mask | slice) -> "Response":
        return Response(*(None if column is None else column[rows] for column in self._columns))  # type: ignore[arg-type]

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self._columns if column is not None)

    @property
    def _columns(self) -> list[Any]:
        return [getattr(self, column.name) for column in fields(self)]

    @staticmethod
    def join(pieces: Sequence["Response"]) -> "Response":
        columns = zip(*(piece._columns for piece in pieces), strict=True)
        return Response(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def by_outcome(self, negative: float, positive: float) -> Floats:
        return np.array([negative, positive], np.float64).take((self.signs > 0).view(np.uint8))


@dataclass(frozen=True)
class Block:
    """Products with its numbers, and with its sparse matrix, keep to the precision they have."""

    numbers: NDArray[np.floating[Any]]
    """(d, rows)"""
    codes: Codes
    """(groups, rows)"""
    sizes: tuple[int, ...]
    """How many codes each group has."""
    response: Response
    sparse: csr_array | None = None
    """(rows, columns)"""

    @property
    def nbytes(self) -> int:
        entries = 0 if self.sparse is None else self.sparse.data.nbytes + self.sparse.indices.nbytes
        return self.numbers.nbytes + self.codes.nbytes + self.response.nbytes + entries

    @property
    def spans(self) -> list[slice]:
        return spans(len(self.numbers), self.sizes)

    def rows(self, at: slice) -> "Block":
        """Of a block that is all numbers."""
        return Block(self.numbers[:, at], self.codes[:, at], (), self.response[at])

    def times(self, slots: Floats) -> Floats:
        """x . slots for each row."""
        dense = slots[: len(self.numbers)].astype(self.numbers.dtype, copy=False)
        total: Floats = (dense @ self.numbers).astype(np.float64, copy=False)
        for span, codes in zip(self.spans, self.codes, strict=True):
            total += slots[span].take(codes)
        if (matrix := self.sparse) is not None:
            total += matrix @ slots[-matrix.shape[1] :].astype(matrix.dtype, copy=False)
        return total

    def log_odds(self, slots: Floats) -> Floats:
        total = self.times(slots)
        return total if self.response.offset is None else total + self.response.offset

    def totals(self, values: Floats) -> Floats:
        """The sum over rows of value * x."""
        parts = [self.numbers @ values.astype(self.numbers.dtype, copy=False)]
        parts += [np.bincount(c, values, n) for c, n in zip(self.codes, self.sizes, strict=True)]
        if (matrix := self.sparse) is not None:
            parts.append(values.astype(matrix.dtype, copy=False) @ matrix)
        return np.concatenate(parts, dtype=np.float64)

    def squared(self) -> "Block":
        # scipy sorts a matrix in place before it squares it, and a spilled block is read-only.
        matrix = None if self.sparse is None else self.sparse.copy().power(2)
        return replace(self, numbers=self.numbers**2, sparse=matrix)

    def after_numbers(self) -> csr_array:
        """(rows, the slots that are not dense), for the rare sums that need them spelled out."""
        rows = len(self.response)
        ones, starts = np.ones(rows), np.arange(rows + 1)
        coded = zip(self.codes, self.sizes, strict=True)
        parts = [csr_array((ones, codes, starts), (rows, size)) for codes, size in coded]
        parts += [csr_array((rows, 0)) if self.sparse is None else self.sparse]
        return csr_array(hstack(parts, "csr"))


def spans(first: int, sizes: Sequence[int]) -> list[slice]:
    """Runs of these sizes, one after another from the `first` place."""
    ends = list(accumulate(sizes, initial=first))
    return list(map(slice, ends, ends[1:]))


def halves(rows: int, fewest: int) -> list[slice]:
    """A run of the rows for each of two threads, if both get over the `fewest` that repay one."""
    return [slice(rows // 2), slice(rows // 2, None)] if rows // 2 > fewest else [slice(None)]


def row_weights(response: Response) -> Floats | None:
    return response.weights


class Pointwise(NamedTuple):
    loss: Floats
    residual: Floats
    variance: Floats


def pointwise(margins: Floats) -> Pointwise:
    bounded = np.clip(margins, -700, 700)
    odds = np.exp(-bounded)
    fitted = 1 / (1 + odds)
    residual = odds * fitted
    return Pointwise(np.log1p(odds) + np.maximum(bounded - margins, 0), residual, residual * fitted)


def loss_sums(slots: Floats, weigh: Weigh, with_hessian: bool, block: Block) -> Sums:
    """The loss, its gradient, and if asked the pieces of its Hessian for `assemble`."""
    response = Response(block.response.signs, weigh(block.response), block.response.offset)
    pieces = _cache_sized(replace(block, response=response))
    return reduce(add, (_loss_sums(slots, with_hessian, piece) for piece in pieces))


def _cache_sized(block: Block) -> Iterator[Block]:
    """Each piece is fetched from memory once. Groups stay whole, as their sums are large."""
    rows = max(_CACHE_BYTES // (block.numbers.itemsize * len(block.numbers)), 4096)
    if block.sizes or block.sparse is not None or len(block.response) < 2 * rows:
        yield block
        return
    for start in range(0, len(block.response), rows):
        yield block.rows(slice(start, start + rows))


def _loss_sums(slots: Floats, with_hessian: bool, block: Block) -> Sums:
    signs, weights = block.response.signs, block.response.weights
    loss, residual, variance = pointwise(block.log_odds(slots) * signs)
    sums = Sums([weighted(loss, weights).sum(), -block.totals(weighted(residual, weights) * signs)])
    if with_hessian:
        sums.extend(hessian_pieces(block, weighted(variance, weights)))
    return sums


def hessian_pieces(block: Block, curvature: Floats) -> Sums:
    """Numbers by numbers, each group by numbers, each two groups, and sparse columns by all."""
    # Single precision slows to a crawl on numbers that are nearly too small for it.
    least = 0 if block.numbers.itemsize == 8 else 1e-12 * curvature.max(initial=0)
    root = np.sqrt(curvature + least if least else curvature)
    scaled = block.numbers * root.astype(block.numbers.dtype, copy=False)
    pieces = Sums([(scaled @ scaled.T).astype(np.float64, copy=False)])
    groups = list(zip(block.codes, block.sizes, strict=True))
    if groups:
        by_row, starts = np.ascontiguousarray(scaled.T), np.arange(len(root) + 1, dtype=np.int32)
        pieces.extend(csc_array((root, c, starts), (n, len(root))) @ by_row for c, n in groups)
    for (left, rows), (right, columns) in combinations(groups, 2):
        pairs = left.astype(np.intp) * columns + right
        pieces.append(np.bincount(pairs, curvature, rows * columns).reshape(rows, columns))
    if block.sparse is not None:
        across = csr_array(block.sparse.T * curvature)
        pieces.append(
            np.hstack([across @ block.numbers.T, (across @ block.after_numbers()).toarray()])
        )
    return pieces


def assemble(pieces: Sequence[Floats], sizes: Sequence[int], slots: int) -> Floats:
    """The Hessian over all slots."""
    dense = len(pieces[0])
    if dense == slots:
        return pieces[0]
    groups, rest = spans(dense, sizes), iter(pieces[1:])
    hessian = np.zeros((slots, slots))
    hessian[:dense, :dense] = pieces[0]
    for span, piece in zip(groups, rest, strict=False):
        hessian[span, :dense], hessian[:dense, span] = piece, piece.T
        np.fill_diagonal(hessian[span, span], piece[:, 0])  # against the row of ones
    for (left, right), piece in zip(combinations(groups, 2), rest, strict=False):
        hessian[left, right], hessian[right, left] = piece, piece.T
    for piece in rest:
        hessian[-len(piece) :], hessian[:, -len(piece) :] = piece, piece.T
    return hessian


def row_variances(block: Block, covariance: Floats) -> Floats:
    """x' covariance x for each row: the variance of its log-odds."""
    dense = len(block.numbers)
    inner = block.numbers.T @ covariance[:dense, :dense]
    total = np.zeros(len(block.response))
    groups = list(zip(block.spans, block.codes, strict=True))
    for span, codes in groups:
        inner += (2 * covariance[span, :dense]).take(codes, axis=0)
        total += covariance.diagonal()[span].take(codes)
    for (left, left_codes), (right, right_codes) in combinations(groups, 2):
        total += 2 * covariance[left, right][left_codes, right_codes]
    if (matrix := block.sparse) is not None:
        first = len(covariance) - matrix.shape[1]
        of_sparse = covariance[first:]
        inner += 2 * (matrix @ of_sparse[:, :dense])
        total += matrix.multiply(matrix @ of_sparse[:, first:]).sum(axis=1)
        for span, codes in groups:
            total += 2 * matrix.multiply(of_sparse[:, span].T[codes]).sum(axis=1)
    total += np.einsum("ij,ji->i", inner, block.numbers)
    return total
