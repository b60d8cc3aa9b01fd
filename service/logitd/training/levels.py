"""The levels of a column of text, and the two outcomes of a target."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from logitd.errors import Invalid, listing, quote
from logitd.model.spelling import Levels, level_key, level_order, spell, tidy_level, truth
from logitd.model.version import Note
from logitd.options import TrainOptions, Value

ALL_OTHERS = "*"
UNLABELLED, OTHER_OUTCOME = -1, -2


@dataclass(frozen=True)
class Vocabulary:
    levels: list[str]
    """In order, each in its commonest spelling."""
    codes: dict[str, int]
    """The level of each spelling."""

    @staticmethod
    def of(texts: Counter[str]) -> "Vocabulary":
        keys = {text: level_key(text) for text in texts}
        shown: dict[str, str] = {}
        for text in sorted(texts, key=lambda text: (-texts[text], text)):
            shown.setdefault(keys[text], tidy_level(text))
        ordered = sorted(shown, key=lambda key: level_order(shown[key]))
        places = {key: place for place, key in enumerate(ordered)}
        return Vocabulary([shown[key] for key in ordered], {t: places[k] for t, k in keys.items()})


def spelling_notes(name: str, vocabulary: Vocabulary) -> Iterator[Note]:
    """Spellings that were joined and may differ in meaning, and the other way round."""
    if cased := _alike({text.strip() for text in vocabulary.codes}, str.casefold):
        message = (
            f"In {quote(name)}, values that differ only in letter case are one level: "
            f"{listing(cased)}. If they mean different things, rename them."
        )
        yield Note(code="levels_merged", column=name, message=message)
    if marked := _alike(vocabulary.levels, lambda level: level.rstrip(".,;:!").casefold()):
        message = (
            f"{quote(name)} has levels that differ only in punctuation, and each has its own "
            f"term: {listing(marked)}. If they mean the same, correct the table."
        )
        yield Note(code="similar_levels", column=name, message=message)


def _alike(texts: Collection[str], key: Callable[[str], str]) -> list[str]:
    counts = Counter(map(key, texts))
    return sorted((text for text in texts if counts[key(text)] > 1), key=lambda x: (key(x), x))


@dataclass(frozen=True)
class Outcomes:
    positive: Value
    negative: Value
    labels: dict[str, int]
    """1, 0 or `OTHER_OUTCOME` for each spelling in the target column."""
    notes: list[Note]


def choose_outcomes(
    target: str, texts: Counter[str], options: TrainOptions, earlier: Value | None
) -> Outcomes:
    """`earlier` is the positive outcome of the previous version on the same target."""
    vocabulary = Vocabulary.of(texts)
    levels, notes = vocabulary.levels, []
    if len(levels) < 2:
        found = f"only the value {quote(levels[0])}" if levels else "no values"
        raise _bad_target("one_class", target, f"has {found}. Send rows with both outcomes.")
    finder = Levels(levels)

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
            "negative=, or set positive= and negative=* for one against the rest.",
        )
    if positive is None and negative is not None:
        positive = 1 - negative
    if positive is None and earlier is not None:
        positive = finder.find(earlier)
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

    labels = {
        text: 1 if code == positive else 0 if negative in (code, None) else OTHER_OUTCOME
        for text, code in vocabulary.codes.items()
    }
    other = f"not {levels[positive]}" if negative is None else levels[negative]
    return Outcomes(*_typed(levels[positive], other), labels, notes)


def _typed(positive: str, negative: str) -> tuple[Value, Value]:
    """The pair as JSON would hold it: whole numbers, true and false, or else text."""
    if {positive, negative} == {spell(True), spell(False)}:
        return positive == "true", negative == "true"
    if all(re.fullmatch(r"0|-?[1-9][0-9]{0,14}", outcome) for outcome in (positive, negative)):
        return int(positive), int(negative)
    return positive, negative


def _bad_target(code: str, target: str, fault: str) -> Invalid:
    detail = f"The target {quote(target)} {fault}"
    return Invalid(code, detail, [{"column": target, "message": detail}])
