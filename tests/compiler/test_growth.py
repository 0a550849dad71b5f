"""Compiling and calling take work in proportion to the graph. It is counted, never timed."""

import sys
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag
import nn
from autograd.compiler.run import libraries


class Increment(ag.Op):
    def infer(self, x):
        return x.shape, x.dtype

    def forward(self, x):
        return x + 1


def bytes_allocated(call):
    """In all, freed or not, as seen whenever a function is entered or left."""
    total = last = 0

    def look(*_):
        nonlocal total, last
        now = tracemalloc.get_traced_memory()[0]
        total, last = total + max(0, now - last), now

    tracemalloc.start()
    sys.setprofile(look)
    try:
        call()
    finally:
        sys.setprofile(None)
        tracemalloc.stop()
    return total


@pytest.mark.parametrize("every_output", [False, True])
def test_a_call_allocates_in_proportion_to_its_host_calls(every_output):
    def allocated(count):
        chain = [ag.placeholder((3,))]
        for _ in range(count):
            chain.append(Increment()(chain[-1][::-1]))
        f = ag.function(chain[:1], chain if every_output else chain[-1:])
        assert f([0, 1, 2])[-1].tolist() == [count, count + 1, count + 2]
        return bytes_allocated(lambda: f(np.zeros(3)))

    assert allocated(400) < 11 * allocated(40)


def step(count, optimiser):
    x, variables = ag.placeholder((None, 3)), [ag.variable(np.ones(3)) for _ in range(count)]
    y = x
    for variable in variables:
        y = ag.tanh(y * variable)
    return ag.function([x], y, optimiser.minimize(y.sum())), np.ones((4, 3))


def rows(count):
    x = ag.placeholder((count, 7))
    return ag.function([x], ag.stack([ag.sin(x[i]) for i in range(count)])), np.ones((count, 7))


def products(count):
    x = y = ag.placeholder((2048, 8))
    for _ in range(count):
        y = y @ ag.variable(np.eye(8))
    return ag.function([x], y), np.ones((2048, 8))


GRAPHS = {
    "SGD": lambda count: step(count, nn.SGD(0.1)),
    "Adam": lambda count: step(count, nn.Adam(0.1)),
    "rows": rows,
    "products": products,
}


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """The number of kernels in each module that LLVM is given."""
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    counts, original = [], libraries.compile_modules

    def spy(sources, processor):
        counts.append(sum(name.startswith("kernel.") for name in sources[0].functions))
        return original(sources, processor)

    monkeypatch.setattr(libraries, "compile_modules", spy)
    return counts


@pytest.mark.parametrize("graph", GRAPHS)
def test_parts_that_are_alike_share_their_code(graph, compiled):
    f, argument = GRAPHS[graph](100)
    expected = ag.evaluate(f.outputs, {f.inputs[0]: argument})
    assert_allclose(f(argument), expected)
    assert sum(compiled) < 20


def test_no_module_grows_with_the_graph(compiled):
    x = ag.placeholder((None,))
    results = ag.function([x], [x[: i + 2] + (i + 0.25) for i in range(400)])(np.zeros(400))
    assert [result[0] for result in results] == [i + 0.25 for i in range(400)]
    assert sum(compiled) > 300 > max(compiled)


@pytest.mark.parametrize("graph", GRAPHS)
def test_no_line_of_the_compiler_runs_out_of_proportion(graph, compiled):
    def lines_run(count):
        (f, argument), lines = GRAPHS[graph](count), Counter()

        def trace(frame, event, _):
            if "compiler" in frame.f_code.co_filename:
                lines[frame.f_code, frame.f_lineno] += 1
                return trace

        sys.settrace(trace)
        try:
            f(argument)
        finally:
            sys.settrace(None)
        return lines

    few, many = lines_run(25), lines_run(100)
    # Lines that run under 30 times for each part are too rare to tell, or to matter.
    assert {line: n for line, n in many.items() if n > max(3000, 6 * few[line])} == {}
