"""Every op in the registry: values, derivatives, batching and compiled code."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from numpy_calls import WALKED
from op_cases import CASES, RANDOM, REFERENCE
from op_examples import Example, assert_close

import autograd as ag

each_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
SMOOTH = {name: case for name, case in CASES.items() if case.smooth and "float64" in case.dtypes}
each_differentiable_case = pytest.mark.parametrize("case", SMOOTH.values(), ids=SMOOTH)


@pytest.mark.filterwarnings("ignore:Mean of empty slice")
@each_case
@settings(max_examples=25)
@given(data=st.data())
def test_values_and_dtypes_are_numpys(case, data):
    example = Example(data, case, case.dtypes)
    before = [x.copy() for x in example.arrays]
    with np.errstate(all="ignore"):
        expected = np.asarray(example.call.apply(REFERENCE, *example.arrays))
        if expected.dtype == "float16":  # nodes compute in float32 where NumPy would in float16
            expected = example.call.apply(REFERENCE, *[x.astype("f4") for x in example.arrays])

    actual = example.evaluate(example.node)

    assert actual.dtype == example.node.dtype == expected.dtype
    assert_close(actual, expected, single="float32" in example.dtypes)
    assert all(n in (None, m) for n, m in zip(example.node.shape, actual.shape, strict=True))
    if not any(None in x.shape for x in example.inputs):
        assert example.node.shape == actual.shape
    for array, copy in zip(example.arrays, before, strict=True):
        assert_array_equal(array, copy)


@each_differentiable_case
@settings(max_examples=12)
@given(data=st.data())
def test_two_derivatives_match_finite_differences(case, data):
    example = Example(data, case, ["float64"])
    if example.node.dtype.kind != "f":
        with pytest.raises(TypeError, match="float"):
            ag.gradients(ag.sum(example.node), example.floats)
        return
    nodes, step = [example.node], 1e-6
    for _order in (1, 2):
        loss = example.projected(nodes)
        nodes = ag.gradients(loss, example.floats)
        assert [g.shape for g in nodes] == [x.shape for x in example.floats]
        for x, gradient in zip(example.floats, example.evaluate(nodes), strict=True):
            move = step * example.rng.normal(size=gradient.shape)
            pairs = list(zip(example.inputs, example.arrays, strict=True))
            above, below = (
                example.evaluate(loss, [a + sign * move if y is x else a for y, a in pairs])
                for sign in (1, -1)
            )
            assume(np.isfinite(above))  # the mean of nothing is NaN
            slope = (above - below) / (2 * step)
            assert_allclose(np.sum(gradient * move) / step, slope, 1e-6, 1e-7 * (1 + abs(above)))


@each_differentiable_case
@settings(max_examples=5)
@given(data=st.data())
def test_forward_mode_is_the_transpose_of_reverse_mode(case, data):
    example = Example(data, case, ["float64"])
    tangents = [example.rng.normal(size=np.shape(x)) for x in example.evaluate(example.floats)]
    cotangent = example.rng.normal(size=np.shape(example.evaluate(example.node)))

    def f(*xs):
        return ag.substitute(example.node, dict(zip(example.floats, xs, strict=True)))

    pushed = example.evaluate(ag.jvp(f, example.floats, tangents)[1])
    pulled = example.evaluate(ag.vjp(f, *example.floats)[1](cotangent))
    expected = sum(np.vdot(*pair) for pair in zip(pulled, tangents, strict=True))
    assert_allclose(np.vdot(pushed, cotangent), expected, 1e-11, 1e-11)


@each_case
@settings(max_examples=6)
@given(data=st.data())
def test_vmap_of_the_op_and_its_derivatives_equals_a_loop(case, data):
    example = Example(data, case, case.dtypes[:1])
    outputs = example.with_derivatives()
    axes = [data.draw(st.sampled_from([0, None, -1])) for _ in example.inputs]
    axes[data.draw(st.integers(0, len(axes) - 1))] = 0
    rows = [
        [
            old if axis is None else new
            for old, new, axis in zip(example.arrays, example.sample(), axes, strict=True)
        ]
        for _ in range(3)
    ]
    stacks = [
        column[0] if axis is None else np.stack(column, axis)
        for column, axis in zip(zip(*rows, strict=True), axes, strict=True)
    ]
    nodes = [
        x
        if axis is None
        else ag.placeholder(
            np.insert(np.array(x.shape, object), axis % (x.ndim + 1), None), x.dtype
        )
        for x, axis in zip(example.inputs, axes, strict=True)
    ]

    batch = ag.vmap(
        lambda *xs: ag.substitute(outputs, dict(zip(example.inputs, xs, strict=True))), axes
    )(*nodes)

    assert not any(type(node.op).__name__ == "Looped" for node in ag.topological_order(batch))
    looped = zip(*[example.evaluate(outputs, row) for row in rows], strict=True)
    values = ag.evaluate(batch, dict(zip(nodes, stacks, strict=True)))
    for actual, expected in zip(values, looped, strict=True):
        assert_close(actual, np.stack(expected))


@each_case
@settings(max_examples=3)
@given(data=st.data())
def test_compiled_code_equals_the_interpreter(case, data):
    example = Example(data, case, case.dtypes)
    outputs = example.with_derivatives()
    compiled = ag.function(example.inputs, outputs)(*example.arrays)
    for actual, expected in zip(compiled, example.evaluate(outputs), strict=True):
        assert actual.dtype == expected.dtype
        assert_close(
            actual, expected, single=example.node.dtype == "float32" or "float32" in example.dtypes
        )


class NumPyOnNodes:
    """NumPy's functions and SciPy's ufuncs where there are such, and otherwise autograd's."""

    def __getattr__(self, name):
        if isinstance(getattr(scipy.special, name, None), np.ufunc) and not hasattr(np, name):
            return getattr(scipy.special, name)
        ours = name in ("identity", "require", "size")  # NumPy's mean something else
        places = (ag,) if ours else (np, np.linalg, np.lib.stride_tricks, ag)
        return getattr(next(place for place in places if hasattr(place, name)), name)


@each_case
@settings(max_examples=4)
@given(data=st.data())
def test_numpys_own_function_builds_the_same_node(case, data):
    example = Example(data, case, case.dtypes)
    node = example.call.apply(NumPyOnNodes(), *example.inputs)
    assert (type(node.op), node.shape) == (type(example.node.op), example.node.shape)
    assert_array_equal(*example.evaluate([node, example.node]), strict=True)


def test_every_public_function_has_a_case():
    public = {
        name
        for name, value in vars(ag.ops).items()
        if not name.startswith("_") and (inspect.isfunction(value) or isinstance(value, ag.Op))
    }
    assert public == {name for name in ag.ops.__all__ if name.islower()} - {"stats"}
    assert public - WALKED <= set(CASES) | RANDOM <= public


def concrete_ops(kind=ag.Op):
    for subclass in kind.__subclasses__():
        if subclass.__module__.startswith("autograd.ops."):
            yield from concrete_ops(subclass)
            if not subclass.__subclasses__():
                yield subclass


def test_every_op_class_is_reached_by_a_case():
    seen = set()

    @settings(max_examples=4)
    @given(data=st.data())
    def visit(case, data):
        outputs = Example(data, case, case.dtypes[:1]).with_derivatives()
        nodes = ag.topological_order(outputs, lambda n: [*n.inputs, *ag.trees.leaves(n.expansion)])
        seen.update(type(op) for node in nodes for op in (node.op, getattr(node.op, "op", None)))

    for case in CASES.values():
        visit(case)
    elsewhere = {"Uniform", "Normal", "Dropout"} | {"Log1mExp", "LogCosh"}  # stable forms
    elsewhere.add("SparseProduct")  # in test_sparse.py
    elsewhere.add("BFloat16")  # in test_precision.py
    elsewhere.add("Updating")  # in test_state.py
    assert {kind.__name__ for kind in set(concrete_ops()) - seen} == elsewhere | {"Update"}


def test_the_manual_lists_every_function():
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    manual = " ".join(page.read_text(encoding="utf-8") for page in pages)
    functions = {name for name in ag.ops.__all__ if name.islower()} - {"stats"}
    assert functions <= set(re.findall(r"`(\w+)[`(]", manual))
