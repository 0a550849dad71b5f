"""A blueprint joined to machine code and memory, as the records that the driver reads."""

from __future__ import annotations

import ctypes
import itertools
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.compiler.ir import records
from autograd.compiler.ir.blueprint import Blueprint, Home, Host, Place
from autograd.compiler.ir.records import CallRecord, Slot, StageRecord, Status, StrandRecord, Tape
from autograd.compiler.run.cpython import dtype_code
from autograd.compiler.run.libraries import Loaded
from autograd.compiler.run.threads import driver
from autograd.core.arrays import CACHE_LINE, Array, aligned_bytes
from autograd.graph import Node
from autograd.runtime.backend import graph_bytes
from autograd.runtime.interpreter import stored
from autograd.runtime.threads import available_cores, get_num_threads

#: A job starts alone if its stages are worth fewer threads than this in all: some 50 microseconds.
#: Between distant cores it would take twice as long, and may be over before its first trial.
SMALL_JOB = 25
RECORD_BYTES = 250  # a small array, or a tuple of a few numbers


class Job:
    """Consecutive stages, which one call of the driver runs. `pace` is None if none is shared."""

    def __init__(self, fields: dict[records.Job, int], stages: Sequence[StageRecord]) -> None:
        self.pace: memoryview | None = None
        if worth := sum(stage.threads * stage.turns for stage in stages if stage.threads > 1):
            pace = aligned_bytes(8 * len(records.Pace)).view(np.int64)
            pace[records.Pace.ALONE], self.pace = worth < SMALL_JOB, pace.data
            fields |= {records.Job.POOL: driver().pool, records.Job.PACE: pace.ctypes.data}
        self.record = np.array([fields.get(field, 0) for field in records.Job], np.int64)


def _free(tape: Array) -> None:
    ctypes.pythonapi.PyMem_RawFree(ctypes.c_void_p(int(tape[Tape.ADDRESS])))


class Linked:
    """`parts` are run in turn. The first job is given the inputs and outputs, for all of them."""

    def __init__(self, blueprint: Blueprint, code: list[Loaded], leaves: Sequence[Node]) -> None:
        self._code, self.leaves = code, leaves
        self._lists: list[Array] = []  # memory that the records point to
        self.status = np.zeros(len(Status), np.int64)
        for field, address in (driver().services | {Status.POOL: driver().pool}).items():
            self.status[field] = address

        stages = [item for item in blueprint.program if type(item) is StageRecord]
        if (threads := max([stage.threads for stage in stages], default=1)) > 1:
            threads = min(threads, max(available_cores(), get_num_threads()))
        # A thread's local buffers lie just before its scratch address, a product's blocks after.
        # Then comes its copy of the table.
        table_bytes = 8 * len(blueprint.places)
        own_table = -(-table_bytes // CACHE_LINE) * CACHE_LINE * any(x.moves for x in stages)
        pitch = blueprint.local_bytes + blueprint.scratch_bytes + own_table
        try:
            self._arena = aligned_bytes(blueprint.shared_bytes + threads * pitch)
        except ValueError as error:  # NumPy's word for a size that no memory has
            raise MemoryError from error

        ends = blueprint.inputs + blueprint.outputs
        first_slot, slots_end = self._list([*map(self._slot, blueprint.places[:ends])])
        #: How far each input and output moves on after a step.
        self.slot_strides = self._lists[-1].reshape(ends, len(Slot))[:, Slot.STRIDE]
        #: The memory of each place that follows the inputs and the outputs.
        self.arrays = [*map(self.array, blueprint.places[ends:])]
        table = self._list([0] * ends + [array.ctypes.data for array in self.arrays])[0]
        self._table = self._lists[-1]
        scratch = self._arena.ctypes.data + blueprint.shared_bytes + blueprint.local_bytes
        common = {
            records.Job.STEPS: 1,
            records.Job.TABLE: table,
            records.Job.TABLE_BYTES: table_bytes,
            records.Job.STATUS: self.status.ctypes.data,
            records.Job.SCRATCH: scratch,
            records.Job.OWN_TABLE: scratch + blueprint.scratch_bytes,
            records.Job.SCRATCH_PITCH: pitch,
            records.Job.THREADS: threads,
        }
        self.parts: list[Job | Host] = []
        slots = {records.Job.SLOTS: first_slot, records.Job.SLOTS_END: slots_end}
        for kind, items in itertools.groupby(blueprint.program, type):
            run: list[Any] = [*items]
            if kind is StageRecord:
                start, end = self._list([*map(self._stage, run)])
                fields = {**common, **slots, records.Job.STAGES: start, records.Job.END: end}
                run, slots = [Job(fields, run)], {}
            self.parts += run

        made = [place.value for place in blueprint.places if place.value is not None]
        #: All that this program keeps alive. Code that it shares with others is counted in each.
        self.bytes: int = (
            sum([array.nbytes for array in (self._arena, *self._lists, *made)])
            + RECORD_BYTES * (len(self._lists) + len(self.arrays) + len(self.parts))
            + sum([library.bytes for library in {loaded.library for loaded in code}])
            + graph_bytes([part.nodes[0] for part in self.parts if isinstance(part, Host)])
        )

    def array(self, place: Place) -> Any:
        if place.home is Home.ARENA:
            return np.ndarray(place.shape, place.dtype, self._arena, place.at, place.strides)
        if place.home is Home.LEAF:
            return stored(self.leaves[place.at])
        if place.home is Home.TAPE:
            weakref.finalize(self, _free, tape := np.zeros(len(Tape), np.int64)).atexit = False
            return tape
        return self.status if place.home in (Home.STATUS, Home.TURN) else place.value

    def array_now(self, number: int, place: Place) -> Array:
        """The memory of a place, at the address that the running program has given it."""
        pairs = zip(place.shape, place.strides, strict=True)
        size = place.dtype.itemsize + sum((length - 1) * stride for length, stride in pairs)
        memory: Any = (ctypes.c_byte * max(size, 0)).from_address(int(self._table[number]))
        return np.ndarray(place.shape, place.dtype, memory, 0, place.strides)

    def _slot(self, place: Place) -> list[int]:
        return [dtype_code(place.dtype), len(place.shape), self._list(place.shape)[0], 0]

    def _stage(self, stage: StageRecord) -> list[int]:
        moves = self._list(stage.moves) if stage.moves else (0, 0)
        # A thread that runs ahead through a loop's turns must keep to its own rows.
        blocks = 1 if stage.moves else max([strand.blocks for strand in stage.strands])
        return [*self._list([*map(self._strand, stage.strands)]), stage.threads, blocks, *moves]

    def _strand(self, strand: StrandRecord) -> list[int]:
        return [*self._list([*map(self._call, strand.calls)]), *strand[1:]]

    def _call(self, call: CallRecord) -> list[int]:
        address = self._code[call.kernel].address
        return [address, self._list(call.arguments)[0], call.scale, call.extent]

    def _list(self, rows: Sequence[Any]) -> tuple[int, int]:
        """Lay out records. Returns the addresses of their start and end."""
        array = np.array(rows, np.int64)
        self._lists.append(array)
        start = array.ctypes.data
        return start, start + array.nbytes
