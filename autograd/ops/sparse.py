"""A constant sparse matrix times a node."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import FLOAT32, FLOAT64, Array, DType, as_array
from autograd.core.shapes import Shape, ShapeError, match_sizes
from autograd.graph import Node, Op, as_node
from autograd.ops.axes import moveaxis
from autograd.ops.elementwise import cast
from autograd.ops.shape import product_of, reshape, shape_of


class SparseProduct(Op, built_in="SparseProduct", operands=4):
    """A sparse matrix, or its transpose, times the matrix that is the first input.

    The other inputs hold it as compressed rows: where each row starts, and each entry's column
    and value.
    """

    columns: int
    transposed: bool

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        x, starts, places, values = inputs
        if [y.ndim for y in inputs] != [2, 1, 1, 1] or not starts.shape[0] or self.columns < 0:
            raise ShapeError("these are not a matrix and the three arrays of a sparse one")
        if {starts.dtype.kind, places.dtype.kind} != {"i"} or values.dtype != x.dtype:
            raise TypeError("a sparse matrix has integer indices, and values of the factor's dtype")
        match_sizes(places.shape[0], values.shape[0])
        rows, depth = (starts.shape[0] - 1, self.columns)[:: -1 if self.transposed else 1]
        try:
            match_sizes(depth, x.shape[0])
        except ShapeError as error:
            raise ShapeError(f"the left's columns must match the right's rows: {error}") from None
        return (rows, x.shape[1]), x.dtype

    def forward(self, *arrays: Array) -> Any:
        from scipy.sparse import csr_array

        x, starts, places, values = arrays
        matrix = csr_array((values, places, starts), (len(starts) - 1, self.columns))
        matrix.check_format()  # SciPy's product would read wherever an index points
        wide = x.astype(FLOAT64) if x.dtype == FLOAT32 else x  # as for any long sum
        return (matrix.T if self.transposed else matrix) @ wide

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        if index > 0:
            return super().backward(node, grad, index)
        return self.replace(transposed=not self.transposed)(grad, *node.inputs[1:])

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node | None:
        return None if any(mapped[1:]) else self.along(1, *inputs)

    def along(self, axis: int, x: Node, *sparse: Any) -> Node:
        """The product with each line of `x` along an axis."""
        if x.ndim == 2 and axis % 2 == 0:
            return self(x, *sparse)
        depth, *others = shape_of(x := moveaxis(x, axis, 0))
        product = self(reshape(x, (depth, product_of(others))), *sparse)
        return moveaxis(reshape(product, (shape_of(product)[0], *others)), 0, axis)


def is_sparse(x: Any) -> bool:
    """Without importing SciPy: whoever has one of its matrices has done that."""
    return "scipy.sparse" in sys.modules and bool(sys.modules["scipy.sparse"].issparse(x))


def sparse_product(left: Any, right: Any) -> Node:
    """`left @ right`, where one of the two is a sparse matrix of SciPy's."""
    on_left = is_sparse(left)
    matrix, x = (left, right) if on_left else (right, left)
    if is_sparse(x) or matrix.ndim != 2:
        raise TypeError("a sparse factor must have two axes, and the other factor must be dense")
    x = as_node(x)
    if not x.ndim:
        raise ShapeError("a scalar has no matrix product: use *")
    by_columns = matrix.format == "csc"  # which is its transpose by rows
    rows = matrix.T if by_columns else matrix.tocsr()
    values = as_array(rows.data, what="a sparse matrix")
    dtype = np.promote_types(values.dtype, x.dtype)
    op = SparseProduct(int(rows.shape[1]), transposed=by_columns == on_left)
    axis = -2 if on_left and x.ndim > 1 else -1
    return op.along(
        axis, cast(x, dtype), rows.indptr, rows.indices, values.astype(dtype, copy=False)
    )
