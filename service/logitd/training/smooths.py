"""Learning smooths from a sample: where their knots go, which pairs there are, and each penalty.

The figures here were tuned on public tables, for held-out loss first and then for speed.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitd.arrays import Floats, Mask, weighted
from logitd.cores import in_parallel
from logitd.gam.blocks import Response, pointwise
from logitd.gam.linear import Fold
from logitd.gam.screening import Binned, Screen, bin_category, bin_number
from logitd.gam.smoothing import AdditiveModel, Smooth
from logitd.model.effects import Effect, Scope
from logitd.model.effects.lines import Line
from logitd.model.effects.splines import Curve, Pair
from logitd.model.inputs import CategoryInput
from logitd.training.dependence import Dependence
from logitd.training.design import (
    Design,
    EffectTerms,
    make_design,
    plan_terms,
    rising_combinations,
    used_effects,
)
from logitd.training.encoding import spelled_out
from logitd.training.rows import LocalShards, RowSample, TableTotals
from logitd.training.validation import Fitted

_SCREENING_KNOTS, _MOST_SCREENED, _MOST_PAIRED_LEVELS = 10, 60, 50
_COMMON = 0.15
"""A value that has this share of the rows gets a knot on each side too, so the curve can jump."""
_KNOTS_PER_ROOT, _FEWEST_KNOTS, _MOST_KNOTS, _MOST_PAIR_KNOTS = 0.8, 6, 48, 24
_CURVE_TERMS, _PAIR_TERMS = 180, 450
"""About the most terms in all, since a step costs their cube."""
_FEWEST_TERMS_PER_PAIR, _MOST_TERMS_PER_PAIR = 6, 100
_ROWS_PER_PAIR_TERM = 3
"""Of the rarer outcome. Fewer rows afford the pairs fewer terms, beyond those of one large pair."""
_TERMS_BY_EVIDENCE = 4
"""A pair has so many more terms for each unit of its log Bayes factor."""
_MOST_CURVES, _CURVES_OF_MANY = 40, 25
"""More curves than the first would not fit into their terms, so only the second many are fitted."""
_FEW_LEVELS = 10  # too few to learn groups of rows by heart
_FEW_BEYOND = 0.01  # of the rows
_ROWS_FOR_THREADS = 10_000  # with fewer, threads that build columns only wait for each other

Key = TypeVar("Key", bound=tuple[Any, ...])


@dataclass(frozen=True)
class SearchSpace:
    scope: Scope
    effects: list[Effect]
    """Those of the linear model."""
    totals: TableTotals
    with_pairs: bool
    directions: dict[str, int]
    dependence: Dependence

    def within(self, design: Design) -> "SearchSpace":
        """Without the effects that are wholly collinear."""
        return replace(self, effects=list(compress(design.effects, used_effects(design))))

    def priors(self, planned: EffectTerms, count: int) -> tuple[Sequence[str], Floats]:
        """For each of an effect's terms, its family, and how many times as much its prior counts.

        Dependent rows tell less, so a prior counts for more, lest groups be learned by heart. A
        slope or a few levels cannot do that, and to shrink them further would only bias them.
        """
        effect, terms = planned
        families = terms.families or ["line" if count == 1 else effect.kind] * count
        is_flexible = [
            bool(terms.families or count > _FEW_LEVELS) and x != "line" for x in families
        ]
        return families, np.where(is_flexible, self.dependence.design_effect(effect.inputs), 1.0)

    @property
    def lines(self) -> list[str]:
        """The numbers that may get a curve. One in a product keeps the line that was asked for."""
        multiplied = {name for e in self.effects if len(e.inputs) > 1 for name in e.inputs}
        names = (effect.inputs[0] for effect in self.effects if isinstance(effect, Line))
        return sorted(name for name in names if name not in multiplied)

    @property
    def has_outliers(self) -> bool:
        return bool(self.totals.outliers.keys() & self.lines)

    @property
    def pairable(self) -> list[str]:
        mains = (self.scope.inputs[e.inputs[0]] for e in self.effects if e.is_main)
        few = {
            f.name for f in mains if f.type == "category" and len(f.levels) <= _MOST_PAIRED_LEVELS
        }
        return sorted({*self.lines, *few} - self.directions.keys())


class BinnedSample:
    """A sample's numbers by their distributions, and its inputs in bins."""

    def __init__(self, space: SearchSpace, sample: RowSample) -> None:
        self._pairable, self._totals = space.pairable, space.totals
        self._dependence = space.dependence
        # The two outcomes count alike, so that there are knots where a rare one occurs.
        totals = np.bincount(sample.response.signs > 0, sample.weights, 2)
        weights = sample.weights / sample.response.by_outcome(*np.maximum(totals, 1e-300))
        self.distributions: dict[str, Distribution] = {}
        for name in space.lines:
            (distinct, indexes), bulk = sample.rows.distinct(name), space.totals.outliers.get(name)
            masses = np.asarray(np.bincount(indexes, weights), float)
            self.distributions[name] = Distribution.of(distinct, masses, bulk)
        self.binned: dict[str, Binned] = {}
        for name in sorted({*space.lines, *space.pairable}):
            feature, values = space.scope.inputs[name], sample.rows.values[name]
            if isinstance(feature, CategoryInput):
                self.binned[name] = bin_category(values, feature.shares)
            elif len(knots := self.distributions[name].knots(_SCREENING_KNOTS)) > 1:
                self.binned[name] = bin_number(values, knots)

    def pairable(self, strengths: dict[str, float]) -> list[str]:
        """The inputs whose pairs are tested. Of very many, the strongest."""
        strongest = sorted(self._pairable, key=lambda name: -strengths.get(name, 0))
        return sorted([name for name in strongest if name in self.binned][:_MOST_SCREENED])

    def screen(self, response: Response, log_odds: Floats) -> Screen:
        """A sample may have made a rare outcome commoner, and is tested as it was drawn."""
        _, residuals, variances = pointwise(log_odds * response.signs)
        # Squared residuals guard against a few rows that the fit gives next to no variance.
        sizes = self._totals.observation_weights(response.weights) / self._totals.observation
        variances = weighted((variances + residuals**2 * sizes) / 2, response.weights)
        residuals = weighted(residuals * response.signs, response.weights)
        unit = self._totals.observation
        design_effect = self._dependence.design_effect if self._dependence.clusterings else None
        return Screen(self.binned, residuals / unit, variances / unit, design_effect)


@dataclass(frozen=True)
class Distribution:
    values: Floats
    """The distinct values, rising, but for outliers."""
    masses: Floats
    """They add up to 1."""
    outliers: list[float]

    @staticmethod
    def of(values: Floats, masses: Floats, bulk: tuple[float, float] | None) -> "Distribution":
        """`bulk` is the range of the values that are no outliers."""
        values, masses = values[masses > 0], masses[masses > 0]
        low, high = bulk or (-np.inf, np.inf)
        usual, far = (low <= values) & (values <= high), (values < low) | (values > high)
        masses = masses[usual] / (masses[usual].sum() or 1)
        return Distribution(values[usual], masses, values[far].tolist())

    def knots(self, count: int) -> list[float]:
        """About so many. There may be fewer than two."""
        if len(self.values) <= count:
            return sorted([*self.values.tolist(), *self.outliers])
        masses = self.masses
        for _ in range(3):  # a value can use only one knot, however common it is
            masses = np.minimum(masses, masses.sum() / count)
        below = (np.cumsum(masses) - masses / 2) / masses.sum()
        even = np.linspace(0, 1, count)[1:-1]
        wanted = (even + (1 - np.cos(np.pi * even)) / 2) / 2  # closer together in the tails
        indexes = np.searchsorted(below.round(9), wanted.round(9))
        common = np.flatnonzero(self.masses >= _COMMON)
        last = len(self.values) - 1
        indexes = np.concatenate([[0, last], indexes, common - 1, common, common + 1]).clip(0, last)
        return sorted([*self.values[np.unique(indexes)].tolist(), *self.outliers])


class Learned(NamedTuple):
    """Curves and pairs, fitted on one weighting of a sample."""

    model: AdditiveModel
    planned: Mapping[Smooth, EffectTerms]
    space: SearchSpace

    def design(self) -> Design:
        planned = [
            self.planned[smooth].keep(terms) if smooth.is_basis else self.planned[smooth]
            for smooth, terms in self.model.terms.items()
        ]
        scope = Scope.of(list(self.space.scope.inputs.values()), [effect for effect, _ in planned])
        return make_design(scope, planned, every_level=True, dense_ridge=False)

    def converged(self) -> "Learned":
        wanted = self.space.directions
        rising = rising_combinations(self.design(), wanted) if wanted else None
        return self._replace(model=self.model.converged(rising))

    def fitted(self, sample: RowSample) -> Fitted:
        """With the sample's rows standing for the table's."""
        design, response = self.design(), self.model.response
        weights = sample.with_response(weights=np.asarray(response.weights)).weights
        as_table = replace(
            response, weights=weights, offset=np.asarray(response.offset) - sample.offset
        )
        rising = rising_combinations(design, self.space.directions)
        return Fitted(design, self.model.as_fit(as_table, rising))


def learn(space: SearchSpace, sample: RowSample, folds: Sequence[Fold | None]) -> list[Learned]:
    """Without each fold, or for None on all the rows.

    Folds share their knots, and so their columns, unless one holds out the end of a number's range,
    as the latest period may. A curve is level beyond its last knot, and such rows must find it so.
    """
    ones = weighted(np.ones(len(sample)), sample.response.weights)
    weightings = [fold.kept(sample.response) if fold else ones for fold in folds]
    numbers = [sample.rows.values[name] for name in space.lines]
    if weightings and all(_is_spanned(x, weights > 0) for weights in weightings for x in numbers):
        return _Learner(space, sample, weightings).learn()
    return list(in_parallel(lambda one: _Learner(space, sample, [one]).learn()[0], weightings))


def _is_spanned(numbers: Floats, kept: Mask) -> bool:
    """Whether hardly any number lies beyond those that are kept."""
    some = numbers[kept]
    low, high = np.fmin.reduce(some, initial=np.inf), np.fmax.reduce(some, initial=-np.inf)
    return bool(np.count_nonzero((numbers < low) | (numbers > high)) <= _FEW_BEYOND * len(numbers))


class _Learner:
    """Each weighting of a sample chooses its own curves, pairs and penalties."""

    def __init__(self, space: SearchSpace, sample: RowSample, weightings: Sequence[Floats]) -> None:
        self._space, self._weightings = space, weightings
        self._sample = sample.with_response(weights=np.max(weightings, axis=0))
        self._binned = BinnedSample(space, self._sample)
        self._planned: dict[Smooth, EffectTerms] = {}

    def learn(self) -> list[Learned]:
        space, sample = self._space, self._sample
        given = (
            sample.columns.evaluate(e.expression(space.scope)) for e in space.effects if e.values
        )
        response = replace(sample.response, offset=sum(given, np.full(len(sample), sample.offset)))
        intercept = np.diff(np.log(space.totals.weights))
        models = [
            AdditiveModel(
                replace(response, weights=weights), space.totals, LocalShards, {}, intercept
            )
            for weights in self._weightings
        ]
        models = self._with_curves(models, self._choose_curves(models))
        models = self._with_pairs(models) if space.with_pairs else models
        learned = [Learned(model, self._planned, space) for model in models]
        return list(in_parallel(Learned.converged, learned))

    def _choose_curves(self, models: list[AdditiveModel]) -> list[list[str]]:
        """All the numbers that can bend, or of very many those that show most sign of it."""
        spreads = self._binned.distributions
        names = [name for name, spread in spreads.items() if len(spread.knots(3)) > 2]
        if len(names) <= _MOST_CURVES:
            return [names] * len(models)
        chosen = []
        for model in self._with_curves(models, [[]] * len(models)):
            tests = sorted(self._screen(model).curvature(), key=lambda test: -test.statistic)
            chosen.append([test.inputs[0] for test in tests[:_CURVES_OF_MANY]])
        return chosen

    def _with_curves(
        self, models: list[AdditiveModel], curved: list[list[str]]
    ) -> list[AdditiveModel]:
        """The effects are in the order of their names, so the columns' makes no difference."""
        effects = sorted(self._space.effects, key=lambda effect: (effect.name, effect.kind))

        def smooth(at: int, bends: bool) -> Smooth:
            effect = self._curve(effects[at].name, len(curved[0])) if bends else effects[at]
            return self._smooth(self._plan(effect))

        choices = [
            [(at, isinstance(e, Line) and e.name in names) for at, e in enumerate(effects)]
            for names in curved
        ]
        smooths = self._each_once(smooth, chain(*choices))
        added = [dict.fromkeys(smooths[key] for key in keys) for keys in choices]
        return list(in_parallel(AdditiveModel.improved, [*map(AdditiveModel.plus, models, added)]))

    def _with_pairs(self, models: list[AdditiveModel]) -> list[AdditiveModel]:
        """A pair's grid is as fine as any weighting asks, and each takes the terms it asked for."""
        choices = list(in_parallel(self._choose_pairs, models))

        def smooth(*names: str) -> Smooth:
            return self._pair(names, max(pairs.get(names, 0) for pairs in choices))

        def extended(at: int) -> AdditiveModel:
            added = {smooths[names]: terms for names, terms in choices[at].items()}
            return models[at].plus(added).improved() if added else models[at]

        smooths = self._each_once(smooth, chain(*choices))
        return list(in_parallel(extended, range(len(models))))

    def _curve(self, name: str, curves: int) -> Curve:
        """Its knots grow with the root of the rarer outcome's independent observations."""
        totals, affordable = self._space.totals, _CURVE_TERMS / curves
        rarer = min(totals.weights) / totals.observation
        rarer /= self._space.dependence.design_effect([name])
        count = max(
            round(min(_KNOTS_PER_ROOT * math.sqrt(rarer), _MOST_KNOTS, affordable)), _FEWEST_KNOTS
        )
        return Curve(name=name, inputs=[name], knots=self._binned.distributions[name].knots(count))

    def _choose_pairs(self, model: AdditiveModel) -> dict[tuple[str, ...], int]:
        """The pairs that the residuals ask for. The stronger one is, the more terms it is given."""
        mains = ((self._planned[x].effect, model.beta[span]) for x, span in model.spans.items())
        strengths = {effect.inputs[0]: float(x @ x) for effect, x in mains if effect.is_main}
        if len(names := self._binned.pairable(strengths)) < 2:
            return {}
        chosen = self._screen(model).pairs(names).chosen()
        terms = _FEWEST_TERMS_PER_PAIR + _TERMS_BY_EVIDENCE * np.array([*chosen.values()])
        terms = terms.clip(max=_MOST_TERMS_PER_PAIR)
        rarer = min(self._space.totals.observations)
        most = min(_MOST_TERMS_PER_PAIR + rarer / _ROWS_PER_PAIR_TERM, _PAIR_TERMS)
        terms *= most / max(terms.sum(), most)
        counts = terms.round().clip(min=_FEWEST_TERMS_PER_PAIR).astype(int).tolist()
        return dict(zip(chosen, counts, strict=True))

    def _screen(self, model: AdditiveModel) -> Screen:
        return self._binned.screen(model.response, model.log_odds(model.beta))

    def _pair(self, names: Sequence[str], terms: int) -> Smooth:
        """On a grid of about so many cells. An input with few values leaves more to the other."""
        numbers, bins = self._binned.distributions, self._binned.binned
        fewest = min(len(numbers[n].values if n in numbers else bins[n].contrasts) for n in names)
        count = round(min(1 + terms / min(math.sqrt(terms), max(fewest - 1, 1)), _MOST_PAIR_KNOTS))
        first, second = (numbers[name].knots(count) if name in numbers else None for name in names)
        effect = Pair(name=":".join(names), inputs=list(names), knots=(first, second))
        return self._smooth(self._plan(effect).keep(slice(terms)))

    def _plan(self, effect: Effect) -> EffectTerms:
        return plan_terms(effect, self._space.scope, self._sample, self._space.totals)

    def _smooth(self, planned: EffectTerms) -> Smooth:
        effect, terms = planned
        columns = spelled_out(planned, self._space.scope, self._sample.columns)
        families, inflation = self._space.priors(planned, len(columns))
        is_basis, is_pair = bool(terms.families), isinstance(effect, Pair)
        smooth = Smooth(columns, families, inflation, terms.prior_variance, is_basis, is_pair)
        self._planned[smooth] = planned
        return smooth

    def _each_once(self, make: Callable[..., Smooth], keys: Iterable[Key]) -> dict[Key, Smooth]:
        distinct = list(dict.fromkeys(keys))
        each = in_parallel if len(self._sample) > _ROWS_FOR_THREADS else map
        return dict(zip(distinct, each(lambda key: make(*key), distinct), strict=True))
