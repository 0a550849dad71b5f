"""What gets fused, stored and compiled."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
from autograd.compiler.run import code


def op_names(step):
    return {node.op.name for node in step.nodes}


@pytest.fixture
def compilations(monkeypatch):
    emitted, emit = [], code.emit_kernel
    monkeypatch.setattr(code, "emit_kernel", lambda *form: emitted.append(form) or emit(*form))
    return emitted


def test_bias_activation_and_update_go_in_the_products_write_backs():
    x = ag.placeholder((None, 30))
    W, b = ag.variable(np.ones((30, 40))), ag.variable(np.ones(40))
    loss = ag.sum(ag.tanh(x @ W + b) ** 2)
    step = ag.function([x], [], {W: W - 0.1 * ag.gradients(loss, W)})
    forward, update = step.plan(np.ones((20, 30)))
    assert op_names(forward) >= {"MatMul", "Add", "Tanh", "Chain"}
    assert (update.kind, update.updates, update.writes) == ("product", [W], [])


def test_squared_distances_and_their_gradient_are_never_materialised():
    points, centres = np.random.default_rng(0).normal(size=(2, 300, 200))
    x, c = ag.placeholder((None, 200)), ag.variable(centres)
    distances = ag.sum((x[:, None, :] - c[None]) ** 2, axis=-1)
    f = ag.function([x], [distances, ag.gradients(ag.sum(ag.sqrt(distances)), c)])
    differences = points[:, None] - centres
    f(points[:7])
    tracemalloc.start()
    got, gradient = f(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < differences.nbytes / 20
    assert_allclose(got, (differences**2).sum(-1))
    assert_allclose(gradient, -(differences / np.sqrt(got)[..., None]).sum(0), atol=1e-10)


def test_a_long_scalar_chain_becomes_a_few_kernels():
    x = y = ag.placeholder(())
    for _ in range(250):
        y = 0.9 * ag.sin(y) + 0.1 * y
    slope = ag.gradients(y, x)
    outputs = [y, slope, ag.gradients(slope, x)]
    f = ag.function([x], outputs)
    assert_allclose(f(0.7), ag.evaluate(outputs, {x: 0.7}), rtol=1e-11)
    assert len(f.plan(0.7)) < len(ag.topological_order(outputs)) / 50


def test_new_row_counts_reuse_the_code(compilations):
    x, W = ag.placeholder((None, 23), "float32"), np.ones((23, 67), "float32")
    f = ag.function([x], ag.softmax(ag.relu(x @ W)[::-1] @ W.T).mean(axis=0))
    for rows in range(1, 201):
        assert_allclose(f(np.ones((rows, 23))), 1 / 23, rtol=1e-5)
    assert 0 < len(compilations) <= 4 * len(f.plan(np.ones((200, 23))))


def test_equal_layers_share_one_kernel(compilations):
    x = h = ag.placeholder((21, 43))
    for _ in range(10):
        h = ag.tanh(h @ ag.variable(np.eye(43)) + 0.125)
    ag.function([x], h)(np.ones((21, 43)))
    assert 0 < len(compilations) <= 3


def test_a_long_batch_is_worked_through_in_blocks():
    x, W = ag.placeholder((None, 4), "float32"), np.full((4, 512), 0.25, "float32")
    f = ag.function([x], ag.relu(ag.relu(x @ W) @ W.T))
    rows = np.arange(50_000, dtype="float32")[:, None].repeat(4, axis=1) % 100
    f(rows[:3000])
    tracemalloc.start()
    result = f(rows)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50_000 * 512 * 4 / 5 + ag.get_num_threads() * 2**21
    assert_allclose(result, 128 * rows)
