"""Distributions of one real number. Each formula is the log density for loc = 0 and scale = 1."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from autograd.graph import Node
from autograd.ops.activations import softplus
from autograd.ops.elementwise import literal_value, where
from autograd.ops.exponential import log
from autograd.ops.floats import nan_where
from autograd.ops.logic import isinf
from autograd.ops.special.bessel import i0e
from autograd.ops.special.gammas import betaln, gammaln
from autograd.ops.special.incomplete import t_log_density
from autograd.ops.special.logarithms import xlog1py, xlogy
from autograd.ops.special.tails import log_ndtr, ndtr
from autograd.ops.stats.base import WithDensity, WithTails, as_floats, less_location
from autograd.ops.stats.tails import QUANTILES, TAILS, certain
from autograd.ops.trigonometric import hypot, sin

__all__ = [
    "beta", "cauchy", "chi2", "expon", "gamma", "halfnorm", "invgamma", "laplace", "logistic",
    "lognorm", "norm", "t", "uniform", "vonmises", "weibull_min",
]  # fmt: skip

_LOG_ROOT_2PI = math.log(2 * math.pi) / 2


class Shifted(WithDensity):
    """The density is 0 outside the `support`, and at an end of it unless that is `closed`.

    All parameters but `loc` are positive.
    """

    def __init__(
        self,
        formula: Callable[..., Node],
        support: tuple[float, float] = (-math.inf, math.inf),
        closed: tuple[bool, bool] = (False, False),
    ) -> None:
        super().__init__(formula, loc=0, scale=1)
        self._support, self._closed = support, closed

    def _outside(self, z: Node, closed: tuple[bool, bool]) -> Node:
        low, high = self._support
        if low == -math.inf:
            return isinf(z)
        return (z < low if closed[0] else z <= low) | (z > high if closed[1] else z >= high)

    def logpdf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        x, *shapes, loc, scale = as_floats(x, *self.parameters(arguments, options))
        z, valid = _standardised(x, loc, scale), self._are_valid(shapes, scale)
        density = self.formula(z, *shapes) - log(scale)
        return nan_where(~valid, where(self._outside(z, self._closed) & valid, -math.inf, density))

    def _are_valid(self, shapes: list[Node], scale: Node) -> Node:
        return functools.reduce(operator.and_, [shape > 0 for shape in shapes], scale > 0)


class Circular(Shifted):
    """Of an angle. A concentration of 0 makes it uniform."""

    def _are_valid(self, shapes: list[Node], scale: Node) -> Node:
        return (shapes[0] >= 0) & (scale > 0)


class Continuous(Shifted, WithTails):
    def _tail(self, side: int, in_logs: bool, x: Any, parameters: list[Any]) -> Node:
        x, *shapes, loc, scale = as_floats(x, *parameters)
        z, valid = _standardised(x, loc, scale), self._are_valid(shapes, scale)
        # The ends are bounds of censored data, where no parameter has a slope of any order.
        outside = self._outside(z, closed=(False, False))
        beyond = certain((z > 0) != bool(side), in_logs, z)
        within = self._within(side, in_logs, where(outside, 0.5, z), shapes)
        return nan_where(~valid, where(outside & valid, beyond, within))

    def _within(self, side: int, in_logs: bool, z: Node, shapes: list[Node]) -> Node:
        return TAILS[self.name](z, *shapes).of(side, in_logs)

    def ppf(self, q: Any, *arguments: Any, **options: Any) -> Node:
        q, *shapes, loc, scale = as_floats(q, *self.parameters(arguments, options))
        valid = self._are_valid(shapes, scale) & (q >= 0) & (q <= 1)
        return nan_where(~valid, QUANTILES[self.name](q, *shapes) * scale + loc)


class Normal(Continuous):
    def _within(self, side: int, in_logs: bool, z: Node, shapes: list[Node]) -> Node:
        return (log_ndtr if in_logs else ndtr)(-z if side else z)


def _standardised(x: Node, loc: Node, scale: Node) -> Node:
    centred = less_location(x, loc)
    return centred if literal_value(scale) == 1 else centred / scale


_from_zero = functools.partial(Continuous, support=(0, math.inf), closed=(True, False))
_above_zero = functools.partial(Continuous, support=(0, math.inf))
_from_zero_to_one = functools.partial(Continuous, support=(0, 1), closed=(True, True))


@Normal
def norm(z: Node) -> Node:
    return z * z * -0.5 - _LOG_ROOT_2PI


@Continuous
def t(z: Node, df: Node) -> Node:
    return t_log_density(df, z)


@Continuous
def cauchy(z: Node) -> Node:
    return log(hypot(z, 1)) * -2 - math.log(math.pi)


@Continuous
def laplace(z: Node) -> Node:
    return -abs(z) - math.log(2)


@Continuous
def logistic(z: Node) -> Node:
    return -softplus(z) - softplus(-z)


@Circular
def vonmises(z: Node, kappa: Node) -> Node:
    at_kink = where(kappa == 0, kappa, 0)  # there, the factor exp(-kappa) of i0e has no slope
    return -2 * kappa * sin(z / 2) ** 2 - log(i0e(kappa) * (2 * math.pi)) + at_kink


@_from_zero
def halfnorm(z: Node) -> Node:
    return norm.formula(z) + math.log(2)


@_from_zero
def expon(z: Node) -> Node:
    return -z


@_from_zero
def gamma(z: Node, a: Node) -> Node:
    return xlogy(a - 1, z) - z - gammaln(a)


@_from_zero
def chi2(z: Node, df: Node) -> Node:
    return gamma.formula(z / 2, df / 2) - math.log(2)


@_from_zero
def weibull_min(z: Node, c: Node) -> Node:
    return log(c) + xlogy(c - 1, z) - z**c


@_above_zero
def invgamma(z: Node, a: Node) -> Node:
    return -(a + 1) * log(z) - 1 / z - gammaln(a)


@_above_zero
def lognorm(z: Node, s: Node) -> Node:
    return norm.formula(log(z) / s) - log(z) - log(s)


@_from_zero_to_one
def beta(z: Node, a: Node, b: Node) -> Node:
    return xlogy(a - 1, z) + xlog1py(b - 1, -z) - betaln(a, b)


@_from_zero_to_one
def uniform(z: Node) -> Node:
    return z * 0
