"""Turning what users pass into NumPy arrays, and laying arrays out in memory."""

from __future__ import annotations

import contextlib
import itertools
import math
import numbers
from collections import deque
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL, INT64 = np.dtype(bool), np.dtype("int64")
FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")
CACHE_LINE = 64
_NODE_DTYPES = {np.dtype(code): np.dtype(np.dtype(code).str) for code in "?bhiqBHIQfd"}
_NESTED = list, tuple, deque
_PLAIN = {bool, int, float, np.ndarray, *[dtype.type for dtype in _NODE_DTYPES]}  # have no mask
_MOST_AXES = 64  # NumPy's limit


def as_dtype(dtype: DTypeLike) -> DType:
    """`dtype` in native byte order, if nodes can have it."""
    if dtype is FLOAT64 or dtype is FLOAT32:
        return dtype
    if isinstance(dtype, str) and dtype == "bfloat16":
        raise TypeError("bfloat16 is no dtype here: use float32 within ag.precision('bfloat16')")
    given = dtype if isinstance(dtype, np.dtype) else np.dtype(dtype)
    result = _NODE_DTYPES.get(given if given.isnative else given.newbyteorder())
    if result is None:
        raise TypeError(f"nodes hold float32, float64, integers or booleans, not {given}")
    return result


def as_array(value: Any, dtype: DTypeLike | None = None, what: object = "the value") -> Array:
    """Any array-like of numbers as an array of `dtype`, copied only if it must be.

    Errors call the value `what`. Only a cast to a float dtype may round, and not to infinity.
    """
    as_it_is = dtype is None or dtype is getattr(value, "dtype", None)
    if as_it_is and type(value) is np.ndarray and value.dtype in _NODE_DTYPES:
        return value
    array = _read_table(value, what) if hasattr(value, "iloc") else _read_array(value, what)
    if dtype is None:
        dtype = FLOAT32 if array.dtype.char == "e" else array.dtype
    target = as_dtype(dtype)
    if array.dtype == target:
        return array
    if target.kind != "f" and array.dtype.kind == "f" and _may_be_rounded(value, array):
        entries = value.astype(object) if hasattr(value, "iloc") else value  # each of its own type
        return _exactly(np.array(entries, dtype=object), target, what)
    try:
        with np.errstate(all="ignore", over="raise" if target.kind == "f" else "ignore"):
            converted = array.astype(target)
    except FloatingPointError:
        too_large = np.isfinite(array) & (np.abs(array) > np.finfo(target).max)
        raise _does_not_fit(array, _first(too_large), target, what) from None
    if target.kind != "f" and not np.can_cast(array.dtype, target):
        changed = converted != array
        if array.dtype.kind == "f" and target.itemsize == 8:
            # Some processors cast 2.0**63 to 2**63 - 1, which as a float is equal to it.
            changed |= array >= np.float64(np.iinfo(target).max)
        if changed.any():
            raise _does_not_fit(array, _first(changed), target, what)
    return converted


def _first(flags: Array) -> tuple[int, ...]:
    return tuple(np.argwhere(flags)[0].tolist())


def _does_not_fit(array: Array, position: tuple[int, ...], dtype: DType, what: object) -> Exception:
    return ValueError(
        f"{what} holds {array[position]} at {list(position)}, which {dtype} cannot hold"
    )


def _may_be_rounded(value: Any, floats: Array) -> bool:
    """Whether `value` may have had integers that lost digits on being read beside floats."""
    were_floats = getattr(getattr(value, "dtype", None), "kind", None) == "f"
    return not were_floats and bool((np.abs(floats) >= np.float64(2**53)).any())


def _exactly(entries: Array, dtype: DType, what: object) -> Array:
    """An array of objects as integers or booleans, by Python's arithmetic, which never rounds."""
    result = np.empty(entries.shape, dtype)
    for position, entry in np.ndenumerate(entries):
        try:
            result[position] = whole = int(entry)
        except (OverflowError, TypeError, ValueError):  # too large, missing, or NaN
            raise _does_not_fit(entries, position, dtype, what) from None
        if whole != entry or whole != int(result[position]):
            raise _does_not_fit(entries, position, dtype, what)
    return result


def _read_array(value: Any, what: object) -> Array:
    if _any_masked(value) if isinstance(value, _NESTED) else _is_masked(value):
        raise ValueError(f"{what} has masked entries: fill them first, with .filled(value)")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{what} is not a rectangular array of numbers: {error}") from None
    if array.dtype.kind in "biuf":
        return array
    for entry in array.flat:
        if array.dtype.kind != "O" or not isinstance(entry, numbers.Real | np.bool_):
            raise TypeError(f"{what} must hold real numbers, but holds {entry!r:.80}")
    if array.size and all(isinstance(entry, numbers.Integral) for entry in array.flat):
        with contextlib.suppress(OverflowError):
            return array.astype(INT64)
    return array.astype(FLOAT64)


def _is_masked(value: Any) -> bool:
    return hasattr(value, "mask") and bool(np.ma.is_masked(value))


def _any_masked(level: Iterable[Any]) -> bool:
    """Whether nested sequences hold a masked entry. NumPy would read the number beneath it."""
    for _ in range(_MOST_AXES):
        if _PLAIN.issuperset(map(type, level)):
            break
        if not {list}.issuperset(map(type, level)):
            if any(map(_is_masked, level)):
                return True
            level = [part for part in level if isinstance(part, _NESTED)]
        level = [*itertools.chain.from_iterable(level)]
    return False


def _read_table(table: Any, what: object) -> Array:
    """A pandas DataFrame or Series, whose columns may differ in type."""
    if table.ndim == 1:
        if table.hasnans and table.dtype.kind in "biuf":
            return np.asarray(table.to_numpy(dtype=FLOAT64, na_value=np.nan))
        return _read_array(table.to_numpy(), what)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in table.dtypes):
        return np.asarray(table.to_numpy())
    columns = [_read_table(column, f"column {name!r} of {what}") for name, column in table.items()]
    return np.stack(columns, axis=1)


def row_pitch(shape: tuple[int, ...], itemsize: int, in_place: bool = False) -> int:
    """How many elements apart the rows of an array are best kept.

    Long rows start on cache lines, so that no vector straddles two, and never lie a multiple of
    512 bytes apart, which would crowd a column into a few cache sets. Short rows that are changed
    `in_place` get a vector each, or every load would wait for the overlapping store before it.
    """
    width = shape[-1] if shape else 1
    if len(shape) < 2 or not width or (width * itemsize <= 2 * CACHE_LINE and not in_place):
        return width
    if width * itemsize < CACHE_LINE:
        return 1 << (width - 1).bit_length()
    lines = (width * itemsize + CACHE_LINE - 1) // CACHE_LINE
    return (lines + (lines % 8 == 0)) * (CACHE_LINE // itemsize)


def aligned_bytes(count: int) -> Array:
    """Zeroed memory that starts on a cache line."""
    memory = np.zeros(count + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + count]


def padded_copy(array: Array) -> Array:
    """A copy of `array`, aligned, with its rows `row_pitch` apart."""
    shape = (*array.shape[:-1], row_pitch(array.shape, array.itemsize, in_place=True))
    rows = aligned_bytes(math.prod(shape) * array.itemsize).view(array.dtype).reshape(shape)
    copy = rows[..., : array.shape[-1]] if array.ndim else rows.reshape(())
    copy[...] = array
    return copy


def read_only(array: Array) -> Array:
    """A view through which `array` cannot be changed."""
    view = array.view()
    view.flags.writeable = False
    return view
