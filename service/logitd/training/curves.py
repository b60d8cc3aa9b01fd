"""Curves and pairs with their folds, and whether they beat straight lines.

A pilot fit says whether to try them, and held-out rows whether to keep them. Each fold learns its
own pairs and penalties, so its metrics pay for those choices.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.gam.blocks import Response, pointwise, row_weights
from logitd.gam.covariance import mean_error
from logitd.gam.linear import Fold
from logitd.gam.matrix import SINGLE_ROUNDING
from logitd.gam.screening import ScoreTest, least_p_value
from logitd.gam.smoothing import refit
from logitd.gam.solvers import Penalty
from logitd.model.version import Note
from logitd.training.dependence import Dependence, find_dependence
from logitd.training.design import Design, Estimate, directions
from logitd.training.encoding import Encoder
from logitd.training.linear import fit_sample
from logitd.training.metrics import Tally
from logitd.training.prepare.preparation import Prepared
from logitd.training.prepare.sampling import TrainingRows
from logitd.training.rows import RowSample
from logitd.training.smooths import BinnedSample, Learned, SearchSpace, learn
from logitd.training.validation import Fitted, FoldFit, Validation, linear_rule

_PILOT_ROWS = 20_000  # a curve that so many rows do not show is too slight to matter
_CLEAR, _LIKELY, _POSSIBLE = 0.002, 0.01, 0.1
"""P-values of the score tests for curves and pairs."""
_MOST_TERMS = 1000  # before its curves, whose every step factors the Hessian twice


class Bending(NamedTuple):
    """What the residuals show of curves and pairs."""

    bar: float = math.inf
    """The standard errors by which those must lower the held-out loss, if they are to be used."""
    sign: ScoreTest | None = None
    """The strongest sign of one, if it is more than chance would usually give."""


class Pilot:
    """A quick linear fit on the sample. Its residuals show dependent rows, and curves."""

    def __init__(self, prepared: Prepared, design: Design) -> None:
        self._prepared, self._design = prepared, design
        sample = prepared.rows.sample
        self._sample = sample if prepared.group else sample.thinned(_PILOT_ROWS)

    def dependence(self) -> Dependence:
        return find_dependence(self._prepared, self._sample, lambda: self._log_odds)

    def bending(self, space: SearchSpace) -> Bending:
        """The clearer the residuals' evidence, the less the held-out rows need to add."""
        if space.has_outliers:  # a straight line makes the next 99999999 a certainty
            return Bending(bar=-3)
        binned = BinnedSample(space, self._sample)
        screen = binned.screen(self._sample.response, self._log_odds + self._sample.offset)
        mains = zip(self._design.effects, self._contributions, strict=True)
        strengths = {effect.inputs[0]: float(x @ x) for effect, x in mains if effect.is_main}
        curves, names = screen.curvature(), binned.pairable(strengths)
        pairs = screen.pairs(names).tests() if len(names) > 1 else []
        p_value, tests = min(((least_p_value(x), x) for x in (curves, pairs)), key=lambda x: x[0])
        bar = -1 if p_value < _CLEAR else 0.5 if p_value < _LIKELY else math.inf
        if p_value >= _LIKELY:
            p_value, tests = least_p_value(curves), curves
        strongest = min(tests, key=lambda test: least_p_value([test]), default=None)
        return Bending(bar, strongest if p_value < _POSSIBLE else None)

    @cached_property
    def _estimate(self) -> Estimate:
        """Under a ridge that grows with the terms for each row."""
        design, totals = self._design, self._prepared.rows.totals
        precision = 0.1 + min(10 * design.width / min(totals.observations), 10)
        strength = precision * totals.observation / sum(totals.weights) / max(self._sample.rates)
        return fit_sample(design, self._sample, totals, Penalty("l2", strength))

    @cached_property
    def _contributions(self) -> list[Floats]:
        return list(self._estimate.contributions(self._sample.columns))

    @cached_property
    def _log_odds(self) -> Floats:
        log_odds: Floats = np.sum(self._contributions, axis=0) + self._estimate.baseline
        return log_odds


def search_space(prepared: Prepared, design: Design, dependence: Dependence) -> SearchSpace | None:
    """What may be learned beyond the linear model. None if nothing may."""
    options, totals = prepared.options, prepared.rows.totals
    form = options.requested_form
    if form != "linear" and (prepared.scope.has_text or design.width > _MOST_TERMS):
        if form == "auto":
            return None
        detail = (
            f"form={form} takes no text, and at most {_MOST_TERMS:,} terms as a linear model. "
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
    folds = validation.split.enough()
    folds = folds[: len(linear.fold_fits)] if linear else folds
    curves = _Curves(space, rows, validation, folds)
    if linear:
        betas = linear.fit.fold_betas[: len(folds)]
        lines = [Estimate(linear.design, x).log_odds(rows.sample.columns) for x in betas]
        if curves.gain(lines) <= bar:
            return linear
    # Groups that only their traits show may well come again, and then closer curves would pay.
    if space.dependence.has_traits:
        closer = _Curves(replace(space, dependence=Dependence()), rows, validation, folds)
        curves = closer if closer.gain(curves.log_odds) > -1 else curves
    fitted = curves.finish()
    return replace(fitted, notes=[_form_note(space, fitted, linear)]) if linear else fitted


def held_out_log_odds(space: SearchSpace, sample: RowSample, folds: Sequence[Fold]) -> list[Floats]:
    """Of the sample's rows, by curves that were learned without each fold."""
    models = (learned.model for learned in learn(space, sample, folds))
    return [model.log_odds(model.beta) - sample.offset for model in models]


class _Curves:
    """Curves and pairs that were learned on the sample, and again without each fold.

    Of a table that is larger than its sample, their values are then fitted on all the rows.
    """

    def __init__(
        self, space: SearchSpace, rows: TrainingRows, validation: Validation, folds: list[Fold]
    ) -> None:
        self._rows, self._validation, self._folds = rows, validation, folds
        # Of a very large table, the one fold's sample is about as good as the whole sample.
        is_shared = len(folds) == 1 and sum(rows.totals.rows) > 4 * len(rows.sample)
        learned = learn(space, rows.sample, folds if is_shared else [None, *folds])
        self._learned = learned[0]
        self.fits, self.log_odds, self._shared = list[FoldFit](), list[Floats](), None
        for one, fold in zip(learned if is_shared else learned[1:], folds, strict=True):
            refitted = None if rows.sample.is_whole else self._refit(one, fold)
            log_odds, tally = self._hold_out(one, refitted, fold)
            self.log_odds.append(log_odds)
            baseline = float(np.average(log_odds, weights=rows.sample.weights))
            self.fits.append(FoldFit(fold, baseline, tally))
            self._shared = refitted if is_shared else None

    def finish(self) -> Fitted:
        """The fit on all the rows. One that shares a fold's terms starts from that fold's fit."""
        if fitted := self._shared:
            X = replace(fitted.fit.objective.X, weigh=row_weights)
            fitted = replace(fitted, fit=refit(fitted.fit, X))
        elif self._rows.sample.is_whole:
            fitted = self._learned.fitted(self._rows.sample)
        else:
            fitted = self._refit(self._learned, None)
        return replace(fitted, fold_fits=self.fits)

    def gain(self, rivals: Sequence[Floats]) -> float:
        """By how many standard errors these have less held-out loss than other folds' log-odds."""
        if not rivals:
            return 0
        sample, gains, responses = self._rows.sample, [], []
        for fold, *both in zip(self._folds, rivals, self.log_odds, strict=True):
            held_out = sample.with_response(weights=fold.held_out(sample.response)).weights
            response = replace(sample.response, weights=held_out)[held := held_out > 0]
            theirs, ours = (pointwise(x[held] * response.signs).loss for x in both)
            gains.append(theirs - ours)
            responses.append(response)
        each, response = np.concatenate(gains), Response.join(responses)
        weights = np.asarray(response.weights)
        mean = float(np.average(each, weights=weights))
        observations = weights / self._rows.totals.observation_weights(weights)
        clusters = self._validation.clusters(response).usable()
        error = mean_error((each - mean) * weights / weights.sum(), observations, clusters)
        return mean / error.size if error and error.size else 0

    def _hold_out(
        self, learned: Learned, refitted: Fitted | None, fold: Fold
    ) -> tuple[Floats, Tally]:
        """The log-odds of the sample's rows without a fold, and how the fit did on that fold."""
        sample, validation, model = self._rows.sample, self._validation, learned.model
        if refitted is None:
            log_odds, held_out = model.log_odds(model.beta), fold.held_out(sample.response)
            return log_odds, validation.tally(log_odds, sample.response, held_out)
        X, beta = refitted.fit.objective.X, refitted.fit.beta
        return model.log_odds(beta) - sample.offset, validation.score(X, fold, linear_rule(X, beta))

    def _refit(self, learned: Learned, without: Fold | None) -> Fitted:
        """On all the table's rows, but for a fold."""
        fitted = learned.fitted(self._rows.sample)
        design = fitted.design
        has_factors = any(e.factor(design.scope) and e.shape(design.scope) for e in design.effects)
        encoder = Encoder(design, self._rows.totals, np.float64 if has_factors else np.float32)
        weigh = without.kept if without else row_weights
        X = replace(encoder.of_table(self._rows), rounding=SINGLE_ROUNDING, weigh=weigh)
        return replace(fitted, fit=refit(fitted.fit, X))


def _form_note(space: SearchSpace, fitted: Fitted, linear: Fitted) -> Note:
    both = linear.fold_fits[: len(fitted.fold_fits)], fitted.fold_fits
    straight, bent = (sum(fit.tally.loss for fit in fits) for fits in both)
    what = "Curves and pairs of inputs" if fitted.form == "pairs" else "Curves"
    message = f"{what} were used{', so that the outliers do no harm' * space.has_outliers}."
    if bent < straight:
        message += (
            f" On held-out rows they have {1 - bent / straight:.1%} less log-loss than lines."
        )
    message += " Set form=linear for one coefficient to each number."
    return Note(code="form_chosen", message=message)
