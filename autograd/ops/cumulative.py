"""Running sums and products. No rule for a product divides, so zeros are right at any order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import FLOAT32, FLOAT64, Array, DType
from autograd.core.shapes import Axes, Shape, ShapeError, normalise_axis
from autograd.graph import Node, Op
from autograd.ops.arithmetic import exp2, minimum, multiply, rint
from autograd.ops.axes import moveaxis
from autograd.ops.elementwise import Elementwise, cast, chain, stop_gradient, where
from autograd.ops.exponential import log2
from autograd.ops.indexing import along, padded
from autograd.ops.joining import atleast_1d, concatenate
from autograd.ops.logic import isfinite
from autograd.ops.rearranging import flip
from autograd.ops.reduce import Reduction, Sum, folded, in_dtype, widened
from autograd.ops.shape import (
    all_mapped,
    as_rows,
    full_like,
    positions_along,
    ravel,
    reshape,
    shape_of,
)

__all__ = [
    "CumProd",
    "CumSum",
    "Prod",
    "cumprod",
    "cumsum",
    "cumulative_prod",
    "cumulative_sum",
    "prod",
]


class Running(Op):
    """An op whose results along `axis` each depend on the inputs up to there."""

    axis: int

    @classmethod
    def over(cls, x: Any, axis: int | None, dtype: DTypeLike | None) -> Node:
        node = widened(in_dtype(x if axis is not None else ravel(x), dtype))
        return in_dtype(cls(normalise_axis(axis or 0, node.ndim))(node), dtype)

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, inputs[0].dtype

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return self.replace(axis=self.axis + 1)(*all_mapped(inputs, mapped))


class CumSum(Running, built_in="CumSum"):
    def forward(self, *arrays: Array) -> Array:
        x = arrays[0]
        totals = np.cumsum(x, self.axis, FLOAT64 if x.dtype == FLOAT32 else x.dtype)
        return totals.astype(x.dtype, copy=False)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return flip(self(flip(grad, self.axis)), self.axis)


class CumProd(Running, built_in="CumProd"):
    def forward(self, *arrays: Array) -> Array:
        return np.cumprod(arrays[0], self.axis)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return chain(_carried_back(node.inputs[0], grad, self.axis), delayed(node, self.axis, 1))


class Recurrence(Running, built_in="Recurrence", operands=2):
    """y[i] = a[i] * y[i - 1] + b[i], which is the derivative of CumProd, and of itself."""

    def forward(self, *arrays: Array) -> Array:
        factors, totals = (np.moveaxis(x, self.axis, 0).copy() for x in arrays)
        reach = 1
        while reach < len(totals):  # each round doubles the stretch that a total covers
            totals[reach:] += chain.forward(totals[:-reach], factors[reach:])
            factors[reach:] = factors[reach:] * factors[:-reach]
            reach *= 2
        return np.moveaxis(totals, 0, self.axis)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        carried = _carried_back(node.inputs[0], grad, self.axis)
        return carried if index == 1 else chain(carried, delayed(node, self.axis, 0))


def delayed(x: Node, axis: int, first: int) -> Node:
    """`x` moved one place along an axis, with `first` entering at the front."""
    longer = padded(x, [(int(i == axis), 0) for i in range(x.ndim)])
    moved = along(longer, axis, slice(-1))
    return where(positions_along(x, axis) == 0, first, moved) if first else moved


def _carried_back(factors: Node, grad: Node, axis: int) -> Node:
    """r[i] = grad[i] + factors[i + 1] * r[i + 1]."""
    return flip(Recurrence(axis)(delayed(flip(factors, axis), axis, 0), flip(grad, axis)), axis)


def _balancing_exponents(x: Node) -> Node:
    """Whole numbers e, such that no stretch of x / 4^e along axis 0 has a product far from 1."""
    sizes = log2(abs(stop_gradient(x)))
    totals = rint(CumSum(0)(cast(where(isfinite(sizes), sizes / 2, 0), FLOAT64)))
    return totals - delayed(totals, 0, 0)


def _scaled(x: Node, exponents: Node) -> Node:
    """x * 4^e, exactly, and even where 4^e alone is out of range."""
    root = exp2(cast(minimum(exponents, np.finfo(x.dtype).maxexp - 1), x.dtype))
    return x * root * root


class Prod(Reduction, built_in="Prod"):
    combine = multiply

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        # An element's slope is the product of those before it, times that of those after it.
        front = range(len(self.axes))
        x = moveaxis(node.inputs[0], self.axes, front)
        lines = as_rows(x, len(front))
        exponents = _balancing_exponents(lines)  # or those might overflow or vanish midway
        lines = _scaled(lines, -exponents)
        before, after = (delayed(CumProd(0)(line), 0, 1) for line in (lines, flip(lines, 0)))
        others = _scaled(before * flip(after, 0), Sum.over(exponents, 0, True) - exponents)
        others = reshape(others, shape_of(x))
        return chain(self.realign(grad), moveaxis(others, front, self.axes))


def prod(
    x: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Node:
    return folded(Prod, x, axis, dtype, keepdims, initial, where)


def cumsum(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Node:
    """Running totals along `axis`; with None, of the flattened `x`."""
    return CumSum.over(x, axis, dtype)


def cumprod(x: Any, axis: int | None = None, dtype: DTypeLike | None = None) -> Node:
    """Running products along `axis`; with None, of the flattened `x`."""
    return CumProd.over(x, axis, dtype)


def _standard(kind: type[Running], x: Any, axis: int | None, dtype: Any, first: int | None) -> Node:
    """With the arguments of the Array API standard, and `first` before the results."""
    x = atleast_1d(x)
    if axis is None and x.ndim > 1:
        raise ValueError(f"{x} has several axes, so the axis must be given")
    axis = normalise_axis(axis or 0, x.ndim)
    if first is not None:
        sizes = [1 if i == axis else size for i, size in enumerate(shape_of(x))]
        x = concatenate([full_like(x, first, shape=sizes), x], axis)
    return kind.over(x, axis, dtype)


def cumulative_sum(
    x: Any,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Node:
    return _standard(CumSum, x, axis, dtype, 0 if include_initial else None)


def cumulative_prod(
    x: Any,
    *,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Node:
    return _standard(CumProd, x, axis, dtype, 1 if include_initial else None)


def accumulated(combine: Elementwise, x: Any, axis: int = 0) -> Node:
    """The running results of an associative op. Each round doubles the stretch that one covers."""
    result, _ = combine.promote([x, x])
    size = result.shape[normalise_axis(axis, result.ndim)]
    if size is None:
        raise ShapeError(f"accumulating {combine.name} needs a known size, unlike that of {result}")
    for turn in range(max(size - 1, 0).bit_length()):
        done, earlier, later = (
            along(result, axis, slice(*span)) for span in [[2**turn], [-(2**turn)], [2**turn, None]]
        )
        result = concatenate([done, combine(earlier, later)], axis)
    return result
