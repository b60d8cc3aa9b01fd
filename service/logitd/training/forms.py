"""Curves and pairs against straight lines, on rows that neither has seen.

Each fold learns its own knots, pairs and strengths, so its metrics pay for all those choices.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitd.cores import in_parallel
from logitd.errors import Invalid
from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.training.assess.metrics import Tally
from logitd.training.assess.validation import Validation, linear_rule
from logitd.training.fit.brief import Brief
from logitd.training.fit.design import Design
from logitd.training.fit.finishing import Finisher, Structure
from logitd.training.fit.kernel import own_weights, pointwise
from logitd.training.fit.linear import Fitted
from logitd.training.fit.monotony import directions
from logitd.training.fit.setup import Layout
from logitd.training.fit.structure import learn_structure
from logitd.training.folds import Fold
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample, TrainingRows

_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER = 12_000, 1_000
_MOST_TERMS = 1000
_CLEAR = 0.5
"""The standard errors by which curves and pairs must lower the held-out loss."""


@dataclass(frozen=True)
class Assessed:
    """A fit on all the rows, with each fold's own fit and how that did."""

    fitted: Fitted
    folds: list[Fold]
    fold_fits: list[tuple[Design, Floats]]
    tallies: list[Tally]


def requested_form(options: TrainOptions) -> str:
    is_chosen = options.penalty != "auto" or options.solver != "newton"
    return "linear" if is_chosen and options.form == "auto" else options.form


def brief_for(prepared: Prepared, layout: Layout) -> Brief | None:
    """What may be learned beyond the linear model. None if nothing may."""
    options, form, census = prepared.options, requested_form(prepared.options), prepared.rows.census
    has_text = prepared.scope.has_text
    if form != "linear" and (has_text or layout.design.width > _MOST_TERMS):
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
    return Brief(
        prepared.scope, prepared.effects, census, pairs, directions(options), census.observation
    )


def fit_smooth(
    brief: Brief, rows: TrainingRows, validation: Validation, linear: Assessed | None
) -> Assessed:
    """The model with curves, and perhaps pairs. If `linear` is given and does as well, that."""
    sample, folds = rows.sample, validation.split.enough(_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER)
    if linear:
        folds = folds[: len(linear.folds)]
    # Of a very large table, the one fold's sample is about as good as the whole sample.
    shares_structure = len(folds) == 1 and sum(rows.census.rows) > 4 * len(sample)
    learned = list(
        in_parallel(partial(_learn, brief, sample), [*[None] * (not shares_structure), *folds])
    )
    fold_fits, tallies, finisher = [], [], None
    for fold, structure in zip(folds, learned[not shares_structure :], strict=True):
        theta = structure.solution.theta
        if sample.is_whole:
            held = sample.weighted_by(fold.held_out(sample.response))
            log_odds = structure.design.log_odds(theta, held.columns)
            tallies.append(validation.tally(log_odds, held.response, held.weights))
        else:
            finisher = Finisher.of(structure, rows)
            theta = finisher.fit(fold.kept, theta).solution.theta
            tallies.append(validation.score(finisher.data, fold, linear_rule(finisher.data, theta)))
        fold_fits.append((structure.design, theta))

    notes = []
    if linear:
        gains = [
            _gains(sample, *fits) for fits in zip(folds, linear.fold_fits, fold_fits, strict=False)
        ]
        is_better = partial(_is_better, brief, validation.design_effect)
        if not is_better(gains):
            return linear
        notes.append(
            _form_note(brief, learned[0], validation, linear.tallies[: len(folds)], tallies)
        )
        # The choice of form is paid for too: each fold gets the form that the others favour.
        for at in range(len(folds) if len(folds) > 1 else 0):
            if not is_better(gains[:at] + gains[at + 1 :]):
                tallies[at] = linear.tallies[at]
    if sample.is_whole:
        fitted = learned[0].fitted()
    elif shares_structure and finisher:
        fitted = finisher.fit(own_weights, fold_fits[0][1])
    else:
        fitted = Finisher.of(learned[0], rows).fit(own_weights, learned[0].solution.theta)
    return Assessed(replace(fitted, notes=notes), folds, fold_fits, tallies)


def _learn(brief: Brief, sample: RowSample, fold: Fold | None) -> Structure:
    kept = sample.weighted_by(fold.kept(sample.response)) if fold else sample
    return learn_structure(brief, kept, with_hessian=fold is None or not sample.is_whole)


def _gains(sample: RowSample, fold: Fold, *fits: tuple[Design, Floats]) -> Floats:
    """(2, rows): by how much the second fit lowers each held-out row's loss, and its weight."""
    held = sample.weighted_by(fold.held_out(sample.response))
    before, after = (
        pointwise(design.log_odds(theta, held.columns) * held.response.signs).loss
        for design, theta in fits
    )
    return np.array([before - after, held.weights])


def _is_better(brief: Brief, design_effect: float, gains: list[Floats]) -> bool:
    """A straight line cannot be trusted with outliers, so there the burden of proof is reversed."""
    if not gains:
        return brief.has_outliers
    each, weights = np.hstack(gains)
    mean = np.average(each, weights=weights)
    sizes = brief.census.observation_weights(weights)
    error = math.sqrt((each - mean) ** 2 @ (weights * sizes) * design_effect) / weights.sum()
    return bool(mean > (-3 if brief.has_outliers else _CLEAR) * error)


def _form_note(
    brief: Brief,
    structure: Structure,
    validation: Validation,
    before: list[Tally],
    after: list[Tally],
) -> Note:
    straight, bent = (validation.metrics(tallies).log_loss for tallies in (before, after))
    what = "Curves and pairs of inputs" if structure.form == "pairs" else "Curves"
    message = f"{what} were used{', so that the outliers do no harm' * brief.has_outliers}."
    if straight and bent is not None and bent < straight:
        message += (
            f" On held-out rows they have {1 - bent / straight:.1%} less log-loss than lines."
        )
    message += " Set form=linear for one coefficient to each number."
    return Note(code="form_chosen", message=message)
