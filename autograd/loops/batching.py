"""Loops under vmap."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autograd.core.shapes import element_count
from autograd.core.structure import parts
from autograd.core.walks import ancestors_first, topological_order
from autograd.graph import Node, as_node
from autograd.loops.bodies import input_like
from autograd.ops.axes import Transpose, swapaxes
from autograd.ops.control import Control, Repetition, Wiring, control_of
from autograd.ops.shape import batch_size, held_to, shape_of
from autograd.ops.updates import Update
from autograd.rewrite.loops.walk import SMALL, place_of
from autograd.transforms.batching import batched, with_batch_axis


def batched_loop(op: Repetition, inputs: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
    """The results of one loop over all examples. None of them, if each needs a loop of its own."""
    if mapped[0]:
        return []
    loop, count = op.wiring(inputs), batch_size(inputs, mapped)
    size = count if isinstance(count, int) else None
    apart = [x for x, has_axis in zip(op.body.inputs, mapped[1:], strict=True) if has_axis]
    wide: dict[Node, Node] = {}
    while apart:  # a state differs between examples if any turn makes it differ
        wide |= {x: input_like(x, (size, *x.shape)) for x in apart}
        outputs = batched(loop.outputs, wide)
        pairs = zip(loop.first, outputs, strict=False)
        apart = [x for x, y in pairs if y.ndim > x.ndim and x not in wide]
    if op.kind == "while" and op.body.inputs[0] in wide:
        return []
    if _gathers_a_large_state([wide[x] for x in loop.first if x in wide], outputs):
        return []

    new = Wiring(loop.limit, stacked=outputs[op.states :])
    for (x, first), y in zip(loop.first.items(), outputs, strict=False):
        state = wide.get(x, x)
        new.first[state] = with_batch_axis(first, x, count) if x in wide else first
        new.following[state] = with_batch_axis(y, x, shape_of(state)[0]) if x in wide else y
    for x, rows in loop.sliced.items():
        new.sliced[wide.get(x, x)] = _by_turn(rows) if x in wide else rows
    new.captured = {wide.get(x, x): operand for x, operand in loop.captured.items()}
    last, stacks = op.wired(new)
    return [*last.values()] + [
        swapaxes(stack, 0, 1) if stack.ndim > y.ndim + 1 else stack
        for stack, y in zip(stacks, loop.stacked, strict=True)
    ]


def _gathers_a_large_state(states: Sequence[Node], outputs: Sequence[Node]) -> bool:
    """Whether a turn changes parts of a state one example at a time, and then stacks it whole."""
    shapes = {x.shape for x in states if (element_count(x.shape[1:]) or math.inf) > SMALL}
    return any(
        isinstance(op := control_of(y), Repetition) and place_of(y) >= op.states and _updates(op)
        for y in (topological_order(outputs) if shapes else ())
        if y.shape in shapes
    )


def _updates(op: Control) -> bool:
    order = ancestors_first([y for body in op.bodies.values() for y in body.outputs], parts)
    return any(type(y.op) is Update or (control_of(y) and _updates(control_of(y))) for y in order)


def _by_turn(rows: Node) -> Node:
    """With the turns in front of the examples. A loop's own stack must be seen to be one."""
    swapped = swapaxes(rows, 0, 1)
    return (
        rows.inputs[0]
        if type(rows.op) is Transpose and vars(rows.op) == vars(swapped.op)
        else swapped
    )


def one_by_one(
    op: Control, inputs: Sequence[Node], mapped: Sequence[bool]
) -> tuple[Wiring, int | None]:
    """A scan whose turns are the examples, and its length."""
    count = batch_size(inputs, mapped)
    wiring, example = Wiring(as_node(count)), []
    for operand, has_axis in zip(inputs, mapped, strict=True):
        example.append(x := input_like(operand, operand.shape[has_axis:]))
        if has_axis:
            wiring.sliced[x] = held_to(operand, 0, count)
        else:
            wiring.captured[x] = operand
    wiring.stacked = [*op(*example)]
    return wiring, count if isinstance(count, int) else None
