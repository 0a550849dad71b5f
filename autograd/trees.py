"""Nested lists, tuples and mappings, handled leaf by leaf. None is an empty container."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any


def map_leaves(transform: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure with `transform` applied to each leaf. Any mapping becomes a dict."""
    if tree is None:
        return None
    if isinstance(tree, list | tuple):
        items = [map_leaves(transform, item) for item in tree]
        if isinstance(tree, list):
            return items
        return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)
    if isinstance(tree, Mapping):
        return {key: map_leaves(transform, item) for key, item in tree.items()}
    return transform(tree)


def leaves(tree: Any) -> list[Any]:
    """The leaves, in order."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def with_leaves(tree: Any, replacements: Iterable[Any]) -> Any:
    """The structure of `tree` around other leaves."""
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), tree)
