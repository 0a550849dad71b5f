"""What the op view shows: the nodes, how they are grouped, and the numbers that go with them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import autograd as ag
from nn.drawing import readings
from nn.drawing.collapse import Group, Vertex, collapse
from nn.drawing.style import counted, shortened
from nn.drawing.subject import Subject


class Scene:
    """A subject's graph, collapsed until it can be read, and its values and gradients.

    Nodes are known by their place in `nodes`, and groups by theirs in `collapsed.groups`.
    """

    def __init__(self, subject: Subject, depth: int | None, max_nodes: int | None) -> None:
        self.outputs, self.loss, self.feed = subject.outputs, subject.loss, subject.feed
        self.remark = subject.remark
        self.ends = dict.fromkeys(subject.nodes)
        self.nodes = ag.topological_order([*self.ends], drawn_inputs)
        self.place = {node: at for at, node in enumerate(self.nodes)}
        self.orders = _derivative_orders(self.nodes)
        self._vertices = [
            Vertex(
                [self.place[parent] for parent in drawn_inputs(node)],
                _cluster(node, self.orders[node]),
                node in self.ends or isinstance(node, ag.Placeholder),
            )
            for node in self.nodes
        ]
        self.regroup(depth, max_nodes)

    def regroup(self, depth: int | None, max_nodes: int | None) -> None:
        """Collapse the graph, and work out the numbers for what is left in sight."""
        self.collapsed = collapse(self._vertices, depth, max_nodes)
        #: For each group, the node whose numbers it shows: the last that it computes.
        self.faces = [self.nodes[group.members[-1]] for group in self.collapsed.groups]
        entries, flows = ({}, {}) if self.loss is None else self._sweep(self.loss)
        #: The groups that have an entry in the table, and the links that a gradient flows down.
        self.entries, self.flows = set(entries), set(flows)
        self.values: dict[int, ag.Array] = {}
        self.gradients: dict[int, ag.Array] = {}
        self.flow_values: dict[tuple[int, int], ag.Array] = {}
        self.loss_value: Any = None
        if self.feed is not None:
            wanted = [dict(enumerate(self.faces)), entries, flows, self.loss]
            found = readings.observe(wanted, self.feed)
            self.values, self.gradients, self.flow_values, self.loss_value = found

    def _sweep(self, loss: ag.Node) -> tuple[dict[int, ag.Node], dict[tuple[int, int], ag.Node]]:
        used = set(ag.topological_order(loss))
        live = set(ag.topological_order(loss, _differentiated_inputs))
        edges = {}
        for pair, links in self.collapsed.links.items():
            parent, child = (self.nodes[at] for at in max(links))
            if child in live and parent in set(_differentiated_inputs(child)):
                edges[pair] = parent, child
        shown = [node for node in self.faces if node in used and readings.has_gradient(node)]
        table = ag.gradients(loss, {n: n for n in [*shown, *(p for p, _ in edges.values())]})

        readers = Counter(p for node in live for p in set(_differentiated_inputs(node)))
        flows = {}
        for pair, (parent, child) in edges.items():
            divided = readers[parent] > 1 and self.collapsed.groups[pair[1]].single
            part = readings.contribution(child, parent, table[child]) if divided else table[parent]
            flows[pair] = part
        return {at: table[node] for at, node in enumerate(self.faces) if node in table}, flows

    def is_aside(self, at: int) -> bool:
        """Whether a group is a bare number or a random stream, and so needs no more than a word."""
        node = self.faces[at]
        bare = isinstance(node, ag.Constant) and node.literal and node.value.size == 1
        alone = self.collapsed.groups[at].single and len(self.faces) > 1
        return alone and (bare or isinstance(node, ag.RandomState))

    def title(self, at: int, in_full: bool = False) -> str:
        """What to call a group. Unless `in_full`, the cluster around it says its scope."""
        group, node = self.collapsed.groups[at], self.faces[at]
        if not group.single:
            return _group_title(group)
        if isinstance(node, ag.Constant) and node.name is None and node.value.size == 1:
            return readings.number(node.value.flat[0])
        if node.name is None:
            return "random" if isinstance(node, ag.RandomState) else shortened(node.op.name)
        prefix = "" if in_full else "".join(f"{part}/" for part in group.scope)
        return shortened(node.name.removeprefix(prefix))


def _group_title(group: Group) -> str:
    names = [shortened(name) for name in group.closed]
    if not names:
        return counted(len(group.members), "node")
    return names[0] if len(names) == 1 else f"{names[0]} … {names[-1]}"


def drawn_inputs(node: ag.Node) -> Sequence[ag.Node]:
    """A node's inputs, less a requirement's condition and the sizes that only spell a shape."""
    if isinstance(node.op, ag.Require):
        return node.inputs[:1]
    shape = getattr(node.op, "shape", None)
    sizes = shape.count(None) if isinstance(shape, tuple) else 0
    return node.inputs[: len(node.inputs) - sizes] if sizes else node.inputs


def _differentiated_inputs(node: ag.Node) -> Sequence[ag.Node]:
    if isinstance(node.op, ag.StopGradient):
        return ()
    return [parent for parent in drawn_inputs(node) if readings.has_gradient(parent)]


def _derivative_orders(nodes: Sequence[ag.Node]) -> dict[ag.Node, int]:
    """0 for a node of the forward pass, 1 for one that a sweep built, 2 for a sweep of that."""
    orders: dict[ag.Node, int] = {}
    for node in nodes:
        order, origin = 0, node.origin
        while origin is not None:
            order, origin = order + 1, origin.origin
        orders[node] = order and max([order, *(orders[parent] for parent in drawn_inputs(node))])
    return orders


def _cluster(node: ag.Node, order: int) -> tuple[str, ...]:
    # A layer's backward pass gets a cluster of its own: sharing one would tie the graph in loops.
    if not order or not node.scope:
        return node.scope
    return (f"{'∂' * order} {node.scope[0]}", *node.scope[1:])
