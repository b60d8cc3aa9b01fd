"""The block sums, against the dense one-hot matrix that they stand for."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import random_array

from logitd.training.fit import kernel
from logitd.training.fit.dataset import Dataset
from logitd.training.fit.objective import Objective
from logitd.training.rows import Census, Response
from logitd.training.shards.local import LocalShards

random = np.random.default_rng(0)
ROWS, SIZES = 80, (3, 4)
BLOCK = kernel.Block(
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
DATA = Dataset(LocalShards([BLOCK, BLOCK]), BASIS, SIZES, 2 * ROWS, Census((ROWS, ROWS), (1, 1)))
THETA = random.normal(size=11)


@pytest.mark.parametrize("firth", [False, True])
def test_the_gradient_is_the_objectives_derivative(firth):
    objective = Objective(DATA, firth=firth)
    numerical = approx_fprime(THETA, lambda theta: objective.at(theta, False).value, 1e-7)
    assert objective.at(THETA, False).gradient == pytest.approx(numerical, abs=1e-4)


def test_the_hessian_is_the_gradients_derivative():
    numerical = approx_fprime(THETA, lambda theta: DATA.sweep(theta, False).gradient, 1e-7)
    assert DATA.sweep(THETA, True).hessian == pytest.approx(numerical, abs=1e-4)


def test_a_rows_variance_is_its_quadratic_form():
    covariance = np.cov(np.random.default_rng(1).normal(size=(13, 30)))
    assert kernel.row_variances(BLOCK, covariance) == pytest.approx(
        np.diag(DENSE @ covariance @ DENSE.T)
    )


def test_the_loss_is_exact_far_into_both_tails():
    margins = np.array([-5000, -40, 0, 40, 600.0])
    assert kernel.pointwise(margins).loss == pytest.approx(np.logaddexp(0, -margins), abs=0)
