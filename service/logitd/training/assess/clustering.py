"""The sandwich covariance, for standard errors that are clustered on a group."""

import math
from functools import partial

import numpy as np
from scipy import sparse

from logitd.model.arrays import weighted
from logitd.model.expression import Floats
from logitd.training.fit.design import Matrix
from logitd.training.fit.kernel import Block, pointwise
from logitd.training.fit.objective import Objective
from logitd.training.rows import Hashes

_SCORES_AT_ONCE = 30_000_000


def clustered(objective: Objective, theta: Floats, covariance: Floats) -> Floats | None:
    """With the small-sample correction of Stata and statsmodels. None for a single group."""
    data = objective.data
    meat, groups = np.zeros_like(covariance), 0
    passes = math.ceil(data.rows * len(theta) / _SCORES_AT_ONCE)  # each takes some of the groups
    for own in range(passes):
        pieces = data.blocks.sum(partial(_scores, data.basis, theta, own, passes))
        hashes, scores = (np.concatenate(column) for column in zip(*pieces, strict=True))
        scores = _by_group(hashes, np.ones(len(hashes)))[1] @ scores
        meat, groups = meat + scores.T @ scores, groups + len(scores)
    if groups < 2:
        return None
    rows = data.weight if data.census.has_counts else data.rows
    meat *= groups / (groups - 1) * (rows - 1) / max(rows - len(theta), 1)
    if objective.ridge is not None:  # so that a penalised fit keeps the prior's part of its band
        meat += objective.ridge
    return covariance @ meat @ covariance


def _by_group(hashes: Hashes, values: Floats) -> tuple[Hashes, sparse.csc_array]:
    """The distinct groups, and the matrix that adds up rows by group, each times its value."""
    distinct, places = np.unique(hashes, return_inverse=True)
    starts = np.arange(len(hashes) + 1)
    return distinct, sparse.csc_array((values, places, starts), (len(distinct), len(hashes)))


def _scores(
    basis: Matrix, theta: Floats, own: int, passes: int, block: Block
) -> list[tuple[Hashes, Floats]]:
    """Each of this pass's groups in the block, and its rows' gradient."""
    response = block.response
    assert response.groups is not None
    assert response.keys is not None
    residuals = pointwise(block.log_odds(basis @ theta) * response.signs).residual * response.signs
    rows = np.flatnonzero((response.keys * passes).astype(np.intp) == own)
    distinct, adding = _by_group(response.groups[rows], weighted(residuals, response.weights)[rows])
    dense = len(block.numbers)
    scores = adding @ block.numbers.T[rows] @ basis[:dense]
    if basis.shape[0] > dense:
        others: Matrix = adding @ block.after_numbers()[rows] @ basis[dense:]
        scores += others if isinstance(others, np.ndarray) else others.toarray()
    return [(distinct, scores)]
