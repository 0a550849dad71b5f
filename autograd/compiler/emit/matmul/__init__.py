"""The routine that multiplies one block of a matrix product. All products of a dtype share it."""

from __future__ import annotations

from autograd.compiler.emit.builder import Builder, Code
from autograd.compiler.emit.matmul.dense import multiply_dense
from autograd.compiler.emit.matmul.problem import PARTIAL_SUMS, Problem, Routines
from autograd.compiler.emit.matmul.sparse import is_sparse, multiply_sparse
from autograd.compiler.target import Target
from autograd.core.arrays import DType

RUN = 1024  # terms; longer sums are added up run by run, which keeps them accurate in float32


def emit_multiply(name: str, dtype: DType, target: Target) -> dict[str, Code]:
    routines = Routines(dtype, target)
    routines.define(name, _multiply)
    return routines.functions


def _multiply(r: Routines, b: Builder, p: Problem) -> None:
    partial = b.at(p.scratch, PARTIAL_SUMS)
    with b.loop(0, p.depth, RUN) as run:
        later = run.index > 0
        part = r.deeper(b, p, run.index, RUN)._replace(result=later.select(partial, p.result))
        sparse = is_sparse(r, b, part)
        with b.when(sparse):
            b.call(r.define("sparse", multiply_sparse), part, None)
        with b.when(~sparse):
            multiply_dense(r, b, part)
        with b.when(later), b.loop(0, p.rows * p.pitch, r.lanes) as vector:
            total, term = (b.at(block, vector.index, r.dtype) for block in (p.result, partial))
            b.store(total, b.load(total, r.dtype, r.lanes) + b.load(term, r.dtype, r.lanes))
