"""Eigenvalues and singular values, with their vectors.

Where two values coincide, any basis of their plane would do for the vectors. So these have no
slope there, and neither has a function that tells the two values apart.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from autograd.core.arrays import Array
from autograd.core.shapes import Shape
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import where
from autograd.ops.joining import concatenate
from autograd.ops.linalg.matrices import (
    JointOnMatrices,
    as_matrices,
    blur,
    on_diagonal,
    shorter_side,
    split_columns,
    through_spare_columns,
    unsteady,
)
from autograd.ops.selection import above_diagonal
from autograd.ops.shape import broadcast_to, shape_of

__all__ = ["Eigh", "Svd", "eigh", "eigvalsh", "svd", "svdvals"]


class Eigh(JointOnMatrices, built_in="Eigh"):
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns."""

    lower: bool  # the triangle from which LAPACK works, which decides the signs of the vectors
    signed: bool  # whether those must be NumPy's

    def result_shapes(self, rows: int | None, columns: int | None) -> Sequence[Shape]:
        return (rows,), (rows, rows)

    def forward(self, *arrays: Array) -> Any:
        return _if_finite(lambda a: np.linalg.eigh(a, "L" if self.lower else "U"), arrays[0])

    def gradients(
        self, results: Sequence[Node], grads: Sequence[Node | None], wanted: Sequence[bool]
    ) -> list[Node | None]:
        (values, vectors), (for_values, for_vectors) = _marked_eigh(*results), grads
        scales = None if for_values is None else _unless_told_apart(values, for_values)
        if for_vectors is None:
            assert scales is not None
            return [(vectors * expand_dims(scales, -2)) @ vectors.mT]
        turns = vectors.mT @ for_vectors
        inner = (turns - turns.mT) * _half_reciprocals(values, -values)
        if scales is not None:
            inner = inner + where(on_diagonal(inner), expand_dims(scales, -2), 0)
        return [vectors @ inner @ vectors.mT]


class Svd(JointOnMatrices, built_in="Svd"):
    """u, s and vh, for which a = (u * s) @ vh. If `full`, u and vh are completed to squares."""

    needs_squares: ClassVar[bool] = False

    full: bool
    signed: bool  # whether the vectors must have the signs that NumPy gives them

    def result_shapes(self, rows: int | None, columns: int | None) -> Sequence[Shape]:
        count = shorter_side(rows, columns)
        return (
            (rows, rows if self.full else count),
            (count,),
            (columns if self.full else count, columns),
        )

    def forward(self, *arrays: Array) -> Any:
        return _if_finite(lambda a: np.linalg.svd(a, self.full), arrays[0])

    def gradients(
        self, results: Sequence[Node], grads: Sequence[Node | None], wanted: Sequence[bool]
    ) -> list[Node | None]:
        (u, s, vh), (for_u, for_s, for_vh) = self.marked(*results), grads
        u, v = (split_columns(x, shape_of(s)[-1])[0] if self.full else x for x in (u, vh.mT))
        terms = []
        if for_s is not None:
            scales = _unless_told_apart(s, for_s, at_kink=(s == 0) & (for_s != 0))  # as for abs
            terms.append((u * expand_dims(scales, -2)) @ v.mT)
        if for_u is not None:
            terms.append(self._through_vectors(results[0], u, s, for_u) @ v.mT)
        if for_vh is not None:
            terms.append(u @ self._through_vectors(results[2].mT, v, s, for_vh.mT).mT)
        return [sum(terms[1:], terms[0])]

    def _through_vectors(self, whole: Node, u: Node, s: Node, grad: Node) -> Node:
        """What the left singular vectors give to the gradient of a @ v. `u` has no spare ones."""
        rows, count = shape_of(u)[-2], shape_of(s)[-1]
        for_u = split_columns(grad, count)[0] if self.full else grad
        turns = u.mT @ for_u
        result = u @ ((turns - turns.mT) * (_half_reciprocals(s, -s) + _half_reciprocals(s, s)))
        if (is_tall := rows > count) is False:
            return result
        for_u = for_u + through_spare_columns(whole, grad, count) if self.full else for_u
        return result + (for_u - u @ turns) * expand_dims(_reciprocals(s, (s != 0) & is_tall), -2)

    def marked(self, u: Node, s: Node, vh: Node) -> SVDResult:
        """The results, as they are differentiated."""
        crowded, vanishes = _crowded(s), s <= blur(s, -1)

        def marked(vectors: Node) -> Node:
            """Each row beyond the count of the values stands for one more value of 0."""
            spare = shape_of(vectors)[-2] - shape_of(s)[-1]
            jumps = crowded | (vanishes & (spare > 0))
            if self.full:
                others = reduce.any(vanishes, -1, keepdims=True) | (spare > 1)
                jumps = concatenate([jumps, broadcast_to(others, (*shape_of(s)[:-1], spare))], -1)
            return unsteady(vectors, expand_dims(jumps, -2))

        return SVDResult(marked(u), unsteady(s, False), marked(vh.mT).mT)


def _if_finite(decompose: Callable[[Array], Sequence[Array]], a: Array) -> list[Array]:
    """The results are NaN for a matrix that is not finite. LAPACK's would be anything."""
    finite = np.asarray(np.isfinite(a).all((-2, -1)))
    results = [*decompose(np.where(finite[..., None, None], a, 0))]
    for result in results:
        result[~finite] = np.nan
    return results


def _reciprocals(x: Node, wanted: Node) -> Node:
    return where(wanted, 1 / where(wanted, x, 1), 0)


def _half_reciprocals(first: Node, second: Node) -> Node:
    """0.5 / (first[j] + second[i]) at [i, j], but 0 on the diagonal and for a sum of 0."""
    sums = expand_dims(first, -2) + expand_dims(second, -1)
    return 0.5 * _reciprocals(sums, (sums != 0) & ~on_diagonal(sums))


def _crowded(values: Node) -> Node:
    """Which values have another within rounding."""
    gaps = abs(expand_dims(values, -2) - expand_dims(values, -1))
    return reduce.any((gaps <= expand_dims(blur(values, -1), -1)) & ~on_diagonal(gaps), -1)


def _unless_told_apart(values: Node, grad: Node, at_kink: Node | bool = False) -> Node:
    """`grad`, with NaN where equal values have unequal gradients."""
    (row, column), (one, other) = ([expand_dims(x, i) for i in (-2, -1)] for x in (values, grad))
    unequal = abs(one - other) > float(np.finfo(values.dtype).eps ** 0.5) * (abs(one) + abs(other))
    # As a multiple of the gradient, NaN lasts through further derivatives and in forward mode.
    no_slope = reduce.any((row == column) & unequal, -1) | at_kink
    return unsteady(where(no_slope, grad * np.nan, grad), no_slope)


class EighResult(NamedTuple):
    eigenvalues: Node
    eigenvectors: Node


class SVDResult(NamedTuple):
    U: Node
    S: Node
    Vh: Node


def _marked_eigh(values: Node, vectors: Node) -> EighResult:
    crowded = expand_dims(_crowded(values), -2)
    return EighResult(unsteady(values, False), unsteady(vectors, crowded))


def _decomposed(a: Any, triangle: str, signed: bool) -> tuple[Node, Node]:
    if not isinstance(triangle, str) or triangle.upper() not in ("L", "U"):
        raise ValueError(f'UPLO must be "L" or "U", not {triangle!r}')
    a, lower = as_matrices(a, "eigh", square=True), triangle.upper() == "L"
    read = above_diagonal(a) <= 0 if lower else above_diagonal(a) >= 0
    results: tuple[Node, Node] = Eigh(lower, signed)(where(read, a, a.mT))
    return results


def eigh(a: Any, UPLO: str = "L") -> EighResult:
    """The rising eigenvalues of a symmetric matrix, and its eigenvectors as columns.

    Only the lower triangle is read, or with "U" the upper.
    """
    return _marked_eigh(*_decomposed(a, UPLO, signed=True))


def eigvalsh(a: Any, UPLO: str = "L") -> Node:
    """The eigenvalues of `eigh`."""
    return _decomposed(a, UPLO, signed=False)[0]


def svd(
    a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    """u, s and vh, where s has the falling singular values, and a = (u * s) @ vh.

    With `full_matrices`, u has more columns or vh more rows, which make it square.
    `hermitian` is NumPy's hint, and changes nothing here.
    """
    op = Svd(bool(full_matrices), signed=True)
    return op.marked(*op(a)) if compute_uv else svdvals(a)


def svdvals(a: Any) -> Node:
    """The singular values of `svd`."""
    values: Node = Svd(full=False, signed=False)(a)[1]
    return values
