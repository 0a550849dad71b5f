"""Under a transform, `x += y` gives what NumPy gives, or is refused."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd as ag

X = np.arange(1.0, 7.0)
COPIES = "x.copy() np.copy(x) x.astype(float) x.flatten() +x copy.copy(x) x[:2].copy() x[[0,1]]"
ALIKE = [
    "x += 1; x *= x; y = x",
    "y = 0.0\nfor term in x.reshape(3, 2): y += term",
    "a = b = x[0]; a += 1; y = a * b * x",
    "a = x * 2; y = a + x; a -= 5; y = y * a",
    "a = x[:2]; a += 1; b = x[2:4]; b *= a; y = a * b * x[5]",
    "rows = []\nfor row in x.reshape(2, 3): row /= 2; rows.append(row)\ny = np.stack(rows)",
    "a = x[0]; x += 1; y = a * x",
    *[f"a = {made}; a += 1; y = a.sum() * x" for made in COPIES.split()],
]
UNLIKE = [
    "y = x; x += 1",
    "a = x; x *= 2; y = a * x",
    "a = x[1:]; a += 1; y = x * 2",
    "a = x[1:]; a += 1; y = x[1] * a",
    "y = x[::2]; x **= 2",
    "a = x.reshape(2, 3).T[0]; a += 1; y = x[3:]",
    "def bump(z): z += 1\nbump(x); y = x",
    "path = []\nfor _ in range(2): path.append(x); x += 1\ny = np.stack(path)",
    "a = x; x += 1; y = a.copy()",
]
TRANSFORMS = {
    "jit": lambda f: ag.jit(f)(X),
    "vmap": lambda f: ag.vmap(f)(X[None])[0],
    "jvp": lambda f: ag.jvp(f, (X,), (X,))[0],
    "scan": lambda f: ag.scan(lambda _, x: (0.0, f(x)), 0.0, X[None])[1][0],
}


def function_of(lines):
    names = {"np": np, "copy": copy}
    exec("def f(x):\n  " + lines.replace("\n", "\n  ") + "\n  return y", names)
    return names["f"]


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("lines", ALIKE)
def test_it_gives_what_numpy_gives(lines, transform):
    f = function_of(lines)
    for _ in range(4 if transform == "jvp" else 1):  # until the trace is replayed
        assert_allclose(TRANSFORMS[transform](f), f(X.copy()))


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("lines", UNLIKE)
def test_reading_what_numpy_would_have_changed_is_refused(lines, transform):
    with pytest.raises(TypeError, match=r"\+= at <string>:\d would change an array in place"):
        TRANSFORMS[transform](function_of(lines))


def test_derivatives_may_read_the_old_node():
    def cubes(x):
        x *= x * x
        return x.sum()

    assert_allclose(ag.grad(lambda x: ag.grad(cubes)(x).sum())(X), 6 * X)


def test_in_a_graph_it_binds_the_name_to_a_new_node():
    x = total = ag.variable(X)
    total += 1
    assert_allclose(ag.evaluate(total - x), 1)
