"""Nested lists, tuples and mappings, handled leaf by leaf. None is an empty container."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping, ValuesView
from typing import Any

_SEQUENCES = (list, tuple, ValuesView)  # as in model.parameters().values()
_CONTAINERS = (*_SEQUENCES, Mapping)
# Remembered for each type, because asking Mapping is slow.
_is_container: Callable[[type], bool] = functools.lru_cache(256)(
    lambda kind: issubclass(kind, _CONTAINERS)
)


def map_leaves(transform: Callable[[Any], Any], tree: Any) -> Any:
    """The same structure with `transform` applied to each leaf. Any mapping becomes a dict."""
    if not _is_container(type(tree)):
        return None if tree is None else transform(tree)
    if not isinstance(tree, _SEQUENCES):
        return {key: map_leaves(transform, item) for key, item in tree.items()}
    items = [map_leaves(transform, item) for item in tree]
    if not isinstance(tree, tuple):
        return items
    return type(tree)(*items) if hasattr(tree, "_fields") else tuple(items)


def leaves(tree: Any) -> list[Any]:
    """The leaves, in order."""
    found: list[Any] = []
    map_leaves(found.append, tree)
    return found


def with_leaves(tree: Any, replacements: Iterable[Any]) -> Any:
    """The structure of `tree` around other leaves."""
    remaining = iter(replacements)
    return map_leaves(lambda _: next(remaining), tree)


def leaves_at(tree: Any, other: Any, what: str, spread: bool = False) -> list[Any]:
    """For each leaf of `tree`, what `other` holds in the same place. Errors call that `what`.

    With `spread`, anything in `other` that is no container stands for all the leaves below it.
    """
    if tree is None:
        return []
    if not isinstance(tree, _CONTAINERS):
        return [other]
    if spread and not isinstance(other, _CONTAINERS):
        return [other] * len(leaves(tree))
    ours, theirs = _by_key(tree), _by_key(other) if isinstance(other, _CONTAINERS) else None
    if theirs is None or ours.keys() != theirs.keys():
        raise ValueError(f"{what} must be structured like {tree!r:.200}, unlike {other!r:.200}")
    return [leaf for key in ours for leaf in leaves_at(ours[key], theirs[key], what, spread)]


def _by_key(container: Any) -> Mapping[Any, Any]:
    return container if isinstance(container, Mapping) else dict(enumerate(container))


def structure(tree: Any, describe: Callable[[Any], Hashable]) -> Hashable:
    """A key that is equal for equal containers around leaves that `describe` finds equal."""
    if not _is_container(type(tree)):
        return None if tree is None else describe(tree)
    if isinstance(tree, _SEQUENCES):
        return type(tree), *[structure(item, describe) for item in tree]
    # With the keys' types, because 1, 1.0 and True are equal.
    return dict, *[(key, type(key), structure(item, describe)) for key, item in tree.items()]
