"""Loops under vmap."""

from __future__ import annotations

from collections.abc import Sequence

from autograd.graph import Node, as_node
from autograd.loops.bodies import input_like
from autograd.ops.axes import Transpose, swapaxes
from autograd.ops.control import Control, Repetition, Wiring
from autograd.ops.shape import batch_size, held_to, shape_of
from autograd.transforms.batching import batched, with_batch_axis


def batched_loop(op: Repetition, inputs: Sequence[Node], mapped: Sequence[bool]) -> list[Node]:
    """The results of one loop over all examples. None of them, if the examples' turns differ."""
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
