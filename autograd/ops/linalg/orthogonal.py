"""The QR factorisation."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from autograd.core.arrays import Array
from autograd.core.shapes import Shape
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.elementwise import where
from autograd.ops.joining import concatenate
from autograd.ops.linalg.matrices import (
    JointOnMatrices,
    blur,
    on_diagonal,
    shorter_side,
    split_columns,
    through_spare_columns,
    unsteady,
)
from autograd.ops.linalg.solving import SolveTriangular
from autograd.ops.selection import above_diagonal, diagonal, triu
from autograd.ops.shape import larger, positions_along, shape_of, zeros_like

__all__ = ["Qr", "qr"]


class Qr(JointOnMatrices, built_in="Qr"):
    """q with orthonormal columns, and the upper triangular r. If `full`, q is square."""

    needs_squares: ClassVar[bool] = False

    full: bool

    def result_shapes(self, rows: int | None, columns: int | None) -> Sequence[Shape]:
        count = rows if self.full else shorter_side(rows, columns)
        return (rows, count), (count, columns)

    def forward(self, *arrays: Array) -> Any:
        return np.linalg.qr(arrays[0], "complete" if self.full else "reduced")

    def gradients(
        self, results: Sequence[Node], grads: Sequence[Node | None], wanted: Sequence[bool]
    ) -> list[Node | None]:
        a, (q, r) = results[0].inputs[0], results
        for_q, for_r = (
            zeros_like(y) if g is None else g for y, g in zip(results, grads, strict=True)
        )
        rows, columns = shape_of(a)[-2:]
        count, for_r = -larger(-rows, -columns), triu(for_r)
        if self.full:
            for_q = split_columns(for_q, count)[0] + through_spare_columns(q, for_q, count)
            q = split_columns(q, count)[0]
            r, for_r = (split_columns(x.mT, count)[0].mT for x in (r, for_r))
        if (columns > count) is False:
            used = [None if g is None else x for g, x in zip(grads, (for_q, for_r), strict=True)]
            return [_through_square(q, r, *used)]
        # The columns that r has beyond its square are just q.T times those of a.
        (r, _), (for_r, for_rest), (_, rest) = (split_columns(x, count) for x in (r, for_r, a))
        square = _through_square(q, r, for_q + rest @ for_rest.mT, for_r)
        return [concatenate([square, q @ for_rest], -1)]


def _through_square(q: Node, r: Node, for_q: Node | None, for_r: Node | None) -> Node:
    """A gradient of None is 0, and saves a product."""
    mixed: Any = 0 if for_r is None else r @ for_r.mT
    mixed = mixed if for_q is None else mixed - for_q.mT @ q
    product = q @ where(above_diagonal(mixed) <= 0, mixed, mixed.mT)
    product = product if for_q is None else for_q + product
    regular = where(on_diagonal(r) & (r == 0), 1, r)  # the results are marked where it is not
    return SolveTriangular(lower=False)(regular, product.mT).mT


class QRResult(NamedTuple):
    Q: Node
    R: Node


def qr(a: Any, mode: str = "reduced") -> Any:
    """q with orthonormal columns and the upper triangular r, for which a = q @ r.

    In the mode "complete" q is square, and in the mode "r" only r is returned.
    """
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f'the mode of qr must be "reduced", "complete" or "r", not {mode!r}')
    q, r = Qr(mode == "complete")(a)
    # A column that depends on those before it may turn any way, and so may two spare ones.
    pivots = diagonal(r, 0, -2, -1)[..., None, :]
    count = shape_of(pivots)[-1]
    dependent = reduce.any(abs(pivots) <= split_columns(blur(r, -2), count)[0], -1, keepdims=True)
    loose = (positions_along(q, -1) >= count) & (shape_of(q)[-1] - count > 1)
    r = unsteady(r, dependent)
    return r if mode == "r" else QRResult(unsteady(q, dependent | loose), r)
