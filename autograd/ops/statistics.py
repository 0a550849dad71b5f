"""Spreads and norms. Where one is 0 it has a kink, and its gradient there is 0."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.shapes import Axes, ShapeError, normalise_axes
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import maximum, sqrt, square
from autograd.ops.axes import expand_dims, squeeze
from autograd.ops.elementwise import cast, chain, stop_gradient, where
from autograd.ops.logic import isfinite
from autograd.ops.reduce import OverAxes, as_float, in_dtype
from autograd.ops.shape import full_like, held_to, ones_like, shape_of
from autograd.ops.slopes import kink_slope, nonzero

__all__ = ["Norm", "Std", "Var", "average", "std", "var"]


class Length(OverAxes, built_in="Length", operands=2):
    """The root of a sum of squares, over a count that is the second input."""

    def expand(self, *inputs: Node) -> Node:
        x, count = inputs
        return sqrt(reduce.sum(square(x), self.axes, keepdims=self.keepdims) / count)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        (x, count), length = node.inputs, self.realign(node)
        return chain(self.realign(grad), kink_slope(x / (count * nonzero(length)), length))


class Var(OverAxes, built_in="Var"):
    ddof: float

    def expand(self, *inputs: Node) -> Node:
        deviations, freedom = self._centred(inputs[0])
        return reduce.sum(square(deviations), self.axes, keepdims=self.keepdims) / freedom

    def _centred(self, x: Node) -> tuple[Node, Node]:
        # Centring first: the mean of the squares less the squared mean would cancel.
        freedom = maximum(self.count(x) - self.ddof, 0) if self.ddof else self.count(x)
        return x - reduce.mean(x, self.axes, keepdims=True), freedom


class Std(Var, built_in="Std"):
    def expand(self, *inputs: Node) -> Node:
        return Length(self.axes, self.keepdims)(*self._centred(inputs[0]))


class Norm(OverAxes, built_in="Norm"):
    """The `order`-norm of the elements along `axes`, for a finite order."""

    order: float

    def expand(self, *inputs: Node) -> Node:
        x = inputs[0]
        if self.order in (0, 1):
            terms = abs(x) if self.order else cast(x != 0, x.dtype)
            return reduce.sum(terms, self.axes, keepdims=self.keepdims)
        unit = self._unit(x)
        result = unit * self._of_powers(x / unit)
        return result if self.keepdims else squeeze(result, self.axes)

    def _unit(self, x: Node) -> Node:
        """1, or else the leading magnitude, where its power would overflow or vanish."""
        # Under a negative order the smallest magnitude leads.
        sign, magnitudes = math.copysign(1, self.order), abs(stop_gradient(x))
        peak = sign * reduce.Supremum(self.axes, keepdims=True)(sign * magnitudes)
        reach = math.sqrt(np.finfo(x.dtype).max) ** (1 / max(abs(self.order), 1))
        extreme = (peak > reach) | (peak < 1 / reach)
        return where(extreme & (peak > 0) & isfinite(peak), peak, 1)

    def _of_powers(self, x: Node) -> Node:
        if self.order == 2:
            return Length(self.axes, keepdims=True)(x, cast(1, x.dtype))
        terms = abs(x) ** self.order
        if self.order < 1:  # each zero is a cusp, whose infinite slope would meet abs's 0
            terms = where(x == 0, 0 if self.order > 0 else np.inf, terms)
        total = reduce.sum(terms, self.axes, keepdims=True)
        root = total ** (1 / self.order)
        return where(total == 0, 0, root) if self.order > 0 else root


def _spread(
    kind: type[Var],
    x: Any,
    axis: Axes,
    dtype: DTypeLike | None,
    ddof: float = 0,
    keepdims: bool = False,
    where: Any = None,
    mean: Any = None,
    correction: float | None = None,
) -> Node:
    if correction is not None and ddof:
        raise ValueError("ddof and correction mean the same: give only one")
    x, ddof = as_float(in_dtype(x, dtype)), float(correction or ddof)
    if where is None and mean is None:
        return kind.over(x, axis, keepdims, ddof=ddof)
    axes = tuple(sorted(normalise_axes(axis, x.ndim)))
    centre = reduce.mean(x, axes, keepdims=True, where=where) if mean is None else mean
    deviations = reduce.masked(x - centre, where, 0)
    count = reduce.count_where(True if where is None else where, deviations, axes, keepdims=True)
    if kind is Std:
        result = Length(axes, keepdims=True)(deviations, maximum(count - ddof, 0))
    else:
        result = reduce.sum(square(deviations), axes, keepdims=True) / maximum(count - ddof, 0)
    return result if keepdims else squeeze(result, axes)


def var(x: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Node:
    """The sum of squared deviations from the mean, over the count less `ddof`.

    The options are NumPy's: `ddof` or `correction`, `keepdims`, `where` and `mean`.
    """
    return _spread(Var, x, axis, dtype, **options)


def std(x: Any, axis: Axes = None, dtype: DTypeLike | None = None, **options: Any) -> Node:
    """The square root of `var`."""
    return _spread(Std, x, axis, dtype, **options)


def average(
    x: Any,
    axis: Axes = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    """The mean under `weights`, which have the shape of `x` or lie along its one `axis`.

    If the total weight is to be `returned` too, the result is a pair.
    """
    if weights is None and not returned:
        return reduce.mean(x, axis, keepdims=keepdims)
    x, weights = as_node(x), ones_like(as_float(x)) if weights is None else as_node(weights)
    axes = normalise_axes(axis, x.ndim)
    if weights.ndim == 1 == len(axes):
        weights = expand_dims(weights, [other for other in range(x.ndim) if other not in axes])
    if weights.ndim != x.ndim:
        raise ShapeError(f"the weights {weights} fit neither {x} nor one axis of it")
    for summed in axes:  # a weight that broadcast here would be counted only once
        weights = held_to(weights, summed, shape_of(x)[summed])
    total = reduce.sum(weights, axes, keepdims=keepdims)
    result = reduce.sum(x * weights, axes, keepdims=keepdims) / total
    return (result, full_like(result, total)) if returned else result
