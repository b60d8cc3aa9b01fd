"""What each kind of figure promises, and whether the figures of many repetitions kept it."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.stats import t as student

_ROUNDING = 1e-7
_ALLOWANCE = 2.5
"""A promise is broken if the measure misses it by so many of the simulation's standard errors."""


class Promise(NamedTuple):
    words: str
    low: float = -np.inf
    high: float = np.inf


COVERS = Promise("covers", low=0.92)
WIDTH = Promise("width against an oracle's", high=1.5)
FALSE_FINDING = Promise("finds an effect that is not there", high=0.07)
FINDS = Promise("finds a clear effect", low=0.9)
# A fold learns from fewer rows than the served model, so its figure may be a little worse.
FLATTERY = Promise("better than on fresh rows by", low=-0.03, high=0.01)
FALSE_ALARM = Promise("on unchanged traffic", high=0.01)
ALARM = Promise("after a clear change", low=0.9)
SAME = Promise("differs by", high=1e-5)


class Result(NamedTuple):
    figure: str
    promise: Promise
    measure: float
    error: float

    @property
    def holds(self):
        slack = _ALLOWANCE * self.error
        return self.promise.low - slack <= self.measure <= self.promise.high + slack

    def __str__(self):
        verdict = "" if self.holds else "  BROKEN"
        return f"{self.figure}: {self.promise.words} {self.measure:.3g} ± {self.error:.1g}{verdict}"


class Ledger:
    """The figures of one world. Each entry is of one repetition, so entries are independent."""

    def __init__(self, groups=0):
        self._entries = defaultdict(list)
        self._widths = defaultdict(list)
        self._quantile = student.ppf(0.975, groups - 1 if groups else np.inf)

    def note(self, figure, promise, values):
        if np.size(values):
            self._entries[figure, promise].append(np.mean(values))

    def intervals(self, figure, truths, estimates, lows, highs):
        truths, estimates, lows, highs = np.array([truths, estimates, lows, highs], float)
        self.note(figure, COVERS, (lows - _ROUNDING <= truths) & (truths <= highs + _ROUNDING))

    def width(self, figure, target, truths, estimates, lows, highs):
        """The oracle knows the size of the estimate's error, and has as many groups to go by."""
        truths, estimates, lows, highs = np.array([truths, estimates, lows, highs], float)
        margins, errors = (highs - lows) / 2, estimates - truths
        self._widths[figure, target].append([np.mean(margins), np.mean(np.abs(errors))])

    def absorb(self, other):
        for ours, theirs in ((self._entries, other._entries), (self._widths, other._widths)):
            for key, values in theirs.items():
                ours[key] += values

    def results(self):
        results = []
        for (figure, promise), values in self._entries.items():
            if promise == SAME:
                results.append(Result(figure, promise, max(values), 0))
            else:
                results.append(Result(figure, promise, np.mean(values), _error(values, promise)))
        widest = {}
        for (figure, _), pairs in self._widths.items():
            margins, errors = np.array(pairs).T
            # The mean size of a normal error is its standard deviation times sqrt(2 / pi).
            ratio = margins.mean() / (self._quantile * np.sqrt(np.pi / 2) * errors.mean())
            spread = np.std(margins / margins.mean() - errors / errors.mean())
            result = Result(figure, WIDTH, ratio, ratio * spread / np.sqrt(len(pairs)))
            widest[figure] = max(widest.get(figure, result), result, key=_surely_as_wide)
        return sorted([*results, *widest.values()])


def _surely_as_wide(result):
    return result.measure - _ALLOWANCE * result.error


def _error(values, promise):
    """Of a yes or no, it is the error that a rate which just keeps the promise would have."""
    if set(values) <= {0, 1}:
        rate = promise.high if promise.low < 0 else promise.low
        return np.sqrt(rate * (1 - rate) / len(values))
    return np.std(values) / np.sqrt(len(values))
