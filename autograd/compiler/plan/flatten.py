"""A kernel as plain data that holds no address and no fed size, so that equal ones share code."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Sequence
from typing import Any, NamedTuple, TypeAlias

from autograd.arrays import DType
from autograd.compiler.plan.expressions import Buffer, Expr
from autograd.compiler.plan.steps import Kernel
from autograd.shapes import Fed


class Argument(NamedTuple):
    """A number that the code reads from its list of arguments."""

    slot: int


Number: TypeAlias = int | Argument

#: Among an instruction's axes, this bit says that it needs the finished reduction.
REDUCED = 1 << 80


class Linear(NamedTuple):
    constant: Number
    strides: tuple[Number, ...]  # one for each axis
    terms: tuple[tuple[int, Number], ...]  # instructions, with their coefficients


class Access(NamedTuple):
    buffer: Argument  # its place in the table of buffers, or if `local`, in the thread's memory
    local: bool
    dtype: DType
    offset: Linear
    guard: int | None


class Instruction(NamedTuple):
    op: str
    dtype: DType
    operands: tuple[int, ...]
    detail: Any
    axes: int  # a bit for each axis along which the value varies


class Flat(NamedTuple):
    extents: tuple[Number, ...]
    parallel: int  # how many of the axes are not reduced
    instructions: tuple[Instruction, ...]
    stores: tuple[tuple[Access, int, str], ...]
    split: int | None  # the axis whose range the caller gives
    uncut: Number | None  # as for a Kernel

    @property
    def is_running(self) -> bool:
        return self.stores[0][2] == "running"

    @property
    def is_product(self) -> bool:
        return any(instruction.op == "product" for instruction in self.instructions)


class Flattener:
    """Makes `flat`, and the `arguments` and the actual `extents` that go with it."""

    def __init__(self, kernel: Kernel, local: Container[Buffer], split: int | None) -> None:
        self.arguments: list[int | Buffer] = []
        self._kernel, self._local = kernel, local
        self._slots: dict[Buffer, Argument] = {}
        self._starts = {start: self._argument(start[1]) for start in _free_starts(kernel)}
        self._numbers: dict[Expr, int] = {}
        self._instructions: list[Instruction] = []
        self._axes, self.extents = _merged_axes(kernel)
        self._parallel = sum(axis < len(kernel.extents) for axis in self._axes)

        for expr in _values(kernel):
            self._instructions.append(self._instruction(expr))
            self._numbers[expr] = len(self._numbers)
        stores = [(self._access(s.target), self._of(s.value), s.mode) for s in kernel.stores]
        extents = tuple(map(self._number, self.extents))
        split = None if split is None else split % self._parallel
        uncut = None
        if kernel.uncut:  # the cut axis may have merged with those after it
            last = self._axes[self._parallel] - len(kernel.extents)
            uncut = self._number(kernel.uncut * math.prod(kernel.reduced[1 : last + 1]))
        instructions = tuple(self._instructions)
        self.flat = Flat(extents, self._parallel, instructions, tuple(stores), split, uncut)

    def _of(self, expr: Expr) -> int:
        return self._numbers[self._kernel.resolved(expr)]

    def _number(self, number: int) -> Number:
        return self._argument(number) if isinstance(number, Fed) else number

    def _argument(self, number: int) -> Argument:
        self.arguments.append(int(number))
        return Argument(len(self.arguments) - 1)

    def _linear(self, expr: Expr) -> Linear:
        strides = tuple([self._number(expr.stride(axis)) for axis in self._axes])
        terms = [(self._of(term), self._number(c)) for term, c in expr.terms() if term.op != "axis"]
        return Linear(self._number(expr.detail[0]), strides, tuple(terms))

    def _access(self, load: Expr) -> Access:
        buffer = load.detail.home
        if buffer not in self._slots:
            self._slots[buffer] = Argument(len(self.arguments))
            self.arguments.append(buffer)
        guard = self._of(load.args[1]) if len(load.args) > 1 else None
        offset = self._linear(load.args[0])
        if (start := self._starts.get((buffer, offset.constant))) is not None:
            offset = offset._replace(constant=start)
        return Access(self._slots[buffer], buffer in self._local, load.dtype, offset, guard)

    def _instruction(self, expr: Expr) -> Instruction:
        detail, operands, axes = expr.detail, [], 0
        if expr.op == "product":
            detail = tuple(map(self._access, expr.args))
        elif expr.op in ("load", "linear"):
            detail = self._access(expr) if expr.op == "load" else self._linear(expr)
            linear = detail.offset if isinstance(detail, Access) else detail
            axes = sum([1 << axis for axis, stride in enumerate(linear.strides) if stride != 0])
            operands = [term for term, _ in linear.terms]
            operands += map(self._of, expr.args[1:] if expr.op == "load" else ())
        else:
            operands = [*map(self._of, expr.args)]
            detail = self._number(detail) if expr.op == "clamp" else detail
        for operand in operands:
            axes |= self._instructions[operand].axes
        if expr.op in ("reduce", "product"):
            axes = REDUCED | (1 << self._parallel) - 1
        return Instruction(expr.op, expr.dtype, tuple(operands), detail, axes)


def _free_starts(kernel: Kernel) -> list[tuple[Buffer, Any]]:
    """The buffers and constant offsets that a loop can be given as arguments, at no cost to it.

    They are those of a lone element, and a buffer's only one, which is just another address.
    Kernels that differ in nothing else, like one for each row of an array, then share their code.
    """
    lone: dict[tuple[Buffer, Any], bool] = {}
    for access in kernel.accesses if kernel.extents or kernel.reduced else ():
        offset = access.args[0]
        start = access.detail.home, offset.detail[0]
        lone[start] = lone.get(start, True) and not offset.args
    starts = Counter(buffer for buffer, _ in lone)
    return [
        (buffer, constant)
        for (buffer, constant), is_lone in lone.items()
        if constant and not isinstance(constant, Fed) and (is_lone or starts[buffer] == 1)
    ]


def _values(kernel: Kernel) -> list[Expr]:
    """What needs an instruction. Offsets and a product's factors are parts of those using them."""
    parts = {expr for expr in kernel.body if expr.op in ("axis", "linear")}
    parts.update(kernel.factors if kernel.is_product else ())
    parts.difference_update(kernel.resolved(store.value) for store in kernel.stores)
    for expr in kernel.body:
        if expr.op not in ("product", "linear"):
            operands = expr.args[1:] if expr.op == "load" else expr.args
            parts.difference_update(map(kernel.resolved, operands))
    return [expr for expr in kernel.body if expr not in parts]


def _merged_axes(kernel: Kernel) -> tuple[list[int], list[int]]:
    """The axes that remain, and their extents, once each that just continues the next is merged."""
    extents: Sequence[int] = kernel.extents + kernel.reduced
    offsets = [expr for expr in kernel.body if expr.op == "linear"]
    parallel = len(kernel.extents)
    boundaries = (0, parallel, parallel - 1 if kernel.is_product else 0, 1 if kernel.uncut else 0)
    axes: list[int] = []
    merged: list[int] = []
    for axis, extent in enumerate(extents):
        if axis not in boundaries and all(
            offset.stride(axis - 1) == offset.stride(axis) * extent for offset in offsets
        ):
            axes[-1], merged[-1] = axis, merged[-1] * extent
        else:
            axes.append(axis)
            merged.append(extent)
    return axes, merged
