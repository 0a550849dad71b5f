"""The norms of vectors and matrices, and condition numbers."""

from __future__ import annotations

import math
from typing import Any

from autograd.core.shapes import Axes, ShapeError, normalise_axes
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.axes import expand_dims, moveaxis, squeeze
from autograd.ops.elementwise import where
from autograd.ops.linalg.determinants import inv_unless, slogdet
from autograd.ops.linalg.matrices import as_matrices, for_each_matrix
from autograd.ops.linalg.spectra import svdvals
from autograd.ops.reduce import as_float
from autograd.ops.slopes import Singular, nonzero
from autograd.ops.statistics import Norm

__all__ = ["matrix_norm", "norm", "vector_norm"]

Order = float | str | None


def norm(x: Any, ord: Order = None, axis: Axes = None, keepdims: bool = False) -> Node:
    """A vector norm over one axis, or a matrix norm over two. By default, the Euclidean one."""
    x = as_float(x)
    axes = normalise_axes(axis, x.ndim)
    if ord is None or (ord == "fro" and len(axes) == 2):
        return Norm.over(x, axes, keepdims, order=2.0)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=ord)
    if len(axes) != 2 or ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"the norm of order {ord!r} over {len(axes)} axes of {x} is not supported")
    if isinstance(ord, str) or abs(ord) == 2:
        s = svdvals(moveaxis(x, axes, (-2, -1)))
        s = where(s == 0, 0, s)  # at a kink, as any norm is at the origin
        result = reduce.sum(s, -1) if isinstance(ord, str) else _extreme(s, ord, -1, False)
        return expand_dims(result, axes) if keepdims else result
    summed, compared = axes if abs(ord) == 1 else axes[::-1]
    result = _extreme(reduce.sum(abs(x), summed, keepdims=True), ord, compared, keepdims=True)
    return result if keepdims else squeeze(result, axes)


def vector_norm(x: Any, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Node:
    """The norm of all the elements along `axis`, taken as one vector."""
    if isinstance(ord, str):
        raise ValueError(f"the order of a vector norm is a number, not {ord!r}")
    if math.isinf(ord):
        return _extreme(abs(as_float(x)), ord, axis, keepdims)
    return Norm.over(as_float(x), axis, keepdims, order=float(ord))


def matrix_norm(x: Any, *, keepdims: bool = False, ord: Order = "fro") -> Node:
    """The norm of each matrix in the last two axes."""
    return norm(as_matrices(x, "matrix_norm"), ord, (-2, -1), keepdims)


def condition_number(x: Any, p: Order = None) -> Node:
    """`numpy.linalg.cond`. That of a singular matrix is infinite."""
    x = as_matrices(x, "cond", square=p not in (None, 2, -2))
    if 0 in x.shape[-2:]:
        raise ShapeError(f"{x} is empty, and has no condition number")
    if p is None or (not isinstance(p, str) and abs(p) == 2):
        s = svdvals(x)
        dividend, regular = (_extreme(s, sign * (p or 2), -1, False) for sign in (1, -1))
        infinite = where(regular == 0, math.inf, x.dtype.type(0))
        return Singular()(dividend / nonzero(regular) + infinite, regular)
    sign, size = slogdet(x)
    inverse = inv_unless(for_each_matrix(sign) == 0, x)
    return where(sign == 0, -size, matrix_norm(x, ord=p) * matrix_norm(inverse, ord=p))


def _extreme(magnitudes: Node, order: float, axes: Axes, keepdims: bool) -> Node:
    if order < 0:
        return reduce.min(magnitudes, axes, keepdims=keepdims)
    largest = reduce.Supremum.over(magnitudes, axes, keepdims)
    return where(largest < 0, 0, largest)  # 0 for no elements
