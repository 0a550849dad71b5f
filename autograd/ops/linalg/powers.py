"""Powers and the exponential of a matrix."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.arrays import FLOAT64, Array
from autograd.core.precision import precision
from autograd.core.shapes import Shape, ShapeError, broadcast_shapes
from autograd.graph import Node, Op, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import ceil, maximum
from autograd.ops.elementwise import cast, stop_gradient, where
from autograd.ops.exponential import log2
from autograd.ops.joining import concatenate
from autograd.ops.linalg.matrices import (
    OnMatrices,
    as_matrices,
    check_matrices,
    identity_like,
    split_columns,
)
from autograd.ops.linalg.solving import Solve, inv
from autograd.ops.logic import isfinite
from autograd.ops.reduce import as_float
from autograd.ops.shape import broadcast_to, shape_of, zeros_like

__all__ = ["Expm", "expm", "matrix_power"]

DEGREE = 13
#: The numerator of the Padé approximant to exp(x), whose denominator is the same for -x.
PADE = [math.comb(DEGREE, k) / math.perm(2 * DEGREE, k) for k in range(DEGREE + 1)]
REACH = 4.0  # the size of matrix up to which it and its derivative are as exact as float64
MOST_SQUARINGS = 1100  # enough for any finite matrix


class Squared(OnMatrices, built_in="Squared", operands=(2, 3)):
    """Each matrix, squared as often as the second input says in a matrix of one element.

    With a third input, the result is the slope of that power in this direction.
    """

    broadcasts = True

    def result_shape(self, *shapes: Shape) -> Shape:
        if shapes[1][-2:] != (1, 1):
            raise ShapeError("each matrix has one count")
        return broadcast_shapes(*shapes)

    def forward(self, *arrays: Array) -> Array:
        x, counts, *direction = map(np.array, np.broadcast_arrays(*arrays))
        for done in range(MOST_SQUARINGS if x.size else 0):
            if not (chosen := counts[..., 0, 0] >= done + 1).any():
                break
            for slope in direction:
                slope[chosen] = x[chosen] @ slope[chosen] + slope[chosen] @ x[chosen]
            x[chosen] = x[chosen] @ x[chosen]
        return direction[0] if direction else x

    def backward(self, node: Node, grad: Node, index: int) -> Node | None:
        x, counts, *direction = node.inputs
        if index == 1:
            return None
        if index == 2 or not direction:
            return self(x.mT, counts, grad)

        def blocks(diagonal: Node, corner: Node) -> Node:
            diagonal, corner = (broadcast_to(y, shape_of(grad)) for y in (diagonal, corner))
            rows = [diagonal, corner], [zeros_like(grad), diagonal]
            return concatenate([concatenate(row, -1) for row in rows], -2)

        # Any power of [[x, d], [0, x]] has that power's slope along d in its corner.
        whole = self(blocks(x.mT, direction[0].mT), counts, blocks(grad, zeros_like(grad)))
        size = shape_of(node)[-1]
        return split_columns(split_columns(whole, size)[1].mT, size)[0].mT


class Expm(Op, built_in="Expm"):
    """The matrix is halved until a Padé approximant serves, which is then squared as often."""

    def expand(self, *inputs: Node) -> Node:
        check_matrices(inputs[0], square=True)
        a = cast(inputs[0], FLOAT64)
        count = _halvings(stop_gradient(a))
        a = a * 0.5**count
        a2 = a @ a
        a4 = a2 @ a2
        a6, identity = a4 @ a2, identity_like(a)

        def polynomial(c: Sequence[float]) -> Node:
            high = a6 @ (c[6] * a6 + c[5] * a4 + c[4] * a2)
            return high + c[3] * a6 + c[2] * a4 + c[1] * a2 + c[0] * identity

        even, odd = polynomial(PADE[::2]), a @ polynomial(PADE[1::2])
        return cast(Squared()(Solve()(even - odd, even + odd), count), inputs[0].dtype)


def _halvings(a: Node) -> Node:
    """By the fourth and fifth powers: the norm can be far larger, and each squaring rounds."""
    row = reduce.sum(abs(a), -2, keepdims=True)
    norm = reduce.Supremum.over(row, -1, True)
    unit, row, sizes = abs(a) / norm, row / norm, []
    for power in range(2, 6):
        row = row @ unit
        sizes.append(log2(maximum(reduce.Supremum.over(row, -1, True), 1e-250)) / power)
    count = ceil(log2(norm / REACH) + maximum(*sizes[-2:]))
    return where(isfinite(count) & (count > 0), count, 0)


def expm(a: Any) -> Node:
    """The exponential of a square matrix."""
    return Expm()(as_float(a))


@precision(None)
def matrix_power(a: Any, n: int) -> Node:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
    a = as_node(a)
    as_matrices(a, "matrix_power", square=True)
    if isinstance(n, float):
        raise TypeError(f"the exponent of matrix_power must be an integer, not {n!r}")
    if (n := operator.index(n)) == 0:
        return identity_like(a)
    base = result = inv(a) if n < 0 else a
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return result
