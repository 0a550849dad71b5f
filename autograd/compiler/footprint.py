"""Roughly how many bytes a program's Python objects take, so that a budget can count them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from autograd.graph import Node, ancestors_first

RECORD_BYTES = 250  # a small array, or a tuple of a few numbers
LIBRARY_BYTES = 2**16  # what LLVM holds for a loaded module, beside its code
_NODE_BYTES = 800  # a node with its op and shape, and the interpreter's step for it


def graph_bytes(roots: Iterable[Node]) -> int:
    """For a program's own copy of a graph, which shares the arrays of the leaves."""
    return _NODE_BYTES * len(ancestors_first(roots, parts))


def parts(node: Node) -> Sequence[Node]:
    """The nodes that `node` holds."""
    return node.inputs if node.expansion is None else (*node.inputs, node.expansion)
