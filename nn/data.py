"""Training data: checked once, then visited in batches of row numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from nn.module import Module

_BLOCK_ENTRIES = 2**18  # few enough to stay in cache, and to keep a memmap out of memory


class Data(NamedTuple):
    """Inputs, targets and optional weights, with equal numbers of rows."""

    x: ag.Array
    y: ag.Array
    weights: ag.Array | None

    @property
    def arrays(self) -> tuple[ag.Array, ...]:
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
    dtype = model.dtype or np.dtype("float64")
    inputs, targets = finite_rows(x, dtype, f"x{of}"), finite_rows(y, dtype, f"y{of}")
    if len(inputs) != len(targets):
        raise ValueError(f"x{of} has {len(inputs)} rows, but y has {len(targets)}")
    if weights is not None:
        weights = checked_weights(weights, f"sample_weights{of}")
        if len(weights) != len(inputs):
            raise ValueError(f"x{of} has {len(inputs)} rows, but there are {len(weights)} weights")
    if class_weights is not None:
        by_class = _weights_by_class(targets, class_weights)
        weights = by_class if weights is None else weights * by_class
    # A memmap may not fit in memory, so its batches are cast in the graph instead.
    inputs = np.ascontiguousarray(inputs, None if isinstance(x, np.memmap) else dtype)
    return Data(inputs, np.ascontiguousarray(targets), weights)


def finite_rows(value: Any, dtype: Any, what: str) -> ag.Array:
    """`value` as an array of one or more rows, all of whose entries are finite in `dtype`."""
    array = ag.as_array(value, what=what)
    if not array.ndim or not len(array):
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


def blocks(array: ag.Array, entries: int = _BLOCK_ENTRIES) -> Iterator[tuple[int, ag.Array]]:
    """`array` in runs of rows, each with the number of its first row."""
    rows = max(1, entries // max(1, array[0].size))
    return ((start, array[start : start + rows]) for start in range(0, len(array), rows))


def checked_weights(value: Any, what: str) -> ag.Array:
    weights = finite_rows(value, "float32", what).astype(np.float64)
    if weights.ndim != 1:
        raise ValueError(f"{what} must be a vector, but has the shape {weights.shape}")
    if weights.min() < 0:
        raise ValueError(f"{what} holds {weights.min()} in row {weights.argmin()}: it is negative")
    return weights


def _weights_by_class(targets: ag.Array, class_weights: Any) -> ag.Array:
    """Each row's weight, from a weight for each class. A mapping leaves other classes at 1."""
    rows = targets.reshape(len(targets), -1)
    if isinstance(class_weights, Mapping):
        labels, given = list(class_weights), list(class_weights.values())
        if not all(isinstance(label, int | np.integer) and label >= 0 for label in labels):
            raise ValueError(f"the keys of class_weights are labels from 0 up, not {labels}")
        change = checked_weights(given, "class_weights") - 1
        shares = rows == labels if rows.shape[1] == 1 else rows[:, labels]
        return np.asarray(1 + shares @ change)
    table = checked_weights(class_weights, "class_weights")
    if rows.shape[1] == 1:
        known = np.isin(rows[:, 0], np.arange(len(table)))
        if not known.all():
            row = known.argmin()
            raise ValueError(f"class_weights has no entry for label {rows[row, 0]}, in row {row}")
        return np.asarray(table[rows[:, 0].astype(int)])
    if rows.shape[1] != len(table):
        raise ValueError(f"class_weights has {len(table)} entries for {rows.shape[1]} classes")
    return np.asarray(rows @ table)


class Batches:
    """Deals out row numbers, epoch after epoch. The order does not depend on how it is asked."""

    def __init__(self, seed: Any) -> None:
        self.rng = np.random.default_rng(np.random.default_rng(seed).integers(2**63))
        self.rows, self.size, self.shuffle = 1, 1, False
        self.pending: ag.Array = np.empty(0, np.int64)  # what is left of the current epoch

    def arrange(self, rows: int, size: int, shuffle: bool) -> None:
        """Get ready for a fit. An epoch that was cut short goes on if nothing has changed."""
        if (rows, size, shuffle) != (self.rows, self.size, self.shuffle):
            self.rows, self.size, self.shuffle, self.pending = rows, size, shuffle, self.pending[:0]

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
