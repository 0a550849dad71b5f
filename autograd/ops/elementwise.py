"""What all elementwise ops share, and the few that every derivative is built from."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import BOOL, FLOAT32, Array, DType, as_dtype
from autograd.core.shapes import Shape, broadcast_shapes
from autograd.graph import Constant, Node, Op, as_node

__all__ = [
    "Cast", "Chain", "Elementwise", "Identity", "Require", "StopGradient", "Where", "cast", "chain",
    "identity", "require", "stop_gradient", "where",
]  # fmt: skip

_PYTHON_NUMBERS = {bool, int, float}


class Elementwise(Op):
    """An op that acts on each element alone, broadcasting and promoting as NumPy does.

    A subclass names its `ufunc` (or defines `forward` or `expand`) and gives its `derivative`.
    Operands are cast to one dtype as the node is built, so that no rule meets mixed types.
    """

    broadcasts = True
    ufunc: ClassVar[np.ufunc | None] = None
    #: For an op of the library: whether its slope is infinite somewhere.
    has_poles: ClassVar[bool] = False

    def __call__(self, *inputs: Any) -> Node:
        if self.ufunc is None:
            return Node(self, self.promote(inputs))
        if len(inputs) != self.ufunc.nin:
            raise TypeError(f"{self.name} takes {self.ufunc.nin} operands, not {len(inputs)}")
        node = Node(self, self.promote(inputs))
        if not node.shape and all(map(_is_weak, inputs)):
            node.weak = any(isinstance(x, Node) for x in inputs)
        return node

    def promote(self, inputs: Sequence[Any]) -> tuple[Node, ...]:
        """The operands as nodes of the dtype that this op computes in."""
        kinds: list[Any] = []
        for x in inputs:
            if isinstance(x, Node):
                kinds.append((x.dtype, x.weak))
            elif type(x) in _PYTHON_NUMBERS:
                kinds.append(type(x))
            else:
                nodes = [y if type(y) in _PYTHON_NUMBERS else as_node(y) for y in inputs]
                return Elementwise.promote(self, nodes)
        dtype = self.working_dtype(_common_dtype(*kinds))
        if kinds.count((dtype, False)) == len(kinds):
            return tuple(inputs)
        return tuple([cast(x, dtype) for x in inputs])

    def working_dtype(self, common: DType) -> DType:
        """The dtype to compute in, given the operands' common one. Without a ufunc: a float."""
        return _loop(self.ufunc or np.exp, common)[0]

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        shape, dtype = inputs[0].shape, inputs[-1].dtype
        for x in inputs:
            if x.shape and x.shape is not shape:
                shape = broadcast_shapes(shape, x.shape)
        return shape, dtype if self.ufunc is None else _loop(self.ufunc, dtype)[1]

    def forward(self, *arrays: Array) -> Any:
        return super().forward(*arrays) if self.ufunc is None else self.ufunc(*arrays)

    def derivative(self, node: Node, index: int) -> Node | float | None:
        """The slope of `node` along `node.inputs[index]`, element by element. None means zero."""
        raise NotImplementedError(f"{node} has no derivative: {self.name} must define derivative")

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        slope = self.derivative(node, index)
        return None if slope is None else chain(grad, slope)

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return Node(self, tuple(aligned(inputs, mapped)))


def aligned(inputs: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
    """A batching rule's inputs, shaped so that batch axes broadcast only against each other."""
    pairs = list(zip(inputs, mapped, strict=True))
    ndim = max(x.ndim - has_axis for x, has_axis in pairs) + any(mapped)
    return [
        x[(slice(None),) * has_axis + (None,) * (ndim - x.ndim)]
        if x.ndim < ndim and (has_axis or None in x.shape)
        else x
        for x, has_axis in pairs
    ]


def _is_weak(operand: Any) -> bool:
    return operand.weak if isinstance(operand, Node) else type(operand) in _PYTHON_NUMBERS


@functools.cache
def _common_dtype(*kinds: Any) -> DType:
    """The result type of operands: a Python number's type, or a node's dtype and weakness."""
    numbers = [kind() for kind in kinds if isinstance(kind, type)]
    nodes = [kind for kind in kinds if not isinstance(kind, type)]
    strong = [dtype for dtype, weak in nodes if not weak]
    # A weak node yields only to floats: its value is not known to fit a narrower integer.
    if any(dtype.kind == "f" for dtype in strong):
        return np.result_type(*strong)
    return np.result_type(*numbers, *[dtype for dtype, _ in nodes])


@functools.cache
def _loop(ufunc: np.ufunc, dtype: DType) -> tuple[DType, DType]:
    """The operand and result dtypes of NumPy's loop, with float32 in place of float16."""
    loop = ufunc.resolve_dtypes((dtype,) * ufunc.nin + (None,))
    return (FLOAT32, FLOAT32) if loop[0].char == "e" else (as_dtype(loop[0]), as_dtype(loop[-1]))


def literal_value(node: Node) -> Any:
    """The Python number that `node` is, if it was written as a bare scalar; otherwise None."""
    if isinstance(node, Constant) and node.literal and not node.shape:
        return node.value.item()
    return None


class Cast(Elementwise, built_in="Cast"):
    """A change of dtype."""

    dtype: str

    def promote(self, inputs: Sequence[Any]) -> tuple[Node, ...]:
        return (as_node(*inputs),)

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        return inputs[0].shape, np.dtype(self.dtype)

    def forward(self, *arrays: Array) -> Array:
        x, target = arrays[0], np.dtype(self.dtype)
        if x.dtype.kind != "f" or target.kind not in "iu":
            return x.astype(target)
        # NumPy leaves floats that do not fit to the processor. Here they saturate, and NaN is 0.
        low, high = np.iinfo(target).min, np.iinfo(target).max
        fitting = np.where((x > low) & (x < high), x, 0).astype(target)
        return np.where(x >= high, target.type(high), np.where(x <= low, target.type(low), fitting))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return cast(grad, node.inputs[0].dtype)


@functools.cache  # a dtype's name is slow to find
def _cast_to(dtype: DType) -> Cast:
    return Cast(dtype.name)


def cast(x: Any, dtype: DTypeLike, *, copy: bool = True) -> Node:
    """`x` converted to `dtype`. No node can be changed, so NumPy's `copy` makes no difference."""
    if isinstance(x, Node) and x.dtype == dtype:
        return x
    if type(x) in _PYTHON_NUMBERS and isinstance(dtype, np.dtype) and abs(x) < 1e38:
        return Constant(np.array(x, dtype), literal=True)
    x, target = as_node(x), as_dtype(dtype)
    op = _cast_to(target)
    if isinstance(x, Constant) and x.literal:
        with np.errstate(all="ignore"):
            return Constant(np.asarray(op.forward(x.value)), literal=True)
    return x if x.dtype == target else op(x)


class Chain(Elementwise, built_in="Chain", operands=2):
    """`grad * slope`, but 0 wherever `grad` is 0: an unused branch cannot leak NaN or infinity."""

    def forward(self, *arrays: Array) -> Any:
        grad, slope = arrays
        product = grad * slope
        if slope.ndim == 0 and np.isfinite(slope):
            return product
        # 0 * NaN and 0 * inf are NaN, which a maximum finds in one pass and with no temporary.
        return np.where(grad == 0, 0, product) if np.isnan(product.max(initial=0)) else product

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        # The product rule. A branch that was unused stays so, whatever `grad` brings back from it.
        return (chain if index == 0 else MaskedProduct())(grad, node.inputs[1 - index])


class MaskedProduct(Elementwise, built_in="MaskedProduct", operands=2):
    """A product that is 0 wherever either factor is 0."""

    def expand(self, *inputs: Node) -> Node:
        return where(inputs[1] == 0, 0, chain(*inputs))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return self(grad, node.inputs[1 - index])


class Where(Elementwise, built_in="Where", operands=3):
    """The second input where the first is true, otherwise the third."""

    def promote(self, inputs: Sequence[Any]) -> tuple[Node, ...]:
        condition, if_true, if_false = inputs
        return cast(condition, BOOL), *super().promote((if_true, if_false))

    def working_dtype(self, common: DType) -> DType:
        return common

    def forward(self, *arrays: Array) -> Array:
        return np.where(arrays[0], arrays[1], arrays[2])

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        condition = node.inputs[0]
        return where(condition, grad, 0) if index == 1 else where(condition, 0, grad)


class Identity(Elementwise, built_in="Identity"):
    """A new node with the same value. No stabilising rule looks through it."""

    def working_dtype(self, common: DType) -> DType:
        return common

    def expand(self, *inputs: Node) -> Node:
        return inputs[0]


class StopGradient(Identity, built_in="StopGradient"):
    """The same value, with no gradient flowing back."""

    def derivative(self, node: Node, index: int) -> None:
        return None


class Require(Op, built_in="Require", operands=(2, None)):
    """The first input, once the second is true everywhere. Further inputs are for the message."""

    message: str
    error: str = "ValueError"

    def infer(self, *inputs: Node) -> tuple[Shape, DType]:
        broadcast_shapes(*[x.shape for x in inputs[1:]])
        return inputs[0].shape, inputs[0].dtype

    def forward(self, *arrays: Array) -> Array:
        if arrays[1].all():
            return arrays[0]
        holds, *details = np.broadcast_arrays(*arrays[1:])
        position = tuple(np.argwhere(~holds)[0].tolist())
        message = self.message
        for detail in details:
            message = message.replace("{}", str(detail[position]), 1)
        place = f" (at position {list(position)})" if position else ""
        raise _ERRORS[self.error](message + place)

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        # A gradient may be computed without the value, and must not slip past its check.
        return self(grad, *node.inputs[1:]) if index == 0 else None

    def batch(self, node: Node, inputs: Sequence[Node], mapped: Sequence[bool]) -> Node:
        return self(inputs[0], *aligned(inputs[1:], mapped[1:]))


_ERRORS = {error.__name__: error for error in (ValueError, IndexError, FloatingPointError)}


def require(
    x: Any, condition: Any, message: str, *details: Any, error: type[Exception] = ValueError
) -> Node:
    """`x`, in a run that raises `error` and changes no variable unless all of `condition` holds.

    Each `{}` in `message` shows one of `details` at the first place where the condition fails.
    """
    if error not in _ERRORS.values():
        raise TypeError(f"error must be one of {', '.join(_ERRORS)}, not {error!r}")
    return Require(message, error.__name__)(x, cast(condition, BOOL), *details)


chain, where, identity, stop_gradient = Chain(), Where(), Identity(), StopGradient()
