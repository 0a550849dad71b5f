"""`x.at[key]`: a new array that differs from `x` in the part `x[key]`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import DType
from autograd.core.shapes import ShapeError, compatible, element_count
from autograd.graph import Constant, Node, as_node
from autograd.loops.functions import scan
from autograd.loops.states import finished, given_node
from autograd.ops.arithmetic import add, maximum, minimum, multiply
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.elementwise import Cast, cast, where
from autograd.ops.indexing import WHOLE, Gather, Index, Span, Unslice, checked_index, getitem
from autograd.ops.shape import Positions, broadcast_to, ones_like, ravel, reshape, shape_of
from autograd.ops.updates import Update
from autograd.transforms.conversions import with_known_shape
from autograd.transforms.tracing import Trace

#: Slices that cover this share of an array are changed by one pass over all of it, in vectors.
LARGE_SHARE = 1 / 4


class _Indexer:
    def __init__(self, x: Any) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Part:
        return Part(self._x, key)

    def __setitem__(self, key: Any, values: Any) -> None:
        raise TypeError("at gives a new array: write x = x.at[key].set(values)")


def at(x: Any) -> _Indexer:
    """What `x.at` is for a node, for any array: `at(x)[key].set(values)`."""
    return _Indexer(x)


class Part:
    """`x[key]`, as a place to change. Each method returns the whole array, and leaves `x` alone."""

    def __init__(self, x: Any, key: Any) -> None:
        self._x, self._key = x, key

    def set(self, values: Any) -> Any:
        """Where `key` names a place twice, the last value stays."""
        return self._changed(None, values)

    def add(self, values: Any) -> Any:
        return self._changed(add, values)

    def multiply(self, values: Any) -> Any:
        return self._changed(multiply, values)

    def min(self, values: Any) -> Any:
        return self._changed(minimum, values)

    def max(self, values: Any) -> Any:
        return self._changed(maximum, values)

    def _changed(self, combine: Callable[[Node, Node], Node] | None, values: Any) -> Any:
        trace = Trace(self._x, self._key, values)
        x = as_node(self._x) if isinstance(self._x, list) else given_node(trace, self._x)
        if _is_mask(key := self._key) and not as_node(values).shape:
            new, chosen = _fitted(values, x), expand_dims(key, range(key.ndim, x.ndim))
            if not compatible(key.shape, x.shape[: key.ndim]):
                raise IndexError(f"the mask {key} does not fit {x}")
            return finished(trace, where(chosen, new if combine is None else combine(x, new), x))
        part = getitem(x, with_known_shape(key))
        new = _fitted(values, part)
        assert isinstance(part.op, Index)
        x, key, arrays = part.inputs[0], part.op.one_part_per_axis(x.ndim), part.inputs[1:]
        if not x.ndim or (not arrays and _is_large(part, x)):
            new = new if combine is None else combine(part, new)
            return finished(trace, _over_spans(x, key, new))

        indices, new, distinct = _scattered(x, part, key, new)
        if combine is None or combine is add:
            return finished(trace, Update(combine is add, distinct)(x, new, *indices))
        if distinct:
            new = combine(Gather()(x, *indices), new)
            return finished(trace, Update(False, True)(x, new, *indices))
        return finished(trace, _one_at_a_time(x, new, indices, combine))


def _is_mask(key: Any) -> bool:
    return isinstance(key, Node) and key.dtype == bool


def _fitted(values: Any, part: Node) -> Node:
    new = as_node(values)
    if not _holds(part.dtype, new):
        raise TypeError(
            f"an array of {part.dtype} cannot hold {new}. Start the array with another dtype, or "
            "convert the values with .astype"
        )
    while new.ndim > part.ndim and new.shape[0] == 1:
        new = new[0]
    ending = part.shape[max(part.ndim - new.ndim, 0) :]
    if not compatible(tuple([None if n == 1 else n for n in new.shape]), ending):
        raise ShapeError(f"values of shape {new.shape} do not fit a part of shape {part.shape}")
    return broadcast_to(cast(new, part.dtype), shape_of(part))


def _holds(dtype: DType, new: Node) -> bool:
    """Whether an array of `dtype` takes these values. Only a float may round them."""
    if dtype.kind == "f" or np.can_cast(new.dtype, dtype):
        return True
    if isinstance(new, Constant):
        return np.array_equal(new.value, Cast(dtype.name).forward(new.value))
    return new.weak and new.dtype.kind == "i" and dtype.itemsize >= 4  # such as a loop's index


def _is_large(part: Node, whole: Node) -> bool:
    counts = [element_count(1000 if n is None else n for n in x.shape) or 0 for x in (part, whole)]
    closed_spans = any(
        isinstance(span, tuple) and None not in span[:2] and span[0] * span[1] >= 0
        for span in part.op.key  # type: ignore[attr-defined]
    )
    return counts[0] >= LARGE_SHARE * counts[1] and not (None in part.shape and closed_spans)


def _over_spans(x: Node, key: Sequence[Any], new: Node) -> Node:
    """`x` with `new` in the place of a key of slices and numbers."""
    new = expand_dims(new, [axis for axis, part in enumerate(key) if isinstance(part, int)])
    new = new[tuple([0 if part is None else slice(None) for part in key])]
    spans: list[Span] = [
        (part, part + 1 or None, None) if isinstance(part, int) else part
        for part in key
        if part is not None
    ]
    inside, spread = (
        Unslice.to(shape_of(x), y, spans=tuple(spans)) for y in (ones_like(new, bool), new)
    )
    return where(inside, spread, x) if x.ndim else new


def _scattered(x: Node, part: Node, key: Sequence[Any], new: Node) -> tuple[list[Node], Node, bool]:
    """Indices for the leading axes of `x`; `new`, laid out for them; and whether none repeats."""
    arrays, sizes = iter(part.inputs[1:]), iter(shape_of(x))
    picked: dict[int, Node] = {}  # by the place in the key, as is the next
    ranges: dict[int, Node] = {}
    for place, item in enumerate(key):
        if isinstance(item, tuple):
            ranges[place] = Positions.to([next(sizes)])[slice(*item)]
        elif item is not None:
            picked[place] = checked_index(next(arrays) if item == "array" else item, next(sizes))

    # The axes of the index arrays go first, and the new axes of size 1 go away.
    rank = max([index.ndim for index in picked.values()], default=0)
    if rank and part.op.indices_are_adjacent():  # type: ignore[attr-defined]
        new = moveaxis(new, range(min(picked), min(picked) + rank), range(rank))
    others = [item for place, item in enumerate(key) if place not in picked]
    if None in others:
        new = new[(*[slice(None)] * rank, *[0 if item is None else slice(None) for item in others])]
    while len(places := [*ranges, *picked]) > 1 and key[max(places)] == WHOLE:
        ranges.popitem()  # the last axes need no index if they are taken whole
    indices = {place: expand_dims(index, range(-len(ranges), 0)) for place, index in picked.items()}
    for number, (place, positions) in enumerate(ranges.items()):
        indices[place] = expand_dims(positions, range(number + 1 - len(ranges), 0))
    return [indices[place] for place in sorted(indices)], new, _are_distinct([*picked.values()])


def _are_distinct(indices: Sequence[Any]) -> bool:
    arrays = [index for index in indices if index.shape]
    if not arrays or not all(isinstance(index, Constant) for index in arrays):
        return not arrays
    places = np.stack(np.broadcast_arrays(*[index.value for index in arrays]), axis=-1)
    places = places.reshape(-1, len(arrays))
    return len(np.unique(places, axis=0)) == len(places)


def _one_at_a_time(
    x: Node, new: Node, indices: Sequence[Node], combine: Callable[[Node, Node], Node]
) -> Any:
    """Where a place may be named twice, its second value must meet the result of its first."""
    sizes, leading = shape_of(new), new.ndim - x.ndim + len(indices)
    places = [ravel(broadcast_to(index, sizes[:leading])) for index in indices]

    def step(x: Node, entry: Sequence[Node]) -> tuple[Node, None]:
        value, *place = entry
        return Update(False, True)(x, combine(Gather()(x, *place), value), *place), None

    return scan(step, x, [reshape(new, (shape_of(places[0])[0], *sizes[leading:])), *places])[0]
