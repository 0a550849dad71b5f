"""Ops that a user defines."""

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn

X = np.random.default_rng(0).uniform(1, 3, (4, 3))


class PolyGamma(ag.Elementwise):
    def __init__(self, order):
        self.order = order

    def forward(self, x):
        return scipy.special.polygamma(self.order, x)

    def derivative(self, node, index):
        return PolyGamma(self.order + 1)(node.inputs[0])


class Dot(ag.Op):
    """For two vectors only, and with no batching rule."""

    def infer(self, a, b):
        return (), a.dtype

    def forward(self, a, b):
        assert a.ndim == b.ndim == 1
        return a @ b

    def backward(self, node, grad, index):
        return grad * node.inputs[1 - index]


class RoundStraightThrough(ag.Op):
    def expand(self, x):
        return ag.round(x)

    def backward(self, node, grad, index):
        return grad


def test_an_elementwise_op_to_second_order(backend):
    x = ag.placeholder((None, 3))
    f = ag.vmap(ag.vmap(ag.hessian(lambda x: 2 * PolyGamma(0)(x))))
    assert_allclose(ag.function([x], f(x), backend=backend)(X), 2 * scipy.special.polygamma(2, X))


def test_the_checker_and_the_drawings_take_such_ops():
    class Wrong(PolyGamma):
        def derivative(self, node, index):
            return node

    x = ag.variable(X[0])
    loss = Dot()(PolyGamma(0)(x), x)
    assert ag.check_gradients(loss).ok
    assert not ag.check_gradients(Dot()(Wrong(0)(x), x)).ok
    assert "PolyGamma" in nn.draw(loss, backward=True).svg


def test_an_op_without_a_batching_rule_still_maps(backend):
    rows, shared = ag.placeholder((None, 3)), ag.placeholder(3)
    products = ag.vmap(Dot(), (0, None))(rows, shared)
    outputs = [products, *ag.gradients((products**2).sum(), [rows, shared])]
    value, by_rows, by_shared = ag.function([rows, shared], outputs, backend=backend)(X, X[0])
    assert_allclose(value, X @ X[0])
    assert_allclose(by_rows, 2 * np.outer(value, X[0]))
    assert_allclose(by_shared, 2 * value @ X)
    assert_allclose(ag.vmap(ag.vmap(Dot(), (None, 0)), (0, None))(X, X), X @ X.T)
    assert_allclose(ag.hessian(lambda x: Dot()(x, x))(X[0]), 2 * np.eye(3))


def test_a_composite_keeps_its_own_rule_under_vmap():
    f = ag.vmap(ag.vmap(RoundStraightThrough()))
    assert_array_equal(f(X), X.round())
    assert_array_equal(ag.grad(lambda x: (f(x) * X).sum())(X), X)


def test_a_tall_jacobian_when_the_rule_has_no_derivative():
    class Total(Dot):
        backward = ag.Op.backward

    class Spread(ag.Op):
        def expand(self, x):
            return x * X[0]

        def backward(self, node, grad, index):
            return Total()(grad, X[0])

    assert_allclose(ag.jacobian(Spread())(2.0), X[0])
    with pytest.raises(NotImplementedError, match="Total must define backward"):
        ag.jvp(Spread(), (2.0,), (1.0,))


@pytest.mark.parametrize(
    ("method", "body", "error", "message"),
    [
        ("backward", lambda self, node, grad, index: grad, ag.ShapeError, r"shape \(\) for input"),
        ("backward", lambda self, node, grad, index: [grad], TypeError, "one node"),
        ("forward", lambda self, a, b: a * b, ag.ShapeError, r"returned shape \(3,\)"),
        ("forward", lambda self, a, b: a.fill(0), ValueError, "read-only"),
    ],
)
def test_a_faulty_op_is_caught(method, body, error, message):
    op = type("Faulty", (Dot,), {method: body})()
    with pytest.raises(error, match=message):
        ag.value_and_grad(op)(X[0], X[1])


def test_the_forward_of_a_subclass_replaces_its_parents_expansion(backend):
    class HardSigmoid(ag.Sigmoid):
        def forward(self, x):
            return np.clip(x / 4, 0, 0.5)

    x = ag.placeholder(X.shape)
    assert_allclose(ag.function([x], HardSigmoid()(x), backend=backend)(X), np.clip(X / 4, 0, 0.5))
