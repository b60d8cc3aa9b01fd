"""When two spellings are the same level, number or name, and finding a column by its name."""

import json
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from logitd.errors import Fault, Invalid
from logitd.phrases import listing, nearest, quote

# The patterns are shared with the table reader, so they keep to what both `re` and polars know.
_CURRENCY = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CAD|AUD|INR|BRL)"
_DIGITS = r"[0-9.,](?:[0-9.,'’\s]*[0-9.])?(?:[eE][-+]?[0-9]+)?"
DRESSED_NUMBER = (
    rf"^(?P<open>\(?)(?P<sign>[-+−]?)\s*{_CURRENCY}?\s*(?P<inner_sign>[-−]?)"
    rf"(?P<digits>{_DIGITS})(?P<last_sign>(?:\b-)?)\s*(?:%|{_CURRENCY})?(?P<close>\)?)$"
)
"""Digits with a sign at either end, a currency, a percent sign or an accountant's brackets."""
FULL_WIDTH = {chr(ord(narrow) + 0xFEE0): narrow for narrow in "0123456789.,+-%"}
"""The forms that East Asian keyboards type."""
_NARROWED = str.maketrans(FULL_WIDTH)
_WHOLE = r"[0-9]+|[1-9][0-9]{0,2}(?:[%s'’\s][0-9]{3})+"
_LAKHS = r"[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"
WITH_POINT = rf"^(?:{_WHOLE % ','}|{_LAKHS})?(?:\.[0-9]*)?(?:[eE][-+]?[0-9]+)?$"
WITH_COMMA = rf"^(?:{_WHOLE % '.'})?(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?$"
EITHER_WAY = r"^[^0-9.,]*[1-9][0-9]{0,2},[0-9]{3}[^0-9.,]*$"
"""`1,234`: a thousand and more, or one and a bit."""
GROUPING = {".": r"[,'’\s]", ",": r"[.'’\s]"}
"""What may stand between groups of digits, by decimal mark."""
FORMULA = r"^[\t\r]|^\s*[-=+@＝＋－＠]"
NUMERAL = r"^[-+]?[0-9]*[.,]?[0-9]+([eE][-+]?[0-9]+)?$"
"""A spreadsheet runs a cell that begins like a formula, unless it is such a numeral."""

_TRUTHS = {"true": True, "1": True, "y": True, "t": True}
_TRUTHS |= {"false": False, "0": False, "-0": False, "n": False, "f": False}
_SYNONYMS = {"yes": "true", "no": "false"}
_WHOLE_WITH_ZEROS = re.compile(r"(-?(?:0|[1-9][0-9]*))[.,]0{1,2}|(-?(?:0|[1-9][0-9]*))\.0+")
_OWN_FIELDS = {"probability", "label", "outcome", "warnings", "error", "explanation"}
_OWN_FIELDS |= {"probability_low", "probability_high"}
_OWN_FIELDS |= {"model", "version", "positive", "threshold", *(f"reason_{n}" for n in "1234")}
_LONGEST_PREFIX = 100  # each key under it holds a copy


def fold(text: str) -> str:
    """The text without regard to spacing, letter case or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def spell(value: object) -> str:
    """A JSON value as a table would hold it."""
    if isinstance(value, str):
        return value
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e16:
        return str(int(value))
    return json.dumps(value, ensure_ascii=False)


def inert(text: str) -> str:
    """With an apostrophe in front, if a spreadsheet would run it as a formula."""
    return f"'{text}" if re.search(FORMULA, text) and not re.search(NUMERAL, text) else text


def tidy_level(text: str) -> str:
    """A level as it is shown: trimmed, composed, and `1` for `1.0`."""
    text = unicodedata.normalize("NFC", text.strip())
    whole = _WHOLE_WITH_ZEROS.fullmatch(text)
    if not whole:
        return text
    digits = whole[1] or whole[2]
    return "0" if digits == "-0" else digits


def unquoted(text: str) -> str:
    """The text without a pair of quote marks around it."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def level_key(value: object) -> str:
    """What all spellings of one level have in common."""
    key = fold(tidy_level(spell(value)))
    return _SYNONYMS.get(key, key)


def truth(value: object) -> bool | None:
    """What a spelling of yes or no says. None for any other value."""
    return _TRUTHS.get(level_key(value))


def level_order(level: str) -> tuple[bool, float, str]:
    """Numbers sort by value, and before words."""
    number = read_number(level)
    return number is None, number or 0.0, fold(level)


def read_number(text: str) -> float | None:
    """The finite number that a text spells. None if it spells none, or could be either of two."""
    text = text if text.isascii() else text.translate(_NARROWED)
    parts = re.match(DRESSED_NUMBER, text.strip()) if len(text) < 400 else None
    if not parts or len(parts["open"]) != len(parts["close"]) or re.match(EITHER_WAY, text):
        return None
    for mark, pattern in ((".", WITH_POINT), (",", WITH_COMMA)):
        if re.match(pattern, parts["digits"]):
            try:
                number = float(re.sub(GROUPING[mark], "", parts["digits"]).replace(",", "."))
            except ValueError:
                return None
            negative = parts["open"] or parts["inner_sign"] or parts["last_sign"]
            negative = negative or parts["sign"] in ("-", "−")
            return (-number if negative else number) if math.isfinite(number) else None
    return None


def are_numbers_with_fractions(texts: Iterable[str]) -> bool:
    """Whether every text is a number, and some are not whole."""
    numbers = list(map(read_number, texts))
    return None not in numbers and any(number % 1 for number in numbers if number)


def spells_number(text: str) -> bool:
    """Whether a text is a number, even one that needs a decimal mark to say which."""
    return read_number(text) is not None or bool(re.match(EITHER_WAY, text))


class Vocabulary(NamedTuple):
    """The levels that a column's spellings stand for."""

    levels: list[str]
    """In order, each in its commonest spelling."""
    codes: dict[str, int]
    """The level of each spelling."""

    @staticmethod
    def of(texts: Mapping[str, int]) -> "Vocabulary":
        keys = {text: level_key(text) for text in texts}
        shown: dict[str, str] = {}
        for text in sorted(texts, key=lambda text: (-texts[text], text)):
            shown.setdefault(keys[text], tidy_level(text))
        ordered = sorted(shown, key=lambda key: level_order(shown[key]))
        indexes = {key: index for index, key in enumerate(ordered)}
        return Vocabulary([shown[key] for key in ordered], {t: indexes[k] for t, k in keys.items()})


class Levels:
    """Finds which of some known values a cell means: the one that training would join it with."""

    def __init__(self, levels: Iterable[object], by_number: bool = False) -> None:
        """With `by_number`, as in versions from 0.1.0, `2134` also finds `02134`."""
        keys = [level_key(level) for level in levels]
        self.keys = {key: index for index, key in enumerate(keys)}
        """The level that each `level_key` means."""
        if all(key in _TRUTHS for key in keys) and len({_TRUTHS[key] for key in keys}) == len(keys):
            by_truth = {_TRUTHS[key]: index for index, key in enumerate(keys)}
            self.keys = {k: by_truth[said] for k, said in _TRUTHS.items() if said in by_truth}
        self.keys = _aliases(keys, unquoted) | self.keys
        if by_number:
            self.keys = _aliases(keys, _plainest) | self.keys

    def find(self, value: object) -> int | None:
        return self.keys.get(level_key(value))


def _aliases(keys: list[str], respell: Callable[[str], object]) -> dict[str, int]:
    """The other spelling of each level that has one, unless two levels would have the same."""
    others = [(level_key(new), at) for at, key in enumerate(keys) if (new := respell(key)) != key]
    counts = Counter(alias for alias, _ in others)
    return {alias: index for alias, index in others if counts[alias] == 1}


def _plainest(key: str) -> str | float:
    number = read_number(key)
    return key if number is None or abs(number) >= 1e15 else number


class Missing:
    """Knows the spellings of a missing value."""

    def __init__(self, na_values: Iterable[str]) -> None:
        self.texts = {text.strip().lower() for text in na_values} | {""}
        self.numbers = {n for text in self.texts if (n := read_number(text)) is not None}

    def __contains__(self, value: object) -> bool:
        if isinstance(value, str):
            text = value.strip()
            if text.lower() in self.texts:
                return True
            return bool(self.numbers) and read_number(text) in self.numbers
        return value is None or (type(value) in (int, float) and value in self.numbers)


# Columns' names


def kept_name(name: str, further: Iterable[str]) -> str:
    """What a kept column is called, so as to hide none of the answer's usual or further fields."""
    return f"input_{name}" if fold(name) in {*_OWN_FIELDS, *map(fold, further)} else name


def flattened(row: dict[str, Any]) -> dict[str, Any]:
    """The row with the values of its nested objects under names such as `account.months`."""
    flat: dict[str, Any] = {}
    for name, value in _leaves(row, ""):
        if name in flat:
            detail = f"A row has {quote(name)} both as a key and in a nested object. Send it once."
            raise Invalid.about(name, "duplicate_column", detail)
        flat[name] = value
    return flat


def with_nested_values(row: Any) -> Any:
    """A caller's row, with its nested values added under the names that `flattened` gives."""
    return dict(_leaves(row, "")) | row if isinstance(row, dict) else row


def names_by_object(names: Iterable[str]) -> dict[str, list[str]]:
    """The names that each nested object would hold, as `account` does `account.months`."""
    objects: dict[str, list[str]] = {}
    for name in names:
        for dot in re.finditer(r"\.", name[: _LONGEST_PREFIX + 1]):
            objects.setdefault(name[: dot.start()], []).append(name)
    return objects


def _leaves(row: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in row.items():
        name = prefix + key
        if isinstance(value, dict) and len(name) <= _LONGEST_PREFIX:
            yield from _leaves(value, f"{name}.")
        else:
            yield name, value


def find_columns(wanted: Sequence[str], present: Iterable[str], role: str) -> list[str]:
    """The spelling that each wanted name has among those present.

    `role` says in a message what the name was wanted as, such as "The target".
    """
    spellings: dict[str, list[str]] = {}
    for name in present:
        spellings.setdefault(fold(name), []).append(name)
    found = [spellings.get(fold(name), []) for name in wanted]
    for name, matches in zip(wanted, found, strict=True):
        if len(matches) > 1 and name not in matches:
            detail = f"{role} {quote(name)} could be any of {listing(matches)}. Send it once."
            raise Invalid.about(name, "duplicate_column", detail)
    if all(found):
        return [n if n in matches else matches[0] for n, matches in zip(wanted, found, strict=True)]

    sent = [matches[0] for matches in spellings.values()]
    used = {matches[0] for matches in found if matches}
    spare = [name for name in sent if name not in used][:200]
    absent = [name for name, matches in zip(wanted, found, strict=True) if not matches]
    # Looking for a slip is slow, and where many names are absent it is not the cause.
    faults = [_absent(name, spare if at < 3 else [], role) for at, name in enumerate(absent[:20])]
    detail = " ".join(fault["message"] for fault in faults)
    raise Invalid("missing_column", f"{detail} Received: {listing(sent) or 'nothing'}.", faults)


def _absent(name: str, spare: list[str], role: str) -> Fault:
    slip = nearest(name, spare)
    hint = f" Is {quote(slip)} meant for it?" if slip else ""
    return {"column": name, "message": f"{role} {quote(name)} is missing.{hint}"}
