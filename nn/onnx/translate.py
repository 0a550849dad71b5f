"""A graph as an ONNX model: stable forms first, then native ops, then expansions."""

from __future__ import annotations

import collections
import functools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, cast

import numpy as np
import onnx
from onnx import helper

import autograd as ag
from nn.onnx import arrays, elementwise, loops
from nn.onnx.writer import Tensor, Writer, element_type

#: The first to have the bitwise ops. Runtimes refuse versions that are newer than they are.
OPSET = 18


def translate(
    inputs: Sequence[ag.Placeholder],
    outputs: Sequence[tuple[str, ag.Node]],
    metadata: Mapping[str, str],
) -> onnx.ModelProto:
    writer, nodes = Writer(), [node for _, node in outputs]
    _refuse_state(nodes)
    public = writer.reserve([x.name or "input" for x in inputs] + [name for name, _ in outputs])
    tensors: dict[ag.Node, Tensor] = {
        x: Tensor(writer, name, x.dtype) for x, name in zip(inputs, public, strict=False)
    }
    names = public[len(inputs) :]
    results = _write_graph(writer, nodes, tensors)
    writer.expose(dict(zip(names, results, strict=True)))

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


def _write_graph(
    writer: Writer, outputs: Sequence[ag.Node], tensors: dict[ag.Node, Tensor]
) -> list[Tensor]:
    """The tensors for `outputs`, given those for the placeholders. A body is written so too."""
    stabiliser = ag.Stabiliser(outputs, keeps=lambda op: _rule(op) is not None)
    used: dict[Hashable, set[int]] = collections.defaultdict(set)  # the places of a loop's results
    for node in ag.topological_order(outputs, stabiliser.parents):
        if key := _application(node):
            used[key].add(cast(Any, node.op).place)
    results: dict[Hashable, dict[int, Tensor]] = {}

    def write(node: Any, operands: list[Tensor]) -> Tensor:
        if not (key := _application(node)):
            return _write(writer, node, operands)
        if key not in results:
            within = functools.partial(_write_graph, writer)
            results[key] = loops.results_of(writer, node.op.op, operands, sorted(used[key]), within)
        return results[key][node.op.place]

    return stabiliser.translate(write, tensors)


def _application(node: Any) -> Hashable:
    """Equal for the results of one loop or branch, and None for any other node."""
    op = node.op.op if node.op.built_in == "Result" else None
    return (op, *map(id, node.inputs)) if hasattr(op, "bodies") else None


def _write(writer: Writer, node: ag.Node, operands: list[Tensor]) -> Tensor:
    """The tensor for one node."""
    if 0 in node.shape and None not in node.shape:
        # ONNX Runtime's optimiser mistakes known sizes of 0, so they are kept from it.
        return writer.tensor(np.empty(cast(Any, node.shape)), node.dtype)
    if isinstance(node, ag.Constant) and not node.shape and node.name is None:
        return writer.tensor(node.value, node.dtype)
    if isinstance(node, ag.Constant | ag.Variable):
        return writer.stored(node.value, node.name or node.op.name)
    if (rule := _rule(node.op)) is None:
        raise NotImplementedError(
            f"cannot export {node} to ONNX, which has no op like {node.op.name}. "
            "An op of your own can be exported if it defines `expand`"
        )
    if isinstance(node.op, ag.MatMul) and node.op.rounds(node.dtype):
        operands = [x.as_bfloat16() for x in operands]
    return rule(writer, node, *operands).cast(node.dtype)


def _rule(op: Any) -> arrays.Rule | None:
    if rule := elementwise.RULES.get(op.built_in):
        return lambda writer, node, *operands: rule(*operands)
    if op.built_in in arrays.ON_ONE_AXIS and len(op.axes) == 1:
        return arrays.ON_ONE_AXIS[op.built_in]
    return loops.update if op.built_in == "Update" else arrays.RULES.get(op.built_in)


def _refuse_state(outputs: list[ag.Node]) -> None:
    """A frozen stream would repeat one draw for ever, and running statistics would stand still."""
    order = ag.topological_order(outputs)
    for variable in ag.state_updates(order):
        if not isinstance(variable, ag.RandomState):
            raise NotImplementedError(
                f"cannot export a graph that updates {variable} to ONNX, which keeps no state: "
                "call the model with training=False, or export ag.without_updates(outputs)"
            )
    for node in order:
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
