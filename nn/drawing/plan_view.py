"""The compiled plan: a box for each step that runs, listing the ops that were fused into it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import autograd as ag
from nn.drawing import style
from nn.drawing.collapse import Vertex, collapse
from nn.drawing.ops_view import BOX, PILE, circle, contents, layered_graph, leaf_kind
from nn.drawing.scene import group_title
from nn.drawing.style import counted, label, note, text

if TYPE_CHECKING:
    import graphviz

_KINDS = {
    "loop": "loop",
    "reduction": "reduction",
    "product": "matrix product",
    "host": "host call",
}


def plan_graph(steps: Sequence[Any], max_nodes: int | None, direction: str) -> graphviz.Digraph:
    """Every arrow is an array in memory. What passes between fused ops stays in registers."""
    parts: list[Any] = []  # leaves and steps, parents first
    vertices: list[Vertex] = []
    writers: dict[ag.Node, int] = {}
    for step in steps:
        for node in step.reads:
            if node not in writers and _is_data(node):
                writers[node] = len(parts)
                parts.append(node)
                vertices.append(Vertex([], landmark=isinstance(node, ag.Placeholder)))
        vertices.append(Vertex([writers[node] for node in step.reads if node in writers]))
        writers.update(dict.fromkeys(step.writes, len(parts)))
        parts.append(step)
    ops = sum(bool(node.inputs) for node in {node for step in steps for node in step.nodes})
    summary = (
        f"{counted(ops, 'op')} in {counted(len(steps), 'step')}. An arrow is an array in memory."
    )
    if not steps:
        return layered_graph([note(summary)], direction)

    collapsed = collapse(vertices, None, max_nodes, "part")
    graph = layered_graph([note(summary), collapsed.remark and note(collapsed.remark)], direction)
    numbers = {id(step): count for count, step in enumerate(steps, 1)}
    for at, group in enumerate(collapsed.groups):
        members = [parts[member] for member in group.members]
        inside = [part for part in members if not isinstance(part, ag.Node)]
        if not group.single:
            first, last = (numbers[id(inside[end])] if inside else 0 for end in (0, -1))
            title = f"steps {first} to {last}" if inside else group_title(group, "arrays")
            fused = ", ".join(contents(node for step in inside for node in step.nodes))
            look = {**PILE, **style.painted("group")}
            graph.node(f"n{at}", label(text(title, face="b"), fused and note(fused)), **look)
        elif inside:
            graph.node(f"n{at}", **_step_look(inside[0], numbers[id(inside[0])]))
        else:
            leaf = members[0]
            shape = style.shape_text(leaf.shape)
            graph.node(f"n{at}", **circle(_name(leaf), shape, leaf_kind(leaf)))
    for parent, child in collapsed.links:
        graph.edge(f"n{parent}", f"n{child}")
    return graph


def _is_data(node: ag.Node) -> bool:
    """Whether a leaf deserves a circle: scalar constants and counters do not."""
    bookkeeping = not node.shape and leaf_kind(node) == "constant"
    return isinstance(node, ag.Leaf) and not bookkeeping


def _name(leaf: ag.Node) -> str:
    return style.shortened(
        leaf.name or ("random" if isinstance(leaf, ag.RandomState) else leaf.op.name)
    )


def _step_look(step: Any, count: int) -> dict[str, str]:
    ops = contents(step.nodes, most=9)
    fused = [text(", ".join(ops[at : at + 3]), 10) for at in range(0, len(ops), 3)]
    shapes = [*dict.fromkeys(style.shape_text(node.shape) for node in step.writes)][:3]
    facts = [*shapes, f"stage {step.stage}", *["threaded"] * step.threaded]
    names = [_name(variable) for variable in step.updates]
    updated = ", ".join(names[:3] + [f"{len(names) - 3} more"] * (len(names) > 3))
    lines = [
        text(f"{count}  {_KINDS.get(step.kind, step.kind)}", face="b"),
        *fused,
        note(" · ".join(facts)),
        updated and text(f"updates {updated}", 10, face="i"),
    ]
    backward = any(node.origin is not None for node in step.nodes)
    kind = "variable" if updated else "gradient" if backward else "op"
    return {"label": label(*lines), **BOX, **style.painted(kind)}
