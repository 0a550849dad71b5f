"""From a graph to a blueprint and its machine code: all that a kept program saves doing again."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autograd.compiler import target
from autograd.compiler.emit.matmul.problem import scratch_bytes
from autograd.compiler.ir.blueprint import Blueprint, Home, Host, Place
from autograd.compiler.ir.expressions import Buffer, Role
from autograd.compiler.ir.flat import Flat, Vectors
from autograd.compiler.ir.loops import Emitted, LoopStep, Turns
from autograd.compiler.ir.records import CallRecord, StageRecord, StrandRecord
from autograd.compiler.ir.routines import RoutineCall
from autograd.compiler.ir.steps import Kernel
from autograd.compiler.loops.turns import emit_host_call, emit_turn
from autograd.compiler.plan import Plan, Section
from autograd.compiler.plan.flatten import Flattener
from autograd.compiler.plan.stages import Stage, Strand
from autograd.compiler.plan.vectorise import vectorise
from autograd.compiler.run.code import Form, load_kernels
from autograd.compiler.run.libraries import Loaded
from autograd.core.leaves import Variable
from autograd.core.shapes import Fed
from autograd.graph import Constant, Node
from autograd.runtime.interpreter import stored


def build(plan: Plan, leaves: Sequence[Node]) -> tuple[Blueprint, list[Loaded]]:
    """The blueprint, and the code for each of its kernels."""
    layout = _Layout(plan, leaves)
    program = layout.items(plan, offset=0)
    code = load_kernels([*layout.forms], target.current())  # all together, which is quicker
    return Blueprint(
        program,
        [loaded.name for loaded in code],
        [*map(layout.place, layout.buffers)],
        len(plan.inputs),
        len(plan.outputs),
        plan.memory.shared_bytes,
        layout.local_bytes,
        layout.scratch_bytes,
        layout.hosts_in_loops,
    ), code


def _is_too_short_to_share(kernel: Flat, vectors: Vectors, extent: int) -> bool:
    """Whether threads should share the second axis too, as for a stack of a few matrices."""
    cores = target.current().cores
    is_uneven = extent < 4 * cores and extent % cores != 0
    has_two = kernel.parallel > 1 + kernel.is_product  # a product's blocks take whole rows
    return is_uneven and has_two and kernel.split == 0 and vectors.axis != 0


class _Layout:
    """Puts numbers for a plan's `buffers` and for the `forms` of its kernels, as it meets them."""

    def __init__(self, plan: Plan, leaves: Sequence[Node]) -> None:
        self._plan, self._leaves = plan, {leaf: number for number, leaf in enumerate(leaves)}
        self.buffers = {buffer: n for n, buffer in enumerate([*plan.inputs, *plan.outputs])}
        self.forms: dict[Form, int] = {}
        self.scratch_bytes = self.local_bytes = 0  # the most that any step needs
        self.hosts_in_loops: list[Host] = []
        self._shared: dict[Buffer, int] = {}  # offsets in the arena
        self._local: dict[Buffer, int] = {}  # and from a thread's scratch address

    def items(self, section: Section, offset: int) -> list[StageRecord | Host]:
        """The program for a section whose temporary buffers begin at this offset."""
        memory, items = section.memory, list[StageRecord | Host]()
        self._shared |= {buffer: offset + at for buffer, at in memory.shared.items()}
        self._local |= {buffer: at - memory.local_bytes for buffer, at in memory.local.items()}
        self.local_bytes = max(self.local_bytes, memory.local_bytes)
        for item in section.program:
            if isinstance(item, Stage):
                items.append(StageRecord([*map(self._strand, item.strands)], item.threads))
            elif isinstance(item, LoopStep):
                items += self._loop(item.how)
            else:
                numbers = ([*map(self._argument, x)] for x in (item.reads, item.writes))
                items.append(Host(item.nodes, *numbers))
        return items

    def _loop(self, how: Emitted | Turns) -> list[StageRecord]:
        if isinstance(how, Emitted):
            return [self._stage_of(how)]
        processor, status, body = target.current(), self._plan.status, []
        for item in self.items(how.body, self._shared[how.workspace]):
            if isinstance(item, Host):
                self.hosts_in_loops.append(item)
                item = self._stage_of(
                    emit_host_call(processor, status, len(self.hosts_in_loops) - 1)
                )
            if how.at_once > 1:
                step = -1 if how.reverse else 1
                moves = [(self._argument(x.inner), step * x.stride) for x in how.moves]
                item = item._replace(moves=moves, turns=how.at_once)
            body.append(item)
        before, after = (emit_turn(processor, how, status, len(body), x) for x in (True, False))
        return [self._stage_of(before), *body, self._stage_of(after)]

    def _stage_of(self, function: Emitted) -> StageRecord:
        return StageRecord(
            [StrandRecord([self._call(function, function.arguments, 1, 1)], 1, 1)], 1
        )

    def _strand(self, strand: Strand) -> StrandRecord:
        calls, units, shared = [], strand.granules, strand.rows > 1
        for kernel in strand.kernels:
            if isinstance(kernel, RoutineCall):
                scale = int(kernel.items) // strand.rows * strand.granule
                calls.append(self._call(kernel.routine, kernel.arguments, scale, kernel.items))
                self.scratch_bytes = max(self.scratch_bytes, kernel.scratch_bytes)
                continue
            assert isinstance(kernel, Kernel)
            if kernel.product:
                needed = scratch_bytes(math.prod(kernel.reduced))
                self.scratch_bytes = max(self.scratch_bytes, needed)
            # Fed rows are a range whether they are shared or not, so one code serves both.
            ranged = shared or any(
                isinstance(rows, Fed) and rows != 1 for rows in kernel.extents[:1]
            )
            split = -1 if strand.by_columns else 0 if ranged else None
            made = Flattener(kernel, strand.local, split)
            vectors = vectorise(made.flat, made.extents, target.current().vector_bytes)
            flat = made.flat
            extent = 1 if flat.split is None else made.extents[flat.split]
            if shared and len(strand.kernels) == 1:  # it need not keep to rows: whole vectors do
                scale = vectors.lanes if vectors.axis == flat.split else 1
                if _is_too_short_to_share(flat, vectors, extent):
                    flat, extent = flat._replace(splits_two=True), extent * made.extents[1]
                units = math.ceil(extent / scale)
            elif shared and kernel.granule > 1:
                scale = 1
            else:
                scale = extent // strand.rows * strand.granule
            calls.append(self._call((flat, vectors), made.arguments, scale, extent))
        return StrandRecord(calls, units, strand.blocks, *strand.place)

    def _call(
        self, form: Form, arguments: Sequence[int | Buffer], scale: int, extent: int
    ) -> CallRecord:
        number = self.forms.setdefault(form, len(self.forms))
        return CallRecord(number, [*map(self._argument, arguments)], scale, extent)

    def _argument(self, argument: int | Buffer) -> int:
        if not isinstance(argument, Buffer):
            return argument
        if argument in self._local:
            return self._local[argument]
        return self.buffers.setdefault(argument.home, len(self.buffers))

    def place(self, buffer: Buffer) -> Place:
        node, shape = buffer.node, tuple(map(int, buffer.shape))
        strides = tuple([int(stride) * node.dtype.itemsize for stride in buffer.strides])
        layout = shape, strides, node.dtype
        if buffer is self._plan.status:
            return Place(*layout, Home.STATUS)
        if buffer.role is Role.TEMPORARY:
            return Place(*layout, Home.ARENA, self._shared[buffer])
        if buffer.role is Role.TAPE:
            return Place(*layout, Home.TAPE)
        if buffer.role is not Role.GIVEN or not isinstance(node, Constant | Variable):
            is_own = self.buffers[buffer] < len(self._plan.inputs) + len(self._plan.outputs)
            return Place(*layout, Home.CALL if is_own else Home.TURN)
        if node in self._leaves:
            return Place(*layout, Home.LEAF, self._leaves[node])
        return Place(*layout, Home.VALUE, value=stored(node))
