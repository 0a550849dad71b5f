"""Matrices made of blocks, of many factors, or of the axes of a tensor."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autograd.core.shapes import ShapeError, normalise_axes
from autograd.graph import Node, as_node
from autograd.ops.axes import moveaxis
from autograd.ops.elementwise import cast
from autograd.ops.joining import atleast_2d, concatenate, of_one_dtype
from autograd.ops.linalg.solving import inv, solve
from autograd.ops.shape import broadcast_to, product_of, ravel, reshape, shape_of

__all__ = ["block_diag"]


def block_diag(*blocks: Any) -> Node:
    """The matrix that has these on its diagonal, and zeros elsewhere. Stacks broadcast."""
    nodes = of_one_dtype(map(atleast_2d, blocks or [np.empty(0)]))
    stacks = [broadcast_to(False, shape_of(x)[:-2]) for x in nodes]
    stack, zero = shape_of(functools.reduce(operator.or_, stacks)), cast(0, nodes[0].dtype)
    ends = [*itertools.accumulate([shape_of(x)[-1] for x in nodes], initial=0)]
    rows = []
    for x, (start, end) in zip(nodes, itertools.pairwise(ends), strict=True):
        height, width = shape_of(x)[-2:]
        parts = (zero, start), (x, width), (zero, ends[-1] - end)
        rows.append(concatenate([broadcast_to(y, (*stack, height, n)) for y, n in parts], -1))
    return concatenate(rows, -2)


def multi_dot(arrays: Sequence[Any]) -> Node:
    """The product of matrices, in the order that takes least work. Either end may be a vector."""
    nodes = [*map(as_node, arrays)]
    if len(nodes) < 2 or {x.ndim for x in nodes} - {1, 2} or 1 in [x.ndim for x in nodes[1:-1]]:
        raise ShapeError("multi_dot takes two matrices or more, or vectors at the two ends")
    known = [nodes[0].shape[0] if nodes[0].ndim == 2 else 1, *[x.shape[0] for x in nodes[1:]]]
    known.append(nodes[-1].shape[1] if nodes[-1].ndim == 2 else 1)
    sizes = [1000 if size is None else size for size in known]  # such a size is usually a batch
    work, cuts = {(i, i + 1): 0 for i in range(len(nodes))}, {}
    for length in range(2, len(nodes) + 1):
        for i, k in zip(itertools.count(), range(length, len(nodes) + 1)):
            work[i, k], cuts[i, k] = min(
                (work[i, j] + work[j, k] + sizes[i] * sizes[j] * sizes[k], j)
                for j in range(i + 1, k)
            )

    def product(i: int, k: int) -> Node:
        return nodes[i] if k == i + 1 else product(i, cuts[i, k]) @ product(cuts[i, k], k)

    return product(0, len(nodes))


def _as_matrix(a: Node, leading: int) -> Node:
    sizes = shape_of(a)
    return reshape(a, (product_of(sizes[:leading]), product_of(sizes[leading:])))


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Node:
    a, b = as_node(a), as_node(b)
    moved = normalise_axes(axes or (), a.ndim)
    a = moveaxis(a, moved, range(-len(moved), 0))
    return reshape(solve(_as_matrix(a, b.ndim), ravel(b)), shape_of(a)[b.ndim :])


def tensorinv(a: Any, ind: int = 2) -> Node:
    if ind <= 0:
        raise ValueError(f"ind must be above 0, not {ind}")
    sizes = shape_of(a := as_node(a))
    return reshape(inv(_as_matrix(a, ind)), sizes[ind:] + sizes[:ind])
