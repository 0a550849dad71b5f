"""Products in register tiles: a few rows by a few vectors, kept in registers along the depth."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.pack import packed
from autograd.compiler.emit.matmul.problem import PANEL_DEPTH, Problem, Routines
from autograd.compiler.emit.values import Value

PANEL_BYTES = 2**15  # every tile reads the whole panel, so it should stay in the first-level cache
PACKING_SPAN = 5 * 2**17  # bytes; a panel that is spread over more pages is slow to read in place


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
    b: Builder, count: Value, heights: Sequence[int], tile: Callable[[list[Value]], None]
) -> None:
    """Emit `tile(rows)` for `count` rows. The last few go to the lower `heights`.

    If even the lowest is too tall for them, it has the last row several times.
    """
    first = b.integer(0)
    for height in heights:
        is_lowest = height == heights[-1]
        with b.loop(first, count if is_lowest else count - (height - 1), height, [first]) as loop:
            rows = [loop.index + row for row in range(height)]
            tile([b.smaller(row, count - 1) for row in rows] if is_lowest else rows)
            loop.carried = [loop.index + height]
        first = loop.carried[0]


def _tiles(vectors: int, r: Routines, b: Builder, p: Problem, depth_done: Value) -> None:
    """One panel."""
    last = r.last_mask(b, p, vectors)

    def tile(rows: list[Value]) -> None:
        _tile(r, b, p, rows, vectors, last, depth_done > 0)

    in_tiles(b, p.rows, r.heights(vectors), tile)


def _tile(
    r: Routines,
    b: Builder,
    p: Problem,
    rows: list[Value],
    vectors: int,
    last: Value | None,
    resume: Value,
) -> None:
    places = [place for row in rows for place in r.result_row(b, p, row, vectors)]
    with b.when(resume, [b.constant(0, r.dtype, r.lanes)] * len(places)) as start:
        start.carried = [b.load(place, r.dtype, r.lanes) for place in places]
    left_rows = [b.at(p.left, row * p.left_row, r.dtype) for row in rows]
    with b.loop(0, p.depth, carried=start.carried) as k:
        right, offset = r.right_row(b, p, k.index, vectors, last), k.index * p.left_step
        totals, k.carried = iter(k.carried), []
        for left_row in left_rows:
            factor = b.load(b.at(left_row, offset, r.dtype), r.dtype).splat(r.lanes)
            k.carried += [r.add_product(factor, vector, next(totals)) for vector in right]
    for place, total in zip(places, k.carried, strict=True):
        b.store(place, total)
