"""One element of a node as an expression. Views cost nothing: they only change the index."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.compiler.ir.expressions import (
    Buffer,
    Expr,
    Expressions,
    Index,
    Linear,
    Role,
    strides_for,
)
from autograd.compiler.plan.buffering import Buffering, split_axes
from autograd.core.arrays import BOOL, INT64, row_pitch
from autograd.core.leaves import Variable
from autograd.core.shapes import Fed, stretches
from autograd.graph import Constant, Leaf, Node, Op
from autograd.ops.arithmetic import Add, Subtract
from autograd.ops.axes import Transpose
from autograd.ops.elementwise import Require
from autograd.ops.indexing import Gather, Slice, Span, Unslice, span_range
from autograd.ops.shape import BroadcastTo, FedSize, Positions, Reshape
from autograd.rewrite.simplify import sizes

WHOLE_VECTOR = 8  # elements side by side that are worth a vector of their own


def padded_strides(node: Node) -> tuple[int, ...]:
    shape = sizes(node)
    return strides_for(shape, row_pitch(shape, node.dtype.itemsize, isinstance(node, Variable)))


class Inliner(Expressions):
    """Builds expressions for nodes, down to the buffers that `buffering` calls for."""

    def __init__(self, buffering: Buffering) -> None:
        super().__init__(buffering.scalar_ops)
        self.buffering = buffering
        self.buffers: dict[Node, Buffer] = {}
        self.gapless: dict[Node, Buffer] = {}  # copies of variables whose rows are padded
        self._elements: dict[tuple[Node, Index, Expr | None], Expr] = {}
        self._visited: list[Node] = []

    def buffer(self, node: Node) -> Buffer:
        if node not in self.buffers:
            given = isinstance(node, Leaf)
            padded = isinstance(node, Variable) if given else node not in self.buffering.contiguous
            strides = padded_strides(node) if padded else strides_for(sizes(node))
            self.buffers[node] = Buffer(node, strides, Role.GIVEN if given else Role.TEMPORARY)
        return self.buffers[node]

    def take_visited(self) -> list[Node]:
        """The nodes inlined since the last call."""
        visited, self._visited, self._elements = self._visited, [], {}
        return visited

    def at(self, node: Node, index: Index, guard: Expr | None = None) -> Expr:
        """`node[index]`, broadcasting. Where `guard` is false the index may be out of range."""
        shape = sizes(node)
        if 0 in shape:
            return self.number(0, node.dtype)
        pairs = zip(shape, index[len(index) - len(shape) :], strict=True)
        index = tuple([self.zero if stretches(size) else position for size, position in pairs])
        if isinstance(node, FedSize) and node.dtype == INT64:
            return self.linear([], Fed(node.value))
        if type(node) is Constant and not shape:
            return self.number(node.value, node.dtype)
        if isinstance(node, Leaf) or node in self.buffering.stored:
            return self.element(self.buffer(node), index, guard)
        key = node, index, guard
        if key not in self._elements:
            self._elements[key] = self.compute(node, index, guard)
        return self._elements[key]

    def compute(self, node: Node, index: Index, guard: Expr | None = None) -> Expr:
        """The same, from the node's inputs even if it is stored."""
        if op := self.buffering.elementwise.get(node):
            operands = [self.at(x, index, guard) for x in node.inputs]
            result = self.apply(op.name, node.dtype, *operands)
        else:
            result = _RULES[self.buffering.families[node]](self, node, index, guard)
        self._visited.append(node)
        return result

    def same_place(self, node: Node, index: Index, guard: Expr | None) -> Expr:
        return self.at(node.inputs[0], index, guard)

    def transposed(self, node: Any, index: Index, guard: Expr | None) -> Expr:
        inner = [index[node.op.axes.index(axis)] for axis in range(len(index))]
        return self.at(node.inputs[0], tuple(inner), guard)

    def sliced(self, node: Any, index: Index, guard: Expr | None) -> Expr:
        x = node.inputs[0]
        inner = [
            self.linear([(position, span[2] or 1)], _first(span, size))
            for position, span, size in zip(index, node.op.spans, sizes(x), strict=True)
        ]
        return self.at(x, tuple(inner), guard)

    def reshaped(self, node: Node, index: Index, guard: Expr | None) -> Expr:
        x, shape = node.inputs[0], sizes(node)
        groups = split_axes(sizes(x), shape)
        if groups is None:
            return self.load(self.gapless.get(x) or self.buffer(x), self.flat(index, shape), guard)
        inner = [self.flat(index[g.start : g.stop], shape[g.start : g.stop]) for g in groups]
        return self.at(x, tuple(inner), guard)

    def flat(self, index: Index, shape: Sequence[int]) -> Linear:
        """The row-major position of `index`."""
        return self.linear(zip(index, strides_for(shape), strict=True))

    def positions(self, node: Node, index: Index, guard: Expr | None) -> Expr:
        return self.flat(index, sizes(node))

    def gathered(self, node: Node, index: Index, guard: Expr | None) -> Expr:
        x, *indices = node.inputs
        picked = list(self.picked(indices, sizes(x), index, guard))
        leading = index[: len(index) - (x.ndim - len(indices))]
        for axis, chosen in enumerate(indices):
            # A window's index is a sum of axes. Unclamped, it gives plain loads of vectors.
            found = self._sum_of_axes(chosen, leading)
            if found and found[1] >= 0 and found[2] < sizes(x)[axis]:
                picked[axis] = found[0]
        return self.at(x, tuple(picked), guard)

    def _sum_of_axes(
        self, node: Node, index: Index, depth: int = 3
    ) -> tuple[Linear, int, int] | None:
        """If `node` only adds up positions and numbers: its element, and its least and most."""
        kind = type(node.op)
        if node.dtype != INT64 or 0 in node.shape:
            return None
        if kind is Positions or (isinstance(node, Constant) and not node.shape):
            value = self.at(node, index)
            if not isinstance(node, Constant):
                return (value, 0, math.prod(sizes(node)) - 1) if type(value) is Linear else None
            number = int(node.value)
            return value if type(value) is Linear else self.linear([], number), number, number
        if kind not in (Add, Subtract) or not depth:
            return None
        first, second = (self._sum_of_axes(x, index, depth - 1) for x in node.inputs)
        if not first or not second:
            return None
        sign = 1 if kind is Add else -1
        low, high = sorted(sign * end for end in second[1:])
        return self.linear([(first[0], 1), (second[0], sign)]), first[1] + low, first[2] + high

    def picked(
        self, indices: Sequence[Node], shape: Sequence[int], index: Index, guard: Expr | None
    ) -> Index:
        """Where element `index` of a gather lies in the array, of this shape, that it reads."""
        leading = len(index) - (len(shape) - len(indices))
        pairs = zip(indices, shape, strict=False)
        chosen = [self.clamp(self.at(i, index[:leading], guard), size) for i, size in pairs]
        return (*chosen, *index[leading:])

    def unsliced(self, node: Any, index: Index, guard: Expr | None) -> Expr:
        x, inner, conditions = node.inputs[0], [], []
        axes = [*zip(index, node.op.spans, sizes(node), sizes(x), strict=True)]
        # Where whole vectors lie inside or outside, those outside read some other place of `x`.
        # That needs no masks, and a kernel's rows keep to their own rows of `x`.
        last = max([axis for axis, (*_, size, count) in enumerate(axes) if size != count] or [0])
        clamps = last > 0 and math.prod(sizes(x)[last + 1 :]) >= WHOLE_VECTOR
        for position, span, size, count in axes:
            step = span[2] or 1
            direction = 1 if step > 0 else -1
            distance = self.linear([(position, direction)], -direction * _first(span, size))
            low, high = distance.bounds()
            if low < 0:
                conditions.append(self.apply("greater_equal", BOOL, distance, self.zero))
            if high >= count * abs(step):
                end = self.linear([], count * abs(step))
                conditions.append(self.apply("less", BOOL, distance, end))
            if abs(step) > 1:
                on_grid, steps = self._in_steps(distance, abs(step), count)
                conditions.append(on_grid)
                distance = self.clamp(steps, count, None if clamps else (distance, abs(step)))
            elif clamps and (low < 0 or high >= count):
                distance = self.clamp(distance, count)
            inner.append(distance)
        if not conditions:
            return self.at(x, tuple(inner), guard)
        both = functools.partial(self.apply, "bitwise_and", BOOL)
        inside = functools.reduce(both, conditions)
        if not clamps:
            guard = inside if guard is None else both(guard, inside)
        value = self.at(x, tuple(inner), guard)
        return self.apply("where", node.dtype, inside, value, self.number(0, node.dtype))

    def _in_steps(self, distance: Linear, step: int, count: int) -> tuple[Expr, Expr]:
        """Whether `distance` is a whole number of steps, and that number, to be used only if so."""
        # Vectors of 64-bit integers are divided a lane at a time.
        dtype = np.dtype("uint32") if max(count, 1) * step < 2**32 else INT64
        operands = self.apply("cast", dtype, distance), self.number(step, dtype)
        rest, steps = (self.apply(op, dtype, *operands) for op in ("remainder", "floor_divide"))
        on_grid = self.apply("equal", BOOL, rest, self.number(0, dtype))
        return on_grid, self.apply("cast", INT64, steps)


def _first(span: Span, size: int) -> int:
    """The first position of a span; fed, if it is counted from the end of a fed size."""
    first = span_range(span, size).start
    from_the_end = min(span[0] or 0, span[2] or 1) < 0
    return Fed(first) if from_the_end and isinstance(size, Fed) else first


_RULES: dict[type[Op], Callable[[Inliner, Node, Index, Expr | None], Expr]] = {
    BroadcastTo: Inliner.same_place,
    Require: Inliner.same_place,
    Transpose: Inliner.transposed,
    Slice: Inliner.sliced,
    Reshape: Inliner.reshaped,
    Positions: Inliner.positions,
    Gather: Inliner.gathered,
    Unslice: Inliner.unsliced,
}
