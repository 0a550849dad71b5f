"""Code that kernels call instead of holding a copy: matrix products, and scalar mathematics."""

from __future__ import annotations

import numpy as np

from autograd.compiler.emit import matmul, vecmath
from autograd.compiler.emit.builder import Builder, Code
from autograd.compiler.ir.records import ROUTINE_PREFIX
from autograd.compiler.target import Target
from autograd.core.arrays import DType


def name_of(routine: str, dtype: DType) -> str:
    return f"{ROUTINE_PREFIX}{routine}.{dtype.name}"


def emit_routine(name: str, target: Target) -> dict[str, Code]:
    """The function of that name, and any that it calls."""
    _, routine, dtype_name = name.split(".")
    dtype = np.dtype(dtype_name)
    if routine in ("multiply", "round_and_multiply"):
        return matmul.emit_multiply(name, dtype, target, rounds=routine != "multiply")
    builder = Builder(target, [dtype] * getattr(getattr(np, routine, None), "nin", 1))
    return {name: builder.finish(vecmath.FUNCTIONS[routine](*builder.arguments))}
