"""Sizes as nodes, and the ops that give the same elements another shape."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import INT64, Array, DType
from autograd.core.shapes import (
    Fed,
    Shape,
    ShapeError,
    compatible,
    element_count,
    match_sizes,
    normalise_axis,
    stretches,
)
from autograd.graph import Constant, Node, Op, as_node
from autograd.ops.arithmetic import maximum
from autograd.ops.elementwise import cast

__all__ = [
    "BroadcastTo", "Reshape", "Size", "broadcast_to", "full_like", "ones_like", "positions_along",
    "ravel", "reshape", "shape_of", "size", "zeros_like",
]  # fmt: skip

#: A size: a number if it is known, otherwise an integer node computed from `size` nodes.
Extent: TypeAlias = int | Node


class Size(Op, built_in="Size"):
    """The size of one axis. It needs its input's shape, never its value."""

    axis: int

    def __call__(self, *inputs: Any) -> Node:
        node = super().__call__(*inputs)
        node.weak = True
        return node

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return (), INT64

    def forward(self, *arrays: Array) -> Any:
        return np.int64(arrays[0].shape[self.axis])

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Size(self.axis + 1)(inputs[0])  # one size, which all examples share


class FedSize(Constant):
    """What a Size node, or arithmetic on such nodes, becomes once the inputs are fed."""

    __slots__ = ()


def size(x: Any, axis: int | None = None) -> Node:
    """The size of an axis, or the number of elements, as an integer node."""
    x = as_node(x)
    if axis is None:
        count = as_node(product_of(shape_of(x)))
        count.weak = True
        return count
    return Size(normalise_axis(axis, x.ndim))(x)


def shape_of(x: Node) -> tuple[Extent, ...]:
    """`x.shape` with a node for each unknown size, as `reshape` and `broadcast_to` accept it."""
    return tuple([Size(axis)(x) if n is None else n for axis, n in enumerate(x.shape)])


def product_of(extents: Sequence[Extent]) -> Extent:
    """The product of sizes, with no node for the part that is known."""
    known: Any = element_count(n for n in extents if not isinstance(n, Node))
    factors = [n for n in extents if isinstance(n, Node)]
    result: Extent = functools.reduce(operator.mul, factors + [known] * (known != 1 or not factors))
    return result


def larger(first: Extent, second: Extent) -> Extent:
    """The larger of two sizes, as a number if both are known."""
    if isinstance(first, Node) or isinstance(second, Node):
        return maximum(first, second)
    return max(first, second)


class Shaped(Op):
    """An op that is told its result's shape. Its last inputs supply the sizes left as None."""

    shape: Shape

    @classmethod
    def to(cls, shape: Extent | Iterable[Extent], *inputs: Any, **parameters: Any) -> Node:
        """Build the op for a shape of numbers and nodes."""
        extents = as_extents(shape)
        op = cls(tuple([None if isinstance(n, Node) else n for n in extents]), **parameters)
        return op(*inputs, *[n for n in extents if isinstance(n, Node)])

    def operands(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """The inputs that are not sizes."""
        return inputs[: len(inputs) - self.shape.count(None)]

    def extents(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        """The result's shape, its unknown sizes taken from `inputs` (nodes or arrays)."""
        sizes = iter(inputs[len(self.operands(inputs)) :])
        return tuple([next(sizes) if n is None else n for n in self.shape])

    def batch_extents(self, inputs: Sequence[Node], mapped: Sequence[bool]) -> tuple[Any, ...]:
        """The result's shape in a batching rule."""
        return batch_size(inputs, mapped), *self.extents(inputs)

    def result_shape(self, inputs: Sequence[Node]) -> Shape:
        shape = tuple([_fed_value(n) if isinstance(n, Node) else n for n in self.extents(inputs)])
        if any(n is not None and n < 0 for n in shape):
            raise ShapeError(f"the shape {shape} has a negative size")
        return shape


def _fed_value(extent: Node) -> int | None:
    return Fed(extent.value) if isinstance(extent, Constant) else None


def as_extents(shape: Any) -> list[Extent]:
    """A shape argument as a list of Python integers and integer scalar nodes."""
    single = isinstance(shape, Node) or not isinstance(shape, Iterable)
    return [n if type(n) is int else _as_extent(n) for n in ((shape,) if single else shape)]


def _as_extent(n: Any) -> Extent:
    if n is None:
        raise ShapeError("None is not a size here: use -1, ag.size(x, axis) or ag.shape_of(x)")
    if not isinstance(n, Node):
        return operator.index(n)
    if n.shape or n.dtype.kind not in "iu":
        raise ShapeError(f"a size must be an integer scalar, not {n}")
    if isinstance(n.op, Size) and (known := n.inputs[0].shape[n.op.axis]) is not None:
        return known
    return int(n.value) if type(n) is Constant else cast(n, INT64)


class Reshape(Shaped, built_in="Reshape"):
    rearranges = True

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        shape = self.result_shape(inputs)
        before, after = element_count(inputs[0].shape), element_count(shape)
        if before is not None and after is not None and before != after:
            raise ShapeError(f"{before} elements do not fill the shape {shape}")
        return shape, inputs[0].dtype

    def forward(self, *arrays: Array) -> Array:
        return arrays[0].reshape(self.extents(arrays))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return reshape(grad, shape_of(node.inputs[0]))

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Reshape.to(self.batch_extents(inputs, mapped), inputs[0])


def reshape(x: Any, shape: Extent | Iterable[Extent], order: str = "C") -> Node:
    """The same elements in another shape. One size may be -1, and any may be a `size` node."""
    x, extents = as_node(x), as_extents(shape)
    if order == "F":
        return reshape(x.T, extents[::-1]).T
    if order != "C":
        raise ValueError(f"a node has no layout in memory, so order is 'C' or 'F', not {order!r}")
    free = [axis for axis, n in enumerate(extents) if isinstance(n, int) and n == -1]
    if len(free) > 1:
        raise ShapeError(f"only one size can be -1 when reshaping {x}")
    if free:
        extents[free[0]] = _remaining_size(x, extents[: free[0]] + extents[free[0] + 1 :])
    return Reshape.to(extents, x)


def _remaining_size(x: Node, others: list[Extent]) -> Extent:
    # Cancelling x's own unknown sizes keeps reshape(x, (size(x, 0), -1)) known in its last axis.
    available, divisors = dict(enumerate(shape_of(x))), []
    for n in others:
        is_own = isinstance(n, Node) and isinstance(n.op, Size) and n.inputs[0] is x
        if not is_own or available.pop(n.op.axis, None) is None:  # type: ignore[union-attr]
            divisors.append(n)
    divisor = product_of(divisors)
    if isinstance(divisor, Node):
        return product_of([*available.values()]) // maximum(divisor, 1)
    if divisor == 0:
        raise ShapeError(f"-1 could be any size when reshaping {x} with a size of 0")
    return product_of([*available.values()]) // divisor


def held_to(x: Node, axis: int, size: Extent) -> Node:
    """`x`, in a graph that raises unless one of its axes has, or is fed, this size."""
    if isinstance(size, int) and x.shape[axis] == size:
        return x
    sizes = list(shape_of(x))
    sizes[axis] = size
    return Reshape.to(sizes, x)


def held_like(x: Node, like: Node) -> Node:
    """The same for the whole shape of another node. Nothing broadcasts."""
    if not compatible(x.shape, like.shape):
        raise ShapeError(f"{x} must have the shape of {like}")
    for axis, size in enumerate(shape_of(like)):
        x = held_to(x, axis, size)
    return x


def as_rows(x: Node, leading: int) -> Node:
    """`x` with so many leading axes made into one."""
    if leading == 1:
        return x
    sizes = shape_of(x)
    return reshape(x, (product_of(sizes[:leading]), *sizes[leading:]))


def ravel(x: Any, order: str = "C") -> Node:
    """All elements in one axis."""
    return reshape(x, -1, order)


class BroadcastTo(Shaped, built_in="BroadcastTo"):
    broadcasts = rearranges = True

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        x, shape = inputs[0], self.result_shape(inputs)
        if x.ndim > len(shape):
            raise ShapeError(f"the shape {shape} has too few axes")
        for have, want in zip(reversed(x.shape), reversed(shape), strict=False):
            if not stretches(have):
                match_sizes(have, want)
        return shape, x.dtype

    def forward(self, *arrays: Array) -> Array:
        return np.broadcast_to(arrays[0], self.extents(arrays))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return grad

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        count, *own = shape_of(inputs[0])
        added = node.ndim - len(own)
        x = Reshape.to((count, *[1] * added, *own), inputs[0]) if added else inputs[0]
        return broadcast_to(x, self.batch_extents(inputs, mapped))


def broadcast_to(x: Any, shape: Extent | Iterable[Extent]) -> Node:
    """`x` repeated to fill `shape`."""
    return BroadcastTo.to(shape, x)


def batch_size(inputs: Sequence[Node], mapped: Sequence[bool]) -> Extent:
    """The number of examples among a batching rule's inputs."""
    return shape_of(inputs[mapped.index(True)])[0]


def all_mapped(inputs: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
    """A batching rule's inputs, with the shared ones repeated along the batch axis."""
    count = batch_size(inputs, mapped)
    pairs = zip(inputs, mapped, strict=True)
    return [x if has_axis else broadcast_to(x, (count, *shape_of(x))) for x, has_axis in pairs]


def full_like(
    x: Any, fill_value: Any, dtype: DTypeLike | None = None, *, shape: Any = None
) -> Node:
    """`fill_value` in the shape and dtype of `x`, unless others are given."""
    x = as_node(x)
    value = cast(fill_value, x.dtype if dtype is None else dtype)
    sizes = shape_of(x) if shape is None else as_extents(shape)
    return broadcast_to(value, sizes) if sizes or value.shape else value


def zeros_like(x: Any, dtype: DTypeLike | None = None, *, shape: Any = None) -> Node:
    return full_like(x, 0, dtype, shape=shape)


def ones_like(x: Any, dtype: DTypeLike | None = None, *, shape: Any = None) -> Node:
    return full_like(x, 1, dtype, shape=shape)


class Positions(Shaped, built_in="Positions", operands=0):
    """Each element's position in row-major order: 0, 1, 2, ..."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return self.result_shape(inputs), INT64

    def forward(self, *arrays: Array) -> Array:
        shape = self.extents(arrays)
        return np.arange(element_count(shape) or 0, dtype=INT64).reshape(shape)


def positions_along(x: Node, axis: int) -> Node:
    """0, 1, 2, ... along one axis of `x`, shaped to broadcast against it."""
    axis = normalise_axis(axis, x.ndim)
    return Positions.to([n if i == axis else 1 for i, n in enumerate(shape_of(x))])
