"""Telling that two graphs are built alike, so that a program for one can serve the other."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autograd.graph import Constant, Leaf, Node
from autograd.runtime.interpreter import is_built_in


def fingerprint(places: Mapping[Any, int]) -> tuple[Any, ...] | None:
    """All that rules may read of these numbered nodes, as hashable data whose repr is exact.

    It leaves out names, source lines, and the values of variables and of constants with axes. It
    is None if a user's op is among the nodes, because that may read anything.
    """
    parts: list[Any] = []
    for node in places:
        if isinstance(node, Leaf):
            parts.append((type(node), node.dtype.char, node.shape, node.weak, _known_value(node)))
        elif is_built_in(op := node.op):
            links = places.get(node.expansion), *map(places.__getitem__, node.inputs)
            parts.append((type(op), links, node.inner, node.weak, *vars(op).items()))
        else:
            return None
    return tuple(parts)


def _known_value(leaf: Node) -> tuple[bool, bytes] | None:
    if not isinstance(leaf, Constant):
        return None
    return leaf.literal, b"" if leaf.shape else leaf.value.tobytes()
