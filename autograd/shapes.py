"""Shapes: unknown sizes, broadcasting and axis arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int | None, ...]
Axes: TypeAlias = int | Sequence[int] | None


class ShapeError(ValueError):
    """Operands whose shapes an op cannot accept."""


def _staying_fed(method: Callable[[int, int], int]) -> Callable[[int, int], Any]:
    def apply(size: int, other: int) -> Any:
        result = method(size, other)
        return result if result is NotImplemented else Fed(result)

    return apply


class Fed(int):
    """A size that was `None` in the graph and is known now that the inputs are fed.

    It never broadcasts, and compiled code takes it as an argument instead of a constant.
    Whatever is computed from a fed size is fed too.
    """

    __slots__ = ()
    __add__ = __radd__ = _staying_fed(int.__add__)
    __mul__ = __rmul__ = _staying_fed(int.__mul__)
    __sub__ = _staying_fed(int.__sub__)
    __rsub__ = _staying_fed(int.__rsub__)
    __floordiv__ = _staying_fed(int.__floordiv__)


def stretches(size: int | None) -> bool:
    """Whether an axis of this size broadcasts: only a 1 that the graph itself declares does."""
    return size == 1 and not isinstance(size, Fed)


def match_sizes(first: int | None, second: int | None) -> int | None:
    """The size of two axes that must be equal."""
    if first is None or second is None:
        return second if first is None else first
    if first != second:
        fed = isinstance(first, Fed) or isinstance(second, Fed)
        remedy = "; a size declared as None never broadcasts, so feed equal sizes" if fed else ""
        raise ShapeError(f"sizes {first} and {second} must be equal{remedy}")
    return second if isinstance(first, Fed) else first


def broadcast_shapes(*shapes: Shape) -> Shape:
    """NumPy's broadcasting, where an unknown size matches but never stretches."""
    result: Shape = ()
    for shape in shapes:
        if not result or not shape:
            result = result or shape
            continue
        if shape == result and Fed not in map(type, result):
            continue
        if {result, shape} == {(None, 1), (None,)}:
            raise ShapeError(
                "a column (None, 1) against a vector (None,) would pair every row with every "
                "other. To pair them row by row, flatten the column with y[:, 0]; for all pairs, "
                "write the vector as y[None, :]"
            )
        extra = len(result) - len(shape)
        pairs = zip((1,) * -extra + result, (1,) * extra + shape, strict=True)
        result = tuple(
            [b if stretches(a) else a if stretches(b) else match_sizes(a, b) for a, b in pairs]
        )
    return result


def compatible(first: Shape, second: Shape) -> bool:
    """Whether two shapes can be equal once their unknown sizes are fed."""
    return len(first) == len(second) and all(
        a is None or b is None or a == b for a, b in zip(first, second, strict=True)
    )


def element_count(shape: Iterable[int | None]) -> int | None:
    """The product of the sizes, or None if one of them is unknown."""
    count = 1
    for size in shape:
        if size is None:
            return None
        count = count * size
    return count


def normalise_axis(axis: int, ndim: int) -> int:
    """`axis` counted from the front."""
    axis = operator.index(axis)
    if not -ndim <= axis < ndim:
        raise ShapeError(f"axis {axis} is out of range for an array of {ndim} dimensions")
    return axis % ndim


def normalise_axes(axes: Axes, ndim: int) -> tuple[int, ...]:
    """Distinct axes counted from the front, in the order given; None stands for all of them."""
    if axes is None:
        return tuple(range(ndim))
    listed: Any = axes if isinstance(axes, Iterable) and getattr(axes, "shape", 1) != () else [axes]
    result = tuple([normalise_axis(axis, ndim) for axis in listed])
    if len(set(result)) != len(result):
        raise ShapeError(f"an axis is repeated in {axes}")
    return result


def shifted(axes: Iterable[int]) -> tuple[int, ...]:
    """The same axes, once a batch axis stands in front of them."""
    return tuple([axis + 1 for axis in axes])
