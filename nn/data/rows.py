"""Training data: checked once, then visited in batches of row numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from nn.data import tables
from nn.data.mapped import Converted, Rows, as_rows, blocks, is_mapped
from nn.layers.module import Module


class Data(NamedTuple):
    """Inputs, targets and optional weights, with equal numbers of rows."""

    x: Rows
    y: Rows
    weights: ag.Array | None

    @property
    def arrays(self) -> tuple[Rows, ...]:
        return (self.x, self.y) if self.weights is None else (self.x, self.y, self.weights)

    def rows(self, numbers: ag.Array) -> Data:
        weights = None if self.weights is None else self.weights[numbers]
        return Data(self.x[numbers], self.y[numbers], weights)

    @property
    def signature(self) -> tuple[Any, ...]:
        """All that a graph needs to know about this data."""
        return tuple([(array.shape[1:], array.dtype) for array in self.arrays])


def checked_data(
    model: Module, x: Any, y: Any, weights: Any = None, class_weights: Any = None, of: str = ""
) -> Data:
    """The user's arrays, ready to feed. Errors call them "x", "y" and so on, followed by `of`."""
    model.check_columns(x)
    target_columns = tables.column_names(y)
    tables.check_column_order(target_columns, model.target_columns, f"y{of}")
    tables.check_row_order({f"x{of}": x, "y": y, "the weights": weights})
    dtype = model.dtype or np.dtype("float64")
    inputs, targets = finite_rows(x, dtype, f"x{of}"), finite_rows(y, dtype, f"y{of}")
    if len(inputs) != len(targets):
        raise ValueError(f"x{of} has {len(inputs)} rows, but y has {len(targets)}")
    if weights is not None:
        weights = checked_weights(weights, f"sample_weights{of}")
        if len(weights) != len(inputs):
            raise ValueError(f"x{of} has {len(inputs)} rows, but there are {len(weights)} weights")
    if class_weights is not None:
        by_class = _weights_by_class(targets, class_weights, target_columns)
        weights = by_class if weights is None else weights * by_class
    # A memmap may not fit in memory, so its batches are cast in the graph instead.
    if not is_mapped(x):
        inputs = np.ascontiguousarray(inputs, dtype)
    # One column is no larger than an epoch's order, and spares a file that is only read by rows.
    if not isinstance(targets, Converted) or len(targets.shape) == 1:
        targets = np.ascontiguousarray(targets)
    return Data(inputs, targets, weights)


def finite_rows(value: Any, dtype: Any, what: str) -> Rows:
    """`value` as an array of one or more rows, all of whose entries are finite in `dtype`."""
    array = as_rows(value, what)
    if not array.shape or not len(array):
        raise ValueError(f"{what} has no rows: its shape is {array.shape}")
    for start, block in blocks(array) if array.dtype.kind == "f" else ():
        with np.errstate(over="ignore"):
            finite = np.isfinite(block.astype(dtype, copy=False))
        if not finite.all():
            row, *rest = np.argwhere(~finite)[0].tolist()
            names = getattr(value, "columns", None)
            column = "".join(f", column {i if names is None else repr(names[i])}" for i in rest[:1])
            raise ValueError(
                f"{what} holds {block[row, *rest]} in row {start + row}{column}: "
                f"every value must be finite in {np.dtype(dtype)}"
            )
    return array


def checked_weights(value: Any, what: str) -> ag.Array:
    weights = np.array(finite_rows(value, "float32", what), np.float64)
    if weights.ndim != 1:
        raise ValueError(f"{what} must be a vector, but has the shape {weights.shape}")
    if weights.min() < 0:
        raise ValueError(f"{what} holds {weights.min()} in row {weights.argmin()}: it is negative")
    return weights


def _weights_by_class(targets: Rows, class_weights: Any, columns: tables.Names | None) -> ag.Array:
    """Each row's weight, from a weight for each class. A mapping leaves other classes at 1."""
    by_label = tables.weights_by_label(class_weights, columns)
    classes = math.prod(targets.shape[1:])
    if classes == 1:
        labels = np.ravel(targets)
        if by_label is not None:
            return _looked_up(labels, by_label)
        table = checked_weights(class_weights, "class_weights")
        known = np.isin(labels, np.arange(len(table)))
        if not known.all():
            row = known.argmin()
            raise ValueError(f"class_weights has no entry for label {labels[row]}, in row {row}")
        return np.asarray(table[labels.astype(int)])
    listed = class_weights if by_label is None else tables.weight_table(by_label, classes)
    table = checked_weights(listed, "class_weights")
    if len(table) != classes:
        raise ValueError(f"class_weights has {len(table)} entries for {classes} classes")
    return np.concatenate(
        [_of_rows(block.reshape(-1, classes), table) for _, block in blocks(targets)]
    )


def _looked_up(labels: ag.Array, by_label: dict[int, Any]) -> ag.Array:
    distinct, places = np.unique(labels, return_inverse=True)
    checked_weights(list(by_label.values()), "class_weights")
    return np.array([by_label.get(label, 1) for label in distinct.tolist()], np.float64)[places]


def _of_rows(shares: ag.Array, table: ag.Array) -> ag.Array:
    """The mean weight of each row's classes. A row with no label at all keeps the weight 1."""
    totals = shares.sum(axis=1, dtype=np.float64)
    return np.asarray(
        np.divide(shares @ table, totals, out=np.ones(len(shares)), where=totals != 0)
    )


class Batches:
    """Deals out row numbers, epoch after epoch. The order does not depend on how it is asked."""

    #: The losses of the steps that have been made since the history's last entry, by stretch.
    unrecorded: tuple[ag.Array, ...] = ()

    def __init__(self, seed: Any) -> None:
        self.rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))
        self.rows, self.size, self.shuffle = 1, 1, False
        self.pending: ag.Array = np.empty(0, np.int64)  # what is left of the current epoch

    def arrange(self, rows: int, size: int, shuffle: bool) -> None:
        """Get ready for a fit. An epoch that was cut short goes on if nothing has changed."""
        if (rows, size, shuffle) != (self.rows, self.size, self.shuffle):
            self.rows, self.size, self.shuffle, self.pending = rows, size, shuffle, self.pending[:0]
        if not len(self.pending):
            self.unrecorded = ()

    @property
    def per_epoch(self) -> int:
        return -(-self.rows // self.size)

    @property
    def left_in_epoch(self) -> int:
        return -(-len(self.pending) // self.size) or self.per_epoch

    def take(self, steps: int) -> Iterator[ag.Array]:
        """The next `steps` batches, as matrices with a batch in each row."""
        while steps:
            if not len(self.pending):
                evenly = self.rows % self.size == 0  # or else each epoch ends with a short batch
                self.pending = self._order(max(1, steps // self.per_epoch) if evenly else 1)
            full = min(steps, len(self.pending) // self.size)
            block = self.pending[: (full or 1) * self.size].reshape(full or 1, -1)
            self.pending, steps = self.pending[block.size :], steps - len(block)
            yield block

    def _order(self, epochs: int) -> ag.Array:
        order = np.empty((epochs, self.rows), np.int64)
        order[...] = np.arange(self.rows)
        if self.shuffle:
            self.rng.permuted(order, axis=1, out=order)
        return order.ravel()

    @property
    def place(self) -> tuple[Any, ag.Array]:
        """Where the dealing stands. Assign an earlier value to go back there."""
        return self.rng.bit_generator.state, self.pending

    @place.setter
    def place(self, place: tuple[Any, ag.Array]) -> None:
        self.rng.bit_generator.state, self.pending = place
