"""What a function needs of a back end: a program, which runs its graph on inputs of one shape."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from autograd.core.arrays import Array
from autograd.core.structure import parts
from autograd.core.walks import ancestors_first
from autograd.graph import Node
from autograd.runtime.scan import Scan

NODE_BYTES = 800  # a node with its op and shape, and the interpreter's step for it


class Program(Protocol):
    is_native: bool  # whether Python has no part in a call, so that no signal handler comes midway

    def bytes_held(self) -> int:
        """Roughly, for the budget of what is kept."""

    def attempt(self, arguments: Sequence[Any]) -> list[Any] | None:
        """The outputs, if a native call can take `arguments` just as they are. Otherwise None."""

    def run(self, arrays: Sequence[Array]) -> list[Any]:
        """Compute the outputs, then update the variables."""

    def scan(self, scan: Scan) -> None:
        """Run the steps of `scan`, and count those that are done."""


@dataclass(frozen=True, eq=False)
class PlanStep:
    """A kernel, a routine or a host call, for people. Its nodes are primitives of known sizes."""

    kind: str  # "loop", "reduction", "product", "routine", "turns" or "host"
    nodes: list[Node]  # what it computes: all that was fused
    reads: list[Node]  # the nodes whose arrays it loads
    writes: list[Node]  # the nodes whose arrays it stores
    updates: list[Node]  # the variables that it changes
    stage: int  # threads meet only between stages
    threaded: bool
    body: Sequence[PlanStep] = ()  # of a loop that is not one function


def graph_bytes(roots: Iterable[Node]) -> int:
    """For a program's own copy of a graph, which shares the arrays of the leaves."""
    return NODE_BYTES * len(ancestors_first(roots, parts))
