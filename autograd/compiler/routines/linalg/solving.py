"""Large systems and determinants. LAPACK factors each matrix once, for all the ops that need it."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, NamedTuple

import numpy as np

from autograd.compiler.ir.expressions import Expr, Index
from autograd.compiler.ir.routines import Strided
from autograd.compiler.plan.recipes import Planner
from autograd.compiler.routines.frame import Elements, Frame
from autograd.compiler.routines.lapack import INT32, THREADED_SIZE, by_columns, lapack
from autograd.compiler.routines.linalg.substitution import Triangle, invert, substitute
from autograd.core.arrays import BOOL, FLOAT64, INT64
from autograd.core.shapes import exact, stretches
from autograd.graph import Node
from autograd.ops.axes import Transpose
from autograd.ops.elementwise import Where
from autograd.rewrite.simplify import sizes

_L, _U = Triangle(lower=True, unit=True), Triangle(lower=False)


class _LU(NamedTuple):
    """Row `order[i]` of each matrix is row i of L @ U, which `factors` holds in one."""

    factors: Strided
    order: Strided
    zeros: Strided  # how many of the first i pivots are 0, for i up to all of them
    sign: Strided  # of the determinant without those, as is the next
    logarithm: Strided


def _factored(plan: Planner, a: Node) -> _LU:
    if (_LU, a) not in plan.shared:
        *stack, size, _ = shape = sizes(a)
        lu = plan.shared[_LU, a] = _LU(
            plan.temporary(shape, FLOAT64, by_columns(a.ndim)).each(2),
            *[plan.temporary((*stack, count), INT64).each(1) for count in (size, size + 1)],
            *[plan.temporary(stack, FLOAT64).each(0) for _ in range(2)],
        )
        plan.call(
            _factor,
            *lu,
            _begin(plan, a, lu),
            plan.scratch([size], INT32),
            writes=lu,
            nanoseconds=size**2 * (4 + size / 60),
            shared=size < THREADED_SIZE,
        )
    found: _LU = plan.shared[_LU, a]
    return found


def _begin(plan: Planner, a: Node, lu: _LU) -> Strided | None:
    """Copy `a` to where it is factored. If only some matrices need that, say which.

    The gradient of `slogdet` inverts matrices that have been factored, but replaces singular ones.
    """
    known = plan.shared.get((_LU, a.inputs[2])) if isinstance(a.op, Where) else None
    if known is None or exact(a.inputs[2].shape) != exact(a.shape) or not _per_matrix(a.inputs[0]):
        plan.copy(a, lu.factors)
        return None
    e, replaced = plan.expressions, plan.temporary((*sizes(a)[:-2], 1, 1), BOOL)
    plan.copy(a.inputs[0], replaced)

    def factors(at: Index) -> Expr:
        choices = e.cast(e.at(a, at), FLOAT64), plan.element(known.factors, at)
        return e.apply("where", FLOAT64, plan.element(replaced, at), *choices)

    plan.fill(lu.factors, factors)
    for array, source in zip(lu[1:], known[1:], strict=True):
        plan.fill(array, functools.partial(plan.element, source))
    return replaced.each(2)


def _per_matrix(condition: Node) -> bool:
    return all(map(stretches, sizes(condition)[-2:]))


def _factor(b: Frame, *arrays: Any) -> None:
    *lu, wanted, swaps = arrays
    with b.when(wanted[0, 0]) if wanted else contextlib.nullcontext():
        _eliminate(b, swaps, *lu)


def _eliminate(
    b: Frame,
    swaps: Elements,
    factors: Elements,
    order: Elements,
    zeros: Elements,
    sign: Elements,
    logarithm: Elements,
) -> None:
    size = factors.shape[0]
    lapack(b, "dgetrf", size, size, factors, swaps)
    _spread_nan(b, factors)
    with b.loop(0, size) as rows:
        order[rows.index] = rows.index
    zeros[0] = 0
    with b.loop(0, size, carried=[b.constant(1, FLOAT64), b.constant(0, FLOAT64)]) as rows:
        i, (product, total) = rows.index, rows.carried
        other = b.intrinsic("umin", swaps[i].cast(INT64) - 1, size - 1)  # a NaN may mislead LAPACK
        order[i], order[other] = order[other], order[i]
        is_zero = factors[i, i].equals(0)
        zeros[i + 1] = zeros[i] + is_zero.cast(INT64)
        pivot = is_zero.select(1, factors[i, i])
        flips = (pivot < 0) ^ other.differs(i)
        rows.carried = [flips.select(-product, product), total + b.libm("log", abs(pivot))]
    product, logarithm[()] = rows.carried
    sign[()] = rows.carried[1].differs(rows.carried[1]).select(np.nan, product)


def _spread_nan(b: Frame, factors: Elements) -> None:
    """LAPACK may take a pivot of 0 beside a NaN. Then all become NaN, or it would be singular."""
    size = factors.shape[0]
    with b.loop(0, size, carried=[b.constant(False, BOOL)]) as pivots:
        pivots.carried = [pivots.carried[0] | factors[pivots.index, pivots.index].equals(0)]
    with b.when(pivots.carried[0]), b.each_index(factors.shape) as at:
        element = factors.T[at]
        with b.when(element.differs(element)), b.loop(0, size) as pivots:
            factors[pivots.index, pivots.index] = np.nan


def _regular(plan: Planner, lu: _LU, matrix: Index) -> Expr:
    """Whether no pivot of this matrix is 0."""
    e = plan.expressions
    count = plan.element(lu.zeros, (*matrix, e.linear([], lu.factors.shape[-1])))
    return e.apply("equal", BOOL, count, e.number(0, INT64))


def solve(plan: Planner) -> None:
    a, right, x = plan.inputs[0], plan.read(plan.inputs[1]), plan.result()
    swapped = *range(a.ndim - 2), a.ndim - 1, a.ndim - 2
    # A gradient solves with the transpose of a matrix that has been factored already.
    if isinstance(a.op, Transpose) and a.op.axes == swapped and (_LU, a.inputs[0]) in plan.shared:
        lu = _factored(plan, a.inputs[0])
        triangles = [Triangle(not lower, unit) for lower, unit in (_U, _L)]
        substitute(plan, lu.factors.mT, triangles, right, x, put_at=lu.order)
    else:
        lu = _factored(plan, a)
        substitute(plan, lu.factors, (_L, _U), right, x, taken_from=lu.order)
    plan.check(lu.sign.shape, lambda matrix: _regular(plan, lu, matrix))


def inv(plan: Planner) -> None:
    lu = _factored(plan, plan.inputs[0])
    invert(plan, lu.factors, (_L, _U), plan.result(order=by_columns(plan.node.ndim)), lu.order)
    plan.check(lu.sign.shape, lambda matrix: _regular(plan, lu, matrix))


def _or(plan: Planner, condition: Expr, value: Expr, otherwise: float) -> Expr:
    e = plan.expressions
    return e.apply("where", FLOAT64, condition, value, e.number(otherwise, FLOAT64))


def _times_determinant(plan: Planner, lu: _LU, matrix: Index, x: Expr) -> Expr:
    """Without the pivots that are 0, and by its root twice, lest it overflow too soon."""
    times = functools.partial(plan.expressions.apply, "multiply", FLOAT64)
    half = times(plan.element(lu.logarithm, matrix), plan.expressions.number(0.5, FLOAT64))
    root = plan.expressions.apply("exp", FLOAT64, half)
    return times(times(x, times(plan.element(lu.sign, matrix), root)), root)


def det(plan: Planner) -> None:
    lu, one = _factored(plan, plan.inputs[0]), plan.expressions.number(1, FLOAT64)
    plan.fill(
        plan.result(),
        lambda at: _or(plan, _regular(plan, lu, at), _times_determinant(plan, lu, at, one), 0),
    )


def slogdet(plan: Planner) -> None:
    lu = _factored(plan, plan.inputs[0])

    def fill(place: int, regular: Strided, singular: float) -> None:
        plan.fill(
            plan.result(place),
            lambda at: _or(plan, _regular(plan, lu, at), plan.element(regular, at), singular),
        )

    for place, values in enumerate([(lu.sign, 0), (lu.logarithm, -np.inf)]):
        if plan.wants(place):
            fill(place, *values)


def cofactors(plan: Planner) -> None:
    """As for a small matrix, each term that would have a pivot of 0 as a factor is left out."""
    e, lu, shape = plan.expressions, _factored(plan, plan.inputs[0]), sizes(plan.node)
    end = e.linear([], shape[-1])

    def unless_zero(value: Expr, at: Index, pivots: Index) -> Expr:
        before, after = (plan.element(lu.zeros, (*at[:-2], bound)) for bound in pivots)
        return _or(plan, e.apply("less_equal", BOOL, after, before), value, 0)

    def upper(at: Index) -> Expr:
        value = plan.element(lu.factors, at)
        is_zero = e.apply("equal", BOOL, value, e.number(0, FLOAT64))
        on_diagonal = e.apply("bitwise_and", BOOL, e.apply("equal", BOOL, *at[-2:]), is_zero)
        kept = unless_zero(value, at, (e.linear([(at[-2], 1)], 1), at[-1]))
        return _or(plan, e.apply("invert", BOOL, on_diagonal), kept, 1)

    def right(at: Index) -> Expr:
        return unless_zero(plan.element(halfway, at), at, (e.linear([(at[-2], 1)], 1), end))

    def transposed(at: Index) -> Expr:
        value = _times_determinant(plan, lu, at[:-2], plan.element(adjugate.mT, at))
        return unless_zero(value, at, (e.zero, at[-1]))

    halfway, triangle = (plan.temporary(shape, FLOAT64, by_columns(len(shape))) for _ in range(2))
    masked, adjugate = (plan.temporary(shape, FLOAT64) for _ in range(2))
    invert(plan, lu.factors, [_L], halfway, lu.order)
    plan.fill(masked, right)
    plan.fill(triangle, upper)
    substitute(plan, triangle, [_U], masked, adjugate)
    plan.fill(plan.result(order=by_columns(len(shape))), transposed)


def solve_triangular(plan: Planner) -> None:
    e, (a, right) = plan.expressions, map(plan.read, plan.inputs)

    def is_regular(at: Index) -> Expr:
        return e.apply("not_equal", BOOL, plan.element(a, (*at, at[-1])), e.number(0, a.dtype))

    plan.check(a.shape[:-1], is_regular)
    substitute(plan, a, [Triangle(plan.op.lower)], right, plan.result())
