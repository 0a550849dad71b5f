"""Copying a panel of the right matrix, so that its rows are whole vectors, side by side."""

from __future__ import annotations

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.problem import PANEL, Problem, Routines
from autograd.compiler.emit.values import Value
from autograd.core.arrays import INT64

PACKING_ROWS = 48  # with so many rows to reuse it, a panel that lies badly is worth packing


def packed(
    r: Routines, b: Builder, p: Problem, vectors: Value, is_spread: Value | None = None
) -> Problem:
    """`p`, with its right matrix packed if tiles cannot read it in place, or only slowly."""
    needed = p.right_column.differs(1)
    if not r.target.masks_are_free:
        needed = needed | (p.columns < vectors * r.lanes)
    step, address = p.right_step * r.dtype.itemsize, p.right.convert("ptrtoint", INT64)
    straddles_lines = ((address | step) & (r.target.vector_bytes - 1)).differs(0) & (vectors > 1)
    crowds_the_cache = (step & 511).equals(0)
    slow = straddles_lines | crowds_the_cache
    pays = (slow if is_spread is None else slow | is_spread) & (p.rows >= PACKING_ROWS)
    with b.when(needed | pays, [p.right, p.right_step]) as branch:
        panel, pitch = b.at(p.scratch, PANEL), vectors * r.lanes
        pack(r, b, p._replace(result=panel, pitch=pitch))
        branch.carried = [panel, pitch]
    return p._replace(right=branch.carried[0], right_step=branch.carried[1])


def pack(r: Routines, b: Builder, p: Problem) -> None:
    """Copy the right matrix to the result."""
    b.call(r.define("pack", _pack), p, None)


def _pack(r: Routines, b: Builder, p: Problem) -> None:
    by_rows = p.right_column.equals(1)
    by_columns = ~by_rows & p.right_step.equals(1)
    for case, gather in ((by_rows, False), (~by_rows & ~by_columns, True)):
        with b.when(case), b.loop(0, p.depth) as row:
            _copy_row(r, b, p, row.index, gather)
    with b.when(by_columns), b.loop(0, p.columns, r.lanes) as columns:
        _transpose_columns(r, b, p, columns.index)


def _copy_row(r: Routines, b: Builder, p: Problem, k: Value, gather: bool) -> None:
    def copy(column: Value, mask: Value | None, _: list[Value]) -> None:
        offset = (column + b.vector(range(r.lanes), INT64)) * p.right_column if gather else column
        value = r.load(b, p.right, k * p.right_step + offset, mask)
        b.store(b.at(p.result, k * p.pitch + column, r.dtype), value)

    b.vector_loop(0, p.columns, r.lanes, copy, compact=gather)


def _transpose_columns(r: Routines, b: Builder, p: Problem, first: Value) -> None:
    # Past the last column, that one is read again. Nothing uses the results for those lanes.
    columns = [b.smaller(first + lane, p.columns - 1) for lane in range(r.lanes)]
    starts = [b.at(p.right, column * p.right_column, r.dtype) for column in columns]

    def square(k: Value, mask: Value | None, _: list[Value]) -> None:
        loaded = [r.load(b, start, k, mask) for start in starts]
        for start in starts:  # the same place in the columns that come next
            b.prefetch(b.at(start, r.lanes * p.right_column + k, r.dtype))
        address = b.at(p.result, k * p.pitch + first, r.dtype)
        for row in _transposed(loaded):
            b.store(address, row)
            address = b.at(address, p.pitch, r.dtype)

    b.vector_loop(0, p.depth, r.lanes, square, compact=True)


def _transposed(rows: list[Value]) -> list[Value]:
    """Swap the off-diagonal blocks of a square, for blocks of 1, 2, 4... lanes."""
    size, block = len(rows), 1
    while block < size:
        upper = [lane - block + size if lane & block else lane for lane in range(size)]
        lower = [lane + size if lane & block else lane + block for lane in range(size)]
        rows = [
            rows[i & ~block].shuffle(lower if i & block else upper, rows[i | block])
            for i in range(size)
        ]
        block *= 2
    return rows
