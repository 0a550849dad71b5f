"""The compiled back end: a graph as native code, for inputs of given shapes."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from autograd.arrays import Array
from autograd.compiler import records, target
from autograd.compiler.emit.elementwise import lowers
from autograd.compiler.plan import Plan
from autograd.compiler.plan.expressions import Buffer
from autograd.compiler.plan.steps import HostCall
from autograd.compiler.run.link import Job, Linked, allocate, out_of_memory
from autograd.compiler.run.threads import driver
from autograd.graph import Node
from autograd.interpreter import Interpreted, apply
from autograd.leaves import Placeholder, Variable
from autograd.scan import Scan

STAGED_BYTES = 2**14  # up to this size, copying an array is quicker than asking for its address
SECONDS_PER_RETURN = 0.05  # many steps come back to Python this often, so that Ctrl-C is seen


def plan_for(
    outputs: Sequence[Node],
    updates: Mapping[Variable, Node],
    shapes: Mapping[Placeholder, tuple[int, ...]],
) -> Plan:
    return Plan(outputs, updates, shapes, lowers, target.current().vector_bytes)


class Compiled:
    """Not safe to run from two threads at once: its buffers are its own."""

    def __init__(
        self,
        outputs: Sequence[Node],
        updates: Mapping[Variable, Node],
        shapes: Mapping[Placeholder, tuple[int, ...]],
    ) -> None:
        self._graph = outputs, updates, shapes
        self.plan = plan_for(outputs, updates, shapes)
        self._linked = linked = Linked(self.plan, target.current())
        self.bytes = linked.bytes
        self._driver, self._table = driver(), linked.table.data
        only = linked.parts[0] if len(linked.parts) == 1 else None
        self._only_job = only if isinstance(only, Job) else None
        self._steps_per_return = 1

        # Small arrays pass through buffers whose addresses stay in the table.
        ends = [*self.plan.inputs, *self.plan.outputs]
        staged = [_staging(buffer) for buffer in ends]
        self._addresses = [0 if array is None else array.ctypes.data for array in staged]
        linked.table[: len(ends)] = self._addresses
        slots = list(enumerate(staged))
        self._inputs, self._outputs = slots[: len(shapes)], slots[len(shapes) :]
        self._large_outputs = [(slot, ends[slot]) for slot, array in self._outputs if array is None]

    def run(self, arrays: Sequence[Array]) -> list[Any]:
        """One call, on arrays of the planned shapes and dtypes."""
        large = {}  # by slot; this also keeps them alive during the call
        for slot, staged in self._inputs:
            if staged is None:
                large[slot] = _contiguous(arrays[slot])
            else:
                staged[...] = arrays[slot]
        for slot, buffer in self._large_outputs:
            large[slot] = _empty(buffer.shape, buffer)
        for slot in large:
            self._table[slot] = large[slot].ctypes.data
        if self._linked.threaded:
            self._driver.wake()

        if self._only_job is not None:
            if not self._driver.run(self._only_job.address):
                self._explain_failure(arrays)
        else:
            self._run_parts(arrays)
        return [
            large[slot] if staged is None else staged.copy() if staged.ndim else staged[()]
            for slot, staged in self._outputs
        ]

    def _run_parts(self, arrays: Sequence[Array]) -> None:
        fed = dict(zip(self.plan.inputs, arrays, strict=True))
        for part in self._linked.parts:
            if isinstance(part, HostCall):
                # Copies, because an op may keep what it is given, and buffers are used again.
                operands = [
                    np.array(fed[b] if b in fed else self._linked.array(b)) for b in part.operands
                ]
                with np.errstate(all="ignore"):
                    self._linked.array(part.result)[...] = apply(part.result.node, operands)
            elif not self._driver.run(part.address):
                self._explain_failure(arrays)

    def _explain_failure(self, arrays: Sequence[Array]) -> NoReturn:
        """A check failed before any variable changed, so the interpreter can find its cause."""
        Interpreted(*self._graph).compute(arrays)
        raise ValueError("a condition given to ag.require failed, by no more than rounding error")

    def scan(self, scan: Scan) -> None:
        """Run the steps of `scan`, many in each native call."""
        job, linked = self._only_job, self._linked
        sized = [buffer.node for buffer in self.plan.outputs]
        if job is None or not scan.steps:  # Python has a part in each step
            return scan.run_with(self.run, sized)
        scan.make_outputs(sized)
        arrays = [*map(_contiguous, scan.arrays), *scan.outputs]
        moving = [*scan.moving, *[True] * len(scan.outputs)]
        strides = [a.nbytes // len(a) if m else 0 for a, m in zip(arrays, moving, strict=True)]
        table = linked.table.ctypes.data
        moves = np.array([(table + 8 * slot, n) for slot, n in enumerate(strides) if n], np.int64)
        first_move = moves.ctypes.data
        job.record[records.Job.DONE] = 0
        try:
            linked.table[: len(arrays)] = [array.ctypes.data for array in arrays]
            job.record[[records.Job.MOVES, records.Job.MOVES_END]] = (
                first_move,
                first_move + moves.nbytes,
            )
            while (done := int(job.record[records.Job.DONE])) < scan.steps:
                if not self._run_for_a_while(job, scan.steps - done):
                    self._explain_failure(scan.arguments(int(job.record[records.Job.DONE])))
        finally:
            scan.done = int(job.record[records.Job.DONE])
            job.record[[records.Job.STEPS, records.Job.MOVES, records.Job.MOVES_END]] = 1, 0, 0
            linked.table[: len(arrays)] = self._addresses

    def _run_for_a_while(self, job: Job, most: int) -> bool:
        job.record[records.Job.STEPS] = steps = min(most, self._steps_per_return)
        if self._linked.threaded:
            self._driver.wake()
        began = time.perf_counter()
        passed = self._driver.run(job.address) == steps
        seconds = max(time.perf_counter() - began, 1e-6)
        self._steps_per_return = max(1, int(steps * SECONDS_PER_RETURN / seconds))
        return passed


def _staging(buffer: Buffer) -> Array | None:
    if buffer.bytes > STAGED_BYTES:
        return None
    return allocate(buffer.bytes, [buffer]).view(buffer.node.dtype).reshape(buffer.shape)


def _contiguous(array: Array) -> Array:
    return array if array.flags.c_contiguous and array.flags.aligned else array.copy()


def _empty(shape: tuple[int, ...], buffer: Buffer) -> Array:
    try:
        return np.empty(shape, buffer.node.dtype)
    except (MemoryError, ValueError):
        raise out_of_memory(buffer.bytes, [buffer]) from None
