"""The trigonometric and hyperbolic functions, and their inverses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.graph import Node, as_node
from autograd.ops.arithmetic import sqrt
from autograd.ops.elementwise import Elementwise, where
from autograd.ops.exponential import log1p
from autograd.ops.slopes import finite, kink_slope, nonzero

__all__ = [
    "ArcCos", "ArcCosh", "ArcSin", "ArcSinh", "ArcTan", "ArcTan2", "ArcTanh", "Cos", "Cosh",
    "Hypot", "Sin", "Sinh", "Tan", "Tanh", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "cos", "cosh", "deg2rad", "hypot", "rad2deg", "sin", "sinh", "tan",
    "tanh",
]  # fmt: skip


def _one_less_square(x: Node) -> Node:
    return (1 - x) * (1 + x)  # 1 - x * x would cancel near 1


class Sin(Elementwise, built_in="Sin"):
    ufunc = np.sin

    def derivative(self, node: Node, index: int) -> Node:
        return cos(node.inputs[0])


class Cos(Elementwise, built_in="Cos"):
    ufunc = np.cos

    def derivative(self, node: Node, index: int) -> Node:
        return -sin(node.inputs[0])


class Tan(Elementwise, built_in="Tan"):
    ufunc = np.tan

    def derivative(self, node: Node, index: int) -> Node:
        return 1 + node * node


class ArcSin(Elementwise, built_in="ArcSin"):
    ufunc = np.arcsin

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / sqrt(_one_less_square(node.inputs[0]))


class ArcCos(Elementwise, built_in="ArcCos"):
    ufunc = np.arccos

    def derivative(self, node: Node, index: int) -> Node:
        return -1 / sqrt(_one_less_square(node.inputs[0]))


class ArcTan(Elementwise, built_in="ArcTan"):
    ufunc = np.arctan

    def derivative(self, node: Node, index: int) -> Node:
        x = node.inputs[0]
        return 1 / (1 + x * x)


class ArcTan2(Elementwise, built_in="ArcTan2"):
    ufunc = np.arctan2

    def derivative(self, node: Node, index: int) -> Node:
        y, x = node.inputs
        radius = nonzero(hypot(y, x))
        return (x if index == 0 else -y) / radius / radius


class Hypot(Elementwise, built_in="Hypot"):
    ufunc = np.hypot

    def derivative(self, node: Node, index: int) -> Node:
        return kink_slope(node.inputs[index] / nonzero(node), node)


class Sinh(Elementwise, built_in="Sinh"):
    ufunc = np.sinh

    def derivative(self, node: Node, index: int) -> Node:
        return cosh(node.inputs[0])


class Cosh(Elementwise, built_in="Cosh"):
    ufunc = np.cosh

    def derivative(self, node: Node, index: int) -> Node:
        return sinh(node.inputs[0])


class Tanh(Elementwise, built_in="Tanh"):
    ufunc = np.tanh

    def derivative(self, node: Node, index: int) -> Node:
        return 1 - node * node


class LogCosh(Elementwise, built_in="LogCosh"):
    """log(cosh(x))."""

    def expand(self, *inputs: Node) -> Node:
        size = abs(inputs[0])
        near_zero = log1p(2 * sinh(size / 2) ** 2)
        return where(size < 20, near_zero, size - math.log(2))

    def derivative(self, node: Node, index: int) -> Node:
        return tanh(node.inputs[0])


class ArcSinh(Elementwise, built_in="ArcSinh"):
    ufunc = np.arcsinh

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / finite(hypot(node.inputs[0], 1))


class ArcCosh(Elementwise, built_in="ArcCosh"):
    ufunc = np.arccosh

    def derivative(self, node: Node, index: int) -> Node:
        x = finite(node.inputs[0])
        return 1 / (sqrt(x - 1) * sqrt(x + 1))


class ArcTanh(Elementwise, built_in="ArcTanh"):
    ufunc = np.arctanh

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / _one_less_square(node.inputs[0])


def deg2rad(x: Any) -> Node:
    return as_node(x) * (np.pi / 180)


def rad2deg(x: Any) -> Node:
    return as_node(x) * (180 / np.pi)


sin, cos, tanh = Sin(), Cos(), Tanh()
tan, arcsin, arccos, arctan = Tan(), ArcSin(), ArcCos(), ArcTan()
arctan2, hypot, sinh, cosh = ArcTan2(), Hypot(), Sinh(), Cosh()
arcsinh, arccosh, arctanh = ArcSinh(), ArcCosh(), ArcTanh()
