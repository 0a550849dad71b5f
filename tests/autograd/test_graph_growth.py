"""Graphs and the work of building them grow no faster than the job."""

import math
import sys
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag


def calls_made(work):
    count = 0

    def note(*event):
        nonlocal count
        count += 1

    sys.setprofile(note)
    try:
        work()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("use", [lambda a: a, lambda a: a.T.T, lambda a: a > 0.5])
def test_an_array_that_is_used_often_is_copied_once(use):
    data, x = np.random.default_rng(0).random((500, 500)), ag.placeholder(())
    tracemalloc.start()
    products = [x * use(data) for _ in range(30)]
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.2 * data.nbytes
    assert_array_equal(ag.evaluate(products[-1], {x: 1}), use(data))


def test_an_array_that_changes_between_uses_is_copied_again():
    data, nodes = np.zeros(5000), []
    for value in [0.0, -0.0, np.nan, *range(12)]:
        data[1] = value
        nodes.append((ag.constant(data), data.tobytes()))
    assert all(node.value.tobytes() == written for node, written in nodes)


PARTS = {
    "rows": lambda z, n: [z[i] for i in range(n)],
    "unstack": lambda z, n: np.unstack(z[:n].reshape(n, 3)),
    "entries": lambda z, n: [z[i, i % 3] for i in range(n)],
    "columns": lambda z, n: [y[:, i] for y in [z.T] for i in range(n)],
    "windows": lambda z, n: [z[i : i + 3] for i in range(n - 2)],
    "backwards": lambda z, n: [z[-i - 1] for i in range(0, n, 2)],
    "index arrays": lambda z, n: [z[[i, 0]] for i in range(n)],
    "beneath a pole": lambda z, n: [y[i] for y in [np.sqrt(z)] for i in range(n)],
}


def through_parts(parts, z, n):
    return sum(np.sum(np.sin(part)) * (1 + i) for i, part in enumerate(parts(z, n)))


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("parts", PARTS.values(), ids=PARTS)
def test_the_gradient_through_every_part(parts, declared, backend):
    def elements_computed(n):
        z = ag.placeholder((n if declared else None, 3))
        order = ag.topological_order(ag.gradients(through_parts(parts, z, n), z))
        made = [node for node in order if not node.op.rearranges]
        return sum(value.size for value in ag.evaluate(made, {z: np.ones((n, 3))}))

    if backend == "numpy":
        assert elements_computed(200) < 11 * elements_computed(20)
    z, value = ag.placeholder((30 if declared else None, 3)), 1 + np.arange(90.0).reshape(30, 3)
    loss = through_parts(parts, z, 30)
    gradient = ag.function([z], ag.gradients(loss, z), backend=backend)(value)
    units = np.eye(90).reshape(90, 30, 3) * 1e-20j
    expected = [through_parts(parts, value + unit, 30).imag * 1e20 for unit in units]
    assert_allclose(gradient.ravel(), expected, rtol=1e-12)


def energy(x):
    return np.sum(np.sin(x) ** 2)


TURNS = {
    "grad": lambda x: ag.grad(energy)(x),
    "a distance": lambda x: ag.grad(lambda x: np.sum((abs(x) - 2) ** 2 + ag.norm(x) ** 3))(x),
    "a closure": lambda x: ag.grad(lambda t: energy(t * x))(1.0),
    "jvp": lambda x: ag.jvp(np.sin, (x,), (np.ones(2),))[1],
    "vjp": lambda x: ag.vjp(np.sin, x)[1](np.ones(2))[0],
    "hessian": lambda x: ag.hessian(energy)(x)[0],
    "vmap": lambda x: ag.vmap(lambda t: energy(t * x))(np.ones(2)),
    "gradients": lambda x: ag.gradients(energy(x), x),
}


@pytest.mark.parametrize("turn", TURNS.values(), ids=TURNS)
def test_a_derivative_in_each_turn_of_a_loop_that_is_differentiated(turn):
    def descend(turns):
        def f(x):
            for _ in range(turns):
                x = x - 0.01 * turn(x)
            return energy(x)

        return lambda: ag.grad(f)(ag.placeholder((2,)))

    assert calls_made(descend(60)) < 11 * calls_made(descend(6))


def chained(x, depth):
    for _ in range(depth):
        x = np.log(1 + np.exp(x)) - 0.5
    return x


def test_the_whole_table_through_even_powers():
    def nodes(depth):
        z = ag.variable(1.0)
        for _ in range(depth):
            r = abs(z)
            z = r * r * r + (r * r) ** 2 + 0.5 * r * r
        return len(ag.topological_order(dict(ag.grad_table(z))))

    assert nodes(50) < 11 * nodes(5)


def test_the_whole_table_through_a_chain_of_stable_forms():
    def table(depth):
        return dict(ag.grad_table(chained(ag.variable(0.3), depth)))

    assert len(ag.topological_order(table(100))) < 11 * len(ag.topological_order(table(10)))
    entries = table(3)
    exponential = [node for node in entries if isinstance(node.op, ag.Exp)][-1]
    expected = ag.grad(lambda e: chained(np.log(1 + e) - 0.5, 2))(math.exp(0.3))
    assert_allclose(ag.evaluate(entries[exponential]), expected)
