"""jit: a Python function traced once for each signature, and run as compiled code."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from autograd import trees
from autograd.arrays import as_array
from autograd.function import Function, function
from autograd.graph import Node, topological_order
from autograd.leaves import Placeholder
from autograd.transforms.tracing import Trace, as_nodes, tracing

_MOST_SIGNATURES = 256


class _Static:
    """An argument that is passed to the function as it is, and so belongs to the signature."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _is_traced(leaf: Any) -> bool:
    return type(leaf) in (int, float) or hasattr(leaf, "__array__")


def _describe(fed: list[Any], leaf: Any) -> Any:
    """A leaf's part of the signature. If it is traced, it is also added to `fed`."""
    kind = type(leaf)
    if kind is np.ndarray:
        fed.append(leaf)
        return leaf.shape, leaf.dtype
    if kind is float or kind is int:
        fed.append(leaf)
        return kind
    if kind is _Static:
        return trees.structure(leaf.value, _by_value)
    if isinstance(leaf, Node):
        return Node
    return (
        _describe(fed, as_array(leaf, what="an argument")) if _is_traced(leaf) else _by_value(leaf)
    )


def _by_value(value: Any) -> Hashable:
    if isinstance(value, Node) or not isinstance(value, Hashable):
        raise TypeError(
            f"jit's arguments are arrays, numbers, containers of them, or static values that can "
            f"be hashed; not {value!r:.200}"
        )
    return type(value), value


def _placeholder_for(leaf: Any) -> Placeholder:
    array = as_array(leaf, what="an argument")
    node = Placeholder(array.shape, array.dtype, None)
    node.weak = type(leaf) in (int, float)
    return node


def _compiled(f: Callable[..., Any], given: Any) -> Function | None:
    """`f` compiled for arguments like these, taking their traced leaves.

    None if `f` must stay a graph, because a node comes in or it uses a placeholder of its own.
    """
    leaves = trees.leaves(given)
    if any(isinstance(leaf, Node) for leaf in leaves):
        return None
    inputs = {i: _placeholder_for(leaf) for i, leaf in enumerate(leaves) if _is_traced(leaf)}
    passed = [x.value if isinstance(x, _Static) else inputs.get(i, x) for i, x in enumerate(leaves)]
    outputs = as_nodes(Trace().call(f, *trees.with_leaves(given, passed)))
    used = {node for node in topological_order(outputs) if isinstance(node, Placeholder)}
    if not used <= set(inputs.values()):
        return None
    return function(list(inputs.values()), outputs)


def _static_keys(f: Callable[..., Any], numbers: Any, names: Any) -> set[int | str]:
    """The positions and names of the static parameters, however each was given."""
    keys = {
        key
        for some in (numbers, names)
        for key in ([some] if isinstance(some, int | str) else some)
    }
    for position, parameter in enumerate(inspect.signature(f).parameters.values() if keys else ()):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and keys & {position, parameter.name}:
            keys |= {position, parameter.name}
    return keys


def _marked(static: set[int | str], arguments: tuple[Any, ...], options: dict[str, Any]) -> Any:
    count = len(arguments)
    return (
        [_Static(x) if {i, i - count} & static else x for i, x in enumerate(arguments)],
        {name: _Static(x) if name in static else x for name, x in options.items()},
    )


def jit(
    f: Callable[..., Any],
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Callable[..., Any]:
    """`f`, traced and compiled once for each combination of shapes, dtypes and static values.

    Arrays that `f` closes over are frozen at that moment; variables are read on every call.
    Booleans, strings and other objects are static, as are the arguments named here.
    """
    static = _static_keys(f, static_argnums, static_argnames)
    compiled: dict[Hashable, Function] = {}
    latest: Function | None = None  # a short cut: the last function that took plain arrays alone

    @functools.wraps(f)
    def jitted(*arguments: Any, **options: Any) -> Any:
        nonlocal latest
        if tracing.get():  # an enclosing transform needs the whole graph
            return f(*arguments, **options)
        if (
            latest
            and not options
            and (result := latest.call_again(arguments)) is not NotImplemented
        ):
            return result

        given = _marked(static, arguments, options) if static else (arguments, options)
        fed: list[Any] = []
        signature = trees.structure(given, functools.partial(_describe, fed))
        if (known := compiled.get(signature)) is None:
            if (known := _compiled(f, given)) is None:
                return f(*arguments, **options)
            if len(compiled) >= _MOST_SIGNATURES:
                compiled.clear()
            compiled[signature] = known
        plain = not (static or options) and all(type(x) is np.ndarray for x in arguments)
        latest = known if plain else None
        return known(*fed)

    return jitted
