"""The 95% interval of a probability."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from logitd.arrays import Z_95, Floats, sigmoids
from logitd.errors import Invalid
from logitd.model.arrays import Columns
from logitd.model.covariance import combine
from logitd.model.version import Version
from logitd.scoring.scorer import Scorer

_ENTRIES_AT_ONCE = 2**19


def require_intervals(version: Version) -> None:
    if version.covariance is not None:
        return
    if version.fit is None:
        reason = "it was fitted elsewhere"
    elif version.fit.ci_method is None:
        reason = "a lasso, or a fit of words or of very many terms, has no standard errors"
    elif version.service_version == "0.1.0":
        reason = "release 0.1.0 stored no covariance. Train it again, with like="
    else:
        reason = "it has too many terms for their covariance to be stored"
    detail = f"Version {version.version} cannot give an interval: {reason}."
    raise Invalid("no_interval", detail)


def intervals(scorer: Scorer, values: Mapping[str, Any], log_odds: Floats) -> tuple[Floats, Floats]:
    """The lower and upper ends for some rows, from each input's column of values."""
    require_intervals(scorer.version)
    (intercept, *parts), effects = scorer.covariance_roots, scorer.version.effects
    errors, step = np.empty(len(log_odds)), math.ceil(_ENTRIES_AT_ONCE / intercept.size)
    for start in range(0, len(log_odds), step):
        rows = slice(start, start + step)
        columns = Columns({name: column[rows] for name, column in values.items()})
        mixed = intercept
        with np.errstate(over="ignore", invalid="ignore"):
            for effect, own in zip(effects, parts, strict=True):
                mixed = mixed + combine(own, effect.corners(scorer.scope, columns))
            errors[rows] = np.linalg.norm(mixed, axis=1)
    return sigmoids(log_odds - Z_95 * errors), sigmoids(log_odds + Z_95 * errors)
