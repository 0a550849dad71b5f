"""Running a compiled training step many times, without ever leaving a broken model behind."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

import autograd as ag
from nn.data.finite import is_finite
from nn.data.mapped import Rows, staged
from nn.data.rows import Batches, Data
from nn.training import signals
from nn.training.undo import Undo, by_rows

#: How long a stretch of steps should take: the wait for the progress bar, and the most work that
#: an interruption can undo.
_STRETCH_SECONDS = 0.4
_STRETCH_ROWS = 2**20  # bounds the memory for row numbers and losses
#: What setting up a scan costs, and gathering a batch of no size, as bytes that could be copied.
_CALL_BYTES, _GATHER_BYTES = 2**19, 2**9


class DivergenceError(FloatingPointError):
    """Training reached NaN or infinity. The model is as it was before the step that did."""


class Step:
    """A compiled step, which takes a data set and the numbers of a batch's `rows`.

    With no `rows`, the batch is the whole data set. No step checks for NaN, which would cost a
    pass over the weights. Instead a stretch of steps is checked at its end, and undone if it fails.
    """

    #: Whether `make` tells `_undo` which rows of an embedding its steps will change.
    follows_rows = True

    def __init__(
        self,
        inputs: list[ag.Placeholder],
        rows: ag.Placeholder | None,
        loss: Any,
        updates: dict[ag.Variable, ag.Node],
        counter: ag.Variable,
    ) -> None:
        inputs = inputs if rows is None else [*inputs, rows]
        updates, tables = by_rows(updates) if self.follows_rows else (updates, {})
        self.function = ag.function(inputs, loss, updates)
        self.rows, self._counter = rows, counter
        self._undo = Undo(self.function.changes, tables)
        #: Gives the rows of each table that a step with these arguments will change.
        self._ids = ag.function(inputs, tables) if tables else None
        self._batch_size, self._pace = 0, 1

    def pace(self, batch_size: int) -> int:
        """How many steps the next stretch should have, judging by those before."""
        if batch_size != self._batch_size:
            self._batch_size, self._pace = batch_size, 1
        return min(self._pace, max(1, _STRETCH_ROWS // (1 if self.rows is None else batch_size)))

    def run(self, data: Data, batches: Batches, steps: int) -> ag.Array:
        """Make a stretch of steps, and return the loss of each."""
        started = time.perf_counter()
        losses = self._attempt(data, batches, steps)
        if losses is None:
            while steps > 1:  # make the steps before the first that fails: steps repeat exactly
                half = steps // 2
                steps = half if self._attempt(data, batches, half) is None else steps - half
            raise DivergenceError(
                f"training diverged at step {self._counter.value + 1}: the loss or the weights "
                "became NaN or infinite. The model keeps its last finite weights. Try a lower "
                "learning rate, standardised data, or the optimiser's clip_norm"
            )
        fitting = int(steps * _STRETCH_SECONDS / max(time.perf_counter() - started, 1e-6))
        self._pace = max(1, min(fitting, max(self._pace, 64 * steps)))
        return losses

    def _attempt(self, data: Data, batches: Batches, steps: int) -> ag.Array | None:
        """The losses of the next steps. If any is not finite, or on an exception, undo them all."""
        place, finite = batches.place, False
        self._undo.begin()
        try:
            losses = self.make(data.arrays, batches, steps)
            signals.hold(ctrl_c=True)  # from here the steps may stand, and must then be recorded
            finite = is_finite(losses) and self._undo.is_finite()
        finally:
            if not finite:
                signals.hold(ctrl_c=True)
                batches.place = place
                self._undo.restore()
            self._undo.end()
        return losses if finite else None

    def make(self, arrays: tuple[Rows, ...], batches: Batches, steps: int) -> ag.Array:
        """Make the steps, unchecked."""
        if self.rows is None:
            self._keep_rows(*arrays)
            # Setting up a scan costs as much as ten calls, so a lone step is simply called.
            call, scan = self.function, self.function.scan
            return np.asarray(scan(*arrays, steps=steps) if steps > 1 else [call(*arrays)])
        dealt = (part for batch in batches.take(steps) for part in staged(arrays, batch))
        return np.concatenate([self._on_batches(fed, rows, self.rows) for fed, rows in dealt])

    def _on_batches(self, fed: Sequence[Rows], batches: ag.Array, rows: ag.Placeholder) -> Any:
        if len(batches) == 1:
            self._keep_rows(*fed, batches[0])
            return [self.function(*fed, batches[0])]
        if self._ids is not None:
            self._undo.keep_rows(self._ids.scan(*fed, batches, over=[rows]))
        return self.function.scan(*fed, batches, over=[rows])

    def _keep_rows(self, *arguments: Rows) -> None:
        if self._ids is not None:
            self._undo.keep_rows(self._ids(*arguments))


class SlicingStep(Step):
    """Takes batches that are not shuffled where they lie, which saves copying each of them."""

    @staticmethod
    def pays(data: Data, batches: Batches) -> bool:
        """Not for a short epoch: each needs a call of its own."""
        if batches.shuffle or not all(type(array) is np.ndarray for array in data.arrays):
            return False
        copied = sum(array.nbytes for array in data.arrays) + _GATHER_BYTES * batches.per_epoch
        return batches.per_epoch > 1 and copied >= _CALL_BYTES

    def make(self, arrays: tuple[Rows, ...], batches: Batches, steps: int) -> ag.Array:
        losses = []
        while steps:
            rows = next(batches.take(min(steps, batches.left_in_epoch)))
            span = slice(rows[0, 0], rows[-1, -1] + 1)
            fed = [array[span].reshape(*rows.shape, *array.shape[1:]) for array in arrays]
            if self._ids is not None:
                self._undo.keep_rows(self._ids.scan(*fed, over=self.function.inputs))
            losses.append(self.function.scan(*fed, over=self.function.inputs))
            steps -= len(rows)
        return np.concatenate(losses)
