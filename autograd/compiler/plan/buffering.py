"""Which nodes get a buffer. The others are computed inside the kernels that use them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

from autograd.compiler.ir.expressions import ScalarOp
from autograd.core.arrays import DType
from autograd.core.shapes import exact
from autograd.graph import Constant, Leaf, Node, Op
from autograd.ops.axes import Transpose
from autograd.ops.control import control_of
from autograd.ops.cumulative import CumProd, CumSum
from autograd.ops.elementwise import Elementwise, Require
from autograd.ops.indexing import Gather, ScatterAdd, Slice, Unslice
from autograd.ops.joining import Concatenate
from autograd.ops.joint import Result, computed_together
from autograd.ops.products import BFloat16, MatMul
from autograd.ops.reduce import Reduction
from autograd.ops.shape import BroadcastTo, Positions, Reshape
from autograd.ops.updates import Update
from autograd.rewrite.simplify import sizes

RECOMPUTE_COST = 12  # the most work that is done again in each kernel, to save a trip to memory
BROADCAST_COST = 2  # the same, for work that a broadcast repeats many times over
INLINED_NODES = 80  # bounds the size of one expression, and the depth of recursion over it


class Output(Op):
    """Marks a value that leaves the program, as an output or a variable's next value."""

    def infer(self, *inputs: Node) -> tuple[tuple[int | None, ...], DType]:
        return inputs[0].shape, inputs[0].dtype


#: Ops that only change how an array is indexed.
VIEWS = (Transpose, Slice, BroadcastTo, Reshape, Require)
_INLINABLE = (*VIEWS, Unslice, Gather, Positions)
_KERNELS = (Output, Reduction, MatMul, ScatterAdd, Concatenate, CumSum, CumProd)


class Recipe(NamedTuple):
    """How an op is compiled: `plan` is given a `Planner` (see recipes.py) for each application.

    A node that it does not `serve` is a host call, as is any with an empty input.
    """

    plan: Callable[[Any], None]
    serves: Callable[[Node], bool] = lambda node: True


def own_op(node: Node) -> Op:
    """The node's op, or the joint op of which it is a result."""
    return node.op.op if type(node.op) is Result else node.op


def _family(op: Op) -> type[Op]:
    """The class by which an op is translated. A user's is its own, which no table has."""
    return Reduction if op.built_in and isinstance(op, Reduction) else type(op)


def scalar_name(op: Op) -> str:
    """What a built-in elementwise op is called among the scalar ops."""
    if not (op.built_in and isinstance(op, Elementwise)):
        return ""
    return op.built_in.lower() if op.ufunc is None else op.ufunc.__name__


def split_axes(old: Sequence[int], new: Sequence[int]) -> list[range] | None:
    """For a reshape that merges no axes: which new axes each old one becomes."""
    groups, end = [], 0
    for size in old:
        start, filled = end, 1
        while end < len(new) and (filled < size or (new[end] == 1 and start == end)):
            filled, end = filled * new[end], end + 1
        if filled != size:
            return None
        groups.append(range(start, end))
    return groups


class _Shared(Enum):
    BY_SEVERAL = auto()
    BY_BROADCAST = auto()


#: Who asks for a node's elements: one kernel or one view within it (by its id), or more than one.
_Site = int | _Shared


class _Recomputation(NamedTuple):
    """What computing a node afresh takes: so much work, on the buffers of these nodes."""

    work: int
    sources: frozenset[Node]


_OUT_OF_THE_QUESTION = _Recomputation(RECOMPUTE_COST + 1, frozenset())


class Buffering:
    """Sorts the nodes of `order`. `scalar_ops` has those that kernels can do, by name.

    If `products_round`, they can round their factors to bfloat16 as they read them.
    """

    def __init__(
        self,
        order: Sequence[Node],
        scalar_ops: Mapping[str, ScalarOp],
        recipes: Mapping[type[Op], Recipe],
        products_round: bool,
    ) -> None:
        self.scalar_ops, self._recipes, self._products_round = scalar_ops, recipes, products_round
        self.rounding: set[Node] = set()  # the products that do
        self.by_recipe: dict[Node, Recipe] = {}
        self.stored: set[Node] = set()
        self.contiguous: set[Node] = set()  # stored, with no gaps between rows
        self.on_host: set[Node] = set()
        self.together = computed_together(order)
        self.families = {node: _family(node.op) for node in order if node.inputs}
        self.elementwise: dict[Node, ScalarOp] = {}
        #: For a stack of products whose rows a reshape splits, the axes that those rows become.
        self.split_rows = dict(_split_rows(order))
        for node in order:
            self._store_what_is_needed(node)
        self._store_what_is_read_before_a_change(order)
        self._store_what_is_shared(order)
        self._store_what_is_too_long(order)

    def _store_what_is_needed(self, node: Node) -> None:
        if isinstance(node, Leaf):
            return
        kind = self.families.setdefault(node, _family(node.op))
        op = self.scalar_ops.get(scalar_name(node.op))
        if op is not None and node.inputs[-1].dtype.kind in op.kinds:
            self.elementwise[node] = op
        elif kind in _KERNELS:
            self.stored.add(node)
        elif kind is Update:  # what it writes must not be read from the array that it changes
            self.stored.update([node, *[x for x in node.inputs[1:] if _reads_an_array(x)]])
        elif loop := control_of(node):
            for x in node.inputs[1 + loop.states :]:
                if (
                    self.families.get(x) is Reshape and x.inputs[0].inputs
                ):  # it can be read in place
                    self.contiguous.add(x := x.inputs[0])
                self.stored.add(x)
            self.stored.update([node, node.inputs[0]])
        elif (recipe := self._recipes.get(type(own_op(node)))) and _is_served(node, recipe):
            self.by_recipe[node] = recipe
            self.stored.add(node)
        elif kind not in _INLINABLE:
            self.on_host.add(node)
            self.stored.update((node, *node.inputs))
        if kind is MatMul:
            factors = [*map(self._beneath_views, node.inputs)]
            if self._products_round and all(type(x.op) is BFloat16 for x in factors):
                self.rounding.add(node)
                factors = [self._beneath_views(x.inputs[0]) for x in factors]
            self.stored.update(factors)
        if kind is Reshape and split_axes(sizes(node.inputs[0]), sizes(node)) is None:
            self.contiguous.add(node.inputs[0])
            self.stored.add(node.inputs[0])

    def _store_what_is_read_before_a_change(self, order: Sequence[Node]) -> None:
        """A part that is inlined could be read too late for the array to change in place."""
        changed = {node.inputs[0] for node in order if self.families.get(node) is Update}
        for node in order if changed else ():
            if self.families.get(node) in (Gather, Slice):
                whole = self._beneath_views(node.inputs[0])
                self.stored.update([node] * (whole in changed and _count(node) < _count(whole)))

    def _beneath_views(self, operand: Node) -> Node:
        node = operand
        while self.families.get(node) in VIEWS:
            node = node.inputs[0]
        return operand if isinstance(node, Constant) and not node.shape else node

    def _store_what_is_shared(self, order: Sequence[Node]) -> None:
        """Inline a node that is needed at one place of one kernel, or is cheap to compute again."""
        afresh: dict[Node, _Recomputation] = {}
        uses = Counter(parent for node in order for parent in node.inputs)
        for node in order:
            afresh[node] = self._recomputation(node, afresh)
            if self.families.get(node) is MatMul and uses[node] == 1:
                afresh[node] = _OUT_OF_THE_QUESTION  # what follows is free, in the write-back
        sites: dict[Node, _Site] = {}
        for node in reversed(order):
            site = sites.get(node)
            if isinstance(site, _Shared) and node.inputs and self.families[node] not in VIEWS:
                limit = BROADCAST_COST if site is _Shared.BY_BROADCAST else RECOMPUTE_COST
                if not _is_cheap(node, afresh[node], limit):
                    self.stored.add(node)
            for parent, asked in self._requests(node, site):
                before = sites.setdefault(parent, asked)
                if before != asked:
                    broadcast = _Shared.BY_BROADCAST in (before, asked)
                    sites[parent] = _Shared.BY_BROADCAST if broadcast else _Shared.BY_SEVERAL

    def _requests(self, node: Any, site: _Site | None) -> Iterator[tuple[Node, _Site]]:
        """Each input of `node`, with the site from which its elements are asked for."""
        passes_on = isinstance(site, _Shared) or node in self.elementwise
        own = site if site is not None and passes_on and node not in self.stored else id(node)
        own = id(self.together[node][0]) if node in self.together else own
        kind = self.families.get(node)
        for position, parent in enumerate(node.inputs):
            if kind is Require and position > 0:
                yield parent, -id(node)  # the check is a kernel of its own
            elif kind in (CumSum, CumProd) and _count(node) < 4 * sizes(node)[node.op.axis]:
                yield parent, _Shared.BY_BROADCAST  # its terms would be computed one at a time
            elif _is_repeated(parent, node, kind):
                yield parent, _Shared.BY_BROADCAST
            else:
                yield parent, own

    def _recomputation(self, node: Node, known: dict[Node, _Recomputation]) -> _Recomputation:
        if not node.shape:
            return _Recomputation(0, frozenset())  # a scalar that is shared is stored
        if isinstance(node, Leaf) or node in self.stored:
            return _Recomputation(0, frozenset([node]))
        kind = self.families[node]
        operands = node.inputs[:1] if kind in VIEWS else dict.fromkeys(node.inputs)
        work = sum(known[x].work for x in operands) + 2 * (kind in (Gather, Unslice))
        if node in self.elementwise:
            work += self.elementwise[node].cost
        if work > RECOMPUTE_COST:
            return _OUT_OF_THE_QUESTION
        return _Recomputation(work, frozenset().union(*[known[x].sources for x in operands]))

    def _store_what_is_too_long(self, order: Sequence[Node]) -> None:
        length: dict[Node, int] = {}
        for node in order:
            length[node] = 1 + sum([length[parent] for parent in node.inputs])
            if length[node] > INLINED_NODES:
                self.stored.add(node)
            if node in self.stored or not node.inputs:
                length[node] = 0


def _split_rows(order: Sequence[Node]) -> Iterator[tuple[Node, tuple[int, ...]]]:
    """Stacks of products that go only, through any elementwise ops, to a split of their rows."""
    reshapes = [node for node in order if type(node.op) is Reshape and node.ndim > 3]
    uses = Counter(parent for node in order for parent in node.inputs) if reshapes else {}
    for node in reshapes:
        x = node.inputs[0]
        while isinstance(x.op, Elementwise) and uses[x] == 1 and x.inputs[0].shape == x.shape:
            x = x.inputs[0]
        if type(x.op) is MatMul and uses[x] == 1 and 2 < x.ndim < node.ndim:
            old, new, stacked = sizes(x), sizes(node), x.ndim - 2
            if exact((*old[:stacked], old[-1])) == exact((*new[:stacked], new[-1])):
                yield x, new[stacked:-1]


def _reads_an_array(node: Node) -> bool:
    """Unless it is made of constants and positions alone, as the indices for a slice are."""
    while _family(node.op) in VIEWS:
        node = node.inputs[0]
    return not isinstance(node, Constant) and type(node.op) is not Positions


def _is_served(node: Node, recipe: Recipe) -> bool:
    return all(0 not in x.shape for x in node.inputs) and recipe.serves(node)


def _count(node: Node) -> int:
    return math.prod(sizes(node))


def _is_repeated(parent: Node, node: Node, kind: type[Op] | None) -> bool:
    """Whether inlining does the parent's work many times over. `Unslice` does it for zeros too."""
    if kind is Unslice:
        return _count(node) > max(64 * _count(parent), 4096) and bool(parent.shape)
    return _count(parent) < _count(node)


def _is_cheap(node: Node, afresh: _Recomputation, limit: int) -> bool:
    traffic = sum(_count(source) for source in afresh.sources)
    return bool(node.shape) and afresh.work <= limit and traffic <= 1.5 * _count(node)
