"""The summary of a fit: its deviances, and its effective number of parameters."""

import math
from dataclasses import replace

import numpy as np

from logitd.model.version import Fit
from logitd.training.assess.inference import Inference
from logitd.training.dependence import Dependence
from logitd.training.fit.linear import Fitted
from logitd.training.fit.objective import Objective
from logitd.training.fit.solvers import newton
from logitd.training.prepare.preparation import Prepared


def summarise(
    inference: Inference, parameters: float, prepared: Prepared, dependence: Dependence
) -> Fit:
    """Deviances are R's: with `counts`, against a model that fits every row's share exactly."""
    fitted, (saturated, orderings) = inference.fitted, prepared.used.binomial.tolist()
    solution, penalty, weight = fitted.solution, fitted.penalty, fitted.objective.data.weight
    return Fit(
        form=fitted.form,
        requested_form=prepared.options.requested_form,
        solver="lbfgs" if solution.point.hessian is None else prepared.options.solver,
        penalty=penalty.kind,
        strength=penalty.strength or None,
        l1_ratio=penalty.l1_ratio if penalty.kind == "elasticnet" else None,
        ci_method=inference.method,
        group=next(iter(dependence.group), None),
        traits=list(dependence.group[1:]),
        time=dependence.time,
        design_effects=_design_effects(dependence),
        iterations=len(solution.trace) - 1,
        deviance=2 * (solution.point.loss + saturated),
        null_deviance=2 * (_null_loss(fitted) + saturated),
        aic=2 * (solution.point.loss - orderings + parameters),
        loss_trace=[value / weight for value in solution.trace],
    )


def _design_effects(dependence: Dependence) -> dict[str, float]:
    if not (groups := dependence.in_groups):
        return {}
    effects = {name: round(1 + (groups.size - 1) * x, 1) for name, x in groups.shared.items()}
    return {name: effect for name, effect in effects.items() if effect > 1.5}


def _null_loss(fitted: Fitted) -> float:
    data = fitted.objective.data
    if not fitted.design.fixed:
        return -sum(weight * math.log(weight / data.weight) for weight in data.census.weights)
    intercept = replace(data, basis=data.basis[:, [0]])
    start = intercept.base_rate_theta()
    curvature = np.array([[intercept.hessian_borders(start)[0][0]]])
    return newton(Objective(intercept), start, curvature, 1e-10, hessians="never").point.loss


def effective_parameters(inference: Inference) -> float:
    """A term that a lasso holds at zero counts for none, and one under a ridge for under one."""
    if inference.parameters is not None:
        return inference.parameters
    objective, point = inference.fitted.objective, inference.fitted.solution.end
    active = (point.theta != 0) | (objective.lasso is None)
    if objective.ridge is None:
        return float(active.sum())
    if point.hessian is not None:
        return float(active.sum() - np.vdot(objective.covariance(point), objective.ridge))
    information = objective.data.hessian_borders(point.theta)[1]  # as if terms were independent
    return float(
        active @ (information / np.maximum(information + objective.ridge.diagonal(), 1e-300))
    )
