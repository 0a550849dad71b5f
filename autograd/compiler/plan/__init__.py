"""From a graph of primitives to kernels over buffers. Nothing here knows LLVM."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from autograd.compiler.ir.expressions import Buffer, Role, ScalarOp, strides_for
from autograd.compiler.ir.loops import LoopStep, Turns
from autograd.compiler.ir.steps import HostCall, Kernel, Step
from autograd.compiler.plan.buffering import Buffering, Output, Recipe
from autograd.compiler.plan.commit import commit
from autograd.compiler.plan.fuse import fuse
from autograd.compiler.plan.loops import EmitLoop, loop_steps
from autograd.compiler.plan.memory import Memory
from autograd.compiler.plan.stages import Stage, schedule
from autograd.compiler.plan.translate import Translator
from autograd.compiler.target import Target
from autograd.core.arrays import INT64
from autograd.core.leaves import Placeholder, Variable
from autograd.core.provenance import on_behalf_of
from autograd.core.walks import topological_order
from autograd.graph import Constant, Node, Op
from autograd.ops.control import control_of
from autograd.rewrite.loops.optimise import optimised
from autograd.rewrite.lower import lower
from autograd.rewrite.simplify import sizes
from autograd.runtime.backend import PlanStep


class Tools(NamedTuple):
    """What the planner is told of the code that can be written."""

    scalar_ops: Mapping[str, ScalarOp]
    recipes: Mapping[type[Op], Recipe]
    emit_loop: EmitLoop
    target: Target


class Section:
    """The steps for a lowered graph: that of a whole call, or that of a turn of a large loop.

    `inputs` gives the strides of its placeholders, and `strides` those of its `outputs`. A check
    that fails sets `status`. A body is sure to make so many `turns`; a whole call has 0.
    """

    def __init__(
        self,
        tools: Tools,
        status: Buffer,
        outputs: Sequence[Node],
        updates: Mapping[Node, Node],
        inputs: Mapping[Node, tuple[int, ...]],
        strides: Sequence[tuple[int, ...]],
        turns: int = 0,
    ) -> None:
        results = [_result(value) for value in [*outputs, *updates.values()]]
        order, target = topological_order(results), tools.target
        buffering = Buffering(order, tools.scalar_ops, tools.recipes, target.multiplies_bfloat16)
        translator = Translator(buffering, updates, status)

        self.status, self._tools = status, tools
        self.inputs = [Buffer(node, layout, Role.GIVEN) for node, layout in inputs.items()]
        self.outputs = [Buffer(*pair, Role.OUTPUT) for pair in zip(results, strides, strict=False)]
        translator.buffers.update({buffer.node: buffer for buffer in (*self.inputs, *self.outputs)})
        variables = [translator.buffer(variable) for variable in updates]
        next_values = {
            Buffer(node, variable.strides, Role.UPDATE): variable
            for node, variable in zip(results[len(outputs) :], variables, strict=True)
        }
        translator.buffers.update({buffer.node: buffer for buffer in next_values})

        steps = (step for node in order for step in self._steps(translator, node))
        ordered = commit(fuse(steps, target.vector_bytes), next_values, translator.copy, not turns)
        self.program = schedule(ordered, target.vector_bytes, target.cores, turns)
        self.memory = Memory(self.program)

    def _steps(self, translator: Translator, node: Node) -> Iterable[Step]:
        if not control_of(node):
            return translator.steps(node)
        results = translator.buffering.together[node]
        plan_body = functools.partial(Section, self._tools, self.status)
        is_first = node is results[0]
        return loop_steps(translator, results, self._tools.emit_loop, plan_body) if is_first else ()

    @property
    def nanoseconds(self) -> float:
        """Roughly, on one core. A step that runs alone counts as long."""
        stages = [item for item in self.program if isinstance(item, Stage)]
        vector_bytes = self._tools.target.vector_bytes
        times = [x.nanoseconds(vector_bytes) for stage in stages for x in stage.kernels]
        return sum(times) + 5000 * (len(self.program) - len(stages))

    def describe(self) -> list[PlanStep]:
        return [
            self._describe(step, number, isinstance(item, Stage) and item.threads > 1)
            for number, item in enumerate(self.program)
            for step in (item.kernels if isinstance(item, Stage) else [item])
        ]

    def _describe(self, step: Step, stage: int, threaded: bool) -> PlanStep:
        kind = "host" if isinstance(step, HostCall) else "routine"
        if isinstance(step, Kernel):
            kind = "product" if step.product else "reduction" if step.reduced else "loop"
        body: list[PlanStep] = []
        if isinstance(step, LoopStep):
            kind, body = "turns", step.how.body.describe() if isinstance(step.how, Turns) else []
        written = [buffer for buffer in step.writes if buffer is not self.status]
        writes = [buffer.node for buffer in written if buffer.home.role is not Role.GIVEN]
        updates = [buffer.home.node for buffer in written if buffer.home.role is Role.GIVEN]
        reads = [buffer.node for buffer in step.reads]
        return PlanStep(kind, step.nodes, reads, writes, updates, stage, threaded, body)


class Plan(Section):
    """All that one call does, for inputs of the given shapes."""

    def __init__(
        self,
        outputs: Sequence[Node],
        updates: Mapping[Variable, Node],
        shapes: Mapping[Placeholder, tuple[int, ...]],
        tools: Tools,
    ) -> None:
        values, inputs = lower([*outputs, *updates.values()], shapes)
        values = optimised(values, updates)
        super().__init__(
            tools,
            status=Buffer(Constant(np.zeros((), INT64)), (), Role.GIVEN),
            outputs=values[: len(outputs)],
            updates=dict(zip(updates, values[len(outputs) :], strict=True)),
            inputs={x: strides_for(sizes(x)) for x in inputs},
            strides=[strides_for(sizes(y)) for y in values[: len(outputs)]],
        )


def _result(value: Node) -> Node:
    with on_behalf_of(value):
        result = Output()(value)
    result.name = value.name
    return result
