"""A trainer's compiled functions, kept for as long as tracing again would give the same."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import autograd as ag
from nn.layers.parts import has_users_code
from nn.training.scoring import Scorer
from nn.training.steps import Step

#: Takes a snapshot of all that a trainer's graphs are built from.
Watch = Callable[[], ag.Snapshot]


class Compiled:
    def __init__(self) -> None:
        self.steps: dict[Any, Step] = {}
        #: Each with a snapshot of its metrics, which are no part of the trainer.
        self.scorers: dict[Any, tuple[Scorer, ag.Snapshot | None]] = {}
        #: What the steps read, the loss's own variables too. Any of them may be frozen or thawed.
        self.variables: dict[ag.Variable, None] = {}
        self._snapshot: ag.Snapshot | None = None
        self._settled = False
        self._values = ag.Snapshot()  # only of the variables whose values the builds have read

    def holds(self) -> bool:
        return self._is_as_left() and self._values.holds()

    def _is_as_left(self) -> bool:
        return self._settled and self._snapshot is not None and self._snapshot.holds()

    def begin_building(self) -> None:
        """A build changes what it reads: it makes the optimiser's state, and teaches the model."""
        if self._is_as_left():  # an earlier change must not pass for one of those
            self._settled = False

    def settle(self, watch: Watch) -> None:
        """Take things as the builds have left them. Call it before anything else can change."""
        if not self._settled:
            if self._snapshot is None or not self._snapshot.holds():
                self._snapshot = watch()
            self._settled = True

    def tracer(self, code: Any, watch: Watch) -> Callable[[Callable[[], Any]], Any]:
        """What runs a build that calls `code`. The user's may draw numbers, or read variables."""
        if not has_users_code(code):
            return operator.call
        trace = watch().trace
        return lambda build: self._values.trace(lambda: trace(build))
