"""How sure the fit is: its covariance, and the table of coefficients in the user's units."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from logitd.model.covariance import MOST_ENTRIES, Z_95, pack
from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.model.version import Coefficient, IntervalMethod
from logitd.training.assess.clustering import clustered
from logitd.training.assess.profile_likelihood import ProfileLikelihood
from logitd.training.fit.algebra import Factored
from logitd.training.fit.design import Design
from logitd.training.fit.linear import Fitted

_MOST_LISTED = 10_000
_LISTED_PER_EFFECT = 200


@dataclass(frozen=True)
class Inference:
    fitted: Fitted
    method: IntervalMethod | None
    covariance: Floats | None
    """Of theta. A lasso has none, nor has a fit with too many terms for a Hessian."""

    @staticmethod
    def of(fitted: Fitted, has_groups: bool) -> "Inference":
        objective, solution, penalty = fitted.objective, fitted.solution, fitted.penalty
        if solution.point.hessian is None or penalty.l1_ratio:
            return Inference(fitted, None, None)
        covariance = objective.covariance(solution.point)
        if fitted.form != "linear":  # its dispersion allows for groups already
            return Inference(fitted, "bayesian", covariance * fitted.dispersion)
        method: IntervalMethod = (
            "bayesian" if penalty.strength else "profile" if objective.firth else "wald"
        )
        if has_groups and (robust := clustered(objective, solution.theta, covariance)) is not None:
            return Inference(fitted, "bayesian" if penalty.strength else "clustered", robust)
        return Inference(fitted, method, covariance)

    def wald_test(self, places: slice) -> float | None:
        """The p-value of the hypothesis that these coefficients are all zero."""
        theta = self.fitted.solution.theta[places]
        if self.covariance is None or self.method == "bayesian" or not len(theta):
            return None
        statistic = theta @ Factored(self.covariance[places, places]).solve(theta)
        return float(chdtrc(len(theta), statistic))

    def packed_root(self, used: list[bool]) -> str | None:
        """The root of the covariance of the intercept and of the cells of the used effects."""
        design = self.fitted.design
        if self.covariance is None or design.starts[-1] * design.width > MOST_ENTRIES:
            return None
        cells = np.repeat([True, *used], np.diff(design.starts, prepend=0))
        return pack((design.to_cells @ Factored(self.covariance).lower)[cells])

    def coefficients(self, effects: list[Effect], correction: float) -> list[Coefficient]:
        """`effects` are the fitted ones, and `correction` is added to the intercept."""
        design, theta = self.fitted.design, self.fitted.solution.theta
        combination, constant = _intercept(design)
        listed = [self._coefficient("(Intercept)", None, combination, constant + correction)]
        for place in _listed_places(design, theta):
            effect, reference = effects[design.owners[place]], design.references[place]
            mix = {place: 1 / design.scales[place]}
            if reference >= 0:
                mix[reference] = -mix[place]
            # A line's value is its coefficient, with no rounding past a bound left in it.
            tidied = effect.values[0] - theta[place] * mix[place] if len(effect.values) == 1 else 0
            listed.append(self._coefficient(design.names[place], effect.name, mix, tidied))
        return list(_named_apart(listed))

    def _coefficient(
        self, name: str, effect: str | None, mix: dict[int, float], constant: float
    ) -> Coefficient:
        """Of `constant`, plus some places of theta, each times its factor in `mix`."""
        places, factors = list(mix), np.array(list(mix.values()))
        estimate = float(factors @ self.fitted.solution.theta[places] + constant)
        if self.covariance is None:
            return Coefficient.of(name, estimate, effect=effect)
        size = float(np.abs(factors).max())  # whose square might overflow
        factors /= size
        error = size * math.sqrt(
            max(factors @ self.covariance[np.ix_(places, places)] @ factors, 0)
        )
        low, high = estimate - Z_95 * error, estimate + Z_95 * error
        z = estimate / (error or math.inf)
        if self.method == "profile":
            combination = np.zeros(len(self.covariance))
            combination[places] = factors
            profile = ProfileLikelihood(self.fitted, combination, self.covariance)
            low, high = (size * profile.limit(side) + constant for side in (-1, 1))
            z = profile.at(-constant / size)[0]
        p_value = None if self.method == "bayesian" else math.erfc(abs(z) / math.sqrt(2))
        return Coefficient.of(name, estimate, error, p_value, low, high, effect)


def _intercept(design: Design) -> tuple[dict[int, float], float]:
    """The log-odds where every term is zero, as a mix of theta and a constant."""
    mix, constant = {0: 1.0}, 0.0
    for at, (effect, places) in enumerate(zip(design.effects, design.places(), strict=True)):
        if at in design.fixed:
            constant -= effect.centre(design.scope) * effect.values[0]
        elif places.stop > (first := places.start):
            if (reference := design.references[first]) >= 0:
                mix[reference] = 1 / design.scales[first]
            elif not effect.shape(design.scope):
                mix[first] = -effect.centre(design.scope) / design.scales[first]
    return mix, constant


def _listed_places(design: Design, theta: Floats) -> list[int]:
    """Those whose term has a name. Of very many, each effect's largest."""
    places = np.arange(design.width)
    if design.width > _MOST_LISTED:
        largest = (
            own.start + np.sort(np.argsort(-np.abs(theta[own]), kind="stable")[:_LISTED_PER_EFFECT])
            for own in design.places()
        )
        places = np.concatenate([[0], *largest])
    return [at for at in places[1:].tolist() if design.names[at] and design.references[at] != at]


def _named_apart(coefficients: list[Coefficient]) -> Iterator[Coefficient]:
    """A column may be named like another's term, such as `a=b`."""
    taken, seen = {coefficient.term for coefficient in coefficients}, Counter[str]()
    for coefficient in coefficients:
        name = coefficient.term
        seen[name] += 1
        if seen[name] > 1:
            while (name := f"{coefficient.term} ({seen[coefficient.term]})") in taken:
                seen[coefficient.term] += 1
            coefficient = coefficient.model_copy(update={"term": name})
        yield coefficient
