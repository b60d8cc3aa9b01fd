"""The model's terms: how the coefficients beta map onto the effects' tables.

Beta is the intercept, and then each term's coefficient times its scale. So only this map knows of
reference levels, of missing values at the average, of terms that were dropped, and of the effects
that may only rise or only fall.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from logitd.arrays import Codes, Floats, Mask
from logitd.gam.algebra import Factored, distinct_columns, independent_columns
from logitd.gam.blocks import Matrix
from logitd.model.arrays import Columns
from logitd.model.effects import Effect, Sample, Scope, Terms
from logitd.model.spelling import fold
from logitd.options import TrainOptions
from logitd.training.rows import RowSample, TableTotals


class EffectTerms(NamedTuple):
    effect: Effect
    terms: Terms

    def basis(self, scope: Scope) -> Floats:
        """(cells, terms): spelled out, and with a term for every level."""
        cells, indexes, entries, names, *_ = expand(self.terms, every_level=True)
        basis = np.zeros((math.prod(self.effect.shape(scope)), len(names)))
        basis[cells, indexes] = entries
        return basis

    def keep(self, kept: Codes | slice) -> "EffectTerms":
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
    """From beta to the intercept, and then the cells of each effect's table."""
    fixed: list[int]
    """The effects whose table is given, such as an offset."""
    owners: Codes
    """For each term, its effect. The intercept has -1."""
    names: list[str]
    """For each term, its name. Blank where it means nothing alone."""
    scales: Floats
    references: Codes
    """For each term, the one that its coefficient is compared with, or -1."""
    prior: Floats
    """The precision of each term's prior, in observations."""
    ridge_shape: Matrix
    """The ridge is strength / 2 * beta' ridge_shape beta."""

    @property
    def width(self) -> int:
        return len(self.owners)

    def spans(self) -> list[slice]:
        """Each effect's terms in beta."""
        ends = np.searchsorted(self.owners, np.arange(len(self.effects) + 1)).tolist()
        return list(map(slice, ends, ends[1:]))

    def cells(self, effect: int) -> slice:
        """An effect's rows in `to_cells`."""
        return slice(self.starts[effect], self.starts[effect + 1])

    def table_basis(self, effect: int, indexes: slice = slice(None)) -> Floats:
        """From some terms of beta to an effect's cells."""
        basis: Floats = self.to_cells[self.cells(effect), indexes].toarray()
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
    indexes: Codes
    entries: Floats
    names: list[str]
    scale: float
    reference: int | None
    """The index of the reference level, if that has a term too."""


def expand(terms: Terms, every_level: bool) -> Expansion:
    """With `every_level`, a category of over two levels has a term for its reference too."""
    scale = terms.scale
    if terms.basis is not None:
        cells, indexes = np.nonzero(terms.basis)
        names = terms.names or [""] * terms.basis.shape[1]
        return Expansion(cells, indexes, terms.basis[cells, indexes] / scale, names, scale, None)
    count, names, reference = len(terms.names), terms.names, terms.reference
    cells = np.arange(count)
    if reference is not None and not (every_level and count > 2):
        cells, names = np.delete(cells, reference), names[:reference] + names[reference + 1 :]
        reference = None
    indexes, entries = np.arange(len(cells)), np.ones(len(cells))
    if len(terms.shares):  # the last cell is the levels' average
        entries = np.append(entries, np.array(terms.shares)[cells])
        cells, indexes = np.append(cells, np.full(len(cells), count)), np.append(indexes, indexes)
    return Expansion(cells, indexes, entries / scale, names, scale, reference)


def make_design(
    scope: Scope,
    planned: Sequence[EffectTerms],
    every_level: bool = False,
    dense_ridge: bool = True,
) -> Design:
    """A dense ridge pulls levels towards their mean, so that the reference makes no difference.

    With `every_level`, a diagonal one does the same.
    """
    effects = [effect for effect, _ in planned]
    parts = [expand(terms, every_level) for _, terms in planned]
    counts = [len(part.names) for part in parts]
    starts = list(accumulate((math.prod(effect.shape(scope)) for effect in effects), initial=1))
    *firsts, width = accumulate(counts, initial=1)

    def per_term(of_intercept: float, of_effects: Any) -> Any:
        return np.repeat([of_intercept, *of_effects], [1, *counts])

    cells: Any = [[0], *(part.cells + start for part, start in zip(parts, starts, strict=False))]
    indexes: Any = [[0], *(part.indexes + first for part, first in zip(parts, firsts, strict=True))]
    entries = np.concatenate([[1.0], *(part.entries for part in parts)])
    owners = per_term(-1, range(len(effects)))
    penalised = (owners >= 0) * 1.0
    ridge: Matrix = np.diag(penalised) if dense_ridge else sparse.diags_array(penalised)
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
            (entries, (np.concatenate(cells), np.concatenate(indexes))), (starts[-1], width)
        ),
        [at for at, count in enumerate(counts) if not count],
        owners,
        ["(Intercept)", *(name for part in parts for name in part.names)],
        per_term(1.0, (part.scale for part in parts)),
        per_term(-1, references),
        per_term(0.0, (1 / terms.prior_variance for _, terms in planned)),
        ridge,
    )


@dataclass(frozen=True)
class Estimate:
    design: Design
    beta: Floats

    @cached_property
    def effects(self) -> list[Effect]:
        design, cells = self.design, (self.design.to_cells @ self.beta).tolist()
        return [
            effect
            if at in design.fixed
            else effect.model_copy(update={"values": cells[design.cells(at)]})
            for at, effect in enumerate(design.effects)
        ]

    @cached_property
    def baseline(self) -> float:
        """The log-odds of the average row, which lies in each table's last cell."""
        scope = self.design.scope
        averages = (e.centre(scope) * e.values[-1] for e in self.effects if e.shape(scope))
        return math.fsum([self.beta[0], *averages])

    def contributions(self, columns: Columns) -> Iterator[Floats]:
        """Each effect's, for some training rows."""
        for effect in self.effects:
            if sparse.issparse(words := columns.values[effect.inputs[0]]):
                yield words @ np.array(effect.values)
            else:
                yield columns.evaluate(effect.expression(self.design.scope))

    def log_odds(self, columns: Columns) -> Floats:
        return np.asarray(sum(self.contributions(columns), start=np.asarray(self.baseline)))


def drop_collinear(design: Design, gram: Floats, wide: bool, lasso: bool) -> tuple[Design, Design]:
    """Without each term that others add up to: for the linear fit, and as the terms' names decide.

    The linear fit keeps the earlier terms, as R does. Which are kept changes what a penalty pulls
    on, so penalties follow the names, and the columns' order makes no difference. In a `wide`
    table, of more terms than rows, all terms past the rows would go: there only copies of a single
    term do.
    """
    find = distinct_columns if wide else independent_columns
    names = sorted(range(1, design.width), key=lambda at: _precedence(design.names[at]))
    order = np.array([0, *names])
    kept, by_name = find(gram), np.empty(len(order), np.bool_)
    if kept.all():
        return design, design
    by_name[order] = find(gram[np.ix_(order, order)])
    named = design.keep(by_name)
    if lasso or wide or kept.sum() != by_name.sum():
        return named, named
    change = Factored(gram[np.ix_(by_name, by_name)]).solve(gram[np.ix_(by_name, kept)])
    return replace(design.keep(kept), ridge_shape=change.T @ named.ridge_shape @ change), named


def _precedence(term: str) -> tuple[int, str]:
    """A level that repeats another column spells it out, so the shortest level is the original.

    `internet=No` is kept, and not `backup=No internet service`.
    """
    return len(term.partition("=")[2]), fold(term)


def directions(options: TrainOptions) -> dict[str, int]:
    return dict.fromkeys(options.increasing, 1) | dict.fromkeys(options.decreasing, -1)


def _bound(design: Design, wanted: dict[str, int]) -> Iterator[tuple[int, int]]:
    """Each effect that has a direction, by its index. Such an input is in no pair."""
    for at, effect in enumerate(design.effects):
        if effect.is_main and effect.inputs[0] in wanted:
            yield at, wanted[effect.inputs[0]]


def rising_combinations(design: Design, wanted: dict[str, int]) -> Floats | None:
    """A line's coefficient, and a curve's change from each knot to the next, with their signs."""
    rows = []
    for at, direction in _bound(design, wanted):
        cells = design.table_basis(at)
        ordered = cells[design.effects[at].ordered_cells]
        changes = direction * (cells if len(cells) == 1 else np.diff(ordered, axis=0))
        lengths = np.abs(changes).max(axis=1, keepdims=True)
        rows.append((changes / np.where(lengths, lengths, 1))[lengths[:, 0] > 0])
    return np.vstack(rows) if sum(map(len, rows)) else None


def without_rounding(design: Design, effects: list[Effect], wanted: dict[str, int]) -> list[Effect]:
    """The fitted effects, with any step the wrong way that rounding left made flat."""
    effects = list(effects)
    for at, direction in _bound(design, wanted):
        signed = direction * np.array(effects[at].values)
        if len(signed) == 1:
            signed = signed.clip(min=0)
        ordered = effects[at].ordered_cells
        signed[ordered] = np.maximum.accumulate(signed[ordered])
        effects[at] = effects[at].model_copy(update={"values": (direction * signed).tolist()})
    return effects


def plan_terms(effect: Effect, scope: Scope, sample: RowSample, totals: TableTotals) -> EffectTerms:
    return EffectTerms(
        effect, effect.terms(scope, Sample(sample.columns, sample.weights, totals.missing))
    )


def used_effects(design: Design) -> list[bool]:
    """Whether each effect still has a term, or gives a product its factor."""
    sizes = [indexes.stop - indexes.start for indexes in design.spans()]
    used = [size > 0 or at in design.fixed for at, size in enumerate(sizes)]
    pairs = (
        e for e, is_used in zip(design.effects, used, strict=True) if is_used and len(e.inputs) > 1
    )
    multiplied = {name for effect in pairs for name in effect.inputs}
    return [
        is_used or (effect.is_main and effect.inputs[0] in multiplied and len(effect.inputs) == 1)
        for effect, is_used in zip(design.effects, used, strict=True)
    ]
