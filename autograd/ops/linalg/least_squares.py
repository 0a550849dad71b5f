"""The pseudo-inverse, least squares and the rank."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import FLOAT64, DType
from autograd.core.precision import precision
from autograd.core.shapes import ShapeError
from autograd.graph import Node, Op
from autograd.ops import reduce
from autograd.ops.arithmetic import square
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import aligned, cast, stop_gradient, where
from autograd.ops.joining import of_one_dtype
from autograd.ops.linalg.matrices import as_matrices, for_each_matrix
from autograd.ops.linalg.spectra import Svd, svdvals
from autograd.ops.reduce import as_float
from autograd.ops.shape import larger, shape_of

__all__ = ["Pinv", "lstsq", "matrix_rank", "pinv"]

CUT_OFF = 1e-15  # NumPy's


class Pinv(Op, built_in="Pinv", operands=2):
    """The pseudo-inverse. The second input is the cut-off, shaped as a matrix of one element.

    It has a rule of its own, because it is smooth where singular values repeat.
    """

    broadcasts = True

    def expand(self, *inputs: Node) -> Node:
        u, s, v, kept = _decomposed(*inputs)
        # NaN is neither kept nor dropped, and reaches the result through u and v.
        return (v * where(kept, 1 / s, 0)) @ u.mT

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        if index == 1:
            return None
        # In this order, no product is as large as the square of the rows.
        a, p = node.inputs[0], node
        rows, columns = shape_of(a)[-2:]
        tall, wide = (rows > columns) is not False, (rows < columns) is not False
        total = _through_cut(*_decomposed(*node.inputs), grad, tall, wide) - p.mT @ (grad @ p.mT)
        if tall:
            outside = grad.mT @ (p @ p.mT)
            total = total + (outside - a @ (p @ outside))
        if wide:
            inside = p.mT @ (p @ grad.mT)
            total = total + (inside - inside @ (p @ a))
        return total

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return self(*aligned(inputs, mapped))


def _decomposed(a: Node, cut_off: Node) -> tuple[Node, Node, Node, Node]:
    """u, the singular values as a row, v, and which of them count."""
    op = Svd(full=False, signed=False)
    u, s, vh = op.marked(*op(a))
    s = expand_dims(s, -2)
    return u, s, vh.mT, s > cut_off * _largest(s)


def _through_cut(u: Node, s: Node, v: Node, kept: Node, grad: Node, tall: bool, wide: bool) -> Node:
    """What the dropped singular values add to the gradient, as their vectors mix with the others.

    The term for a matrix that may be `tall`, or `wide`, has the part that lasts as they go to 0.
    """
    # If none is dropped, the vectors' slopes do not matter, and the products skip their zeros.
    cut = reduce.any(~kept, -1, keepdims=True)
    u, v = where(cut, u, 0), where(cut, v, 0)
    across = kept.mT & ~kept
    large, small = where(across, s.mT, 1), where(across, s, 0)
    ratio, inner = small / large, (v.mT @ grad) @ u
    weight = ratio / ((large - small) * (large + small))

    def mixing(x: Node, y: Node, lasting_is_counted: bool) -> Node:
        fading = weight * (x + ratio * y)
        return fading if lasting_is_counted else fading + where(across, y / large / large, 0)

    return u @ (mixing(inner, inner.mT, wide) + mixing(inner.mT, inner, tall).mT) @ v.mT


def _largest(s: Node) -> Node:
    return reduce.Supremum.over(stop_gradient(s), -1, True)


def _rounding(a: Node, dtype: DType) -> Node:
    """The share of the largest singular value that rounding alone may give to the others."""
    return cast(larger(*shape_of(a)[-2:]), a.dtype) * float(np.finfo(dtype).eps)


def _pseudo_inverse(a: Node, cut_off: Any) -> Node:
    rows, columns = a.shape[-2:]
    if rows is not None and (columns is None or rows < columns):
        return Pinv()(a.mT, for_each_matrix(cast(cut_off, a.dtype))).mT
    return Pinv()(a, for_each_matrix(cast(cut_off, a.dtype)))


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = CUT_OFF) -> Node:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as 0.

    `rcond` is another name for `rtol`. None for `rtol` is the longer side times the dtype's eps.
    """
    if rcond is not None and rtol is not CUT_OFF:
        raise ValueError("pinv takes rcond or rtol, but not both")
    a, given = as_matrices(a, "pinv"), rtol if rcond is None else rcond
    return _pseudo_inverse(a, _rounding(a, a.dtype) if given is None else given)


@precision(None)
def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Node, Node, Node, Node]:
    """The shortest x that brings a @ x nearest to b, then the residuals, the rank and `svdvals(a)`.

    The residuals are the sum of the squares of b - a @ x, for each column of b.
    """
    a, b = of_one_dtype([as_matrices(a, "lstsq"), as_float(b)])
    columns = expand_dims(b, 1) if b.ndim == 1 else b
    if not b.ndim or len({a.shape[-2], columns.shape[-2]} - {None}) > 1:
        raise ShapeError(f"lstsq needs as many rows in {b} as in {a}")
    cut_off = _rounding(a, FLOAT64) if rcond is None else cast(rcond, a.dtype)
    cut_off = where(cut_off < 0, float(np.finfo(FLOAT64).eps / 2), cut_off)  # as in LAPACK
    x = _pseudo_inverse(a, cut_off) @ columns
    residuals = reduce.sum(square(columns - a @ x), -2)
    return x[..., 0] if b.ndim == 1 else x, residuals, matrix_rank(a, rtol=cut_off), svdvals(a)


def matrix_rank(a: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Node:
    """The number of singular values above `tol`, or above `rtol` times the largest."""
    if tol is not None and rtol is not None:
        raise ValueError("matrix_rank takes tol or rtol, but not both")
    a = as_float(a)
    if a.ndim < 2:
        return cast(reduce.any(a != 0), "int64")
    s = svdvals(a)
    if tol is not None:
        return reduce.sum(s > expand_dims(tol, -1), -1)
    share = _rounding(a, a.dtype) if rtol is None else rtol
    return reduce.sum(s > expand_dims(share, -1) * _largest(s), -1)
