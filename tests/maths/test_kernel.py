"""The block sums, against the dense one-hot matrix that they stand for."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import random_array

from logitd.gam.blocks import Block, Response, pointwise, row_variances
from logitd.gam.matrix import DesignMatrix, Totals
from logitd.gam.solvers import Objective
from logitd.training.rows import LocalShards

random = np.random.default_rng(0)
ROWS, SIZES = 80, (3, 4)
BLOCK = Block(
    np.vstack([np.ones(ROWS), random.normal(size=(2, ROWS))]),
    np.array([random.integers(size, size=ROWS) for size in SIZES], np.int32),
    SIZES,
    Response(
        signs=random.choice([-1, 1], ROWS).astype(np.int8),
        weights=random.random(ROWS) * 3,
        offset=random.normal(size=ROWS),
    ),
    random_array((ROWS, 3), density=0.4, format="csr", rng=random),
)
CODED = [np.eye(size)[codes] for size, codes in zip(SIZES, BLOCK.codes, strict=True)]
DENSE = np.hstack([BLOCK.numbers.T, *CODED, BLOCK.sparse.toarray()])
BASIS = np.delete(np.eye(13), [3, 6], axis=1)
DATA = DesignMatrix(
    LocalShards([BLOCK, BLOCK]), BASIS, SIZES, 2 * ROWS, Totals((ROWS, ROWS), (1, 1))
)
BETA = random.normal(size=11)


@pytest.mark.parametrize("firth", [False, True])
def test_the_gradient_is_the_objectives_derivative(firth):
    objective = Objective(DATA, firth=firth)
    numerical = approx_fprime(BETA, lambda beta: objective.at(beta, False).value, 1e-7)
    assert objective.at(BETA, False).gradient == pytest.approx(numerical, abs=1e-4)


def test_the_hessian_is_the_gradients_derivative():
    numerical = approx_fprime(BETA, lambda beta: DATA.sweep(beta, False).gradient, 1e-7)
    assert DATA.sweep(BETA, True).hessian == pytest.approx(numerical, abs=1e-4)


def test_a_rows_variance_is_its_quadratic_form():
    covariance = np.cov(np.random.default_rng(1).normal(size=(13, 30)))
    assert row_variances(BLOCK, covariance) == pytest.approx(np.diag(DENSE @ covariance @ DENSE.T))


def test_the_loss_is_exact_far_into_both_tails():
    margins = np.array([-5000, -40, 0, 40, 600.0])
    assert pointwise(margins).loss == pytest.approx(np.logaddexp(0, -margins), abs=0)
