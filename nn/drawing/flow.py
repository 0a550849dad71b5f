"""Telling apart, in any graph, the signal that flows from the inputs, the weights, and the loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import autograd as ag
from nn.drawing.clusters import ONE_BOX, attribute_path, in_loss
from nn.drawing.operands import drawn_inputs
from nn.layers.calls import call_of, callees_around

#: Ops that hand their first input on, as far as a picture of layers is concerned.
PASSING = {
    "Cast",
    "Identity",
    "Require",
    "Dropout",
    "Updating",
    "Transpose",
    "ExpandDims",
    "Squeeze",
}
#: The ops that may finish an output layer in a hand-written loss; any other begins the loss.
_ENDINGS = {"Add", "Sigmoid", "Softmax", "Tanh", "ReLU", "Softplus", *PASSING}


class Weights(NamedTuple):
    """The node `product` applies `operand`, which is `leaf` or is made of it, to `source`."""

    product: ag.Node
    source: ag.Node
    operand: ag.Node
    leaf: ag.Node

    @property
    def is_table(self) -> bool:
        """Whether the source picks rows out of the weights, as for an embedding."""
        return isinstance(self.product.op, ag.Index | ag.Gather)

    @property
    def is_matrix(self) -> bool:
        """Whether there is one weight for each pair of an input and a unit."""
        is_product = isinstance(self.product.op, ag.MatMul | ag.Subtract)
        return is_product and self.operand.ndim <= 2 and not self.is_convolution

    @property
    def is_convolution(self) -> bool:
        return any(callee.kind == "Conv2d" for _, callee in callees_around(self.product))

    @property
    def on_the_left(self) -> bool:
        """Whether examples are columns, as in W @ x."""
        return isinstance(self.product.op, ag.MatMul) and self.operand is self.product.inputs[0]


class Signal:
    """The network under `outputs`: its `nodes` in order, its `weights` and its `ends`.

    With `noise`, each random draw that is no part of the weights is an input.
    """

    def __init__(self, outputs: Sequence[ag.Node], noise: bool) -> None:
        self._order = _forward_pass(outputs)
        self._leaves = _main_leaves(self._order)
        inputs = {x for x in self._order if isinstance(x, ag.Placeholder) and x.ndim}
        self._follow(inputs)
        # An array that is multiplied by a variable is an input too.
        products = [y for y in self._order if isinstance(y.op, ag.MatMul | ag.Index | ag.Gather)]
        if given := {x for y in products for x in self._given_to(y, ag.Variable)}:
            self._follow(inputs | given)
        if not self.weights:  # the weights are constants, or the input is a variable
            found = [x for y in products for x in self._given_to(y, ag.Leaf)]
            self._follow([*inputs, *found[:1]])
        if not self.weights:
            raise ValueError(
                "found no layer to draw: a layer multiplies its input by a variable or a constant, "
                'as in x @ W. Use view="ops" for other graphs'
            )
        if draws := {x for x in self._order if noise and is_draw(x) and not in_loss(x)}:
            operands = [own.operand for some in self.weights.values() for own in some]
            self._follow(self._carriers | draws - {*ag.topological_order(operands, drawn_inputs)})
        self.ends = self._ends(outputs)
        inside = set(ag.topological_order(self.ends, self.parents))
        self.nodes = [node for node in self._order if node in inside]

    def parents(self, node: ag.Node) -> list[ag.Node]:
        """The inputs of `node` that carry the signal."""
        parents = [x for x in dict.fromkeys(drawn_inputs(node)) if x in self._carriers]
        return [self.weights[node][0].source, *parents[1:]] if node in self.weights else parents

    def _follow(self, inputs: Iterable[ag.Node]) -> None:
        self._carriers = set(inputs)
        self.weights: dict[ag.Node, list[Weights]] = {}
        for node in self._order:
            if not isinstance(node.op, ag.Size) and self.parents(node):
                self._carriers.add(node)
                if not in_loss(node) and (found := self._weights_in(node)):
                    self.weights[node] = found

    def _source(self, product: ag.Node) -> ag.Node:
        """What `product` reads. In a layer that is drawn as one box, that is the layer's input."""
        source, call = self.parents(product)[0], call_of(product)
        for scope, callee in callees_around(product):
            while callee.kind in ONE_BOX and call_of(source) is call:
                if source.scope[: len(scope)] != scope or not self.parents(source):
                    break
                source = self.parents(source)[0]
        return source

    def _weights_in(self, node: ag.Node) -> list[Weights]:
        op, source, found = node.op, self.parents(node)[0], []
        for operand in node.inputs:
            if operand in self._carriers or operand.dtype.kind != "f":
                continue
            if (leaf := self._leaves.get(operand)) is None:
                continue
            is_matrix = isinstance(leaf, ag.Variable) and min(leaf.ndim, operand.ndim) >= 2
            if isinstance(op, ag.Subtract) and isinstance(source.op, ag.ExpandDims) and is_matrix:
                found.append(Weights(node, source.inputs[0], operand, leaf))  # radial basis units
            elif isinstance(op, ag.MatMul | ag.Index | ag.Gather) or (
                is_matrix and not isinstance(op, ag.Elementwise | ag.Concatenate | ag.Stack)
            ):
                found.append(Weights(node, self._source(node), operand, leaf))
        return found

    def _given_to(self, product: ag.Node, kind: type[ag.Node]) -> list[ag.Node]:
        """The leaf that `product` takes as its input, if it applies weights of this kind to one."""
        if product in self._carriers or in_loss(product) or len(product.inputs) != 2:
            return []
        choices = []
        for source, operand in (product.inputs, product.inputs[::-1]):
            weights, given = self._leaves.get(operand), _first_leaf(source)
            if isinstance(weights, kind) and operand.dtype.kind == "f" and given.ndim:
                computed = isinstance(self._leaves.get(source), ag.Variable)
                if not attribute_path(given, product) and not (computed and kind is ag.Variable):
                    choices.append((isinstance(weights, ag.Variable), given))
        is_choice = isinstance(product.op, ag.MatMul) or call_of(product) is not None
        return [max(choices, key=lambda choice: choice[0])[1]] if choices and is_choice else []

    def _ends(self, outputs: Sequence[ag.Node]) -> list[ag.Node]:
        """The network's results. Of a loss, they are the last nodes before it begins."""
        weighted: set[ag.Node] = set()
        results = {y for y in outputs if y.shape and y in self._carriers and not in_loss(y)}
        known = [*results, *self.weights]
        for node in self._order:
            if node in self.weights or not weighted.isdisjoint(self.parents(node)):
                weighted.add(node)
                if in_loss(node):
                    known += [x for x in self.parents(node) if x in weighted and not in_loss(x)]
                elif call_of(node) is not None and node in self._carriers:
                    known.append(node)
        inside = set(ag.topological_order(known, self.parents))
        for node in self._order:
            is_ending = node in weighted and node.op.name in _ENDINGS and not in_loss(node)
            if is_ending and inside.issuperset(self.parents(node)):
                inside.add(node)
        read = set(ag.topological_order([x for y in inside for x in drawn_inputs(y)], drawn_inputs))
        return [y for y in self._order if y in results or (y in inside and y not in read)]


def is_draw(node: ag.Node) -> bool:
    return isinstance(node.op, ag.Normal | ag.Uniform)


def _forward_pass(outputs: Sequence[ag.Node]) -> list[ag.Node]:
    """The nodes that neither are derivatives nor depend on any."""
    forward: dict[ag.Node, None] = {}
    for node in ag.topological_order([*outputs], drawn_inputs):
        if node.origin is None and all(parent in forward for parent in drawn_inputs(node)):
            forward[node] = None
    return [*forward]


def _main_leaves(order: Sequence[ag.Node]) -> dict[ag.Node, ag.Node]:
    """For each node, the leaf that it is most of all made of: a variable, or else an array."""
    leaves: dict[ag.Node, ag.Node] = {}
    for node in order:
        if isinstance(node, ag.Constant) or (
            isinstance(node, ag.Variable) and node.dtype.kind == "f"
        ):
            leaves[node] = node
        below = [leaves[parent] for parent in drawn_inputs(node) if parent in leaves]
        if below and not isinstance(node.op, ag.Size):
            leaves[node] = max(below, key=lambda x: (isinstance(x, ag.Variable), x.ndim))
    return leaves


def _first_leaf(node: ag.Node) -> ag.Node:
    while node.inputs:
        node = max(drawn_inputs(node) or node.inputs, key=lambda parent: parent.ndim)
    return node
