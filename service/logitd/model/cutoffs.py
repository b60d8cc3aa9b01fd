"""Choosing a threshold on held-out rows, and revising a version's decisions with no new fit."""

from typing import Any, NamedTuple, TypeVar

import numpy as np

from logitd.arrays import Floats, sigmoids
from logitd.errors import Invalid
from logitd.model.covariance import pack, unpack
from logitd.model.metrics import Metrics, label_metrics
from logitd.model.version import Draft, Note, Version
from logitd.options import ReviseOptions
from logitd.phrases import percent

DraftT = TypeVar("DraftT", bound=Draft)
_ALL_STORED = 2000
_FEWEST_FOUND = 10
"""A precision that rests on fewer positive rows than this is mostly luck."""
_NEARLY = 1 - 1e-9  # so that rounding does not hide a share that is just reached
_COARSE = "coarse_threshold"


class Cutoffs(NamedTuple):
    """Ways to label the held-out rows, from none of them to all.

    Every threshold over `below` and up to `above` gives the label 1 to `tp` and `fp` rows.
    """

    above: Floats
    below: Floats
    tp: Floats
    fp: Floats

    @staticmethod
    def of_scores(ranked: Floats) -> "Cutoffs":
        """From distinct log-odds, highest first, and the weight of each outcome's rows at each."""
        ends = np.hstack([1, sigmoids(ranked[0]), 0])
        found = np.hstack([np.zeros((2, 1)), np.cumsum(ranked[1:], axis=1)])
        is_possible = np.append(ends[:-2] > ends[1:-1], True)
        return Cutoffs(*np.array([ends[:-1], ends[1:], *found])[:, is_possible])

    @staticmethod
    def stored_in(draft: Draft) -> "Cutoffs | None":
        """A version of an earlier release has only the steps of 0.01."""
        if draft.cutoffs:
            return Cutoffs(*unpack(draft.cutoffs))
        if not (draft.metrics and (cuts := draft.metrics.cuts)):
            return None
        steps = np.arange(101) / 100
        return Cutoffs(*np.array([steps, steps, cuts.tp, cuts.fp])[:, ::-1])

    def packed(self) -> str:
        """Of many, those at each thousandth of the threshold, of recall and of the label rate."""
        table, labelled = np.array(self), self.tp + self.fp
        if len(labelled) > _ALL_STORED:
            shares = np.arange(1001) / 1000
            rates = np.append(shares, np.geomspace(1e-6, 0.1, 300))  # finer where few are labelled
            kept = [
                self.index_at(shares),
                self.tp.searchsorted(shares * self.tp[-1] * _NEARLY),
                labelled.searchsorted(rates * labelled[-1] * _NEARLY),
            ]
            table = table[:, np.unique(np.hstack(kept))]
        return pack(table)

    def index_at(self, threshold: Any) -> Any:
        """Of the cut-off that a threshold gives, or else the next higher. Also for an array."""
        return np.maximum(np.searchsorted(-self.above, -threshold, side="right") - 1, 0)

    def settle(self, rule: str, positive_rows: float) -> float:
        """The threshold that a rule such as `cost:5` asks for."""
        kind, _, text = rule.partition(":")
        wanted, labelled, recall = float(text), self.tp + self.fp, self.tp / self.tp[-1]
        if kind == "cost":
            index = np.argmin(self.fp - wanted * self.tp)
        elif kind == "rate":
            index = np.argmin(np.abs(labelled - wanted * labelled[-1]))
        elif kind == "recall":
            index = np.argmax(recall >= wanted * _NEARLY)
        else:
            is_supported = recall >= min(_FEWEST_FOUND / positive_rows, 0.1) * _NEARLY
            precision = is_supported * self.tp / np.where(labelled, labelled, 1)
            if precision[best := precision.argmax()] < wanted * _NEARLY:
                detail = (
                    f"No threshold gives a precision of {text} on the held-out rows. The most is "
                    f"precision:{precision[best] // 0.001 / 1000:g}, which finds "
                    f"{percent(recall[best])} of the positives."
                )
                raise Invalid.about("threshold", "unreachable_threshold", detail)
            index = np.flatnonzero(precision >= wanted * _NEARLY)[-1]
        return _short_number(float(self.below[index]), float(self.above[index]))


def _short_number(below: float, above: float) -> float:
    """One near the middle that is over `below`, and not over `above`."""
    rounded = (float(f"{(below + above) / 2:.{digits}g}") for digits in range(2, 18))
    return next((number for number in rounded if below < number <= above), above)


def with_threshold(draft: DraftT, asked: float | str) -> DraftT:
    """With this threshold, or the one that this rule settles on, and the metrics that it gives."""
    metrics, cutoffs = draft.metrics or Metrics(method=""), Cutoffs.stored_in(draft)
    if not isinstance(asked, str):
        threshold = asked
    elif cutoffs and metrics.base_rate and metrics.base_rate < 1:
        rows = draft.rows if draft.rows and "weights" in draft.options else metrics.rows
        threshold = cutoffs.settle(asked, rows * metrics.base_rate)
    else:
        detail = (
            f"The rule {asked} is settled on held-out rows of both outcomes, and this model has "
            "none. Give threshold= a number."
        )
        raise Invalid.about("threshold", "unreachable_threshold", detail)
    update: dict[str, Any] = {"threshold": threshold}
    if cutoffs and (threshold != draft.threshold or isinstance(asked, str)):
        above, below, tp, fp = np.array(cutoffs)[:, cutoffs.index_at(threshold)].tolist()
        labels = label_metrics(tp, fp, float(cutoffs.fp[-1] - fp), float(cutoffs.tp[-1] - tp))
        is_exact, message = threshold > below or threshold in (above, 0), ""
        if draft.cutoffs and not is_exact:
            message = f"The labels' metrics are those at {above:.6g}, the next cut-off on record."
        elif not draft.cutoffs and (isinstance(asked, str) or not is_exact):
            labels = labels if is_exact else dict.fromkeys(labels)
            loss = "the rule chose among those" if is_exact else "the labels' metrics are unknown"
            message = (
                "The release that trained it kept held-out counts only for thresholds in steps of "
                f"0.01, so {loss}. To do better, train again with like=."
            )
        notes = [Note(code=_COARSE, message=message)] if message else []
        update["notes"] = notes + [note for note in draft.notes if note.code != _COARSE]
        update["metrics"] = metrics.model_copy(update=labels)
        update["baselines"] = [  # those that give a probability were labelled at the old threshold
            one if one.log_loss is None else one.model_copy(update={"accuracy": None})
            for one in draft.baselines
        ]
    return draft.model_copy(update=update)


def revise(version: Version, options: ReviseOptions) -> Version:
    """The same effects with other decisions. Its `options` say so, for `like` to repeat."""
    given = options.model_dump(exclude_unset=True, exclude_none=True, exclude={"force"})
    if not given:
        detail = "Say what to revise, as in ?threshold=cost:5."
        raise Invalid.about("threshold", "missing_option", detail)
    options.require_points(given.get("points", version.points))
    stored = version.options | given
    if stored.get("recorded"):  # it must not seem to have seen the records made since
        stored.setdefault("until", version.created_at)
    threshold = given.pop("threshold", version.threshold)
    update = given | {"options": stored, "revised_from": version.version}
    return with_threshold(version.model_copy(update=update), threshold)
