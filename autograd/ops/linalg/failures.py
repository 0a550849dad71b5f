"""Saying which matrix of a stack could not be factored."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from autograd.core.arrays import Array

#: Another order of rounding may well meet a pivot of 0, in a matrix with this condition number.
HOPELESS = 1e13

_strict = ContextVar("strict", default=False)


@contextmanager
def refusing_near_failures() -> Iterator[None]:
    """Compiled code rounds differently, so it may fail alone. In this block, NumPy does too."""
    token = _strict.set(True)
    try:
        yield
    finally:
        _strict.reset(token)


def failure(matrices: Array, number: Any, complaint: str) -> LinAlgError:
    """The error for the matrix that has this number in the flattened stack."""
    place = [*map(int, np.unravel_index(number, matrices.shape[:-2]))]
    return LinAlgError(f"{f'matrix {place} of the stack' if place else 'the matrix'} {complaint}")


def spread_nan(matrices: Array) -> Array:
    """Fill each matrix that has a NaN with it, or LAPACK may find a pivot of 0 beside that."""
    return np.where(np.isnan(matrices).any((-2, -1), keepdims=True), np.nan, matrices)


def unless_singular(solver: Callable[..., Array], matrices: Array, *right: Array) -> Array:
    """What `solver` gives, or an error that names the first singular matrix without a NaN."""
    with naming_failures(matrices, lambda some: np.linalg.inv(spread_nan(some)), "is singular"):
        try:
            return solver(matrices, *right)
        except LinAlgError:
            return solver(spread_nan(matrices), *right)


@contextmanager
def naming_failures(
    matrices: Array, factor: Callable[[Array], Any], complaint: str, symmetric: bool = False
) -> Iterator[None]:
    """If the block fails, raise for the first of the matrices on which `factor` does."""
    try:
        yield
    except LinAlgError:
        stack, first = matrices.reshape(-1, *matrices.shape[-2:]), 0
        while half := len(stack) // 2:
            try:
                factor(stack[:half])
                stack, first = stack[half:], first + half
            except LinAlgError:
                stack = stack[:half]
        raise failure(matrices, first, complaint) from None
    if _strict.get() and matrices.size:
        read = np.tril(matrices) + np.tril(matrices, -1).mT if symmetric else matrices
        condition = np.ravel(np.linalg.cond(read.astype("float64"), 1))
        if (condition > HOPELESS).any():
            raise failure(matrices, np.nanargmax(condition), f"{complaint}, to within rounding")
