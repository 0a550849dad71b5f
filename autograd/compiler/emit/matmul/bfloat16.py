"""Products of factors that are rounded to bfloat16, for processors that multiply such numbers.

Their instruction takes two terms at a time, which share the 32 bits of a lane. So both matrices are
packed as matrices of such pairs, with half the depth, and the usual tiles multiply those.
"""

from __future__ import annotations

import numpy as np

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.dense import multiply_panel
from autograd.compiler.emit.matmul.pack import pack
from autograd.compiler.emit.matmul.problem import PANEL, PANEL_DEPTH, SPARE, Problem, Routines
from autograd.compiler.emit.values import BFLOAT, Value

_HALF = np.dtype("uint16")
# The first two round just as the op `BFloat16` does.
_ROUND, _ROUND_TWO, _MULTIPLY = (
    f"llvm.x86.avx512bf16.{name}.512" for name in ("cvtneps2bf16", "cvtne2ps2bf16", "dpbf16ps")
)
_LEFT_AHEAD, _RIGHT_AHEAD = 4, 12  # rows; they are too short for the processor to foresee
_LEFT_PITCH = PANEL_DEPTH // 2 + 16  # pairs; the odd cache line keeps rows out of each other's way


class Paired(Routines):
    """Each element that the tiles read is a pair, which they move as if it were a float32."""

    def add_product(self, left: Value, right: Value, total: Value) -> Value:
        pairs = [x.bits_as(BFLOAT, 2 * self.lanes) for x in (left, right)]
        return total.builder.call(_MULTIPLY, [total, *pairs], self.dtype, self.lanes)


def multiply_pairs(r: Routines, b: Builder, p: Problem) -> None:
    with b.loop(0, p.depth, PANEL_DEPTH) as layer:
        part = _with_left_paired(r, b, r.deeper(b, p, layer.index, PANEL_DEPTH))

        def pair_and_multiply(panel: Problem, vectors: Value) -> None:
            pairs, pitch = b.at(p.scratch, PANEL), vectors * r.lanes
            b.call(r.define("pair", _pair_rows), panel._replace(result=pairs, pitch=pitch), None)
            panel = panel._replace(right=pairs, right_step=pitch, depth=(panel.depth + 1) / 2)
            multiply_panel(r, b, panel, vectors, layer.index)

        r.panels(b, part, r.widest_tile, pair_and_multiply)


def _with_left_paired(r: Routines, b: Builder, p: Problem) -> Problem:
    pairs, by_rows, one = b.at(p.scratch, SPARE), p.left_step.equals(1), b.integer(1)
    with b.when(by_rows), b.loop(0, p.rows) as row:
        start = b.at(p.left, row.index * p.left_row, r.dtype)
        end = b.at(pairs, row.index * _LEFT_PITCH, r.dtype)

        def halve(k: Value, mask: Value | None, _: list[Value]) -> None:
            address = b.at(start, k, r.dtype)
            b.prefetch(b.at(address, _LEFT_AHEAD * p.left_row, r.dtype))
            halves = b.call(_ROUND, [b.load(address, r.dtype, r.lanes, mask)], BFLOAT, r.lanes)
            b.store(b.at(end, k, BFLOAT), halves)

        b.vector_loop(0, p.depth, r.lanes, halve)
    pitch = r.padded(p.rows) | r.lanes
    with b.when(~by_rows):
        b.call(r.define("pair", _pair_rows), p.turned(pairs, pitch), None)
    row_stride, step = by_rows.select(_LEFT_PITCH, one), by_rows.select(one, pitch)
    return p._replace(left=pairs, left_row=row_stride, left_step=step)


def _pair_rows(r: Routines, b: Builder, p: Problem) -> None:
    """Each row of the result gets two rows of the right matrix. A last odd one gets zeros."""
    with b.when(p.right_column.differs(1), [p.right, p.right_step]) as straightened:
        pack(r, b, p)
        straightened.carried = [p.result, p.pitch]
    matrix, step = straightened.carried
    with b.loop(0, p.depth, 2) as k:
        has_second = k.index + 1 < p.depth
        rows = [b.at(matrix, row * step, r.dtype) for row in (k.index, k.index + 1)]
        end = b.at(p.result, k.index / 2 * p.pitch, r.dtype)

        def join(column: Value, mask: Value | None, _: list[Value]) -> None:
            masks = mask, has_second.splat(r.lanes) if mask is None else mask & has_second
            low, high = (r.load(b, *read) for read in zip(rows, [column] * 2, masks, strict=True))
            for row in rows:
                b.prefetch(b.at(row, column + _RIGHT_AHEAD * step, r.dtype))
            halves = b.call(_ROUND_TWO, [high, low], BFLOAT, 2 * r.lanes).bits_as(_HALF)
            by_turns = [lane // 2 + lane % 2 * r.lanes for lane in range(2 * r.lanes)]
            b.store(b.at(end, column, r.dtype), halves.shuffle(by_turns))

        b.vector_loop(0, p.columns, r.lanes, join)
