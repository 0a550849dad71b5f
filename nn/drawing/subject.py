"""What the user asked to see, whichever way they gave it: a node, containers of nodes, a model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import autograd as ag
from nn.layers.module import Module
from nn.layers.parts import parts

_SPELLINGS = {"linear": "", "relu": "ReLU", "leaky_relu": "leaky ReLU", "hard_tanh": "hard tanh"}
#: The most primitives that are run for values, or swept for gradients: a few seconds' work.
MOST_FOR_VALUES, MOST_FOR_GRADIENTS = 200_000, 50_000


class Subject:
    """Named `outputs`; the `loss` if gradients are wanted; the `feed` if numbers are."""

    def __init__(self, thing: Any, feed: Any, backward: bool) -> None:
        #: For a model, what each layer calls its activation, by the layer's weights.
        self.activations: dict[ag.Node, str] = {}
        self.remark = ""
        if isinstance(thing, Module):
            thing, feed = self._apply(thing, feed)
        if feed is not None and not isinstance(feed, Mapping):
            raise TypeError(f"a feed maps placeholders to arrays, and this is {feed!r:.80}")
        self.outputs = _named_outputs(thing, "loss" if backward else "out")
        self.nodes = [node for _, node in self.outputs]
        self.loss = self.nodes[0] if backward else None
        if self.loss is not None and any(size != 1 for size in self.loss.shape):
            raise ag.ShapeError(
                f"backward=True needs a scalar loss, not {self.loss}: draw a loss that is built "
                "on it, such as nn.mse(output, y)"
            )
        self.feed: Mapping[Any, Any] | None = feed
        if backward and feed is None:  # numbers are shown if they need no feed
            leaves = ag.topological_order(self.nodes)
            self.feed = None if any(isinstance(x, ag.Placeholder) for x in leaves) else {}

    def keep_quick(self) -> None:
        """Give up the numbers that would take too long, and say so in `remark`."""
        if self.feed is None and self.loss is None:
            return
        # A composite op stands for about six primitives.
        size = sum(1 if n.expansion is None else 6 for n in ag.topological_order(self.nodes))
        dropped = []
        if size > MOST_FOR_VALUES and self.feed is not None:
            self.feed, dropped = None, ["values"]
        if size > MOST_FOR_GRADIENTS and self.loss is not None:
            self.loss, dropped = None, [*dropped, "gradients"]
        if dropped:
            what = " and ".join(dropped)
            self.remark = f"Too large to show {what} quickly. Give max_nodes to wait for them."

    def _apply(self, model: Module, rows: Any) -> tuple[Any, Any]:
        """The model's output in evaluation mode, and a feed that holds `rows`."""
        layers = [part for _, part in parts(model) if isinstance(part, Module)]
        for layer in layers:
            unit, weight = getattr(layer, "activation", None), getattr(layer, "weight", None)
            if unit is not None and isinstance(weight, ag.Node) and unit != "linear":
                name = unit if isinstance(unit, str) else getattr(unit, "__name__", None)
                name = getattr(unit, "name", name) or type(unit).__name__
                self.activations[weight] = "f" if name == "<lambda>" else _SPELLINGS.get(name, name)
        if isinstance(rows, Mapping):
            raise TypeError("the feed for a model is an array of input rows, not a mapping")
        if rows is not None:
            model.check_columns(rows)
            rows = np.atleast_2d(ag.as_array(rows, what="the feed"))
            row_shape = rows.shape[1:]
        else:
            matrices = [w for w in model.parameters().values() if w.ndim == 2]
            if not matrices:
                raise ValueError(f"the input width of {model} is unknown: give rows as the feed")
            row_shape = (len(matrices[0]),)
        x = ag.placeholder((None, *row_shape), model.dtype or "float64", "x")
        return {"ŷ": model(x, training=False)}, None if rows is None else {x: rows}


def _named_outputs(thing: Any, default: str) -> list[tuple[str, ag.Node]]:
    items = thing.items() if isinstance(thing, Mapping) else [(None, thing)]
    keyed = [(key, node) for key, branch in items for node in ag.trees.leaves(branch)]
    if not keyed or not all(isinstance(node, ag.Node) for _, node in keyed):
        raise TypeError(f"expected a node, nodes, a model or a function to draw, not {thing!r:.80}")
    outputs = []
    for count, (key, node) in enumerate(keyed, 1):
        if isinstance(key, ag.Node):  # a table of gradients, or of updates
            prefix = "∂" if node.origin is not None else "next "
            name = prefix + (key.name or key.op.name)
        elif key is not None:
            name = str(key)
        else:
            name = node.name or (default if len(keyed) == 1 else f"out {count}")
        outputs.append((name, node))
    return outputs
