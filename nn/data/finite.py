"""Whether arrays hold only finite numbers. Very large ones are looked at by all threads."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

import autograd as ag

_PART = 2**21  # entries
_FEWEST_PARTS = 8  # that are worth loading compiled code for


def is_finite(array: ag.Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)  # `all` is slow to start


def are_finite(nodes: Iterable[ag.Node]) -> ag.Node:
    return ag.as_node(sum(ag.sum(x * 0) for x in nodes) == 0)  # 0 times an infinity is NaN


def is_vast_and_finite(array: Any) -> bool:
    """False also where this quick way does not apply."""
    is_vast = type(array) is np.ndarray and array.size >= _FEWEST_PARTS * _PART
    if not (is_vast and array.flags.c_contiguous and array.flags.aligned and ag.has_compiler()):
        return False
    parts, rest = np.split(array.ravel(), [array.size // _PART * _PART])
    check = _check_of_a_part(array.dtype)
    return bool(check.scan(parts.reshape(-1, _PART), over=check.inputs).all()) and is_finite(rest)


@functools.cache
def _check_of_a_part(dtype: Any) -> ag.Function:
    part = ag.placeholder((_PART,), dtype)
    return ag.function([part], are_finite([part]))
