"""Products with so few columns that they would leave many lanes of a vector empty.

Here each column gets four lanes. They hold four terms of its sum if the left matrix lies by rows,
and else four rows. Either way, one load fetches the four factors, and repeats them for each column.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.dense import in_tiles
from autograd.compiler.emit.matmul.problem import PANEL, Problem, Routines
from autograd.compiler.emit.values import Value
from autograd.core.arrays import CACHE_LINE

GROUP = 4  # lanes

#: The vectors that hold the right matrix's terms from `k` on. A mask says how many there are.
Grouping = Callable[[int, Routines, Builder, Problem, Value, Value | None], list[Value]]


def by_terms(vectors: int, r: Routines, b: Builder, p: Problem) -> None:
    """The rows of the left matrix are contiguous, as are the rows or the columns of the right."""

    def place(k: Value, vector: int) -> Value:
        return b.at(b.at(p.scratch, PANEL), ((k >> 2) * vectors + vector) * r.lanes, r.dtype)

    def pack(grouped: Grouping, k: Value, mask: Value | None, _: list[Value]) -> None:
        for vector, value in enumerate(grouped(vectors, r, b, p, k, mask)):
            b.store(place(k, vector), value)

    def tile(rows: list[Value]) -> None:
        starts = [b.at(p.left, row * p.left_row, r.dtype) for row in rows]

        def step(k: Value, mask: Value | None, totals: list[Value]) -> list[Value]:
            right = [b.load(place(k, vector), r.dtype, r.lanes) for vector in range(vectors)]
            if mask is None:  # ask for the next tile's rows, as fast as these are read
                for line in range(0, len(rows) * GROUP, CACHE_LINE // r.dtype.itemsize):
                    b.prefetch(b.at(starts[-1], p.left_row + k * len(rows) + line, r.dtype))
            return _added(r, b, [b.at(start, k, r.dtype) for start in starts], mask, right, totals)

        totals = b.vector_loop(0, p.depth, GROUP, step, _zeros(r, b, len(rows) * vectors))
        for number, row in enumerate(rows):
            own = totals[number * vectors :][:vectors]
            halves = [_pair_sums(own[start : start + 2]) for start in range(0, vectors, 2)]
            b.store(r.result_row(b, p, row, 1)[0], _pair_sums(halves))

    with b.when(has_rows := p.right_column.equals(1)):
        b.vector_loop(0, p.depth, GROUP, functools.partial(pack, _from_rows))
    with b.when(~has_rows):
        b.vector_loop(0, p.depth, GROUP, functools.partial(pack, _from_columns), compact=True)
    in_tiles(b, p.rows, r.heights(vectors)[:2], tile)


def by_rows(vectors: int, r: Routines, b: Builder, p: Problem) -> None:
    """The columns of the left matrix are contiguous, and the rows of the right. Four rows at least.

    The terms are added as in any other tile, so the result has the same bits.
    """

    def tile(groups: list[Value]) -> None:
        firsts = [b.smaller(group * GROUP, p.rows - GROUP) for group in groups]
        starts = [b.at(p.left, first, r.dtype) for first in firsts]
        with b.loop(0, p.depth, carried=_zeros(r, b, len(groups) * vectors)) as k:
            row, offset = _right_row(vectors, r, b, p, k.index), k.index * p.left_step
            right = [
                row.shuffle([(vector * r.lanes + lane) // GROUP for lane in range(r.lanes)])
                for vector in range(vectors)
            ]
            left = [b.at(start, offset, r.dtype) for start in starts]
            k.carried = _added(r, b, left, None, right, k.carried)
        for number, first in enumerate(firsts):
            for within in range(GROUP):
                result = _every(GROUP, within, k.carried[number * vectors :][:vectors])
                b.store(r.result_row(b, p, first + within, 1)[0], result)

    in_tiles(b, (p.rows + (GROUP - 1)) / GROUP, r.heights(vectors)[:2], tile)


def _zeros(r: Routines, b: Builder, count: int) -> list[Value]:
    return [b.constant(0, r.dtype, r.lanes)] * count


def _right_row(
    vectors: int, r: Routines, b: Builder, p: Problem, k: Value, exists: Value | None = None
) -> Value:
    """In as few lanes as will do, since a shorter load straddles fewer cache lines."""
    lanes = r.lanes if vectors > 2 else vectors * r.lanes // GROUP
    mask = b.first_lanes(p.columns, lanes)
    address = b.at(p.right, k * p.right_step, r.dtype)
    b.prefetch_stream(address)
    return b.load(address, r.dtype, lanes, mask if exists is None else mask & exists)


def _added(
    r: Routines,
    b: Builder,
    left: list[Value],
    mask: Value | None,
    right: list[Value],
    totals: list[Value],
) -> list[Value]:
    """The totals, plus the group at each address in `left` times each vector of `right`."""
    sums, before = [], iter(totals)
    for address in left:
        factors = b.load(address, r.dtype, GROUP, mask).shuffle(
            [*range(GROUP)] * (r.lanes // GROUP)
        )
        sums += [factors.times_plus(vector, next(before)) for vector in right]
    return sums


def _from_rows(
    vectors: int, r: Routines, b: Builder, p: Problem, k: Value, mask: Value | None
) -> list[Value]:
    masks = [None if mask is None else mask.lane(j) for j in range(GROUP)]
    rows = [_right_row(vectors, r, b, p, k + j, masks[j]) for j in range(GROUP)]
    width, half = rows[0].lanes, r.lanes // 2

    @functools.cache
    def pairs(row: int, first_column: int) -> Value:
        order = [(first_column + n // 2) % width + n % 2 * width for n in range(r.lanes)]
        return rows[row].shuffle(order, rows[row + 1])

    def groups(column: int) -> Value:
        within = column % half
        order = [2 * (within + n // GROUP) + n % 2 + n // 2 % 2 * r.lanes for n in range(r.lanes)]
        return pairs(0, column - within).shuffle(order, pairs(2, column - within))

    return [groups(vector * r.lanes // GROUP) for vector in range(vectors)]


def _from_columns(
    vectors: int, r: Routines, b: Builder, p: Problem, k: Value, mask: Value | None
) -> list[Value]:
    # Past the last column, that one is read again. Nothing uses the results for those lanes.
    columns = [b.smaller(column, p.columns - 1) for column in range(vectors * r.lanes // GROUP)]
    starts = [b.at(p.right, column * p.right_column + k, r.dtype) for column in columns]
    parts = [b.load(start, r.dtype, GROUP, mask) for start in starts]
    while len(parts) > vectors:
        both = [*range(2 * parts[0].lanes)]
        parts = [low.shuffle(both, high) for low, high in zip(parts[::2], parts[1::2], strict=True)]
    return parts


def _pair_sums(vectors: list[Value]) -> Value:
    return _every(2, 0, vectors) + _every(2, 1, vectors)


def _every(step: int, first: int, vectors: list[Value]) -> Value:
    """A vector that begins with those lanes, counting on through up to three vectors."""
    lanes = vectors[0].lanes
    places = range(first, len(vectors) * lanes, step)
    order = [places[lane % len(places)] for lane in range(lanes)]
    picked = vectors[0].shuffle([place % (2 * lanes) for place in order], *vectors[1:2])
    if len(vectors) < 3:
        return picked
    order = [place - lanes if place >= 2 * lanes else lane for lane, place in enumerate(order)]
    return picked.shuffle(order, vectors[2])
