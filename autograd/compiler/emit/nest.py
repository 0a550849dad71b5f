"""Loops over some of a kernel's axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autograd.compiler.emit.point import Point
from autograd.compiler.emit.values import Value

LONG_BODY = 16  # from this cost on, a loop's body is not emitted a second time for its tail

Range = tuple[Value | int, Value | int]
Body = Callable[[Point, list[Value]], list[Value] | None]


def nest(
    point: Point,
    axes: Sequence[int],
    body: Body,
    carried: Sequence[Value] = (),
    ranges: dict[int, Range] | None = None,
) -> list[Value]:
    """Loops over `axes` around `body`."""
    if not axes:
        return body(point, list(carried)) or []
    axis, *inner = axes
    start, stop = (ranges or {}).get(axis) or point.range(axis)
    lanes = point.vectors.lanes if axis == point.vectors.axis else 1
    compact = point.kernel.cost >= LONG_BODY

    def turn(index: Value, mask: Value | None, values: list[Value]) -> list[Value]:
        return nest(point.at(axis, index, mask), inner, body, values, ranges)

    return point.builder.vector_loop(start, stop, lanes, turn, carried, compact)
