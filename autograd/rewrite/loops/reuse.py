"""What a loop keeps for the loop that follows it back.

A derivative's body computes each turn again, from the states that were kept. Here the first loop is
made to keep other values instead: those that are costly, and the few elements that are read of a
large array. A state that is then no longer read is no longer kept.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any

from autograd.core.leaves import Placeholder
from autograd.core.shapes import exact
from autograd.core.structure import Body, op_key
from autograd.core.walks import topological_order
from autograd.graph import Constant, Node
from autograd.ops.control import Repetition, Wiring, control_of, is_tape
from autograd.ops.indexing import ScatterAdd
from autograd.ops.joint import computed_together
from autograd.rewrite.loops.branches import read_beforehand
from autograd.rewrite.loops.prune import pruned
from autograd.rewrite.loops.sparse import added_in_place, parts_of
from autograd.rewrite.loops.walk import (
    SMALL,
    count,
    has_loops,
    is_costly,
    largest_kept,
    place_of,
    replaced,
    results_of,
    with_loops,
    with_outputs,
)
from autograd.rewrite.lower import inline
from autograd.rewrite.simplify import over


def tightened(roots: Sequence[Node]) -> list[Node]:
    """`roots`, in a graph whose loops keep and compute no more than they need."""
    if not has_loops(roots):
        return [*roots]
    roots = pruned(with_loops(pruned(roots), _with_tight_body))
    # In a higher derivative a loop reads several, and those read others, so it takes more rounds.
    for _ in range(len(_loops(roots)) - 1):
        before = roots
        for number in reversed(range(len(_loops(roots)))):  # later loops ask of earlier ones
            loops = _loops(roots)
            if number < len(loops) and (changed := _reusing(roots, loops, loops[number])):
                roots = changed
        if roots is before:
            break
        roots = pruned(roots)
    return roots


def _with_tight_body(op: Repetition, loop: Wiring) -> list[Node]:
    if op.kind == "branch":
        read_beforehand(loop)
    return results_of(op, with_outputs(loop, added_in_place(tightened(loop.outputs), loop.first)))


def _loops(roots: Sequence[Node]) -> list[list[Node]]:
    """The results of each loop."""
    together = computed_together(topological_order(roots))
    return [group for node, group in together.items() if node is group[0] and control_of(node)]


def _reusing(
    roots: Sequence[Node], loops: list[list[Node]], reader: list[Node]
) -> list[Node] | None:
    """The graph in which the loop `reader` takes all that it should from one earlier loop."""
    op = control_of(reader[0])
    back = op.wiring(reader[0].inputs)
    for results in loops:
        earlier = control_of(results[0])
        stacks = {y for y in results if place_of(y) >= earlier.states}
        if stacks.isdisjoint(back.sliced.values()):
            continue
        forth = earlier.wiring(results[0].inputs)
        kept = _rows_in_parts(forth, stacks, back) or _Twin(forth, stacks, back).worth_keeping()
        if not kept:
            continue
        before = len(forth.outputs)
        forth.stacked += kept.values()
        extended = results_of(earlier, with_outputs(forth, _merged(forth.outputs)))
        rows: dict[Node, Node] = {node: Placeholder(node.shape, node.dtype, None) for node in kept}
        back.sliced |= dict(zip(rows.values(), extended[before:], strict=True))
        shortened = results_of(op, with_outputs(back, replaced(back.outputs, rows)))
        new = {y: extended[place_of(y)] for y in results}
        return replaced(replaced(roots, {y: shortened[place_of(y)] for y in reader}), new)
    return None


def _rows_in_parts(forth: Wiring, stacks: set[Node], back: Wiring) -> dict[Node, Node]:
    """Has `back` put together the rows that are mostly zeros. Gives its nodes for their parts."""
    kept: dict[Node, Node] = {}
    read = set(topological_order(back.outputs))
    for x, stack in back.sliced.items():
        if stack not in stacks or x not in read:
            continue
        if parts := parts_of(whole := forth.outputs[place_of(stack)]):
            ends, rows = topological_order(whole), []
            for values, indices in parts:
                lowered = inline(Body(tuple(ends), (values, *indices)), ends)
                own: dict[Node, Node] = {Placeholder(y.shape, y.dtype, None): y for y in lowered}
                rows.append(ScatterAdd(x.shape)(*own))
                kept |= own
            with_outputs(back, replaced(back.outputs, {x: sum(rows[1:], rows[0])}))
    return kept


class _Graph:
    """A graph to which nodes are added, unless it has them already."""

    def __init__(self, roots: Sequence[Node]) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self.same: dict[Node, Node] = {}  # the first of the nodes that are equal
        for node in topological_order(roots):
            self.same[node] = self.add(node, [self.same[x] for x in node.inputs])

    def add(self, node: Node, inputs: Sequence[Node]) -> Node:
        """The op of `node` over these nodes of the graph."""
        key: Any = node
        if node.inputs or node.op.built_in:
            key = op_key(node.op) or id(node.op), exact(node.shape), *inputs
        elif isinstance(node, Constant):
            key = type(node), node.dtype, node.shape, node.value.tobytes()
        if key not in self._nodes:
            self._nodes[key] = over(node, tuple(inputs))
        return self._nodes[key]

    def translated(self, roots: Sequence[Node], inputs: dict[Node, Node]) -> dict[Node, Node]:
        """Its node for each one under `roots` that needs no other placeholders than `inputs`."""
        twins = {x: self.same.get(y, y) for x, y in inputs.items()}
        for node in topological_order(roots):
            if type(node) is not Placeholder and all(x in twins for x in node.inputs):
                twins[node] = self.add(node, [twins[x] for x in node.inputs])
        return twins


class _Twin:
    """The nodes of the loop `back` that `forth`, which has made `stacks`, could compute too."""

    def __init__(self, forth: Wiring, stacks: set[Node], back: Wiring) -> None:
        self._back, self._largest = back, largest_kept(forth)
        outputs, graph = forth.outputs, _Graph(forth.outputs)
        kept = {x: outputs[place_of(y)] for x, y in back.sliced.items() if y in stacks}
        shared: dict[Node, Node] = {}
        for ours, theirs in (back.sliced, forth.sliced), (back.captured, forth.captured):
            inputs = {operand: x for x, operand in theirs.items()}
            shared |= {x: inputs[y] for x, y in ours.items() if y in inputs}
        self._computed = set(graph.same.values())
        self._twins = graph.translated(back.outputs, shared | kept)
        #: For each node, the size of the largest kept array that it is computed from.
        self._source = {x: count(x) for x in kept}
        for node in self._twins:
            self._source.setdefault(node, max([self._source[x] for x in node.inputs], default=0))

    def worth_keeping(self) -> dict[Node, Node]:
        """Those that it should, each with its twin."""
        order = topological_order(self._back.outputs, lambda x: () if self._keeps(x) else x.inputs)
        return {node: self._twins[node] for node in order if self._keeps(node)}

    def _keeps(self, node: Node) -> bool:
        if not node.inputs or not self._source.get(node) or is_tape(node):
            return False
        picks_few = any(
            min(count(x), self._source[x]) > max(SMALL, self._largest, 8 * count(node))
            for x in node.inputs
        )
        is_there = self._twins[node] in self._computed
        return picks_few or (is_there and is_costly(node) and count(node) <= self._largest)


def _merged(roots: Sequence[Node]) -> list[Node]:
    """`roots`, in a graph where a loop that only repeats another's states is a part of that one."""
    roots = [*map(_Graph(roots).same.__getitem__, roots)]
    loops = _loops(roots)
    for whole in loops:
        for part in loops:
            if part is not whole and (new := _as_one(whole, part)) is not None:
                return _merged(replaced(roots, new))
    return [*roots]


def _as_one(whole: list[Node], part: list[Node]) -> dict[Node, Node] | None:
    op, other = control_of(whole[0]), control_of(part[0])
    loop, lesser = op.wiring(whole[0].inputs), other.wiring(part[0].inputs)
    alike = op.kind == other.kind != "while" and op.reverse == other.reverse
    if not alike or loop.limit is not lesser.limit or not lesser.first:
        return None
    inputs: dict[Node, Node] = {}
    for name in "first", "sliced", "captured":
        free = dict(getattr(loop, name))
        for x, operand in getattr(lesser, name).items():
            if (twin := next((y for y in free if free[y] is operand), None)) is None:
                return None
            inputs[x] = twin
            del free[twin]
    graph = _Graph(loop.outputs)
    twins = graph.translated(lesser.outputs, inputs)
    for x, y in lesser.following.items():
        if not _same_state(twins[y], graph.same[loop.following[inputs[x]]]):
            return None
    before = len(loop.outputs)
    loop.stacked += [twins[y] for y in lesser.stacked]
    results = results_of(op, with_outputs(loop, _merged(loop.outputs)))
    states = dict(zip(loop.first, results, strict=False))
    own = [states[inputs[x]] for x in lesser.first] + results[before:]
    return {y: results[place_of(y)] for y in whole} | {y: own[place_of(y)] for y in part}


def _same_state(first: Node, second: Node) -> bool:
    """Whether they are one node, or become so once the loops among their ancestors are merged."""
    if first is not second and has_loops([first, second]):
        first, second = _merged([first, second])
    return first is second
