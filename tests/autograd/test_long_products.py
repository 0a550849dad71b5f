"""The gradient of `prod` is right wherever it fits, whatever the partial products do."""

import math
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag


def exact_gradient(x):
    whole = math.prod(map(Fraction, x.tolist()))
    return np.array([float(whole / Fraction(factor)) for factor in x.tolist()], x.dtype)


def gradient(x, backend):
    node = ag.placeholder((None, *x.shape[1:]), x.dtype)
    slopes = ag.gradients(np.prod(node, axis=0).sum(), node)
    return ag.function([node], slopes, backend=backend)(x)


@pytest.mark.parametrize(
    "x",
    [
        np.array([1e200, -1e200, 1e-200, 1e-200]),
        np.array([1e-200, 1e-200, 3.0, 1e300, 1e100]),
        np.array([5e-324, 1e-10, 1e308, 1e-20, 1e20]),
        np.float32([1e30, 1e30, 1e-30, 1e-30]),
        np.repeat(np.float32([1.4, 1 / 1.4]), 400),
    ],
)
def test_partial_products_may_leave_the_range(x, backend):
    assert_allclose(gradient(x, backend), exact_gradient(x), len(x) * np.finfo(x.dtype).eps)


def test_zeros_infinities_and_slopes_that_do_not_fit(backend):
    x = np.array([[1e300, 1e300, 1e300, 0], [np.inf, 2, 3, 4], [1e300, 1e300, 1e-300, 1]])
    expected = [[0, 0, 0, np.inf], [24, np.inf, np.inf, np.inf], [1, 1, np.inf, 1e300]]
    assert_allclose(gradient(x.T, backend).T, expected, 1e-15)


def test_the_scaling_changes_no_digit():
    x = np.array([0.1, 3.7, 1e5, 0.3])
    assert_array_equal(ag.grad(np.prod)(x)[[0, 3]], [0.3 * 1e5 * 3.7, 0.1 * 3.7 * 1e5])
