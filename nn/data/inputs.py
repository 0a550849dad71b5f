"""What a model takes: one array, several in tuples and dicts, or tables for its encoders."""

from __future__ import annotations

import abc
import collections
import contextlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

import autograd as ag
from nn.data import nested
from nn.data.cells import folded, is_frame, is_records
from nn.data.tables import Names, check_same_columns, column_names
from nn.layers.parts import parts

#: Gives the value of each process that has some of the rows.
Gather: TypeAlias = Callable[[Any], list[Any]]


class Encoded(NamedTuple):
    """A table as an encoder has read it. Either matrix is None if it would have no columns."""

    numbers: Any
    categories: Any


class TableReader:
    """A layer that takes a table. In the graph, the table is a dict from readers to `Encoded`."""

    #: How many rows it was made from, until a fit has trained on what it reads. Then 0.
    fresh_rows: int

    @abc.abstractmethod
    def wanted(self) -> list[Any]:
        """The names of the columns that it reads."""

    @abc.abstractmethod
    def read(self, table: Any) -> Encoded:
        """The arrays that its `forward` takes as nodes."""

    @abc.abstractmethod
    def measure(self, tables: Sequence[Any], rows: Any, gather: Gather) -> None:
        """Take its means and scales from these `rows` of the tables, in all processes."""

    def read_nothing(self) -> Encoded:
        """Those for a table without rows."""
        return self.read({name: [] for name in self.wanted()})

    @abc.abstractmethod
    def checksum(self) -> int:
        """Equal for readers that make the same arrays of every table."""


def readers_in(model: Any) -> list[TableReader]:
    return [part for _, part in parts(model) if isinstance(part, TableReader)]


def keeps_integers(model: Any) -> bool:
    """Whether a lone input of integers reaches the model's `forward` as such."""
    return any(getattr(part, "integer_inputs", False) is True for _, part in parts(model))


def may_hold_tables(x: Any) -> bool:
    """A quick test, which spares arrays the search for a model's readers."""
    if type(x) is list:
        return is_records(x)
    return is_frame(x) or hasattr(x, "iloc") or nested.is_several(x)


def arranged(
    x: Any,
    model: Any,
    readers: Sequence[TableReader] | None = None,
    reading: Callable[[TableReader, Any], Any] = lambda reader, table: reader.read(table),
) -> Any:
    """`x` with its tables read by the model's `readers`, and its dicts in the order of training."""
    if isinstance(known := model.trained_inputs, dict | tuple) and isinstance(x, type(known)):
        check_columns(x, known)
        with contextlib.suppress(ValueError):  # it has other parts, which `forward` may allow
            x = ag.trees.with_leaves(known, ag.trees.leaves_at(known, x, "x"))
        if isinstance(x, tuple) and not nested.is_several(x):
            x = tuple(map(np.asarray, x))  # a tuple of lists, which would pass for one array
    if not may_hold_tables(x) or _is_read(x):
        return x
    if not (readers := readers_in(model) if readers is None else readers):
        return x
    frames = {name: part for name, part in nested.named_parts(x, "x").items() if is_frame(part)}
    if not frames:
        return x if isinstance(x, tuple) else {reader: reading(reader, x) for reader in readers}
    claims = claimed({name: frame.columns for name, frame in frames.items()}, readers)

    def read(part: Any, name: str) -> Any:
        return (
            {reader: reading(reader, part) for reader in claims[name]} if name in claims else part
        )

    return nested.map_parts(read, x, "x")


def measure_again(model: Any, x: Any, rows: Any, holds_out: bool, gather: Gather) -> bool:
    """Have untrained readers forget all but the `rows` of `x` to train on. Whether any did.

    Unless it `holds_out` some, a fit on under half of a reader's rows is one piece of many.
    """
    readers = readers_in(model) if may_hold_tables(x) else []
    if not any(reader.fresh_rows for reader in readers):
        return False
    count, tables = sum(gather(len(rows))), collections.defaultdict(list)

    def note(reader: TableReader, table: Any) -> None:
        if (seen := reader.fresh_rows) and (holds_out or seen // 2 <= count < seen):
            tables[reader].append(table)

    arranged(x, model, readers, note)
    for reader, own in tables.items():
        reader.measure(own, rows if holds_out else slice(None), gather)
    return bool(tables)


def claimed(columns: dict[str, Any], readers: Sequence[TableReader]) -> dict[str, list[Any]]:
    """The readers of each frame, given their `columns`. Each takes those most like its own."""
    if len(columns) == 1:
        return {name: [*readers] for name in columns}
    keys = {name: {folded(str(column)) for column in names} for name, names in columns.items()}
    claims: dict[str, list[Any]] = {}
    for reader in readers:
        own = {folded(str(column)) for column in reader.wanted()}
        shared = {name: len(own & theirs) for name, theirs in keys.items()}
        for name in keys:
            if shared[name] == max(shared.values()):
                claims.setdefault(name, []).append(reader)
    return claims


def _is_read(x: Any) -> bool:
    """Whether `x` is within a graph already, or has had its tables read."""
    if isinstance(x, Encoded | ag.Node):
        return True
    return nested.is_several(x) and any(map(_is_read, x.values() if isinstance(x, dict) else x))


def is_table(x: Any) -> bool:
    """Whether `x` is one table that has been read."""
    return isinstance(x, dict) and any(isinstance(key, TableReader) for key in x)


def as_nodes(x: Any, model: Any) -> Any:
    """What the model's `forward` gets. Integers that are kept are int64, and never wrap around."""
    dtype = model.dtype
    if isinstance(x, ag.Node) and dtype is not None and x.dtype == dtype and not x.weak:
        return x  # as between one layer and the next

    def convert(part: Any, keep: bool) -> ag.Node:
        node = ag.as_node(part)
        if keep and node.dtype.kind != "f":
            return (
                ag.cast(node, "int64") if node.dtype.itemsize < 8 and node.dtype != bool else node
            )
        return node if dtype is None else ag.cast(node, dtype)

    if nested.is_several(x):
        return nested.map_parts(lambda part, _: convert(part, True), x, "x")
    x = ag.as_node(x)
    return convert(x, x.dtype.kind in "iu" and keeps_integers(model))


def explain_cast(error: IndexError, x: Any) -> None:
    """For an error of a `forward`, which may have tried to index with integers that were cast."""
    if "must be an integer" in str(error) and isinstance(x, ag.Node) and x.dtype.kind == "f":
        error.add_note("To keep a lone input of integers as such, set integer_inputs = True.")


def placeholders(tree: Any, name: str, floats: Any = None) -> Any:
    """An input with any number of rows for each array in `tree`, named by its key or its place.

    With `floats`, that is the dtype of those that hold floats.
    """
    inputs = []
    for path, array in zip(nested.paths(tree), ag.trees.leaves(tree), strict=True):
        shape = (None, *array.shape[1:]) if array.shape else ()
        dtype = floats if floats is not None and array.dtype.kind == "f" else array.dtype
        inputs.append(ag.placeholder(shape, dtype, name_at(path, name)))
    return ag.trees.with_leaves(tree, inputs)


def placeholders_for(model: Any, x: Any) -> Any:
    """What to call `model` on, to feed it arrays like `x`, whose tables have been read."""
    floats = model.dtype or np.dtype("float64")
    if nested.is_several(x):
        return placeholders(x, "x", model.dtype)
    keep = x.dtype.kind in "iu" and keeps_integers(model)
    return ag.placeholder((None, *x.shape[1:]), x.dtype if keep else floats, "x")


def name_at(path: Sequence[Any], name: str) -> str:
    """For the part of `name` at `path`: "x", "x0" in a tuple, or "ids" in a dict."""
    words: list[str] = []
    for before, key in zip([None, *path], path, strict=False):
        if isinstance(before, TableReader):
            words.append(Encoded._fields[key])
        elif not isinstance(key, TableReader):
            words.append(f"{name}{key}" if isinstance(key, int) and not words else str(key))
    return ".".join(words) or name


class Input:
    """One input that a model was trained on. A table for its encoders has no `dtype`.

    A size that varied from batch to batch is 0. Not a dataclass, which `ag.trees` would open.
    """

    def __init__(self, row_shape: tuple[int, ...], dtype: Any, columns: Names | None) -> None:
        self.row_shape, self.dtype, self.columns = row_shape, dtype, columns

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Input) and repr(other) == repr(self)

    def __repr__(self) -> str:
        return f"Input({self.row_shape}, {self.dtype}, {self.columns})"


def described(x: Any, given: Any, before: Any, merge: bool) -> Any:
    """An `Input` for each array and each table in `x`, which was read from what the user had
    `given`. None for one matrix of floats, since a model's layers tell its width.

    With `merge`, the description from `before` is of other batches of the same fit.
    """

    def describe(part: Any, path: tuple[Any, ...]) -> Any:
        if is_table(part):
            return Input((), None, tuple(name for reader in part for name in reader.wanted()))
        if isinstance(part, dict | tuple):
            return nested.like(part, [describe(part[k], (*path, k)) for k in nested.keys(part)])
        if part is None:
            return None
        shape, columns = part.shape[1:], column_names(nested.part_at(given, path))
        if isinstance(known := nested.part_at(before, path), Input):
            columns = columns or known.columns
            if merge and len(shape) == len(known.row_shape):
                shape = tuple([n * (n == m) for n, m in zip(shape, known.row_shape, strict=True)])
        return Input(shape, part.dtype, columns)

    is_plain = not isinstance(x, dict | tuple) and len(x.shape) == 2 and x.dtype.kind == "f"
    return None if is_plain else describe(x, ())


def like_training(model: Any) -> Any:
    """An input without rows, like what `model` was trained on, with its tables read.

    Before any training, a model with encoders takes one table. None if nothing is known.
    """
    known, readers = model.trained_inputs, readers_in(model)
    pairs = [*zip(nested.paths(known), ag.trees.leaves(known), strict=True)]
    tables = {str(path): own.columns for path, own in pairs if own.dtype is None}
    if readers and not tables:
        return {reader: reader.read_nothing() for reader in readers}
    claims = claimed(tables, readers)
    parts = [
        np.empty((0, *own.row_shape), own.dtype)
        if own.dtype is not None
        else {reader: reader.read_nothing() for reader in claims.get(str(path), ())}
        for path, own in pairs
    ]
    return ag.trees.with_leaves(known, parts)


def check_columns(x: Any, trained: Any) -> None:
    """Raise if a frame among several inputs has other columns than it had in training."""
    for path, known in zip(nested.paths(trained), ag.trees.leaves(trained), strict=True):
        if path and known.dtype is not None:
            check_same_columns(column_names(nested.part_at(x, path)), known.columns)
