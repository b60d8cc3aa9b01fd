"""Where the marks of an effect's drawing lie, as percentages of the width and the height."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitd.model.effects import Point
from logitd.model.inputs import AnyInput, NumberInput
from logitd.model.version import Coefficient, Version
from logitd.scoring.profiles import Label, Profile
from logitd.web.pages.findings import named, notch, stride, ticks
from logitd.web.pages.wording import figure, percent, times

_MOST_LABELS = 24
_MOST_WORDS = 10
_MOST_CELLS_A_SIDE = 13
_FURTHEST = math.log(1e6)
_FACTORS = (2, 5, 10, 20, 50, 100)
_VISIBLE_FALL = 0.002
_MOST_ROWS = 200
_MOST_OF_AN_EFFECT = 50


class Scale(NamedTuple):
    low: float
    high: float

    def position(self, value: float) -> float:
        """What lies beyond an end is drawn at that end."""
        return round(100 * min(max((value - self.low) / (self.high - self.low), 0), 1), 2)


class OddsScale(NamedTuple):
    """From dividing the odds by `factor` to multiplying them by it."""

    factor: int

    @staticmethod
    def around(log_odds: list[float]) -> "OddsScale":
        furthest = max(map(abs, log_odds), default=0)
        return OddsScale(next((n for n in _FACTORS if math.log(n) >= furthest), _FACTORS[-1]))

    def position(self, log_odds: float) -> float:
        return Scale(-math.log(self.factor), math.log(self.factor)).position(log_odds)


class Plot(NamedTuple):
    """A line between two axes. An effect's has a band, and the spread of the training rows."""

    line: str
    across: list[tuple[float, str]]
    """Each tick's position and text."""
    down: list[tuple[float, str]]
    band: str = ""
    spread: Sequence[tuple[float, float, float]] = ()
    """Each bar's left edge, width and height."""


class Dots(NamedTuple):
    """A dot for each label, with its interval."""

    points: list[Point]
    scale: OddsScale
    left_out: int


class WordLists(NamedTuple):
    raising: list[Point]
    lowering: list[Point]
    strongest: float


class HeatMap(NamedTuple):
    inputs: list[AnyInput]
    """The input that runs across, and the one that runs down."""
    across: list[Label]
    down: list[Label]
    cells: list[tuple[int, int, float | None]]
    """Each one's column, row and log-odds. None for a combination that training never saw."""
    furthest: float
    """The log-odds that get the full colour."""


def drawing(profile: Profile) -> Plot | Dots | WordLists | HeatMap | None:
    """None where a sentence says all there is, or the range of a number is not known."""
    feature = profile.inputs[0]
    if profile.shape == "pair":
        return _heat_map(profile)
    if feature.type == "text":
        return _word_lists(profile)
    if len(profile.places) < 2:
        return None
    if profile.shape == "number" and feature.type == "number" and not feature.flag:
        return None if feature.min is None else _plot(profile, feature)
    return _dots(profile)


def _plot(profile: Profile, feature: NumberInput) -> Plot:
    """An outlier is left off, so that it does not squeeze all other rows into a corner."""
    numbers, usual = profile.numbers, profile.usual_numbers
    margin = (usual[-1] - usual[0]) / 2
    x = Scale(max(numbers[0], usual[0] - margin), min(numbers[-1], usual[-1] + margin))
    shown = [x.low, *(number for number in numbers if x.low < number < x.high), x.high]
    rows = [
        (p["log_odds"], p.get("low", math.nan), p.get("high", math.nan)) for p in profile.points
    ]
    line, low, high = (
        np.interp(shown, numbers, column).tolist() for column in zip(*rows, strict=True)
    )
    has_band = not math.isnan(low[0])
    y, down = _odds_axis(line, low + high if has_band else [])

    def path(heights: list[float]) -> list[str]:
        return [f"{x.position(at)},{y.position(up)}" for at, up in zip(shown, heights, strict=True)]

    return Plot(
        line=" ".join(path(line)),
        band=" ".join(path(low) + path(high)[::-1]) if has_band else "",
        spread=_spread(feature, x),
        across=[(x.position(tick), figure(tick, 6)) for tick in ticks(*x, feature)],
        down=down,
    )


def share_plot(points: Iterable[tuple[float, float]]) -> Plot:
    """One share against another, as in a ROC curve."""
    x, y, quarters = Scale(0, 1), Scale(1, 0), (0, 0.25, 0.5, 0.75, 1)
    return Plot(
        line=" ".join(f"{x.position(across)},{y.position(up)}" for across, up in points),
        across=[(x.position(share), percent(share)) for share in quarters],
        down=[(y.position(share), percent(share)) for share in quarters],
    )


def loss_plot(trace: list[float]) -> Plot | None:
    """None if the loss hardly falls, as when a fit starts where an earlier one ended."""
    if not trace or (fall := max(trace) - trace[-1]) < _VISIBLE_FALL:
        return None
    x, y = Scale(0, len(trace) - 1), Scale(max(trace) + fall / 20, trace[-1] - fall / 20)
    return Plot(
        line=" ".join(f"{x.position(step)},{y.position(loss)}" for step, loss in enumerate(trace)),
        across=[(x.position(step), figure(step)) for step in ticks(*x) if step % 1 == 0],
        down=[(y.position(loss), figure(loss)) for loss in ticks(y.high, y.low)],
    )


def _odds_axis(line: list[float], band: list[float]) -> tuple[Scale, list[tuple[float, str]]]:
    """It runs from the top down, and a wide band may stretch it only so far."""
    top = min(max(math.log(2), *line, *band), max(0, *line) + 1.5, _FURTHEST)
    bottom = max(min(-math.log(2), *line, *band), min(0, *line) - 1.5, -_FURTHEST)
    unit = next(math.log(n) for n in (2, 3, 10, 100) if top - bottom <= 6.5 * math.log(n))
    scale = Scale(top + (top - bottom) / 20, bottom - (top - bottom) / 20)
    marks = [unit * n for n in range(math.ceil(bottom / unit), math.floor(top / unit) + 1)]
    return scale, [(scale.position(mark), times(mark)) for mark in marks]


def _spread(feature: NumberInput, x: Scale) -> list[tuple[float, float, float]]:
    """The histogram. A bar is at least a fiftieth wide, so that one common value hides no other."""
    if feature.histogram is None or feature.min is None or feature.max is None:
        return []
    margin = (notch(feature) or 0) / 2  # a whole number's bin reaches half a unit to each side
    bins = pairwise([feature.min - margin, *feature.histogram.edges, feature.max + margin])
    bars = [
        (x.position(low), x.position(high), share / max(high - low, (x.high - x.low) / 50))
        for (low, high), share in zip(bins, feature.histogram.shares, strict=True)
    ]
    tallest = max(density for _, _, density in bars)
    return [
        (left, round(max(right - left, 1), 2), round(max(100 * density / tallest, 4)))
        for left, right, density in bars
    ]


def _dots(profile: Profile) -> Dots:
    indices = range(len(profile.points))
    commonest = heapq.nlargest(_MOST_LABELS, indices, profile.shares.__getitem__)
    points = [profile.points[index] for index in sorted(commonest)]
    feature = profile.inputs[0]
    left_out = len(feature.levels) - len(points) if feature.type == "category" else 0
    return Dots(points, OddsScale.around([point["log_odds"] for point in points]), left_out)


def _word_lists(profile: Profile) -> WordLists:
    ranked = sorted(profile.points, key=lambda point: -abs(point["log_odds"]))
    return WordLists(
        [point for point in ranked if point["log_odds"] > 0][:_MOST_WORDS],
        [point for point in ranked if point["log_odds"] < 0][:_MOST_WORDS],
        abs(ranked[0]["log_odds"]),
    )


def _heat_map(profile: Profile) -> HeatMap:
    """Labels are easier to read down the side, so a number runs across, or the fewer labels."""
    sides = [_side(profile, axis) for axis in (0, 1)]
    x, y = sorted((0, 1), key=lambda at: len(sides[at]) if isinstance(sides[at][0], str) else 0)
    across, down = sides[x], sides[y]
    if not isinstance(down[0], str):
        down.reverse()
    cells = [
        (
            across.index(point["at"][x]),
            down.index(point["at"][y]),
            point["log_odds"] if share else None,
        )
        for point, share in zip(profile.points, profile.shares, strict=True)
        if point["at"][x] in across and point["at"][y] in down
    ]
    furthest = max([math.log(1.5), *(abs(log_odds or 0) for _, _, log_odds in cells)])
    return HeatMap([profile.inputs[x], profile.inputs[y]], across, down, cells, furthest)


def _side(profile: Profile, axis: int) -> list[Label]:
    """One input's commonest numbers or labels, in their order."""
    shares = defaultdict[Label, float](float)
    for point, share in zip(profile.points, profile.shares, strict=True):
        shares[point["at"][axis]] += share
    kept = heapq.nlargest(_MOST_CELLS_A_SIDE, shares, shares.__getitem__)
    return [label for label in shares if label in kept]


# The coefficients as odds ratios, each over a step that is worth talking about


class OddsRatio(NamedTuple):
    """A coefficient and its interval, in log-odds over the step."""

    coefficient: Coefficient
    comparison: str
    log_odds: float
    low: float | None
    high: float | None


class OddsTable(NamedTuple):
    rows: list[OddsRatio]
    scale: OddsScale
    left_out: int


def odds_table(profiles: list[Profile]) -> OddsTable:
    """In the order of the effects. Of an effect with many terms, only the strongest.

    Words are left out, as a text has no "one more" of a word.
    """
    profiles = [profile for profile in profiles if profile.inputs[0].type != "text"]
    steps = {profile.name: stride(profile)[1] for profile in profiles if profile.slope is not None}
    rows = [_odds_ratio(x, term, steps) for x in profiles for term in _strongest(x)][:_MOST_ROWS]
    scale = OddsScale.around(
        [end or 0 for row in rows for end in (row.log_odds, row.low, row.high)]
    )
    return OddsTable(
        rows, scale, sum(len(profile.coefficients) for profile in profiles) - len(rows)
    )


def zero_terms(version: Version) -> tuple[int, int]:
    """How many terms are exactly zero, and how many there are.

    A fit by L-BFGS may be too large to list its terms, so they are counted in the effects' tables.
    The last cell of a table with an axis is the average row's, and is no term.
    """
    terms = [term.estimate for term in version.coefficients[1:]]
    if version.fit and version.fit.solver == "lbfgs":
        terms = [
            value for effect in version.effects for value in effect.values[:-1] or effect.values
        ]
    return terms.count(0), len(terms)


def _strongest(profile: Profile) -> list[Coefficient]:
    if len(profile.coefficients) <= _MOST_OF_AN_EFFECT:
        return profile.coefficients
    return heapq.nlargest(_MOST_OF_AN_EFFECT, profile.coefficients, lambda term: abs(term.estimate))


def _odds_ratio(profile: Profile, coefficient: Coefficient, steps: dict[str, float]) -> OddsRatio:
    feature, size, comparison = profile.inputs[0], 1.0, ""
    if feature.type == "number" and coefficient.term == feature.name:
        _, size = stride(profile)
        comparison = "1 against 0" if feature.flag else f"per {figure(size)} more"
    elif profile.shape == "pair":
        own = {name: steps[name] for name in profile.effect.inputs if name in steps}
        comparison = " and ".join(f"per {figure(step)} more {name}" for name, step in own.items())
        size = math.prod(own.values())
    elif len(profile.places) == 1:
        comparison = "against the average effect" if profile.effect.importance is not None else ""
    elif feature.type == "category" and feature.reference and profile.shape == "labels":
        comparison = f"against {named(feature, feature.reference)}"
    if profile.partners:
        comparison += " (its pairs add to this)"
    ends = (coefficient.ci_low, coefficient.ci_high)
    low, high = (None if end is None else end * size for end in ends)
    return OddsRatio(coefficient, comparison, coefficient.estimate * size, low, high)
