"""What a kernel computes at one point of its axes: a scalar expression over loads."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autograd.arrays import INT64, DType
from autograd.graph import Node
from autograd.rewrite.simplify import sizes
from autograd.shapes import Fed, stretches


@dataclass(eq=False)
class Buffer:
    """Memory for the value of `node`. Strides count elements."""

    node: Node
    strides: tuple[int, ...]
    #: "given" (a leaf), "temporary", "output", or "update" (a variable's next value).
    role: str = "temporary"
    #: For an update that is made in place, the variable's own buffer.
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
        return self.overwrites or self


class Expr:
    """One operation on scalars. Equal expressions are one object (see `Expressions`).

    op         args                 detail
    axis       -                    its number and extent
    linear     axes and clamps      a constant, and a coefficient for each arg
    clamp      an index             a size; the result lies in range(size)
    number     -                    the value's bytes
    load       an offset, [guard]   the buffer; where the guard is false, nothing is read
    reduce     a term               how terms combine, and the starting value's bytes
    product    two loads            -
    any other  the operands of the elementwise op of that name
    """

    __slots__ = ("args", "detail", "dtype", "op", "serial")

    def __init__(
        self, op: str, dtype: DType, args: tuple[Expr, ...], detail: Any, serial: int
    ) -> None:
        self.op, self.dtype, self.args, self.detail, self.serial = op, dtype, args, detail, serial

    def terms(self) -> Iterable[tuple[Expr, int]]:
        """Of a linear expression: each axis or clamp, with its coefficient."""
        return zip(self.args, self.detail[1], strict=True)

    def stride(self, axis: int) -> int:
        """Of a linear expression: the coefficient of an axis."""
        return next(
            (c for term, c in self.terms() if term.op == "axis" and term.detail[0] == axis), 0
        )

    def bounds(self) -> tuple[int, int]:
        """Of a linear expression: its lowest and highest values."""
        low = high = self.detail[0]
        for term, coefficient in self.terms():
            reach = coefficient * max(0, (term.detail[1] if term.op == "axis" else term.detail) - 1)
            low, high = low + min(reach, 0), high + max(reach, 0)
        return low, high


#: One linear expression for each axis of an array.
Index = tuple[Expr, ...]


class Expressions:
    """Makes expressions, each only once, so that `is` tells whether two are equal."""

    def __init__(self) -> None:
        self._made: dict[Any, Expr] = {}
        self.zero = self.linear([])

    def make(
        self, op: str, dtype: DType, *args: Expr, detail: Any = None, marks: Any = None
    ) -> Expr:
        key = op, dtype, args, detail, marks
        if key not in self._made:
            self._made[key] = Expr(op, dtype, args, detail, len(self._made))
        return self._made[key]

    def number(self, value: Any, dtype: DType) -> Expr:
        return self.make("number", dtype, detail=np.array(value, dtype).tobytes())

    def linear(self, parts: Iterable[tuple[Expr, int]], constant: int = 0) -> Expr:
        """`constant` plus each part (an axis, a clamp or a linear expression) times its factor."""
        coefficients: dict[Expr, int] = {}
        for part, factor in parts:
            if part.op == "linear" and (part.detail[0] or isinstance(part.detail[0], Fed)):
                constant = constant + part.detail[0] * factor
            for term, coefficient in part.terms() if part.op == "linear" else [(part, 1)]:
                coefficients[term] = coefficients.get(term, 0) + coefficient * factor
        terms = sorted(coefficients, key=lambda term: term.serial)
        factors = tuple([coefficients[term] for term in terms])
        marks = type(constant), *map(type, factors)
        return self.make("linear", INT64, *terms, detail=(constant, factors), marks=marks)

    def axis(self, number: int, extent: int) -> Expr:
        return self.linear([(self.make("axis", INT64, detail=(number, extent)), 1)])

    def axes(self, shape: Sequence[int], first: int = 0) -> tuple[Index, tuple[int, ...]]:
        """An index that runs over `shape`, and its axes' extents. A declared 1 needs no axis."""
        index: list[Expr] = []
        extents: list[int] = []
        for size in shape:
            index.append(self.zero if stretches(size) else self.axis(first + len(extents), size))
            extents += [] if stretches(size) else [size]
        return tuple(index), tuple(extents)

    def clamp(self, position: Expr, size: int) -> Expr:
        """A computed index, made safe to use whatever its value."""
        return self.linear(
            [(self.make("clamp", INT64, position, detail=size, marks=type(size)), 1)]
        )

    def load(self, buffer: Buffer, offset: Expr, guard: Expr | None = None) -> Expr:
        if guard is not None:
            low, high = offset.bounds()
            if low < 0 or high >= buffer.length:
                return self.make("load", buffer.node.dtype, offset, guard, detail=buffer)
        return self.make("load", buffer.node.dtype, offset, detail=buffer)

    def element(self, buffer: Buffer, index: Index, guard: Expr | None = None) -> Expr:
        return self.load(buffer, self.linear(zip(index, buffer.strides, strict=True)), guard)
