"""Whether a graph's result for one row depends on the other rows."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import autograd as ag


def mixes_rows(outputs: Any) -> bool:
    """For a graph whose only free size is the number of rows. So None in a shape marks their axis.

    It cannot see into an op that has only a `forward`, beyond the shape of its result.
    """
    return any(map(_mixes, ag.topological_order(outputs, _sources)))


def _sources(node: Any) -> Sequence[ag.Node]:
    """The nodes whose values go into this one's: no checks, nor sizes that spell a shape."""
    if node.expansion is not None:
        return [node.expansion]
    if node.op.built_in == "Size":
        return ()
    if node.op.built_in == "Require":
        return [node.inputs[0]]
    if node.op.built_in == "Gather":
        return [node.inputs[0], *(i for size, i in _indices(node) if not _is_each_row(size, i))]
    if inner := outputs_of_bodies(node):
        return [*node.inputs, *inner]
    is_shaped = node.op.built_in and hasattr(node.op, "extents")
    return [*(node.op.operands(node.inputs) if is_shaped else node.inputs)]


def _indices(gather: ag.Node) -> list[tuple[int | None, ag.Node]]:
    """Each index, with the size of the axis that it picks from."""
    return [*zip(gather.inputs[0].shape, gather.inputs[1:], strict=False)]


def _is_each_row(size: int | None, index: ag.Node) -> bool:
    """Whether an index gives each row its own entries, as in a sort along another axis."""
    is_range = index.op.built_in == "Positions" and [n for n in index.shape if n != 1] == [None]
    return size is None and is_range


def outputs_of_bodies(node: Any) -> list[ag.Node]:
    """Those of a loop or a branch. Other nodes have none."""
    bodies = getattr(getattr(node.op, "op", None), "bodies", None) or {}
    return [output for body in bodies.values() for output in body.outputs]


def _mixes(node: Any) -> bool:
    op, name = node.op, node.op.built_in
    if name == "Size":
        return node.inputs[0].shape[op.axis] is None
    if node.expansion is not None or outputs_of_bodies(node):
        return False  # what it is made of will tell
    if node.shape.count(None) != 1:
        return None in node.shape or any(None in x.shape for x in _sources(node))
    axis = node.shape.index(None)
    if name in ("Slice", "Unslice"):
        start, stop, step = op.spans[axis]
        return bool(start) or stop is not None or step not in (None, 1)
    if name == "Gather":
        return any(size is None and not _is_each_row(size, i) for size, i in _indices(node))
    if name == "Reshape" and None in (before := node.inputs[0].shape):
        return math.prod(before[: before.index(None)]) != math.prod(node.shape[:axis])
    return name == "Positions" or (bool(name) and getattr(op, "axis", None) == axis)
