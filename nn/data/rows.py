"""Training data: checked once, then visited in batches of row numbers."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from nn.data import inputs, labels, nested, tables
from nn.data.cells import columns_of, is_frame
from nn.data.finite import is_vast_and_finite
from nn.data.mapped import Converted, Rows, as_rows, blocks, chosen_rows, is_mapped
from nn.layers.module import Module

_TELLING_ROWS = 30  # in fewer, a column may equal the targets by chance


class Data(NamedTuple):
    """Inputs, targets and optional weights, with equal numbers of rows."""

    x: Rows
    y: Rows
    weights: ag.Array | None

    @property
    def arrays(self) -> tuple[Rows, ...]:
        arrays = *nested.arrays_of(self.x), *nested.arrays_of(self.y)
        return arrays if self.weights is None else (*arrays, self.weights)

    def rows(self, numbers: ag.Array) -> Data:
        weights = None if self.weights is None else self.weights[numbers]
        return Data(chosen_rows(self.x, numbers), chosen_rows(self.y, numbers), weights)

    @property
    def signature(self) -> tuple[Any, ...]:
        """All that a graph needs to know about this data."""
        weights = None if self.weights is None else _signature(self.weights)
        return _signature(self.x), _signature(self.y), weights


def _signature(rows: Rows) -> Any:
    if type(rows) is nested.Several:
        return ag.trees.structure(rows.tree, _signature)
    return rows.shape[1:], rows.dtype


def checked_data(
    model: Module,
    x: Any,
    y: Any,
    weights: Any = None,
    class_weights: Any = None,
    of: str = "",
    classes: Any = None,
) -> Data:
    """The user's arrays, ready to feed. Errors call them "x", "y" and so on, followed by `of`.

    Text labels become their places in `classes`, which by default are the model's.
    """
    classes = model.classes if classes is None else classes
    if not (type(x) is type(y) is np.ndarray and weights is None):  # which have no labels
        check_labels(model, x, y, weights, of)
    dtype = model.dtype or np.dtype("float64")
    given, x, y = y, _inputs(model, x, dtype, of), _targets(y, classes, dtype, "y", of)
    if len(x) != len(y):
        hint = "" if min(len(x), len(y)) > 4 else ". Several arrays go in a tuple, not in a list"
        raise ValueError(f"x{of} has {len(x)} rows, but y has {len(y)}{hint}")
    if weights is not None:
        weights = checked_weights(weights, f"sample_weights{of}")
        if len(weights) != len(x):
            raise ValueError(f"x{of} has {len(x)} rows, but there are {len(weights)} weights")
    if class_weights is not None:
        if type(y) is nested.Several:
            raise ValueError("class_weights need a single y: with several, give them to the loss")
        columns = tables.column_names(given)
        if math.prod(y.shape[1:]) == 1:
            columns = tuple(labels.names_in(classes) or ())
        by_class = _weights_by_class(y, class_weights, columns)
        weights = by_class if weights is None else weights * by_class
    return Data(x, y, weights)


def check_labels(model: Module, x: Any, y: Any, weights: Any, of: str = "") -> None:
    """Raise if the labels of pandas data, or the names of columns, show a slip."""
    model.check_columns(x)
    tables.check_column_order(tables.target_names(y), model.target_columns, f"y{of}")
    xs, ys = nested.named_parts(x, f"x{of}"), nested.named_parts(y, "y")
    tables.check_row_order({**xs, **ys, "the weights": weights})
    if frames := [*filter(is_frame, xs.values())]:
        _refuse_leak(model, frames, ys)


def _refuse_leak(model: Module, frames: list[Any], targets: dict[str, Any]) -> None:
    """An encoder that is made from the whole table would hand the model its own targets."""
    read = {name for reader in inputs.readers_in(model) for name in reader.wanted()}
    for frame in frames if read else ():
        columns = {name: cells for name, cells in columns_of(frame).items() if name in read}
        for name, target in targets.items():
            if (column := _column_equal_to(target, columns)) is not None:
                raise ValueError(
                    f"{name} is the column {column!r}, which the model also takes as an input: "
                    "make the TableEncoder from a table without it. To predict an input on "
                    "purpose, pass the target as a Series of another name"
                )


def _column_equal_to(target: Any, columns: dict[Any, Any]) -> Any:
    """The name of the one that `target` is, or None. A target with a name is only that column."""
    if is_frame(target) and target.shape[1] == 1:
        own = [*target.columns]
    elif (name := getattr(target, "name", None)) not in (None, ""):
        own = [name]
    elif is_frame(target) or not hasattr(target, "__len__") or len(target) < _TELLING_ROWS:
        return None
    else:
        own = [*columns]
    if not (own := [name for name in own if name in columns]) or is_mapped(target):
        return None
    values = np.asarray(target).reshape(len(target), -1)
    for name in own if values.shape == (len(columns[own[0]]), 1) else ():
        # The first rows rule out most columns, which then need not be converted.
        ends = _TELLING_ROWS, len(values)
        if all(columns[name][:end].to_list() == values[:end, 0].tolist() for end in ends):
            return name
    return None


def _inputs(model: Module, x: Any, dtype: np.dtype[Any], of: str) -> Rows:
    def checked(part: Any, name: str, among_several: bool = True) -> Rows:
        rows = finite_rows(part, dtype, name + of)
        kind = rows.dtype.kind
        keep = among_several or (kind in "iu" and inputs.keeps_integers(model))
        # A memmap may not fit in memory, so its batches are cast in the graph instead.
        if is_mapped(part):
            return rows
        return np.ascontiguousarray(rows, None if keep and kind != "f" else dtype)

    x = x if type(x) is np.ndarray else inputs.arranged(x, model)
    if nested.is_several(x):
        return nested.together(nested.map_parts(checked, x, "x"), "x")
    try:
        return checked(x, "x", False)
    except TypeError as error:
        if is_frame(x):
            error.add_note("To train on text or dates, begin the model with an nn.TableEncoder.")
        raise


def _targets(y: Any, classes: Any, dtype: np.dtype[Any], name: str, of: str) -> Rows:
    if nested.is_several(y):
        parts = [
            _targets(y[key], nested.part_at(classes, [key]), dtype, f"{name}[{key!r}]", of)
            for key in nested.keys(y)
        ]
        return nested.together(nested.like(y, [*map(nested.tree_of, parts)]), name)
    if (cells := labels.text_cells(y, name + of)) is not None:
        return labels.numbered(cells, classes)
    rows = finite_rows(y, dtype, name + of)
    # One column is no larger than an epoch's order, and spares a file that is only read by rows.
    return rows if isinstance(rows, Converted) and rows.shape[1:] else np.ascontiguousarray(rows)


def finite_rows(value: Any, dtype: Any, what: str) -> Rows:
    """`value` as an array of one or more rows, all of whose entries are finite in `dtype`."""
    array = as_rows(value, what)
    if not array.shape or not len(array):
        raise ValueError(f"{what} has no rows: its shape is {array.shape}")
    is_sure = array.dtype.kind != "f" or (array.dtype == dtype and is_vast_and_finite(array))
    for start, block in () if is_sure else blocks(array):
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
        numbers = np.ravel(targets)
        if by_label is not None:
            return _looked_up(numbers, by_label)
        table = checked_weights(class_weights, "class_weights")
        known = np.isin(numbers, np.arange(len(table)))
        if not known.all():
            row = known.argmin()
            raise ValueError(f"class_weights has no entry for label {numbers[row]}, in row {row}")
        return np.asarray(table[numbers.astype(int)])
    listed = class_weights if by_label is None else tables.weight_table(by_label, classes)
    table = checked_weights(listed, "class_weights")
    if len(table) != classes:
        raise ValueError(f"class_weights has {len(table)} entries for {classes} classes")
    return np.concatenate(
        [_of_rows(block.reshape(-1, classes), table) for _, block in blocks(targets)]
    )


def _looked_up(numbers: ag.Array, by_label: dict[int, Any]) -> ag.Array:
    distinct, places = np.unique(numbers, return_inverse=True)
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

    @property
    def seed(self) -> int:
        """A number that follows from the seed, and that neither dealing nor saving changes."""
        return int(self.rng.bit_generator.state["state"]["inc"])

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
