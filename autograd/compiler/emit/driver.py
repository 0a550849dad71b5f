"""The driver: runs a program's stages, step after step, and shares them out to worker threads.

The calling thread posts a share to each worker, does its own, and takes back any share that no
worker has begun. So a sleeping or absent worker costs nothing but its help. A long share has
several blocks, and a thread that has finished takes some from the others. So a slow core does less
of a long stage.
"""

from __future__ import annotations

import numpy as np

from autograd.compiler.emit import machine
from autograd.compiler.emit.builder import Code
from autograd.compiler.emit.entry import emit_entry
from autograd.compiler.emit.fields import Records
from autograd.compiler.emit.pace import note_step
from autograd.compiler.emit.services import SERVICES
from autograd.compiler.emit.values import Value
from autograd.compiler.ir import records
from autograd.compiler.ir.records import (
    CallField,
    Job,
    Mailbox,
    MoveField,
    Part,
    Pool,
    StageField,
    Status,
    StrandField,
)
from autograd.compiler.target import Target
from autograd.core.arrays import BOOL, INT64

# In nanoseconds.
SPIN = 20_000  # a thread that has waited so long starts to offer its core to others
DOZE = 300_000  # a worker that has waited so long between calls goes to sleep
# Within a call it takes naps instead, each a 32nd of its wait so far, and at most so long. A thread
# that only yields still gets half of a core, which LAPACK's threads then wait for.
LONGEST_NAP = 1_000_000

_INT32 = np.dtype("int32")


def emit_driver(target: Target) -> dict[str, Code]:
    functions = {"run": _run, "work": _work, "share": _share, "together": _together}
    functions |= {"help": _help, "now": _now}
    return {
        name: emit(target) for name, emit in ({"call": emit_entry} | functions | SERVICES).items()
    }


def _clock(b: Records, pool: Value) -> Value:
    return b.call("now", [pool], INT64)


def _idle(b: Records, pool: Value, since: Value) -> Value:
    """Pause briefly in a wait that began at `since`. Returns how long it has lasted."""
    machine.pause(b)
    waited = _clock(b, pool) - since
    with b.when(waited > SPIN):
        b.call(b.pointer(b.get(pool, Pool.YIELD)), [], _INT32)
    return waited


def _now(target: Target) -> Code:
    b = Records(target, 1)
    return b.finish(machine.nanoseconds(b, b.arguments[0]))


def _run(target: Target) -> Code:
    """run(job): returns PASSED or FAILED. It stops early if it wants workers that may be asleep."""
    b = Records(target, 1)
    job = b.arguments[0]
    pool, status, steps = b.get(job, Job.POOL), b.get(job, Job.STATUS), b.get(job, Job.STEPS)
    pace, no = b.get(job, Job.PACE), b.constant(False, BOOL)
    b.set(status, 0, 0)
    with b.when(pool.differs(0), [no, no, b.integer(0)]) as threaded:
        timed = b.get(pool, Pool.THREADS) > 1
        # One caller at a time has the workers. Any other runs alone.
        with b.when(timed & b.get(pace, records.Pace.ALONE).equals(0), [no]) as claim:
            claim.carried = [b.swap(pool, Pool.TAKEN, 0, 1)]
        threaded.carried = [timed, claim.carried[0], _clock(b, pool)]
    timed, has_pool, began = threaded.carried

    with b.repeat([b.integer(0), began]) as step:
        done, began = step.carried
        _step(b, job, has_pool)
        passed = b.get(status, 0).equals(0)
        with b.when(timed, [no, began]) as timing:
            now, was_alone = _clock(b, pool), b.get(pace, records.Pace.ALONE)
            note_step(b, pace, now - began)
            timing.carried = [b.get(pace, records.Pace.ALONE).differs(was_alone), now]
        changed, now = timing.carried
        step.carried = [done + passed.cast(INT64), now]
        step.again = passed & ~changed & (step.carried[0] < steps)
        with b.when(step.again), b.each(job, Job.SLOTS, records.Slot) as slot:
            place = b.get(job, Job.TABLE) + (slot - b.get(job, Job.SLOTS)) / len(records.Slot)
            b.set(place, 0, b.get(place, 0) + b.get(slot, records.Slot.STRIDE))

    with b.when(has_pool):
        b.set(pool, Pool.TAKEN, 0)
    b.set(job, Job.DONE, b.get(job, Job.DONE) + step.carried[0])
    return b.finish(passed.select(b.integer(records.PASSED), records.FAILED))


def _step(b: Records, job: Value, has_pool: Value) -> None:
    """Run the stages in turn, until a check fails. The code around a loop's body jumps."""
    status = b.get(job, Job.STATUS)
    start, end = b.get(job, Job.STAGES), b.get(job, Job.END)
    with b.when(start < end), b.repeat([start]) as turn:
        (stage,) = turn.carried
        shared = has_pool & (b.get(stage, StageField.THREADS) > 1)
        with b.when(shared):
            b.call("together", [job, stage], None)
        with b.when(~shared):
            _call_share(b, job, stage, 0, 1, 0, Part.ALL)
        jump = b.get(status, Status.JUMP)
        with b.when(jump.differs(0)):  # only then, since the workers' caches hold the status too
            b.set(status, Status.JUMP, 0)
        turn.carried = [stage + (jump + 1) * (8 * len(StageField))]
        turn.again = (turn.carried[0] < end) & b.get(status, Status.FAILED).equals(0)


def _call_share(b: Records, *arguments: Value | int) -> None:
    b.call("share", [*map(b.integer, arguments)], None)


def _mailbox(pool: Value, number: Value) -> Value:
    return pool + number * (8 * records.MAILBOX_PITCH)


def _share(target: Target) -> Code:
    """share(job, stage, number, count, thread, part): of `count` shares, in `thread`'s memory."""
    b = Records(target, 6)
    job, stage, number, count, thread, part = b.arguments
    table, pitch = b.get(job, Job.TABLE), b.get(job, Job.SCRATCH_PITCH)
    scratch = b.get(job, Job.SCRATCH) + thread * pitch
    is_a_body = b.get(stage, StageField.MOVES) < b.get(stage, StageField.MOVES_END)
    with b.when(is_a_body, [table, b.integer(1)]) as on_its_own:
        own = b.get(job, Job.OWN_TABLE) + thread * pitch
        with b.loop(0, b.get(job, Job.TABLE_BYTES), 8) as entry:
            b.set(own + entry.index, 0, b.get(table + entry.index, 0))
        on_its_own.carried = [own, b.get(b.get(job, Job.STATUS), Status.TURNS)]
    table, turns = on_its_own.carried
    with b.loop(0, turns):
        _strands(b, job, stage, number, count, part, table, scratch)
        with b.each(stage, StageField.MOVES, MoveField) as move:
            place = table + 8 * b.get(move, MoveField.PLACE)
            b.set(place, 0, b.get(place, 0) + b.get(move, MoveField.BYTES))
    return b.finish()


def _strands(
    b: Records,
    job: Value,
    stage: Value,
    number: Value,
    count: Value,
    part: Value,
    table: Value,
    scratch: Value,
) -> None:
    def calls(strand: Value, first: Value, last: Value) -> None:
        with b.each(strand, StrandField.CALLS, CallField) as call:
            scale, extent = b.get(call, CallField.SCALE), b.get(call, CallField.EXTENT)
            table_and_arguments = map(b.pointer, (table, b.get(call, CallField.ARGUMENTS)))
            arguments = [*table_and_arguments, first * scale, b.smaller(last * scale, extent)]
            b.call(b.pointer(b.get(call, CallField.KERNEL)), [*arguments, b.pointer(scratch)], None)

    def claim(strand: Value, block: Value) -> Value:
        """All threads go through a share in one order, so one number tells what is taken."""
        ticket = (strand - b.get(stage, StageField.STRANDS)) * 2**32 + block + 1
        return b.raise_to(_mailbox(b.get(job, Job.POOL), number), Mailbox.CLAIMED, ticket)

    is_owner = part.differs(Part.SPARE_BLOCKS)
    with b.each(stage, StageField.STRANDS, StrandField) as strand:
        units = b.get(strand, StrandField.UNITS)
        # This case spares small programs the divisions.
        with b.when(units.equals(1) & number.equals(0) & is_owner):
            calls(strand, b.integer(0), units)
        with b.when(units > 1):
            each = (b.get(strand, StrandField.BLOCKS) + count - 1) / count
            blocks, is_open = each * count, (each > 1) & part.differs(Part.ALL)
            all_units = units * b.get(strand, StrandField.ALIKE)
            before = units * b.get(strand, StrandField.PLACE)
            with b.loop(number * each, (number + 1) * each) as block:
                ends = block.index, block.index + 1
                first, last = ((all_units * end + blocks - 1) / blocks - before for end in ends)
                first, last = b.larger(first, 0), b.smaller(last, units)
                with b.when(is_open, [is_owner]) as is_mine:
                    is_mine.carried = [claim(strand, block.index)]
                with b.when(is_mine.carried[0] & (first < last)):
                    calls(strand, first, last)


def _part_for_owners(b: Records, stage: Value, count: Value) -> Value:
    has_spare_blocks = b.get(stage, StageField.BLOCKS) > count
    return has_spare_blocks.select(b.integer(Part.UNCLAIMED), Part.ALL)


def _help(target: Target) -> Code:
    """help(job, stage, count, thread): do blocks of the other shares that nobody has claimed."""
    b = Records(target, 4)
    job, stage, count, thread = b.arguments
    with b.loop(thread + 1, thread + count) as other:
        number = (other.index < count).select(other.index, other.index - count)
        _call_share(b, job, stage, number, count, thread, Part.SPARE_BLOCKS)
    return b.finish()


def _together(target: Target) -> Code:
    """together(job, stage): run a stage on as many threads as are worth using."""
    b = Records(target, 2)
    job, stage = b.arguments
    pool = b.get(job, Job.POOL)
    most = b.smaller(b.get(pool, Pool.THREADS), b.get(job, Job.THREADS))
    count = b.smaller(most, b.get(stage, StageField.THREADS))
    float_mode, part = machine.float_mode(b), _part_for_owners(b, stage, count)

    with b.when(part.equals(Part.UNCLAIMED)), b.loop(0, count) as share:
        b.set(_mailbox(pool, share.index), Mailbox.CLAIMED, 0)
    with b.loop(1, count) as worker:
        mailbox = _mailbox(pool, worker.index)
        for field, value in (Mailbox.JOB, job), (Mailbox.STAGE, stage), (Mailbox.THREADS, count):
            b.set(mailbox, field, value)
        b.set(mailbox, Mailbox.FLOAT_MODE, float_mode)
        b.set(mailbox, Mailbox.STATE, records.POSTED)
    _call_share(b, job, stage, 0, count, 0, part)

    with b.loop(1, count) as worker:
        mailbox = _mailbox(pool, worker.index)
        with (
            b.when(b.get(mailbox, Mailbox.STATE).equals(records.POSTED)),
            b.when(b.swap(mailbox, Mailbox.STATE, records.POSTED, records.IDLE)),
        ):
            _call_share(b, job, stage, worker.index, count, 0, part)
    with b.when(part.equals(Part.UNCLAIMED)):
        b.call("help", [job, stage, count, b.integer(0)], None)
    with b.loop(1, count) as worker:
        mailbox = _mailbox(pool, worker.index)
        with b.when(b.get(mailbox, Mailbox.STATE).differs(records.IDLE)):
            since = _clock(b, pool)
            with b.repeat() as wait:
                _idle(b, pool, since)
                wait.again = b.get(mailbox, Mailbox.STATE).differs(records.IDLE)
    return b.finish()


def _work(target: Target) -> Code:
    """work(pool, number): do shares as they are posted, and return when none has come for long."""
    b = Records(target, 2)
    pool, number = b.arguments
    mailbox = _mailbox(pool, number)
    with b.repeat([_clock(b, pool)]) as turn:
        with b.when(b.get(mailbox, Mailbox.STATE).equals(records.POSTED), turn.carried) as posted:
            with b.when(b.swap(mailbox, Mailbox.STATE, records.POSTED, records.WORKING)):
                machine.take_float_mode(b, b.get(mailbox, Mailbox.FLOAT_MODE))
                job, stage = b.get(mailbox, Mailbox.JOB), b.get(mailbox, Mailbox.STAGE)
                count = b.get(mailbox, Mailbox.THREADS)
                part = _part_for_owners(b, stage, count)
                _call_share(b, job, stage, number, count, number, part)
                with b.when(part.equals(Part.UNCLAIMED)):
                    b.call("help", [job, stage, count, number], None)
                b.set(mailbox, Mailbox.STATE, records.IDLE)
            posted.carried = [_clock(b, pool)]
        turn.carried = posted.carried
        waited = _idle(b, pool, turn.carried[0])
        with b.when(waited > DOZE, [b.constant(True, BOOL)]) as long_wait:
            wanted = number < b.get(pool, Pool.THREADS)
            long_wait.carried = [wanted & b.get(pool, Pool.TAKEN).equals(1)]
            with b.when(long_wait.carried[0]):
                microseconds = (b.smaller(waited / 32, LONGEST_NAP) / 1000).cast(_INT32)
                b.call(b.pointer(b.get(pool, Pool.NAP)), [microseconds], _INT32)
        turn.again = long_wait.carried[0]
    return b.finish()
