"""Which axis of a kernel runs along the lanes of a vector, and how many lanes there are."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from autograd.compiler.plan.flatten import Access, Flat
from autograd.compiler.plan.steps import cost
from autograd.rewrite.simplify import LONG_SUM


class Vectors(NamedTuple):
    axis: int | None = None
    lanes: int = 1
    #: Whether float32 sums have so many terms that their totals must be kept in float64.
    long_sums: bool = False


def vectorise(kernel: Flat, extents: Sequence[int], vector_bytes: int) -> Vectors:
    """The cheapest choice, by a count of instructions."""
    if kernel.is_product:
        dtype = next(i.dtype for i in kernel.instructions if i.op == "product")
        return Vectors(kernel.parallel - 1, vector_bytes // dtype.itemsize)
    axes = [axis for axis in reversed(range(len(extents))) if _is_safe(kernel, axis)]
    choices = [Vectors(axis, _lanes(kernel, axis, vector_bytes)) for axis in axes]
    best = min(
        [*choices, Vectors()],
        key=lambda choice: _instructions(kernel, extents, choice, vector_bytes),
    )
    terms, lanes = math.prod(extents[kernel.parallel :]), best.lanes
    if best.axis is not None and terms > 16 and sum(cost(i.op) for i in kernel.instructions) < 24:
        # Each addition waits for the one before, so a light reduction keeps several totals going.
        size, reduced = extents[best.axis], best.axis >= kernel.parallel
        while lanes < 4 * best.lanes and size >= lanes * (8 if reduced else 2):
            lanes *= 2
    if best.axis is not None and best.axis >= kernel.parallel:
        terms = terms // extents[best.axis] * math.ceil(extents[best.axis] / lanes) if terms else 0
    return Vectors(best.axis, lanes, terms > LONG_SUM)


def _varies_by_index(kernel: Flat, access: Access, axis: int) -> bool:
    return any(kernel.instructions[term].axes >> axis & 1 for term, _ in access.offset.terms)


def near_stride(kernel: Flat, access: Access, axis: int, vector_bytes: int) -> int | None:
    """The stride along `axis`, if it is so small that whole vectors can be moved and shuffled."""
    stride = access.offset.strides[axis]
    if not isinstance(stride, int) or _varies_by_index(kernel, access, axis):
        return None
    # Other strides than 1 need masks, which are cheap only on the processors with 64-byte vectors.
    return stride if stride == 1 or (vector_bytes == 64 and 0 < abs(stride) <= 4) else None


def _is_safe(kernel: Flat, axis: int) -> bool:
    """Whether the lanes neither add to one place nor need each other's running totals."""
    if kernel.is_running:
        return axis < kernel.parallel
    if kernel.uncut is not None:  # pieces differ in length
        return axis > 0
    return all(
        access.offset.strides[axis] != 0 and not _varies_by_index(kernel, access, axis)
        for access, _, mode in kernel.stores
        if mode == "add"
    )


def _lanes(kernel: Flat, axis: int, vector_bytes: int) -> int:
    dtypes = [i.dtype for i in kernel.instructions if i.axes >> axis & 1]
    dtypes += [access.dtype for access, _, _ in kernel.stores]
    widest = max([d.itemsize for d in dtypes if d.kind == "f"] or [d.itemsize for d in dtypes])
    lanes, extent = vector_bytes // max(widest, 4), kernel.extents[axis]
    return min(lanes, 1 << max(extent - 1, 0).bit_length()) if isinstance(extent, int) else lanes


def _instructions(
    kernel: Flat, extents: Sequence[int], choice: Vectors, vector_bytes: int
) -> float:
    turns = [
        math.ceil(n / choice.lanes) if axis == choice.axis else n for axis, n in enumerate(extents)
    ]

    def moving(access: Access) -> float:
        axis = choice.axis
        if axis is None or not (
            access.offset.strides[axis] != 0 or _varies_by_index(kernel, access, axis)
        ):
            return 1
        stride = near_stride(kernel, access, axis, vector_bytes)
        return 4 + 2 * choice.lanes if stride is None else 1 if stride == 1 else 3 * abs(stride)

    body = 2 + sum(moving(i.detail) if i.op == "load" else cost(i.op) for i in kernel.instructions)
    if choice.axis is not None and choice.axis >= kernel.parallel:
        ending = 3 * math.log2(choice.lanes)
    else:
        ending = sum(moving(access) for access, _, _ in kernel.stores)
    return math.prod(turns[: kernel.parallel]) * (
        math.prod(turns[kernel.parallel :]) * body + ending
    )
