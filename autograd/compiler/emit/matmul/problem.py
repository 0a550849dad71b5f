"""What the routines of a matrix product have in common: their arguments and their memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from autograd.compiler.emit.builder import Builder, Code
from autograd.compiler.emit.values import POINTER, Value
from autograd.compiler.target import Target
from autograd.core.arrays import INT64, DType

BLOCK_ROWS = 256
BLOCK_WIDTH = 1280  # bytes
PANEL_DEPTH = 256  # at most so much of the depth is packed and multiplied at a time
TALLEST = 8  # rows of a tile; a power of two

RUN = 1024  # terms; longer sums are added up run by run, which keeps them accurate in float32

# A thread's scratch memory: a block of results, a spare one, a panel, a word for each row or
# column, and for a sum of several runs a block of partial sums.
_BLOCK_BYTES = BLOCK_ROWS * BLOCK_WIDTH
SPARE, PANEL = _BLOCK_BYTES, 2 * _BLOCK_BYTES
WORDS = PANEL + 2**17
PARTIAL_SUMS = WORDS + 8 * BLOCK_ROWS + 4096


def scratch_bytes(depth: int) -> int:
    return PARTIAL_SUMS + _BLOCK_BYTES * (depth > RUN)


class Problem(NamedTuple):
    """result[i, j] = sum over k of left[i, k] * right[k, j]. Strides count elements.

    The rows of `result` are `pitch` apart, a whole number of vectors, all of which may be written.
    """

    left: Value
    left_row: Value
    left_step: Value
    right: Value
    right_step: Value
    right_column: Value
    result: Value
    pitch: Value
    rows: Value
    columns: Value
    depth: Value
    scratch: Value

    def turned(self, result: Value, pitch: Value) -> Problem:
        """The transposes in the other order, which give the transposed result."""
        left = self.right, self.right_column, self.right_step
        right = self.left, self.left_step, self.left_row
        return Problem(
            *left, *right, result, pitch, self.columns, self.rows, self.depth, self.scratch
        )


class Routines:
    """The functions for one dtype. Each takes a Problem, and perhaps some more integers."""

    def __init__(self, dtype: DType, target: Target) -> None:
        self.dtype, self.target, self.lanes = dtype, target, target.lanes(dtype)
        self.widest_tile = target.registers // 8  # in vectors
        self.functions: dict[str, Code] = {}

    def heights(self, vectors: int) -> list[int]:
        """Of tiles so wide: the tallest that fits the registers, and lower ones for the last rows.

        With under six sums, a tile would only wait for its additions.
        """
        tallest = min(TALLEST, self.target.registers * 3 // 4 // vectors)
        return [tallest, *[h for h in (4, 2) if h < tallest and h * vectors >= 6]]

    def add_product(self, left: Value, right: Value, total: Value) -> Value:
        return left.times_plus(right, total)

    def define(self, name: str, body: Callable[..., None], extras: int = 0) -> str:
        """Emit `body(self, builder, problem, *extras)` as a function, once."""
        if name not in self.functions:
            pointers = ("left", "right", "result", "scratch")
            parameters = [POINTER if field in pointers else INT64 for field in Problem._fields]
            b = Builder(self.target, parameters + [INT64] * extras)
            body(self, b, Problem(*b.arguments[: len(parameters)]), *b.arguments[len(parameters) :])
            self.functions[name] = b.finish()
        return name

    def deeper(self, b: Builder, p: Problem, first: Value, most: int) -> Problem:
        """The part of a problem from depth `first` on."""
        return p._replace(
            left=b.at(p.left, first * p.left_step, self.dtype),
            right=b.at(p.right, first * p.right_step, self.dtype),
            depth=b.smaller(p.depth - first, most),
        )

    def panels(
        self, b: Builder, p: Problem, widest: int, body: Callable[[Problem, Value], None]
    ) -> None:
        """Emit `body(panel, vectors)` for groups of columns, as equal in width as can be."""
        with b.repeat([b.integer(0)]) as turn:
            first = turn.carried[0]
            remaining = (p.columns - first + (self.lanes - 1)) / self.lanes
            with b.when(remaining > widest, [remaining]) as several:
                count = (remaining + (widest - 1)) / widest
                several.carried = [(remaining + count - 1) / count]
            vectors = several.carried[0]
            panel = p._replace(
                right=b.at(p.right, first * p.right_column, self.dtype),
                result=b.at(p.result, first, self.dtype),
                columns=b.smaller(p.columns - first, vectors * self.lanes),
            )
            body(panel, vectors)
            turn.carried = [first + vectors * self.lanes]
            turn.again = turn.carried[0] < p.columns

    def padded(self, count: Value) -> Value:
        """Up to a whole number of vectors."""
        return (count + (self.lanes - 1)) & -self.lanes

    def load(self, b: Builder, start: Value, offset: Value | int, mask: Value | None) -> Value:
        """The vector `offset` elements after `start`."""
        return b.load(b.at(start, offset, self.dtype), self.dtype, self.lanes, mask)

    def right_row(
        self, b: Builder, p: Problem, k: Value, vectors: int, last: Value | None
    ) -> list[Value]:
        """Row `k` of a panel. `last` masks its last vector."""
        start = b.at(p.right, k * p.right_step, self.dtype)
        masks = [None] * (vectors - 1) + [last]
        if vectors <= 2 and last is not None:  # such a panel is often a whole tall table
            b.prefetch_stream(start)
        return [self.load(b, start, v * self.lanes, mask) for v, mask in enumerate(masks)]

    def last_mask(self, b: Builder, p: Problem, vectors: int) -> Value | None:
        """Where masks are dear there is none, and a ragged panel has been packed instead."""
        if not self.target.masks_are_free:
            return None
        return b.first_lanes(p.columns - (vectors - 1) * self.lanes, self.lanes)

    def result_row(self, b: Builder, p: Problem, row: Value, vectors: int) -> list[Value]:
        """The addresses of the vectors of one row of a panel's result."""
        start = b.at(p.result, row * p.pitch, self.dtype)
        return [b.at(start, v * self.lanes, self.dtype) for v in range(vectors)]
