"""What a kernel computes at one point of its axes: a scalar expression over loads."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

import numpy as np

from autograd.core.arrays import INT64, DType
from autograd.core.shapes import Fed, exact, stretches
from autograd.graph import Node
from autograd.rewrite.simplify import sizes

if TYPE_CHECKING:
    from autograd.compiler.emit.values import Value


class Role(Enum):
    GIVEN = auto()  # a leaf
    TEMPORARY = auto()
    OUTPUT = auto()
    UPDATE = auto()  # a variable's next value
    TAPE = auto()  # a loop's stack whose length is a value: it gets its memory as the loop begins


@dataclass(eq=False)
class Buffer:
    """Memory for the value of `node`. Strides count elements."""

    node: Node
    strides: tuple[int, ...]
    role: Role = Role.TEMPORARY
    #: For a value that is made in place, the buffer of the old one.
    overwrites: Buffer | None = None

    @property
    def shape(self) -> tuple[int, ...]:
        return sizes(self.node)

    @property
    def length(self) -> int:
        """How many elements lie between the first and the last, both included."""
        pairs = zip(self.shape, self.strides, strict=True)
        return 0 if 0 in self.shape else 1 + sum((size - 1) * stride for size, stride in pairs)

    @property
    def bytes(self) -> int:
        return self.length * self.node.dtype.itemsize

    @property
    def home(self) -> Buffer:
        home = self
        while home.overwrites is not None:
            home = home.overwrites
        if home is not self:
            self.overwrites = home  # so that a long chain is walked only once
        return home


def strides_for(shape: Sequence[int], pitch: int | None = None) -> tuple[int, ...]:
    """Row-major strides, with the rows `pitch` elements apart."""
    strides = [1]
    for size in reversed([*shape[1:-1], pitch or shape[-1]] if len(shape) > 1 else []):
        strides.append(strides[-1] * size)
    return tuple(reversed(strides)) if shape else ()


@dataclass(eq=False)
class ScalarOp:
    """An elementwise op that kernels can do. `SCALAR_OPS` in emit/elementwise.py has them all."""

    name: str  # that of NumPy's ufunc, if there is one
    cost: int  # roughly, in simple vector instructions
    emit: Callable[..., Value]
    kinds: str = "biuf"  # of the dtypes that it serves
    is_long: bool = False  # whether code for a single lane calls it, instead of holding a copy


class Expr:
    """One operation on scalars. Equal expressions are one object (see `Expressions`)."""

    dtype: DType = INT64
    args: tuple[Expr, ...] = ()  # the expressions among its fields
    cost: int
    serial: int


class Number(Expr):
    def __init__(self, bits: bytes, dtype: DType) -> None:
        self.bits, self.dtype, self.cost = bits, dtype, 0


class Axis(Expr):
    """The kernel's index along one axis, which lies in range(size)."""

    def __init__(self, number: int, size: int) -> None:
        self.number, self.size, self.cost = number, size, 0


class Clamp(Expr):
    """A computed index, made safe to use whatever its value: it is held to range(size)."""

    def __init__(self, position: Expr, size: int, quotient: tuple[Linear, int] | None) -> None:
        self.size, self.args, self.cost = size, (position,), 1
        self.quotient = quotient  # a distance and a step, if it is used only where they divide


class Linear(Expr):
    """`constant` plus each of `terms` times its coefficient."""

    def __init__(self, constant: int, terms: tuple[Axis | Clamp, ...], *coefficients: int) -> None:
        self.constant, self.args, self.cost = constant, terms, 0
        self.terms = dict(zip(terms, coefficients, strict=True))

    def stride(self, axis: int) -> int:
        """The coefficient of an axis."""
        for term, coefficient in self.terms.items():
            if isinstance(term, Axis) and term.number == axis:
                return coefficient
        return 0

    def bounds(self) -> tuple[int, int]:
        """The lowest and highest values."""
        low = high = self.constant
        for term, coefficient in self.terms.items():
            reach = coefficient * max(0, term.size - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high


class Load(Expr):
    """An element of `buffer`. Where `guard` is false, nothing is read."""

    def __init__(self, buffer: Buffer, offset: Linear, guard: Expr | None) -> None:
        self.buffer, self.offset, self.guard, self.dtype = buffer, offset, guard, buffer.node.dtype
        self.args, self.cost = (offset,) if guard is None else (offset, guard), 1


class Apply(Expr):
    def __init__(self, op: ScalarOp, dtype: DType, operands: tuple[Expr, ...]) -> None:
        self.op, self.dtype, self.args, self.cost = op, dtype, operands, op.cost


class Reduce(Expr):
    """`start`, combined with `term` at every point of the reduced axes."""

    def __init__(self, combine: ScalarOp, start: Number, term: Expr) -> None:
        self.combine, self.start = combine, start
        self.dtype, self.args, self.cost = term.dtype, (term,), 1


class Product(Expr):
    """The sum of `left * right` over the reduced axis, as part of a matrix product."""

    def __init__(self, left: Load, right: Load, dtype: DType, rounds: bool) -> None:
        self.left, self.right = left, right
        self.rounds = rounds  # its factors to bfloat16
        self.dtype, self.args, self.cost = dtype, (left, right), 1


Index = tuple[Linear, ...]  # one for each axis of an array
Kind = TypeVar("Kind", bound=Expr)
Fields = TypeVarTuple("Fields")


class Expressions:
    """Makes expressions, each only once, so that `is` tells whether two are equal."""

    def __init__(self, scalar_ops: Mapping[str, ScalarOp]) -> None:
        self.scalar_ops = scalar_ops
        self._made: dict[Hashable, Expr] = {}
        self.zero = self.linear([])

    def make(self, kind: Callable[[*Fields], Kind], *fields: *Fields) -> Kind:
        key = kind, exact(fields)
        if (expr := self._made.get(key)) is None:
            expr = self._made[key] = kind(*fields)
            expr.serial = len(self._made)
        return expr  # type: ignore[return-value]

    def number(self, value: object, dtype: DType) -> Number:
        return self.make(Number, np.array(value, dtype).tobytes(), dtype)

    def apply(self, name: str, dtype: DType, *operands: Expr) -> Expr:
        return self.make(Apply, self.scalar_ops[name], dtype, operands)

    def cast(self, value: Expr, dtype: DType) -> Expr:
        return value if value.dtype == dtype else self.apply("cast", dtype, value)

    def clamp(self, index: Expr, size: int, quotient: tuple[Linear, int] | None = None) -> Linear:
        return self._alone(self.make(Clamp, index, size, quotient))

    def _alone(self, term: Axis | Clamp) -> Linear:
        return self.make(Linear, 0, (term,), 1)

    def linear(self, parts: Iterable[tuple[Linear, int]], constant: int = 0) -> Linear:
        """`constant` plus each part times its factor."""
        coefficients: dict[Axis | Clamp, int] = {}
        for part, factor in parts:
            if part.constant or isinstance(part.constant, Fed):
                constant = constant + part.constant * factor
            for term, coefficient in part.terms.items():
                coefficients[term] = coefficients.get(term, 0) + coefficient * factor
        terms = tuple(sorted(coefficients, key=lambda term: term.serial))
        return self.make(Linear, constant, terms, *[coefficients[term] for term in terms])

    def axis(self, number: int, size: int) -> Linear:
        """No code holds its size, so a fed axis and a declared one are alike, and may fuse."""
        return self._alone(self.make(Axis, number, int(size)))

    def axes(self, shape: Sequence[int], first: int = 0) -> tuple[Index, tuple[int, ...]]:
        """An index that runs over `shape`, and its axes' extents. A declared 1 needs no axis."""
        index: list[Linear] = []
        extents: list[int] = []
        for size in shape:
            index.append(self.zero if stretches(size) else self.axis(first + len(extents), size))
            extents += [] if stretches(size) else [size]
        return tuple(index), tuple(extents)

    def load(self, buffer: Buffer, offset: Linear, guard: Expr | None = None) -> Load:
        if Clamp in map(type, offset.terms):
            offset = self.linear(map(self._undivided, offset.terms.items()), offset.constant)
        if guard is not None:
            low, high = offset.bounds()
            guard = guard if low < 0 or high >= buffer.length else None
        return self.make(Load, buffer, offset, guard)

    def _undivided(self, part: tuple[Axis | Clamp, int]) -> tuple[Linear, int]:
        """So many steps times their length is the distance again, which needs no gather."""
        term, coefficient = part
        if isinstance(term, Clamp) and term.quotient:
            distance, step = term.quotient
            if coefficient % step == 0:
                return distance, coefficient // step
        return self._alone(term), coefficient

    def element(self, buffer: Buffer, index: Index, guard: Expr | None = None) -> Load:
        return self.load(buffer, self.linear(zip(index, buffer.strides, strict=True)), guard)
