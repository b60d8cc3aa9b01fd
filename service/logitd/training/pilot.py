"""A quick linear fit on the sample. Its residuals say how to validate, and whether curves help."""

from dataclasses import dataclass

import numpy as np

from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.training.assess import dependence
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.estimate import Estimate
from logitd.training.fit.objective import Penalty
from logitd.training.fit.problem import LinearProblem
from logitd.training.fit.screening import least_p_value
from logitd.training.fit.search_space import BinnedSample, SearchSpace
from logitd.training.fit.setup import Setup
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample

_ROWS = 20_000
_WORTH_TRYING = 0.01
"""The p-value of the score tests below which curves and pairs are fitted, and put to the folds."""


@dataclass(frozen=True)
class Findings:
    time: str | None = None
    """The column by which rows are held out."""
    design_effect: float = 1.0
    may_bend: bool = False
    notes: tuple[Note, ...] = ()


def run_pilot(prepared: Prepared, setup: Setup, space: SearchSpace | None) -> Findings:
    """`space` is what may be learned beyond the linear model, if that is to be decided."""
    options, group = prepared.options, prepared.group
    if not (space or group or prepared.time):
        return Findings()
    sample = prepared.rows.sample if group else prepared.rows.sample.thinned(_ROWS)
    estimate = Estimate(setup.design, _fit(prepared, setup, sample))
    contributions = list(estimate.contributions(sample.columns))
    log_odds = np.sum(contributions, axis=0) + estimate.baseline
    residuals = dependence.residuals(sample, log_odds)
    notes = [dependence.group_note(group)] if group and not options.group else []
    time = options.time
    if prepared.time and not time and dependence.is_serial(sample, residuals):
        time = prepared.time
        notes.append(dependence.time_note(time))
    design_effect = dependence.design_effect(sample, residuals, by_time=bool(time))
    mains = zip(setup.design.effects, contributions, strict=True)
    strengths = {effect.inputs[0]: float(own @ own) for effect, own in mains if effect.is_main}
    may_bend = space is not None and _may_bend(space, sample, log_odds, strengths)
    return Findings(time, design_effect, may_bend, tuple(notes))


def _fit(prepared: Prepared, setup: Setup, sample: RowSample) -> Floats:
    """Theta, under a ridge that grows with the terms for each row."""
    (design, encoder), census = setup, prepared.rows.census
    problem = LinearProblem(design, Dataset.of_sample(sample, census, design, encoder))
    precision = 0.1 + min(10 * design.width / min(census.observations), 10)
    strength = precision * census.observation / problem.data.weight / max(sample.rates)
    return problem.minimise(problem.objective(Penalty("l2", strength)), tolerance=1e-5).theta


def _may_bend(
    space: SearchSpace, sample: RowSample, log_odds: Floats, strengths: dict[str, float]
) -> bool:
    if space.has_outliers:
        return True
    binned = BinnedSample(space, sample)
    screen = binned.screen(log_odds, space.dispersion)
    families = [list(screen.curvature().values())]
    if len(names := binned.pairable(strengths)) > 1:
        families.append(screen.pairs(names).chi_squares())
    return min(map(least_p_value, families)) < _WORTH_TRYING
