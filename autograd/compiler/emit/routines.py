"""Code that all programs share: matrix products, scalar mathematics, and the driver."""

from __future__ import annotations

import numpy as np

from autograd.compiler.emit import matmul, vecmath
from autograd.compiler.emit.builder import Builder, Code
from autograd.compiler.emit.driver import emit_driver
from autograd.compiler.ir.records import DRIVER, ROUTINE_PREFIX
from autograd.compiler.target import Target
from autograd.core.arrays import DType


def name_of(routine: str, dtype: DType) -> str:
    return f"{ROUTINE_PREFIX}{routine}.{dtype.name}"


def emit_routine(name: str, target: Target) -> dict[str, Code]:
    """The function of that name, and any that it calls."""
    if name == DRIVER:
        return emit_driver(target)
    _, routine, dtype_name = name.split(".")
    dtype = np.dtype(dtype_name)
    if routine in matmul.WAYS:
        return matmul.emit_multiply(name, routine, dtype, target)
    builder = Builder(target, [dtype] * getattr(getattr(np, routine, None), "nin", 1))
    return {name: builder.finish(vecmath.FUNCTIONS[routine](*builder.arguments))}
