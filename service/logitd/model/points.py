"""Points: log-odds on a lender's scale, on which a higher score is a lower chance.

    score = points + pdo * log2(the odds against the positive outcome / odds)

A scorecard rounds each effect's points and adds them up, so that it can be worked by hand. Any
other model rounds only the total.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from logitd.arrays import Floats
from logitd.errors import Invalid
from logitd.model.version import Draft

LARGEST_SCORE = 10**9
"""Either way from 0, so that a score fits SQL's INTEGER."""
_USUAL_POINTS = 600


class Scale(NamedTuple):
    at_even_odds: float
    per_log_odds: float
    baseline: float
    """The log-odds of an average row."""
    is_scorecard: bool

    @staticmethod
    def of(version: Draft) -> "Scale":
        points = _USUAL_POINTS if version.points is None else version.points
        at_even_odds = points - version.pdo * math.log2(version.odds)
        is_scorecard = version.fit is not None and version.fit.form == "steps"
        return Scale(at_even_odds, -version.pdo / math.log(2), version.baseline, is_scorecard)

    @property
    def baseline_points(self) -> float:
        exact = self.at_even_odds + self.per_log_odds * self.baseline
        return _rounded(exact) if self.is_scorecard else exact

    def points(self, contribution: Any) -> Any:
        """Of one effect, for one row or for an array of them."""
        exact = self.per_log_odds * contribution
        return _rounded(exact) if self.is_scorecard else exact

    def score_at(self, probability: float) -> int:
        """By the formula. A scorecard's sum of whole points can be a few points from that."""
        nearest = min(max(probability, 1e-300), 1 - 2**-53)
        return self._replace(is_scorecard=False).score(math.log(nearest / (1 - nearest)), ())

    def score(self, log_odds: float, contributions: Iterable[float]) -> int:
        total: int = self._total(log_odds, contributions)
        return max(-LARGEST_SCORE, min(total, LARGEST_SCORE))

    def scores(self, log_odds: Floats, contributions: Iterable[Floats]) -> NDArray[np.int64]:
        totals = np.broadcast_to(self._total(log_odds, contributions), len(log_odds))
        return totals.clip(-LARGEST_SCORE, LARGEST_SCORE).astype(np.int64)

    def _total(self, log_odds: Any, contributions: Iterable[Any]) -> Any:
        if self.is_scorecard:
            return sum(map(self.points, contributions), self.baseline_points)
        return _rounded(self.at_even_odds + self.per_log_odds * log_odds)


class Bin(NamedTuple):
    """A line of a scorecard."""

    input: str
    bin: str
    rows: float
    """Of the training table."""
    positive_rate: float
    points: int


def scorecard(version: Draft) -> list[Bin]:
    """The base points, and then each input's bins. A value that is in none has no points.

    A version without `points` is given the usual ones.
    """
    scale, scope = Scale.of(version), version.scope
    if not scale.is_scorecard:
        detail = "Only steps and levels fit on a scorecard. Train a version with form=steps."
        raise Invalid("not_exportable", detail)
    rows, positives = sum(version.effects[0].rows), sum(version.effects[0].positive_rows)
    card = [Bin("(base)", "", rows, positives / rows, int(scale.baseline_points))]
    for effect in version.effects:
        name = effect.name if effect.is_main else effect.inputs[0]  # such as `hour(start)`
        for cell, label in enumerate(effect.bins(scope)):
            rows, points = effect.rows[cell], scale.points(effect.values[cell] - effect.values[-1])
            rate = effect.positive_rows[cell] / (rows or 1)
            card.append(Bin(name, str(label), rows, rate, points))
    return card


def _rounded(points: Any) -> Any:
    """Halves go up, which SQL and ONNX can do alike."""
    halfway = points + 0.5
    return math.floor(halfway) if isinstance(halfway, float) else np.floor(halfway)
