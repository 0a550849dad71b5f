"""The recurrence y[i] = a[i] * y[i - 1] + b[i], which running products have as derivatives."""

from __future__ import annotations

import math

from autograd.compiler import target
from autograd.compiler.plan.buffering import Recipe
from autograd.compiler.plan.recipes import Planner
from autograd.compiler.routines.frame import Elements, Frame
from autograd.core.arrays import FLOAT64
from autograd.graph import Op
from autograd.ops.cumulative import Recurrence


def _plan(plan: Planner) -> None:
    """Lines that lie side by side in memory are the lanes of a vector. Others go one by one."""
    axis, lanes = plan.op.axis, target.current().lanes(FLOAT64)
    arrays = [*map(plan.read, plan.inputs), plan.result()]
    if axis == plan.node.ndim - 1:
        arrays = [x._replace(shape=(*x.shape, 1), strides=(*x.strides, 1)) for x in arrays]
        lanes = 1
    *outer, width = arrays[0].shape
    order = [*[other for other in range(len(outer)) if other != axis], axis, -1]
    factors, terms, totals = (x.transposed(order).each(2) for x in arrays)
    plan.call(
        _recur,
        *(factors, terms, totals),
        writes=[totals],
        nanoseconds=2 * outer[axis],
        parts=math.ceil(width / lanes),
        lanes=lanes,
    )


def _recur(b: Frame, factors: Elements, terms: Elements, totals: Elements, lanes: int) -> None:
    first = b.part * lanes
    inside = b.first_lanes(totals.shape[1] - first, lanes) if lanes > 1 else None
    with b.loop(0, totals.shape[0], carried=[b.constant(0, FLOAT64, lanes)]) as step:
        (total,), at = step.carried, (step.index, first)
        factor, term = (x.load(at, lanes, inside).cast(FLOAT64) for x in (factors, terms))
        step.carried = [total.equals(0).select(term, total.times_plus(factor, term))]  # as a chain
        totals.store(at, step.carried[0], inside)


RECIPES: dict[type[Op], Recipe] = {Recurrence: Recipe(_plan, lambda node: node.dtype.kind == "f")}
