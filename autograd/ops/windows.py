"""Windows that slide along axes, and the convolutions that are sums over them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from autograd.core.shapes import Axes, ShapeError, normalise_axis
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.axes import WithAxes, moveaxis
from autograd.ops.elementwise import cast, require, where
from autograd.ops.indexing import Gather, padded, stretch_along
from autograd.ops.joining import atleast_1d, concatenate, of_one_dtype
from autograd.ops.rearranging import flip
from autograd.ops.shape import Extent, Positions, as_extents, broadcast_to, larger, shape_of

__all__ = ["convolve", "correlate", "sliding_window_view"]


def _grid(sizes: Sequence[Extent]) -> list[Node]:
    """For each size, its positions along an axis of their own."""
    places = range(len(sizes))
    return [Positions.to([sizes[axis] if i == axis else 1 for i in places]) for axis in places]


def _windows(x: Node, axes: Sequence[int], lengths: Sequence[Extent]) -> Node:
    """The gather leaves the axes after the last of `axes` innermost. So an image's patches lie in
    memory with their channels last, as a product with a kernel needs them."""
    sizes, leading = list(shape_of(x)), max(axes) + 1
    for axis, length in zip(axes, lengths, strict=True):
        sizes[axis] = larger(sizes[axis] - length + 1, 0)
    grid = _grid([*sizes[:leading], *lengths])
    for axis, step in zip(axes, grid[leading:], strict=True):
        grid[axis] = grid[axis] + step
    return moveaxis(Gather()(x, *grid[:leading]), range(leading, len(grid)), range(-len(axes), 0))


class Windows(WithAxes, built_in="Windows"):
    """y[i, k] = x[i + k], for each of `axes` and a new last axis of the length in `shape`."""

    rearranges = True

    shape: tuple[int, ...]

    def expand(self, *inputs: Node) -> Node:
        return _windows(inputs[0], self.axes, self.shape)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return Overlap(self.axes, self.shape)(grad)


class Overlap(Windows, built_in="Overlap"):
    """Windows, added up where they came from: x[j] is the sum of y[j - k, k].

    Each result collects its own terms. Unlike a scatter, that can use vectors and threads.
    """

    rearranges = False

    def expand(self, *inputs: Node) -> Node:
        y, count = inputs[0], len(self.axes)
        reach = {axis: length - 1 for axis, length in zip(self.axes, self.shape, strict=True)}
        wide = padded(y, [(reach.get(axis, 0),) * 2 for axis in range(y.ndim)])
        grid = _grid([*[shape_of(y)[axis] + n for axis, n in reach.items()], *self.shape])
        ends, steps = grid[:count], grid[count:]
        starts = [j + n - k for j, n, k in zip(ends, reach.values(), steps, strict=True)]
        wide = moveaxis(wide, [*self.axes, *range(-count, 0)], range(2 * count))
        terms = Gather()(wide, *starts, *steps)
        terms = moveaxis(terms, range(2 * count), [*self.axes, *range(-count, 0)])
        return reduce.sum(terms, range(-count, 0))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return Windows(self.axes, self.shape)(grad)


def sliding_window_view(x: Any, window_shape: Extent | Iterable[Extent], axis: Axes = None) -> Node:
    """Every window of this shape over the given axes. Its own axes come after those of `x`."""
    x, lengths = as_node(x), as_extents(window_shape)
    listed = range(x.ndim) if axis is None else axis if isinstance(axis, Iterable) else [axis]
    axes = [normalise_axis(one, x.ndim) for one in listed]
    if len(axes) != len(lengths):
        raise ShapeError(f"{len(axes)} axes of {x} need as many window sizes, not {window_shape}")
    if len(set(axes)) < len(axes):  # windows of windows
        for one, length in zip(axes, lengths, strict=True):
            x = sliding_window_view(x, length, one)
        return as_node(x)
    for one, length in zip(axes, lengths, strict=True):
        size, message = shape_of(x)[one], "a window of {} does not fit an axis of size {}"
        fits = (length >= 0) & (length <= size)
        if isinstance(fits, Node):
            x = require(x, fits, message, length, size)
        elif not fits:
            raise ShapeError(f"{message.format(length, size)}, in {x}")
    if axes and all(isinstance(length, int) and length for length in lengths):
        return Windows(tuple(axes), tuple(lengths))(x)
    return _windows(x, axes, lengths) if axes else as_node(x)


def _signals(a: Any, v: Any, name: str) -> list[Node]:
    signals = [atleast_1d(x) for x in of_one_dtype([a, v])]
    for place, x in enumerate(signals):
        if x.ndim > 1 or x.shape == (0,):
            raise ShapeError(f"{name} takes two vectors that are not empty, unlike {x}")
        if x.shape == (None,):
            signals[place] = require(x, x.size > 0, f"{name} takes no empty vector")
    return signals


def _longer_first(a: Node, v: Node) -> tuple[Node, Node]:
    """A size that is fed counts as longer than one that is known."""
    n, m = a.size, v.size
    if isinstance(n, Node) and isinstance(m, Node):
        both, longer = concatenate([a, v]), larger(n, m)
        first = stretch_along(both, 0, where(n < m, n, 0), longer)
        return first, stretch_along(both, 0, where(n < m, 0, n), n + m - longer)
    return (v, a) if isinstance(m, Node) or (isinstance(n, int) and n < m) else (a, v)


def _convolved(a: Node, v: Node, mode: str, leans_right: Any = False) -> Node:
    """With an even window, "same" has no middle. It starts a place later if it `leans_right`."""
    signal, window = _longer_first(a, v)
    (size,), (length,) = shape_of(signal), shape_of(window)
    longer = larger(size, length)
    shorter = size + length - longer
    stretches = {
        "full": (0, size + length - 1),
        "same": ((shorter - 1 + leans_right) // 2, longer),
        "valid": (shorter - 1, longer - shorter + 1),
    }
    if mode not in stretches:
        raise ValueError(f"the mode is one of {', '.join(stretches)}; not {mode!r}")
    start, count = stretches[mode]
    margin = broadcast_to(cast(0, a.dtype), [larger(length - 1, 0)])
    read = concatenate([margin, signal, margin])
    read = stretch_along(read, 0, larger(start, 0), larger(count + length - 1, 0))
    return reduce.sum(sliding_window_view(read, length) * flip(window), -1, a.dtype)


def convolve(a: Any, v: Any, mode: str = "full") -> Node:
    """The sums of a[i] * v[k - i]: for all k, the "same" number as the longer vector has, or those
    that are "valid" because one vector lies within the other."""
    a, v = _signals(a, v, "convolve")
    return _convolved(a, v, mode)


def correlate(a: Any, v: Any, mode: str = "valid") -> Node:
    """The sums of a[i + k] * v[i]. The modes are those of `convolve`."""
    a, v = _signals(a, v, "correlate")
    return _convolved(a, flip(v), mode, leans_right=v.size > a.size)
