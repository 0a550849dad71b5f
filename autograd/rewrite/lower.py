"""What both back ends run: the graph as stable primitives, with every size known."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.core.leaves import Placeholder
from autograd.core.provenance import on_behalf_of
from autograd.core.shapes import Fed, ShapeError
from autograd.core.structure import Body
from autograd.core.walks import with_inputs
from autograd.graph import Constant, Node
from autograd.ops.control import control_of
from autograd.ops.elementwise import Elementwise
from autograd.ops.joint import application
from autograd.ops.products import BFloat16, MatMul, matmul
from autograd.ops.shape import FedSize, Shaped, Size
from autograd.rewrite.stabilise import Stabiliser


def lower(
    outputs: Sequence[Node], fed_shapes: Mapping[Placeholder, tuple[int, ...]]
) -> tuple[list[Node], list[Node]]:
    """The lowered `outputs`, and the lowered placeholders in the order of `fed_shapes`.

    Shape rules run again here, so sizes that do not fit raise before anything is computed.
    """
    inputs = [sized_input(x, shape) if None in x.shape else x for x, shape in fed_shapes.items()]
    return inline(Body(tuple(fed_shapes), tuple(outputs)), inputs), inputs


def inline(body: Body, inputs: Sequence[Node]) -> list[Node]:
    """The lowered outputs of `body`, over lowered nodes in the place of its inputs."""
    lowered: dict[Hashable, Sequence[Node]] = {}

    def rule(node: Any, operands: list[Node]) -> Node:
        if (op := control_of(node)) is None:
            return _sized(node, operands)
        if (key := application(node)) not in lowered:
            with on_behalf_of(node):
                lowered[key] = op.lowered(operands, inline)
        return lowered[key][node.op.place]  # type: ignore[no-any-return]

    return Stabiliser(body.outputs).translate(rule, dict(zip(body.inputs, inputs, strict=True)))


def sized_input(placeholder: Node, shape: Sequence[int | None]) -> Node:
    """A lowered copy of `placeholder`, which is fed this shape."""
    with on_behalf_of(placeholder):
        copy = Placeholder(_fed_shape(placeholder, shape), placeholder.dtype, None)
    copy.name = placeholder.name
    return copy


def _fed_shape(node: Node, shape: Sequence[int | None]) -> tuple[int, ...]:
    """`shape`, with Fed in just the places where `node` declares None."""
    if None in shape:
        raise ShapeError(
            f"the shape of {node} must follow from the shapes that are fed, not from values. "
            "In ag.jit, list an argument that is a size in static_argnums"
        )
    sizes: Sequence[int] = shape  # type: ignore[assignment]
    return tuple([Fed(n) if m is None else int(n) for m, n in zip(node.shape, sizes, strict=True)])


def _sized(node: Node, inputs: list[Node]) -> Node:
    op = node.op
    if isinstance(op, Size):
        size = inputs[0].shape[op.axis]
        return (FedSize if isinstance(size, Fed) else Constant)(np.array(size, node.dtype))
    if not node.shape and node.dtype.kind in "ib" and isinstance(op, Elementwise):
        # Arithmetic on sizes is done now, because shape rules need its result.
        known = [x for x in inputs if isinstance(x, Constant)]
        if len(known) == len(inputs):
            with np.errstate(all="ignore"):
                value = np.array(op.forward(*[x.value for x in known]), node.dtype)
            return (FedSize if any(isinstance(x, FedSize) for x in known) else Constant)(value)
    if type(op) is MatMul and op.rounds(node.dtype):  # so that no later rule need know of it
        with on_behalf_of(node):
            copy = matmul(*map(BFloat16(), inputs))
        copy.name = node.name
    else:
        copy = with_inputs(node, inputs)
    if None in node.shape or (copy.shape is not node.shape and not isinstance(op, Shaped)):
        copy.shape = _fed_shape(node, copy.shape)  # type: ignore[misc]
    return copy
