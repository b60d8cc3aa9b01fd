"""The levels of a category, from the spellings that its column has."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from logitd.model.spelling import level_key, level_order, tidy_level
from logitd.model.version import Note
from logitd.phrases import listing, quote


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
        indexes = {key: index for index, key in enumerate(ordered)}
        return Vocabulary([shown[key] for key in ordered], {t: indexes[k] for t, k in keys.items()})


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
