"""A loop as a step of a program: one function if its body is small, and else a plan of its own."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from autograd.compiler.ir.expressions import Buffer, Role, strides_for
from autograd.compiler.ir.steps import Alone
from autograd.core.leaves import Placeholder
from autograd.core.provenance import on_behalf_of
from autograd.graph import Constant, Node

if TYPE_CHECKING:
    from autograd.compiler.emit.builder import Code


class Filled(NamedTuple):
    """An operand that is one number throughout, and so needs no buffer."""

    number: Constant
    shape: tuple[int, ...]


LoopOperand: TypeAlias = Buffer | Filled


@dataclass(frozen=True, eq=False)
class Emitted:
    """A function that is called as a kernel is, with these arguments."""

    code: Code
    arguments: list[int | Buffer]
    own: list[Buffer]  # those among them that nothing else uses


class Move(NamedTuple):
    """In each turn, a buffer of the body lies so many bytes further on in one of the loop's."""

    inner: Buffer
    outer: Buffer
    stride: int


@dataclass(eq=False)
class Turns:
    """How a large body is run."""

    body: Any  # a `Section`
    workspace: Buffer  # for the body's temporary buffers
    limit: Buffer | int
    counter: Buffer
    reverse: bool
    condition: Buffer | None
    nanoseconds: float  # of one turn, roughly
    tapes: list[Buffer]
    moves: list[Move] = field(default_factory=list)
    at_once: int = 1  # turns that threads make without meeting


class LoopStep(Alone):
    """It can always fail, since Ctrl-C may end it."""

    def __init__(
        self, how: Emitted | Turns, reads: Sequence[Buffer], writes: Sequence[Buffer]
    ) -> None:
        super().__init__()
        self.how, self.reads, self.writes = how, reads, writes


def new_buffer(
    like: Node, shape: Sequence[int], dtype: Any = None, is_tape: bool = False
) -> Buffer:
    """Memory that belongs to no node of the graph."""
    with on_behalf_of(like):
        node = Placeholder(tuple(shape), like.dtype if dtype is None else dtype, None)
    return Buffer(node, strides_for(shape), Role.TAPE if is_tape else Role.TEMPORARY)
