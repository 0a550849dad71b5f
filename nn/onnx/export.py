"""What gets exported: the inputs and outputs of a model, a function or bare nodes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import autograd as ag
from nn.files.saving import Path, write_atomically
from nn.layers.activations import PReLU
from nn.layers.basic import Dense, Dropout, LayerNorm, RadialBasis
from nn.layers.encoding import Standardize
from nn.layers.models import Sequential
from nn.layers.module import Module
from nn.outputs.kinds import as_probabilities, read
from nn.support.extras import needs

if TYPE_CHECKING:
    import onnx


def to_onnx(
    thing: Any,
    path: Path | None = None,
    *,
    probabilities: bool = False,
    row_shape: int | Sequence[int | None] | None = None,
) -> onnx.ModelProto:
    """Export a model, a fitted estimator, an `ag.function`, or a node, list or dict of nodes.

    Variables are frozen at their present values, and sizes of None stay free. A model maps "x" to
    "output", as `predict` does; with `probabilities` it has that second output, as `predict_proba`
    does. `row_shape` is the shape of one row of "x", for a model whose layers do not tell.
    """
    with needs("onnx", "nn.to_onnx"):
        from nn.onnx.translate import translate

    if isinstance(thing, str | os.PathLike):
        raise TypeError("to_onnx takes the thing first and the path second")
    metadata = {}
    is_estimator = hasattr(type(thing), "model_")
    if is_estimator or isinstance(thing, Module):
        model = thing.model_ if is_estimator else thing
        x = ag.placeholder((None, *_row_shape(model, row_shape)), model.dtype or "float64", "x")
        finish = _estimator_outputs if is_estimator else _model_outputs
        inputs, outputs = [x], _labelled(finish(thing, model(x, training=False), probabilities))
        if columns := list(getattr(thing, "feature_names_in_", model.columns or ())):
            metadata["columns"] = json.dumps(columns)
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


def _model_outputs(model: Module, output: ag.Node, probabilities: bool) -> dict[str, ag.Node]:
    if not probabilities:
        return {"output": output}
    if output.ndim > 1 and output.shape[-1] is None and read(output).kind is None:
        raise ValueError(
            "probabilities are a sigmoid for one output unit and a softmax for more, but the "
            f"width of {output} is unknown: give row_shape"
        )
    return {"output": output, "probabilities": as_probabilities(output)}


def _estimator_outputs(estimator: Any, scores: ag.Node, probabilities: bool) -> dict[str, ag.Node]:
    """An estimator's model stops short of the output activation."""
    activation, single = estimator.out_activation_, scores.shape[-1] == 1
    if activation not in ("softmax", "logistic"):
        if probabilities:
            raise TypeError("a regressor has no probabilities")
        values = ag.exp(scores) if activation == "exp" else scores
        return {"output": values[:, 0] if single else values}
    if not probabilities:
        return {"output": scores}
    logits = ag.hstack([-scores, scores]) if single else scores
    activate = ag.softmax if activation == "softmax" else ag.sigmoid
    return {"output": scores, "probabilities": activate(logits)}


def _row_shape(model: Module, given: Any) -> ag.Shape:
    """As given, or else what the first layers take. If they do not tell, a vector of any length."""
    if given is not None:
        return tuple(given) if isinstance(given, Iterable) else (given,)
    shape: ag.Shape = (None,)
    for layer in _layers(model):
        if isinstance(layer, Dense | RadialBasis):
            return layer.weight.shape[:1]
        if isinstance(layer, LayerNorm):
            return layer.scale.shape
        if isinstance(layer, Standardize):
            if shape := layer.mean.shape:  # one made from a vector fits rows of any shape
                break
        elif not isinstance(layer, Dropout | PReLU):
            break
    return shape


def _layers(model: Any) -> Iterator[Any]:
    if isinstance(model, Sequential):
        for layer in model.layers:
            yield from _layers(layer)
    else:
        yield model


def _labelled(outputs: Any) -> list[tuple[str, ag.Node]]:
    """Each node with the name that it should have: its key in a dict, or else its own."""
    nodes = ag.trees.leaves(outputs)
    if not nodes or not all(isinstance(node, ag.Node) for node in nodes):
        raise TypeError(
            f"to_onnx takes a model, an estimator, an ag.function or nodes, not {outputs!r:.80}"
        )
    if isinstance(outputs, Mapping):
        return [(str(key), x) for key, part in outputs.items() for x in ag.trees.leaves(part)]
    return [(node.name or "output", node) for node in nodes]
