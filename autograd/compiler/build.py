"""From a graph to a blueprint and its machine code: all that a kept program saves doing again."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from autograd.compiler import blueprint, target
from autograd.compiler.blueprint import Blueprint, Call, Host, Place
from autograd.compiler.emit.elementwise import lowers
from autograd.compiler.emit.matmul import SCRATCH_BYTES
from autograd.compiler.plan import Plan
from autograd.compiler.plan.expressions import Buffer
from autograd.compiler.plan.flatten import Flattener
from autograd.compiler.plan.sharing import granule
from autograd.compiler.plan.stages import Stage, Strand
from autograd.compiler.plan.steps import HostCall
from autograd.compiler.plan.vectorise import vectorise
from autograd.compiler.run.code import Form, load_kernels
from autograd.compiler.run.libraries import Loaded
from autograd.graph import Constant, Node
from autograd.interpreter import stored
from autograd.leaves import Placeholder, Variable
from autograd.shapes import Fed


def plan_for(
    outputs: Sequence[Node],
    updates: Mapping[Variable, Node],
    shapes: Mapping[Placeholder, tuple[int, ...]],
) -> Plan:
    return Plan(outputs, updates, shapes, lowers, target.current().vector_bytes)


def build(plan: Plan, leaves: Sequence[Node]) -> tuple[Blueprint, list[Loaded]]:
    """The blueprint, and the code for each of its kernels."""
    layout, memory = _Layout(plan, leaves), plan.memory
    program = [layout.item(item) for item in plan.program]
    code = load_kernels([*layout.forms], target.current())  # all together, which is quicker
    return Blueprint(
        program,
        [loaded.name for loaded in code],
        [*map(layout.place, layout.buffers)],
        len(plan.inputs),
        len(plan.outputs),
        memory.shared_bytes,
        memory.local_bytes,
        SCRATCH_BYTES * any(flat.is_product for flat, _ in layout.forms),
    ), code


class _Layout:
    """Puts numbers for a plan's `buffers` and for the `forms` of its kernels, as it meets them."""

    def __init__(self, plan: Plan, leaves: Sequence[Node]) -> None:
        self._plan, self._leaves = plan, {leaf: number for number, leaf in enumerate(leaves)}
        self.buffers = {buffer: n for n, buffer in enumerate([*plan.inputs, *plan.outputs])}
        self.forms: dict[Form, int] = {}

    def item(self, item: Stage | HostCall) -> blueprint.Stage | Host:
        if isinstance(item, Stage):
            return blueprint.Stage([*map(self._strand, item.strands)], item.threads)
        operands = [*map(self._argument, item.operands)]
        return Host(item.result.node, operands, self._argument(item.result))

    def _strand(self, strand: Strand) -> blueprint.Strand:
        calls, units, shared = [], strand.granules, strand.rows > 1
        for kernel in strand.kernels:
            # Fed rows are a range whether they are shared or not, so one code serves both.
            ranged = shared or any(isinstance(rows, Fed) for rows in kernel.extents[:1])
            made = Flattener(
                kernel, strand.local, -1 if strand.by_columns else 0 if ranged else None
            )
            vectors = vectorise(made.flat, made.extents, target.current().vector_bytes)
            extent = 1 if made.flat.split is None else made.extents[made.flat.split]
            if shared and len(strand.kernels) == 1:  # it need not keep to rows: whole vectors do
                scale = vectors.lanes if vectors.axis == made.flat.split else 1
                units = math.ceil(extent / scale)
            elif shared and granule(kernel) > 1:
                scale = 1
            else:
                scale = extent // strand.rows * strand.granule
            number = self.forms.setdefault((made.flat, vectors), len(self.forms))
            calls.append(Call(number, [*map(self._argument, made.arguments)], scale, extent))
        return blueprint.Strand(calls, units, strand.blocks)

    def _argument(self, argument: int | Buffer) -> int:
        memory = self._plan.memory
        if not isinstance(argument, Buffer):
            return argument
        if argument in memory.local:
            return memory.local[argument] - memory.local_bytes
        return self.buffers.setdefault(argument, len(self.buffers))

    def place(self, buffer: Buffer) -> Place:
        dtype = buffer.node.dtype
        strides = tuple([int(stride) * dtype.itemsize for stride in buffer.strides])
        return Place(*self._home(buffer), tuple(map(int, buffer.shape)), strides, dtype)

    def _home(self, buffer: Buffer) -> tuple[str, object]:
        node = buffer.node
        if buffer is self._plan.status:
            return "status", None
        if buffer.role == "temporary":
            return "arena", self._plan.memory.shared[buffer]
        if buffer.role != "given" or not isinstance(node, Constant | Variable):
            return "call", None
        if node in self._leaves:
            return "leaf", self._leaves[node]
        return "value", stored(node)
