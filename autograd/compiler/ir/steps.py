"""The steps of a program: kernels, and calls back to Python. `routines.py` has the third kind."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from enum import Enum, auto
from typing import NamedTuple

from autograd.compiler.ir.expressions import Buffer, Expr, Load, Product, Reduce
from autograd.core.walks import ancestors_first
from autograd.graph import Node

PATIENCE = 200  # steps searched for a cycle before giving up a fusion, or an update in place

Extents = tuple[int, ...]


class Mode(Enum):
    """What a kernel's stores do."""

    SET = auto()
    ADD = auto()  # to what is there
    PUT = auto()  # over what is there, in the order of the points
    RUNNING = auto()  # set the target after each term of the reduction
    CHECK = auto()  # set the target if the value is false


#: These change some elements of an array, and several points may name the same one.
SCATTERING = (Mode.ADD, Mode.PUT)


class Store(NamedTuple):
    """Write `value` to the place that `target` reads."""

    target: Load
    value: Expr


class Step:
    """Something to run, after every step that it `needs`."""

    reads: Sequence[Buffer] = ()
    writes: Sequence[Buffer] = ()
    can_fail = False

    def __init__(self) -> None:
        self.nodes: list[Node] = []  # what it computes
        self.needs: dict[Step, None] = {}  # dicts, as sets with a fixed order
        self.users: dict[Step, None] = {}

    def follow(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if step is not self:
                self.needs[step] = step.users[self] = None

    def leads_to(self, steps: Iterable[Step]) -> bool:
        """Whether one of `steps` must wait for this one. Out of patience, it assumes so."""
        wanted, seen, stack = set(steps) - {self}, {self}, [self]
        while stack and wanted:
            for user in stack.pop().users:
                if user in wanted or len(seen) > PATIENCE:
                    return True
                if user not in seen:
                    seen.add(user)
                    stack.append(user)
        return False


class Alone(Step):
    """A step that runs between stages, after every check that can come before it."""

    can_fail = True


class HostCall(Alone):
    """An op that only its `forward` can compute."""

    def __init__(self, operands: list[Buffer], results: list[Buffer]) -> None:
        super().__init__()
        self.reads, self.writes = operands, results
        self.nodes = [result.node for result in results]


class Native(Step):
    """Machine code, which runs in a stage. Threads may share the first of its `extents`."""

    extents: Extents = ()
    reduced: Extents = ()
    mode = Mode.SET
    uncut: int | None = None
    granule = 1  # how many rows of its strand one index of the first axis stands for
    product: Product | None = None

    def nanoseconds(self, vector_bytes: int) -> float:
        """A rough running time on one core, for deciding what is worth sharing between threads."""
        raise NotImplementedError


class Kernel(Native):
    """Stores made at every point of the parallel axes, after any reduction over the other axes.

    Axes are numbered in that order: first `extents`, then `reduced`.
    """

    def __init__(
        self, extents: Extents, reduced: Extents, store: Store, mode: Mode = Mode.SET
    ) -> None:
        super().__init__()
        self.extents, self.reduced, self.stores = extents, reduced, [store]
        self.mode, self.can_fail = mode, mode is Mode.CHECK
        #: What each load of a value that this kernel itself computes stands for.
        self.forwarded: dict[Expr, Expr] = {}
        #: If set, axis 0 counts the pieces of so many terms, and the first reduced axis runs
        #: within a piece. The last piece may be short.
        self.uncut = None
        self.survey()

    def resolved(self, expr: Expr) -> Expr:
        while expr in self.forwarded:
            expr = self.forwarded[expr]
        return expr

    def survey(self) -> None:
        """Find what the stores need. `body` has every expression, operands first."""
        roots = [expr for store in self.stores for expr in (*store.target.args, store.value)]
        resolved = self.resolved
        self.body = ancestors_first(map(resolved, roots), lambda expr: map(resolved, expr.args))
        self.loads = [expr for expr in self.body if type(expr) is Load]
        self.reads = [*dict.fromkeys([load.buffer for load in self.loads])]
        self.writes = [*dict.fromkeys([store.target.buffer for store in self.stores])]
        self.product = next((expr for expr in self.body if type(expr) is Product), None)

    @property
    def accesses(self) -> list[Load]:
        return self.loads + [store.target for store in self.stores]

    def nanoseconds(self, vector_bytes: int) -> float:
        lanes = vector_bytes // max(4, *[access.dtype.itemsize for access in self.accesses])
        depth = math.prod(self.reduced)
        work = sum(expr.cost for expr in self.body) + 2 * len(self.stores) + 2
        if self.product:  # with few rows, loading the right matrix takes longer than using it
            rows, vectors = math.prod(self.extents[:-1]), math.ceil(self.extents[-1] / lanes)
            return vectors * (0.07 * rows * work + 0.135 * max(rows, 4) * depth)
        after: set[Expr] = {expr for expr in self.body if type(expr) is Reduce}
        for expr in self.body if after else ():
            if not after.isdisjoint(map(self.resolved, expr.args)):
                after.add(expr)
        once = sum(expr.cost for expr in after)
        *outer, inner = (1, *self.extents, *self.reduced)
        turns = math.ceil(inner / lanes) if inner > 4 else inner / 4
        in_the_loop = math.prod(outer) * turns * (work - once)
        return 0.1 * (in_the_loop + math.prod(self.extents) / lanes * once)


class Copy(Kernel):
    """A buffer, copied so that it can be changed. It may be dropped, so it joins no other."""

    @property
    def source(self) -> Buffer:
        return self.reads[0]

    @property
    def result(self) -> Buffer:
        return self.writes[0]
