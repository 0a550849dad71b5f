"""The kernel of a matrix product: its blocks, the routine for each, and the write-back."""

from __future__ import annotations

import math

from autograd.compiler.emit import routines
from autograd.compiler.emit.builder import Builder
from autograd.compiler.emit.matmul.narrow import GROUP
from autograd.compiler.emit.matmul.problem import BLOCK_ROWS, BLOCK_WIDTH, Problem
from autograd.compiler.emit.nest import Range, nest
from autograd.compiler.emit.point import Point, insist_on
from autograd.compiler.emit.values import Value
from autograd.compiler.ir.flat import Access, Factors, Flat

TILE_VECTORS = 4  # blocks are a multiple of this wide, or their tiles would be narrow
#: The terms or rows from which a narrow product pays, by the vectors that its columns take.
FEWEST_GROUPED = {1: 8, 2: 12, 3: 28}
STREAMED = 2**18  # elements; a matrix of so many is not in the cache
ROWS_AHEAD = 4  # how early a write-back asks for the rows of such a matrix


def emit_product(top: Point, factors: Factors) -> None:
    """Multiply block by block into the thread's memory, and run the stores over each block."""
    b, kernel = top.builder, top.kernel
    column, dtype = kernel.parallel - 1, factors.left.dtype
    widest = BLOCK_WIDTH // dtype.itemsize
    # The axis before the columns holds the rows, unless each point of it has its own right matrix.
    has_rows = column > (kernel.uncut is not None) and factors.right.offset.strides[column - 1] == 0
    row = column - 1 if has_rows else None

    def matrix(point: Point, _: list[Value]) -> None:
        top_row, end_row = (0, 1) if row is None else point.range(row)
        left_column, end_column = point.range(column)
        height = _equal_parts(b, end_row - top_row, BLOCK_ROWS, 1)
        width = _equal_parts(
            b, end_column - left_column, widest, TILE_VECTORS * b.target.lanes(dtype)
        )
        with (
            b.loop(top_row, end_row, height) as down,
            b.loop(left_column, end_column, width) as across,
        ):
            rows = down.index, b.smaller(end_row, down.index + height)
            columns: Range = across.index, b.smaller(end_column, across.index + width)
            if (
                isinstance(left_column, int)
                and isinstance(end_column, int)
                and end_column <= widest
            ):
                columns = left_column, end_column  # so the write-back knows its tail
            _block(point, factors, row, rows, columns)

    nest(top, range(column if row is None else row), matrix)


def _equal_parts(b: Builder, size: Value | int, most: int, unit: int) -> Value | int:
    """The length, in whole `unit`s, that cuts `size` into the fewest parts of up to `most`."""
    if isinstance(size, int):
        return unit * math.ceil(size / unit / math.ceil(size / most)) if size else most
    with b.when(size > most, [b.integer(most)]) as several:
        parts = (size + (most - 1)) / most
        several.carried = [((size + parts - 1) / parts + (unit - 1)) & -unit]
    return several.carried[0]


def _block(point: Point, factors: Factors, row: int | None, rows: Range, columns: Range) -> None:
    b, kernel, lanes = point.builder, point.kernel, point.vectors.lanes
    (left, right, _), dtype = factors, kernel.instructions[kernel.total].dtype
    column, depth = kernel.parallel - 1, kernel.parallel
    insist_on(dtype, left, right)

    def stride(matrix: Access, axis: int | None) -> Value:
        return b.integer(0 if axis is None else point.number(matrix.offset.strides[axis]))

    width, whole = b.integer(columns[1] - columns[0]), b.target.lanes(dtype)
    problem = Problem(
        left=b.at(point.address(left), rows[0] * stride(left, row), dtype),
        left_row=stride(left, row),
        left_step=stride(left, depth),
        right=b.at(point.address(right), columns[0] * stride(right, column), dtype),
        right_step=stride(right, depth),
        right_column=stride(right, column),
        result=point.scratch,
        pitch=(width + (whole - 1)) & -whole,
        rows=b.integer(rows[1] - rows[0]),
        columns=width,
        depth=b.integer(point.range(depth)[1]),
        scratch=point.scratch,
    )
    _multiply(point, factors, row, problem)

    streamed = [] if row is None else _streamed(kernel, row)

    def write_back(inner: Point, _: list[Value]) -> None:
        offset = inner.indices[column] - columns[0]
        if row is not None:
            offset += (inner.indices[row] - rows[0]) * problem.pitch
        for access in streamed:
            stride = inner.number(access.offset.strides[column - 1])
            b.prefetch(b.at(inner.address(access), stride * ROWS_AHEAD, access.dtype))
        inner.after(b.load(b.at(problem.result, offset, dtype), dtype, lanes)).store()

    ranges = {column: columns} if row is None else {row: rows, column: columns}
    nest(point, [*ranges], write_back, ranges=ranges)


def _multiply(point: Point, factors: Factors, row: int | None, problem: Problem) -> None:
    """Call the routine that suits the whole product, however threads have divided it."""
    b, kernel, (left, right, rounds) = point.builder, point.kernel, factors
    column, depth = kernel.parallel - 1, kernel.parallel
    columns, terms = kernel.extents[column], kernel.extents[depth]
    lanes, strides = b.target.lanes(left.dtype), left.offset.strides
    vectors = math.ceil(GROUP * columns / lanes) if isinstance(columns, int) else GROUP
    is_narrow = 0 < vectors < GROUP and b.target.masks_are_free

    def call(way: str) -> None:
        b.call(routines.name_of(way, left.dtype), problem, None)

    if rounds:
        call("round_and_multiply")
    elif is_narrow and strides[depth] == 1 and 1 in right.offset.strides[column:]:
        is_short = isinstance(terms, int) and terms < FEWEST_GROUPED[vectors]
        call("multiply" if is_short else f"multiply_by_terms{vectors}")
    elif is_narrow and row is not None and strides[row] == right.offset.strides[column] == 1:
        with b.when(is_tall := problem.rows >= FEWEST_GROUPED[vectors]):
            call(f"multiply_by_rows{vectors}")
        with b.when(~is_tall):
            call("multiply")
    else:
        call("multiply")


def _streamed(kernel: Flat, row: int) -> list[Access]:
    """Large matrices that a write-back reads. The processor cannot foresee such short rows."""
    extents = kernel.extents[row : kernel.parallel]
    if math.prod([n for n in extents if isinstance(n, int)]) < STREAMED:
        return []
    loads = [x.action for x in kernel.instructions if isinstance(x.action, Access)]
    return [x for x in loads if x.offset.strides[row] != 0 and x.offset.strides[row + 1] == 1]
