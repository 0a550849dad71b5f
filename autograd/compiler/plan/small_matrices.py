"""Small matrices factored in straight-line code: each element is an expression of its own.

Pivoting is a choice by `where`, so the code has no branch, and serves a vector of matrices as
well as one. Equal expressions are one object, so two ops on one matrix share its elimination.
As in NumPy, the arithmetic is in float64 whatever the dtype.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from autograd.compiler.ir.expressions import Expr, Expressions
from autograd.compiler.plan.buffering import own_op
from autograd.core.arrays import BOOL, FLOAT64, Array, DType
from autograd.graph import Node, Op
from autograd.ops.linalg.determinants import Cofactors, Det, SlogDet
from autograd.ops.linalg.orthogonal import Qr
from autograd.ops.linalg.solving import Cholesky, Inv, Solve, SolveTriangular
from autograd.rewrite.simplify import sizes

LARGEST = 8  # rows, and columns of a right-hand side: the code grows with the cube of this
MODERATE = 1e38  # a product of LARGEST numbers within this factor of 1 stays a normal float64


class _Scalar:
    """An expression with Python's operators."""

    def __init__(self, maker: Expressions, expr: Expr) -> None:
        self.maker, self.expr = maker, expr

    def number(self, value: float) -> _Scalar:
        return _Scalar(self.maker, self.maker.number(value, FLOAT64))

    def apply(self, name: str, *others: _Scalar | float, dtype: DType | None = None) -> _Scalar:
        operands = [(x if isinstance(x, _Scalar) else self.number(x)).expr for x in (self, *others)]
        dtype = operands[-1].dtype if dtype is None else dtype
        return _Scalar(self.maker, self.maker.apply(name, dtype, *operands))

    def compare(self, name: str, other: _Scalar | float) -> _Scalar:
        return self.apply(name, other, dtype=BOOL)

    def select(self, if_true: _Scalar | float, if_false: _Scalar | float) -> _Scalar:
        return self.apply("where", if_true, if_false)

    def __sub__(self, other: _Scalar) -> _Scalar:
        return self.apply("subtract", other)

    def __mul__(self, other: _Scalar) -> _Scalar:
        return self.apply("multiply", other)

    def __truediv__(self, other: _Scalar) -> _Scalar:
        return self.apply("divide", other)

    def __and__(self, other: _Scalar) -> _Scalar:
        return self.apply("bitwise_and", other)

    def __abs__(self) -> _Scalar:
        return self.apply("absolute")


Matrix = list[list[_Scalar]]
Outcome = tuple[list[Any], _Scalar | None]  # a matrix or a scalar for each result, and `ok`


def _all(conditions: Iterable[_Scalar]) -> _Scalar:
    return functools.reduce(operator.and_, conditions)


def _sum(terms: Iterable[_Scalar]) -> _Scalar:
    return functools.reduce(lambda x, y: x.apply("add", y), terms)


def _less(row: Sequence[_Scalar], factor: _Scalar, other: Sequence[_Scalar]) -> list[_Scalar]:
    """`row - factor * other`."""
    return [x - factor * y for x, y in zip(row, other, strict=True)]


def _swap_if(condition: _Scalar, rows: Matrix, first: int, second: int) -> None:
    pairs = [*zip(rows[first], rows[second], strict=True)]
    rows[first] = [x if x.expr is y.expr else condition.select(y, x) for x, y in pairs]
    rows[second] = [x if x.expr is y.expr else condition.select(x, y) for x, y in pairs]


def _substituted(a: Matrix, diagonal: Sequence[_Scalar], b: Matrix, lower: bool) -> Matrix:
    """The solution for one triangle of `a`, with this diagonal."""
    x, order = [*b], range(len(a))[:: 1 if lower else -1]
    for count, i in enumerate(order):
        for k in order[:count]:
            x[i] = _less(x[i], a[i][k], x[k])
        x[i] = [value / diagonal[i] for value in x[i]]
    return x


class _Elimination:
    """Gaussian elimination with partial pivoting. Nothing uses the part of `upper` below it."""

    def __init__(self, a: Matrix) -> None:
        self.upper = upper = [*a]
        self._swaps: dict[tuple[int, int], _Scalar] = {}
        self._factors: dict[tuple[int, int], _Scalar] = {}
        self.regular: list[_Scalar] = []  # whether each pivot is other than 0
        self.pivots: list[_Scalar] = []  # with 1 in place of 0
        for k in range(len(a)):
            for i in range(k + 1, len(a)):
                self._swaps[k, i] = abs(upper[i][k]).compare("greater", abs(upper[k][k]))
                _swap_if(self._swaps[k, i], upper, k, i)
            self.regular.append(upper[k][k].compare("not_equal", 0))
            self.pivots.append(self.regular[k].select(upper[k][k], 1))
            for i in range(k + 1, len(a)):
                self._factors[k, i] = upper[i][k] / self.pivots[k]
                upper[i] = _less(upper[i], self._factors[k, i], upper[k])
        last = upper[-1][-1]  # any NaN reaches it, and a matrix with one is not known as singular
        self.ok = _all(self.regular).apply("bitwise_or", last.compare("not_equal", last))

    def applied_to(self, b: Matrix) -> Matrix:
        """`b` after the same operations on its rows."""
        b = [*b]
        for k in range(len(b)):
            for i in range(k + 1, len(b)):
                _swap_if(self._swaps[k, i], b, k, i)
            for i in range(k + 1, len(b)):
                b[i] = _less(b[i], self._factors[k, i], b[k])
        return b

    def solve(self, b: Matrix) -> Matrix:
        return _substituted(self.upper, self.pivots, self.applied_to(b), lower=False)

    def identity(self) -> Matrix:
        rows = range(len(self.upper))
        return [[self.ok.number(i == j) for j in rows] for i in rows]

    def signed(self, factors: Iterable[_Scalar]) -> _Scalar:
        """Their product, negated for each swap."""
        flips = [swap.select(-1, 1) for swap in self._swaps.values()]
        return functools.reduce(operator.mul, [*factors, *flips])

    def sign(self) -> _Scalar:
        """Of the determinant without the pivots that are 0, as is all that follows."""
        return self.signed(pivot.apply("sign") for pivot in self.pivots)

    def logarithm(self) -> _Scalar:
        return _sum(abs(pivot).apply("log") for pivot in self.pivots)

    def times_determinant(self, x: _Scalar) -> _Scalar:
        """Extreme pivots go by logarithms, so that nothing overflows before the result does."""
        sizes = [abs(pivot) for pivot in self.pivots]
        safe = _all(x.compare("less", MODERATE) & x.compare("greater", 1 / MODERATE) for x in sizes)
        root = safe.select(1, (self.logarithm() * x.number(0.5)).apply("exp"))
        return x * safe.select(self.signed(self.pivots), self.sign() * root) * root


def _solve(op: Op, a: Matrix, b: Matrix) -> Outcome:
    elimination = _Elimination(a)
    return [elimination.solve(b)], elimination.ok


def _inv(op: Op, a: Matrix) -> Outcome:
    elimination = _Elimination(a)
    return [elimination.solve(elimination.identity())], elimination.ok


def _det(op: Op, a: Matrix) -> Outcome:
    elimination = _Elimination(a)
    value = elimination.times_determinant(a[0][0].number(1))
    return [elimination.ok.select(value, 0)], None


def _slogdet(op: Op, a: Matrix) -> Outcome:
    elimination = _Elimination(a)
    ok = elimination.ok
    return [ok.select(elimination.sign(), 0), ok.select(elimination.logarithm(), -np.inf)], None


def _cofactors(op: Op, a: Matrix) -> Outcome:
    """The inverse times the determinant, less each term with a pivot of 0 as a factor."""
    elimination, size = _Elimination(a), len(a)

    def unless_zero(row: Sequence[_Scalar], pivots: slice) -> list[_Scalar]:
        regular = elimination.regular[pivots]
        return [_all(regular).select(x, 0) for x in row] if regular else [*row]

    upper = [
        [unless_zero([x], slice(i + 1, k))[0] for k, x in enumerate(row)]
        for i, row in enumerate(elimination.upper)
    ]
    b = elimination.applied_to(elimination.identity())
    b = [unless_zero(row, slice(i + 1, size)) for i, row in enumerate(b)]
    x, scaled = _substituted(upper, elimination.pivots, b, False), elimination.times_determinant
    adjugate = [unless_zero([*map(scaled, row)], slice(i)) for i, row in enumerate(x)]
    return [[*zip(*adjugate, strict=True)]], None


def _cholesky(op: Op, a: Matrix) -> Outcome:
    factor, positive = [[x.number(0) for x in row] for row in a], []
    for j, i in itertools.combinations_with_replacement(range(len(a)), 2):
        rest = functools.reduce(
            operator.sub, [factor[i][k] * factor[j][k] for k in range(j)], a[i][j]
        )
        factor[i][j] = rest.apply("sqrt") if i == j else rest / factor[j][j]
        positive += [rest.compare("less_equal", 0).apply("invert")] * (i == j)  # NaN is no failure
    return [factor], _all(positive)


def _solve_triangular(op: SolveTriangular, a: Matrix, b: Matrix) -> Outcome:
    diagonal = [row[i] for i, row in enumerate(a)]
    ok = _all(x.compare("not_equal", 0) for x in diagonal)
    return [_substituted(a, diagonal, b, op.lower)], ok


def _qr(op: Qr, a: Matrix) -> Outcome:
    """By Householder's reflections, with the signs that LAPACK chooses."""
    rows, zero = len(a), a[0][0].number(0)
    count = rows if op.full else min(rows, len(a[0]))
    columns, mirrors = [[*column] for column in zip(*a, strict=True)], []

    def reflected(column: list[_Scalar], normal: list[_Scalar], scale: _Scalar) -> list[_Scalar]:
        kept, moved = column[: -len(normal)], column[-len(normal) :]
        return kept + _less(moved, scale * _sum(map(operator.mul, normal, moved)), normal)

    for k in range(min(rows - 1, len(columns))):
        top, *below = part = columns[k][k:]
        unit = functools.reduce(lambda x, y: x.apply("maximum", y), map(abs, part))
        length = unit * _sum([(x / unit) * (x / unit) for x in part]).apply("sqrt")
        is_done = _all(x.compare("equal", 0) for x in below)
        image = is_done.select(top, length.apply("copysign", top.apply("negative")))
        normal = [top.number(1), *[is_done.select(0, x / (top - image)) for x in below]]
        mirrors.append((normal, is_done.select(0, (image - top) / image)))
        columns[k][k:] = [image, *[zero] * len(below)]
        columns[k + 1 :] = [reflected(column, *mirrors[k]) for column in columns[k + 1 :]]
    q = [[zero.number(i == j) for i in range(rows)] for j in range(count)]
    for k, mirror in reversed([*enumerate(mirrors)]):
        q[k:] = [reflected(column, *mirror) for column in q[k:]]
    return [[*zip(*q, strict=True)], [*zip(*columns, strict=True)][:count]], None


_RULES: dict[type[Op], Callable[..., Outcome]] = {
    Solve: _solve,
    Inv: _inv,
    Det: _det,
    SlogDet: _slogdet,
    Cofactors: _cofactors,
    Cholesky: _cholesky,
    SolveTriangular: _solve_triangular,
    Qr: _qr,
}


def can_unroll(node: Node) -> bool:
    """Whether `unrolled` serves this lowered node, for one matrix of any stack that it has."""
    return type(own_op(node)) in _RULES and all(
        0 < size <= LARGEST for x in node.inputs for size in sizes(x)[-2:]
    )


def unrolled(
    expressions: Expressions, node: Node, operands: Sequence[Array]
) -> tuple[list[Array], Expr | None]:
    """The results of the node's op, given one matrix of expressions for each of its inputs.

    Each result is an array of expressions, which has no axes for a determinant. With them comes
    the condition that the interpreter would not raise, if it ever does.
    """
    op = own_op(node)
    matrices = [
        [[_Scalar(expressions, expressions.cast(x, FLOAT64)) for x in row] for row in operand]
        for operand in operands
    ]
    results, ok = _RULES[type(op)](op, *matrices)
    narrowed = np.vectorize(lambda x: expressions.cast(x.expr, node.dtype), [object])
    return [narrowed(np.array(x, object)) for x in results], None if ok is None else ok.expr
