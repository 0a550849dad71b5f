"""One call of `fit`: checking its data, then scoring, recording and judging its epochs."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import autograd as ag
from nn import losses
from nn.data.rows import Data, checked_data
from nn.data.tables import column_names, is_numbered
from nn.support import checks
from nn.training import signals
from nn.training.compiled import Compiled
from nn.training.epochs import UNLIMITED, Epochs, array_epochs, check_stream, stream_epochs
from nn.training.history import History, Progress
from nn.training.mpi.team import Team
from nn.training.scoring import Loss, name_of
from nn.training.stopping import Stopping, sketch

#: What makes the epochs, given a progress bar, and their number of steps if it is known.
Source: TypeAlias = tuple[Callable[[Progress], Epochs], int | None]


@dataclass
class Fit:
    compiled: Compiled
    epochs: int
    steps: int
    stopping: Stopping
    metrics: Mapping[str, Loss]
    class_weights: Any
    callback: Callable[..., Any] | None
    held_out: Data | None = None

    def __post_init__(self) -> None:
        self.trainer, self.team = self.compiled.trainer, self.compiled.team

    def on_arrays(
        self, x: Any, y: Any, weights: Any, size: int | None, shuffle: bool, validation: Any
    ) -> Source:
        compiled, batches = self.compiled, self.trainer.batches
        data = checked_data(self.trainer.model, x, y, weights, self.class_weights)
        if data.weights is not None:
            data = data._replace(weights=data.weights / _mean_weight(data.weights, self.team))
        compiled.scorer(data, {}, retraining=True).check_targets(data.y, "y")
        self._note_columns(x, y)
        self._hold_out(validation)
        size = None if size is None else checks.count(size, "batch_size")
        self.team.arrange(batches, len(data.y), size, bool(shuffle))
        steps = batches.left_in_epoch + (self.epochs - 1) * batches.per_epoch
        steps = min(self.steps, max(0, steps))
        self._take_up_rules(data)
        if steps and batches.per_epoch == 1 and validation is None and self.stopping.has_rules:
            compiled.step(data, False)  # building it finds the loss's variables
            self.stopping.credit_earlier_weights(compiled.learned)
        watched = validation is not None or self.callback is not None or self.stopping.has_rules
        arguments = compiled.step, batches, data, steps, lambda: 1 if watched else UNLIMITED
        return functools.partial(array_epochs, *arguments), steps

    def on_stream(self, source: Any, weights: Any, validation: Any) -> Source:
        total = check_stream(source, self.epochs, self.steps, weights)
        self._hold_out(validation)
        self.compiled.settle()
        self._take_up_rules(None)
        arguments = self.compiled.step, self.trainer.batches, source, self._batch
        return functools.partial(stream_epochs, *arguments, self.epochs, self.steps), total

    def run(self, source: Epochs, bar: Progress) -> History:
        history, stopping = History(), self.stopping
        signals.release()
        with contextlib.closing(bar):
            for means in () if stopping.met else source:
                self._end_epoch(means, history)
                signals.release()
                if stopping.met:
                    break
        history.stopped = stopping.met or ("steps" if bar.steps == self.steps else "epochs")
        signals.hold(ctrl_c=True)
        stopping.restore_best()
        self.trainer.stopping = None
        return history

    def _end_epoch(self, means: list[float], history: History) -> None:
        compiled, stopping, whole = self.compiled, self.stopping, self.trainer.history
        scores: dict[str, float] = {}
        try:
            if self.held_out is not None:
                scores = scores_on(self.held_out, compiled, self.metrics, self.team)
        finally:  # the weights have moved, even if a metric fails
            history.record(means, scores)
            whole.record(means, scores)
        stopping.note_epoch(history, whole, compiled.learned)
        if self.callback is not None:
            signals.hold()  # what it changes belongs to this epoch
            variables, answer = compiled.variables, self.callback(self.trainer, history)
            # Only True itself stops a fit: a callback that logs may return anything by accident.
            if any(self.team.gather(answer is True or answer is np.True_)):
                stopping.met = stopping.met or "callback"
            compiled.refresh()
            if compiled.variables is not variables:
                stopping.follow(compiled.learned)

    def _take_up_rules(self, data: Data | None) -> None:
        """Go on with a fit that was broken off, if it had the same rules and data."""
        stopping = self.stopping
        if stopping.has_rules:
            subject = [name_of(self.trainer.loss), self.team.gather(sketch(self.held_out or data))]
            self.stopping = stopping = stopping.continuing(self.trainer.stopping, subject)
            stopping.follow(self.compiled.learned)
            self.team.agree({"the fit that they go on with": (stopping.best_loss, stopping.waited)})
        self.trainer.stopping = stopping if stopping.has_rules else None

    def _hold_out(self, validation: Any) -> None:
        """Check the validation set. It is the last check, so signal handlers wait from here on."""
        if validation is not None:
            name = "the validation set"
            data = self._checked_tuple(validation, name)
            self.team.agree({"having validation weights": data.weights is not None})
            self.held_out = data = for_scoring(data, self.team, f" of {name}")
            scorer = self.compiled.scorer(data, self.metrics, retraining=True)
            scorer.check_targets(data.y, f"{name}'s y")
            self._note_columns(*validation[:2])  # streamed batches come later, and must match them
        elif self.metrics:
            raise ValueError("metrics are computed on the validation set: pass validation=")
        signals.hold()

    def _batch(self, batch: Any, position: int) -> Data:
        if not position:  # the source's own code has run, as a callback's does
            self.compiled.refresh()
        data = self._checked_tuple(batch, f"batch {position}", self.class_weights)
        self._note_columns(*batch[:2])
        return data

    def _checked_tuple(self, given: Any, name: str, class_weights: Any = None) -> Data:
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise TypeError(f"{name} must be (x, y) or (x, y, weights), not {given!r:.80}")
        x, y, weights = (*given, None)[:3]
        return checked_data(self.trainer.model, x, y, weights, class_weights, of=f" of {name}")

    def _note_columns(self, x: Any, y: Any) -> None:
        model, noted = self.trainer.model, {}
        names = column_names(x)
        if names and names != model.columns and is_numbered(model.columns or ()):
            noted["columns"] = names
        names, known = column_names(y), model.target_columns
        if names and names != known and not (is_numbered(names) and known):
            noted["target_columns"] = names
        if noted:
            self.compiled.begin_building()
            vars(model).update(noted)


def scores_on(data: Data, compiled: Compiled, metrics: Any, team: Team) -> dict[str, float]:
    """The loss and `metrics` over the data of the whole `team`."""
    scorer = compiled.scorer(data, metrics)
    compiled.settle()
    own = [scorer.outputs(data.x), *map(np.asarray, data.arrays[1:])]
    scores = scorer(*map(np.concatenate, zip(*team.gather(own), strict=True)))
    return team.gather(scores)[0]  # unlike processors round unlike, and all must stop together


def for_scoring(data: Data, team: Team, of: str = "") -> Data:
    if data.weights is None:
        return data
    mean = _mean_weight(data.weights, team, of)
    return data._replace(weights=losses.moderated(data.weights, mean))


def _mean_weight(weights: ag.Array, team: Team, of: str = "") -> float:
    """The mean over all ranks. Raises if it is 0, which would pass for a loss of 0."""
    total, rows = np.sum(team.gather((weights.sum(), len(weights))), axis=0)
    if not total:
        raise ValueError(f"every row{of} has the weight 0")
    return float(total / rows)
