"""How variables vary together."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autograd.core.arrays import FLOAT64
from autograd.core.precision import precision
from autograd.core.shapes import ShapeError
from autograd.graph import Node, as_node
from autograd.ops import reduce
from autograd.ops.arithmetic import clip, maximum, sqrt
from autograd.ops.axes import squeeze
from autograd.ops.elementwise import cast, require, stop_gradient
from autograd.ops.joining import atleast_2d, concatenate
from autograd.ops.selection import diagonal
from autograd.ops.shape import held_like, shape_of
from autograd.ops.statistics import average

__all__ = ["corrcoef", "cov"]


def _variables(x: Any, rowvar: bool) -> Node:
    """With a row for each variable."""
    node = as_node(x)
    if node.ndim > 2:
        raise ShapeError(f"the observations are a vector or a matrix, unlike {node}")
    rows: Node = node.T if node.ndim == 2 and not rowvar else atleast_2d(node)
    return rows


def _weights(given: Any, rows: Node) -> Node:
    weights = held_like(cast(given, rows.dtype), reduce.sum(rows, 0))
    return require(weights, ~(weights < 0), "the weight {} is negative", weights)


@precision(None)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: DTypeLike | None = None,
) -> Node:
    """The covariances of the rows, or of the columns unless `rowvar`. `y` has more of them.

    `fweights` say how often each observation was made, and `aweights` how reliable it is.
    """
    rows = concatenate([_variables(x, rowvar) for x in (m, y) if x is not None])
    rows = cast(rows, FLOAT64 if dtype is None else dtype)
    lost = int(not bias) if ddof is None else ddof
    often, reliable = (1 if w is None else _weights(w, rows) for w in (fweights, aweights))
    weights: Any = often * reliable
    if isinstance(weights, Node):
        centred, total = rows - average(rows, 1, weights, keepdims=True), reduce.sum(weights)
        freedom = total - lost * reduce.sum(weights * reliable) / total
        products = (centred * weights) @ centred.T
    else:
        centred = rows - reduce.mean(rows, 1, keepdims=True)
        freedom, products = cast(shape_of(rows)[1] - lost, rows.dtype), centred @ centred.T
    return squeeze(products / maximum(freedom, 0))


def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: DTypeLike | None = None) -> Node:
    """The covariances, over the products of the standard deviations."""
    covariances = cov(x, y, rowvar, dtype=dtype)
    if not covariances.ndim:
        return covariances / covariances
    deviations = sqrt(diagonal(covariances))
    ratios = covariances / deviations[:, np.newaxis] / deviations[np.newaxis]
    return ratios + stop_gradient(clip(ratios, -1, 1) - ratios)  # only rounding passes 1
