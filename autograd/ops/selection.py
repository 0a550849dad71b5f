"""Choosing elements by position: along an axis, on a diagonal, in a triangle."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from autograd.core.arrays import INT64, as_dtype
from autograd.core.shapes import ShapeError, normalise_axes, normalise_axis
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.elementwise import cast, require, where
from autograd.ops.indexing import Gather, along, checked_index, padded
from autograd.ops.shape import (
    Extent,
    Positions,
    Shaped,
    broadcast_to,
    expand_dims,
    larger,
    moveaxis,
    positions_along,
    ravel,
    shape_of,
)

__all__ = [
    "OneHot", "diag", "diagonal", "one_hot", "take", "take_along_axis", "trace", "tril", "triu",
]  # fmt: skip


def take(x: Any, indices: Any, axis: int | None = None) -> Node:
    """The slices of `x` at `indices` along `axis`; with None, of the flattened `x`."""
    if isinstance(indices, Node | list | tuple) or getattr(indices, "dtype", None) == "bool":
        indices = as_node(indices)  # booleans count as 0 and 1 here, not as a mask
        if indices.dtype.kind == "b" or 0 in indices.shape:
            indices = cast(indices, INT64)
    return along(ravel(x) if axis is None else as_node(x), axis or 0, indices)


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Node:
    """From each line of `x` along `axis`, the elements that the same line of `indices` names."""
    x, indices = ravel(x) if axis is None else as_node(x), as_node(indices)
    axis = normalise_axis(axis or 0, x.ndim)
    if indices.ndim != x.ndim:
        raise ShapeError(f"take_along_axis needs as many axes in {indices} as in {x}")
    chosen = checked_index(indices, shape_of(x)[axis])
    return Gather()(x, *[chosen if i == axis else positions_along(x, i) for i in range(x.ndim)])


class OneHot(Shaped, built_in="OneHot"):
    """A new last axis, of the one size in `shape`, that is 1 at each label and 0 elsewhere."""

    dtype: str

    def expand(self, *inputs: Node) -> Node:
        labels, (classes,) = inputs[0], self.extents(inputs)
        valid = (labels >= 0) & (labels < classes)
        labels = require(labels, valid, "label {} is out of range for {} classes", labels, classes)
        columns = Positions.to([1] * labels.ndim + [classes])
        return cast(expand_dims(cast(labels, INT64), -1) == columns, self.dtype)


def one_hot(labels: Any, classes: Extent, dtype: DTypeLike = "float64") -> Node:
    """Integer labels as rows of `classes` entries. A label out of range raises ValueError."""
    labels = as_node(labels)
    if labels.dtype.kind == "f":
        raise TypeError(f"one_hot needs integer labels, not {labels}")
    return OneHot.to([classes], labels, dtype=as_dtype(dtype).name)


def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    """The elements (i, i + offset) of two axes, along a new last axis."""
    x = as_node(x)
    x = moveaxis(x, normalise_axes((axis1, axis2), x.ndim), (0, 1))
    first_row, first_column = max(-offset, 0), max(offset, 0)
    rows, columns = shape_of(x)[:2]
    steps = Positions.to([larger(-larger(first_row - rows, first_column - columns), 0)])
    return moveaxis(Gather()(x, steps + first_row, steps + first_column), 0, -1)


def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Node:
    """The sum of a diagonal."""
    return reduce.sum(diagonal(x, offset, axis1, axis2), -1)


def diag(x: Any, k: int = 0) -> Node:
    """Diagonal `k` of a matrix, or the matrix that has a vector as its diagonal `k`."""
    x = as_node(x)
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag takes a vector or a matrix, not {x}")
    column, row = expand_dims(x, 1), expand_dims(x, 0)
    matrix = where(positions_along(column, 0) == positions_along(row, 1), column, _zero(x))
    return padded(matrix, [(max(-k, 0), max(k, 0)), (max(k, 0), max(-k, 0))]) if k else matrix


def above_diagonal(x: Node) -> Node:
    """How far each element of the matrices `x` lies above the diagonal."""
    return positions_along(x, -1) - positions_along(x, -2)


def tril(x: Any, k: int = 0) -> Node:
    """`x` with zeros above diagonal `k`."""
    x = _as_matrices(x)
    return where(above_diagonal(x) <= k, x, _zero(x))


def triu(x: Any, k: int = 0) -> Node:
    """`x` with zeros below diagonal `k`."""
    x = _as_matrices(x)
    return where(above_diagonal(x) >= k, x, _zero(x))


def _as_matrices(x: Any) -> Node:
    node = as_node(x)
    return broadcast_to(node, shape_of(node) * 2) if node.ndim == 1 else node


def _zero(x: Node) -> Node:
    return cast(0, x.dtype)  # a Python 0 would turn booleans into integers
