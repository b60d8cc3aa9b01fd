"""The API's messages and notes, with each option called what the forms call it."""

import re

from logitd.model.version import Note
from logitd.options import ALL_OTHERS

LABELS = {
    "target": "Column to predict",
    "positive": "Outcome to give the chance of",
    "negative": "Set against",
    "form": "Shape of the effects",
    "na_values": "Codes for a missing value",
    "columns": "Column names",
    "decimal": "Decimal mark",
    "sheet": "Sheet",
    "encoding": "Text encoding",
    "on_unknown": "A value that training never saw",
}
"""The forms' fields, by the options that they set."""

CHOICES = {
    "form": {"linear": "Straight lines", "curves": "Curves", "pairs": "Curves and pairs of inputs"},
    "decimal": {"point": "Point, as in 1.5", "comma": "Comma, as in 1,5"},
    "on_unknown": {"average": "Score it as average"},
    "negative": {ALL_OTHERS: "all the others"},
}
"""What the fields call their values."""

ROLES = {
    "numeric": "Number",
    "categorical": "Category",
    "text": "Text",
    "dates": "Date",
    "group": "Group",
    "time": "Time",
    "exclude": "Leave out",
}
"""What a column can be marked as, by the option that then names it."""

_QUOTED = r"""(?<!\w)'[^']*'|"[^"]*\""""
_OPTION = rf"(?<![\w=:-])(?P<option>{'|'.join(LABELS | ROLES)})=(?P<value>[\w*]+(?:,\w+)*)?"
_IN_A_ROLE = rf"\b(?:(?P<verb>[Nn])ame (?P<what>it|them|the column) )?in (?=(?:{'|'.join(ROLES)})=)"
_PHRASES = re.compile(f"{_QUOTED}|(?P<role>{_IN_A_ROLE})|{_OPTION}")


def for_the_form(message: str) -> str:
    """A user's own text stands in quotes, and is left as it is."""
    return _PHRASES.sub(_reworded, message)


def _reworded(phrase: re.Match[str]) -> str:
    if phrase["role"]:
        verb = {"N": "Mark", "n": "mark"}.get(phrase["verb"])
        return f"{verb} {phrase['what']} as " if verb else "as "
    if not phrase["option"]:
        return phrase[0]
    label = (LABELS | ROLES)[phrase["option"]]
    value = CHOICES.get(phrase["option"], {}).get(phrase["value"], phrase["value"])
    return f"“{label}: {value}”" if value else f"“{label}”"


def by_code(notes: list[Note]) -> list[tuple[Note, list[Note]]]:
    """The first note of each code, in their order, with the others that are like it."""
    alike: dict[str, list[Note]] = {}
    for note in notes:
        alike.setdefault(note.code, []).append(note)
    return [(first, others) for first, *others in alike.values()]
