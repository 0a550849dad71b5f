"""The elementwise primitives as instructions, by the name of NumPy's ufunc, with its results."""

from __future__ import annotations

import operator
from collections.abc import Callable

from autograd.arrays import BOOL, DType
from autograd.compiler.emit import vecmath
from autograd.compiler.emit.ir import Value, type_suffix


def _is_nan(x: Value) -> Value:
    return x.differs(x)


def _extreme(loses: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def choose(first: Value, second: Value) -> Value:
        chosen = loses(first, second).select(second, first)  # keeps a NaN in `first`
        return _is_nan(second).select(second, chosen) if first.dtype.kind == "f" else chosen

    return choose


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x)))


def _rounding(intrinsic: str) -> Callable[[Value], Value]:
    return lambda x: x.builder.intrinsic(intrinsic, x) if x.dtype.kind == "f" else x


def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """Python's floor division and remainder. Dividing an integer by 0 gives zeros."""
    b = x.builder
    x, y = b.alike(x, y)
    if x.dtype.kind == "f":
        rest = b.libm("fmod", x, y)
        wrong_side = rest.differs(0) & ((rest < 0) ^ (y < 0))
        exact = (x - rest) / y - wrong_side.cast(x.dtype)
        floor = b.intrinsic("floor", exact)
        quotient = floor + (exact - floor > 0.5).cast(x.dtype)
        quotient = exact.equals(0).select(b.intrinsic("copysign", 0, x / y), quotient)
        rest = rest.equals(0).select(
            b.intrinsic("copysign", 0, y), wrong_side.select(rest + y, rest)
        )
        return y.equals(0).select(x / y, quotient), rest
    # The processor traps on x / 0, and on the lowest integer / -1.
    negates = y.equals(-1) if x.dtype.kind == "i" else b.constant(False, BOOL)
    safe = (y.equals(0) | negates).select(1, y)
    quotient, rest = x / safe, x % safe
    wrong_side = rest.differs(0) & ((rest < 0) ^ (y < 0))
    quotient = negates.select(-x, quotient - wrong_side.cast(x.dtype))
    return y.equals(0).select(0, quotient), wrong_side.select(rest + y, rest)


def _right_shift(x: Value, count: Value) -> Value:
    top = 8 * x.dtype.itemsize - 1
    within = (count >= 0) & (count <= top)
    return within.select(x >> count, x >> top if x.dtype.kind == "i" else 0)


def cast(x: Value, dtype: DType) -> Value:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.cast(dtype)
    sign = "s" if dtype.kind == "i" else "u"
    types = f"{type_suffix(dtype, x.lanes)}.{type_suffix(x.dtype, x.lanes)}"
    return x.builder.call(f"llvm.fpto{sign}i.sat.{types}", [x], dtype, x.lanes)


#: For operands of any dtype that NumPy allows.
OPERATIONS: dict[str, Callable[..., Value]] = {
    "add": lambda x, y: x | y if x.dtype == BOOL else x + y,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "sign": _sign,
    "sqrt": lambda x: x.builder.intrinsic("sqrt", x),
    "floor": _rounding("floor"),
    "ceil": _rounding("ceil"),
    "rint": _rounding("rint"),
    "floor_divide": lambda x, y: _divmod(x, y)[0],
    "remainder": lambda x, y: _divmod(x, y)[1],
    "maximum": _extreme(operator.lt),
    "minimum": _extreme(operator.gt),
    "equal": Value.equals,
    "not_equal": Value.differs,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "right_shift": _right_shift,
    "where": Value.select,
    "chain": lambda grad, slope: grad.equals(0).select(0, grad * slope),
}


def lowers(name: str, dtype: DType) -> bool:
    """Whether kernels can do this op on operands of `dtype`."""
    return name in OPERATIONS or name == "cast" or (name in vecmath.FUNCTIONS and dtype.kind == "f")
