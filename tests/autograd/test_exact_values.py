"""Integers reach a graph exactly, or are refused. So are masked entries, and rival updates."""

from collections import deque
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import autograd as ag

ODD = 2**53 + 1  # the first integer that float64 lacks


def fed(value, dtype, backend):
    x = ag.placeholder((None,) * np.ndim(value), dtype)
    return ag.function([x], x, backend=backend)(value)


@pytest.mark.parametrize(
    "value",
    [
        np.array([ODD, 1], object),
        np.array([ODD, 1.0], object),
        [ODD, 1.0],
        [np.int64(ODD), np.uint64(1)],
        [Fraction(ODD), 1],
        pd.Series([ODD, 1], dtype=object),
        pd.DataFrame({"id": [ODD], "share": [1.0]}),
        pd.DataFrame({"id": [ODD], "count": np.uint64([1])}),
        pd.DataFrame({"id": pd.array([ODD], "Int64"), "share": [1.0]}),
    ],
    ids=range(9),
)
def test_a_large_integer_keeps_every_digit(value, backend):
    assert fed(value, "int64", backend).ravel().tolist() == [ODD, 1]
    assert ag.variable(value, "int64").value.ravel().tolist() == [ODD, 1]
    assert ag.constant(value, "uint64").value.ravel().tolist() == [ODD, 1]


def test_objects_that_are_all_integers_are_read_as_integers():
    assert_array_equal(ag.as_array(np.array([ODD, 1], object)), np.int64([ODD, 1]), strict=True)
    assert ag.as_array(np.array([2**64 - 1, 1], object), "uint64").tolist() == [2**64 - 1, 1]
    assert_array_equal(ag.as_array([10**30, 1]), np.float64([1e30, 1]), strict=True)


@pytest.mark.parametrize(
    "value",
    [
        [-(2**63) - 1],
        [2**63, 1.0],
        [Fraction(2 * ODD + 1, 2)],
        [ODD, 0.5],
        [ODD, np.nan],
        [2.0**63],
    ],
    ids=range(6),
)
def test_a_number_that_int64_lacks_is_refused(value):
    with pytest.raises(ValueError, match="which int64 cannot hold"):
        ag.as_array(value, "int64")


def test_a_finite_number_never_becomes_infinite(backend):
    with pytest.raises(ValueError, match=r"holds -1e\+39 at \[1\], which float32 cannot hold"):
        fed([np.inf, -1e39], "float32", backend)
    kept = fed([np.inf, np.nan, 3.4028235e38, 1e-60], "float32", backend)
    assert_array_equal(kept, [np.inf, np.nan, np.finfo("float32").max, 0])


ROW = np.ma.array([1.0, 2.0], mask=[False, True])


@pytest.mark.parametrize(
    "value",
    [[ROW, ROW], (np.ones(2), ROW), [[[3, 4]], [ROW]], list(ROW), deque([ROW])],
    ids=range(5),
)
def test_masked_entries_within_sequences_are_refused(value):
    for use in ag.as_array, ag.variable, ag.exp:
        with pytest.raises(ValueError, match="masked entries"):
            use(value)


def test_masked_arrays_with_nothing_masked_are_read():
    assert ag.as_array([np.ma.array([1, 2]), [3, 4]]).tolist() == [[1, 2], [3, 4]]


@pytest.mark.parametrize(
    ("held", "given", "largest", "unfit"),
    [
        ("int32", "int64", 2**31 - 1, 2**31),
        ("int32", "int64", -(2**31), -(2**31) - 1),
        ("uint8", "int8", 127, -1),
        ("int64", "uint64", 2**63 - 1, 2**63),
        ("uint64", "int64", 2**63 - 1, -1),
    ],
)
def test_an_update_that_would_wrap_changes_nothing(held, given, largest, unfit, backend):
    x, calls = ag.placeholder((), given), ag.variable(0.0)
    count = ag.variable(0, held, name="count")
    assign = ag.function([x], [], {count: x, calls: calls + 1}, backend)
    assign(largest)
    with pytest.raises(ValueError, match=f"'count' holds {unfit}, which {held} cannot hold"):
        assign(unfit)
    assert (int(count.value), calls.value) == (largest, 1)


def test_a_variable_has_one_update(backend):
    a, b = ag.variable(1.0, name="a"), ag.variable(2.0)
    for pairs in [(a, a + 1), (b, a), (a, a + 2)], zip([a, a], [b, b], strict=True):
        with pytest.raises(ValueError, match=r"'a' .* is updated twice"):
            ag.function([], [], pairs, backend)
    ag.function([], [], [(a, b), (b, a)], backend)()
    assert (a.value, b.value) == (2, 1)
