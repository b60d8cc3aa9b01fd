"""How the training rows were spread, for drift to be measured against."""

import numpy as np

from logitd.model.expression import Floats
from logitd.model.inputs import Histogram

_BINS = 10
_ROWS_PER_BIN = 20


def histogram(values: Floats, weights: Floats) -> Histogram | None:
    """Bins of about equal weight. None if every value is missing.

    An edge lies midway between two values, so that rounding moves no value across it. A value
    that fills a bin alone has an edge on each side, so that movement away from it shows.
    """
    known = ~np.isnan(values)
    if not known.any():
        return None
    distinct, places = np.unique(values[known], return_inverse=True)
    below = np.cumsum(np.bincount(places, weights[known])) / weights[known].sum()
    bins = int(np.clip(len(places) // _ROWS_PER_BIN, 2, _BINS))
    ends = np.searchsorted(below, np.arange(1, bins) / bins)
    heavy = np.flatnonzero(np.diff(below, prepend=0) > 1 / bins)
    ends = np.unique(np.concatenate([ends, heavy, heavy - 1]))
    ends = ends[(ends >= 0) & (ends < len(distinct) - 1)]
    return Histogram(
        edges=((distinct[ends] + distinct[ends + 1]) / 2).tolist(),
        shares=np.diff(below[ends], prepend=0, append=1).clip(0, 1).round(6).tolist(),
    )
