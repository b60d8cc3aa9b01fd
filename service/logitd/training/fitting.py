"""One fit from start to end: repeats dropped, the penalty settled, separation caught."""

from dataclasses import dataclass, replace

from logitd.options import TrainOptions
from logitd.scoring.batch import Floats
from logitd.scoring.version import Note
from logitd.training.design import Design
from logitd.training.likelihood import Likelihood
from logitd.training.objective import Objective, Penalty
from logitd.training.repeats import drop_repeats, is_clearly_independent
from logitd.training.separation import find_separation, separation_error, separation_reason
from logitd.training.solvers import Solution, gradient_descent, newton, polish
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

    if choosing := penalty.kind not in ("none", "firth") and not penalty.strength:
        penalty, _ = choose_strength(data, design, penalty, data.base_rate_theta())
    objective = Objective.of(data, design, penalty)
    if options.solver == "gradient_descent":
        solution = gradient_descent(objective)
    else:
        solution = solution or newton(objective, *_start(data, sample, design, penalty))
        solution = solution if sample else polish(objective, solution)
    return Fitted(design, penalty, choosing, objective, solution, notes)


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
