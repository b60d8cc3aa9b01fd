"""Round amounts by which to move a number: in a sentence, on a slider and along an axis."""

import math

from logitd.model.inputs import NumberInput


def step(feature: NumberInput, slope: float = 0) -> float:
    """A round amount, near the one by which training rows differ from their average.

    A model that was fitted elsewhere does not say how its inputs vary, and its step is 1. The
    slope decides where a step would add too little or too much to be worth saying.
    """
    if feature.flag:
        return 1
    spread = feature.sd or _spread(feature)
    size = round_below(1.1 * spread) if spread else 1
    if abs(slope * size) > 5 or (not spread and 0 < abs(slope) < 0.05):
        size = round_below(1 / abs(slope))
    return _whole_if_needed(feature, size)


def notch(feature: NumberInput) -> float | None:
    """About a hundredth of the range that training saw, and no more than a step."""
    if feature.min is None or feature.max is None:
        return None
    hundredth = round_below(feature.max / 100 - feature.min / 100 or 1)
    return _whole_if_needed(feature, min(hundredth, step(feature)))


def round_below(amount: float) -> float:
    """The nearest of ..., 0.5, 1, 2, 5, 10, ... that is no larger."""
    digit, _, exponent = f"{min(amount, 1e300):e}".partition("e")
    return float(f"{max(n for n in (1, 2, 5) if n <= float(digit))}e{exponent}")


def ticks(feature: NumberInput, low: float, high: float) -> list[float]:
    """Up to seven round numbers between the ends."""
    size = _whole_if_needed(feature, round_below((high - low) / 2.6))
    return [size * n for n in range(math.ceil(low / size), math.floor(high / size) + 1)]


def _spread(feature: NumberInput) -> float:
    """In place of the standard deviation, which format 1 did not store."""
    edges = feature.histogram.edges if feature.histogram else []
    return (edges[-1] - edges[0]) / 2.5 if edges else 0


def _whole_if_needed(feature: NumberInput, amount: float) -> float:
    """A histogram's edges lie midway between two values, so between whole ones on a half."""
    if not (edges := feature.borders):
        return 1 if feature.flag else amount
    halves = all(abs(math.remainder(edge, 0.5)) < 1e-4 for edge in edges)
    is_whole = halves and edges[0].is_integer() and edges[-1] >= edges[0] + 2
    return max(amount, 1) if feature.flag or is_whole else amount
