"""The gamma function, its logarithmic derivatives, and the ratios that are built from it."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from autograd.core.arrays import FLOAT32, Array
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.arithmetic import floor, minimum
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import Elementwise, cast, require, where
from autograd.ops.exponential import log, log1p
from autograd.ops.floats import copysign, nan_where
from autograd.ops.special.base import Common, Special, rare, scipy_special, series
from autograd.ops.trigonometric import cos

__all__ = [
    "Digamma", "GammaLn", "beta", "betaln", "binom", "digamma", "factorial", "gamma", "gammaln",
    "gammasgn", "loggamma", "multigammaln", "poch", "polygamma", "psi", "rgamma", "zeta",
]  # fmt: skip


class GammaLn(Common, built_in="GammaLn"):
    """log(abs(gamma(x)))."""

    in_scipy, has_poles = "gammaln", True

    def derivative(self, node: Node, index: int) -> Node:
        return digamma(node.inputs[0])


class Digamma(Common, built_in="Digamma"):
    in_scipy, has_poles = "digamma", True

    def derivative(self, node: Node, index: int) -> Node:
        return Trigamma()(node.inputs[0])


class Trigamma(Elementwise, built_in="Trigamma"):
    has_poles = True

    def forward(self, *arrays: Array) -> Any:
        return _hurwitz(np.array(2.0), arrays[0].astype("float64"))

    def derivative(self, node: Node, index: int) -> Node:
        return Tetragamma()(node.inputs[0])


class Tetragamma(Elementwise, built_in="Tetragamma"):
    has_poles = True

    def forward(self, *arrays: Array) -> Any:
        return -2 * _hurwitz(np.array(3.0), arrays[0].astype("float64"))

    def derivative(self, node: Node, index: int) -> Node:
        return 6 * zeta(4, node.inputs[0])


def _hurwitz(s: Array, q: Array) -> Any:
    """The sum of (q + k)^-s. For a negative q, SciPy would add up the first |q| terms singly."""
    in_scipy = scipy_special().zeta
    reflected = (q < 0) & (s % 1 == 0) & (q % 1 > 0) & (s > 1)
    result = in_scipy(s, np.where(reflected, q - np.floor(q), q))
    if not reflected.any():
        return result
    q = np.where(reflected, q, -1)
    below_zero = in_scipy(s, np.ceil(q) - q) - in_scipy(s, 1 - q)
    return np.where(reflected, result + (-1) ** s * below_zero, result)


def _is_large(x: Node, step: Node) -> Node:
    """Whether three terms of Stirling's series are enough at both x and x + step."""
    return minimum(x, x + step) > (8 if x.dtype == FLOAT32 else 100)


def digamma_step(x: Node, step: Node) -> Node:
    """digamma(x + step) - digamma(x), which for a large x would cancel."""
    here, there = 1 / x, 1 / (x + step)
    rest = [series(w * w, [0, 1 / 12, -1 / 120, 1 / 252]) for w in (here, there)]
    far = log1p(step * here) + 0.5 * step * here * there + (rest[0] - rest[1])
    return where(_is_large(x, step), far, digamma(x + step) - digamma(x))


class GammaLnStep(Elementwise, built_in="GammaLnStep", operands=2):
    """gammaln(x + step) - gammaln(x), likewise."""

    has_poles = True

    def expand(self, *inputs: Node) -> Node:
        x, step = inputs
        here, there = 1 / x, 1 / (x + step)
        rest = [w * series(w * w, [1 / 12, -1 / 360, 1 / 1260]) for w in (here, there)]
        growth = where(here == 0, step, (x - 0.5) * log1p(step * here))
        far = (growth - step) + step * log(x + step) + (rest[1] - rest[0])
        return where(_is_large(x, step), far, gammaln(x + step) - gammaln(x))

    def derivative(self, node: Node, index: int) -> Node:
        x, step = node.inputs
        return digamma(x + step) if index else digamma_step(x, step)


def betaln(a: Any, b: Any) -> Node:
    """log(abs(beta(a, b))). It keeps its digits where one of the two is far larger."""
    a, b = gammaln.promote([a, b])
    smaller, larger = where(a < b, a, b), where(a < b, b, a)
    return gammaln(smaller) - where((a == 0) & (b == 0), 0, gammaln_step(larger, smaller))


def polygamma(n: Any, x: Any) -> Node:
    """Derivative number `n` of digamma. `n` is a whole number, or a fixed array of them."""
    orders, (x,) = np.asarray(n), gammaln.promote([x])
    if (orders < 0).any() or (orders % 1).any():
        raise ValueError(f"polygamma's order is a whole number from 0 on, not {n}")
    if not orders.ndim and orders < 3:
        return (digamma, Trigamma(), Tetragamma())[int(orders)](x)
    factors = (-1.0) ** (orders + 1) * np.vectorize(math.gamma, "d")(orders + 1)
    higher = cast(factors, x.dtype) * zeta(cast(np.maximum(orders, 1) + 1, x.dtype), x)
    return higher if orders.all() else where(orders == 0, digamma(x), higher)


def gammasgn(x: Any) -> Node:
    """The sign of gamma(x), and NaN at the negative whole numbers."""
    (x,) = gammaln.promote([x])
    whole = floor(x)
    below_zero = where(x == whole, np.nan, 1 - 2 * (whole % 2))
    return where(x >= 0, copysign(1, x), below_zero)


def loggamma(x: Any) -> Node:
    """log(gamma(x)), which is NaN below 0."""
    (x,) = gammaln.promote([x])
    return nan_where(x < 0, gammaln(x))


def factorial(n: Any) -> Node:
    """gamma(n + 1), and 0 below 0."""
    (n,) = gammaln.promote([n])
    return where(n < 0, 0, gamma(n + 1))


def multigammaln(a: Any, d: int) -> Node:
    """The logarithm of the gamma function of `d` dimensions."""
    (a,), d = gammaln.promote([a]), operator.index(d)
    a = require(a, ~(a <= (d - 1) / 2), f"multigammaln needs a > {(d - 1) / 2}, unlike {{}}", a)
    terms = gammaln(expand_dims(a, -1) - np.arange(d, dtype=a.dtype) / 2)
    return reduce.sum(terms, -1) + d * (d - 1) / 4 * math.log(math.pi)


def _rgamma_slope(y: Node, x: Node) -> Node:
    # By reflection below 1/2, where the zeros of rgamma would meet the poles of digamma.
    reflected = gamma(1 - x) * cos(math.pi * x) - y * digamma(1 - x)
    return where(x < 0.5, reflected, -y * digamma(x))


gammaln, gammaln_step = GammaLn(), GammaLnStep()
psi = digamma = Digamma()
gamma = rare("gamma", lambda y, x: y * digamma(x))
rgamma = rare("rgamma", _rgamma_slope)
zeta: Special = rare("zeta", None, lambda y, s, q: -s * zeta(s + 1, q), compute=_hurwitz)
beta = rare(
    "beta", lambda y, a, b: -y * digamma_step(a, b), lambda y, a, b: -y * digamma_step(b, a)
)
poch = rare("poch", lambda y, x, m: y * digamma_step(x, m), lambda y, x, m: y * digamma(x + m))
binom = rare(
    "binom",
    lambda y, n, k: y * digamma_step(n - k + 1, k),
    lambda y, n, k: y * (digamma(n - k + 1) - digamma(k + 1)),
)
