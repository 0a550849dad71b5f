"""Matrix products."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.arrays import Array, DType
from autograd.graph import Node, Op, as_node
from autograd.ops.elementwise import cast
from autograd.ops.shape import expand_dims, squeeze, swapaxes
from autograd.shapes import Shape, ShapeError, broadcast_shapes, match_sizes


class MatMul(Op):
    """NumPy's `@`: matrices, stacks of them, and vectors on either side."""

    broadcasts = True

    def __call__(self, *inputs: Any) -> Node:
        left, right = map(as_node, inputs)
        dtype = np.promote_types(left.dtype, right.dtype)
        return Node(self, (cast(left, dtype), cast(right, dtype)))

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        left, right = inputs[0].shape, inputs[1].shape
        if not left or not right:
            raise ShapeError("a scalar has no matrix product: use *")
        try:
            match_sizes(left[-1], right[-2:][0])
        except ShapeError as error:
            raise ShapeError(f"the left's columns must match the right's rows: {error}") from None
        columns = right[-1:] if len(right) > 1 else ()
        return broadcast_shapes(left[:-2], right[:-2]) + left[-2:-1] + columns, inputs[0].dtype

    def forward(self, *arrays: Array) -> Any:
        return arrays[0] @ arrays[1]

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        left, right = node.inputs
        # A vector takes part as a matrix of one column (on the right) or one row (on the left).
        if right.ndim == 1:
            right, grad = expand_dims(right, -1), expand_dims(grad, -1)
        if left.ndim == 1:
            left, grad = expand_dims(left, 0), expand_dims(grad, -2)
        result = grad @ swapaxes(right, -1, -2) if index == 0 else swapaxes(left, -1, -2) @ grad
        return squeeze(result, index - 2) if node.inputs[index].ndim == 1 else result


matmul = MatMul()
