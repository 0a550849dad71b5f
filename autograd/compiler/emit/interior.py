"""The part of a long axis that is away from its ends, where a stencil need not test its places."""

from __future__ import annotations

import math
from typing import NamedTuple

from autograd.compiler.emit.values import Value
from autograd.compiler.ir.expressions import ScalarOp
from autograd.compiler.ir.flat import Flat, Offset, Vectors

FEWEST_VECTORS = 16  # in an interior
FEWEST_POINTS = 2**14  # in a kernel; a smaller one would not repay compiling its body twice


class Interior(NamedTuple):
    """From `start` until `stop` of the vector axis, these instructions are all true."""

    tests: list[int]
    start: int
    stop: int

    def whole_vectors(self, start: Value, stop: Value, lanes: int) -> tuple[Value, Value]:
        """Where the vectors of a loop from `start` until `stop` enter and leave the interior.

        Each vector holds the points that it would in a single loop, so sums keep their order.
        """
        b = start.builder
        before = b.larger(self.start - start, 0) + (lanes - 1) & -lanes
        first = b.smaller(start + before, stop)
        within = b.larger(b.smaller(stop, self.stop) - first, 0) & -lanes
        return first, first + within


def interior_of(kernel: Flat, vectors: Vectors) -> Interior | None:
    """None if the kernel tests no place near an end, or is too small to gain."""
    if vectors.axis is None or not isinstance(extent := kernel.extents[vectors.axis], int):
        return None
    if math.prod([n for n in kernel.extents if isinstance(n, int)]) < FEWEST_POINTS:
        return None
    still = (0,) * len(kernel.extents)
    along = tuple([int(axis == vectors.axis) for axis in range(len(still))])
    tests: list[int] = []
    start, stop, margin = 0, extent, extent // 8
    for number, (action, _, operands, *_) in enumerate(kernel.instructions):
        if not isinstance(action, ScalarOp) or action.name not in ("greater_equal", "less"):
            continue
        shift, limit = _constant(kernel, operands[0], along), _constant(kernel, operands[1], still)
        if shift is None or limit is None:
            continue
        if action.name == "greater_equal" and limit - shift <= margin:
            tests.append(number)
            start = max(start, limit - shift)
        elif action.name == "less" and limit - shift >= extent - margin:
            tests.append(number)
            stop = min(stop, limit - shift)
    is_long = stop - start >= FEWEST_VECTORS * vectors.lanes
    return Interior(tests, start, stop) if tests and is_long else None


def _constant(kernel: Flat, number: int, strides: tuple[int, ...]) -> int | None:
    """Where an instruction starts, if it goes on by just these strides."""
    action = kernel.instructions[number].action
    if isinstance(action, Offset) and action.strides == strides and not action.terms:
        return action.constant if isinstance(action.constant, int) else None
    return None
