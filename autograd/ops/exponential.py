"""Exponentials, logarithms and the error function."""

from __future__ import annotations

import math

import numpy as np

from autograd.core.arrays import Array
from autograd.graph import Node
from autograd.ops.elementwise import Elementwise, where
from autograd.ops.slopes import finite

__all__ = [
    "Erf", "Exp", "Expm1", "Log", "Log1p", "Log2", "Log10", "erf", "exp", "expm1", "log", "log1p",
    "log2", "log10",
]  # fmt: skip


class Exp(Elementwise, built_in="Exp"):
    ufunc = np.exp

    def derivative(self, node: Node, index: int) -> Node:
        return node


class Expm1(Elementwise, built_in="Expm1"):
    ufunc = np.expm1

    def derivative(self, node: Node, index: int) -> Node:
        return exp(node.inputs[0])


class Log(Elementwise, built_in="Log"):
    ufunc = np.log

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / finite(node.inputs[0])


class Log1p(Elementwise, built_in="Log1p"):
    ufunc = np.log1p

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / finite(1 + node.inputs[0])


class Log2(Elementwise, built_in="Log2"):
    ufunc = np.log2

    def derivative(self, node: Node, index: int) -> Node:
        return math.log2(math.e) / finite(node.inputs[0])


class Log10(Elementwise, built_in="Log10"):
    ufunc = np.log10

    def derivative(self, node: Node, index: int) -> Node:
        return math.log10(math.e) / finite(node.inputs[0])


class Log1mExp(Elementwise, built_in="Log1mExp"):
    """log(1 - exp(x))."""

    def expand(self, *inputs: Node) -> Node:
        x = inputs[0]
        return where(x > -math.log(2), log(-expm1(x)), log1p(-exp(x)))

    def derivative(self, node: Node, index: int) -> Node:
        return -1 / expm1(0 - node.inputs[0])  # not -x, which at 0 would turn the sign


class Erf(Elementwise, built_in="Erf"):
    def forward(self, *arrays: Array) -> Array:
        x = arrays[0]
        return np.fromiter(map(math.erf, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)

    def derivative(self, node: Node, index: int) -> Node:
        x = node.inputs[0]
        return 2 / math.sqrt(math.pi) * exp(-(x * x))


exp, expm1, log, log1p, log2, log10 = Exp(), Expm1(), Log(), Log1p(), Log2(), Log10()
erf = Erf()
