"""Linear systems, inverses and the Cholesky factor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import Array
from autograd.core.shapes import Shape, ShapeError, broadcast_shapes, match_sizes
from autograd.graph import Node
from autograd.ops.axes import expand_dims, moveaxis, squeeze
from autograd.ops.elementwise import where
from autograd.ops.linalg.failures import failure, naming_failures, unless_singular
from autograd.ops.linalg.matrices import OnMatrices, lower_half, on_diagonal
from autograd.ops.reduce import as_float
from autograd.ops.selection import tril, triu
from autograd.ops.shape import product_of, reshape, shape_of

__all__ = [
    "Cholesky", "Inv", "Solve", "SolveTriangular", "cho_factor", "cho_solve", "cholesky", "inv",
    "solve", "solve_triangular",
]  # fmt: skip


class Solve(OnMatrices, built_in="Solve", operands=2):
    """The matrices x for which a @ x = b."""

    broadcasts = True

    def result_shape(self, *shapes: Shape) -> Shape:
        a, b = shapes
        if len(b) < 2:
            raise ShapeError("the right-hand side must be a vector or matrices")
        return (*broadcast_shapes(a[:-2], b[:-2]), match_sizes(a[-1], b[-2]), b[-1])

    def forward(self, *arrays: Array) -> Array:
        return unless_singular(np.linalg.solve, *arrays)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        for_b = self.transposed()(node.inputs[0].mT, grad)
        return for_b if index == 1 else self.part_read(-for_b @ node.mT)

    def transposed(self) -> Solve:
        """The op that reads the same elements of a transposed matrix."""
        return self

    def part_read(self, a: Node) -> Node:
        return a

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return self.of(*inputs) if inputs[0].ndim == 2 else super().batch(node, inputs, mapped)

    def of(self, a: Any, b: Any) -> Node:
        """The op for one vector `b` too. Against one matrix, a stack becomes one system."""
        a, b = as_float(a), as_float(b)
        if b.ndim == 1:
            return squeeze(self(a, expand_dims(b, 1)), -1)
        whole = self(a, b)
        if a.ndim > 2 or b.ndim == 2:
            return whole
        rows, *others = shape_of(by_rows := moveaxis(b, -2, 0))
        x = self(a, reshape(by_rows, (rows, product_of(others))))
        return moveaxis(reshape(x, (shape_of(x)[0], *others)), 0, -2)


class SolveTriangular(Solve, built_in="SolveTriangular", operands=2):
    """The same, reading only one triangle of a."""

    lower: bool

    def forward(self, *arrays: Array) -> Array:
        from scipy.linalg import solve_triangular

        a, b = arrays
        stack, size = np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-1]
        x = np.array(np.broadcast_to(b, stack + b.shape[-2:]))
        if (singular := (np.diagonal(a, 0, -2, -1) == 0).any(-1)).any():
            raise failure(a, np.argmax(singular), "is singular: it has a 0 on its diagonal")
        if size <= 4 * np.prod(stack):  # a turn for each row is quicker than one for each matrix
            for i in range(size)[:: 1 if self.lower else -1]:
                known = slice(i) if self.lower else slice(i + 1, None)
                x[..., i, :] -= (a[..., i, None, known] @ x[..., known, :])[..., 0, :]
                x[..., i, :] /= a[..., i, i, None]
            return x
        a = np.broadcast_to(a, stack + a.shape[-2:])
        for place in np.ndindex(stack) if x.size else ():
            x[place] = solve_triangular(a[place], x[place], lower=self.lower, check_finite=False)
        return x

    def transposed(self) -> Solve:
        return SolveTriangular(not self.lower)

    def part_read(self, a: Node) -> Node:
        return tril(a) if self.lower else triu(a)


class Inv(OnMatrices, built_in="Inv"):
    def forward(self, *arrays: Array) -> Array:
        return unless_singular(np.linalg.inv, arrays[0])

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return -(node.mT @ grad @ node.mT)


class Cholesky(OnMatrices, built_in="Cholesky"):
    """The lower triangular L for which L @ L.T = a. Only the lower triangle of a is read."""

    def __call__(self, a: Any, *, upper: bool = False) -> Node:  # type: ignore[override]
        """With `upper`, the transpose of L, from the upper triangle."""
        a = as_float(a)
        return super().__call__(a.mT).mT if upper and a.ndim > 1 else super().__call__(a)

    def forward(self, *arrays: Array) -> Array:
        complaint = "is not positive definite"
        with naming_failures(arrays[0], np.linalg.cholesky, complaint, symmetric=True):
            return np.linalg.cholesky(arrays[0])

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        upper, divide = node.mT, SolveTriangular(lower=False)
        whole = divide(upper, divide(upper, lower_half(upper @ tril(grad))).mT)
        return lower_half(whole + whole.mT)


def solve(a: Any, b: Any) -> Node:
    """The x for which a @ x = b, where `b` is one vector or matrices."""
    return Solve().of(a, b)


def solve_triangular(
    a: Any,
    b: Any,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Node:
    """`solve` for the upper or the `lower` triangle of `a`, or with `trans` for its transpose.

    The last two arguments are SciPy's hints, and change nothing here.
    """
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError(f'trans must be 0, 1, 2, "N", "T" or "C", not {trans!r}')
    a, op = as_float(a), SolveTriangular(bool(lower))
    if a.ndim < 2:
        return op.of(a, b)  # which raises
    a = where(on_diagonal(a), 1, a) if unit_diagonal else a
    return op.of(a, b) if trans in (0, "N") else op.transposed().of(a.mT, b)


def cho_factor(
    a: Any, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Node, bool]:
    """The Cholesky factor and `lower`, as `cho_solve` takes them."""
    return cholesky(a, upper=not lower), bool(lower)


def cho_solve(
    c_and_lower: tuple[Any, bool], b: Any, overwrite_b: bool = False, check_finite: bool = True
) -> Node:
    """`solve` for the matrix whose Cholesky factor is given."""
    if not isinstance(c_and_lower, tuple | list) or len(c_and_lower) != 2:
        raise TypeError(
            "cho_solve takes a pair first, as cho_factor returns it: for the factor that "
            "cholesky returns, write cho_solve((factor, True), b)"
        )
    (factor, lower), b = c_and_lower, as_float(b)
    halfway = solve_triangular(factor, b[:, None] if b.ndim == 1 else b, int(not lower), lower)
    x = solve_triangular(factor, halfway, int(bool(lower)), lower)
    return squeeze(x, -1) if b.ndim == 1 else x


inv, cholesky = Inv(), Cholesky()
