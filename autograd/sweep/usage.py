"""Which elements of an op's input the used elements of its result depend on.

A mask is a node that is 0 or false for the unused elements, and None if all are used. Masks that
pass through derivative rules are floats, and become booleans only where they must.
"""

from __future__ import annotations

import functools
from typing import Any

from autograd.core.walks import built_since
from autograd.graph import Node, Op
from autograd.ops import reduce
from autograd.ops.activations import Normalising, ReLU
from autograd.ops.arithmetic import Extreme
from autograd.ops.axes import expand_dims
from autograd.ops.cumulative import CumSum, Recurrence, Running, delayed
from autograd.ops.elementwise import Elementwise, Require, Where, cast, where
from autograd.ops.indexing import Gather, ScatterAdd, Slice, Unslice
from autograd.ops.joining import Concatenate
from autograd.ops.joint import Result
from autograd.ops.linalg import Cholesky, OnMatrices, SlogDet, Solve, SolveTriangular
from autograd.ops.products import MatMul
from autograd.ops.selection import tril
from autograd.ops.shape import broadcast_to, ones_like, shape_of
from autograd.ops.state import Updating
from autograd.ops.updates import Update
from autograd.sweep.edges import apply_rule, fitted

#: Ops that leave some elements of an input unused, even if all of their result is used.
SELECTIONS = (
    *(Where, Extreme, ReLU, reduce.Extremum, Slice, Gather, Recurrence, Update),
    *(Cholesky, SolveTriangular),
)
#: Ops whose derivative rule only moves and adds, so that it can carry a mask as 0 and 1.
_MOVING = (Where, Extreme, ReLU, reduce.Extremum, Unslice, ScatterAdd, Concatenate, Require, Update)


def uses(node: Node, used: Node | None, index: int, weight: Node | None) -> Node:
    """The mask of input `index`, given that of `node`.

    `weight` is a boolean mask over the other factor of a product: where that lets this one through.
    """
    op, parent = node.op, node.inputs[index]
    if op.rearranges or isinstance(op, _MOVING):
        moved: Any = apply_rule(node, _as_numbers(used, node), index)
        shared = isinstance(op, Extreme | reduce.Extremum)  # shares of shares could vanish
        return cast(moved, bool if shared else moved.dtype)
    if used is not None and not isinstance(op, Elementwise):
        used = cast(used, bool)
    if isinstance(op, MatMul):
        return _in_product(node, used, index, weight)
    if used is None:
        used = ones_like(node, bool) if weight is None else spread(weight, node)
    elif weight is not None:
        used = used & weight if used.dtype == bool else where(weight, used, 0)
    mask = reach(op, node, used, index)
    if mask.shape == parent.shape:
        return mask
    if not op.broadcasts:
        mask = reduce.unbroadcast(cast(mask, parent.dtype), parent.shape)
    return fitted(cast(mask, parent.dtype), node, index)  # type: ignore[return-value]


def spread(mask: Node, like: Node) -> Node:
    return mask if mask.shape == like.shape else broadcast_to(mask, shape_of(like))


def _as_numbers(used: Node | None, node: Node) -> Node:
    return ones_like(node) if used is None else cast(used, node.dtype)


def _in_product(node: Node, used: Node | None, index: int, weight: Node | None) -> Node:
    """With a vector, exactly. Between matrices, by whole rows: that needs no second product."""
    own, other = node.inputs[index], node.inputs[1 - index]
    if min(own.ndim, other.ndim) == 1:
        # These products only count, and in float32 they read half as much.
        own, factor, counts = (
            cast(x, "float32") for x in (own, _as_numbers(weight, other), _as_numbers(used, node))
        )
        masked = node.op(factor, own) if index else node.op(own, factor)
        return cast(apply_rule(masked, counts, index), node.inputs[index].dtype)
    across, mask = -1 - index, ones_like(own, bool)
    if used is not None:
        mask = mask & reduce.any(used, across, keepdims=True)
    if weight is not None:
        mask = mask & reduce.any(weight, across, keepdims=True).mT
    return fitted(cast(mask, own.dtype), node, index)  # type: ignore[return-value]


@functools.singledispatch
def reach(op: Op, node: Node, used: Node, index: int) -> Node:
    """A mask over input `index`, or over its broadcast. An unknown op may use any of it."""
    if node.expansion is not None:
        inner = built_since(1 + max(x.serial for x in node.inputs), [node.expansion])
        if all(isinstance(x.op, Elementwise) or not (x.inputs or x.shape) for x in inner):
            return used
    return spread(reduce.any(used), node.inputs[index])


@reach.register
def _(op: Elementwise | Updating, node: Node, used: Node, index: int) -> Node:
    return used


@reach.register
def _(op: reduce.OverAxes, node: Node, used: Node, index: int) -> Node:
    return spread(op.realign(used), node.inputs[0])


@reach.register
def _(op: Normalising, node: Node, used: Node, index: int) -> Node:
    return spread(reduce.any(used, op.axes, keepdims=True), node)


@reach.register
def _(op: Running, node: Node, used: Node, index: int) -> Node:
    later = CumSum(op.axis).backward(node, _as_numbers(used, node), index) != 0
    if isinstance(op, Recurrence) and index == 0:  # a factor's weight is the total before it
        return later & (delayed(node, op.axis, 0) != 0)
    return later


@reach.register
def _(op: Result, node: Node, used: Node, index: int) -> Node:
    return reach(op.op, node, used, index)


@reach.register
def _(op: OnMatrices | SlogDet, node: Node, used: Node, index: int) -> Any:
    own = node.inputs[index]
    if isinstance(op, Solve) and index == 1:  # each column is solved for alone
        return spread(reduce.any(used, -2, keepdims=True), node)
    stacked = max(x.ndim for x in node.inputs) - 2
    matrices = expand_dims(reduce.any(used, range(stacked, node.ndim)), (-2, -1))
    read = op.part_read(ones_like(own, bool)) if isinstance(op, Solve) else ones_like(own, bool)
    return matrices & (tril(read) if isinstance(op, Cholesky) else read)
