"""Where values enter a graph: placeholders, variables and constants."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import FLOAT64, Array, as_array, padded_copy, read_only
from autograd.core.shapes import ShapeError, compatible
from autograd.graph import Constant, Leaf

_SHORT_DTYPES = ("f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")

#: While a snapshot traces: each variable whose `value` has been read, and what it first gave.
values_read: ContextVar[dict[Variable, Array] | None] = ContextVar("values_read", default=None)


class Placeholder(Leaf):
    """An input, fed on each run."""

    __slots__ = ()

    def accept(self, value: Any, steps: bool = False) -> Array:
        """`value` as an array that fits this placeholder; with `steps`, as a stack of such."""
        array = as_array(value, self.dtype, _Described("the feed for", self))
        shape = (None, *self.shape) if steps else self.shape
        if not compatible(shape, array.shape):
            raise ShapeError(f"the feed for {self} has shape {array.shape}, not {shape}")
        return array


class Variable(Leaf):
    """State that lasts between runs. Compiled code holds the address of its `storage`."""

    __slots__ = ("storage", "trainable")

    def __init__(self, value: Any, name: str | None = None, trainable: bool = True) -> None:
        value = as_array(value, what="a variable's value")
        if trainable and value.dtype.kind != "f":
            value = value.astype(FLOAT64)
        super().__init__(value.shape, value.dtype, name)
        self.storage, self.trainable = padded_copy(value), trainable

    @property
    def value(self) -> Array:
        """A read-only snapshot. Assign to it to change the variable."""
        value = read_only(self.storage.copy())
        if (read := values_read.get()) is not None:
            read.setdefault(self, value)
        return value

    @value.setter
    def value(self, value: Any) -> None:
        array = as_array(value, self.dtype, _Described("the value for", self))
        if array.shape != self.shape:
            raise ShapeError(f"cannot assign an array of shape {array.shape} to {self}")
        self.storage[...] = array

    def _arguments(self) -> tuple[Any, ...]:
        return self.storage, None, self.trainable


class _Described:
    """A phrase about a node, worded only if an error needs it."""

    def __init__(self, phrase: str, node: Leaf) -> None:
        self.phrase, self.node = phrase, node

    def __str__(self) -> str:
        return f"{self.phrase} {self.node}"


def placeholder(
    shape: int | Iterable[int | None] | None, dtype: DTypeLike = "float64", name: str | None = None
) -> Placeholder:
    """An input. A size of None is known only when fed, and never broadcasts."""
    listed = shape if isinstance(shape, Iterable) else (shape,)
    try:
        sizes = tuple(None if size is None else operator.index(size) for size in listed)
    except TypeError:
        raise TypeError(
            f"a placeholder takes its shape first, as whole numbers or None, not {shape!r:.80}"
        ) from None
    if any(size is not None and size < 0 for size in sizes):
        raise ShapeError(f"the shape {sizes} has a negative size: write None for an unknown one")
    _refuse_a_name(dtype)
    return Placeholder(sizes, dtype, name)


def variable(
    value: Any, dtype: DTypeLike | None = None, name: str | None = None, trainable: bool = True
) -> Variable:
    """State, starting as a copy of `value`. Trainable integers become float64."""
    _refuse_a_name(dtype)
    array = as_array(value, dtype, "a variable's value")
    return Variable(array, name, trainable and (dtype is None or array.dtype.kind == "f"))


def constant(value: Any, dtype: DTypeLike | None = None, name: str | None = None) -> Constant:
    """A fixed copy of `value`."""
    _refuse_a_name(dtype)
    return Constant(as_array(value, dtype, "a constant's value"), name)


def _refuse_a_name(dtype: DTypeLike | None) -> None:
    """`variable(0.0, "b")` means a name, although NumPy would read that letter as int8."""
    if isinstance(dtype, str) and dtype.isidentifier():
        spelled_out = len(dtype) > 1 and (dtype in np.sctypeDict or dtype in _SHORT_DTYPES)
        if not spelled_out and dtype != "bfloat16":  # which gets a hint of its own
            raise TypeError(
                f"the second argument is a dtype, such as 'float32'. For a name: name={dtype!r}"
            )
