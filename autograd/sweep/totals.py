"""Adding up the terms of one node's gradient."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from autograd.core.provenance import on_behalf_of
from autograd.graph import Node
from autograd.ops.axes import Transpose, moveaxis
from autograd.ops.indexing import FEW_PARTS, WHOLE, ScatterAdd, Unslice, slices_of
from autograd.ops.joining import concatenate
from autograd.ops.shape import (
    Positions,
    as_rows,
    broadcast_to,
    product_of,
    ravel,
    reshape,
    shape_of,
)


class Term(NamedTuple):
    """What input number `place` of `child` adds to that input's gradient."""

    grad: Any  # a node, or None for zero
    child: Node
    place: int


def total(terms: Sequence[Term]) -> Node:
    """The sum. Its cost follows the sizes of the parts, if the terms are gradients of parts."""
    terms = [term for term in terms if term.grad is not None]
    first, *others = terms if len(terms) <= FEW_PARTS else _with_parts_joined(terms)
    result: Node = first.grad
    for term in others:
        with on_behalf_of(term.child, derivative=True):
            result = result + term.grad
    return result


def _with_parts_joined(terms: Sequence[Term]) -> list[Term]:
    """The gradient of z[i] is as large as z, and nearly all zeros. Many can share one array."""
    groups: dict[Hashable, list[Term]] = defaultdict(list)
    for term in terms:
        groups[_kind_of_part(term.grad)].append(term)
    joined = []
    for kind, group in groups.items():
        if kind is None or len(group) <= FEW_PARTS:
            joined += group
            continue
        with on_behalf_of(group[0].child, derivative=True):
            joined.append(group[0]._replace(grad=_joined([term.grad for term in group])))
    return joined


def _kind_of_part(grad: Node) -> Hashable:
    """Equal for gradients that can be joined, and None for one that is not mostly zeros."""
    op = grad.op
    if isinstance(op, Transpose):
        inner = _kind_of_part(grad.inputs[0])
        return inner and (inner, op.axes)
    if isinstance(op, ScatterAdd):
        return ScatterAdd, len(op.operands(grad.inputs))
    if not isinstance(op, Unslice):
        return None
    axes = _sliced_axes(op)
    part, whole = ([x.shape[axis] for axis in axes] for x in (grad.inputs[0], grad))
    if None in whole:  # of a size that is fed, a slice with both its ends counted from one end
        small = any(None not in span[:2] and span[0] * span[1] >= 0 for span in op.spans)  # type: ignore[operator]
    else:
        small = math.prod(part) * FEW_PARTS <= math.prod(whole)  # type: ignore[arg-type]
    return (Unslice, axes) if small and axes else None


def _sliced_axes(op: Unslice) -> tuple[int, ...]:
    return tuple([axis for axis, span in enumerate(op.spans) if span != WHOLE])


def _joined(parts: list[Node]) -> Node:
    op = parts[0].op
    if isinstance(op, Transpose):
        return op(_joined([part.inputs[0] for part in parts]))
    return _joined_slices(parts) if isinstance(op, Unslice) else _joined_scatters(parts)


def _joined_slices(parts: list[Any]) -> Node:
    axes = _sliced_axes(parts[0].op)
    front, sizes = range(len(axes)), parts[0].op.extents(parts[0].inputs)
    cut = [sizes[axis] for axis in axes]
    rest = [size for axis, size in enumerate(sizes) if axis not in axes]
    known = all(isinstance(size, int) for size in cut)
    positions: Any = np.arange(math.prod(cut)).reshape(cut) if known else Positions.to(cut)
    places = [positions[slices_of([x.op.spans[axis] for axis in axes])].ravel() for x in parts]
    rows = [as_rows(moveaxis(x.inputs[0], axes, front), len(axes)) for x in parts]

    in_order = sorted(range(len(parts)), key=lambda i: places[i][:1].tolist()) if known else []
    if known and np.array_equal(np.concatenate([places[i] for i in in_order]), positions.ravel()):
        whole = concatenate([rows[i] for i in in_order])
    else:
        whole = ScatterAdd.to([product_of(cut), *rest], concatenate(rows), np.concatenate(places))
    return moveaxis(whole if len(axes) == 1 else reshape(whole, cut + rest), front, axes)


def _joined_scatters(parts: list[Any]) -> Node:
    columns = []
    for part in parts:
        values, *indices = part.op.operands(part.inputs)
        leading = values.ndim - part.ndim + len(indices)
        spread = [ravel(broadcast_to(index, shape_of(values)[:leading])) for index in indices]
        columns.append([as_rows(values, leading), *spread])
    shape = parts[0].op.extents(parts[0].inputs)
    return ScatterAdd.to(shape, *map(concatenate, zip(*columns, strict=True)))
