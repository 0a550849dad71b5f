"""Turning raw columns into inputs that a network can learn from."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from nn.data.mapped import Rows, blocks
from nn.data.rows import finite_rows
from nn.data.tables import column_names
from nn.layers.basic import check_width
from nn.layers.module import Module


def one_hot(values: Any, categories: Any = None, dtype: DTypeLike = "float32") -> ag.Array:
    """A row for each value, with a 1 in its category's column.

    `categories` lists the columns, or counts the labels 0, 1, ... By default they are a pandas
    categorical's own, or else the distinct values in sorted order.
    """
    if isinstance(values, ag.Node):
        raise TypeError("nn.one_hot encodes data: for a node, use ag.one_hot(labels, classes)")
    if hasattr(values, "iloc") and values.shape[1:] == (1,):
        values = values.iloc[:, 0]
    if categories is None:
        categories = getattr(getattr(values, "dtype", None), "categories", None)
    elif isinstance(categories, set | frozenset):  # whose order differs between processes
        categories = _distinct(list(categories))
    array = np.asarray(values, dtype=object)
    if array.shape[1:] not in [(), (1,)] or not array.ndim:
        raise ValueError(f"one_hot encodes one column at a time, not the shape {array.shape}")
    listed = array.ravel().tolist()
    if categories is None:
        categories = _distinct(listed)
    categories = list(range(categories) if isinstance(categories, numbers.Integral) else categories)
    columns = {category: column for column, category in enumerate(categories)}
    if len(columns) < len(categories):
        raise ValueError(f"a category is listed twice in {categories!r:.200}")
    positions = [columns.get(value, -1) for value in listed]
    if -1 in positions:
        row = positions.index(-1)
        _refuse_missing(listed[row], listed)
        raise ValueError(f"{listed[row]!r}, in row {row}, is not one of {categories!r:.200}")
    encoded = np.zeros((len(listed), len(categories)), dtype)
    encoded[np.arange(len(listed)), positions] = 1
    return encoded


def _refuse_missing(value: Any, values: list[Any]) -> None:
    # NaN is unequal to itself, and pandas' NA answers the comparison with NA.
    same = value == value
    if value is None or not (isinstance(same, bool | np.bool_) and same):
        row = next(row for row, other in enumerate(values) if other is value)
        raise ValueError(f"row {row} is missing ({value!r}): fill it, or drop the row")


def _distinct(values: list[Any]) -> list[Any]:
    distinct = dict.fromkeys(values)
    for value in distinct:
        _refuse_missing(value, values)
    try:
        return sorted(distinct)
    except TypeError as error:
        raise TypeError(f"the values cannot be sorted ({error}): pass categories") from None


class Standardize(Module):
    """Shifts and scales each column so that `data` has mean 0 and standard deviation 1.

    As a model's first layer, it is saved with the model. A column that is constant, or differs
    only by rounding, is only shifted.
    """

    def __init__(self, data: Any) -> None:
        array = finite_rows(data, "float64", "the data")
        mean, spread, largest = _moments(array)
        given = data.dtypes if hasattr(data, "columns") else [array.dtype]
        rounding = np.squeeze([_rounding(dtype) for dtype in given])
        scale = np.where(spread <= 2 * rounding * np.abs(mean), 1, spread)
        if (largest / 2 + np.abs(mean) / 2 > np.finfo("float64").max / 2).any():
            raise ValueError("the data is too large to be centred in float64: scale it down first")
        # Wide data stays wide until it is centred: float32 could not tell timestamps apart.
        dtype = np.promote_types(array.dtype, np.float32)
        if (largest > np.finfo(dtype).max / 2).any() or (scale < np.finfo(dtype).tiny).any():
            dtype = np.dtype("float64")
        self.mean = ag.constant(mean, dtype, "mean")
        self.scale = ag.constant(scale, dtype, "scale")
        self.columns = column_names(data)

    def forward(self, x: ag.Node, training: bool | None) -> ag.Node:
        if self.mean.shape:
            check_width(x, self.mean.value.shape[-1], self)
        return (x - self.mean) / self.scale

    def inverse(self, standardized: Any) -> Any:
        """An array or a node back in the data's units: for targets that were standardised."""
        self.check_columns(standardized)
        return standardized * self.scale.value + self.mean.value

    def __repr__(self) -> str:
        return f"Standardize({self.mean.value.size} columns)"


def _moments(array: Rows) -> tuple[ag.Array, ag.Array, ag.Array]:
    """Each column's mean, standard deviation and largest magnitude, a block of rows at a time."""

    def wide_blocks() -> Iterator[ag.Array]:
        return (np.array(block, np.float64, order="C") for _, block in blocks(array))

    largest = functools.reduce(np.maximum, (abs(block).max(axis=0) for block in wide_blocks()))
    # In units of a power of two near the largest, no sum or square overflows or vanishes.
    unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
    first = array[:1][0] / unit  # sums of the distances from it are exact for a constant column
    mean = first + sum((block / unit - first).sum(axis=0) for block in wide_blocks()) / len(array)
    squares = sum(((block / unit - mean) ** 2).sum(axis=0) for block in wide_blocks())
    return mean * unit, np.sqrt(squares / len(array)) * unit, largest


def _rounding(dtype: Any) -> float:
    """The relative error of a value of this type, which may be one of pandas'."""
    if dtype.kind != "f":
        return 0.0
    return float(np.finfo("float32" if dtype.itemsize < 8 else "float64").eps)
