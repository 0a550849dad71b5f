"""What distributions share: their methods, and the handling of their arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from autograd.core.arrays import FLOAT64
from autograd.graph import Node, as_node
from autograd.ops.elementwise import cast, literal_value
from autograd.ops.exponential import exp

_METHODS = "logpdf", "pdf", "logpmf", "pmf", "cdf", "logcdf", "sf", "logsf", "ppf"


class Distribution:
    """A family of distributions. Calling it with parameters gives one member, as in SciPy."""

    def __init__(self, formula: Callable[..., Node], **more: float) -> None:
        """`formula` takes a point and the shape parameters. `more` follow those, with defaults."""
        self.name, self.formula, self.__doc__ = formula.__name__, formula, formula.__doc__
        self.__module__ = formula.__module__
        _, *shapes = inspect.signature(formula).parameters.values()
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        optional = [inspect.Parameter(name, kind, default=value) for name, value in more.items()]
        self.signature = inspect.Signature([*shapes, *optional])

    def __call__(self, *arguments: Any, **options: Any) -> Frozen:
        return Frozen(self, self.parameters(arguments, options))

    def __reduce__(self) -> str:
        return self.name  # by reference, as a function is

    def __repr__(self) -> str:
        return f"ag.stats.{self.name}"

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        methods = ", ".join([method for method in _METHODS if hasattr(type(self), method)])
        raise AttributeError(
            f"{self} has no {name!r}, only {methods}. Without nodes, scipy.stats has the rest"
        )

    def parameters(self, arguments: Sequence[Any], options: Mapping[str, Any]) -> list[Any]:
        """All of them, in order."""
        try:
            bound = self.signature.bind(*arguments, **options)
        except TypeError as error:
            names = ", ".join(self.signature.parameters)
            raise TypeError(f"the parameters of {self} are {names}: {error}") from None
        bound.apply_defaults()
        return [*bound.arguments.values()]


class WithTails(Distribution):
    """`_tail` gives the chance of the side below a point (0) or above it (1)."""

    def _tail(self, side: int, in_logs: bool, x: Any, parameters: list[Any]) -> Node:
        raise NotImplementedError

    def cdf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        return self._tail(0, False, x, self.parameters(arguments, options))

    def logcdf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        return self._tail(0, True, x, self.parameters(arguments, options))

    def sf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        return self._tail(1, False, x, self.parameters(arguments, options))

    def logsf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        return self._tail(1, True, x, self.parameters(arguments, options))


class WithDensity(Distribution):
    def logpdf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        return self.formula(x, *self.parameters(arguments, options))

    def pdf(self, x: Any, *arguments: Any, **options: Any) -> Node:
        return exp(self.logpdf(x, *arguments, **options))


class Frozen:
    """One member of a family. It has the family's methods, with the parameters filled in."""

    def __init__(self, family: Distribution, parameters: Sequence[Any]) -> None:
        self.family, self.parameters = family, parameters

    def __getattr__(self, name: str) -> Callable[[Any], Node]:
        method = getattr(object.__getattribute__(self, "family"), name)
        return functools.wraps(method)(lambda x: method(x, *self.parameters))


def as_floats(*operands: Any) -> list[Node]:
    """In the dtype of the floats among them, so that counts do not widen a float32 model."""
    given = [x if type(x) in (int, float) else as_node(x) for x in operands]
    floats = [x for x in given if isinstance(x, Node) and x.dtype.kind == "f" and not x.weak]
    dtype = max([x.dtype for x in floats], default=FLOAT64)
    return [cast(x, dtype) for x in given]


def less_location(x: Node, loc: Node) -> Node:
    """With the default, a stable form such as that of log(exp(u)) still sees how x was made."""
    return x if literal_value(loc) == 0 else x - loc
