"""What the ops on matrices, or on stacks of them, have in common."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from autograd.core.arrays import DType
from autograd.core.shapes import Shape, ShapeError, match_sizes
from autograd.graph import Node, Op
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import aligned, cast, stop_gradient, where
from autograd.ops.indexing import stretch_along
from autograd.ops.joining import of_one_dtype
from autograd.ops.joint import JointOp
from autograd.ops.reduce import Supremum, as_float
from autograd.ops.selection import above_diagonal
from autograd.ops.shape import Extent, broadcast_to, shape_of
from autograd.ops.slopes import Singular


class OnMatrices(Op):
    """An op on the matrices in the last two axes of its first input."""

    needs_squares: ClassVar[bool] = True

    def __call__(self, *inputs: Any) -> Node:
        return Node(self, tuple(of_one_dtype(map(as_float, inputs))))

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        check_matrices(inputs[0], self.needs_squares)
        return self.result_shape(*[x.shape for x in inputs]), inputs[0].dtype

    def result_shape(self, *shapes: Shape) -> Shape:
        return shapes[0]

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return self(*aligned(inputs, mapped))


class JointOnMatrices(JointOp, OnMatrices):
    """The same for an op with one input and several results."""

    def __call__(self, *inputs: Any) -> Any:
        return super().__call__(as_float(*inputs))

    def infer(self, *inputs: Node) -> Any:
        x = inputs[0]
        check_matrices(x, self.needs_squares)
        return [((*x.shape[:-2], *shape), x.dtype) for shape in self.result_shapes(*x.shape[-2:])]

    def result_shapes(self, rows: int | None, columns: int | None) -> Sequence[Shape]:
        """For one matrix."""
        raise NotImplementedError


def check_matrices(x: Node, square: bool) -> None:
    if x.ndim < 2:
        raise ShapeError("a matrix has two axes")
    try:
        if square:
            match_sizes(*x.shape[-2:])
    except ShapeError as error:
        raise ShapeError(f"the matrix must be square: {error}") from None


def on_diagonal(x: Node) -> Node:
    return above_diagonal(x) == 0


def identity_like(x: Node) -> Node:
    return broadcast_to(cast(on_diagonal(x), x.dtype), shape_of(x))


def for_each_matrix(x: Node) -> Node:
    """One number for each matrix, shaped to broadcast against them."""
    return expand_dims(x, (-2, -1))


def lower_half(x: Node) -> Node:
    """The lower triangle, with the diagonal halved."""
    return where(above_diagonal(x) < 0, x, where(on_diagonal(x), 0.5 * x, 0))


def as_matrices(x: Any, function: str, square: bool = False) -> Node:
    """`x` in floats, for a function that builds other ops on it first."""
    node = as_float(x)
    try:
        check_matrices(node, square)
    except ShapeError as error:
        raise ShapeError(f"{function} of {node}: {error}") from None
    return node


def shorter_side(rows: int | None, columns: int | None) -> int | None:
    return None if rows is None or columns is None else min(rows, columns)


def split_columns(x: Node, count: Extent) -> tuple[Node, Node]:
    """The first so many columns, and the others."""
    axis, others = x.ndim - 1, shape_of(x)[-1] - count
    return stretch_along(x, axis, 0, count), stretch_along(x, axis, count, others)


def through_spare_columns(basis: Node, grad: Node, count: Extent) -> Node:
    """Columns that complete a basis turn to stay at right angles to its first `count`.

    This is the gradient that they give to those.
    """
    own, spare = split_columns(basis, count)
    return -(spare @ (split_columns(grad, count)[1].mT @ own))


def blur(x: Node, axis: int) -> Node:
    """How much of the entries along an axis may be rounding, if a factorisation made them."""
    largest = Supremum.over(abs(stop_gradient(x)), axis, True)
    # The factorisation is in float64, and parts equal values by up to some 14 last bits.
    return largest * max(8 * float(np.finfo(x.dtype).eps), 64 * 2.0**-52)


def unsteady(x: Node, jumps: Node | bool) -> Node:
    """`x`, which has no slope where it `jumps`. A gradient that uses it there is not finite.

    Even with no jump, the sweep does not then take a 0 in `x` to silence another factor that has
    one: `v * log(w)` depends on the vectors v where the eigenvalues w are 1.
    """
    return Singular()(x, cast(not jumps if isinstance(jumps, bool) else ~jumps, x.dtype))
