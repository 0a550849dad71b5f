"""When a long sum is made in pieces, which threads compute apart and a second kernel adds up.

Only shapes decide, so the result does not depend on the number of threads. The gain is mostly in
data that need not move between cores: a thread sums the rows of a batch that it has just computed.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

SHORTEST = 128  # terms; a shorter axis is never cut
LENGTH = 256  # terms in a piece, unless that would make more than MOST pieces
MOST = 64
FEW = 16  # pieces
VAST = 2**21  # elements read
WORTHWHILE = 2**12  # elements read
LARGE_MATRIX = 3 * 2**15  # bytes; each thread keeps to a part of such a matrix, in its own cache


def piece_length(size: int) -> int:
    """All sums over one size are cut alike, so that they can share a strand."""
    count = 2 * ((size + (2 * LENGTH - 1)) // (2 * LENGTH))  # even, for two threads
    if count <= MOST:
        return (size + count - 1) // count
    return (size + (16 * MOST - 1)) // (16 * MOST) * 16


def cut_of_reduction(shape: Sequence[int], axes: Sequence[int]) -> tuple[int, int] | None:
    """The axis to cut, and the length of a piece.

    It is the rows, or else the longest axis if there are few results to share out.
    """
    elements, terms = math.prod(shape), math.prod(shape[axis] for axis in axes)
    longest = max(axes, key=lambda axis: shape[axis])
    has_few_results = elements >= 16 * WORTHWHILE and terms * terms >= 32 * elements
    by_rows = 0 in axes and shape[0] >= SHORTEST and elements >= WORTHWHILE
    axis = 0 if by_rows else longest
    # However short its axes are, a very large sum needs enough pieces for many threads.
    if elements >= VAST and elements < FEW * FEW * terms and shape[axis] <= (FEW - 2) * LENGTH:
        axis = next((axis for axis in axes if shape[axis] >= FEW), longest)
        if shape[axis] > 2:  # there must be several pieces, of several terms
            return axis, max(2, (shape[axis] + (FEW - 1)) // FEW)
        return None
    if by_rows or (has_few_results and shape[axis] >= SHORTEST):
        return axis, piece_length(shape[axis])
    return None


def length_over_batch(rows: int, depth: int, columns: int) -> int | None:
    """For a product whose depth runs over a batch, if the pieces are smaller than the factors."""
    read = depth * (rows + columns)
    if depth < SHORTEST or read < WORTHWHILE:
        return None
    length = piece_length(depth)
    return length if 2 * math.ceil(depth / length) * rows * columns <= read else None


def length_over_weights(rows: int, depth: int, row_bytes: int) -> int | None:
    """For a few rows times a large variable: a thread reads the rows of it that it will update."""
    if depth < max(SHORTEST, 2.5 * rows) or depth * row_bytes < LARGE_MATRIX:
        return None
    count = 2 if depth < 16 * rows else 4
    return (depth + count - 1) // count
