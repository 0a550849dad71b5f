"""The chances of falling below a point and above it, and the point for a chance.

All are for loc = 0 and scale = 1. Each side has a formula of its own, since 1 minus the other would
lose a small chance's digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from autograd.graph import Node
from autograd.ops.activations import softplus
from autograd.ops.elementwise import cast, where
from autograd.ops.exponential import erf, exp, log, log1p
from autograd.ops.special.incomplete import (
    betainc,
    betaincinv,
    gammainc,
    gammaincc,
    gammainccinv,
    gammaincinv,
    stdtr,
    stdtrit,
)
from autograd.ops.special.logarithms import logit, xlog1py
from autograd.ops.special.tails import erfc, erfinv, log_ndtr, ndtri
from autograd.ops.trigonometric import arctan2, sin


class Chances(NamedTuple):
    below: Node
    above: Node
    are_logs: bool = False

    def of(self, side: int, in_logs: bool) -> Node:
        own, other = self[:2][side], self[:2][1 - side]
        if self.are_logs:
            return own if in_logs else exp(own)
        return where(own > 0.5, log1p(-other), log(own)) if in_logs else own


def certain(holds: Node, in_logs: bool, like: Node) -> Node:
    """The chance of what is sure to hold, or sure not to."""
    return cast(where(holds, *((0.0, -math.inf) if in_logs else (1.0, 0.0))), like.dtype)


def _normal(z: Node) -> Chances:
    return Chances(log_ndtr(z), log_ndtr(-z), are_logs=True)


def _exponential(z: Node) -> Chances:
    return Chances(log(1 - exp(-z)), -z, are_logs=True)  # which has a stable form


def _laplace(z: Node) -> Chances:
    def below(z: Node) -> Node:
        return where(z < 0, z - math.log(2), log1p(exp(-z) / -2))

    return Chances(below(z), below(-z), are_logs=True)


def _gamma(z: Node, a: Node) -> Chances:
    return Chances(gammainc(a, z), gammaincc(a, z))


def _geometric(k: Node, p: Node) -> Chances:
    return _exponential(-xlog1py(k, -p))


def _beta(z: Node, a: Node, b: Node) -> Chances:
    return Chances(betainc(a, b, z), betainc(b, a, 1 - z))


def _swapped(chances: Chances) -> Chances:
    return chances._replace(below=chances.above, above=chances.below)


def _cauchy_quantile(q: Node) -> Node:
    return sin(math.pi * (q - 0.5)) / sin(math.pi * where(q < 0.5, q, 1 - q))


#: For a distribution of counts, the point is a whole number, which counts as below.
TAILS: dict[str, Callable[..., Chances]] = {
    "bernoulli": lambda k, p: Chances(1 - p, p),
    "beta": _beta,
    "binom": lambda k, n, p: _swapped(_beta(p, k + 1, n - k)),
    "cauchy": lambda z: Chances(arctan2(1, -z) / math.pi, arctan2(1, z) / math.pi),
    "chi2": lambda z, df: _gamma(z / 2, df / 2),
    "expon": _exponential,
    "gamma": _gamma,
    "geom": _geometric,
    "halfnorm": lambda z: Chances(erf(z / math.sqrt(2)), erfc(z / math.sqrt(2))),
    "invgamma": lambda z, a: _swapped(_gamma(1 / z, a)),
    "laplace": _laplace,
    "logistic": lambda z: Chances(-softplus(-z), -softplus(z), are_logs=True),
    "lognorm": lambda z, s: _normal(log(z) / s),
    "nbinom": lambda k, n, p: _beta(p, n, k + 1),
    "poisson": lambda k, mu: _swapped(_gamma(mu, k + 1)),
    "t": lambda z, df: Chances(stdtr(df, z), stdtr(df, -z)),
    "uniform": lambda z: Chances(z, 1 - z),
    "weibull_min": lambda z, c: _exponential(z**c),
}
QUANTILES: dict[str, Callable[..., Node]] = {
    "beta": lambda q, a, b: betaincinv(a, b, q),
    "cauchy": _cauchy_quantile,
    "chi2": lambda q, df: 2 * gammaincinv(df / 2, q),
    "expon": lambda q: -log1p(-q),
    "gamma": lambda q, a: gammaincinv(a, q),
    "halfnorm": lambda q: math.sqrt(2) * erfinv(q),
    "invgamma": lambda q, a: 1 / gammainccinv(a, q),
    "laplace": lambda q: where(q < 0.5, log(2 * q), -log(2 - 2 * q)),
    "logistic": logit,
    "lognorm": lambda q, s: exp(s * ndtri(q)),
    "norm": ndtri,
    "t": lambda q, df: stdtrit(df, q),
    "uniform": lambda q: q,
    "weibull_min": lambda q, c: (-log1p(-q)) ** (1 / c),
}
