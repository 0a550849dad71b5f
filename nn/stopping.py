"""The rules that end a fit before its last epoch."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import autograd as ag
from nn import checks
from nn.history import History


class Stopping:
    """Stops at a training loss under `target_loss`, or after `patience` epochs with no gain."""

    def __init__(
        self,
        learned: Callable[[], Iterable[ag.Variable]],
        target_loss: float | None,
        patience: int | None,
        min_improvement: float,
    ) -> None:
        """`learned()` gives the weights that `patience` keeps the best of."""
        self._learned = learned
        if target_loss is not None:
            target_loss = checks.number(target_loss, "target_loss", -math.inf)
        self._target_loss = target_loss
        self._patience = None if patience is None else checks.count(patience, "patience")
        self._min_improvement = checks.number(min_improvement, "min_improvement")
        self._best_loss = self._loss_to_beat = math.inf
        self._best_weights: dict[ag.Variable, ag.Array] = {}
        self._waited = 0
        self._earlier_weights: dict[ag.Variable, ag.Array] | None = None

    def credit_earlier_weights(self) -> None:
        """For epochs of one step, whose training loss is that of the weights before the step."""
        self._earlier_weights = None if self._patience is None else self._weights()

    @property
    def has_rules(self) -> bool:
        return self._target_loss is not None or self._patience is not None

    def reason(self, history: History) -> str | None:
        """Take note of the latest epoch, and name the rule that it meets, if any."""
        if self._patience is not None:
            loss = (history.validation_loss or history.loss)[-1]
            if loss < self._best_loss:
                self._best_loss, history.best_epoch = loss, len(history.loss) - 1
                self._best_weights = self._earlier_weights or self._weights()
            if self._earlier_weights:
                self._earlier_weights = self._weights()
            self._waited += 1
            if loss < self._loss_to_beat:
                self._loss_to_beat, self._waited = loss - self._min_improvement, 0
        if self._target_loss is not None and history.loss[-1] < self._target_loss:
            return "target_loss"
        return "patience" if self._waited == self._patience else None

    def restore_best(self) -> None:
        """With `patience`, go back to the weights of the best epoch."""
        for variable, value in self._best_weights.items():
            variable.value = value

    def _weights(self) -> dict[ag.Variable, ag.Array]:
        return {variable: variable.value for variable in self._learned()}
