"""Whether a number seems to be in another unit than before, from two versions' summaries of it.

A change of unit multiplies every measure of size and of spread alike. An outlier, a trend or a
new sample moves some of them and leaves the others, so all must agree.
"""

import numpy as np

from logitd.model.inputs import NumberInput

_GROSS = 3
_GROSS_IF_APART = 1.6  # pounds for kilograms: the usual values no longer overlap
_GROSS_WITHOUT_QUANTILES = 10  # a range alone is unsteady


def scale_factor(old: NumberInput, new: NumberInput) -> float | None:
    """How many times larger the values have become, if that is far beyond a new sample's doing."""
    if old.min is None or old.max is None or new.min is None or new.max is None:
        return None
    spreads = (old.sd, new.sd) if old.sd and new.sd else (old.max - old.min, new.max - new.min)
    was, now = _usual_values(old), _usual_values(new)
    if was and now:
        sizes = (max(map(abs, was)), max(map(abs, now)))
        measures = [sizes, spreads, (was[1] - was[0], now[1] - now[0])]
        bar = _GROSS_IF_APART if was[1] < now[0] or now[1] < was[0] else _GROSS
    else:
        sizes = (max(-old.min, old.max), max(-new.min, new.max))
        measures, bar = [sizes, spreads], _GROSS_WITHOUT_QUANTILES
    ratios = [after / before for before, after in measures if before and after]
    if len(ratios) < 2:
        return None
    return ratios[0] if min(ratios) >= bar or max(ratios) <= 1 / bar else None


def _usual_values(feature: NumberInput) -> tuple[float, float] | None:
    """About the 10th and 90th percentiles. None for a column that is nearly all one value."""
    if feature.histogram is None or max(feature.histogram.shares) > 0.75:
        return None
    below = np.cumsum(feature.histogram.shares[:-1])
    low, high = np.interp([0.1, 0.9], below, feature.histogram.edges).tolist()
    return low, high
