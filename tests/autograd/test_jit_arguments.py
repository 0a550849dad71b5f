"""What jit makes of its arguments, and a jitted function as an object."""

import copy
import dataclasses
import fractions
import inspect
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import autograd as ag

X = np.array([1.0, 2.0])
FRAME = pd.DataFrame({"a": [1.0, 2.0], "b": [5.0, 9.0]})


@pytest.mark.parametrize("transform", [ag.jit, ag.grad, ag.jacobian, ag.vmap])
@pytest.mark.parametrize(
    ("f", "table"), [(lambda d: (d - d.mean()).sum(axis=0), FRAME), (lambda s: s.std(), FRAME["b"])]
)
def test_pandas_arguments_are_refused(transform, f, table):
    with pytest.raises(TypeError, match=r"\.to_numpy\(\)"):
        transform(f)(table)


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_argument_is_refused():
    with pytest.raises(TypeError, match=r"np\.asarray"):
        ag.jit(lambda m: m * m)(np.matrix([[1.0, 2.0], [3.0, 4.0]]))


INTEGERS = {
    "power": (lambda x, n: x * n**20, [2, 10, 3]),
    "product": (lambda x, n: x * (n * n), [3, 2**40]),
    "sum": (lambda x, n: x * (n + n), [3, 2**62]),
    "negation": (lambda x, n: x * -n * abs(n - 1), [3, -(2**63)]),
    "comes back into range": (lambda x, n: x * (n**30 % 97), [2, 10]),
    "negative power": (lambda x, n: x * 2**n, [3, -2, 70]),
    "huge first": (lambda x, n: x * (n % 10), [10**30 + 7, 2**53 + 1, 2**63 + 1, -3]),
    "floor division": (lambda x, n: x * (n // -1), [7, -(2**63)]),
    "sum of comparisons": (lambda x, n: x * ((n > 0) + (n > 1)), [0, 1, 2, 2.5]),
    "unsigned": (lambda x, n: (x.astype("uint64") + 2**60) + n, [1]),
}


@pytest.mark.parametrize(("f", "values"), INTEGERS.values(), ids=INTEGERS)
def test_python_numbers_keep_pythons_arithmetic(f, values):
    jitted = ag.jit(f)
    for n in values * 2:
        assert jitted(X, n).tolist() == f(X, n).tolist()


@pytest.mark.parametrize("f", [lambda n: 7 // n, lambda n: 7 % n, lambda n: 7 / n])
def test_dividing_by_a_zero_int_raises(f):
    jitted = ag.jit(f)
    assert jitted(2) == f(2)
    with pytest.raises(ZeroDivisionError):
        jitted(0)


def test_ints_that_fit_share_one_trace():
    traces = []

    @ag.jit
    def f(x, n):
        traces.append(n)
        return x * (n**2 + 1) / n

    assert [f(1.0, n) for n in (1, 2, 4)] == [2, 2.5, 4.25]
    assert len(traces) == 1


@dataclasses.dataclass(frozen=True)
class Settings:
    rate: object
    w: object = dataclasses.field(default=1, compare=False)


def test_static_values_that_are_only_equal_get_their_own_traces():
    sign = ag.jit(lambda x, zero: x * np.copysign(1, zero), 1)
    assert [sign(1.0, 0.0), sign(1.0, -0.0)] == [1, -1]
    f = ag.jit(lambda x, s: x * len(str(s.rate)) * s.w)
    assert [f(1.0, Settings(rate)) for rate in (1, 1.0, True)] == [1, 3, 4]
    assert [f(1.0, Settings(1, ag.variable(w))) for w in (2.0, 3.0)] == [2, 3]
    by_key = ag.jit(lambda d: [v * len(str(k)) for k, v in d.items()])
    assert [by_key({key: 1.0}) for key in (1, True)] == [[1], [4]]


@pytest.mark.parametrize(
    "make",
    [lambda: float("nan"), lambda: Settings((0.5, "a" * 9)), lambda: fractions.Fraction(1, 3)],
)
def test_the_same_static_value_made_anew_shares_a_trace(make):
    traces = []
    f = ag.jit(lambda x, value: traces.append(value) or x, 1)
    assert [f(1.0, make()) for _ in range(3)] == [1, 1, 1]
    assert len(traces) == 1


@ag.jit
def tripled(x):
    """Three times x."""
    return 3 * x


def power(x, n):
    return x ** len(range(n))


class Model:
    def __init__(self):
        self.w = np.ones(2)
        self.fast = ag.jit(self.apply)

    def apply(self, x):
        return x * self.w


def test_a_jitted_function_looks_like_its_own():
    assert (tripled.__name__, tripled.__doc__) == ("tripled", "Three times x.")
    assert list(inspect.signature(tripled).parameters) == ["x"]


def test_jitted_functions_pickle_and_copy():
    assert pickle.loads(pickle.dumps(tripled)) is tripled
    assert pickle.loads(pickle.dumps(ag.jit(power, 1)))(2.0, n=3) == 8
    model = Model()
    model.fast(X)
    for other in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        other.w *= 2
        assert (other.fast(X).tolist(), model.fast(X).tolist()) == ([2, 4], [1, 2])


SCRIPT = """
import pickle
import cloudpickle, joblib, numpy as np
import autograd as ag

w = np.array([1.0, 2.0])

@ag.jit
def f(x):
    return np.sum(w * x * x)

assert f(1.0) == pickle.loads(pickle.dumps(f))(1.0) == 3
slope = cloudpickle.loads(cloudpickle.dumps(ag.jit(ag.grad(f))))
print(slope(1.0), *joblib.Parallel(2)([joblib.delayed(f)(2.0)]))
"""


def test_a_scripts_jitted_function_reaches_other_processes():
    run = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert run.stdout.split() == ["6.0", "12.0"], run.stderr


def test_threads_share_a_jitted_function_while_its_inputs_change():
    rate = [0]
    f = ag.jit(lambda x: x + rate[0])
    with ThreadPoolExecutor(4) as pool:
        for rate[0] in range(3):
            rows = [np.full(1 + i % 3, float(i)) for i in range(60)]
            for row, result in zip(rows, pool.map(f, rows), strict=True):
                assert_array_equal(result, row + rate[0])
