"""The ops that reorder axes, or add and remove those of size 1."""

from __future__ import annotations

from collections.abc import Sequence, Sized
from typing import Any

from autograd.core.arrays import Array, DType
from autograd.core.shapes import Axes, Shape, ShapeError, normalise_axes, normalise_axis, shifted
from autograd.graph import Node, Op, as_node
from autograd.ops.shape import Reshape, shape_of

__all__ = [
    "ExpandDims", "Squeeze", "Transpose", "expand_dims", "matrix_transpose", "moveaxis", "squeeze",
    "swapaxes", "transpose",
]  # fmt: skip


class Transpose(Op, built_in="Transpose"):
    rearranges = True

    axes: tuple[int, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        x = inputs[0]
        if len(self.axes) != x.ndim:
            raise ShapeError(f"the order {self.axes} does not list every axis")
        return tuple([x.shape[axis] for axis in self.axes]), x.dtype

    def forward(self, *arrays: Array) -> Array:
        return arrays[0].transpose(self.axes)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return transpose(grad, [self.axes.index(axis) for axis in range(node.ndim)])

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Transpose((0, *shifted(self.axes)))(inputs[0])


def transpose(x: Any, axes: Sequence[int] | None = None) -> Node:
    """`x` with its axes in the given order; reversed by default."""
    x = as_node(x)
    order = normalise_axes(axes, x.ndim)
    return Transpose(order[::-1] if axes is None else order)(x)


def swapaxes(x: Any, axis1: int, axis2: int) -> Node:
    x = as_node(x)
    first, second = normalise_axis(axis1, x.ndim), normalise_axis(axis2, x.ndim)
    return transpose(x, [{first: second, second: first}.get(i, i) for i in range(x.ndim)])


def matrix_transpose(x: Any) -> Node:
    """`x` with its last two axes swapped."""
    return swapaxes(x, -1, -2)


def moveaxis(x: Any, source: int | Sequence[int], destination: int | Sequence[int]) -> Node:
    x = as_node(x)
    moved, places = normalise_axes(source, x.ndim), normalise_axes(destination, x.ndim)
    if len(moved) != len(places):
        raise ShapeError(f"moveaxis of {x} needs one destination for each source axis")
    order = [axis for axis in range(x.ndim) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return x if moved == places else transpose(x, order)


class WithAxes(Op):
    """An op that acts on some `axes` of its first input. In a batch, they lie one further on."""

    axes: tuple[int, ...]

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return self.replace(axes=shifted(self.axes))(*inputs)


class ExpandDims(WithAxes, built_in="ExpandDims"):
    rearranges = True

    def expand(self, *inputs: Node) -> Node:
        extents = list(shape_of(inputs[0]))
        for axis in sorted(self.axes):
            extents.insert(axis, 1)
        return Reshape.to(extents, inputs[0])

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return squeeze(grad, self.axes)


def expand_dims(x: Any, axis: int | Sequence[int]) -> Node:
    """`x` with new axes of size 1 at the given places of the result."""
    x = as_node(x)
    added = len(axis) if isinstance(axis, Sized) else 1
    return ExpandDims(normalise_axes(axis, x.ndim + added))(x) if added else x


class Squeeze(WithAxes, built_in="Squeeze"):
    rearranges = True

    def expand(self, *inputs: Node) -> Node:
        x = inputs[0]
        if any(x.shape[axis] not in (1, None) for axis in self.axes):
            raise ShapeError(f"only axes of size 1 can be removed, not axes {self.axes}")
        return Reshape.to([n for axis, n in enumerate(shape_of(x)) if axis not in self.axes], x)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return expand_dims(grad, self.axes)


def squeeze(x: Any, axis: Axes = None) -> Node:
    """`x` without the given axes of size 1; by default, without all that are known to be 1."""
    x = as_node(x)
    axes = normalise_axes(
        [i for i, n in enumerate(x.shape) if n == 1] if axis is None else axis, x.ndim
    )
    return Squeeze(axes)(x) if axes else x
