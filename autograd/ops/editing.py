"""Arrays with slices put in, taken out or chosen between."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import BOOL, INT64
from autograd.core.shapes import ShapeError
from autograd.graph import Constant, Node, as_node
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.creation import array, broadcast_arrays
from autograd.ops.elementwise import Identity, cast, require, where
from autograd.ops.indexing import along, checked_index
from autograd.ops.joining import concatenate, stack
from autograd.ops.selection import lines_of, picked_along, within
from autograd.ops.shape import Extent, Positions, broadcast_to, shape_of, zeros_like
from autograd.ops.sorting import argsort

__all__ = ["choose", "compress", "delete", "insert", "piecewise", "select"]


def _listed(obj: Any, size: Extent) -> Any:
    """The positions that a slice or a fixed mask stands for; anything else as it is."""
    if isinstance(obj, slice):
        if isinstance(size, Node):
            raise ShapeError("a slice of positions needs an axis of known size: list them instead")
        return np.arange(size)[obj]
    if isinstance(obj, Node):
        return obj
    listed = np.asarray(obj)
    return np.flatnonzero(listed) if listed.dtype == BOOL or not listed.size else listed


def _in_range(x: Node, places: Node, size: Extent, room: int = 0) -> Node:
    """`x`, in a graph that raises if a place is not in an axis, or within `room` of its end."""
    if places.dtype.kind not in "iu":
        raise IndexError(f"an index must be an integer, not {places}")
    message = "index {} is out of range for an axis of size {}"
    if isinstance(places, Constant) and isinstance(size, int):
        for place in places.value[(places.value < -size) | (places.value >= size + room)]:
            raise IndexError(message.format(place, size))
        return x
    inside = (places >= -size) & (places < size + room)
    return require(x, inside, message, places, size, error=IndexError)


def insert(x: Any, obj: Any, values: Any, axis: int | None = None) -> Node:
    """`x` with `values` before the positions `obj` of an axis; with None, of the flattened `x`."""
    x, axis = lines_of(x, axis)
    sizes = shape_of(x)
    places, values = as_node(_listed(obj, sizes[axis])), array(values, x.dtype)
    x, places = _in_range(x, places, sizes[axis], room=1), cast(places, INT64)
    values = expand_dims(values, range(x.ndim - values.ndim))
    values = values if places.ndim else moveaxis(values, 0, axis)
    at_one_place = places.shape in ((), (1,))
    count = shape_of(values)[axis] if at_one_place else places.size
    values = broadcast_to(values, (*sizes[:axis], count, *sizes[axis + 1 :]))
    if at_one_place and isinstance(places, Constant):
        cut = places.value.item()
        return concatenate(
            [along(x, axis, slice(cut)), values, along(x, axis, slice(cut, None))], axis
        )
    places = broadcast_to(where(places < 0, places + sizes[axis], places), [count])
    order = argsort(concatenate([places, Positions.to([sizes[axis]])]))
    return along(concatenate([values, x], axis), axis, order)


def delete(x: Any, obj: Any, axis: int | None = None) -> Node:
    """`x` without the positions `obj` of an axis. Only a single position may be a node."""
    x, axis = lines_of(x, axis)
    if not isinstance(obj, Node | slice) and np.asarray(obj).dtype == BOOL:
        return along(x, axis, ~np.asarray(obj))
    size = shape_of(x)[axis]
    places = _listed(obj, size)
    if isinstance(places, Node):
        if places.shape not in ((), (1,)):
            raise ShapeError(f"positions may repeat, so the shape would depend on {places}")
        kept = Positions.to([size - 1])
        return along(x, axis, kept + (kept >= checked_index(places, size)))
    x = _in_range(x, as_node(places), size)
    if isinstance(size, int):
        places = places % max(size, 1)
        if places.size > 8:
            return along(x, axis, np.delete(np.arange(size), places))
    cuts = np.unique(places).tolist()
    if cuts and cuts[0] < 0 <= cuts[-1]:
        raise ShapeError(f"with a size that is fed, count all of {obj} from the same end")
    stretches = itertools.pairwise([None, *cuts, None])
    spans = [slice(a if a is None else a + 1, 0 if a == -1 else b) for a, b in stretches]
    return concatenate([along(x, axis, span) for span in spans], axis)


def compress(condition: Any, x: Any, axis: int | None = None) -> Node:
    """The slices at which a fixed vector is true."""
    if isinstance(condition, Node):
        raise TypeError(f"the shape would depend on {condition}: use ag.where(mask, x, 0)")
    return along(*lines_of(x, axis), np.flatnonzero(condition))


def _alike(values: Sequence[Any]) -> tuple[Node, ...]:
    """In one dtype, which a Python number does not widen."""
    return Identity().promote(values)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Node:
    """For each element, the choice of the first condition that holds."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs at least one condition, and a choice for each")
    *choices, result = _alike([*choicelist, default])
    for condition, choice in reversed([*zip(condlist, choices, strict=True)]):
        result = where(condition, choice, result)
    return result


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **options: Any) -> Node:
    """For each element, the function or number of the last condition that holds.

    One function more is for the rest. Each is given all of `x`, and must act on each element alone.
    """
    x = as_node(x)
    conditions = condlist if isinstance(condlist, list | tuple) else array(condlist)
    if not isinstance(conditions, list | tuple) and conditions.ndim == x.ndim:
        conditions = [conditions]
    if len(funclist) - len(conditions) not in (0, 1):
        raise ValueError(f"{len(conditions)} conditions cannot have {len(funclist)} functions")
    pieces = [cast(f(x, *args, **options) if callable(f) else f, x.dtype) for f in funclist]
    result = (
        broadcast_to(pieces[-1], shape_of(x)) if len(pieces) > len(conditions) else zeros_like(x)
    )
    for condition, piece in zip(conditions, pieces, strict=False):
        result = where(condition, piece, result)
    return result


def choose(a: Any, choices: Sequence[Any], *, mode: str = "raise") -> Node:
    """For each element, the choice of that number. Others "raise", "wrap" around or "clip"."""
    numbers, *options = broadcast_arrays(a, *_alike([*choices]))
    count = len(options)
    if numbers.dtype.kind == "f":
        raise TypeError(f"choose needs integers, not {numbers}")
    numbers = within(cast(numbers, INT64), count, mode)
    valid = (numbers >= 0) & (numbers < count)
    numbers = require(numbers, valid, "there is no choice number {}", numbers)
    return picked_along(stack(options), numbers[None], 0)[0]
