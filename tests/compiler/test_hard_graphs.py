"""Graphs that are too large, or too particular, to be drawn at random."""

import numpy as np
import pytest
from guard_pages import guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd.compiler.cache.programs import Programs
from autograd.compiler.plan.stages import Stage


def test_a_power_of_zero_keeps_the_checks_of_its_base(backend):
    x, index = ag.placeholder((None,)), ag.placeholder((), "int64")
    function = ag.function([x, index], x[index] ** 0, backend=backend)
    assert function(np.array([np.nan, 2]), 0) == 1
    with pytest.raises(IndexError, match="index 5"):
        function(np.ones(2), 5)


@pytest.mark.parametrize("axis", [0, 1])
def test_many_readers_of_many_pieces_need_few_links(axis):
    x = ag.placeholder((200, 3))
    stacked = ag.stack([ag.tanh(row) for row in ag.unstack(x)], axis)
    totals = [ag.sum(row) for row in ag.unstack(stacked, axis)]

    program = Programs([x], totals, {}).plan({x: x.shape}).program

    kernels = [kernel for stage in program if isinstance(stage, Stage) for kernel in stage.kernels]
    assert sum(len(kernel.needs) for kernel in kernels) < 3 * len(kernels)
    value = np.random.default_rng(0).normal(size=x.shape)
    assert_allclose(ag.function([x], totals)(value), np.tanh(value).sum(1), atol=1e-14)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_long_ring_of_variables_turns_by_one_place(direction, backend):
    ring = [ag.variable(np.full(3, place)) for place in range(300)]
    updates = {variable: ring[(i + direction) % len(ring)] for i, variable in enumerate(ring)}
    ag.function([], [], updates, backend)()
    assert_array_equal([v.value[0] for v in ring], np.roll(np.arange(300), -direction))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("share_nonzero", [1, 0.05])
def test_a_product_in_several_runs_updates_in_place(dtype, share_nonzero):
    rng = np.random.default_rng(0)
    left = rng.integers(-3, 4, (40, 2500)) * (rng.random((40, 2500)) < share_nonzero)
    right, start = rng.integers(-3, 4, (2500, 70)), rng.integers(-9, 9, (40, 70))
    a, b = ag.placeholder((40, None), dtype), ag.placeholder((None, 70), dtype)
    total = ag.variable(start, dtype)
    ag.function([a, b], [], {total: 2 * total - a @ b})(left, right)
    assert_array_equal(total.value, 2 * start - left @ right)


def test_sizes_that_coincide_in_one_call_may_differ_in_the_next(backend):
    x, y = ag.placeholder((None, None)), ag.placeholder((None, 4))

    def compute(x, y):
        return [x[::-1, -2:].T.ravel(), x.sum(0)[:, None] * y.sum(0), x.mean() - y.mean()]

    function, rng = ag.function([x, y], compute(x, y), backend=backend), np.random.default_rng(0)
    for rows, columns, others in [(4, 4, 4), (1, 1, 1), (4, 1, 3), (1, 4, 5), (5, 3, 1), (4, 4, 4)]:
        arrays = rng.normal(size=(rows, columns)), rng.normal(size=(others, 4))
        for got, expected in zip(function(*arrays), compute(*arrays), strict=True):
            assert_allclose(got, expected, atol=1e-14, strict=True)


def test_a_sum_that_only_an_empty_array_needs_may_share_a_kernel(backend):
    x = ag.placeholder((None,))
    beyond = (x * (ag.sum(x * x) + 1))[5:]
    function = ag.function([x], [beyond, ag.sum(x) + 1], backend=backend)
    for size, expected in [(5, []), (6, [7])]:
        tail, total = function(np.ones(size))
        assert (tail.tolist(), total) == (expected, size + 1)


def test_a_fed_one_that_is_broadcast_to_a_declared_one_stretches():
    x = ag.placeholder((None,))
    one = ag.broadcast_to(x, (1,))
    outputs = [one + np.arange(3.0), ag.broadcast_to(one, (2, 2))]
    total, repeated = ag.function([x], outputs)([5])
    assert (total.tolist(), repeated.tolist()) == ([5, 6, 7], [[5, 5], [5, 5]])


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize(
    "pair",
    [
        lambda x: (x[:, :-1:2], x[:, 1::2]),
        lambda x: (x[:, 5::3], x[:, :-5:3]),
        lambda x: (x[:, :0:-2], x[:, :-1:2]),
        lambda x: (x[:-1:2, ::-3], x[1::2, ::3]),
        lambda x: (x[:, :-2:2][:, ::2], x[:, 2::4]),
        lambda x: (x[:, ::2], x[:, ag.positions_along(x[0, ::2], 0) * 2 // 2]),
    ],
)
def test_gradients_of_stepped_slices_stay_within_their_arrays(pair, at_end):
    x = ag.placeholder((None, None))
    first, second = pair(x)
    slope = ag.gradients(ag.sum(first * second**2), x)
    outputs = [slope, ag.gradients(ag.sum(slope**2), x)]
    with guard_pages(at_end):
        function = ag.function([x], outputs)
        for shape in [(4, 40), (5, 41), (2, 7)]:
            value = np.random.default_rng(0).integers(-9, 9, shape).astype(float)
            assert_array_equal(function(value[:, ::-1]), ag.evaluate(outputs, {x: value[:, ::-1]}))


@pytest.mark.parametrize("span", [slice(2, 2, 2**40), slice(1, None, 2**40), slice(3, 0, -(2**32))])
def test_a_step_far_longer_than_the_array(span, backend):
    x, expected = ag.placeholder((None,)), np.zeros(5)
    expected[span] = 2
    slope = ag.gradients(ag.sum(x[span] ** 2), x)
    assert_array_equal(ag.function([x], slope, backend=backend)(np.ones(5)), expected)
