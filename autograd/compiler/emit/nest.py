"""Loops over some of a kernel's axes."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autograd.compiler.emit.interior import interior_of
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
    b, (axis, *inner) = point.builder, axes
    start, stop = (ranges or {}).get(axis) or point.range(axis)
    lanes = point.vectors.lanes if axis == point.vectors.axis else 1

    def turn(index: Value, mask: Value | None, values: list[Value]) -> list[Value]:
        return nest(point.at(axis, index, mask), inner, body, values, ranges)

    if lanes == 1 or not (interior := interior_of(point.kernel, point.vectors)):
        return b.vector_loop(start, stop, lanes, turn, carried, point.kernel.cost >= LONG_BODY)

    first, last = interior.whole_vectors(b.integer(start), b.integer(stop), lanes)
    with b.loop(0, 2, carried=carried) as ends:  # a loop, so that both ends share their code
        is_front = ends.index.equals(0)
        end = is_front.select(start, last), is_front.select(first, stop)
        values = b.vector_loop(*end, lanes, turn, ends.carried, compact=True)
        with b.loop(first, is_front.select(last, first), lanes, values) as middle:
            inside = point.knowing(interior.tests).at(axis, middle.index)
            middle.carried = nest(inside, inner, body, middle.carried, ranges)
        ends.carried = middle.carried
    return ends.carried
