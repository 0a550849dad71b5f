"""Scalar ops at their edges, and matrix products in each of their forms."""

import itertools
import os

import numpy as np
import pytest
from guard_pages import guard_pages
from numpy.testing import assert_allclose, assert_array_equal
from random_graphs import RandomGraph

import autograd as ag
from autograd.compiler import target
from autograd.compiler.emit import routines
from autograd.compiler.emit.driver import emit_driver
from autograd.compiler.emit.elementwise import SCALAR_OPS
from autograd.compiler.run import libraries, native
from autograd.ops.products import BFloat16

DTYPES = ["bool", "int8", "uint8", "int32", "int64", "uint64", "float32", "float64"]


def edge_values(dtype):
    if dtype == "bool":
        return np.array([False, True])
    if "int" in dtype:
        ends = np.iinfo(dtype)
        return np.array([ends.min, ends.max, 0, 1, 2, 7, 64, *[-1, -7] * (ends.min < 0)], dtype)
    positive = [0, np.finfo(dtype).smallest_subnormal, 0.1, 0.5, 1, 2.5, 7, 300, 1e30, np.inf]
    return np.array([*positive, *np.negative(positive), np.nan], dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_scalar_op_equals_numpy_on_every_pair_of_edge_values(dtype):
    a, b = ag.placeholder((None,), dtype), ag.placeholder((None,), dtype)
    outputs = {f"cast to {other}": ag.cast(a, other) for other in DTYPES}
    outputs |= {"where": ag.where(a, a, b), "chain": ag.chain(a, b), "bfloat16": BFloat16()(a)}
    for name in {op.name for op in SCALAR_OPS.values() if not op.is_long} - {"cast", *outputs}:
        ufunc = getattr(np, name)
        try:
            outputs[name] = ufunc(*[a, b][: ufunc.nin])
        except TypeError:  # NumPy has no such op for this dtype
            continue
    arrays = np.array(list(itertools.product(edge_values(dtype), repeat=2)), dtype).T
    expected = ag.evaluate(outputs, {a: arrays[0], b: arrays[1]})
    for name, got in ag.function([a, b], outputs)(*arrays).items():
        assert_array_equal(got, expected[name], err_msg=name, strict=True)


LAYOUTS = {"plain": lambda m: m, "transposed": lambda m: m.T, "strided": lambda m: m[::-1, ::2]}


def operand(rng, layout, shape, dtype, density=1.0):
    stored = {"transposed": shape[::-1], "strided": (shape[0], 2 * shape[1])}.get(layout, shape)
    return (rng.normal(size=stored) * (rng.random(stored) < density)).astype(dtype)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("left", LAYOUTS)
@pytest.mark.parametrize("right", LAYOUTS)
def test_products_of_every_layout_and_size(dtype, left, right):
    rng = np.random.default_rng(0)
    x, y = ag.placeholder((None, None), dtype), ag.placeholder((None, None), dtype)
    product = LAYOUTS[left](x) @ LAYOUTS[right](y)
    sizes = [(7, 33, 17), (1, 300, 70), (263, 65, 3), (19, 1100, 161), (50, 257, 339), (33, 64, 64)]
    for (rows, depth, columns), density in itertools.product(sizes, [1, 0.1]):
        a = operand(rng, left, (rows, depth), dtype, density)
        b = operand(rng, right, (depth, columns), dtype)
        with guard_pages(at_end=True):
            got = ag.function([x, y], product)(a, b)
        exact = LAYOUTS[left](a).astype(float) @ LAYOUTS[right](b).astype(float)
        assert_allclose(got, exact, rtol=0, atol=4 * depth * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("left", ["plain", "transposed"])
@pytest.mark.parametrize("right", ["plain", "transposed"])
@pytest.mark.parametrize("columns", [2, 3, 5, 6, 7, 9, 12])
def test_narrow_products(dtype, left, right, columns):
    rng = np.random.default_rng(0)
    shape = (None, columns)[:: -1 if right == "transposed" else 1]
    x, y = ag.placeholder((None, None), dtype), ag.placeholder(shape, dtype)
    f = ag.function([x, y], LAYOUTS[left](x) @ LAYOUTS[right](y))
    for rows, depth in (3, 200), (13, 41), (37, 18), (50, 19), (70, 16), (61, 2051), (300, 7):
        a = operand(rng, left, (rows, depth), dtype)
        b = operand(rng, right, (depth, columns), dtype)
        LAYOUTS[left](a)[1, -1] = np.inf  # which the lanes past the last term must not meet
        with guard_pages(at_end=True):
            got = f(a, b)
        exact = np.einsum("ik,kj", LAYOUTS[left](a), LAYOUTS[right](b), dtype=float)
        assert_allclose(got, exact, rtol=0, atol=4 * depth * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(50, 63, 17), (1100, 300, 19), (200, 47, 3), (64, 256, 66)])
def test_turning_a_product_to_fill_its_vectors_changes_no_bit(dtype, shape):
    (depth, rows, columns), rng = shape, np.random.default_rng(3)
    a, b = (operand(rng, "plain", (depth, n), dtype) for n in (rows, columns))
    x, spread = ag.placeholder(a.shape, dtype), ag.placeholder((depth, 2 * rows), dtype)
    with guard_pages(at_end=True):
        turned = ag.function([x], x.T @ b)(a)
    assert_array_equal(turned, ag.function([spread], spread[:, ::2].T @ b)(a.repeat(2, axis=1)))
    assert_allclose(turned, a.T @ b, rtol=0, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("terms", [23, 24, 25, 27, 1500])
@pytest.mark.parametrize("columns", [7, 32])
def test_sums_in_several_totals_have_each_term_once(terms, columns):
    x = ag.placeholder((None, columns), "float32")
    whole_numbers = np.random.default_rng(0).integers(-999, 999, (terms, columns))
    assert_array_equal(ag.function([x], x.sum(axis=0))(whole_numbers), whole_numbers.sum(axis=0))


@pytest.mark.parametrize("layout", ["plain", "transposed"])
def test_skipping_zeros_changes_no_bit_and_hides_no_infinity(layout):
    rng = np.random.default_rng(1)
    a = operand(rng, layout, (40, 1500), "float32", density=0.1)
    b = operand(rng, "plain", (1500, 150), "float32")
    b[70, 3], b[1499, 149] = np.inf, np.nan
    x = ag.placeholder(a.shape, "float32")
    sparse = ag.function([x], LAYOUTS[layout](x) @ b)(a)
    wide = a.repeat(2, axis=1)  # zeros are never skipped in a strided matrix
    spread = ag.placeholder(wide.shape, "float32")
    dense = ag.function([spread], LAYOUTS[layout](spread[:, ::2]) @ b)(wide)
    assert_array_equal(sparse, dense)
    assert np.isnan(sparse[:, 149]).all() and not np.isfinite(sparse[:, 3]).any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("shape", [(1100, 67, 130), (70, 300, 17), (200, 513, 333)])
def test_zeros_of_the_right_matrix_are_skipped_with_the_same_bits(dtype, shape):
    (depth, rows, columns), rng = shape, np.random.default_rng(2)
    a = operand(rng, "plain", (depth, rows), dtype)
    b = operand(rng, "plain", (depth, columns), dtype, density=0.4)
    a[5, 3] = np.inf
    x, spread = ag.placeholder(a.shape, dtype), ag.placeholder((depth, 2 * columns), dtype)
    sparse = ag.function([x], x.T @ b)(a)
    dense = ag.function([x, spread], x.T @ spread[:, ::2])(a, b.repeat(2, axis=1))
    assert_array_equal(sparse, dense)
    assert not np.isfinite(sparse[3]).any()
    assert_allclose(sparse[4:], a.T[4:] @ b, rtol=0, atol=2000 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    "processor",
    [
        target.Target("aarch64-unknown-linux-gnu", "generic", "+neon"),
        target.Target("x86_64-unknown-linux-gnu", "skylake-avx512", "+avx512f,+avx512bw,+fma"),
        target.Target("arm64-apple-darwin23", "apple-m1"),
    ],
    ids=["AArch64", "AVX-512", "Apple"],
)
def test_code_generates_for_other_processors(processor, monkeypatch, foreign_targets):
    class Generated(Exception):
        pass

    def generate_only(sources, *_):
        is_mach_o = "apple" in processor.triple and os.name != "nt"  # llvmlite asks for ELF there
        magic = b"\xcf\xfa\xed\xfe" if is_mach_o else b"\x7fELF"
        [module] = native.compile_modules(sources[:1], processor)
        assert {code[:4] for code in module.files} == {magic}
        raise Generated

    for functions in (
        emit_driver(processor),
        routines.emit_routine("gradtable.multiply.float32", processor),
    ):
        with pytest.raises(Generated):
            generate_only([native.Source(functions)])
    monkeypatch.setattr(libraries, "compile_modules", generate_only)
    monkeypatch.setattr(target, "current", lambda: processor)
    for seed in range(1, 9):
        with pytest.raises(Generated):
            RandomGraph(seed).run("llvm")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_whole_powers_are_multiplied_out_accurately(dtype):
    x, exponents = ag.placeholder((None,), dtype), range(-17, 18)
    ordinary = np.random.default_rng(0).uniform(-4, 4, 1000)
    values = np.array([0, -0.0, 1, -1, np.inf, -np.inf, np.nan, *ordinary], dtype)
    for n, got in zip(exponents, ag.function([x], [x**n for n in exponents])(values), strict=True):
        with np.errstate(all="ignore"):
            expected = np.power(values.astype(np.longdouble), n).astype(dtype)
        info = np.finfo(dtype)
        assert_allclose(got, expected, rtol=abs(n) * info.eps / 2, atol=info.smallest_subnormal)


@pytest.mark.parametrize("step", [-4, -3, -2, -1, 2, 3, 4])
@pytest.mark.parametrize("at_end", [False, True])
def test_small_strides_touch_only_their_own_elements(step, at_end):
    x = ag.placeholder((None, abs(step)), "float32")
    outputs = [ag.tanh(x.ravel()[::step]), ag.tanh(x * np.arange(abs(step), dtype="f")), x.sum(1)]
    for rows in (16, 37, 1000):
        values = np.random.default_rng(0).normal(size=(rows, abs(step)))
        with guard_pages(at_end):
            results = ag.function([x], outputs)(values)
        for got, expected in zip(results, ag.evaluate(outputs, {x: values}), strict=True):
            assert_allclose(got, expected, atol=1e-6)
