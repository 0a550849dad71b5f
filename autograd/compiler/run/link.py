"""A plan joined to machine code and memory, as the records that the driver reads."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.arrays import Array, aligned_bytes
from autograd.compiler import records
from autograd.compiler.emit.entry import dtype_code
from autograd.compiler.emit.matmul import SCRATCH_BYTES
from autograd.compiler.plan import Plan
from autograd.compiler.plan.expressions import Buffer
from autograd.compiler.plan.flatten import Flattener
from autograd.compiler.plan.sharing import granule
from autograd.compiler.plan.stages import Stage, Strand
from autograd.compiler.plan.steps import HostCall
from autograd.compiler.plan.vectorise import vectorise
from autograd.compiler.run.code import Form, load_kernels
from autograd.compiler.run.threads import driver
from autograd.compiler.target import Target
from autograd.graph import Constant
from autograd.leaves import Variable
from autograd.shapes import Fed
from autograd.threads import available_cores, get_num_threads


class _Call(NamedTuple):
    form: Form
    arguments: list[int]
    scale: int
    extent: int


class Job:
    """Consecutive stages, which one call of the driver runs. `pace` is None if none is shared."""

    def __init__(self, fields: dict[records.Job, int], threaded: bool) -> None:
        pace = aligned_bytes(8 * len(records.Pace)).view(np.int64)
        self.pace = pace.data if threaded else None
        if threaded:
            fields |= {records.Job.POOL: driver().pool, records.Job.PACE: pace.ctypes.data}
        self.record = np.array([fields.get(field, 0) for field in records.Job], np.int64)


class Linked:
    """`parts` are run in turn. Inputs and outputs are given with each call of a job."""

    def __init__(self, plan: Plan, target: Target) -> None:
        self._plan, self._target = plan, target
        stages = [item for item in plan.program if isinstance(item, Stage)]
        kernels = [kernel for stage in stages for kernel in stage.kernels]
        threaded = any(stage.threads > 1 for stage in stages)
        self.status = np.zeros(1, np.int64)
        self._kept: list[Array] = []  # memory that the records point to

        threads = max(available_cores(), get_num_threads()) if threaded else 1
        # A thread's local buffers lie just before its scratch address, a product's blocks after.
        pitch = plan.memory.local_bytes + SCRATCH_BYTES * any(k.is_product for k in kernels)
        self.bytes = plan.memory.shared_bytes + threads * pitch
        try:
            self._arena = aligned_bytes(int(self.bytes))
        except (MemoryError, ValueError):
            raise out_of_memory([*plan.memory.shared, *plan.memory.local]) from None

        ends = [*plan.inputs, *plan.outputs]
        self._places = {buffer: place for place, buffer in enumerate(ends)}  # in the table
        self.slots = np.array([self._slot(buffer) for buffer in ends], np.int64)
        self._strands = self._link_strands([strand for stage in stages for strand in stage.strands])
        self._table = np.array([self._address(buffer) for buffer in self._places], np.int64)
        before_scratch = plan.memory.shared_bytes + plan.memory.local_bytes
        common = {
            records.Job.STEPS: 1,
            records.Job.SLOTS: self.slots.ctypes.data,
            records.Job.SLOTS_END: self.slots.ctypes.data + self.slots.nbytes,
            records.Job.TABLE: self._table.ctypes.data,
            records.Job.STATUS: self.status.ctypes.data,
            records.Job.SCRATCH: self._arena.ctypes.data + before_scratch,
            records.Job.SCRATCH_PITCH: pitch,
            records.Job.THREADS: threads,
        }
        self.parts: list[Job | HostCall] = []
        for native, items in itertools.groupby(plan.program, lambda item: isinstance(item, Stage)):
            run: list[Any] = [*items]
            if native:
                start, end = self._list([self._stage(stage) for stage in run])
                fields = {**common, records.Job.STAGES: start, records.Job.END: end}
                run = [Job(fields, any(stage.threads > 1 for stage in run))]
            self.parts += run

    def _link_strands(self, strands: Sequence[Strand]) -> dict[Strand, list[int]]:
        """Each strand's record. All kernels are compiled together, which is quicker."""
        layouts = {strand: self._lay_out(strand) for strand in strands}
        forms = [call.form for calls, _ in layouts.values() for call in calls]
        self._code = load_kernels(forms, self._target)
        addresses = (loaded.address for loaded in self._code)

        def record(call: _Call) -> list[int]:
            return [next(addresses), self._list(call.arguments)[0], call.scale, call.extent]

        return {
            strand: [*self._list([*map(record, calls)]), shares, strand.blocks]
            for strand, (calls, shares) in layouts.items()
        }

    def _lay_out(self, strand: Strand) -> tuple[list[_Call], int]:
        """The strand's calls, and how many units there are to share out."""
        calls, units, shared = [], strand.granules, strand.rows > 1
        for kernel in strand.kernels:
            # Fed rows are a range whether they are shared or not, so one code serves both.
            ranged = shared or any(isinstance(rows, Fed) for rows in kernel.extents[:1])
            made = Flattener(
                kernel, strand.local, -1 if strand.by_columns else 0 if ranged else None
            )
            vectors = vectorise(made.flat, made.extents, self._target.vector_bytes)
            extent = 1 if made.flat.split is None else made.extents[made.flat.split]
            if shared and len(strand.kernels) == 1:  # it need not keep to rows: whole vectors do
                scale = vectors.lanes if vectors.axis == made.flat.split else 1
                units = math.ceil(extent / scale)
            elif shared and granule(kernel) > 1:
                scale = 1
            else:
                scale = extent // strand.rows * strand.granule
            calls.append(
                _Call((made.flat, vectors), [*map(self._argument, made.arguments)], scale, extent)
            )
        return calls, units

    def _argument(self, argument: int | Buffer) -> int:
        memory = self._plan.memory
        if not isinstance(argument, Buffer):
            return argument
        if argument in memory.local:
            return memory.local[argument] - memory.local_bytes
        return self._places.setdefault(argument, len(self._places))

    def _slot(self, buffer: Buffer) -> list[int]:
        return [dtype_code(buffer.node.dtype), len(buffer.shape), self._list(buffer.shape)[0], 0]

    def _stage(self, stage: Stage) -> list[int]:
        return [*self._list([self._strands[strand] for strand in stage.strands]), stage.threads]

    def _list(self, rows: Sequence[Any]) -> tuple[int, int]:
        """Lay out records. Returns the addresses of their start and end."""
        array = np.array(rows, np.int64)
        self._kept.append(array)
        return array.ctypes.data, array.ctypes.data + array.nbytes

    def _address(self, buffer: Buffer) -> int:
        fixed = buffer.role == "given" and isinstance(buffer.node, Constant | Variable)
        if not fixed and buffer.role != "temporary":
            return 0  # an input or an output, whose address comes with each call
        self._kept.append(self.array(buffer))
        return self._kept[-1].ctypes.data

    def array(self, buffer: Buffer) -> Array:
        """The memory of any buffer but an input or an output."""
        node = buffer.node
        if buffer is self._plan.status:
            return self.status
        if buffer.role == "given" and isinstance(node, Constant | Variable):
            return node.value if isinstance(node, Constant) else node.storage
        strides = [stride * node.dtype.itemsize for stride in buffer.strides]
        offset = self._plan.memory.shared[buffer]
        return np.ndarray(buffer.shape, node.dtype, self._arena, offset, strides)


def out_of_memory(buffers: Sequence[Buffer]) -> MemoryError:
    largest = max(buffers, key=lambda buffer: buffer.bytes)
    return MemoryError(
        f"out of memory: {largest.node} alone takes {largest.bytes / 2**30:,.1f} GiB"
    )
