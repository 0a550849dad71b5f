"""One call of `fit`: checking its data, then scoring, recording and judging its epochs."""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

import autograd as ag
from nn import losses
from nn.data import inputs, labels, nested, tables
from nn.data.rows import Data, checked_data, checked_weights
from nn.layers.encoding import Standardize
from nn.support import checks
from nn.training import signals
from nn.training import validation as held
from nn.training.compiled import Compiled
from nn.training.epochs import UNLIMITED, Epochs, array_epochs, check_stream, stream_epochs
from nn.training.history import History, Progress
from nn.training.objectives import name_of, unwrapped
from nn.training.scoring import Metric, Scorer
from nn.training.steps import SlicingStep
from nn.training.stopping import Stopping, Watch, sketch

#: What makes the epochs, given a progress bar, and their number of steps if it is known.
Source: TypeAlias = tuple[Callable[[Progress], Epochs], int | None]
_VALIDATION = "the validation set"


@dataclass
class Fit:
    compiled: Compiled
    epochs: int
    steps: int
    stopping: Stopping
    watch: Watch
    metrics: Mapping[str, Metric]
    class_weights: Any
    callback: Callable[..., Any] | None
    held_out: held.Parts | None = None
    _streamed: bool = False
    _has_noted: bool = False
    _sample: Data | None = None  # of the rows whose scores are judged

    def __post_init__(self) -> None:
        self.trainer, self.team = self.compiled.trainer, self.compiled.team

    def on_arrays(
        self, x: Any, y: Any, weights: Any, size: int | None, shuffle: bool, validation: Any
    ) -> Source:
        compiled, batches, model = self.compiled, self.trainer.batches, self.trainer.model
        classes = labels.classes_for(y, model.classes, self.team.gather)
        data = checked_data(model, x, y, weights, self.class_weights, classes=classes)
        scorer = self._scorer_that_fits(data, y, classes, "y")
        self._note(x, y, data, classes)
        rows, others = self._split(data, validation, scorer)
        if inputs.measure_again(model, x, rows, others is not None, self.team.gather):
            with warnings.catch_warnings(action="ignore"):  # they have been given
                data = data._replace(x=checked_data(model, x, y).x)
        if others is not None:
            self._keep_scales_to(rows, data)
            # As in a validation set that is given, rows have their own weights, not their class's.
            own = None if weights is None else checked_weights(weights, "sample_weights")
            data, validation = data.rows(rows), data._replace(weights=own).rows(others)
        if data.weights is not None:
            data = data._replace(weights=data.weights / held.mean_weight([data.weights], self.team))
        self._sample = data
        self._hold_out(validation)
        size = None if size is None else checks.count(size, "batch_size")
        self.team.arrange(batches, len(data.y), size, bool(shuffle))
        steps = batches.left_in_epoch + (self.epochs - 1) * batches.per_epoch
        steps = min(self.steps, max(0, steps))
        self._take_up_rules()
        if steps and batches.per_epoch == 1 and validation is None and self.stopping.has_rules:
            compiled.step(data, False)  # building it finds the loss's variables
            self.stopping.credit_earlier_weights(compiled.learned)
        watched = validation is not None or self.callback is not None or self.stopping.has_rules
        slices = self.team.communicator is None and SlicingStep.pays(data, batches)
        step_for = functools.partial(compiled.step, slices=slices)
        arguments = step_for, batches, data, steps, lambda: 1 if watched else UNLIMITED
        return functools.partial(array_epochs, *arguments), steps

    def on_stream(self, source: Any, weights: Any, validation: Any) -> Source:
        total, self._streamed = check_stream(source, self.epochs, self.steps, weights), True
        if held.is_share(validation):
            raise TypeError("a share cannot be held out of batches: pass the rows to validate on")
        self._hold_out(validation)
        self.compiled.settle()
        self._take_up_rules()
        arguments = self.compiled.step, self.trainer.batches, source, self._batch
        return functools.partial(stream_epochs, *arguments, self.epochs, self.steps), total

    def run(self, source: Epochs, bar: Progress) -> History:
        history, stopping = History(), self.stopping
        signals.release()
        with contextlib.closing(bar):
            for means in () if stopping.met else source:
                self._end_epoch(means, history, bar)
                signals.release()
                if stopping.met:
                    break
        history.stopped = stopping.met or ("steps" if bar.steps == self.steps else "epochs")
        signals.hold(ctrl_c=True)
        stopping.restore_best()
        self.trainer.stopping = None
        return history

    def _end_epoch(self, means: list[float], history: History, bar: Progress) -> None:
        compiled, stopping, whole = self.compiled, self.stopping, self.trainer.history
        scores: dict[str, float] = {}
        try:
            if self.held_out is not None:
                scores = held.scores_on(self.held_out(), compiled, self.metrics, self.team)
        finally:  # the weights have moved, even if a metric fails
            history.record(means, scores)
            whole.record(means, scores)
        stopping.note_epoch(history, whole, compiled.learned, self.watch)
        bar.end_epochs(history, len(means))
        if self.callback is not None:
            signals.hold()  # what it changes belongs to this epoch
            variables, answer = compiled.variables, self.callback(self.trainer, history)
            # Only True itself stops a fit: a callback that logs may return anything by accident.
            if any(self.team.gather(answer is True or answer is np.True_)):
                stopping.met = stopping.met or "callback"
            compiled.refresh()
            if compiled.variables is not variables:
                stopping.follow(compiled.learned)

    def _take_up_rules(self) -> None:
        """Go on with a fit that was broken off, if it had the same rules and data."""
        stopping = self.stopping
        if stopping.has_rules:
            subject: list[Any] = [
                name_of(self.trainer.loss),
                self.team.gather(sketch(self._sample)),
            ]
            subject += [] if self.watch.metric is None else [*self.watch]
            self.stopping = stopping = stopping.continuing(self.trainer.stopping, subject)
            stopping.follow(self.compiled.learned)
            self.team.agree({"the fit that they go on with": (stopping.best_loss, stopping.waited)})
        self.trainer.stopping = stopping if stopping.has_rules else None

    def _split(self, data: Data, validation: Any, scorer: Scorer) -> tuple[Any, ag.Array | None]:
        """The rows to train on, and any to hold out. Each fit of a trainer holds out the same."""
        if not held.is_share(validation):
            return range(len(data.y)), None
        seed = self.team.gather(self.trainer.batches.seed)[0]
        return held.split(len(data.y), validation, scorer.strata(data.y), seed)

    def _keep_scales_to(self, rows: ag.Array, data: Data) -> None:
        """Have each untrained `Standardize` that was made from an input forget its other rows."""
        layers = [x for x in self.compiled.encoders() if isinstance(x, Standardize)]
        if fresh := [layer for layer in layers if all(self.team.gather(layer.fresh_rows))]:
            for layer, x in itertools.product(fresh, nested.arrays_of(data.x)):
                layer.keep_to(rows, x, self.team.gather)
            self.compiled.refresh()

    def _hold_out(self, validation: Any) -> None:
        """Check the validation set. It is the last check, so signal handlers wait from here on."""
        if validation is not None:
            self.held_out, weights = self._parts_of(validation), []
            for position, data in enumerate(self.held_out()):
                self._sample = self._sample if position else data
                scorer = self.compiled.scorer(data, self.metrics, retraining=True)
                scorer.check_targets(data.y, f"{_VALIDATION}'s y")
                weights += [] if data.weights is None else [data.weights]
            self.team.agree({"having validation weights": bool(weights)})
            if weights:
                held.mean_weight(weights, self.team, f" of {_VALIDATION}")
            if scorer.has_array_metrics:  # only a call shows their faults
                with warnings.catch_warnings(action="ignore"):
                    held.scores_on(self.held_out(), self.compiled, self.metrics, self.team, True)
        elif self.metrics:
            raise ValueError("metrics are computed on the validation set: pass validation=")
        signals.hold()
        for encoder in self.compiled.encoders():
            if encoder.fresh_rows:  # from now on, weights depend on its scales
                self.compiled.begin_building()
                encoder.fresh_rows = 0

    def _parts_of(self, validation: Any) -> held.Parts:
        if held.is_one_set(validation):
            is_checked = isinstance(validation, Data)
            data = validation if is_checked else self._checked(validation, _VALIDATION)
            return lambda: [data]
        if isinstance(validation, Iterator):
            raise ValueError(
                "an iterator can be read only once: for validation, pass a list of batches or a "
                "function that returns a new iterator"
            )
        return held.in_batches(validation, self._checked, _VALIDATION)

    def _batch(self, batch: Any, position: int) -> Data:
        if not position:  # the source's own code has run, as a callback's does
            self.compiled.refresh()
        return self._checked(batch, f"batch {position}", self.class_weights, first=not position)

    def _checked(
        self, given: Any, name: str, class_weights: Any = None, first: bool = True
    ) -> Data:
        """A batch or a validation set. Batches come later than that set, and must match it."""
        (x, y, weights), model = held.unpacked(given, name), self.trainer.model
        classes, teaches = model.classes, self._streamed and first
        if teaches:
            classes = labels.classes_for(y, classes, self.team.gather)
        data = checked_data(model, x, y, weights, class_weights, f" of {name}", classes)
        if teaches and labels.has_text(y):
            self._scorer_that_fits(data, y, classes, f"y of {name}")
        if teaches or model.trained_inputs or not type(x) is type(y) is np.ndarray:
            self._note(x, y, data, classes)
        return data

    def _scorer_that_fits(self, data: Data, y: Any, classes: Any, what: str) -> Scorer:
        """Raises unless the model and the loss can take these targets, which were given as `y`."""
        has_text = labels.has_text(y)
        try:
            scorer = self.compiled.scorer(data, {}, retraining=True)
        except ag.ShapeError as error:
            if has_text and unwrapped(self.trainer.loss) in (losses.mse, losses.mae, losses.huber):
                error.add_note(f"{what} holds text labels. For classes, use cross_entropy.")
            raise
        if has_text:
            scorer.check_classes(data.y, classes)
        scorer.check_targets(data.y, what)
        return scorer

    def _note(self, x: Any, y: Any, data: Data, classes: Any) -> None:
        """Let the model remember its columns and classes, and what its inputs are."""
        model, noted = self.trainer.model, dict[str, Any]()
        if (names := tables.column_names(x)) and names != model.columns:
            is_new = tables.is_numbered(model.columns or ())
            if is_new and not inputs.readers_in(model):  # which find columns by name
                noted["columns"] = names
        names, known = tables.target_names(y), model.target_columns
        if names and names != known and not (tables.is_numbered(names) and known):
            noted["target_columns"] = names
        if classes is not model.classes:
            noted["classes"] = classes
        before, self._has_noted = self._has_noted, True
        described = inputs.described(nested.tree_of(data.x), x, model.trained_inputs, before)
        if described != model.trained_inputs:
            noted["trained_inputs"] = described
        if noted:
            self.compiled.begin_building()
            vars(model).update(noted)
