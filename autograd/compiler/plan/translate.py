"""One step for each stored node, and one for each run-time check."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from typing import Any

import numpy as np

from autograd.arrays import INT64, row_pitch
from autograd.compiler.plan import pieces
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


class Translator(Inliner):
    def __init__(self, storage: Storage, updated: Container[Node]) -> None:
        super().__init__(storage)
        self._updated = updated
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
            yield from self._product(node)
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

    def _product(self, node: Node) -> Iterator[Kernel]:
        left, right = node.inputs

        def product(outer: Index, inner: Index) -> Expr:
            (*batch, row, column), (along,) = outer, inner
            factors = self.at(left, (*batch, row, along)), self.at(right, (*batch, along, column))
            return self.make("product", node.dtype, *factors)

        shape, depth, length = sizes(node), sizes(left)[-1], None
        if len(shape) == 2:
            axes = self.axis(0, shape[0]), self.axis(1, shape[1]), self.axis(2, depth)
            first, second = product(axes[:2], axes[2:]).args
            if second.detail.node in self._updated and second.args[0].stride(1) == 1:
                length = pieces.length_over_weights(shape[0], depth, shape[1])
            elif abs(first.args[0].stride(2)) >= abs(first.args[0].stride(0)):
                length = pieces.length_over_batch(shape[0], depth, shape[1])
        yield from self._reducing(node, shape, [depth], length, product, "add", 0)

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
        x, shape = node.inputs[0], sizes(node.inputs[0])
        cut = pieces.axis_to_cut(shape, node.op.axes)
        folded = sorted(node.op.axes, key=lambda axis: axis != cut)
        kept = [axis for axis in range(x.ndim) if axis not in folded]
        combine, start = node.op.combine.ufunc.__name__, node.op.start(node.dtype)

        def total(outer: Index, inner: Index) -> Expr:
            index = dict(zip(kept + folded, outer + inner, strict=True))
            return self._fold(
                combine, start, self.at(x, tuple(map(index.__getitem__, range(x.ndim))))
            )

        length = None if cut is None else pieces.piece_length(shape[cut])
        results, terms = ([shape[axis] for axis in axes] for axes in (kept, folded))
        yield from self._reducing(node, results, terms, length, total, combine, start)

    def _reducing(
        self,
        node: Node,
        results: Sequence[int],
        terms: Sequence[int],
        length: int | None,
        total: Callable[[Index, Index], Expr],
        combine: str,
        start: Any,
    ) -> Iterator[Kernel]:
        """Kernels for `total(outer, inner)`, cutting the first of `terms` into `length`s."""
        index, extents = self.axes(results)
        if length is None:
            inner, reduced = self.axes(terms, len(extents))
            value = total(index, inner)
        else:
            count = (terms[0] + length - 1) // length
            with on_behalf_of(node):
                held = Placeholder((count, *results), node.dtype, "pieces")
            partial = Buffer(
                held, strides_for(sizes(held), row_pitch(sizes(held), node.dtype.itemsize))
            )
            outer, apart = self.axes(partial.shape)
            (within, *rest), reduced = self.axes([length, *terms[1:]], len(apart))
            position = self.linear([(outer[0], length), (within, 1)])
            store = Store(self.element(partial, outer), total(outer[1:], (position, *rest)))
            kernel = self._kernel(node, apart, reduced, store)
            kernel.uncut = terms[0]
            yield kernel
            inner, reduced = self.axes([count], len(extents))
            value = self._fold(combine, start, self.element(partial, (*inner, *index)))
        target = self.element(self.buffer(node), self.axes(sizes(node))[0])
        yield self._kernel(node, extents, reduced, Store(target, value))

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
