"""The inverses of the trigonometric functions, and the length that goes with arctan2's angle."""

from __future__ import annotations

import math

from autograd.compiler.emit.values import Value
from autograd.compiler.emit.vecmath import floats
from autograd.compiler.emit.vecmath.coefficients import ASIN, ATAN


def _odd_series(x: Value, square: Value, coefficients: list[float]) -> Value:
    return (x * square).times_plus(floats.polynomial(square, coefficients), x)


def _arcsin_parts(x: Value) -> tuple[Value, Value]:
    """Whether |x| is over 1/2, and then half of arccos|x|; otherwise arcsin|x|."""
    size = abs(x)
    steep = size > 0.5
    square = steep.select(0.5 - 0.5 * size, size * size)
    sine = steep.select(x.builder.intrinsic("sqrt", square), size)
    return steep, _odd_series(sine, square, ASIN[x.dtype])


def arcsin(x: Value) -> Value:
    steep, angle = _arcsin_parts(x)
    return floats.with_sign_of(x, steep.select(angle.times_plus(-2, math.pi / 2), angle))


def arccos(x: Value) -> Value:
    steep, angle = _arcsin_parts(x)
    near_an_end = (x < 0).select(angle.times_plus(-2, math.pi), 2 * angle)
    return steep.select(near_an_end, math.pi / 2 - floats.with_sign_of(x, angle))


def _arctan_of_size(size: Value) -> Value:
    """From the nearest of 0, pi/4 and pi/2, the angle is at most pi/8."""
    past_low, past_high = size > math.tan(math.pi / 8), size > math.tan(3 * math.pi / 8)
    rise = past_high.select(-1, past_low.select(size - 1, size))
    run = past_high.select(size, past_low.select(size + 1, 1))
    slope = rise / run
    nearest = past_high.select(math.pi / 2, past_low.cast(size.dtype) * (math.pi / 4))
    return nearest + _odd_series(slope, slope * slope, ATAN[size.dtype])


def arctan(x: Value) -> Value:
    return floats.with_sign_of(x, _arctan_of_size(abs(x)))


def arctan2(y: Value, x: Value) -> Value:
    y, x = y.builder.alike(y, x)
    rise, run = abs(y), abs(x)
    # 0 / 0 counts as 0, and infinity / infinity as 1.
    angle = _arctan_of_size(rise.equals(run).select((rise > 0).cast(x.dtype), rise / run))
    return floats.with_sign_of(y, (floats.bits_of(x) < 0).select(math.pi - angle, angle))


def hypot(x: Value, y: Value) -> Value:
    """Scaled by a power of two where the squares would overflow or vanish."""
    x, y = x.builder.alike(abs(x), abs(y))
    limit, factor = floats.by_dtype(x, 2.0**50, 2.0**400), floats.by_dtype(x, 2.0**90, 2.0**700)
    huge, tiny = x + y > limit, x + y < 1 / limit
    one = x.builder.constant(1, x.dtype)
    scale = huge.select(1 / factor, tiny.select(factor, one))
    a, b = x * scale, y * scale
    length = x.builder.intrinsic("sqrt", a.times_plus(a, b * b))
    length = length * huge.select(factor, tiny.select(1 / factor, one))
    return (x.equals(math.inf) | y.equals(math.inf)).select(math.inf, length)  # even beside a NaN
