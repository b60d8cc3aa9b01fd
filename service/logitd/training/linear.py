"""The linear model: its terms, dense or sparse by their number, its penalty, and its fit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from scipy import sparse

from logitd.errors import Fault, Invalid
from logitd.gam.algebra import is_clearly_independent
from logitd.gam.linear import Fold, LinearProblem, fit_firth, fit_penalised, fit_plain, refit_folds
from logitd.gam.matrix import Totals
from logitd.gam.solvers import Penalty, gradient_descent
from logitd.model.effects import Effect, Scope
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.phrases import counted, listing, quote
from logitd.training.design import (
    Design,
    Estimate,
    directions,
    drop_collinear,
    make_design,
    plan_terms,
    rising_combinations,
    used_effects,
)
from logitd.training.encoding import Encoder
from logitd.training.prepare.sampling import TrainingRows
from logitd.training.rows import RowSample, TableTotals
from logitd.training.validation import Fitted, FoldFit, Validation, linear_rule

MOST_DENSE_TERMS = 1500  # past which Newton's cubic steps give way to L-BFGS
_MOST_PLAIN_TERMS = 5000  # where the plain fit, or Firth's, is asked for
_FEWEST_SPARSE_TERMS = 150  # so few are cheap for Newton, even if they outnumber the rows
_ROWS_PER_TERM = 20  # of the rarer outcome: twice the usual rule of ten events for each variable
_FEW_TERMS = 200  # up to which a plain fit is tried only to learn whether it is separated
_FAR = 5  # in log-odds, between a fold's coefficient and that of the full fit


def specify(
    scope: Scope, effects: list[Effect], rows: TrainingRows, options: TrainOptions
) -> Design:
    """The linear model as it is planned, before any collinear term is dropped."""
    totals = rows.totals if options.penalty == "auto" else _without_priors(rows.totals, options)
    planned = [plan_terms(effect, scope, rows.sample, totals) for effect in effects]
    terms = sum(len(one.names) - (one.reference is not None) for _, one in planned)
    most = min(MOST_DENSE_TERMS, max(sum(rows.totals.rows), _FEWEST_SPARSE_TERMS))
    needs_hessian = options.penalty == "firth" or bool(directions(options))
    if options.penalty == "none" or needs_hessian or options.solver == "gradient_descent":
        most = _MOST_PLAIN_TERMS
    is_sparse = terms > most or scope.has_text
    if is_sparse and needs_hessian:
        raise Invalid(
            "invalid_option",
            f"penalty=firth, increasing and decreasing take no text, and at most {most:,} terms. "
            f"This model has {terms:,}. Leave the option out, or exclude columns.",
        )
    every_level = is_sparse and options.penalty != "none" and not l1_ratio_of(options)
    return make_design(scope, planned, every_level, dense_ridge=not is_sparse)


def _without_priors(totals: TableTotals, options: TrainOptions) -> TableTotals:
    """A penalty that was asked for is the only one, unless a term for blanks would be infinite."""
    plenty = np.full(2, np.inf)
    missing = {
        name: blanks if options.penalty == "none" and not blanks.all() else plenty
        for name, blanks in totals.missing.items()
    }
    return replace(totals, missing=missing)


@dataclass(frozen=True)
class LinearModel:
    """The linear model with all its rows encoded, and without the terms that are collinear."""

    design: Design
    by_name: Design
    """Without the terms that would go in any order of the columns."""
    problem: LinearProblem
    options: TrainOptions

    @staticmethod
    def of(
        design: Design, rows: TrainingRows, options: TrainOptions, release: bool
    ) -> "LinearModel":
        """After `release`, the rows cannot be read again."""
        encoder, count = Encoder(design, rows.totals), sum(rows.totals.rows)
        X, by_name, sample = encoder.of_table(rows, release), design, None
        if not sparse.issparse(design.ridge_shape):
            enough = max(8000, 40 * design.width, count // 32)
            if count >= 3 * min(enough, len(rows.sample)):
                sample = encoder.of_sample(rows.sample.thinned(enough))
            if not (sample and is_clearly_independent(sample.gram())):
                wide = design.width > count and not options.is_as_in_r
                design, by_name = drop_collinear(design, X.gram(), wide, l1_ratio_of(options) > 0)
                X = replace(X, basis=encoder.basis(design))
                sample = sample and replace(sample, basis=X.basis)
        rising = rising_combinations(design, directions(options))
        problem = LinearProblem(X, design.ridge_shape, design.prior, sample, rising)
        return LinearModel(design, by_name, problem, options)

    def validated(
        self, validation: Validation, separating: list[str], on_fitted: Callable[[], None]
    ) -> Fitted:
        """The fit with its folds. A large table needs only some, and fewer if each is a search."""
        problem, split, dependence = self.problem, validation.split, validation.dependence
        folds = split.enough(20_000 if problem.is_sparse else 100_000, 2_000)
        needs_folds = problem.is_sparse or not split.is_stratified
        # A group that was named asks for the plain fit's clustered tests. Traits ask for nothing.
        sizes = [dependence.design_effect(effect.inputs) for effect in self.design.effects]
        design_effect = float(np.mean(sizes)) if dependence.has_traits else 1
        fitted = self.fit(separating, folds if needs_folds else [], design_effect)
        on_fitted()
        fits, betas = [], []
        for fold, beta in zip(folds, refit_folds(problem, fitted.fit, folds), strict=True):
            # Without the held-out rows the outcomes may be separated, so `auto` takes a ridge.
            is_far = np.abs(beta - fitted.fit.beta).max() > _FAR
            if is_far and self.options.penalty == "auto" and not fitted.fit.penalty.strength:
                beta = replace(self, problem=problem.weighted_by(fold.kept)).fit().fit.beta
            tally = validation.score(problem.X, fold, linear_rule(problem.X, beta))
            fits.append(FoldFit(fold, Estimate(self.design, beta).baseline, tally))
            betas.append(beta)
        return replace(fitted, fit=replace(fitted.fit, fold_betas=betas), fold_fits=fits)

    def fit(
        self, separating: Sequence[str] = (), folds: Sequence[Fold] = (), design_effect: float = 1
    ) -> Fitted:
        """`separating` names the columns that are already known to separate the outcomes.

        A strength is chosen on the `folds`, or if there are none by leaving one out. In judging
        whether the rows are enough for the plain fit, `design_effect` of them count as one.
        """
        problem, options, fit, notes = self.problem, self.options, None, []
        if options.penalty == "firth":
            fit = fit_firth(problem)
        elif options.penalty in ("auto", "none"):
            shortage = self._shortage(design_effect) if options.penalty == "auto" else None
            is_checked = bool(separating) or not shortage or self.design.width <= _FEW_TERMS
            if is_checked and not separating:
                fit, terms = fit_plain(problem)
                effects = (self.design.effects[at] for at in self.design.owners[terms])
                separating = list(dict.fromkeys(name for e in effects for name in e.inputs))
            if separating and options.penalty == "none":
                raise _separation_error(separating)
            if separating or shortage:
                fit, notes = None, [self._ridge_note(shortage, separating, is_checked)]
        by_descent = options.solver == "gradient_descent" and not problem.is_sparse
        if fit is None:
            kind = "l2" if options.penalty == "auto" else options.penalty
            penalty = Penalty(kind, options.strength or 0, l1_ratio_of(options))
            fit = fit_penalised(problem, penalty, folds, by_descent)
        elif by_descent:
            fit = replace(fit, solution=gradient_descent(fit.objective))
        if problem.is_sparse:
            message = (
                "A fit of words or of very many terms has no standard errors, and no intervals."
            )
            notes.append(Note(code="no_standard_errors", message=message))
        return Fitted(self.design, fit, notes=notes)

    def _shortage(self, design_effect: float) -> str | None:
        """Why the rows are too few for the plain fit, if they are."""
        design, totals = self.design, self.problem.X.totals
        if design.scope.has_text:
            return "the model has a term for each word of a text"
        if self.problem.is_sparse:
            return f"the model has {design.width - 1:,} terms, too many for the plain fit"
        needed = _ROWS_PER_TERM * (np.count_nonzero(design.prior == 0) - 1)
        if min(totals.observations) / design_effect >= needed:
            return None
        count = min(totals.weights if totals.has_counts else totals.rows)
        rarer = counted(count, "observation" if totals.has_counts else "row")
        worth = "," if count < needed else " that are much alike, and so worth"
        return f"the rarer outcome has {rarer}{worth} under {_ROWS_PER_TERM} for each term"

    def _ridge_note(
        self, shortage: str | None, separating: Sequence[str], is_checked: bool
    ) -> Note:
        is_dense, reasons = not self.problem.is_sparse, [shortage] if shortage else []
        if separating and is_dense:
            reasons.append(_separation_reason(separating))
        message = (
            f"A ridge penalty was used, as {', and '.join(reasons)}. Its strength was chosen out "
            "of sample."
        )
        if is_dense and is_checked and not separating:
            message += " Set penalty=none for the plain fit."
        elif is_dense and self.design.width <= _FEW_TERMS and self.problem.rising is None:
            message += " Set penalty=firth for Firth's fit, which has p-values."
        return Note(code="ridge_used", message=message)


def fit_sample(design: Design, sample: RowSample, totals: Totals, penalty: Penalty) -> Estimate:
    """A rough linear fit on some rows."""
    X = Encoder(design, totals).of_sample(sample)
    problem = LinearProblem(X, design.ridge_shape, design.prior)
    return Estimate(design, problem.minimise(problem.objective(penalty), tolerance=1e-5).beta)


def collinear_notes(planned: Design, kept: Design, is_linear: bool) -> Iterator[Note]:
    """Where curves were fitted, the ridge shares an effect out, so only whole effects are gone."""
    if planned.width == kept.width:
        return
    remaining = set(zip(kept.owners.tolist(), kept.names, strict=True))
    used = used_effects(kept)
    dropped = {
        name: planned.effects[owner].inputs[0]
        for owner, name in zip(planned.owners.tolist(), planned.names, strict=True)
        if (owner, name) not in remaining and (is_linear or not used[owner])
    }
    if dropped:
        inputs = {name for effect in compress(kept.effects, used) for name in effect.inputs}
        columns = list(dict.fromkeys(dropped.values()))
        message = (
            f"Dropped, as other terms add up to them or no row has them: {listing(dropped, 100)}."
        )
        if gone := [name for name in columns if name not in inputs]:
            message += (
                f" So {listing(gone, 100)} {'is no input' if len(gone) == 1 else 'are no inputs'}."
            )
        yield Note.about(columns, "repeated_terms", message)


def l1_ratio_of(options: TrainOptions) -> float:
    mixed = 0.5 if options.l1_ratio is None else options.l1_ratio
    return {"l1": 1.0, "elasticnet": mixed}.get(options.penalty, 0.0)


def _separation_reason(columns: Sequence[str]) -> str:
    return f"the outcomes are separated, wholly or in part, by {listing(columns, 40)}"


def _separation_error(columns: Sequence[str]) -> Invalid:
    faults: list[Fault] = [
        {"column": name, "message": f"{quote(name)} takes part in the separation."}
        for name in columns[:100]
    ]
    detail = (
        f"There is no finite plain fit: {_separation_reason(columns)}. Use penalty=firth or "
        "penalty=l2, or exclude a column that gives the target away."
    )
    return Invalid("separation", detail, faults)
