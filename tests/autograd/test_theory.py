"""Numbers from the textbooks, on both back ends."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag

XOR_X = np.array([[0, 0], [0, 1], [1, 0], [1, 1]], dtype=float)
XOR_Y = np.array([0, 1, 1, 0], dtype=float)


def descend(loss, variables, rate):
    table = ag.grad_table(loss)
    return {variable: variable - rate * table[variable] for variable in variables}


def test_the_best_linear_model_of_xor_is_one_half_everywhere(backend):
    x, y = ag.placeholder((None, 2)), ag.placeholder((None,))
    w, b = ag.variable([0.7, -0.4]), ag.variable(0.0)
    loss = ag.mean((x @ w + b - y) ** 2)
    step = ag.function([x, y], loss, descend(loss, [w, b], 0.3), backend=backend)
    losses = step.scan(XOR_X, XOR_Y, steps=500)
    assert_allclose([*w.value, b.value, losses[-1]], [0, 0, 0.5, 0.25], atol=1e-12)


def test_a_relu_network_computes_xor_exactly(backend):
    x = ag.placeholder((None, 2))
    output = ag.relu(x @ [[1, 1], [1, 1]] + [0, -1]) @ [1, -2] + 0
    assert_array_equal(ag.function([x], output, backend=backend)(XOR_X), XOR_Y)


def test_one_step_at_rate_nine_tenths(backend):
    x = ag.placeholder((3,))
    W, c = ag.variable([[0.2, -0.3], [0.4, 0.1], [-0.5, 0.2]]), ag.variable([-0.4, 0.2])
    w, b = ag.variable([-0.3, -0.2]), ag.variable(0.1)
    hidden_z = x @ W + c
    hidden = ag.sigmoid(hidden_z)
    output_z = hidden @ w + b
    output = ag.sigmoid(output_z)
    loss = (1 - output) ** 2 / 2
    table = ag.grad_table(loss)
    shown = [hidden, output, -table[hidden_z], -table[output_z]]
    step = ag.function([x], shown, descend(loss, [W, c, w, b], 0.9), backend=backend)

    values = step([1, 0, 1])

    assert_allclose(np.hstack(values[:2]), [0.332, 0.525, 0.474], atol=1e-3)
    assert_allclose(np.hstack(values[2:]), [-0.0087, -0.0065, 0.1312], atol=1e-4)
    assert_allclose(W.value, [[0.192, -0.306], [0.4, 0.1], [-0.508, 0.194]], atol=1e-3)
    assert_allclose(c.value, [-0.408, 0.194], atol=1e-3)
    assert_allclose([*w.value, b.value], [-0.261, -0.138, 0.218], atol=1e-3)
