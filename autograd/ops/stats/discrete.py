"""Distributions of a count. Each formula is the log probability of a count that can occur."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

from autograd.graph import Node
from autograd.ops.arithmetic import floor
from autograd.ops.elementwise import stop_gradient, where
from autograd.ops.exponential import exp, log
from autograd.ops.floats import nan_where
from autograd.ops.logic import isinf, isnan
from autograd.ops.special.gammas import gammaln, gammaln_step
from autograd.ops.special.logarithms import xlog1py, xlogy
from autograd.ops.stats.base import WithTails, as_floats, less_location
from autograd.ops.stats.tails import TAILS, certain

__all__ = ["bernoulli", "binom", "geom", "nbinom", "poisson"]


class Discrete(WithTails):
    """`valid` and `most`, which gives the largest count, take the shape parameters."""

    def __init__(
        self,
        formula: Callable[..., Node],
        valid: Callable[..., Node],
        least: int = 0,
        most: Callable[..., Any] = lambda *shapes: math.inf,
    ) -> None:
        super().__init__(formula, loc=0)
        self._valid, self._least, self._most = valid, least, most

    def logpmf(self, k: Any, *arguments: Any, **options: Any) -> Node:
        k, shapes, valid = self._read(k, self.parameters(arguments, options))
        impossible = (k < self._least) | (k > self._most(*shapes)) | (k > floor(k)) | isinf(k)
        return nan_where(~valid, where(impossible & valid, -math.inf, self.formula(k, *shapes)))

    def pmf(self, k: Any, *arguments: Any, **options: Any) -> Node:
        return exp(self.logpmf(k, *arguments, **options))

    def _tail(self, side: int, in_logs: bool, x: Any, parameters: list[Any]) -> Node:
        k, shapes, valid = self._read(x, parameters)
        is_past = k >= self._most(*shapes)
        beyond = certain(is_past != bool(side), in_logs, k)
        within = TAILS[self.name](floor(stop_gradient(k)), *shapes).of(side, in_logs)
        outside = is_past | (k < self._least)
        return nan_where(~valid | isnan(k), where(outside & valid, beyond, within))

    def _read(self, k: Any, parameters: list[Any]) -> tuple[Node, list[Node], Node]:
        """The count from `loc` on, the shapes, and where those are valid."""
        k, *shapes, loc = as_floats(k, *parameters)
        return less_location(k, loc), shapes, self._valid(*shapes)


def _counts(valid: Callable[..., Node], **bounds: Any) -> Callable[[Callable[..., Node]], Discrete]:
    return functools.partial(Discrete, valid=valid, **bounds)


def _is_probability(p: Node) -> Node:
    return (p >= 0) & (p <= 1)


@_counts(_is_probability, most=lambda p: 1)
def bernoulli(k: Node, p: Node) -> Node:
    return xlogy(k, p) + xlog1py(1 - k, -p)


@_counts(lambda n, p: _is_probability(p) & (n >= 0) & (n == floor(n)), most=lambda n, p: n)
def binom(k: Node, n: Node, p: Node) -> Node:
    return gammaln_step(n - k + 1, k) - gammaln(k + 1) + xlogy(k, p) + xlog1py(n - k, -p)


@_counts(lambda n, p: _is_probability(p) & (n > 0))
def nbinom(k: Node, n: Node, p: Node) -> Node:
    return gammaln_step(n, k) - gammaln(k + 1) + n * log(p) + xlog1py(k, -p)


@_counts(_is_probability, least=1)
def geom(k: Node, p: Node) -> Node:
    return xlog1py(k - 1, -p) + log(p)


@_counts(lambda mu: mu >= 0)
def poisson(k: Node, mu: Node) -> Node:
    return xlogy(k, mu) - gammaln(k + 1) - mu
