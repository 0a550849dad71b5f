"""Picking elements out of an array, and putting their gradients back."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from autograd.core.arrays import BOOL, FLOAT64, INT64, Array, DType, as_array
from autograd.core.shapes import Shape, ShapeError, broadcast_shapes, match_sizes, normalise_axis
from autograd.graph import Constant, Node, Op, as_node
from autograd.ops.axes import expand_dims, moveaxis, squeeze
from autograd.ops.elementwise import aligned, cast, require, where
from autograd.ops.shape import Extent, Positions, Shaped, all_mapped, batch_size, held_to, shape_of

__all__ = ["Gather", "Index", "ScatterAdd", "Slice", "Unslice", "getitem"]

#: A slice as (start, stop, step), which unlike a slice object can be hashed and saved.
Span: TypeAlias = tuple[int | None, int | None, int | None]
WHOLE: Span = (None, None, None)
#: Up to so many gradients of parts are added as whole arrays, which fuses into one loop.
FEW_PARTS = 8


def span_range(span: Span, size: int) -> range:
    """The positions that `span` picks from an axis of this size."""
    return range(*slice(*span).indices(size))


def _sliced_shape(spans: Sequence[Span], shape: Shape) -> Shape:
    pairs = zip(spans, shape, strict=True)
    return tuple([n if n is None or s == WHOLE else len(span_range(s, n)) for s, n in pairs])


def slices_of(spans: Sequence[Span]) -> tuple[slice, ...]:
    return tuple([slice(*span) for span in spans])


class Slice(Op, built_in="Slice"):
    """One span of each axis."""

    rearranges = True

    spans: tuple[Span, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return _sliced_shape(self.spans, inputs[0].shape), inputs[0].dtype

    def forward(self, *arrays: Array) -> Array:
        return arrays[0][slices_of(self.spans)]

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return Unslice.to(shape_of(node.inputs[0]), grad, spans=self.spans)

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Slice((WHOLE, *self.spans))(inputs[0])


class Unslice(Shaped, built_in="Unslice"):
    """Zeros, with the input written over one span of each axis."""

    spans: tuple[Span, ...]

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        shape = self.result_shape(inputs)
        for have, want in zip(inputs[0].shape, _sliced_shape(self.spans, shape), strict=True):
            match_sizes(have, want)
        return shape, inputs[0].dtype

    def forward(self, *arrays: Array) -> Array:
        result = np.zeros(self.extents(arrays), arrays[0].dtype)
        result[slices_of(self.spans)] = arrays[0]
        return result

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return Slice(self.spans)(grad)

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Unslice.to(self.batch_extents(inputs, mapped), inputs[0], spans=(WHOLE, *self.spans))


def _gathered_shape(shape: Shape, indices: Sequence[Node]) -> Shape:
    return broadcast_shapes(*[index.shape for index in indices]) + shape[len(indices) :]


class Gather(Op, built_in="Gather", operands=(1, None)):
    """`x[i, j, ...]` for int64 indices that are in range (see `checked_index`) and broadcast."""

    rearranges = True

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return _gathered_shape(inputs[0].shape, inputs[1:]), inputs[0].dtype

    def forward(self, *arrays: Array) -> Any:
        return arrays[0][arrays[1:]]

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return ScatterAdd.to(shape_of(node.inputs[0]), grad, *node.inputs[1:])

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        if not mapped[0]:
            return self(inputs[0], *aligned(inputs[1:], mapped[1:]))
        return self(inputs[0], *_batch_indices(inputs, mapped))


class ScatterAdd(Shaped, built_in="ScatterAdd", operands=(1, None)):
    """Zeros, with the first input added at the indices that follow: Gather, reversed."""

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        values, *indices = self.operands(inputs)
        shape = self.result_shape(inputs)
        for have, want in zip(values.shape, _gathered_shape(shape, indices), strict=True):
            match_sizes(have, want)
        return shape, values.dtype

    def forward(self, *arrays: Array) -> Array:
        values, *indices = self.operands(arrays)
        totals = np.zeros(
            self.extents(arrays), FLOAT64 if values.dtype.kind == "f" else values.dtype
        )
        np.add.at(totals, tuple(indices), values.astype(totals.dtype, copy=False))
        return totals.astype(values.dtype, copy=False)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return Gather()(grad, *self.operands(node.inputs)[1:])

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        inputs, shape = self.operands(inputs), self.batch_extents(inputs, mapped)
        mapped = mapped[: len(inputs)]
        return ScatterAdd.to(shape, all_mapped(inputs, mapped)[0], *_batch_indices(inputs, mapped))


def _batch_indices(inputs: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
    """The indices among a batching rule's inputs, after one that picks each example."""
    examples = Positions.to([batch_size(inputs, mapped)])
    return aligned([examples, *inputs[1:]], [True, *mapped[1:]])


def checked_index(index: Any, size: Extent) -> Node:
    """`index` as int64 counted from the front. One out of range raises IndexError."""
    index = as_node(index)
    if index.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not {index}")
    message = "index {} is out of range for an axis of size {}"
    if isinstance(index, Constant) and isinstance(size, int):
        outside = index.value[(index.value < -size) | (index.value >= size)]
        if outside.size:
            raise IndexError(message.format(outside[0], size))
        return as_node(index.value.astype(INT64) % max(size, 1))
    inside = (index < size) & (index >= (0 if index.dtype.kind == "u" else -size))
    index = cast(require(index, inside, message, index, size, error=IndexError), INT64)
    return where(index < 0, index + size, index)


class Index(Op, built_in="Index", operands=(0, None)):
    """`x[key]`. A part of the key is None, "...", an integer, a span, or "array" for an input."""

    rearranges = True

    key: tuple[Any, ...]

    def expand(self, *inputs: Node) -> Node:
        x, arrays = inputs[0], iter(inputs[1:])
        key = self.one_part_per_axis(x.ndim)
        x = expand_dims(x, [axis for axis, part in enumerate(key) if part is None])
        spans = [part if isinstance(part, tuple) else WHOLE for part in key]
        picked = [axis for axis, part in enumerate(key) if isinstance(part, int | str)]
        if len(inputs) == 1 and all(x.shape[axis] is not None for axis in picked):
            for axis in picked:  # plain integers on known sizes need no gather
                spans[axis] = _single_position(key[axis], x.shape[axis])
            return squeeze(_sliced(x, spans), picked)

        x = _sliced(x, spans)
        sizes = shape_of(x)
        indices = [
            checked_index(next(arrays) if key[axis] == "array" else key[axis], sizes[axis])
            for axis in picked
        ]
        leading = list(range(len(picked)))
        result = Gather()(x if picked == leading else moveaxis(x, picked, leading), *indices)
        if picked[0] == 0 or not self.indices_are_adjacent():
            return result
        # NumPy leaves the result of adjacent indices in their place, and moves others first.
        new_axes = range(result.ndim - x.ndim + len(picked))
        return moveaxis(result, new_axes, [picked[0] + axis for axis in new_axes])

    def one_part_per_axis(self, ndim: int) -> tuple[Any, ...]:
        key = self.key if "..." in self.key else (*self.key, "...")
        spare = ndim - (len(key) - 1 - key.count(None))
        if spare < 0 or key.count("...") > 1:
            raise ShapeError("too many indices")
        at = key.index("...")
        return key[:at] + (WHOLE,) * spare + key[at + 1 :]

    def indices_are_adjacent(self) -> bool:
        places = [i for i, part in enumerate(self.key) if isinstance(part, int) or part == "array"]
        return places[-1] - places[0] < len(places)


def _sliced(x: Node, spans: list[Span]) -> Node:
    return x if all(span == WHOLE for span in spans) else Slice(tuple(spans))(x)


def _single_position(position: int, size: Any) -> Span:
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for an axis of size {size}")
    return position % size, position % size + 1, None


def getitem(x: Any, key: Any) -> Node:
    """`x[key]`, with NumPy's slices, integers, new axes, integer arrays and constant masks."""
    parts: list[Any] = []
    arrays: list[Any] = []
    masked: dict[int, int] = {}  # for each part that comes from a mask, the mask's size there
    for part in key if isinstance(key, tuple) else (key,):
        if part is None or part is Ellipsis:
            parts.append(part and "...")
        elif isinstance(part, slice):
            parts.append((_bound(part.start), _bound(part.stop), _bound(part.step)))
        elif isinstance(part, int | np.integer) and not isinstance(part, bool):
            parts.append(int(part))
        else:
            found = [_index_array(part)]
            if found[0].dtype == BOOL:
                masked.update(enumerate(found[0].shape, len(parts)))
                found = list(np.nonzero(found[0]))
            parts += ["array"] * len(found)
            arrays += found
    return Index(tuple(parts))(_fitting_masks(as_node(x), parts, masked) if masked else x, *arrays)


def _fitting_masks(x: Node, parts: list[Any], masked: dict[int, int]) -> Node:
    """`x`, held to the sizes of the masks that index it."""
    for place, size in masked.items():
        before, onward = parts[:place], parts[place:]
        axis = onward.count(None) - len(onward) if "..." in before else place - before.count(None)
        if x.shape[normalise_axis(axis, x.ndim)] not in (size, None):
            raise IndexError(f"a mask of size {size} does not fit axis {axis} of {x}")
        x = held_to(x, axis, size)
    return x


def along(x: Node, axis: int, part: Any) -> Node:
    """`x` indexed along one axis."""
    return getitem(x, (slice(None),) * normalise_axis(axis, x.ndim) + (part,))


def stretch_along(x: Node, axis: int, start: Extent, length: Extent) -> Node:
    """`length` positions of an axis from `start` on, which the caller knows to be in range."""
    if isinstance(start, int) and isinstance(length, int):
        span = (start, start + length, None)
        return Slice(tuple([span if i == axis else WHOLE for i in range(x.ndim)]))(x)
    return moveaxis(Gather()(moveaxis(x, axis, 0), Positions.to([length]) + start), 0, axis)


def padded(x: Node, widths: Sequence[Sequence[int]]) -> Node:
    """`x` with so many zeros before and after each axis."""
    shape = [n + sum(pair) if any(pair) else n for n, pair in zip(shape_of(x), widths, strict=True)]
    spans = tuple([(before or None, -after or None, None) for before, after in widths])
    return Unslice.to(shape, x, spans=spans)


def _bound(end: Any) -> int | None:
    if isinstance(end, Node):
        raise TypeError(
            f"a slice's bounds must be numbers, not {end}: "
            "for x[i : i + n], write x[i + np.arange(n)]"
        )
    return None if end is None else operator.index(end)


def _index_array(part: Any) -> Any:
    if isinstance(part, Node):
        if part.dtype == BOOL:
            raise TypeError(
                f"indexing with the mask {part} would make the shape depend on values: "
                "use ag.where(mask, x, 0)"
            )
        return part
    array = as_array(part, what="an index")
    if array.dtype == BOOL and not array.ndim:
        raise IndexError(f"an index must be an integer or a mask with axes, not {part}")
    return array if array.size or array.dtype == BOOL else array.astype(INT64)
