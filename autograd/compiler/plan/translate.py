"""One step for each stored node, and one for each run-time check."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from autograd.arrays import BOOL, INT64
from autograd.compiler.plan.expressions import Buffer, Expr
from autograd.compiler.plan.inline import Inliner, strides_for
from autograd.compiler.plan.steps import HostCall, Kernel, Step, Store
from autograd.compiler.plan.storage import Result, Storage, scalar_op
from autograd.graph import Constant, Leaf, Node
from autograd.ops.elementwise import Require
from autograd.ops.indexing import ScatterAdd
from autograd.ops.joining import Concatenate
from autograd.ops.linalg import MatMul
from autograd.ops.reduce import Reduction
from autograd.ops.shape import BroadcastTo
from autograd.rewrite.simplify import sizes

LARGE_REDUCTION = 2**16  # elements; with few results, such a reduction is made in pieces
PIECES = 32


class Translator(Inliner):
    def __init__(self, storage: Storage) -> None:
        super().__init__(storage)
        #: Set by a check that fails.
        self.status = Buffer(Constant(np.zeros((), INT64)), (), "given")

    def steps(self, node: Any) -> Iterator[Step]:
        kind = self.storage.families.get(node)
        if kind is Require and 0 not in node.inputs[1].shape:
            index, extents = self.axes(sizes(node.inputs[1]))
            store = Store(self.element(self.status, ()), self.at(node.inputs[1], index), "check")
            yield self._kernel(node, extents, (), store)
        if node in self.storage.on_host:
            yield HostCall([self.buffer(x) for x in node.inputs], self.buffer(node))
        elif node not in self.storage.stored or 0 in node.shape:
            return
        elif isinstance(node, Leaf):
            gapless = Buffer(node, strides_for(sizes(node)))
            if node in self.storage.contiguous and self.buffer(node).strides != gapless.strides:
                self.gapless[node] = gapless
                yield self.copy(self.buffer(node), gapless)
        elif kind is Reduction:
            yield from self._reduction(node)
        elif kind is MatMul:
            yield self._product(node)
        elif kind is ScatterAdd:
            yield from self._scatter(node)
        elif kind is Concatenate:
            yield from self._concatenation(node)
        else:
            index, extents = self.axes(sizes(node))
            value = self.at(node.inputs[0], index) if kind is Result else self.compute(node, index)
            yield self._kernel(
                node, extents, (), Store(self.element(self.buffer(node), index), value)
            )

    def copy(self, source: Buffer, destination: Buffer) -> Kernel:
        index, extents = self.axes(source.shape)
        return Kernel(
            extents, (), Store(self.element(destination, index), self.element(source, index))
        )

    def _kernel(
        self, node: Node, extents: tuple[int, ...], reduced: tuple[int, ...], store: Store
    ) -> Kernel:
        kernel = Kernel(extents, reduced, store)
        nodes = dict.fromkeys([*self.take_visited(), node])
        kernel.nodes = [node for node in nodes if not isinstance(node.op, Result)]
        return kernel

    def _product(self, node: Node) -> Kernel:
        left, right = node.inputs
        index, extents = self.axes(sizes(node))
        *batch, row, column = index
        depth = sizes(left)[-1]
        along = self.axis(len(extents), depth)
        factors = self.at(left, (*batch, row, along)), self.at(right, (*batch, along, column))
        store = Store(
            self.element(self.buffer(node), index), self.make("product", node.dtype, *factors)
        )
        return self._kernel(node, extents, (depth,), store)

    def _reduction(self, node: Any) -> Iterator[Kernel]:
        x, axes = node.inputs[0], node.op.axes
        kept = [size for axis, size in enumerate(sizes(x)) if axis not in axes]
        folded = [sizes(x)[axis] for axis in axes]
        results, terms = math.prod(kept), math.prod(folded)
        in_pieces = results * terms >= LARGE_REDUCTION and terms >= PIECES * results
        start = node.op.start(node.dtype)

        def reduction(term: Expr) -> Expr:
            detail = scalar_op(node.op.combine), self.number(start, node.dtype).detail
            return self.make("reduce", node.dtype, term, detail=detail)

        def term(outer: Any, inner: Any, guard: Expr | None = None) -> Expr:
            sources = iter(outer), iter(inner)
            return self.at(x, tuple([next(sources[axis in axes]) for axis in range(x.ndim)]), guard)

        if in_pieces and max(folded) >= PIECES:
            # The pieces depend on the shape alone, so threads can share them and keep the result.
            longest = folded.index(max(folded))
            size, unit = folded[longest], 64 if folded[longest] >= 64 * PIECES else 1
            folded[longest] = length = (size + (PIECES * unit - 1)) // (PIECES * unit) * unit
            count = (size + length - 1) // length
            partial = Buffer(
                BroadcastTo((count, *kept))(self._scalar(node)), strides_for((count, *kept))
            )
            (piece, *outer), extents = self.axes((count, *kept))
            within, reduced = self.axes(folded, len(extents))
            position = self.linear([(piece, length), (within[longest], 1)])
            inside = [self.make("less", BOOL, position, self.linear([], size))] * (
                size % length > 0
            )
            shifted = (*within[:longest], position, *within[longest + 1 :])
            value = self.only_where(inside, None, lambda guard: term(outer, shifted, guard), start)
            yield self._kernel(
                node,
                extents,
                reduced,
                Store(self.element(partial, (piece, *outer)), reduction(value)),
            )
            index, extents = self.axes(kept)
            inner, reduced = self.axes([count], len(extents))
            value = self.element(partial, (*inner, *index))
        else:
            index, extents = self.axes(kept)
            inner, reduced = self.axes(folded, len(extents))
            value = term(index, inner)
        target = self.element(self.buffer(node), self.axes(sizes(node))[0])
        yield self._kernel(
            node, extents, reduced, Store(target, reduction(value) if reduced else value)
        )

    @staticmethod
    def _scalar(node: Node) -> Node:
        return Constant(np.zeros((), node.dtype))

    def _scatter(self, node: Any) -> Iterator[Kernel]:
        buffer, (values, *indices) = self.buffer(node), node.op.operands(node.inputs)
        index, extents = self.axes(sizes(node))
        yield self._kernel(
            node, extents, (), Store(self.element(buffer, index), self.number(0, node.dtype))
        )
        if 0 not in values.shape:
            index, extents = self.axes(sizes(values))
            target = self.element(buffer, self.picked(indices, sizes(node), index, None))
            yield self._kernel(node, extents, (), Store(target, self.at(values, index), "add"))

    def _concatenation(self, node: Any) -> Iterator[Kernel]:
        axis, start = node.op.axis, 0
        for part in node.inputs:
            if 0 not in part.shape:
                index, extents = self.axes(sizes(part))
                shifted = (
                    *index[:axis],
                    self.linear([(index[axis], 1)], start),
                    *index[axis + 1 :],
                )
                store = Store(self.element(self.buffer(node), shifted), self.at(part, index))
                yield self._kernel(node, extents, (), store)
            start = start + part.shape[axis]
