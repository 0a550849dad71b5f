"""Joining arrays and cutting them apart."""

from __future__ import annotations

import functools
import itertools
import operator
import weakref
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd import trees
from autograd.core.arrays import Array, DType
from autograd.core.provenance import on_behalf_of
from autograd.core.shapes import Shape, ShapeError, match_sizes, normalise_axis
from autograd.graph import Node, Op, as_node
from autograd.ops.axes import expand_dims, squeeze
from autograd.ops.elementwise import cast
from autograd.ops.indexing import along, stretch_along
from autograd.ops.shape import Extent, all_mapped, ravel, reshape, shape_of

__all__ = [
    "Concatenate", "Stack", "append", "array_split", "atleast_1d", "atleast_2d", "atleast_3d",
    "block", "column_stack", "concatenate", "dsplit", "dstack", "hsplit", "hstack", "split",
    "stack", "unstack", "vsplit", "vstack",
]  # fmt: skip


class Concatenate(Op, built_in="Concatenate", operands=(1, None)):
    """Inputs of one dtype, end to end along `axis`."""

    axis: int

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        if len({x.ndim for x in inputs}) > 1:
            raise ShapeError("the arrays must have the same number of axes")
        shape = [
            _total(sizes) if axis == self.axis else functools.reduce(match_sizes, sizes)
            for axis, sizes in enumerate(zip(*[x.shape for x in inputs], strict=True))
        ]
        return tuple(shape), inputs[0].dtype

    def forward(self, *arrays: Array) -> Array:
        return np.concatenate(arrays, self.axis)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        length = shape_of(node.inputs[index])[self.axis]
        return stretch_along(grad, self.axis, self._starts(node)[index], length)

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Concatenate(self.axis + 1)(*all_mapped(inputs, mapped))

    def _starts(self, node: Node) -> list[Extent]:
        # Remembered while the node lives, or the sweep would add the sizes up again for each input.
        if id(node) not in _STARTS:
            with on_behalf_of(node):  # not as its derivative: an origin would keep the node alive
                lengths = [shape_of(x)[self.axis] for x in node.inputs[:-1]]
                _STARTS[id(node)] = list(itertools.accumulate(lengths, initial=0))
            weakref.finalize(node, _STARTS.pop, id(node))
        return _STARTS[id(node)]


_STARTS: dict[int, list[Extent]] = {}


def _total(sizes: Sequence[Any]) -> int | None:
    return None if None in sizes else sum(sizes)


class Stack(Op, built_in="Stack", operands=(1, None)):
    """Inputs of one shape and dtype, side by side along the new `axis`."""

    axis: int

    def expand(self, *inputs: Node) -> Node:
        if len({x.ndim for x in inputs}) > 1:
            raise ShapeError("the arrays must have the same shape")
        return Concatenate(self.axis)(*[expand_dims(x, self.axis) for x in inputs])


def of_one_dtype(arrays: Iterable[Any], dtype: DTypeLike | None = None) -> list[Node]:
    """The arrays as nodes of this dtype; by default, of their common one."""
    nodes = [as_node(x) for x in arrays]
    if not nodes:
        raise ValueError("there must be at least one array to join")
    dtype = np.result_type(*{x.dtype for x in nodes}) if dtype is None else dtype
    return [cast(x, dtype) for x in nodes]


def concatenate(
    arrays: Iterable[Any], axis: int | None = 0, *, dtype: DTypeLike | None = None
) -> Node:
    """The arrays joined along an axis that they have; with None, flattened first."""
    nodes = of_one_dtype(arrays if axis is not None else map(ravel, arrays), dtype)
    return Concatenate(normalise_axis(axis or 0, nodes[0].ndim))(*nodes)


def stack(arrays: Iterable[Any], axis: int = 0, *, dtype: DTypeLike | None = None) -> Node:
    """The arrays joined along a new axis."""
    nodes = of_one_dtype(arrays, dtype)
    return Stack(normalise_axis(axis, nodes[0].ndim + 1))(*nodes)


def _one_or_all(nodes: list[Node]) -> Any:
    return nodes[0] if len(nodes) == 1 else tuple(nodes)


def atleast_1d(*arrays: Any) -> Any:
    return _one_or_all([x if x.ndim else reshape(x, 1) for x in map(as_node, arrays)])


def atleast_2d(*arrays: Any) -> Any:
    return _one_or_all([expand_dims(x, range(2 - x.ndim)) for x in map(as_node, arrays)])


def atleast_3d(*arrays: Any) -> Any:
    return _one_or_all([expand_dims(x, range(x.ndim, 3)) for x in map(atleast_2d, arrays)])


def hstack(arrays: Iterable[Any], *, dtype: DTypeLike | None = None) -> Node:
    """Vectors end to end; other arrays joined along their second axis."""
    nodes = of_one_dtype(map(atleast_1d, arrays), dtype)
    return concatenate(nodes, int(nodes[0].ndim > 1))


def vstack(arrays: Iterable[Any], *, dtype: DTypeLike | None = None) -> Node:
    """Arrays joined along their first axis, with each vector as a row."""
    return concatenate(map(atleast_2d, arrays), dtype=dtype)


def dstack(arrays: Iterable[Any]) -> Node:
    """Arrays joined along their third axis."""
    return concatenate(map(atleast_3d, arrays), 2)


def block(arrays: Any) -> Node:
    """Nested lists of arrays: the innermost joined along the last axis, and so on outwards."""
    return _block(arrays, max(map(np.ndim, trees.leaves(arrays)), default=0))[0]


def _block(arrays: Any, ndim: int) -> tuple[Node, int]:
    """The result, with at least so many axes, and the depth of the lists."""
    if isinstance(arrays, tuple):
        raise TypeError("block takes nested lists, not tuples")
    if not isinstance(arrays, list):
        return expand_dims(arrays, range(ndim - np.ndim(arrays))), 0
    parts = [_block(part, ndim) for part in arrays]
    if len({depth for _, depth in parts}) != 1:
        raise ValueError("block's lists must not be empty, and must all be equally deep")
    depth = parts[0][1] + 1
    return concatenate([expand_dims(x, range(depth - x.ndim)) for x, _ in parts], -depth), depth


def column_stack(arrays: Iterable[Any]) -> Node:
    """Arrays joined along their second axis, with each vector as a column."""
    return concatenate([x if x.ndim > 1 else reshape(x, (-1, 1)) for x in map(as_node, arrays)], 1)


def append(x: Any, values: Any, axis: int | None = None) -> Node:
    return concatenate([x, values], axis)


def split(x: Any, indices_or_sections: int | Iterable[int], axis: int = 0) -> list[Node]:
    """`x` in a number of equal pieces, or cut before each of the given positions."""
    x = as_node(x)
    axis = normalise_axis(axis, x.ndim)
    if isinstance(indices_or_sections, Iterable):
        cuts = itertools.pairwise([None, *indices_or_sections, None])
        return [along(x, axis, slice(start, stop)) for start, stop in cuts]
    count, extents = operator.index(indices_or_sections), shape_of(x)
    size = extents[axis]
    if count < 1 or (isinstance(size, int) and size % count):
        raise ShapeError(f"axis {axis} of {x} does not split into {count} equal pieces")
    if isinstance(size, int):
        return split(x, [piece * size // count for piece in range(1, count)], axis)
    return unstack(reshape(x, (*extents[:axis], count, size // count, *extents[axis + 1 :])), axis)


def array_split(x: Any, indices_or_sections: int | Iterable[int], axis: int = 0) -> list[Node]:
    """`split`, but where equal pieces are not possible the first ones are longer by 1."""
    if isinstance(indices_or_sections, Iterable):
        return split(x, indices_or_sections, axis)
    x, count = as_node(x), operator.index(indices_or_sections)
    axis = normalise_axis(axis, x.ndim)
    if count < 1:
        raise ShapeError(f"axis {axis} of {x} does not split into {count} pieces")
    size, pieces = shape_of(x)[axis], []
    start: Extent = 0
    for piece in range(count):
        length = (size + (count - 1 - piece)) // count
        pieces.append(stretch_along(x, axis, start, length))
        start = start + length
    return pieces


def hsplit(x: Any, indices_or_sections: int | Iterable[int]) -> list[Node]:
    return split(x, indices_or_sections, int(np.ndim(x) > 1))


def vsplit(x: Any, indices_or_sections: int | Iterable[int]) -> list[Node]:
    return split(x, indices_or_sections, 0)


def dsplit(x: Any, indices_or_sections: int | Iterable[int]) -> list[Node]:
    return split(x, indices_or_sections, 2)


def unstack(x: Any, axis: int = 0) -> list[Node]:
    """The slices of `x` along an axis of known size."""
    x = as_node(x)
    size = x.shape[normalise_axis(axis, x.ndim)]
    if size is None:
        raise ShapeError(f"axis {axis} of {x} has no known size to unstack")
    return [squeeze(along(x, axis, slice(i, i + 1)), axis) for i in range(size)]
