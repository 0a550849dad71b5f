"""The reverse sweep. Derivative rules return nodes, so the backward pass is a graph too."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, overload

from autograd import trees
from autograd.collector import collector_paused
from autograd.graph import (
    Constant,
    Leaf,
    Node,
    Op,
    ancestors_first,
    as_node,
    nodes_in,
    topological_order,
)
from autograd.ops.elementwise import Elementwise, cast
from autograd.ops.reduce import unbroadcast
from autograd.ops.shape import ones_like, reshape, shape_of, zeros_like
from autograd.provenance import on_behalf_of
from autograd.rewrite.stabilise import Stabiliser
from autograd.shapes import ShapeError, compatible


def sweep(seeds: Mapping[Node, Node], edges: Edges, wrt: Collection[Node]) -> dict[Node, Node]:
    """Backpropagate from each output's seed to the nodes `wrt`: one Jacobian product per edge."""
    order = ancestors_first(seeds, edges.parents)
    wanted = leading_from(wrt, order, edges)

    grad_table = dict(seeds)
    for node in reversed(order):
        if node not in grad_table:
            continue
        for index, parent in enumerate(edges.parents(node)):
            if parent not in wanted:
                continue
            with on_behalf_of(node, derivative=True):
                grad = edges.jacobian_product(node, grad_table[node], index)
                if grad is not None:
                    grad_table[parent] = grad_table[parent] + grad if parent in grad_table else grad
    return grad_table


def leading_from(wrt: Collection[Node], order: list[Node], edges: Edges) -> set[Node]:
    """The nodes `wrt`, and the float nodes computed from them."""
    found = set(wrt)
    for node in order:
        if node.dtype.kind == "f" and not found.isdisjoint(edges.parents(node)):
            found.add(node)
    return found


class Edges(Stabiliser):
    """The graph as the sweep sees it.

    A node with a stable form, or a composite with no rule of its own, has that stand-in as its
    only parent, and hands its gradient over unchanged.
    """

    def stand_in(self, node: Node) -> Node | None:
        if node.expansion is not None and not has_own_rule(node.op):
            return node.expansion
        return self.stable_form(node)

    def parents(self, node: Node) -> Sequence[Node]:
        stand_in = self.stand_in(node)
        return node.inputs if stand_in is None else (stand_in,)

    def jacobian_product(self, node: Node, grad: Node, index: int) -> Node | None:
        return grad if self.stand_in(node) is not None else apply_rule(node, grad, index)


def has_own_rule(op: Op) -> bool:
    """Whether `op` defines its derivative, instead of leaving that to its expansion."""
    kind = type(op)
    if kind.backward is Elementwise.backward:
        return kind.derivative is not Elementwise.derivative  # type: ignore[attr-defined]
    return kind.backward is not Op.backward


def apply_rule(node: Node, grad: Node, index: int) -> Node | None:
    """The op's gradient for one input, in that input's shape and dtype."""
    parent, result = node.inputs[index], node.op.backward(node, grad, index)
    if result is None:
        return None
    if not isinstance(result, Node):
        raise TypeError(f"{node.op.name}.backward must return one node or None, not {result!r:.80}")
    if node.op.broadcasts and result.shape != parent.shape:
        result = unbroadcast(result, parent.shape)
    if result.shape != parent.shape and not compatible(result.shape, parent.shape):
        raise ShapeError(
            f"{node.op.name}.backward gave a gradient of shape {result.shape} for input {index} "
            f"of {node}, which has shape {parent.shape}"
        )
    if result.shape != parent.shape:  # one knows a size that the other leaves open
        result = reshape(result, shape_of(parent))
    return cast(result, parent.dtype)


class GradTable(Mapping[Node, Node]):
    """Maps nodes to the gradient of `output` with respect to them, in the order given."""

    def __init__(self, output: Node, seed: Node, nodes: Sequence[Node]) -> None:
        self._output, self._seed, self._nodes = output, seed, dict.fromkeys(nodes)
        edges = Edges()
        with collector_paused():
            entries = sweep({output: seed}, edges, self._nodes)
        self._bypassed = edges.bypassed
        self._entries = {node: entries[node] for node in entries if node not in edges.bypassed}

    def __getitem__(self, node: Node) -> Node:
        if node not in self._nodes:
            raise KeyError(f"{node} is not a float node that the loss depends on")
        if node not in self._entries:
            grad = None
            if node in self._bypassed:  # a stable form went around it: sweep again, through it
                grad = sweep({self._output: self._seed}, Edges(cut=node), [node]).get(node)
            with on_behalf_of(node, derivative=True):
                self._entries[node] = zeros_like(node) if grad is None else grad
        return self._entries[node]

    def __contains__(self, node: object) -> bool:
        return node in self._nodes

    def __iter__(self) -> Iterator[Node]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __repr__(self) -> str:
        return f"<grad_table of {self._output} with {len(self)} entries>"


def grad_table(loss: Node) -> GradTable:
    """Map every float node that the scalar `loss` depends on to its gradient, in sweep order."""
    seed = seed_for(loss)
    nodes = [
        node
        for node in reversed(topological_order(loss))
        if node.dtype.kind == "f" and not (isinstance(node, Constant) and node.literal)
    ]
    return GradTable(loss, seed, nodes)


@overload
def gradients(loss: Node, wrt: Node, seed: Any = None) -> Node: ...
@overload
def gradients(loss: Node, wrt: Any, seed: Any = None) -> Any: ...
def gradients(loss: Node, wrt: Any, seed: Any = None) -> Any:
    """The gradient of `loss` for a node, or for each node in nested containers.

    With a `seed` of its shape, `loss` need not be a scalar: this is the vector-Jacobian product.
    """
    seed, nodes = seed_for(loss, seed), nodes_in(wrt)
    for node in nodes:
        if node.dtype.kind != "f":
            raise TypeError(f"only float nodes have gradients, and {node} is not one")
    computed = [node for node in nodes if not isinstance(node, Leaf)]
    used = set(topological_order(loss)) if computed else set()
    for node in computed:
        if node not in used:
            raise ValueError(
                f"the loss does not use {node}. Each expression builds a new node, so keep the "
                "one that the loss was built from, or take the gradient for its input"
            )
    return trees.map_leaves(GradTable(loss, seed, nodes).__getitem__, wrt)


def seed_for(loss: Node, given: Any = None) -> Node:
    """The gradient that a sweep from `loss` starts with: 1, or `given` made to fit."""
    if not isinstance(loss, Node) or loss.dtype.kind != "f":
        raise TypeError(f"the loss must be a float node, not {loss!r:.200}")
    if given is None:
        if any(size != 1 for size in loss.shape):
            raise ShapeError(f"the loss must be a scalar, not {loss}: use ag.sum or ag.mean")
        with on_behalf_of(loss, derivative=True):
            return ones_like(loss)
    seed = cast(as_node(given), loss.dtype)
    if not compatible(seed.shape, loss.shape):
        raise ShapeError(f"a seed of shape {seed.shape} does not fit {loss}")
    return seed if seed.shape == loss.shape else reshape(seed, shape_of(loss))
