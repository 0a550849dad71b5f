"""Products that skip the zeros of the left matrix, such as blank pixels, or those of a ReLU.

The other terms are added in the dense order, and a zero is skipped only where the right matrix is
finite, so the result has the same bits as the dense one.
"""

from __future__ import annotations

import functools
import operator

from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.pack import packed
from autograd.compiler.emit.matmul.problem import WORDS, Problem, Routines
from autograd.compiler.emit.values import Value
from autograd.core.arrays import BOOL, CACHE_LINE, INT64

WORD = 64  # one bit for each of so many terms says whether it is nonzero
NARROWEST = 4  # vectors; with fewer, each addition would wait for the one before
WIDEST = 10  # vectors; WORD rows of such a panel fit the first-level cache
#: Percent. Each term needs a load, which x86 does as fast as it multiplies, and Arm may not.
MOST_NONZERO_ON_X86, MOST_NONZERO = 60, 30


def is_sparse(r: Routines, b: Builder, p: Problem) -> Value:
    """Whether skipping zeros would pay, judged by three lines of the left matrix."""
    by_rows = p.left_step.equals(1)
    large = (p.rows >= 16) & (p.depth >= WORD // 2) & (p.columns >= NARROWEST * r.lanes)
    with b.when(large & (by_rows | p.left_row.equals(1)), [b.constant(False, BOOL)]) as branch:
        length, lines = by_rows.select(p.depth, p.rows), by_rows.select(p.rows, p.depth)
        spacing = by_rows.select(p.left_row, p.left_step) * (lines / 3)

        def count(first: Value, mask: Value | None, counts: list[Value]) -> list[Value]:
            for line in range(3):
                values = r.load(b, p.left, spacing * line + first, mask)
                counts = [counts[0] + values.differs(0).cast(r.dtype)]
            return counts

        [counts] = b.vector_loop(0, length, r.lanes, count, [b.constant(0, r.dtype, r.lanes)], True)
        most = MOST_NONZERO_ON_X86 if r.target.is_x86 else MOST_NONZERO
        branch.carried = [counts.fold(operator.add).cast(INT64) * 100 < length * (3 * most)]
    return branch.carried[0]


def multiply_sparse(r: Routines, b: Builder, p: Problem) -> None:
    with b.loop(0, p.depth, WORD) as layer:
        part = r.deeper(b, p, layer.index, WORD)
        _mark_nonzeros(r, b, part)

        def multiply_panel(panel: Problem, vectors: Value) -> None:
            panel = packed(r, b, panel, vectors)
            forced = _is_finite(r, b, panel).select(0, (b.integer(2) << (panel.depth - 1)) - 1)
            for width in range(NARROWEST, WIDEST + 1):
                name = r.define(f"rows{width}", functools.partial(_rows, width), extras=2)
                with b.when(vectors.equals(width)):
                    b.call(name, [*panel, layer.index, forced], None)

        r.panels(b, part, WIDEST, multiply_panel)


def _mark_nonzeros(r: Routines, b: Builder, p: Problem) -> None:
    words, by_rows = b.at(p.scratch, WORDS), p.left_step.equals(1)
    with b.when(by_rows), b.loop(0, p.rows) as row:

        def mark_row(_: Value, mask: Value | None, __: list[Value]) -> None:
            values = b.load(b.at(p.left, row.index * p.left_row, r.dtype), r.dtype, WORD, mask)
            b.store(b.at(words, row.index, INT64), values.differs(0).bits_as(INT64, 1))

        b.vector_loop(0, p.depth, WORD, mark_row, compact=True)

    def mark_rows(first: Value, mask: Value | None, _: list[Value]) -> None:
        with b.loop(0, p.depth, carried=[b.constant(0, INT64, r.lanes)]) as k:
            values = r.load(b, p.left, k.index * p.left_step + first, mask)
            k.carried = [values.differs(0).select(k.carried[0] | 1 << k.index, k.carried[0])]
        b.store(b.at(words, first, INT64), k.carried[0])

    with b.when(~by_rows):
        b.vector_loop(0, p.rows, r.lanes, mark_rows, compact=True)


def _is_finite(r: Routines, b: Builder, p: Problem) -> Value:
    with b.loop(0, p.depth, carried=[b.constant(0, r.dtype, r.lanes)]) as k:

        def probe(column: Value, mask: Value | None, zeros: list[Value]) -> list[Value]:
            values = r.load(b, p.right, k.index * p.right_step + column, mask)
            return [values.times_plus(0, zeros[0])]  # 0 * infinity is NaN

        [row] = b.vector_loop(0, p.columns, r.lanes, probe, [b.constant(0, r.dtype, r.lanes)])
        k.carried = [k.carried[0] + row]
    return ~k.carried[0].differs(0).any()


def _rows(
    vectors: int, r: Routines, b: Builder, p: Problem, depth_done: Value, forced: Value
) -> None:
    """One panel, a row at a time. The terms in `forced` are added even if they are zero."""
    last = r.last_mask(b, p, vectors)
    with b.loop(0, p.rows) as row:
        word = b.load(b.at(b.at(p.scratch, WORDS), row.index, INT64), INT64) | forced
        places = r.result_row(b, p, row.index, vectors)
        left_row = b.at(p.left, row.index * p.left_row, r.dtype)
        for later in range(WORD, 2 * WORD, CACHE_LINE // r.dtype.itemsize):  # what is marked next
            b.prefetch(b.at(left_row, later, r.dtype))
        with b.when(word.differs(0) | depth_done.equals(0)):
            with b.when(depth_done > 0, [b.constant(0, r.dtype, r.lanes)] * vectors) as start:
                start.carried = [b.load(place, r.dtype, r.lanes) for place in places]
            with b.when(word.differs(0), start.carried) as terms:
                with b.repeat([word, *start.carried]) as turn:
                    bits, *totals = turn.carried
                    k = b.call("llvm.cttz.i64", [bits, b.constant(True, BOOL)], INT64)
                    factor = b.load(b.at(left_row, k * p.left_step, r.dtype), r.dtype)
                    factor, right = factor.splat(r.lanes), r.right_row(b, p, k, vectors, last)
                    turn.carried = [bits & (bits - 1), *map(factor.times_plus, right, totals)]
                    turn.again = turn.carried[0].differs(0)
                terms.carried = turn.carried[1:]
            for place, total in zip(places, terms.carried, strict=True):
                b.store(place, total)
