"""Repeating, reversing, shifting and padding, all built from reshapes and indexing."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograd.core.shapes import Axes, ShapeError, normalise_axes, normalise_axis
from autograd.graph import Node, as_node
from autograd.ops.arithmetic import clip, minimum
from autograd.ops.axes import expand_dims, swapaxes
from autograd.ops.elementwise import cast, where
from autograd.ops.indexing import along, getitem, padded
from autograd.ops.joining import concatenate
from autograd.ops.shape import (
    Extent,
    Positions,
    as_extents,
    broadcast_to,
    held_to,
    larger,
    positions_along,
    ravel,
    reshape,
    shape_of,
)

__all__ = ["diff", "flip", "pad", "repeat", "resize", "roll", "rot90", "tile"]


def flip(x: Any, axis: Axes = None) -> Node:
    """`x` in reverse order along the given axes; by default, along all."""
    x = as_node(x)
    axes = normalise_axes(axis, x.ndim)
    return getitem(x, tuple([slice(None, None, -1 if i in axes else None) for i in range(x.ndim)]))


def rot90(x: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Node:
    """`x` turned by `k` quarters, from the first of two axes towards the second."""
    result = as_node(x)
    first, second = normalise_axes(axes, result.ndim)
    for _ in range(k % 4):
        result = swapaxes(flip(result, second), first, second)
    return result


def resize(x: Any, new_shape: Extent | Iterable[Extent]) -> Node:
    """The elements of `x`, over and over until they fill the shape."""
    flat = ravel(x)
    return along(concatenate([flat, cast([0], flat.dtype)]), 0, Positions.to(new_shape) % flat.size)


def _repeated(x: Node, axis: int, count: Extent, whole: bool) -> Node:
    """`x` with each slice along `axis`, or the `whole` run of them, `count` times over."""
    sizes, new = shape_of(x), axis if whole else axis + 1
    copies = broadcast_to(expand_dims(x, new), (*sizes[:new], count, *sizes[new:]))
    return reshape(copies, (*sizes[:axis], sizes[axis] * count, *sizes[axis + 1 :]))


def tile(x: Any, reps: Extent | Iterable[Extent]) -> Node:
    """Copies of `x`, so many along each of the last axes."""
    counts, x = as_extents(reps), as_node(x)
    result = expand_dims(x, range(len(counts) - x.ndim))
    for axis, count in enumerate(counts, result.ndim - len(counts)):
        if isinstance(count, Node) or count != 1:
            result = _repeated(result, axis, count, whole=True)
    return result


def repeat(x: Any, repeats: Any, axis: int | None = None) -> Node:
    """Each slice along `axis` so many times: one count for all, or a fixed count for each."""
    x = ravel(x) if axis is None else as_node(x)
    axis = normalise_axis(axis or 0, x.ndim)
    counts = as_extents(repeats if np.ndim(repeats) else [repeats])
    if len(counts) == 1:
        return _repeated(x, axis, counts[0], whole=False)
    sources = np.repeat(np.arange(len(counts)), np.array(counts, int))
    return along(held_to(x, axis, len(counts)), axis, sources)


def roll(x: Any, shift: Any, axis: Axes = None) -> Node:
    """`x` shifted along axes, with what leaves one end entering at the other."""
    result = as_node(x)
    if axis is None:
        return reshape(roll(ravel(result), shift, 0), shape_of(result))
    steps = as_extents(shift)
    for which, one_axis in np.broadcast(np.arange(len(steps)), axis):
        size, step = shape_of(result)[normalise_axis(one_axis, result.ndim)], steps[which]
        if isinstance(size, int) and isinstance(step, int):
            cut = -step % max(size, 1)
            ends = [along(result, one_axis, part) for part in (slice(cut, None), slice(cut))]
            result = concatenate(ends, one_axis)
        else:
            result = along(result, one_axis, (Positions.to([size]) - step) % larger(size, 1))
    return result


def _reflected(position: Node, size: Extent) -> Node:
    period = larger(2 * size - 2, 1)
    return minimum(position % period, period - position % period)


def _mirrored(position: Node, size: Extent) -> Node:
    period = larger(2 * size, 1)
    return minimum(position % period, period - 1 - position % period)


#: For each mode of `pad`, where a position outside an axis takes its value from.
_SOURCES: dict[str, Callable[[Node, Extent], Node]] = {
    "edge": lambda position, size: clip(position, 0, size - 1),
    "wrap": lambda position, size: position % larger(size, 1),
    "reflect": _reflected,
    "symmetric": _mirrored,
}


def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Node:
    """`x` extended at both ends of each axis: by constants, or by "edge", "wrap", "reflect" or
    "symmetric" copies of its own elements."""
    result = as_node(x)
    widths = [[*map(operator.index, pair)] for pair in np.broadcast_to(pad_width, (result.ndim, 2))]
    if any(width < 0 for pair in widths for width in pair):
        raise ShapeError(f"cannot pad {result} by a negative width, as in {pad_width}")
    if mode == "constant":
        return _padded_with(constant_values, result, widths)
    if mode not in _SOURCES:
        raise ValueError(f"pad's mode is one of constant, {', '.join(_SOURCES)}; not {mode!r}")
    for axis, (size, (before, after)) in enumerate(zip(shape_of(result), widths, strict=True)):
        if before or after:
            positions = Positions.to([size + before + after]) - before
            result = along(result, axis, _SOURCES[mode](positions, size))
    return result


def _padded_with(values: Any, x: Node, widths: Sequence[Sequence[int]]) -> Node:
    result = padded(x, widths)
    if type(values) in (int, float) and values == 0:
        return result
    fills = broadcast_to(cast(values, x.dtype), (x.ndim, 2))
    for axis, (size, (before, _)) in enumerate(zip(shape_of(x), widths, strict=True)):
        position = positions_along(result, axis) - before
        result = where(position < 0, fills[axis, 0], where(position < size, result, fills[axis, 1]))
    return result


def diff(x: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Node:
    """Differences between neighbours along `axis`, taken `n` times."""
    result = as_node(x)
    axis = normalise_axis(axis, result.ndim)
    if n < 0:
        raise ValueError(f"diff's order cannot be negative, and is {n}")
    if n and (prepend is not None or append is not None):
        one_slice = [1 if i == axis else size for i, size in enumerate(shape_of(result))]
        parts = [as_node(part) for part in (prepend, result, append) if part is not None]
        result = concatenate([p if p.ndim else broadcast_to(p, one_slice) for p in parts], axis)
    for _ in range(n):
        later, earlier = along(result, axis, slice(1, None)), along(result, axis, slice(-1))
        result = later != earlier if result.dtype.kind == "b" else later - earlier
    return result
