"""Typed values of LLVM IR, with Python's operators.

A value has a NumPy dtype and a number of lanes, 1 for a scalar. Mixing it with a scalar or a
Python number repeats that over its lanes, so one formula serves every vector width.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from autograd.core.arrays import BOOL, DType

if TYPE_CHECKING:
    from autograd.compiler.emit.builder import Builder

POINTER, BFLOAT = np.dtype("V8"), np.dtype("V2")  # NumPy has no such dtypes
Operand: TypeAlias = "Value | float"


@functools.cache
def type_name(dtype: DType, lanes: int = 1) -> str:
    if dtype.kind == "f":
        scalar = "float" if dtype.itemsize == 4 else "double"
    else:
        scalar = {BOOL: "i1", POINTER: "ptr", BFLOAT: "bfloat"}.get(
            dtype
        ) or f"i{8 * dtype.itemsize}"
    return scalar if lanes == 1 else f"<{lanes} x {scalar}>"


def type_suffix(dtype: DType, lanes: int = 1) -> str:
    """A type as the names of intrinsics spell it."""
    scalar = f"f{8 * dtype.itemsize}" if dtype.kind == "f" else type_name(dtype)
    return scalar if lanes == 1 else f"v{lanes}{scalar}"


def literal(number: Any, dtype: DType) -> str:
    if dtype.kind == "f":  # LLVM spells both float types with the bits of a double
        return "0x" + struct.pack(">d", float(dtype.type(number))).hex()
    return str(bool(number)).lower() if dtype == BOOL else str(int(number))


def _binary(floats: str, signed: str, unsigned: str = "") -> tuple[Callable[..., Value], ...]:
    """An operator's method and its reflection, from the instruction for each kind of dtype."""

    def method(self: Value, other: Operand) -> Value:
        left, right = self.builder.alike(self, other)
        instruction = {"f": floats, "i": signed}.get(left.dtype.kind, unsigned or signed)
        dtype = BOOL if "cmp" in instruction else left.dtype
        return self.builder.emit(f"{instruction} {left}, {right.name}", dtype, left.lanes)

    def reflected(self: Value, other: Operand) -> Value:
        return method(self.builder.alike(self, other)[1], self)

    return method, reflected


class Value:
    """The result of an instruction, an argument or a constant. `str` gives it with its type."""

    __slots__ = ("builder", "dtype", "lanes", "name")

    def __init__(self, builder: Builder, name: str, dtype: DType, lanes: int = 1) -> None:
        self.builder, self.name, self.dtype, self.lanes = builder, name, dtype, lanes

    @property
    def type(self) -> str:
        return type_name(self.dtype, self.lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> bool:
        raise TypeError("a value is known only when the code runs: use select or Builder.when")

    __add__, __radd__ = _binary("fadd", "add")
    __sub__, __rsub__ = _binary("fsub", "sub")
    __mul__, __rmul__ = _binary("fmul", "mul")
    __truediv__, __rtruediv__ = _binary("fdiv", "sdiv", "udiv")  # integers round toward zero
    __mod__, __rmod__ = _binary("frem", "srem", "urem")  # with the sign of the left side
    __and__, __rand__ = _binary("", "and")
    __or__, __ror__ = _binary("", "or")
    __xor__, __rxor__ = _binary("", "xor")
    __lshift__, __rlshift__ = _binary("", "shl")
    __rshift__, __rrshift__ = _binary("", "ashr", "lshr")
    __lt__, __gt__ = _binary("fcmp olt", "icmp slt", "icmp ult")
    __le__, __ge__ = _binary("fcmp ole", "icmp sle", "icmp ule")
    equals = _binary("fcmp oeq", "icmp eq")[0]
    differs = _binary("fcmp une", "icmp ne")[0]

    def __neg__(self) -> Value:
        if self.dtype.kind != "f":
            return 0 - self
        return self.builder.emit(f"fneg {self}", self.dtype, self.lanes)

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.dtype.kind == "f":
            return self.builder.intrinsic("fabs", self)
        return (self < 0).select(-self, self) if self.dtype.kind == "i" else self

    def select(self, if_true: Operand, if_false: Operand) -> Value:
        """For a condition: one of two values, lane by lane. At least one must be a Value."""
        first, second = self.builder.alike(if_true, if_false, lanes=self.lanes)
        return self.builder.emit(f"select {self}, {first}, {second}", first.dtype, first.lanes)

    def times_plus(self, factor: Operand, term: Operand) -> Value:
        """`self * factor + term`, with a single rounding where the processor can."""
        return self.builder.intrinsic("fmuladd", self, factor, term)

    def cast(self, dtype: DType) -> Value:
        """The same number in another dtype. A float must fit an integer dtype."""
        source, target = self.dtype, dtype
        if source == target:
            return self
        if target == BOOL:
            return self.differs(0)
        if source.kind == "f" and target.kind == "f":
            instruction = "fpext" if target.itemsize > source.itemsize else "fptrunc"
        elif source.kind == "f":
            instruction = "fptosi" if target.kind == "i" else "fptoui"
        elif target.kind == "f":
            instruction = "sitofp" if source.kind == "i" else "uitofp"
        elif source == BOOL or target.itemsize > source.itemsize:
            instruction = "sext" if source.kind == "i" else "zext"
        else:
            instruction = "trunc" if target.itemsize < source.itemsize else "bitcast"
        return self.convert(instruction, dtype, self.lanes)

    def bits_as(self, dtype: DType, lanes: int | None = None) -> Value:
        """The same bits, read as another type."""
        return self.convert("bitcast", dtype, lanes or self.lanes)

    def convert(self, instruction: str, dtype: DType, lanes: int = 1) -> Value:
        return self.builder.emit(f"{instruction} {self} to {type_name(dtype, lanes)}", dtype, lanes)

    def splat(self, lanes: int) -> Value:
        """A scalar in every lane."""
        if self.lanes == lanes:
            return self
        if not self.name.startswith("%"):
            return Value(self.builder, f"splat ({self})", self.dtype, lanes)
        empty = Value(self.builder, "poison", self.dtype, lanes)
        return empty.with_lane(0, self).shuffle([0] * lanes)

    def lane(self, index: Value | int) -> Value:
        if self.lanes == 1:
            return self
        text = f"extractelement {self}, {self.builder.integer(index)}"
        return self.builder.emit(text, self.dtype)

    def with_lane(self, index: Value | int, scalar: Value) -> Value:
        text = f"insertelement {self}, {scalar}, {self.builder.integer(index)}"
        return self.builder.emit(text, self.dtype, self.lanes)

    def shuffle(self, order: list[int], other: Value | None = None) -> Value:
        """The lanes listed in `order`, counting on into those of `other`."""
        if len(order) == 1 and other is None:
            return self.lane(order[0])
        picks = f"<{len(order)} x i32> <{', '.join(f'i32 {lane}' for lane in order)}>"
        second = f"{self.type} poison" if other is None else other
        return self.builder.emit(f"shufflevector {self}, {second}, {picks}", self.dtype, len(order))

    def fold(self, combine: Callable[[Value, Value], Value]) -> Value:
        """All lanes combined into a scalar, halves first."""
        value = self
        while value.lanes > 1:
            lanes, half = list(range(value.lanes)), value.lanes // 2
            value = combine(value.shuffle(lanes[:half]), value.shuffle(lanes[half:]))
        return value

    def any(self) -> Value:
        """Whether a condition holds in some lane."""
        if self.lanes == 1:
            return self
        name = f"llvm.vector.reduce.or.{type_suffix(BOOL, self.lanes)}"
        return self.builder.call(name, [self], BOOL)
