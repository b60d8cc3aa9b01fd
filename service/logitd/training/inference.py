"""How sure the fit is, in the user's units: the table of coefficients, tests, and the summary."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from logitd.arrays import Z_95, Floats
from logitd.gam.algebra import Factored
from logitd.gam.covariance import (
    PERIODS,
    Clustering,
    Error,
    ProfileLikelihood,
    has_periods,
    likelihood_ratio,
    penalty_bias,
    sandwich,
)
from logitd.gam.solvers import Objective, newton
from logitd.model.covariance import MOST_ENTRIES, compact, pack
from logitd.model.effects import Effect
from logitd.model.version import Coefficient, IntervalMethod
from logitd.model.version import Fit as FitSummary
from logitd.options import TrainOptions
from logitd.training.dependence import Dependence
from logitd.training.design import Design
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample
from logitd.training.validation import Fitted

_MOST_LISTED = 10_000
_LISTED_PER_EFFECT = 200
_LEAST_FREEDOM = 0.9  # that is 1, but for rounding and for clusters of unequal size


@dataclass(frozen=True)
class Inference:
    fitted: Fitted
    method: IntervalMethod | None
    covariance: Floats | None
    """Of beta. A lasso has none, nor has a fit with too many terms for a Hessian."""
    freedom: Floats | None = None
    """Where errors are clustered: the degrees of freedom of each term's."""
    clusters: int = 0
    as_in_r: Floats | None = None
    """For a plain fit with clusters: `vcovCL`'s covariance, which `std_error` is from."""
    parameters: float | None = None
    """Their effective number, where it allows for a prior's being estimated, as mgcv's AIC does."""
    misfit: float = 0
    """A variance that predictions have beside beta's: that of a curve which was not fitted."""

    @staticmethod
    def of(
        fitted: Fitted, prepared: Prepared, dependence: Dependence, sample: RowSample
    ) -> "Inference":
        objective, solution, penalty = fitted.fit.objective, fitted.fit.solution, fitted.fit.penalty
        if solution.point.hessian is None or penalty.l1_ratio:
            return Inference(fitted, None, None)
        bread = objective.covariance(solution.point)
        totals, options = objective.X.totals, prepared.options
        is_plain = fitted.form == "linear" and not penalty.strength
        if options.is_as_in_r:  # no guess changes its errors
            in_groups = dependence.in_groups if prepared.group else None
            in_time = dependence.in_time if options.time else None
            dependence = Dependence(in_groups=in_groups, in_time=in_time)

        def around(meat: Floats, unit: float = totals.observation) -> Floats:
            sizes = [dependence.design_effect(effect.inputs) for effect in fitted.design.effects]
            dispersions = unit * np.array([*sizes, 1])[fitted.design.owners]
            return bread @ (meat + penalty_bias(fitted.fit, dispersions)) @ bread

        if found := sandwich(fitted.fit, bread, list(_clusterings(dependence, sample))):
            meat, plain_meat, freedom, clusters = found
            if not is_plain:
                return Inference(fitted, "bayesian", around(meat), freedom, clusters)
            rows = prepared.used.used
            as_in_r = around(plain_meat * (rows - 1) / max(rows - len(bread), 1))
            return Inference(fitted, "clustered", around(meat), freedom, clusters, as_in_r)
        if options.weights and not (fitted.form == "linear" and _may_be_counts(options, sample)):
            meat = objective.X.squared_gradients(solution.beta) * totals.copies
            return Inference(fitted, "robust" if is_plain else "bayesian", around(meat))
        if is_plain:
            return Inference(fitted, "profile" if objective.firth else "wald", bread)
        unit = 1.0 if fitted.form == "linear" else totals.observation
        information = solution.point.hessian - np.asarray(objective.ridge)
        covariance = around(information * unit, unit)
        parameters = float(np.vdot(covariance, information)) / unit
        return Inference(fitted, "bayesian", covariance, parameters=parameters)

    @property
    def counts_weights(self) -> bool:
        """Whether its errors take a weight for a number of observations."""
        is_ridge = self.fitted.form == "linear" and self.parameters is not None
        return is_ridge or self.method in ("wald", "profile")

    def test(self, indexes: slice) -> float | None:
        """The p-value of the hypothesis that these coefficients are all zero.

        With clusters it is Hotelling's, which needs more degrees of freedom than it tests terms.
        """
        beta = self.fitted.fit.beta[indexes]
        if self.covariance is None or self.method == "bayesian" or not (terms := len(beta)):
            return None
        if self.method == "profile":
            return float(chdtrc(terms, likelihood_ratio(self.fitted.fit, indexes, self.covariance)))
        statistic = beta @ Factored(self.covariance[indexes, indexes]).solve(beta)
        if self.freedom is None:
            return float(chdtrc(terms, statistic))
        freedom = 1 / np.mean(1 / self.freedom[indexes])
        if (spare := freedom - terms + 1) < _LEAST_FREEDOM:
            return None
        return float(fdtrc(terms, spare, statistic * spare / (freedom * terms)))

    @cached_property
    def for_bands(self) -> Floats | None:
        """The covariance under which each effect's normal intervals are as wide as Student's."""
        hessian, design = self.fitted.fit.solution.point.hessian, self.fitted.design
        if self.covariance is None or self.freedom is None or hessian is None:
            return self.covariance
        effects, information = design.owners + 1, hessian.diagonal() + 1e-300
        inverse = np.bincount(effects, information / np.maximum(self.freedom, 1))[effects]
        widening = stdtrit(np.bincount(effects, information)[effects] / inverse, 0.975) / Z_95
        widened: Floats = self.covariance * np.outer(widening, widening)
        return widened

    def packed_root(self, cells: slice) -> str | None:
        """Some rows of the root of the covariance of the intercept and the effects' cells."""
        return None if self._root is None else pack(self._root[cells])

    @cached_property
    def _root(self) -> Floats | None:
        design = self.fitted.design
        if self.for_bands is None or design.starts[-1] * design.width > MOST_ENTRIES:
            return None
        covariance = self.for_bands.copy()
        covariance[0, 0] += self.misfit + (self.fitted.step_variance or 0)
        return compact(design.to_cells @ Factored(covariance).lower)

    def coefficients(self, effects: list[Effect], correction: float) -> list[Coefficient]:
        """`effects` are the fitted ones, and `correction` is added to the intercept."""
        design, beta = self.fitted.design, self.fitted.fit.beta
        combination, constant = _intercept(design)
        listed = [self._coefficient("(Intercept)", None, combination, constant + correction)]
        for index in _listed_terms(design, beta):
            effect, reference = effects[design.owners[index]], design.references[index]
            mix = {index: 1 / design.scales[index]}
            if reference >= 0:
                mix[reference] = -mix[index]
            # A line's value is its coefficient, with no rounding past a bound left in it.
            tidied = effect.values[0] - beta[index] * mix[index] if len(effect.values) == 1 else 0
            listed.append(self._coefficient(design.names[index], effect.name, mix, tidied))
        return list(_named_apart(listed))

    def _coefficient(
        self, name: str, effect: str | None, mix: dict[int, float], constant: float
    ) -> Coefficient:
        """Of `constant`, plus some terms of beta, each times its factor in `mix`."""
        indexes, factors = list(mix), np.array(list(mix.values()))
        estimate = float(factors @ self.fitted.fit.beta[indexes] + constant)
        if self.covariance is None:
            return Coefficient.of(name, estimate, effect=effect)
        size = float(np.abs(factors).max())  # whose square might overflow
        factors /= size

        def error_under(covariance: Floats) -> float:
            return size * math.sqrt(
                max(factors @ covariance[np.ix_(indexes, indexes)] @ factors, 0)
            )

        error, freedom = error_under(self.covariance), math.inf
        shown = error if self.as_in_r is None else error_under(self.as_in_r)
        if self.freedom is not None:
            parts = factors**2 * self.covariance.diagonal()[indexes] + 1e-300
            freedom = float(parts.sum() / (parts @ (1 / self.freedom[indexes])))
        if freedom < _LEAST_FREEDOM:
            return Coefficient.of(name, estimate, effect=effect)
        margin, z = Error(error, freedom).margin, estimate / (error or math.inf)
        low, high = estimate - margin, estimate + margin
        if self.method == "profile":
            combination = np.zeros(len(self.covariance))
            combination[indexes] = factors
            profile = ProfileLikelihood(self.fitted.fit, combination, self.covariance)
            low, high = (size * profile.limit(side) + constant for side in (-1, 1))
            z = profile.at(-constant / size)[0]
        p_value = None if self.method == "bayesian" else 2 * float(stdtr(freedom, -abs(z)))
        return Coefficient.of(
            name,
            estimate,
            effect=effect,
            std_error=shown,
            p_value=p_value,
            ci_low=low,
            ci_high=high,
        )


def _clusterings(dependence: Dependence, sample: RowSample) -> Iterator[Clustering]:
    response = sample.response
    if dependence.in_groups:
        most = len(np.unique(np.asarray(response.groups))) / min(sample.rates)
        yield Clustering.by_group(most, dependence.in_groups.correlation)
    if dependence.in_time and has_periods(np.asarray(response.times)):
        # The correlation may have been measured in stretches that are shorter than a period.
        correlation, size, _ = dependence.in_time
        in_a_period = correlation * min(size * PERIODS / len(sample), 1)
        yield Clustering.by_period(np.asarray(response.times), in_a_period)


def _may_be_counts(options: TrainOptions, sample: RowSample) -> bool:
    """Whether a weight is taken for a number of observations, as R takes it."""
    weights = np.asarray(sample.response.weights)
    return options.penalty != "auto" or bool((weights == weights.round()).all())


def _intercept(design: Design) -> tuple[dict[int, float], float]:
    """The log-odds where every term is zero, as a mix of beta and a constant."""
    mix, constant = {0: 1.0}, 0.0
    for at, (effect, indexes) in enumerate(zip(design.effects, design.spans(), strict=True)):
        if at in design.fixed:
            constant -= effect.centre(design.scope) * effect.values[0]
        elif indexes.stop > (first := indexes.start):
            if (reference := design.references[first]) >= 0:
                mix[reference] = 1 / design.scales[first]
            elif not effect.shape(design.scope):
                mix[first] = -effect.centre(design.scope) / design.scales[first]
    return mix, constant


def _listed_terms(design: Design, beta: Floats) -> list[int]:
    """Those whose term has a name. Of very many, each effect's largest."""
    indexes = np.arange(design.width)
    if design.width > _MOST_LISTED:
        largest = (
            span.start
            + np.sort(np.argsort(-np.abs(beta[span]), kind="stable")[:_LISTED_PER_EFFECT])
            for span in design.spans()
        )
        indexes = np.concatenate([[0], *largest])
    return [at for at in indexes[1:].tolist() if design.names[at] and design.references[at] != at]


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


def summarise(
    inference: Inference, parameters: float, prepared: Prepared, dependence: Dependence
) -> FitSummary:
    """Deviances are R's: with `counts`, against a model that fits every row's share exactly."""
    fitted, (saturated, orderings) = inference.fitted, prepared.used.binomial.tolist()
    solution, penalty, X = fitted.fit.solution, fitted.fit.penalty, fitted.fit.objective.X
    return FitSummary(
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
        loss_trace=[value / X.weight for value in solution.trace],
    )


def _design_effects(dependence: Dependence) -> dict[str, float]:
    if not (groups := dependence.in_groups):
        return {}
    effects = {name: round(1 + (groups.size - 1) * x, 1) for name, x in groups.shared.items()}
    return {name: effect for name, effect in effects.items() if effect > 1.5}


def _null_loss(fitted: Fitted) -> float:
    X = fitted.fit.objective.X
    if not fitted.design.fixed:
        return -sum(weight * math.log(weight / X.weight) for weight in X.totals.weights)
    intercept = replace(X, basis=X.basis[:, [0]])
    start = intercept.base_rate_beta()
    curvature = np.array([[intercept.hessian_borders(start)[0][0]]])
    return newton(Objective(intercept), start, curvature, 1e-10, hessians="never").point.loss
