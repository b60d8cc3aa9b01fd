"""Curves and pairs: where their knots go, which pairs there are, and whether they beat lines.

Each fold learns its own knots, pairs and penalties, so its metrics pay for all those choices.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from logitd.arrays import Floats, weighted
from logitd.cores import in_parallel
from logitd.errors import Invalid
from logitd.gam.blocks import pointwise
from logitd.gam.covariance import Clusters, mean_error
from logitd.gam.matrix import SINGLE_ROUNDING, DesignMatrix
from logitd.gam.screening import Binned, Screen, bin_category, bin_number
from logitd.gam.smoothing import AdditiveModel, Smooth, refit
from logitd.gam.strength import Fold
from logitd.model.effects import Effect, Scope
from logitd.model.effects.curve import Curve
from logitd.model.effects.line import Line
from logitd.model.effects.pair import Pair
from logitd.model.inputs import CategoryInput
from logitd.model.version import Note
from logitd.training.dependence import Dependence
from logitd.training.design import (
    Design,
    EffectTerms,
    Estimate,
    directions,
    make_design,
    plan_terms,
    rising_combinations,
    used_effects,
)
from logitd.training.encoding import dense_columns, make_encoder
from logitd.training.linear import Specification
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample, TableTotals, TrainingRows
from logitd.training.shards import LocalShards
from logitd.training.validation import Fitted, FoldFit, Validation, linear_rule

_SCREENING_KNOTS = 10
_MOST_SCREENED = 60
_MOST_PAIRED_LEVELS = 50
_COMMON = 0.15
"""A value that has this share of the rows gets a knot on each side too, so the curve can jump."""
_FEWEST_KNOTS, _MOST_KNOTS, _MOST_PAIR_KNOTS = 6, 48, 24
_CURVE_TERMS, _PAIR_TERMS = 300, 450
"""About the most terms in all, since a step costs their cube."""
_FEWEST_TERMS_PER_PAIR, _MOST_TERMS_PER_PAIR = 6, 100
_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER = 12_000, 1_000
_MOST_TERMS = 1000
_MOST_CURVES = 100  # each of which can still have three knots
_FEW_LEVELS = 10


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
        self.sample, self._pairable, self._totals = sample, space.pairable, space.totals
        self._dependence = space.dependence
        self.distributions = {
            name: Distribution.of(name, sample, space.totals.outliers.get(name))
            for name in space.lines
        }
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

    def screen(self, log_odds: Floats) -> Screen:
        """A sample may have made a rare outcome commoner, and is tested as it was drawn."""
        response, log_odds = self.sample.response, log_odds + self.sample.offset
        _, residuals, variances = pointwise(log_odds * response.signs)
        # Squared residuals guard against a few rows that the fit gives next to no variance.
        sizes = self._totals.observation_weights(response.weights) / self._totals.observation
        variances = weighted((variances + residuals**2 * sizes) / 2, response.weights)
        residuals = weighted(residuals * response.signs, response.weights)
        unit = self._totals.observation
        return Screen(
            self.binned, residuals / unit, variances / unit, self._dependence.design_effect
        )


@dataclass(frozen=True)
class Distribution:
    values: Floats
    """The distinct values, rising, but for outliers."""
    masses: Floats
    """They add up to 1."""
    outliers: list[float]

    @staticmethod
    def of(name: str, sample: RowSample, bulk: tuple[float, float] | None) -> "Distribution":
        """The two outcomes count alike, so that there are knots where a rare one occurs."""
        column, response = sample.rows.values[name], sample.response
        totals = np.bincount(response.signs > 0, sample.weights, 2)
        weights = sample.weights / response.by_outcome(*np.maximum(totals, 1e-300))
        low, high = bulk or (-np.inf, np.inf)
        usual = (low <= column) & (column <= high)
        values, indexes = np.unique(column[usual], return_inverse=True)
        masses = np.bincount(indexes, weights[usual], len(values))
        far = np.unique(column[(column < low) | (column > high)]).tolist()
        return Distribution(values, masses / (masses.sum() or 1), far)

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


class _Learner:
    """Learns curves and pairs from a sample: their knots, which pairs, and each penalty."""

    def __init__(self, space: SearchSpace, sample: RowSample) -> None:
        self._space, self._sample, self._binned = space, sample, BinnedSample(space, sample)
        self._planned: list[EffectTerms] = []

    def learn(self, with_hessian: bool) -> Fitted:
        space, sample = self._space, self._sample
        model = self._with_curves(self._choose_curves()).improved()
        if space.with_pairs and (pairs := self._choose_pairs(model)):
            added = [self._pair(names, terms) for names, terms in pairs.items()]
            model = replace(model, smooths=[*model.smooths, *added]).improved()

        planned = [self._planned[smooth.key] for smooth in model.smooths]
        planned = [
            terms.keep(smooth.columns) if smooth.is_basis else terms
            for terms, smooth in zip(planned, model.smooths, strict=True)
        ]
        scope = Scope.of(list(space.scope.inputs.values()), [effect for effect, _ in planned])
        design = make_design(scope, planned, every_level=True, dense_ridge=False)
        fit = model.fit(rising_combinations(design, space.directions))
        if with_hessian:
            offset = np.asarray(model.response.offset) - sample.offset
            as_table = replace(model.response, weights=sample.weights, offset=offset)
            return Fitted(design, model.with_hessian(fit, as_table))
        # The rows' columns are large, and a fold has no more use for them.
        no_rows = replace(fit.objective.X, blocks=LocalShards([]))
        return Fitted(design, replace(fit, objective=replace(fit.objective, X=no_rows)))

    def _choose_curves(self) -> list[str]:
        """All the numbers that can bend, or of very many those that show most sign of it."""
        spreads = self._binned.distributions
        names = [name for name, spread in spreads.items() if len(spread.knots(3)) > 2]
        if len(names) <= _MOST_CURVES:
            return names
        log_odds = self._with_curves([]).improved().log_odds() - self._sample.offset
        tests = sorted(self._binned.screen(log_odds).curvature(), key=lambda test: -test.statistic)
        return [test.inputs[0] for test in tests[: _MOST_CURVES // 4]]

    def _with_curves(self, curved: list[str]) -> AdditiveModel:
        """The effects are in the order of their names, so the columns' makes no difference."""
        space, sample, distributions = self._space, self._sample, self._binned.distributions
        smooths, offset = [], np.full(len(sample), sample.offset)
        for effect in sorted(space.effects, key=lambda effect: (effect.name, effect.kind)):
            if isinstance(effect, Line) and (name := effect.inputs[0]) in curved:
                knots = distributions[name].knots(self._knot_count(name, len(curved)))
                effect = Curve(name=name, inputs=[name], knots=knots)
            smooths.append(self._smooth(plan_terms(effect, space.scope, sample, space.totals)))
            if not len(smooths[-1].beta):  # its table is given
                offset = offset + sample.columns.evaluate(effect.expression(space.scope))
        negatives, positives = space.totals.weights
        response = replace(sample.response, offset=offset)
        return AdditiveModel(smooths, math.log(positives / negatives), response, space.totals)

    def _knot_count(self, name: str, curves: int) -> int:
        """It grows with the root of the rarer outcome's independent observations."""
        totals, affordable = self._space.totals, _CURVE_TERMS / curves
        rarer = min(totals.weights) / totals.observation
        rarer /= self._space.dependence.design_effect([name])
        count = round(min(0.8 * math.sqrt(rarer), _MOST_KNOTS, affordable))
        return max(count, _FEWEST_KNOTS)

    def _choose_pairs(self, model: AdditiveModel) -> dict[tuple[str, str], int]:
        """The pairs that the residuals ask for. The stronger one is, the more terms it is given."""
        mains = ((self._planned[smooth.key].effect, smooth.beta) for smooth in model.smooths)
        strengths = {effect.inputs[0]: float(x @ x) for effect, x in mains if effect.is_main}
        if len(names := self._binned.pairable(strengths)) < 2:
            return {}
        chosen = self._binned.screen(model.log_odds() - self._sample.offset).pairs(names).chosen()
        terms = np.minimum(12 * np.sqrt(np.clip([*chosen.values()], 1, None)), _MOST_TERMS_PER_PAIR)
        terms *= _PAIR_TERMS / max(terms.sum(), _PAIR_TERMS)
        counts = terms.round().clip(min=_FEWEST_TERMS_PER_PAIR).astype(int).tolist()
        return dict(zip(chosen, counts, strict=True))

    def _pair(self, names: tuple[str, str], terms: int) -> Smooth:
        """On a grid of about so many cells. An input with few values leaves more to the other."""
        numbers, bins = self._binned.distributions, self._binned.binned
        fewest = min(len(numbers[n].values if n in numbers else bins[n].contrasts) for n in names)
        count = round(min(1 + terms / min(math.sqrt(terms), max(fewest - 1, 1)), _MOST_PAIR_KNOTS))
        first, second = (numbers[name].knots(count) if name in numbers else None for name in names)
        effect = Pair(name=":".join(names), inputs=list(names), knots=(first, second))
        planned = plan_terms(effect, self._space.scope, self._sample, self._space.totals)
        return self._smooth(planned.keep(slice(terms + 3)))

    def _smooth(self, planned: EffectTerms) -> Smooth:
        """Dependent rows tell less, so a prior counts for more, lest groups be learned by heart.

        A slope or a few levels cannot do that, and to shrink them further would only bias them.
        """
        effect, terms = planned
        matrix = dense_columns(planned, self._space.scope, self._sample.columns)
        count, is_basis = matrix.shape[1], bool(terms.families)
        families = terms.families or ["line" if count == 1 else effect.kind] * count
        is_flexible = [(is_basis or count > _FEW_LEVELS) and x != "line" for x in families]
        inflation = np.where(is_flexible, self._space.dependence.design_effect(effect.inputs), 1.0)
        self._planned.append(planned)
        key, is_pair = len(self._planned) - 1, isinstance(effect, Pair)
        return Smooth.of(key, matrix, families, inflation, terms.prior_variance, is_basis, is_pair)


def search_space(
    prepared: Prepared, specification: Specification, dependence: Dependence
) -> SearchSpace | None:
    """What may be learned beyond the linear model. None if nothing may."""
    options, totals = prepared.options, prepared.source.totals
    form = options.requested_form
    if form != "linear" and (prepared.scope.has_text or specification.design.width > _MOST_TERMS):
        if form == "auto":
            return None
        detail = (
            f"form={form} takes no text, and at most {_MOST_TERMS:,} terms before its curves. "
            "Set form=linear, or exclude columns."
        )
        raise Invalid("invalid_option", detail)
    if form == "linear":
        return None
    pairs = form != "curves"
    return SearchSpace(
        prepared.scope, prepared.effects, totals, pairs, directions(options), dependence
    )


def fit_curves(
    space: SearchSpace,
    rows: TrainingRows,
    validation: Validation,
    linear: Fitted | None,
    bar: float,
) -> Fitted:
    """The model with curves, and perhaps pairs.

    If `linear` is given, it is kept unless they lower its held-out loss by `bar` standard errors.
    """
    folds = validation.split.enough(_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER)
    lines = linear.fold_fits[: len(folds)] if linear else []
    folds = folds[: len(lines)] if linear else folds
    curves = _Curves(space, rows, validation, folds)
    if linear and curves.gain(lines) <= bar:
        return linear
    # Groups that only their traits show may well come again, and then closer curves would pay.
    if space.dependence.has_traits:
        closer = _Curves(replace(space, dependence=Dependence()), rows, validation, folds)
        curves = closer if closer.gain(curves.fits) > -1 else curves
    fitted = curves.finish()
    return (
        replace(fitted, notes=[_form_note(space, fitted, validation, lines)]) if linear else fitted
    )


def fit_curves_on_sample(space: SearchSpace, sample: RowSample, dependence: Dependence) -> Estimate:
    return (
        _Learner(replace(space, dependence=dependence), sample).learn(with_hessian=False).estimate
    )


class _Curves:
    """Curves and pairs that were learned on the sample, and again without each fold.

    Of a table that is larger than its sample, their values are then fitted on all the rows.
    """

    def __init__(
        self, space: SearchSpace, rows: TrainingRows, validation: Validation, folds: list[Fold]
    ) -> None:
        self._space, self._rows, self._validation = space, rows, validation
        self._held_out: list[tuple[RowSample, Floats]] = []
        # Of a very large table, the one fold's sample is about as good as the whole sample.
        self._is_shared = len(folds) == 1 and sum(rows.totals.rows) > 4 * len(rows.sample)
        wanted: Sequence[Fold | None] = folds if self._is_shared else [None, *folds]
        self._learned, *others = in_parallel(self._learn, wanted)
        if self._is_shared:
            self.fits = [self._hold_out(self._learned, self._X, folds[0])]
        else:  # a design matrix holds all the rows, so each is made only when its turn comes
            self.fits = list(map(self._hold_out, others, map(self._encode, others), folds))

    def finish(self) -> Fitted:
        """The fit on all the rows."""
        fit = self._learned.fit
        if self._X:
            fit = refit(fit, self._X, self.fits[0].estimate.beta if self._is_shared else None)
        return Fitted(self._learned.design, fit, self.fits)

    def gain(self, rivals: Sequence[FoldFit]) -> float:
        """By how many standard errors these have less held-out loss than other fits."""
        if not rivals:
            return 0
        gains, held = [], [rows for rows, _ in self._held_out]
        for rival, (rows, log_odds) in zip(rivals, self._held_out, strict=True):
            both = rival.estimate.log_odds(rows.columns), log_odds
            theirs, ours = (pointwise(x * rows.response.signs).loss for x in both)
            gains.append(theirs - ours)
        each, weights = np.concatenate(gains), np.concatenate([rows.weights for rows in held])
        mean = float(np.average(each, weights=weights))
        observations = weights / self._validation.split.totals.observation_weights(weights)
        clusters = Clusters.join([self._validation.clusters(rows.response) for rows in held])
        error = mean_error((each - mean) * weights / weights.sum(), observations, clusters)
        return mean / error.size if error and error.size else 0

    def _learn(self, fold: Fold | None) -> Fitted:
        sample = self._rows.sample
        kept = sample.weighted_by(fold.kept(sample.response)) if fold else sample
        return _Learner(self._space, kept).learn(with_hessian=fold is None or not sample.is_whole)

    @cached_property
    def _X(self) -> DesignMatrix | None:
        return self._encode(self._learned)

    def _encode(self, learned: Fitted) -> DesignMatrix | None:
        """All the rows under these terms. None where the sample is all the rows."""
        if self._rows.sample.is_whole:
            return None
        design, count = learned.design, sum(self._rows.totals.rows)
        has_factors = any(e.factor(design.scope) and e.shape(design.scope) for e in design.effects)
        encoder = make_encoder(design, count, np.float64 if has_factors else np.float32)
        return replace(encoder.of_table(self._rows, design), rounding=SINGLE_ROUNDING)

    def _hold_out(self, learned: Fitted, X: DesignMatrix | None, fold: Fold) -> FoldFit:
        fit = refit(learned.fit, replace(X, weigh=fold.kept)) if X else learned.fit
        estimate, sample = Estimate(learned.design, fit.beta), self._rows.sample
        held = sample.weighted_by(fold.held_out(sample.response))
        log_odds = estimate.log_odds(held.columns)
        self._held_out.append((held, log_odds))
        if X:
            tally = self._validation.score(X, fold, linear_rule(X, fit.beta))
        else:
            tally = self._validation.tally(log_odds, held.response, held.weights)
        return FoldFit(fold, estimate, tally)


def _form_note(
    space: SearchSpace, fitted: Fitted, validation: Validation, lines: Sequence[FoldFit]
) -> Note:
    straight, bent = (
        validation.metrics([fit.tally for fit in fits]).log_loss
        for fits in (lines, fitted.fold_fits)
    )
    what = "Curves and pairs of inputs" if fitted.form == "pairs" else "Curves"
    message = f"{what} were used{', so that the outliers do no harm' * space.has_outliers}."
    if straight and bent is not None and bent < straight:
        message += (
            f" On held-out rows they have {1 - bent / straight:.1%} less log-loss than lines."
        )
    message += " Set form=linear for one coefficient to each number."
    return Note(code="form_chosen", message=message)
