"""Which of a node's inputs are drawn, and which nodes are results of one application of an op."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import autograd as ag


def drawn_inputs(node: ag.Node) -> Sequence[ag.Node]:
    """A node's inputs, less a requirement's condition and the sizes that only spell a shape."""
    if isinstance(node.op, ag.Require):
        return node.inputs[:1]
    if isinstance(node.op, ag.Index):  # every index is checked, so an embedding's check is no news
        x, *indices = node.inputs
        return [x, *[i.inputs[0] if isinstance(i.op, ag.Require) else i for i in indices]]
    if (op := joint_op(node)) is not None:
        # A scan's number of turns is a size too, and a while loop's own limit is never reached.
        kind = getattr(op, "kind", None) if op.built_in else None
        is_spare = kind == "scan" or (kind == "while" and isinstance(node.inputs[0], ag.Constant))
        return node.inputs[is_spare:]
    shape = getattr(node.op, "shape", None)
    sizes = shape.count(None) if isinstance(shape, tuple) else 0
    return node.inputs[: len(node.inputs) - sizes] if sizes else node.inputs


def joint_op(node: ag.Node) -> Any:
    """The op with several results that `node` is one of, or None."""
    op = getattr(node.op, "op", None)
    return op if isinstance(op, ag.JointOp) else None


def op_name(node: ag.Node) -> str:
    return str((joint_op(node) or node.op).name)


def place_of(result: ag.Node) -> int:
    """Which result of a joint op this is."""
    return int(vars(result.op)["place"])


def applications(order: Sequence[ag.Node]) -> list[list[ag.Node]]:
    """Each node in a list of its own, except that the results of one joint op share theirs."""
    found: dict[Any, list[ag.Node]] = {}
    for node in order:
        op = joint_op(node)
        key = id(node) if op is None else (id(op), *map(id, node.inputs))
        found.setdefault(key, []).append(node)
    return [sorted(some, key=place_of) if some[1:] else some for some in found.values()]
