"""From a kernel to its flat form, and the arguments that make up for what that leaves out."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Sequence

from autograd.compiler.ir import expressions, flat
from autograd.compiler.ir.expressions import Axis, Buffer, Expr, Linear, Load, Product, Reduce
from autograd.compiler.ir.flat import Access, Argument, Flat, Instruction
from autograd.compiler.ir.steps import Kernel
from autograd.core.shapes import Fed

LARGE_BYTES = 2**18  # an array of this size may not be in a core's own cache


class Flattener:
    """Makes `flat`, and the `arguments` and the actual `extents` that go with it."""

    def __init__(self, kernel: Kernel, local: Container[Buffer], split: int | None) -> None:
        self.arguments: list[int | Buffer] = []
        self._kernel, self._local = kernel, local
        self._slots: dict[Buffer, Argument] = {}
        self._starts = {start: self._argument(start[1]) for start in _free_starts(kernel)}
        self._numbers: dict[Expr, int] = {}
        self._instructions: list[Instruction] = []
        self._total = -1
        self._axes, self.extents = _merged_axes(kernel)
        self._parallel = sum(axis < len(kernel.extents) for axis in self._axes)

        for expr in _values(kernel):
            self._instructions.append(self._instruction(expr))
            self._numbers[expr] = len(self._numbers)
        writes = [flat.Write(self._access(s.target), self._of(s.value)) for s in kernel.stores]
        # A lone row gets code of its own, since its loops would cost as much as their bodies.
        extents = tuple([1 if extent == 1 else self._number(extent) for extent in self.extents])
        split = None if split is None else split % self._parallel
        uncut = None
        if kernel.uncut:  # the cut axis may have merged with those after it
            last = self._axes[self._parallel] - len(kernel.extents)
            uncut = self._number(kernel.uncut * math.prod(kernel.reduced[1 : last + 1]))
        work = tuple(self._instructions), tuple(writes)
        self.flat = Flat(extents, self._parallel, *work, kernel.mode, split, uncut, self._total)

    def _of(self, expr: Expr) -> int:
        return self._numbers[self._kernel.resolved(expr)]

    def _number(self, number: int) -> flat.Integer:
        return self._argument(number) if isinstance(number, Fed) else number

    def _argument(self, number: int) -> Argument:
        self.arguments.append(int(number))
        return Argument(len(self.arguments) - 1)

    def _offset(self, linear: Linear) -> flat.Offset:
        strides = tuple([self._number(linear.stride(axis)) for axis in self._axes])
        clamps = [term for term in linear.terms if type(term) is not Axis]
        terms = tuple([(self._of(clamp), self._number(linear.terms[clamp])) for clamp in clamps])
        return flat.Offset(self._number(linear.constant), strides, terms)

    def _access(self, load: Load) -> Access:
        buffer = load.buffer.home
        if buffer not in self._slots:
            self._slots[buffer] = Argument(len(self.arguments))
            self.arguments.append(buffer)
        guard = None if load.guard is None else self._of(load.guard)
        offset = self._offset(load.offset)
        if type(offset.constant) is int and (start := self._starts.get((buffer, offset.constant))):
            offset = offset._replace(constant=start)
        is_local = buffer in self._local
        is_large = buffer.bytes >= LARGE_BYTES and not is_local
        return Access(self._slots[buffer], is_local, load.dtype, offset, guard, is_large)

    def _action(self, expr: Expr) -> flat.Action:
        match expr:
            case expressions.Apply():
                return expr.op
            case expressions.Load():
                return self._access(expr)
            case expressions.Number():
                return expr.bits
            case expressions.Linear():
                return self._offset(expr)
            case expressions.Clamp():
                return flat.Bound(self._number(expr.size))
            case expressions.Reduce():
                return flat.Fold(expr.combine, expr.start.bits)
            case expressions.Product():
                return flat.Factors(self._access(expr.left), self._access(expr.right), expr.rounds)
        raise TypeError(f"no instruction computes {expr}")

    def _instruction(self, expr: Expr) -> Instruction:
        action, operands, axes = self._action(expr), [*map(self._of, _operands(expr))], 0
        offset = action.offset if type(action) is Access else action
        if type(offset) is flat.Offset:
            axes = sum([1 << axis for axis, stride in enumerate(offset.strides) if stride != 0])
            operands = [term for term, _ in offset.terms] + operands
        for operand in operands:
            axes |= self._instructions[operand].axes
        if type(expr) in (Reduce, Product):
            axes, self._total = flat.REDUCED | (1 << self._parallel) - 1, len(self._instructions)
        return Instruction(action, expr.dtype, tuple(operands), axes, expr.cost)


def _operands(expr: Expr) -> Sequence[Expr]:
    """Offsets and a product's factors are no operands, but parts of the instruction using them."""
    if type(expr) is Load:
        return () if expr.guard is None else (expr.guard,)
    return () if type(expr) in (Linear, Product) else expr.args


def _free_starts(kernel: Kernel) -> list[tuple[Buffer, int]]:
    """The buffers and constant offsets that a loop can be given as arguments, at no cost to it.

    They are those of a lone element, and a buffer's only one, which is just another address.
    Kernels that differ in nothing else, like one for each row of an array, then share their code.
    """
    lone: dict[tuple[Buffer, int], bool] = {}
    for access in kernel.accesses if kernel.extents or kernel.reduced else ():
        start = access.buffer.home, access.offset.constant
        lone[start] = lone.get(start, True) and not access.offset.terms
    starts = Counter(buffer for buffer, _ in lone)
    return [
        (buffer, constant)
        for (buffer, constant), is_lone in lone.items()
        if constant and not isinstance(constant, Fed) and (is_lone or starts[buffer] == 1)
    ]


def _values(kernel: Kernel) -> list[Expr]:
    """What needs an instruction."""
    parts = {expr for expr in kernel.body if type(expr) in (Axis, Linear)}
    parts.update(kernel.product.args if kernel.product else ())
    parts.difference_update(kernel.resolved(store.value) for store in kernel.stores)
    for expr in kernel.body:
        parts.difference_update(map(kernel.resolved, _operands(expr)))
    return [expr for expr in kernel.body if expr not in parts]


def _merged_axes(kernel: Kernel) -> tuple[list[int], list[int]]:
    """The axes that remain, and their extents, once each that just continues the next is merged."""
    extents: Sequence[int] = kernel.extents + kernel.reduced
    offsets = [expr for expr in kernel.body if type(expr) is Linear]
    parallel = len(kernel.extents)
    boundaries = (0, parallel, parallel - 1 if kernel.product else 0, 1 if kernel.uncut else 0)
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
