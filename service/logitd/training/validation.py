"""Out-of-sample metrics: each fold is scored by a fit that never saw it."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from logitd.arrays import Floats
from logitd.gam.blocks import Block, Response
from logitd.gam.covariance import Clusters
from logitd.gam.linear import Fit, Fold
from logitd.gam.matrix import DesignMatrix
from logitd.model.inputs import OTHER
from logitd.model.metrics import Metrics
from logitd.model.version import ROW_ORDER, Draft, Form, Note
from logitd.phrases import listing, quote
from logitd.training.dependence import Dependence
from logitd.training.design import Design, Estimate
from logitd.training.folds import Split, split_rows
from logitd.training.metrics import Learning, Ranking, Tally, report
from logitd.training.prepare.preparation import Prepared
from logitd.training.rows import RowSample, uniform

Rule = Callable[[Block], Floats]
"""Gives each row's log-odds."""

_EXACT_ROWS = 100_000
_SCORES_PER_BLOCK = 2048
Learn = Callable[[RowSample, Dependence, Sequence[Fold]], list[Floats]]
"""Fits the form that is served without each fold, and gives the sample's log-odds under each."""

_ENOUGH_ROWS, _ENOUGH_OF_THE_RARER = 1000, 100
_MANY_LEVELS = 30
_MUCH = 0.2
"""A column is named if it holds this share of the importance, and of the AUC above a half."""
_LATE = 0.1  # of the rows


class FoldFit(NamedTuple):
    """A fit that never saw a fold's rows, and how it did on them."""

    fold: Fold
    baseline: float
    """The log-odds that it gives an average row."""
    tally: Tally


@dataclass(frozen=True)
class Fitted:
    """A model's terms, with their fit on all the rows and each fold's fit without it."""

    design: Design
    fit: Fit
    fold_fits: Sequence[FoldFit] = ()
    notes: Sequence[Note] = ()
    step_variance: float | None = None
    """Of a fit of steps: the variance of the true log-odds among rows of the same steps."""

    @cached_property
    def estimate(self) -> Estimate:
        return Estimate(self.design, self.fit.beta)

    @property
    def form(self) -> Form:
        if self.step_variance is not None:
            return "steps"
        if not self.fit.is_smooth:
            return "linear"
        return "pairs" if any(e.kind == "pair" for e in self.design.effects) else "curves"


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
        negatives, positives = self.split.totals.weights
        total = negatives + positives
        return (1 - rate) * total / negatives, rate * total / positives

    @property
    def correction(self) -> float:
        """What takes log-odds from the table's base rate to the true one."""
        negative, positive = self.outcome_weights
        return math.log(positive / negative)

    @property
    def ranks_folds_together(self) -> bool:
        """Within a fold of a few groups, too many pairs of rows are of one group."""
        return bool(self.dependence.group and not self.dependence.time)

    def clusters(self, response: Response) -> Clusters:
        return Clusters(response.groups, response.times if self.dependence.in_time else None)

    def tally(self, log_odds: Floats, response: Response, weights: Floats) -> Tally:
        """Of the rows whose weight is not zero."""
        held = np.flatnonzero(weights)
        clusters, response = self.clusters(response).of_rows(held), Response(response.signs[held])
        factors = response.by_outcome(*self.outcome_weights)
        totals = self.split.totals
        weights, each = weights[held] * factors, totals.observation_weights(weights[held]) * factors
        corrected, positive = log_odds[held] + self.correction, response.signs > 0
        tally = Tally.of(corrected, positive, weights, self.threshold, each, clusters)
        return tally.coarsened(_SCORES_PER_BLOCK) if sum(totals.rows) > _EXACT_ROWS else tally

    def score(self, X: DesignMatrix, fold: Fold, rule: Rule) -> Tally:
        return X.blocks.sum(partial(self._tally_block, fold, rule))

    def _tally_block(self, fold: Fold, rule: Rule, block: Block) -> Tally:
        return self.tally(rule(block), block.response, fold.held_out(block.response))

    def metrics(
        self,
        tallies: list[Tally],
        baselines: Sequence[float] = (),
        learning: Learning | None = None,
        joined: Tally | None = None,
    ) -> Metrics:
        """`baselines` are the folds' log-odds of an average row, and `joined` the tallies' sum.

        Folds that are ranked together each lose their baseline, which held-out groups push away.
        """
        method = self.split.method(len(tallies))
        if not tallies:
            return Metrics(method=method)
        ranked = tallies
        if baselines and self.ranks_folds_together:
            level = [tally.shifted(-x) for tally, x in zip(tallies, baselines, strict=True)]
            ranked = [Tally.join(level)]
        folds = [joined] if joined else tallies
        return report(method, folds, ranked, learning, self.true_base_rate is not None)


def linear_rule(X: DesignMatrix, beta: Floats) -> Rule:
    return partial(Block.log_odds, slots=X.basis @ beta)


class OtherFolds:
    """Both figures, where only the user can know how future rows will relate to the table's.

    A date may be when a row happened, or when a member joined. A column of many values may name
    shops that always come again, or subjects who never do. The metrics take one reading, and a note
    gives what the other would, from fits of the served form on the sample.
    """

    def __init__(self, prepared: Prepared, validation: Validation, sample: RowSample) -> None:
        self._prepared, self._validation, self._sample = prepared, validation, sample
        dependence, inputs = validation.dependence, prepared.scope.inputs.values()
        names = [f.name for f in inputs if f.type == "category" and len(f.levels) > _MANY_LEVELS]
        is_open = prepared.options.dependence == "auto" and not dependence.group
        self._many_valued = [*dependence.codes, *names] if is_open else []

    def notes(self, draft: Draft, estimate: Estimate, learn: Learn) -> Iterator[Note]:
        yield from self._guess_notes(learn)
        yield from self._unseen_notes(draft, estimate, learn)
        yield from self._late_notes(draft)

    def _guess_notes(self, learn: Learn) -> Iterator[Note]:
        prepared, dependence = self._prepared, self._validation.dependence
        group, time = dependence.group, dependence.time
        is_by_test = bool(group) and not prepared.group
        is_time_guessed = bool(time) and not prepared.options.time
        other = ""
        if is_by_test or is_time_guessed:
            named = Dependence(() if is_by_test else group, prepared.options.time)
            rows = self._sample if named.group else prepared.rows.sample
            figures = _figures(self._measure(rows, named, learn))
            other = (
                f", random folds tell more: they give {figures}. To use them, set dependence=none."
            )
            if prepared.options.is_as_in_r:
                other += " Standard errors take the rows as independent, as R's do."
        if is_by_test:
            message = (
                f"Rows that are equal in {listing(group)} are alike, as if each were of one "
                "subject or event. They are held out together, so the metrics are for new ones. "
                "If the same ones will come again"
            )
            yield Note.about(list(group), "group_found", message + other)
        elif group and not prepared.options.group:
            message = (
                f"{quote(group[0])} is an identifier that repeats, so it is the group: its rows "
                "are held out together, and standard errors are clustered on it. To take the rows "
                "as independent, name it in exclude=."
            )
            yield Note(code="group_found", column=group[0], message=message)
        if is_time_guessed:
            column = None if time == ROW_ORDER else time
            message = (
                f"Rows that are near in {quote(column) if column else 'the file'} are alike, as in "
                "a series. So the latest were held out and scored by earlier ones, and the metrics "
                "are for later rows. If future rows will be like the table as a whole"
            )
            yield Note(code="time_found", column=column, message=message + other)

    def _unseen_notes(self, draft: Draft, estimate: Estimate, learn: Learn) -> Iterator[Note]:
        importances = {
            name: sum(e.importance or 0 for e in draft.effects if name in e.inputs)
            for name in sorted(self._many_valued)
        }
        name = max(importances, key=importances.__getitem__, default="")
        total = sum(effect.importance or 0 for effect in draft.effects)
        if not (draft.metrics and draft.metrics.auc) or importances.get(name, 0) <= _MUCH * total:
            return
        least = max(_MUCH * (draft.metrics.auc - 0.5), 0.03)
        if self._auc_lost_without(name, estimate) < least / 2:  # which spares the refits
            return
        values, feature = self._sample.rows.values[name], self._prepared.scope.inputs[name]
        keys = uniform(values.astype(np.float64).view(np.uint64))
        if feature.type == "category" and feature.pooled:  # the pool is no value, and stays known
            is_pooled = values == feature.codes[OTHER]
            keys[is_pooled] = np.asarray(self._sample.response.keys)[is_pooled]
        dependence = replace(self._validation.dependence, group=(name,))
        unseen = self._measure(self._sample.with_response(keys=keys), dependence, learn)
        if draft.metrics.auc - (unseen.auc or 1) > least:
            message = (
                f"Much of the skill rests on {quote(name)}, which has many values. The metrics are "
                f"for values that the table has, and values that it lacks give {_figures(unseen)}. "
                "If most future rows will bring a new one, as of a new customer, name it in group=."
            )
            yield Note(code="unseen_values", column=name, message=message)

    def _auc_lost_without(self, name: str, estimate: Estimate) -> float:
        """On the fit's own rows."""
        sample = self._sample.thinned(10 * _ENOUGH_ROWS)
        parts = np.array([*estimate.contributions(sample.columns)])
        positive = sample.response.signs > 0
        others = [name not in effect.inputs for effect in estimate.effects]
        whole, rest = (
            Ranking.of(x.sum(axis=0), positive, sample.weights).auc for x in (parts, parts[others])
        )
        return whole - rest

    def _late_notes(self, draft: Draft) -> Iterator[Note]:
        time, response = self._validation.dependence.time, self._sample.response
        if not time or response.times is None:
            return
        rows = response.by_outcome(*np.reciprocal(self._sample.rates))
        for sign, outcome in zip((-1, 1), draft.outcomes, strict=True):
            later = response.times > response.times[response.signs == sign].max()
            expected = rows[later].sum() * np.average(response.signs == sign, weights=rows)
            if (share := np.average(later, weights=rows)) > _LATE and expected > 10:
                message = (
                    f"The latest {share:.0%} of the rows have no {quote(outcome)}, so the held-out "
                    "periods start earlier. If their outcomes are not known yet, leave them out."
                )
                column = None if time == ROW_ORDER else time
                yield Note(code="outcome_stops", column=column, message=message)

    def _measure(self, sample: RowSample, dependence: Dependence, learn: Learn) -> Metrics:
        split = split_rows(sample, self._validation.split.totals, dependence)
        validation = replace(self._validation, split=split, dependence=Dependence())
        in_table = sum(split.totals.rows) / len(sample)
        folds = split.enough(round(_ENOUGH_ROWS * in_table), _ENOUGH_OF_THE_RARER)
        response, tallies = replace(sample.response, groups=None), []
        for fold, log_odds in zip(folds, learn(sample, dependence, folds), strict=True):
            held_out = sample.with_response(weights=fold.held_out(sample.response))
            tallies.append(validation.tally(log_odds, response, held_out.weights))
        return validation.metrics(tallies)


def _figures(metrics: Metrics) -> str:
    named = {"an AUC": metrics.auc, "a log-loss": metrics.log_loss}
    return " and ".join(f"{name} of {x:.2f}" for name, x in named.items() if x) or "no figure"
