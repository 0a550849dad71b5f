"""NumPy's operators and array methods on nodes.

Ops are built on nodes, yet `a + b` must build an op. So this one module looks upward: it finds
each function in the finished package when it is called.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import autograd as ag

if TYPE_CHECKING:
    from autograd.graph import Node
    from autograd.shapes import Shape


def _method(function: str) -> Callable[..., Node]:
    def method(self: Node, *arguments: Any, **options: Any) -> Node:
        result: Node = getattr(ag, function)(self, *arguments, **options)
        return result

    method.__doc__ = f"See `autograd.{function}`."
    return method


def _operator(function: str) -> tuple[Callable[..., Node], Callable[..., Node]]:
    """A binary operator's method, and the one for a node on its right."""

    def reflected(self: Node, other: Any) -> Node:
        result: Node = getattr(ag, function)(other, self)
        return result

    return _method(function), reflected


class ArrayMethods:
    """The part of `Node` that makes it read like an array."""

    __slots__ = ()
    shape: Shape

    __add__, __radd__ = _operator("add")
    __sub__, __rsub__ = _operator("subtract")
    __mul__, __rmul__ = _operator("multiply")
    __truediv__, __rtruediv__ = _operator("divide")
    __floordiv__, __rfloordiv__ = _operator("floor_divide")
    __mod__, __rmod__ = _operator("mod")
    __pow__, __rpow__ = _operator("power")
    __matmul__, __rmatmul__ = _operator("matmul")
    __and__, __rand__ = _operator("bitwise_and")
    __or__, __ror__ = _operator("bitwise_or")
    __xor__, __rxor__ = _operator("bitwise_xor")
    __rshift__, __rrshift__ = _operator("right_shift")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__ = _method("equal")  # type: ignore[assignment]
    __ne__ = _method("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __abs__, __invert__ = _method("negative"), _method("abs"), _method("invert")
    __getitem__ = _method("getitem")

    astype, squeeze, swapaxes = _method("cast"), _method("squeeze"), _method("swapaxes")
    ravel = flatten = _method("ravel")
    sum, mean, max, min = _method("sum"), _method("mean"), _method("max"), _method("min")
    argmax, argmin = _method("argmax"), _method("argmin")
    any, all = _method("any"), _method("all")

    def reshape(self: Any, *shape: Any) -> Node:
        return ag.reshape(self, shape[0] if len(shape) == 1 else shape)

    def transpose(self: Any, *axes: Any) -> Node:
        return ag.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self: Any) -> Node:
        return ag.transpose(self)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"{self} has no known length: ag.size(x, 0) is that size as a node")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[Node]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            f"{self} has no truth value until the graph runs: choose between values with "
            "ag.where(condition, a, b), and compare nodes themselves with `is`"
        )

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(f"{self} has no value until the graph runs: use ag.evaluate")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        function = getattr(ag, ufunc.__name__, None)
        if function is None or method != "__call__" or options:
            raise TypeError(f"numpy.{ufunc.__name__} is not supported on nodes in this form")
        return function(*inputs)
