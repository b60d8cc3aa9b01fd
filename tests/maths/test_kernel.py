"""The block sums, against the dense one-hot matrix that they stand for."""

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from logitd.training import kernel
from logitd.training.likelihood import Likelihood
from logitd.training.objective import Objective
from logitd.training.shards.local import LocalShards

random = np.random.default_rng(0)
ROWS, SIZES = 80, (3, 4)
BLOCK = kernel.Block(
    np.vstack([np.ones(ROWS), random.normal(size=(2, ROWS))]),
    np.array([random.integers(size, size=ROWS) for size in SIZES], np.int32),
    SIZES,
    random.choice([-1, 1], ROWS).astype(np.int8),
    random.random(ROWS) * 3,
    np.zeros(ROWS, np.int16),
)
DENSE = np.hstack([BLOCK.numbers.T, np.eye(3)[BLOCK.codes[0]], np.eye(4)[BLOCK.codes[1]]])
BASIS = np.delete(np.eye(10), [3, 6], axis=1)
DATA = Likelihood(LocalShards([BLOCK, BLOCK]), BASIS, SIZES, (ROWS, ROWS), (1.0, 1.0))
THETA = random.normal(size=8)


@pytest.mark.parametrize("firth", [False, True])
def test_the_gradient_is_the_objectives_derivative(firth):
    objective = Objective(DATA, firth=firth)
    numerical = approx_fprime(THETA, lambda theta: objective.at(theta, False).value, 1e-7)
    assert objective.at(THETA, False).gradient == pytest.approx(numerical, abs=1e-4)


def test_the_hessian_is_the_gradients_derivative():
    numerical = approx_fprime(THETA, lambda theta: DATA.sweep(theta, False).gradient, 1e-7)
    assert DATA.sweep(THETA, True).hessian == pytest.approx(numerical, abs=1e-4)


def test_spreads_are_the_quadratic_form_of_each_row():
    covariance = np.cov(np.random.default_rng(1).normal(size=(10, 30)))
    assert kernel.spreads(BLOCK, covariance) == pytest.approx(np.diag(DENSE @ covariance @ DENSE.T))


def test_the_loss_is_exact_far_into_both_tails():
    margins = np.array([-5000, -40, 0, 40, 600.0])
    assert kernel.pointwise(margins).loss == pytest.approx(np.logaddexp(0, -margins), abs=0)
