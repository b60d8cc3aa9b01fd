"""Numbers and times, short enough for a table. What is absent is blank."""

import json
import math

_FEW = 10


def fixed(number: float | None, places: int = 4) -> str:
    return "" if number is None else f"{number:z,.{places}f}"


def count(number: float | None) -> str:
    return fixed(number, 0)


def signed(number: float | None, places: int = 4) -> str:
    return "" if number is None else f"{number:+z,.{places}f}"


def interval(low: float | None, high: float | None) -> str:
    return "" if low is None else f"{fixed(low)} to {fixed(high)}"


def percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def significant(number: float | None, digits: int = 3) -> str:
    if number is None:
        return ""
    if 1000 <= abs(number) < 1e7:
        return count(number)
    return f"{number:#.{digits}g}".removesuffix(".") if number else "0"


def ratio(odds: float | None) -> str:
    """With enough digits to tell 1.0003 from 1, as a small unit needs."""
    if odds is None or not 0 < abs(odds - 1) < 0.01:
        return significant(odds)
    return fixed(odds, min(-math.floor(math.log10(abs(odds - 1))), 6))


def p_value(p: float | None) -> str:
    return "<0.001" if p is not None and p < 0.001 else fixed(p, 3)


def moment(timestamp: str | None) -> str:
    return (timestamp or "")[:16].replace("T", " ")


def value(cell: object) -> str:
    """A caller's own value, as they would write it."""
    return cell if isinstance(cell, str) else json.dumps(cell).removesuffix(".0")


def label(point: float | str) -> str:
    """A level as it is, and a number in few digits."""
    if isinstance(point, str):
        return point
    return f"{point:.0f}" if 1000 <= abs(point) < 1e7 else f"{point:.4g}"


def first_few(texts: list[str]) -> str:
    more = f" and {len(texts) - _FEW:,} more" if len(texts) > _FEW else ""
    return ", ".join(texts[:_FEW]) + more
