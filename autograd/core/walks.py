"""Walking a graph, and copying it. Nothing here recurses, so depth has no limit."""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd import trees
from autograd.core.arrays import as_array
from autograd.core.methods import holds_nodes
from autograd.graph import Leaf, Node, as_node, serials

_inputs: Callable[[Node], Sequence[Node]] = operator.attrgetter("inputs")


def topological_order(
    outputs: Any, parents: Callable[[Node], Sequence[Node]] = _inputs
) -> list[Node]:
    """Every node that `outputs` (a node or nested containers of nodes) needs, parents first."""
    return ancestors_first(nodes_in(outputs), parents)


def ancestors_first(roots: Iterable[Any], parents: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """A depth-first order of any acyclic graph, with a stack of its own: depth has no limit."""
    order: list[Any] = []
    seen = set()
    path, unvisited = [None], [iter(roots)]
    while path:
        for parent in unvisited[-1]:
            if parent not in seen:
                seen.add(parent)
                if further := parents(parent):
                    path.append(parent)
                    unvisited.append(iter(further))
                    break
                order.append(parent)
        else:
            order.append(path.pop())
            del unvisited[-1]
    return order[:-1]


def oldest(nodes: Iterable[Node] = ()) -> int:
    """The lowest serial number among `nodes`. With none, that of the next node to be built."""
    return min([node.serial for node in nodes] or [next(serials)])


def parents_since(
    serial: int, parents: Callable[[Node], Sequence[Node]] = _inputs
) -> Callable[[Node], Sequence[Node]]:
    """`parents`, for a walk that ends at the nodes built before this serial number.

    Those cannot depend on the node that has it. So the work on one turn of a Python loop need not
    walk all the turns before.
    """
    return lambda node: parents(node) if node.serial >= serial else ()


def built_since(
    serial: int, roots: Iterable[Node], parents: Callable[[Node], Sequence[Node]] = _inputs
) -> list[Node]:
    """The topological order of the nodes from this serial number on."""
    order = ancestors_first(roots, parents_since(serial, parents))
    return [node for node in order if node.serial >= serial]


def nodes_in(outputs: Any) -> list[Node]:
    """The nodes in nested containers, which must hold nothing else."""
    nodes = trees.leaves(outputs)
    for place, node in enumerate(nodes):
        if isinstance(node, Node):
            continue
        if holds_nodes(node):
            nodes[place] = as_node(node)
        else:
            raise TypeError(f"expected a node, or containers of nodes, but found {node!r:.80}")
    return nodes


def with_inputs(node: Node, inputs: Sequence[Node]) -> Node:
    """`node`'s op applied to other inputs, under the same name and source line."""
    is_same = len(inputs) == len(node.inputs) and all(map(operator.is_, inputs, node.inputs))
    return node if is_same else Node(node.op, tuple(inputs), node)


def substitute(outputs: Any, replacements: Mapping[Any, Any]) -> Any:
    """A copy of the graph in which each key of `replacements` gives way to its value.

    A value is cast to the dtype of the node whose place it takes. Only a cast to a float may round.
    """
    copies = {old: _in_place_of(old, new) for old, new in replacements.items()}
    return trees.with_leaves(outputs, copy_onto(nodes_in(outputs), copies, oldest(copies)))


def copy_onto(roots: Sequence[Node], copies: dict[Node, Node], since: int) -> list[Node]:
    """`roots` over the nodes that `copies` gives, none older than `since`. New copies are added."""
    for node in built_since(since, roots, lambda node: () if node in copies else node.inputs):
        if node not in copies:
            copies[node] = with_inputs(node, [copies.get(x, x) for x in node.inputs])
    return [copies.get(node, node) for node in roots]


def _in_place_of(old: Node, new: Any) -> Node:
    if not isinstance(old, Node):
        raise TypeError(f"only nodes can be replaced, not {old!r:.80}")
    if not isinstance(new, Node):
        return as_node(as_array(new, old.dtype, f"the replacement for {old}"))
    if old.dtype.kind != "f" and not np.can_cast(new.dtype, old.dtype):
        raise TypeError(f"{new} cannot take the place of {old}: convert it with ag.cast")
    return new if new.dtype == old.dtype else new.astype(old.dtype)


def for_pickle(root: Node) -> tuple[Any, ...]:
    """`Node.__reduce__`. Pickle and deepcopy recurse on what they get, so they get a flat list."""
    # With the nodes that derivatives came from: stable forms and kinks are told by those.
    order = topological_order(
        root, lambda x: x.inputs if x.origin is None else (*x.inputs, x.origin)
    )
    leaves = {id(node): node for node in order if isinstance(node, Leaf)}
    records = [
        (id(node), node.op, [*map(id, node.inputs)], id(node.origin), node._labels())
        for node in order
        if not isinstance(node, Leaf)
    ]
    return _rebuild, (_COPIES, leaves, records)


class _Copies:
    """Loads as one new dict per pickle, through which nodes pickled together stay shared."""

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, ()


_COPIES = _Copies()


def _rebuild(copies: dict[int, Node], leaves: dict[int, Node], records: list[Any]) -> Node:
    copies.update(leaves)
    for key, op, inputs, origin, labels in records:
        if key not in copies:
            node = copies[key] = Node(op, tuple([copies[parent] for parent in inputs]))
            node.origin = copies.get(origin)
            for label, value in labels.items():
                setattr(node, label, value)
    return copies[records[-1][0]]
