"""One step for each stored node, and one for each run-time check."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autograd.arrays import BOOL, INT64
from autograd.compiler.plan.expressions import Buffer, Expr, Index
from autograd.compiler.plan.inline import Inliner, strides_for
from autograd.compiler.plan.steps import HostCall, Kernel, Step, Store
from autograd.compiler.plan.storage import Result, Storage
from autograd.graph import Constant, Leaf, Node
from autograd.leaves import Placeholder
from autograd.ops.cumulative import CumProd, CumSum
from autograd.ops.elementwise import Require
from autograd.ops.indexing import ScatterAdd
from autograd.ops.joining import Concatenate
from autograd.ops.linalg import MatMul
from autograd.ops.reduce import Reduction
from autograd.provenance import on_behalf_of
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
        elif kind in (CumSum, CumProd):
            yield self._running(node, *(("add", 0) if kind is CumSum else ("multiply", 1)))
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

    def _fold(self, combine: str, start: Any, term: Expr) -> Expr:
        detail = combine, self.number(start, term.dtype).detail
        return self.make("reduce", term.dtype, term, detail=detail)

    def _running(self, node: Any, combine: str, start: int) -> Kernel:
        shape, axis = sizes(node), node.op.axis
        outer, extents = self.axes(shape[:axis] + shape[axis + 1 :])
        along, reduced = self.axes([shape[axis]], len(extents))
        index = (*outer[:axis], *along, *outer[axis:])
        term, target = self.at(node.inputs[0], index), self.element(self.buffer(node), index)
        store = (
            Store(target, self._fold(combine, start, term), "running")
            if reduced
            else Store(target, term)
        )
        return self._kernel(node, extents, reduced, store)

    def _reduction(self, node: Any) -> Iterator[Kernel]:
        x, axes = node.inputs[0], node.op.axes
        kept = [size for axis, size in enumerate(sizes(x)) if axis not in axes]
        folded = [sizes(x)[axis] for axis in axes]
        combine, start = node.op.combine.ufunc.__name__, node.op.start(node.dtype)

        def term(outer: Index, inner: Index, guard: Expr | None = None) -> Expr:
            sources = iter(outer), iter(inner)
            return self.at(x, tuple([next(sources[axis in axes]) for axis in range(x.ndim)]), guard)

        results, terms = math.prod(kept), math.prod(folded)
        index, extents = self.axes(kept)
        if (
            results * terms >= LARGE_REDUCTION
            and terms >= PIECES * results
            and max(folded) >= PIECES
        ):
            pieces = self._pieces(node, kept, folded, term, combine, start)
            yield pieces
            inner, reduced = self.axes(pieces.extents[:1], len(extents))
            value = self.element(pieces.writes[0], (*inner, *index))
        else:
            inner, reduced = self.axes(folded, len(extents))
            value = term(index, inner)
        target = self.element(self.buffer(node), self.axes(sizes(node))[0])
        value = self._fold(combine, start, value) if reduced else value
        yield self._kernel(node, extents, reduced, Store(target, value))

    def _pieces(
        self,
        node: Node,
        kept: list[int],
        folded: list[int],
        term: Callable[..., Expr],
        combine: str,
        start: Any,
    ) -> Kernel:
        """Partial results along the longest axis, for threads to share. Only the shape decides."""
        size = max(folded)
        longest, unit = folded.index(size), 64 if size >= 64 * PIECES else 1
        length = (size + (PIECES * unit - 1)) // (PIECES * unit) * unit
        shape = ((size + length - 1) // length, *kept)
        with on_behalf_of(node):
            partial = Buffer(Placeholder(shape, node.dtype, "partial results"), strides_for(shape))
        outer, extents = self.axes(shape)
        within, reduced = self.axes(
            [*folded[:longest], length, *folded[longest + 1 :]], len(extents)
        )
        position = self.linear([(outer[0], length), (within[longest], 1)])
        inner = (*within[:longest], position, *within[longest + 1 :])
        inside = [self.make("less", BOOL, position, self.linear([], size))] if size % length else []
        value = self.only_where(inside, None, lambda guard: term(outer[1:], inner, guard), start)
        value = self._fold(combine, start, value) if reduced else value
        return self._kernel(node, extents, reduced, Store(self.element(partial, outer), value))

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
