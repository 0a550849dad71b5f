"""The logarithm of the gamma function, and its first three derivatives.

It and digamma have an asymptotic series from 8 on, and a polynomial in log(x) between 1 and 8, with
their zeros as factors. Below 1 the pole is taken out. A negative x is reflected to 1 - x.
"""

from __future__ import annotations

import math
from fractions import Fraction

from autograd.compiler.emit.values import Value
from autograd.compiler.emit.vecmath import floats
from autograd.compiler.emit.vecmath import special_coefficients as tables
from autograd.compiler.emit.vecmath.floats import polynomial, where_any
from autograd.compiler.emit.vecmath.logarithm import log

_DIGAMMA_ROOT = Fraction("1.4616321449683623412626595423257213284682")


def _reflected(x: Value) -> Value:
    return (x < 0).select(1 - x, x)


def _off_whole(x: Value) -> Value:
    """|x| less the whole number nearest to it."""
    whole_from = 2.0 ** floats.fraction_bits(x)
    size = floats.at_most(abs(x), whole_from)
    return size - ((size + whole_from) - whole_from)


def _sine_over_pi(r: Value) -> Value:
    """sin(pi r) / pi, for |r| up to 1/2."""
    square = r * r
    return r.times_plus(square * polynomial(square, tables.SIN_PI[r.dtype]), r)


def gammaln(x: Value) -> Value:
    z, dtype = _reflected(x), x.dtype
    logarithm, inverse = log(z), 1 / z
    series = polynomial(inverse * inverse, tables.GAMMALN_HIGH[dtype])
    rest = inverse.times_plus(series, (math.log(2 * math.pi) - 1) / 2)
    high = (z - 0.5).times_plus(logarithm - 1, rest)
    # Adding 0 turns the -0 at 1 into 0.
    middle = ((z - 1) * (z - 2)).times_plus(polynomial(logarithm - 1, tables.GAMMALN[dtype]), 0)

    def low() -> Value:
        return (z * (z - 1)).times_plus(polynomial(z - 0.5, tables.GAMMALN_LOW[dtype]), -logarithm)

    value = where_any(z < 1, low, (z < 8).select(middle, high))

    def negative() -> Value:
        sine, poles = abs(_sine_over_pi(_off_whole(x))), abs(x)  # as in SciPy, -inf stays
        at_poles = (poles < math.inf).select(math.inf, x)
        return sine.equals(0).select(at_poles, -log(sine) - value)

    return where_any(x < 0, negative, value)


def digamma(x: Value) -> Value:
    z, dtype = _reflected(x), x.dtype
    logarithm, inverse = log(z), 1 / z
    series = polynomial(inverse * inverse, tables.DIGAMMA_HIGH[dtype])
    high = inverse.times_plus(inverse.times_plus(series, -0.5), logarithm)
    root, root_rest = floats.in_parts(_DIGAMMA_ROOT, *[floats.fraction_bits(x) + 1] * 2)
    middle = ((z - root) - root_rest) * polynomial(logarithm - 1, tables.DIGAMMA[dtype])

    def low() -> Value:
        return polynomial(z - 0.5, tables.DIGAMMA_LOW[dtype]) - inverse

    value = where_any(z < 1, low, (z < 8).select(middle, high))

    def negative() -> Value:
        r = _off_whole(x)
        cotangent = math.pi * _sine_over_pi(0.5 - abs(r)) / _sine_over_pi(r)
        return r.equals(0).select(math.nan, value + cotangent)

    return where_any(x < 0, negative, value)


def trigamma(x: Value) -> Value:
    """The sum of 1 / (x + k)^2 over k = 0, 1, ...: two terms, and a polynomial for the rest."""
    z = _reflected(x)
    first, second, w = 1 / z, 1 / (z + 1), 1 / (z + 2)
    rest = (w * w).times_plus(polynomial(w - 0.25, tables.TRIGAMMA[x.dtype]), w)
    value = first.times_plus(first, second.times_plus(second, rest))

    def negative() -> Value:
        cosecant = 1 / _sine_over_pi(_off_whole(x))
        return cosecant.times_plus(cosecant, -value)

    return where_any(x < 0, negative, value)


def tetragamma(x: Value) -> Value:
    """The sum of -2 / (x + k)^3, likewise."""
    z = abs(_reflected(x))
    first, second, w = 1 / z, 1 / (z + 1), 1 / (z + 2)
    rest = w * w.times_plus(w * polynomial(w - 0.25, tables.TETRAGAMMA[x.dtype]), w)
    value = -(first * first).times_plus(2 * first, (second * second).times_plus(2 * second, rest))

    def negative() -> Value:
        r = _off_whole(x)
        sine, cosine = _sine_over_pi(r), math.pi * _sine_over_pi(0.5 - abs(r))
        # Where the cosine is the smaller, it gives the square of the sine with less rounding.
        square = (abs(r) > 0.25).select(cosine.times_plus(-cosine, 1) / math.pi**2, sine * sine)
        return r.equals(0).select(-math.inf, value + 2 * cosine / sine / square)

    return where_any(x < 0, negative, value)
