"""Routines: they run within the native call, are kept in the cache, and fail before any update."""

import contextlib
import itertools
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import scipy.sparse
from guard_pages import guard_pages
from numpy.testing import assert_allclose, assert_array_equal

import autograd as ag
from autograd.compiler import build, target
from autograd.compiler.cache.programs import Programs
from autograd.compiler.emit.elementwise import SCALAR_OPS
from autograd.compiler.ir.expressions import Apply, Expressions
from autograd.compiler.plan import recipes
from autograd.compiler.plan.small_matrices import can_unroll, unrolled
from autograd.compiler.routines.linalg import cholesky, solving
from autograd.compiler.run import link
from autograd.core.walks import ancestors_first

RNG = np.random.default_rng(0)


def kinds(function, *arguments):
    return [step.kind for step in function.plan(*arguments)]


def positive(*shape):
    x = RNG.normal(size=(*shape, shape[-1]))
    return x @ x.mT + np.eye(shape[-1])


def everything(a, b):
    """Each op that has a recipe. Rolling the rows makes them need swaps."""
    rolled, oblong = np.roll(a, 1, -2), np.concatenate([a, a[..., :2, :] ** 2 / 9], -2)
    return [
        *[ag.solve(rolled, b), ag.solve(rolled.mT, b), ag.inv(rolled), *ag.slogdet(rolled)],
        *[det := ag.det(rolled / 9), ag.gradients(det.sum(), rolled)],
        *[ag.gradients(ag.slogdet(a)[1].sum(), a), ag.cholesky(a), ag.expm(-a)],
        np.linalg.cond(rolled, 1),
        *[ag.solve_triangular(a, b, lower=True), ag.solve_triangular(a, b[..., ::-1, :], "T")],
        *[abs(x) for x in (*ag.eigh(a), *ag.svd(oblong, False), *ag.qr(oblong.mT))],
    ]


@pytest.mark.parametrize(
    ("shape", "columns", "dtype", "processor"),
    [
        ((9, 9), 1, "float64", None),
        ((3, 43, 43), 37, "float64", None),
        ((2, 1, 13, 13), 5, "float32", None),
        ((11, 3, 3), 19, "float32", None),
        ((2, 11, 11), 7, "float64", "x86-64"),
    ],
)
def test_recipes_equal_the_interpreter_and_stay_in_bounds(shape, columns, dtype, processor):
    arrays = (
        positive(*shape[:-1]).astype(dtype),
        RNG.normal(size=(shape[-1], columns)).astype(dtype),
    )
    inputs = [ag.placeholder(x.shape, dtype) for x in arrays]
    outputs, host = everything(*inputs), target.host()
    function = ag.function(inputs, outputs)
    with contextlib.ExitStack() as stack:
        if processor and host.is_x86:
            older = target.Target(host.triple, processor)
            stack.enter_context(mock.patch.object(target, "current", lambda: older))
        stack.enter_context(guard_pages(at_end=columns != 5))
        results = function(*arrays)
    assert "host" not in kinds(function, *arrays)
    tolerance = 1e-4 if dtype == "float32" else 1e-11
    expected = ag.evaluate(outputs, dict(zip(inputs, arrays, strict=True)))
    for got, wanted in zip(results, expected, strict=True):
        assert_allclose(got, wanted, 0, tolerance * np.abs(wanted).max(), strict=True)


def test_lapack_takes_over_the_cholesky_factor_of_a_large_matrix(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    monkeypatch.setattr(cholesky, "LARGEST_NATIVE", 10)
    a, values = ag.placeholder((2, 11, 11)), positive(2, 11)
    function = ag.function([a], ag.cholesky(a))
    assert_allclose(function(values), np.linalg.cholesky(values), 1e-11)
    with pytest.raises(np.linalg.LinAlgError, match=r"matrix \[1\]"):
        function(values * [[[1]], [[-1]]])


def test_threads_share_a_batch_and_change_no_bit(monkeypatch):
    monkeypatch.setattr(link, "SMALL_JOB", 0)
    a, values = ag.placeholder((None, 12, 12)), positive(101, 12)
    function = ag.function([a], [ag.inv(a), ag.eigvalsh(a)])
    assert [step.threaded for step in function.plan(values) if step.kind == "routine"] == [True] * 3
    try:
        results = [(ag.set_num_threads(count), function(values))[1] for count in (1, 3)]
    finally:
        ag.set_num_threads(None)
    for alone, shared, expected in zip(
        *results, [np.linalg.inv(values), np.linalg.eigvalsh(values)], strict=True
    ):
        assert_array_equal(alone, shared)
        assert_allclose(shared, expected, 1e-10, 1e-13)


def test_a_large_matrix_is_factored_once_for_all_its_uses():
    a, b = ag.placeholder((20, 20)), ag.placeholder((20,))
    loss = b @ ag.solve(a, b) + ag.det(a)
    function = ag.function([a, b], [loss, ag.gradients(loss, a)])
    assert kinds(function, positive(20), np.ones(20)).count("routine") == 1 + 4  # and four solves


def test_the_gradient_of_slogdet_factors_only_the_singular_matrices_again(monkeypatch, tmp_path):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    a, values = ag.placeholder((3, 21, 21)), RNG.normal(size=(3, 21, 21))
    values[1, :, 4] = 0
    with mock.patch.object(solving, "_factor", wraps=solving._factor) as factor:
        slopes = ag.function([a], ag.gradients(ag.slogdet(a)[1].sum(), a))(values)
    assert [call.args[-2] is None for call in factor.call_args_list] == [True, False]
    assert np.isnan(slopes[1]).all()
    assert_allclose(slopes[::2], np.linalg.inv(values[::2]).mT, 1e-9, 1e-12)


@pytest.mark.parametrize(
    ("f", "products"),
    [(lambda a: ag.qr(a).Q, 2), (lambda a: ag.qr(a, "r"), 2), (ag.pinv, 1 + 2 + 4)],
)
def test_a_gradient_through_a_square_matrix_has_no_needless_product(f, products):
    a = ag.placeholder((20, 20))
    function = ag.function([a], ag.gradients(np.sin(f(a)).sum(), a))
    assert kinds(function, positive(20)).count("product") == products


@pytest.mark.parametrize(
    ("shape", "axis", "dtype"),
    [
        ((13,), 0, "float64"),
        ((3, 5, 11), 1, "float64"),
        ((4, 19), 0, "float32"),
        ((9, 6), 1, "float32"),
    ],
)
def test_derivatives_of_running_products_are_native(shape, axis, dtype):
    x, values = ag.placeholder(shape, dtype), RNG.uniform(-2, 2, shape).astype(dtype)
    values.flat[::7] = 0
    outputs = [slope := ag.gradients(np.sin(ag.cumprod(x, axis)).sum(), x)]
    outputs += [ag.gradients((slope * x).sum(), x)]
    function = ag.function([x], outputs)
    with guard_pages(at_end=True):
        results = function(values)
    assert "host" not in kinds(function, values)
    for got, wanted in zip(results, ag.evaluate(outputs, {x: values}), strict=True):
        assert_allclose(got, wanted, 0, 200 * np.finfo(dtype).eps * abs(wanted).max(), strict=True)


def test_the_gradient_of_a_short_slice_is_not_computed_along_the_whole_array():
    x = ag.placeholder((10_000,))
    function = ag.function([x], ag.gradients(np.sum(np.poly(x[:8]) ** 2), x))
    last = function.plan(np.ones(10_000))[-1]
    assert [node.op.name for node in last.nodes] == ["Unslice"]


def test_an_unused_running_product_leaks_no_nan():
    slopes = ag.jit(ag.grad(lambda x: np.cumprod(x)[1]))
    assert_array_equal(slopes(np.array([2, 3, np.inf, np.nan])), [3, 2, 0, 0])


@pytest.mark.parametrize("size", [3, 12])
def test_a_failure_changes_no_variable_and_stops_a_scan_at_its_step(size):
    a, total = ag.placeholder((4, size, size)), ag.variable(0.0)
    count = ag.variable(0)
    step = ag.function([a], [], {total: total + ag.cholesky(a).sum(), count: count + 1})
    matrices = positive(5, 4, size)
    matrices[2, 3, -1, -1] = -1
    with pytest.raises(np.linalg.LinAlgError, match=r"matrix \[3\] .* not positive") as raised:
        step.scan(matrices, over=[a])
    assert raised.value.steps_done == count.value == 2
    assert_allclose(total.value, np.linalg.cholesky(matrices[:2]).sum())


def test_a_failure_that_numpy_rounds_past_names_its_matrix_too():
    a = ag.placeholder((None, 2, 2))
    twins = np.stack([np.eye(2), [[49.0, 1.0], [49.0, 1.0]]])  # 49 * (1 / 49) is not 1
    with pytest.raises(np.linalg.LinAlgError, match=r"matrix \[1\] of the stack is singular"):
        ag.function([a], ag.inv(a))(twins)


def test_a_new_process_takes_a_program_with_lapack_from_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADTABLE_CACHE", str(tmp_path))
    script = """if True:
        import os, sys, numpy as np, autograd as ag
        assert "scipy" not in sys.modules
        environment = dict(os.environ)
        a = ag.placeholder((12, 12))
        print(ag.function([a], ag.eigvalsh(a).sum())(2 * np.eye(12)))
        assert os.environ == environment
        print("autograd.compiler.plan" in sys.modules)
    """
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert [run.split() for run in runs] == [["24.0", "True"], ["24.0", "False"]]


def test_a_kept_program_serves_another_sparse_matrix():
    x, values = ag.placeholder((30,)), RNG.normal(size=30)
    with mock.patch.object(build, "build", wraps=build.build) as building:
        for seed in range(2):
            matrix = scipy.sparse.random(20, 30, 0.1, "csr", random_state=seed)
            assert_allclose(ag.function([x], ag.matmul(matrix, x))(values), matrix @ values)
    assert building.call_count == 1


def test_small_matrices_need_no_routine():
    a, b = ag.placeholder((None, 4, 4)), ag.placeholder((None, 4, 1))
    loss = ag.solve(a, b).sum() + (ag.det(a) + ag.slogdet(a)[1]).sum() + ag.cholesky(a).sum()
    function = ag.function([a, b], ag.gradients(loss, a))
    assert not {"host", "routine"} & {*kinds(function, positive(50, 4), np.ones((50, 4, 1)))}


def test_two_ops_on_one_small_matrix_share_its_elimination():
    e, a = Expressions(SCALAR_OPS), ag.placeholder((3, 3))
    matrix = np.array([e.number(x, a.dtype) for x in RNG.normal(size=9)]).reshape(3, 3)
    solution, size = ag.Solve()(a, a[:, :1]), ag.SlogDet()(a)[1]
    assert can_unroll(solution) and can_unroll(size)
    assert not can_unroll(ag.inv(np.eye(9))) and not can_unroll(a + a)

    [x], ok = unrolled(e, solution, [matrix, matrix[:, :1]])
    [sign, logarithm], always = unrolled(e, size, [matrix])
    assert (x.shape, sign.shape, ok.dtype, always) == ((3, 1), (), bool, None)

    def divisions(*roots):
        body = ancestors_first(roots, lambda expr: expr.args)
        return sum(isinstance(expr, Apply) and expr.op.name == "divide" for expr in body)

    assert divisions(logarithm[()]) == 3
    assert divisions(*x.flat, logarithm[()]) == divisions(*x.flat) == 6


def hard_matrices(size):
    """Ordinary ones, then some of each kind that rotations might stumble on."""
    x = RNG.normal(size=(12, size, size))
    graded, eye = 10.0 ** (-5 * np.arange(size)), np.eye(size)
    kinds = [x, x * 1e300, x * 1e-300, x * graded * graded[:, None], x[..., :1] * x[:, :1]]
    kinds += [np.round(x), np.linalg.qr(x).Q, x - x.mT, eye + 1e-17 * x]
    return np.concatenate([*kinds, [0 * eye, -eye, eye[::-1], np.eye(size, k=1), eye * 0 + 1]])


@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_rotations_decompose_a_stack_of_small_matrices(size):
    a, values = ag.placeholder((None, size, size)), hard_matrices(size)
    outputs = [*ag.Eigh(True, signed=False)(a + a.mT), *ag.Svd(False, signed=False)(a)]
    function = ag.function([a], outputs)
    with guard_pages(at_end=True):
        w, v, u, s, vh = function(values)

    def assert_near(got, expected):
        scale = np.abs(expected).max(tuple(range(1, got.ndim)), keepdims=True)
        assert (np.abs(got - expected) <= 1e-14 * scale).all()

    assert_near(w, np.linalg.eigvalsh(values + values.mT))
    assert_near(s, np.linalg.svdvals(values))
    assert_near((v * w[:, None]) @ v.mT, values + values.mT)
    assert_near((u * s[:, None]) @ vh, values)
    for vectors in v, u, vh:
        assert_near(vectors @ vectors.mT, np.broadcast_to(np.eye(size), vectors.shape))

    values[1::2, -1, -1] = [np.nan, np.inf] * (len(values) // 4)
    for after, before in zip(function(values), [w, v, u, s, vh], strict=True):
        assert_array_equal(after[::2], before[::2])  # no bit depends on the other lanes
        assert np.isnan(after[1::2]).all()


@pytest.mark.parametrize(("rows", "columns"), [(3, 3), (4, 2), (2, 4), (1, 1)])
def test_small_qr_has_numpys_signs(rows, columns):
    values = hard_matrices(4)[:, :rows, :columns]
    values = np.concatenate(
        [values[:36], values[-5:-1], [-0.0 * values[0] + np.eye(rows, columns, -1)]]
    )
    a = ag.placeholder(values.shape)
    results = ag.function([a], [*ag.qr(a), *ag.qr(a, "complete")])(values)
    expected = *np.linalg.qr(values), *np.linalg.qr(values, "complete")
    for got, wanted in zip(results, expected, strict=True):
        scale = np.abs(wanted).max((1, 2), keepdims=True, initial=1e-300)
        assert_allclose(got / scale, wanted / scale, 0, 1e-13, strict=True)


@pytest.mark.parametrize("shape", [(50, 3), (2, 3, 50), (30, 21), (9, 1), (1, 9), (130, 70)])
def test_oblong_matrices_have_numpys_vectors_and_keep_to_their_workspace(shape, monkeypatch):
    monkeypatch.setattr(recipes, "LARGE_SCRATCH", 0)  # so that it gets a guard page too
    a, values = ag.placeholder([None] * len(shape)), RNG.normal(size=shape)

    def decomposed(a):
        parts = np.linalg.svd(a), np.linalg.svd(a, False), np.linalg.qr(a, "complete")
        return [*itertools.chain(*parts, np.linalg.qr(a), [np.linalg.svdvals(2 * a)])]

    with guard_pages(at_end=True):
        results = ag.function([a], decomposed(a))(values)
    for got, expected in zip(results, decomposed(values), strict=True):
        assert_allclose(got, expected, 0, 1e-11, strict=True)


def test_the_workspace_of_one_large_matrix_is_not_held_for_each_thread():
    a = ag.placeholder((300, 300))
    blueprint, _ = Programs([a], [*ag.Svd(False, True)(a)], {}).program({a: a.shape})
    assert blueprint.scratch_bytes == 0
