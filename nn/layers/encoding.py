"""Turning raw columns into inputs that a network can learn from."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import autograd as ag
from nn.data.inputs import Gather
from nn.data.mapped import Rows, chosen_rows
from nn.data.moments import mean_and_scale
from nn.data.rows import finite_rows
from nn.data.tables import column_names
from nn.layers.basic import check_width
from nn.layers.module import Module

_CLOSE = 1e-5  # of a scale; the same rows in another order or dtype have moments so close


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

    #: How many rows it was made from. It is 0 once weights or data depend on its scales.
    fresh_rows = 0

    def __init__(self, data: Any) -> None:
        array = finite_rows(data, "float64", "the data")
        given = data.dtypes if hasattr(data, "iloc") and data.ndim == 2 else [array.dtype]
        self._take(*mean_and_scale(array, given, "the data"), array.dtype)
        self.columns, self.fresh_rows = column_names(data), len(array)

    def _take(self, mean: Any, scale: Any, largest: Any, given: np.dtype[Any]) -> None:
        # Wide data stays wide until it is centred: float32 could not tell timestamps apart.
        dtype = np.promote_types(given, np.float32)
        if (largest > np.finfo(dtype).max / 2).any() or (scale < np.finfo(dtype).tiny).any():
            dtype = np.dtype("float64")
        self.mean = ag.constant(mean, dtype, "mean")
        self.scale = ag.constant(scale, dtype, "scale")

    def keep_to(self, rows: ag.Array, x: Rows, gather: Gather) -> None:
        """If it was made from all of `x`, measure it again on these `rows`, in all processes."""
        is_untouched = type(self.mean) is type(self.scale) is ag.Constant
        fits = (sum(gather(len(x))), *x.shape[1:]) == (self.fresh_rows, *self.mean.shape)
        if not all(gather(is_untouched and fits)):
            return
        mean, scale, _ = mean_and_scale(x, [x.dtype], "x", gather)
        known_mean, known_scale = self.mean.value, self.scale.value
        # A column that had a narrower dtype than `x` has may differ only by that one's rounding.
        is_rounding = (known_scale == 1) & (abs(scale - 1) > _CLOSE)
        apart = np.maximum(abs(mean - known_mean), ~is_rounding * abs(scale - known_scale))
        room = _CLOSE * known_scale + np.finfo(np.float32).eps * abs(known_mean)
        if all(gather((apart <= room).all())):
            mean, scale, largest = mean_and_scale(chosen_rows(x, rows), [x.dtype], "x", gather)
            self._take(mean, np.where(is_rounding, 1, scale), largest, self.mean.dtype)

    def __call__(self, x: Any, training: bool | None = None) -> Any:
        if self.fresh_rows and not isinstance(x, ag.Node):
            self.fresh_rows = 0  # `inverse` must undo this, even after a fit
        return super().__call__(x, training)

    def predict(self, x: Any) -> Any:
        self.fresh_rows = 0
        return super().predict(x)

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
