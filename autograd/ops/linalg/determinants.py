"""Determinants."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.arrays import Array
from autograd.core.shapes import Shape
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import chain, where
from autograd.ops.linalg.failures import spread_nan
from autograd.ops.linalg.matrices import JointOnMatrices, OnMatrices, for_each_matrix, on_diagonal
from autograd.ops.linalg.solving import inv
from autograd.ops.shape import positions_along
from autograd.ops.slopes import Singular

__all__ = ["Det", "SlogDet", "det", "slogdet"]


class Det(OnMatrices, built_in="Det"):
    def result_shape(self, *shapes: Shape) -> Shape:
        return shapes[0][:-2]

    def forward(self, *arrays: Array) -> Any:
        determinant = np.linalg.det(arrays[0])
        return determinant if determinant.all() else np.linalg.det(spread_nan(arrays[0]))

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        return chain(for_each_matrix(grad), Cofactors()(node.inputs[0]))


class Cofactors(OnMatrices, built_in="Cofactors"):
    """The determinant's gradient, which unlike the inverse exists for singular matrices too."""

    def forward(self, *arrays: Array) -> Array:
        a = spread_nan(arrays[0])
        determinant, diagonal = np.linalg.det(a), np.eye(a.shape[-1], dtype=bool)
        singular = np.asarray(determinant == 0) & np.isfinite(a).all((-2, -1))
        invertible = np.where((determinant == 0)[..., None, None], diagonal, a)
        result: Array = determinant[..., None, None] * np.linalg.inv(invertible).mT
        if singular.any():
            u, values, vt = np.linalg.svd(a[singular])
            others = np.where(diagonal, 1, values[:, None, :]).prod(-1)
            result[singular] = np.linalg.det(u @ vt)[:, None, None] * (u * others[:, None, :]) @ vt
        return result

    def backward(self, node: Node, grad: Node, index: int) -> Node:
        # A determinant is linear in each row, so its slope along `grad` is the sum, over i, of
        # the determinants with row i taken from `grad`. This is that sum's gradient.
        copies = expand_dims(node.inputs[0], -3)
        which = expand_dims(positions_along(grad, -2), -1)
        replaced = which == positions_along(copies, -2)
        return reduce.sum(
            where(replaced, 0, self(where(replaced, grad[..., None, :, :], copies))), -3
        )


class SlogDet(JointOnMatrices, built_in="SlogDet"):
    """A determinant's sign, and the logarithm of its size."""

    def result_shapes(self, rows: int | None, columns: int | None) -> Sequence[Shape]:
        return (), ()

    def forward(self, *arrays: Array) -> Any:
        sign, size = np.linalg.slogdet(arrays[0])
        if not sign.all():
            sign, size = np.linalg.slogdet(spread_nan(arrays[0]))
        return np.where(np.isnan(size), size, sign), size

    def gradients(
        self, results: Sequence[Node], grads: Sequence[Node | None], wanted: Sequence[bool]
    ) -> list[Node | None]:
        if grads[1] is None:
            return [None]
        # The logarithm of a singular matrix is -inf and no error, so its slope is none either.
        a, singular = results[0].inputs[0], for_each_matrix(results[0]) == 0
        slope = where(singular, np.nan, inv_unless(singular, a).mT)
        return [chain(for_each_matrix(grads[1]), slope)]


def inv_unless(singular: Node, a: Node) -> Node:
    """The inverse, or the identity for a matrix that has none."""
    return inv(where(singular, on_diagonal(a), a))


class SignAndLog(NamedTuple):
    sign: Node
    logabsdet: Node


def slogdet(a: Any) -> SignAndLog:
    """The determinant's sign, and the logarithm of its absolute value."""
    sign, size = SlogDet()(a)
    return SignAndLog(Singular()(sign, sign), Singular()(size, sign))


det = Det()
