"""Learning curves and pairs from a sample: their knots, which pairs, and each strength."""

import math
from dataclasses import replace

import numpy as np

from logitd.model.effects import Scope
from logitd.model.effects.curve import Curve
from logitd.model.effects.line import Line
from logitd.model.effects.pair import Pair
from logitd.training.fit.design import make_design
from logitd.training.fit.finishing import Structure
from logitd.training.fit.monotony import rising_combinations
from logitd.training.fit.objective import Objective
from logitd.training.fit.search_space import BinnedSample, SearchSpace
from logitd.training.fit.setup import plan_terms
from logitd.training.fit.smoothing import Component, Smoothed
from logitd.training.fit.solvers import Solution, newton
from logitd.training.rows import RowSample
from logitd.training.shards.local import LocalShards

_FEWEST_KNOTS, _MOST_KNOTS, _MOST_PAIR_KNOTS = 6, 48, 24
_CURVE_TERMS, _PAIR_TERMS = 300, 450
"""About the most terms in all, since a step costs their cube."""
_FEWEST_TERMS_PER_PAIR, _MOST_TERMS_PER_PAIR = 6, 100
_MOST_PAIRS = 40
_TOLERANCE = 1e-5


def learn_structure(space: SearchSpace, sample: RowSample, with_hessian: bool) -> Structure:
    binned = BinnedSample(space, sample)
    fit = _with_curves(space, binned).improved()
    if space.with_pairs and (pairs := _choose_pairs(space, binned, fit)):
        added = [_pair(space, binned, names, terms) for names, terms in pairs.items()]
        fit = replace(fit, components=[*fit.components, *added]).improved()
    return _settle(space, sample, fit, with_hessian)


def _with_curves(space: SearchSpace, binned: BinnedSample) -> Smoothed:
    """The effects are in the order of their names, so that of the columns makes no difference."""
    scope, sample, census = space.scope, binned.sample, space.census
    curved = [name for name, own in binned.distributions.items() if len(own.knots(3)) > 2]
    affordable = _CURVE_TERMS / max(len(curved), 1)
    components, offset = [], np.full(len(sample), sample.offset)
    for effect in sorted(space.effects, key=lambda effect: (effect.name, effect.kind)):
        if isinstance(effect, Line) and (name := effect.inputs[0]) in curved:
            rarer = (
                min(census.weights) / census.observation / space.dependence.design_effect([name])
            )
            count = round(min(0.8 * math.sqrt(rarer), _MOST_KNOTS, affordable))
            count = max(count, _FEWEST_KNOTS if affordable >= 3 else 3)
            effect = Curve(name=name, inputs=[name], knots=binned.distributions[name].knots(count))
        planned = plan_terms(effect, scope, sample, census)
        components.append(Component.of(planned, space, sample.columns))
        if not len(components[-1].theta):  # its table is given
            offset = offset + sample.columns.evaluate(effect.expression(scope))
    base_rate = math.log(census.weights[1] / census.weights[0])
    response = replace(sample.response, offset=offset)
    return Smoothed(components, base_rate, response, census)


def _choose_pairs(
    space: SearchSpace, binned: BinnedSample, fit: Smoothed
) -> dict[tuple[str, str], int]:
    """The pairs that the residuals ask for, and how many terms each is given.

    The k-th strongest of m needs a log Bayes factor that grows with log(m / k): the more pairs are
    real, the likelier one more. The bar is low, as a pair that is noise gets a small variance.
    """
    mains = (own for own in fit.components if own.planned.effect.is_main)
    names = binned.pairable({c.planned.effect.inputs[0]: float(c.theta @ c.theta) for c in mains})
    if len(names) < 2:
        return {}
    log_odds = fit.log_odds() - binned.sample.offset
    evidence = binned.screen(log_odds).pairs(names).evidence()
    ranked = sorted(evidence, key=lambda pair: -evidence[pair])[:_MOST_PAIRS]
    bars = 0.42 * np.log(1 + len(evidence) / np.arange(1, len(ranked) + 1))
    found = np.array([evidence[pair] for pair in ranked])
    found = found[: np.flatnonzero(found > bars).max(initial=-1) + 1]
    terms = np.minimum(12 * np.sqrt(found.clip(min=1)), _MOST_TERMS_PER_PAIR)
    terms *= _PAIR_TERMS / max(terms.sum(), _PAIR_TERMS)
    counts = terms.round().clip(min=_FEWEST_TERMS_PER_PAIR).astype(int).tolist()
    return dict(zip(ranked, counts, strict=False))


def _pair(
    space: SearchSpace, binned: BinnedSample, names: tuple[str, str], terms: int
) -> Component:
    """On a grid of about so many cells. An input with few values leaves more to the other."""
    numbers, scope = binned.distributions, space.scope
    fewest = min(
        len(numbers[n].values if n in numbers else binned.binned[n].contrasts) for n in names
    )
    count = round(min(1 + terms / min(math.sqrt(terms), max(fewest - 1, 1)), _MOST_PAIR_KNOTS))
    first, second = (numbers[name].knots(count) if name in numbers else None for name in names)
    effect = Pair(name=":".join(names), inputs=list(names), knots=(first, second))
    planned = plan_terms(effect, scope, binned.sample, space.census)
    return Component.of(planned.keep(slice(terms + 3)), space, binned.sample.columns)


def _settle(space: SearchSpace, sample: RowSample, fit: Smoothed, with_hessian: bool) -> Structure:
    """Go on to the minimum under the strengths that were chosen, and within any bounds."""
    planned = [own.planned for own in fit.components]
    scope = Scope.of(list(space.scope.inputs.values()), [effect for effect, _ in planned])
    design = make_design(scope, planned, every_level=True, dense_ridge=False)
    data, rising = fit.dataset(fit.response), rising_combinations(design, space.directions)
    objective = Objective(data, np.diag(fit.dispersions / fit.variances), rising=rising)
    tolerance = _TOLERANCE * data.weight_in_use() / data.weight
    solution = newton(objective, fit.theta, fit.hessian, tolerance, hessians="never")
    if with_hessian:
        offset = np.asarray(fit.response.offset) - sample.offset
        as_table = fit.dataset(replace(fit.response, weights=sample.weights, offset=offset))
        point = replace(objective, data=as_table).at(solution.theta, with_hessian=True)
        solution = Solution.at(point, solution.trace)
    else:  # the rows' columns are large, and a fold has no more use for them
        objective = replace(objective, data=replace(data, blocks=LocalShards([])))
    return Structure(design, objective, solution, fit.dispersions, float(sample.weights.sum()))
