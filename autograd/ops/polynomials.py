"""Polynomials as vectors of coefficients, highest power first. Leading zeros are never dropped."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from autograd.core.shapes import ShapeError
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import add
from autograd.ops.axes import expand_dims, moveaxis
from autograd.ops.creation import zeros
from autograd.ops.elementwise import cast, stop_gradient
from autograd.ops.joining import atleast_1d, concatenate, stack, unstack
from autograd.ops.linalg import lstsq, norm
from autograd.ops.rearranging import flip
from autograd.ops.shape import Extent, Positions, held_like, larger, ones_like, shape_of
from autograd.ops.slopes import nonzero
from autograd.ops.windows import convolve

__all__ = [
    "poly", "polyadd", "polyder", "polyfit", "polyint", "polymul", "polysub", "polyval", "vander",
]  # fmt: skip

UNROLLED = 64  # up to so many coefficients, each has nodes of its own, and no power is taken


def _vector(x: Any) -> Node:
    node: Node = atleast_1d(x)
    if node.ndim != 1:
        raise ShapeError(f"expected a vector, not {node}")
    return node


def _powers(x: Node, count: Extent) -> Node:
    """1, x, x^2, ... along a new last axis."""
    if isinstance(count, Node) or not 0 < count <= UNROLLED:
        return expand_dims(x, -1) ** cast(Positions.to([1] * x.ndim + [count]), x.dtype)
    powers = [ones_like(x)]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return stack(powers, -1)


def polyval(p: Any, x: Any) -> Node:
    """The polynomial at `x`. Further axes of `p` broadcast against those of `x`."""
    p = as_node(p)
    if not p.ndim:
        raise ShapeError(f"polyval needs a vector of coefficients, not {p}")
    count = shape_of(p)[0]
    if isinstance(count, Node) or count > UNROLLED:
        x, coefficients = add.promote([x, moveaxis(flip(p, 0), 0, -1)])
        terms = expand_dims(coefficients, range(1 + x.ndim - p.ndim)) * _powers(x, count)
        return reduce.sum(terms, -1, terms.dtype)
    x, p = add.promote([x, p])
    first, *others = unstack(p) or [cast(0, p.dtype)]
    total = first * ones_like(x)
    for coefficient in others:
        total = total * x + coefficient
    return as_node(total)


def vander(x: Any, N: Extent | None = None, increasing: bool = False) -> Node:
    """A row of `N` powers for each element, highest first unless `increasing`."""
    x = _vector(x)
    x = cast(x, "float64") if x.dtype.kind == "f" else reduce.widened(x)
    powers = _powers(x, x.size if N is None else N)
    return powers if increasing else flip(powers, -1)


def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = None) -> Node:
    """The polynomial of degree `deg` nearest to the points, for each column of `y`.

    The weights `w` multiply the errors, before those are squared.
    """
    powers, y = vander(reduce.as_float(x), deg + 1), as_node(y)
    if w is not None:
        w = held_like(as_node(w), powers[:, 0])
        powers, y = powers * w[:, None], y * expand_dims(w, range(1, y.ndim))
    lengths = nonzero(norm(stop_gradient(powers), axis=0))  # powers differ hugely in size
    if rcond is None:
        rcond = shape_of(powers)[0] * float(np.finfo(powers.dtype).eps)
    return lstsq(powers / lengths, y, rcond)[0] / expand_dims(lengths, range(1, y.ndim))


def _exponents(p: Node) -> Node:
    return flip(Positions.to(shape_of(p)))


def _times(m: int, name: str) -> range:
    if operator.index(m) < 0:
        raise ValueError(f"the order of {name} cannot be negative, and is {m}")
    return range(m)


def polyder(p: Any, m: int = 1) -> Node:
    """The coefficients of derivative number `m`."""
    result = _vector(p)
    for _ in _times(m, "polyder"):
        result = (result * _exponents(result))[:-1]
    return result


def polyint(p: Any, m: int = 1, k: Any = None) -> Node:
    """The coefficients of integral number `m`, with the constants `k`, which are 0 by default."""
    result, constants = _vector(p), _vector(0.0 if k is None else k)
    for turn in _times(m, "polyint"):
        constant = constants if constants.shape == (1,) else constants[turn][None]
        result = concatenate([result / (_exponents(result) + 1), constant])
    return result


def _of_one_length(first: Any, second: Any) -> list[Node]:
    both = _vector(first), _vector(second)
    length = larger(both[0].size, both[1].size)
    return [concatenate([zeros([length - p.size], p.dtype), p]) for p in both]


def polyadd(a1: Any, a2: Any) -> Node:
    first, second = _of_one_length(a1, a2)
    return first + second


def polysub(a1: Any, a2: Any) -> Node:
    first, second = _of_one_length(a1, a2)
    return first - second


def polymul(a1: Any, a2: Any) -> Node:
    return convolve(a1, a2)


def poly(roots: Any) -> Node:
    """The coefficients of the product of x - root, over a vector of roots of known length."""
    roots = reduce.as_float(_vector(roots))
    zero = zeros(1, roots.dtype)
    result = zero + 1
    for root in unstack(roots):
        result = concatenate([result, zero]) - concatenate([zero, root * result])
    return result
