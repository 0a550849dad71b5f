"""New arrays, whose sizes or values may be nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd import trees
from autograd.core.overwrites import as_copy
from autograd.core.shapes import ShapeError
from autograd.graph import Node, as_node
from autograd.ops.arithmetic import add, power, sign
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.elementwise import aligned, cast, where
from autograd.ops.exponential import exp, log
from autograd.ops.joining import stack
from autograd.ops.reduce import as_float, in_dtype
from autograd.ops.shape import (
    Extent,
    Positions,
    as_extents,
    broadcast_to,
    larger,
    positions_along,
    ravel,
    shape_of,
)

__all__ = [
    "arange", "array", "broadcast_arrays", "eye", "full", "geomspace", "linspace", "logspace",
    "meshgrid", "ones", "zeros",
]  # fmt: skip


def array(values: Any, dtype: DTypeLike | None = None) -> Node:
    """Nested lists of nodes and numbers as one node."""
    if isinstance(values, list | tuple) and any(isinstance(x, Node) for x in trees.leaves(values)):
        values = stack([array(part, dtype) for part in values])
    return as_copy(in_dtype(values, dtype))


def full(shape: Extent | Iterable[Extent], fill_value: Any, dtype: DTypeLike | None = None) -> Node:
    return broadcast_to(in_dtype(fill_value, dtype), shape)


def zeros(shape: Extent | Iterable[Extent], dtype: DTypeLike | None = None) -> Node:
    return full(shape, 0.0, dtype)


def ones(shape: Extent | Iterable[Extent], dtype: DTypeLike | None = None) -> Node:
    return full(shape, 1.0, dtype)


def eye(N: Extent, M: Extent | None = None, k: int = 0, dtype: DTypeLike = "float64") -> Node:
    """`N` rows and `M` columns, with ones on diagonal `k`."""
    return cast(Positions.to([N, 1]) + k == Positions.to([1, N if M is None else M]), dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None) -> Node:
    """From `start` to just before `stop`. An end that is a node must be computed from sizes."""
    start, stop = (0, start) if stop is None else (start, stop)
    if not any(isinstance(x, Node) for x in (start, stop, step)):
        return as_node(np.arange(start, stop, step, dtype=dtype))
    if any(as_node(x).dtype.kind == "f" for x in (start, stop, step)):
        raise TypeError("with a node among its arguments, arange takes integers: use linspace")
    start, stop, step = as_extents([start, stop, step])
    return in_dtype(Positions.to([larger(-((start - stop) // step), 0)]) * step + start, dtype)


def broadcast_arrays(*arrays: Any) -> tuple[Node, ...]:
    """The arrays, each repeated to the shape that they broadcast to."""
    nodes = [as_node(x) for x in arrays]
    whole = as_node(False)
    for x in nodes:
        whole = whole | cast(x, bool)  # for its shape alone, so it is never computed
    return tuple([broadcast_to(x, shape_of(whole)) for x in nodes])


def _spaced(start: Node, stop: Node, num: Extent, endpoint: bool) -> tuple[Node, Node]:
    """Points along a new first axis, and the step between them."""
    (count,) = as_extents([num])
    if isinstance(count, int) and count < 0:
        raise ShapeError(f"the number of points cannot be negative, and is {count}")
    gaps, span = count - 1 if endpoint else count, stop - start
    step = span / cast(larger(gaps, 1), span.dtype)
    places = Positions.to([count, *[1] * span.ndim])
    first, each, last = (expand_dims(x, range(1 + span.ndim - x.ndim)) for x in (start, step, stop))
    points = cast(places, span.dtype) * each + first
    return where((places == gaps) & (places > 0), last, points), where(gaps > 0, step, np.nan)


def _ends(start: Any, stop: Any) -> tuple[Node, Node]:
    first, last = map(as_float, add.promote([start, stop]))
    return first, last


def linspace(
    start: Any,
    stop: Any,
    num: Extent = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    """`num` points with equal steps between them; with `retstep`, also that step."""
    points, step = _spaced(*_ends(start, stop), num, endpoint)
    whole = dtype is not None and np.dtype(dtype).kind in "iu"
    points = in_dtype(moveaxis(points // 1 if whole else points, 0, axis), dtype)
    return (points, step) if retstep else points


def logspace(
    start: Any,
    stop: Any,
    num: Extent = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Node:
    """`base` to the powers that `linspace` gives."""
    exponents, _ = _spaced(*_ends(start, stop), num, endpoint)
    if np.ndim(base):
        exponents, base = aligned([exponents, as_node(base)], [True, False])
    return in_dtype(moveaxis(power(base, exponents), 0, axis), dtype)


def geomspace(
    start: Any,
    stop: Any,
    num: Extent = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Node:
    """`num` points with equal ratios between them."""
    first, last = _ends(start, stop)
    side = sign(first)
    exponents, _ = _spaced(log(first * side), log(last * side), num, endpoint)
    places, points = positions_along(exponents, 0), side * exp(exponents)
    if endpoint:
        points = where(places == shape_of(points)[0] - 1, last, points)
    return in_dtype(moveaxis(where(places == 0, first, points), 0, axis), dtype)


def meshgrid(*vectors: Any, sparse: bool = False, indexing: str = "xy") -> tuple[Node, ...]:
    """Each vector along an axis of its own. With "xy", the first two axes are swapped."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"meshgrid's indexing is 'xy' or 'ij', not {indexing!r}")
    axes = [*range(len(vectors))]
    axes[:2] = axes[1::-1] if indexing == "xy" else axes[:2]
    grids = [
        expand_dims(ravel(x), [other for other in axes if other != axis])
        for x, axis in zip(vectors, axes, strict=True)
    ]
    return tuple(grids) if sparse else broadcast_arrays(*grids)
