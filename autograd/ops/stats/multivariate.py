"""Distributions of a vector."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autograd.core.shapes import ShapeError, compatible
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import cast, require
from autograd.ops.exponential import log
from autograd.ops.joining import concatenate
from autograd.ops.linalg import cholesky, solve_triangular
from autograd.ops.selection import diagonal
from autograd.ops.shape import as_rows, held_to, reshape, shape_of
from autograd.ops.special.gammas import gammaln
from autograd.ops.special.logarithms import xlogy
from autograd.ops.stats.base import WithDensity, as_floats

__all__ = ["dirichlet", "multivariate_normal"]


@WithDensity
def dirichlet(x: Node, alpha: Node) -> Node:
    """As in SciPy, a point's shares lie along the first axis, and the last may be left out."""
    x, alpha = as_floats(x, alpha)
    if alpha.ndim != 1 or not x.ndim:
        raise ShapeError(f"dirichlet needs points with axes and one vector, not {x} and {alpha}")
    if x.shape[0] is not None and x.shape[0] + 1 == alpha.shape[0]:
        x = concatenate([x, 1 - reduce.sum(x, 0, keepdims=True)])
    x, total = held_to(x, 0, alpha.size), reduce.sum(x, 0)
    on_simplex = ~(abs(total - 1) > np.finfo(x.dtype).eps ** 0.5)
    alpha = require(alpha, ~(alpha <= 0), "dirichlet's alpha must be positive, unlike {}", alpha)
    powers = require(alpha - 1, on_simplex, "a point's shares add up to {}, not to 1", total)
    powers = require(powers, ~(x < 0), "the share {} is negative", x)
    constant = gammaln(reduce.sum(alpha)) - reduce.sum(gammaln(alpha))
    return reduce.sum(xlogy(expand_dims(powers, range(1, x.ndim)), x), 0) + constant


def _deviations(x: Node, mean: Node | None, cov: Node) -> Node:
    """The points less the mean, with their coordinates along the last axis."""
    sizes = [shape_of(y)[-1] for y in (cov, mean) if y is not None and y.ndim] or [1]
    size = next((n for n in sizes if isinstance(n, int)), sizes[0])
    if isinstance(size, int) and size == 1 and x.ndim < 2:
        x = expand_dims(x, -1)  # in one dimension, a vector holds several points
    if not x.ndim or not compatible(x.shape[-1:], (size if isinstance(size, int) else None,)):
        raise ShapeError(f"the last axis of {x} must have the size of the mean and the covariance")
    x = held_to(x, -1, size)
    return x if mean is None else x - (held_to(mean, -1, size) if mean.ndim else mean)


def _whitened(deviations: Node, factor: Node) -> Node:
    if factor.ndim > 2:
        return solve_triangular(factor, expand_dims(deviations, -1), lower=True)[..., 0]
    columns = as_rows(deviations, deviations.ndim - 1).T  # one solve serves all the points
    return reshape(solve_triangular(factor, columns, lower=True).T, shape_of(deviations))


@WithDensity
def multivariate_normal(x: Any, mean: Any = None, cov: Any = 1) -> Node:
    """`cov` is a variance, a vector of them, or matrices of which the lower triangles are read."""
    x, centre, cov = as_floats(x, 0 if mean is None else mean, cov)
    deviations = _deviations(x, None if mean is None else centre, cov)
    size = cast(shape_of(deviations)[-1], x.dtype)
    if cov.ndim < 2:
        cov = require(cov, ~(cov <= 0), "the variance {} is not positive", cov)
        squares = deviations * deviations / cov
        log_det = reduce.sum(log(cov)) if cov.ndim else size * log(cov)
    else:
        factor = cholesky(cov)
        squares = _whitened(deviations, factor) ** 2
        log_det = 2 * reduce.sum(log(diagonal(factor, 0, -2, -1)), -1)
    return (reduce.sum(squares, -1) + log_det + size * math.log(2 * math.pi)) * -0.5
