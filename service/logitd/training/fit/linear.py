"""The linear fit from start to end: separation caught, a penalty settled, the minimum found."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from logitd.model.expression import Floats
from logitd.model.version import Form, Note
from logitd.options import TrainOptions
from logitd.phrases import counted
from logitd.training.fit import strength
from logitd.training.fit.design import Design
from logitd.training.fit.estimate import Estimate
from logitd.training.fit.objective import Objective, Penalty
from logitd.training.fit.problem import LinearProblem
from logitd.training.fit.separation import find_separation, separation_error, separation_reason
from logitd.training.fit.solvers import Solution, gradient_descent, newton, polish
from logitd.training.folds import Fold

_ROWS_PER_TERM = 20
_FEW_TERMS = 200


@dataclass(frozen=True)
class Fitted:
    design: Design
    objective: Objective
    solution: Solution
    penalty: Penalty
    form: Form = "linear"
    dispersions: Floats | None = None
    """With curves: each term's ridge is this over the variance of its prior."""
    notes: list[Note] = field(default_factory=list)
    chosen: strength.Chosen | None = None
    """How the strength was chosen, if it was."""

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate(self.design, self.solution.theta)


def l1_ratio_of(options: TrainOptions) -> float:
    mixed = 0.5 if options.l1_ratio is None else options.l1_ratio
    return {"l1": 1.0, "elasticnet": mixed}.get(options.penalty, 0.0)


def fit_linear(
    problem: LinearProblem,
    options: TrainOptions,
    separating: list[str],
    folds: Sequence[Fold],
    design_effect: float = 1,
) -> Fitted:
    """`separating` names the columns that are already known to separate the outcomes.

    A strength is chosen on the `folds`, or if there are none by leaving one out. In judging
    whether the rows are enough for the plain fit, `design_effect` of them count as one.
    """
    fitted, notes = None, []
    if options.penalty == "firth":
        fitted = _firth(problem)
    elif options.penalty in ("auto", "none"):
        shortage = _shortage(problem, design_effect) if options.penalty == "auto" else None
        is_checked = bool(separating) or not shortage or problem.design.width <= _FEW_TERMS
        if is_checked and not separating:
            fitted, separating = _plain(problem)
        if separating and options.penalty == "none":
            raise separation_error(separating)
        if separating or shortage:
            fitted, notes = None, [_ridge_note(problem, shortage, separating, is_checked)]
    descends = options.solver == "gradient_descent" and not problem.is_sparse
    if fitted is None:
        fitted = _penalised(problem, options, folds, descends)
    elif descends:
        fitted = replace(fitted, solution=gradient_descent(fitted.objective))
    if problem.is_sparse:
        message = "A fit of words or of very many terms has no standard errors, and no intervals."
        notes.append(Note(code="no_standard_errors", message=message))
    return replace(fitted, notes=notes)


def _shortage(problem: LinearProblem, design_effect: float) -> str | None:
    """Why the rows are too few for the plain fit, if they are."""
    design, census = problem.design, problem.data.census
    if design.scope.has_text:
        return "the model has a term for each word of a text"
    if problem.is_sparse:
        return f"the model has {design.width - 1:,} terms, too many for the plain fit"
    needed = _ROWS_PER_TERM * (np.count_nonzero(design.prior == 0) - 1)
    if min(census.observations) / design_effect >= needed:
        return None
    count, noun = (
        (min(census.weights), "observation") if census.has_counts else (min(census.rows), "row")
    )
    worth = "," if count < needed else " that are much alike, and so worth"
    return (
        f"the rarer outcome has {counted(count, noun)}{worth} under {_ROWS_PER_TERM} for each term"
    )


def _ridge_note(
    problem: LinearProblem, shortage: str | None, separating: list[str], is_checked: bool
) -> Note:
    reasons = [shortage, separating and not problem.is_sparse and separation_reason(separating)]
    message = (
        f"A ridge penalty was used, as {', and '.join(map(str, filter(None, reasons)))}. Its "
        "strength was chosen out of sample."
    )
    allows_firth = problem.design.width <= _FEW_TERMS and problem.rising is None
    if is_checked and not separating and not problem.is_sparse:
        message += " Set penalty=none for the plain fit."
    elif allows_firth and not problem.is_sparse:
        message += " Set penalty=firth for Firth's fit, which has p-values."
    return Note(code="ridge_used", message=message)


def _plain(problem: LinearProblem) -> tuple[Fitted, list[str]]:
    """The fit, and the columns that separate the outcomes, if any do."""
    objective = problem.objective(Penalty("none"))
    solution, separating = problem.minimise(objective), list[str]()
    if not problem.is_sparse:
        solution, separating = find_separation(objective, solution, problem.design)
    if not separating:
        solution = _polished(problem, objective, solution)
    return Fitted(problem.design, objective, solution, Penalty("none")), separating


def _firth(problem: LinearProblem) -> Fitted:
    objective = problem.objective(Penalty("firth"))
    solution = problem.minimise(objective)
    # An outlier can give the objective a second, poorer minimum near zero.
    plain = Objective(problem.data, 1e-4 * np.eye(problem.design.width))
    rival = newton(plain, solution.theta, tolerance=1e-8).theta
    if objective.at(rival, with_hessian=False).value < solution.point.value:
        solution = newton(objective, rival)
    return Fitted(
        problem.design, objective, _polished(problem, objective, solution), Penalty("firth")
    )


def _penalised(
    problem: LinearProblem, options: TrainOptions, folds: Sequence[Fold], descends: bool
) -> Fitted:
    kind = "l2" if options.penalty == "auto" else options.penalty
    penalty, chosen, start = Penalty(kind, options.strength or 0, l1_ratio_of(options)), None, None
    if not penalty.strength:
        chosen = strength.choose(problem, penalty, folds)
        penalty, start = chosen.penalty, chosen.theta
    objective = problem.objective(penalty)
    if descends:
        solution = gradient_descent(objective)
    else:
        solution = _polished(problem, objective, problem.minimise(objective, start))
    return Fitted(problem.design, objective, solution, penalty, chosen=chosen)


def _polished(problem: LinearProblem, objective: Objective, solution: Solution) -> Solution:
    """A large table's solution is close enough already, and a further sweep is dear."""
    return solution if problem.sample or problem.is_sparse else polish(objective, solution)
