"""Running a compiled training step many times, without ever leaving a broken model behind."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

import autograd as ag
from nn.data.mapped import Rows, staged
from nn.data.rows import Batches, Data
from nn.training import signals

#: How long a stretch of steps should take: the wait for the progress bar, and the most work that
#: an interruption can undo.
_STRETCH_SECONDS = 0.4
_STRETCH_ROWS = 2**20  # bounds the memory for row numbers and losses


class DivergenceError(FloatingPointError):
    """Training reached NaN or infinity. The model is as it was before the step that did."""


class Step:
    """A compiled step, which takes a data set and the numbers of a batch's `rows`.

    With no `rows`, the batch is the whole data set. No step checks for NaN, which would cost a
    pass over the weights. Instead a stretch of steps is checked at its end, and undone if it fails.
    """

    def __init__(
        self,
        inputs: list[ag.Placeholder],
        rows: ag.Placeholder | None,
        loss: Any,
        updates: dict[ag.Variable, ag.Node],
        counter: ag.Variable,
    ) -> None:
        self.function = ag.function(inputs if rows is None else [*inputs, rows], loss, updates)
        self.rows, self._counter = rows, counter
        self._state = [variable.storage for variable in self.function.changes]
        # Kept between stretches: fresh memory would cost more than the copy into it.
        self._before = [np.empty_like(array) for array in self._state]
        self._floats = [array for array in self._state if array.dtype.kind == "f"]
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
        _copy(self._state, self._before)
        try:
            losses = self.make(data.arrays, batches, steps)
            signals.hold(ctrl_c=True)  # from here the steps may stand, and must then be recorded
            finite = all(map(_is_finite, (losses, *self._floats)))
        finally:
            if not finite:
                signals.hold(ctrl_c=True)
                batches.place = place
                _copy(self._before, self._state)
        return losses if finite else None

    def make(self, arrays: tuple[Rows, ...], batches: Batches, steps: int) -> ag.Array:
        """Make the steps, unchecked."""
        # Setting up a scan costs as much as ten calls, so a lone step is simply called.
        call, scan = self.function, self.function.scan
        if self.rows is None:
            return np.asarray(scan(*arrays, steps=steps) if steps > 1 else [call(*arrays)])
        losses = [
            scan(*fed, rows, over=[self.rows]) if len(rows) > 1 else [call(*fed, rows[0])]
            for dealt in batches.take(steps)
            for fed, rows in staged(arrays, dealt)
        ]
        return np.concatenate(losses)


def _is_finite(array: ag.Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)  # `all` is slow to start


def _copy(sources: list[ag.Array], destinations: list[ag.Array]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination[...] = source
