"""Work for many threads, and the trials that tell whether threads pay."""

import ctypes
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
import nn
from autograd.compiler import target
from autograd.compiler.emit.fields import Records
from autograd.compiler.emit.pace import note_step
from autograd.compiler.ir.records import Pace
from autograd.compiler.plan import stages
from autograd.compiler.run import link, native


def planned_for(cores):
    processor = target.host()._replace(cores=cores)
    return mock.patch.object(target, "current", lambda: processor)


def training(sizes, batch):
    model, rng = nn.MLP(sizes, "relu", seed=0, dtype="float32"), np.random.default_rng(0)
    x, y = ag.placeholder((None, sizes[0]), "float32"), ag.placeholder((None,), "int64")
    loss = nn.cross_entropy(model(x), y)
    step = ag.function([x, y], loss, nn.Adam().minimize(loss))
    data = rng.standard_normal((batch, sizes[0]), "float32"), rng.integers(sizes[-1], size=batch)
    return model, step, data


NETWORKS = [((784, 300, 10), 100), ((30, 64, 64, 64, 64, 5), 70), ((200, 400, 9), 600)]
NETWORKS += [((70, 5, 3), 300), ((40, 420, 500, 5), 72)]


@pytest.mark.parametrize(("sizes", "batch"), NETWORKS)
def test_a_plan_for_many_cores_gives_the_same_bits(sizes, batch, monkeypatch):
    monkeypatch.setattr(link, "SMALL_JOB", 0)
    results = []
    try:
        for cores, threads in (2, 1), (2, 3), (16, 1), (16, 7), (16, 16):
            ag.set_num_threads(threads)
            with planned_for(cores):
                model, step, data = training(sizes, batch)
                losses = [step(*data) for _ in range(3)]
            results.append([*losses, *[x.value for x in model.parameters().values()]])
    finally:
        ag.set_num_threads(None)
    for result in results[1:]:
        for got, expected in zip(result, results[0], strict=True):
            assert_array_equal(got, expected)


@pytest.mark.parametrize(
    ("sizes", "batch", "by_columns"), [((9, 420, 500, 3), 72, False), ((100, 2000, 3), 72, True)]
)
def test_threads_update_the_part_of_a_matrix_that_they_multiply_by(sizes, batch, by_columns):
    model, step, data = training(sizes, batch)
    largest = max(model.parameters().values(), key=lambda variable: variable.value.size)
    with planned_for(2):
        plan = step._compiler().plan(step._by_input([x.shape for x in data]))
    strands = [strand for stage in plan.program for strand in stage.strands]
    [update] = [s for s in strands if any(x.home.node is largest for x in s.kernels[-1].writes)]
    assert update.rows > 1 and update.by_columns == by_columns


def fewest_units(function, *arguments):
    """Of the shared strands in the stage that has the most work."""
    shapes = function._by_input([x.shape for x in arguments])
    stages = function._compiler().program(shapes)[0].program
    busiest = max(stages, key=lambda stage: stage.threads)
    return max(strand.units * strand.alike for strand in busiest.strands)


@pytest.mark.parametrize("shape", [(130, 130, 130), (20, 20, 6000), (300, 8000)])
def test_a_large_sum_has_a_piece_for_each_core(shape):
    x, array = ag.placeholder(shape), np.random.default_rng(0).random(shape)
    with planned_for(16):
        total = ag.function([x], ag.sum(ag.exp(x)))
        assert fewest_units(total, array) >= 10
        assert_allclose(total(array), np.exp(array).sum(), rtol=1e-13)


@pytest.mark.parametrize("shape", [(16, 2**17), (3,) * 14, (2,) * 21])
def test_a_large_sum_over_short_axes(shape):
    x = ag.placeholder(shape, "float32")
    assert ag.function([x], ag.sum(x))(np.ones(shape, "float32")) == np.prod(shape)


def test_a_stack_of_two_products_is_shared_by_its_rows_too():
    a, b = np.random.default_rng(0).random((2, 2, 200, 200))
    x, y = ag.placeholder(a.shape), ag.placeholder(b.shape)
    with planned_for(16):
        product = ag.function([x, y], x @ y)
        assert fewest_units(product, a, b) == 400
        assert_allclose(product(a, b), a @ b, rtol=1e-13)


@pytest.fixture(scope="module")
def simulate():
    """Runs the driver's judgement on the times that `seconds(step, is_alone)` makes up."""
    b = Records(target.host(), 2)
    note_step(b, *b.arguments)
    [module] = native.compile_modules([native.Source({"note": b.finish()})], target.host())
    library = native.Library(module, target.host())

    def run(seconds, steps, alone=False):
        note = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)(library.addresses["note"])
        pace, spent, least = np.zeros(len(Pace), np.int64), 0, 0
        pace[Pace.ALONE] = alone
        for step in range(steps):
            time = seconds(step, bool(pace[Pace.ALONE]))
            note(pace.ctypes.data, int(time * 1e9))
            spent, least = spent + time, least + min(seconds(step, True), seconds(step, False))
        return spent / least - 1

    return run


@pytest.mark.parametrize("steps", [50, 100, 300, 3000])
def test_trials_cost_a_long_step_under_two_percent(simulate, steps):
    assert simulate(lambda _, alone: 0.019 if alone else 0.01, steps) < 0.02


def test_a_stall_does_not_put_a_job_on_one_thread(simulate):
    def seconds(step, alone):
        return (0.019 if alone else 0.01) + 0.2 * (step % 97 == 96)

    assert simulate(seconds, 2000) < 0.02


@pytest.mark.parametrize("starts_alone", [False, True])
def test_a_job_follows_a_change_in_what_pays(simulate, starts_alone):
    def seconds(step, alone):
        return 200e-6 if alone else 120e-6 if step // 20_000 % 2 else 300e-6

    assert simulate(seconds, 80_000, starts_alone) < 0.03


def gated_cell(weights, xs, reverse):
    def step(state, x):
        opened, kept, new = np.split(x + state @ weights, 3, axis=1)
        state = ag.sigmoid(kept) * state + ag.sigmoid(opened) * np.tanh(new)
        return state, state

    return ag.sum(ag.scan(step, np.zeros((13, 48)), xs, reverse=reverse)[1] ** 2)


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("nanoseconds_ahead", [30_000, 5_000_000])
def test_threads_take_their_rows_through_many_turns(
    reverse, nanoseconds_ahead, monkeypatch, tmp_path
):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    monkeypatch.setattr(stages, "NANOSECONDS_AHEAD", nanoseconds_ahead)
    monkeypatch.setattr(link, "SMALL_JOB", 0)
    rng = np.random.default_rng(0)
    arrays = rng.normal(0, 0.1, (48, 144)), rng.normal(size=(23, 13, 144))
    inputs = [ag.placeholder(array.shape) for array in arrays]
    gradients = ag.gradients(gated_cell(*inputs, reverse), inputs)
    f, results = ag.function(inputs, gradients), []
    program = f._compiler().program(f._by_input([x.shape for x in arrays]))[0].program
    assert sum(bool(stage.moves) for stage in program) == 2  # forwards and backwards
    try:
        for threads in 1, 2, 5:
            ag.set_num_threads(threads)
            results.append(f(*arrays))
    finally:
        ag.set_num_threads(None)
    expected = ag.function(inputs, gradients, backend="numpy")(*arrays)
    for wanted, first, *others in zip(expected, *results, strict=True):
        assert_allclose(first, wanted, rtol=0, atol=1e-12 * np.abs(wanted).max())
        assert_array_equal(others, [first, first])


@pytest.mark.parametrize("shift", [0, 1])
def test_rows_that_read_their_neighbours_wait_for_them(shift):
    x, start = ag.placeholder((64, 200)), np.random.default_rng(0).random((64, 200))
    last = ag.fori_loop(0, 50, lambda _, u: np.sin(u + np.roll(u, shift, axis=0)), x)
    assert_allclose(ag.function([x], last)(start), ag.evaluate(last, {x: start}), atol=1e-12)


@pytest.mark.parametrize(
    ("spans", "joined"),
    [
        ([(40, 90), (0, 40), (90, 120)], True),
        ([(0, 40), (30, 90), (90, 120)], False),
        ([(0, 40), (40, 80), (90, 120)], False),
        ([(0, 40), (40, 90), (90, 120), (0, 40)], False),
    ],
)
def test_gradients_of_parts_are_joined_only_if_they_fill_the_array(spans, joined):
    x, array = ag.placeholder((20, 120)), np.random.default_rng(0).random((20, 120))
    gradient = ag.gradients(sum(ag.sum(np.sin(x[:, a:b])) for a, b in spans), x)
    f = ag.function([x], gradient)
    names = {node.op.name for step in f.plan(array) for node in step.nodes}
    assert ("Unslice" not in names) == joined
    assert_allclose(f(array), ag.evaluate(gradient, {x: array}), atol=1e-15)
