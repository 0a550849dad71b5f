"""Shapes: unknown sizes, broadcasting and axis arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

Shape: TypeAlias = tuple[int | None, ...]
Axes: TypeAlias = int | Sequence[int] | None


class ShapeError(ValueError):
    """Operands whose shapes an op cannot accept."""


def _staying_fed(method: Callable[..., Any]) -> Callable[..., Any]:
    def apply(*operands: int) -> Any:
        result = method(*operands)
        if isinstance(result, tuple):  # from divmod
            return tuple(map(Fed, result))
        return Fed(result) if type(result) is int else result

    return apply


class Fed(int):
    """A size that was `None` in the graph and is known now that the inputs are fed.

    It never broadcasts, and compiled code takes it as an argument instead of a constant. Any
    integer that arithmetic makes of it is fed too; `int(size)` asks for its value in this call.
    It equals that value, because users' shape rules compare it with numbers: a key needs `exact`.
    """

    __slots__ = ()


_BINARY = "add sub mul floordiv mod divmod pow lshift rshift and or xor".split()  # noqa: SIM905
_UNARY = "neg pos abs invert round floor ceil trunc".split()  # noqa: SIM905
for _name in [*_BINARY, *[f"r{name}" for name in _BINARY], *_UNARY]:
    setattr(Fed, f"__{_name}__", _staying_fed(getattr(int, f"__{_name}__")))


def exact(values: Sequence[object]) -> tuple[object, ...]:
    """A key for `values`, in which a fed size differs from a declared one."""
    return (*values, *map(type, values))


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
        if extra > 0 and shape == result[extra:] and Fed not in map(type, result[extra:]):
            continue  # as for a bias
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
