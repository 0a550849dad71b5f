"""A function that is known at some points: its values between them, its slope and its integral."""

from __future__ import annotations

import math
from typing import Any

from autograd.core.arrays import FLOAT64
from autograd.core.shapes import Axes, ShapeError, normalise_axes, normalise_axis
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import maximum, minimum, subtract
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.cumulative import cumsum
from autograd.ops.elementwise import cast, chain, require, stop_gradient, where
from autograd.ops.indexing import Gather, along
from autograd.ops.joining import concatenate
from autograd.ops.logic import isinf
from autograd.ops.rearranging import diff
from autograd.ops.shape import held_like, held_to, positions_along, ravel, shape_of
from autograd.ops.sorting import argsort, in_order, searchsorted

__all__ = ["ediff1d", "gradient", "interp", "trapezoid", "unwrap"]


def _at_least(x: Node, axis: int, count: int, what: str) -> Node:
    size, message = shape_of(x)[axis], f"{what} needs at least {count} points, not {{}}"
    if isinstance(size, Node):
        return require(x, size >= count, message, size)
    if size < count:
        raise ShapeError(f"{message.format(size)}, along axis {axis} of {x}")
    return x


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Node:
    """The straight lines through the points (xp, fp), at `x`; beyond them, `left` and `right`.

    At one of the points, the slope is that of the line to its right, if there is one.
    """
    x, xp, fp = (cast(operand, FLOAT64) for operand in (x, xp, fp))
    if xp.ndim != 1:
        raise ShapeError(f"interp's points must be a vector, unlike {xp}")
    xp, fp = _at_least(xp, 0, 1, "interp"), held_like(fp, xp)
    if period is not None:
        period = require(abs(as_node(period)), period != 0, "interp's period cannot be 0")
        x, order = x % period, argsort(xp % period)
        xp, fp = Gather()(xp % period, order), Gather()(fp, order)
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp, left, right = concatenate([fp[-1:], fp, fp[:1]]), None, None
    xp, last = in_order(xp, "interp's points"), xp.size - 1
    knot = maximum(searchsorted(xp, x, "right") - 1, 0)
    after = minimum(knot + 1, last)
    before = maximum(after - 1, 0)
    run, rise = (Gather()(values, after) - Gather()(values, before) for values in (xp, fp))
    start = Gather()(fp, knot)
    inside = start + chain(x - Gather()(xp, knot), where(isinf(start) | (run == 0), 0, rise / run))
    left, right = fp[0] if left is None else left, fp[-1] if right is None else right
    return where(x < xp[0], left, where(x > xp[-1], right, inside))


def _gaps(points: Node, like: Node) -> Node:
    """The distances between `points`, shaped to lie along the first axis of `like`."""
    if points.ndim != 1:
        raise ShapeError(f"the spacing is a number or a vector of points, unlike {points}")
    return expand_dims(diff(held_to(points, 0, shape_of(like)[0])), range(1, like.ndim))


def _slopes(y: Node, spacing: Node, edge_order: int) -> Node:
    """Along the first axis. Each is that of a parabola through three points, or of a line."""
    if spacing.ndim:
        gaps = _gaps(spacing, y)
        chords, lower, upper = diff(y, axis=0) / gaps, gaps[:-1], gaps[1:]
        inner = (upper * chords[:-1] + lower * chords[1:]) / (lower + upper)
    else:
        chords, inner = diff(y, axis=0) / spacing, (y[2:] - y[:-2]) / (2 * spacing)
    first, last = chords[:1], chords[-1:]
    if edge_order == 2:  # a parabola's slope at the middle of a chord is the chord's
        first, last = 2 * first - inner[:1], 2 * last - inner[-1:]
    return concatenate([first, inner, last])


def gradient(f: Any, *spacing: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    """Finite differences of an array along each axis. For derivatives, see `gradients`."""
    f = reduce.as_float(f)
    if not f.ndim:
        raise TypeError(
            f"gradient takes differences along an array, unlike {f}. For the derivative of a loss, "
            "use ag.gradients"
        )
    axes = normalise_axes(axis, f.ndim)
    if edge_order not in (1, 2):
        raise ValueError(f"gradient's edge_order is 1 or 2, not {edge_order}")
    steps = [cast(step, f.dtype) if not as_node(step).ndim else as_node(step) for step in spacing]
    if len(steps) < 2 and not any(step.ndim for step in steps):
        steps = (steps or [cast(1, f.dtype)]) * len(axes)
    if len(steps) != len(axes):
        raise TypeError(f"gradient needs a spacing for each of {len(axes)} axes, not {len(steps)}")
    results = []
    for one, step in zip(axes, steps, strict=True):
        lines = moveaxis(_at_least(f, one, edge_order + 1, "gradient"), one, 0)
        slopes = _slopes(lines, reduce.as_float(step), edge_order)
        results.append(cast(moveaxis(slopes, 0, one), f.dtype))
    return results[0] if len(results) == 1 else tuple(results)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Node:
    """The area under straight lines through the values `y`, at the points `x` or `dx` apart."""
    y = as_node(y)
    axis = normalise_axis(axis, y.ndim) - y.ndim
    if x is not None and (x := as_node(x)).ndim == 1:
        x = expand_dims(
            held_to(x, 0, shape_of(y)[axis]), [i for i in range(-y.ndim, 0) if i != axis]
        )
    later, earlier = ((..., part, *[slice(None)] * ~axis) for part in (slice(1, None), slice(-1)))
    widths = dx if x is None else x[later] - x[earlier]
    return reduce.sum((y[later] + y[earlier]) * widths / 2.0, axis)


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Node:
    """Angles, moved by whole periods so that no step between them exceeds half a period."""
    p = reduce.as_float(p)
    before = along(concatenate([along(p, axis, slice(1)), p], axis), axis, slice(-1))
    steps = where(positions_along(p, axis) == 0, 0, stop_gradient(p - before))
    half = period / 2
    turns = (steps + half) // period
    turns = where((steps > 0) & (steps + half == turns * period), turns - 1, turns)
    turns = where(abs(steps) < (half if discont is None else discont), 0, turns)
    return subtract(p, cumsum(turns, axis) * period)


def ediff1d(x: Any, to_end: Any = None, to_begin: Any = None) -> Node:
    """The differences along the flattened `x`, with more values before and after them."""
    steps = diff(ravel(x))
    parts = [part for part in (to_begin, steps, to_end) if part is not None]
    return concatenate([cast(ravel(part), steps.dtype) for part in parts])
