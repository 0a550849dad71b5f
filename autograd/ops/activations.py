"""The nonlinearities of neural networks, in forms that do not overflow."""

from __future__ import annotations

from typing import Any, overload

import numpy as np

from autograd.core.arrays import DType
from autograd.core.shapes import Axes, normalise_axes
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.arithmetic import maximum, sign
from autograd.ops.axes import WithAxes, squeeze
from autograd.ops.elementwise import Elementwise, chain, stop_gradient, where
from autograd.ops.exponential import exp, log, log1p
from autograd.ops.logic import isfinite, isinf
from autograd.ops.shape import reshape, shape_of

__all__ = [
    "LogAddExp", "LogSoftmax", "LogSumExp", "ReLU", "Sigmoid", "Softmax", "Softplus", "log_softmax",
    "logaddexp", "logsumexp", "relu", "sigmoid", "softmax", "softplus",
]  # fmt: skip


class ReLU(Elementwise, built_in="ReLU"):
    def working_dtype(self, common: DType) -> DType:
        return common

    def expand(self, *inputs: Node) -> Node:
        return maximum(inputs[0], 0)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        # Reading the output lets compiled code drop the input as soon as it is used.
        return where(node == 0, 0, grad)


class Sigmoid(Elementwise, built_in="Sigmoid"):
    def expand(self, *inputs: Node) -> Node:
        return 1 / (1 + exp(-inputs[0]))

    def derivative(self, node: Node, index: int) -> Node:
        return node * (1 - node)


class Softplus(Elementwise, built_in="Softplus"):
    """log(1 + exp(x))."""

    def expand(self, *inputs: Node) -> Node:
        x = inputs[0]
        return maximum(x, 0) + log1p(exp(-abs(x)))

    def derivative(self, node: Node, index: int) -> Node:
        return sigmoid(node.inputs[0])


def _difference(x: Node, y: Node) -> Node:
    """x - y, and 0 between equal infinities."""
    return where((x == y) & isinf(x), 0, x - y)


class LogAddExp(Elementwise, built_in="LogAddExp"):
    """log(exp(x) + exp(y))."""

    ufunc = np.logaddexp

    def expand(self, *inputs: Node) -> Node:
        return maximum(*inputs) + log1p(exp(-abs(_difference(*inputs))))

    def derivative(self, node: Node, index: int) -> Node:
        return sigmoid(_difference(node.inputs[index], node.inputs[1 - index]))


def _less_peak(x: Node, axes: tuple[int, ...]) -> tuple[Node, Node]:
    """`x` less its peak, so that exp cannot overflow, and that peak."""
    peak = reduce.Supremum(axes, keepdims=True)(x)
    peak = where(isfinite(peak), peak, 0)  # infinity less infinity would be NaN
    return x - peak, peak


class Normalising(WithAxes):
    """An op that turns scores into a distribution over `axes`."""

    @classmethod
    def over(cls, x: Any, axis: Axes) -> Node:
        (x,) = exp.promote([x])
        return cls(tuple(sorted(normalise_axes(axis, x.ndim))))(x)

    def total(self, x: Node) -> Node:
        return reduce.sum(x, self.axes, keepdims=True)


class Softmax(Normalising, built_in="Softmax"):
    centred = staticmethod(_less_peak)

    def expand(self, *inputs: Node) -> Node:
        weights = exp(self.centred(inputs[0], self.axes)[0])
        return weights * (1 / self.total(weights))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return chain(grad - self.total(chain(grad, node)), node)


class LogSoftmax(Normalising, built_in="LogSoftmax"):
    def expand(self, *inputs: Node) -> Node:
        scores = _less_peak(inputs[0], self.axes)[0]
        return scores - log(self.total(exp(scores)))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return grad - chain(self.total(grad), softmax(node.inputs[0], self.axes))


def _below_peak(x: Node, axes: tuple[int, ...]) -> tuple[Node, Node]:
    """The same where the peak is finite. Entries that equal an infinite peak are tied at 0."""
    peak = reduce.Supremum(axes, keepdims=True)(x)
    return where(x == peak, 0, x - peak), peak


class Shares(Softmax, built_in="Shares"):
    """The slopes of logsumexp: the softmax, and equal shares among equal infinities."""

    centred = staticmethod(_below_peak)


class LogSumExp(reduce.OverAxes, built_in="LogSumExp"):
    def expand(self, *inputs: Node) -> Node:
        scores, peak = _below_peak(inputs[0], self.axes)
        result = log(reduce.sum(exp(scores), self.axes, keepdims=True)) + peak
        return result if self.keepdims else squeeze(result, self.axes)

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return chain(self.realign(grad), Shares(self.axes)(node.inputs[0]))


relu, sigmoid, softplus, logaddexp = ReLU(), Sigmoid(), Softplus(), LogAddExp()


def softmax(x: Any, axis: Axes = -1) -> Node:
    """exp(x), scaled to sum to 1 along `axis`."""
    return Softmax.over(x, axis)


def log_softmax(x: Any, axis: Axes = -1) -> Node:
    """log(softmax(x)), finite even where the softmax rounds to 0."""
    return LogSoftmax.over(x, axis)


@overload
def logsumexp(x: Any, axis: Axes = None, b: Any = None, keepdims: bool = False) -> Node: ...
@overload
def logsumexp(
    x: Any, axis: Axes = None, b: Any = None, keepdims: bool = False, *, return_sign: bool
) -> Any: ...
def logsumexp(
    x: Any, axis: Axes = None, b: Any = None, keepdims: bool = False, return_sign: bool = False
) -> Any:
    """log(sum(b * exp(x))), with no overflow. `return_sign` gives a pair, with the sign apart."""
    if b is None and not return_sign:
        return LogSumExp.over(exp.promote([x])[0], axis, keepdims)
    x, weights = exp.promote([x, 1 if b is None else b])
    peak = reduce.Supremum.over(where(weights == 0, -np.inf, stop_gradient(x)), axis, keepdims=True)
    peak = where(isfinite(peak), peak, 0)
    total = reduce.sum(chain(weights, exp(x - peak)), axis, keepdims=keepdims)
    result = log(abs(total) if return_sign else total) + reshape(peak, shape_of(total))
    return (result, sign(total)) if return_sign else result
