"""The steps of a program: kernels, and calls back to Python."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from autograd.compiler.plan.expressions import Buffer, Expr
from autograd.graph import Node, ancestors_first

PATIENCE = 200  # steps searched for a cycle before giving up a fusion, or an update in place

#: Rough costs, in simple vector instructions. Ops not listed are functions like exp.
_COSTS = {
    **dict.fromkeys(("axis", "linear", "number"), 0),
    **dict.fromkeys(("add", "subtract", "multiply", "negative", "absolute", "sign"), 1),
    **dict.fromkeys(("maximum", "minimum", "floor", "ceil", "rint", "cast", "where", "chain"), 1),
    **dict.fromkeys(("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"), 1),
    **dict.fromkeys(("bitwise_and", "bitwise_or", "bitwise_xor", "invert", "right_shift"), 1),
    **dict.fromkeys(("load", "clamp", "reduce", "product"), 1),
    **dict.fromkeys(("divide", "sqrt"), 8),
}


def cost(op: str) -> int:
    return _COSTS.get(op, 24)


class Store(NamedTuple):
    """Write `value` to the place that the load `target` reads.

    The mode is "set", "add" (to what is there), "running" (set it after each term of the
    reduction), or "check" (set it if `value` is false).
    """

    target: Expr
    value: Expr
    mode: str = "set"


class Step:
    """Something to run, after every step that it `needs`."""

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

    @property
    def reads(self) -> Sequence[Buffer]:
        return ()

    @property
    def writes(self) -> Sequence[Buffer]:
        return ()

    @property
    def can_fail(self) -> bool:
        return False

    @property
    def kind(self) -> str:
        return "host"


class HostCall(Step):
    """An op that only its `forward` can compute."""

    def __init__(self, operands: list[Buffer], result: Buffer) -> None:
        super().__init__()
        self.operands, self.result, self.nodes = operands, result, [result.node]

    @property
    def reads(self) -> Sequence[Buffer]:
        return self.operands

    @property
    def writes(self) -> Sequence[Buffer]:
        return [self.result]

    @property
    def can_fail(self) -> bool:
        return True


class Kernel(Step):
    """Stores made at every point of the parallel axes, after any reduction over the other axes.

    Axes are numbered in that order: first `extents`, then `reduced`.
    """

    def __init__(self, extents: tuple[int, ...], reduced: tuple[int, ...], store: Store) -> None:
        super().__init__()
        self.extents, self.reduced, self.stores = extents, reduced, [store]
        #: What each load of a value that this kernel itself computes stands for.
        self.forwarded: dict[Expr, Expr] = {}
        #: If set, axis 0 counts the pieces of so many terms, and the first reduced axis runs
        #: within a piece. The last piece may be short.
        self.uncut: int | None = None
        self.body: list[Expr] = []  # every expression, operands first
        self.loads: list[Expr] = []
        self.survey()
        self.is_product = store.value.op == "product"
        self.mode = store.mode

    def resolved(self, expr: Expr) -> Expr:
        while expr in self.forwarded:
            expr = self.forwarded[expr]
        return expr

    def survey(self) -> None:
        """Bring `body` and `loads` up to date with the stores."""
        roots = [expr for store in self.stores for expr in (*store.target.args, store.value)]
        resolved = self.resolved
        self.body = ancestors_first(map(resolved, roots), lambda expr: map(resolved, expr.args))
        self.loads = [expr for expr in self.body if expr.op == "load"]

    @property
    def accesses(self) -> list[Expr]:
        return self.loads + [store.target for store in self.stores]

    @property
    def reads(self) -> Sequence[Buffer]:
        return [*dict.fromkeys(load.detail for load in self.loads)]

    @property
    def writes(self) -> Sequence[Buffer]:
        return [*dict.fromkeys(store.target.detail for store in self.stores)]

    @property
    def can_fail(self) -> bool:
        return self.mode == "check"

    @property
    def kind(self) -> str:
        return "product" if self.is_product else "reduction" if self.reduced else "loop"

    @property
    def factors(self) -> tuple[Expr, ...]:
        """Of a product: the loads of its left and right matrices."""
        return next(expr.args for expr in self.body if expr.op == "product")

    def nanoseconds(self, vector_bytes: int) -> float:
        """A rough running time on one core, for deciding what is worth sharing between threads."""
        lanes = vector_bytes // max(4, *[access.dtype.itemsize for access in self.accesses])
        depth = math.prod(self.reduced)
        work = sum(cost(expr.op) for expr in self.body) + 2 * len(self.stores) + 2
        if self.is_product:  # with few rows, loading the right matrix takes longer than using it
            rows, vectors = math.prod(self.extents[:-1]), math.ceil(self.extents[-1] / lanes)
            return vectors * (0.07 * rows * work + 0.135 * max(rows, 4) * depth)
        after = {expr for expr in self.body if expr.op == "reduce"}
        for expr in self.body if after else ():
            if not after.isdisjoint(map(self.resolved, expr.args)):
                after.add(expr)
        once = sum(cost(expr.op) for expr in after)
        *outer, inner = (1, *self.extents, *self.reduced)
        turns = math.ceil(inner / lanes) if inner > 4 else inner / 4
        return 0.1 * (
            math.prod(outer) * turns * (work - once) + math.prod(self.extents) / lanes * once
        )
