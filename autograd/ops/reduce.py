"""Reductions over axes."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import BOOL, FLOAT32, FLOAT64, INT64, Array, DType
from autograd.core.shapes import Axes, Shape, ShapeError, normalise_axes, stretches
from autograd.graph import Node, as_node
from autograd.ops.arithmetic import add, maximum, minimum
from autograd.ops.axes import WithAxes, expand_dims
from autograd.ops.elementwise import Elementwise, cast, where
from autograd.ops.logic import isnan
from autograd.ops.shape import broadcast_to, positions_along, product_of, ravel, reshape, shape_of

__all__ = [
    "ArgMax", "ArgMin", "Max", "Mean", "Min", "Sum", "all", "any", "argmax", "argmin", "max",
    "mean", "min", "ptp", "sum",
]  # fmt: skip


class OverAxes(WithAxes):
    """An op that removes `axes`, or with `keepdims` leaves them with size 1."""

    keepdims: bool = False

    @classmethod
    def over(cls, x: Any, axis: Axes, keepdims: bool, **parameters: Any) -> Node:
        """Build the op from NumPy's `axis` and `keepdims` arguments."""
        x = as_node(x)
        return cls(tuple(sorted(normalise_axes(axis, x.ndim))), bool(keepdims), **parameters)(x)

    def count(self, x: Node) -> Node:
        """How many elements of `x` go into each result, in the dtype of `x`."""
        extents = shape_of(x)
        return cast(product_of([extents[axis] for axis in self.axes]), x.dtype)

    def realign(self, reduced: Node) -> Node:
        """A node shaped like the result, with its axes lined up against the input's again."""
        leading = self.axes == tuple(range(len(self.axes))) and None not in reduced.shape
        return reduced if self.keepdims or leading else expand_dims(reduced, self.axes)


class Reduction(OverAxes):
    """A primitive that folds the elementwise op `combine` over axes, beginning with `start`."""

    combine: ClassVar[Elementwise]

    def start(self, dtype: DType) -> Any:
        """The result over no elements."""
        assert self.combine.ufunc is not None
        return self.combine.ufunc.identity

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        sizes = enumerate(inputs[0].shape)
        if self.keepdims:
            return tuple([1 if axis in self.axes else n for axis, n in sizes]), inputs[0].dtype
        return tuple([n for axis, n in sizes if axis not in self.axes]), inputs[0].dtype

    def forward(self, *arrays: Array) -> Any:
        x, ufunc = arrays[0], self.combine.ufunc
        assert ufunc is not None
        # A float32 total stops growing at 2**24, so totals are kept in float64.
        working = FLOAT64 if x.dtype == FLOAT32 and ufunc is np.add else x.dtype
        start = self.start(x.dtype)
        result = ufunc.reduce(x, self.axes, working, keepdims=self.keepdims, initial=start)
        return result.astype(x.dtype, copy=False)


class Sum(Reduction, built_in="Sum"):
    combine = add

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return broadcast_to(self.realign(grad), shape_of(node.inputs[0]))


class Extremum(Reduction):
    """The largest or smallest element. Tied elements share the gradient equally."""

    accepts_empty: ClassVar[bool] = False

    def start(self, dtype: DType) -> Any:
        if dtype.kind in "iu":
            ends: tuple[Any, Any] = np.iinfo(dtype).min, np.iinfo(dtype).max
        else:
            ends = (False, True) if dtype == BOOL else (-np.inf, np.inf)
        return ends[self.combine is minimum]

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        if not self.accepts_empty and 0 in [inputs[0].shape[axis] for axis in self.axes]:
            raise ShapeError("an axis of size 0 has no largest or smallest element")
        return super().infer(*inputs)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        chosen = node.inputs[0] == self.realign(node)
        ties = sum(cast(chosen, node.dtype), self.axes, keepdims=True)
        return where(chosen, self.realign(grad) / maximum(ties, 1), 0)


class Max(Extremum, built_in="Max"):
    combine = maximum


class Min(Extremum, built_in="Min"):
    combine = minimum


class Supremum(Max, built_in="Supremum"):
    """Max, which over no elements is the lowest value of the dtype."""

    accepts_empty = True


class Mean(OverAxes, built_in="Mean"):
    def expand(self, *inputs: Node) -> Node:
        x = as_float(inputs[0])
        return sum(x, self.axes, keepdims=self.keepdims) / self.count(x)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        x = node.inputs[0]
        return broadcast_to(self.realign(grad / self.count(x)), shape_of(x))


class Any_(OverAxes, built_in="Any"):
    def expand(self, *inputs: Node) -> Node:
        return Supremum(self.axes, self.keepdims)(cast(inputs[0], BOOL))


class All(OverAxes, built_in="All"):
    def expand(self, *inputs: Node) -> Node:
        return ~Any_(self.axes, self.keepdims)(~cast(inputs[0], BOOL))


class ArgExtremum(OverAxes):
    """The first position of the extreme along one axis. As in NumPy, a NaN counts as extreme."""

    extremum: ClassVar[type[Extremum]]

    @classmethod
    def over(cls, x: Any, axis: Axes, keepdims: bool, **parameters: Any) -> Node:
        if axis is not None:
            return super().over(x, (axis,), keepdims)  # type: ignore[arg-type]
        x = as_node(x)
        position = cls((0,))(ravel(x))
        return reshape(position, (1,) * x.ndim) if keepdims else position

    def expand(self, *inputs: Node) -> Node:
        x = inputs[0]
        found = (x == self.extremum(self.axes, keepdims=True)(x)) | isnan(x)
        candidates = where(found, positions_along(x, *self.axes), np.iinfo(INT64).max)
        return Min(self.axes, self.keepdims)(candidates)


class ArgMax(ArgExtremum, built_in="ArgMax"):
    extremum = Max


class ArgMin(ArgExtremum, built_in="ArgMin"):
    extremum = Min


def as_float(x: Any) -> Node:
    """Integers and booleans as float64, as NumPy averages them."""
    node = as_node(x)
    return node if node.dtype.kind == "f" else cast(node, FLOAT64)


def widened(x: Any) -> Node:
    """Integers and booleans in 64 bits, as NumPy totals them."""
    node = as_node(x)
    kind = node.dtype.kind
    return node if kind == "f" else cast(node, "uint64" if kind == "u" else INT64)


def in_dtype(x: Any, dtype: DTypeLike | None) -> Node:
    """`x` under NumPy's optional `dtype` argument."""
    return as_node(x) if dtype is None else cast(x, dtype)


def masked(x: Node, mask: Any, neutral: Any) -> Node:
    """`x` under NumPy's optional `where` argument: the elements that are left out are `neutral`."""
    if mask is None:
        return x
    return where(broadcast_to(mask, shape_of(x)), x, cast(neutral, x.dtype))


def folded(
    kind: type[Reduction], x: Any, axis: Axes, dtype: Any, keepdims: bool, initial: Any, mask: Any
) -> Node:
    """A sum or a product, with NumPy's arguments."""
    terms = widened(in_dtype(x, dtype))
    result = kind.over(masked(terms, mask, kind(()).start(terms.dtype)), axis, keepdims)
    if initial is not None:
        result = kind.combine(result, cast(initial, result.dtype))
    return in_dtype(result, dtype)


def sum(
    x: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = None,
) -> Node:
    return folded(Sum, x, axis, dtype, keepdims, initial, where)


def count_where(mask: Any, x: Node, axis: Axes, keepdims: bool) -> Node:
    """How many elements of `x` a mask lets into each result, in the dtype of `x`."""
    return cast(sum(broadcast_to(cast(mask, BOOL), shape_of(x)), axis, keepdims=keepdims), x.dtype)


def mean(
    x: Any,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    *,
    keepdims: bool = False,
    where: Any = None,
) -> Node:
    if where is None:
        return in_dtype(Mean.over(in_dtype(x, dtype), axis, keepdims), dtype)
    x = as_float(in_dtype(x, dtype))
    total = sum(x, axis, keepdims=keepdims, where=where)
    return in_dtype(total / count_where(where, x, axis, keepdims), dtype)


def _reversed_order(x: Node) -> Node:
    return -x if x.dtype.kind == "f" else ~x


def _largest(x: Node, axis: Axes, keepdims: bool, initial: Any, mask: Any) -> Node:
    if initial is None:
        raise ValueError("with `where`, the largest or smallest element needs an `initial` value")
    return maximum(Supremum.over(masked(x, mask, initial), axis, keepdims), initial)


def max(
    x: Any, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = None
) -> Node:
    if initial is None and where is None:
        return Max.over(x, axis, keepdims)
    x = as_node(x)
    return _largest(x, axis, keepdims, None if initial is None else cast(initial, x.dtype), where)


def min(
    x: Any, axis: Axes = None, *, keepdims: bool = False, initial: Any = None, where: Any = None
) -> Node:
    if initial is None and where is None:
        return Min.over(x, axis, keepdims)
    x = _reversed_order(as_node(x))
    initial = None if initial is None else _reversed_order(cast(initial, x.dtype))
    return _reversed_order(_largest(x, axis, keepdims, initial, where))


def ptp(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Node:
    """The largest element less the smallest."""
    return max(x, axis, keepdims=keepdims) - min(x, axis, keepdims=keepdims)


def any(x: Any, axis: Axes = None, *, keepdims: bool = False, where: Any = None) -> Node:
    return Any_.over(masked(as_node(x), where, 0), axis, keepdims)


def all(x: Any, axis: Axes = None, *, keepdims: bool = False, where: Any = None) -> Node:
    return All.over(masked(as_node(x), where, 1), axis, keepdims)


def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Node:
    return ArgMax.over(x, axis, keepdims)


def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Node:
    return ArgMin.over(x, axis, keepdims)


def unbroadcast(grad: Node, shape: Shape) -> Node:
    """Sum `grad` over the axes along which an operand of `shape` was repeated."""
    extra = grad.ndim - len(shape)
    if extra > 0:
        grad = Sum(tuple(range(extra)))(grad)
    pairs = enumerate(zip(shape, grad.shape, strict=False))
    repeated = tuple([axis for axis, (n, m) in pairs if stretches(n) and not stretches(m)])
    return Sum(repeated, keepdims=True)(grad) if repeated else grad
