"""One fit from start to end: repeats dropped, the penalty settled, separation caught."""

from dataclasses import dataclass, replace

import numpy as np

from logitd.errors import Fault, Invalid, listing, quote
from logitd.options import TrainOptions
from logitd.scoring.batch import Floats
from logitd.scoring.version import Note
from logitd.training.design import Design
from logitd.training.likelihood import Likelihood
from logitd.training.objective import Objective, Penalty
from logitd.training.repeats import drop_repeats, is_clearly_independent
from logitd.training.solvers import TOLERANCE, Solution, gradient_descent, newton
from logitd.training.strength import choose_strength

_ROWS_PER_TERM = 20


@dataclass(frozen=True)
class Fitted:
    design: Design
    penalty: Penalty
    strength_was_chosen: bool
    objective: Objective
    solution: Solution
    notes: list[Note]


class Separated(Exception):
    """Some columns split the outcomes, so the likelihood has no finite maximum."""

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns
        self.reason = f"the outcomes are separated, wholly or in part, by {listing(columns, 40)}"


def sample_of(data: Likelihood) -> Likelihood | None:
    """Enough rows for a first estimate of the fit and its curvature."""
    return data.sample(min(max(8000, 40 * data.width, sum(data.rows) // 32), 60_000))


def fit(
    data: Likelihood,
    sample: Likelihood | None,
    design: Design,
    options: TrainOptions,
    separating: list[str],
) -> Fitted:
    """`separating` names the columns that are already known to separate the outcomes."""
    l1_ratio = 0.5 if options.l1_ratio is None else options.l1_ratio
    l1_ratio = {"l1": 1.0, "elasticnet": l1_ratio}.get(options.penalty, 0.0)
    if not (sample and is_clearly_independent(sample.gram())):
        wide = data.width > sum(data.rows) and options.penalty not in ("none", "firth")
        design = drop_repeats(design, data.gram(), wide, lasso=l1_ratio > 0)
        data = replace(data, basis=design.basis)
        sample = sample and replace(sample, basis=design.basis)

    kind = "none" if options.penalty == "auto" else options.penalty
    penalty, notes = Penalty(kind, options.strength or 0, l1_ratio), []
    rarer, terms = min(data.outcomes), len(design.terms)
    solution, reason = None, None
    if options.penalty == "auto" and rarer < _ROWS_PER_TERM * terms:
        reason = f"the rarer outcome has {rarer:,.0f} rows, under {_ROWS_PER_TERM} per term"
        reason += f", and {Separated(separating).reason}" if separating else ""
    elif kind == "none":
        try:
            solution = _maximum_likelihood(data, sample, design, separating)
        except Separated as separated:
            if options.penalty == "none":
                raise _refusal(separated) from None
            reason = separated.reason
    if reason:
        penalty = Penalty("l2")
        message = (
            f"A ridge penalty was used, as {reason}. Its strength was chosen out of sample. "
            "Set penalty=none for the plain fit, or penalty=firth for a bias-reduced one."
        )
        notes.append(Note(code="ridge_used", message=message))

    choosing = penalty.kind not in ("none", "firth") and not penalty.strength
    start, curvature = data.base_rate_theta(), None
    if choosing:
        penalty, start = choose_strength(data, design, penalty, start)
    objective = Objective.of(data, design, penalty)
    if options.solver == "gradient_descent":
        solution = gradient_descent(objective)
    elif solution is None:
        if sample and not choosing:
            start, curvature = _first_estimate(sample, design, penalty)
        solution = newton(objective, start, curvature, _tolerance(sample))
    return Fitted(design, penalty, choosing, objective, solution, notes)


def _tolerance(sample: Likelihood | None) -> float:
    """On a small table one more step is free, and settles the standard errors' last digits."""
    return TOLERANCE if sample else TOLERANCE / 1e5


def _first_estimate(
    sample: Likelihood, design: Design, penalty: Penalty
) -> tuple[Floats, Floats | None]:
    """A start and a curvature from the sample, anchored because it may lack a rare level."""
    plain = Penalty("none") if penalty.kind == "firth" else penalty
    objective = Objective.of(sample, design, plain, anchor=sample.weight / sum(sample.rows) / 4)
    solution = newton(objective, sample.base_rate_theta(), tolerance=1e-4)
    return solution.theta, solution.point.hessian


def _maximum_likelihood(
    data: Likelihood, sample: Likelihood | None, design: Design, separating: list[str]
) -> Solution:
    """The plain fit, or `Separated`.

    If a Newton step moves no row's log-odds by 1, the residuals after that step are a positive
    combination of the rows that sums to zero, which no separated table has. On a separated table
    the steps never shrink so far, and point along the columns that separate it.
    """
    if separating:
        raise Separated(separating)
    objective = Objective(data)
    start, curvature = data.base_rate_theta(), None
    if sample:
        start, curvature = _first_estimate(sample, design, Penalty("none"))
    solution = newton(objective, start, curvature)
    if sample and np.abs(solution.step).max() < 1e-4:
        return solution
    closer = newton(objective, solution.point.theta, tolerance=_tolerance(None))
    if data.reach(closer.step) < 0.5:
        return closer._replace(trace=solution.trace + closer.trace[1:])
    moving = np.abs(closer.step[1:]) > 1e-3 * np.abs(closer.step[1:]).max()
    raise Separated(
        list(dict.fromkeys(t.input for t, m in zip(design.terms, moving, strict=True) if m))
    )


def _refusal(separated: Separated) -> Invalid:
    faults: list[Fault] = [
        {"column": name, "message": f"{quote(name)} takes part in the separation."}
        for name in separated.columns[:100]
    ]
    detail = (
        f"There is no finite plain fit: {separated.reason}. Use penalty=firth or penalty=l2, or "
        "exclude a column that gives the target away."
    )
    return Invalid("separation", detail, faults)
