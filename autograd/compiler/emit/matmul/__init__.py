"""The routines that multiply one block of a matrix product. All products share them."""

from __future__ import annotations

import functools
from collections.abc import Callable

from autograd.compiler.emit.builder import Builder, Code
from autograd.compiler.emit.matmul import narrow
from autograd.compiler.emit.matmul.bfloat16 import Paired, multiply_pairs
from autograd.compiler.emit.matmul.dense import multiply_dense
from autograd.compiler.emit.matmul.pack import pack
from autograd.compiler.emit.matmul.problem import PARTIAL_SUMS, RUN, SPARE, Problem, Routines
from autograd.compiler.emit.matmul.sparse import is_sparse, multiply_sparse
from autograd.compiler.target import Target
from autograd.core.arrays import BOOL, DType

TURNING_DEPTH = 48  # terms; with fewer, transposing the result costs more than it saves


def emit_multiply(name: str, way: str, dtype: DType, target: Target) -> dict[str, Code]:
    """The routine that multiplies in one of the `WAYS`."""
    routines = (Paired if WAYS[way] is multiply_pairs else Routines)(dtype, target)
    routines.define(name, functools.partial(_multiply, WAYS[way]))
    return routines.functions


def _multiply(multiply_run: Callable[..., None], r: Routines, b: Builder, p: Problem) -> None:
    partial = b.at(p.scratch, PARTIAL_SUMS)
    with b.loop(0, p.depth, RUN) as run:
        later, part = run.index > 0, r.deeper(b, p, run.index, RUN)
        multiply_run(r, b, part._replace(result=later.select(partial, p.result)))
        with b.when(later), b.loop(0, p.rows * p.pitch, r.lanes) as vector:
            total, term = (b.at(block, vector.index, r.dtype) for block in (p.result, partial))
            b.store(total, b.load(total, r.dtype, r.lanes) + b.load(term, r.dtype, r.lanes))


def _multiply_run(r: Routines, b: Builder, p: Problem) -> None:
    """Sparse or dense, as it is or turned: all add the same terms in the same order."""
    turned = p.turned(b.at(p.scratch, SPARE), r.padded(p.rows))
    has_zeros = is_sparse(r, b, p)
    # In x.T @ g, the rows of x serve as they are for a right matrix. The zeros are often in g,
    # and x may fill its vectors better.
    may_turn = ~has_zeros & p.left_row.equals(1) & (p.depth >= TURNING_DEPTH)
    with b.when(may_turn, [has_zeros, b.constant(False, BOOL)]) as asked:
        has_right_zeros = is_sparse(r, b, turned)
        is_fuller = 8 * (p.columns + 1) * turned.pitch < 7 * p.rows * r.padded(p.columns)
        asked.carried = [has_right_zeros, has_right_zeros | is_fuller]
    is_skipping, turns = asked.carried
    chosen = Problem(*map(turns.select, turned, p))
    with b.when(is_skipping):
        b.call(r.define("sparse", multiply_sparse), chosen, None)
    with b.when(~is_skipping):
        multiply_dense(r, b, chosen)
    with b.when(turns):
        back = p._replace(right=turned.result, right_step=b.integer(1), right_column=turned.pitch)
        pack(r, b, back._replace(depth=p.rows))


#: A number counts the vectors that the columns of a narrow product take, at four lanes each.
WAYS: dict[str, Callable[..., None]] = {
    "multiply": _multiply_run,
    "round_and_multiply": multiply_pairs,
    **{f"multiply_by_terms{n}": functools.partial(narrow.by_terms, n) for n in (1, 2, 3)},
    **{f"multiply_by_rows{n}": functools.partial(narrow.by_rows, n) for n in (1, 2, 3)},
}
