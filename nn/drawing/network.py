"""Finding a network's layers in its graph, so that models and hand-written graphs draw alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

import autograd as ag
from nn.drawing import readings
from nn.drawing.style import shortened, subscripted

#: The ops that may finish an output layer; whatever follows them belongs to the loss.
_OUTPUT_UNITS = (ag.Sigmoid, ag.Softmax, ag.Tanh, ag.ReLU, ag.Softplus)


class Weights(NamedTuple):
    """The node `product` applies `operand`, which is `leaf` or a view of it, to `source`."""

    product: ag.Node
    source: ag.Node
    operand: ag.Node
    leaf: ag.Node

    @property
    def name(self) -> str:
        return shortened(self.leaf.name or "W")

    def matrix(self) -> ag.Array:
        """The weights now, with a row for each input."""
        values = np.asarray(ag.evaluate(self.operand))
        if values.ndim == 1:
            return values[:, None]
        return values.T if self.operand is self.product.inputs[0] else values


@dataclass(eq=False)
class Layer:
    """A layer of units, whose outputs are `node`."""

    node: ag.Node
    name: str = ""
    activation: str = ""
    bias: ag.Node | None = None
    total: ag.Node | None = None  # the weighted sum with its bias, before the activation
    weighted: list[tuple[Layer, Weights]] = field(default_factory=list)
    skipped: list[Layer] = field(default_factory=list)  # layers that are added on, unweighted
    depth: int = 0
    width: int | None = None
    in_columns: bool = False  # whether examples are columns, as in W @ x
    is_output: bool = False
    value: ag.Array | None = None
    gradient: ag.Array | None = None

    @property
    def kind(self) -> str:
        return "output" if self.is_output else "op" if self.depth else "input"

    def first_example(self, array: ag.Array) -> ag.Array:
        """One number for each unit, from an array shaped like this layer's."""
        rows = array.T if self.in_columns else array
        return np.asarray(rows.reshape(-1, self.width or rows.shape[-1])[0])


def find_layers(outputs: Sequence[ag.Node], activations: Mapping[ag.Node, str]) -> list[Layer]:
    """The layers under `outputs`, inputs first. `activations` names units by their weights."""
    order = [node for node in ag.topological_order(outputs) if node.origin is None]
    weights = {node: found for node in order if (found := _weights_of(node)) is not None}
    if not weights:
        raise ValueError(
            "found no layer to draw: a layer multiplies its input by a variable or a constant, "
            'as in x @ W. Use view="ops" for other graphs'
        )
    readers: dict[ag.Node, list[ag.Node]] = {}
    for node in order:
        for parent in node.inputs:
            readers.setdefault(parent, []).append(node)

    # A layer is what a weight matrix reads, or the end of a product that no later one reads.
    layers = {found.source: Layer(found.source) for found in weights.values()}
    inner = set(ag.topological_order([*layers]))
    for product in weights:
        if product not in inner:
            end = _end_of_layer(product, readers)
            layers[end] = Layer(end, is_output=True)
    ordered = [layers[node] for node in order if node in layers]
    for layer in ordered:
        _connect(layer, layers, weights, activations)
    _name(ordered)
    return ordered


def _weights_of(node: ag.Node) -> Weights | None:
    if isinstance(node.op, ag.Subtract) and isinstance(node.inputs[0].op, ag.ExpandDims):
        centres = node.inputs[1]  # radial basis units
        if isinstance(centres, ag.Variable) and centres.ndim == 2:
            return Weights(node, node.inputs[0].inputs[0], centres, centres)
    if isinstance(node.op, ag.MatMul):
        for kind in (ag.Variable, ag.Constant):
            for source, operand in (node.inputs, node.inputs[::-1]):
                if isinstance(leaf := _beneath_views(operand), kind) and operand.ndim <= 2:
                    return Weights(node, source, operand, leaf)
    return None


def _beneath_views(node: ag.Node) -> ag.Node:
    while isinstance(node.op, ag.Cast | ag.Transpose):
        node = node.inputs[0]
    return node


def _bias_of(node: ag.Node) -> ag.Node | None:
    """`b` if `node` is `z + b` or `b + z`."""
    terms = reversed(node.inputs) if isinstance(node.op, ag.Add) else ()
    return next(
        (b for b in terms if isinstance(_beneath_views(b), ag.Variable | ag.Constant)), None
    )


def _end_of_layer(product: ag.Node, readers: Mapping[ag.Node, list[ag.Node]]) -> ag.Node:
    node = next((n for n in readers.get(product, ()) if _bias_of(n) is not None), product)
    return next((n for n in readers.get(node, ()) if isinstance(n.op, _OUTPUT_UNITS)), node)


def _connect(
    layer: Layer,
    layers: Mapping[ag.Node, Layer],
    weights: Mapping[ag.Node, Weights],
    activations: Mapping[ag.Node, str],
) -> None:
    """Fill in `layer` from the ops between it and the layers below."""

    def is_boundary(node: ag.Node) -> bool:
        return node in weights or (node in layers and node is not layer.node)

    between = ag.topological_order(layer.node, lambda n: () if is_boundary(n) else n.inputs)
    steps: list[str] = []  # the ops that act on the weighted sum
    reached = set()
    for node in between:
        if node in layers and node is not layer.node:
            layer.skipped.append(layers[node])
        elif node in weights:
            layer.weighted.append((layers[weights[node].source], weights[node]))
            layer.total = node
            reached.add(node)
        elif not reached.isdisjoint(node.inputs):
            reached.add(node)
            if not steps and layer.bias is None and (bias := _bias_of(node)) is not None:
                layer.bias, layer.total = bias, node
            elif not isinstance(node.op, ag.Add | ag.Cast | ag.Dropout) and not node.op.rearranges:
                steps.append(shortened(node.op.name))
        elif isinstance(node, ag.Placeholder) and not layer.name:
            layer.name = node.name or ""
    below = [*layer.skipped, *(source for source, _ in layer.weighted)]
    layer.depth = max((other.depth + 1 for other in below), default=0)

    for source, found in layer.weighted:
        layer.name = ""
        layer.activation = activations.get(found.leaf, ", ".join(steps) if len(steps) < 3 else "f")
        layer.in_columns = found.operand is found.product.inputs[0]
        shape = found.operand.shape[::-1] if layer.in_columns else found.operand.shape
        # The source's width is set again, because a maxout has fewer units than sums.
        source.width, layer.width = (*shape, 1)[:2]
        source.in_columns = layer.in_columns


def _name(layers: list[Layer]) -> None:
    """Give the textbook's letter to each layer whose node has no name."""
    for kind, letter in (("input", "x"), ("op", "h"), ("output", "ŷ")):
        alike = [layer for layer in layers if layer.kind == kind]
        for count, layer in enumerate(alike, 1):
            default = subscripted(letter, count) if len(alike) > 1 else letter
            layer.name = shortened(layer.node.name or layer.name or default)


def measure(layers: Sequence[Layer], loss: ag.Node | None, feed: Mapping[Any, Any]) -> Any:
    """Fill in each layer's value and gradient, and return the value of the loss."""
    nodes = [layer.node for layer in layers]
    used = set(ag.topological_order(loss))
    wanted = [node for node in nodes if node in used and readings.has_gradient(node)]
    table = {} if loss is None else ag.gradients(loss, {node: node for node in wanted})
    values, gradients, loss_value = readings.observe([nodes, table, loss], feed)
    for layer, value in zip(layers, values, strict=True):
        layer.value, layer.gradient = value, gradients.get(layer.node)
    return loss_value
