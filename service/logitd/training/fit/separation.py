"""Separation: some columns split the outcomes, so the likelihood has no finite maximum.

If a Newton step moves no row's log-odds by as much as 1, the residuals after that step are
positive weights under which the signed rows sum to zero, and no separated table has such weights.
On a separated table the steps never shrink so far, and they point along the columns that separate
it. Probabilities near 0 or 1 play no part in this.
"""

import numpy as np

from logitd.errors import Fault, Invalid
from logitd.model.expression import Floats
from logitd.phrases import listing, quote
from logitd.training.fit.algebra import Factored
from logitd.training.fit.design import Design
from logitd.training.fit.objective import Objective
from logitd.training.fit.solvers import TOLERANCE, Solution, polish


def find_separation(
    objective: Objective, solution: Solution, design: Design
) -> tuple[Solution, list[str]]:
    """The solution, perhaps taken further, and the columns that separate the outcomes, if any."""
    if _runaway(objective, solution) is None:
        return solution, []
    # It may only be slow in a flat direction. Any further than this, and rounding hides the steps.
    solution = polish(objective, solution, TOLERANCE / 30)
    if (direction := _runaway(objective, solution)) is None:
        return solution, []
    moving = np.abs(direction[1:]) > 1e-3 * np.abs(direction[1:]).max()
    columns = (name for at in design.owners[1:][moving] for name in design.effects[at].inputs)
    return solution, list(dict.fromkeys(columns))


def _runaway(objective: Objective, solution: Solution) -> Floats | None:
    """The direction in which the fit has not settled."""
    hessian = solution.point.hessian
    assert hessian is not None
    factored = Factored(hessian)
    # Two columns with outliers in the same rows leave such a pivot too, through rounding alone.
    rounding = 0 if objective.data.census.outliers else 1e-13 * hessian.diagonal()
    if (flat := factored.pivots < rounding + 1e-100).any():
        return factored.solve(flat.astype(np.float64))  # a long step took it past all curvature
    settled = (
        np.abs(solution.step).max() < 1e-4 or objective.data.largest_change(solution.step) < 0.5
    )
    return None if settled else solution.step


def separation_reason(columns: list[str]) -> str:
    return f"the outcomes are separated, wholly or in part, by {listing(columns, 40)}"


def separation_error(columns: list[str]) -> Invalid:
    faults: list[Fault] = [
        {"column": name, "message": f"{quote(name)} takes part in the separation."}
        for name in columns[:100]
    ]
    detail = (
        f"There is no finite plain fit: {separation_reason(columns)}. Use penalty=firth or "
        "penalty=l2, or exclude a column that gives the target away."
    )
    return Invalid("separation", detail, faults)
