"""Learning rates that change with n, the number of steps (batches) made so far.

A schedule is part of the training graph, so it costs no Python between steps.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import autograd as ag
from nn.support import checks


class Schedule:
    """A rate for each step, beginning with `initial`."""

    def __init__(self, initial: float) -> None:
        self.initial = _setting(checks.number(initial, "the initial rate"))

    def first(self) -> float:
        """The rate of step 0."""
        return float(self.initial.value)

    def rate(self, n: ag.Node, previous: ag.Node) -> ag.Node:
        """The rate of step `n`, a float64 node, given the rate of the step before."""
        raise NotImplementedError(f"{type(self).__name__} must define rate(n, previous)")


def _setting(value: float) -> ag.Variable:
    # Not a constant: schedules that differ only in their numbers then share compiled code.
    return ag.variable(value, trainable=False)


class _Decay(Schedule):
    def __init__(self, initial: float, decay: float) -> None:
        super().__init__(initial)
        self.decay = _setting(checks.number(decay, "decay"))


class CompoundDecay(_Decay):
    """rate(n) = rate(n - 1) / (1 + decay n)."""

    def rate(self, n: ag.Node, previous: ag.Node) -> ag.Node:
        return previous / (1 + self.decay * n)


class InverseTimeDecay(_Decay):
    """rate(n) = initial / (1 + decay n)."""

    def rate(self, n: ag.Node, previous: ag.Node) -> ag.Node:
        return self.initial / (1 + self.decay * n)


class ExponentialDecay(_Decay):
    """rate(n) = initial exp(-decay n)."""

    def rate(self, n: ag.Node, previous: ag.Node) -> ag.Node:
        return self.initial * ag.exp(-self.decay * n)


class CosineDecay(Schedule):
    """Half a cosine wave from `initial` to `final` over `steps` steps, and `final` from then on."""

    def __init__(self, initial: float, steps: int, final: float = 0.0) -> None:
        super().__init__(initial)
        self.steps = _setting(checks.count(steps, "steps") * 1.0)
        self.final = _setting(checks.number(final, "the final rate"))

    def rate(self, n: ag.Node, previous: ag.Node) -> ag.Node:
        share = (1 + ag.cos(math.pi * ag.minimum(n / self.steps, 1))) / 2
        return self.final + (self.initial - self.final) * share


class FunctionSchedule(Schedule):
    """The rate that a function builds from the node n."""

    def __init__(self, function: Callable[[ag.Node], ag.Node]) -> None:
        self.function = function
        super().__init__(float(ag.evaluate(ag.as_node(function(ag.constant(0.0))))))

    def rate(self, n: ag.Node, previous: ag.Node) -> ag.Node:
        # A rate is checked when it is used, so a schedule may run out right after the last step.
        message = "the schedule's rate for step {} is {}: limit it with ag.maximum(rate, 0)"
        rate = ag.cast(self.function(n), "float64")
        return ag.require(rate, previous >= 0, message, ag.cast(n, "int64") - 1, previous)
