"""The steps that the vector math functions share: polynomials, rounding and exponent bits."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction

import numpy as np

from autograd.compiler.emit.values import Value
from autograd.core.arrays import FLOAT32


def fraction_bits(x: Value) -> int:
    return int(np.finfo(x.dtype).nmant)


def bias(x: Value) -> int:
    """What the exponent field holds for 1.0."""
    return int(np.finfo(x.dtype).maxexp) - 1


def bits_of(x: Value) -> Value:
    return x.bits_as(np.dtype(f"i{x.dtype.itemsize}"))


def as_bfloat16(x: Value) -> Value:
    """The nearest float32 whose lower half is 0. See `BFloat16`."""
    bits = bits_of(x)
    nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & -0x10000  # ties go to the even one
    is_tiny = (bits & 0x7F800000).equals(0)
    rounded = is_tiny.select(bits & -0x80000000, nearest).bits_as(x.dtype)
    return x.differs(x).select(np.nan, rounded)


def by_dtype(x: Value, single: float, double: float) -> float:
    return single if x.dtype == FLOAT32 else double


def at_most(x: Value, limit: float) -> Value:
    """NaN stays NaN. Spelled so that it is one instruction on x86."""
    return (x > limit).select(limit, x)


def at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def with_sign_of(x: Value, magnitude: Value) -> Value:
    return x.builder.intrinsic("copysign", magnitude, x)


def where_any(condition: Value, rare: Callable[[], Value], usual: Value) -> Value:
    """`rare()` in the lanes where `condition` holds. It is computed only if there are some."""
    with usual.builder.when(condition.any(), [usual]) as branch:
        branch.carried = [condition.select(rare(), usual)]
    return branch.carried[0]


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, for coefficients that start with the constant term."""
    total = x.builder.constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total.times_plus(x, coefficient)
    return total


def _shifter(x: Value, offset: int) -> float:
    """So large that adding it rounds to a whole number, and leaves that in the lowest bits."""
    return float((3 << (fraction_bits(x) - 1)) + offset)


def nearest_whole(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """The whole number n nearest `x * factor`, and an integer whose low bits are n + offset."""
    shifter = _shifter(x, offset)
    shifted = x.times_plus(factor, shifter)
    return shifted - shifter, bits_of(shifted)


def in_parts(number: Fraction, *widths: int) -> list[float]:
    """Floats that add up to `number`, largest first, each with so many significant bits."""
    parts = []
    for bits in widths:
        unit = Fraction(2) ** (math.frexp(number)[1] - bits)
        parts.append(float(round(number / unit) * unit))
        number -= Fraction(parts[-1])
    return parts


def remainder(x: Value, n: Value, parts: Sequence[float]) -> Value:
    """`x - n * sum(parts)`, a part at a time, so that cancellation loses nothing."""
    for part in parts:
        x = n.times_plus(-part, x)
    return x


def power_of_two(n: Value) -> Value:
    """2^n, for a whole n that gives a normal number."""
    return (bits_of(n + _shifter(n, bias(n))) << fraction_bits(n)).bits_as(n.dtype)


def times_power_of_two(x: Value, n: Value) -> Value:
    """`x * 2^n` rounded once, for a whole n that may take it to a subnormal or to infinity."""
    target = x.builder.target
    if target.has("avx512f") and x.lanes >= target.lanes(x.dtype):
        return _scalef(x, n)
    # 2^n itself may be out of range, so it is applied as two halves.
    exponents = bits_of(n + _shifter(n, 2 * bias(n)))
    first = exponents >> 1 << fraction_bits(n)
    second = (exponents << fraction_bits(n)) - first
    return x * first.bits_as(x.dtype) * second.bits_as(x.dtype)


def _scalef(x: Value, n: Value) -> Value:
    """AVX-512's instruction for the same, on one full register at a time."""
    builder, lanes = x.builder, list(range(x.lanes))
    if x.lanes > builder.target.lanes(x.dtype):
        halves = lanes[: x.lanes // 2], lanes[x.lanes // 2 :]
        low, high = (_scalef(x.shuffle(half), n.shuffle(half)) for half in halves)
        return low.shuffle(lanes, high)
    name = f"llvm.x86.avx512.mask.scalef.{'ps' if x.dtype == FLOAT32 else 'pd'}.512"
    every_lane = builder.constant(-1, np.dtype(f"i{x.lanes // 8}"))
    usual_rounding = builder.constant(4, np.dtype("int32"))
    return builder.call(name, [x, n, x, every_lane, usual_rounding], x.dtype, x.lanes)
