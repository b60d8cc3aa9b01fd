"""The two outcomes of a target, and what each of its cells says of them."""

import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from logitd.arrays import Codes, Floats
from logitd.errors import Invalid
from logitd.model.spelling import (
    Levels,
    Vocabulary,
    are_numbers_with_fractions,
    level_key,
    read_number,
    spell,
    truth,
)
from logitd.model.version import Note, Version
from logitd.options import ALL_OTHERS, TrainOptions, Value
from logitd.phrases import listing, quote

UNLABELLED, OTHER_OUTCOME = -1, -2


@dataclass(frozen=True)
class Outcomes:
    positive: Value
    negative: Value
    labels: dict[str, float]
    """For each spelling in the target column: 1, 0, `OTHER_OUTCOME`, or a share or a number."""
    notes: list[Note]
    inherited: dict[str, Value] = field(default_factory=dict)
    """The options by which an earlier version chose these two."""


def choose_outcomes(
    target: str, texts: Counter[str], options: TrainOptions, earlier: Version | None
) -> Outcomes:
    """`earlier` is the version on the same target whose outcomes are kept."""
    if options.trials or (options.counts and are_numbers_with_fractions(texts)):
        if truth(options.positive) is False or truth(options.negative):
            fault = "holds the number or the share of positives, so its outcomes cannot swap."
            raise _bad_target("invalid_option", target, fault)
        return Outcomes(1, 0, {text: read_amount(target, text) for text in texts}, [])
    vocabulary = Vocabulary.of(texts)
    levels, notes = vocabulary.levels, []
    if len(levels) < 2:
        found = f"only the value {quote(levels[0])}" if levels else "no values"
        raise _bad_target("one_class", target, f"has {found}. Send rows with both outcomes.")
    finder = Levels(levels)
    inherited = _earlier_choice(earlier, options, finder) if earlier else {}
    options = options.model_copy(update=inherited)

    def find(option: str, value: Value | None) -> int | None:
        if value is None or (option, value) == ("negative", ALL_OTHERS):
            return None
        if (index := finder.find(value)) is None:
            fault = f"has no value {quote(value)} for {option}=. It has {listing(levels)}."
            raise _bad_target("unknown_outcome", target, fault)
        return index

    positive, negative = find("positive", options.positive), find("negative", options.negative)
    if len(levels) > 2 and (positive is None or options.negative is None):
        raise _bad_target(
            "not_binary",
            target,
            f"has {len(levels):,} values: {listing(levels)}. Name two with positive= and "
            "negative=, or set positive= and negative=* for one against the rest."
            + _advice_on_counts(levels),
        )
    if positive is None and negative is not None:
        positive = 1 - negative
    if positive is None and earlier is not None:
        positive = finder.find(earlier.positive)
    if positive is None:
        positive = 0 if level_key(levels[0]) == "true" else 1
        if not (truth(levels[positive]) and truth(levels[1 - positive]) is False):
            message = (
                f"The probability is of {quote(levels[positive])}, not of "
                f"{quote(levels[1 - positive])}. That is a guess: set positive= to choose."
            )
            notes.append(Note(code="positive_guessed", column=target, message=message))
    if positive == negative:
        raise Invalid("invalid_option", "positive and negative are the same value. Give two.")
    if len(levels) == 2:
        negative = 1 - positive

    labels: dict[str, float] = {
        text: 1 if code == positive else 0 if negative in (code, None) else OTHER_OUTCOME
        for text, code in vocabulary.codes.items()
    }
    other = f"not {levels[positive]}" if negative is None else levels[negative]
    if earlier and inherited and earlier.negative == f"not {levels[positive]}":
        other = earlier.negative  # even if this table has only one of the others
    return Outcomes(*_typed(levels[positive], other), labels, notes, inherited)


def _earlier_choice(earlier: Version, options: TrainOptions, levels: Levels) -> dict[str, Value]:
    """The two outcomes that a version was told to use, unless this table or request has others."""
    negative, positive = earlier.options.get("negative"), levels.find(earlier.positive)
    if negative is None or positive is None or options.negative is not None:
        return {}
    if options.positive is not None and levels.find(options.positive) != positive:
        return {}
    is_here = negative == ALL_OTHERS or levels.find(negative) is not None
    return {"positive": earlier.positive, "negative": negative} if is_here else {}


def read_amount(target: str, text: str) -> float:
    """The share or the number of a row's observations that were positive."""
    if (amount := read_number(text)) is None or amount < 0:
        fault = f"is {quote(text)}, which is no number or share of positives."
        raise _bad_target("unknown_outcome", target, fault)
    return amount


def _advice_on_counts(levels: list[str]) -> str:
    if any(read_number(level) is None for level in levels[:100]):
        return ""
    return (
        " If a row stands for several observations, name the column of how many: in counts= if "
        "the target is the share that were positive, or in trials= if it is their number."
    )


def _typed(positive: str, negative: str) -> tuple[Value, Value]:
    """The pair as JSON would hold it: whole numbers, true and false, or else text."""
    if {positive, negative} == {spell(True), spell(False)}:
        return positive == "true", negative == "true"
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", outcome) for outcome in (positive, negative)):
        return int(positive), int(negative)
    return positive, negative


def _bad_target(code: str, target: str, fault: str) -> Invalid:
    detail = f"The target {quote(target)} {fault}"
    return Invalid.about(target, code, detail)


def split_counts(
    target: str, labels: Floats, counts: Floats, are_trials: bool
) -> tuple[Codes, Floats, Floats]:
    """Rows that each stand for several observations, as one row for each outcome that they have.

    `labels` are the shares that were positive, or with trials the numbers. Gives the row that each
    new one comes from, its label, and its count.
    """
    positives = labels if are_trials else labels * counts
    if (excess := positives > counts).any():
        found, most = labels[excess][0], counts[excess][0] if are_trials else 1
        fault = f"is {found:g} in a row where it can be at most {most:g}."
        advice = "" if are_trials else " If it is the number of positives, use trials=."
        raise _bad_target("unknown_outcome", target, fault + advice)
    both = np.concatenate([counts - positives, positives])
    kept = np.flatnonzero(both > 0)
    return kept % max(len(counts), 1), (kept >= len(counts)).astype(np.float64), both[kept]
