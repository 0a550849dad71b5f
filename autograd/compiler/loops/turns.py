"""A large body is a run of the driver's stages. The code here stands before and after them."""

from __future__ import annotations

from autograd.compiler.ir.expressions import Buffer
from autograd.compiler.ir.loops import Emitted, Turns
from autograd.compiler.ir.records import Status
from autograd.compiler.loops.frame import LoopFrame
from autograd.compiler.target import Target
from autograd.core.arrays import BOOL, INT64

NANOSECONDS_BETWEEN_POLLS = 20_000


def emit_turn(target: Target, loop: Turns, status: Buffer, stages: int, is_first: bool) -> Emitted:
    """Begin a turn if there is one, and have the driver go on with the body or after it.

    `stages` are those of the body. This code is the stage before them, or else the one after.
    """
    b = LoopFrame(target, status)
    if isinstance(loop.limit, Buffer):
        limit = b.load(b.address(loop.limit), loop.limit.node.dtype).cast(INT64)
    else:
        limit = b.argument(loop.limit)
    counter, ok = b.address(loop.counter), b.constant(True, BOOL)
    turn = b.integer(0) if is_first else b.load(counter, INT64)
    if is_first:
        for tape in loop.tapes:
            ok &= b.reserve(tape, limit)
    else:
        period = max(1, int(NANOSECONDS_BETWEEN_POLLS / (loop.nanoseconds + 20)))
        period = period if loop.at_once == 1 else 1
        ok = b.poll(turn, b.argument((1 << period.bit_length() - 1) - 1), ok)
    goes_on = turn < limit
    if loop.condition is not None:
        goes_on &= b.load(b.address(loop.condition), BOOL)

    turns = b.integer(1) if loop.at_once == 1 else b.smaller(limit - turn, b.argument(loop.at_once))
    b.store(counter, turn + turns)
    if loop.at_once > 1:
        b.store(b.status(Status.TURNS), turns)
    position = limit - 1 - turn if loop.reverse else turn
    for inner, outer, stride in loop.moves:
        if stride or is_first:
            b.store(b.slot(inner), b.at(b.address(outer), position * b.argument(stride)))
    distance = b.argument(stages + 1)
    jump = goes_on.select(0, distance) if is_first else goes_on.select(-distance, 0)
    b.store(b.status(Status.JUMP), jump)
    return b.emitted(ok)


def emit_host_call(target: Target, status: Buffer, number: int) -> Emitted:
    """Have Python make a host call that lies within a loop."""
    b = LoopFrame(target, status)
    return b.emitted(b.call_driver(Status.CALL_HOST, b.argument(number)))
