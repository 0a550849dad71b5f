"""The distribution functions of the gamma, beta and t distributions, and their inverses.

Their slopes along the shape parameters have no closed form. Each is an integral over one tail of
the density, built here as a sum of nodes, so that it has derivatives in turn.
"""

from __future__ import annotations

import math

import numpy as np

from autograd.core.arrays import FLOAT64
from autograd.graph import Node
from autograd.ops import reduce
from autograd.ops.activations import softplus
from autograd.ops.arithmetic import sqrt
from autograd.ops.axes import expand_dims
from autograd.ops.elementwise import cast, stop_gradient, where
from autograd.ops.exponential import exp, log, log1p
from autograd.ops.floats import nan_where
from autograd.ops.logic import isinf
from autograd.ops.special.base import rare, scipy_special
from autograd.ops.special.gammas import betaln, digamma, digamma_step, gammaln, gammaln_step
from autograd.ops.special.logarithms import logit, xlog1py, xlogy
from autograd.ops.trigonometric import arcsinh, sinh, tanh

__all__ = [
    "betainc", "betaincinv", "gammainc", "gammaincc", "gammainccinv", "gammaincinv", "stdtr",
    "stdtrit",
]  # fmt: skip

POINTS = 96
SMALLEST_SHAPE = 1e-7  # below this, so many points are too few


def _tail_rule(start: Node, lower: Node, steepness: Node, decay: Node) -> tuple[Node, Node]:
    """Points and weights, along the last axis, for the integral up to `start` of a function whose
    whole integral is 0. Unless the `lower` tail is the smaller, that is minus the upper one.

    The function's logarithm changes by about `steepness` for each unit at `start`, and by at least
    `decay` far out. The distances exp(t - exp(-t)), for even steps of t, suit all scales between.
    """
    steepness, decay = stop_gradient(steepness) + 1, stop_gradient(decay)
    step = (log(60 + 50 * steepness / decay) + 3.6) / (POINTS - 1)
    t = step * np.arange(POINTS, dtype=FLOAT64) - 3.6
    outwards = where(lower, -1, 1) / steepness * exp(t - exp(-t))
    return start + outwards, -outwards * (1 + exp(-t)) * step


def _columns(*operands: Node) -> list[Node]:
    return [expand_dims(cast(x, FLOAT64), -1) for x in operands]


def _total(terms: Node, at_an_end: Node, shape: Node, like: Node) -> Node:
    total = where(at_an_end, 0, reduce.sum(terms, -1, keepdims=True))
    return cast(nan_where(shape < SMALLEST_SHAPE, total)[..., 0], like.dtype)


def _gamma_density(a: Node, x: Node) -> Node:
    return where(x == math.inf, 0, exp(xlogy(a - 1, x) - x - gammaln(a)))


def _gamma_by_shape(shape: Node, end: Node) -> Node:
    """The slope of gammainc along its first operand, as an integral over s = log(x)."""
    a, x = _columns(shape, end)
    s, weights = _tail_rule(log(x), x < a + 1, abs(a - x) + sqrt(x), where(x < a + 1, a, x))
    terms = weights * exp(a * s - exp(s) - gammaln(a)) * (s - digamma(a))
    return _total(terms, (x == 0) | (x == math.inf), a, shape)


def _beta_density(a: Node, b: Node, x: Node) -> Node:
    return exp(xlogy(a - 1, x) + xlog1py(b - 1, -x) - betaln(a, b))


def _beta_by_shape(index: int, first: Node, second: Node, end: Node) -> Node:
    """The slope of betainc along its first or second operand, over s = logit(x)."""
    a, b, x = _columns(first, second, end)
    lower = x * (a + b + 2) < a + 1
    steepness = abs(a * (1 - x) - b * x) + sqrt((a + b) * x * (1 - x))
    s, weights = _tail_rule(logit(x), lower, steepness, where(lower, a, b))
    logs = -softplus(-s), -softplus(s)  # of x and of 1 - x
    score = logs[index] + (digamma_step(b, a) if index else digamma_step(a, b))
    terms = weights * exp(a * logs[0] + b * logs[1] - betaln(a, b)) * score
    return _total(terms, (x == 0) | (x == 1), where(a < b, a, b), first)


def t_log_density(df: Node, x: Node) -> Node:
    constant = gammaln_step(df / 2, 0.5) - log(df * math.pi) / 2
    normal = (x * x + math.log(2 * math.pi)) * -0.5
    return where(isinf(df), normal, constant - (df + 1) / 2 * log1p(x * x / df))


def _t_by_shape(shape: Node, end: Node) -> Node:
    """The slope of stdtr along the degrees of freedom, over s = arcsinh(x / sqrt(df))."""
    df, x = _columns(shape, end)
    start = arcsinh(x / sqrt(df))
    s, weights = _tail_rule(start, x < 0, df * abs(tanh(start)) + sqrt(df), df)
    log_cosh = where(abs(s) < 20, log1p(2 * sinh(s / 2) ** 2), abs(s) - math.log(2))
    score = (digamma_step(df / 2, cast(0.5, FLOAT64)) + ((df + 1) * tanh(s) ** 2 - 1) / df) / 2
    terms = weights * exp(-df * log_cosh - betaln(df / 2, 0.5)) * (score - log_cosh)
    return _total(terms, isinf(x) | isinf(df), df, shape)


gammainc = rare(
    "gammainc", lambda p, a, x: _gamma_by_shape(a, x), lambda p, a, x: _gamma_density(a, x)
)
gammaincc = rare(
    "gammaincc", lambda q, a, x: -_gamma_by_shape(a, x), lambda q, a, x: -_gamma_density(a, x)
)
gammaincinv = rare(
    "gammaincinv",
    lambda x, a, p: -_gamma_by_shape(a, x) / _gamma_density(a, x),
    lambda x, a, p: 1 / _gamma_density(a, x),
)
gammainccinv = rare(
    "gammainccinv",
    lambda x, a, q: -_gamma_by_shape(a, x) / _gamma_density(a, x),
    lambda x, a, q: -1 / _gamma_density(a, x),
)
betainc = rare(
    "betainc",
    lambda p, a, b, x: _beta_by_shape(0, a, b, x),
    lambda p, a, b, x: _beta_by_shape(1, a, b, x),
    lambda p, a, b, x: _beta_density(a, b, x),
)
betaincinv = rare(
    "betaincinv",
    lambda x, a, b, p: -_beta_by_shape(0, a, b, x) / _beta_density(a, b, x),
    lambda x, a, b, p: -_beta_by_shape(1, a, b, x) / _beta_density(a, b, x),
    lambda x, a, b, p: 1 / _beta_density(a, b, x),
)
stdtr = rare(
    "stdtr", lambda p, df, x: _t_by_shape(df, x), lambda p, df, x: exp(t_log_density(df, x))
)
stdtrit = rare(
    "stdtrit",
    lambda x, df, p: -_t_by_shape(df, x) * exp(-t_log_density(df, x)),
    lambda x, df, p: exp(-t_log_density(df, x)),
    # Where the result is -inf, SciPy's is +inf.
    compute=lambda df, p: np.copysign(scipy_special().stdtrit(df, p), p - 0.5),
)
