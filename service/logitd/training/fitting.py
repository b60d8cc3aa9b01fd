"""One fit from start to end: repeats dropped, the penalty settled, separation caught."""

from dataclasses import dataclass, replace

from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.options import TrainOptions
from logitd.training.design import Design
from logitd.training.likelihood import Likelihood
from logitd.training.narrowing import in_row_space, is_wide, minimise
from logitd.training.objective import Objective, Penalty
from logitd.training.repeats import drop_repeats, is_clearly_independent
from logitd.training.separation import find_separation, separation_error, separation_reason
from logitd.training.solvers import TOLERANCE, Solution, gradient_descent, newton, polish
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
    narrowed: "Fitted | None" = None
    """The same fit over fewer terms, which is quicker to repeat in each fold."""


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
    solution, reasons = None, []
    if options.penalty == "auto" and min(data.outcomes) < _ROWS_PER_TERM * len(design.terms):
        rarer = f"{min(data.outcomes):,.0f} rows"
        reasons.append(f"the rarer outcome has {rarer}, under {_ROWS_PER_TERM} for each term")
    elif kind == "none" and not separating:
        solution = newton(Objective(data), *_start(data, sample, design, penalty))
        solution, separating = find_separation(Objective(data), solution, design)
    if kind == "none" and separating:
        if options.penalty == "none":
            raise separation_error(separating)
        reasons.append(separation_reason(separating))
    if reasons:
        penalty, solution = Penalty("l2"), None
        message = (
            f"A ridge penalty was used, as {', and '.join(reasons)}. Its strength was chosen out "
            "of sample. Set penalty=none for the plain fit, or penalty=firth for Firth's."
        )
        notes.append(Note(code="ridge_used", message=message))

    if penalty.kind in ("none", "firth"):
        fitted = _unpenalised(data, sample, design, penalty, solution)
    elif is_wide(data) and not penalty.l1_ratio:
        narrow_data, narrow_design, lift = in_row_space(data, design)
        narrowed = _penalised(narrow_data, None, narrow_design, penalty)
        objective = Objective.of(data, design, narrowed.penalty)
        solution = newton(objective, lift @ narrowed.solution.theta)
        solution = solution._replace(trace=narrowed.solution.trace + solution.trace[1:])
        fitted = replace(
            narrowed, design=design, objective=objective, solution=solution, narrowed=narrowed
        )
    else:
        fitted = _penalised(data, sample, design, penalty)
    if options.solver == "gradient_descent":
        fitted = replace(fitted, solution=gradient_descent(fitted.objective))
    return replace(fitted, notes=notes)


def _unpenalised(
    data: Likelihood,
    sample: Likelihood | None,
    design: Design,
    penalty: Penalty,
    solution: Solution | None,
) -> Fitted:
    """The plain fit's `solution` is known already, from the search for separation."""
    objective = Objective.of(data, design, penalty)
    solution = solution or newton(objective, *_start(data, sample, design, penalty))
    if objective.firth:  # an outlier can give it a second, poorer minimum near zero
        plain = Objective.of(data, design, Penalty("none"), anchor=1e-4)
        rival = newton(plain, solution.theta, tolerance=1e-8).theta
        if objective.at(rival, with_hessian=False).value < solution.point.value:
            solution = newton(objective, rival)
    solution = solution if sample else polish(objective, solution)
    return Fitted(design, penalty, False, objective, solution, [])


def _penalised(
    data: Likelihood, sample: Likelihood | None, design: Design, penalty: Penalty
) -> Fitted:
    if choosing := not penalty.strength:
        penalty, _ = choose_strength(data, design, penalty, data.base_rate_theta())
    objective = Objective.of(data, design, penalty)
    if penalty.l1_ratio and is_wide(data):
        near = minimise(data, design, penalty, data.base_rate_theta(), TOLERANCE).theta
        solution = newton(objective, near)
    else:
        solution = newton(objective, *_start(data, sample, design, penalty))
        solution = solution if sample else polish(objective, solution)
    return Fitted(design, penalty, choosing, objective, solution, [])


def _start(
    data: Likelihood, sample: Likelihood | None, design: Design, penalty: Penalty
) -> tuple[Floats, Floats | None]:
    """A theta and a curvature from the sample, which is anchored because it may lack a level."""
    if sample is None:
        return data.base_rate_theta(), None
    plain = Penalty("none") if penalty.kind == "firth" else penalty
    objective = Objective.of(sample, design, plain, anchor=sample.weight / sum(sample.rows) / 4)
    solution = newton(objective, sample.base_rate_theta(), tolerance=1e-4)
    return solution.theta, solution.point.hessian
