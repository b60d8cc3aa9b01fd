"""Tables with more terms than rows, as narrower ones with the same minimum.

A Newton step costs the cube of the terms, and choosing a strength in every fold takes hundreds.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from logitd.model.arrays import Mask
from logitd.model.expression import Floats
from logitd.training.design import Design
from logitd.training.kernel import Block
from logitd.training.likelihood import Likelihood
from logitd.training.linear import Factored
from logitd.training.objective import Objective, Penalty
from logitd.training.shards.local import LocalShards
from logitd.training.solvers import Solution, newton

_FEW_TERMS = 100


class Minimum(NamedTuple):
    theta: Floats
    objective: Objective
    """With `solution`, perhaps over only some of the terms."""
    solution: Solution


def is_wide(data: Likelihood) -> bool:
    return data.width > max(sum(data.rows), _FEW_TERMS)


def in_row_space(data: Likelihood, design: Design) -> tuple[Likelihood, Design, Floats]:
    """For a ridge, whose minimum is a mix of the rows. The matrix takes its theta to the full one.

    Of the design, only the penalties' shapes mean anything.
    """
    block = data.all_rows()
    coded = [
        sparse.csr_array(sparse.eye_array(size))[c]
        for c, size in zip(block.codes, block.sizes, strict=True)
    ]
    slots = sparse.hstack([sparse.csr_array(block.numbers.T), *coded])
    rows = (slots @ sparse.csr_array(data.basis)).toarray()[:, 1:]
    mixes = Factored(design.ridge_shape[1:, 1:]).solve(rows.T)
    values, vectors = np.linalg.eigh(rows @ mixes)
    spanned = values > 1e-12 * values[-1]
    directions = mixes @ (vectors[:, spanned] / np.sqrt(values[spanned]))

    numbers = np.vstack([np.ones(len(rows)), (rows @ directions).T])
    narrow = replace(block, numbers=numbers, codes=block.codes[:0], sizes=())
    lift = np.zeros((data.width, len(numbers)))
    lift[0, 0], lift[1:, 1:] = 1, directions
    penalised = np.minimum(np.arange(len(numbers)), 1.0)
    return (
        replace(data, blocks=LocalShards([narrow]), basis=np.eye(len(numbers)), sizes=()),
        replace(design, lasso_shape=penalised, ridge_shape=np.diag(penalised)),
        lift,
    )


def minimise(
    data: Likelihood,
    design: Design,
    penalty: Penalty,
    start: Floats,
    tolerance: float,
    anchor: float = 0,
) -> Minimum:
    """A wide lasso is fitted on a working set, which grows until no other term would enter."""
    if not (penalty.l1_ratio and is_wide(data)):
        objective = Objective.of(data, design, penalty, anchor)
        solution = newton(objective, start, tolerance=tolerance)
        return Minimum(solution.theta, objective, solution)

    block, total = data.all_rows(), penalty.strength * data.weight
    theta, working = start.copy(), (start != 0) | (design.lasso_shape == 0)
    while True:
        objective = Objective.of(_only(data, block, working), design.keep(working), penalty, anchor)
        solution = newton(objective, theta[working], tolerance=tolerance)
        theta[working] = solution.theta
        ridge = total * (1 - penalty.l1_ratio) * (solution.theta @ design.ridge_shape[working])
        gradient = data.sweep(theta, with_hessian=False).gradient + ridge
        pull = np.where(
            working, 0, np.abs(gradient) - total * penalty.l1_ratio * design.lasso_shape
        )
        if not (entering := np.count_nonzero(pull > 0)):
            return Minimum(theta, objective, solution)
        working[np.argsort(-pull)[: min(entering, max(working.sum(), 30))]] = True


def _only(data: Likelihood, block: Block, terms: Mask) -> Likelihood:
    basis = data.basis[:, np.flatnonzero(terms)]
    slots = abs(basis).sum(axis=1) > 0
    slots[len(block.numbers) :] = True
    narrow = replace(block, numbers=block.numbers[slots[: len(block.numbers)]])
    return replace(data, blocks=LocalShards([narrow]), basis=basis[np.flatnonzero(slots)])
