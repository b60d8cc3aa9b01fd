"""Fitting each form with its folds, and choosing between them on rows that neither has seen.

Each fold learns its own knots, pairs and strengths, so its metrics pay for all those choices.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from logitd.cores import in_parallel
from logitd.errors import Invalid
from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.training.assess.metrics import Tally
from logitd.training.assess.validation import Validation, fold_thetas, linear_rule
from logitd.training.fit.estimate import Estimate
from logitd.training.fit.finishing import Finisher, Structure
from logitd.training.fit.kernel import own_weights, pointwise
from logitd.training.fit.linear import Fitted, fit_linear
from logitd.training.fit.monotony import directions
from logitd.training.fit.problem import LinearProblem
from logitd.training.fit.search_space import SearchSpace
from logitd.training.fit.setup import Setup
from logitd.training.fit.structure import learn_structure
from logitd.training.folds import Fold
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample, TrainingRows

_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER = 12_000, 1_000
_MOST_TERMS = 1000
_CLEAR = 0.5
"""The standard errors by which curves and pairs must lower the held-out loss."""


class FoldFit(NamedTuple):
    """A fit that never saw a fold's rows, and how it did on them."""

    fold: Fold
    estimate: Estimate
    tally: Tally


class Assessed(NamedTuple):
    """A fit on all the rows, with each fold's own."""

    fitted: Fitted
    fold_fits: list[FoldFit]


def search_space(prepared: Prepared, setup: Setup) -> SearchSpace | None:
    """What may be learned beyond the linear model. None if nothing may."""
    options, form, census = prepared.options, prepared.options.requested_form, prepared.rows.census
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
        prepared.scope, prepared.effects, census, pairs, directions(options), census.observation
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
    fitted = fit_linear(problem, options, prepared.separating, folds if needs_folds else [])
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
    space: SearchSpace, rows: TrainingRows, validation: Validation, linear: Assessed | None
) -> Assessed:
    """The model with curves, and perhaps pairs. If `linear` is given and does as well, that."""
    sample, folds = rows.sample, validation.split.enough(_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER)
    if linear:
        folds = folds[: len(linear.fold_fits)]
    # Of a very large table, the one fold's sample is about as good as the whole sample.
    is_shared = len(folds) == 1 and sum(rows.census.rows) > 4 * len(sample)
    wanted: Sequence[Fold | None] = folds if is_shared else [None, *folds]
    structure, *others = in_parallel(partial(_learn, space, sample), wanted)
    final = Finisher(structure, rows)
    # Each holds all the rows once it is used, so a fold's is made only when its turn comes.
    finishers = [final] if is_shared else (Finisher(own, rows) for own in others)
    held_out = list(map(partial(_hold_out, validation), finishers, folds))
    fits, notes = [held.fit for held in held_out], []
    if linear:
        lines = linear.fold_fits[: len(folds)]
        gains = list(map(_gains, lines, held_out))
        is_better = partial(_is_better, space, validation.design_effect)
        if not is_better(gains):
            return linear
        notes.append(_form_note(space, structure, validation, lines, fits))
        # The choice of form is paid for too: each fold gets the form that the others favour.
        for at in range(len(folds) if len(folds) > 1 else 0):
            if not is_better(gains[:at] + gains[at + 1 :]):
                fits[at] = lines[at]
    fitted = final.fit(own_weights, fits[0].estimate.theta if is_shared else None)
    return Assessed(replace(fitted, notes=notes), fits)


def _learn(space: SearchSpace, sample: RowSample, fold: Fold | None) -> Structure:
    kept = sample.weighted_by(fold.kept(sample.response)) if fold else sample
    return learn_structure(space, kept, with_hessian=fold is None or not sample.is_whole)


class _HeldOut(NamedTuple):
    """The sample's rows of one fold, and what that fold's curves make of them."""

    fit: FoldFit
    rows: RowSample
    log_odds: Floats


def _hold_out(validation: Validation, finisher: Finisher, fold: Fold) -> _HeldOut:
    estimate, sample = finisher.fit(fold.kept).estimate, finisher.rows.sample
    held = sample.weighted_by(fold.held_out(sample.response))
    log_odds = estimate.log_odds(held.columns)
    if sample.is_whole:
        tally = validation.tally(log_odds, held.response, held.weights)
    else:
        tally = validation.score(finisher.data, fold, linear_rule(finisher.data, estimate.theta))
    return _HeldOut(FoldFit(fold, estimate, tally), held, log_odds)


def _gains(lines: FoldFit, held: _HeldOut) -> Floats:
    """(2, rows): by how much the curves lower each held-out row's loss, and its weight."""
    both = lines.estimate.log_odds(held.rows.columns), held.log_odds
    before, after = (pointwise(log_odds * held.rows.response.signs).loss for log_odds in both)
    return np.array([before - after, held.rows.weights])


def _is_better(space: SearchSpace, design_effect: float, gains: list[Floats]) -> bool:
    """A straight line cannot be trusted with outliers, so there the burden of proof is reversed."""
    if not gains:
        return space.has_outliers
    each, weights = np.hstack(gains)
    mean = np.average(each, weights=weights)
    sizes = space.census.observation_weights(weights)
    error = math.sqrt((each - mean) ** 2 @ (weights * sizes) * design_effect) / weights.sum()
    return bool(mean > (-3 if space.has_outliers else _CLEAR) * error)


def _form_note(
    space: SearchSpace,
    structure: Structure,
    validation: Validation,
    before: list[FoldFit],
    after: list[FoldFit],
) -> Note:
    straight, bent = (
        validation.metrics([fit.tally for fit in fits]).log_loss for fits in (before, after)
    )
    what = "Curves and pairs of inputs" if structure.form == "pairs" else "Curves"
    message = f"{what} were used{', so that the outliers do no harm' * space.has_outliers}."
    if straight and bent is not None and bent < straight:
        message += (
            f" On held-out rows they have {1 - bent / straight:.1%} less log-loss than lines."
        )
    message += " Set form=linear for one coefficient to each number."
    return Note(code="form_chosen", message=message)
