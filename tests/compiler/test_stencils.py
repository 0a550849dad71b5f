"""Gradients of slices of long arrays, whose kernels test their places only near the ends."""

import numpy as np
import pytest
from guard_pages import guard_pages
from numpy.testing import assert_array_equal

import autograd as ag
from autograd.compiler.emit import interior, nest

SHAPES = [(16_411,), (150_003,), (41, 517), (3, 70_001), (517, 300), (5, 9, 1030)]
USES = {
    "itself": lambda slope: slope,
    "sum": ag.sum,
    "sum of each row": lambda slope: ag.sum(slope, axis=-1),
    "sum of the rows": lambda slope: ag.sum(slope, axis=0),
    "largest": lambda slope: ag.max(slope, axis=-1),
}


def stencil(rng, x):
    """A sum of products of slices of one size, which start near the front or, seldom, anywhere."""
    spare = [int(rng.choice([1, 2, 17, 70, n // 2]) % n) for n in x.shape]

    def window():
        starts = [int(rng.integers(n + 1)) for n in spare]
        pairs = zip(starts, x.shape, spare, strict=True)
        return x[tuple(slice(start, start + n - left) for start, n, left in pairs)]

    return ag.sum(window() * window() - 2 * window() * window())


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("shape", SHAPES)
def test_random_stencils_equal_the_interpreter_and_stay_in_bounds(shape, use):
    rng = np.random.default_rng([*shape, len(use)])
    for dtype, at_end in ("float32", True), ("float64", False):
        x = ag.placeholder(shape, dtype)
        result = USES[use](ag.grad_table(stencil(rng, x))[x])
        whole_numbers = rng.integers(-3, 4, shape).astype(dtype)  # whose sums are exact
        with guard_pages(at_end):
            got = ag.function([x], result)(whole_numbers)
        assert_array_equal(got, ag.evaluate(result, {x: whole_numbers}), strict=True)


@pytest.mark.parametrize(("size", "expected"), [(20_021, {(2, 20_019)}), (1021, set())])
def test_only_a_long_stencil_has_an_interior(size, expected, monkeypatch):
    found = []

    def watched(kernel, vectors):
        found.append(interior.interior_of(kernel, vectors))
        return found[-1]

    monkeypatch.setattr(nest, "interior_of", watched)
    x = ag.placeholder((size,), "float64")
    slope = ag.grad_table(ag.sum((x[2:] - x[:-2]) ** 2))[x]
    ag.function([x], slope)(np.zeros(size))
    assert found
    assert {(each.start, each.stop) for each in found if each} == expected
