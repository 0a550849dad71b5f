"""The code of a kernel: loops around its stores, and around any reduction before them."""

from __future__ import annotations

import functools

import numpy as np

from autograd.compiler.emit.builder import Code
from autograd.compiler.emit.elementwise import SCALAR_OPS
from autograd.compiler.emit.nest import Range, nest
from autograd.compiler.emit.point import Point
from autograd.compiler.emit.product import emit_product
from autograd.compiler.emit.values import Value
from autograd.compiler.ir.expressions import ScalarOp
from autograd.compiler.ir.flat import Factors, Flat, Fold, Vectors
from autograd.compiler.ir.steps import Mode
from autograd.compiler.target import Target
from autograd.core.arrays import FLOAT32, FLOAT64

_ADD, _MULTIPLY = SCALAR_OPS["add"], SCALAR_OPS["multiply"]


def emit_kernel(kernel: Flat, vectors: Vectors, target: Target) -> Code:
    top = Point(kernel, vectors, target)
    parallel, action = range(kernel.parallel), kernel.instructions[kernel.total].action
    if isinstance(action, Factors):
        emit_product(top, action)
    elif isinstance(action, Fold):
        nest(top, parallel, lambda point, _: _reduce_and_store(point, action))
    else:
        nest(top, parallel, lambda point, _: point.store())
    return top.builder.finish()


def _reduce_and_store(point: Point, fold: Fold) -> None:
    """All that happens at one point of the parallel axes."""
    b, kernel, (along, lanes, long_sums, count) = point.builder, point.kernel, point.vectors
    reduction = kernel.instructions[kernel.total]
    dtype, [term] = reduction.dtype, reduction.operands
    working = FLOAT64 if fold.combine is _ADD and dtype == FLOAT32 and long_sums else dtype
    folds_lanes = along is not None and along >= kernel.parallel

    def accumulate(inner: Point, totals: list[Value]) -> list[Value]:
        total = _combined(inner, fold.combine, totals[0], term)
        if kernel.mode is Mode.RUNNING:
            inner.after(total.cast(dtype)).store()
        if folds_lanes and inner.mask is not None:
            total = inner.mask.select(total, totals[0])
        return [total]

    start = b.constant(np.frombuffer(fold.start, dtype)[0], working, lanes)
    reduced, ranges = range(kernel.parallel, len(kernel.extents)), dict[int, Range]()
    if count > 1:  # whole rounds of a term for each total; the loop below adds the rest
        axis, stop = kernel.parallel, point.range(kernel.parallel)[1]
        with b.loop(0, stop & -count, count, [start] * count) as rounds:
            rounds.carried = [
                accumulate(point.at(axis, rounds.index + later), [total])[0]
                for later, total in enumerate(rounds.carried)
            ]
        start, ranges[axis] = functools.reduce(_ADD.emit, rounds.carried), (stop & -count, stop)
    [total] = nest(point, reduced, accumulate, [start], ranges)
    if kernel.mode is not Mode.RUNNING:
        total = total.fold(fold.combine.emit) if folds_lanes else total
        point.after(total.cast(dtype)).store()


def _combined(point: Point, combine: ScalarOp, total: Value, number: int) -> Value:
    term = point.kernel.instructions[number]
    is_float = term.dtype == total.dtype and total.dtype.kind == "f"
    if combine is _ADD and term.action is _MULTIPLY and is_float:
        left, right = (point.values[operand] for operand in term.operands)
        return left.times_plus(right, total)
    return combine.emit(total, point.values[number].cast(total.dtype))
