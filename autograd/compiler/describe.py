"""A compiled plan in the graph's own terms, for people and for drawings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from autograd.graph import Node

if TYPE_CHECKING:
    from autograd.compiler.plan import Plan


@dataclass(frozen=True, eq=False)
class PlanStep:
    """One kernel or host call. Its nodes are primitives, with every size known."""

    kind: str  # "loop", "reduction", "product" or "host"
    nodes: list[Node]  # what it computes: all that was fused
    reads: list[Node]  # the nodes whose arrays it loads
    writes: list[Node]  # the nodes whose arrays it stores
    updates: list[Node]  # the variables that it changes
    stage: int  # threads meet only between stages
    threaded: bool


def describe(plan: Plan) -> list[PlanStep]:
    steps = []
    for number, item in enumerate(plan.program):
        threaded = getattr(item, "threads", 1) > 1
        for step in getattr(item, "kernels", [item]):
            written = [buffer for buffer in step.writes if buffer is not plan.status]
            writes = [buffer.node for buffer in written if buffer.overwrites is None]
            updates = [buffer.home.node for buffer in written if buffer.overwrites is not None]
            reads = [buffer.node for buffer in step.reads]
            steps.append(PlanStep(step.kind, step.nodes, reads, writes, updates, number, threaded))
    return steps
