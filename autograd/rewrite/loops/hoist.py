"""Work that need not wait for its turn is done before the loop or after it, for all turns at once.

There it runs in vectors and on threads, and many small matrix products become one large one.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from autograd.core.leaves import Placeholder
from autograd.core.shapes import Fed, stretches
from autograd.core.structure import Body
from autograd.core.walks import topological_order
from autograd.graph import Node, Op
from autograd.ops import reduce
from autograd.ops.arithmetic import Multiply
from autograd.ops.axes import swapaxes
from autograd.ops.control import Repetition, Wiring, control_of, is_tape
from autograd.ops.elementwise import Chain, Elementwise, where
from autograd.ops.indexing import Unslice
from autograd.ops.joint import Result
from autograd.ops.products import MatMul
from autograd.ops.shape import BroadcastTo, Positions, Reshape, all_mapped, as_rows, shape_of
from autograd.rewrite.loops.walk import (
    added,
    count,
    is_costly,
    largest_kept,
    never_fails,
    replaced,
    results_of,
    totals_of,
    with_outputs,
)
from autograd.rewrite.lower import inline
from autograd.rewrite.simplify import over

VECTOR = 8  # a turn with so many elements fills a vector by itself
LARGE_TOTAL = 256  # elements, of a sum of products that is better made by one product


def hoisted(op: Repetition, loop: Wiring) -> list[Node] | None:
    """The loop's results, with what does not depend on its states computed before it."""
    if op.kind == "branch":
        return None
    outside = _invariants(op, loop)
    _take_in(loop, loop.captured, outside)
    if op.kind != "scan":
        return results_of(op, loop)
    early = _early(loop)
    rows = _AllTurns(op, loop.sliced, loop.captured)
    ready = [y for y in loop.stacked if y in early]
    made = dict(zip(ready, rows.of(ready), strict=True))
    places = loop.stacked
    loop.stacked = [y for y in places if y not in made]
    worth = _worth_moving(loop.outputs, early)
    _take_in(loop, loop.sliced, dict(zip(worth, rows.of(worth), strict=True)))
    last, stacks = op.wired(loop)
    remaining = iter(stacks)
    return [*last.values(), *[made[y] if y in made else next(remaining) for y in places]]


def _take_in(loop: Wiring, operands: dict[Node, Node], values: Mapping[Node, Node]) -> None:
    """Have the body take these of its nodes as further `operands`."""
    inputs: dict[Node, Node] = {x: Placeholder(x.shape, x.dtype, None) for x in values}
    operands |= {inputs[x]: value for x, value in values.items()}
    with_outputs(loop, replaced(loop.outputs, inputs))


def _invariants(op: Repetition, loop: Wiring) -> dict[Node, Node]:
    """The last nodes that are the same in every turn, and their copies outside the loop."""
    runs = op.kind == "scan" and bool(op.length)
    outside = dict(loop.captured)
    for node in topological_order(loop.outputs):
        movable = node.op.built_in and (never_fails(node.op) or (runs and not is_tape(node)))
        if movable and all(x in outside or _is_constant(x) for x in node.inputs):
            outside[node] = over(node, tuple([outside.get(x, x) for x in node.inputs]))

    def moves(node: Node) -> bool:  # a broadcast takes no work, but would take memory
        grows = type(node.op) in (BroadcastTo, Positions, Unslice) or (
            type(node.op) is Reshape and not moves(node.inputs[0])
        )
        return node in outside and bool(node.inputs) and not grows

    order = topological_order(loop.outputs, lambda node: () if moves(node) else node.inputs)
    return {node: outside[node] for node in order if moves(node)}


def _is_constant(node: Node) -> bool:
    return not node.inputs and type(node) is not Placeholder


def _can_batch(node: Node, largest: int) -> bool:
    op: Any = node.op.op if type(node.op) is Result else node.op
    has_rule = op.built_in and type(op).batch is not Op.batch and not control_of(node)
    is_small_product = type(op) is MatMul and not is_costly(node)  # registers are its best place
    return bool(has_rule) and count(node) <= largest and not is_small_product


def _pays(node: Node) -> bool:
    """Whether it is faster for all turns at once."""
    return is_costly(node) and (not isinstance(node.op, Elementwise) or count(node) < VECTOR)


def _early(loop: Wiring) -> set[Node]:
    """The nodes that differ from turn to turn, and can be computed before the first."""
    early, late, largest = set(loop.sliced), set(loop.first), largest_kept(loop)
    for node in topological_order(loop.outputs):
        if not late.isdisjoint(node.inputs):
            late.add(node)
        elif not early.isdisjoint(node.inputs):
            (early if _can_batch(node, largest) else late).add(node)
    return early


def _worth_moving(outputs: Sequence[Node], early: Collection[Node]) -> list[Node]:
    """The costly ones among `early`, or the last that follow from them, if those are fewer."""
    costly, after = set(), set[Node]()
    for node in topological_order(outputs):
        if node in early and _pays(node):
            costly.add(node)
        if node in costly or (node in early and not after.isdisjoint(node.inputs)):
            after.add(node)

    def first_met(nodes: Collection[Node]) -> list[Node]:
        order = topological_order(outputs, lambda node: () if node in nodes else node.inputs)
        return [node for node in order if node in nodes]

    return min(first_met(after), first_met(costly), key=lambda nodes: sum(map(count, nodes)))


class _AllTurns:
    """Computes nodes of a body outside it, given `rows` for some and the `same` value of others."""

    def __init__(
        self, op: Repetition, rows: Mapping[Node, Node], same: Mapping[Node, Node]
    ) -> None:
        length = None if isinstance(op.length, Fed) else op.length
        self._wide: dict[Node, Node] = {x: Placeholder((length, *x.shape), x.dtype) for x in rows}
        self._inputs = (*self._wide.values(), *same)
        self._operands = [*rows.values(), *same.values()]

    def of(self, nodes: Sequence[Node], then: Callable[..., Node] | None = None) -> list[Node]:
        """Each of `nodes` with an axis for the turns in front; or what `then` makes of those."""
        wide = self._wide
        for node in topological_order(nodes, lambda node: () if node in wide else node.inputs):
            mapped = [x in wide for x in node.inputs]
            if node not in wide and any(mapped):
                inputs = [wide.get(x, x) for x in node.inputs]
                result: Any = node.op.batch(node, inputs, mapped)
                # A check of each turn's values may hand on an array that all turns share.
                wide[node] = all_mapped([result, *inputs], [result.ndim > node.ndim, *mapped])[0]
        stacks = [wide[node] for node in nodes]
        return inline(Body(self._inputs, (then(*stacks),) if then else (*stacks,)), self._operands)


def sunk(op: Repetition, loop: Wiring) -> list[Node] | None:
    """The loop's results, with what no later turn needs computed after it."""
    if op.kind != "scan":
        return None
    order, largest = topological_order(loop.outputs), largest_kept(loop)
    totals = totals_of(loop)
    needed = set(topological_order([y for x, y in loop.following.items() if x not in totals]))
    varying = {*loop.first, *loop.sliced}
    for node in order:
        varying.update([node] * (not varying.isdisjoint(node.inputs)))

    def is_late(node: Node) -> bool:
        free = node in varying and node not in needed and bool(node.inputs)
        return free and _can_batch(node, largest)

    def cone(roots: Sequence[Node]) -> list[Node]:
        return topological_order(roots, lambda node: node.inputs if is_late(node) else ())

    def kept_for(roots: Sequence[Node]) -> list[Node]:
        return [x for x in cone(roots) if x in varying and not is_late(x)]

    def parts_of(node: Node, is_term: bool) -> Sequence[Node]:
        """What to compute for all turns, to have `node` after the loop. Nothing, if it stays."""
        parts = (_factors(node) if is_term else None) or [node]
        pays = len(parts) > 1 or any(is_late(x) and _pays(x) for x in cone(parts))
        fits = all(count(x) <= largest for x in kept_for(parts)) and varying.issuperset(parts)
        return parts if pays and fits else ()

    moved = {term: parts_of(term, True) for terms in totals.values() for term, _ in terms}
    rows = {y: parts_of(y, False) for y in loop.stacked}
    kept = kept_for([part for parts in (*moved.values(), *rows.values()) for part in parts])
    if not kept:
        return None
    stacked_anyway = {*kept, *loop.sliced}
    for term in [term for term, parts in moved.items() if not parts and term in varying]:
        moved[term] = [term] if stacked_anyway.issuperset(kept_for([term])) else ()

    for x, terms in totals.items():
        if any(moved[term] for term, _ in terms):
            loop.following[x] = added(x, [pair for pair in terms if not moved[pair[0]]])
    wanted, staying = loop.stacked, [y for y in loop.stacked if not rows[y]]
    loop.stacked = [*dict.fromkeys([*staying, *[x for x in kept if x not in loop.sliced]])]
    last, stacks = op.wired(loop)
    stacked = loop.sliced | dict(zip(loop.stacked, stacks, strict=True))
    after = _AllTurns(op, stacked, loop.captured)
    for x, terms in totals.items():
        for term, subtracted in terms:
            if parts := moved[term]:
                last[x] = added(last[x], [(after.of(parts, _summing(term, parts))[0], subtracted)])
    return [*last.values(), *[after.of([y])[0] if rows[y] else stacked[y] for y in wanted]]


def _factors(term: Node) -> Sequence[Node] | None:
    """The two factors of a large matrix, such as a weight's gradient in one turn."""
    if term.ndim != 2 or count(term) < LARGE_TOTAL:
        return None
    if type(term.op) is MatMul:
        return term.inputs if all(x.ndim == 2 for x in term.inputs) else None
    if type(term.op) not in (Chain, Multiply):
        return None
    columns = [x.ndim == 2 and stretches(x.shape[1]) for x in term.inputs]
    rows = [x.ndim == 1 or (x.ndim == 2 and stretches(x.shape[0])) for x in term.inputs]
    return term.inputs if (columns[0] and rows[1]) or (rows[0] and columns[1]) else None


def _summing(term: Node, parts: Sequence[Node]) -> Callable[..., Node]:
    """What makes the sum of `term` over the turns, of the stacks of its `parts`."""

    def of_matrices(left: Node, right: Node) -> Node:
        return as_rows(swapaxes(left, 1, 2), 2).T @ as_rows(right, 2)

    def of_vectors(first: Node, second: Node) -> Node:
        turns = shape_of(first)[0]
        first, second = (
            first.reshape(turns, count(parts[0])),
            second.reshape(turns, count(parts[1])),
        )
        if type(term.op) is Chain:  # a turn without a gradient hides whatever the other factor is
            second = where(reduce.any(first != 0, 1, keepdims=True), second, 0)
        is_column = parts[0].shape == (term.shape[0], 1) and count(parts[1]) == term.shape[1]
        return first.T @ second if is_column else second.T @ first

    if len(parts) == 1:
        return lambda stack: reduce.sum(stack, 0)
    return of_matrices if type(term.op) is MatMul else of_vectors
