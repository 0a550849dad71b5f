"""A kernel's instructions, each emitted in the outermost loop that fixes its value."""

from __future__ import annotations

import copy
from collections.abc import Iterable
from typing import Self

import numpy as np

from autograd.compiler.emit import elementwise, routines
from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.values import POINTER, Value
from autograd.compiler.ir import flat
from autograd.compiler.ir.expressions import ScalarOp
from autograd.compiler.ir.flat import Access, Argument, Flat, Vectors
from autograd.compiler.ir.steps import Mode
from autograd.compiler.target import Target
from autograd.core.arrays import BOOL, INT64, DType


def insist_on(dtype: DType, *accesses: Access) -> None:
    """LLVM checks the types of values but not of memory, where a wrong one would overrun."""
    for access in accesses:
        if access.dtype != dtype:
            raise TypeError(
                f"an op mixes {dtype} with {access.dtype}, so its node was not built by its "
                "function, which casts the operands"
            )


class Point:
    """A place in a kernel's loops: the axes that have an index, and the values known there.

    The function is `kernel(table, arguments, start, stop, scratch)`: the addresses of all buffers,
    this call's numbers, the range of the split axis, and memory that is the thread's own.
    """

    def __init__(self, kernel: Flat, vectors: Vectors, target: Target) -> None:
        self.kernel, self.vectors = kernel, vectors
        self.builder = Builder(target, [POINTER, POINTER, INT64, INT64, POINTER])
        self._table, self._arguments, self._start, self._stop, self.scratch = self.builder.arguments
        self.values: dict[int, Value] = {}
        self.indices: dict[int, Value] = {}
        self.mask: Value | None = None  # the lanes that lie within the vector axis
        self._bound = 0
        self._read: dict[Argument, Value] = {}
        self._bases: dict[Argument, Value] = {}
        if kernel.extents:  # read once, ahead of the loops
            self._read_arguments(kernel)
        self._evaluate()

    def _read_arguments(self, part: object) -> None:
        if isinstance(part, Access):
            self._base(part)
            self._read_arguments(part.offset)
        elif isinstance(part, Argument):
            self.number(part)
        elif isinstance(part, tuple):
            for item in part:
                self._read_arguments(item)

    def number(self, number: flat.Integer) -> Value | int:
        if not isinstance(number, Argument):
            return number
        if number not in self._read:
            b = self.builder
            self._read[number] = b.load(b.at(self._arguments, number.slot, INT64), INT64)
        return self._read[number]

    def range(self, axis: int) -> tuple[Value | int, Value | int]:
        if self.kernel.splits_two and axis < 2:
            b, inner = self.builder, self.number(self.kernel.extents[1])
            if axis == 0:
                return self._start / inner, (self._stop + (inner - 1)) / inner
            before = self.indices[0] * inner
            return b.larger(self._start - before, 0), b.smaller(self._stop - before, inner)
        if axis == self.kernel.split:
            return self._start, self._stop
        extent = self.number(self.kernel.extents[axis])
        if axis == self.kernel.parallel and self.kernel.uncut is not None:
            remaining = self.number(self.kernel.uncut) - self.indices[0] * extent
            return 0, self.builder.smaller(remaining, extent)
        return 0, extent

    def at(self, axis: int, index: Value, mask: Value | None = None) -> Self:
        """The point inside a loop over `axis`."""
        inner = self._copy(1 << axis)
        inner.indices = {**self.indices, axis: index}
        inner.mask = mask if axis == self.vectors.axis else self.mask
        inner._evaluate()
        return inner

    def after(self, total: Value) -> Self:
        """The point at which the reduction has this result."""
        inner = self._copy(flat.REDUCED)
        inner.values[self.kernel.total] = total
        inner._evaluate()
        return inner

    def knowing(self, truths: Iterable[int]) -> Self:
        """This point, for loops in which these instructions are true in every lane."""
        same = self._copy(0)
        same.values |= dict.fromkeys(truths, self.builder.constant(True, BOOL, self.vectors.lanes))
        return same

    def _copy(self, axes: int) -> Self:
        inner = copy.copy(self)
        inner.values, inner._bound = dict(self.values), self._bound | axes
        return inner

    def _evaluate(self) -> None:
        for number, instruction in enumerate(self.kernel.instructions):
            if number not in self.values and not instruction.axes & ~self._bound:
                self.values[number] = self._value(instruction)

    def _value(self, instruction: flat.Instruction) -> Value:
        b, action, dtype = self.builder, instruction.action, instruction.dtype
        operands = [self.values[number] for number in instruction.operands]
        match action:
            case elementwise.CAST:
                return elementwise.CAST.emit(*operands, dtype)
            case ScalarOp() if action.is_long and all(x.lanes == 1 for x in operands):
                return b.call(routines.name_of(action.name, dtype), operands, dtype)
            case ScalarOp():
                return action.emit(*operands)
            case Access():
                return self._load(action, self._lanes(instruction.axes))
            case bytes():
                return b.constant(np.frombuffer(action, dtype)[0], dtype)
            case flat.Offset():
                return self._linear(action, self._lanes(instruction.axes))
            case flat.Bound():  # read as unsigned, a negative index is too large
                return b.intrinsic("umin", operands[0], self.number(action.size) - 1)
        raise TypeError(f"only the loops of a reduction can give a value to {action}")

    def _lanes(self, axes: int) -> int:
        along = self.vectors.axis
        return self.vectors.lanes if along is not None and axes >> along & 1 else 1

    def _linear(self, linear: flat.Offset, lanes: int) -> Value:
        """Its value in each of `lanes` lanes; with 1, in the first."""
        b = self.builder
        parts = [(self.indices.get(axis), stride) for axis, stride in enumerate(linear.strides)]
        parts += [(self.values[term], coefficient) for term, coefficient in linear.terms]
        if lanes > 1 and self.vectors.axis is not None:
            parts.append((b.vector(range(lanes), INT64), linear.strides[self.vectors.axis]))
        total = b.integer(self.number(linear.constant))
        parts.sort(key=lambda part: 0 if part[0] is None else part[0].lanes)  # scalars first
        for value, factor in parts:
            if value is not None and factor != 0:
                total = total + (value if factor == 1 else value * self.number(factor))
        return total.splat(lanes)

    def _base(self, access: Access) -> Value:
        if access.buffer not in self._bases:
            b, place = self.builder, self.number(access.buffer)
            if access.local:  # it holds only the rows from `start` on
                first = self._start * self.number(access.offset.strides[0])
                base = b.at(b.at(self.scratch, place), -first, access.dtype)
            else:
                base = b.load(b.at(self._table, place, INT64), POINTER)
            self._bases[access.buffer] = base
        return self._bases[access.buffer]

    def _stride(self, access: Access, lanes: int) -> int | None:
        """How far apart the lanes lie, or None if each needs an address of its own."""
        if lanes == 1 or self.vectors.axis is None:
            return 1
        return self.kernel.near_stride(access, self.vectors.axis, self.builder.target.vector_bytes)

    def address(self, access: Access, lanes: int = 1) -> Value:
        """The address for each of `lanes` lanes; with 1, for the first."""
        return self.builder.at(self._base(access), self._linear(access.offset, lanes), access.dtype)

    def _load(self, access: Access, lanes: int) -> Value:
        b, stride = self.builder, self._stride(access, lanes)
        mask = self.mask if lanes > 1 else None
        if access.guard is not None:
            mask = self.values[access.guard] if mask is None else mask & self.values[access.guard]
        self._fetch_ahead(access, lanes)
        if stride is None or stride == 1:
            return b.load(self.address(access, 1 if stride else lanes), access.dtype, lanes, mask)
        return b.load_every(stride, self.address(access), access.dtype, lanes, mask)

    def _fetch_ahead(self, access: Access, lanes: int) -> None:
        stride = self._stride(access, lanes)
        is_masked = self.mask is not None or access.guard is not None or stride != 1
        if access.is_large and is_masked and lanes > 1 and stride:
            self.builder.prefetch_stream(
                self.address(access), stride * lanes * access.dtype.itemsize
            )

    def store(self) -> None:
        """Make the kernel's stores. Every load came before, so they may overwrite what it read."""
        b, lanes = self.builder, self._lanes((1 << self.kernel.parallel) - 1)
        mask = self.mask if lanes > 1 else None
        for access, number in self.kernel.writes:
            value = self.values[number].splat(lanes)
            if self.kernel.mode is Mode.CHECK:
                failed = ~value if mask is None else ~value & mask
                b.store(self.address(access), b.integer(1), failed.any())
                continue
            insist_on(value.dtype, access)
            if self.kernel.mode is Mode.ADD:
                value = elementwise.SCALAR_OPS["add"].emit(self._load(access, lanes), value)
            stride = self._stride(access, lanes)
            self._fetch_ahead(access, lanes)
            if stride is None or stride == 1:
                b.store(self.address(access, 1 if stride else lanes), value, mask)
            else:
                b.store_every(stride, self.address(access), value, mask)
