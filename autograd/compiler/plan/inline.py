"""One element of a node as an expression. Views cost nothing: they only change the index."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autograd.arrays import BOOL, INT64, row_pitch
from autograd.compiler.plan.expressions import Buffer, Expr, Expressions, Index
from autograd.compiler.plan.storage import Storage, split_axes
from autograd.graph import Constant, Leaf, Node, Op
from autograd.leaves import Variable
from autograd.ops.elementwise import Require
from autograd.ops.indexing import Gather, Slice, Span, Unslice, span_range
from autograd.ops.shape import BroadcastTo, FedSize, Positions, Reshape, Transpose
from autograd.rewrite.simplify import sizes
from autograd.shapes import Fed, stretches


def strides_for(shape: Sequence[int], pitch: int | None = None) -> tuple[int, ...]:
    """Row-major strides, with the rows `pitch` elements apart."""
    strides = [1]
    for size in reversed([*shape[1:-1], pitch or shape[-1]] if len(shape) > 1 else []):
        strides.append(strides[-1] * size)
    return tuple(reversed(strides)) if shape else ()


def padded_strides(node: Node) -> tuple[int, ...]:
    shape = sizes(node)
    return strides_for(shape, row_pitch(shape, node.dtype.itemsize, isinstance(node, Variable)))


class Inliner(Expressions):
    """Builds expressions for nodes, down to the buffers that `storage` calls for."""

    def __init__(self, storage: Storage) -> None:
        super().__init__()
        self.storage = storage
        self.buffers: dict[Node, Buffer] = {}
        self.gapless: dict[Node, Buffer] = {}  # copies of variables whose rows are padded
        self._elements: dict[tuple[Node, Index, Expr | None], Expr] = {}
        self._visited: list[Node] = []
        self._exact_quotients: dict[Expr, tuple[Expr, int]] = {}

    def buffer(self, node: Node) -> Buffer:
        if node not in self.buffers:
            given = isinstance(node, Leaf)
            padded = isinstance(node, Variable) if given else node not in self.storage.contiguous
            strides = padded_strides(node) if padded else strides_for(sizes(node))
            self.buffers[node] = Buffer(node, strides, "given" if given else "temporary")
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
        if isinstance(node, Leaf) or node in self.storage.stored:
            return self.element(self.buffer(node), index, guard)
        key = node, index, guard
        if key not in self._elements:
            self._elements[key] = self.compute(node, index, guard)
        return self._elements[key]

    def compute(self, node: Node, index: Index, guard: Expr | None = None) -> Expr:
        """The same, from the node's inputs even if it is stored."""
        if node in self.storage.scalar_ops:
            operands = [self.at(x, index, guard) for x in node.inputs]
            result = self.make(self.storage.scalar_ops[node], node.dtype, *operands)
        else:
            result = _RULES[self.storage.families[node]](self, node, index, guard)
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

    def flat(self, index: Index, shape: Sequence[int]) -> Expr:
        """The row-major position of `index`."""
        return self.linear(zip(index, strides_for(shape), strict=True))

    def positions(self, node: Node, index: Index, guard: Expr | None) -> Expr:
        return self.flat(index, sizes(node))

    def gathered(self, node: Node, index: Index, guard: Expr | None) -> Expr:
        x, *indices = node.inputs
        return self.at(x, self.picked(indices, sizes(x), index, guard), guard)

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
        for position, span, size, count in zip(
            index, node.op.spans, sizes(node), sizes(x), strict=True
        ):
            step = span[2] or 1
            direction = 1 if step > 0 else -1
            distance = self.linear([(position, direction)], -direction * _first(span, size))
            low, high = distance.bounds()
            if low < 0:
                conditions.append(self.make("greater_equal", BOOL, distance, self.zero))
            if high >= count * abs(step):
                end = self.linear([], count * abs(step))
                conditions.append(self.make("less", BOOL, distance, end))
            if abs(step) > 1:
                on_grid, distance = self._in_steps(distance, abs(step), count)
                conditions.append(on_grid)
            inner.append(distance)
        if not conditions:
            return self.at(x, tuple(inner), guard)
        both = functools.partial(self.make, "bitwise_and", BOOL)
        inside = functools.reduce(both, conditions)
        value = self.at(x, tuple(inner), inside if guard is None else both(guard, inside))
        return self.make("where", node.dtype, inside, value, self.number(0, node.dtype))

    def _in_steps(self, distance: Expr, step: int, count: int) -> tuple[Expr, Expr]:
        """Whether `distance` is a whole number of steps, and that number, to be used only if so."""
        # Vectors of 64-bit integers are divided a lane at a time.
        dtype = np.dtype("uint32") if max(count, 1) * step < 2**32 else INT64
        operands = self.make("cast", dtype, distance), self.number(step, dtype)
        rest, steps = (self.make(op, dtype, *operands) for op in ("remainder", "floor_divide"))
        steps = self.make("cast", INT64, steps, marks="exact")  # unlike any of the graph's own
        index = self.clamp(steps, count)
        self._exact_quotients[index.args[0]] = distance, step
        return self.make("equal", BOOL, rest, self.number(0, dtype)), index

    def load(self, buffer: Buffer, offset: Expr, guard: Expr | None = None) -> Expr:
        """So many steps times their length is the distance again, which needs no gather."""
        if not self._exact_quotients.keys().isdisjoint(offset.args):
            parts = []
            for term, coefficient in offset.terms():
                distance, step = self._exact_quotients.get(term, (term, 1))
                parts += [
                    (term, coefficient) if coefficient % step else (distance, coefficient // step)
                ]
            offset = self.linear(parts, offset.detail[0])
        return super().load(buffer, offset, guard)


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
