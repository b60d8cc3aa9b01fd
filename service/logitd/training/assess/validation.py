"""Out-of-sample metrics: each fold is scored by a fit that never saw it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from logitd.model.expression import Floats
from logitd.model.metrics import Metrics
from logitd.options import TrainOptions
from logitd.training.assess.clustering import Clusters
from logitd.training.assess.metrics import Learning, Tally, report
from logitd.training.dependence import Dependence
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.kernel import Block
from logitd.training.fit.linear import Fitted, fit_linear
from logitd.training.fit.problem import LinearProblem
from logitd.training.fit.solvers import newton
from logitd.training.fit.strength import by_leaving_one_out
from logitd.training.folds import Fold, Split
from logitd.training.rows import Response

Rule = Callable[[Block], Floats]
"""Gives each row's log-odds."""

_EXACT_ROWS = 100_000
_SCORES_PER_BLOCK = 2048
_TOLERANCE = 1e-7
_ROWS_FOR_A_WARM_START = 5  # of the rarer outcome, for each term of an unpenalised fit
_FAR = 5  # in log-odds, between a fold's coefficient and that of the full fit
_STEADYING = 4e-4
"""So much of an average row's Hessian keeps a fold's fit finite, where its rows are separated."""


@dataclass(frozen=True)
class Validation:
    split: Split
    dependence: Dependence
    threshold: float
    true_base_rate: float | None = None

    @property
    def outcome_weights(self) -> tuple[float, float]:
        """Under these the table has the true base rate."""
        if (rate := self.true_base_rate) is None:
            return 1.0, 1.0
        negatives, positives = self.split.census.weights
        total = negatives + positives
        return (1 - rate) * total / negatives, rate * total / positives

    @property
    def correction(self) -> float:
        """What takes log-odds from the table's base rate to the true one."""
        negative, positive = self.outcome_weights
        return math.log(positive / negative)

    def clusters(self, response: Response) -> Clusters:
        return Clusters(response.groups, response.times if self.dependence.in_time else None)

    def tally(self, log_odds: Floats, response: Response, weights: Floats) -> Tally:
        """Of the rows whose weight is not zero."""
        held = np.flatnonzero(weights)
        clusters, response = self.clusters(response).of_rows(held), Response(response.signs[held])
        factors = response.by_outcome(*self.outcome_weights)
        census = self.split.census
        weights, each = weights[held] * factors, census.observation_weights(weights[held]) * factors
        corrected, positive = log_odds[held] + self.correction, response.signs > 0
        tally = Tally.of(corrected, positive, weights, self.threshold, each, clusters)
        return tally.coarsened(_SCORES_PER_BLOCK) if sum(census.rows) > _EXACT_ROWS else tally

    def score(self, data: Dataset, fold: Fold, rule: Rule) -> Tally:
        return data.blocks.sum(partial(self._tally_block, fold, rule))

    def _tally_block(self, fold: Fold, rule: Rule, block: Block) -> Tally:
        return self.tally(rule(block), block.response, fold.held_out(block.response))

    def metrics(
        self,
        tallies: list[Tally],
        baselines: Sequence[float] = (),
        learning: Learning | None = None,
    ) -> Metrics:
        """`baselines` are the folds' log-odds of an average row.

        Within a fold of a few groups, too many pairs of rows are of one group. So with groups the
        folds are ranked together, each against its own baseline, which held-out groups push away.
        """
        method = self.split.method(len(tallies))
        if not tallies:
            return Metrics(method=method)
        if baselines and self.dependence.group and not self.dependence.time:
            level = [tally.shifted(-x) for tally, x in zip(tallies, baselines, strict=True)]
            return report(method, tallies, [Tally.join(level)], learning)
        return report(method, tallies, learning=learning)


def linear_rule(data: Dataset, theta: Floats) -> Rule:
    return partial(Block.log_odds, slots=data.basis @ theta)


def fold_thetas(
    problem: LinearProblem, fitted: Fitted, folds: list[Fold], options: TrainOptions
) -> list[Floats]:
    """For each fold, the theta that the same recipe gives without it."""
    if fitted.chosen and fitted.chosen.fold_thetas:
        return fitted.chosen.fold_thetas
    if problem.is_sparse:
        each = (problem.weighted_by(fold.kept) for fold in folds)
        # From the full fit, a level that only held-out rows have would keep what they taught it.
        return [one.minimise(one.objective(fitted.penalty), None, _TOLERANCE).theta for one in each]
    census, hessian = problem.data.census, fitted.solution.point.hessian
    assert hessian is not None
    steadying = _STEADYING * (problem.data.gram() / 4 if census.outliers else hessian)
    steadying /= problem.data.weight / census.observation
    thetas = []
    for fold in folds:
        kept = problem.weighted_by(fold.kept)
        theta = _refit(kept, fitted, hessian, steadying)
        # Without the held-out rows the outcomes may be separated, and then `auto` takes a ridge.
        is_far = np.abs(theta - fitted.solution.theta).max() > _FAR
        if is_far and options.penalty == "auto" and not fitted.penalty.strength:
            theta = fit_linear(kept, options, [], []).solution.theta
        thetas.append(theta)
    return thetas


def _refit(kept: LinearProblem, fitted: Fitted, hessian: Floats, steadying: Floats) -> Floats:
    """Started from the full fit, where that only saves steps."""
    penalty, start, census = fitted.penalty, fitted.solution.theta, kept.data.census
    # With many rows, the one number that the held-out rows helped to choose flatters nothing.
    if fitted.chosen and sum(census.observations) <= (2000 if penalty.l1_ratio else 500):
        penalty, start, _ = by_leaving_one_out(kept, penalty, start)
    objective = kept.objective(penalty)
    if not penalty.strength:
        objective = objective.with_ridge(steadying)
    # What these rows leave open would stay as the full fit had it, held-out labels and all.
    is_open = min(census.observations) < _ROWS_FOR_A_WARM_START * kept.data.width
    if census.outliers or (is_open and not penalty.strength):
        return replace(kept, sample=None).minimise(objective, None, _TOLERANCE).theta
    return newton(objective, start, 0.8 * hessian, _TOLERANCE, hessians="as_needed").theta
