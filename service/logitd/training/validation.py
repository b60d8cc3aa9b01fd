"""Out-of-sample metrics: each fold is scored by a fit that never saw it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from logitd.model.expression import Floats
from logitd.model.metrics import Metrics
from logitd.training.fitting import Fitted
from logitd.training.folds import Fold
from logitd.training.kernel import Block
from logitd.training.likelihood import Likelihood
from logitd.training.metrics import Tally, report
from logitd.training.narrowing import is_wide, minimise
from logitd.training.objective import Objective, Penalty
from logitd.training.solvers import newton
from logitd.training.strength import choose_strength

Rule = Callable[[Block], Floats]
"""Gives each row's log-odds."""

_ENOUGH_ROWS = 100_000
_ENOUGH_OF_THE_RARER = 2_000
_ROWS_FOR_A_WARM_START = 5  # of the rarer outcome, for each term of an unpenalised fit
_ANCHOR = 1e-4  # keeps a fold's fit finite where its rows alone are separated or lack a level


@dataclass(frozen=True)
class Validation:
    data: Likelihood
    folds: list[Fold]
    threshold: float

    @staticmethod
    def plan(data: Likelihood, threshold: float) -> "Validation":
        """Ten folds for a small table and five for others, of which a large one needs only some."""
        rarer = min(max(rows, int(w)) for rows, w in zip(data.rows, data.outcomes, strict=True))
        count = min(10 if data.weight < 500 else 5, rarer)
        needed = max(_ENOUGH_ROWS / sum(data.rows), _ENOUGH_OF_THE_RARER / min(data.rows))
        scored = min(count, math.ceil(count * needed)) if count > 1 else 0
        return Validation(data, [Fold(index, count) for index in range(scored)], threshold)

    def score(self, learn: Callable[[Likelihood], Rule]) -> Metrics:
        """The metrics of a method, which learns a rule from the rows outside each fold."""
        if not self.folds:
            return Metrics(method="none: an outcome has a single row, so no row can be held out")
        most = 2048 if sum(self.data.rows) > _ENOUGH_ROWS else sum(self.data.rows)
        tallies = [
            self.data.blocks.sum(
                partial(
                    _tally, learn(replace(self.data, weigh=fold.kept)), fold, self.threshold, most
                )
            )
            for fold in self.folds
        ]
        count = self.folds[0].count
        if len(self.folds) == count:
            return report(f"{count}-fold stratified cross-validation", tallies)
        return report(f"held out: {len(self.folds)} of {count} stratified folds", tallies)


def _tally(rule: Rule, fold: Fold, threshold: float, most: int, block: Block) -> Tally:
    weights = fold.held_out(block)
    held = weights > 0
    return Tally.of(rule(block)[held], block.signs[held] > 0, weights[held], threshold).coarsened(
        most
    )


def linear_rule(data: Likelihood, theta: Floats) -> Rule:
    return partial(Block.log_odds, slots=data.basis @ theta)


def refit(fitted: Fitted, kept: Likelihood) -> Rule:
    """The same recipe on fewer rows, started from the full fit to save steps."""
    penalty, start = fitted.penalty, fitted.solution.theta
    # With many rows, the one number that the held-out rows helped to choose flatters nothing.
    if fitted.strength_was_chosen and sum(kept.rows) <= (2000 if penalty.l1_ratio else 500):
        penalty, start = choose_strength(kept, fitted.design, penalty, start)
    if not penalty.strength and min(kept.rows) < _ROWS_FOR_A_WARM_START * kept.width:
        # What these rows leave open would stay as the full fit had it, held-out labels and all.
        start = kept.base_rate_theta()
    elif not is_wide(kept):
        return _continued(fitted, kept, penalty, start)
    return linear_rule(kept, minimise(kept, fitted.design, penalty, start, 1e-7, _ANCHOR).theta)


def _continued(fitted: Fitted, kept: Likelihood, penalty: Penalty, start: Floats) -> Rule:
    objective = Objective.of(kept, fitted.design, penalty, anchor=_ANCHOR)
    hessian = fitted.solution.point.hessian
    curvature = None if hessian is None else 0.8 * hessian
    return linear_rule(kept, newton(objective, start, curvature, 1e-7, end_exact=False).theta)
