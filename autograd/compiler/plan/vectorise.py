"""Which axis of a kernel runs along the lanes of a vector, and how many lanes there are."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autograd.compiler.ir.flat import Access, Flat, Fold, Integer, Vectors
from autograd.compiler.ir.steps import SCATTERING, Mode
from autograd.rewrite.simplify import LONG_SUM

FEW_ROWS = 4
STALLED = 5  # times slower are turns that cannot overlap
SEVERAL_TOTALS = 24  # terms; the processor overlaps shorter sums with what follows


def vectorise(kernel: Flat, extents: Sequence[int], vector_bytes: int) -> Vectors:
    """The cheapest choice, by a count of instructions."""
    if kernel.is_product:
        column, dtype = kernel.parallel - 1, kernel.instructions[kernel.total].dtype
        return Vectors(column, _no_wider(vector_bytes // dtype.itemsize, kernel.extents[column]))
    axes = [axis for axis in reversed(range(len(extents))) if _is_safe(kernel, axis)]
    choices = [*[Vectors(axis, _lanes(kernel, axis, vector_bytes)) for axis in axes], Vectors()]
    best = min(choices, key=lambda choice: _instructions(kernel, extents, choice, vector_bytes))
    terms, lanes, totals = math.prod(extents[kernel.parallel :]), best.lanes, 1
    if best.axis is not None:
        size, reduced = extents[best.axis], best.axis >= kernel.parallel
        if size <= FEW_ROWS:  # of a size that is fed, too: whole vectors are slow to rearrange
            lanes = min(lanes, FEW_ROWS)
        # Each addition waits for the one before, so a light reduction keeps several totals going.
        # They also share the cost of beginning a short one.
        is_light = kernel.total >= 0 and kernel.cost < 24
        while is_light and lanes < 4 * best.lanes and size >= lanes * (8 if reduced else 2):
            lanes *= 2
        if not reduced and terms >= SEVERAL_TOTALS and _is_light_sum(kernel):
            totals = 4 * best.lanes // max(lanes, best.lanes)
            terms = math.ceil(terms / totals)
    if best.axis is not None and best.axis >= kernel.parallel:
        terms = terms // extents[best.axis] * math.ceil(extents[best.axis] / lanes) if terms else 0
    return Vectors(best.axis, lanes, terms > LONG_SUM, totals)


def _is_light_sum(kernel: Flat) -> bool:
    """Over one axis, and with so little work for each term that its additions set the pace."""
    action = kernel.instructions[kernel.total].action
    is_sum = isinstance(action, Fold) and action.combine.name == "add" and kernel.mode is Mode.SET
    work = sum(x.cost for n, x in enumerate(kernel.instructions) if _is_for_each_term(kernel, n))
    return is_sum and len(kernel.extents) == kernel.parallel + 1 and work < 12


def _is_for_each_term(kernel: Flat, number: int) -> bool:
    """Whether an instruction runs in the innermost loops, and not once for each result."""
    reduced_axes = (1 << len(kernel.extents)) - (1 << kernel.parallel)
    has_results = kernel.total >= 0 and kernel.mode is not Mode.RUNNING
    varies = bool(kernel.instructions[number].axes & reduced_axes)
    return varies or number == kernel.total or not has_results


def _is_safe(kernel: Flat, axis: int) -> bool:
    """Whether the lanes neither add to one place nor need each other's running totals."""
    if kernel.mode is Mode.RUNNING:
        return axis < kernel.parallel
    if kernel.uncut is not None:  # pieces differ in length
        return axis > 0
    return kernel.mode not in SCATTERING or all(
        access.offset.strides[axis] != 0 and not kernel.varies_by_index(access, axis)
        for access, _ in kernel.writes
    )


def _lanes(kernel: Flat, axis: int, vector_bytes: int) -> int:
    dtypes = [i.dtype for i in kernel.instructions if i.axes >> axis & 1]
    dtypes += [write.access.dtype for write in kernel.writes]
    widest = max([d.itemsize for d in dtypes if d.kind == "f"] or [d.itemsize for d in dtypes])
    return _no_wider(vector_bytes // max(widest, 4), kernel.extents[axis])


def _no_wider(lanes: int, extent: Integer) -> int:
    """Vectors that reached into the next rows would have each load wait for the store before it."""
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
            access.offset.strides[axis] or kernel.varies_by_index(access, axis)
        ):
            return 1
        stride = kernel.near_stride(access, axis, vector_bytes)
        return 4 + 2 * choice.lanes if stride is None else 1 if stride == 1 else 3 * abs(stride)

    costs = [moving(i.action) if type(i.action) is Access else i.cost for i in kernel.instructions]
    each_term = sum(cost for n, cost in enumerate(costs) if _is_for_each_term(kernel, n))
    if choice.axis is not None and choice.axis >= kernel.parallel:
        ending = 3 * math.log2(choice.lanes)
    else:
        ending = sum(moving(write.access) for write in kernel.writes)
    points, terms = math.prod(turns[: kernel.parallel]), math.prod(turns[kernel.parallel :])
    each_result = sum(costs) - each_term + ending
    if _stalls(kernel, extents, choice.axis):
        each_result *= STALLED
    return points * (terms * (2 + each_term) + each_result)


def _stalls(kernel: Flat, extents: Sequence[int], axis: int | None) -> bool:
    """Whether a turn loads from between the lanes that the last one stored, and so waits for it."""
    if axis is None or math.prod(extents[axis + 1 : kernel.parallel]) == 1:
        return False
    loads = {x.action for x in kernel.instructions if type(x.action) is Access}
    return any(access in loads and access.offset.strides[axis] != 1 for access, _ in kernel.writes)
