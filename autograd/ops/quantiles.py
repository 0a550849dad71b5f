"""Medians and other quantiles. The gradient goes to the one or two elements that make each."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autograd.core.arrays import FLOAT64, INT64
from autograd.core.shapes import Axes, normalise_axes
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import ceil, clip, floor, maximum, minimum, rint
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.creation import full
from autograd.ops.elementwise import cast, chain, require, where
from autograd.ops.floats import nan_where
from autograd.ops.indexing import Gather
from autograd.ops.joining import concatenate
from autograd.ops.logic import isfinite, isnan
from autograd.ops.shape import as_rows, positions_along, shape_of
from autograd.ops.sorting import argsort

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

Rank = Callable[[Node, Node], Node]


def _plotting(alpha: float, beta: float) -> Rank:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


#: For each of NumPy's methods, the rank from 0 of quantile q among n elements. These interpolate.
_BETWEEN: dict[str, Rank] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: 0.5 * (floor((n - 1) * q) + ceil((n - 1) * q)),
    "averaged_inverted_cdf": lambda n, q: 0.5 * (floor(n * q) + ceil(n * q) - 1),
    "interpolated_inverted_cdf": _plotting(0, 1),
    "hazen": _plotting(0.5, 0.5),
    "weibull": _plotting(0, 0),
    "median_unbiased": _plotting(1 / 3, 1 / 3),
    "normal_unbiased": _plotting(3 / 8, 3 / 8),
}
#: These give an element.
_WHOLE: dict[str, Rank] = {
    "lower": lambda n, q: floor((n - 1) * q),
    "higher": lambda n, q: ceil((n - 1) * q),
    "nearest": lambda n, q: rint((n - 1) * q),
    "inverted_cdf": lambda n, q: ceil(n * q) - 1,
    "closest_observation": lambda n, q: rint(n * q) - 1,
}


def _between(low: Node, high: Node, share: Node) -> Node:
    """Exact at both ends, and for equal ends. An infinite end with no share does not count."""
    gap = high - low
    finite = where(share < 0.5, low + gap * share, high - gap * (1 - share))
    return where(isfinite(gap), finite, chain(1 - share, low) + chain(share, high))


def _quantile(x: Any, q: Any, axis: Axes, method: str, keepdims: bool, skips_nan: bool) -> Node:
    if method not in _BETWEEN | _WHOLE:
        raise ValueError(f"the method is one of {', '.join(_BETWEEN | _WHOLE)}; not {method!r}")
    x = reduce.as_float(x) if method in _BETWEEN else as_node(x)
    axes, q = normalise_axes(axis, x.ndim), cast(q, FLOAT64)
    q = require(q, (q >= 0) & (q <= 1), "the quantile {} is not between 0 and 1", q)
    columns = as_rows(moveaxis(x, axes, range(len(axes))), len(axes))
    size, *others = shape_of(columns)
    known = reduce.sum(~isnan(columns), 0)
    if x.dtype.kind != "f":
        columns = require(columns, size > 0, "no integer is the quantile of no elements")
    elif not columns.shape[0]:  # it may be empty, and needs something to pick
        columns = concatenate([columns, full((1, *others), np.nan, x.dtype)])
    order = argsort(columns, 0)
    lines = [positions_along(known, axis) for axis in range(known.ndim)]

    def element(rank: Node) -> Node:
        return Gather()(columns, Gather()(order, cast(rank, INT64), *lines), *lines)

    count = expand_dims(cast(known, FLOAT64), range(q.ndim))
    rank = (_BETWEEN | _WHOLE)[method](count, expand_dims(q, range(q.ndim, q.ndim + known.ndim)))
    last = maximum(count - 1, 0)
    # Not by `clip`, which would halve the slope along q at both ends.
    rank = where(rank < 0, 0, where(rank > last, last, rank))
    if method in _WHOLE:
        result = element(rank)
    else:
        low = clip(floor(rank), 0, maximum(last - 1, 0))
        share = cast(rank - low, x.dtype)
        result = _between(element(low), element(minimum(low + 1, last)), share)
    if x.dtype.kind == "f" and not skips_nan:
        result = nan_where(known < size, result)
    return expand_dims(result, [q.ndim + axis for axis in axes]) if keepdims else result


def quantile(
    x: Any, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    """The value below which a share `q` of the elements lie. The axes of `q` come first."""
    return _quantile(x, q, axis, method, keepdims, skips_nan=False)


def nanquantile(
    x: Any, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    return _quantile(x, q, axis, method, keepdims, skips_nan=True)


def percentile(
    x: Any, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    return quantile(x, cast(q, FLOAT64) / 100, axis, method=method, keepdims=keepdims)


def nanpercentile(
    x: Any, q: Any, axis: Axes = None, *, method: str = "linear", keepdims: bool = False
) -> Node:
    return nanquantile(x, cast(q, FLOAT64) / 100, axis, method=method, keepdims=keepdims)


def median(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return quantile(x, 0.5, axis, keepdims=keepdims)


def nanmedian(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Node:
    return nanquantile(x, 0.5, axis, keepdims=keepdims)
