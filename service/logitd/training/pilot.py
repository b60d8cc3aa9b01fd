"""A quick linear fit on the sample. Its residuals show dependent rows, and curves."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.gam.objective import Penalty
from logitd.gam.screening import ScoreTest, least_p_value
from logitd.training.dependence import Dependence, find_dependence
from logitd.training.design import Estimate
from logitd.training.linear import Specification, fit_sample
from logitd.training.prepare.preparation import Prepared
from logitd.training.smooths import BinnedSample, SearchSpace

_ROWS = 20_000  # a curve that so many rows do not show is too slight to matter
_CLEAR, _LIKELY, _POSSIBLE = 0.002, 0.01, 0.1
"""P-values of the score tests for curves and pairs."""


class Bending(NamedTuple):
    """What the residuals show of curves and pairs."""

    bar: float = math.inf
    """The standard errors by which those must lower the held-out loss, if they are to be used."""
    sign: ScoreTest | None = None
    """The strongest sign of one, if it is more than chance would usually give."""


class Pilot:
    def __init__(self, prepared: Prepared, specification: Specification) -> None:
        self._prepared, self._specification = prepared, specification
        sample = prepared.source.sample
        self._sample = sample if prepared.group else sample.thinned(_ROWS)

    def dependence(self) -> Dependence:
        return find_dependence(self._prepared, self._sample, lambda: self._log_odds)

    def bending(self, space: SearchSpace) -> Bending:
        """The clearer the residuals' evidence, the less the held-out rows need to add."""
        if space.has_outliers:  # a straight line makes the next 99999999 a certainty
            return Bending(bar=-3)
        binned = BinnedSample(space, self._sample)
        screen = binned.screen(self._sample.response, self._log_odds + self._sample.offset)
        mains = zip(self._specification.design.effects, self._contributions, strict=True)
        strengths = {effect.inputs[0]: float(x @ x) for effect, x in mains if effect.is_main}
        curves, names = screen.curvature(), binned.pairable(strengths)
        pairs = screen.pairs(names).tests() if len(names) > 1 else []
        p_value, tests = min(((least_p_value(x), x) for x in (curves, pairs)), key=lambda x: x[0])
        bar = -1 if p_value < _CLEAR else 0.5 if p_value < _LIKELY else math.inf
        if p_value >= _LIKELY:
            p_value, tests = least_p_value(curves), curves
        strongest = min(tests, key=lambda test: least_p_value([test]), default=None)
        return Bending(bar, strongest if p_value < _POSSIBLE else None)

    @cached_property
    def _estimate(self) -> Estimate:
        """Under a ridge that grows with the terms for each row."""
        (design, encoder), totals = self._specification, self._prepared.source.totals
        precision = 0.1 + min(10 * design.width / min(totals.observations), 10)
        strength = precision * totals.observation / sum(totals.weights) / max(self._sample.rates)
        return fit_sample(design, encoder, self._sample, totals, Penalty("l2", strength))

    @cached_property
    def _contributions(self) -> list[Floats]:
        return list(self._estimate.contributions(self._sample.columns))

    @cached_property
    def _log_odds(self) -> Floats:
        log_odds: Floats = np.sum(self._contributions, axis=0) + self._estimate.baseline
        return log_odds
