"""Curves and pairs with their folds, and whether they beat straight lines.

Each fold learns its own pairs and penalties, so its metrics pay for those choices.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.gam.blocks import Response, pointwise, row_weights
from logitd.gam.covariance import mean_error
from logitd.gam.linear import Fold
from logitd.gam.matrix import SINGLE_ROUNDING
from logitd.gam.smoothing import refit
from logitd.model.version import Note
from logitd.training.dependence import Dependence
from logitd.training.design import Estimate, directions
from logitd.training.encoding import make_encoder
from logitd.training.linear import Specification
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample, TrainingRows
from logitd.training.smooths import Learned, SearchSpace, learn
from logitd.training.validation import Fitted, FoldFit, Validation, linear_rule

_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER = 12_000, 1_000
"""Held-out rows that give an AUC to about 0.01."""
_MOST_TERMS = 1000  # before its curves, whose every step factors the Hessian twice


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
    folds = validation.split.enough(_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER)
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
        self._refitted: Fitted | None = None
        """Where one fold's terms are the model's too: its fit, from which the last one starts."""
        self.log_odds: list[Floats] = []
        """Of the sample's rows, without each fold."""
        self.fits = list(map(self._hold_out, learned if is_shared else learned[1:], folds))

    def finish(self) -> Fitted:
        """The fit on all the rows."""
        if fitted := self._refitted:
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
            held_out = sample.reweighted(fold.held_out(sample.response)).weights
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

    def _hold_out(self, learned: Learned, fold: Fold) -> FoldFit:
        sample, validation, model = self._rows.sample, self._validation, learned.model
        if sample.is_whole:
            log_odds = model.log_odds(model.beta)
            tally = validation.tally(log_odds, sample.response, fold.held_out(sample.response))
        else:
            fitted = self._refit(learned, fold)
            X, beta = fitted.fit.objective.X, fitted.fit.beta
            log_odds = model.log_odds(beta) - sample.offset
            tally = validation.score(X, fold, linear_rule(X, beta))
            self._refitted = fitted if learned is self._learned else None
        self.log_odds.append(log_odds)
        return FoldFit(fold, float(np.average(log_odds, weights=sample.weights)), tally)

    def _refit(self, learned: Learned, without: Fold | None) -> Fitted:
        """On all the table's rows, but for a fold."""
        fitted = learned.fitted(self._rows.sample)
        design, count = fitted.design, sum(self._rows.totals.rows)
        has_factors = any(e.factor(design.scope) and e.shape(design.scope) for e in design.effects)
        encoder = make_encoder(design, count, np.float64 if has_factors else np.float32)
        weigh = without.kept if without else row_weights
        X = replace(encoder.of_table(self._rows, design), rounding=SINGLE_ROUNDING, weigh=weigh)
        return replace(fitted, fit=refit(fitted.fit, X))


def _form_note(space: SearchSpace, fitted: Fitted, linear: Fitted) -> Note:
    both = linear.fold_fits[: len(fitted.fold_fits)], fitted.fold_fits
    straight, bent = (sum(fit.tally.totals[0] for fit in fits) for fits in both)
    what = "Curves and pairs of inputs" if fitted.form == "pairs" else "Curves"
    message = f"{what} were used{', so that the outliers do no harm' * space.has_outliers}."
    if bent < straight:
        message += (
            f" On held-out rows they have {1 - bent / straight:.1%} less log-loss than lines."
        )
    message += " Set form=linear for one coefficient to each number."
    return Note(code="form_chosen", message=message)
