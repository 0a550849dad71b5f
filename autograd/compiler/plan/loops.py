"""The steps for a loop. Its states live in the buffers of its results."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autograd.compiler.ir.expressions import Buffer, Role, strides_for
from autograd.compiler.ir.loops import (
    Emitted,
    Filled,
    LoopOperand,
    LoopStep,
    Move,
    Turns,
    new_buffer,
)
from autograd.compiler.ir.steps import Step
from autograd.core.arrays import INT64
from autograd.graph import Constant, Node
from autograd.ops.control import Repetition, control_of, is_tape
from autograd.ops.joint import Result
from autograd.ops.shape import BroadcastTo, Reshape
from autograd.rewrite.loops.sparse import FEW
from autograd.rewrite.loops.walk import changed_array, count, place_of
from autograd.rewrite.simplify import sizes

#: Gives the function for a loop, its operands, its results and the status, if the body is small.
EmitLoop = Callable[[Repetition, Sequence[LoopOperand], Sequence[Buffer], Buffer], Emitted | None]
#: Plans a body: its outputs, its states' next values, the strides of its inputs and outputs, and
#: how many turns are sure to be made.
PlanBody = Callable[
    [Sequence[Node], Mapping[Node, Node], Mapping[Node, Any], Sequence[Any], int], Any
]


def stays_in_memory(state: Node, following: Node) -> bool:
    """Whether a turn changes only parts of this state, which is too large to hold in registers."""
    return count(state) > FEW and changed_array(following) is state


def loop_steps(
    translator: Any, used: Sequence[Node], emit_loop: EmitLoop, plan_body: PlanBody
) -> Iterator[Step]:
    """The steps for the loop that has these results, and perhaps states that nothing else uses."""
    op, operands = control_of(used[0]), used[0].inputs
    nodes = {place_of(y): y for y in used}
    nodes |= {
        n: Node(Result(op, n), operands) for n in range(len(op.body.outputs)) if n not in nodes
    }
    results = [nodes[place] for place in range(len(nodes))]
    firsts = operands[1 : 1 + op.states]
    starts = [translator.starting_as(*pair) for pair in zip(results, firsts, strict=False)]
    for tape in filter(is_tape, results):
        translator.buffers[tape] = Buffer(tape, strides_for(sizes(tape)), Role.TAPE)
    buffers = [*map(translator.buffer, results)]

    given: list[LoopOperand] = [_operand(translator, operands[0])]
    for place, first in enumerate(firsts):
        in_memory = stays_in_memory(op.body.inputs[place], op.body.outputs[place])
        is_ready = _filled(first) or translator.has_buffer(first)
        given.append(_operand(translator, first) if is_ready and not in_memory else buffers[place])
    for x in operands[1 + op.states :]:
        if type(x.op) is Reshape and not translator.has_buffer(x):
            given.append(
                Buffer(x, strides_for(sizes(x)), overwrites=translator.buffer(x.inputs[0]))
            )
        else:
            given.append(translator.buffer(x))

    how: Emitted | Turns | None = emit_loop(op, given, buffers, translator.status)
    if how is None:
        given[1 : 1 + op.states] = buffers[: op.states]
        how = _turns(op, given, buffers, plan_body)
    for start, operand, buffer in zip(starts, given[1:], buffers, strict=False):
        yield from start if operand is buffer else ()
    own = how.own if isinstance(how, Emitted) else [how.workspace, how.counter]
    reads = [x.overwrites or x for x in given if isinstance(x, Buffer)]
    step = LoopStep(how, reads, [*buffers, *own])
    step.nodes = [*used]
    yield step


def _filled(node: Node) -> Filled | None:
    number = node.inputs[0] if type(node.op) is BroadcastTo else node
    return (
        Filled(number, sizes(node)) if isinstance(number, Constant) and not number.shape else None
    )


def _operand(translator: Any, node: Node) -> LoopOperand:
    return _filled(node) or translator.buffer(node)


def _turns(
    op: Repetition, given: Sequence[Any], results: Sequence[Buffer], plan_body: PlanBody
) -> Turns:
    inputs, outputs, stacks = op.body.inputs, op.body.outputs, results[op.states :]
    sliced = range(op.states, op.states + op.sliced)
    layouts = {x: given[1 + n].strides[n in sliced :] for n, x in enumerate(inputs)}
    following = dict(zip(inputs[: op.states], outputs, strict=False))
    limit, like = given[0], results[0].node
    # Threads can run ahead of each other only if no turn decides whether another follows.
    ahead = 1 if op.kind == "while" or isinstance(limit, Buffer) else int(limit.number.value)
    strides = [x.strides[1:] for x in stacks]
    body = plan_body(outputs[op.states :], following, layouts, strides, max(ahead, 1))

    turns = Turns(
        body,
        workspace=new_buffer(like, [body.memory.shared_bytes], np.uint8),
        limit=limit if isinstance(limit, Buffer) else int(limit.number.value),
        counter=new_buffer(like, [], INT64),
        reverse=op.reverse,
        condition=results[0] if op.kind == "while" else None,
        nanoseconds=body.nanoseconds,
        tapes=[stack for stack in stacks if stack.role is Role.TAPE],
        at_once=getattr(body.program[0], "turns", 1) if body.program else 1,
    )
    pairs = zip([*body.inputs, *body.outputs], [*given[1:], *stacks], strict=True)
    for place, (inner, outer) in enumerate(pairs):
        has_rows = place in sliced or place >= len(inputs)
        turns.moves.append(
            Move(inner, outer, has_rows and outer.strides[0] * outer.node.dtype.itemsize)
        )
    return turns
