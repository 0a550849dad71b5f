"""The scalar ops: the elementwise primitives as instructions, with the results of NumPy's."""

from __future__ import annotations

import operator
from collections.abc import Callable

import numpy as np

from autograd.compiler.emit import vecmath
from autograd.compiler.emit.values import Value, type_suffix
from autograd.compiler.emit.vecmath import floats
from autograd.compiler.ir.expressions import ScalarOp
from autograd.core.arrays import BOOL, DType


def _extreme(loses: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def choose(first: Value, second: Value) -> Value:
        chosen = loses(first, second).select(second, first)  # keeps a NaN in `first`
        return second.differs(second).select(second, chosen) if first.dtype.kind == "f" else chosen

    return choose


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x)))


def _rounding(intrinsic: str) -> Callable[[Value], Value]:
    return lambda x: x.builder.intrinsic(intrinsic, x) if x.dtype.kind == "f" else x


def _fmod(x: Value, y: Value) -> Value:
    """C's remainder, which is exact. So is a fused multiply-add, while the quotient is."""
    b, size, step = x.builder, abs(x), abs(y)
    if not b.target.has_fma:
        return b.libm("fmod", x, y)
    quotient = b.intrinsic("floor", size / step)  # 1 too large, if the division rounded up to it
    rest = b.intrinsic("fma", -quotient, step, size)
    rest = floats.with_sign_of(x, (rest < 0).select(rest + step, rest))
    usual = (quotient < 2.0 ** floats.fraction_bits(x)) & (step < np.inf)
    return floats.where_any(~usual, lambda: b.libm("fmod", x, y), rest)


def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's floor division and remainder. Dividing an integer by 0 gives zeros."""
    b = x.builder
    x, y = b.alike(x, y)
    if x.dtype.kind == "f":
        rest = _fmod(x, y)
        wrong_side = rest.differs(0) & ((rest < 0) ^ (y < 0))
        exact = (x - rest) / y - wrong_side.cast(x.dtype)
        floor = b.intrinsic("floor", exact)
        quotient = floor + (exact - floor > 0.5).cast(x.dtype)
        quotient = exact.equals(0).select(b.intrinsic("copysign", 0, x / y), quotient)
        is_zero, signed_zero = rest.equals(0), b.intrinsic("copysign", 0, y)
        rest = is_zero.select(signed_zero, wrong_side.select(rest + y, rest))
        return y.equals(0).select(x / y, quotient), rest
    # The processor traps on x / 0, and on the lowest integer / -1.
    negates = y.equals(-1) if x.dtype.kind == "i" else b.constant(False, BOOL)
    safe = (y.equals(0) | negates).select(1, y)
    quotient, rest = x / safe, x % safe
    wrong_side = rest.differs(0) & ((rest < 0) ^ (y < 0))
    quotient = negates.select(-x, quotient - wrong_side.cast(x.dtype))
    return y.equals(0).select(0, quotient), wrong_side.select(rest + y, rest)


def _left_shift(x: Value, count: Value) -> Value:
    return ((count >= 0) & (count < 8 * x.dtype.itemsize)).select(x << count, 0)


def _right_shift(x: Value, count: Value) -> Value:
    top = 8 * x.dtype.itemsize - 1
    within = (count >= 0) & (count <= top)
    return within.select(x >> count, x >> top if x.dtype.kind == "i" else 0)


def _next_after(x: Value, towards: Value) -> Value:
    """Floats of one sign are in the order of their bits."""
    bits = floats.bits_of(x)
    moved = ((x < towards) ^ (x < 0)).select(bits + 1, bits - 1).bits_as(x.dtype)
    least = x.builder.intrinsic("copysign", float(np.finfo(x.dtype).smallest_subnormal), towards)
    unmoved = x.equals(towards).select(towards, x + towards)  # the sum is a NaN
    return ((x < towards) | (x > towards)).select(x.equals(0).select(least, moved), unmoved)


def _cast(x: Value, dtype: DType) -> Value:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.cast(dtype)
    sign = "s" if dtype.kind == "i" else "u"
    types = f"{type_suffix(dtype, x.lanes)}.{type_suffix(x.dtype, x.lanes)}"
    return x.builder.call(f"llvm.fpto{sign}i.sat.{types}", [x], dtype, x.lanes)


CAST = ScalarOp("cast", 1, _cast)  # the only one that is told the dtype of its result
_ALL = [
    CAST,
    ScalarOp("add", 1, lambda x, y: x | y if x.dtype == BOOL else x + y),
    ScalarOp("subtract", 1, operator.sub),
    ScalarOp("multiply", 1, operator.mul),
    ScalarOp("divide", 8, operator.truediv),
    ScalarOp("negative", 1, operator.neg),
    ScalarOp("absolute", 1, abs),
    ScalarOp("sign", 1, _sign),
    ScalarOp("copysign", 1, lambda x, y: x.builder.intrinsic("copysign", x, y)),
    ScalarOp("nextafter", 8, _next_after),
    ScalarOp("bfloat16", 2, floats.as_bfloat16),
    ScalarOp("sqrt", 8, lambda x: x.builder.intrinsic("sqrt", x)),
    ScalarOp("floor", 1, _rounding("floor")),
    ScalarOp("ceil", 1, _rounding("ceil")),
    ScalarOp("rint", 1, _rounding("rint")),
    ScalarOp("floor_divide", 24, lambda x, y: _divmod(x, y)[0]),
    ScalarOp("remainder", 24, lambda x, y: _divmod(x, y)[1]),
    ScalarOp("maximum", 1, _extreme(operator.lt)),
    ScalarOp("minimum", 1, _extreme(operator.gt)),
    ScalarOp("equal", 1, Value.equals),
    ScalarOp("not_equal", 1, Value.differs),
    ScalarOp("less", 1, operator.lt),
    ScalarOp("less_equal", 1, operator.le),
    ScalarOp("greater", 1, operator.gt),
    ScalarOp("greater_equal", 1, operator.ge),
    ScalarOp("bitwise_and", 1, operator.and_),
    ScalarOp("bitwise_or", 1, operator.or_),
    ScalarOp("bitwise_xor", 1, operator.xor),
    ScalarOp("invert", 1, operator.invert),
    ScalarOp("left_shift", 1, _left_shift),
    ScalarOp("right_shift", 1, _right_shift),
    ScalarOp("where", 1, Value.select),
    ScalarOp("chain", 1, lambda grad, slope: grad.equals(0).select(0, grad * slope)),
    *[
        ScalarOp(name, 64 if name in vecmath.SPECIAL else 24, emit, "f", is_long=True)
        for name, emit in vecmath.FUNCTIONS.items()
    ],
]
SCALAR_OPS = {op.name: op for op in _ALL}
