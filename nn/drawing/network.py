"""Finding a network's layers in its graph, so that models and hand-written graphs draw alike.

The signal is cut into stretches. One begins at each input, at each product with weights, and
wherever two stretches meet. A layer is a node that leaves its stretch, or where the ways to two
such nodes part. So every path of the graph is a path through the layers, and the reverse.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

import autograd as ag
from nn.drawing.clusters import attribute_path, local_name
from nn.drawing.flow import PASSING, Signal, Weights, is_draw
from nn.drawing.operands import op_name
from nn.drawing.style import TIMES, counted, shortened, subscripted
from nn.layers.calls import Callee, call_of, callees_around, numbered

_SPELLINGS = {"leaky_relu": "leaky ReLU", "hard_tanh": "hard tanh"}


@dataclass(eq=False)
class Layer:
    """A layer of units, whose outputs are `node`."""

    node: ag.Node
    name: str = ""
    steps: list[str] = field(default_factory=list)  # what is done to its inputs, or to their sum
    weighted: list[tuple[Layer, Weights]] = field(default_factory=list)
    plain: list[Layer] = field(default_factory=list)  # layers that it reads with no weights
    adds: bool = False  # whether it adds those up, with any weighted sums
    adds_last: bool = False  # whether it does so only after its steps
    bias: ag.Node | None = None
    total: ag.Node | None = None  # the weighted sum with its bias, before the activation
    draws: str = ""  # for an input that is noise, the name of its distribution
    depth: int = 0
    shape: ag.Shape = ()  # of one example
    in_columns: bool = False  # whether examples are columns, as in W @ x
    is_output: bool = False

    @property
    def sources(self) -> list[Layer]:
        return [*(source for source, _ in self.weighted), *self.plain]

    @property
    def kind(self) -> str:
        return "output" if self.is_output else "op" if self.sources else "input"

    @property
    def width(self) -> int:
        """The number of units in a row."""
        return (self.shape[-1] or 0) if self.shape else 1

    @property
    def activation(self) -> str:
        return ", ".join(self.steps)

    @property
    def size(self) -> str:
        """How many units it has, in words."""
        noun = "unit" if self.sources else f"{self.draws} draw" if self.draws else "input"
        if len(self.shape) < 2 and None not in self.shape:
            return counted(self.width, noun)
        sizes = ("n" if size is None else f"{size:,}" for size in self.shape)
        return f" {TIMES} ".join(sizes) + f" {noun}s"

    def first_example(self, array: ag.Array) -> ag.Array:
        """One number for each sum or unit, from an array that is laid out like this layer's."""
        rows = array.T if self.in_columns else array
        return np.asarray(rows.reshape(-1, rows.shape[-1] if self.shape else 1)[0])


def find_layers(
    outputs: Sequence[ag.Node], names: Mapping[ag.Node, str], noise: bool = False
) -> list[Layer]:
    """The layers under `outputs`, inputs first. `names` are those that some outputs were given."""
    stretches = _Stretches(Signal(outputs, noise))
    layers: dict[ag.Node, Layer] = {}
    for node in stretches.stops:
        layers[node] = stretches.layer_at(node, layers)
    ordered = _with_sums_joined([*dict.fromkeys(layers.values())])
    _measure_shapes(ordered)
    _name(ordered, names)
    return ordered


class _Stretches:
    """The stretches of a signal, and the `stops` in them, in order: the nodes that are layers."""

    def __init__(self, signal: Signal) -> None:
        self.signal, self.ends = signal, set(signal.ends)
        #: For each node, the first of its stretch, and the nearest that all ways to it pass.
        self.head: dict[ag.Node, ag.Node] = {}
        self.before: dict[ag.Node, ag.Node] = {}
        self._place = {node: at for at, node in enumerate(signal.nodes)}
        self._weighted_calls = {
            (call_of(node), node.scope[:level])
            for node in signal.weights
            for level in range(len(node.scope) + 1)
        }
        stops = set(self.ends)
        for node in signal.nodes:
            parents = signal.parents(node)
            if node in signal.weights or len({self.head[parent] for parent in parents}) != 1:
                self.head[node] = node
                stops.update(parents)
            else:
                self.head[node], self.before[node] = self.head[parents[0]], self._meeting(parents)
        stops |= self._before_resizing()
        ways = Counter[ag.Node]()  # from a node to the stops after it
        for node in reversed(signal.nodes):
            if ways[node] > 1:
                stops.add(node)
            if node in self.before and (node in stops or ways[node]):
                ways[self.before[node]] += 1
        self.stops = dict.fromkeys(node for node in signal.nodes if node in stops)

    def _meeting(self, nodes: list[ag.Node]) -> ag.Node:
        """The last node that all ways to these pass."""
        found = set(nodes)
        while len(found) > 1:
            last = max(found, key=self._place.__getitem__)
            found = found - {last} | {self.before[last]}
        return found.pop()

    def _before_resizing(self) -> set[ag.Node]:
        """The inputs of modules that change the shape with no weights, as a pool does."""
        first: dict[Hashable, ag.Node] = {}
        last: dict[Hashable, ag.Node] = {}
        for node, before in self.before.items():
            key, callee = self._callee(node)
            if callee is not None and key not in self._weighted_calls and callee.kind != "Maxout":
                first.setdefault(key, before)
                last[key] = node
        return {given for key, given in first.items() if given.shape != last[key].shape}

    def _callee(self, node: ag.Node) -> tuple[Hashable, Callee | None]:
        """The innermost call of a module that built `node`, as a key, and that module."""
        if around := callees_around(node):
            scope, callee = around[-1]
            return (call_of(node), scope), callee
        return None, None

    def layer_at(self, node: ag.Node, layers: Mapping[ag.Node, Layer]) -> Layer:
        """The layer of a stop, given those before. It is one of those if it does nothing new."""
        layer, start = Layer(node, is_output=node in self.ends), node
        while start in self.before and (start is node or start not in self.stops):
            start = self.before[start]
        ops = ag.topological_order(node, lambda x: () if x is start else self.signal.parents(x))[1:]
        if start is not node and start in self.stops:
            layer.plain, layer.steps = [layers[start]], self._steps(ops)
            is_same = not layer.steps and node.shape == start.shape and not layer.is_output
            if not layer.steps and not is_same:
                layer.steps = [op_name(x) for x in ops if x.shape != x.inputs[0].shape][-1:]
            return layers[start] if is_same else layer

        sources = [layers[parent] for parent in self.signal.parents(start)]
        weights = self.signal.weights.get(start, [])
        layer.weighted = [(sources[0], found) for found in weights]
        layer.plain, layer.adds = sources[bool(weights) :], isinstance(start.op, ag.Add)
        if not sources:
            layer.name = local_name(start)
            layer.draws = op_name(start).lower() if is_draw(start) else ""
        elif layer.adds or any(w.is_matrix or w.is_table or w.is_convolution for w in weights):
            layer.total = start
            first = next((x for x in ops if x.op.name not in PASSING), None)
            others = [] if first is None else [x for x in first.inputs if x not in self.head]
            if first is not None and isinstance(first.op, ag.Add) and others:
                layer.bias, layer.total = others[0], first
                ops.remove(first)
        else:
            layer.steps = self._steps([start])
        layer.steps += [step for step in self._steps(ops) if step not in layer.steps]
        return layer

    def _steps(self, ops: Sequence[ag.Node]) -> list[str]:
        """Names for what these nodes do: a module's class, an activation, an op or two, or f."""
        steps: list[str] = []
        for (key, callee), some in itertools.groupby(ops, self._callee):
            names = [op_name(x) for x in some if x.op.name not in PASSING and not x.op.rearranges]
            if callee is None or (key in self._weighted_calls and callee.kind != "TableEncoder"):
                activation = (
                    "" if callee is None or callee.activation == "linear" else callee.activation
                )
                if activation == "f" or (activation and len(names) > 1):
                    names = [_SPELLINGS.get(activation, activation)] * bool(names)
                steps += names if len(names) < 3 else ["f"]
            elif callee.kind != "Dropout":
                steps.append(callee.kind)
        return [shortened(step) for step in steps]


def _with_sums_joined(layers: list[Layer]) -> list[Layer]:
    """`layers`, with each that is only added to others drawn as a part of that sum."""
    readers = Counter(source for layer in layers for source in dict.fromkeys(layer.sources))
    joined = set()
    for layer in layers:
        terms = [
            term
            for term in layer.plain * layer.adds
            if readers[term] == 1 and (term.weighted or term.adds)
            if not (term.is_output or term.node.name or term.adds_last)
            if term.node.shape == layer.node.shape
        ]
        if linear := [term for term in terms if not term.steps]:
            terms = linear
        elif len(terms) == 1 and not layer.steps and not terms[0].plain:
            layer.steps, layer.adds_last = terms[0].steps, True
        else:
            continue
        layer.weighted = [pair for term in terms for pair in term.weighted]
        layer.plain = [x for term in layer.plain for x in (term.plain if term in terms else [term])]
        joined.update(terms)
    return [layer for layer in layers if layer not in joined]


def _measure_shapes(layers: list[Layer]) -> None:
    """Set each layer's depth, and find which of its axes, if any, counts the examples."""
    for layer in layers:
        layer.depth = max((source.depth + 1 for source in layer.sources), default=0)
        layer.in_columns = any(source.in_columns for source in layer.plain)
        for source, weights in layer.weighted:
            layer.in_columns = source.in_columns = weights.on_the_left
    batched: set[Layer] = set()
    for layer in layers:
        shape = layer.node.shape
        if not batched.isdisjoint(layer.sources) or (
            not layer.sources and (len(shape) > 1 or None in shape or layer.node.dtype.kind != "f")
        ):
            batched.add(layer)
            axis = len(shape) - 1 if layer.in_columns else shape.index(None) if None in shape else 0
            shape = shape[:axis] + shape[axis + 1 :]
        layer.shape = shape
    for layer in layers:
        for source, weights in layer.weighted:
            if weights.is_matrix and source.shape in [(), (None,)]:  # the weights tell its size
                source.shape = weights.operand.shape[-1 if weights.on_the_left else 0 :][:1]


def _name(layers: list[Layer], given: Mapping[ag.Node, str]) -> None:
    """Give the textbook's letter to each layer that has no name."""
    for kind, letter in (("input", "x"), ("noise", "ε"), ("op", "h"), ("output", "ŷ")):
        alike = [layer for layer in layers if ("noise" if layer.draws else layer.kind) == kind]
        for count, layer in enumerate(alike, 1):
            default = subscripted(letter, count) if len(alike) > 1 else letter
            name = given.get(layer.node) or layer.node.name or layer.name
            layer.name = shortened(name or default)


def weight_names(layers: Sequence[Layer]) -> dict[ag.Node, str]:
    """A name for each leaf of weights, which no other has: W₂ for a stack's, or else its path."""
    names: dict[ag.Node, str] = {}
    counts = Counter[str]()
    for weights in [weights for layer in layers for _, weights in layer.weighted]:
        if (leaf := weights.leaf) not in names:
            name = attribute_path(leaf, weights.product) or leaf.name or "W"
            if match := re.fullmatch(r"layer(\d+)/weight", name):
                name = subscripted("W", match[1])
            name = "W" if name == "weight" else re.sub(r"[./]weight$", "", name)
            counts[name] += 1
            names[leaf] = shortened(numbered(name, counts[name]))
    return names
