"""The trainer: what it holds, and how it builds one step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import autograd as ag
from nn import losses
from nn.data.rows import Batches, Data, checked_data
from nn.data.tables import column_names, target_names
from nn.layers.module import Module
from nn.layers.parts import state_of
from nn.optim.optimizers import Adam, Gradients, Optimizer, Updates, gradients_of, vanished
from nn.support import checks
from nn.training import signals
from nn.training.compiled import Compiled, check_precision
from nn.training.epochs import UNLIMITED, check_stream
from nn.training.fitting import Fit
from nn.training.history import History, Progress
from nn.training.mpi.team import Team, team_of
from nn.training.objectives import apply_loss, trainers_loss
from nn.training.scoring import named_metrics
from nn.training.stopping import MOST_EPOCHS, Stopping, Watch
from nn.training.validation import in_batches, is_share, scores_on, unpacked


def _strength(name: str) -> Any:
    def assign(trainer: Trainer, strength: float) -> None:
        trainer.strengths[name].value = checks.number(strength, name)

    return property(lambda trainer: float(trainer.strengths[name].value), assign)


def _by_variable(result: Updates, method: str) -> Updates:
    if not isinstance(result, Mapping):
        raise TypeError(f"{method} must return a dict from variables to nodes, not {result!r:.80}")
    return result


class Trainer:
    """Trains `model` to lower `loss`. `seed` fixes the shuffling, and the rows that are held out.

    For a model with several outputs, `loss` may be a tuple or dict of losses, which are added up.
    `l1` and `l2` are the strengths of penalties on the weight matrices. The losses that a trainer
    reports leave them out. `precision` is that of a training step's products: see `ag.precision`.
    With an MPI `communicator`, its ranks train one model together: each passes its own shard of
    the data to `fit`, and `batch_size` counts the rows of all.
    """

    # In slots, so that compiled code and the communicator are no part of what is copied or saved.
    __slots__ = ("__dict__", "__weakref__", "_built")
    l1, l2 = _strength("l1"), _strength("l2")
    #: The rules of a fit that has not ended, with its best weights and its count of epochs.
    stopping: Stopping | None = None
    precision: str | None = None

    def __init__(
        self,
        model: Module,
        loss: Any = losses.mse,
        optimizer: Optimizer | None = None,
        seed: Any = None,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        precision: str | None = None,
        communicator: Any = None,
    ) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"the model must be an nn.Module, not {model!r:.80}")
        if not isinstance(optimizer, Optimizer | None):
            raise TypeError(f"the optimizer must be one like nn.Adam(0.001), not {optimizer!r:.80}")
        self.model, self.loss, self.optimizer = model, trainers_loss(loss), optimizer or Adam()
        self.strengths = {
            name: ag.variable(checks.number(value, name), name=name, trainable=False)
            for name, value in [("l1", l1), ("l2", l2)]
        }
        self.precision = precision
        check_precision(precision, model)
        self.batches = Batches(seed)
        self.streams: list[ag.Variable] = []  # the states of the training graph's random nodes
        self.history = History()  # of all fits together
        self.communicator = communicator

    @property
    def communicator(self) -> Any:
        """It is not saved: assign it again to a trainer that was loaded."""
        return self._compiled.team.communicator

    @communicator.setter
    def communicator(self, communicator: Any) -> None:
        self._built = Compiled(self, team_of(communicator))

    @property
    def rank(self) -> int:
        """This process's number in the communicator; 0 without one. Rank 0 reports and saves."""
        return self._compiled.team.rank

    @property
    def _compiled(self) -> Compiled:
        if not hasattr(self, "_built"):  # a copy, or a trainer that was loaded
            self.communicator = None
        return self._built

    def fit(
        self,
        x: Any,
        y: Any = None,
        epochs: int | None = None,
        batch_size: int | None = 32,
        shuffle: bool = True,
        validation: Any = None,
        progress: bool | str | Callable[[str], Any] = True,
        *,
        steps: int | None = None,
        target_loss: float | None = None,
        patience: int | None = None,
        min_improvement: float = 0.0,
        metrics: Any = (),
        watch: Any = None,
        higher_is_better: bool | None = None,
        sample_weights: Any = None,
        class_weights: Any = None,
        callback: Callable[[Trainer, History], Any] | None = None,
    ) -> History:
        """Train on arrays `x` and `y`, or on an iterable `x` of (x, y) or (x, y, weights) batches.

        It runs for `epochs` or `steps`, whichever ends first. Given neither, it runs for one epoch,
        or with `target_loss` or `patience` until that rule is met, for at most 100,000 epochs.
        A `batch_size` of None is the whole data set. `validation` is (x, y), (x, y, weights),
        batches of those, or a share of the rows to hold out. It is scored after each epoch by the
        loss and `metrics`. Training ends early when an epoch's loss is under `target_loss`, after
        `patience` epochs that gain no more than `min_improvement` in the loss or in the metric
        that `watch` names, or when `callback(trainer, history)` returns True. With `patience`, the
        best weights are kept. A second call continues the first, and returns its own epochs.
        """
        compiled, team = self._compiled, self._compiled.team
        with team.together(), signals.Deferring():
            stopping = Stopping(target_loss, patience, min_improvement)
            open_ended = epochs is None and steps is None and stopping.has_rules
            if epochs is None and steps is None:
                epochs = MOST_EPOCHS if open_ended and not isinstance(x, Iterator) else 1
            epochs = UNLIMITED if epochs is None else checks.count(epochs, "epochs", least=0)
            steps = UNLIMITED if steps is None else checks.count(steps, "steps", least=0)
            metrics = named_metrics(metrics)
            watched = Watch.of(watch, higher_is_better, metrics)
            if watched.metric is not None and patience is None:
                raise ValueError("watch names the metric that patience judges by: pass patience=")
            if callback is not None and not callable(callback):
                raise TypeError(f"callback must be a function, not {callback!r:.80}")
            settings = {
                "epochs and steps": (epochs, steps),
                "batch_size and shuffle": (batch_size, shuffle),
                "the stopping rules": (target_loss, patience, min_improvement, watched),
                "having validation and a callback": (validation is not None, callback is not None),
                "having weights": sample_weights is not None or class_weights is not None,
                "the share for validation": validation if is_share(validation) else None,
                "the columns": (column_names(x), target_names(y)),
                "the metrics": list(metrics),
            }
            team.join(self.model, settings, streamed=y is None)
            compiled.refresh()
            fit = Fit(compiled, epochs, steps, stopping, watched, metrics, class_weights, callback)
            if y is None:
                source, total = fit.on_stream(x, sample_weights, validation)
            else:
                source, total = fit.on_arrays(x, y, sample_weights, batch_size, shuffle, validation)
            bar = Progress(team.rank == 0 and progress, None if open_ended else total)
            return fit.run(source(bar), bar)

    def evaluate(
        self, x: Any, y: Any = None, metrics: Any = (), weights: Any = None
    ) -> dict[str, float]:
        """The "loss" and each of `metrics`, with dropout off. Without `y`, `x` gives batches."""

        def checked(batch: Any, name: str) -> Data:
            return checked_data(self.model, *unpacked(batch, name), of=f" of {name}")

        self._compiled.refresh()
        if y is None:
            check_stream(x, 1, UNLIMITED, weights, "evaluate")
            data = in_batches(x, checked, "the data")()
        else:
            data = [checked_data(self.model, x, y, weights)]
        return scores_on(data, self._compiled, named_metrics(metrics), Team())

    def objective(self, x: Any, y: Any, weights: ag.Node | None = None) -> tuple[ag.Node, ag.Node]:
        """For one batch, the node to minimise and the loss to report. Subclasses may change it."""
        loss = apply_loss(self.loss, self.model(x, training=True), y, weights)
        if weights is not None:
            # A weighted mean within the batch would let the weight of a lone row cancel itself.
            loss = loss * ag.cast(ag.mean(weights), loss.dtype)
        penalised = loss
        for name, penalty in [("l1", losses.l1_penalty), ("l2", losses.l2_penalty)]:
            if self.strengths[name].storage:  # `value` would ask for a new graph at each change
                size = penalty(self.model)
                penalised = penalised + ag.cast(self.strengths[name], size.dtype) * size
        return penalised, loss

    def updates(self, objective: ag.Node) -> Updates:
        """What one step changes. Subclasses may replace the whole, or any of its three parts."""
        own = _by_variable(self.compute_gradients(objective), "compute_gradients")
        reduced = _by_variable(self.reduce_gradients(own), "reduce_gradients")
        return _by_variable(self.apply_gradients(reduced), "apply_gradients")

    def compute_gradients(self, objective: ag.Node) -> Gradients:
        """The gradient for each trainable variable, from this process's rows."""
        return gradients_of(objective)

    def reduce_gradients(self, gradients: Gradients) -> Gradients:
        """The mean over the ranks, weighted by their rows. One process keeps its own."""
        return {variable: self._compiled.team.mean(own) for variable, own in gradients.items()}

    def apply_gradients(self, gradients: Gradients) -> Updates:
        """The next values of the variables, and of the optimiser's state."""
        updates = self.optimizer.apply(gradients)
        if self.strengths["l2"].storage:
            updates |= {variable: vanished(updates[variable]) for variable in gradients}
        return updates

    def __getstate__(self) -> Any:
        return state_of(self)
