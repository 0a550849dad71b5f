"""The shift and the scale that standardise each column."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

import autograd as ag
from nn.data.inputs import Gather
from nn.data.mapped import Rows, blocks


def mean_and_scale(
    array: Rows, dtypes: Iterable[Any], what: str, gather: Gather = lambda own: [own]
) -> tuple[Any, Any, Any]:
    """Each column's mean, scale and largest magnitude. `dtypes` are those that the columns had.

    The scale is the standard deviation, or 1 for a column that differs only by rounding. With
    `gather`, the rows are those of all processes.
    """
    mean, spread, largest = _moments(array, gather)
    rounding = np.squeeze([_rounding(dtype) for dtype in dtypes])
    if (largest / 2 + np.abs(mean) / 2 > np.finfo("float64").max / 2).any():
        raise ValueError(f"{what} is too large to be centred in float64: scale it down first")
    return mean, np.where(spread <= 2 * rounding * np.abs(mean), 1, spread), largest


def _moments(array: Rows, gather: Gather) -> tuple[ag.Array, ag.Array, ag.Array]:
    """Each column's mean, standard deviation and largest magnitude, a block of rows at a time."""

    def wide_blocks() -> Iterator[ag.Array]:
        return (np.array(block, np.float64, order="C") for _, block in blocks(array))

    def average(term: Callable[[ag.Array], ag.Array]) -> Any:
        total = sum(term(block / unit).sum(axis=0) for block in wide_blocks())
        return sum(gather(total)) / sum(gather(len(array)))

    largest = functools.reduce(np.maximum, (abs(block).max(axis=0) for block in wide_blocks()))
    largest = functools.reduce(np.maximum, gather(largest))
    # In units of a power of two near the largest, no sum or square overflows or vanishes.
    unit = np.ldexp(1.0, np.frexp(largest)[1] - 1)
    first = gather(array[:1][0])[0] / unit  # distances from it are exact for a constant column
    mean = first + average(lambda block: block - first)
    return mean * unit, np.sqrt(average(lambda block: (block - mean) ** 2)) * unit, largest


def _rounding(dtype: Any) -> float:
    """The relative error of a value of this type, which may be one of pandas'."""
    if dtype.kind != "f":
        return 0.0
    return float(np.finfo("float32" if dtype.itemsize < 8 else "float64").eps)
