"""Learning curves and pairs from a sample: their knots, which pairs, and each strength."""

import math
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from logitd.model.arrays import weighted
from logitd.model.effects import Effect, Scope
from logitd.model.effects.curve import Curve
from logitd.model.effects.line import Line
from logitd.model.effects.pair import Pair
from logitd.model.expression import Floats
from logitd.model.inputs import CategoryInput
from logitd.training.fit import screening
from logitd.training.fit.design import Design, make_design
from logitd.training.fit.finishing import Structure
from logitd.training.fit.kernel import pointwise
from logitd.training.fit.knots import Distribution
from logitd.training.fit.monotony import rising_combinations
from logitd.training.fit.objective import Objective
from logitd.training.fit.setup import plan_terms, used_effects
from logitd.training.fit.smoothing import TUNE, Component, Smoothed
from logitd.training.fit.solvers import Solution, newton
from logitd.training.rows import Census, RowSample
from logitd.training.shards.local import LocalShards

TUNE.update(
    knots=0.8,
    curve_terms=400,
    steps=(3, 3, 2),
    enter=1.0,
    stay=0.7,
    most=20,
    grid=2.0,
    maxgrid=12,
    rounds=2,
    pair_terms=700,
)
_SCREENING_KNOTS = 10
_MOST_SCREENED = 60
_MOST_PAIRED_LEVELS = 50
_MOST_CURVES = 100
_TOLERANCE = 1e-6


@dataclass(frozen=True)
class Brief:
    """What may be learned."""

    scope: Scope
    effects: list[Effect]
    """Those of the linear model."""
    census: Census
    with_pairs: bool
    directions: dict[str, int]
    dispersion: float
    """The weight of one independent observation."""

    def within(self, design: Design, design_effect: float) -> "Brief":
        """Without the effects that are wholly collinear, and allowing for dependent rows."""
        effects = list(compress(design.effects, used_effects(design)))
        return replace(self, effects=effects, dispersion=self.dispersion * design_effect)

    @property
    def lines(self) -> list[str]:
        """The numbers that may get a curve. One in a product keeps the line that was asked for."""
        multiplied = {name for e in self.effects if len(e.inputs) > 1 for name in e.inputs}
        own = (effect.inputs[0] for effect in self.effects if isinstance(effect, Line))
        return sorted(name for name in own if name not in multiplied)

    @property
    def pairable(self) -> list[str]:
        mains = (self.scope.inputs[e.inputs[0]] for e in self.effects if e.is_main)
        few = {
            f.name for f in mains if f.type == "category" and len(f.levels) <= _MOST_PAIRED_LEVELS
        }
        return sorted({*self.lines, *few} - self.directions.keys())


class Surveyed:
    """A sample's numbers by their distributions, and its inputs in bins."""

    def __init__(self, brief: Brief, sample: RowSample) -> None:
        self.sample, self._pairable = sample, brief.pairable
        self.distributions = {
            name: Distribution.of(name, sample, brief.census.outliers.get(name))
            for name in brief.lines
        }
        self.binned: dict[str, screening.Binned] = {}
        for name in sorted({*brief.lines, *brief.pairable}):
            feature, values = brief.scope.inputs[name], sample.rows.values[name]
            if isinstance(feature, CategoryInput):
                self.binned[name] = screening.bin_category(values, feature.shares)
            elif len(knots := self.distributions[name].knots(_SCREENING_KNOTS)) > 1:
                self.binned[name] = screening.bin_number(values, knots)

    def pairable(self, strengths: dict[str, float]) -> list[str]:
        """The inputs whose pairs are tested. Of very many, the strongest."""
        strongest = sorted(self._pairable, key=lambda name: -strengths.get(name, 0))
        return sorted([name for name in strongest if name in self.binned][:_MOST_SCREENED])

    def screen(self, log_odds: Floats, dispersion: float) -> screening.Screen:
        """A sample may have made a rare outcome commoner, and is tested as it was drawn."""
        response, log_odds = self.sample.response, log_odds + sampling_offset(self.sample)
        _, residuals, variances = pointwise(log_odds * response.signs)
        residuals = weighted(residuals * response.signs, response.weights) / dispersion
        return screening.Screen(
            self.binned, residuals, weighted(variances, response.weights) / dispersion
        )


def sampling_offset(sample: RowSample) -> float:
    """What the sample's rates add to every row's log-odds."""
    return math.log(sample.rates[1] / sample.rates[0])


def learn_structure(brief: Brief, sample: RowSample, with_hessian: bool) -> Structure:
    surveyed = Surveyed(brief, sample)
    fit = _with_curves(brief, surveyed).improved(TUNE["steps"][0])
    if brief.with_pairs:
        fit = _with_pairs(brief, surveyed, fit)
    return _settle(brief, sample, fit, with_hessian)


def _with_curves(brief: Brief, surveyed: Surveyed) -> Smoothed:
    scope, sample, census = brief.scope, surveyed.sample, brief.census
    rarer = min(census.weights) / brief.dispersion
    curvable = [name for name, own in surveyed.distributions.items() if len(own.knots(3)) > 2]
    count = min(TUNE["knots"] * math.sqrt(rarer), 48, TUNE["curve_terms"] / max(len(curvable), 1))
    offset = np.full(len(sample), sampling_offset(sample))
    components = []
    for effect in sorted(brief.effects, key=lambda effect: (effect.name, effect.kind)):
        if isinstance(effect, Line) and (name := effect.inputs[0]) in curvable:
            knots = surveyed.distributions[name].knots(
                max(round(count), 6 if len(curvable) <= _MOST_CURVES else 3)
            )
            effect = Curve(name=name, inputs=[name], knots=knots)
        planned = plan_terms(effect, scope, sample, census)
        components.append(Component.of(planned, scope, sample.columns, TUNE["first"]))
        if not len(components[-1].theta):
            offset = offset + sample.columns.evaluate(effect.expression(scope))
    base_rate = math.log(census.weights[1] / census.weights[0])
    return Smoothed(
        components, base_rate, replace(sample.response, offset=offset), census, brief.dispersion
    )


def _with_pairs(brief: Brief, surveyed: Surveyed, fit: Smoothed) -> Smoothed:
    """Pairs are tried in rounds, since a strong one can hide a weaker. Most are not kept."""
    evidence = {
        own.planned.effect.inputs[0]: own.evidence
        for own in fit.components
        if own.planned.effect.is_main
    }
    if len(names := surveyed.pairable(evidence)) < 2:
        return fit
    tried = {frozenset(effect.inputs) for effect in brief.effects}
    bar = TUNE["stay"] * math.log(len(names) * (len(names) - 1) / 2 + 1)
    for round_ in range(TUNE["rounds"]):
        found = (
            surveyed.screen(fit.log_odds() - sampling_offset(surveyed.sample), brief.dispersion)
            .pairs(names)
            .evidence()
        )
        room = TUNE["pair_terms"] - sum(len(own.theta) for own in fit.components if _is_pair(own))
        added: list[Component] = []
        for pair in sorted(found, key=lambda pair: -found[pair]):
            if found[pair] < TUNE["enter"] * bar or room <= 0 or len(added) == TUNE["most"]:
                break
            if frozenset(pair) not in tried:
                tried.add(frozenset(pair))
                added.append(_pair(brief, surveyed, pair, found[pair]))
                room -= len(added[-1].theta)
        if not added:
            break
        fit = replace(fit, components=[*fit.components, *added]).improved(TUNE["steps"][1 + round_])
        fit = fit.keep(
            [not _is_pair(c) or c.evidence > TUNE.get("keep", 0.5) * bar for c in fit.components]
        )
    return fit


def _is_pair(component: Component) -> bool:
    return isinstance(component.planned.effect, Pair)


def _pair(brief: Brief, surveyed: Surveyed, names: tuple[str, str], evidence: float) -> Component:
    """The more there is to be learned, the finer its grid."""
    count = round(min(3 + TUNE["grid"] * math.log(1 + evidence), TUNE["maxgrid"]))
    spread = surveyed.distributions
    first, second = (spread[name].knots(count) if name in spread else None for name in names)
    effect = Pair(name=":".join(names), inputs=list(names), knots=(first, second))
    planned = plan_terms(effect, brief.scope, surveyed.sample, brief.census)
    return Component.of(planned, brief.scope, surveyed.sample.columns, TUNE["first"])


def _settle(brief: Brief, sample: RowSample, fit: Smoothed, with_hessian: bool) -> Structure:
    """Go on to the minimum under the strengths that were chosen."""
    planned = [own.planned for own in fit.components]
    scope = Scope.of(list(brief.scope.inputs.values()), [effect for effect, _ in planned])
    design = make_design(scope, planned, every_level=True, dense_ridge=False)
    rising = rising_combinations(design, brief.directions)
    objective = Objective(data := fit.dataset(), fit.ridge, rising=rising)
    tolerance = _TOLERANCE * data.weight_in_use() / data.weight
    solution = newton(objective, fit.theta, fit.hessian, tolerance, hessians="as_needed")
    if with_hessian:
        offset = np.asarray(fit.response.offset) - sampling_offset(sample)
        as_table = replace(
            fit, response=replace(fit.response, weights=sample.weights, offset=offset)
        )
        point = replace(objective, data=as_table.dataset()).at(solution.theta, with_hessian=True)
        solution = Solution(point, np.zeros(design.width), solution.trace)
    else:  # the rows' columns are large, and a fold has no more use for them
        objective = replace(objective, data=replace(data, blocks=LocalShards([])))
    return Structure(design, objective, solution, brief.dispersion, float(sample.weights.sum()))
