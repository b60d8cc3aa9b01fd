"""Which cells an export can score, without the service's loose matching.

An export looks a text up exactly, and gives no score where the service might give another.
"""

import string
import unicodedata
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from logitd.errors import Invalid
from logitd.model.inputs import OTHER, CategoryInput, DateInput, Input, Rules
from logitd.model.inputs.date import PARTS
from logitd.model.spelling import Levels, fold, read_number
from logitd.phrases import quote

LARGEST_NUMBER = 1e100
"""An export scores no number beyond this, so that its arithmetic cannot overflow."""
_ASCII = "".join(sorted(set(string.ascii_letters + string.punctuation + " ") - {"%"}))
_TRUTHS = ("true", "false", "1", "0", "yes", "no", "y", "n", "t", "f")
V = TypeVar("V")


class Unseen(NamedTuple):
    """A text is surely unseen if one alphabet has all its characters, and it is no lookalike."""

    code: int
    alphabets: list[str]
    lookalikes: list[str]
    """To be compared without regard to letter case, spaces and leading zeros."""


def exact_codes(feature: CategoryInput, na_values: list[str], rules: Rules) -> dict[str, int]:
    """The levels, the missing values, and how a numeric or a boolean column prints a level."""
    whole = [level for level in feature.levels if level.lstrip("-").isdecimal()]
    printed = [f"{level}.{'0' * zeros}" for level in whole for zeros in (1, 2, 3, 4)]
    printed = [text for text in (*printed, *_TRUTHS[:4]) if feature.find(text) is not None]
    texts = [*feature.levels, *feature.retired, *printed, "", *na_values]
    readings = {text: feature.read(text or None, rules) for text in texts}
    return {text: reading.value for text, reading in readings.items() if not reading.error}


def unseen(feature: CategoryInput, rules: Rules) -> Unseen | None:
    """None if the service refuses an unseen level."""
    if not (feature.pooled or OTHER in feature.retired or rules.on_unknown == "average"):
        return None
    keys = {*Levels(feature.levels).keys, *map(fold, rules.missing.texts)}
    keys |= {word for word in _TRUTHS if feature.find(word) is not None}
    numbers = {n for key in keys if (n := read_number(key)) is not None} | rules.missing.numbers
    keys |= {str(int(number)) for number in numbers if number.is_integer()}
    # Beside ASCII, the safe characters are the levels' own lower-case letters and punctuation,
    # which folding leaves as they are, and accented letters that fold to nothing in any level.
    known = "".join(keys)
    own = {x for x in known if unicodedata.category(x).startswith(("Ll", "P"))}
    own |= {x for x in map(chr, range(0xC0, 0x180)) if fold(x) not in known}
    letters = _ASCII + "".join(sorted(x for x in own if not x.isascii()))
    # Digits among other characters could spell a known number, as $1,000.00 does.
    alphabets = [letters, string.digits] if numbers else [letters + string.digits]
    code = feature.codes[OTHER] if feature.pooled else feature.unknown_value
    return Unseen(code, alphabets, sorted({key.lstrip("0 ") for key in keys}))


def unmoved_zones(feature: DateInput) -> list[str] | None:
    """How a time may end, if the service is to take its clock as written. None for any way."""
    if not feature.offsets:
        return None
    short = [x for at in feature.offsets for x in (at.replace(":", ""), at.removesuffix(":00"))]
    return sorted({"", *feature.offsets, *short, *["Z"] * ("+00:00" in feature.offsets)})


def date_arithmetic(floor: Callable[..., V], year: V, month: V, day: V, hour: V) -> tuple[V, V]:
    """A date's code, and how many days its month has left, which is negative if it is no date.

    `floor((k, x), ..., plus=c, over=d)` is the back end's floor((k * x + ... + c) / d).
    """

    def first_of(month: V) -> V:
        """The days from 1 March of the year 0. Years start in March, so leap days come last."""
        early = floor((-1, month), plus=14, over=12)
        years = floor((1, year), (-1, early))
        leap_days = [(k, floor((1, years), over=n)) for k, n in ((1, 4), (-1, 100), (1, 400))]
        in_year = floor((153, month), (12 * 153, early), plus=2 - 3 * 153, over=5)
        return floor((365, years), *leap_days, (1, in_year))

    days = floor((1, first_of(month)), (1, day), plus=1)  # a multiple of 7 on Mondays
    weekday = floor((1, days), (-7, floor((1, days), over=7)))
    months, weekdays = PARTS["month"].stride, PARTS["weekday"].stride
    code = floor((months, month), (weekdays, weekday), (1, hour), plus=-months)
    return code, floor((1, first_of(floor((1, month), plus=1))), (-1, days), plus=1)


def no_export(feature: Input, form: str) -> Invalid:
    detail = (
        f"The input {quote(feature.name)} is a text, and {form} cannot split it into words as the "
        "service does. Export the model as JSON, or train one without text."
    )
    return Invalid.about(feature.name, "not_exportable", detail)
