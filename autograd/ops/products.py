"""Matrix products."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import FLOAT32, Array, DType
from autograd.core.precision import checked_precision, for_a_new_product
from autograd.core.shapes import Shape, ShapeError, broadcast_shapes, match_sizes
from autograd.graph import Node, Op, as_node
from autograd.ops.axes import expand_dims, matrix_transpose, squeeze
from autograd.ops.elementwise import Elementwise, aligned, cast, chain
from autograd.ops.shape import as_rows, reshape, shape_of
from autograd.ops.sparse import is_sparse, sparse_product

__all__ = ["MatMul", "matmul"]


class BFloat16(Elementwise, built_in="BFloat16"):
    """The nearest float32 that has 8 significant bits, or 0 for a subnormal one.

    Lowering puts it before a product that has this precision.
    """

    def working_dtype(self, common: DType) -> DType:
        return FLOAT32

    def forward(self, *arrays: Array) -> Any:
        x = np.asarray(arrays[0])
        bits = x.view(np.uint32).astype(np.int64)
        nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000  # ties go to the even one
        rounded = np.where(bits & 0x7F800000, nearest, bits & 0x80000000).astype(np.uint32)
        return np.where(np.isnan(x), x, rounded.view(FLOAT32))

    def derivative(self, node: Node, index: int) -> float:
        return 1.0


class MatMul(Op, built_in="MatMul", operands=2):
    """NumPy's `@`: matrices, stacks of them, and vectors on either side.

    With the `precision` "bfloat16", float32 factors are first rounded to that. So are those of its
    derivatives.
    """

    precision: str | None = None
    broadcasts = True

    def __call__(self, *inputs: Any) -> Node:
        left, right = map(as_node, inputs)
        dtype = np.promote_types(left.dtype, right.dtype)
        return Node(self, (cast(left, dtype), cast(right, dtype)))

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        left, right = inputs[0].shape, inputs[1].shape
        if self.precision is not None:
            checked_precision(self.precision)
        if not left or not right:
            raise ShapeError("a scalar has no matrix product: use *")
        try:
            match_sizes(left[-1], right[-2:][0])
        except ShapeError as error:
            raise ShapeError(f"the left's columns must match the right's rows: {error}") from None
        columns = right[-1:] if len(right) > 1 else ()
        return broadcast_shapes(left[:-2], right[:-2]) + left[-2:-1] + columns, inputs[0].dtype

    def forward(self, *arrays: Array) -> Any:
        left, right = map(BFloat16().forward, arrays) if self.rounds(arrays[0].dtype) else arrays
        return left @ right

    def rounds(self, dtype: DType) -> bool:
        return self.precision is not None and dtype == FLOAT32

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        left, right = node.inputs
        if right.ndim == 1 and index == 0:
            return chain(expand_dims(grad, -1), expand_dims(right, range(left.ndim - 1)))
        if left.ndim == 1 and index == 1:
            grad = grad if right.ndim == 1 else expand_dims(grad, -2)
            return chain(grad, left if right.ndim == 1 else expand_dims(left, -1))
        if right.ndim == 1:
            return self(as_rows(grad, grad.ndim), as_rows(left, grad.ndim))
        if left.ndim == 1:
            return (
                self(right, grad) if right.ndim == 2 else squeeze(self(right, grad[..., None]), -1)
            )
        if index == 0:
            return self(grad, matrix_transpose(right))
        if right.ndim == 2:  # one product over all rows, instead of a stack of them to be summed
            left, grad = as_rows(left, left.ndim - 1), as_rows(grad, left.ndim - 1)
        return self(matrix_transpose(left), grad)

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        left, right = inputs
        # Against a shared matrix or vector, all examples are rows of one product.
        if not mapped[1] and right.ndim <= 2:
            return self._by_rows(left, right)
        if not mapped[0] and left.ndim <= 2:
            if right.ndim == 2:
                return self(right, left.T)
            product = self._by_rows(matrix_transpose(right), left.T)
            return product if left.ndim == 1 else matrix_transpose(product)
        # Otherwise a vector takes part as a matrix of one row (left) or one column (right).
        row, column = (x.ndim == 1 for x in node.inputs)
        left, right = expand_dims(left, [-2] * row), expand_dims(right, [-1] * column)
        return squeeze(self(*aligned([left, right], mapped)), [-2] * row + [-1] * column)

    def _by_rows(self, left: Node, right: Node) -> Node:
        """`left @ right` for a stack on the left only, as one product."""
        if left.ndim <= 2:
            return self(left, right)
        product = self(as_rows(left, left.ndim - 1), right)
        return reshape(product, shape_of(left)[:-1] + shape_of(right)[1:])


def _dense_or_sparse(op: MatMul, left: Any, right: Any) -> Node:
    if not (isinstance(left, Node) and isinstance(right, Node)) and any(
        map(is_sparse, (left, right))
    ):
        return sparse_product(left, right)
    chosen = for_a_new_product()
    return _dense(MatMul(chosen) if chosen else op, left, right)


# From outside the class, or a derivative's tape would first take a sparse matrix for an array.
_dense, MatMul.__call__ = MatMul.__call__, _dense_or_sparse  # type: ignore[assignment, method-assign]
matmul = MatMul()
