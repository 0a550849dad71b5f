"""Running a compiled training step many times, without ever leaving a broken model behind."""

from __future__ import annotations

import time
from collections.abc import Callable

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
        function: ag.Function,
        rows: ag.Placeholder | None,
        state: list[ag.Variable],
        counter: ag.Variable,
    ) -> None:
        self.function, self._rows, self._counter = function, rows, counter
        self._state = [variable.storage for variable in state]
        # Kept between stretches: fresh memory would cost more than the copy into it.
        self._before = [np.empty_like(array) for array in self._state]
        self._floats = [array for array in self._state if array.dtype.kind == "f"]
        self._batch_size, self._pace = 0, 1

    def pace(self, batch_size: int) -> int:
        """How many steps the next stretch should have, judging by those before."""
        if batch_size != self._batch_size:
            self._batch_size, self._pace = batch_size, 1
        return min(self._pace, max(1, _STRETCH_ROWS // (1 if self._rows is None else batch_size)))

    def run(self, data: Data, batches: Batches, steps: int) -> ag.Array:
        """Make a stretch of steps, and return the loss of each."""
        started = time.perf_counter()
        losses = self._attempt(data, batches, steps)
        if losses is None:
            self._approach_failure(lambda count: self._attempt(data, batches, count), steps)
            raise DivergenceError(
                f"training diverged at step {self._counter.value + 1}: the loss or the weights "
                "became NaN or infinite. The model keeps its last finite weights. Try a lower "
                "learning rate, standardised data, or the optimiser's clip_norm"
            )
        fitting = int(steps * _STRETCH_SECONDS / max(time.perf_counter() - started, 1e-6))
        self._pace = max(1, min(fitting, max(self._pace, 64 * steps)))
        return losses

    @staticmethod
    def _approach_failure(attempt: Callable[[int], ag.Array | None], steps: int) -> None:
        """Make the steps before the first that fails, by bisection: steps repeat exactly."""
        while steps > 1:
            half = steps // 2
            steps = half if attempt(half) is None else steps - half

    def _attempt(self, data: Data, batches: Batches, steps: int) -> ag.Array | None:
        """The losses of the next steps. If any is not finite, or on an exception, undo them all."""
        place, finite = batches.place, False
        _copy(self._state, self._before)
        try:
            losses = self._scan(data.arrays, batches, steps)
            signals.hold(ctrl_c=True)  # from here the steps may stand, and must then be recorded
            finite = all(map(_is_finite, (losses, *self._floats)))
        finally:
            if not finite:
                signals.hold(ctrl_c=True)
                batches.place = place
                _copy(self._before, self._state)
        return losses if finite else None

    def _scan(self, arrays: tuple[Rows, ...], batches: Batches, steps: int) -> ag.Array:
        # Setting up a scan costs as much as ten calls, so a lone step is simply called.
        call, scan = self.function, self.function.scan
        if self._rows is None:
            return np.asarray(scan(*arrays, steps=steps) if steps > 1 else [call(*arrays)])
        losses = [
            scan(*fed, rows, over=[self._rows]) if len(rows) > 1 else [call(*fed, rows[0])]
            for dealt in batches.take(steps)
            for fed, rows in staged(arrays, dealt)
        ]
        return np.concatenate(losses)


def _is_finite(array: ag.Array) -> bool:
    return bool(np.count_nonzero(np.isfinite(array)) == array.size)  # `all` is slow to start


def _copy(sources: list[ag.Array], destinations: list[ag.Array]) -> None:
    for source, destination in zip(sources, destinations, strict=True):
        destination[...] = source
