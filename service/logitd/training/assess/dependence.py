"""Whether rows of one group, or rows near in time, are more alike than the model explains."""

import numpy as np

from logitd.model.arrays import sigmoids
from logitd.model.expression import Floats
from logitd.model.version import Note
from logitd.phrases import quote
from logitd.training.rows import RowSample

_PERIODS = 20
_ALIKE = 0.05
"""The correlation between neighbours' residuals from which random folds would flatter."""


def residuals(sample: RowSample, log_odds: Floats) -> Floats:
    return ((sample.response.signs > 0) - sigmoids(log_odds)) * sample.weights


def is_serial(sample: RowSample, residuals: Floats) -> bool:
    """Whether each row's residual is like the next one's in time, clearly beyond chance."""
    assert sample.response.times is not None
    assert sample.response.keys is not None
    once = np.unique(sample.response.keys, return_index=True)[1]  # one of each group or copy
    ordered = residuals[once[np.argsort(sample.response.times[once], kind="stable")]]
    products = ordered[1:] * ordered[:-1]
    return bool(products.sum() > max(_ALIKE * (ordered @ ordered), 4 * np.linalg.norm(products)))


def design_effect(sample: RowSample, residuals: Floats, by_time: bool) -> float:
    """The variance of the residuals' sum, against what independent rows would give.

    A sample has only some rows of each group, so it understates that of the table.
    """
    response = sample.response
    if by_time and response.times is not None:
        ranks = np.argsort(np.argsort(response.times, kind="stable"))
        clusters = ranks * _PERIODS // len(ranks)
    elif response.groups is not None:
        clusters = np.unique(response.groups, return_inverse=True)[1]
    else:
        return 1.0
    sums, squares = np.bincount(clusters, residuals), residuals @ residuals
    return max(float(sums @ sums / squares), 1.0) if squares else 1.0


def group_note(name: str) -> Note:
    message = (
        f"{quote(name)} is an identifier that repeats, so it is the group: its rows are held out "
        "together, and standard errors are clustered on it. To take the rows as independent, "
        "name it in exclude=."
    )
    return Note(code="group_found", column=name, message=message)


def time_note(name: str) -> Note:
    message = (
        f"Rows that are near in {quote(name)} are alike, so random folds would flatter the model. "
        "The latest rows were held out instead, and scored by fits on earlier ones. To use random "
        "folds, name it in exclude=."
    )
    return Note(code="time_found", column=name, message=message)
