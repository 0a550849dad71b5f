"""A graph as an ONNX model: stable forms first, then native ops, then expansions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
import onnx
from onnx import helper

import autograd as ag
from nn.onnx import arrays, elementwise
from nn.onnx.writer import Tensor, Writer, element_type

#: The first to have the bitwise ops. Runtimes refuse versions that are newer than they are.
OPSET = 18


def translate(
    inputs: Sequence[ag.Placeholder],
    outputs: Sequence[tuple[str, ag.Node]],
    metadata: Mapping[str, str],
) -> onnx.ModelProto:
    writer, nodes = Writer(), [node for _, node in outputs]
    _refuse_random_nodes(nodes)
    public = writer.reserve([x.name or "input" for x in inputs] + [name for name, _ in outputs])
    tensors: dict[ag.Node, Tensor] = {
        x: Tensor(writer, name, x.dtype) for x, name in zip(inputs, public, strict=False)
    }
    names = public[len(inputs) :]
    _write(writer, nodes, tensors)
    writer.expose({name: tensors[node] for name, node in zip(names, nodes, strict=True)})

    graph = helper.make_graph(
        writer.nodes,
        "gradtable",
        [
            _declared(tensors[x].name, x, _free_sizes(tensors[x].name, x, len(inputs)))
            for x in inputs
        ],
        [_declared(name, node, node.shape) for name, node in zip(names, nodes, strict=True)],
        writer.initializers,
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="gradtable")
    helper.set_model_props(model, dict(metadata))
    return model


def _write(writer: Writer, outputs: list[ag.Node], tensors: dict[ag.Node, Tensor]) -> None:
    """Add a tensor for each node that `outputs` need."""
    stabiliser = ag.Stabiliser(outputs)
    stand_ins: dict[ag.Node, ag.Node] = {}
    stored: dict[int, Tensor] = {}

    def parents(node: ag.Node) -> Sequence[ag.Node]:
        stand_in = stabiliser.stable_form(node)
        if stand_in is None and _rule(node) is None:
            stand_in = node.expansion
        if stand_in is None:
            return node.inputs
        stand_ins[node] = stand_in
        return (stand_in,)

    for node in ag.topological_order(outputs, parents):
        if node in stand_ins:
            tensors[node] = tensors[stand_ins[node]]
        elif 0 in node.shape and None not in node.shape and node not in tensors:
            # ONNX Runtime's optimiser mistakes known sizes of 0, so they are kept from it.
            tensors[node] = writer.tensor(np.empty(cast(Any, node.shape)), node.dtype)
        elif isinstance(node, ag.Constant) and not node.shape and node.name is None:
            tensors[node] = writer.tensor(node.value, node.dtype)
        elif isinstance(node, ag.Constant | ag.Variable):
            key = id(node.value) if isinstance(node, ag.Constant) else id(node)
            if key not in stored:  # equal constants share their array
                stored[key] = writer.stored(node.value, node.name or node.op.name)
            tensors[node] = stored[key]
        elif (rule := _rule(node)) is not None:
            tensors[node] = rule(writer, node, *[tensors[x] for x in node.inputs]).cast(node.dtype)
        elif node not in tensors:
            raise NotImplementedError(
                f"cannot export {node} to ONNX, which has no op like {node.op.name}. "
                "An op of your own can be exported if it defines `expand`"
            )


def _rule(node: ag.Node) -> arrays.Rule | None:
    kind = type(node.op)
    if not kind.__module__.startswith("autograd."):  # a user's op may share a built-in's name
        return None
    if rule := elementwise.RULES.get(kind.__name__):
        return lambda writer, node, *operands: rule(*operands)
    if kind.__name__ in arrays.ON_ONE_AXIS and len(vars(node.op)["axes"]) == 1:
        return arrays.ON_ONE_AXIS[kind.__name__]
    return arrays.RULES.get(kind.__name__)


def _refuse_random_nodes(outputs: list[ag.Node]) -> None:
    """A frozen stream would repeat one draw for ever."""
    for node in ag.topological_order(outputs):
        if any(isinstance(x, ag.RandomState) for x in node.inputs):
            raise NotImplementedError(
                f"cannot export {node} to ONNX, which keeps no random state between runs: call "
                "the model with training=False, or pass a uint64 placeholder as the draw's seed"
            )


def _free_sizes(name: str, x: ag.Node, inputs: int) -> list[int | str]:
    """The shape, with a name for each None. Sizes of one name would have to be equal."""
    labels = [f"{name}_size{axis}" if axis or inputs > 1 else "batch" for axis in range(x.ndim)]
    return [label if size is None else size for size, label in zip(x.shape, labels, strict=True)]


def _declared(name: str, node: ag.Node, shape: Sequence[int | str | None]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, element_type(node.dtype), shape)
