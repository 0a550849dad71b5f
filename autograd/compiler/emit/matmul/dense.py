"""Products in register tiles: a few rows by a few vectors, kept in registers along the depth."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.pack import packed
from autograd.compiler.emit.matmul.problem import PANEL_DEPTH, TALLEST, Problem, Routines
from autograd.compiler.emit.values import Value

PANEL_BYTES = 2**15  # every tile reads the whole panel, so it should stay in the first-level cache
PACKING_SPAN = 5 * 2**17  # bytes; a panel that is spread over more pages is slow to read in place
#: Terms. A batch comes from memory, and the processor does not foresee several such rows at once.
LONG_ROW = 32


def multiply_dense(r: Routines, b: Builder, p: Problem) -> None:
    deepest = min(PANEL_DEPTH, PANEL_BYTES // (r.widest_tile * r.target.vector_bytes))
    with b.loop(0, p.depth, deepest) as layer:

        def pack_and_multiply(panel: Problem, vectors: Value) -> None:
            spread = panel.depth * panel.right_step * r.dtype.itemsize > PACKING_SPAN
            multiply_panel(r, b, packed(r, b, panel, vectors, spread), vectors, layer.index)

        r.panels(b, r.deeper(b, p, layer.index, deepest), r.widest_tile, pack_and_multiply)


def multiply_panel(r: Routines, b: Builder, p: Problem, vectors: Value, depth_done: Value) -> None:
    for width in range(1, r.widest_tile + 1):
        name = r.define(f"tiles{width}", functools.partial(_tiles, width), extras=1)
        with b.when(vectors.equals(width)):
            b.call(name, [*p, depth_done], None)


def in_tiles(
    b: Builder,
    count: Value,
    heights: Sequence[int],
    tile: Callable[[list[Value]], None],
    start: Value | int = 0,
) -> None:
    """Emit `tile(rows)` for the rows from `start` to `count`. The last few go to lower `heights`.

    If even the lowest is too tall for them, it has the last row several times.
    """
    first = b.integer(start)
    for height in heights:
        is_lowest = height == heights[-1]
        with b.loop(first, count if is_lowest else count - (height - 1), height, [first]) as loop:
            rows = [loop.index + row for row in range(height)]
            tile([b.smaller(row, count - 1) for row in rows] if is_lowest else rows)
            loop.carried = [loop.index + height]
        first = loop.carried[0]


def _tiles(vectors: int, r: Routines, b: Builder, p: Problem, depth_done: Value) -> None:
    """One panel."""
    last, heights = r.last_mask(b, p, vectors), r.heights(vectors)

    def tile(rows: list[Value], looks_ahead: bool = False) -> None:
        _tile(r, b, p, rows, vectors, last, depth_done > 0, looks_ahead)

    done = b.integer(0)
    if r.target.is_x86:  # on Arm, such a tile would not stay in the registers
        has_long_rows, tallest = p.left_step.equals(1) & (p.depth >= LONG_ROW), heights[0]
        end = has_long_rows.select(p.rows - (tallest - 1), 0)
        with b.loop(0, end, tallest, [done]) as loop:
            tile([loop.index + row for row in range(tallest)], looks_ahead=True)
            loop.carried = [loop.index + tallest]
        done = loop.carried[0]
    in_tiles(b, p.rows, heights, tile, start=done)


def _tile(
    r: Routines,
    b: Builder,
    p: Problem,
    rows: list[Value],
    vectors: int,
    last: Value | None,
    resume: Value,
    looks_ahead: bool,
) -> None:
    places = [place for row in rows for place in r.result_row(b, p, row, vectors)]
    with b.when(resume, [b.constant(0, r.dtype, r.lanes)] * len(places)) as start:
        start.carried = [b.load(place, r.dtype, r.lanes) for place in places]
    left_rows = [b.at(p.left, row * p.left_row, r.dtype) for row in rows]
    with b.loop(0, p.depth, carried=start.carried) as k:
        right = r.right_row(b, p, k.index, vectors, last)
        offset = k.index if looks_ahead else k.index * p.left_step
        if looks_ahead:  # to each of the next tile's rows in turn
            further = ((k.index & (TALLEST - 1)) + 1) * p.left_row
            b.prefetch(b.at(left_rows[-1], further + offset, r.dtype))
        totals, k.carried = iter(k.carried), []
        for left_row in left_rows:
            factor = b.load(b.at(left_row, offset, r.dtype), r.dtype).splat(r.lanes)
            k.carried += [r.add_product(factor, vector, next(totals)) for vector in right]
    for place, total in zip(places, k.carried, strict=True):
        b.store(place, total)
