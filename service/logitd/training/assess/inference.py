"""How sure the fit is: its covariance, and the table of coefficients in the user's units."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtrc, fdtrc, stdtr, stdtrit

from logitd.model.covariance import MOST_ENTRIES, Z_95, compact, pack
from logitd.model.effects import Effect
from logitd.model.expression import Floats
from logitd.model.version import Coefficient, IntervalMethod
from logitd.options import TrainOptions
from logitd.training.assess.clustering import Error, sandwich
from logitd.training.assess.profile_likelihood import ProfileLikelihood, likelihood_ratio
from logitd.training.dependence import Dependence
from logitd.training.fit.algebra import Factored
from logitd.training.fit.design import Design
from logitd.training.fit.linear import Fitted
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample

_MOST_LISTED = 10_000
_LISTED_PER_EFFECT = 200
_LARGER_VARIANCE, _ERRORS_LARGER = 2, 1.5
"""For a curve's prior, and for a chosen strength's: the least with which `make verify` holds."""
_LEAST_FREEDOM = 0.9  # that is 1, but for rounding and for clusters of unequal size


@dataclass(frozen=True)
class Inference:
    fitted: Fitted
    method: IntervalMethod | None
    covariance: Floats | None
    """Of theta. A lasso has none, nor has a fit with too many terms for a Hessian."""
    freedom: Floats | None = None
    """Where errors are clustered: the degrees of freedom of each term's."""
    clusters: int = 0
    as_in_r: Floats | None = None
    """For a plain fit with clusters: `vcovCL`'s covariance, which `std_error` is from."""
    parameters: float | None = None
    """Their effective number, where it allows for a prior's being estimated, as mgcv's AIC does."""
    misfit: float = 0
    """A variance that predictions have beside theta's: that of a curve which was not fitted."""

    @staticmethod
    def of(
        fitted: Fitted, prepared: Prepared, dependence: Dependence, sample: RowSample
    ) -> "Inference":
        objective, solution, penalty = fitted.objective, fitted.solution, fitted.penalty
        if solution.point.hessian is None or penalty.l1_ratio:
            return Inference(fitted, None, None)
        bread, census, options = (
            objective.covariance(solution.point),
            objective.data.census,
            prepared.options,
        )
        is_plain = fitted.form == "linear" and not penalty.strength
        if options.is_as_in_r:  # no guess changes its errors
            in_groups = dependence.in_groups if prepared.group else None
            dependence = Dependence(
                in_groups=in_groups, in_time=dependence.in_time if options.time else None
            )

        def around(meat: Floats, unit: float = census.observation) -> Floats:
            return bread @ (meat + _bias(fitted, dependence, unit)) @ bread

        if found := sandwich(fitted, bread, dependence, sample):
            meat, plain_meat, freedom, clusters = found
            if not is_plain:
                return Inference(fitted, "bayesian", around(meat), freedom, clusters)
            rows = prepared.used.used
            as_in_r = around(plain_meat * (rows - 1) / max(rows - len(bread), 1))
            return Inference(fitted, "clustered", around(meat), freedom, clusters, as_in_r)
        if options.weights and not (fitted.form == "linear" and _may_be_counts(options, sample)):
            meat = objective.data.squared_gradients(solution.theta) * census.copies
            return Inference(fitted, "robust" if is_plain else "bayesian", around(meat))
        if is_plain:
            return Inference(fitted, "profile" if objective.firth else "wald", bread)
        unit = 1.0 if fitted.form == "linear" else census.observation
        information = solution.point.hessian - np.asarray(objective.ridge)
        covariance = around(information * unit, unit)
        parameters = float(np.vdot(covariance, information)) / unit
        return Inference(fitted, "bayesian", covariance, parameters=parameters)

    @property
    def counts_weights(self) -> bool:
        """Whether its errors take a weight for a number of observations."""
        is_ridge = self.fitted.form == "linear" and self.parameters is not None
        return is_ridge or self.method in ("wald", "profile")

    def test(self, places: slice) -> float | None:
        """The p-value of the hypothesis that these coefficients are all zero.

        With clusters it is Hotelling's, which needs more degrees of freedom than it tests terms.
        """
        theta = self.fitted.solution.theta[places]
        if self.covariance is None or self.method == "bayesian" or not (terms := len(theta)):
            return None
        if self.method == "profile":
            return float(chdtrc(terms, likelihood_ratio(self.fitted, places, self.covariance)))
        statistic = theta @ Factored(self.covariance[places, places]).solve(theta)
        if self.freedom is None:
            return float(chdtrc(terms, statistic))
        freedom = 1 / np.mean(1 / self.freedom[places])
        if (spare := freedom - terms + 1) < _LEAST_FREEDOM:
            return None
        return float(fdtrc(terms, spare, statistic * spare / (freedom * terms)))

    @cached_property
    def for_bands(self) -> Floats | None:
        """The covariance under which each effect's normal intervals are as wide as Student's."""
        hessian, design = self.fitted.solution.point.hessian, self.fitted.design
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
        covariance[0, 0] += self.misfit
        return compact(design.to_cells @ Factored(covariance).lower)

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

        def error_under(covariance: Floats) -> float:
            return size * math.sqrt(max(factors @ covariance[np.ix_(places, places)] @ factors, 0))

        error, freedom = error_under(self.covariance), math.inf
        shown = error if self.as_in_r is None else error_under(self.as_in_r)
        if self.freedom is not None:
            parts = factors**2 * self.covariance.diagonal()[places] + 1e-300
            freedom = float(parts.sum() / (parts @ (1 / self.freedom[places])))
        if freedom < _LEAST_FREEDOM:
            return Coefficient.of(name, estimate, effect=effect)
        margin, z = Error(error, freedom).margin, estimate / (error or math.inf)
        low, high = estimate - margin, estimate + margin
        if self.method == "profile":
            combination = np.zeros(len(self.covariance))
            combination[places] = factors
            profile = ProfileLikelihood(self.fitted, combination, self.covariance)
            low, high = (size * profile.limit(side) + constant for side in (-1, 1))
            z = profile.at(-constant / size)[0]
        p_value = None if self.method == "bayesian" else 2 * float(stdtr(freedom, -abs(z)))
        return Coefficient.of(name, estimate, shown, p_value, low, high, effect)


def _bias(fitted: Fitted, dependence: Dependence, unit: float) -> Floats | float:
    """What a ridge's bias adds to the meat of a sandwich: ridge * the prior's variance * ridge.

    With the information as the rest of the meat, that gives the Bayesian covariance. A prior's
    variance that was estimated is taken somewhat larger, or an effect that was shrunk too far would
    seem to be known too well. `unit` is the weight of one observation.
    """
    design, ridge, hessian = fitted.design, fitted.objective.ridge, fitted.solution.point.hessian
    if ridge is None or hessian is None:
        return 0
    if fitted.dispersions is not None:
        smooth: Floats = ridge * fitted.dispersions * _LARGER_VARIANCE
        return smooth
    effects = [dependence.design_effect(effect.inputs) for effect in design.effects]
    dispersions = unit * np.array([*effects, 1])[design.owners]
    bias: Floats = ridge * np.sqrt(np.outer(dispersions, dispersions))
    if fitted.chosen:  # from q terms of sampling variance v, the error is at least v * sqrt(2 / q)
        sampling = dispersions / np.maximum((hessian - ridge).diagonal(), dispersions)
        errors = sampling * math.sqrt(2 / max(design.width - 1, 1))
        bias += (ridge * errors * _ERRORS_LARGER) @ ridge
    return bias


def _may_be_counts(options: TrainOptions, sample: RowSample) -> bool:
    """Whether a weight is taken for a number of observations, as R takes it."""
    weights = np.asarray(sample.response.weights)
    return options.penalty != "auto" or bool((weights == weights.round()).all())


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
