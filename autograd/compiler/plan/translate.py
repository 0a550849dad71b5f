"""One step for each stored node, and one for each run-time check."""

from __future__ import annotations

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from typing import Any

from autograd.compiler.ir.expressions import Buffer, Expr, Index, Load, Product, Reduce, strides_for
from autograd.compiler.ir.steps import Copy, Extents, HostCall, Kernel, Mode, Step, Store
from autograd.compiler.plan import pieces
from autograd.compiler.plan.buffering import Buffering, Output
from autograd.compiler.plan.inline import Inliner, padded_strides
from autograd.compiler.plan.recipes import Planner
from autograd.core.leaves import Placeholder
from autograd.core.provenance import on_behalf_of
from autograd.graph import Leaf, Node
from autograd.ops.cumulative import CumProd, CumSum
from autograd.ops.elementwise import Require
from autograd.ops.indexing import ScatterAdd
from autograd.ops.joining import Concatenate
from autograd.ops.products import MatMul
from autograd.ops.reduce import Reduction
from autograd.ops.updates import Update
from autograd.rewrite.loops.walk import changed_array
from autograd.rewrite.simplify import sizes


class Translator(Inliner):
    def __init__(self, buffering: Buffering, updated: Container[Node], status: Buffer) -> None:
        super().__init__(buffering)
        self._updated, self.status = updated, status
        self._shared_by_recipes: dict[Hashable, Any] = {}

    def steps(self, node: Any) -> Iterator[Step]:
        kind = self.buffering.families.get(node)
        if kind is Require and 0 not in node.inputs[1].shape:
            index, extents = self.axes(sizes(node.inputs[1]))
            store = Store(self.element(self.status, ()), self.at(node.inputs[1], index))
            yield self._kernel(node, extents, (), store, Mode.CHECK)
        results = self.buffering.together.get(node, [node])
        if recipe := self.buffering.by_recipe.get(node):
            if node is results[0]:
                recipe.plan(planner := Planner(self, results, self.status, self._shared_by_recipes))
                yield from planner.steps()
        elif node in self.buffering.on_host:
            if node is results[0]:
                yield HostCall([*map(self.buffer, node.inputs)], [*map(self.buffer, results)])
        elif node not in self.buffering.stored or 0 in node.shape:
            return
        elif isinstance(node, Leaf):
            gapless = Buffer(node, strides_for(sizes(node)))
            if node in self.buffering.contiguous and self.buffer(node).strides != gapless.strides:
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
        elif kind is Update:
            yield from self._update(node)
        elif kind is Output and changed_array(node.inputs[0]) in self._updated:
            yield self.copy(self.buffer(node.inputs[0]), self.buffer(node), Copy)
        elif kind is Concatenate:
            yield from self._concatenation(node)
        else:
            index, extents = self.axes(sizes(node))
            value = self.at(node.inputs[0], index) if kind is Output else self.compute(node, index)
            yield self._kernel(node, extents, (), self._store(node, index, value))

    def has_buffer(self, node: Node) -> bool:
        return (isinstance(node, Leaf) and bool(node.shape or node.is_open)) or (
            node in self.buffering.stored and bool(node.inputs or node.shape)
        )

    def starting_as(self, node: Node, first: Node) -> list[Kernel]:
        """What fills the buffer of `node` with `first`, for later steps to change."""
        if 0 in node.shape:
            return []
        if not self.has_buffer(first):
            index, extents = self.axes(sizes(node))
            return [
                self._kernel(node, extents, (), self._store(node, index, self.at(first, index)))
            ]
        source = self.buffer(first)
        if node not in self.buffering.contiguous:
            self.buffers[node] = Buffer(node, source.strides)
        return [self.copy(source, self.buffer(node), Copy)]

    def copy(self, source: Buffer, destination: Buffer, kind: type[Kernel] = Kernel) -> Kernel:
        index, extents = self.axes(source.shape)
        store = Store(self.element(destination, index), self.element(source, index))
        return kind(extents, (), store)

    def _store(self, node: Node, index: Index, value: Expr) -> Store:
        return Store(self.element(self.buffer(node), index), value)

    def _kernel(
        self, node: Node, extents: Extents, reduced: Extents, store: Store, mode: Mode = Mode.SET
    ) -> Kernel:
        kernel = Kernel(extents, reduced, store, mode)
        nodes = dict.fromkeys([*self.take_visited(), node])
        kernel.nodes = [node for node in nodes if not isinstance(node.op, Output)]
        return kernel

    def _product(self, node: Node) -> Iterator[Kernel]:
        left, right = node.inputs

        def product(outer: Index, inner: Index) -> Product:
            (*batch, row, column), (along,) = outer, inner
            first = self.at(left, (*batch, row, along))
            second = self.at(right, (*batch, along, column))
            if rounds := node in self.buffering.rounding:  # to round twice would change nothing
                first, second = (x if type(x) is Load else x.args[0] for x in (first, second))
            assert isinstance(first, Load) and isinstance(second, Load), "factors have buffers"
            return self.make(Product, first, second, node.dtype, rounds)

        shape, depth, length = sizes(node), sizes(left)[-1], None
        if rows := self.buffering.split_rows.get(node):
            # It runs over the points of the reshaped result, so that what follows can join it.
            index, extents = self.axes([*shape[:-2], *rows, shape[-1]])
            stacked = len(shape) - 2
            index = (*index[:stacked], self.flat(index[stacked:-1], rows), index[-1])
            inner, reduced = self.axes([depth], len(extents))
            store = self._store(node, index, product(index, inner))
            yield self._kernel(node, extents, reduced, store)
            return
        if len(shape) == 2:
            axes = self.axis(0, shape[0]), self.axis(1, shape[1]), self.axis(2, depth)
            whole = product(axes[:2], axes[2:])
            if whole.right.buffer.node in self._updated and whole.right.offset.stride(1) == 1:
                length = pieces.length_over_weights(shape[0], depth, shape[1] * node.dtype.itemsize)
            elif abs(whole.left.offset.stride(2)) >= abs(whole.left.offset.stride(0)):
                length = pieces.length_over_batch(shape[0], depth, shape[1])
        yield from self._reducing(node, shape, [depth], length, product, "add", 0)

    def _fold(self, combine: str, start: Any, term: Expr) -> Expr:
        return self.make(Reduce, self.scalar_ops[combine], self.number(start, term.dtype), term)

    def _running(self, node: Any, combine: str, start: int) -> Kernel:
        shape, axis = sizes(node), node.op.axis
        outer, extents = self.axes(shape[:axis] + shape[axis + 1 :])
        along, reduced = self.axes([shape[axis]], len(extents))
        index = (*outer[:axis], *along, *outer[axis:])
        term = self.at(node.inputs[0], index)
        store = self._store(node, index, self._fold(combine, start, term) if reduced else term)
        return self._kernel(node, extents, reduced, store, Mode.RUNNING if reduced else Mode.SET)

    def _reduction(self, node: Any) -> Iterator[Kernel]:
        x, shape = node.inputs[0], sizes(node.inputs[0])
        cut, length = pieces.cut_of_reduction(shape, node.op.axes) or (None, None)
        folded = sorted(node.op.axes, key=lambda axis: axis != cut)
        kept = [axis for axis in range(x.ndim) if axis not in folded]
        combine, start = node.op.combine.ufunc.__name__, node.op.start(node.dtype)

        def total(outer: Index, inner: Index) -> Expr:
            index = dict(zip(kept + folded, outer + inner, strict=True))
            term = self.at(x, tuple([index[axis] for axis in range(x.ndim)]))
            return self._fold(combine, start, term)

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
            partial = Buffer(held, padded_strides(held))
            outer, apart = self.axes(partial.shape)
            (within, *rest), reduced = self.axes([length, *terms[1:]], len(apart))
            position = self.linear([(outer[0], length), (within, 1)])
            store = Store(self.element(partial, outer), total(outer[1:], (position, *rest)))
            kernel = self._kernel(node, apart, reduced, store)
            kernel.uncut = terms[0]
            yield kernel
            inner, reduced = self.axes([count], len(extents))
            value = self._fold(combine, start, self.element(partial, (*inner, *index)))
        store = self._store(node, self.axes(sizes(node))[0], value)
        yield self._kernel(node, extents, reduced, store)

    def _scatter(self, node: Any) -> Iterator[Kernel]:
        values, *indices = node.op.operands(node.inputs)
        index, extents = self.axes(sizes(node))
        yield self._kernel(node, extents, (), self._store(node, index, self.number(0, node.dtype)))
        yield from self._scattering(node, values, indices, Mode.ADD)

    def _update(self, node: Any) -> Iterator[Kernel]:
        x, values, *indices = node.inputs
        yield from self.starting_as(node, x)
        yield from self._scattering(node, values, indices, Mode.ADD if node.op.adds else Mode.PUT)

    def _scattering(
        self, node: Node, values: Node, indices: Sequence[Node], mode: Mode
    ) -> Iterator[Kernel]:
        if 0 not in values.shape:
            index, extents = self.axes(sizes(values))
            picked = self.picked(indices, sizes(node), index, None)
            store = self._store(node, picked, self.at(values, index))
            yield self._kernel(node, extents, (), store, mode)

    def _concatenation(self, node: Any) -> Iterator[Kernel]:
        axis, start = node.op.axis, 0
        for part in node.inputs:
            if 0 not in part.shape:
                index, extents = self.axes(sizes(part))
                moved, value = self.linear([(index[axis], 1)], start), self.at(part, index)
                store = self._store(node, (*index[:axis], moved, *index[axis + 1 :]), value)
                yield self._kernel(node, extents, (), store)
            start = start + part.shape[axis]
