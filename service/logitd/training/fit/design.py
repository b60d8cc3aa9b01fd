"""How the solver's coefficients, theta, map onto the effects' tables.

Theta is the intercept, and then each term's coefficient times its scale. So only this map knows of
reference levels, of missing values at the average, and of terms that were dropped.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from logitd.model.arrays import Codes, Mask
from logitd.model.effects import Effect, Scope, Terms
from logitd.model.expression import Floats

Matrix = Any
"""A numpy array where that is small or full, and a sparse array elsewhere."""


def diagonal_matrix(entries: Floats, dense: bool) -> Matrix:
    return np.diag(entries) if dense else sparse.diags_array(entries)


class Planned(NamedTuple):
    effect: Effect
    terms: Terms

    def keep(self, kept: Mask | slice) -> "Planned":
        """With only some of the terms of a curve or a pair."""
        basis, families = np.asarray(self.terms.basis), np.array(self.terms.families)
        return self._replace(
            terms=replace(self.terms, basis=basis[:, kept], families=families[kept].tolist())
        )


@dataclass(frozen=True)
class Design:
    scope: Scope
    effects: list[Effect]
    starts: list[int]
    """Each effect's first row in `to_cells`, and then the number of its rows."""
    to_cells: Matrix
    """From theta to the intercept, and then the cells of each effect's table."""
    fixed: list[int]
    """The effects whose table is given, such as an offset."""
    owners: Codes
    """For each place in theta, its effect. The intercept has -1."""
    names: list[str]
    """For each place in theta, its term's name. Blank where it means nothing alone."""
    scales: Floats
    references: Codes
    """For each place in theta, the place that its coefficient is compared with, or -1."""
    prior: Floats
    """The precision of each place's own prior, in observations."""
    ridge_shape: Matrix
    """The ridge is strength / 2 * theta' ridge_shape theta."""

    @property
    def width(self) -> int:
        return len(self.owners)

    @property
    def penalised(self) -> Floats:
        """1 for every place but the intercept."""
        return (self.owners >= 0).astype(np.float64)

    def places(self) -> list[slice]:
        """Each effect's places in theta."""
        ends = np.searchsorted(self.owners, np.arange(len(self.effects) + 1)).tolist()
        return list(map(slice, ends, ends[1:]))

    def cells(self, effect: int) -> slice:
        """An effect's rows in `to_cells`."""
        return slice(self.starts[effect], self.starts[effect + 1])

    def table_basis(self, effect: int, places: slice = slice(None)) -> Floats:
        """From some places in theta to an effect's cells."""
        basis: Floats = self.to_cells[self.cells(effect), places].toarray()
        return basis

    def keep(self, kept: Mask) -> "Design":
        return replace(
            self,
            to_cells=self.to_cells[:, np.flatnonzero(kept)],
            owners=self.owners[kept],
            names=[name for name, is_kept in zip(self.names, kept, strict=True) if is_kept],
            scales=self.scales[kept],
            references=self.references[kept],
            prior=self.prior[kept],
            ridge_shape=self.ridge_shape[np.ix_(kept, kept)],
        )


class Expansion(NamedTuple):
    """An effect's basis as its entries, and its terms without one that is left out."""

    cells: Codes
    places: Codes
    entries: Floats
    names: list[str]
    scale: float
    reference: int | None
    """The place of the reference level, if that has a term too."""


def expand(terms: Terms, every_level: bool) -> Expansion:
    """With `every_level`, a category of over two levels has a term for its reference too."""
    scale = terms.scale
    if terms.basis is not None:
        cells, places = np.nonzero(terms.basis)
        names = terms.names or [""] * terms.basis.shape[1]
        return Expansion(cells, places, terms.basis[cells, places] / scale, names, scale, None)
    count, names, reference = len(terms.names), terms.names, terms.reference
    cells = np.arange(count)
    if reference is not None and not (every_level and count > 2):
        cells, names = np.delete(cells, reference), names[:reference] + names[reference + 1 :]
        reference = None
    places, entries = np.arange(len(cells)), np.ones(len(cells))
    if len(terms.shares):  # the last cell is the levels' average
        entries = np.append(entries, np.array(terms.shares)[cells])
        cells, places = np.append(cells, np.full(len(cells), count)), np.append(places, places)
    return Expansion(cells, places, entries / scale, names, scale, reference)


def make_design(
    scope: Scope, planned: Sequence[Planned], every_level: bool = False, dense_ridge: bool = True
) -> Design:
    """A dense ridge pulls levels towards their mean, so that the reference makes no difference.

    With `every_level`, a diagonal one does the same.
    """
    effects = [effect for effect, _ in planned]
    parts = [expand(terms, every_level) for _, terms in planned]
    counts = [len(part.names) for part in parts]
    starts = list(accumulate((math.prod(effect.shape(scope)) for effect in effects), initial=1))
    *firsts, width = accumulate(counts, initial=1)

    def per_place(of_intercept: float, of_effects: Any) -> Any:
        return np.repeat([of_intercept, *of_effects], [1, *counts])

    cells: Any = [[0], *(part.cells + start for part, start in zip(parts, starts, strict=False))]
    places: Any = [[0], *(part.places + first for part, first in zip(parts, firsts, strict=True))]
    entries = np.concatenate([[1.0], *(part.entries for part in parts)])
    owners = per_place(-1, range(len(effects)))
    ridge = diagonal_matrix((owners >= 0) * 1.0, dense_ridge)
    for (_, terms), first, count in zip(planned, firsts, counts, strict=True):
        if dense_ridge and terms.reference is not None and count > 1:
            ridge[first : first + count, first : first + count] -= 1 / (count + 1)
    references = (
        -1 if p.reference is None else first + p.reference
        for p, first in zip(parts, firsts, strict=True)
    )
    return Design(
        scope,
        effects,
        starts,
        sparse.csr_array(
            (entries, (np.concatenate(cells), np.concatenate(places))), (starts[-1], width)
        ),
        [at for at, count in enumerate(counts) if not count],
        owners,
        ["(Intercept)", *(name for part in parts for name in part.names)],
        per_place(1.0, (part.scale for part in parts)),
        per_place(-1, references),
        per_place(0.0, (1 / terms.prior_variance for _, terms in planned)),
        ridge,
    )
