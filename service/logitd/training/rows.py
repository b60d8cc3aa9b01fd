"""Training rows as arrays, and a sample of them that one process holds."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from logitd.model.arrays import Codes, Columns, Mask, weighted
from logitd.model.expression import Floats
from logitd.training.shards.local import LocalShards, Shards, U

Hashes = NDArray[np.uint64]
_ROWS_FOR_A_THREAD = 12_000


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
        return [getattr(self, own.name) for own in fields(self)]

    @staticmethod
    def join(pieces: Sequence["Response"]) -> "Response":
        columns = zip(*(piece._columns for piece in pieces), strict=True)
        return Response(*(None if c[0] is None else np.concatenate(c) for c in columns))  # type: ignore[arg-type]

    def by_outcome(self, negative: float, positive: float) -> Floats:
        return np.array([negative, positive], np.float64).take((self.signs > 0).view(np.uint8))


@dataclass(frozen=True)
class Rows:
    values: dict[str, Any]
    """Each input's column of values. That of a text is a sparse matrix of rows by words."""
    response: Response

    def __len__(self) -> int:
        return len(self.response)

    def __getitem__(self, rows: Codes | Mask | slice) -> "Rows":
        return Rows({name: c[rows] for name, c in self.values.items()}, self.response[rows])

    @staticmethod
    def join(pieces: Sequence["Rows"]) -> "Rows":
        def joined(columns: list[Any]) -> Any:
            is_text = sparse.issparse(columns[0])
            return sparse.vstack(columns, "csr") if is_text else np.concatenate(columns)

        values = {name: joined([rows.values[name] for rows in pieces]) for name in pieces[0].values}
        return Rows(values, Response.join([rows.response for rows in pieces]))


@dataclass(frozen=True)
class RowSample:
    """All the rows of a small table, or some of a large one, in an order that is as if random."""

    rows: Rows
    rates: tuple[float, float] = (1.0, 1.0)
    """The chance that a negative row of the table is here, and that a positive one is."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def is_whole(self) -> bool:
        return self.rates == (1, 1)

    @property
    def offset(self) -> float:
        """What sampling at these rates adds to every row's log-odds."""
        return math.log(self.rates[1] / self.rates[0])

    @property
    def response(self) -> Response:
        return self.rows.response

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.rows.values)

    @cached_property
    def weights(self) -> Floats:
        """Under these the sample stands for the table."""
        inverse = self.response.by_outcome(1 / self.rates[0], 1 / self.rates[1])
        return weighted(inverse, self.response.weights)

    def weighted_by(self, weights: Floats | None) -> "RowSample":
        """The rows whose new weight is not zero."""
        rows = replace(self.rows, response=replace(self.response, weights=weights))
        return RowSample(rows if weights is None else rows[weights > 0], self.rates)

    def thinned(self, most: int) -> "RowSample":
        """About so many of the rows. The rarer outcome is thinned last."""
        if len(self) <= most:
            return self
        places = [np.flatnonzero(self.response.signs == sign) for sign in (-1, 1)]
        counts = sample_sizes(len(places[0]), len(places[1]), most)
        kept = np.sort(np.concatenate([own[:n] for own, n in zip(places, counts, strict=True)]))
        negative, positive = (
            rate * count / max(len(own), 1)
            for rate, count, own in zip(self.rates, counts, places, strict=True)
        )
        return RowSample(self.rows[kept], (negative, positive))


def sample_sizes(negatives: int, positives: int, most: int) -> tuple[int, int]:
    """How many rows of each outcome to keep: half of each, as far as the rarer has them."""
    rarer = min(negatives, positives, most // 2)
    if negatives < positives:
        return rarer, min(positives, most - rarer)
    return min(negatives, most - rarer), rarer


@dataclass(frozen=True)
class Census:
    """What is known of all the rows. A pair is of the negative outcome and the positive."""

    rows: tuple[int, int]
    weights: tuple[float, float]
    has_counts: bool = False
    """Whether a weight is a number of observations, which may then fall into different folds."""
    copies: float = 1.0
    """How many rows the table has for each observation."""
    observation: float = 1.0
    """The weight of one observation."""
    missing: dict[str, Floats] = field(default_factory=dict)
    """For each input, how many observations of each outcome have no value."""
    outliers: dict[str, tuple[float, float]] = field(default_factory=dict)
    """For each number that has outliers, the range of its other values."""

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


@dataclass(frozen=True)
class TrainingRows:
    sample: RowSample
    census: Census
    _map_parts: Callable[[Callable[[Rows], Any], bool], Shards[Any]]

    def map(self, function: Callable[[Rows], U], release: bool = False) -> Shards[U]:
        """A function of each block of all the rows. After `release`, they cannot be read again."""
        if not self.sample.is_whole:
            return self._map_parts(function, release)
        rows, half = self.sample.rows, len(self.sample) // 2
        blocks = [rows[:half], rows[half:]] if half > _ROWS_FOR_A_THREAD else [rows]
        return LocalShards(blocks).map(function)
