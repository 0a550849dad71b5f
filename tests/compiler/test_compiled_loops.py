"""Compiled loops: what they keep, what they copy, how they end, and random ones."""

import signal
import threading
import time
from collections import Counter
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import Trial
from random_graphs import RandomGraph
from random_loops import graph_within_a_body, loops_against_unrolled

import autograd as ag
from autograd.compiler import build
from autograd.compiler.run import native
from autograd.loops import gradients
from autograd.rewrite.loops import hoist


@pytest.mark.parametrize("seed", range(60))
def test_random_loops(seed):
    with np.errstate(all="ignore"):
        loops_against_unrolled(seed, Counter())
        graph_within_a_body(Trial(RandomGraph(seed), Counter()), seed)


@pytest.mark.parametrize(
    "fault",
    [
        mock.patch.object(hoist, "added", lambda total, terms: total),
        mock.patch.object(gradients, "_reached", lambda loop, inputs: set(inputs)),
    ],
    ids=["a total loses its terms", "a state is taken for a constant"],
)
def test_random_loops_find_planted_faults(fault, monkeypatch, tmp_path):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    with fault, np.errstate(all="ignore"), pytest.raises(AssertionError, match="against unrolled"):
        for seed in range(400):
            loops_against_unrolled(seed, Counter())


def function_of(f, *arrays):
    inputs = [ag.placeholder(x.shape, x.dtype) for x in arrays]
    return ag.function(inputs, f(*inputs))


def all_steps(steps):
    return [inner for step in steps for inner in (step, *all_steps(step.body))]


def elements_written(f, *arrays):
    """By the steps outside any loop, and by those within each turn of a loop that has steps."""
    steps = function_of(f, *arrays).plan(*arrays)
    count = lambda steps: sum(x.size for step in steps for x in step.writes)  # noqa: E731
    return count(steps), count(all_steps([inner for step in steps for inner in step.body]))


def pendulum(length, steps):
    def step(y, _):
        y = y + 0.01 * np.array([y[1], -np.sin(y[0]) / length])
        return y, y[0]

    return np.sum(ag.scan(step, np.array([1.0, 0.0]), length=steps)[1] ** 2)


def test_a_million_turns_keep_a_few_numbers_each():
    f = ag.grad(lambda length: pendulum(length, 1_000_000))
    outside, within = elements_written(f, np.array(1.0))
    assert outside <= 8 * 1_000_000 and not within
    assert (
        elements_written(lambda x: ag.fori_loop(0, 10**9, lambda i, x: x / 2, x), np.ones(2))[0]
        < 10
    )


def test_the_code_does_not_depend_on_the_length():
    xs = ag.placeholder((None, 2))
    total = ag.fori_loop(0, ag.size(xs, 0), lambda i, s: np.sin(s) + xs[i], np.zeros(2))
    f = ag.function([xs], ag.gradients(total.sum(), xs))
    f(np.ones((300, 2)))
    with mock.patch.object(native, "object_code", wraps=native.object_code) as compiler:
        f(np.ones((301, 2)))
    assert not compiler.called


def filled(d):
    return ag.fori_loop(1, len(d), lambda i, a: a.at[i].set(np.sin(a[i - 1]) / d[i]), d * 1).sum()


def filled_on_a_condition(d):
    def step(i, a):
        return ag.cond(d[i] > 1.5, lambda: a.at[i].set(a[i - 1] * d[i]), lambda: a)

    return ag.fori_loop(1, len(d), step, np.ones(len(d))).sum()


def table(d):
    costs = d.reshape(-1, 20)

    def row(i, a):
        cell = lambda j, a: a.at[i, j].set(costs[i, j] - np.logaddexp(-a[i - 1, j], -a[i, j - 1]))  # noqa: E731
        return ag.fori_loop(1, 20, cell, a)

    return ag.fori_loop(1, len(costs), row, np.zeros(costs.shape))[-1, -1]


def until_full(d):
    def step(state):
        i, a = state
        return i + 1, a.at[i].set(np.sin(a[i - 1]) + d[i])

    return ag.while_loop(lambda s: s[0] < len(d), step, (1, np.zeros(len(d))))[1].sum()


def with_a_pole_in_a_branch(d):
    def step(i, a):
        return ag.cond(d[i] > 1.5, lambda: a.at[i].set(np.sqrt(a[i - 1] + d[i])), lambda: a)

    return ag.fori_loop(1, len(d), step, np.ones(len(d))).sum()


def mapped(d):
    return ag.vmap(lambda row: ag.value_and_grad(filled)(row)[0])(d.reshape(2, -1)).sum()


def interpolated(d):
    times = np.arange(len(d)) * 1.0
    return ag.fori_loop(0, len(d), lambda i, y: np.sin(y) + np.interp(i * 0.9, times, d), 0.0)


@pytest.mark.parametrize(
    "f",
    [
        filled,
        filled_on_a_condition,
        table,
        until_full,
        with_a_pole_in_a_branch,
        mapped,
        interpolated,
    ],
)
def test_filling_an_array_is_linear_backwards_too(f):
    d = np.random.default_rng(0).uniform(1, 2, 20_000)
    outside, within = elements_written(ag.grad(f), d)
    assert outside < 20 * d.size
    assert within < 20 if f is interpolated else not within  # a search is a step of its own
    d, direction = d[:200], np.cos(d[:200] * 50)
    value = function_of(f, d)
    measured = (value(d + 1e-7 * direction) - value(d - 1e-7 * direction)) / 2e-7
    assert_allclose(function_of(ag.grad(f), d)(d) @ direction, measured, rtol=1e-5)


def curvature_by_reverse(f):
    return ag.grad(lambda d: np.sum(ag.grad(f)(d) * ag.stop_gradient(np.cos(d))))


def curvature_by_forward(f):
    return lambda d: ag.jvp(ag.grad(f), (d,), (np.cos(d),))[1]


def smoothly_filled(d):
    full = ag.fori_loop(1, len(d), lambda i, a: a.at[i].set(np.sin(a[i - 1]) * d[i]), d)
    return np.sum(full**2)


@pytest.mark.parametrize("curvature", [curvature_by_reverse, curvature_by_forward])
@pytest.mark.parametrize("f", [smoothly_filled, until_full])
def test_the_second_derivative_of_filling_an_array_is_linear(f, curvature):
    d = np.random.default_rng(0).uniform(1, 2, 2000)
    outside, within = elements_written(curvature(f), d)
    assert outside < 100 * d.size and not within
    d = d[:200]
    slope, step = function_of(ag.grad(f), d), 1e-6 * np.cos(d)
    measured = (slope(d + step) - slope(d - step)) / 2e-6
    assert_allclose(function_of(curvature(f), d)(d), measured, rtol=1e-5, atol=1e-7)


def test_examples_that_fill_arrays_on_their_own_conditions_copy_none_in_a_turn():
    rows = np.random.default_rng(0).uniform(1, 2, (3, 3000))
    f = function_of(ag.vmap(filled_on_a_condition), rows)
    assert_allclose(f(rows), [ag.jit(filled_on_a_condition)(row) for row in rows])
    examples = [step for step in f.plan(rows) if step.body]
    # The one loop that has steps of its own is that over the examples, and no turn stacks them.
    assert len(examples) == 1 and not any(step.body for step in examples[0].body)


def test_a_large_body_changes_its_state_in_place():
    def sweep(rows):
        step = lambda i, a: a.at[i].set(np.tanh(a[i - 1]) + rows[i])  # noqa: E731
        return ag.fori_loop(1, len(rows), step, rows * 1).sum()

    rows = np.ones((50, 2000))
    steps = function_of(ag.grad(sweep), rows).plan(rows)
    within = all_steps([inner for step in steps for inner in step.body])
    assert within and not [x for step in within for x in step.writes if x.size >= rows.size]
    assert all(step.nodes for step in within if step.updates and step.updates[0].size == rows.size)


def test_a_weights_gradient_is_one_product_after_the_loop():
    def loss(w, xs):
        return ag.scan(lambda h, x: (np.tanh(h @ w + x), None), np.zeros((8, 64)), xs)[0].sum()

    arrays = np.ones((64, 64)), np.ones((30, 8, 64))
    steps = function_of(ag.grad(loss), *arrays).plan(*arrays)
    products = [sum(x.kind == "product" for x in step.body) for step in steps if step.body]
    assert products == [1, 1] and "product" in [step.kind for step in steps]


def test_small_factorisations_stay_within_the_one_function():
    def loss(a):
        def step(p, _):
            p = np.linalg.solve(p + a, np.linalg.inv(np.linalg.cholesky(p)))
            return p @ p.T + np.eye(3), np.linalg.slogdet(p)[1]

        return ag.scan(step, np.eye(3), length=5)[1].sum()

    steps = function_of(ag.grad(loss), np.eye(3)).plan(np.eye(3))
    assert [step.body for step in steps if step.kind == "turns"] == [[], []]
    with pytest.raises(np.linalg.LinAlgError, match="in turn 0"):
        ag.jit(loss)(-np.eye(3))


def test_a_table_takes_the_gradient_of_a_few_rows_in_place():
    rows, ids = ag.variable(np.ones((5000, 4))), ag.placeholder((None,), "int64")
    loss = np.sum(rows[ids] ** 2)
    step = ag.function([ids], loss, {rows: rows - 0.1 * ag.gradients(loss, rows)})
    steps = step.plan([1, 2, 1])
    assert sum(x.size for step in steps for x in step.writes) < 100
    assert [step.nodes[-1].op.name for step in steps if step.updates] == ["Update"]
    with pytest.raises(IndexError):
        step([1, 5000])
    assert step([1, 2, 1]) == 12
    assert_allclose(rows.value[:4, 0], [1, 0.6, 0.8, 1])


def test_a_kept_program_tells_two_bodies_apart():
    def result(f):
        x = ag.placeholder(())
        return ag.function([x], ag.grad(lambda x: ag.while_loop(lambda x: x < 9, f, x))(x))(1.0)

    assert [result(lambda x, n=n: x * n) for n in (2, 3)] == [16, 9]
    with mock.patch.object(build, "build", None):
        assert result(lambda x: x * 2) == 16


@pytest.fixture
def alarm():
    timer = threading.Timer(0.05, signal.raise_signal, [signal.SIGTERM])

    def set_for(handler):
        signal.signal(signal.SIGTERM, handler)
        timer.start()

    before = signal.getsignal(signal.SIGTERM)
    yield set_for
    timer.cancel()
    signal.signal(signal.SIGTERM, before)


def endless(size):
    """A function that ends at once if it is given 0, with the count of its calls."""
    x, calls = ag.placeholder(()), ag.variable(0.0)

    def inner(_, y):
        return ag.while_loop(lambda y: x > 0, np.sin, y)

    f = ag.function([x], ag.fori_loop(0, 3, inner, np.ones(size)), {calls: calls + 1})
    f(0.0)
    return f, calls


@pytest.mark.parametrize("size", [1, 5000])
def test_ctrl_c_ends_an_endless_loop(alarm, size):
    f, calls = endless(size)
    alarm(signal.default_int_handler)
    began = time.thread_time()
    with pytest.raises(KeyboardInterrupt):
        f(1.0)
    assert time.thread_time() - began < 1 and calls.value == 1
    assert_array_equal(f(0.0), np.ones(size))


def test_a_signal_handler_cannot_call_the_function_that_it_interrupts(alarm):
    f, calls = endless(1)
    alarm(lambda *_: f(0.0))
    with pytest.raises(RuntimeError, match="in the middle of one of its own loops"):
        f(1.0)
    assert calls.value == 1
