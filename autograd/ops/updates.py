"""An array with some of its elements changed. `x.at[...]` builds this op."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autograd.core.arrays import Array, DType
from autograd.core.shapes import Shape, ShapeError, match_sizes
from autograd.graph import Node, Op
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import aligned, where
from autograd.ops.indexing import Gather
from autograd.ops.shape import Positions, all_mapped, batch_size, broadcast_to, shape_of, zeros_like


class Update(Op, built_in="Update", operands=(3, None)):
    """The first input, with the second written or added where `Gather` reads by the rest.

    Of several values written to one place, the last one stays.
    """

    adds: bool
    distinct: bool  # whether the indices are known to name no place twice

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        x, values, *indices = inputs
        part = Gather().infer(x, *indices)[0]
        if values.dtype != x.dtype or values.ndim != len(part):
            raise ShapeError(f"the values must have the shape {part} and the dtype {x.dtype}")
        for have, want in zip(values.shape, part, strict=True):
            match_sizes(have, want)
        return x.shape, x.dtype

    def forward(self, *arrays: Array) -> Array:
        result, values, indices = np.array(arrays[0]), arrays[1], arrays[2:]
        if self.adds:
            np.add.at(result, indices, values)
        elif self.distinct:
            result[indices] = values
        else:  # NumPy keeps the last value only if it runs through flat indices
            spread = np.broadcast_arrays(*indices)
            rows = values.reshape(spread[0].size, *values.shape[spread[0].ndim :])
            result[tuple([index.ravel() for index in spread])] = np.ascontiguousarray(rows)
        return result

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        x, values, *indices = node.inputs
        if index == 0:
            return grad if self.adds else self(grad, zeros_like(values), *indices)
        picked = Gather()(grad, *indices)
        if self.adds or self.distinct:
            return picked
        leading = values.ndim - x.ndim + len(indices)
        order = Positions.to(shape_of(values)[:leading])
        nobody = broadcast_to(0, shape_of(x)[: len(indices)])
        stayed = Gather()(self(nobody, order, *indices), *indices) == order
        return where(expand_dims(stayed, range(leading, values.ndim)), picked, 0)

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        examples = Positions.to([batch_size(inputs, mapped)])
        indices = aligned([examples, *inputs[2:]], [True, *mapped[2:]])
        return self(*all_mapped(inputs, mapped)[:2], *indices)
