"""NumPy's operators and array methods on nodes.

Ops are built on nodes, yet `a + b` must build an op. So this one module looks upward: it finds
each function in the finished package when it is called.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

import autograd as ag
from autograd.core.overwrites import as_copy, overwrites
from autograd.core.provenance import Source, is_ours
from autograd.core.shapes import element_count
from autograd.core.taping import as_one_step

if TYPE_CHECKING:
    from autograd.core.shapes import Shape
    from autograd.graph import Node

#: The shape of what these give depends on values.
_GIVING_POSITIONS = {np.argwhere, np.flatnonzero, np.nonzero, np.where}
#: These give no node.
_DESCRIBING = {np.ndim, np.result_type, np.shape, np.size}


def holds_nodes(value: Any) -> bool:
    """Whether this is a node, or nested lists or an array of objects with a node inside."""
    if isinstance(value, np.ndarray):
        return value.dtype.hasobject and any(map(holds_nodes, value.flat))
    if isinstance(value, (list, tuple)):
        return any(map(holds_nodes, value))
    return isinstance(value, ArrayMethods)


def stacked(value: Any) -> Node:
    """One node for all that `holds_nodes` looks into."""
    return ag.as_node(value.tolist()) if isinstance(value, np.ndarray) else ag.stack(value)


def _conversion(function: str) -> Callable[..., Any]:
    def convert(self: Node, *arguments: Any, **options: Any) -> Any:
        return getattr(ag.transforms.conversions, function)(self, *arguments, **options)

    return convert


def _method(function: str) -> Callable[..., Node]:
    def method(self: Node, *arguments: Any, **options: Any) -> Node:
        result: Node = getattr(ag, function)(self, *arguments, **options)
        return result

    method.__doc__ = f"See `autograd.{function}`."
    return method


def _operator(function: str) -> tuple[Callable[..., Node], Callable[..., Node]]:
    """A binary operator's method, and the one for a node on its right."""

    def method(self: Node, other: Any) -> Node:
        result: Node = getattr(ag, function)(self, other)
        return result

    def reflected(self: Node, other: Any) -> Node:
        result: Node = getattr(ag, function)(other, self)
        return result

    return method, reflected


def _in_place(operator: str) -> Callable[..., Node]:
    def method(self: Node, other: Any) -> Node:
        result: Node = getattr(self, operator)(other)
        if (noted := overwrites.get()) is not None:
            frame = sys._getframe(1)
            if not is_ours(file := frame.f_code.co_filename):
                noted.note(self, Source(file, frame.f_lineno))
        return result

    return method


def _copying(function: str) -> Callable[..., Node]:
    """A method that for an array gives a copy."""
    method = _method(function)
    return functools.wraps(method)(lambda *given, **options: as_copy(method(*given, **options)))


def _through_numpy(name: str) -> Callable[..., Any]:
    """A method that does what NumPy's function of this name does on a node."""

    def method(self: Node, *arguments: Any, **options: Any) -> Any:
        return getattr(np, name)(self, *arguments, **options)

    return method


def _absent(name: str, remedy: str) -> property:
    """An attribute that other libraries have. A `__getattr__` would slow every real one down."""

    def refuse(self: Node, *value: Any) -> NoReturn:
        raise AttributeError(f"{self} has no {name!r}: {remedy}")

    return property(refuse, refuse)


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
    __lshift__, __rlshift__ = _operator("left_shift")
    __rshift__, __rrshift__ = _operator("right_shift")
    __lt__, __le__ = _method("less"), _method("less_equal")
    __gt__, __ge__ = _method("greater"), _method("greater_equal")
    __eq__ = _method("equal")  # type: ignore[assignment]
    __ne__ = _method("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__
    __neg__, __abs__, __invert__ = _method("negative"), _method("abs"), _method("invert")

    astype, squeeze, swapaxes = _copying("cast"), _method("squeeze"), _method("swapaxes")
    ravel, flatten = _method("ravel"), _copying("ravel")
    sum, mean, max, min = _method("sum"), _method("mean"), _method("max"), _method("min")
    argmax, argmin = _method("argmax"), _method("argmin")
    any, all = _method("any"), _method("all")
    prod, cumsum, cumprod = _method("prod"), _method("cumsum"), _method("cumprod")
    var, std, clip, round = _method("var"), _method("std"), _method("clip"), _method("round")
    dot, trace, diagonal = _method("dot"), _method("trace"), _method("diagonal")
    take, repeat = _method("take"), _method("repeat")
    argsort, argpartition = _through_numpy("argsort"), _through_numpy("argpartition")
    searchsorted, nonzero = _through_numpy("searchsorted"), _through_numpy("nonzero")
    conj, real = _through_numpy("conj"), property(_through_numpy("real"))
    __round__ = round
    __pos__ = copy = __copy__ = _copying("as_node")

    def __getitem__(self: Any, key: Any) -> Node:
        try:
            return as_one_step(ag.getitem, self, "getitem", key)
        except TypeError:
            key = ag.transforms.conversions.with_known_shape(key)
        return ag.getitem(self, key)

    def reshape(self: Any, *shape: Any, order: str = "C") -> Node:
        return ag.reshape(self, shape[0] if len(shape) == 1 else shape, order)

    def transpose(self: Any, *axes: Any) -> Node:
        return ag.transpose(self, axes[0] if len(axes) == 1 else axes or None)

    @property
    def T(self: Any) -> Node:
        return ag.transpose(self)

    @property
    def mT(self: Any) -> Node:
        return ag.matrix_transpose(self)

    @property
    def at(self) -> Any:
        """`node.at[index].set(value)` builds a changed copy. See `autograd.at`."""
        return _method("at")(self)

    @property
    def size(self: Any) -> int | Node:
        """The number of elements: a number if it is known, otherwise a node."""
        count = element_count(self.shape)
        return ag.size(self) if count is None else count

    def __len__(self) -> int:
        if not self.shape or self.shape[0] is None:
            raise TypeError(f"{self} has no known length: ag.size(x, 0) is that size as a node")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[Node]:
        return (self[row] for row in range(len(self)))

    __bool__, __float__ = _conversion("to_bool"), _conversion("to_float")
    __int__, __index__ = _conversion("to_int"), _conversion("to_index")
    __array__, __repr__ = _conversion("to_array"), _conversion("to_repr")
    __str__ = __format__ = _conversion("to_text")

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError(
            f"{self} cannot be changed. For `x[i] = v`, write `x = x.at[i].set(v)`, which builds a "
            "new node; or assign to a variable's .value"
        )

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return ag.ops.numpy_functions.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self: Any, function: Any, _: Any, arguments: Any, options: Any) -> Any:
        positions = function in _GIVING_POSITIONS and len(arguments) == 1
        if positions and (value := ag.transforms.values.value_of(self)) is not None:
            return function(value)
        call = ag.ops.numpy_functions.call_function
        if not arguments or arguments[0] is not self or function in _DESCRIBING:
            return call(function, arguments, options)
        rest = arguments[1:]
        how = (*rest, *options.items())
        result = as_one_step(lambda x, _: call(function, (x, *rest), options), self, function, how)
        return as_copy(result) if result is self else result  # as from np.copy

    def __reduce__(self: Any) -> tuple[Any, ...]:
        return ag.core.walks.for_pickle(self)

    __pandas_priority__ = 5000  # above a DataFrame's, so that `frame * node` builds a node


for _name in "add sub mul truediv floordiv mod pow matmul and or xor lshift rshift".split():  # noqa: SIM905
    setattr(ArrayMethods, f"__i{_name}__", _in_place(f"__{_name}__"))

_REMEDIES = {
    "backward grad": "ag.gradients(loss, variables) gives the gradients, as nodes",
    "value item numpy tolist eval": (
        "ag.evaluate(node, feed) computes its value. Under a derivative, print(node) shows it, "
        "and np.asarray(ag.stop_gradient(node)) gives it"
    ),
    "sort partition": "it cannot be changed, so use NumPy's function, which builds a new node",
    "fill put": "it cannot be changed, but node.at[index].set(values) builds a new one",
    "detach": "use ag.stop_gradient(node)",
    "assign": "set a variable's .value, or pass updates to ag.function",
}
for _names, _remedy in _REMEDIES.items():
    for _name in _names.split():
        setattr(ArrayMethods, _name, _absent(_name, _remedy))

# For an array of objects, NumPy's sin calls each one's method `sin`, and so on.
_CALLED_AS_METHODS = """
    arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt conjugate cos cosh deg2rad degrees exp
    exp2 expm1 fabs hypot log log10 log1p log2 rad2deg radians rint sin sinh sqrt tan tanh
"""
for _name in _CALLED_AS_METHODS.split():
    setattr(ArrayMethods, _name, _through_numpy(_name))
