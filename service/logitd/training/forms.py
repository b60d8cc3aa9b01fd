"""Fitting each form with its folds, and choosing between them on rows that neither has seen.

Each fold learns its own knots, pairs and strengths, so its metrics pay for all those choices.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitd.cores import in_parallel
from logitd.errors import Invalid
from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.training.assess.clustering import Clusters, mean_error
from logitd.training.assess.metrics import Tally
from logitd.training.assess.validation import Validation, fold_thetas, linear_rule
from logitd.training.dependence import Dependence
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.encoding import Encoder
from logitd.training.fit.estimate import Estimate
from logitd.training.fit.finishing import Finisher, Structure
from logitd.training.fit.kernel import own_weights, pointwise
from logitd.training.fit.linear import Fitted, fit_linear
from logitd.training.fit.monotony import directions
from logitd.training.fit.objective import Penalty
from logitd.training.fit.problem import LinearProblem
from logitd.training.fit.search_space import SearchSpace
from logitd.training.fit.setup import Setup
from logitd.training.fit.structure import learn_structure
from logitd.training.folds import Fold
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample, TrainingRows

_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER = 12_000, 1_000
_MOST_TERMS = 1000
_FAINT_RIDGE = 0.01  # in observations


class FoldFit(NamedTuple):
    """A fit that never saw a fold's rows, and how it did on them."""

    fold: Fold
    estimate: Estimate
    tally: Tally


class Assessed(NamedTuple):
    """A fit on all the rows, with each fold's own."""

    fitted: Fitted
    fold_fits: list[FoldFit]


def search_space(prepared: Prepared, setup: Setup, dependence: Dependence) -> SearchSpace | None:
    """What may be learned beyond the linear model. None if nothing may."""
    options, census = prepared.options, prepared.source.census
    form = options.requested_form
    if form != "linear" and (prepared.scope.has_text or setup.design.width > _MOST_TERMS):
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
        prepared.scope, prepared.effects, census, pairs, directions(options), dependence
    )


def assess_linear(
    problem: LinearProblem,
    prepared: Prepared,
    validation: Validation,
    on_fitted: Callable[[], None],
) -> Assessed:
    """A large table needs only some of its folds, and fewer where each costs a search."""
    split, options, data = validation.split, prepared.options, problem.data
    needs_folds = problem.is_sparse or not split.is_stratified
    folds = split.enough(20_000 if problem.is_sparse else 100_000, 2_000)
    # A group that was named asks for the plain fit's clustered tests. Traits ask for nothing.
    dependence, effects = validation.dependence, problem.design.effects
    inflation = (
        np.mean([dependence.design_effect(e.inputs) for e in effects])
        if dependence.has_traits
        else 1
    )
    fitted = fit_linear(
        problem, options, prepared.separating, folds if needs_folds else [], float(inflation)
    )
    on_fitted()
    fits = [
        FoldFit(
            fold,
            Estimate(fitted.design, theta),
            validation.score(data, fold, linear_rule(data, theta)),
        )
        for fold, theta in zip(folds, fold_thetas(problem, fitted, folds, options), strict=True)
    ]
    return Assessed(fitted, fits)


def assess_smooth(
    space: SearchSpace,
    rows: TrainingRows,
    validation: Validation,
    linear: Assessed | None,
    bar: float,
) -> Assessed:
    """The model with curves, and perhaps pairs.

    If `linear` is given, it is kept unless they lower its held-out loss by `bar` standard errors.
    """
    folds = validation.split.enough(_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER)
    lines = linear.fold_fits[: len(folds)] if linear else []
    fit_curves = partial(
        _Curves, rows, validation, [fit.fold for fit in lines] if linear else folds
    )
    curves = fit_curves(space)
    if linear and curves.gain(lines) <= bar:
        return linear
    # Groups that only their traits show may well come again, and then closer curves would pay.
    if space.dependence.has_traits:
        closer = fit_curves(replace(space, dependence=Dependence()))
        curves = closer if closer.gain(curves.fits) > -1 else curves
    fitted = curves.finish()
    notes = [_form_note(space, fitted, validation, lines, curves.fits)] if linear else []
    return Assessed(replace(fitted, notes=notes), curves.fits)


class _Curves:
    """Curves and pairs that were learned on the sample, and again without each fold."""

    def __init__(
        self, rows: TrainingRows, validation: Validation, folds: list[Fold], space: SearchSpace
    ) -> None:
        self._validation, self._sample = validation, rows.sample
        # Of a very large table, the one fold's sample is about as good as the whole sample.
        self._is_shared = len(folds) == 1 and sum(rows.census.rows) > 4 * len(rows.sample)
        wanted: Sequence[Fold | None] = folds if self._is_shared else [None, *folds]
        structure, *others = in_parallel(partial(self._learn, space), wanted)
        self._final = Finisher(structure, rows)
        # Each holds all the rows once it is used, so a fold's is made only when its turn comes.
        finishers = [self._final] if self._is_shared else (Finisher(x, rows) for x in others)
        self._held_out: list[tuple[RowSample, Floats]] = []
        self.fits = list(map(self._hold_out, finishers, folds))

    def finish(self) -> Fitted:
        """The fit on all the rows."""
        start = self.fits[0].estimate.theta if self._is_shared else None
        return self._final.fit(own_weights, start)

    def gain(self, rivals: list[FoldFit]) -> float:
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
        observations = weights / self._validation.split.census.observation_weights(weights)
        clusters = Clusters.join([self._validation.clusters(rows.response) for rows in held])
        error = mean_error((each - mean) * weights / weights.sum(), observations, clusters)
        return mean / error.size if error and error.size else 0

    def _learn(self, space: SearchSpace, fold: Fold | None) -> Structure:
        sample = self._sample
        kept = sample.weighted_by(fold.kept(sample.response)) if fold else sample
        return learn_structure(space, kept, with_hessian=fold is None or not sample.is_whole)

    def _hold_out(self, finisher: Finisher, fold: Fold) -> FoldFit:
        estimate, sample = finisher.fit(fold.kept).estimate, self._sample
        held = sample.weighted_by(fold.held_out(sample.response))
        log_odds = estimate.log_odds(held.columns)
        self._held_out.append((held, log_odds))
        if sample.is_whole:
            tally = self._validation.tally(log_odds, held.response, held.weights)
        else:
            rule = linear_rule(finisher.data, estimate.theta)
            tally = self._validation.score(finisher.data, fold, rule)
        return FoldFit(fold, estimate, tally)


def learn_again(
    encoder: Encoder,
    fitted: Fitted,
    space: SearchSpace | None,
    sample: RowSample,
    dependence: Dependence,
) -> Estimate:
    """A fit of the same form on other rows. A linear one keeps its penalty, or gets a faint one."""
    if space and fitted.form != "linear":
        structure = learn_structure(
            replace(space, dependence=dependence), sample, with_hessian=False
        )
        return Estimate(structure.design, structure.solution.theta)
    design, whole = fitted.design, fitted.objective.data
    data = Dataset.of_sample(sample, whole.census, design, encoder)
    problem = LinearProblem(design, data, rising=fitted.objective.rising)
    faint = Penalty("l2", _FAINT_RIDGE * whole.census.observation / whole.weight)
    objective = problem.objective(fitted.penalty if fitted.penalty.strength else faint)
    return Estimate(design, problem.minimise(objective, tolerance=1e-5).theta)


def _form_note(
    space: SearchSpace,
    fitted: Fitted,
    validation: Validation,
    before: list[FoldFit],
    after: list[FoldFit],
) -> Note:
    straight, bent = (
        validation.metrics([fit.tally for fit in fits]).log_loss for fits in (before, after)
    )
    what = "Curves and pairs of inputs" if fitted.form == "pairs" else "Curves"
    message = f"{what} were used{', so that the outliers do no harm' * space.has_outliers}."
    if straight and bent is not None and bent < straight:
        message += (
            f" On held-out rows they have {1 - bent / straight:.1%} less log-loss than lines."
        )
    message += " Set form=linear for one coefficient to each number."
    return Note(code="form_chosen", message=message)
