"""Choosing elements by position: along an axis, on a diagonal, in a triangle."""

from __future__ import annotations

from typing import Any

from numpy.typing import DTypeLike

from autograd.core.arrays import INT64, as_dtype
from autograd.core.shapes import ShapeError, normalise_axes, normalise_axis
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import clip
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.elementwise import cast, require, where
from autograd.ops.indexing import Gather, along, checked_index, padded
from autograd.ops.shape import (
    Extent,
    Positions,
    Shaped,
    as_extents,
    broadcast_to,
    larger,
    positions_along,
    product_of,
    ravel,
    shape_of,
)

__all__ = [
    "OneHot", "diag", "diagflat", "diagonal", "one_hot", "take", "take_along_axis", "trace", "tril",
    "triu", "unravel_index",
]  # fmt: skip


def lines_of(x: Any, axis: int | None) -> tuple[Node, int]:
    """`x` and its axis counted from the front; with None, the flattened `x` and its only axis."""
    node = ravel(x) if axis is None else as_node(x)
    return node, normalise_axis(axis or 0, node.ndim)


def take(x: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Node:
    """The slices of `x` at `indices` along `axis`. Those out of range "raise", "wrap" or "clip"."""
    x, axis = lines_of(x, axis)
    if isinstance(indices, Node | list | tuple) or getattr(indices, "dtype", None) == "bool":
        indices = as_node(indices)  # booleans count as 0 and 1 here, not as a mask
        if indices.dtype.kind == "b" or 0 in indices.shape:
            indices = cast(indices, INT64)
    return along(x, axis, within(indices, shape_of(x)[axis], mode))


def within(indices: Any, size: Extent, mode: str) -> Any:
    """`indices` under one of NumPy's modes for those that are out of range."""
    if mode == "raise":
        return indices
    if mode not in ("wrap", "clip"):
        raise ValueError(f"the mode is one of raise, wrap, clip; not {mode!r}")
    node = as_node(indices)
    node = node if node.dtype.kind == "f" else cast(node, INT64)
    return node % size if mode == "wrap" else clip(node, 0, size - 1)


def take_along_axis(x: Any, indices: Any, axis: int | None = -1) -> Node:
    """From each line of `x` along `axis`, the elements that the same line of `indices` names."""
    (x, axis), indices = lines_of(x, axis), as_node(indices)
    if indices.ndim != x.ndim:
        raise ShapeError(f"take_along_axis needs as many axes in {indices} as in {x}")
    return picked_along(x, checked_index(indices, shape_of(x)[axis]), axis)


def picked_along(x: Node, chosen: Node, axis: int) -> Node:
    """The same for int64 indices that are known to be in range."""
    return Gather()(x, *[chosen if i == axis else positions_along(x, i) for i in range(x.ndim)])


def unravel_index(indices: Any, shape: Any) -> tuple[Node, ...]:
    """Positions in a flattened array, as a position along each axis of its shape."""
    rest, sizes, places = as_node(indices), as_extents(shape), []
    inside, message = (rest >= 0) & (rest < product_of(sizes)), "index {} is not within the shape"
    rest = checked_index(require(rest, inside, message, rest), product_of(sizes))
    for size in reversed(sizes):
        places.append(rest % size)
        rest = rest // size
    return tuple(reversed(places))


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


def trace(
    x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: DTypeLike | None = None
) -> Node:
    """The sum of a diagonal."""
    return reduce.sum(diagonal(x, offset, axis1, axis2), -1, dtype)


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


def diagflat(x: Any, k: int = 0) -> Node:
    """The matrix that has all elements of `x` as its diagonal `k`."""
    return diag(ravel(x), k)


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
