"""The rarer trigonometric and hyperbolic functions, and all their inverses."""

from __future__ import annotations

from typing import Any

import numpy as np

from autograd.graph import Node, as_node
from autograd.ops.arithmetic import sqrt
from autograd.ops.elementwise import Elementwise, where


def _one_less_square(x: Node) -> Node:
    return (1 - x) * (1 + x)  # 1 - x * x would cancel near 1


def _nonzero(radius: Node) -> Node:
    return where(radius == 0, 1, radius)  # so that slopes at the origin are 0, not 0 / 0


class Tan(Elementwise):
    ufunc = np.tan

    def derivative(self, node: Node, index: int) -> Node:
        return 1 + node * node


class ArcSin(Elementwise):
    ufunc = np.arcsin

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / sqrt(_one_less_square(node.inputs[0]))


class ArcCos(Elementwise):
    ufunc = np.arccos

    def derivative(self, node: Node, index: int) -> Node:
        return -1 / sqrt(_one_less_square(node.inputs[0]))


class ArcTan(Elementwise):
    ufunc = np.arctan

    def derivative(self, node: Node, index: int) -> Node:
        x = node.inputs[0]
        return 1 / (1 + x * x)


class ArcTan2(Elementwise):
    ufunc = np.arctan2

    def derivative(self, node: Node, index: int) -> Node:
        y, x = node.inputs
        radius = _nonzero(hypot(y, x))
        return (x if index == 0 else -y) / radius / radius


class Hypot(Elementwise):
    ufunc = np.hypot

    def derivative(self, node: Node, index: int) -> Node:
        return node.inputs[index] / _nonzero(node)


class Sinh(Elementwise):
    ufunc = np.sinh

    def derivative(self, node: Node, index: int) -> Node:
        return cosh(node.inputs[0])


class Cosh(Elementwise):
    ufunc = np.cosh

    def derivative(self, node: Node, index: int) -> Node:
        return sinh(node.inputs[0])


class ArcSinh(Elementwise):
    ufunc = np.arcsinh

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / hypot(node.inputs[0], 1)


class ArcCosh(Elementwise):
    ufunc = np.arccosh

    def derivative(self, node: Node, index: int) -> Node:
        x = node.inputs[0]
        return 1 / (sqrt(x - 1) * sqrt(x + 1))


class ArcTanh(Elementwise):
    ufunc = np.arctanh

    def derivative(self, node: Node, index: int) -> Node:
        return 1 / _one_less_square(node.inputs[0])


def deg2rad(x: Any) -> Node:
    return as_node(x) * (np.pi / 180)


def rad2deg(x: Any) -> Node:
    return as_node(x) * (180 / np.pi)


tan, arcsin, arccos, arctan = Tan(), ArcSin(), ArcCos(), ArcTan()
arctan2, hypot, sinh, cosh = ArcTan2(), Hypot(), Sinh(), Cosh()
arcsinh, arccosh, arctanh = ArcSinh(), ArcCosh(), ArcTanh()
