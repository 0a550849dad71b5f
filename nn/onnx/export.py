"""What gets exported: the inputs and outputs of a model, a function or bare nodes."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import autograd as ag
from nn.encoding import Standardize
from nn.extras import needs
from nn.layers import Dense, LayerNorm, RadialBasis
from nn.models import Sequential
from nn.module import Module, as_probabilities
from nn.storage import Path, write_atomically

if TYPE_CHECKING:
    import onnx


def to_onnx(
    thing: Any,
    path: Path | None = None,
    *,
    probabilities: bool = False,
    row_shape: Sequence[int | None] | None = None,
) -> onnx.ModelProto:
    """Export a model, an `ag.function`, or a node, a list of nodes or a dict from names to nodes.

    Variables are frozen at their present values, and sizes of None stay free. A model maps "x" to
    "output", as `predict` does; with `probabilities` it has that second output, as `predict_proba`
    does. `row_shape` is the shape of one row of "x", for a model whose first layer does not tell.
    """
    with needs("onnx", "nn.to_onnx"):
        from nn.onnx.translate import translate

    if isinstance(thing, str | os.PathLike):
        raise TypeError("to_onnx takes the thing first and the path second")
    metadata = {}
    if isinstance(thing, Module):
        inputs, outputs = _model_graph(thing, probabilities, row_shape)
        if thing.columns:
            metadata["columns"] = json.dumps(thing.columns)
    elif probabilities or row_shape is not None:
        raise TypeError("probabilities and row_shape are options for models, not for graphs")
    elif isinstance(thing, ag.Function):
        if thing.updates:
            raise ValueError("ONNX has no variables to update: export the function's .outputs")
        inputs, outputs = thing.inputs, _labelled(thing.outputs)
    else:
        outputs = _labelled(thing)
        order = ag.topological_order(thing)
        inputs = [node for node in order if isinstance(node, ag.Placeholder)]
    proto = translate(inputs, outputs, metadata)
    if path is not None:
        write_atomically(path, proto.SerializeToString())
    return proto


def _model_graph(
    model: Module, probabilities: bool, row_shape: Sequence[int | None] | None
) -> tuple[list[ag.Placeholder], list[tuple[str, ag.Node]]]:
    row_shape = _row_shape(model) if row_shape is None else row_shape
    x = ag.placeholder((None, *row_shape), model.dtype or "float64", "x")
    output = model(x, training=False)
    outputs = [("output", output)]
    if probabilities:
        outputs.append(("probabilities", as_probabilities(output)))
    return [x], outputs


def _row_shape(layer: Any) -> ag.Shape:
    """What the first layer takes. If it does not tell, a vector of any length."""
    while isinstance(layer, Sequential) and layer.layers:
        layer = layer.layers[0]
    if isinstance(layer, Dense | RadialBasis):
        return layer.weight.shape[:1]
    if isinstance(layer, LayerNorm):
        return layer.scale.shape
    return layer.mean.shape if isinstance(layer, Standardize) else (None,)


def _labelled(outputs: Any) -> list[tuple[str, ag.Node]]:
    """Each node with the name that it should have: its key in a dict, or else its own."""
    nodes = ag.trees.leaves(outputs)
    if not nodes or not all(isinstance(node, ag.Node) for node in nodes):
        raise TypeError(f"to_onnx takes a model, a function or graph nodes, not {outputs!r:.80}")
    if isinstance(outputs, Mapping):
        return [(str(key), x) for key, part in outputs.items() for x in ag.trees.leaves(part)]
    return [(node.name or "output", node) for node in nodes]
