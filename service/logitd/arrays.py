"""The kinds of array that the model and its fit both speak of."""

from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Codes = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Z_95 = NormalDist().inv_cdf(0.975)


def sigmoids(log_odds: Floats) -> Floats:
    probabilities: Floats = 1 / (1 + np.exp(np.minimum(-log_odds, 700)))
    return probabilities


def weighted(values: Floats, weights: Floats | None) -> Floats:
    return values if weights is None else values * weights
